//! A workbook's formulas are calculated, and its stored results are compared with them.

use serde_json::json;

use crate::samples::{Book, xlsx};
use crate::{assert_has, fails, issues, listed, passes};

/// A workbook in which the newer functions of these tests have their prefix.
fn book(cells: &str) -> Vec<u8> {
    let newer = regex::Regex::new(
        r"\b(XLOOKUP|XMATCH|TEXTJOIN|IFNA|IFS|SORT|SEQUENCE|UNIQUE|FILTER|M..IFS|STDEV\.S|LET)\(",
    );
    Book::new("S", &newer.unwrap().replace_all(cells, "_xlfn.$0")).bytes()
}

async fn warning(bytes: &[u8], code: &str) -> String {
    let issues = issues("a.xlsx", bytes, json!({}), &[]).await;
    assert_eq!(listed(&issues), "");
    issues.into_iter().find(|issue| issue.code == code).map(|issue| issue.message).unwrap_or_default()
}

#[tokio::test]
async fn errors_fail_whether_they_are_stored_or_not() {
    for (cells, words) in [
        ("1|#REF!", "S!B1 holds #REF!"),
        ("0|=1/A1", "S!B1 (=1/A1) gives #DIV/0!"),
        ("0|=1/A1→5", "gives #DIV/0!"),
        ("1|=Gone!A1→7", "gives #REF!"),
        ("1|=IFERROR('Not here'!A1,0)", "gives #REF!"),
        ("1|=A1+#REF!→1", "gives #REF!"),
        ("1|=SUMM(A1)", "gives #NAME?"),
        ("1|=Rate*2", "gives #NAME?"),
        ("x|=A1*2", "gives #VALUE!"),
        ("1|1|=SUMIFS(A1:A3,B1:B2,1)\n2|1\n3|1", "gives #VALUE!"),
        ("1|1|=SUMIFS(A$1:A3,B$1:B2,1)\n2|1\n3|1", "gives #VALUE!"),
        ("1|1|=SUMIFS(A$1:A2,$B$1:$B$3,1)\n2|1\n3|1", "gives #VALUE!"),
        ("1|1|=COUNTIFS(A$1:A2,1,$B$1:$B$2,1)\n2|1|=COUNTIFS(A$1:A3,1,$B$1:$B$2,1)\n3|1", "C2"),
        ("1|1|=SUMIFS(A$1:A3,B1:B3,1,A1:A2,1)\n2|1\n3|1", "gives #VALUE!"),
        ("1|=VLOOKUP(2,A1:A1,1,FALSE)", "gives #N/A"),
        ("1|=IF(A1=0,NA(),VLOOKUP(2,A1:A1,1,FALSE))", "gives #N/A"),
        ("1|=IFERROR(SUMM(A1),0)", "no function of Excel"),
        ("1|=IFERROR(Rate,0)", "nor a defined name"),
        ("1|=SUM(A1:A)", "nor a defined name"),
        ("1|=CONCAT(A1:A1)", "spells CONCAT as _xlfn.CONCAT"),
        ("1|=IF(A1==1,1,2)", "== or !="),
        ("1|=ROUND(A1)", "too few"),
        ("1|=SUM(A1", "do not match"),
        ("1|=SUM(A1;A1)", "in place of a comma"),
        ("1|=A1+*2", "without a value"),
        ("1|=SUM(A1- )", "without a value"),
        ("1|=A1&", "without a value"),
        ("=B1+1→0|=A1+1→0", "circular"),
        ("1\n2\n=SUM(A1:A3)", "circular"),
        ("=TODAY()→#VALUE!|1", "gives #VALUE!"),
    ] {
        fails("a.xlsx", book(cells), json!({}), "formula_error", words).await;
    }
}

#[tokio::test]
async fn the_cell_where_an_error_begins_is_named_first() {
    let issues = issues("a.xlsx", book("=B1+1|=C1+1|=1/0"), json!({}), &[]).await;
    assert_has(&issues[0].message, "S!C1");
}

#[tokio::test]
async fn a_stored_result_must_be_the_computed_one() {
    fails(
        "a.xlsx",
        book("2|3|=A1+B1→6"),
        json!({}),
        "stale_value",
        r#"stores "6", but its formula (=A1+B1) gives "5""#,
    )
    .await;
    fails("a.xlsx", book("1250000|0.5|=A1+B1→1250000"), json!({}), "stale_value", "1250000.5").await;
    fails("a.xlsx", book("2|3|=A1+B1→0"), json!({}), "stale_value", "S!C1").await;
    fails("a.xlsx", book("2|=IF(A1>1,\"big\",\"small\")→small"), json!({}), "stale_value", "big").await;
    passes("a.xlsx", book("0.1|0.2|=A1+B1→0.3|=C1-0.3→0|=IF(A1>1,1,\"\")|=A1<B1→1"), json!({})).await;
}

#[tokio::test]
async fn libraries_that_store_nothing_or_zero_are_ordinary() {
    assert_has(&warning(&book("2|3|=A1+B1"), "no_stored_results").await, "1 formulas");
    let zero = Book::new("S", "2|3|=A1+B1→0").setting(r#"<calcPr fullCalcOnLoad="1"/>"#).bytes();
    assert_has(&warning(&zero, "no_stored_results").await, "1 formulas");
    passes("a.xlsx", zero, json!({"cells": {"S!C1": 5}, "requiredPatterns": ["\\t5$"]})).await;
}

#[tokio::test]
async fn what_the_engine_cannot_know_is_counted_and_its_stored_result_stands_in() {
    for formula in [
        "TODAY()",
        "RAND()",
        "[1]Other!A1",
        "_xll.Price(1)",
        "CUBEVALUE(1)",
        "SUM([Net])",
        "SUM(E1:E2 E2:E3)",
    ] {
        let stored = |sum| book(&format!("={formula}→7|=A1+1→{sum}|=1/B1|=2+2→4"));
        assert_has(&warning(&stored(8), "not_computed").await, "1 of 4 formulas were not computed: S!A1");
        fails("a.xlsx", stored(9), json!({}), "stale_value", "S!B1").await;
        if formula != "SUM([Net])" {
            let bare = book(&format!("={formula}|=A1+1|=1/B1|=2+2"));
            assert_has(&warning(&bare, "not_computed").await, "3 of 4 formulas were not computed: S!A1");
        }
    }
    for circle in ["=B1/2+1→2|=A1→2", "=IFERROR(B1/2,0)+1→2|=IFERROR(A1,0)→2"] {
        let iterated = Book::new("S", circle).setting(r#"<calcPr iterate="1"/>"#).bytes();
        assert_has(&warning(&iterated, "not_computed").await, "iteration");
    }
    // A German program stored these.
    assert_has(&warning(&book("1.5|=TEXT(A1,\"0,00\")→1,50|=\"x\"&A1→x1,5"), "not_computed").await, "2 of 2");
}

#[tokio::test]
async fn formulas_that_the_engine_needs_help_with_are_right() {
    let cells = "42429|=WORKDAY(A1,6,A2:A3)|=\"is \"&(2<3)|=SUM(S:U!D2)|=VLOOKUP(42437,A:D,4,FALSE)|=SUM(T!D:D)\n42422|||1\n42437|||4";
    let bytes = Book::new("S", cells).sheet("T", "\n|||10").sheet("U", "\n|||100").bytes();
    let cells = json!({"S!B1": 42438, "S!C1": "is TRUE", "S!D1": 111, "S!E1": 4, "S!F1": 10});
    passes("a.xlsx", bytes, json!({"cells": cells})).await;
    // Excel reads a blank as a day of 1900, which the engine refuses.
    assert_has(&warning(&book("|=YEAR(A1)"), "not_computed").await, "1 of 1");
}

#[tokio::test]
async fn ordinary_formulas_over_ranges_give_what_excel_gives() {
    for (formula, value) in [
        ("SUMPRODUCT(--(LEN(A1:A3)>0))", 3),
        ("SUMPRODUCT((LEFT(A1:A3,1)=\"J\")*B1:B3)", 10),
        ("SUMPRODUCT(--(LOWER(A1:A3)=\"feb\"),ABS(B1:B3))", 20),
        ("SUMPRODUCT(--ISNUMBER(SEARCH(\"a\",A1:A3)))", 2),
        ("SUMPRODUCT(1/COUNTIF(A1:A3,A1:A3))", 3),
        ("SUMPRODUCT(MOD(B1:B3,3))", 5),
        ("LEN(TEXTJOIN(\"-\",TRUE,A1:A3))", 11),
        ("SUM(SUMIFS(B1:B3,A1:A3,{\"Jan\",\"Mar\"}))", 45),
        ("SUM(SUMIFS(B$1:B3,$A$1:$A$3,{\"Jan\",\"Mar\"}))", 45),
        ("SUMPRODUCT(SUMIFS(B$1:B3,$A$1:$A$3,LEFT(A1:A2,3)))", 30),
        ("COUNTIFS(B1:B3,\"> 15\")", 2),
        ("SUMIFS(B:B,A1:A1048576,\"Jan\")", 10),
        ("SUMIFS(B$1:B3,$A$1:$A$3,\"<>Feb\")", 45),
        ("COUNTIF(A1:A5,\"<>Jan\")", 4),
        ("COUNTIFS(A1:A5,\"<>\"&A1,B1:B5,\"<>\"&B2)", 3),
        ("COUNTIF(A1:A5,\"<>J*\")", 4),
        ("COUNTIF(B1:B5,\"=\")", 2),
        ("COUNT({1,2,\"x\"})", 2),
        ("AVERAGE({2,4,TRUE})", 3),
        ("XLOOKUP(1,(A1:A3=\"Feb\")*(B1:B3>5),B1:B3)", 20),
        ("IFERROR(VLOOKUP(A9,A1:B5,2,FALSE),7)", 7),
        ("INDEX(SORT(B1:B3,,-1),1)", 35),
        ("HOUR(0.041666666)+SECOND(0.99/86400)", 2),
        ("INT(4.35*100)", 435),
        ("SUMIF(A2,\"Feb\",B2)+COUNTIF(A1,\"Jan\")+INDEX(B1,MATCH(\"Jan\",A1,0))", 31),
        ("LEN(\"x\"&0.1+0.2)+LEN(1/3)", 21),
        ("VALUE(TEXT(B1/4,\"0\"))+VALUE(TEXT(B1*0.01349,\"0.00\"))*100", 16),
        ("LEN(TEXTJOIN(\", \",TRUE,REPT(\"x\",{1,0,2})))", 5),
        ("SUM(s!b1:b3,s!B:B)", 130),
        ("SUM({1,2;3,4})*-1+ +200%*1E+1", 10),
    ] {
        let bytes = book(&format!("Jan|10\nFeb|20\nMar|35\n||={formula}"));
        passes("a.xlsx", bytes, json!({"cells": {"S!C4": value}})).await;
    }
}

#[tokio::test]
async fn a_result_that_the_engine_may_get_wrong_is_not_computed() {
    for formula in [
        "SUMPRODUCT(MOD(B1:B3,B1:B3+1))",
        "COUNTIF(A1:A3,\"<=\"&A1)",
        "AVERAGEIF(A1:A9,\"<>Jan\",B1:B9)",
        "SUMIF(A1:A3,\"Feb\",B1)",
        "SUM(B3:INDEX(B1:B3,1))",
        "SUM(IF(B1>1,B1:B2,B2:B3))",
        "NPV(0.1,B1:B3*2)",
        "OCT2DEC(A1)",
        "SUM(XLOOKUP(20,B1:B3,A1:B3))",
        "SUM(LINEST(A1:B1,A2:B3))",
        "VLOOKUP(25,B1:B9,1)",
        "VDB(100,0,5,1,2)",
    ] {
        for stored in ["", "→777"] {
            let bytes = book(&format!("Jan|10\nFeb|20\nMar|35\n||={formula}{stored}"));
            assert_has(&warning(&bytes, "not_computed").await, "1 of 1");
        }
    }
    for formula in ["VLOOKUP(25,A1:A2,1)", "VLOOKUP(20,A1:A9,1,FALSE)"] {
        fails("a.xlsx", book(&format!("10|={formula}→777\n20")), json!({}), "stale_value", "20").await;
    }
}

#[tokio::test]
async fn errors_are_found_in_and_after_volatile_formulas() {
    for (cells, words) in [
        ("0|=TODAY()|=B1/A1", "S!C1 (=B1/A1) gives #DIV/0!"),
        ("0|=TODAY()/A1→5", "gives #DIV/0!"),
        ("0|=NOW()→45000.5|=B1/A1→5", "gives #DIV/0!"),
        ("0|=TODAY()|=B1+1|=SUMM(C1)", "gives #NAME?"),
        ("soon|=A1-TODAY()", "gives #VALUE!"),
        ("0|=RAND()|=B1/A1", "gives #DIV/0!"),
        ("1|=INDEX(A1:A2,RANDBETWEEN(1,3))", "gives #REF!"),
    ] {
        fails("a.xlsx", book(cells), json!({}), "formula_error", words).await;
    }
    // The deadline had not passed when the result was stored.
    passes("a.xlsx", book("40000|=DATEDIF(TODAY(),A1,\"d\")→30"), json!({})).await;
}

#[tokio::test]
async fn a_result_of_today_is_stale_only_if_others_prove_the_day() {
    let ages = |saved: &str, last: u32| {
        let rows = (1..=4).map(|row| format!("{}|=TODAY()-A{row}→{row}\n", 45351 - row));
        Book::new("S", &format!("{}45346|=TODAY()-A5→{last}", rows.collect::<String>()))
            .saved_on(saved)
            .bytes()
    };
    assert_eq!(warning(&ages("2024-02-29", 5), "not_computed").await, "");
    fails("a.xlsx", ages("2024-02-29", 9), json!({}), "stale_value", "S!B5").await;
    assert_has(&warning(&ages("2024-03-01", 5), "not_computed").await, "5 of 5");
}

#[tokio::test]
async fn results_that_the_engine_does_not_spill_are_not_stale() {
    let rows = r#"<row><c t="str"><v>a-b</v></c><c t="str" cm="1"><f t="array" ref="B1:B2">TEXTBEFORE(A1:A2,"-")</f>
        <v>a</v></c></row><row><c t="str"><v>c-d</v></c><c t="str"><v>c</v></c></row>"#;
    assert_has(&warning(&xlsx(rows), "not_computed").await, "1 of 1");
}

#[tokio::test]
async fn a_last_digit_that_tips_a_later_result_is_no_fault() {
    let cells = "=1/3→0.3333333333334|=A1>0.33333333333335→1";
    assert_eq!(warning(&book(cells), "not_computed").await, "");
    fails("a.xlsx", book(&format!("{cells}|=A1*3→2")), json!({}), "stale_value", "S!C1").await;
}

#[tokio::test]
async fn every_form_of_a_reference_to_a_table_and_relative_names_are_computed() {
    let columns = r#"<tableColumn name="Net #"/><tableColumn name="Gross"/>"#;
    let table = format!(r#"<table displayName="T" ref="A1:B4" totalsRowCount="1">{columns}</table>"#);
    let with = |formula: &str| {
        let cells = format!("Net #|Gross\n10|=[@[Net '#]]*2\n20|=Before*2\n=SUM([net '#])\n||={formula}");
        Book::new("S", &cells).name("Before", "S!XFD1").attach("table", &table).bytes()
    };
    for (formula, value) in [
        ("SUM(T[])", 90),
        ("SUM(t)", 90),
        ("VLOOKUP(20,T,2,0)", 40),
        ("SUM(T[[#Data],[#Totals],[Net '#]])", 60),
        ("COUNTA(T[[#Headers],[Net '#]:[Gross]])", 2),
        ("ROWS(T[#All])", 4),
    ] {
        passes("a.xlsx", with(formula), json!({"cells": {"S!C5": value}})).await;
    }
    fails("a.xlsx", with("SUM(T[Gros])"), json!({}), "formula_error", "gives #REF!").await;
}

#[tokio::test]
async fn a_gap_that_is_meant_is_no_error() {
    passes("a.xlsx", book("0|=IF(A1=0,NA(),A1)|=IFERROR(1/A1,0)|=IFNA(MATCH(1,A1:A1,0),NA())"), json!({}))
        .await;
}

#[tokio::test]
async fn names_tables_shared_formulas_and_arrays_are_computed() {
    let table =
        r#"<table displayName="T" ref="A1:B3"><tableColumn name="Net"/><tableColumn name="Gross"/></table>"#;
    let gross = "=T[[#This Row],[Net]]*(1+Tax)";
    let book = Book::new("S", &format!("Net|Gross\n100|{gross}\n200|{gross}\n|=SUM(T[Gross])"));
    let cells = json!({"cells": {"S!B2": 119, "S!B3": 238, "S!B4": 357}});
    passes("a.xlsx", book.name("Tax", "0.19").attach("table", table).bytes(), cells).await;

    let rows = r#"<row><c><v>2</v></c><c><f t="shared" si="0" ref="B1:B2">A1*2</f></c><c><f t="array" ref="C1:C2">A1:A2*10</f></c></row>
        <row><c><v>3</v></c><c><f t="shared" si="0"/></c></row>"#;
    passes("a.xlsx", xlsx(rows), json!({"cells": {"Data!B2": 6, "Data!C2": 30}})).await;
}

#[tokio::test]
async fn cells_and_equal_tie_values_out() {
    let bytes = Book::new("Data", "10|45351@1\n23.333")
        .sheet("My sum", "=SUM(Data!A1:A2)|=Data!A1|ok|=NOW()")
        .bytes();
    let cells = json!({"'My sum'!A1": 33.33, "My sum!C1": "ok", "Data!B1": "2024-02-29", "Data!Z9": null});
    passes(
        "a.xlsx",
        &bytes,
        json!({"cells": cells, "equal": [["'My sum'!A1", "SUM(Data!A:A)"], ["=A1", 10]]}),
    )
    .await;
    fails("a.xlsx", &bytes, json!({"cells": {"My sum!A1": 33}}), "wrong_value", "is 33.333, but must be 33")
        .await;
    fails("a.xlsx", &bytes, json!({"cells": {"My sum!D1": 1}}), "wrong_value", "not computed").await;
    fails("a.xlsx", &bytes, json!({"equal": [["'My sum'!B1", "SUM(Data!A:A)"]]}), "not_equal", "is 10, but")
        .await;
    fails("a.xlsx", &bytes, json!({"equal": [["Gone!A1", "Gone!A1"]]}), "not_equal", "#REF!").await;
    for options in [json!({"cells": {"B7": 1}}), json!({"equal": [["A1"]]}), json!({"editable": "Data"})] {
        fails("a.xlsx", &bytes, options, "invalid_option", "").await;
    }
}

#[tokio::test]
async fn a_sheet_with_only_headings_fails() {
    let bytes = Book::new("Full", "a|b\n1|2").sheet("Bare", "Sales 2024\n\nRegion|Amount").bytes();
    fails("a.xlsx", &bytes, json!({}), "no_rows", "\"Bare\"").await;
    passes("a.xlsx", &bytes, json!({"minRows": 0})).await;
    for cells in
        ["Status|Count", "Author|Title", "Project|Net amount (EUR)", "Art|Höhe", "Item|Q1 2024|No. of days"]
    {
        fails("a.xlsx", book(cells), json!({}), "no_rows", "").await;
    }
    for cells in [
        "Title",
        "Author:|Ada",
        "Total|5",
        "Name|Team\nAda|Blue",
        "Prepared by|Ada Lovelace",
        "About\nStatus|Approved|Data source|Finance system",
        "Ada|ada@example.com",
        "Stand|3 March 2024",
        "Beleg|INV-2024-001",
        "Hinweis|Alle Werte ohne Steuer.",
        "Ersteller@3|Ada",
    ] {
        passes("a.xlsx", book(cells), json!({})).await;
    }
    fails("a.xlsx", book("Art@3|Höhe@3"), json!({}), "no_rows", "").await;
}

#[tokio::test]
async fn only_the_turns_own_faults_fail() {
    let before = book("a|=1/0\nb|=1+1→3\n{{name}}");
    let moved = book("new|1\na|=1/0\nb|=1+1→3\n{{name}}");
    let found = issues("a.xlsx", &moved, json!({}), &[("a.xlsx", &before)]).await;
    assert_eq!(listed(&found), "");
    assert_eq!(found.iter().filter(|issue| issue.message.starts_with("already so")).count(), 3);
    let worse = book("a|=1/0\nb|=1+1→3\n{{name}}|=1/0");
    assert_eq!(listed(&issues("a.xlsx", worse, json!({}), &[("a.xlsx", &before)]).await).lines().count(), 1);
}

#[tokio::test]
async fn a_stored_result_is_believed_where_regions_or_programs_differ() {
    for cells in [
        "7,270|=A1*2→14.54",
        "43700|5|=SUMIF(A1:A1,\">8/22/2019\",B1:B1)→0",
        "Ross|1|=VLOOKUP(\"Ross\",A1:B4,2,TRUE)→1\nHelen|2\nZoey|3\nJack|4",
        "5578894.467|=STDEV.S(A1:A2)→0.00494974747\n5578894.46",
    ] {
        passes("a.xlsx", book(cells), json!({})).await;
    }
    for cells in ["10|=AVERAGE(A1:A2)-STDEV(A1:A2)→-999\n20", "10|=IF(A1>1,A1,\"0,0\")→-999"] {
        fails("a.xlsx", book(cells), json!({}), "stale_value", "-999").await;
    }
    let near = book("6000000|=IFERROR(SUM(A1:A1),0)→6005000");
    fails("a.xlsx", near, json!({}), "stale_value", "6005000").await;
}

#[tokio::test]
async fn what_the_engine_reads_in_another_way_raises_no_alarm() {
    for cells in [
        r#"0.5|=COUNTIF(A1:A1,">=5:00")→1|=COUNTIF(A1:A1,"<=0,6")→1"#,
        r#"a|=""→|b|=TEXTJOIN(",",TRUE,A1:C1)→a,b"#,
        "1|2|=_xlfn.BYROW(A1:B1,_xleta.SUM)",
    ] {
        passes("a.xlsx", book(cells), json!({})).await;
    }
    let what_if = xlsx(r#"<row><c><f t="dataTable" ref="A1:A2" r1="B1"/></c></row>"#);
    passes("a.xlsx", what_if, json!({})).await;
}

#[tokio::test]
async fn a_textjoin_that_the_engine_would_pad_with_separators_is_not_computed() {
    assert_has(&warning(&book(r#"a|=""|=TEXTJOIN(",",TRUE,A1,B1)"#), "not_computed").await, "S!C1");
}
