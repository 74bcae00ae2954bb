//! `--attempts` and `--escalate`.

use bowline_testkit::{Latch, Received, Reply, Usage};
use serde_json::{Value, json};

use crate::support::*;

const PRICES: &str = "[models.\"custom/scripted\"]\ninput_price = 1\noutput_price = 0\n[models.\"custom/large\"]\ninput_price = 5\noutput_price = 0\n";
const TASK: &[&str] = &["Write the answer", "--json", "--expect", "out.txt", "--check", "grep right out.txt"];

/// The small model leaves a mess and a wrong answer. The large one needs a clean workspace to be right.
fn by_model(request: &Received) -> Reply {
    let reply = match (request.model.as_str(), request.calls().len()) {
        ("scripted", 0) => bash("echo wrong > out.txt; touch mess-of-the-first; rm in.txt"),
        (_, 0) => bash("test ! -e mess-* && cp in.txt out.txt"),
        _ => done(),
    };
    reply.with_usage(Usage::new(10_000, 0))
}

fn world() -> World {
    let world = World::new();
    world.configure(PRICES).write("in.txt", "right\n");
    world
}

fn attempts(report: &Value) -> Vec<(&str, &str, i64)> {
    let cents = |attempt: &Value| (attempt["costUsd"].as_f64().unwrap() * 100.0).round() as i64;
    let all = report["attempts"].as_array().unwrap().iter();
    all.map(|attempt| {
        (attempt["model"].as_str().unwrap(), attempt["outcome"].as_str().unwrap(), cents(attempt))
    })
    .collect()
}

#[test]
fn a_later_attempt_has_a_new_copy_a_new_context_and_the_next_model() {
    for api in APIS {
        let (world, provider) = (world(), provider(by_model));
        let ran = world.run(&provider, api, &[TASK, &["--escalate", "large"]].concat()).exits(0);
        let report = ran.report();
        assert_eq!(
            attempts(&report),
            [("custom/scripted", "artifacts_failed", 4), ("custom/large", "completed", 10)]
        );
        assert!((report["costUsd"].as_f64().unwrap() - 0.14).abs() < 1e-9);
        assert_eq!(report["changes"], json!([{"path": "out.txt", "kind": "added"}]));
        assert_eq!(ran.events("attempt_failed").len(), 1);
        let fresh = &provider.requests()[4];
        assert!(
            fresh.contains("Write the answer")
                && fresh.contains("check_failed")
                && !fresh.contains("mess-of-the-first")
        );
        assert!(world.exists("in.txt") && !world.exists("mess-of-the-first"));
        world.bowline(&["undo"]).exits(0);
        assert!(!world.exists("out.txt"));
    }
}

#[test]
fn if_every_attempt_fails_the_workspace_is_untouched_and_no_hidden_verdict_was_shown() {
    let (world, provider) = (world(), provider(by_model));
    world.write("../judge.sh", "echo the-secret-answer; false");
    let hidden = format!("sh {}/judge.sh", world.root().display());
    let flags = [
        "Write it",
        "--json",
        "-e",
        "out.txt",
        "--allow-edit",
        "in.txt",
        "--hidden-check",
        &hidden,
        "--attempts",
        "3",
    ];
    let report = world.run(&provider, "chat", &flags).exits(3).says("bowline apply").report();
    assert_eq!(attempts(&report), [("custom/scripted", "artifacts_failed", 2); 3]);
    assert!(
        provider
            .requests()
            .iter()
            .all(|request| !request.contains("judge.sh") && !request.contains("the-secret-answer"))
    );
    assert!(world.exists("in.txt") && !world.exists("out.txt"));
}

#[test]
fn giving_up_leads_to_the_next_attempt_and_a_bad_key_or_a_spent_budget_does_not() {
    let world = world();
    let script = [Reply::call("GiveUp", json!({"reason": "Too hard"})), bash("cp in.txt out.txt"), done()];
    let provider_of_effort = provider(script);
    world.run(&provider_of_effort, "chat", &[TASK, &["--escalate", "high"]].concat()).exits(0);
    let second = &provider_of_effort.requests()[1];
    assert!(second.contains("Too hard"));
    assert_eq!(second.body["reasoning_effort"], "high");

    let refusing = provider([Reply::status(401)]);
    Ran::of(&mut world.run_command(&refusing, "chat", &[TASK, &["--attempts", "3"]].concat())).exits(1);
    assert_eq!(refusing.request_count(), 1);

    let provider = provider(by_model);
    world.run(&provider, "chat", &[TASK, &["--attempts", "9", "--max-cost", "0.055"]].concat()).exits(5);
    assert_eq!(provider.request_count(), 6);
}

#[test]
fn attempts_that_cannot_be_made_are_refused_before_any_cost() {
    let (world, provider) = (world(), provider(by_model));
    for (flags, cause) in [
        (&["--attempts", "0"][..], "--attempts must be"),
        (&["--attempts", "2", "--escalate", "a", "--escalate", "b"], "--attempts must be"),
        (&["--attempts", "2", "--allow-net"], "--repeat-effects"),
        (&["--attempts", "2", "--permissions", "full"], "--repeat-effects"),
        (&["--escalate", "unpriced", "--max-cost", "1"], "price of custom/unpriced"),
    ] {
        world.run(&provider, "chat", &[TASK, flags].concat()).exits(2).says(cause);
    }
    assert_eq!(provider.request_count(), 0);
    world
        .run(&provider, "chat", &[TASK, &["--escalate", "large", "--allow-net", "--repeat-effects"]].concat())
        .exits(0);
}

#[test]
fn after_a_kill_between_attempts_the_turn_goes_on_with_the_next() {
    let world = world();
    let latch = Latch::new();
    let held = latch.clone();
    let provider =
        provider(
            move |request: &Received| {
                if request.model == "large" { by_model(request).held_by(&held) } else { by_model(request) }
            },
        );
    let mut running =
        world.run_command(&provider, "chat", &[TASK, &["--escalate", "large"]].concat()).spawn().unwrap();
    let mut events = std::io::BufRead::lines(std::io::BufReader::new(running.stdout.take().unwrap()));
    events.find(|line| line.as_ref().unwrap().contains("\"attempt_failed\"")).unwrap().unwrap();
    running.kill().unwrap();
    running.wait().unwrap();
    latch.open();
    let report = world.run(&provider, "chat", &["--continue", "--json"]).exits(0).report();
    assert_eq!(
        attempts(&report),
        [("custom/scripted", "artifacts_failed", 4), ("custom/large", "completed", 10)]
    );
    assert_eq!((world.read("out.txt").as_str(), world.exists("mess-of-the-first")), ("right\n", false));
}

#[test]
fn a_new_attempt_still_knows_what_earlier_turns_answered() {
    let world = World::new();
    world
        .run(&provider([bowline_testkit::Reply::text("The plan is blue.")]), "chat", &["Plan", "-s", "s"])
        .exits(0);
    let provider = provider([done(), done(), done(), write("a.txt", "Blue paint for the hall."), done()]);
    world.run(&provider, "chat", &["Do it", "-s", "s", "--expect", "a.txt", "--attempts", "2"]).exits(0);
    let sent = provider.requests().last().unwrap().body.to_string();
    assert_has(&sent, "This is attempt 2");
    assert_has(&sent, "The plan is blue.");
}
