//! Schedules that take a task file, start fresh sessions and report their failures.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use bowline_testkit::{Received, Reply, Usage};
use serde_json::{Value, json};

use crate::serve::Server;
use crate::support::*;

const TASK: &str = "prompt = 'Report on {city}'\nchecks = ['grep -q {city} report.md']\nhiddenChecks = ['true the-secret']\n[[artifacts]]\npath = 'report.md'";

fn sessions(world: &World) -> Vec<Value> {
    world.bowline(&["sessions", "list", "--json"]).exits(0).lines()
}

/// Answers one request with 200, and returns its body.
fn receive(listener: &TcpListener) -> Value {
    let (mut stream, _) = listener.accept().unwrap();
    let mut reader = BufReader::new(&stream);
    let head: Vec<String> =
        (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
    let body = serde_json::from_reader(reader.take(length)).unwrap();
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
    body
}

#[test]
fn a_scheduled_task_is_judged_as_it_was_written_and_its_failure_is_reported() {
    let world = crate::schedules::world();
    let webhook = TcpListener::bind("127.0.0.1:0").unwrap();
    world.configure(format!(
        "[on_failure]\ncommand = 'cat > alert.tmp; mv alert.tmp alert.json'\nwebhook = 'http://{}/hook'",
        webhook.local_addr().unwrap()
    ));
    world.write("nightly.toml", TASK);
    world
        .bowline(&["schedules", "add", "s", "--task", "nightly.toml", "--after", "1s"])
        .exits(2)
        .says("{city} has no value");
    let added = world
        .bowline(&[
            "schedules",
            "add",
            "s",
            "--task",
            "nightly.toml",
            "--set",
            "city=Oslo",
            "--after",
            "1s",
            "--json",
        ])
        .exits(0);
    assert_lacks(
        &(added.stdout.clone() + &world.bowline(&["schedules", "list", "--json"]).stdout),
        "the-secret",
    );
    world.write("nightly.toml", "prompt = 'Anything goes'");

    let provider = provider([write("report.md", "Rome"), done(), done(), done()]);
    let _server = Server::start(&world, &provider, &[]);
    let alert = receive(&webhook);
    assert_eq!(
        (&alert["outcome"], &alert["schedule"], &alert["name"]),
        (&json!("artifacts_failed"), &added.lines()[0]["id"], &json!("s"))
    );
    wait_until(|| world.exists("../state/alert.json"));
    assert_eq!(serde_json::from_str::<Value>(&world.read("../state/alert.json")).unwrap(), alert);
}

#[test]
fn without_a_session_each_time_has_a_fresh_one_with_the_tasks_attempts() {
    let world = World::new();
    world.configure("[models.\"custom/small\"]\ninput_price = 1\noutput_price = 0\n[models.\"custom/large\"]\ninput_price = 5\noutput_price = 0\n[models.\"custom/scripted\"]\ninput_price = 0\noutput_price = 0\n");
    world.write("nightly.toml", format!("model = 'small'\nescalate = ['large']\nmaxCostUsd = 1\n{TASK}"));
    let provider = provider(|request: &Received| {
        let reply = if request.model == "large" && request.calls().is_empty() {
            write("report.md", "Oslo")
        } else {
            Reply::text("Done.")
        };
        reply.with_usage(Usage::new(10_000, 0))
    });
    world
        .bowline(&["schedules", "add", "--task", "nightly.toml", "--set", "city=Oslo", "--after", "1s"])
        .exits(0);
    let _server = Server::start(&world, &provider, &[]);
    wait_until(|| sessions(&world)[0]["outcome"] == "completed");
    let listed = sessions(&world);
    assert!(listed[0]["name"].as_str().unwrap().starts_with("nightly-20"));
    assert_eq!(
        (listed.len(), &listed[1]["outcome"], world.read("report.md").as_str()),
        (2, &json!(null), "Oslo")
    );
    for command in [&["sessions", "list"][..], &["ps"]] {
        let table = world.bowline(command).exits(0).stdout;
        let row = table.lines().find(|line| line.starts_with("nightly-20")).unwrap();
        assert!(table.contains("AGE") && row.contains("completed") && row.contains("$0.13"), "{table}");
    }
}

#[test]
fn a_scheduled_task_that_passes_does_not_end_a_persons_unmet_contracts() {
    let world = World::new();
    world
        .run(&provider([done(), done(), done()]), "chat", &["Write it", "-s", "s", "-e", "mine.md"])
        .exits(3);
    world
        .write("nightly.toml", TASK)
        .bowline(&["schedules", "add", "s", "--task", "nightly.toml", "--set", "city=Oslo", "--after", "1s"])
        .exits(0);
    let provider = provider([write("report.md", "Oslo"), done(), done(), done(), done()]);
    let server = Server::start(&world, &provider, &[]);
    wait_until(|| sessions(&world)[0]["outcome"] == "completed");
    assert_eq!(server.ask("/v1/sessions/s", "Try again")["artifacts"][0]["path"], "mine.md");
}
