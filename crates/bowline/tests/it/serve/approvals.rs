use serde_json::{Value, json};

use super::{Server, fields};
use crate::support::*;

fn path(session: &str, asked: &Value) -> String {
    format!("{session}/approvals/{}", asked["id"].as_str().unwrap())
}

#[test]
fn an_approval_is_announced_listed_and_answered_once() {
    let script = [write("yes.txt", "y").with_id("call_1"), write("no.txt", "n"), write("left.txt", "l")];
    let (world, provider) = (World::new(), provider(script));
    let server = Server::start(&world, &provider, &["--permissions", "ask"]);
    let session = server.session(json!({}));
    server.submit(&session, json!({"prompt": "Go"}));
    wait_until(|| server.get(&session).json(200)["state"] == "awaiting_approval");

    let mut late = server.follow(&session);
    let asked = late.until("approval_requested").pop().unwrap();
    assert_eq!(asked["callId"], "call_1");
    assert_eq!(server.get(&format!("{session}/approvals")).json(200)["approvals"][0]["id"], asked["id"]);
    server.post(&path(&session, &asked), json!({})).refused(400, "approve");
    server.post(&path(&server.session(json!({})), &asked), json!({"approve": true})).refused(404, "approval");
    server.post(&path(&session, &asked), json!({"approve": true})).text(204);
    server.post(&path(&session, &asked), json!({"approve": false})).refused(404, "approval");

    let mut events = late.until("approval_requested");
    server.post(&path(&session, events.last().unwrap()), json!({"approve": false})).text(204);
    events.extend(late.until("approval_requested"));
    server.post(&format!("{session}/abort"), json!({})).json(200);
    events.extend(late.until("turn_finished"));
    assert_eq!(fields(&events, "approval_resolved", "result"), ["granted", "refused", "withdrawn"]);
    assert_eq!(["yes.txt", "no.txt", "left.txt"].map(|file| world.exists(file)), [true, false, false]);
    assert_eq!(server.metric("approvals_pending"), 0.0);
}

#[test]
fn an_unanswered_approval_expires() {
    let (world, provider) = (World::new(), provider([write("a.txt", "a"), done()]));
    let server = Server::start(&world, &provider, &["--permissions", "ask", "--approval-timeout", "1s"]);
    let session = server.session(json!({}));
    let mut stream = server.follow(&session);
    server.ask(&session, "Go");
    assert_eq!(fields(&stream.until("turn_finished"), "approval_resolved", "result"), ["expired"]);
    assert!(!world.exists("a.txt"));
}

#[test]
fn a_caller_is_never_asked_for_more_than_the_server_allows() {
    for (args, calls) in [
        (&["--permissions", "ask"][..], vec![write(".git/hooks/x", "x"), write("../beside.txt", "x")]),
        (&["--permissions", "read-only", "--sandbox", "external"], vec![bash("touch a")]),
    ] {
        let denials = vec!["denied"; calls.len()];
        let (world, provider) = (World::new(), provider([calls, vec![done()]].concat()));
        let server = Server::start(&world, &provider, args);
        let session = server.session(json!({"workspace": "inner"}));
        let mut stream = server.follow(&session);
        server.submit(&session, json!({"prompt": "Go", "limits": {"timeoutMs": 60_000}}));
        let events = stream.until("turn_finished");
        assert_eq!(fields(&events, "approval_requested", "action"), [""; 0]);
        assert_eq!(fields(&events, "tool_finished", "status"), denials);
    }
}
