//! The Grep tool against ripgrep, which must be on the `PATH`. `FILES` sets how many files they search.
#![allow(clippy::unwrap_used)]

mod support;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::{Outcome, bare_provider, bowline, percentile, setting};

const ROUNDS: usize = 9;
const PATTERNS: [&str; 2] = ["rare_name", r"fn \w+_name\("];

/// Writes files of about 3 KB, 100 to a folder. One in a thousand has a match.
fn fill(workspace: &Path, files: usize) -> Outcome {
    let mut dice = fastrand::Rng::with_seed(1);
    for number in 0..files {
        let folder = workspace.join(format!("src/{}/{}", number / 10_000, number / 100));
        std::fs::create_dir_all(&folder)?;
        let line = |_| format!("fn step_{}(input: &str) -> u32 {{ {} }}\n", dice.u32(..), dice.u32(..));
        let text: String = (0..60).map(line).collect();
        let rare = if number % 1000 == 0 { "fn rare_name() {}\n" } else { "" };
        std::fs::write(folder.join(format!("{number}.rs")), text + rare)?;
    }
    Ok(())
}

fn main() -> Outcome {
    let folder = tempfile::tempdir()?;
    let (home, workspace) = (folder.path().join("home"), folder.path().join("workspace"));
    fill(&workspace, setting("FILES", 100_000)?)?;
    for pattern in PATTERNS {
        let provider =
            bare_provider::start(move |body| match String::from_utf8_lossy(body).contains("tool_call_id") {
                true => bare_provider::text("Done."),
                false => bare_provider::call(0, "Grep", &json!({"pattern": pattern})),
            })?;
        let (mut own, mut ripgrep) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let started = Instant::now();
            let listed = Command::new("rg")
                .args(["--no-config", "-l", pattern, "."])
                .current_dir(&workspace)
                .output()?;
            ripgrep.push(started.elapsed());

            let flags =
                ["--json", "--permissions", "read-only", "--base-url", &provider, "--model", "scripted"];
            let events = String::from_utf8(
                bowline(&home, &workspace).args(["run", "Search"]).args(flags).output()?.stdout,
            )?;
            let result =
                events.lines().find(|line| line.contains("\"tool_finished\"")).ok_or("Grep did not run")?;
            let result: Value = serde_json::from_str(result)?;
            assert_eq!(
                result["text"].as_str().unwrap().lines().count(),
                String::from_utf8(listed.stdout)?.lines().count()
            );
            own.push(Duration::from_millis(result["durationMs"].as_u64().unwrap()));
        }
        let (own, ripgrep) = (percentile(&own, 50), percentile(&ripgrep, 50));
        println!(
            "{pattern:16} Grep {own:.0?}, ripgrep {ripgrep:.0?}: {:.2} times",
            own.div_duration_f64(ripgrep)
        );
    }
    Ok(())
}
