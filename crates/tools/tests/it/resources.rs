//! What a session's commands share, and how much they may take. Every server is the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::num::NonZeroU64;
use std::time::Duration;

use crate::session::{Session, eventually, put};

#[tokio::test]
async fn a_sessions_commands_share_a_loopback_that_no_other_session_sees() {
    let (session, other) = (Session::new(), Session::new());
    let server = "python3 -c 'import socket; s = socket.create_server((\"127.0.0.1\", 8123)); \
                  open(\"ready\", \"w\"); s.accept()[0].send(b\"hello\")'";
    let client = async {
        eventually("the server's start", || session.path("ready").exists()).await;
        assert!(other.run("cat < /dev/tcp/127.0.0.1/8123").await.is_err());
        session.ok("cat < /dev/tcp/127.0.0.1/8123").await
    };
    assert_eq!(tokio::join!(session.ok(server), client).1, "hello");
}

/// Answers each request with its first line, and returns its port.
fn echo_server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|it| !it.is_empty())
                .collect();
            write!(stream, "HTTP/1.0 200 OK\r\n\r\n{}", head[0]).unwrap();
        }
    });
    port
}

#[tokio::test]
async fn commands_reach_only_the_allowed_domains() {
    let (allowed, other) = (echo_server(), echo_server());
    let session = Session::with(|options, _| options.allow_domains = vec![format!("localhost:{allowed}")]);
    let get = |port| {
        format!(
            "python3 -c 'import urllib.request as r; print(r.urlopen(\"http://localhost:{port}/a?b\").read().decode())'"
        )
    };
    let tunnel = |port| {
        format!(
            "python3 -c 'import http.client as h, os; c = h.HTTPConnection(os.environ[\"HTTPS_PROXY\"][7:]); \
             c.set_tunnel(\"localhost\", {port}); c.request(\"GET\", \"/a?b\"); print(c.getresponse().read().decode())'"
        )
    };
    // Without `no_proxy`, these go through the proxy like requests for any other host.
    let get = |port| format!("no_proxy= NO_PROXY= {}", get(port));
    for request in [&get as &dyn Fn(u16) -> String, &tunnel] {
        assert_eq!(session.ok(&request(allowed)).await, "GET /a?b HTTP/1.1\n");
        session.denied(&request(other), &format!("--allow-domain localhost:{other}")).await;
    }
    assert!(session.run(&format!(": > /dev/tcp/127.0.0.1/{other}")).await.is_err());
}

#[tokio::test]
async fn a_command_that_passes_a_limit_is_stopped_and_told_which() {
    let session = Session::with(|options, _| {
        options.limits.max_memory_mib = NonZeroU64::new(64);
        options.limits.max_processes = NonZeroU64::new(20);
        options.limits.max_tmp_mib = NonZeroU64::new(4);
    });
    for (command, setting) in [
        ("python3 -c 'import time; held = b\"x\" * (128 << 20); time.sleep(60)'", "max_memory_mib"),
        ("head -c 80M /dev/zero > /dev/shm/large; sleep 60", "max_memory_mib"),
        ("for n in $(seq 30); do sleep 60 & done; wait", "max_processes"),
        ("echo kept > /tmp/small; head -c 8M /dev/zero > /tmp/large", "max_tmp_mib"),
        ("head -c 32M /dev/zero > /tmp/large; sleep 60", "max_tmp_mib"),
    ] {
        let error = session.run(command).await.unwrap_err().to_string();
        assert!(error.contains(setting), "{command}: {error}");
    }
    let reserves_much = "python3 -c 'import mmap, time; m = mmap.mmap(-1, 256 << 20); time.sleep(0.3)'";
    assert_eq!(
        session.ok(&format!("{reserves_much}; ls /tmp/small /tmp/large 2>/dev/null; true")).await,
        "/tmp/small\n"
    );
}

#[tokio::test]
async fn a_protected_path_that_a_person_makes_while_a_command_waits_stays() {
    let stays = async |afterwards: &str| {
        let session = Session::new();
        let command = format!("mkfifo go; read < go; {afterwards}");
        let person = async {
            eventually("the command's start", || session.path("go").exists()).await;
            tokio::time::sleep(Duration::from_millis(1500)).await;
            put(&session.path(".vscode/settings.json"), "{}");
            put(&session.path(".mcp.json"), "{}");
            tokio::time::sleep(Duration::from_millis(1500)).await;
            put(&session.path("go"), "\n");
        };
        let is_allowed = tokio::join!(session.run(&command), person).0.is_ok();
        let are_there = [".vscode/settings.json", ".mcp.json"].map(|name| session.path(name).exists());
        (is_allowed, are_there)
    };
    assert_eq!(
        stays("echo planted > .vscode/tasks.json; echo planted > .mcp.json").await,
        (false, [false; 2])
    );
    // If anything wakes the command just as the paths appear, they are put aside, as they would be for a busy command.
    let kept = (true, [true; 2]);
    assert!(stays("true").await == kept || stays("true").await == kept);
}

#[tokio::test]
async fn settings_that_a_person_saves_beside_a_busy_command_stay_unless_they_can_run_a_program() {
    let session = Session::new();
    let files = [
        (".vscode/settings.json", r#"{"editor.tabSize": 2}"#, true),
        (".cursor/rules/style.mdc", "Prefer short functions.", true),
        (".claude/settings.json", r#"{"apiKeyHelper": "./key.sh"}"#, false),
    ];
    let person = async {
        eventually("the command's start", || session.path("busy").exists()).await;
        for (name, text, _) in files {
            put(&session.path(name), text);
        }
        put(&session.path("go"), "");
    };
    tokio::join!(
        session.denied("until [ -e go ]; do echo $RANDOM > busy; done", ".claude was moved to"),
        person
    );
    for (name, _, stays) in files {
        assert_eq!(session.path(name).exists(), stays, "{name}");
    }
}

#[tokio::test]
async fn output_in_a_legacy_encoding_is_read_as_its_file_would_be() {
    let session = Session::new();
    std::fs::write(session.path("a.txt"), b"\x82\xb1\x82\xf1\x82\xc9\x82\xbf\x82\xcd\n").unwrap();
    assert_eq!(session.ok("cat a.txt").await, "こんにちは\n");
    assert_eq!(session.ok("printf Größe | head -c 5").await, "Grö\u{fffd}");
}

#[tokio::test]
async fn a_private_key_is_known_without_its_heading() {
    let line = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj";
    for (name, command) in [("deploy_key", "grep -r MII ."), ("notes.txt", "sed -n 2p notes.txt")] {
        let session = Session::new();
        let label = "PRIVATE KEY";
        put(&session.path(name), &format!("-----BEGIN {label}-----\n{line}\n-----END {label}-----\n"));
        let mut output = session.ok(command).await;
        session.policy.secrets().redact(&mut output);
        assert!(output.contains(bowline_core::MASK) && !output.contains(line), "{output}");
    }
}
