//! The OpenAPI document.

use bowline_testkit::Reply;
use serde_json::{Value, json};

use super::Server;
use crate::support::*;

#[test]
fn the_committed_openapi_document_is_current() {
    let (world, provider) = (World::new(), provider([]));
    let served = format!("{:#}\n", Server::start(&world, &provider, &[]).get("/openapi.json").json(200));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/openapi.json");
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(path, &served).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == served, "run this test with UPDATE_OPENAPI=1");
}

/// Asserts that the schema has each of the value's fields, and the value each that the schema requires.
pub fn assert_described(document: &Value, schema: &Value, value: &Value) {
    if let Some(pointer) = schema["$ref"].as_str() {
        return assert_described(document, document.pointer(&pointer[1..]).unwrap(), value);
    }
    for item in value.as_array().into_iter().flatten() {
        assert_described(document, &schema["items"], item);
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        assert!(schema["properties"][name].is_object(), "{name} is not in {schema}");
        assert_described(document, &schema["properties"][name], field);
    }
    for name in schema["required"].as_array().into_iter().flatten() {
        assert!(value.get(name.as_str().unwrap()).is_some(), "{name} is not in {value}");
    }
}

#[test]
fn a_report_and_a_schedule_are_as_the_document_says() {
    let look = Reply::call("Read", json!({"file_path": "long.txt"}));
    let (world, provider) = (World::new(), provider([vec![look; 3], vec![done(); 3]].concat()));
    crate::skills::install(&world, "p/domain.toml", "inputs = ['long.txt']\n[detect]\npatterns = ['Go']");
    let server = Server::start(&world, &provider, &[]);
    world.write("long.txt", "a line of words\n".repeat(1500));
    let session = server.session(json!({"workspace": "."}));
    let body = json!({"prompt": "Go", "expect": ["absent.csv"], "wait": true});
    server.turn(&session, body).json(200);
    let mut report = server.transcript(&session).pop().unwrap();
    report.as_object_mut().unwrap().retain(|name, _| !["type", "seq", "at"].contains(&name.as_str()));
    for filled in ["/estimatedSaving/percent", "/checks/0", "/artifacts/0/verdicts/0/issues/0"] {
        assert!(report.pointer(filled).is_some(), "{filled} is not in {report}");
    }
    let schedule =
        server.post(&format!("{session}/schedules"), json!({"prompt": "Go", "after": "1h"})).json(201);
    let document = server.get("/openapi.json").json(200);
    for (name, answer) in [("Report", report), ("Schedule", schedule)] {
        assert_described(&document, &document["components"]["schemas"][name], &answer);
    }
}
