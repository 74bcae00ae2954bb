//! Allow, ask and deny rules.

use bowline_testkit::Reply;
use serde_json::{Value, json};

use crate::support::*;

fn with_rules(file: &str, permissions: Value) -> World {
    let world = World::new();
    world.write(file, json!({"permissions": permissions}).to_string());
    world
}

#[test]
fn a_denied_path_is_closed_to_every_tool_without_trust() {
    let deny = json!({"deny": ["Read(./secrets/**)", "Read(*.private)", "Edit(/locked/**)"]});
    for file in [".claude/settings.json", ".claude/settings.local.json", "../home/.claude/settings.json"] {
        let world = with_rules(file, deny.clone());
        world.write("secrets/a", "marker-1").write("deep/er/b.private", "marker-2").write("locked/c", "kept");
        world.write("target", "marker-3");
        std::os::unix::fs::symlink("target", world.workspace().join("link.private")).unwrap();
        let script = "cat s*/a deep/er/* target; grep -r marker .; mv deep moved; echo x > locked/c; echo x > secrets/a";
        let calls = read("secrets/a")
            .and_call("Read", json!({"file_path": "link.private"}))
            .and_call("Grep", json!({"pattern": "marker", "output_mode": "content"}))
            .and_call("Edit", json!({"file_path": "locked/c", "old_string": "kept", "new_string": "x"}))
            .and_call("Bash", json!({"command": script}))
            .and_call("Bash", json!({"command": "cat moved/er/* locked/c"}));
        let provider = provider([calls, done()]);
        world.run(&provider, "chat", &["Work"]).exits(0).says("Read(./secrets/**)");
        assert_lacks(&provider.requests()[1].body.to_string(), "marker-");
        assert_has(&last_result(&provider), "kept");
        assert_eq!([world.read("secrets/a"), world.read("locked/c")], ["marker-1", "kept"]);
    }
}

#[test]
fn deny_wins_over_ask_and_allow_in_every_mode() {
    for mode in ["workspace", "full"] {
        let world = with_rules(".claude/settings.json", json!({"ask": ["Bash(touch asked)"]}));
        let calls = bash("true && touch denied")
            .and_call("Bash", json!({"command": "touch asked"}))
            .and_call("Bash", json!({"command": "touch free"}))
            .and_call("Write", json!({"file_path": "written", "content": "x"}));
        let flags =
            ["Work", "--permissions", mode, "--allow", "Bash", "--deny", "Bash(touch d*)", "--deny", "Write"];
        world.run(&provider([calls, done()]), "chat", &flags).exits(0).says("wants a person's approval");
        assert_eq!(
            ["denied", "asked", "free", "written"].map(|name| world.exists(name)),
            [false, false, true, false]
        );
    }
}

#[test]
fn a_subagent_is_under_the_same_rules() {
    let world = World::new();
    let script = [Reply::call("Agent", json!({"prompt": "Do it"})), bash("touch made"), done(), done()];
    world.run(&provider(script), "chat", &["Work", "--deny", "Bash(touch:*)"]).exits(0);
    assert!(!world.exists("made"));
}

#[test]
fn a_projects_allow_needs_trust_and_opens_no_protected_path() {
    for (flags, is_allowed) in [(&[][..], false), (&["--trust"], true)] {
        let world = with_rules(".claude/settings.json", json!({"allow": ["Bash(touch *)", "Edit(./**)"]}));
        let calls = bash("touch one")
            .and_call("Write", json!({"file_path": "two", "content": "x"}))
            .and_call("Bash", json!({"command": "touch three; mkdir four"}))
            .and_call("Write", json!({"file_path": ".mcp.json", "content": "{}"}));
        world
            .run(&provider([calls, done()]), "chat", &[&["Work", "--permissions", "ask"], flags].concat())
            .exits(0);
        let made = ["one", "two", "three", ".mcp.json"].map(|name| world.exists(name));
        assert_eq!(made, [is_allowed, is_allowed, false, false]);
    }
}

#[test]
fn a_deny_that_cannot_be_read_stops_the_run() {
    let world = World::new();
    world.run(&provider([done()]), "chat", &["Work", "--deny", "Read(a"]).exits(2).says("closing bracket");
    world.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(a)",]}}"#);
    world.run(&provider([done()]), "chat", &["Work"]).exits(2).says("settings.json");
}

#[test]
fn a_denied_path_is_closed_in_a_private_copy_too() {
    let world = World::new();
    world.write("secrets/a", "marker-1").write("b.private", "marker-2").write("open", "shown");
    let calls = read("secrets/a").and_call("Bash", json!({"command": "cat secrets/a b.private open"}));
    let provider = provider([calls, done()]);
    world
        .run(
            &provider,
            "chat",
            &["Work", "--isolate", "--deny", "Read(./secrets/**)", "--deny", "Read(*.private)"],
        )
        .exits(0);
    assert_has(&last_result(&provider), "shown");
    assert_lacks(&provider.requests()[1].body.to_string(), "marker-");
}

const DENY: [&str; 5] = ["Work", "--deny", "Read(./secrets/**)", "--deny", "Read(*.private)"];

/// A repository in whose history are denied files: a short one, one with an odd name, and one that is gone.
fn with_denied_history() -> World {
    let world = World::new();
    world.write("secrets/a", "marker-1\nshared line\n").write("secrets/é pin", "qz1\n");
    world.write("old.private", "marker-2\nqz1abc\n").write("code", "shared line\n");
    world.git("init -q").git("add -A").git("commit -qm first");
    world.write("secrets/a", "marker-3\nshared line\n").write("secrets/é pin", "qz2\n");
    world.git("rm -q old.private").git("commit -qam second");
    world
}

#[test]
fn a_denied_files_versions_in_git_are_not_shown() {
    let world = with_denied_history();
    world.write("secrets/a", "marker-4\n").git("stash -q").write("secrets/a", "marker-5\n").git("add -A");
    let commands = [
        "git show HEAD:secrets/a | rev",
        "cd secrets; git cat-file -p 'HEAD~:secrets/é pin'",
        &format!("git cat-file -p {} | rev", world.git_output("rev-parse --short HEAD:secrets/a").trim()),
        "git blame HEAD -- secrets/a | rev",
        "git grep -e mark -e qz HEAD HEAD~; git grep -n -C1 --cached .",
        "git log -p --all; git stash show -p; git diff --cached",
        "git log -p --color --graph --no-prefix --oneline",
        "git show --word-diff",
        "git clone -q . /tmp/copy; cat /tmp/copy/secrets/a; git archive HEAD~ | tar xO old.private",
    ];
    let calls =
        commands.iter().fold(read("code"), |calls, it| calls.and_call("Bash", json!({"command": it})));
    let provider = provider([calls, read("/tmp/copy/secrets/a"), bash("git log -p --format=%s"), done()]);
    world.run(&provider, "chat", &DENY).exits(0).says("versions in git");
    for result in provider.requests().last().unwrap().results() {
        for content in ["marker-", "-rekram", "qz1", "qz2"] {
            assert_lacks(&result.text, content);
        }
    }
    for shown in ["second", "first", "+shared line", "b/secrets/a"] {
        assert_has(&last_result(&provider), shown);
    }
}

#[test]
fn git_works_beside_denied_files_and_leaves_them_as_they_are() {
    let world = with_denied_history();
    // A folder of this size is hidden whole, and not file by file.
    for number in 0..600 {
        world.write(&format!("big.private/deep/{number}"), "x");
    }
    world.git("add -A").git("commit -qm third").git("update-index --skip-worktree big.private/deep/7");
    world.write("secrets/a", "the person's edit").write("secrets/new", "x").write("new [1].private", "x");
    let before = [world.git_output("status --short"), world.git_output("ls-files -t")];
    let script = "set -e; echo 2 > code; git diff --stat; git stash -qu; git stash pop -q; git add -A; \
                  git commit -qm fourth; git reset -q --hard; git clean -fdq; git status --short; echo worked";
    let without_wrapper = "PATH=/usr/bin:/bin; git add -A; git commit -qam fifth";
    let provider = provider([bash(script), bash("git show --stat --format="), done()]);
    world.run(&provider, "chat", &DENY).exits(0);
    assert_has(&provider.requests()[1].last_result().unwrap().text, "deletion(-)\nworked");
    assert_has(&last_result(&provider), "1 file changed");
    assert_eq!([world.git_output("status --short"), world.git_output("ls-files -t")], before);

    let head = world.git_output("rev-parse HEAD");
    world.after_command(without_wrapper, &DENY[1..]).exits(0);
    assert_eq!(world.git_output("rev-parse HEAD"), head);
    assert_eq!(world.read("secrets/a"), "the person's edit");
}

#[test]
fn a_read_only_session_compares_beside_a_denied_file() {
    let world = with_denied_history();
    world.write("code", "changed\n");
    let provider = provider([bash("git diff && git status --short"), done()]);
    world.run(&provider, "chat", &[&DENY[..], &["--permissions", "read-only"]].concat()).exits(0);
    assert!(last_result(&provider).ends_with("+changed\n M code\n"), "{}", last_result(&provider));
}

#[test]
fn a_persons_git_sees_a_denied_file_during_a_command_and_after_a_crash() {
    let world = with_denied_history();
    world.write("secrets/a", "mine");
    let provider = provider([bash("git add -A; touch started; sleep 600")]);
    let mut child = world.run_command(&provider, "chat", &DENY).spawn().unwrap();
    wait_until(|| world.exists("started"));
    world.git("commit -qam mine");
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(world.git_output("show HEAD:secrets/a"), "mine");
    assert_lacks(&world.git_output("ls-files -t"), "S ");
}

#[test]
fn a_staged_change_of_a_denied_file_outlasts_stash_and_reset() {
    let world = with_denied_history();
    world.write("secrets/a", "staged").write("secrets/new", "x").git("add -A").write("secrets/a", "unstaged");
    let state = || ["status --short", "ls-files -t --stage"].map(|args| world.git_output(args));
    let before = state();
    let script =
        "set -e; echo 2 > code; git stash -q; git stash pop -q; cat code; git reset -q --hard; cat code";
    let provider = provider([bash(script), done()]);
    world.run(&provider, "chat", &DENY).exits(0);
    assert_eq!(last_result(&provider), "2\nshared line\n");
    assert_eq!(state(), before);
}

#[test]
fn a_commit_that_is_stopped_leaves_no_lock_and_no_mark() {
    let script = "git -c 'core.editor=touch started; sleep 600; :' commit -a";
    let script = format!("unset GIT_EDITOR; {script}; echo ended");
    for flags in [&["Work"][..], &DENY, &["Work", "--permissions", "full"]] {
        for timeout in [2_000, 600_000] {
            let world = with_denied_history();
            world.write("code", "2");
            let provider =
                provider([Reply::call("Bash", json!({"command": script, "timeout": timeout})), done()]);
            let child = world.run_command(&provider, "chat", flags).spawn().unwrap();
            wait_until(|| world.exists("started"));
            if timeout == 600_000 {
                signal(&child, nix::sys::signal::Signal::SIGINT);
            }
            Ran::after(child);
            assert!(!world.exists(".git/index.lock"), "{flags:?} {timeout}");
            assert_eq!(world.git_output("status --short -uno"), " M code\n");
            assert_lacks(&world.git_output("ls-files -t"), "S ");
        }
    }
}
