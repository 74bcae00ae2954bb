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
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &served).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == served, "run this test with UPDATE_DOCS=1");
}

/// Asserts that the schema has each of the value's fields, and the value each that the schema requires.
pub fn assert_described(document: &Value, schema: &Value, value: &Value) {
    let parts = applicable_parts(document, schema, value);
    for item in value.as_array().into_iter().flatten() {
        assert_described(document, &parts.last().unwrap()["items"], item);
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        let described = parts.iter().find_map(|part| part["properties"].get(name));
        assert_described(document, described.unwrap_or_else(|| panic!("{name} is not in {schema}")), field);
    }
    let is_met = |part: &&Value| value.is_null() || has_required_fields(part, value);
    assert!(parts.iter().all(is_met), "{value} lacks a field of {schema}");
}

/// The schema, what it refers to, all of its `allOf`, and the alternative of its `oneOf` that fits the value.
fn applicable_parts<'a>(document: &'a Value, schema: &'a Value, value: &Value) -> Vec<&'a Value> {
    let list = |name: &str| schema[name].as_array().into_iter().flatten();
    let referred = schema["$ref"].as_str().map(|pointer| document.pointer(&pointer[1..]).unwrap());
    let fits = |part: &&Value| {
        let parts = applicable_parts(document, part, value);
        part["type"] != "null" && parts.iter().all(|part| is_possible(document, part, value))
    };
    let chosen = list("oneOf").find(fits);
    let inner = referred.into_iter().chain(list("allOf")).chain(chosen);
    std::iter::once(schema).chain(inner.flat_map(|part| applicable_parts(document, part, value))).collect()
}

/// Whether the value has the schema's required fields and its `type` tag, and fits one of its alternatives.
fn is_possible(document: &Value, schema: &Value, value: &Value) -> bool {
    let tags = schema["properties"]["type"]["enum"].as_array();
    let fits = |part: &Value| {
        applicable_parts(document, part, value).iter().all(|part| is_possible(document, part, value))
    };
    has_required_fields(schema, value)
        && tags.is_none_or(|tags| tags.contains(&value["type"]))
        && schema["oneOf"].as_array().is_none_or(|parts| parts.iter().any(fits))
}

fn has_required_fields(schema: &Value, value: &Value) -> bool {
    let mut required = schema["required"].as_array().into_iter().flatten();
    required.all(|name| value.get(name.as_str().unwrap()).is_some())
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
