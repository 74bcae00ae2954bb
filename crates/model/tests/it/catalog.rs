//! Names, keys, limits and prices. Nothing here opens a connection.

use bowline_model::recovery::settings_for;
use bowline_model::{CatalogConfig, RetryPolicy};
use bowline_projection::{KnownModel, Plan, Settings};
use bowline_wire::{Dialect, Item, Replay, Request, Usage};

use crate::support::*;

#[test]
fn base_urls_are_taken_in_every_usual_form() {
    for (given, expected) in [
        ("http://h:1", "http://h:1/v1/chat/completions"),
        (" http://h:1/v1/ ", "http://h:1/v1/chat/completions"),
        ("http://h/vendor", "http://h/vendor/v1/chat/completions"),
        ("http://h/v1beta/openai/", "http://h/v1beta/openai/chat/completions"),
        ("http://h/own/chat/completions?api-version=1", "http://h/own/chat/completions?api-version=1"),
    ] {
        assert_eq!(model_at(given, Dialect::Chat, "m").endpoint().url().as_str(), expected);
    }
    for bad in ["localhost:8080", "", "ftp://h", "127.0.0.1:80/v1"] {
        let error = catalog("", &[]).endpoint(bad, Dialect::Chat, "m", None).unwrap_err();
        assert!(error.to_string().contains("http://"), "{error}");
    }
    for (host, expected) in [
        ("", "http://127.0.0.1:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":9", "http://127.0.0.1:9/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("https://box/", "https://box/v1"),
    ] {
        assert_eq!(catalog("", &[("OLLAMA_HOST", host)]).resolve("ollama/m").unwrap().base_url(), expected);
    }
}

#[test]
fn keys_choose_a_provider_and_are_all_known() {
    let config = "[providers.own]\nbase_url = 'http://h'\napi_key_env = 'OWN'\nheaders = { x-token = 'Bearer sesame' }";
    let env = [("ANTHROPIC_API_KEY", " "), ("GEMINI_API_KEY", "gemini-key\r\n"), ("OWN", "own-key")];
    let catalog = catalog(config, &env);
    assert_eq!(catalog.first_with_key().unwrap().unwrap().provider(), "gemini");
    assert_eq!(catalog.secrets(), ["gemini-key", "own-key", "sesame"]);
    for variable in ["OWN", "OPENAI_API_KEY", "BOWLINE_API_KEY"] {
        assert!(catalog.key_variables().iter().any(|known| known == variable));
    }
    for (id, cause) in
        [("anthropic/m", "set ANTHROPIC_API_KEY"), ("gpt-5", "ollama, own"), ("own", "own/NAME")]
    {
        assert!(catalog.resolve(id).unwrap_err().to_string().contains(cause), "{id}");
    }
}

#[test]
fn limits_and_prices_are_known_overridden_or_unknown() {
    let config = r#"
        [models."custom/claude-opus-5"]
        output_price = 50
        [models."custom/own"]
        context_window = 4000
        input_price = 1
        output_price = 2
    "#;
    let usage = Usage::new(10_000, 100_000, 20_000, 1_000);
    for (name, limits, binds, micro_dollars) in [
        ("anthropic/claude-sonnet-5.5", (1_000_000, 128_000), true, Some(90_000)),
        ("claude-haiku-4-5-20251001", (200_000, 64_000), false, Some(50_000)),
        ("claude-haiku-5-5", (1_000_000, 128_000), true, Some(25_000)),
        ("claude-opus-5", (1_000_000, 128_000), false, Some(275_000)),
        ("claude-opus-5-9", (1_000_000, 128_000), true, None),
        ("gpt-5-unheard-of", (272_000, 128_000), false, None),
        ("unheard-of", (128_000, 8_192), false, None),
        ("own", (4_000, 2_000), false, Some(132_000)),
    ] {
        let model = catalog(config, &[]).endpoint("http://h", Dialect::Messages, name, None).unwrap();
        let info = model.info();
        let cost = model.cost(&usage).map(|usd| (usd * 1e6).round() as u64);
        let seen = ((info.context_window, info.max_output_tokens), info.binds_thinking, cost);
        assert_eq!(seen, (limits, binds, micro_dollars), "{name}");
    }
}

/// The proxy plans from a model's name alone, and the runtime from the catalog.
#[tokio::test]
async fn the_catalog_and_the_planner_agree_on_every_known_model() {
    let catalog = catalog("", &[]);
    let tools = tools();
    let parts = [call("a", "{}")];
    let reply = Item::Assistant { parts: &parts, reasoning: Replay::Native };
    let items = vec![Item::User("Go"), reply, result("a", "output")];
    let request = Request { tools: &tools, items, ..Request::default() };
    for known in KnownModel::all() {
        for dialect in Dialect::ALL {
            let model = catalog.endpoint("http://h", dialect, &known.name, None).unwrap();
            assert_eq!(model.info().prices, Some(known.prices));
            let prepared = model.prepare(&request, Settings::default()).await;
            let by_catalog = prepared.sent_plan().unwrap();
            let body = model.encode(&request).into();
            let by_name = Plan::new(dialect, body, &Settings::default(), &|| false).unwrap();
            assert_eq!(by_name.conversation_bill(), by_catalog.conversation_bill(), "{}", known.name);
            assert_eq!(by_name.binds_thinking(), by_catalog.binds_thinking(), "{}", known.name);
        }
    }
}

#[test]
fn a_stored_session_is_planned_without_the_table() {
    assert!(!settings_for(&hello(), Settings::default()).use_list_prices);
}

#[test]
fn a_variant_of_a_custom_model_keeps_its_url_and_key() {
    let base = model_at("http://h/v1?team=a", Dialect::Messages, "m");
    let variant = catalog("", &[]).variant(&base, None, Some("claude-opus-5")).unwrap();
    assert_eq!((variant.id(), variant.info().context_window), ("custom/claude-opus-5", 1_000_000));
    assert_eq!(variant.endpoint().url().as_str(), "http://h/v1/messages?team=a");
    assert_eq!(variant.endpoint().headers()["x-api-key"], KEY);
}

#[test]
fn bad_configuration_names_its_cause() {
    for (config, cause) in [
        ("[providers.own]", "base_url is missing"),
        ("[providers.'a/b']\nbase_url = 'http://h'", "slash"),
        ("[providers.openai]\napi_key_env = 'sk-pasted'", "not the key"),
        ("[providers.openai]\nheaders = { 'a b' = 'c' }", "header name"),
        ("[providers.openai]\nheaders = { a = \"c\\nd: e\" }", "line break"),
        ("[providers.openai]\nextra_body = { tools = [] }", "`tools`"),
        ("[models.plain]", "provider/name"),
        ("[models.'opnai/m']", "unknown provider"),
        ("[models.'openai/m']\ncontext_window = 0", "at least 1"),
        ("[models.'openai/m']\ninput_price = 1", "output_price"),
        ("[models.'openai/gpt-5']\ninput_price = nan", "from 0 up"),
    ] {
        let error = try_catalog(config, &[]).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("pasted"), "{error}");
    }
    for typo in ["[providers.openai]\nbaseurl = ''", "[providers.openai]\nquirks = { vison = true }"] {
        assert!(toml::from_str::<CatalogConfig>(typo).is_err());
    }
    let error = toml::from_str::<RetryPolicy>("attempts = 0").unwrap().validate().unwrap_err();
    assert_eq!(error.to_string(), "retry.attempts must be from 1 to 100, not 0");
}

#[test]
fn the_manuals_examples_are_valid() {
    let manual = include_str!("../../../../docs/reference/providers.md");
    let examples: String =
        manual.split("```toml").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    let mut tables: toml::Table = toml::from_str(&examples).unwrap();
    assert_eq!(tables.remove("retry").unwrap().try_into(), Ok(RetryPolicy::default()));
    let model = catalog(&tables.to_string(), &[("LAB_API_KEY", KEY)]).resolve("lab").unwrap();
    assert_eq!(model.info().context_window, 65_536);
}
