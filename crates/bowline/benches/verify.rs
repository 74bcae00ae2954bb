//! The time of `bowline verify`, alone on one small file and around a command that does nothing.
#![allow(clippy::unwrap_used)]

mod support;

use std::time::{Duration, Instant};

use support::{Outcome, bowline, percentile, setting};

const RUNS: usize = 50;

fn main() -> Outcome {
    let folder = tempfile::tempdir()?;
    let home = folder.path().join("home");
    let workspace = folder.path().join("workspace");
    std::fs::create_dir(&workspace)?;
    std::fs::write(workspace.join("rain.csv"), "city,rain\nOslo,3\n")?;
    let measure = |name: &str, args: &[&str]| -> Outcome {
        let mut times: Vec<Duration> = Vec::new();
        for _ in 0..RUNS {
            let started = Instant::now();
            let output = bowline(&home, &workspace).args(args).output()?;
            times.push(started.elapsed());
            if !output.status.success() {
                return Err(String::from_utf8_lossy(&output.stderr).into());
            }
        }
        println!("{name:40} median {:.1?}, p95 {:.1?}", percentile(&times, 50), percentile(&times, 95));
        Ok(())
    };
    measure("bowline --version", &["--version"])?;
    measure("alone, on one small file", &["verify", "--expect", "rain.csv"])?;
    measure("around a command, with one file", &["verify", "--", "/bin/true"])?;
    let files = setting("FILES", 10_000)?;
    for number in 0..files {
        let inner = workspace.join((number / 100).to_string());
        std::fs::create_dir_all(&inner)?;
        std::fs::write(inner.join(format!("{number}.txt")), number.to_string())?;
    }
    measure(&format!("around a command, with {files} files"), &["verify", "--", "/bin/true"])
}
