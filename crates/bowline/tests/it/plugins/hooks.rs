use std::io::{BufRead, BufReader, Read, Write};

use bowline_testkit::Reply;

use super::*;

#[test]
fn each_event_gets_its_fields() {
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse Write",
        "PostToolUse Bash",
        "PostToolUseFailure",
        "Stop",
        "SessionEnd",
    ];
    let save =
        |event: &str| with(command(&format!("cat > {}", event.split(' ').next().unwrap())), "timeout", 60);
    let world = hooked(&events.map(|event| (event, save(event))));
    work(&world, [write("a.txt", "x"), bash("echo out"), bash("exit 3"), done()], &[]).0.exits(0);
    let field = |event, pointer| json_in(&world, event).pointer(pointer).cloned().unwrap();
    assert_eq!(field("SessionStart", "/source"), "startup");
    assert_eq!(field("UserPromptSubmit", "/prompt"), "Work");
    assert_eq!(field("UserPromptSubmit", "/cwd"), json!(world.workspace()));
    assert_eq!(field("PreToolUse", "/tool_input/file_path"), json!(world.workspace().join("a.txt")));
    assert_eq!(field("PostToolUse", "/tool_response/stdout"), "out\n");
    assert_eq!(field("PostToolUseFailure", "/error"), "Exit status 3");
    assert_eq!(field("Stop", "/last_assistant_message"), "Done.");
    assert_eq!(field("SessionEnd", "/hook_event_name"), "SessionEnd");
    let transcript = field("Stop", "/transcript_path");
    assert!(!std::path::Path::new(transcript.as_str().unwrap()).exists());
}

#[test]
fn matchers_and_rules_choose_the_calls() {
    let above_the_workspace = format!("Write({}/)", std::env::temp_dir().file_name().unwrap().display());
    let cases = [
        ("PreToolUse", None, 5),
        ("PreToolUse *", None, 5),
        ("PreToolUse Write, Edit", None, 2),
        ("PreToolUse Writ", None, 0),
        ("PreToolUse rit.", None, 2),
        ("PreToolUse ^(?!Write)", None, 3),
        ("PreToolUse", Some("Bash(git push:*)"), 2),
        ("PreToolUse", Some("Bash(git * origin)"), 1),
        ("PreToolUse", Some("Bash(git\u{a0}push  *)"), 2),
        ("PreToolUse", Some("Edit(*.rs)"), 1),
        ("PreToolUse", Some("Write(/src/**)"), 1),
        ("PreToolUse", Some("Write(src/)"), 1),
        ("PreToolUse", Some(&above_the_workspace), 0),
        ("PreToolUse", Some("Write"), 2),
        ("Stop ignored", None, 1),
        ("Stop", Some("Bash"), 0),
    ];
    let handlers = cases.iter().enumerate().map(|(index, (event, rule, _))| {
        (*event, with(command(&format!("echo {index} >> hits")), "if", *rule))
    });
    let world = hooked(&handlers.collect::<Vec<_>>());
    let commands =
        ["false && A=1 git  push origin", "echo 'a; git push' && git pushy", "echo \"$(false && git push)\""];
    let calls = [write("src/a.rs", "x"), write("b.md", "x")].into_iter().chain(commands.map(bash));
    work(&world, calls.chain([done()]).collect::<Vec<_>>(), &[]).0.exits(0);
    for (index, case) in cases.iter().enumerate() {
        assert_eq!(
            world.read("hits").lines().filter(|line| *line == index.to_string()).count(),
            case.2,
            "{case:?}"
        );
    }
}

#[test]
fn each_way_to_deny_a_call_tells_the_model_why() {
    let allow_and_exit_2 =
        r#"echo '{"hookSpecificOutput": {"permissionDecision": "allow"}}'; echo the-reason >&2; exit 2"#;
    for handler in [
        command("echo the-reason >&2; exit 2"),
        command(allow_and_exit_2),
        command(r#"echo '{"decision": "block", "reason": "the-reason"}'; exit 1"#),
        specific(json!({"permissionDecision": "deny", "permissionDecisionReason": "the-reason"})),
        specific(json!({"permissionDecision": "ask", "permissionDecisionReason": "the-reason"})),
        answers(json!({"hookSpecificOutput": {"permissionDecision": "deny"}, "systemMessage": "the-reason"})),
    ] {
        let world = hooked(&[("PreToolUse", handler)]);
        let (_, model) = work(&world, [write("a", "x"), done()], &[]);
        assert_has(&last_result(&model), "the-reason");
        assert!(!world.exists("a"));
    }
}

#[test]
fn a_prompt_or_a_request_can_be_blocked() {
    for (event, handler) in [
        ("UserPromptSubmit", command("echo not-today >&2; exit 2")),
        ("PreModelRequest", answers(json!({"decision": "block", "reason": "not-today"}))),
        ("SessionStart", answers(json!({"continue": false, "stopReason": "not-today"}))),
    ] {
        let (ran, model) = work(&hooked(&[(event, handler)]), [done()], &[]);
        ran.exits(4).says("not-today");
        assert!(model.requests().is_empty());
    }
}

#[test]
fn text_goes_to_the_model_or_to_the_person_and_never_to_both() {
    let world = hooked(&[
        ("SessionStart", command("echo '{ for-model-1'")),
        ("SessionStart", command("echo for-person-1 >&2; exit 2")),
        ("UserPromptSubmit", answers(json!({"systemMessage": "for-person-2"}))),
        ("PreToolUse", command("echo for-nobody")),
        ("PostToolUse", command("echo for-model-2 >&2; exit 2")),
    ]);
    let (ran, model) = work(&world, [write("a", "x"), done()], &[]);
    let (stderr, request) = (ran.exits(0).stderr, model.requests()[1].body.to_string());
    for (text, audience) in [(&stderr, "for-person"), (&request, "for-model")] {
        assert_eq!((text.matches(audience).count(), text.matches("for-").count()), (2, 2), "{text}");
    }
}

#[test]
fn input_and_output_can_be_replaced() {
    let world = hooked(&[
        ("PreToolUse", specific(json!({"updatedInput": {"file_path": "b", "content": "new"}}))),
        ("PostToolUse", specific(json!({"updatedToolOutput": "redacted"}))),
    ]);
    let (_, model) = work(&world, [write("a", "x"), done()], &[]);
    assert_eq!(
        (world.exists("a"), world.read("b"), last_result(&model)),
        (false, "new".into(), "redacted".into())
    );
}

#[test]
fn a_hook_answers_routine_questions_only() {
    for (event, fields) in [
        ("PreToolUse", json!({"permissionDecision": "allow"})),
        ("PermissionRequest", json!({"decision": {"behavior": "allow"}})),
    ] {
        let world = hooked(&[(event, specific(fields))]);
        let calls =
            [write("a", "x"), bash("touch b"), write(".claude/c", "x"), write("../home/d", "x"), done()];
        work(&world, calls, &["--permissions", "ask"]).0.exits(0);
        work(&world, [bash("touch e"), done()], &["--permissions", "ask", "--sandbox", "external"])
            .0
            .exits(0);
        let made = ["a", "b", ".claude/c", "../home/d", "e"].map(|path| world.exists(path));
        assert_eq!(made, [true, true, false, false, false], "{event}");
    }
}

#[test]
fn a_stop_hook_reads_the_transcript_and_sends_the_model_on() {
    let judge = r#"grep '"role":"assistant"' seen | tail -n 1 | grep -q FINISHED || { echo keep-going >&2; exit 2; }"#;
    let world = hooked(&[("Stop", command(&format!("{COPY_TRANSCRIPT}; {judge}")))]);
    let (ran, model) = work(&world, [write("a", "x"), done(), Reply::text("FINISHED")], &["--session", "s"]);
    ran.exits(0);
    assert!(model.requests()[2].contains("keep-going"));
    work(&world, [Reply::text("FINISHED")], &["--session", "s"]).0.exits(0);
    let lines: Vec<Value> =
        world.read("seen").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kinds: Vec<_> =
        lines.iter().map(|line| line["message"]["content"][0]["type"].as_str().unwrap_or("prompt")).collect();
    assert_eq!(kinds, ["prompt", "tool_use", "tool_result", "text", "text", "prompt", "text"]);
}

#[test]
fn the_shell_gets_exports_and_programs_and_hooks_get_no_keys() {
    let exports =
        r#"env > hook.env; echo 'export GREETING="two words" PATH="$PATH:/added"' >> "$CLAUDE_ENV_FILE""#;
    let world = hooked(&[("SessionStart", command(exports))]);
    script(&world, &format!("{MINE}/bin/greet"), "#!/bin/sh\necho \"$GREETING ${PATH##*:}\"\n");
    let manifest = json!({"name": "mine", "userConfig": {"tone": {"default": "dry"}}});
    world.write(&format!("{MINE}/plugin.json"), manifest.to_string());
    let read = Reply::call("Read", json!({"file_path": format!("{MINE}/plugin.json")}));
    let (_, model) = work(&world, [bash("greet"), read, done()], &[]);
    assert_eq!(model.requests()[1].last_result().unwrap().text, "two words /added\n");
    assert_has(&last_result(&model), "userConfig");
    assert_has(&world.read("hook.env"), "CLAUDE_PLUGIN_OPTION_TONE=dry");
    assert_lacks(&world.read("hook.env"), KEY);
    assert!(world.exists("../state/plugin-data/mine"));
}

#[test]
fn scripts_run_however_they_are_quoted_and_saved() {
    let (world, root) = (World::new(), "../it's $(touch bad) here");
    let direct = |name: &str, word: &str| {
        with(command(&format!("${{CLAUDE_PLUGIN_ROOT}}/{name}")), "args", json!([word]))
    };
    let handlers = [
        command("${CLAUDE_PLUGIN_ROOT}/bare a"),
        with(command("'${CLAUDE_PLUGIN_ROOT}/bare' b"), "type", " Command "),
        with(command("\"${CLAUDE_PLUGIN_ROOT}/bare\" c"), "shell", "SH"),
        direct("bare", "d; $HOME"),
        command("${CLAUDE_PLUGIN_ROOT}/crlf.sh e"),
        command("bash \"$CLAUDE_PLUGIN_ROOT\"/crlf.sh f"),
        direct("crlf.py", "g"),
    ];
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    world.write(&format!("{root}/hooks/hooks.json"), windows(&hook_file(&handlers.map(|it| ("Stop", it)))));
    world.write(
        &format!("{root}/.claude-plugin/plugin.json"),
        windows("{\n\"name\": \"odd\", \"hooks\": \".\\\\hooks\\\\hooks.json\"\n}\n"),
    );
    script(&world, &format!("{root}/bare"), "echo \"$1\" >> ran\n");
    world.write(&format!("{root}/crlf.sh"), windows("#!/bin/sh\nif true; then\necho \"$1\" >> ran\nfi\n"));
    world.write(
        &format!("{root}/crlf.py"),
        windows("#!/usr/bin/env python3\nimport sys\nopen('ran', 'a').write(sys.argv[1] + '\\n')\n"),
    );
    let ran = work(&world, [done()], &["--plugin", root]).0.exits(0);
    let mut lines: Vec<_> = world.read("ran").lines().map(String::from).collect();
    lines.sort();
    assert_eq!(lines, ["a", "b", "c", "d; $HOME", "e", "f", "g"], "{}", ran.stderr);
    assert!(!world.exists("bad"));
}

/// Answers one request, and gives back its text.
fn serve_once(status: &'static str, body: String) -> (Value, std::thread::JoinHandle<String>) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let handler = json!({"type": "http", "url": format!("http://{}/hook", listener.local_addr().unwrap())});
    let server = std::thread::spawn(move || {
        let (mut stream, mut request) = (BufReader::new(listener.accept().unwrap().0), String::new());
        while !request.ends_with("\r\n\r\n") {
            assert_ne!(stream.read_line(&mut request).unwrap(), 0);
        }
        let length =
            request.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
        stream.by_ref().take(length).read_to_string(&mut request).unwrap();
        _ = write!(stream.get_mut(), "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        request
    });
    (handler, server)
}

#[test]
fn an_http_hook_is_posted_the_event_and_only_the_variables_that_it_names() {
    let (handler, server) =
        serve_once("200 OK", json!({"decision": "block", "reason": "server-says-no"}).to_string());
    let handler = with(handler, "headers", json!({"x-seen": "[${HOME}][$PATH][$BOWLINE_API_KEY]"}));
    let world =
        hooked(&[("UserPromptSubmit", with(handler, "allowedEnvVars", json!(["HOME", "BOWLINE_API_KEY"])))]);
    work(&world, [done()], &[]).0.exits(4).says("server-says-no");
    let request = server.join().unwrap();
    assert_has(&request, &format!("x-seen: [{}][][]", world.home().display()));
    assert_has(&request, r#""prompt":"Work""#);
}

#[test]
fn a_failing_or_flooding_server_is_reported() {
    for (status, body, report) in
        [("503 Busy", String::new(), "503"), ("200 OK", "x".repeat(2 << 20), "larger than")]
    {
        let world = hooked(&[("UserPromptSubmit", serve_once(status, body).0)]);
        work(&world, [done()], &[]).0.exits(0).says(report);
    }
}

#[test]
fn a_guard_holds_in_any_letter_case() {
    let world = World::new();
    let settings = hook_file(&[("PreToolUse write", command("exit 2"))]).replacen("hooks", "Hooks", 1);
    world.write(".claude/settings.json", settings);
    work(&world, [write("a.txt", "a"), done()], &["--trust"]).0.exits(0);
    assert!(!world.exists("a.txt"));
}
