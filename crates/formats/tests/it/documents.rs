//! Text extraction and validation for xlsx, docx, pptx and PDF.

use bowline_formats::Format;
use serde_json::json;

use crate::samples::{docx, pdf, pptx, row, xlsx, zip};
use crate::{errors, fails, passes};

fn greetings() -> [(&'static str, Vec<u8>); 4] {
    [
        ("a.XLSX", xlsx(&row(&["Hello"]))),
        ("a.Docx", docx("<w:p><w:r><w:t>Hel</w:t></w:r><w:r><w:t>lo</w:t></w:r></w:p>")),
        ("a.pptx", pptx("Hello", "")),
        ("a.PDF", pdf("BT /F 12 Tf (Hello) Tj ET")),
    ]
}

#[test]
fn a_workbook_shows_dates_formulas_and_far_cells() {
    let rows = r#"<row r="2"><c r="A2" s="1"><v>45351</v></c><c r="C2"><f>SUM(D1:D2)</f><v/></c>
        <c r="D2"><f>0.1+0.2</f><v>0.30000000000000004</v></c></row>
        <row r="1048576"><c r="XFD1048576" t="b"><v>1</v></c></row>"#;
    assert_eq!(
        Format::Xlsx.text(&xlsx(rows)).unwrap(),
        "## Sheet: Cover\n## Sheet: Data\nrow 2: 2024-02-29\t\t0.3 [=SUM(D1:D2)]\t0.3 [=0.1+0.2]\nrow 1048576: [XFD] TRUE\n"
    );
}

#[test]
fn paragraphs_tables_slides_and_pages_keep_their_order() {
    let body = "<w:p><w:pPr><w:tabs><w:tab/></w:tabs></w:pPr><w:t>R&amp;D &#233;</w:t></w:p>\
        <w:tbl><w:tr><w:tc><w:p><w:t>a</w:t></w:p></w:tc><w:tc><w:p><w:t>b</w:t></w:p></w:tc></w:tr></w:tbl>";
    assert_eq!(Format::Docx.text(&docx(body)).unwrap(), "R&D é\na\tb\n");
    assert_eq!(Format::Pptx.text(&pptx("one", "two")).unwrap(), "## Slide 1\none\n## Slide 2\ntwo\n");
    let drawing =
        r"BT /F 10 Tf 10 50 Td [(ca) 20 (f\351) -300 (open)] TJ 200 0 Td (late) Tj -200 -12 Td (next) Tj ET";
    assert_eq!(Format::Pdf.text(&pdf(drawing)).unwrap(), "## Page 1\ncafé open\tlate\nnext\n");
}

#[tokio::test]
async fn patterns_match_a_documents_words_and_not_the_labels() {
    for (path, bytes) in greetings() {
        passes(path, &bytes, json!({"requiredPatterns": ["^Hello$"]})).await;
        fails(path, &bytes, json!({"requiredPatterns": ["1"]}), "missing_pattern", "`1`").await;
    }
}

#[tokio::test]
async fn fakes_fail_and_are_named() {
    for (path, bytes) in greetings() {
        fails(path, "a,b\n1,2\n", json!({}), "wrong_format", "plain text").await;
        fails(path, "<html></html>", json!({}), "wrong_format", "HTML").await;
        fails(path, zip(&[("a.txt", "x")]), json!({}), "wrong_format", "zip archive").await;
        fails(path, &bytes[..bytes.len() - 30], json!({}), "damaged", "truncated").await;
    }
    fails("a.xlsx", docx(""), json!({}), "wrong_format", "renamed .docx").await;
    fails("a.xlsx", xlsx("<row><c>"), json!({}), "damaged", "xl/b.xml").await;
    fails("a.docx", docx("<w:t>R&D;</w:t>"), json!({}), "damaged", "&amp;").await;
    fails("a.pdf", "%PDF-1.4\nHello\n%%EOF\n", json!({}), "damaged", "reportlab").await;
    let blanks = [
        ("a.xlsx", xlsx(&row(&[" "]))),
        ("a.docx", docx("<w:p/>")),
        ("a.pptx", pptx("", "")),
        ("a.pdf", pdf("")),
    ];
    for (path, bytes) in blanks {
        fails(path, bytes, json!({}), "no_content", "").await;
    }
}

#[tokio::test]
async fn sheets_columns_and_rows_are_found_under_a_title() {
    let book =
        xlsx(&[row(&["Trees"]), row(&["Name ", "HEIGHT"]), row(&["oak", "9"]), row(&["", ""])].concat());
    passes("a.xlsx", &book, json!({"requiredSheets": ["data"], "requiredColumns": ["height"], "minRows": 1}))
        .await;
    fails("a.xlsx", &book, json!({"minRows": 2}), "too_few_rows", "\"Data\" has 1").await;
    fails("a.xlsx", &book, json!({"sheet": "Cover", "minRows": 1}), "too_few_rows", "has 0").await;
    fails("a.xlsx", &book, json!({"sheet": "Other"}), "missing_sheet", "Cover").await;
    fails("a.xlsx", &book, json!({"requiredSheets": ["Other"]}), "missing_sheet", "Other").await;
    fails("a.xlsx", &book, json!({"requiredColumns": ["age"]}), "missing_column", "HEIGHT").await;
}

#[tokio::test]
async fn a_part_that_would_unpack_to_gigabytes_is_refused() {
    let mut bytes = xlsx("");
    let entry = bytes.windows(4).position(|window| window == b"PK\x01\x02").unwrap();
    bytes[entry + 24..entry + 28].copy_from_slice(&(3u32 << 30).to_le_bytes());
    fails("a.xlsx", bytes, json!({}), "too_large", "512 MiB").await;
}

#[tokio::test]
async fn a_cut_anywhere_fails() {
    let mut random = fastrand::Rng::with_seed(7);
    for (path, bytes) in greetings() {
        for _ in 0..40 {
            let end = random.usize(1..bytes.len() - 4);
            assert_ne!(errors(path, &bytes[..end], json!({})).await, [], "{path} cut at {end}");
        }
    }
}

/// Nothing in this test program calls `isolate_parsers`.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_program_that_embeds_the_library_has_the_limits_too() {
    // In run-length coding, these two bytes unpack to 128 more of the same, and 0x80 ends the data. So seven rounds
    // would give terabytes.
    let ends = (0..6).fold(vec![0x80], |inner, _| [&[inner.len() as u8 - 1], &inner[..], &[0x80]].concat());
    let data = [&[0x81, 0x81], &ends[..]].concat();
    let start = format!("<</Length {}/Filter[{}]>>\nstream\n", data.len(), "/RL".repeat(7));
    let stream = [start.as_bytes(), &data].concat();
    let mut bytes = pdf(&"x".repeat(stream.len() - "<</Length 00>>\nstream\n".len()));
    let at = bytes.windows(9).position(|window| window == b"<</Length").unwrap();
    bytes[at..at + stream.len()].copy_from_slice(&stream);
    fails("a.pdf", bytes, json!({}), "too_large", "parsing it").await;
}
