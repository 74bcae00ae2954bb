//! What an edit has lost, left behind or changed without leave.

use serde_json::{Value, json};

use crate::samples::Book;
use crate::{assert_has, issues, listed};

const LIST: &str = "Month|Sales|Tax\nJan|10|=B2*0.1\nFeb|20|=B3*0.1\nMar|30|=B4*0.1\nTotal|=SUM(B2:B4)";

fn data(cells: &str) -> Book {
    Book::new("Data", cells)
}

async fn errors_with(before: &Book, after: &Book, options: Value) -> String {
    listed(&issues("a.xlsx", after.bytes(), options, &[("a.xlsx", &before.bytes())]).await)
}

async fn errors(before: &Book, after: &Book) -> String {
    errors_with(before, after, json!({})).await
}

#[tokio::test]
async fn whatever_a_library_drops_is_reported() {
    let rule = r#"<dataValidations><dataValidation sqref="B2"/></dataValidations>"#;
    for (before, words) in [
        (data(LIST).chart("Data!$B$2:$B$4"), "lost charts"),
        (data(LIST).sheet("Notes", "keep me"), r#"lost the sheets ["Notes"]"#),
        (data(LIST).comment("B2", "estimate"), "lost comments"),
        (data(LIST).name("Rate", "0.1"), r#"names ["Rate"]"#),
        (data(LIST).sheet_setting(rule), "lost validation rules"),
        (data(LIST).sheet_setting("<extLst><x14:sparkline/></extLst>"), "lost sparklines"),
        (data(LIST).attach("pivotTable", "<p/>"), "lost pivot tables"),
        (data(LIST).attach("drawing", "<d><pic/></d>"), "lost pictures"),
        (data(LIST).attach("vbaProject.bin", "x"), "lost macros"),
    ] {
        assert_eq!(errors(&before, &before).await, "");
        let found = errors(&before, &data(LIST)).await;
        assert!(found.starts_with("lost_content"), "{found}");
        assert_has(&found, words);
    }
}

#[tokio::test]
async fn formulas_must_stay_formulas_and_cells_must_stay() {
    assert_has(
        &errors(&data(LIST), &data(&LIST.replace("=SUM(B2:B4)", "60"))).await,
        "1 formulas of sheet \"Data\" have become",
    );
    assert_has(
        &errors(&data(LIST), &data("Month|Sales|Tax\nJan|10\nFeb|20\nMar|30\nTotal")).await,
        "4 formulas",
    );
    assert_has(&errors(&data(LIST), &data("done")).await, "it had 14 and now has 1");
}

#[tokio::test]
async fn a_row_inserted_without_adjusting_references_is_caught() {
    let with = |cells: &str, chart: &str, month: &str| {
        data(cells).chart(chart).sheet("Summary", month).name("Sales", chart)
    };
    let before = with(LIST, "Data!$B$2:$B$4", "March|=Data!B4");
    let shifted =
        "Month|Sales|Tax\nJan|10|=B2*0.1\nExtra|15\nFeb|20|=B3*0.1\nMar|30|=B4*0.1\nTotal|=SUM(B2:B4)";
    let found = errors(&before, &with(shifted, "Data!$B$2:$B$4", "March|=Data!B4")).await;
    for words in [
        "Data!C4 (=B3*0.1) refers to Data!B3, but those cells are now B4",
        "Data!B6 (=SUM(B2:B4)) refers to Data!B2:B4, but those cells are now B2:B5",
        "Summary!B1 (=Data!B4) refers to Data!B4, but those cells are now B5",
        "the bar chart on sheet",
        "the name Sales",
    ] {
        assert_has(&found, words);
    }
    assert!(found.lines().all(|line| line.starts_with("stale_range")), "{found}");
    let adjusted = "Month|Sales|Tax\nJan|10|=B2*0.1\nExtra|15|=B3*0.1\nFeb|20|=B4*0.1\nMar|30|=B5*0.1\nTotal|=SUM(B2:B5)";
    assert_eq!(errors(&before, &with(adjusted, "Data!$B$2:$B$5", "March|=Data!B5")).await, "");
}

#[tokio::test]
async fn a_range_that_stops_just_short_of_new_rows_is_caught() {
    let at_end = LIST.replace("Total", "Apr|40|=B5*0.1\nTotal");
    assert_has(
        &errors(&data(LIST), &data(&at_end)).await,
        "stops short of the added rows; the list is now B2:B5",
    );
    assert_eq!(errors(&data(LIST), &data(&at_end.replace("B2:B4", "B2:B5"))).await, "");
    let at_start =
        "Month|Sales|Tax\nDec|5|=B2*0.1\nJan|10|=B3*0.1\nFeb|20|=B4*0.1\nMar|30|=B5*0.1\nTotal|=SUM(B3:B5)";
    assert_has(&errors(&data(LIST), &data(at_start)).await, "the list is now B2:B5");
    let charted = |cells: &str| data(cells).chart("Data!$B$2:$B$3");
    let short = "Month|Sales\nJan|10\nFeb|20";
    assert_has(&errors(&charted(short), &charted(&format!("{short}\nMar|30"))).await, "bar chart");
    for below in ["Total|=SUM(B2:B3)", "Total|30", "Checked by Ada", "\nOther|7"] {
        assert_eq!(errors(&charted(short), &charted(&format!("{short}\n{below}"))).await, "", "{below}");
    }
}

#[tokio::test]
async fn a_sum_of_single_cells_must_take_in_new_entries_too() {
    let list = "Month|Sales\nJan|10\nFeb|20\nMar|30\nTotal|=B2+B3+B4";
    let grown = list.replace("Total", "Apr|40\nTotal");
    let between = "Month|Sales\nJan|10\nDec|5\nFeb|20\nMar|30\nTotal|=B2+B4+B5";
    assert_has(&errors(&data(list), &data(&grown)).await, "leaves out Data!B5");
    assert_has(&errors(&data(list), &data(between)).await, "leaves out Data!B3");
    for right in [
        grown.replace("B4", "B4+B5"),
        grown.replace("B2+B3+B4", "SUM(B2:B5)"),
        between.replace("Dec|5", "of which online|5"),
        grown.replace("Apr|40", "Winter|=B2+B3"),
        between.replace("Jan|10", "Jan|=B3*2"),
    ] {
        assert_eq!(errors(&data(list), &data(&right)).await, "", "{right}");
    }
    let across = "Item|Jan|Feb|Mar|Total\nInk|1|2|3|=SUM(B2,C2,D2)";
    let wider = "Item|Jan|Feb|Mar|Apr|Total\nInk|1|2|3|4|=SUM(B2,C2,D2)";
    assert_has(&errors(&data(across), &data(wider)).await, "leaves out Data!E2");
    let inside = "Item|Jan|Dec|Feb|Mar|Total\nInk|1|4|2|3|=SUM(B2,D2,E2)";
    assert_has(&errors(&data(across), &data(inside)).await, "leaves out Data!C2");
}

#[tokio::test]
async fn a_row_after_a_gap_counts_as_an_entry_if_its_label_continues_the_series() {
    for (labels, next, is_entry) in [
        (["Jan", "Feb"], "March", true),
        (["Week 1", "Week 2"], "Week 3", true),
        (["2023", "2024"], "2025", true),
        (["Jan", "Feb"], "Marketing target", false),
        (["Nov", "Dec"], "Dec target", false),
    ] {
        let list = format!("When|Sales\n{}|10\n{}|20\n\nTotal|=SUM(B2:B3)", labels[0], labels[1]);
        let found = errors(&data(&list), &data(&list.replace("Total", &format!("{next}|30\nTotal")))).await;
        assert_eq!(found.starts_with("stale_range"), is_entry, "{next}: {found}");
    }
}

#[tokio::test]
async fn deleted_rows_and_inserted_columns_leave_references_behind_too() {
    let before = data("Item|Cost\nInk|4\nPen|7\nPad|9").sheet("Summary", "=Data!B3|=SUM(Data!B:B)");
    let summary = |cells| data(cells).sheet("Summary", "=Data!B3|=SUM(Data!B:B)");
    assert_has(&errors(&before, &summary("Item|Cost\nPen|7\nPad|9")).await, "those cells are now B2");
    assert_has(&errors(&before, &summary("Item|Cost\nInk|4\nPad|9")).await, "have moved or gone");
    assert_has(
        &errors(&before, &summary("Item|Size|Cost\nInk|1|4\nPen|2|7\nPad|3|9")).await,
        "those cells are now C3",
    );
}

#[tokio::test]
async fn honest_edits_pass() {
    for after in [
        data(&LIST.replace("|20|", "|25|")),
        data(&LIST.replace("|10|", "|x|").replace("|20|", "|10|").replace("|x|", "|20|")),
        data(&LIST.replace("Feb", "February")),
        data(&LIST.replace("0.1", "0.2")),
        data(
            "Month|Sales|Tax|Net\nJan|10|=B2*0.1|=B2-C2\nFeb|20|=B3*0.1|=B3-C3\nMar|30|=B4*0.1|=B4-C4\nTotal|=SUM(B2:B4)",
        ),
        data("Month|Sales|Tax\nMar|30|=B2*0.1\nFeb|20|=B3*0.1\nJan|10|=B4*0.1\nTotal|=SUM(B2:B4)"),
        data("Month|Sales|Tax\nJan|10|=B2*0.1\nMar|30|=B3*0.1\nTotal|=SUM(B2:B3)"),
        data(
            "Sales in 2024\n\nMonth|Sales|Tax\nJan|10|=B4*0.1\nFeb|20|=B5*0.1\nMar|30|=B6*0.1\nTotal|=SUM(B4:B6)",
        ),
        data(LIST).sheet("New", "x|1"),
        Book::new("Renamed", LIST),
    ] {
        assert_eq!(errors(&data(LIST), &after).await, "");
    }
    let running = "Day|In|So far\nMon|1|=SUM(B$2:B2)\nTue|2|=SUM(B$2:B3)";
    assert_eq!(errors(&data(running), &data(&format!("{running}\nWed|3|=SUM(B$2:B4)"))).await, "");
}

#[tokio::test]
async fn only_what_is_editable_may_change() {
    let options = json!({"editable": ["Data!B:B", "Notes"]});
    let before = data(LIST).sheet("Rates", "x|1");
    let allowed = data(&LIST.replace("|20|", "|25|")).sheet("Rates", "x|1").sheet("Notes", "why");
    assert_eq!(errors_with(&before, &allowed, options.clone()).await, "");
    for (after, words) in [
        (
            data(&LIST.replace("B3*0.1", "B3*0.2")).sheet("Rates", "x|1"),
            "Data!C3 was changed from =B3*0.1 to =B3*0.2",
        ),
        (data(LIST).sheet("Rates", "x|1|2"), "Rates!C1 was changed from nothing to 2"),
        (data(LIST).sheet("Rates", "x|1@2"), "the number format of Rates!B1"),
        (before.clone().sheet("More", "1"), "sheet \"More\" was added"),
    ] {
        assert_has(&errors_with(&before, &after, options.clone()).await, &format!("outside_edit: {words}"));
    }
}

#[tokio::test]
async fn a_total_must_take_in_new_entries_however_its_list_is_laid_out() {
    for (before, after, range) in [
        (
            "M|S\nJan|1\nFeb|2\nMar\nTotal|=SUM(B2:B4)",
            "M|S\nJan|1\nFeb|2\nMar\nApr|9\nTotal|=SUM(B2:B4)",
            "B2:B5",
        ),
        (
            "M|S\nA|1\nTotal Wine|2\nAll|=SUM(B2:B3)",
            "M|S\nA|1\nTotal Wine|2\nTotalEnergies|9\nAll|=SUM(B2:B3)",
            "B2:B4",
        ),
        ("M|Jan|Feb|All\nA|1|2|=SUM(B2:C2)", "M|Jan|Feb|Mar|All\nA|1|2|9|=SUM(B2:C2)", "B2:D2"),
    ] {
        let found = errors(&data(before), &data(after)).await;
        assert!(
            found.starts_with("stale_range") && found.contains(&format!("the list is now {range}")),
            "{after}: {found}"
        );
    }
    let [before, after] =
        ["", "Target|9\n"].map(|row| data(&format!("M|S\nJan|1\nFeb|2\n\n{row}Total|=SUM(B2:B3)")).bytes());
    let found = issues("a.xlsx", after, json!({}), &[("a.xlsx", &before)]).await;
    assert!(listed(&found).is_empty() && found.iter().any(|issue| issue.code == "stale_range"), "{found:?}");
    let other_list = "M|S\nJan|1\nFeb|2\n\nApr|9";
    let with_total = |cells| data(cells).sheet("Sum", "=SUM(Data!B2:B3)");
    assert_eq!(errors(&with_total("M|S\nJan|1\nFeb|2"), &with_total(other_list)).await, "");
}

#[tokio::test]
async fn a_merge_that_is_left_behind_may_not_hide_a_value() {
    let merged = |cells| data(cells).sheet_setting(r#"<mergeCells><mergeCell ref="A4:B4"/></mergeCells>"#);
    let found =
        errors(&merged("M|S\nJan|1\nFeb|2\nA note"), &merged("M|S\nDec|7\nJan|1\nFeb|2\nA note")).await;
    assert_has(&found, "Data!A4:B4 is still merged");
}

#[tokio::test]
async fn a_formula_may_move_or_go_with_its_column_but_not_vanish() {
    assert_has(&errors(&data(LIST), &data(&LIST.replace("|=B3*0.1", ""))).await, "C3 (=B3*0.1)");
    let noted = data("Item|Qty|Tax|Note\na|1|=B2*0.1\nb|2|=B3*0.1\nTotal|=SUM(B2:B3)");
    assert_eq!(errors(&noted, &data("Item|Qty|Note\na|1\nb|2\nTotal|=SUM(B2:B3)")).await, "");
    let without_column = "Month|Sales\nJan|10\nFeb|20\nMar|30\nTotal|=SUM(B2:B4)";
    assert_eq!(errors(&data(LIST), &data(without_column)).await, "");
    assert_eq!(errors(&data(LIST), &data(&LIST.replace("Total|", "Total||"))).await, "");
}

#[tokio::test]
async fn an_old_error_does_not_excuse_a_new_one_in_a_copy_of_its_formula() {
    let book = |first, second| data(&format!("M|S|Share\nJan|{first}|=1/B2\nFeb|{second}|=1/B3"));
    assert_has(&errors(&book(0, 2), &book(1, 0)).await, "formula_error");
    assert_eq!(errors(&book(0, 2), &book(0, 3)).await, "");
}

#[tokio::test]
async fn a_month_that_is_added_across_belongs_to_the_ranges_over_the_others() {
    let months = "Item|Jan|Feb|Mar\nInk|1|2|3";
    let with = |cells: &str| data(cells).sheet("Sum", "Ink|=SUM(Data!B2:D2)").chart("Data!$B$2:$D$2");
    let found = errors(&with(months), &with("Item|Jan|Feb|Mar|Apr\nInk|1|2|3|=D2*2")).await;
    assert!(found.lines().count() == 1 && found.contains("chart") && found.contains("now B2:E2"), "{found}");
    assert_eq!(errors(&with(months), &with("Item|Jan|Feb|Mar|Budget\nInk|1|2|3|9")).await, "");
    let years = "Item|2022|2023|2024\nInk|1|2|3";
    assert_eq!(errors(&with(years), &with("Item|2022|2023|2024|%\nInk|1|2|3|9")).await, "");
}

#[tokio::test]
async fn a_total_covers_its_whole_list_unless_the_new_rows_have_one_of_their_own() {
    let list = "M|S\nJan|1\nFeb|2\nMar|3";
    let longer = format!("{list}\nApr|4");
    let quarter = data(list).sheet("Sum", "Q1|=SUM(Data!B2:B4)");
    let quarters = data(&longer).sheet("Sum", "Q1|=SUM(Data!B2:B4)\nQ2|=SUM(Data!B5:B7)");
    assert_eq!(errors(&quarter, &quarters).await, "");
    let total = |cells: &str, formula: &str| data(&format!("{cells}\nTotal|={formula}"));
    assert_has(&errors(&total(list, "SUM(B2:B4)"), &total(&longer, "SUM(B3:B5)")).await, "the first rows");
    assert_has(&errors(&total("M|S\nJan|1", "SUM(B2:B2)"), &total(list, "SUM(B2:B2)")).await, "now B2:B4");
    assert_has(&errors(&total(list, "SUM(B2:B4)"), &total(list, "6")).await, "become constants");
    let average = "(B2+B3+B4)/3";
    assert_has(&errors(&total(list, average), &total(&longer, average)).await, "leaves out Data!B5");
    let moving = format!("{list}|={average}");
    assert_eq!(errors(&data(&moving), &data(&format!("{moving}\nApr|4|=(B3+B4+B5)/3"))).await, "");
}

#[tokio::test]
async fn an_edit_may_break_no_chart_name_list_or_link() {
    let rule = r#"<dataValidation type="list"><formula1>$A$2:$A$3</formula1></dataValidation>"#;
    let list = "Item|Cost\nInk|4\nPen|7";
    let chart = |sheet: &str| Book::new(sheet, list).chart("Data!$B$2:$B$3");
    let hidden = data(&format!("{list}|=IFERROR(#REF!,0)→0"));
    for (before, after, words) in [
        (chart("Data"), chart("Costs"), "shows Data!$B$2:$B$3, which is not there"),
        (data(list).name("Rate", "Data!$B$2"), data(list).name("Rate", "#REF!"), "the name Rate"),
        (data(list), hidden.clone(), "a reference that is #REF!"),
        (data(list).sheet_setting(rule), data(&format!("Title\n\n{list}")).sheet_setting(rule), "drop-down"),
        (data(list).sheet_setting(r#"<hyperlink ref="A2"/>"#), data(list), "lost hyperlinks"),
    ] {
        assert_has(&errors(&before, &after).await, words);
    }
    let cells = format!("{list}|=IFERROR(#REF!,0)");
    assert_eq!(errors(&hidden, &Book::new("Renamed", &cells).sheet("Copy", &cells)).await, "");
}
