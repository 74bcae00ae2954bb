//! Named tasks, and a turn's `outputSchema`, `protect`, `metadata` and `stream`.

use bowline_testkit::Reply;
use serde_json::json;

use super::Server;
use crate::support::*;

#[test]
fn a_caller_runs_the_operators_checks_and_names_none_itself() {
    let world = World::new();
    world.write(
        "../greet.toml",
        "prompt = 'Greet {name}'\nmaxSteps = 9\nchecks = ['grep -qF -- {name} hello.txt']",
    );
    let name = "$(touch hacked); true";
    let provider =
        provider([write("hello.txt", "Hello"), done(), bash(&format!("echo '{name}' >> hello.txt")), done()]);
    let server = Server::start(&world, &provider, &["--task", "greet=../greet.toml"]);
    assert_eq!(server.get("/v1/tasks").json(200)["tasks"][0]["name"], "greet");
    let session = server.session(json!({}));
    for (body, field) in [
        (json!({"task": "other"}), "task"),
        (json!({"task": "greet"}), "set"),
        (json!({"task": "greet", "set": {"name": "A"}, "limits": {"maxSteps": 10}}), "limits.maxSteps"),
        (json!({"prompt": "Go", "set": {"name": "A"}}), "set"),
        (json!({"prompt": "Go", "checks": ["true"]}), "checks"),
        (json!({"prompt": "Go", "outputSchema": {"type": "thing"}}), "outputSchema"),
        (json!({"prompt": "Go", "metadata": {"a": "x".repeat(20_000)}}), "metadata"),
    ] {
        assert_eq!(server.turn(&session, body).json(400)["error"]["field"], field);
    }
    let turn = server.turn(&session, json!({"task": "greet", "set": {"name": name}, "wait": true})).json(200);
    assert_eq!(
        (&turn["outcome"], &turn["corrections"], world.exists("hacked")),
        (&json!("completed"), &json!(1), false)
    );
}

#[test]
fn a_turn_takes_a_schema_protected_files_and_metadata() {
    let world = World::new();
    world.write("rates.txt", "Mine");
    let provider = provider([
        Reply::text("Seven"),
        Reply::text("{\"total\": 7}"),
        bash("echo > rates.txt"),
        done(),
        done(),
        done(),
    ]);
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let body =
        json!({"prompt": "Add", "outputSchema": {"required": ["total"]}, "metadata": {"ticket": "T-quince"}});
    let turn = server.finished(&server.submit(&session, body));
    assert_eq!((&turn["output"], &turn["metadata"]), (&json!({"total": 7}), &json!({"ticket": "T-quince"})));
    let turn =
        server.turn(&session, json!({"prompt": "Tidy", "protect": ["rates.txt"], "wait": true})).json(200);
    assert_eq!(turn["checks"][0]["issues"][0]["code"], "protected_file_changed");
    assert!(provider.requests().iter().all(|request| !request.contains("T-quince")));
}

#[test]
fn a_streamed_turn_has_its_own_events_alone_and_ends_with_them() {
    let (world, provider) = (World::new(), provider([Reply::text("First"), Reply::text("Second")]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    server.ask(&session, "One");
    let keyed = server.with("Idempotency-Key", "two");
    for is_repeat in [false, true] {
        let mut stream = keyed.turn(&session, json!({"prompt": "Two", "stream": true}));
        let events = stream.until("turn_finished");
        assert_eq!(
            (&events[0]["prompt"], &events.last().unwrap()["answer"]),
            (&json!("Two"), &json!("Second"))
        );
        assert_eq!(events.iter().any(|event| event["type"] == "text_delta"), !is_repeat);
        assert_eq!(stream.whole_frame(), None);
    }
}
