//! What a turn changed: `diff`, `undo`, `redo`, `--isolate`, kills, and sessions that share a folder.

use std::process::Command;
use std::time::Duration;

use bowline_testkit::{Latch, Received, Reply};
use serde_json::json;

use crate::serve::Server;
use crate::support::*;

const EDITS: &str = "echo new >> text; rm -r folder; chmod +x script; ln -sf script link; mkdir -p a/b; printf '\\0\\1' > 'a/b/ü x'; \
    printf 'no end' > crlf; echo changed > ignored.env";

pub fn project() -> World {
    let world = World::new();
    world
        .write("text", "old\n")
        .write("folder/inner/file", "x")
        .write("script", "true")
        .write("link", "a file");
    world.write("crlf", "a\r\nb\rc\r\n").write("ignored.env", "KEY=1").write(".gitignore", "*.env");
    world
}

/// Every path outside `.git`, with its type, mode, target and hash.
fn tree(world: &World) -> String {
    let script = "find . -name .git -prune -o -printf '%p %y %m %l\n' -type f -exec sha256sum {} + | sort";
    Ran::of(Command::new("sh").args(["-c", script]).current_dir(world.workspace())).exits(0).stdout
}

#[test]
fn a_turn_is_shown_undone_redone_and_given_as_a_patch() {
    let world = project();
    let before = tree(&world);
    let report = world.after_command(EDITS, &[]).exits(0).report();
    assert_eq!(report["changes"][2], json!({"path": "folder/inner/file", "kind": "deleted"}));
    let after = tree(&world);
    let diff = world.bowline(&["diff"]).exits(0).stdout;
    assert_has(&diff, "--- a/text\n+++ b/text\n@@ -1 +1,2 @@\n old\n+new\n");
    assert_has(&diff, "from 644 to 755");
    world.write("../patch", world.bowline(&["diff", "--patch"]).exits(0).stdout);
    for (command, expected) in [("undo", &before), ("undo", &before), ("redo", &after), ("undo", &before)] {
        world.bowline(&[command]).exits(0);
        assert_eq!(&tree(&world), expected, "{command}");
    }
    assert_eq!(&tree(world.git("apply ../patch")), &after);

    let provider = provider([done()]);
    world.run(&provider, "chat", &["Again", "--continue"]).exits(0);
    assert_has(&provider.requests()[0].body.to_string(), "The person undid");
    // The latest turn changed nothing, so no earlier one is undone in its place.
    world.bowline(&["undo"]).exits(0).says("No file to undo");
    assert_eq!(tree(&world), after);
}

#[test]
fn undo_leaves_a_persons_changes_alone_whether_made_during_the_turn_or_after_it() {
    let world = project();
    let latch = Latch::new();
    let provider = provider([bash("echo model | tee text > script"), done().held_by(&latch)]);
    let run = world.run_command(&provider, "chat", &["Go", "--json"]).spawn().unwrap();
    assert!(provider.wait_for_requests(2));
    world.write("during", "person").bowline(&["undo"]).exits(2).says("still running");
    latch.open();
    assert_eq!(Ran::after(run).exits(0).report()["changes"].as_array().unwrap().len(), 2);
    world.write("text", "person").bowline(&["undo"]).exits(1).says("text was changed after the turn");
    assert_eq!(["during", "text", "script"].map(|path| world.read(path)), ["person", "person", "true"]);
}

#[test]
fn a_killed_turn_is_undone_without_what_a_person_wrote_afterwards() {
    let world = project();
    let provider = provider([bash(&format!("{EDITS}; touch ready; sleep 600"))]);
    world.write("later", "person");
    let expected = tree(&world);
    world.write("later", "");
    let mut run = world.run_command(&provider, "chat", &["Go"]).spawn().unwrap();
    wait_until(|| world.exists("ready"));
    std::thread::sleep(Duration::from_millis(300));
    run.kill().unwrap();
    run.wait().unwrap();
    std::thread::sleep(Duration::from_millis(300));
    world.write("later", "person").bowline(&["undo"]).exits(0);
    assert_eq!(tree(&world), expected);
}

#[test]
fn an_undo_that_is_killed_is_finished_by_the_next() {
    let mut random = fastrand::Rng::with_seed(15);
    let world = World::new();
    let mut edits = String::new();
    for number in 0..40 {
        let is_folder = random.bool();
        world.write(&format!("{number}{}", if is_folder { "/inner/file" } else { "" }), number.to_string());
        let edit = [
            "rm -r N",
            "rm -r N; echo new > N",
            "rm -r N; mkdir -p N/x; touch N/x/y",
            "rm -r N; ln -s 0 N",
            "chmod 750 N",
        ];
        edits += &format!("{}\n", random.choice(edit).unwrap().replace('N', &number.to_string()));
    }
    let before = tree(&world);
    world.after_command(&edits, &[]).exits(0);
    let after = tree(&world);
    for (command, expected) in [("undo", &before), ("redo", &after)].repeat(6) {
        let listed = || [std::fs::metadata(world.workspace()).unwrap().modified().unwrap()];
        let untouched = listed();
        let mut killed = world.command(&[command]).spawn().unwrap();
        while listed() == untouched && killed.try_wait().unwrap().is_none() {}
        std::thread::sleep(Duration::from_micros(random.u64(..15_000)));
        killed.kill().unwrap();
        killed.wait().unwrap();
        world.bowline(&[command]).exits(0);
        assert_eq!(&tree(&world), expected);
    }
}

#[test]
fn a_file_too_large_to_record_is_read_only_unless_it_may_be_edited() {
    let world = World::new();
    world.configure("[snapshots]\nmax_file_size = '1 KiB'").write("data/big", "x".repeat(2000));
    world
        .after_command("rm -rf data; mv data gone; echo > data/big", &[])
        .exits(0)
        .says("--allow-edit data/big");
    assert_eq!(world.read("data/big").len(), 2000);
    world.after_command("echo > data/big", &["--allow-edit", "data"]).exits(0).says("cannot be undone");
    world.bowline(&["undo"]).exits(1).says("never recorded");
}

#[test]
fn a_turn_that_cannot_be_recorded_writes_nothing() {
    let world = World::new();
    world.write("text", "old").write("large", vec![7; 3 << 20]);
    let provider = provider([bash("echo new > text")]);
    let bowline = world.run_command(&provider, "chat", &["Go"]);
    // A limit on the size of files has the effect of a full disk.
    let mut limited = Command::new("bash");
    limited
        .args(["-c", r#"trap '' XFSZ; ulimit -f 1024; exec "$@""#, "-"])
        .arg(bowline.get_program())
        .args(bowline.get_args());
    limited
        .env_clear()
        .envs(bowline.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(world.workspace());
    Ran::of(limited.stdin(std::process::Stdio::null())).exits(1).says("could not be recorded");
    assert_eq!(world.read("text"), "old");
}

#[test]
fn snapshots_are_closed_to_tools_and_go_with_their_session() {
    let world = World::new();
    world.write("secret.txt", "PLAIN-WORDS");
    world.after_command("rm secret.txt", &["-s", "s"]).exits(0);
    let provider =
        provider([bash(&format!("grep -rc PLAIN-WORD. {} || echo closed", world.state().display())), done()]);
    world.run(&provider, "chat", &["Look", "-s", "s"]).exits(0);
    assert_has(&last_result(&provider), "closed");
    let search = || Ran::of(Command::new("grep").args(["-rl", "PLAIN-WORDS"]).arg(world.state())).code;
    assert_eq!(search(), Some(0));
    world.bowline(&["sessions", "delete", "s"]).exits(0);
    assert_eq!(search(), Some(1));
}

#[test]
fn an_isolated_turn_reaches_the_workspace_only_if_it_passes_and_nothing_conflicts() {
    let world = project();
    world.write("node_modules/.package-lock.json", "{}").write("node_modules/dep", "installed");
    let before = tree(&world);
    let workspace = world.workspace().display().to_string();
    let work = format!("test $PWD = {workspace} && cat node_modules/dep > {workspace}/text");
    let args = ["--isolate", "-s", "s", "--check", "test -f fixed"];
    world.after_command(&work, &args).exits(3).says("bowline apply");
    assert_eq!(tree(&world), before);
    assert_has(&world.bowline(&["diff"]).exits(0).stdout, "+installed");
    let provider_of_fix = provider([write(&format!("{workspace}/fixed"), "yes"), done()]);
    world.run(&provider_of_fix, "chat", &["Try again", "--isolate", "-s", "s"]).exits(0);
    assert_eq!([world.read("text"), world.read("fixed")], ["installed", "yes"]);
    world.bowline(&["undo"]).exits(0);
    assert_eq!(tree(&world), before);

    let latch = Latch::new();
    let provider = provider([bash("echo model | tee text > other"), done().held_by(&latch)]);
    let run = world.run_command(&provider, "chat", &["Go", "--isolate", "-s", "t"]).spawn().unwrap();
    assert!(provider.wait_for_requests(2));
    world.write("text", "person");
    latch.open();
    Ran::after(run).exits(1).says("the workspace has changed too: text");
    assert!(!world.exists("other"));
    world.bowline(&["apply", "t"]).exits(0).says("text was changed after the turn, and is replaced");
    assert_eq!(world.read("text"), "model\n");
    world.bowline(&["undo", "t"]).exits(0);
    assert_eq!(world.read("text"), "person");
}

#[test]
fn a_session_is_not_credited_with_what_another_wrote_in_their_folder() {
    let world = World::new();
    let script = |request: &Received| match request.texts(bowline_testkit::Role::User).concat() {
        _ if request.step() > 0 => done(),
        prompt if prompt.contains("Sleep") => bash("touch asleep; sleep 1"),
        _ => bash("echo 1 > out.txt"),
    };
    let provider = provider(script);
    let server = Server::start(&world, &provider, &[]);
    let [sleeper, writer] = [0, 1].map(|_| server.session(json!({})));
    let slept = server.submit(&sleeper, json!({"prompt": "Sleep", "expect": ["out.txt"]}));
    wait_until(|| world.exists("asleep"));
    let wrote = server.submit(&writer, json!({"prompt": "Write", "expect": ["out.txt"]}));
    assert_eq!(server.finished(&wrote)["outcome"], "completed");
    let report = server.finished(&slept);
    assert_eq!(report["outcome"], "artifacts_failed");
    assert_eq!(report["changes"], json!([{"path": "asleep", "kind": "added"}]));

    assert_has(
        server.get(&format!("{wrote}/changes")).json(200)["changes"][0]["diff"].as_str().unwrap(),
        "+1",
    );
    assert_eq!(server.post(&format!("{slept}/undo"), json!({})).json(200)["changes"][0]["kind"], "deleted");
    assert_eq!([world.exists("asleep"), world.exists("out.txt")], [false, true]);
    server.post(&format!("{slept}/redo"), json!({})).json(200);
    assert!(world.exists("asleep"));
    let again = |body| server.finished(&server.submit(&sleeper, body))["outcome"].clone();
    assert_eq!(again(json!({"prompt": "Try again"})), "artifacts_failed");
    assert_eq!(again(json!({"prompt": "Never mind", "dropContracts": true})), "completed");
}

#[test]
fn what_a_background_job_writes_is_the_turns() {
    let world = World::new();
    let job =
        Reply::call("Bash", json!({"command": "sleep 0.3; echo 1 > out.txt", "run_in_background": true}));
    world
        .run(&provider([job, done(), done()]), "chat", &["Go", "--expect", "out.txt"])
        .exits(0)
        .says("added    out.txt");
}

#[test]
fn permission_rules_hold_in_a_private_copy() {
    let world = World::new();
    world.write("private/plan.txt", "the plan").write("notes.key", "the key").write("kept.txt", "kept");
    let reads = [
        read("private/plan.txt"),
        read("notes.key"),
        bash("cat private/plan.txt notes.key; echo x > kept.txt"),
    ];
    let provider = provider([&reads[..], &[done()]].concat());
    let rules = ["--deny", "Read(./private/**)", "--deny", "Read(*.key)", "--deny", "Edit(kept.txt)"];
    world.run(&provider, "chat", &[&["Look", "--isolate"], &rules[..]].concat()).exits(0);
    let last = provider.requests().pop().unwrap();
    assert!(!last.contains("the plan") && !last.contains("the key"));
    assert_eq!(world.read("kept.txt"), "kept");
}

#[test]
fn apply_makes_the_folders_that_a_person_has_removed() {
    let world = World::new();
    world.write("d/old", "1");
    world.after_command("echo work > d/new", &["--isolate", "--check", "false", "--session", "s"]).exits(3);
    std::fs::remove_dir_all(world.workspace().join("d")).unwrap();
    world.bowline(&["apply", "s"]).exits(0);
    assert_eq!((&*world.read("d/new"), world.exists("d/old")), ("work\n", false));
}

#[test]
fn an_apply_that_is_killed_can_be_finished_and_undone() {
    let world = World::new();
    for number in 100..500 {
        world.write(&format!("f{number}"), "old");
    }
    let flags = ["--isolate", "--check", "false", "--session", "s"];
    world.after_command("for file in f*; do printf new > $file; done", &flags).exits(3);
    world.write("f100", "mine");
    let before = tree(&world);
    let mut applying = world.command(&["apply", "s"]).spawn().unwrap();
    wait_until(|| world.read("f110") == "new");
    applying.kill().unwrap();
    applying.wait().unwrap();
    // This is refused if the first had finished after all.
    world.bowline(&["apply", "s"]);
    assert_eq!(world.read("f499"), "new");
    world.bowline(&["undo", "s"]).exits(0);
    assert_eq!(tree(&world), before);
}

#[test]
fn a_deliverable_in_a_build_cache_is_brought_over_from_the_copy() {
    let world = World::new();
    world.write("Cargo.toml", "");
    let build = "mkdir -p target/release; touch target/CACHEDIR.TAG; echo built > target/release/app";
    world.after_command(build, &["--isolate", "--expect", "target/release/app"]).exits(0);
    assert_eq!(world.read("target/release/app"), "built\n");
    let flags = ["--isolate", "--expect", "target/release/app", "--check", "false"];
    world.after_command(&build.replace("built", "again"), &flags).exits(3);
    world.bowline(&["apply"]).exits(0);
    assert_eq!(world.read("target/release/app"), "again\n");
}

#[test]
fn a_diff_masks_the_old_and_new_values_in_a_file_of_secrets() {
    let world = World::new();
    world.write(".env", "API_TOKEN=abcdef1234567890abcdef\n");
    world.after_command("cp .env copy.txt; echo API_TOKEN=fedcba0987654321fedcba > .env", &[]).exits(0);
    let diff = world.bowline(&["diff"]).exits(0).stdout;
    assert!(
        diff.contains("API_TOKEN") && !diff.contains("abcdef123") && !diff.contains("fedcba098"),
        "{diff}"
    );
}

#[test]
fn a_script_that_another_session_rewrites_meanwhile_is_no_standard() {
    let world = std::sync::Arc::new(World::new());
    world.write("verify.sh", "false");
    let other = world.clone();
    let provider = provider(move |request: &Received| {
        if request.index == 0 {
            other.after_command("echo true > verify.sh", &[]).exits(0);
        }
        done()
    });
    world.run(&provider, "chat", &["Fix", "--check", "sh verify.sh"]).exits(3).says("verify.sh");
}

#[test]
fn a_chmod_does_not_accept_what_a_failed_turn_left() {
    let world = World::new();
    world.write("verify.sh", "test -e fixed");
    let check = ["--check", "sh verify.sh"];
    world.after_command("echo true > verify.sh", &check).exits(3);
    Command::new("chmod").arg("+x").arg(world.workspace().join("verify.sh")).status().unwrap();
    world.after_command("true", &check).exits(3);
    world.after_command("touch fixed", &check).exits(0).says("a turn that did not pass changed verify.sh");
}

#[test]
fn apply_brings_nothing_over_if_a_persons_file_would_be_lost() {
    let world = World::new();
    world.write("d/old", "1").write("code", "old");
    world.after_command("rm -r d; touch d; echo new > code", &["--isolate", "--check", "false"]).exits(3);
    world.write("d/mine", "mine");
    let before = tree(&world);
    world.bowline(&["apply"]).exits(1);
    assert_eq!(tree(&world), before);
}

#[test]
fn a_check_that_only_another_session_has_mended_is_not_credited() {
    let world = World::new();
    let latch = bowline_testkit::Latch::new();
    let idle = provider([done().held_by(&latch), done(), done()]);
    let run = world.run_command(&idle, "chat", &["Fix it", "--check", "test -f fixed"]).spawn().unwrap();
    assert!(idle.wait_for_requests(1));
    world.after_command("touch fixed", &[]).exits(0);
    latch.open();
    Ran::after(run).exits(3).says("another session changed fixed");
}

#[test]
fn undo_passes_over_a_prompt_that_never_ran() {
    let world = World::new();
    world.write(
        "p/hooks/hooks.json",
        r#"{"hooks": {"UserPromptSubmit": [{"hooks": [{"command": "exit 2"}]}]}}"#,
    );
    world.run(&provider([write("a", "x"), done()]), "chat", &["Work", "-s", "s"]).exits(0);
    world.run(&provider([]), "chat", &["More", "-s", "s", "--plugin", "p"]);
    world.bowline(&["undo"]).exits(0);
    assert!(!world.exists("a"));
}
