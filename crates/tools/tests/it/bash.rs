//! The Bash tool's behaviour that is the same with and without the sandbox.

use std::time::Duration;

use bowline_core::{CancellationToken, Permission, ShellCommand, ShellExit, ToolError};
use bowline_tools::Mode;
use serde_json::json;

use crate::session::Session;

fn sessions() -> Vec<Session> {
    let mut sessions = vec![Session::with(|options, _| options.mode = Mode::Full)];
    if cfg!(target_os = "linux") {
        sessions.push(Session::new());
    }
    sessions
}

fn failed(text: &str) -> Result<String, ToolError> {
    Err(ToolError::Failed(text.into()))
}

#[tokio::test]
async fn reports_output_and_status() {
    for session in sessions() {
        assert_eq!(session.ok("echo a; echo b >/dev/stderr; cat; printf 'c\\377'").await, "a\nb\ncÿ");
        assert_eq!(session.ok("yes | head -1").await, "y\n");
        assert_eq!(session.run("printf no; exit 3").await, failed("no\nExit status 3"));
        assert_eq!(session.run("kill -TERM $$").await, failed("Killed by signal 15"));
        assert_eq!(
            session.run("echo FileNotFoundError; false").await,
            failed("FileNotFoundError\nExit status 1")
        );
    }
}

#[tokio::test]
async fn keeps_the_head_and_tail_of_long_output() {
    for session in sessions() {
        let text = session.ok("echo first; head -c 5000000 /dev/zero | tr '\\0' x; echo last").await;
        assert!(text.starts_with("first\n") && text.ends_with("xlast\n"));
        assert!(text.contains(&format!("{} bytes of output left out", 5_000_011 - (1 << 20))));
        assert!(text.len() < (1 << 20) + 100);
        let endless = session.call(json!({"command": "yes", "timeout": "200"})).await.unwrap_err();
        assert!(endless.to_string().contains("Timed out after 200 ms"));
    }
}

#[tokio::test]
async fn bad_input_is_explained() {
    let session = &sessions()[0];
    for (input, cause) in [
        (json!([]), "`command`"),
        (json!({"command": " "}), "`command`"),
        (json!({"command": "a\0b"}), "NUL"),
        (json!({"command": "true", "timeout": "soon"}), "`timeout`"),
        (json!({"command": "true", "timeout": -1}), "`timeout`"),
        (json!({"command": "#".repeat(200_000)}), "127 KiB"),
    ] {
        assert!(session.call(input).await.unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[tokio::test]
async fn a_check_gets_its_input_and_variables() {
    for session in sessions() {
        for (script, expected) in [("echo $GIVEN $(wc -c)", "yes 300000\n"), ("echo unread", "unread\n")] {
            let mut command = ShellCommand::new(script, Duration::from_secs(60));
            command.stdin = vec![b'x'; 300_000];
            command.env = vec![("GIVEN".into(), "yes".into())];
            let output = session.toolbox.shell.run(command, &CancellationToken::new()).await.unwrap();
            assert_eq!((output.exit, &*output.text), (ShellExit::Code(0), expected));
        }
    }
}

#[tokio::test]
async fn ask_mode_runs_only_approved_commands() {
    let session = Session::with(|options, _| options.mode = Mode::Ask);
    let input = json!({"command": "touch made"});
    assert!(matches!(session.bash().permission(&input, &session.context()).await, Permission::Ask(_)));
    session.denied("touch made", "--permissions").await;
    assert!(!session.path("made").exists());
    let approved = session.context().with_approval();
    session.bash().call(input, &approved).await.unwrap();
    assert!(session.path("made").exists());
    let outside = session.bash().call(json!({"command": "touch ../other/made"}), &approved).await;
    assert_eq!(outside.is_err(), cfg!(target_os = "linux"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn nothing_outlives_a_call_however_it_ends() {
    use crate::session::{LEAVE_HOLDER, eventually, is_unlocked};
    for ending in ["exit", "cancel", "drop"] {
        for session in sessions() {
            let script = format!("{LEAVE_HOLDER}; {}", if ending == "exit" { "true" } else { "wait" });
            let context = session.context();
            let mut call = session.bash().call(json!({ "command": script }), &context);
            if ending != "exit" {
                tokio::select! {
                    result = &mut call => panic!("ended early: {result:?}"),
                    () = eventually("the start", || session.path("ready").exists()) => {}
                }
                assert!(!is_unlocked(&session.path("held")));
                context.cancel().cancel();
            }
            match ending {
                "drop" => drop(call),
                _ => assert_eq!(call.await.is_ok(), ending == "exit"),
            }
            assert!(is_unlocked(&session.path("held")), "{ending} in {}", session.policy.mode());
        }
    }
}
