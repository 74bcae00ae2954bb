//! Files that would later run outside the sandbox.

use std::fs;
use std::process::Command;

use crate::session::{Session, put};

const FLAG: &str = "--permissions full";

fn with_repository() -> Session {
    let session = Session::new();
    let mut init = Command::new("git");
    assert!(init.args(["init", "-q"]).current_dir(session.path("")).status().unwrap().success());
    session
}

#[tokio::test]
async fn existing_ones_cannot_be_changed_or_moved() {
    let session = with_repository();
    put(&session.path(".mcp.json"), "{}");
    put(&session.path("settings/a"), "{}");
    std::os::unix::fs::symlink("settings", session.path(".claude")).unwrap();
    let config = fs::read(session.path(".git/config")).unwrap();
    for command in [
        "echo x >> .mcp.json",
        "rm .mcp.json",
        "echo x > new; mv new .mcp.json",
        "rm .claude",
        "touch .claude/b",
        "echo x > settings/a",
        "touch .git/hooks/pre-commit",
        "mv .git/hooks .git/old",
        "git config core.pager x",
        "mv .git old",
        "echo ../other > .git/commondir",
    ] {
        session.denied(command, FLAG).await;
    }
    assert!(session.run("ln .git/config alias").await.is_err());
    assert_eq!(fs::read(session.path(".git/config")).unwrap(), config);
    assert_eq!(fs::read(session.path(".mcp.json")).unwrap(), b"{}");
    assert!(!session.path(".git/commondir").exists());
}

#[tokio::test]
async fn new_ones_are_gone_when_the_command_ends() {
    let session = Session::new();
    assert_eq!(session.ok("ls -A").await, "(no output)");
    for command in ["mkdir -p .bowline/plugins", "echo {} > .mcp.json", "ln -s nowhere .claude"] {
        session.denied(command, FLAG).await;
        assert_eq!(fs::read_dir(session.path("")).unwrap().count(), 0, "{command}");
    }
    session.denied("mkdir .bowline; chmod 500 .", FLAG).await;
    assert!(!session.path(".bowline").exists());
}

#[tokio::test]
async fn a_new_repository_keeps_only_plain_settings() {
    for folder in [".", "a/b"] {
        let session = Session::new();
        session.ok(&format!("git init -q {folder}; git -C {folder} config user.name Kept")).await;
        session.denied(&format!("git -C {folder} config core.fsmonitor x"), FLAG).await;
        session.denied(&format!("touch {folder}/.git/hooks/pre-commit"), FLAG).await;
        let config = fs::read_to_string(session.path(folder).join(".git/config")).unwrap();
        assert!(config.contains("Kept") && !config.contains("fsmonitor"), "{config}");
        let hook = session.path(folder).join(".git/hooks/pre-commit");
        assert!(!hook.exists());

        put(&hook, "a person's");
        session.denied(&format!("rm {folder}/.git/hooks/pre-commit"), FLAG).await;
        assert!(hook.exists());
    }
}

#[tokio::test]
async fn a_git_folder_under_another_name_is_checked_too() {
    let session = Session::new();
    session.denied("git init -q --separate-git-dir elsewhere; git config alias.a '!x'", FLAG).await;
    assert!(!fs::read_to_string(session.path("elsewhere/config")).unwrap().contains("alias"));
}

#[tokio::test]
async fn git_works_in_an_existing_repository() {
    let session = with_repository();
    let script = "set -e; echo a > a; git add -A; git commit -qm one; git checkout -qb topic; echo b > b; \
                  git stash -qu; git clean -fdxq; git worktree add -q tree; git gc -q";
    session.ok(script).await;
    assert_eq!(
        session.ok("git worktree remove tree; git status --short --ignored; ls -A").await,
        ".git\na\n"
    );
}
