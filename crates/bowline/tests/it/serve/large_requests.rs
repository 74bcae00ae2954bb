//! Requests that would take much time or memory.

use bowline_testkit::Script;
use serde_json::{Value, json};

use super::{Server, peak_mib};
use crate::support::*;

fn with_schema(schema: Value) -> Value {
    json!({"prompt": "Go", "contracts": [{"path": "a.json", "options": {"schema": schema}}]})
}

fn nested(levels: usize) -> Value {
    (1..levels).fold(json!({}), |inner, _| json!({"items": inner}))
}

#[test]
fn too_much_of_anything_is_refused_before_it_takes_memory() {
    let (world, provider) = (World::new(), provider([]));
    // Otherwise glibc keeps large freed blocks for each thread, and the peak depends on how many threads there were.
    let server = Server::of(super::command(&world, &provider, &[]).env("MALLOC_MMAP_THRESHOLD_", "131072"));
    let turns = format!("{}/turns", server.session(json!({})));
    let files: Vec<_> = (0..40_000).map(|number| format!("{number}.txt")).collect();
    let refusals = [
        (json!({"prompt": "Go", "expect": files}), 400, "expect"),
        (with_schema(json!({"enum": vec![json!({"a": 0}); 600_000]})), 413, "too_large"),
        (with_schema(json!({"enum": vec![json!({"a": 0}); 16_000]})), 400, "contracts"),
        (with_schema(json!({"title": "x".repeat(5_000_000)})), 400, "contracts"),
    ]
    .map(|(body, status, blamed)| (body.to_string(), status, blamed));
    let before = peak_mib(server.id());
    std::thread::scope(|scope| {
        for refusal in refusals.iter().cycle().take(64) {
            scope.spawn(|| server.send("POST", &turns, &refusal.0).refused(refusal.1, refusal.2));
        }
    });
    let grown = peak_mib(server.id()) - before;
    assert!(grown < 300, "{grown} MiB");
}

#[test]
fn a_schema_is_refused_or_stored_however_deep_it_is() {
    let (world, provider) = (World::new(), provider([write("a.json", "[[1]]"), done()]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    for levels in [101, 122, 124, 200] {
        assert_eq!(server.turn(&session, with_schema(nested(levels))).status, 400);
    }
    let turn = server.submit(&session, with_schema(nested(100)));
    assert_eq!(server.finished(&turn)["outcome"], "completed");
}

#[test]
fn stalled_large_bodies_keep_no_small_request_waiting() {
    let (world, provider) = (World::new(), provider(Script::always(done())));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let stall = |_| {
        let mut socket = server.begin("POST", &format!("{session}/turns"), 5 << 20);
        std::io::Write::write_all(&mut socket, &[b' '; 32 << 10]).unwrap();
        socket
    };
    let stalled: Vec<_> = (0..16).map(stall).collect();
    assert_eq!(server.ask(&session, "Small")["outcome"], "completed");
    drop(stalled);
    assert_eq!(server.ask(&session, &"Large. ".repeat(5000))["outcome"], "completed");
}
