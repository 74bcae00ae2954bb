//! Signing in with OAuth, against `oauth.py`.

use std::os::unix::fs::PermissionsExt;

use super::http::Remote;
use super::*;

/// Pokes the callback with a wrong state, as any local program could, and then follows the sign-in page.
const BROWSER: &str = "#!/usr/bin/env python3
import contextlib, sys, urllib.parse, urllib.request
query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(sys.argv[1]).query))
with contextlib.suppress(OSError):
    urllib.request.urlopen(query['redirect_uri'] + '?code=forged&state=wrong')
urllib.request.urlopen(sys.argv[1])
";

fn start() -> (World, Remote, String) {
    let world = World::new();
    let remote = Remote::running(include_str!("oauth.py"), &world);
    let url = format!("http://127.0.0.1:{}/mcp", remote.port);
    world.write("../browser", BROWSER);
    std::fs::set_permissions(world.root().join("browser"), PermissionsExt::from_mode(0o755)).unwrap();
    (world, remote, url)
}

fn login(world: &World, name: &str) -> Ran {
    Ran::of(world.command(&["mcp", "login", name]).env("BROWSER", world.root().join("browser")))
}

#[test]
fn a_sign_in_serves_later_sessions_is_refreshed_stays_secret_and_can_be_ended() {
    let (world, _remote, url) = start();
    world.configure(format!("[mcp.servers.s]\nurl = '{url}'"));
    assert_has(&world.bowline(&["mcp"]).exits(1).stdout, "bowline mcp login");
    login(&world, "other").exits(2).says("Those here are: s");
    login(&world, "s").exits(0);
    for file in world.state().join("mcp-logins").read_dir().unwrap() {
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o077, 0);
    }

    let calls = [call("who"), bash("touch expire"), call("who")];
    let (provider, _) = turn(&world, calls, &["--allow-mcp", "*", "--session", "one"]);
    let results = results(&provider);
    assert_eq!([&results[0], &results[2]], ["You are [redacted key]"; 2]);
    assert_lacks(&format!("{:?}", world.log("one")), "access-");
    // The refresh token that was stored last is the only one that works.
    world.write("expire", "").bowline(&["mcp"]).exits(0);

    // The tokens belong to the URL, and not to the name.
    world.configure(format!("[mcp.servers.s]\nurl = '{url}?other'"));
    world.bowline(&["mcp"]).exits(1);
    world.configure(format!("[mcp.servers.s]\nurl = '{url}'"));
    world.bowline(&["mcp", "logout", "s"]).exits(0);
    world.bowline(&["mcp"]).exits(1);
}

#[test]
fn a_plugins_registered_client_is_used_and_a_refusal_is_reported() {
    let (world, _remote, url) = start();
    let server =
        json!({"type": "http", "url": url, "oauth": {"clientId": "known-client", "scopes": "read write"}});
    world.write("../state/plugins/team/.mcp.json", json!({"mcpServers": {"chat": server}}).to_string());
    world.write("deny", "");
    login(&world, "chat").exits(1).says("refused: access_denied");
    std::fs::remove_file(world.workspace().join("deny")).unwrap();
    login(&world, "chat").exits(0);
    let asked: Value = serde_json::from_str(&world.read("authorized")).unwrap();
    assert_eq!((&asked["client_id"], &asked["scope"]), (&json!("known-client"), &json!("read write")));
    assert_has(&world.bowline(&["mcp"]).exits(0).stdout, "1 tool");
}
