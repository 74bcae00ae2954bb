//! The web console: its routes, and the page in a real browser. A browser is slow to start, so each test
//! that has one goes through several scenes.

mod browser;
mod conversation;
mod drafts;
mod inspection;
mod routes;
mod sign_in;
mod standing;
mod untrusted_text;

use bowline_core::log::Entry;
use bowline_core::store::{SessionInfo, Store};
use bowline_testkit::Reply;
use serde_json::{Value, json};

use crate::support::{World, done, provider};

/// Stores the session `long`, of one turn with this many calls and a last reply. Running them all would be
/// slow, so one real step is copied.
fn store_long_session(world: &World, steps: usize) {
    world.write("note.txt", "NUMBER");
    let read = Reply::text("Step NUMBER.").and_call("Read", json!({"file_path": "note.txt"}));
    world
        .run(&provider([read.with_id("callNUMBER"), done()]), "chat", &["Go on and on", "-s", "seed"])
        .exits(0);
    let log: Vec<_> = world.log("seed").into_iter().filter(|line| line["seq"].is_u64()).collect();
    let first = log.iter().position(|entry| entry["type"] == "reply").unwrap();
    let copies = (1..=steps).flat_map(|number| {
        let copy = move |entry: &Value| entry.to_string().replace("NUMBER", &number.to_string());
        log[first..first + 2].iter().map(copy)
    });
    let lines = log[..first]
        .iter()
        .map(Value::to_string)
        .chain(copies)
        .chain(log[first + 2..].iter().map(Value::to_string));
    let entries: Vec<_> =
        (1..).zip(lines).map(|(seq, line)| Entry { seq, ..serde_json::from_str(&line).unwrap() }).collect();
    let store = bowline_store::SqliteStore::open(&world.state()).unwrap();
    let info = SessionInfo::new(Some("long".to_owned()), world.workspace()).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(store.create(&info, &entries)).unwrap();
}
