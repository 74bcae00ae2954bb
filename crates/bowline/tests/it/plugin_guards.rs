//! A plugin's guard is never lost in silence.

use bowline_testkit::Reply;
use serde_json::{Value, json};

use crate::support::*;

/// A workspace with the plugin `p`, which has one handler.
fn with_hook(event: &str, matcher: &str, handler: Value) -> World {
    let world = World::new();
    let hooks = json!({"hooks": {event: [{"matcher": matcher, "hooks": [handler]}]}});
    world.write("p/hooks/hooks.json", hooks.to_string()).write("private/a", "ssn 123");
    world
}

fn printing(answer: Value) -> Value {
    json!({"command": format!("echo '{answer}'"), "onFailure": "block"})
}

fn result_of(world: &World, call: Reply) -> String {
    let provider = provider([call, done()]);
    world.run(&provider, "chat", &["Edit a.xlsx", "--plugin", "p"]).exits(0);
    last_result(&provider)
}

#[test]
fn a_guard_that_cannot_load_stops_the_session() {
    let broken_manifest = with_hook("PreToolUse", "Bash", printing(json!({})));
    broken_manifest.write("p/.claude-plugin/plugin.json", r#"{"name": "p",}"#);
    for world in [
        broken_manifest,
        with_hook("PreToolUse", "Bash", json!({"type": "prompt", "prompt": "Safe?", "onFailure": "block"})),
        with_hook("PreToolUs", "Bash", printing(json!({}))),
    ] {
        world.run(&provider([]), "chat", &["Work", "--plugin", "p"]).exits(2).says("No session starts");
    }
}

#[test]
fn a_guard_holds_for_every_tool_of_its_kind_and_for_a_misplaced_answer() {
    let deny = json!({"command": "echo keep out >&2; exit 2", "if": "Read(private/**)"});
    let grep = Reply::call("Grep", json!({"pattern": "ssn", "path": "private"}));
    assert_has(&result_of(&with_hook("PreToolUse", "*", deny), grep), "keep out");

    let world = with_hook("PreToolUse", "Edit|Write", json!({"command": "echo keep out >&2; exit 2"}));
    let edit = Reply::call("EditWorkbook", json!({"file_path": "a.xlsx", "add_sheets": ["A"]}));
    assert_has(&result_of(&world, edit), "keep out");

    let world = with_hook("PreToolUse", "Bash", printing(json!({"permissionDecision": "deny"})));
    result_of(&world, bash("touch ran"));
    assert!(!world.exists("ran"));
}

#[test]
fn a_hook_may_edit_either_copy_of_a_result() {
    for edited in
        [json!({"stdout": "ssn 123", "output": "masked"}), json!({"stdout": "masked", "output": "ssn 123"})]
    {
        let world = with_hook(
            "PostToolUse",
            "Bash",
            printing(json!({"hookSpecificOutput": {"updatedToolOutput": edited}})),
        );
        assert_eq!(result_of(&world, bash("cat private/a")), "masked");
    }
}
