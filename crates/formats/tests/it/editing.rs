//! Editing a workbook in place.

use bowline_formats::{EditError, Format, edit_workbook, workbook_cells};
use serde_json::{Value, json};

use crate::samples::{Book, part, xlsx};
use crate::{assert_has, issues};

const LIST: &str =
    "Month|Sales|So far\nJan|10@2|=SUM(B$2:B2)→10\nFeb|20@2|=SUM(B$2:B3)→30\nTotal|=SUM(B2:B3)→30";

fn try_edit(bytes: &[u8], edit: Value) -> Result<Vec<u8>, EditError> {
    Ok(edit_workbook(bytes, serde_json::from_value(edit).unwrap(), &|| false)?.bytes)
}

fn edit(bytes: &[u8], edit: Value) -> Vec<u8> {
    try_edit(bytes, edit).unwrap()
}

fn cell(bytes: &[u8], name: &str) -> String {
    workbook_cells(bytes)
        .unwrap()
        .into_iter()
        .find(|(found, _)| found == name)
        .map(|(_, text)| text)
        .unwrap_or_default()
}

#[test]
fn cells_are_listed_with_their_formulas() {
    let cells = workbook_cells(&Book::new("A b", "x||=1+1→2\n45351@1").bytes()).unwrap();
    let expected = [("A b!A1", "x"), ("A b!C1", "=1+1"), ("A b!A2", "2024-02-29")];
    assert_eq!(cells, expected.map(|(name, text)| (name.to_owned(), text.to_owned())));
}

#[tokio::test]
async fn an_inserted_row_is_taken_in_by_everything_that_covers_the_list() {
    let rules = r#"<mergeCells><mergeCell ref="D4:E4"/></mergeCells><conditionalFormatting sqref="B2:B3"><cfRule><formula>B2>$B$4</formula></cfRule></conditionalFormatting>"#;
    let book =
        Book::new("Data", LIST).chart("Data!$B$2:$B$3").comment("B4", "check").name("Total", "Data!$B$4");
    let before = book
        .sheet_setting(rules)
        .attach("unknown", "kept as it is")
        .sheet("Sum", "=Data!B4*2→60|=B4")
        .bytes();
    let cells = json!([{"cell": "Data!A4", "value": "Mar"}, {"cell": "Data!B4", "value": 30}]);
    let after = edit(&before, json!({"insert_rows": [{"sheet": "data", "before": 4}], "cells": cells}));

    assert_eq!(
        ["Data!B5", "Data!C3", "Sum!A1", "Sum!B1"].map(|name| cell(&after, name)),
        ["=SUM(B2:B4)", "=SUM(B$2:B3)", "=Data!B5*2", "=B4"]
    );
    for (name, xml) in [
        ("xl/0.xml", "<f>SUM(B2:B4)</f><v>60</v>"),
        ("xl/0.xml", r#"<c s="2" r="B4"><v>30</v>"#),
        ("xl/0.xml", r#"ref="D5:E5""#),
        ("xl/0.xml", r#"sqref="B2:B4"><cfRule><formula>B2&gt;$B$5"#),
        ("xl/1.xml", "<v>120</v>"),
        ("xl/chart", r#"<f>Data!$B$2:$B$4</f><numCache><ptCount val="3"/>"#),
        ("xl/drawing", "<row>10</row>"),
        ("xl/comments", r#"ref="B5""#),
        ("xl/workbook.xml", "Data!$B$5"),
        ("xl/unknown", "kept as it is"),
    ] {
        assert_has(&part(&after, name), xml);
    }
    assert_eq!(issues("a.xlsx", &after, json!({}), &[("a.xlsx", &before)]).await, []);
}

#[test]
fn ranges_grow_only_where_they_should() {
    let before = Book::new("Data", LIST).bytes();
    let total = |insertion: Value, name| cell(&edit(&before, json!({"insert_rows": [insertion]})), name);
    assert_eq!(total(json!({"sheet": "Data", "before": 3, "count": 2}), "Data!B6"), "=SUM(B2:B5)");
    assert_eq!(total(json!({"sheet": "Data", "before": 2}), "Data!B5"), "=SUM(B2:B4)");
    assert_eq!(total(json!({"sheet": "Data", "before": 1}), "Data!B5"), "=SUM(B3:B4)");
    assert_eq!(
        total(json!({"sheet": "Data", "before": 4, "extend_ranges": false}), "Data!B5"),
        "=SUM(B2:B3)"
    );
}

#[test]
fn a_table_grows_with_its_filter() {
    let table = r#"<table displayName="T" ref="A1:B2"><autoFilter ref="A1:B2"/><tableColumn name="a"/><tableColumn name="b"/></table>"#;
    let before = Book::new("S", "a|b\n1|2").attach("table", table).bytes();
    let after = edit(&before, json!({"insert_rows": [{"sheet": "S", "before": 3}]}));
    assert_has(&part(&after, "xl/table"), r#"ref="A1:B3"><autoFilter ref="A1:B3"/>"#);
    assert_has(
        &try_edit(&before, json!({"cells": [{"cell": "A1", "value": "x"}]})).unwrap_err().to_string(),
        "heading of the table T",
    );
}

#[test]
fn values_formulas_and_formats_are_written_as_excel_needs_them() {
    let cells = json!([
        {"cell": "S!C1:C2", "value": "=xlookup(A1,A:A,B:B)*2", "format": "0.0%"},
        {"cell": "S!D1", "value": "=LET(n,2,n*A2)"},
        {"cell": "S!E1:E2", "value": "=A1:A2*10", "array": true},
        {"cell": "New!A1", "value": " <a> _x0041_\u{1}"},
        {"cell": "New!B1", "value": "2024-02-29", "format": "dd.mm.yyyy"},
        {"cell": "New!C1", "value": "'=1"},
        {"cell": "New!D1", "value": "007"},
        {"cell": "S!F1", "value": ""},
    ]);
    let after =
        edit(&Book::new("S", "1|0.1||||x\n2|0.2").bytes(), json!({"add_sheets": ["New"], "cells": cells}));
    let sheet = part(&after, "xl/0.xml");
    assert_has(&sheet, "<f>_xlfn.XLOOKUP(A2,A:A,B:B)*2</f><v>0.4</v>");
    assert_has(&sheet, "<f>_xlfn.LET(_xlpm.n,2,_xlpm.n*A2)</f><v>4</v>");
    assert_has(&sheet, r#"<c r="E2"><v>20</v>"#);
    assert_has(&Format::Xlsx.text(&after).unwrap(), "40.0% [=XLOOKUP(A2,A:A,B:B)*2]");
    assert_has(&part(&after, "xl/worksheets/sheet1.xml"), "<v>45351</v>");
    let texts = ["New!A1", "New!C1", "New!D1", "S!F1"].map(|name| cell(&after, name));
    assert_eq!(texts, [" <a> _x0041_\u{1}", "=1", "007", ""]);
}

#[test]
fn overwriting_the_first_cell_of_a_shared_formula_keeps_the_others() {
    let rows = r#"<row><c><v>2</v></c><c><f t="shared" si="0" ref="B1:B2">A1*2</f></c></row><row><c><v>3</v></c><c><f t="shared" si="0"/></c></row>"#;
    let after = edit(&xlsx(rows), json!({"cells": [{"cell": "Data!B1", "value": 0}]}));
    assert_eq!(cell(&after, "Data!B2"), "=A2*2");
}

#[test]
fn a_result_that_cannot_be_computed_is_removed_if_it_no_longer_holds() {
    let before = Book::new("S", "1|=A1+TODAY()→45001|=TODAY()→45000").bytes();
    let sheet = part(&edit(&before, json!({"cells": [{"cell": "A1", "value": 5}]})), "xl/0.xml");
    assert!(!sheet.contains("45001") && sheet.contains("45000"), "{sheet}");
}

#[tokio::test]
async fn an_empty_edit_stores_the_results() {
    let after = edit(&Book::new("S", "2|=A1*2|=\"x\"&B1|=A1>1|=A1+1→9").bytes(), json!({}));
    assert_eq!(issues("a.xlsx", &after, json!({}), &[]).await, []);
    assert_has(&part(&after, "xl/0.xml"), r#"t="str"><f>"x"&amp;B1</f><v>x4</v>"#);
}

#[test]
fn a_wrong_edit_is_refused_with_its_cause() {
    let before =
        xlsx(r#"<row><c><f t="array" ref="A1:A2">{1;2}</f><v>1</v></c></row><row><c><v>2</v></c></row>"#);
    let set = |cell: &str, value: Value| json!({"cells": [{"cell": cell, "value": value}]});
    for (edit, words) in [
        (set("Gone!A1", json!(1)), r#"the sheets are ["Cover", "Data"]"#),
        (set("A1", json!(1)), "names no sheet"),
        (set("Data!A0", json!(1)), "not a cell"),
        (set("Data!B:B", json!(1)), "200000 cells"),
        (set("Data!B1", json!("=SUM(A1")), "do not match"),
        (set("Data!B1", json!([1])), "must be given a number"),
        (set("Data!A2", json!(1)), "result of the array formula in A1"),
        (json!({"insert_rows": [{"sheet": "Data", "before": 2}]}), "split the array formula"),
        (json!({"insert_rows": [{"sheet": "Data", "before": 0}]}), "`before` is a row"),
        (json!({"add_sheets": ["data"]}), "already a sheet"),
        (json!({"add_sheets": ["a/b"]}), "none of"),
    ] {
        assert_has(&try_edit(&before, edit).unwrap_err().to_string(), words);
    }
}

#[test]
fn a_formula_over_ranges_means_what_it_means_when_typed_into_excel() {
    let before = Book::new("S", "Jan|10\nFeb|20\nMar|35").bytes();
    let set = |formula: &str| try_edit(&before, json!({"cells": [{"cell": "D2", "value": formula}]}));
    for (formula, is_array, result) in [
        ("=MAX(IF(A1:A3=\"Mar\",B1:B3))", true, 35),
        ("=SUM((S!B1:B3>10)*S!B1:B3)", true, 55),
        ("=SUMPRODUCT(IF(B1:B3>10,B1:B3,0))", true, 55),
        ("=SUMPRODUCT(LEN(A1:A3)*B1:B3)", false, 195),
        ("=IF(B1>1,SUM(B$1:B2)/2,0)", false, 15),
        ("=INDEX(B1:B3,MATCH(\"Feb\",A:A,0))", false, 20),
    ] {
        let sheet = part(&set(formula).unwrap(), "xl/0.xml");
        assert_eq!(sheet.contains(r#"<f t="array" ref="D2">"#), is_array, "{sheet}");
        assert_has(&sheet, &format!("</f><v>{result}</v>"));
    }
    for formula in ["=SORT(B1:B3)", "=B1:B3*2"] {
        assert_has(&set(formula).unwrap_err().to_string(), "several results");
    }
    assert_has(&set("=SUM(B1;B2)").unwrap_err().to_string(), "in place of a comma");
    let sheet = part(&set("=SUMPRODUCT(MOD(B1:B3,B1:B3))").unwrap(), "xl/0.xml");
    assert!(!sheet.contains("</f><v>"), "{sheet}");
}

#[test]
fn digits_that_are_set_among_numbers_count_in_their_sum() {
    let before = Book::new("S", "x|10\n\n|=SUM(A1:B2)").bytes();
    for (name, value, sum) in
        [("B2", "40.5", 50.5), ("B2", "'40", 10.0), ("B2", "007", 10.0), ("A2", "40", 10.0)]
    {
        let after = edit(&before, json!({"cells": [{"cell": name, "value": value}]}));
        assert_has(&part(&after, "xl/0.xml"), &format!("</f><v>{sum}</v>"));
        assert_eq!(cell(&after, &format!("S!{name}")), value.trim_start_matches('\''));
    }
}

#[test]
fn no_value_is_hidden_in_merged_cells() {
    let before =
        Book::new("S", "1").sheet_setting(r#"<mergeCells><mergeCell ref="B2:C2"/></mergeCells>"#).bytes();
    let set =
        |cell: &str, value: Value| try_edit(&before, json!({"cells": [{"cell": cell, "value": value}]}));
    assert_has(&set("B2:C2", json!(5)).unwrap_err().to_string(), "set B2");
    assert_eq!(cell(&set("B1:B3", json!(5)).unwrap(), "S!B2"), "5");
    assert_eq!(cell(&set("A1:C3", json!("")).unwrap(), "S!A1"), "");
}

#[test]
fn a_row_above_a_total_is_taken_in_after_an_unfinished_entry_but_not_after_a_gap() {
    for (last, end, total) in [("Mar", 4, "=SUM(B2:B5)"), ("", 3, "=SUM(B2:B3)")] {
        let before = Book::new("Data", &format!("M|S\nJan|1\nFeb|2\n{last}\nTotal|=SUM(B2:B{end})")).bytes();
        let after = edit(&before, json!({"insert_rows": [{"sheet": "Data", "before": 5}]}));
        assert_eq!(cell(&after, "Data!B6"), total);
    }
}
