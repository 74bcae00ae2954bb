//! Named tokens.

use bowline_testkit::{Received, Reply, Script, Usage};
use serde_json::{Value, json};

use crate::acp::link::{Raw, upgrade};
use crate::serve::client::Client;
use crate::serve::{Server, fields};
use crate::support::*;

/// A million tokens in cost one dollar.
const PRICES: &str =
    "[models.\"custom/scripted\"]\ninput_price = 1.0\noutput_price = 0.0\ncontext_window = 9000000";

fn create(world: &World, name: &str, more: &[&str]) -> String {
    world
        .bowline(&[&["tokens", "create", name, "--root", name], more].concat())
        .exits(0)
        .stdout
        .trim()
        .to_owned()
}

fn dollar(reply: Reply) -> Reply {
    reply.with_usage(Usage::new(1_000_000, 1))
}

fn spent(world: &World) -> Value {
    world.bowline(&["tokens", "list", "--json"]).exits(0).lines()[0]["spentUsd"].clone()
}

#[tokio::test]
async fn no_route_shows_a_token_another_ones_session() {
    let (world, provider) = (World::new(), provider(Script::always(done())));
    let server = Server::start(&world, &provider, &[]);
    let secrets = ["ann", "bob"].map(|name| create(&world, name, &[]));
    let [ann, bob] = [0, 1].map(|n| Client::new(&server.address, &secrets[n]));
    let [anns, bobs, operators] = [&ann, &bob, &server].map(|client| client.session(json!({"name": "same"})));
    // It lies in her root, and is still not hers.
    let planted = server.session(json!({"workspace": "ann"}));
    bob.ask(&bobs, "Private");

    let paths = server.get("/openapi.json").json(200)["paths"].as_object().unwrap().clone();
    let routes =
        paths.iter().filter_map(|(path, item)| Some((path.strip_prefix("/v1/sessions/{id}")?, item)));
    let mut tried = 0;
    for (rest, item) in routes {
        let rest: Vec<_> =
            rest.split('/').map(|part| if part.starts_with('{') { "1" } else { part }).collect();
        for method in item.as_object().unwrap().keys().filter(|key| *key != "parameters") {
            for foreign in [&bobs, &operators, &planted, "/v1/sessions/bob%0Asame"] {
                ann.send(&method.to_uppercase(), &(foreign.to_owned() + &rest.join("/")), "")
                    .refused(404, "id");
                tried += 1;
            }
        }
    }
    assert!(tried > 60, "{tried}");
    let id = anns.rsplit('/').next().unwrap();
    assert_eq!(ann.get("/v1/sessions/same").json(200)["id"], id);
    for list in ["/v1/sessions", "/v1/facts"] {
        assert_eq!([&ann, &server].map(|client| client.get(list).json(200)["total"].clone()), [1, 4]);
    }
    std::os::unix::fs::symlink("../bob", world.workspace().join("ann/link")).unwrap();
    for workspace in [json!("../bob"), json!("link"), json!(world.workspace())] {
        ann.post("/v1/sessions", json!({"workspace": workspace})).refused(403, "workspace");
    }
    ann.get("/metrics").refused(403, "Authorization");
    for forged in [secrets[0].replace("ann", "bob"), "bwl_ann.".into(), "bwl_eve.x".into()] {
        Client::new(&server.address, &forged).get("/v1/sessions").refused(401, "Authorization");
    }

    let bearer = format!("Bearer {}", secrets[0]);
    let mut editor =
        Raw::initialized(upgrade(&server.address, &[("authorization", &bearer)]).await.unwrap()).await;
    let listed = editor.result("session/list", json!({})).await;
    assert_eq!((&listed["sessions"][0]["sessionId"], &listed["sessions"][1]), (&json!(id), &Value::Null));
    let load =
        json!({"sessionId": bobs.rsplit('/').next(), "cwd": world.workspace().join("bob"), "mcpServers": []});
    assert_has(&editor.error("session/load", load).await, "no session");
}

#[test]
fn a_tokens_session_reads_and_consults_nothing_of_another() {
    let world = World::new();
    let secret = world.workspace().join("bob/secret.txt");
    let reach = Reply::call("Read", json!({"file_path": secret}))
        .and_call("Bash", json!({"command": format!("cat own.txt {}", secret.display())}))
        .and_call("Consult", json!({}))
        .and_call("Consult", json!({"session": "bobs-work"}));
    let provider = provider([reach, done()]);
    let server = Server::start(&world, &provider, &[]);
    let [ann, bob] = ["ann", "bob"].map(|name| Client::new(&server.address, &create(&world, name, &[])));
    world.write("bob/secret.txt", "bobs-secret").write("ann/own.txt", "anns-own");
    bob.session(json!({"name": "bobs-work"}));
    let session = ann.session(json!({}));
    ann.ask(&session, "Look around");

    let results = fields(&ann.transcript(&session), "tool_finished", "text");
    let text = |n: usize| results[n].as_str().unwrap();
    (0..2).for_each(|n| assert_lacks(text(n), "bobs-secret"));
    assert_has(text(1), "anns-own");
    assert_has(text(2), "\"total\":1");
    assert_has(text(3), "no session");
}

#[test]
fn a_budget_stops_turns_subagents_and_questions_and_outlives_its_sessions() {
    let script = |request: &Received| match request.step() {
        _ if request.tools.is_empty() => dollar(Reply::text("Advice")),
        0 if !request.contains("You are a subagent") => {
            dollar(Reply::call("Agent", json!({"description": "Part", "prompt": "Do a part"})))
        }
        _ => dollar(Reply::call("Glob", json!({"pattern": "*"}))),
    };
    let (world, provider) = (World::new(), provider(script));
    let server = Server::start(world.configure(PRICES), &provider, &[]);
    let ann = Client::new(&server.address, &create(&world, "ann", &["--budget", "3.5"]));
    let session = ann.session(json!({}));
    let consult =
        |question| ann.post(&format!("{session}/consult"), json!({"question": question, "allowCost": true}));
    assert_eq!(consult("First?").json(200)["text"], "Advice");
    let [report, repeat] = [(); 2].map(|()| ann.with("Idempotency-Key", "k").ask(&session, "Go"));
    assert_eq!(report, repeat);
    assert_eq!(report["outcome"], "limit_reached");
    assert_has(report["reason"].as_str().unwrap(), "spent its budget of $3.5");
    assert_eq!(consult("Second?").json(200)["code"], "permission-required");
    assert_eq!((provider.request_count(), spent(&world)), (4, json!(4.0)));

    ann.send("DELETE", &session, "").text(204);
    let session = ann.session(json!({}));
    ann.turn(&session, json!({"prompt": "Go"})).refused(402, "budget_spent");
    world.bowline(&["tokens", "budget", "ANN", "5"]).exits(0);
    assert_eq!((&ann.ask(&session, "Go")["steps"], spent(&world)), (&json!(1), json!(5.0)));
}

#[test]
fn a_budget_that_cannot_be_counted_buys_nothing() {
    let (world, provider) = (World::new(), provider([done()]));
    let server = Server::start(&world, &provider, &[]);
    let ann = Client::new(&server.address, &create(&world, "ann", &["--budget", "100"]));
    assert_has(
        ann.ask(&ann.session(json!({})), "Go")["reason"].as_str().unwrap(),
        "price or usage is unknown",
    );
    assert_eq!(provider.request_count(), 0);
}

#[test]
fn a_revoked_token_loses_its_streams_and_a_rotated_one_keeps_its_sessions() {
    let (world, provider) = (World::new(), provider([done()]));
    let server = Server::start(&world, &provider, &[]);
    let secret = create(&world, "ann", &[]);
    let ann = Client::new(&server.address, &secret);
    let session = ann.session(json!({}));
    let pass = ann.post("/console/sign-in", json!({})).json(200)["pass"].clone();
    let browser = Client::new(&server.address, pass.as_str().unwrap());
    browser.get("/metrics").refused(403, "Authorization");
    browser.post("/console/sign-in", json!({})).refused(401, "Authorization");
    let stream = browser.follow(&session);
    world.bowline(&["tokens", "revoke", "ann"]).exits(0);
    browser.get(&session).refused(401, "Authorization");
    ann.get(&session).refused(401, "Authorization");
    stream.text(200);
    server.turn(&session, json!({"prompt": "Go"})).refused(409, "token_revoked");

    world.bowline(&["tokens", "create", "ann", "--root", "x"]).exits(2).says("rotate");
    let rotated = world.bowline(&["tokens", "rotate", "ann"]).exits(0).stdout;
    assert_eq!(Client::new(&server.address, rotated.trim()).ask(&session, "Go")["outcome"], "completed");
    ann.get(&session).refused(401, "Authorization");
    assert_lacks(&world.bowline(&["tokens", "list", "--json"]).exits(0).stdout, &rotated[8..40]);

    let outside = world.bowline(&["tokens", "create", "far", "--root", "../home"]).exits(0).stdout;
    Client::new(&server.address, outside.trim()).get("/v1/sessions").refused(403, "Authorization");
    world.bowline(&["tokens", "create", "inner", "--root", "ann/inner"]).exits(0).says("overlaps");
    world.bowline(&["tokens", "revoke", "nobody"]).exits(2).says("no token nobody");
    Ran::of(world.command(&["tokens", "list"]).env("BOWLINE_CHILD", "1"))
        .exits(2)
        .says("speaks for a person");
}
