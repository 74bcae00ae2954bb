//! Workbooks and documents: reading them, editing them, and the verdicts on them.

use bowline_testkit::{Provider, Reply};
use serde_json::json;

use crate::samples::{Book, docx, paragraphs, part, pdf, xlsx};
use crate::support::*;

const LIST: &str = "Month|Sales\nJan|10\nFeb|20\nTotal|=SUM(B2:B3)→30";
const SCAN: &str = "400 0 0 400 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 /F /AHx ID 00> EI";

/// Runs a turn in which the model makes one call.
fn call(world: &World, tool: &str, input: serde_json::Value) -> Provider {
    let provider = provider([Reply::call(tool, input), done()]);
    world.run(&provider, "messages", &["Look"]).exits(0);
    provider
}

#[test]
fn a_workbook_that_does_not_compute_is_corrected() {
    let world = World::new();
    world.write("draft", Book::new("Data", &LIST.replace("→30", "→31|=B4/0")).bytes());
    let repair = json!({"file_path": "out.xlsx", "cells": [{"cell": "C4", "value": "=B4/2"}]});
    let provider = provider([bash("cp draft out.xlsx"), done(), Reply::call("EditWorkbook", repair), done()]);
    world.run(&provider, "chat", &["Make it", "--expect", "out.xlsx"]).exits(0);
    let requests = provider.requests();
    assert_has(requests[2].last_user_text().unwrap(), "[formula_error] Data!C4 (=B4/0) gives #DIV/0!");
    assert_has(requests[2].last_user_text().unwrap(), "[stale_value] Data!B4");
    assert_has(&last_result(&provider), "Data!B4 = 30, Data!C4 = 15");
}

#[test]
fn a_workbooks_diff_is_by_cell() {
    let world = World::new();
    world.write("out.xlsx", Book::new("Data", "kept|before").bytes());
    world.write("draft", Book::new("Data", "kept|after").bytes());
    world.after_command("cp draft out.xlsx", &[]).exits(0);
    let diff = world.bowline(&["diff"]).exits(0).stdout;
    assert!(diff.contains("-Data!B1") && diff.contains("+Data!B1") && !diff.contains("kept"), "{diff}");
}

#[test]
fn the_workbook_tool_is_offered_only_where_there_is_a_workbook() {
    let is_offered = |world: &World, args: &[&str]| {
        let provider = provider([done()]);
        world.run(&provider, "chat", args).exits(0);
        provider.requests()[0].tool_names().contains(&"EditWorkbook")
    };
    let world = World::new();
    assert!(!is_offered(&world, &["Write a poem"]));
    assert!(is_offered(&world, &["Write budget.xlsx."]));
    world.write("data/Budget.XLSX", Book::new("Data", LIST).bytes());
    assert!(is_offered(&world, &["Write a poem"]));
}

#[test]
fn a_row_that_the_tool_inserts_passes() {
    for api in APIS {
        let world = World::new();
        world.write("a.xlsx", Book::new("Data", LIST).chart("Data!$B$2:$B$3").bytes());
        let cells = json!([{"cell": "Data!A4", "value": "Mar"}, {"cell": "Data!B4", "value": 30}]);
        let edit =
            json!({"file_path": "a.xlsx", "insert_rows": [{"sheet": "Data", "before": 4}], "cells": cells});
        let provider = provider([Reply::call("EditWorkbook", edit), done()]);
        let ran = world.run(&provider, api, &["Add March", "--expect", "a.xlsx", "--json"]).exits(0);
        assert_eq!(ran.issue_codes(), [""; 0]);
        assert_has(&last_result(&provider), "Data!B5 = 60");
        assert_has(&part(&std::fs::read(world.workspace().join("a.xlsx")).unwrap(), "xl/chart"), "$B$2:$B$4");
    }
}

#[test]
fn a_lost_chart_fails_unless_a_person_accepts_that() {
    for (flags, status) in [(&[][..], 3), (&["--accept", "no_rows"], 3), (&["--accept", "lost_content"], 0)] {
        let world = World::new();
        world.write("a.xlsx", Book::new("Data", LIST).chart("Data!$B$2:$B$3").bytes());
        world.write("bare", Book::new("Data", LIST).bytes());
        let ran = world.after_command("cp bare a.xlsx", &[&["-e", "a.xlsx"], flags].concat()).exits(status);
        assert_eq!(ran.issue_codes(), ["lost_content"]);
    }
}

#[test]
fn figures_come_from_the_sources_as_they_were_at_the_start() {
    let run = |command: &str| {
        let world = World::new();
        world.write("in/a.txt", "We had 1,200 customers and lost 300.");
        world.after_command(
            &format!("echo 'We kept 900.' > memo.md; {command}"),
            &["-e", "memo.md", "--source", "in/*"],
        )
    };
    assert_eq!(
        run("echo 900 >> in/a.txt; echo 900 > in/b.txt").exits(3).issue_codes(),
        ["unsupported_claim"]
    );
    run("echo '900 = 1,200 - 300' > memo.md.figures").exits(0);
}

#[test]
fn a_format_that_nothing_checks_is_named() {
    assert_eq!(
        World::new().after_command("echo x > a.dwg", &["-e", "a.dwg"]).exits(0).issue_codes(),
        ["not_checked"]
    );
}

#[test]
fn grep_searches_the_documents_in_a_folder() {
    let world = World::new();
    world.write("in/a.pdf", pdf("BT /F 12 Tf 9 9 Td (net 30 days) Tj ET")).write("in/scan.pdf", pdf(SCAN));
    world.write("in/b.docx", docx(&paragraphs("Terms\nnet 60 days"))).write("in/cut.xlsx", "PK\x03\x04");
    let found = last_result(&call(&world, "Grep", json!({"pattern": "net \\d+", "output_mode": "content"})));
    assert_has(&found, "in/a.pdf:2:net 30 days\nin/b.docx:2:net 60 days");
    assert_has(&found, "scanned pages with no text to search, such as in/scan.pdf");
    assert_has(&found, "could not be searched, such as in/cut.xlsx");
}

#[test]
fn a_scanned_page_comes_as_a_picture_and_any_page_can() {
    let world = World::new();
    world.write("scan.pdf", pdf(SCAN)).write("text.pdf", pdf("BT /F 12 Tf 9 9 Td (Hello) Tj ET"));
    for (input, pictures, words) in [
        (json!({"file_path": "scan.pdf"}), 1, "is a scan"),
        (json!({"file_path": "text.pdf"}), 0, "Hello"),
        (json!({"file_path": "text.pdf", "pages": "1"}), 1, "Hello"),
        (json!({"file_path": "text.pdf", "pages": "1-2"}), 0, "has no page 2; its last page is 1"),
        (json!({"file_path": "text.pdf", "pages": "0"}), 0, "counted from 1"),
    ] {
        let provider = call(&world, "Read", input);
        assert_has(&last_result(&provider), words);
        assert_eq!(provider.requests()[1].last_result().unwrap().images.len(), pictures);
    }
}

#[test]
fn a_file_that_is_too_much_for_a_parser_gets_a_finding() {
    let world = World::new();
    world.write("nested.xlsx", xlsx(&"<a>".repeat(100_000)));
    assert_has(
        &last_result(&call(&world, "Read", json!({"file_path": "nested.xlsx"}))),
        "nests over 512 elements",
    );
    assert_eq!(
        world.after_command("cp nested.xlsx a.xlsx", &["-e", "a.xlsx"]).exits(3).issue_codes(),
        ["too_large"]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_calculation_that_runs_out_of_memory_ends_only_its_own_process() {
    let world = World::new();
    let rows = r#"<row><c><f t="array" ref="A1">SUM(B1:XFD1048576*2)</f><v>7</v></c></row>"#;
    world.write("huge.xlsx", xlsx(rows));
    let shown = last_result(&call(&world, "Read", json!({"file_path": "huge.xlsx"})));
    assert_has(&shown, "not computed");
    assert_has(&shown, "row 1: 7");
}

#[test]
fn what_a_turn_reads_stays_whole_until_it_writes_its_deliverable() {
    const FILES: usize = 30;
    let receipts_at_writing_and_at_the_end = |args: &[&str]| {
        let world = World::new();
        world.configure("[context.prices]\nscripted = { read = 0.9, write = 1.0 }");
        let mut script = Vec::new();
        for file in 0..FILES {
            world.write(
                &format!("{file}.txt"),
                (0..200).map(|line| format!("file {file} line {line}\n")).collect::<String>(),
            );
            script.push(Reply::call("Read", json!({"file_path": format!("{file}.txt")})));
        }
        script.push(write("out.csv", "a,b\n1,2\n"));
        script.extend((0..6).map(|step| bash(&format!("echo {step}"))).chain([done()]));
        let provider = provider(bowline_testkit::Script::from(script));
        world.run(&provider, "chat", args).exits(0);
        let requests = provider.requests();
        [FILES, requests.len() - 1].map(|at| {
            requests[at].results()[..FILES].iter().filter(|it| !it.text.contains("line 100")).count()
        })
    };
    assert!(receipts_at_writing_and_at_the_end(&["Tabulate"])[0] > 0);
    assert_eq!(receipts_at_writing_and_at_the_end(&["Tabulate", "--expect", "out.csv"]), [0, FILES]);
}

#[test]
fn a_table_behind_a_linked_folder_is_compared_with_its_earlier_version() {
    let world = World::new();
    let rows: String = (0..100).map(|number| format!("row {number},{number}\n")).collect();
    world.write("real/a.csv", format!("name,size\n{rows}"));
    std::os::unix::fs::symlink("real", world.workspace().join("out")).unwrap();
    let cut = "head -n 2 out/a.csv > cut; mv cut out/a.csv";
    world.bowline(&["verify", "--expect", "out/a.csv", "--", "sh", "-c", cut]).exits(3);
}

#[test]
fn a_file_with_a_long_line_is_replaced_only_once_all_of_the_line_was_read() {
    let world = World::new();
    world.write("a.txt", "x".repeat(3000));
    let rest = serde_json::json!({"file_path": "a.txt", "limit": 1, "column": 2001});
    let calls = [
        read("a.txt"),
        write("a.txt", "first"),
        bowline_testkit::Reply::call("Read", rest),
        write("a.txt", "second"),
        done(),
    ];
    let provider = provider(calls);
    world.run(&provider, "chat", &["Work"]).exits(0);
    assert_has(&provider.requests()[2].body.to_string(), "Read on from offset=1 limit=1 column=2001");
    assert_eq!(world.read("a.txt"), "second");
}
