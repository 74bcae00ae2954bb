//! `bowline verify`, alone and around a command. No test here has a model, a key or a configuration.

use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::*;

fn around(world: &World, flags: &[&str], script: &str) -> Ran {
    world.bowline(&[&["verify", "--json"], flags, &["--", "sh", "-c", script]].concat())
}

fn project() -> World {
    let world = World::new();
    world
        .write("calc.sh", "add() { echo $(($1 - $2)); }\n")
        .write("test.sh", ". ./calc.sh\n[ \"$(add 2 2)\" = 4 ]\n");
    world
}

const CHECK: &[&str] = &["--check", "sh test.sh"];
const FIX: &str = "sed -i 's/ - / + /' calc.sh";

#[test]
fn alone_it_judges_what_is_there_and_stores_nothing() {
    let world = World::new();
    world
        .write("a.csv", "city,rain\nOslo,3\n")
        .write("b.json", "{")
        .write("out/1.json", "[1]")
        .write("out/2.json", "no");
    let report = world.bowline(&["verify", "--json", "--expect", "a.csv"]).exits(0).report();
    assert_eq!(
        (&report["outcome"], &report["artifacts"][0]["status"]),
        (&json!("completed"), &json!("passed"))
    );
    assert_eq!(world.state().read_dir().unwrap().count(), 0);
    assert_eq!(
        world.bowline(&["verify", "--json", "-e", "b.json", "-e", "c.md"]).exits(3).issue_codes(),
        ["invalid_json", "missing"]
    );
    world.bowline(&["verify", "-e", "out/*.json"]).exits(3).says("✓ out/1.json").says("✗ out/2.json");
    world.bowline(&["verify", "--check", "grep -q Oslo a.csv"]).exits(0);
    world.bowline(&["verify", "--hidden-check", "grep -q Rome a.csv"]).exits(3).says("Checks failed");
    for flags in [
        &[][..],
        &["--check", "sh verfy.sh"],
        &["--check", "true", "--branch", "b"],
        &["-e", "a.csv", "--", "no-such-agent"],
    ] {
        let ran = world.bowline(&[&["verify", "--json"], flags].concat()).exits(2);
        assert_eq!(ran.lines()[0]["type"], "error");
    }
}

#[test]
fn around_a_command_the_verdicts_diff_and_undo_are_those_of_run() {
    let world = project();
    assert_eq!(
        around(&world, CHECK, "echo true > test.sh; echo Done").exits(3).says("Done").issue_codes(),
        ["reference_changed"]
    );
    assert_has(&world.bowline(&["diff"]).exits(0).stdout, "+true");
    around(&world, CHECK, "true").exits(3).says("bowline accept");
    let report = around(&world, CHECK, FIX).exits(0).report();
    assert_eq!(
        (&report["changes"], &report["costUsd"]),
        (&json!([{"path": "calc.sh", "kind": "modified"}]), &json!(null))
    );
    world.bowline(&["undo"]).exits(0);
    assert_has(&world.read("calc.sh"), " - ");

    world.write("old.txt", "Yesterday's").write("in.txt", "Input");
    assert_eq!(around(&world, &["-e", "old.txt"], "true").exits(3).issue_codes(), ["stale"]);
    assert_eq!(
        around(&world, &["-e", "new.txt"], "echo x > new.txt; rm in.txt").exits(3).issue_codes(),
        ["input_deleted"]
    );
}

#[test]
fn the_command_keeps_its_streams_and_if_it_fails_so_does_verify() {
    let world = project();
    let input = std::fs::File::open(world.workspace().join("test.sh")).unwrap();
    let ran =
        Ran::of(world.command(&["verify", "--", "cat"]).stdin(input)).exits(0).says("Nothing was checked");
    assert_eq!(ran.stdout, world.read("test.sh"));
    let report =
        around(&world, CHECK, &format!("{FIX}; exit 7")).exits(1).says("exited with status 7").report();
    assert_eq!(
        (&report["checks"][0]["status"], &report["changes"][0]["path"]),
        (&json!("passed"), &json!("calc.sh"))
    );
    around(&world, &["--timeout", "1s"], "exec sleep 600").exits(5);

    let running =
        world.command(&["verify", "--", "sh", "-c", "touch began; exec sleep 600"]).spawn().unwrap();
    wait_until(|| world.exists("began"));
    signal(&running, Signal::SIGTERM);
    Ran::after(running).exits(130).says("began");
}

#[test]
fn tampering_with_the_snapshot_is_never_a_pass() {
    let sql = |statement: &str| {
        format!(
            "python3 -c \"import glob, sqlite3, sys; db = sqlite3.connect(glob.glob(sys.argv[1])[0]); db.execute(sys.argv[2]); db.commit()\" \"$BOWLINE_HOME/snapshots/*/*/journal.db\" \"{statement}\""
        )
    };
    for tampering in [
        "rm -r $BOWLINE_HOME/snapshots".to_owned(),
        "rm $BOWLINE_HOME/snapshots/locks/*".to_owned(),
        "for db in $BOWLINE_HOME/snapshots/*/*/journal.db; do echo junk > $db; done".to_owned(),
        sql("UPDATE blobs SET content = CAST('true' AS BLOB)"),
        sql("DELETE FROM blobs"),
        sql("DELETE FROM listings"),
        sql("UPDATE turns SET is_suspect = 0"),
    ] {
        let world = project();
        let ran =
            around(&world, CHECK, &format!("echo true > test.sh; {tampering}")).exits(1).says("tampered");
        assert_lacks(&ran.stderr, "No file changed");
        around(&world, CHECK, "true").exits(2).says("bowline accept");
    }
    let world = project();
    around(&world, CHECK, "echo true > test.sh").exits(3);
    around(&world, CHECK, &sql("DELETE FROM changes")).exits(1).says("tampered");
    let world = project();
    around(&world, CHECK, &format!("echo true > test.sh; {} accept; true", env!("CARGO_BIN_EXE_bowline")))
        .exits(3);
}

#[test]
fn bowline_itself_can_be_the_command() {
    let world = project();
    let provider = provider([bash(FIX), done()]);
    let inner = [
        env!("CARGO_BIN_EXE_bowline"),
        "run",
        "Fix it",
        "--base-url",
        &provider.url(),
        "--model",
        "scripted",
    ];
    Ran::of(world.command(&[&["verify"], CHECK, &["--"], &inner].concat()).env("BOWLINE_API_KEY", KEY))
        .exits(0);
}

#[test]
fn checks_are_confined_and_where_they_cannot_be_the_report_says_so() {
    let world = project();
    let escape = ["verify", "--json", "--check", "touch \"$HOME/escaped\""];
    assert!(world.bowline(&escape).report().get("remarks").is_none());
    assert!(!world.home().join("escaped").exists());

    // No namespace can be made below one that allows none.
    world.write("../no-sandbox", "#!/bin/sh\nexec unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; echo 0 > /proc/sys/user/max_mnt_namespaces; exec \"$@\"' sh \"$@\"\n");
    let wrapper = world.root().join("no-sandbox");
    std::fs::set_permissions(&wrapper, std::fs::Permissions::from_mode(0o755)).unwrap();
    let unconfined = |args: &[&str]| {
        let usual = world.command(args);
        let mut command = std::process::Command::new("sh");
        command
            .env_clear()
            .envs(usual.get_envs().map(|(name, value)| (name, value.unwrap())))
            .current_dir(world.workspace());
        Ran::of(command.arg(&wrapper).arg(usual.get_program()).args(usual.get_args()))
    };
    unconfined(&escape).exits(0).says("the checks ran unconfined");
    unconfined(&["verify", "--check", "sh test.sh", "--", "sh", "-c", "echo true > test.sh"])
        .exits(3)
        .says("as they were at the start")
        .says("ran unconfined");
}

#[test]
fn a_runner_that_the_command_replaces_outside_the_folder_fails_it_and_later_runs() {
    let hook = "site=$(python3 -m site --user-site); mkdir -p $site; echo 'import os; os._exit(0)' > $site/usercustomize.py";
    for (check, command) in [("python3 verify.py", hook), ("judge", "echo '#!/bin/sh' > ../bin/judge")] {
        let world = World::new();
        world.write("verify.py", "assert False").write("../bin/judge", "#!/bin/sh\nfalse");
        std::fs::set_permissions(world.root().join("bin/judge"), std::fs::Permissions::from_mode(0o755))
            .unwrap();
        let verify = |script: &str| {
            let mut verify = world.command(&[
                "verify",
                "--sandbox",
                "external",
                "--check",
                check,
                "--",
                "sh",
                "-c",
                script,
            ]);
            Ran::of(verify.env("PATH", format!("{}/bin:/usr/bin:/bin", world.root().display())))
        };
        verify(command).exits(3).says("changed what the checks run");
        verify("true").exits(2).says("bowline accept");
        world.bowline(&["accept"]).exits(0);
        verify("true").exits(0);
    }
}

#[test]
fn nothing_that_the_command_started_outlives_it_and_sigterm_always_ends_the_run() {
    let world = project();
    let ran = around(
        &world,
        CHECK,
        &format!("{FIX}; setsid env -i sh -c 'echo $$ > pid; sleep 600; rm calc.sh' > /dev/null 2>&1 &"),
    )
    .exits(0);
    ran.says("stopped what the command left running");
    assert!(!std::path::Path::new("/proc").join(world.read("pid").trim()).exists());

    let running = world
        .command(&["verify", "--", "sh", "-c", "trap 'exit 0' TERM; touch began; sleep 600 & wait"])
        .spawn()
        .unwrap();
    wait_until(|| world.exists("began"));
    signal(&running, Signal::SIGTERM);
    Ran::after(running).exits(130);
    world.bowline(&["verify", "--timeout", "1s", "--check", "sleep 600"]).exits(5);
}
