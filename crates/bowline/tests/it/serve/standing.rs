//! A session's standing, and messages that join a running turn.

use bowline_testkit::{Latch, Reply};
use serde_json::{Value, json};

use super::{Server, fields};
use crate::support::*;

fn standing(server: &Server, session: &str) -> Value {
    server.get(&format!("{session}/standing")).json(200)
}

#[test]
fn a_failure_outlasts_a_schedule_and_a_restart_until_it_is_dismissed() {
    let replies =
        [write("a.csv", "name,size\n"), done(), done(), done(), done(), write("b.txt", "x"), done()];
    let (world, provider) = (World::new(), provider(replies));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    server.turn(&session, json!({"prompt": "Go", "expect": ["a.csv", "b.txt"], "wait": true})).json(200);
    server.post(&format!("{session}/schedules"), json!({"prompt": "Look", "after": "1s"})).json(201);
    wait_until(|| fields(&server.transcript(&session), "turn_finished", "outcome").len() == 2);
    assert_eq!(standing(&server, &session)["standing"], "artifacts_failed");
    drop(server);

    let server = Server::start(&world, &provider, &[]);
    let turn = standing(&server, &session)["items"][0]["turn"].clone();
    let dismiss = |body| server.post(&format!("{session}/dismissals"), body);
    dismiss(json!({"name": "a.csv", "turn": "another"})).refused(409, "not_failing");
    let left = dismiss(json!({"name": "a.csv", "turn": turn, "code": "no_rows"})).json(200);
    assert_eq!([&left["standing"], &left["items"][0]["name"]], ["artifacts_failed", "b.txt"]);
    let again = server.ask(&session, "Try again.");
    assert_eq!([&again["outcome"], &again["corrections"]], [&json!("completed"), &json!(0)]);
    assert_eq!(standing(&server, &session)["standing"], "completed");
    world.write("b.txt", "y");
    assert_eq!(standing(&server, &session)["standing"], "changed");
}

#[test]
fn a_prompt_that_is_taken_back_changes_nothing() {
    let latch = Latch::new();
    let (world, provider) = (World::new(), provider([done().held_by(&latch)]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let [_, second] = ["First", "Second"].map(|prompt| server.submit(&session, json!({"prompt": prompt})));
    assert!(provider.wait_for_requests(1));
    assert_eq!(standing(&server, &session)["queuedPrompts"], json!(["Second"]));
    server.post(&format!("{session}/abort"), json!({"turn": second.rsplit('/').next()})).json(200);
    latch.open();
    wait_until(|| fields(&server.transcript(&session), "turn_finished", "outcome").len() == 2);
    wait_until(|| standing(&server, &session)["standing"] == "completed");
}

#[test]
fn a_message_reaches_a_subagent_and_its_parent_before_their_next_calls() {
    let latch = Latch::new();
    let delegate = Reply::call("Agent", json!({"prompt": "Edit it"}))
        .and_call("Write", json!({"file_path": "b", "content": "x"}));
    let (world, provider) =
        (World::new(), provider([delegate, write("a", "x").held_by(&latch), done(), done()]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let turn = server.submit(&session, json!({"prompt": "Go"}));
    assert!(provider.wait_for_requests(2));
    server
        .turn(&session, json!({"prompt": "No", "interject": true, "expect": ["a"]}))
        .refused(400, "interject");
    let message = server.submit(&session, json!({"prompt": "Hands off", "interject": true}));
    latch.open();
    assert_eq!(server.finished(&message), server.finished(&turn));
    assert!(!world.exists("a") && !world.exists("b"));
    assert!(provider.requests()[2..].iter().all(|request| request.contains("Hands off")));
    assert_eq!(fields(&server.transcript(&session), "interjected", "prompt"), ["Hands off"]);
}

#[test]
fn a_call_that_waited_for_an_approval_is_known_not_to_have_run() {
    let (world, provider) = (World::new(), provider([bash("touch a"), done()]));
    let server = Server::start(&world, &provider, &["--permissions", "ask"]);
    let session = server.session(json!({}));
    let turn = server.submit(&session, json!({"prompt": "Go"}));
    server.follow(&session).until("approval_requested");
    drop(server);
    let server = Server::start(&world, &provider, &["--permissions", "ask"]);
    server.finished(&turn);
    assert_eq!(fields(&server.transcript(&session), "tool_finished", "status"), ["not_run"]);
}

#[test]
fn a_message_withdraws_a_waiting_approval_and_ends_a_wait_for_a_job() {
    let job = crate::jobs::job("sleep 600");
    for (replies, mode, waits) in [
        (vec![bash("touch a"), done()], "ask", "approval_requested"),
        (vec![job, done(), done()], "workspace", "waiting"),
    ] {
        let count = replies.len();
        let (world, provider) = (World::new(), provider(replies));
        let server = Server::start(&world, &provider, &["--permissions", mode]);
        let session = server.session(json!({}));
        let mut events = server.follow(&session);
        server.submit(&session, json!({"prompt": "Go", "expect": ["b"]}));
        events.until(waits);
        server.submit(&session, json!({"prompt": "Hands off", "interject": true}));
        assert!(provider.wait_for_requests(count), "{mode}");
        assert!(provider.requests()[count - 1].contains("Hands off") && !world.exists("a"));
    }
}

#[test]
fn a_prompt_that_was_sent_before_a_failure_does_not_clear_it() {
    let latch = Latch::new();
    let gives_up = Reply::call("GiveUp", json!({"reason": "No data"})).held_by(&latch);
    let (world, provider) = (World::new(), provider([gives_up, done(), done()]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    server.submit(&session, json!({"prompt": "First"}));
    assert!(provider.wait_for_requests(1));
    let second = server.submit(&session, json!({"prompt": "Second"}));
    latch.open();
    assert_eq!(server.finished(&second)["outcome"], "completed");
    wait_until(|| standing(&server, &session)["standing"] == "gave_up");
    server.ask(&session, "I have seen it");
    wait_until(|| standing(&server, &session)["standing"] == "completed");
}

#[test]
fn a_missing_file_cannot_be_accepted_and_a_dismissed_change_does_not_cover_a_deletion() {
    let (world, provider) = (World::new(), provider([write("a.txt", "x"), done(), done(), done()]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let turn =
        server.turn(&session, json!({"prompt": "Go", "expect": ["a.txt", "b.txt"], "wait": true})).json(200);
    let dismiss = |name: &str, code: Value| {
        server.post(&format!("{session}/dismissals"), json!({"name": name, "turn": turn["id"], "code": code}))
    };
    dismiss("b.txt", json!("missing")).refused(409, "not_acceptable");
    dismiss("b.txt", Value::Null).json(200);
    world.write("a.txt", "edited");
    assert_eq!(dismiss("a.txt", Value::Null).json(200)["standing"], "dismissed");
    std::fs::remove_file(world.workspace().join("a.txt")).unwrap();
    assert_eq!(standing(&server, &session)["items"][0]["state"], "deleted");
}
