//! The input's first byte chooses an event and an exit status. Then comes a hook's standard output and, after
//! a NUL, its standard error.

use bowline_core::{Decision, HookOutput};
use bowline_plugins::hooks::{HandlerOutput, interpret};
use serde_json::Value;

/// One of each kind that is read differently.
const EVENTS: [&str; 7] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreModelRequest",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "Stop",
];

pub fn check(input: &[u8]) {
    let Some((&choice, input)) = input.split_first() else { return };
    let (event, code) = (EVENTS[usize::from(choice) % EVENTS.len()], i32::from(choice % 3));
    let input = String::from_utf8_lossy(input);
    let (stdout, stderr) = input.split_once('\0').unwrap_or((&input, ""));
    let stdout = stdout.trim_matches(|letter: char| letter == '\u{feff}' || letter.is_whitespace());
    let json = serde_json::from_str(stdout).ok().filter(Value::is_object).unwrap_or_default();
    let answer = |stdout: String, fails_closed| {
        interpret(
            event,
            &HandlerOutput { code, stdout, stderr: stderr.into(), ..HandlerOutput::default() },
            fails_closed,
        )
    };
    let open = answer(stdout.into(), false);
    assert_eq!(open, answer(format!("\u{feff}{stdout}\r\n"), false), "a BOM or a line ending matters");
    assert_eq!(open.is_err(), code == 1 && json.is_null());
    let Ok(output) = open else { return };
    let objects = output.block.is_some() || output.halt.is_some();
    // Failing closed never loses an objection, and lets no failure through.
    match answer(stdout.into(), true) {
        Ok(closed) => {
            assert_eq!((&closed.block, &closed.halt), (&output.block, &output.halt));
            assert!(objects || code != 1);
        }
        Err(error) => assert!(!objects && !error.to_string().is_empty()),
    }
    check_verdict(event, code, &json, &output);
    check_reach(event, &output);
}

/// An objection is never missed, and consent is never made up.
fn check_verdict(event: &str, code: i32, json: &Value, output: &HookOutput) {
    let specific = &json["hookSpecificOutput"];
    let is_for_another =
        specific["hookEventName"].as_str().is_some_and(|name| name != event && !name.trim().is_empty());
    let said = match event {
        _ if is_for_another => &Value::Null,
        "PreToolUse" => &specific["permissionDecision"],
        "PermissionRequest" => &specific["decision"]["behavior"],
        _ => &Value::Null,
    };
    let exit_objects = code == 2 && !matches!(event, "SessionStart" | "PermissionRequest");
    assert_eq!(
        output.block.is_some() || output.halt.is_some(),
        exit_objects || said == "deny" || json["decision"] == "block" || json["continue"] == false
    );
    assert!(output.block.iter().chain(&output.halt).all(|reason| !reason.trim().is_empty()));
    if output.decision == Some(Decision::Allow) {
        assert!(said == "allow" || (json["decision"] == "approve" && said != "ask" && said != "defer"));
        assert!(!exit_objects);
    }
}

/// An answer changes only what its event may change.
fn check_reach(event: &str, output: &HookOutput) {
    let decides = output.decision.is_some() || output.updated_input.is_some();
    assert!(!decides || matches!(event, "PreToolUse" | "PermissionRequest"));
    assert!(output.updated_input.as_ref().is_none_or(Value::is_object));
    assert!(output.updated_output.is_none() || event == "PostToolUse");
    let shapes = output.system_prompt.is_some() || output.patch != Default::default();
    assert!(!shapes || event == "PreModelRequest");
    assert!(output.expansion.is_none());
}
