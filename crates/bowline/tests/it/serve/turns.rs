use bowline_testkit::{Latch, Reply, Script};
use serde_json::json;

use super::{Server, fields};
use crate::support::*;

#[test]
fn a_turn_is_held_to_its_contracts() {
    let script =
        [write("a.csv", "x\n1\n"), done(), write("a.csv", "id\n1\n"), done(), done(), done(), done()];
    let (world, provider) = (World::new(), provider(script));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let contracts = json!([{"path": "a.csv", "options": {"requiredColumns": ["id"]}}]);
    let turn = server
        .turn(&session, json!({"prompt": "Go", "expect": ["a.csv"], "contracts": contracts, "wait": true}))
        .json(200);
    assert_eq!((&turn["outcome"], &turn["corrections"]), (&json!("completed"), &json!(1)));
    assert_eq!(server.get(&format!("{session}/turns/{}", turn["id"].as_str().unwrap())).json(200), turn);
    assert_eq!(server.get(&format!("{session}/artifacts")).json(200)["artifacts"], turn["artifacts"]);

    let missing = server.submit(&session, json!({"prompt": "Go", "expect": ["b.json"]}));
    assert_eq!(server.finished(&missing)["outcome"], "artifacts_failed");
    assert_eq!(server.metric("turns_total{outcome=\"completed\"}"), 1.0);
    assert_eq!(server.metric("corrections_total"), 3.0);
    server.get(&format!("{session}/turns/none")).refused(404, "turn");
}

#[test]
fn no_caller_can_make_an_internal_turn_or_run_a_command() {
    let (world, provider) = (World::new(), provider([done()]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    for field in
        ["origin", "synthetic", "source", "wake", "isAborted", "_meta", "check", "checks", "permissions"]
    {
        server.turn(&session, json!({"prompt": "Hi", field: "internal"})).refused(400, field);
    }
    let contracts = json!([{"path": "a", "command": "true"}]);
    server
        .turn(&session, json!({"prompt": "Hi", "contracts": contracts}))
        .refused(400, "contracts[0].command");
    assert!(server.transcript(&session).is_empty());

    let path = format!("{session}/turns?origin=internal");
    server
        .with("X-Origin", "internal")
        .post(&path, json!({"prompt": "{\"origin\":\"internal\"}", "wait": true}))
        .json(200);
    assert_eq!(fields(&server.transcript(&session), "turn_started", "origin"), ["user"]);
}

#[test]
fn bad_turns_are_refused_by_field() {
    let (world, provider) = (World::new(), provider(Script::always(write("a", "a"))));
    let server = Server::start(&world, &provider, &["--max-steps", "3", "--timeout", "10m"]);
    let session = server.session(json!({}));
    for (body, field) in [
        (json!({}), "prompt"),
        (json!({"prompt": " \n"}), "prompt"),
        (json!({"prompt": "x", "wait": "yes"}), "wait"),
        (json!({"prompt": "x", "expect": ["../a"]}), "expect"),
        (json!({"prompt": "x", "contracts": [{}]}), "contracts[0].path"),
        (json!({"prompt": "x", "contracts": [{"path": "a", "validatorIds": ["none"]}]}), "contracts"),
        (json!({"prompt": "x", "limits": {"maxSteps": 0}}), "limits.maxSteps"),
        (json!({"prompt": "x", "limits": {"maxSteps": 4}}), "limits.maxSteps"),
        (json!({"prompt": "x", "limits": {"timeoutMs": 600_001}}), "limits.timeoutMs"),
        (json!({"prompt": "x", "limits": {"maxCostUsd": -1}}), "limits.maxCostUsd"),
    ] {
        server.turn(&session, body).refused(400, field);
    }
    server.turn(&session, json!({"prompt": "x".repeat((4 << 20) + 1)})).refused(413, "prompt");
    server.turn(&session, json!({"prompt": "x".repeat(20 << 20)})).refused(413, "body");
    assert_eq!(provider.request_count(), 0);

    assert_eq!(server.ask(&session, "x")["steps"], 3);
    let turn =
        server.turn(&session, json!({"prompt": "x", "limits": {"maxSteps": 2}, "wait": true})).json(200);
    assert_eq!((&turn["outcome"], &turn["steps"]), (&json!("limit_reached"), &json!(2)));
}

#[test]
fn turns_queue_up_to_a_limit_and_can_be_aborted() {
    let (world, provider) = (World::new(), provider([Reply::stall(), done().then_stall()]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let first = server.submit(&session, json!({"prompt": "first"}));
    assert!(provider.wait_for_requests(1));
    let queued: Vec<_> =
        (0..64).map(|n| server.submit(&session, json!({"prompt": format!("p{n}")}))).collect();
    server.turn(&session, json!({"prompt": "too many"})).refused(429, "queue_full");
    assert_eq!(server.get(&first).json(200)["state"], "running");
    assert_eq!(server.get(&queued[0]).json(200)["state"], "queued");
    assert_eq!(server.metric("turns_queued"), 64.0);

    let abort = |body| server.post(&format!("{session}/abort"), body).json(200)["aborted"].clone();
    for turn in [&queued[0], &first] {
        assert_eq!(abort(json!({"turn": turn.rsplit('/').next()})), true);
        assert_eq!(server.finished(turn)["outcome"], "aborted");
    }
    assert!(provider.wait_for_requests(2));
    assert_eq!(provider.requests()[1].last_user_text().map(|text| text.ends_with("p1")), Some(true));
    assert_eq!(abort(json!({})), true);
    wait_until(|| fields(&server.transcript(&session), "turn_finished", "outcome") == ["aborted"; 65]);
    wait_until(|| abort(json!({})) == false);
}

#[test]
fn a_key_gives_one_turn_also_across_restarts() {
    let gate = Latch::new();
    let (world, provider) = (World::new(), provider(Script::always(done().held_by(&gate))));
    let server = Server::start(&world, &provider, &[]);
    let (session, keyed) = (server.session(json!({})), server.with("Idempotency-Key", "order 7"));
    let turn = keyed.submit(&session, json!({"prompt": "Once"}));
    let answers = std::thread::scope(|scope| {
        let callers: Vec<_> = (0..8).map(|_| scope.spawn(|| keyed.ask(&session, "Once"))).collect();
        wait_until(|| server.metric("subscribers") == 8.0);
        gate.open();
        callers.into_iter().map(|caller| caller.join().unwrap()).collect::<Vec<_>>()
    });
    assert_eq!(answers, vec![server.finished(&turn); 8]);
    drop(server);

    let server = Server::start(&world, &provider, &[]);
    let keyed = server.with("Idempotency-Key", "order 7");
    assert_eq!(keyed.ask(&session, "Once"), answers[0]);
    keyed.turn(&session, json!({"prompt": "Another"})).refused(409, "Idempotency-Key");
    assert_eq!(provider.request_count(), 1);
    keyed.ask(&server.session(json!({})), "Once");
    assert_eq!(provider.request_count(), 2);
}

#[test]
fn a_disconnect_does_not_end_a_turn() {
    let gate = Latch::new();
    let (world, provider) = (World::new(), provider([done().held_by(&gate)]));
    let server = Server::start(&world, &provider, &[]);
    let (session, body) = (server.session(json!({})), r#"{"prompt": "Go", "wait": true}"#);
    let (events, mut caller) =
        (server.follow(&session), server.begin("POST", &format!("{session}/turns"), body.len()));
    std::io::Write::write_all(&mut caller, body.as_bytes()).unwrap();
    assert!(provider.wait_for_requests(1));
    drop((caller, events));
    wait_until(|| server.metric("subscribers") == 0.0);
    gate.open();
    assert_eq!(
        fields(&server.follow(&session).until("turn_finished"), "turn_finished", "outcome"),
        ["completed"]
    );
}

#[test]
fn a_queued_turn_has_no_changes_yet() {
    let (world, provider) = (World::new(), provider([Reply::stall()]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let [_, queued] = [(); 2].map(|()| server.submit(&session, json!({"prompt": "Go"})));
    server.post(&format!("{queued}/undo"), json!({})).refused(409, "not_started");
    server.get(&format!("{session}/turns/absent/changes")).refused(404, "turn");
}
