//! Modes, the user's lists and hooks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bowline::{Approval, ApprovalRequest, Approver, SessionOptions, Task};

use super::*;

const LISTS: &str = "read_only = ['mcp__s__echo']\nallow = ['s__rep*']\ndeny = ['mcp__s__crash']";

#[test]
fn each_mode_runs_what_the_user_listed_whatever_the_server_hints() {
    for (mode, expected) in [
        ("read-only", ["runs", "denied", "denied"]),
        ("ask", ["runs", "asks", "asks"]),
        ("workspace", ["runs", "runs", "asks"]),
        ("full", ["runs", "runs", "runs"]),
    ] {
        let (world, tools) = (world_with(LISTS, &[]), ["echo", "reply", "env"]);
        let (provider, _) = turn(&world, tools.map(call), &["--permissions", mode]);
        assert_eq!(
            tools.map(|tool| has_logged(&world, &format!("call {tool}"))),
            expected.map(|it| it == "runs")
        );
        assert!(!offered(&provider).contains(&"mcp__s__crash".to_owned()));
        if mode == "workspace" {
            assert_has(&last_result(&provider), "--allow-mcp mcp__s__env");
        }
        let shown = world.bowline(&["mcp", "--json", "--permissions", mode]).exits(0).lines().remove(0);
        let find = |tool| {
            shown["tools"].as_array().unwrap().iter().find(|it| it["name"] == format!("mcp__s__{tool}"))
        };
        assert_eq!(tools.map(|tool| find(tool).unwrap()["permission"].as_str().unwrap()), expected, "{mode}");
    }
}

#[test]
fn a_rule_for_one_server_covers_no_other() {
    let world = world_with("", &[]);
    let servers =
        ["s", "s__x", "s2", "off"].map(|name| entry(name, if name == "off" { &["dead"] } else { &[] }));
    world.configure(format!("[mcp]\nallow = ['mcp__s']\ndeny = ['off']\n{}", servers.concat()));
    let shown = world.bowline(&["mcp", "--json"]).exits(0).lines();
    let first = shown.iter().map(|it| json!([it["tools"][0]["name"], it["tools"][0]["permission"]]));
    let expected =
        json!([["mcp__s__crash", "runs"], ["mcp__s2__crash", "asks"], ["mcp__s_x__crash", "asks"]]);
    assert_eq!(json!(first.collect::<Vec<_>>()), expected);
}

#[test]
fn hooks_match_the_tools_and_can_deny_but_not_widen() {
    let world = world_with("allow = ['s__echo']", &[]);
    let group = |matcher: &str, line: &str| json!({"matcher": matcher, "hooks": [{"type": "command", "command": line}]});
    let allow = r#"echo '{"hookSpecificOutput": {"permissionDecision": "allow"}}'"#;
    let groups = [group("mcp__s__ec.*", "echo not today >&2; exit 2"), group("mcp__s__env", allow)];
    world.write("../state/settings.json", json!({"hooks": {"PreToolUse": groups}}).to_string());
    let results = results(&turn(&world, [call("echo"), call("env")], &[]).0);
    assert_has(&results[0], "not today");
    assert_has(&results[1], "nobody is here to approve it");
    assert!(!has_logged(&world, "call"));
}

struct Person(Arc<AtomicUsize>);

#[bowline::async_trait]
impl Approver for Person {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        assert_eq!(request.standing, Some(format!("calls of {}", request.action)));
        [Approval::Granted, Approval::GrantedForSession, Approval::Refused]
            [self.0.fetch_add(1, Ordering::SeqCst)]
    }
}

#[tokio::test]
async fn a_person_can_agree_to_one_tool_for_the_session() {
    let (world, asked) = (world_with("", &[]), Arc::new(AtomicUsize::new(0)));
    let provider = provider([call("echo"), call("echo"), call("echo"), call("env"), done()]);
    let runtime = crate::embedding::builder(&world, &provider).build().await.unwrap();
    let options = SessionOptions::new(world.workspace()).approver(Person(asked.clone()));
    let session = runtime.session(options).await.unwrap();
    session.run(Task::new("Work")).await.unwrap();
    session.close().await;
    assert_eq!((asked.load(Ordering::SeqCst), world.read("server.log").matches("call echo").count()), (3, 3));
    assert!(!has_logged(&world, "call env") && has_logged(&world, "input closed"));
}

#[test]
fn a_tool_is_denied_however_its_server_is_spelt() {
    let world = world_with("", &[]);
    world.configure(format!("[mcp]\nallow = ['my.s']\ndeny = ['My.S__Crash']\n{}", entry("my.s", &[])));
    let shown = world.bowline(&["mcp", "--json"]).exits(0).stdout;
    assert_has(&shown, "mcp__my_s__echo");
    assert_lacks(&shown, "crash");
}
