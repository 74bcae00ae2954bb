//! Plugins, trust and their hooks, through the binary.

mod commands;
mod faults;
mod hooks;
pub mod shaping;
mod trust;

use std::os::unix::fs::PermissionsExt;

use bowline_testkit::{Provider, Script};
use serde_json::{Value, json};

use crate::support::*;

/// The user's own plugin, which needs no trust.
const MINE: &str = "../state/plugins/mine";
/// The project's.
const OURS: &str = ".bowline/plugins/ours";

/// Copies the hook's transcript to the file `seen`.
const COPY_TRANSCRIPT: &str = r#"cp "$(sed 's/.*"transcript_path":"\([^"]*\)".*/\1/')" seen"#;

fn command(line: &str) -> Value {
    json!({"type": "command", "command": line})
}

/// A handler that prints this JSON.
fn answers(answer: Value) -> Value {
    json!({"type": "command", "command": "printf", "args": ["%s", format!("{answer:#}")]})
}

fn specific(fields: Value) -> Value {
    answers(json!({"hookSpecificOutput": fields}))
}

fn with(mut handler: Value, key: &str, value: impl Into<Value>) -> Value {
    handler[key] = value.into();
    handler
}

/// A hook file. An event may have a matcher after a space.
fn hook_file(handlers: &[(&str, Value)]) -> String {
    let mut events = json!({});
    for (event, handler) in handlers {
        let (event, matcher) = event.split_once(' ').unwrap_or((event, ""));
        let mut groups = events[event].as_array().cloned().unwrap_or_default();
        groups.push(json!({"matcher": matcher, "hooks": [handler]}));
        events[event] = groups.into();
    }
    format!("{:#}\n", json!({"hooks": events}))
}

fn plug(world: &World, plugin: &str, handlers: &[(&str, Value)]) {
    world.write(&format!("{plugin}/hooks/hooks.json"), hook_file(handlers));
}

fn hooked(handlers: &[(&str, Value)]) -> World {
    let world = World::new();
    plug(&world, MINE, handlers);
    world
}

fn script(world: &World, path: &str, text: &str) {
    world.write(path, text);
    std::fs::set_permissions(world.workspace().join(path), PermissionsExt::from_mode(0o755)).unwrap();
}

#[track_caller]
fn work(world: &World, replies: impl Into<Script>, args: &[&str]) -> (Ran, Provider) {
    let provider = provider(replies);
    (world.run(&provider, "chat", &[&["Work"], args].concat()), provider)
}

fn json_in(world: &World, path: &str) -> Value {
    serde_json::from_str(&world.read(path)).unwrap()
}
