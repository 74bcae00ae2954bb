//! Facts, the helper and its cost, over HTTP.

use bowline_testkit::{Provider, Received, Reply};
use serde_json::{Value, json};

use super::document::assert_described;
use super::{Server, fields};
use crate::consult::publish;
use crate::support::*;

/// A session asks the helper each time that it is prompted, and never the same twice.
pub fn inquisitive() -> Provider {
    provider(|request: &Received| match request.step() {
        _ if request.tools.is_empty() => Reply::text("advice-marker"),
        step if step % 2 == 0 => {
            Reply::call("Consult", json!({"session": "owner", "question": format!("{step}?")}))
        }
        _ => done(),
    })
}

#[test]
fn a_caller_reads_facts_free_and_pays_for_a_question_only_by_saying_so() {
    let (world, provider) = (World::new(), inquisitive());
    publish(&world, "owner", json!({"progress": "halfway"}));
    let (server, log) = (Server::start(&world, &provider, &[]), world.log("owner"));
    let facts = server.get("/v1/sessions/owner/facts").json(200);
    assert_eq!([&facts["notes"]["progress"], &facts["state"]], ["halfway", "idle"]);
    assert_eq!(server.get("/v1/facts").json(200)["facts"][0]["digest"], facts["digest"]);
    assert_eq!(server.get("/v1/facts?offset=1").json(200), json!({"facts": [], "total": 1}));

    let ask = |body: Value| server.post("/v1/sessions/owner/consult", body);
    ask(json!({"allowCost": true})).refused(400, "question");
    for (body, code) in [
        (json!({"question": "Done?"}), "permission-required"),
        (json!({"question": "Done?", "allowCost": true, "digest": "old"}), "stale-source"),
        (json!({"question": "é".repeat(513), "allowCost": true}), "invalid-question"),
    ] {
        assert_eq!(ask(body).json(200)["code"], code);
    }
    assert_eq!(provider.request_count(), 0);
    let body = json!({"question": "Done?", "allowCost": true, "digest": facts["digest"]});
    let advice = ask(body.clone()).json(200);
    assert_eq!([&advice["text"], &advice["authority"]], ["advice-marker", "none"]);
    assert_eq!((&ask(body.clone()).json(200)["cached"], world.log("owner")), (&json!(true), log));

    let document = server.get("/openapi.json").json(200);
    for (name, answer) in [("Facts", facts), ("Advice", advice)] {
        assert_described(&document, &document["components"]["schemas"][name], &answer);
    }
    let started_by_bowline = Server::of(super::command(&world, &provider, &[]).env("BOWLINE_CHILD", "1"));
    started_by_bowline.post("/v1/sessions/owner/consult", body).refused(403, "allowCost");
}

#[test]
fn nothing_outside_the_root_can_be_consulted() {
    let world = World::new();
    publish(&world, "owner", json!({"progress": "halfway"}));
    let consult = |input| Reply::call("Consult", input);
    let looks = [consult(json!({})), consult(json!({"session": "owner"})), done()];
    let provider =
        provider([&looks[..2], &[crate::subagents::agent(json!({}))], &looks[..], &[done()]].concat());
    world.write("inner/a", "");
    let server = Server::start(&world, &provider, &["--root", "inner"]);
    server.get("/v1/sessions/owner/facts").refused(404, "id");
    server.post("/v1/sessions/owner/consult", json!({"question": "?", "allowCost": true})).refused(404, "id");
    assert_eq!(server.get("/v1/facts").json(200)["total"], 0);
    server.ask(&server.session(json!({})), "Go");
    for request in [&provider.requests()[2], &provider.requests()[5]] {
        assert_lacks(&request.results()[0].text, "owner");
        assert_has(&request.results()[1].text, "there is no session");
    }
}

#[test]
fn a_person_agrees_to_the_cost_once_or_for_the_session_and_can_revoke_that() {
    let (world, provider) = (World::new(), inquisitive());
    publish(&world, "owner", json!({"progress": "halfway"}));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let (mut stream, grants) = (server.follow(&session), format!("{session}/grants"));
    let mut turn = |answer: Option<Value>| {
        server.submit(&session, json!({"prompt": "Go"}));
        if let Some(answer) = answer {
            let asked = stream.until("approval_requested").pop().unwrap();
            assert_has(asked["detail"].as_str().unwrap(), "Model: custom/scripted\nTarget: owner\nCaps: ");
            assert!(asked["standing"].is_string());
            server.post(&format!("{session}/approvals/{}", asked["id"].as_str().unwrap()), answer).text(204);
        }
        let ends = fields(&stream.until("turn_finished"), "approval_resolved", "result");
        (Value::from(ends), last_result(&provider).contains("advice-marker"))
    };
    assert_eq!(turn(Some(json!({"approve": true}))), (json!(["granted"]), true));
    assert_eq!(
        turn(Some(json!({"approve": true, "forSession": true}))),
        (json!(["granted_for_session"]), true)
    );
    assert_eq!(turn(None), (json!([]), true));
    let owner = &server.get("/v1/sessions/owner").json(200)["id"];
    assert_eq!(
        server.get(&grants).json(200)["grants"],
        json!([{"target": owner, "model": "custom/scripted"}])
    );
    assert_eq!(server.send("DELETE", &grants, "").json(200)["revoked"], 1);
    assert_eq!(turn(Some(json!({"approve": false}))), (json!(["refused"]), false));
}
