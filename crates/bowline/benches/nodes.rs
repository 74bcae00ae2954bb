//! Busy sessions on one node and on three, with a model that answers at once: the steps that they take in a
//! second, and who uses the processors. It needs Linux and PostgreSQL. `SESSIONS` sets their number.
#![allow(clippy::unwrap_used)]

mod support;

use std::time::{Duration, Instant};

use bowline_testkit::Postgres;
use serde_json::json;
use support::{Outcome, Server, bare_provider, bowline, percentile, setting};

const STEPS_PER_TURN: usize = 10;
const TURNS: usize = 5;
const PROBES: usize = 200;

fn main() -> Outcome {
    let postgres = Postgres::start()?.ok_or("PostgreSQL is not installed")?;
    let provider = bare_provider::start(|body| {
        let replies = String::from_utf8_lossy(body).matches("\"role\":\"assistant\"").count();
        match (replies + 1) % STEPS_PER_TURN {
            0 => bare_provider::text("Done."),
            // A model that repeats one call would be stopped as stuck.
            step => bare_provider::read(replies, &format!("notes-{step}.txt")),
        }
    })?;
    for (count, is_postgres) in [(1, false), (1, true), (3, true)] {
        let home = tempfile::tempdir()?;
        let root = tempfile::tempdir()?;
        for step in 1..STEPS_PER_TURN {
            std::fs::write(
                root.path().join(format!("notes-{step}.txt")),
                format!("A line of note {step}.\n").repeat(40),
            )?;
        }
        let store =
            if is_postgres { postgres.url(&postgres.database()?) } else { home.path().display().to_string() };
        let start = |_| Server::start(bowline(home.path(), root.path()), &provider, &["--store", &store]);
        let nodes = (0..count).map(start).collect::<Outcome<Vec<_>>>()?;
        println!("{count} on {}:", if is_postgres { "PostgreSQL" } else { "SQLite" });
        throughput(&nodes, setting("SESSIONS", 96)?)?;
        acknowledgement(&nodes);
    }
    Ok(())
}

/// Each turn of a session goes to the next node, as through a balancer.
fn throughput(nodes: &[Server], sessions: usize) -> Outcome {
    let before = Ticks::now(nodes)?;
    let started = Instant::now();
    std::thread::scope(|scope| {
        for first in 0..sessions {
            scope.spawn(move || {
                let session = nodes[0].client.session(json!({}));
                for node in nodes.iter().cycle().skip(first).take(TURNS) {
                    let turn =
                        node.client.post(&format!("{session}/turns"), json!({"prompt": "Go", "wait": true}));
                    assert_eq!(turn.json(200)["steps"], STEPS_PER_TURN);
                }
            });
        }
    });
    let seconds = started.elapsed().as_secs_f64();
    let after = Ticks::now(nodes)?;
    let share = |ticks: u64| 100 * ticks / (after.all - before.all);
    let idle = after.idle - before.idle;
    let own = after.own - before.own;
    let served = after.nodes - before.nodes;
    println!(
        "  {:.0} steps a second; processors: nodes {}%, database and kernel {}%, callers and model {}%, idle {}%",
        (sessions * TURNS * STEPS_PER_TURN) as f64 / seconds,
        share(served),
        share((after.all - before.all).saturating_sub(idle + own + served)),
        share(own),
        share(idle),
    );
    Ok(())
}

/// How long a prompt takes to be stored, with nothing else going on.
fn acknowledgement(nodes: &[Server]) {
    for (node, whose) in nodes.iter().zip(["its session's node", "another node"]) {
        let time = |_| -> Duration {
            let session = nodes[0].client.session(json!({}));
            let turns = format!("{session}/turns");
            let turn = json!({"prompt": "Go", "limits": {"maxSteps": 1}});
            nodes[0].client.post(&format!("{session}/abort"), json!({})).json(200);
            std::thread::sleep(Duration::from_millis(20));
            let started = Instant::now();
            node.client.post(&turns, turn).json(202);
            started.elapsed()
        };
        let times: Vec<_> = (0..PROBES).map(time).collect();
        println!("  a prompt is acknowledged by {whose} in {:.1?}", percentile(&times, 50));
    }
}

/// The processor time that has been used so far.
struct Ticks {
    all: u64,
    idle: u64,
    own: u64,
    nodes: u64,
}

impl Ticks {
    fn now(nodes: &[Server]) -> Outcome<Self> {
        let sum = |path: &str, skip, take| -> Outcome<u64> {
            let text = std::fs::read_to_string(path)?;
            Ok(text.split_whitespace().skip(skip).take(take).map(str::parse::<u64>).sum::<Result<_, _>>()?)
        };
        let of_process = |id: u32| sum(&format!("/proc/{id}/stat"), 13, 2);
        Ok(Self {
            all: sum("/proc/stat", 1, 8)?,
            idle: sum("/proc/stat", 4, 2)?,
            own: of_process(std::process::id())?,
            nodes: nodes.iter().map(|node| of_process(node.process.id())).sum::<Outcome<_>>()?,
        })
    }
}
