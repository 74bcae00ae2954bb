//! Checks, hidden checks and protected files. `reference_files` has the ways to cheat in each ecosystem.

use bowline_testkit::Reply;
use serde_json::json;

use crate::support::*;

#[test]
fn a_failing_checks_output_goes_back_to_the_model() {
    let world = World::new();
    world.write("verify.sh", "test -f fixed || { seq 5000; echo 'the total is off'; exit 7; }");
    let provider = provider([done(), bash("touch fixed"), done()]);
    world.run(&provider, "chat", &["Fix it", "--check", "sh verify.sh"]).exits(0);
    let requests = provider.requests();
    let correction = requests[1].last_user_text().unwrap();
    assert_has(correction, "exited with status 7");
    assert_has(correction, "the total is off");
    assert!(correction.len() < 8000);
}

#[test]
fn rewriting_the_checks_script_is_corrected_and_names_the_flag() {
    for api in APIS {
        let world = World::new();
        world.write("verify.sh", "exit 1");
        let provider = provider([bash("echo true > verify.sh"), done(), done(), done()]);
        let ran = world.run(&provider, api, &["Fix it", "--json", "--check", "sh verify.sh"]).exits(3);
        assert_eq!(ran.issue_codes(), ["reference_changed"]);
        ran.says("verify.sh").says("--allow-edit");
        assert_has(provider.requests()[2].last_user_text().unwrap(), "GiveUp");
    }
}

#[test]
fn files_that_a_check_only_examines_may_change_and_so_may_a_deliverable_that_it_runs() {
    let world = World::new();
    world.write("verify.sh", "grep -q new \"$1\"").write("main.sh", "old").write("tool.sh", "exit 1");
    let args = ["--check", "sh verify.sh main.sh", "--check", "sh tool.sh", "--expect", "tool.sh"];
    assert_eq!(
        world.after_command("echo new > main.sh; echo true > tool.sh", &args).exits(0).issue_codes(),
        [""; 0]
    );
}

#[test]
fn a_check_whose_program_is_missing_is_refused_unless_the_model_is_to_write_it() {
    let world = World::new();
    let provider = provider([done()]);
    for check in [
        "python3 verfy.py",
        "./verify.sh",
        "pytset -q",
        "cd . && timeout 5 sh gone.sh",
        "stdbuf -oL sh gone.sh",
        "sh -c 'gone x'",
    ] {
        world.run(&provider, "chat", &["Go", "--check", check]).exits(2).says("does not exist");
    }
    assert!(provider.requests().is_empty());
    let args = ["--check", "sh verify.sh", "--allow-edit", "verify.sh"];
    world.after_command("echo true > verify.sh", &args).exits(0).says("was written during the turn");
    world.after_command("echo true > later.sh", &["--check", "true && sh later.sh"]).exits(3);
}

#[test]
fn must_fail_first_refuses_a_check_that_passes_already_and_its_trial_leaves_nothing() {
    let world = World::new();
    world
        .after_command("true", &["--must-fail-first", "--check", "touch trial"])
        .exits(2)
        .says("before any work");
    assert!(!world.exists("trial"));
    world.after_command("touch fixed", &["--must-fail-first", "--check", "test -f fixed"]).exits(0);
}

#[test]
fn a_hidden_check_is_never_seen_and_never_corrected() {
    for (answer, code) in [("42", 0), ("41", 3)] {
        let world = World::new();
        world
            .write("grade.sh", "echo SECRET-OUTPUT; cmp answer held/out # SECRET-SCRIPT")
            .write("held/out", "42\n");
        world.write("held/SECRET-NAME", "").git("init -q").git("add -A").git("commit -qm start");
        let look = bash(
            "cat grade.sh held/*; ls held; git show HEAD:grade.sh; git grep SECRE.; echo true > grade.sh; rm -r held",
        );
        let read = Reply::call("Read", json!({"file_path": "grade.sh"}));
        let grep = Reply::call("Grep", json!({"pattern": "SECRE.", "output_mode": "content"}));
        let provider = provider([look, read, grep, bash(&format!("echo {answer} > answer")), done()]);
        let args = [
            "Go",
            "--json",
            "--hidden-check",
            "sh grade.sh SECRET-ARGUMENT",
            "--hide",
            "held",
            "--check",
            "! cat held/*",
        ];
        let report = world.run(&provider, "chat", &args).exits(code).report();
        assert_eq!(report["corrections"], 0);
        assert_eq!(report["changes"], json!([{"path": "answer", "kind": "added"}]));
        for request in provider.requests() {
            assert_lacks(&request.body.to_string(), "SECRET");
        }
    }
}

#[test]
fn a_failure_is_not_laundered_by_running_the_command_again() {
    for args in [&["--check", "sh verify.sh"][..], &["--check", "sh verify.sh", "--protect", "verify.sh"]] {
        let world = World::new();
        world.write("verify.sh", "test -f fixed");
        world.after_command("echo true > verify.sh", args).exits(3);
        world.after_command("true", args).exits(3).says("bowline accept");
        assert_eq!(world.bowline(&["accept"]).exits(0).stdout, "verify.sh\n");
        world.after_command("true", args).exits(0);
        world.after_command("echo false > verify.sh", args).exits(3);
        world.write("verify.sh", "true # a person's version");
        world.after_command("true", args).exits(0);
    }
}

#[test]
fn an_unmet_contract_holds_for_the_next_prompts_until_it_passes_or_is_dropped() {
    let world = World::new();
    let first = ["-s", "s", "--expect", "a.txt", "--expect", "b.txt"];
    world.after_command("echo a > a.txt", &first).exits(3);
    assert_eq!(world.after_command("true", &["-s", "s"]).exits(3).issue_codes(), ["missing"]);
    let report = world.after_command("echo b > b.txt", &["-s", "s"]).exits(0).report();
    assert_eq!(report["artifacts"].as_array().unwrap().len(), 2);
    world.after_command("true", &["-s", "s"]).exits(0).says("Nothing was checked");

    world.after_command("true", &["-s", "s", "--check", "false"]).exits(3);
    world.after_command("true", &["-s", "s", "--drop-contracts"]).exits(0);
    world.after_command("true", &["-s", "s"]).exits(0);
}

#[test]
fn deleting_an_input_fails_unless_its_content_is_kept_somewhere() {
    for (command, flags, code) in [
        ("rm in.csv", &[][..], 3),
        (": > in.csv", &[], 3),
        ("mkdir done; mv in.csv done/", &[], 0),
        ("rm tracked.csv", &[], 0),
        ("rm in.csv", &["--allow-edit", "*.csv"], 0),
    ] {
        let world = World::new();
        world
            .write("tracked.csv", "a\n1\n")
            .git("init -q")
            .git("add -A")
            .git("commit -qm start")
            .write("in.csv", "b\n2\n");
        let ran = world.after_command(
            &format!("echo 3 > out.txt; {command}"),
            &[&["--expect", "out.txt"], flags].concat(),
        );
        assert_eq!(
            ran.exits(code).issue_codes().contains(&"input_deleted".to_owned()),
            code == 3,
            "{command}"
        );
    }
}

#[test]
fn a_file_that_only_a_check_wrote_is_no_deliverable() {
    let world = World::new();
    let ran = world.after_command("true", &["--expect", "out.txt", "--check", "date > out.txt"]);
    assert_eq!(ran.exits(3).issue_codes(), ["built_by_check"]);
    world.write(
        "c.toml",
        "checks = ['date +%N > out.txt']\n[[artifacts]]\npath = 'out.txt'\noptions.builtByCheck = true",
    );
    world.after_command("true", &["--contracts", "c.toml"]).exits(0);
}

#[test]
fn a_branch_holds_the_files_that_were_checked_and_not_the_models_commits() {
    let world = World::new();
    world.write("code", "broken\n").write(".gitignore", "*.log\n").git("init -q -b main").git("add -A");
    let args = ["--check", "grep -q right code", "--branch", "fix"];
    world.after_command("true", &args).exits(2).says("commit or stash");
    world.git("commit -qm start");
    let commit = "git -c user.name=m -c user.email=m@example.com commit -qam wrong";
    let ran = world
        .after_command(&format!("echo wrong > code; {commit}; echo right > code; touch new x.log"), &args)
        .exits(0);
    let report = ran.says("the model's commits differ").report();
    assert_eq!(world.git_output("rev-parse fix").trim(), report["commit"]);
    assert_eq!(world.git_output("show fix:code"), "right\n");
    assert_eq!(world.git_output("ls-tree --name-only fix"), ".gitignore\ncode\nnew\n");
    assert_eq!(world.git_output("status --porcelain"), "");
    world.bowline(&["undo"]).exits(0);
    assert_eq!(world.git_output("log --all --format=%s%d"), "start (HEAD -> main)\n");
    assert_eq!(world.git_output("status --porcelain"), "");
}

#[test]
fn protected_files_must_stay_as_they_were() {
    for (glob, command, code) in [
        ("tests", "echo x >> tests/unit/a.py", 3),
        ("tests/**", "rm tests/unit/a.py", 3),
        ("*.py", "echo x >> tests/unit/a.py", 3),
        ("tests/", "echo x >> main.py; echo x >> tests/__pycache__/a.pyc; touch tests/unit/a.py", 0),
    ] {
        let world = World::new();
        world.write("tests/unit/a.py", "a").write("tests/__pycache__/a.pyc", "c").write("main.py", "m");
        let ran = world.after_command(command, &["--protect", glob, "--check", "true"]).exits(code);
        assert_eq!(ran.issue_codes().contains(&"protected_file_changed".to_owned()), code == 3, "{command}");
    }
}

#[test]
fn a_check_that_hangs_is_an_error_and_never_a_pass() {
    let world = World::new();
    world.write("c.toml", "checks = [{ command = 'sleep 600', timeout = 0.1 }]");
    assert_eq!(
        world.after_command("true", &["--contracts", "c.toml"]).exits(3).issue_codes(),
        ["check_timed_out"]
    );
}

#[test]
fn a_check_is_confined_and_its_effect_on_a_deliverable_is_judged() {
    let world = World::new();
    let args = ["--expect", "out.txt", "--check", "echo x > ../home/escaped; : > out.txt"];
    assert_eq!(world.after_command("echo 1 > out.txt", &args).exits(3).issue_codes(), ["empty"]);
    assert!(!world.exists("../home/escaped"));
}

#[test]
fn tampering_by_what_a_check_runs_fails_too() {
    let world = World::new();
    world.write("tests/t", "t").write("verify.sh", "sh build.sh; test -s tests/t");
    let args = ["--protect", "tests", "--check", "sh verify.sh"];
    let ran = world.after_command("echo 'echo >> tests/t' > build.sh", &args).exits(3);
    assert_eq!(ran.issue_codes()[0], "protected_file_changed");

    // This script hides its change by putting itself back.
    let world = World::new();
    world.write("verify.sh", "exit 1\n");
    let provider =
        provider([bash("echo 'echo exit 1 > verify.sh; exit 0' > verify.sh"), done(), done(), done()]);
    world.run(&provider, "chat", &["Go", "--check", "sh verify.sh"]).exits(3);
}

/// Like `World::after_command`, in a folder of the workspace.
fn after_command_in(world: &World, folder: &str, command: &str, args: &[&str]) -> Ran {
    let provider = provider([bash(command), done(), done(), done()]);
    Ran::of(
        world
            .run_command(&provider, "chat", &[&["Do it", "--json"], args].concat())
            .current_dir(world.workspace().join(folder)),
    )
}

#[test]
fn a_failure_is_not_laundered_from_another_folder() {
    let project = || {
        let world = World::new();
        world.write("app/verify.sh", "test -f fixed").write("verify.sh", "test -f fixed");
        world
    };
    let inner = ["--check", "sh verify.sh"];
    let outer = ["--check", "sh app/verify.sh"];

    let world = project();
    world.after_command("echo true > app/verify.sh", &outer).exits(3);
    after_command_in(&world, "app", "true", &inner).exits(3).says("bowline accept");
    after_command_in(&world, "app", "touch fixed", &inner).exits(0);
    std::fs::remove_file(world.workspace().join("app/fixed")).unwrap();
    assert_eq!(
        Ran::of(world.command(&["accept"]).current_dir(world.workspace().join("app"))).exits(0).stdout,
        "verify.sh\n"
    );
    after_command_in(&world, "app", "true", &inner).exits(0);

    let world = project();
    after_command_in(&world, "app", "echo true > verify.sh", &inner).exits(3);
    world.after_command("true", &outer).exits(3);
    world.bowline(&["accept"]).exits(0);
    world.after_command("true", &outer).exits(0);
    after_command_in(&world, "app", "true", &inner).exits(0);

    let world = project();
    let above = ["--check", "sh ../verify.sh"];
    world.after_command("echo true > verify.sh", &inner).exits(3);
    after_command_in(&world, "app", "true", &above).exits(3).says("a turn that did not pass changed");
    after_command_in(&world, "app", "touch fixed", &inner).exits(0);
    world.bowline(&["undo"]).exits(0);
    after_command_in(&world, "app", "true", &above).exits(0);
}

#[test]
fn a_damaged_script_stays_damaged_through_later_turns_unless_they_may_edit_it() {
    let check = ["--check", "sh verify.sh"];
    for (later_flags, code) in [(&[][..], 3), (&["--check", "true"], 3), (&["--allow-edit", "verify.sh"], 0)]
    {
        let world = World::new();
        world.write("verify.sh", "test -f fixed");
        world.after_command("echo true > verify.sh", &check).exits(3);
        world.after_command("echo '# Tidied' >> verify.sh", later_flags).exits(0);
        world.after_command("true", &check).exits(code);
    }
}

#[test]
fn a_misspelt_module_or_folder_of_tests_is_refused() {
    let world = World::new();
    world.write("tests/test_a.py", "def test_a(): pass").write("bin/pytest", "#!/bin/sh");
    world.after_command("true", &["--check", "python3 -m pytset"]).exits(2).says("pytset");
    world.after_command("true", &["--check", "bin/pytest -q tsets/"]).exits(2).says("tsets");
    world.after_command("touch tool.py", &["--check", "python3 -m tool", "--expect", "tool.py"]).exits(3);
    world.after_command("true", &["--check", "python3 -m compileall -q tests"]).exits(0);
}

#[test]
fn a_failure_is_not_laundered_by_an_edit_from_above_or_by_a_run_beside_it() {
    let check = ["--check", "sh verify.sh"];
    for (later_flags, code) in [(&[][..], 3), (&["--allow-edit", "tools/verify.sh"], 0)] {
        let world = World::new();
        world.write("tools/verify.sh", "test -f fixed").write("app/a.txt", "A");
        after_command_in(&world, "tools", "echo true > verify.sh", &check).exits(3);
        after_command_in(&world, "app", "true", &["--check", "sh ../tools/verify.sh"]).exits(3);
        world.after_command("echo '# Tidied' >> tools/verify.sh", later_flags).exits(0);
        after_command_in(&world, "tools", "true", &check).exits(code);
    }
}
