//! What a turn did to a git repository, and undoing it.

use bowline_testkit::Received;

use crate::support::*;
use crate::undo::project;

#[test]
fn undo_restores_refs_the_stash_and_the_index_and_keeps_every_object() {
    let world = project();
    world
        .git("init -q -b main")
        .git("add -A")
        .git("commit -qm start")
        .git("branch old")
        .write("text", "stashed")
        .git("stash -q");
    world.write("script", "staged").git("add script");
    let state =
        || ["status --porcelain --branch", "for-each-ref", "stash list"].map(|args| world.git_output(args));
    let before = state();
    let commit = "git -c user.name=m -c user.email=m@example.com commit -qm model";
    world
        .after_command(&format!("{commit}; git stash clear; git branch -D old; git checkout -qb new"), &[])
        .exits(0);
    let made = world.git_output("rev-parse HEAD");
    // This rewrites the index, and changes nothing in it.
    world.write("link", "a file").git("status");
    world.bowline(&["undo"]).exits(0);
    assert_eq!(state(), before);
    world.git(&format!("cat-file -e {}", made.trim()));
}

#[test]
fn what_a_turn_deletes_from_git_is_named_and_brought_back() {
    for (command, code, said) in [
        ("git branch -D feature; git reflog expire --expire=now --all; git gc -q --prune=now", 0, "packed"),
        ("git branch -D feature", 0, "deleted from the git repository: feature"),
        ("rm -rf .git/objects/*", 1, "deleted the git repository"),
        ("git rev-parse feature:a | sed -E \"s,..,.git/objects/&/,\" | xargs rm", 0, "some of its objects"),
        ("rm -rf .git", 1, "deleted the git repository"),
    ] {
        let world = World::new();
        world
            .write("a", "1")
            .git("init -q -b main")
            .git("add .")
            .git("commit -qm first")
            .git("checkout -qb feature");
        world.write("a", "2").git("commit -qam second").git("checkout -q main");
        let ran = world.after_command(command, &[]).exits(code);
        if said != "packed" {
            ran.says(said);
        }
        world.bowline(&["undo"]).exits(0);
        assert_eq!(world.git_output("show feature:a").trim(), "2", "{command}");
        world.git("fsck --full");
    }
}

#[test]
fn a_persons_commit_during_the_turn_is_never_dropped_from_the_branch() {
    let world = std::sync::Arc::new(World::new());
    world.write("a", "1").git("init -q -b main").git("add .").git("commit -qm first");
    let person = world.clone();
    let provider = provider(move |request: &Received| match request.index {
        0 => bash("echo 2 > a"),
        _ => {
            person.write("b", "mine").git("add b").git("commit -qm mine").git("pack-refs --all");
            done()
        }
    });
    world
        .run(&provider, "chat", &["Fix", "--branch", "main"])
        .exits(1)
        .says("someone else committed to main");
    assert_eq!(world.git_output("log -1 --format=%s").trim(), "mine");
}

#[test]
fn a_commit_that_lacks_new_code_says_so() {
    for (command, code, said) in [
        ("echo impl.sh >> .gitignore; touch impl.sh", 0, "the commit lacks them: impl.sh"),
        ("mkdir -p lib/.git; touch lib/impl.sh", 1, "lib/.git is a new repository"),
    ] {
        let world = World::new();
        world.write("a", "1").git("init -q -b main").git("add .").git("commit -qm first");
        world.after_command(command, &["--branch", "fix", "--permissions", "full"]).exits(code).says(said);
    }
}

#[test]
fn undo_leaves_the_new_branch_even_if_a_person_has_staged_a_file() {
    let world = World::new();
    world.write("a", "1").git("init -q -b main").git("add .").git("commit -qm first");
    world.after_command("echo 2 > a", &["--branch", "fix"]).exits(0);
    world.write("b", "mine").git("add b");
    world.bowline(&["undo"]).exits(1);
    assert_eq!(world.git_output("branch --show-current").trim(), "main");
}

#[test]
fn undo_restores_a_repository_that_lies_outside_the_workspace() {
    for folder in ["app", "../linked"] {
        let world = World::new();
        world
            .write("app/a.txt", "one\n")
            .write("a.txt", "one\n")
            .git("init -q -b main")
            .git("add -A")
            .git("commit -qm start");
        world.git("branch old").git("worktree add -q ../linked -b side");
        let place = world.workspace().join(folder);
        let state = || {
            ["for-each-ref", "status --porcelain", "symbolic-ref HEAD"]
                .map(|args| world.git_output(&format!("-C {folder} {args}")))
        };
        let before = state();
        let provider = provider([
            bash("echo two > a.txt && git commit -qam two && git branch -qD old && git switch -qc new"),
            done(),
        ]);
        Ran::of(world.run_command(&provider, "chat", &["Do it"]).current_dir(&place))
            .exits(0)
            .says("deleted from the git repository: old");
        let after = state();
        assert_ne!(after, before);
        Ran::of(world.command(&["undo"]).current_dir(&place)).exits(0);
        assert_eq!(state(), before, "{folder}");
        Ran::of(world.command(&["redo"]).current_dir(&place)).exits(0);
        assert_eq!(state(), after, "{folder}");
    }
}

#[test]
fn undo_leaves_what_a_person_commits_elsewhere_in_the_repository_during_a_call() {
    for (folder, code) in [("app", 1), ("../linked", 0)] {
        let world = World::new();
        world
            .write("app/a.txt", "one\n")
            .write("b.txt", "one\n")
            .git("init -q -b main")
            .git("add -A")
            .git("commit -qm start");
        world.git("worktree add -q ../linked -b side");
        let place = world.workspace().join(folder);
        let provider = provider([bash("touch began; until [ -e go ]; do sleep 0.02; done"), done()]);
        let run = world.run_command(&provider, "chat", &["Do it"]).current_dir(&place).spawn().unwrap();
        wait_until(|| place.join("began").exists());
        world.write("b.txt", "two\n").git("commit -qm mine b.txt").write(&format!("{folder}/go"), "");
        Ran::after(run).exits(0);
        Ran::of(world.command(&["undo"]).current_dir(&place)).exits(code);
        assert_eq!(world.git_output("log -1 --format=%s"), "mine\n");
        assert!(!place.join("began").exists());
    }
}

/// A repository with the subfolder `app` and the work tree `../linked`, whose last commit is outside `app`.
fn shared_repository() -> World {
    let world = World::new();
    world.write("app/a.txt", "one\n").git("init -q -b main").git("add -A").git("commit -qm start");
    world
        .write("b.txt", "one\n")
        .git("add -A")
        .git("commit -qm more")
        .git("worktree add -q ../linked -b side");
    world
}

#[test]
fn undo_brings_back_a_repository_outside_that_the_turn_destroyed_or_reset() {
    for (folder, command, code) in [
        ("app", "rm -rf ../.git/*", 1),
        ("app", "rm -rf ../.git/objects", 1),
        ("../linked", "rm -rf ../workspace/.git/*", 1),
        ("app", "git reset -q HEAD~", 0),
        ("app", "git gc -q; git branch -q -D old; git tag -d v0", 0),
        ("../linked", "git gc -q; git branch -f old HEAD~", 0),
    ] {
        let world = shared_repository();
        world.git("branch old").git("tag -am Old v0");
        let state = || {
            ["log --all --format=%H%d", "status --porcelain", "-C ../linked status --porcelain"]
                .map(|args| world.git_output(args))
        };
        let (before, place) = (state(), world.workspace().join(folder));
        let provider = provider([bash(command), bash("true"), done()]);
        Ran::of(world.run_command(&provider, "chat", &["Do it"]).current_dir(&place)).exits(code);
        Ran::of(world.command(&["undo"]).current_dir(&place)).exits(0);
        assert_eq!(state(), before, "{command}");
    }
}

#[test]
fn undo_leaves_a_stash_a_tag_and_a_branch_that_a_person_made_elsewhere_during_a_call() {
    for folder in ["app", "../linked"] {
        let world = shared_repository();
        let place = world.workspace().join(folder);
        let provider = provider([bash("touch began; until [ -e go ]; do sleep 0.02; done"), done()]);
        let run = world.run_command(&provider, "chat", &["Do it"]).current_dir(&place).spawn().unwrap();
        wait_until(|| place.join("began").exists());
        world
            .write("b.txt", "two\n")
            .git("stash -q")
            .git("tag v1")
            .git("branch mine")
            .git("gc -q")
            .write(&format!("{folder}/go"), "");
        Ran::after(run).exits(0);
        let before = ["for-each-ref", "stash list"].map(|args| world.git_output(args));
        Ran::of(world.command(&["undo"]).current_dir(&place)).exits(0);
        assert_eq!(["for-each-ref", "stash list"].map(|args| world.git_output(args)), before);
    }
}

#[test]
fn packing_refs_is_no_change_and_a_submodules_history_comes_back() {
    let world = shared_repository();
    world.after_command("git gc -q; touch new", &[]).exits(0);
    world.git("commit -q --allow-empty -m later").git("gc -q").bowline(&["undo"]).exits(0);
    assert_eq!(world.git_output("log -1 --format=%s"), "later\n");

    world.git("-c protocol.file.allow=always submodule add -q ../linked vendor/lib").git("commit -qm lib");
    world.git("-C vendor/lib commit -q --allow-empty -m only-here");
    for (command, code) in [
        ("rm -rf .git/modules/vendor/lib/objects", 1),
        (
            "cd vendor/lib; git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now",
            0,
        ),
    ] {
        world.after_command(command, &[]).exits(code);
        world.bowline(&["undo"]).exits(0);
        assert_eq!(world.git_output("-C vendor/lib log -1 --format=%s"), "only-here\n");
    }
}

#[test]
fn a_branch_can_be_committed_from_a_subfolder_and_a_linked_work_tree() {
    for (folder, path) in [("app", "app/new.txt\n"), ("../linked", "new.txt\n")] {
        let world = shared_repository();
        let place = world.workspace().join(folder);
        let provider = provider([write("new.txt", "New"), done()]);
        Ran::of(
            world
                .run_command(&provider, "chat", &["Do it", "-e", "new.txt", "--branch", "fix"])
                .current_dir(&place),
        )
        .exits(0);
        assert_eq!(world.git_output("diff --name-only main fix"), path);
        assert_eq!(world.git_output(&format!("-C {folder} status --porcelain -b")), "## fix\n");
    }
}
