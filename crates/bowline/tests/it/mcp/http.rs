//! Streamable HTTP.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::*;

pub(super) struct Remote {
    pub port: u16,
    _process: Stopped,
}

impl Remote {
    fn start(world: &World) -> Self {
        Self::running(SERVER, world)
    }

    pub fn running(script: &str, world: &World) -> Self {
        let mut command = Command::new("python3");
        command.args(["-c", script, "http"]).current_dir(world.workspace());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { port: port.parse().unwrap(), _process: Stopped(child) }
    }

    fn entry(&self, path: &str) -> String {
        let url = format!("http://127.0.0.1:{}{path}", self.port);
        format!("[mcp.servers.s]\nurl = '{url}'\nheaders = {{ Authorization = 'Bearer {TOKEN}' }}\n")
    }
}

#[test]
fn answers_come_as_json_or_events_and_the_token_stays_out_of_the_log() {
    for path in ["/json", "/events", "/moved"] {
        let world = World::new();
        let remote = Remote::start(&world);
        world.configure(remote.entry(path));
        let calls = [
            call("echo"),
            call("refuse"),
            Reply::call("Grep", json!({"pattern": "auth", "output_mode": "content"})),
        ];
        let (provider, ran) = turn(&world, calls, &["--allow-mcp", "mcp__s", "--session", "one"]);
        let results = results(&provider);
        assert_eq!((offered(&provider).len(), &*results[0]), (9, r#"["echo", {}]"#), "{}", ran.stderr);
        assert_has(&results[1], "no such row");
        assert_has(&results[2], "authorization [redacted key]");
        assert_lacks(&format!("{:?}{}", world.log("one"), ran.stderr), TOKEN);
        assert!(
            has_logged(&world, &format!("authorization Bearer {TOKEN}")) && has_logged(&world, "deleted s1")
        );
    }
}

#[test]
fn a_refusing_flooding_or_vanished_server_is_reported_without_its_url() {
    let world = World::new();
    let remote = Remote::start(&world);
    world.configure(remote.entry("/events").replace("Authorization", "Other"));
    turn(&world, [], &[]).1.says("put a token in `headers`");

    let (address, with_key) = (remote.entry("/events"), remote.entry("/events?k=hidden-in-url"));
    world.configure(address);
    let results = results(&turn(&world, ["flood", "echo", "crash", "echo"].map(call), &ALLOW).0);
    assert_has(&results[0], "it sent more than 10000 messages");
    assert_has(&results[1], r#"["echo", {}]"#);
    assert_has(&results[2], "The call may have run in part");
    assert_has(&results[3], "MCP server s: ");

    world.configure(with_key);
    let ran = turn(&world, [], &[]).1.says("MCP server s is not available: cannot connect");
    assert_lacks(&ran.stderr, "hidden-in-url");
}
