use std::io::Write;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::{Server, command};
use crate::support::*;

#[test]
fn an_upload_comes_back_as_a_harmless_attachment() {
    let (world, provider) = (World::new(), provider([]));
    let server = Server::start(&world, &provider, &[]);
    let (session, name) = (server.session(json!({})), "in/%C3%A4%20%22b%22;.html");
    assert_eq!(server.send("PUT", &format!("{session}/uploads/{name}"), "old").json(201)["size"], 3);
    let page = "<script>1</script>\r\n".repeat(200_000);
    server.send("PUT", &format!("{session}/uploads/{name}"), &page).json(200);
    assert!(world.read("in/ä \"b\";.html") == page);

    let download = server.get(&format!("{session}/artifacts/{name}"));
    assert_eq!(download.header("content-type"), "application/octet-stream");
    assert_eq!(download.header("x-content-type-options"), "nosniff");
    let disposition = "attachment; filename=\"_ _b__.html\"; filename*=UTF-8''%C3%A4%20%22b%22%3B%2Ehtml";
    assert_eq!(download.header("content-disposition"), disposition);
    assert!(download.text(200) == page);
}

#[test]
fn no_path_leaves_the_workspace_or_reaches_the_state() {
    let (world, provider) = (World::new(), provider([]));
    world.write("beside.txt", "beside").write("inner/real.txt", "real").write("inner/state/config.toml", "");
    let inner = world.workspace().join("inner");
    for (target, link) in
        [("..", "up"), ("../beside.txt", "out"), ("state", "own"), ("real.txt", "fine"), (".git", "git")]
    {
        symlink(target, inner.join(link)).unwrap();
    }
    assert!(std::process::Command::new("mkfifo").arg(inner.join("pipe")).status().unwrap().success());
    let server = Server::of(
        command(&world, &provider, &["--permissions", "full"]).env("BOWLINE_HOME", inner.join("state")),
    );
    let session = server.session(json!({"workspace": "inner"}));
    let get = |path: &str| server.get(&format!("{session}/artifacts/{path}"));
    let put = |path: &str| server.send("PUT", &format!("{session}/uploads/{path}"), "changed");

    let absolute = world.workspace().join("beside.txt").display().to_string();
    for path in [
        "../beside.txt",
        "%2e%2e%2fbeside.txt",
        &absolute,
        "up/beside.txt",
        "out",
        "state/config.toml",
        "own/config.toml",
    ] {
        get(path).refused(403, "path");
        put(path).refused(403, "path");
    }
    for path in [
        ".git/hooks/pre-commit",
        "git/config",
        ".mcp.json",
        "a/.bowline/plugins/p/x",
        ".claude/settings.json",
    ] {
        put(path).refused(403, "path");
    }
    for path in ["pipe", "a%00b", "a%0Ab", ".", "real.txt/", "real.txt/x"] {
        get(path).refused(400, "path");
        put(path).refused(400, "path");
    }
    get("missing.txt").refused(404, "path");
    assert_eq!(get("fine").text(200), "real");
    server.post("/v1/sessions", json!({"workspace": "inner/state"})).refused(403, "workspace");
    assert_eq!(world.read("beside.txt"), "beside");

    let moved = server.session(json!({"workspace": "moved"}));
    std::fs::remove_dir(world.workspace().join("moved")).unwrap();
    symlink(world.root(), world.workspace().join("moved")).unwrap();
    server.get(&format!("{moved}/artifacts/workspace/beside.txt")).refused(409, "cannot_open");
    server.turn(&moved, json!({"prompt": "Go"})).refused(409, "cannot_open");
}

#[test]
fn an_upload_that_breaks_off_or_is_too_large_leaves_nothing() {
    let (world, provider) = (World::new(), provider([]));
    world.write("a.txt", "old");
    let server = Server::start(&world, &provider, &[]);
    let path = format!("{}/uploads/a.txt", server.session(json!({})));
    let files = || std::fs::read_dir(world.workspace()).unwrap().count();
    let mut upload = server.begin("PUT", &path, 100);
    upload.write_all(b"half").unwrap();
    wait_until(|| files() == 2);
    drop(upload);
    wait_until(|| files() == 1);

    server.send("PUT", &path, vec![0; (100 << 20) + 1]).refused(413, "body");
    assert_eq!((files(), world.read("a.txt").as_str()), (1, "old"));
    drop(server);
    Server::start(&world, &provider, &["--permissions", "read-only"])
        .send("PUT", &path, "new")
        .refused(403, "path");
}

#[test]
fn a_session_runs_the_toolchains_in_the_home_folder_and_reads_nothing_else_there() {
    use std::os::unix::fs::PermissionsExt;
    let world = World::new();
    world.write("../home/tools/py/bin/python3", "#!/bin/sh\ncat \"${0%/*}/../lib/word\"");
    world
        .write("../home/tools/py/lib/word", "it-ran")
        .write("../home/tools/py/lib/python3.12/site-packages/docx/a", "");
    world.write("../home/tools/diary", "private-word");
    let bin = world.home().join("tools/py/bin");
    std::fs::set_permissions(bin.join("python3"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let provider = provider([bash("python3; cat ~/tools/diary"), done()]);
    let server = Server::of(
        super::command(&world, &provider, &[]).env("PATH", format!("{}:/usr/bin:/bin", bin.display())),
    );
    server.ask(&server.session(serde_json::json!({})), "Go");
    assert_has(&last_result(&provider), "it-ran");
    assert_lacks(&last_result(&provider), "private-word");
    assert_has(&provider.requests()[0].system, "Python document libraries: docx.");
}

#[test]
fn a_verdict_says_when_its_file_has_changed_since() {
    let (world, provider) = (World::new(), provider([write("a.json", "[1]"), done()]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    server.turn(&session, json!({"prompt": "Go", "expect": ["a.json"], "wait": true})).json(200);
    for (content, has_changed) in [("[1]", None), ("[2]", Some(true)), ("longer", Some(true))] {
        world.write("a.json", content);
        let listed = server.get(&format!("{session}/artifacts")).json(200);
        assert_eq!(listed["artifacts"][0]["changedSince"].as_bool(), has_changed, "{content}");
    }
}
