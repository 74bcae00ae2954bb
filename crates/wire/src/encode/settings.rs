//! The small fields of a request: everything but the prompt.

use serde_json::{Map, Value, json};

use super::RESERVED_FIELDS;
use super::history::non_blank;
use crate::{Dialect, Quirk, Request, Target};

const MAX_METADATA_PAIRS: usize = 16;
/// OpenAI's limit on metadata keys and on the cache key.
const MAX_KEY_CHARS: usize = 64;
const MAX_METADATA_CHARS: usize = 512;

pub(super) fn settings(request: &Request<'_>, target: &Target) -> Map<String, Value> {
    let mut fields = Map::new();
    let mut set = |key: &str, value: Option<Value>| {
        fields.extend(value.map(|value| (key.to_owned(), value)));
    };
    let when = |quirk, value: Value| target.has(quirk).then_some(value);

    let limit = target.output_limit(request);
    let effort = if request.least_reasoning { &target.least_effort } else { &target.effort }.as_deref();
    let switched_off = effort == Some("none") && target.has(Quirk::Thinking);
    let effort = effort.filter(|_| !switched_off);
    let thinking = |on| when(Quirk::Thinking, json!({ "type": if switched_off { "disabled" } else { on } }));
    let mut temperature = request.temperature.filter(|t| t.is_finite() && target.has(Quirk::Temperature));

    set("stream", Some(true.into()));
    match target.dialect {
        Dialect::Chat => {
            let name =
                if target.has(Quirk::MaxCompletionTokens) { "max_completion_tokens" } else { "max_tokens" };
            set(name, Some(limit.into()));
            set("stream_options", when(Quirk::StreamUsage, json!({ "include_usage": true })));
            set("thinking", thinking("enabled"));
            set("reasoning_effort", effort.map(Value::from));
        }
        Dialect::Responses => {
            set("max_output_tokens", Some(limit.into()));
            set("store", Some(false.into()));
            set("tool_choice", request.forbids_tools.then(|| "none".into()));
            set("include", when(Quirk::EncryptedReasoning, json!(["reasoning.encrypted_content"])));
            set("reasoning", effort.map(|effort| json!({ "effort": effort })));
            if request.trailing.and_then(non_blank).is_some() {
                // The implicit breakpoint would pay to cache text that never comes again.
                set("prompt_cache_options", when(Quirk::CacheMarkers, json!({ "mode": "explicit" })));
            }
        }
        Dialect::Messages => {
            set("max_tokens", Some(limit.into()));
            set("thinking", thinking("adaptive"));
            set("output_config", effort.map(|effort| json!({ "effort": effort })));
            // Messages takes no temperature above 1, and none beside thinking.
            temperature =
                temperature.filter(|_| switched_off || !target.has(Quirk::Thinking)).map(|t| t.min(1.0));
        }
    }
    set("temperature", temperature.map(|t| t.clamp(0.0, 2.0).into()));
    if target.dialect != Dialect::Messages {
        let key = request.cache_key.map(|key| cut(key, MAX_KEY_CHARS));
        set("prompt_cache_key", key.and_then(|key| when(Quirk::CacheKey, key.into())));
    }
    let pairs =
        request.metadata.map(|pairs| metadata(pairs, target.dialect)).filter(|pairs| !pairs.is_empty());
    set("metadata", pairs.and_then(|pairs| when(Quirk::Metadata, pairs.into())));

    merge(&mut fields, &target.extra_body);
    if fields.get("stream") == Some(&Value::Bool(false)) {
        fields.shift_remove("stream_options");
    }
    fields.retain(|key, _| !RESERVED_FIELDS.contains(&key.as_str()));
    fields
}

fn metadata(pairs: &Map<String, Value>, dialect: Dialect) -> Map<String, Value> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    pairs
        .iter()
        .filter(|(key, _)| dialect != Dialect::Messages || *key == "user_id")
        .take(MAX_METADATA_PAIRS)
        .map(|(key, value)| (cut(key, MAX_KEY_CHARS), cut(&text(value), MAX_METADATA_CHARS).into()))
        .collect()
}

fn cut(text: &str, chars: usize) -> String {
    text.chars().take(chars).collect()
}

fn merge(fields: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (key, value) in extra {
        match (fields.get_mut(key), value) {
            (Some(Value::Object(ours)), Value::Object(theirs)) => merge(ours, theirs),
            _ => drop(fields.insert(key.clone(), value.clone())),
        }
    }
}
