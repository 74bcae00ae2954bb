use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Server, TOKEN, command};
use crate::support::*;

#[test]
fn every_documented_route_but_healthz_needs_the_token() {
    let (world, provider) = (World::new(), provider([]));
    let server = Server::start(&world, &provider, &[]);
    let document = server.get("/openapi.json").json(200);
    for wrong in ["", "Bearer", "Bearer wrong", &format!("Bearer {TOKEN}x"), &format!("Basic {TOKEN}"), TOKEN]
    {
        let stranger = server.with("Authorization", wrong);
        for (path, item) in
            document["paths"].as_object().unwrap().iter().filter(|(path, _)| *path != "/healthz")
        {
            for method in item.as_object().unwrap().keys().filter(|key| *key != "parameters") {
                stranger
                    .send(&method.to_uppercase(), &path.replace(['{', '}'], ""), "")
                    .refused(401, "Authorization");
            }
        }
        assert_eq!(stranger.get("/v1/nothing").header("www-authenticate"), "Bearer");
        stranger.get("/healthz").json(200);
    }
    server.with("Authorization", &format!("bearer  {TOKEN}")).get("/v1/sessions").json(200);
    server.get("/v1/nothing").refused(404, "no_route");
    server.send("PATCH", "/v1/sessions", "").refused(405, "no_method");
}

#[test]
fn foreign_hosts_and_origins_are_refused() {
    let (world, provider) = (World::new(), provider([]));
    let server = Server::start(&world, &provider, &["--allow-host", "agents.example"]);
    for host in ["", "other.example", "localhost.other.example", "192.0.2.1", "other.example@localhost"] {
        server.with("Host", host).get("/v1/sessions").refused(403, "Host");
    }
    for origin in
        ["null", "https://other.example", "http://127.0.0.1:1", "http://agents.example.other.example"]
    {
        server.with("Origin", origin).post("/v1/sessions", json!({})).refused(403, "Origin");
    }
    for host in ["localhost:9", "[::1]:9", "Agents.Example"] {
        server.with("Host", host).get("/v1/sessions").json(200);
    }
    for origin in [&format!("http://{}", server.address), "https://agents.example"] {
        assert_eq!(server.with("Origin", origin).get("/v1/sessions").json(200)["total"], 0);
    }
}

#[test]
fn a_generated_token_is_private_and_lasts() {
    let (world, provider) = (World::new(), provider([]));
    let mut command = command(&world, &provider, &[]);
    let server = Server::of(command.env_remove("BOWLINE_TOKEN"));
    let (path, token) = (world.state().join("token"), world.read("../state/token"));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    server.get("/v1/sessions").refused(401, "unauthorized");
    server.terminate();
    assert_lacks(&server.ended().exits(0).says("state/token").stderr, token.trim());

    Server::of(&mut command)
        .with("Authorization", &format!("Bearer {}", token.trim()))
        .get("/v1/sessions")
        .json(200);
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o644)).unwrap();
    Ran::of(&mut command).exits(2).says("chmod 600");
}

#[test]
fn the_token_reaches_neither_children_nor_the_log() {
    let (world, provider) = (World::new(), provider([bash("env | rev"), done()]));
    let server = Server::of(command(&world, &provider, &["--permissions", "full"]).env("COPY", TOKEN));
    server.ask(&server.session(json!({"name": "s"})), &format!("My token is {TOKEN}"));
    assert_has(&last_result(&provider), "=HTAP");
    assert_lacks(&last_result(&provider), &TOKEN.chars().rev().collect::<String>());
    assert_lacks(&json!(world.log("s")).to_string(), TOKEN);
}

#[test]
fn a_served_session_reads_only_the_root() {
    let world = World::new();
    world.write("../outside.txt", "not served");
    let read = bowline_testkit::Reply::call("Read", json!({"file_path": world.root().join("outside.txt")}));
    let provider = provider([read, done()]);
    let server = Server::start(&world, &provider, &[]);
    server.ask(&server.session(json!({})), "Read it");
    assert_has(&last_result(&provider), "outside the served folder");
}

#[test]
fn bad_settings_stop_the_server_at_once() {
    let (world, provider) = (World::new(), provider([]));
    for (args, cause) in [
        (["--root", "missing"], "missing"),
        (["--root", "../state"], "own state"),
        (["--allow-host", "https://a.example"], "host name alone"),
        (["--max-steps", "0"], "above zero"),
        (["--plugin", "missing"], "not a folder"),
    ] {
        Ran::of(&mut command(&world, &provider, &args)).exits(2).says(cause);
    }
}
