//! The time and peak memory of a whole one-step `bowline run` against a provider on loopback.
#![allow(clippy::unwrap_used)]

mod support;

use std::time::{Duration, Instant};

use bowline_testkit::{Provider, Reply, Script};
use support::{Outcome, bowline, peak_of_children, percentile};

const RUNS: usize = 50;

fn main() -> Outcome {
    let provider =
        Provider::builder().split_chunks(false).record(false).start(Script::always(Reply::text("Hello.")))?;
    let folder = tempfile::tempdir()?;
    let workspace = folder.path().join("workspace");
    std::fs::create_dir(&workspace)?;
    for api in ["chat", "responses", "messages"] {
        for fresh in [true, false] {
            let mut times: Vec<Duration> = Vec::new();
            for run in 0..RUNS {
                let home =
                    folder.path().join(if fresh { format!("{api}-{run}") } else { format!("{api}-0") });
                let mut command = bowline(&home, &workspace);
                command.args([
                    "run",
                    "Say hello",
                    "--base-url",
                    &provider.url(),
                    "--api",
                    api,
                    "--model",
                    "scripted",
                ]);
                let started = Instant::now();
                let output = command.output()?;
                times.push(started.elapsed());
                if !output.status.success() {
                    return Err(String::from_utf8_lossy(&output.stderr).into());
                }
            }
            let store = if fresh { "new store" } else { "existing store" };
            println!(
                "{api:10} {store:15} median {:.1?}, p95 {:.1?}",
                percentile(&times, 50),
                percentile(&times, 95)
            );
        }
    }
    println!("largest resident size of any run: {:.1} MiB", peak_of_children()?);
    Ok(())
}
