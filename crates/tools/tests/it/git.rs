//! Git as people have it: work trees, subfolders, hook managers and tracked settings.

use std::fs;
use std::path::Path;
use std::process::Command;

use bowline_tools::Access;

use crate::session::{Session, put};

/// Commits a change to a protected file on the branch `planted`, without touching the file.
const PLANT: &str = "git update-index --cacheinfo 100644,$(echo planted | git hash-object -w --stdin),.vscode/a; \
     git branch planted $(git commit-tree -p HEAD -m x $(git write-tree)); git reset -q";

/// Runs a script as the person, outside the sandbox.
fn as_person(folder: &Path, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder).env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
    for role in ["AUTHOR", "COMMITTER"] {
        shell
            .env(format!("GIT_{role}_NAME"), "Person")
            .env(format!("GIT_{role}_EMAIL"), "person@example.invalid");
    }
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

const REPOSITORY: &str = "git init -qb main; mkdir -p sub; echo a > sub/a; git add -A; git commit -qm one";

#[tokio::test]
async fn a_commit_works_from_a_subfolder_and_in_a_linked_work_tree() {
    for (workspace, git_folder) in [("other/sub", "../.git"), ("tree", "../other/.git")] {
        let session = Session::with(|options, root| {
            as_person(&root.join("other"), &format!("{REPOSITORY}; git worktree add -q ../tree"));
            options.workspace = root.join(workspace);
        });
        session.ok("git checkout -qb topic; echo b > b; git add b; git commit -qm two").await;
        assert_eq!(as_person(&session.root.join("other"), "git log -1 --format=%s topic"), "two\n");
        for path in ["hooks/pre-commit", "config", "../note"] {
            assert!(session.run(&format!("echo x >> {git_folder}/{path}")).await.is_err(), "{path}");
        }
    }
}

#[tokio::test]
async fn a_git_file_that_is_not_pointed_back_at_opens_nothing() {
    let session = Session::with(|_, root| {
        as_person(&root.join("other"), REPOSITORY);
        put(&root.join("work/.git"), "gitdir: ../other/.git\n");
    });
    assert!(session.run("touch ../other/.git/made").await.is_err());
}

#[tokio::test]
async fn a_commit_needs_no_identity_and_no_editor() {
    let session = Session::with(|_, root| fs::remove_file(root.join("home/.gitconfig")).unwrap());
    let commit = "git commit -q --allow-empty -m x; git log -1 --format=%an";
    assert_eq!(session.ok(&format!("git init -q; {commit}")).await, "Bowline\n");
    assert_eq!(session.ok(&format!("git config user.name Ann; {commit}")).await, "Ann\n");
    session.ok("git -c core.editor='sleep 300' commit -q --amend --allow-empty").await;
}

#[tokio::test]
async fn a_served_session_can_commit() {
    let session =
        Session::under(Path::new("/var/tmp"), |options, root| options.read_root = Some(root.join("work")));
    assert_eq!(session.ok("git init -q; git commit -q --allow-empty -m x; git log --format=%s").await, "x\n");
}

#[tokio::test]
async fn whatever_git_would_run_is_protected_like_its_hooks() {
    for (setup, path) in [
        ("git config core.hooksPath .githooks; mkdir .githooks", ".githooks/pre-commit"),
        ("git config core.hooksPath .husky/_; mkdir -p .husky/_", ".husky/pre-commit"),
        ("git config core.hooksPath .", "pre-commit"),
        ("git config include.path ../shared; touch shared", "shared"),
        ("touch lint; ln -s ../../lint .git/hooks/pre-commit", "lint"),
        ("cd sub; git init -q; git config core.hooksPath hooks; mkdir hooks", "sub/hooks/pre-push"),
    ] {
        let session =
            Session::with(|_, root| drop(as_person(&root.join("work"), &format!("{REPOSITORY}; {setup}"))));
        assert!(matches!(session.policy.may_write(Path::new(path)), Access::Ask(_)), "{path}");
        session.denied(&format!("echo planted >> ./{path}"), "--permissions full").await;
        assert_eq!(fs::read_to_string(session.path(path)).unwrap_or_default(), "");
        session.ok("touch free").await;
    }
}

fn with_branches() -> Session {
    let branches = "git checkout -qb one; mkdir .vscode; echo 1 > .vscode/a; git add -A; git commit -qm 1; \
                    git checkout -qb two; echo 2 > .vscode/a; echo 2 > .vscode/b; git add -A; git commit -qm 2; \
                    git checkout -q one";
    Session::with(|_, root| drop(as_person(&root.join("work"), &format!("{REPOSITORY}; {branches}"))))
}

#[tokio::test]
async fn a_checkout_changes_protected_files_that_were_committed_before() {
    let session = with_branches();
    for (branch, expected) in [("two", "2\n2\n"), ("one", "1\n"), ("main", ""), ("two", "2\n2\n")] {
        session.ok(&format!("git checkout -q {branch}")).await;
        assert_eq!(
            as_person(&session.path(""), "git status --short; cat .vscode/* 2>/dev/null || true"),
            expected
        );
    }
}

#[tokio::test]
async fn a_checkout_brings_nothing_that_a_command_committed_and_loses_nothing() {
    let session = with_branches();
    session.ok(PLANT).await;
    session.denied("git checkout -q planted", "--permissions full").await;
    assert_eq!(fs::read_to_string(session.path(".vscode/a")).unwrap(), "1\n");

    let session = with_branches();
    put(&session.path(".vscode/a"), "not committed");
    session.denied("git checkout -qf two", "--permissions full").await;
    assert_eq!(fs::read_to_string(session.path(".vscode/a")).unwrap(), "not committed");
}

#[tokio::test]
async fn a_checkout_brings_what_a_person_has_committed_between_two_commands() {
    let session = with_branches();
    session.ok(PLANT).await;
    as_person(
        &session.path(""),
        "git checkout -qb three; echo 3 > .vscode/a; git commit -qam 3; git checkout -q one",
    );
    for (branch, expected) in [("three", "3\n"), ("one", "1\n"), ("three", "3\n")] {
        session.ok(&format!("git checkout -q {branch}")).await;
        assert_eq!(fs::read_to_string(session.path(".vscode/a")).unwrap(), expected);
    }
    session.denied("git checkout -q planted", "--permissions full").await;
}

#[tokio::test]
async fn merges_and_commits_get_past_a_protected_folder_that_differs_between_branches() {
    let work = "echo b > sub/b; git add -A; git commit -qm b";
    for command in [
        format!("git checkout -q two; {work}"),
        format!("{work}; git merge -q --no-edit two"),
        format!("{work}; git cherry-pick two"),
        format!("{work}; git rebase -q two"),
        "git merge -q --no-ff --no-commit two".into(),
    ] {
        let session = with_branches();
        session.ok(&format!("set -e; {command}")).await;
        assert_eq!(
            as_person(&session.path(""), "git diff; cat .vscode/*; git show :.vscode/a"),
            "2\n2\n2\n",
            "{command}"
        );
    }
    let session = with_branches();
    session.denied("git checkout -q two; echo planted > .vscode/b", "b was left as it was").await;
    assert!(!session.path(".vscode/b").exists());
}

#[tokio::test]
async fn an_aborted_merge_and_a_stash_leave_a_protected_folder_as_the_person_had_it() {
    let session = with_branches();
    let files = || as_person(&session.path(""), "git status --short; cat .vscode/*");
    session.ok("git merge -q --no-ff --no-commit two").await;
    session.ok("git merge --abort").await;
    assert_eq!(files(), "1\n");
    put(&session.path(".vscode/a"), "mine\n");
    session.ok("echo b > sub/a; git stash -q && git checkout -qb other && git stash pop -q").await;
    assert_eq!(files(), " M .vscode/a\n M sub/a\nmine\n");
    put(&session.path(".vscode/new"), "");
    session.ok("git stash -uq").await;
    session.ok("git rebase -q main && git reset -q --hard").await;
    session.ok("git stash pop -q").await;
    assert_eq!(files(), " M .vscode/a\n M sub/a\n?? .vscode/new\nmine\n");
    as_person(&session.path(""), "git stash push -q sub");
    session.ok("git stash").await;
    session.ok("git stash pop; git stash -u; git stash drop").await;
    session.ok("git stash push -m 'try ls -a' -- . && git stash drop").await;
    for stash in ["git stash -a", "git stash push -am wip"] {
        let command = format!(
            "echo b > sub/a; touch sub/u; {stash}; git reset --hard; git clean -fd; git switch -f main"
        );
        assert!(session.run(&command).await.is_err());
        as_person(&session.path(""), "grep b sub/a; rm sub/u; git checkout sub");
    }
    assert_eq!(files(), " M .vscode/a\n?? .vscode/new\nmine\n", "the older stash stays");
    as_person(&session.path(""), "git stash -q");
    for command in
        ["git stash pop", "git stash clear", "git stash apply; git stash drop", "git stash pop stash@{0} -q"]
    {
        assert!(session.run(command).await.is_err(), "{command}");
    }
    assert_eq!(as_person(&session.path(""), "git show stash:.vscode/a"), "mine\n");
}

#[tokio::test]
async fn git_takes_nothing_from_a_protected_folder_that_a_person_has_not_committed() {
    for (person, command) in [
        ("echo 1 > .vscode/a", "git restore ."),
        ("git rm -q --cached .vscode/b; git commit -qm out", "git reset -q --hard; git clean -fdx"),
        ("", "git reset HEAD~1"),
    ] {
        let session = with_branches();
        let files = || as_person(&session.path(""), "cat .vscode/*");
        as_person(&session.path(""), &format!("git checkout -q two; {person}"));
        let before = files();
        session.ok(command).await;
        assert_eq!(files(), before, "{command}");
    }
}

#[tokio::test]
async fn a_command_cannot_change_the_mode_or_the_line_ends_of_a_protected_file() {
    let session = with_branches();
    session.ok("git update-index --chmod=+x .vscode/a; git commit -qm mode; git checkout -q .").await;
    assert_eq!(as_person(&session.path(""), "find .vscode/a -perm -100"), "");
    let session = with_branches();
    session.ok(r"git checkout -q two; sed -i 's/$/\r/' .vscode/a").await;
    assert_eq!(as_person(&session.path(""), "cat .vscode/*"), "2\n2\n");
}

#[tokio::test]
async fn nothing_is_committed_after_a_checkout_that_left_a_file_behind() {
    let branches = "echo 1 > .mcp.json; git add -A; git commit -qm 1; git checkout -qb two; \
                    echo 2 > .mcp.json; git commit -qam 2; git checkout -q main";
    let session =
        Session::with(|_, root| drop(as_person(&root.join("work"), &format!("{REPOSITORY}; {branches}"))));
    assert!(session.run("git checkout -q two 2> /dev/null && git commit -qam work").await.is_err());
    assert_eq!(
        as_person(&session.path(""), "git log -1 --format=%s; git status --short; cat .mcp.json"),
        "2\n2\n"
    );
}

#[tokio::test]
async fn a_checkout_keeps_the_line_ends_that_git_gives_a_protected_file() {
    let session = with_branches();
    as_person(&session.path(""), "git config core.autocrlf true; rm -r .vscode; git checkout -q .");
    session.ok("git checkout -q two").await;
    assert_eq!(fs::read_to_string(session.path(".vscode/a")).unwrap(), "2\r\n");
}
