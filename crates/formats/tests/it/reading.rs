//! A document's text shows what a person would see, or says what it leaves out.

use bowline_formats::{DocumentError, Format, grids, pdf_pictures};
use serde_json::json;

use crate::samples::{Book, docx, docx_with, open_document, pdf, pdf_with, xlsx};
use crate::{assert_has, fails, passes};

fn word_text(body: &str) -> String {
    Format::Docx.text(&docx(body)).unwrap()
}

fn run(properties: &str, text: &str) -> String {
    format!("<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>")
}

#[test]
fn a_workbook_shows_formats_formulas_and_what_is_not_a_cell() {
    let book = Book::new("S", "0.19@2|0.194@2|=A1*2|=1+1→3")
        .chart("S!$A$1:$B$1")
        .comment("A1", "Estimate")
        .name("Rate", "S!$A$1");
    let bytes = book.sheet_setting(r#"<cols><col min="2" max="2" hidden="1"/></cols>"#).bytes();
    assert_eq!(
        Format::Xlsx.text(&bytes).unwrap(),
        "## Sheet: S\nrow 1: 19%\t19% [0.194]\t0.38 [=A1*2]\t2 [=1+1; stored as 3]\n[hidden columns: B:B]\n\
         [comment on A1: Estimate]\n[bar chart of S!$A$1:$B$1]\n[name Rate =S!$A$1]\n"
    );
    assert_eq!(grids("xlsx", &bytes).unwrap()[0].rows, [["19%", "19%", "0.38", "2"]]);
    assert_has(
        &Format::Xlsx.text(&xlsx(r#"<row hidden="1"><c><v>1</v></c></row>"#)).unwrap(),
        "row 1 (hidden): 1",
    );
    let old_mac = Book::new("S", "43889@1").setting(r#"<workbookPr date1904="1"/>"#).bytes();
    assert_has(&Format::Xlsx.text(&old_mac).unwrap(), "2024-02-29");
}

#[tokio::test]
async fn a_zip_entry_may_have_two_different_times() {
    let mut bytes = Book::new("S", "1").bytes();
    let headers: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"PK\x03\x04")).collect();
    headers.into_iter().for_each(|header| bytes[header + 10] ^= 1);
    passes("a.xlsx", &bytes, json!({})).await;
    passes("a.zip", &bytes, json!({})).await;
}

#[tokio::test]
async fn open_document_files_are_read() {
    let cell = r#"<table:table-cell office:value-type="float" office:value="7"></table:table-cell>"#;
    let sheet = open_document(
        "spreadsheet",
        &format!(r#"<table:table table:name="S"><table:table-row>{cell}</table:table-row></table:table>"#),
    );
    assert_has(&Format::Ods.text(&sheet).unwrap(), "## Sheet: S\nrow 1: 7\n");
    let text = open_document(
        "text",
        "<text:h>Terms</text:h><text:p>Pay<text:s/><text:span>now</text:span></text:p>",
    );
    assert_has(&Format::Odt.text(&text).unwrap(), "# Terms\nPay now\n");
    fails("a.odt", sheet, json!({}), "wrong_format", "renamed .ods").await;
}

#[tokio::test]
async fn text_that_is_not_live_is_marked_and_matches_no_pattern() {
    let changes = "<w:del><w:r><w:delText>30</w:delText></w:r></w:del><w:ins><w:r><w:t>9</w:t></w:r><w:r><w:t>0</w:t></w:r></w:ins>";
    let runs =
        [run("<w:strike/>", "100"), run(r#"<w:strike w:val="0"/>"#, " 80"), run("<w:vanish/>", "secret")]
            .concat();
    let body = format!("<w:p>{runs}</w:p><w:p>{changes}</w:p>");
    assert_eq!(word_text(&body), "[struck: 100] 80[hidden: secret]\n[deleted: 30][inserted: 90]\n");
    passes("a.docx", docx(&body), json!({"requiredPatterns": ["\\A 80\\n90$"]})).await;
}

#[test]
fn merged_cells_keep_their_columns() {
    let cell = |properties: &str, text: &str| {
        format!("<w:tc><w:tcPr>{properties}</w:tcPr><w:p>{}</w:p></w:tc>", run("", text))
    };
    let rows = [
        [cell("", "Item"), cell("", "Net"), cell("", "Gross")].concat(),
        [cell(r#"<w:gridSpan w:val="2"/>"#, "Total"), cell("", "120")].concat(),
        [cell("<w:vMerge/>", ""), cell("", ""), cell("", "7")].concat(),
    ];
    let table = format!("<w:tbl><w:tr>{}</w:tr></w:tbl>", rows.join("</w:tr><w:tr>"));
    assert_eq!(word_text(&table), "Item\tNet\tGross\nTotal\t\t120\n[merged with above]\t\t7\n");
}

#[test]
fn lists_are_numbered_as_word_numbers_them() {
    let level = |depth: u32, format: &str, text: &str| {
        format!(
            r#"<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{format}"/><w:lvlText w:val="{text}"/></w:lvl>"#
        )
    };
    let list =
        |id: u32, more: &str| format!(r#"<w:num w:numId="{id}"><w:abstractNumId w:val="0"/>{more}</w:num>"#);
    let numbering = format!(
        r#"<w:numbering><w:abstractNum w:abstractNumId="0">{}{}</w:abstractNum>{}{}</w:numbering>"#,
        level(0, "upperRoman", "%1."),
        level(1, "lowerLetter", "%1(%2)"),
        list(1, ""),
        list(2, r#"<w:lvlOverride w:ilvl="0"><w:startOverride w:val="4"/></w:lvlOverride>"#),
    );
    let item = |(list, depth): (u32, u32)| {
        format!(
            r#"<w:p><w:pPr><w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list}"/></w:numPr></w:pPr>{}</w:p>"#,
            run("", "x")
        )
    };
    let body = [(1, 0), (1, 1), (1, 1), (1, 0), (1, 1), (2, 0), (2, 0), (0, 0)].map(item).concat();
    let text = Format::Docx.text(&docx_with(&body, &[("numbering", &numbering)])).unwrap();
    assert_eq!(text, "I. x\n  I(a) x\n  I(b) x\nII. x\n  II(a) x\nIV. x\nV. x\nx\n");
}

#[test]
fn equations_charts_and_notes_leave_a_trace() {
    let math = |text: &str| format!("<m:r><m:t>{text}</m:t></m:r>");
    let fraction = |top: &str| {
        format!(
            "<w:p><m:oMath><m:f><m:num>{}</m:num><m:den>{}</m:den></m:f></m:oMath></w:p>",
            math(top),
            math("2")
        )
    };
    assert_eq!(word_text(&(fraction("1") + &fraction("a+b"))), "1/2\n(a+b)/2\n");
    assert_eq!(
        word_text(&format!(
            "<w:p>{}{}</w:p>",
            run("", "10"),
            run(r#"<w:vertAlign w:val="superscript"/>"#, "6")
        )),
        "10^6\n"
    );

    let point = |value: &str| format!(r#"<c:pt idx="0"><c:v>{value}</c:v></c:pt>"#);
    let series = format!(
        "<c:ser><c:tx>{}</c:tx><c:cat>{}</c:cat><c:val>{}</c:val></c:ser>",
        point("Sales"),
        point("Q1"),
        point("42")
    );
    let chart =
        format!("<c:chartSpace><c:plotArea><c:pieChart>{series}</c:pieChart></c:plotArea></c:chartSpace>");
    let notes = format!(
        r#"<w:footnotes><w:footnote w:id="2"><w:p>{}</w:p></w:footnote></w:footnotes>"#,
        run("", "Net.")
    );
    let body =
        r#"<w:p><w:r><w:t>See</w:t><w:footnoteReference w:id="2"/><c:chart r:id="chart"/></w:r></w:p>"#;
    assert_eq!(
        Format::Docx.text(&docx_with(body, &[("chart", &chart), ("footnotes", &notes)])).unwrap(),
        "See[footnote 2]\n[pie chart: Sales: Q1 = 42]\n## footnotes\n[footnote 2]\tNet.\n"
    );
}

fn place(cells: &[(u32, u32, &str)]) -> String {
    cells.iter().map(|(x, y, text)| format!("BT /F 10 Tf {x} {y} Td ({text}) Tj ET\n")).collect()
}

#[test]
fn a_pdf_table_keeps_its_empty_cells_however_it_is_drawn() {
    let mut cells = [
        (20, 300, "Item"),
        (150, 300, "Debit"),
        (280, 300, "Credit"),
        (20, 280, "Rent"),
        (160, 280, "100"),
        (20, 260, "Sale"),
        (290, 260, "100"),
    ];
    let expected = "## Page 1\nItem\tDebit\tCredit\nRent\t100\nSale\t\t100\n";
    assert_eq!(Format::Pdf.text(&pdf(&place(&cells))).unwrap(), expected);
    cells.sort_by_key(|(x, ..)| *x / 100);
    assert_eq!(Format::Pdf.text(&pdf(&place(&cells))).unwrap(), expected);
    // The figures are aligned right, well clear of their headings.
    cells.iter_mut().filter(|(.., text)| *text == "100").for_each(|(x, ..)| *x += 60);
    assert_eq!(Format::Pdf.text(&pdf(&place(&cells))).unwrap(), expected);
}

#[test]
fn columns_of_prose_stay_apart() {
    let lines = [
        (20, 300, "one two three four"),
        (20, 288, "five six seven eight"),
        (220, 300, "a b c d"),
        (220, 288, "e f g h"),
    ];
    assert_has(&Format::Pdf.text(&pdf(&place(&lines))).unwrap(), "four\nfive six seven eight\na b c d\ne");
}

#[test]
fn unusual_fonts_and_right_to_left_text_are_read() {
    let text = |encoding: &str, ordering: &str, map: &str, codes: &str| {
        let to_unicode = if map.is_empty() { "" } else { "/ToUnicode 6 0 R" };
        let font = format!(
            "<</Type/Font/Subtype/Type0/BaseFont/X/Encoding/{encoding}{to_unicode}/DescendantFonts[<</Type/Font\
             /Subtype/CIDFontType2/BaseFont/X/CIDSystemInfo<</Registry(Adobe)/Ordering({ordering})/Supplement 0>>>>]>>"
        );
        let map = format!(
            "/CMapName //odd/name,1 def 1 begincodespacerange <0000> <FFFF> endcodespacerange 4 beginbfchar {map} endbfchar"
        );
        Format::Pdf
            .text(&pdf_with(&format!("BT /F 12 Tf 20 100 Td <{codes}> Tj ET"), &font, "", &map))
            .unwrap()
    };
    let map = "<0001> <0646> <0002> <0645> <0003> <0031> <0004> <0032>";
    assert_eq!(text("Identity-H", "Identity", map, "0003000400010002"), "## Page 1\nمن12\n");
    assert_eq!(text("90ms-RKSJ-H", "Japan1", "", "93FA967B"), "## Page 1\n日本\n");
    assert_eq!(text("UniGB-UCS2-H", "GB1", "", "4E2D6587"), "## Page 1\n中文\n");
}

#[tokio::test]
async fn form_values_and_comments_are_read() {
    let annotations = "/Annots[<</Subtype/Widget/T(first)/Parent<</T(name)/V<FEFF00C5>>>>> <</Subtype/Text/Contents(Check this)>>]";
    let bytes = pdf_with("", "<<>>", annotations, "");
    assert_eq!(
        Format::Pdf.text(&bytes).unwrap(),
        "## Page 1\n[field name.first: Å]\n[comment: Check this]\n"
    );
    passes("a.pdf", bytes, json!({"requiredPatterns": ["^Å$"]})).await;
}

#[test]
fn a_scanned_page_is_named_and_can_be_drawn() {
    let scan = pdf("400 0 0 400 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 /F /AHx ID 00> EI");
    assert_eq!(Format::Pdf.read(&scan, None, &|| false).unwrap().unreadable_pages, [1]);
    let picture =
        image::load_from_memory(&pdf_pictures(&scan, &[1], &|| false).unwrap()[0]).unwrap().into_luma8();
    assert_eq!((picture.width(), picture[(700, 700)].0), (1568, [0]));
    assert_eq!(pdf_pictures(&scan, &[2], &|| false), Err(DocumentError::NoSuchPage { page: 2, last: 1 }));
}

#[test]
fn a_half_is_shown_rounded_away_from_zero() {
    let text = Format::Xlsx.text(&Book::new("S", "0.125@2|-0.025@2|0.00449@2").bytes()).unwrap();
    assert_has(&text, "13% [0.125]\t-3% [-0.025]\t0% [0.00449]");
}

#[test]
fn a_raised_digit_a_struck_part_and_a_symbol_are_not_read_as_other_figures() {
    let micro = run(r#"<w:rFonts w:ascii="Symbol"/>"#, "m") + &run("", "g ");
    assert_eq!(word_text(&format!(r#"<w:p>{micro}<w:sym w:font="Symbol" w:char="F0B1"/></w:p>"#)), "μg ±\n");
    let raised = |text| run(r#"<w:vertAlign w:val="superscript"/>"#, text);
    assert_eq!(
        word_text(&format!("<w:p>{}{}{}</w:p>", run("", "10"), raised("-"), raised("12"))),
        "10^-12\n"
    );
    let slide = crate::samples::pptx(r#"10</a:t></a:r><a:r><a:rPr baseline="30000"/><a:t>6"#, "");
    assert_has(&Format::Pptx.text(&slide).unwrap(), "10^6");
    assert_has(
        &Format::Pdf.text(&pdf("BT /F 10 Tf 50 50 Td (10) Tj /F 7 Tf 4 Ts (3) Tj ET")).unwrap(),
        "10^3",
    );
    let runs = r#"<r><t>10</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>3</t></r><r><rPr><strike/></rPr><t>x</t></r>"#;
    let book = xlsx(&format!(r#"<row><c t="inlineStr"><is>{runs}</is></c></row>"#));
    assert_has(&Format::Xlsx.text(&book).unwrap(), "10^3[struck: x]");
}
