//! What scripts give `bowline run`, and get back.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::*;

#[test]
fn piped_input_joins_the_prompt_and_a_silent_pipe_does_not_hold_it_up() {
    for input in [Some(&b"error: caf\xE9\r\n"[..]), None] {
        let world = World::new();
        let provider = provider([done()]);
        let mut child =
            world.run_command(&provider, "chat", &["Explain"]).stdin(Stdio::piped()).spawn().unwrap();
        let mut pipe = child.stdin.take();
        if let Some(input) = input {
            pipe.take().unwrap().write_all(input).unwrap();
        }
        let ran = Ran::after(child).exits(0);
        assert_eq!(ran.stderr.contains("standard input has not ended"), input.is_none());
        let expected =
            if input.is_some() { r"Explain\n\n<stdin>\nerror: café\n</stdin>" } else { "\"Explain\"" };
        assert_has(&provider.requests()[0].body.to_string(), expected);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_slow_commands_log_is_waited_for_and_may_hold_nul_bytes() {
    let mut build = Command::new("sh");
    let mut build =
        build.args(["-c", r"sleep 5; printf 'one\0\0\0two'"]).stdout(Stdio::piped()).spawn().unwrap();
    let provider = provider([done()]);
    let world = World::new();
    Ran::of(world.run_command(&provider, "chat", &["Explain"]).stdin(build.stdout.take().unwrap())).exits(0);
    build.wait().unwrap();
    assert_has(provider.requests()[0].last_user_text().unwrap(), "<stdin>\none\ntwo\n</stdin>");
}

#[test]
fn any_text_is_a_prompt_but_a_mistyped_flag_is_not() {
    let world = World::new();
    for prompt in [
        "- one\n- two",
        "--help is broken",
        "---\ntitle: a",
        "-5",
        "-v prints x=1",
        "/etc/hosts is odd",
        "help",
    ] {
        let ran = world.run(&provider([done()]), "chat", &[prompt, "--json"]).exits(0);
        assert_eq!(ran.events("turn_started")[0]["prompt"], prompt);
    }
    world.run(&provider([done()]), "chat", &["--jsno"]).exits(2);
    world.run(&provider([done()]), "chat", &["Work", "--check=test -d ."]).exits(0);
}

#[test]
fn json_names_the_session_first_and_reports_bad_usage() {
    let world = World::new();
    let ran = world.run(&provider([done()]), "chat", &["Work", "--json"]).exits(0);
    assert_eq!(ran.lines()[0]["session"], ran.report()["session"]);
    for (flags, cause) in [
        (&["--no-such-flag"][..], "--no-such-flag"),
        (&["--expect", "../a"], "../a"),
        (&["--expect", "a.md", "--permissions", "read-only"], "read-only"),
    ] {
        let ran = world.run(&provider([done()]), "chat", &[&["Work", "--json"], flags].concat()).exits(2);
        assert_has(ran.events("error")[0]["message"].as_str().unwrap(), cause);
    }
}

#[test]
fn a_session_remembers_that_its_folder_moved() {
    let world = World::new();
    world.write("old/a", "");
    let run = |folder: &str, args: &[&str]| {
        let provider = provider([done()]);
        Ran::of(world.run_command(&provider, "chat", args).current_dir(world.workspace().join(folder)))
    };
    run("old", &["One", "-s", "s"]).exits(0);
    std::fs::rename(world.workspace().join("old"), world.workspace().join("new")).unwrap();
    run("new", &["Two", "-s", "s"]).exits(0);
    world.write("old/a", "");
    run("new", &["Three", "--continue"]).exits(0);
    run("old", &["Four", "-s", "s"]).exits(2).says("/new");
}

#[test]
fn a_name_that_looks_the_same_is_found_by_tools_and_contracts() {
    let world = World::new();
    world.write("Re\u{301}sume\u{301}s/9.41\u{202F}AM.md", "old\n");
    let typed = "Résumés/9.41 AM.md";
    let provider = provider([read(typed), write(typed, "new\n"), done()]);
    world.run(&provider, "chat", &["Work", "--expect", typed]).exits(0);
    assert_eq!(world.read("Re\u{301}sume\u{301}s/9.41\u{202F}AM.md"), "new\n");
    assert!(!world.exists("Résumés"));
}
