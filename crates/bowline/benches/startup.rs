//! The time and peak memory of a whole one-step `bowline run` against a provider on loopback.

use std::error::Error;
use std::process::Command;
use std::time::{Duration, Instant};

use bowline_testkit::{Provider, Reply, Script};
use nix::sys::resource::{UsageWho, getrusage};

const RUNS: usize = 50;

fn main() -> Result<(), Box<dyn Error>> {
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
                let mut command = Command::new(env!("CARGO_BIN_EXE_bowline"));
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
                command
                    .env_clear()
                    .env("HOME", folder.path())
                    .env("BOWLINE_HOME", home)
                    .current_dir(&workspace);
                let started = Instant::now();
                let output = command.output()?;
                times.push(started.elapsed());
                if !output.status.success() {
                    return Err(String::from_utf8_lossy(&output.stderr).into());
                }
            }
            times.sort();
            let store = if fresh { "new store" } else { "existing store" };
            println!(
                "{api:10} {store:15} median {:.1?}, p95 {:.1?}",
                times[RUNS / 2],
                times[RUNS * 95 / 100]
            );
        }
    }
    let unit = if cfg!(target_os = "macos") { 1024.0 * 1024.0 } else { 1024.0 };
    println!(
        "largest resident size of any run: {:.1} MiB",
        getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 / unit
    );
    Ok(())
}
