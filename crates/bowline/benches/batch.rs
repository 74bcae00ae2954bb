//! `bowline batch` against `xargs -P` over `bowline run`, with a model that answers at once.
//!
//! Each item has the model write one small file. `ITEMS` sets the smaller batch's size, and `JOBS` how many run at once.
#![allow(clippy::unwrap_used)]

mod support;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::{Outcome, bare_provider, bowline, peak_of_children, setting};

fn reply(body: &[u8]) -> Value {
    let body = String::from_utf8_lossy(body);
    let path = body.split_once("Write <<").and_then(|(_, rest)| rest.split_once(">>"));
    match path.filter(|_| !body.contains("tool_call_id")) {
        Some((path, _)) => {
            bare_provider::call(0, "Write", &json!({"file_path": path, "content": "{\"fee\": 1}"}))
        }
        None => bare_provider::text("Done."),
    }
}

/// A home, and a workspace with so many inputs.
fn prepare(folder: &Path, items: usize) -> Outcome<(PathBuf, PathBuf)> {
    let workspace = folder.join("workspace");
    std::fs::create_dir_all(workspace.join("in"))?;
    for number in 0..items {
        std::fs::write(workspace.join(format!("in/{number}.txt")), format!("Contract {number}"))?;
    }
    Ok((folder.join("home"), workspace))
}

fn time(command: &mut Command, workspace: &Path, items: usize) -> Outcome<Duration> {
    let started = Instant::now();
    let status = command.stdin(Stdio::null()).stdout(Stdio::null()).status()?;
    let elapsed = started.elapsed();
    if !status.success() || workspace.join("out").read_dir()?.count() != items {
        return Err(format!("not every item passed: {status}").into());
    }
    Ok(elapsed)
}

fn main() -> Outcome {
    let items = setting("ITEMS", 1000)?;
    let jobs = setting("JOBS", 4)?.to_string();
    let provider = bare_provider::start(reply)?;
    let flags = ["--base-url", &provider, "--model", "scripted", "--quiet"];
    let folder = tempfile::tempdir()?;

    for count in [items, 10 * items] {
        let (home, workspace) = prepare(&folder.path().join(count.to_string()), count)?;
        let mut batch = bowline(&home, &workspace);
        batch
            .args([
                "batch",
                "Write <<out/{stem}.json>> from {input}",
                "--each",
                "in/*.txt",
                "--expect",
                "out/{stem}.json",
                "--jobs",
                &jobs,
            ])
            .args(flags);
        let first = time(&mut batch, &workspace, count)?;
        let second = time(&mut batch, &workspace, count)?;
        println!("batch of {count}: {first:.1?}, again {second:.2?}, peak {:.0} MiB", peak_of_children()?);
    }

    let (home, workspace) = prepare(&folder.path().join("xargs"), items)?;
    let mut xargs = Command::new("/bin/sh");
    xargs.env_clear().env("HOME", &home).env("BOWLINE_HOME", &home).current_dir(&workspace);
    xargs.args(["-c", &format!("seq 0 {} | xargs -P {jobs} -I @ \"$@\"", items - 1), "sh"]);
    xargs.arg(bowline(&home, &workspace).get_program());
    xargs.args(["run", "Write <<out/@.json>> from in/@.txt", "--expect", "out/@.json"]).args(flags);
    println!("xargs over {items} runs: {:.1?}", time(&mut xargs, &workspace, items)?);
    Ok(())
}
