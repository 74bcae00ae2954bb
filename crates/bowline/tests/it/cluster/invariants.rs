//! What must hold of a session once the faults are over and its work is done.

use std::collections::HashSet;

use serde_json::Value;

use super::traffic::Acknowledged;
use crate::serve::fields;

/// Checks that turns did not overlap or repeat, and that each acknowledged prompt has one outcome, in its order.
/// Returns the reason and the events of each of the turns that did not complete.
pub fn check_turns(
    events: &[Value],
    acknowledged: &[Acknowledged],
    schedules: usize,
) -> Vec<(String, Value)> {
    let is_boundary = |event: &&Value| event["type"] == "turn_started" || event["type"] == "turn_finished";
    let boundaries: Vec<_> = events.iter().filter(is_boundary).collect();
    let mut prompts = HashSet::new();
    let mut failures = Vec::new();
    for pair in boundaries.chunks(2) {
        assert!(pair.len() == 2 && pair[0]["turn"] == pair[1]["turn"], "turns overlap: {pair:?}");
        assert!(prompts.insert(pair[0]["prompt"].as_str().unwrap().lines().next()), "it ran twice: {pair:?}");
        if pair[1]["outcome"] == "completed" {
            let has_contract = pair[1]["artifacts"][0]["status"] == "passed";
            assert_eq!(has_contract, pair[0]["origin"] == "user", "{pair:?}");
        } else {
            let own: Value =
                events.iter().filter(|event| event["turn"] == pair[1]["turn"]).cloned().collect();
            let [outcome, reason, files] = ["outcome", "reason", "artifacts"].map(|field| &pair[1][field]);
            failures.push((format!("{outcome}: {reason} {files}"), own));
        }
    }
    let promised: Vec<_> = acknowledged.iter().map(|prompt| prompt.turn.as_str()).collect();
    let promised_set: HashSet<_> = promised.iter().copied().collect();
    let mut finished = fields(events, "turn_finished", "turn");
    finished.retain(|turn| promised_set.contains(turn.as_str().unwrap()));
    assert!(!promised.is_empty());
    assert_eq!(finished, promised);
    assert_eq!(
        fields(events, "turn_started", "source").iter().filter(|it| *it == "schedule").count(),
        schedules
    );
    failures
}

/// `ran` has the number of each command, each time that it started.
pub fn check_calls(events: &[Value], ran: &str) {
    let logged = fields(events, "reply", "calls").iter().map(Value::to_string).collect::<String>();
    let mut seen = HashSet::new();
    for call in ran.lines() {
        assert!(seen.insert(call), "call {call} ran twice");
        assert!(logged.contains(&format!("echo {call} >>")), "call {call} ran and is not in the log");
    }
    assert_eq!(logged.matches(">> calls").count(), fields(events, "tool_finished", "seq").len());
}

/// Checks that each completed turn's deliverable is there, unless the turn was undone.
pub fn check_files(events: &[Value], acknowledged: &[Acknowledged], exists: impl Fn(&str) -> bool) {
    let completed: HashSet<_> = events
        .iter()
        .filter(|event| event["type"] == "turn_finished" && event["outcome"] == "completed")
        .map(|event| event["turn"].as_str().unwrap())
        .collect();
    let resumed = fields(events, "turn_resumed", "turn");
    for prompt in acknowledged.iter().filter(|prompt| completed.contains(prompt.turn.as_str())) {
        let own_events =
            || events.iter().filter(|event| event["turn"] == prompt.turn).cloned().collect::<Value>();
        // What a paused node's command wrote counts as a person's change, which undo leaves.
        if prompt.is_to_be_undone && resumed.contains(&prompt.turn.as_str().into()) {
            continue;
        }
        assert_eq!(exists(&prompt.file), !prompt.is_to_be_undone, "{} after {}", prompt.file, own_events());
    }
}
