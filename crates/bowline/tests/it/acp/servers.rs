//! The MCP servers that an editor names.

use bowline_testkit::Reply;
use serde_json::{Value, json};

use super::link::{Raw, prompt, stdio};
use crate::mcp::{SERVER, is_alive, results};
use crate::support::*;

#[tokio::test]
async fn the_editors_servers_run_from_a_sessions_start_or_load_to_its_close() {
    let call = |tool: &str| Reply::call(format!("mcp__My_Tools__{tool}"), json!({}));
    let (world, provider) =
        (World::new(), provider([call("env"), call("spawn"), done(), call("echo"), done()]));
    let (link, _child) = stdio(&world, &provider, &["--allow-mcp", "My Tools"]);
    let mut raw = Raw::initialized(link).await;
    let env = json!([{"name": "GREETING", "value": "${as is}"}]);
    let servers = json!([
        {"name": "My Tools", "command": "python3", "args": ["-c", SERVER], "env": env},
        {"type": "sse", "name": "old", "url": "http://127.0.0.1", "headers": []},
    ]);
    let mut params = json!({"cwd": world.workspace(), "mcpServers": servers});
    params["sessionId"] = raw.result("session/new", params.clone()).await["sessionId"].clone();
    let session = params["sessionId"].as_str().unwrap();
    raw.result("session/prompt", prompt(session, "Work")).await;
    assert_has(&raw.text("agent_message_chunk"), "is not supported; use stdio or http");
    assert_has(&results(&provider)[0], r#""GREETING": "${as is}""#);

    let [server, _]: [Value; 2] = serde_json::from_str(&last_result(&provider)).unwrap();
    assert!(is_alive(&server));
    raw.result("session/close", json!({"sessionId": session})).await;
    wait_until(|| !is_alive(&server));
    raw.result("session/load", params.clone()).await;
    raw.result("session/prompt", prompt(session, "Again")).await;
    assert_eq!(last_result(&provider), r#"["echo", {}]"#);
}
