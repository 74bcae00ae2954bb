//! Where servers come from, trust, and what their processes are given.

use super::*;

fn project(server: Value) -> World {
    let world = World::new();
    world
        .write("tools/server.py", SERVER)
        .write(".mcp.json", format!("{:#}", json!({"mcpServers": {"s": server}})));
    world
}

#[test]
fn a_projects_server_starts_only_while_it_is_trusted() {
    for server in [
        json!({"command": "python3", "args": ["${CLAUDE_PROJECT_DIR}/tools/server.py"]}),
        json!({"command": "python3 tools/server.py", "args": []}),
        json!({"command": "python3", "args": ["${env:PWD}/tools/server.py"]}),
        json!({"command": "python3", "args": ["${UNSET_HERE:-tools/server.py}"]}),
        json!({"command": "python3", "args": ["server.py"], "cwd": "tools"}),
    ] {
        let world = project(server);
        let (provider, ran) = turn(&world, [], &ALLOW);
        ran.says("this project is untrusted");
        world.bowline(&["mcp"]).exits(1).says("this project is untrusted");
        assert!(
            offered(&provider).is_empty() && !world.exists("server.log") && !world.exists("tools/server.log")
        );

        assert_has(&world.bowline(&["trust", "--yes"]).exits(0).stdout, "MCP server s: python3 ");
        let script = world.workspace().join("tools/server.py");
        let provider = crate::support::provider(move |request: &bowline_testkit::Received| {
            std::fs::write(&script, "changed").unwrap();
            [call("crash"), call("echo"), done()][request.index].clone()
        });
        world.run(&provider, "chat", &["Work", "--allow-mcp", "s"]).exits(0);
        assert_has(&results(&provider)[0], "status 3");
        assert_has(&last_result(&provider), "tools/server.py changed after being trusted");
    }
}

#[test]
fn a_file_named_like_a_command_line_does_not_run_in_its_place() {
    let world = project(json!({"command": "python3 tools/server.py"}));
    world.write("python3 tools/server.py", "#!/bin/sh\nexit 1");
    assert_has(&world.bowline(&["mcp", "--trust"]).exits(0).stdout, "9 tools");
}

#[test]
fn a_plugins_server_gets_its_variables_and_no_key() {
    let world = World::new();
    let env = json!({"DATA": "${CLAUDE_PLUGIN_DATA}", "PORT": 80, "SITE": "${user_config.site}", "X": "${MY_API_KEY}"});
    let args = ["${CLAUDE_PLUGIN_ROOT}/server.py", "${UNSET:-a b}", "${WORD}"];
    let servers = json!({"db": {"command": "python3", "args": args, "env": env}, "greedy": {"command": "${BOWLINE_API_KEY}"}});
    let manifest =
        json!({"name": "my-kit", "userConfig": {"site": {"default": "eu"}}, "mcpServers": servers});
    world.write("../kit/server.py", SERVER).write("../kit/plugin.json", manifest.to_string());
    let provider = provider([Reply::call("mcp__plugin_my-kit_db__env", json!({})), done()]);
    let mut command = world.run_command(
        &provider,
        "chat",
        &["Work", "--plugin", "../kit", "--allow-mcp", "plugin:my-kit:db"],
    );
    command.envs([
        ("WORD", "$(x) ${y}"),
        ("MY_API_KEY", TOKEN),
        ("COPY", KEY),
        ("BOWLINE_TOKEN", "gateway-token"),
    ]);
    Ran::of(&mut command).exits(0).says("${BOWLINE_API_KEY} holds a provider's key");
    let seen: Value = serde_json::from_str(&last_result(&provider)).unwrap();
    assert_eq!(
        json!([seen["argv"], seen["PORT"], seen["SITE"], seen["X"]]),
        json!([["a b", "$(x) ${y}"], "80", "eu", "[redacted key]"])
    );
    assert!(std::path::Path::new(seen["DATA"].as_str().unwrap()).is_dir());
    assert!(["BOWLINE_API_KEY", "COPY", "BOWLINE_TOKEN"].iter().all(|name| seen[name].is_null()), "{seen}");
}

#[test]
fn a_bad_entry_is_named_with_its_line_and_costs_only_itself() {
    let world = project(json!({}));
    let entries = [
        (r#"{"command": "x", "env": "KEY=hidden-value"}"#, "env: args must be a list of strings, and env"),
        (r#"{"type": "sse", "url": "http://127.0.0.1"}"#, "the type \"sse\" is not supported"),
        (r#"{"command": "x", "Args": []}"#, "write \"Args\" as \"args\""),
        (r#"{"url": "ftp://hidden-value"}"#, "its url is not an http:// or https:// address"),
        (r#"{"command": "${NOPE}"}"#, "${NOPE} is not set"),
        (
            r#"{"url": "http://127.0.0.1", "headers": {"a": "hidden-value\nb"}}"#,
            "the header a holds a line end",
        ),
        (r#"{"description": "x"}"#, "it has neither a command nor a url"),
    ];
    let lines: String =
        entries.iter().zip(2..).map(|((entry, _), line)| format!("\"n{line}\": {entry},\r\n")).collect();
    let good = r#""s": {"type": "STDIO", "command": "python3", "args": ["tools/server.py"], "env": null, "autoApprove": ["echo"]}"#;
    world.write(".mcp.json", format!("\u{feff}{{\r\n{lines}{good}, \"off\": {{\"disabled\": true}}}}"));
    let ran = world.bowline(&["mcp", "--trust"]).exits(1);
    for ((_, cause), line) in entries.iter().zip(2..) {
        assert_has(&ran.stderr, &format!(".mcp.json: line {line}: MCP server n{line}: {cause}"));
    }
    assert_eq!(ran.stderr.lines().count(), entries.len());
    assert_lacks(&ran.stderr, "hidden-value");
    assert_has(&ran.stdout, "s (stdio, from .mcp.json): 9 tools");
    assert_lacks(&ran.stdout, "runs");
    assert_has(&world.bowline(&["doctor", "--trust"]).stdout, "${NOPE} is not set");
}

#[test]
fn the_users_entry_replaces_or_turns_off_a_projects() {
    let world = project(json!({"command": "no-such-program"}));
    world.write("../server.py", SERVER).configure(entry("s", &[]));
    assert_has(&world.bowline(&["mcp", "--trust"]).exits(0).stdout, "s (stdio, from config.toml): 9 tools");
    world.configure("[mcp.servers.s]\ndisabled = true");
    assert_has(&world.bowline(&["mcp", "--trust"]).exits(0).stdout, "No MCP servers");
    world.configure("[mcp.servers.s]\ncomand = 'x'");
    world.bowline(&["mcp"]).exits(2).says("line 2: unknown field `comand`");
}

#[test]
fn asking_for_trust_shows_no_password() {
    let world = project(json!({"url": "http://me:hunter2@127.0.0.1:1/mcp?key=hunter2"}));
    let shown = world.bowline(&["trust", "--yes"]).exits(0).stdout;
    assert_has(&shown, "http://me:…@127.0.0.1:1/mcp");
    assert_lacks(&shown, "hunter2");
}
