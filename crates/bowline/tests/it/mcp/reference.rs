//! The protocol's own reference servers, in real turns. `scripts/clients/mcp.sh` installs them and runs these.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use super::*;

/// Node, and a server's script.
fn installed(server: &str) -> (String, String) {
    let variable = |name| std::env::var(name).expect("run scripts/clients/mcp.sh");
    let modules = variable("BOWLINE_MCP_MODULES");
    (variable("BOWLINE_NODE"), format!("{modules}/@modelcontextprotocol/{server}/dist/index.js"))
}

fn stdio_world(server: &str, argument: &str) -> World {
    let (world, (node, script)) = (World::new(), installed(server));
    let entry = json!({"command": node, "args": [script, argument]});
    world.write(".mcp.json", json!({"mcpServers": {"s": entry}}).to_string());
    world
}

/// Makes each call, and expects its result to hold the text.
fn check(world: &World, cases: &[(&str, Value, &str)]) -> Provider {
    let calls = cases.iter().map(|(tool, input, _)| Reply::call(format!("mcp__s__{tool}"), input.clone()));
    let (provider, ran) = turn(world, calls, &["--trust", "--allow-mcp", "s"]);
    assert_lacks(&ran.stderr, "warning");
    println!("{} tools", offered(&provider).len());
    for ((tool, _, expected), result) in cases.iter().zip(results(&provider)) {
        println!("{tool}: {:?}", result.chars().take(200).collect::<String>());
        assert_has(&result, expected);
    }
    provider
}

fn use_everything(world: &World) {
    let provider = check(
        world,
        &[
            ("echo", json!({"message": "héllo"}), "Echo: héllo"),
            ("get-sum", json!({"a": 2, "b": 40}), "42"),
            ("get-sum", json!({"a": "two"}), "validation error"),
            ("get-tiny-image", json!({}), "[Image, "),
            ("get-structured-content", json!({"location": "Chicago"}), "\"temperature\""),
            ("get-resource-links", json!({"count": 2}), "[Link to demo://"),
            ("get-resource-reference", json!({"resourceType": "Blob"}), "[Resource demo://"),
            ("trigger-long-running-operation", json!({"duration": 1, "steps": 2}), "completed"),
            ("get-env", json!({}), "PATH"),
        ],
    );
    assert_eq!(provider.requests().last().unwrap().images().len(), 1);
    assert_lacks(&last_result(&provider), "BOWLINE_API_KEY");
}

#[test]
#[ignore = "needs the reference servers"]
fn everything_on_stdio() {
    use_everything(&stdio_world("server-everything", "stdio"));
}

#[test]
#[ignore = "needs the reference servers"]
fn everything_over_http() {
    let (world, (node, script)) = (World::new(), installed("server-everything"));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new(node);
    command
        .args([&script, "streamableHttp"])
        .env_clear()
        .env("PATH", "/usr/bin")
        .env("PORT", address.port().to_string());
    let _server = Stopped(command.stdout(Stdio::null()).spawn().unwrap());
    wait_until(|| TcpStream::connect(address).is_ok());
    let entry = json!({"type": "http", "url": format!("http://{address}/mcp")});
    use_everything(world.write(".mcp.json", json!({"mcpServers": {"s": entry}}).to_string()));
}

#[test]
#[ignore = "needs the reference servers"]
fn filesystem() {
    let world = stdio_world("server-filesystem", ".");
    world.write("../home/private.txt", "x");
    let edits = json!([{"oldText": "one", "newText": "two"}]);
    let provider = check(
        &world,
        &[
            ("write_file", json!({"path": "a.txt", "content": "one"}), "a.txt"),
            ("edit_file", json!({"path": "a.txt", "edits": edits}), "+two"),
            ("list_directory", json!({"path": "."}), "[FILE] a.txt"),
            ("read_text_file", json!({"path": "../home/private.txt"}), "Access denied"),
            ("read_text_file", json!({"path": "a.txt"}), "two"),
        ],
    );
    assert_eq!((world.read("a.txt"), last_result(&provider)), ("two".into(), "two".into()));
}
