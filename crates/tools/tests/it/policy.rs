use std::os::unix::fs::symlink;
use std::path::Path;

use bowline_tools::{Access, Mode, Policy, PolicyOptions};

use crate::session::{Session, put};

fn verdict(access: Access) -> &'static str {
    match access {
        Access::Allow => "allow",
        Access::Ask(_) => "ask",
        Access::Deny(_) => "deny",
    }
}

#[test]
fn each_mode_decides_writes() {
    let paths = ["new/file", "../other/note", ".git/config", "sub/.claude/x", "~/.ssh/id", "../state/log"];
    for (mode, expected) in [
        (Mode::ReadOnly, ["deny", "deny", "deny", "deny", "deny", "deny"]),
        (Mode::Workspace, ["allow", "ask", "ask", "ask", "deny", "deny"]),
        (Mode::Ask, ["ask", "ask", "ask", "ask", "deny", "deny"]),
        (Mode::Full, ["allow", "allow", "allow", "allow", "allow", "deny"]),
    ] {
        let session = Session::with(|options, _| options.mode = mode);
        assert_eq!(paths.map(|path| verdict(session.policy.may_write(Path::new(path)))), expected, "{mode}");
        assert_eq!(mode.to_string().parse(), Ok(mode));
    }
}

#[test]
fn symlinks_are_judged_by_where_they_lead() {
    let session = Session::new();
    symlink("../other/missing", session.path("dangling")).unwrap();
    symlink("../state", session.path("state")).unwrap();
    symlink("settings", session.path(".claude")).unwrap();
    symlink("loop", session.path("loop")).unwrap();
    let policy = &session.policy;
    assert_eq!(policy.resolve("nowhere/../dangling"), session.root.join("other/missing"));
    assert_eq!(policy.resolve("loop"), session.path("loop"));
    assert_eq!(verdict(policy.may_write(Path::new("dangling"))), "ask");
    assert_eq!(verdict(policy.may_write(Path::new("settings/hooks.json"))), "ask");
    assert_eq!(verdict(policy.may_read(Path::new("state/log"))), "deny");
}

#[test]
fn a_served_session_reads_its_root_its_plugins_and_the_system() {
    let session = Session::with(|options, root| {
        options.read_root = Some(root.join("work"));
        options.readable = vec![root.join("state/plugins")];
    });
    let paths =
        ["a", "/usr/bin/env", "../state/plugins/a", "../state/log", "../other/note", "/proc/self/environ"];
    let verdicts = paths.map(|path| verdict(session.policy.may_read(Path::new(path))));
    assert_eq!(verdicts, ["allow", "allow", "allow", "deny", "deny", "deny"]);
    assert_eq!(verdict(session.policy.may_write(Path::new("../state/plugins/a"))), "deny");
}

#[test]
fn bad_settings_name_their_cause() {
    let folder = tempfile::tempdir().unwrap();
    put(&folder.path().join("state/log"), "");
    let error = |mode, allowed: &str| {
        let mut options = PolicyOptions::new(folder.path(), "cache");
        (options.mode, options.allow_write, options.private) =
            (mode, vec![allowed.into()], vec!["state".into()]);
        Policy::new(options).unwrap_err().to_string()
    };
    assert!(error(Mode::Workspace, "missing").contains("missing cannot be used"));
    assert!(error(Mode::Workspace, "state").contains("own state"));
    assert!(error(Mode::ReadOnly, ".").contains("read-only"));
}
