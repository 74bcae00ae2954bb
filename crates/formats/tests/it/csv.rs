//! The CSV validator.

use bowline_formats::Encoding;
use serde_json::json;

use crate::{errors, fails, passes};

#[tokio::test]
async fn what_spreadsheets_save_has_the_same_columns_and_rows() {
    let plain = "name,größe\noak,1\nash,2\n";
    let mut files = [
        plain,
        "\u{FEFF}name,größe\r\noak,1\r\nash,2",
        "name,größe\roak,1\rash,2\r",
        "name;größe\noak;1,5\nash;2,5\n;;;\n;\n\n",
        "name\tgröße\n\"old\" oak\t1\nash\t2\n",
        "sep=|\nname|größe\noak|1\nash|2\n",
        " NAME , Größe \noak, \"1,5\"\n\nash,2\n",
        "Trees by size,\n,\nname,größe\noak,1\nash,2\n",
        "Trees by size\nname;größe\noak;1\nash;2\n",
        "name,größe,,\n\"oak,\n\"\"old\"\"\",1,,\nash 5\",,,\n",
        ",name,größe\n0,oak,1\n1,ash,2\n",
    ]
    .map(|text| text.as_bytes().to_vec())
    .to_vec();
    files.push(Encoding::Windows1252.encode(plain).unwrap());
    files.push(Encoding::Utf16Le.encode(&format!("\u{FEFF}{plain}")).unwrap());
    for file in files {
        passes("a.CSV", &file, json!({"requiredColumns": ["Name", "größe"], "minRows": 2})).await;
        fails("a.tsv", &file, json!({"minRows": 3}), "too_few_rows", "has 2 data rows").await;
    }
    passes("a.csv", "note\nred; green\nblue\n", json!({"minRows": 2})).await;
    fails("a.csv", "name,size\n", json!({}), "no_rows", "minRows = 0").await;
    for header in ["Customer,Nation\n", "Region,Sales 2023-24\n"] {
        fails("a.csv", header, json!({}), "no_rows", "").await;
    }
    passes("a.csv", "name,size\n", json!({"minRows": 0})).await;
    passes("a.csv", "total,5\n", json!({})).await;
}

#[tokio::test]
async fn what_is_not_a_table_fails() {
    let cases: [(&[u8], _, _); 14] = [
        (b"I have finished the report as you asked.\nIt is attached.\n", "wrong_format", "prose"),
        (b"Sorry, I could not do it.\n", "wrong_format", "prose"),
        (b"TODO\n", "wrong_format", "prose"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "wrong_format", "PNG"),
        (b"[{\"a\": 1, \"b\": 2}]", "wrong_format", "JSON"),
        (b"| a | b |\n|---|---|\n| 1 | 2 |\n", "wrong_format", "Markdown"),
        (b"<table><tr><td>1</td></tr></table>", "wrong_format", "HTML"),
        (b",,\n \n", "no_content", "rows"),
        (b"a,b\n1,2,3\n4,5,6\n", "ragged_row", "line 2 has 3"),
        (b"a,b,c\r\n\r\n1,2,3\r\n4,5\r\n", "ragged_row", "line 4 has 2"),
        (b"a,b\n1,\"x\n2,y\n", "unclosed_quote", "line 2"),
        (b"a,b\n1,\"x\n2,\"y\"\n", "unclosed_quote", "line 2"),
        (b"a;b\n1;\"x\n", "unclosed_quote", "line 2"),
        (b"name\noak\nash, old\nelm\n", "ragged_row", "line 3"),
    ];
    for (bytes, code, words) in cases {
        fails("a.csv", bytes, json!({}), code, words).await;
    }
    fails("a.csv", "a,b\n1,2\n", json!({"requiredColumns": ["c"]}), "missing_column", r#"["a", "b"]"#).await;
    fails("a.csv", "a,b\nc,2\n", json!({"requiredColumns": ["c"]}), "missing_column", r#"["a", "b"]"#).await;
}

#[tokio::test]
async fn issues_are_bounded() {
    let issues = errors("a.csv", format!("a,b\n{}", "1,2,3\n".repeat(500)), json!({})).await;
    assert_eq!((issues.len(), issues[20].message.as_str()), (21, "480 more issues are not listed"));
}
