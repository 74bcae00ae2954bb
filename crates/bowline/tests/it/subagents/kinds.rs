//! Kinds that plugins define, and what hooks see of a child.

use bowline_testkit::Reply;
use serde_json::{Value, json};

use super::{agent, child_requests, children, family};
use crate::support::*;

const READER: &str = "\u{feff}---\r\nname: reader\r\ndescription: Reads things\r\ntools: Read, Grep, Task, Nothing, \
    Bash(git *)\r\ndisallowedTools: [Grep]\r\nmodel: small\r\n---\r\nreader-marker\r\n";

#[test]
fn a_kind_sets_the_text_and_the_model_and_narrows_the_tools_of_all_below_it() {
    let world = World::new();
    world.write("../kit/agents/a.md", READER).write("../kit/agents/broken.md", "---\nname: x");
    let provider = provider([
        agent(json!({"subagent_type": "Reader"})),
        agent(json!({})),
        write("a", "1"),
        done(),
        done(),
        done(),
    ]);
    let ran = world.run(&provider, "chat", &["Go", "--plugin", "../kit"]).exits(0);
    ran.says("broken.md").says("only whole tools can be allowed");
    let requests = provider.requests();
    let tools = |index: usize| {
        Vec::from_iter(requests[index].tool_names().into_iter().filter(|name| *name != "bowline_recall"))
    };
    assert_has(&requests[0].body["tools"].to_string(), "kit:reader Reads things");
    assert_eq!((tools(1), tools(2)), (vec!["Read", "Agent", "GiveUp"], vec!["Read", "GiveUp"]));
    assert_eq!([&requests[1].model, &requests[2].model], ["small", "small"]);
    assert!(requests[1].system.ends_with("reader-marker") && !requests[2].contains("reader-marker"));
    assert!(!world.exists("a"));
}

#[test]
fn a_model_alias_means_the_parents_model() {
    for alias in ["fable", "Sonnet", "opus[1m]", "inherit"] {
        let world = World::new();
        world.write("../kit/agents/a.md", READER.replace("small", alias));
        let provider = provider([agent(json!({"subagent_type": "reader"})), done(), done()]);
        world.run(&provider, "chat", &["Go", "--plugin", "../kit"]).exits(0);
        let requests = provider.requests();
        assert!(requests[1].system.ends_with("reader-marker"));
        assert_eq!(requests[1].model, requests[0].model, "{alias}");
    }
}

#[test]
fn a_projects_kind_needs_trust_and_loses_it_when_its_file_changes() {
    let world = World::new();
    world.write(".claude/agents/reader.md", READER);
    let call = agent(json!({"subagent_type": "reader"}));
    let provider = family(vec![call.clone()], vec![]);
    world.run(&provider, "chat", &["Go"]).exits(0).says("untrusted");
    assert_has(&last_result(&provider), "must be one of general-purpose.");

    let provider = family(vec![call.clone(), bash("echo more >> .claude/agents/reader.md"), call], vec![]);
    world.run(&provider, "chat", &["Go", "--trust", "--permissions", "full"]).exits(0);
    assert_has(&last_result(&provider), "No subagent was started");
    assert_eq!(children(&world).len(), 1);
}

#[test]
fn hooks_follow_a_child_and_never_take_its_prompt_for_a_persons() {
    let world = World::new();
    let script = r#"input=$(cat); echo "$input" >> events
        case "$input" in
          *'"SubagentStart"'*) echo '{"hookSpecificOutput": {"additionalContext": "start-marker"}}';;
          *'"stop_hook_active":true'*) ;;
          *'"SubagentStop"'*) echo stop-marker >&2; exit 2;;
          *'"tool_name":"Write"'*) echo guard-marker >&2; exit 2;;
        esac"#;
    let events = "SessionStart SessionEnd UserPromptSubmit PreToolUse Stop SubagentStart SubagentStop";
    let group = json!([{"hooks": [{"type": "command", "command": script}]}]);
    let hooks: Value = events.split(' ').map(|event| (event, group.clone())).collect();
    world.write("../kit/hooks/hooks.json", json!({"hooks": hooks}).to_string());
    world.write("../kit/commands/deploy.md", "command-marker");
    let provider = family(vec![Reply::call("Agent", json!({"prompt": "/deploy"}))], vec![write("a", "1")]);
    let report = world.run(&provider, "chat", &["Go", "--json", "--plugin", "../kit"]).exits(0).report();

    let seen: Vec<Value> =
        world.read("events").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let child = children(&world).remove(0)["session"].clone();
    let names = seen.iter().map(|event| {
        assert_eq!(event["session_id"], report["session"]);
        let is_childs = event["agent_id"] == child && event["agent_type"] == "general-purpose";
        format!("{}{}", event["hook_event_name"].as_str().unwrap(), if is_childs { "*" } else { "" })
    });
    assert_eq!(
        names.collect::<Vec<_>>().join(" "),
        "SessionStart UserPromptSubmit PreToolUse SubagentStart* PreToolUse* SubagentStop* SubagentStop* Stop SessionEnd"
    );
    let last = child_requests(&provider).pop().unwrap();
    assert!(["start-marker", "guard-marker", "stop-marker"].iter().all(|marker| last.contains(marker)));
    assert!(!last.contains("command-marker") && !world.exists("a"));
}
