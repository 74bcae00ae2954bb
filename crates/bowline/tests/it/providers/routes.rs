//! Where requests go, and what they ask of the model.

use bowline_testkit::{Provider, Received, Reply};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_sdks_base_url_variables_are_read_below_the_configuration() {
    for (name, prefix, path, expected) in [
        ("anthropic", "ANTHROPIC", "/anthropic/", "/anthropic/v1/messages"),
        ("openai", "OPENAI", "/v1", "/v1/responses"),
    ] {
        let (world, gateway, configured) = (World::new(), provider([done()]), provider([done()]));
        let run = |url: &str| {
            let mut command = world.command(&["run", "Hi"]);
            Ran::of(command.env(format!("{prefix}_API_KEY"), KEY).env(format!("{prefix}_BASE_URL"), url))
        };
        run(&(gateway.origin() + path)).exits(0);
        assert_eq!(gateway.requests()[0].path, expected);
        run("no address").exits(2).says(&format!("{prefix}_BASE_URL: the base URL is not valid"));

        world.configure(format!("[providers.{name}]\nbase_url = '{}'", configured.url()));
        run(&gateway.url()).exits(0);
        assert_eq!((gateway.request_count(), configured.request_count()), (1, 1));
    }
}

/// Runs the manual's example for a cloud platform, with only its host changed.
fn run_example(name: &str, key_variable: &str) -> Received {
    let manual = include_str!("../../../../../docs/reference/providers.md");
    let examples = manual.split("```toml").skip(1).filter_map(|rest| rest.split("```").next());
    let example =
        examples.into_iter().find(|example| example.contains(&format!("[providers.{name}]"))).unwrap();
    let (before, url) = example.split_once("https://").unwrap();
    let provider = Provider::builder()
        .key(KEY)
        .bind_thinking()
        .start([write("a", "1").with_thinking("hm"), done()])
        .unwrap();
    let world = World::new();
    world.configure(format!("{before}{}{}", provider.origin(), &url[url.find('/').unwrap()..]));

    let ran = Ran::of(world.command(&["run", "Work", "--model", name, "--json"]).env(key_variable, KEY));
    assert!(ran.exits(0).report()["costUsd"].as_f64() > Some(0.0));
    assert_eq!(provider.refusals(), [""; 0]);
    let last = provider.requests().pop().unwrap();
    assert_eq!(last.thinking().len(), 1);
    last
}

#[test]
fn the_manuals_examples_for_the_cloud_platforms_work() {
    assert_eq!(run_example("azure", "AZURE_OPENAI_API_KEY").path, "/openai/v1/responses");
    assert_eq!(run_example("bedrock", "AWS_BEARER_TOKEN_BEDROCK").path, "/anthropic/v1/messages");
    assert_has(
        &run_example("vertex", "VERTEX_ACCESS_TOKEN").path,
        "/models/claude-sonnet-5-5:streamRawPredict",
    );
}

fn first_body(world: &World, api: &str, args: &[&str]) -> Value {
    let provider = Provider::start([done()]).unwrap();
    world.bowline(&[&["run", "Hi", "--base-url", &provider.url(), "--api", api], args].concat()).exits(0);
    provider.requests().remove(0).body
}

#[test]
fn effort_comes_from_the_flag_then_the_name_then_the_configuration() {
    let world = World::new();
    world.configure("[models.'custom/m:8b']\nreasoning_effort = 'low'\n[models.'custom/phi:medium']");
    for (api, place) in [
        ("chat", "/reasoning_effort"),
        ("responses", "/reasoning/effort"),
        ("messages", "/output_config/effort"),
    ] {
        for (args, effort) in [
            (&["-m", "m:8b"][..], "low"),
            (&["-m", "m:8b:high"], "high"),
            (&["-m", "m:8b:high", "--effort", "XHigh"], "xhigh"),
        ] {
            let body = first_body(&world, api, args);
            assert_eq!(
                (&body["model"], body.pointer(place)),
                (&json!("m:8b"), Some(&json!(effort))),
                "{api}"
            );
        }
    }
    assert_eq!(first_body(&world, "chat", &["-m", "phi:medium"])["model"], "phi:medium");
    world.bowline(&["run", "Hi", "--effort", "hard"]).exits(2).says("use none, minimal, low");
}

#[test]
fn a_fallback_and_a_subagent_take_an_effort_with_their_names() {
    let delegate =
        Reply::call("Agent", json!({"description": "Look", "prompt": "Look", "model": "inherit:max"}));
    let provider = Provider::start([delegate, done(), Reply::status(401), done()]).unwrap();
    let world = World::new();
    world.configure(super::provider_table("own", &provider, "chat") + "default_model = 'big'");
    world.bowline(&["run", "Hi", "-m", "own:high", "--fallback-model", "own/small:low"]).exits(0);
    let asked = |request: &Received| {
        format!("{} {}", request.model, request.body["reasoning_effort"].as_str().unwrap())
    };
    assert_eq!(
        Vec::from_iter(provider.requests().iter().map(asked)),
        ["big high", "big max", "big high", "small low"]
    );
}

#[test]
fn readable_reasoning_is_asked_for_until_the_provider_refuses_it() {
    let world = World::new();
    assert_eq!(
        first_body(&world, "messages", &["-m", "claude-opus-5-6"])["thinking"]["display"],
        "summarized"
    );
    assert_eq!(
        first_body(&world, "messages", &["-m", "claude-opus-5-6:none"])["thinking"],
        json!({"type": "disabled"})
    );

    let unverified = Reply::status(400)
        .with_message("Your organization must be verified to generate reasoning summaries.");
    let provider = Provider::start([unverified, done()]).unwrap();
    world
        .bowline(&["run", "Hi", "--base-url", &provider.url(), "--api", "responses", "-m", "gpt-6.1-sol"])
        .exits(0);
    let asked = Vec::from_iter(provider.requests().iter().map(|request| request.body["reasoning"].clone()));
    assert_eq!(asked, [json!({"summary": "auto"}), Value::Null]);
}

#[test]
fn any_claude_name_gets_cache_markers_on_chat() {
    for name in ["anthropic/claude-opus-9", "~anthropic/claude-sonnet-latest", "team-claude"] {
        assert_has(&first_body(&World::new(), "chat", &["-m", name]).to_string(), "cache_control");
    }
}
