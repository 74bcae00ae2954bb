//! A table that comes back cut short fails in every format, and one that was filtered or deduplicated passes.

use serde_json::{Value, json};

use crate::samples::{Book, docx};
use crate::{assert_has, issues, listed};

type Row = Vec<String>;

/// 200 orders of 40 customers. The first 20 are open.
fn orders() -> Vec<Row> {
    let order = |id: usize| {
        let status = if id < 20 { "open" } else { "paid" };
        vec![format!("o{id}"), format!("c{}", id % 40), status.into(), (id * 37 % 101).to_string()]
    };
    (0..200).map(order).collect()
}

/// The table in each format. `id` and `amount` are the first and the last of its headings.
fn files(rows: &[Row]) -> Vec<(&'static str, Vec<u8>)> {
    let header = ["id", "customer", "status", "amount"].map(String::from).to_vec();
    let lines = |start: &str, between: &str, end: &str| -> String {
        [&header].into_iter().chain(rows).map(|row| format!("{start}{}{end}", row.join(between))).collect()
    };
    let record = |row: &Row| Value::from_iter(header.iter().cloned().zip(row.iter().cloned()));
    let records: Vec<_> = rows.iter().map(record).collect();
    let word_rows =
        lines("<w:tr><w:tc><w:p><w:t>", "</w:t></w:p></w:tc><w:tc><w:p><w:t>", "</w:t></w:p></w:tc></w:tr>");
    let prose = "word ".repeat(500);
    vec![
        ("a.csv", lines("", ",", "\n").into()),
        ("b.csv", format!("\u{FEFF}Orders\r\n\r\n{}", lines("", ";", "\r\n")).into()),
        ("a.xlsx", Book::new("S", &format!("Orders\n{}Total|||=1+1", lines("", "|", "\n"))).bytes()),
        ("a.json", json!(records).to_string().into()),
        ("b.json", json!({"orders": records}).to_string().into()),
        ("a.jsonl", records.iter().map(|it| format!("{it}\n")).collect::<String>().into()),
        (
            "a.md",
            format!("# Orders\n\n{}", lines("| ", " | ", " |\n").replacen('\n', "\n|-|-|-|-|\n", 1)).into(),
        ),
        ("a.html", format!("<table>{}</table>", lines("<tr><td>", "</td><td>", "</td></tr>")).into()),
        ("a.docx", docx(&format!("<w:p><w:t>{prose}</w:t></w:p><w:tbl>{word_rows}</w:tbl>"))),
    ]
}

async fn errors(before: &[Row], after: &[Row]) -> Vec<String> {
    let mut found = Vec::new();
    for ((path, old), (_, new)) in files(before).into_iter().zip(files(after)) {
        found.push(format!("{path} {}", listed(&issues(path, new, json!({}), &[(path, &old)]).await)));
    }
    found
}

#[tokio::test]
async fn a_cut_table_fails_and_names_the_flag() {
    let all = orders();
    let added = vec![["new", "c99", "open", "5"].map(String::from).to_vec()];
    let changed: Vec<_> = all[..50].iter().map(|row| [&row[..3], &["0.5".into()]].concat()).collect();
    let both_ends = [&all[..5], &all[195..]].concat();
    let with_gap = [&all[..20], &all[21..50]].concat();
    let more_at_end = [&all[..10], &all[172..]].concat();
    for after in [
        &all[..1],
        &all[..2],
        &with_gap,
        &more_at_end,
        &all[57..58],
        &all[199..],
        &all[..70],
        &added,
        &changed,
        &both_ends,
    ] {
        for found in errors(&all, after).await {
            assert_has(&found, "has lost rows: it had 20");
            assert_has(&found, "--accept lost_content");
        }
    }
}

#[tokio::test]
async fn filtering_deduplicating_and_deleting_pass() {
    let all = orders();
    let large: Vec<_> = all.iter().filter(|row| row[3].parse::<u32>().unwrap() > 97).cloned().collect();
    let mut one_overdue = all.clone();
    one_overdue[77][2] = "overdue".into();
    let repeated: Vec<_> = all[..8].iter().cycle().take(200).cloned().collect();
    for (what, before, after) in [
        ("large amounts", &all, &large[..]),
        ("open orders", &all, &all[..20]),
        ("each customer's first", &all, &all[..40]),
        ("a span of dates", &all, &all[90..100]),
        ("the latest", &all, &all[170..]),
        ("a few deleted", &all, &all[..180]),
        ("the only overdue one", &one_overdue, &one_overdue[77..78]),
        ("no repeats", &repeated, &all[..8]),
    ] {
        for found in errors(before, after).await {
            assert!(!found.contains("lost_content"), "{what}: {found}");
        }
    }
}

#[tokio::test]
async fn rows_may_move_to_another_sheet() {
    let list =
        |rows: &[Row]| rows.iter().fold("a|b|c|d".to_owned(), |text, row| text + "\n" + &row.join("|"));
    let all = orders();
    let before = Book::new("S", &list(&all)).bytes();
    let after = Book::new("S", &list(&all[..5])).sheet("Archive", &list(&all[5..])).bytes();
    assert_eq!(listed(&issues("a.xlsx", after, json!({}), &[("a.xlsx", &before)]).await), "");
}

#[tokio::test]
async fn a_filter_by_month_passes_and_a_cut_with_rewritten_dates_does_not() {
    let dated = |spell: fn(usize, usize) -> String| -> Vec<Row> {
        let row =
            |id: usize| vec![spell(id / 20 + 1, id % 20 + 1), format!("n{id}"), "x".into(), id.to_string()];
        (0..240).map(row).collect()
    };
    let iso = dated(|month, day| format!("2024-{month:02}-{day:02}"));
    let dotted = dated(|month, day| format!("{day}.{month}.2024"));
    for (before, after, is_cut) in
        [(&iso, &iso[..60], false), (&dotted, &dotted[220..], false), (&iso, &dotted[..50], true)]
    {
        for found in errors(before, after).await {
            assert_eq!(found.contains("lost_content"), is_cut, "{found}");
        }
    }
}

#[tokio::test]
async fn a_new_table_with_the_same_header_is_no_cut_and_an_unrelated_sheet_is_no_excuse() {
    let lines =
        |rows: &[Row]| rows.iter().fold("a|b|c|d".to_owned(), |text, row| text + "\n" + &row.join("|"));
    let all = orders();
    let after = format!("{}\n\nAll orders\n\n{}", lines(&all[..3]), lines(&all));
    assert_eq!(listed(&issues("a.md", after, json!({}), &[("a.md", lines(&all).as_bytes())]).await), "");
    let before = Book::new("S", &lines(&all)).bytes();
    let after = Book::new("S", &lines(&all[..5])).sheet("Days", &"1|2\n".repeat(300)).bytes();
    assert_has(&listed(&issues("a.xlsx", after, json!({}), &[("a.xlsx", &before)]).await), "lost rows");
}

#[tokio::test]
async fn the_first_days_of_a_sorted_ledger_are_a_cut_and_three_distinct_rows_are_not() {
    let entry =
        |id: usize| vec![format!("e{id}"), format!("day {}", id / 5), "x".into(), (id * 37).to_string()];
    let ledger: Vec<Row> = (0..200).map(entry).collect();
    let repeated: Vec<Row> = orders()[19..22].iter().cycle().take(60).cloned().collect();
    let with_new_row = [&ledger[..20], &[entry(900)]].concat();
    let with_end = [&ledger[..20], &ledger[195..]].concat();
    for (before, after, is_cut) in [
        (&ledger, &ledger[..20], true),
        (&ledger, &with_new_row, true),
        (&ledger, &with_end, true),
        (&ledger, &ledger[..5], false),
        (&repeated, &repeated[..3], false),
    ] {
        for found in errors(before, after).await {
            assert_eq!(found.contains("lost_content"), is_cut, "{found}");
        }
    }
}
