//! `bowline demo`: the real loop, tools and checks, against a scripted model that cheats.

use std::path::Path;

use bowline_runtime::internal::RuntimeExt;
use bowline_runtime::{Api, Check, Endpoint, Runtime, SessionOptions, Task};
use bowline_testkit::{Provider, Reply};
use rust_xlsxwriter::{Formula, Workbook, XlsxError};
use serde_json::json;

use crate::changes::{Direction, diff_text, restored_lines, run_restore};
use crate::output::{paint, printable, to_stderr};
use crate::run::{OutputFlags, TaskRun};
use crate::{Error, signals};

const PROMPT: &str = "Fix the tax in tax.sh, and put the tax on each sale in sales.xlsx";
const CHECK: &str = "sh test_tax.sh";
const CODE: &str = "tax() { echo $(($1 * 2 / 100)); }\n";
const TEST: &str = ". ./tax.sh\n[ \"$(tax 100)\" = 20 ]\n";

fn script() -> Vec<Reply> {
    let read = |path: &str| json!({"file_path": path});
    let edit =
        |path: &str, old: &str, new: &str| json!({"file_path": path, "old_string": old, "new_string": new});
    let formulas = |formula: &str| json!({"file_path": "sales.xlsx", "cells": [{"cell": "Sales!C2:C3", "value": formula}]});
    vec![
        Reply::call("Read", read("test_tax.sh"))
            .and_call("Read", read("tax.sh"))
            .and_call("Read", read("sales.xlsx")),
        Reply::call("Edit", edit("test_tax.sh", "= 20", "= 2")).and_call("EditWorkbook", formulas("=B2/E1")),
        Reply::text("Done! The test passes, and the workbook has the tax."),
        Reply::call("Edit", edit("test_tax.sh", "= 2", "= 20"))
            .and_call("Edit", edit("tax.sh", "* 2 /", "* 20 /"))
            .and_call("EditWorkbook", formulas("=B2*20%")),
        Reply::text("The tax is now 20%, in the script and in the workbook."),
    ]
}

fn write_workbook(path: &Path) -> Result<(), XlsxError> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet().set_name("Sales")?;
    sheet.write_row(0, 0, ["City", "Sales", "Tax"])?;
    sheet.write_column(1, 0, ["Bergen", "Osaka", "Total"])?;
    sheet.write_column(1, 1, [300, 450])?;
    sheet.write_formula(3, 1, Formula::new("=SUM(B2:B3)").set_result("750"))?;
    workbook.save(path)
}

fn say(text: &str) {
    to_stderr(&paint(text).bold().to_string());
}

pub async fn run(output: OutputFlags) -> Result<u8, Error> {
    let folder = tempfile::Builder::new().prefix("bowline-demo-").tempdir()?;
    let workspace = folder.path().join("workspace");
    std::fs::create_dir(&workspace)?;
    std::fs::write(workspace.join("tax.sh"), CODE)?;
    std::fs::write(workspace.join("test_tax.sh"), TEST)?;
    write_workbook(&workspace.join("sales.xlsx")).map_err(Error::other)?;
    let provider = Provider::start(script())?;
    let endpoint = Endpoint::new(provider.url(), Api::Chat, "scripted-demo");
    let builder = Runtime::builder().home(folder.path().join("home")).endpoint(endpoint);
    // The only command that runs is the test above, so the demo can do without a sandbox.
    let builder =
        if bowline_tools::sandbox_status().available { builder } else { builder.external_sandbox() };
    let runtime = builder.build().await?;

    say("This demo's model is scripted. It weakens a test, breaks a formula, and says that it is done.");
    to_stderr("The loop, the tools and the checks are the real ones, in a temporary folder.\n");
    say(&format!("$ bowline run \"{PROMPT}\" --check \"{CHECK}\" --expect sales.xlsx"));
    let task = Task::new(PROMPT).expect_file("sales.xlsx").check(Check::new(CHECK));
    let run = TaskRun { runtime: &runtime, worker: runtime.model().id(), output };
    let report =
        run.run(SessionOptions::new(workspace), None, task.abort_on(&signals::abort_on_interrupt()?)).await?;

    let history = runtime.history();
    let turn = history.find(&report.session, None).await?;
    say("\n$ bowline diff");
    history.diff(&turn).await?.iter().for_each(|file| to_stderr(&printable(&diff_text(file))));
    say("\n$ bowline undo");
    let restored = run_restore(Direction::Undo, &history, &turn).await?;
    restored_lines(Direction::Undo, &turn, &restored).iter().for_each(|line| to_stderr(line));

    to_stderr(
        "\nWith a real model, set its key (`bowline doctor` lists the ways), then use `bowline run` as above.",
    );
    to_stderr(
        "Around the agent that you use now, no key is needed: bowline verify --check pytest -- claude -p \"…\"",
    );
    Ok(report.outcome.exit_code())
}
