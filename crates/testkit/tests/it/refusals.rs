//! Malformed conversations, each beside a twin that is accepted.

use bowline_testkit::{Dialect, Provider, Reply, Script};
use serde_json::{Value, json};

use crate::{
    client::{VERSION, open, post},
    conversation::{Conversation, first_request, history_key, insert, remove, set, user},
};

#[test]
fn every_dialect_wants_a_model_a_history_and_sound_tool_names() {
    for dialect in Dialect::ALL {
        let talk = Conversation::new(dialect);
        talk.refuses("model", remove("/model"));
        talk.refuses(history_key(dialect), set(&format!("/{}", history_key(dialect)), json!([])));
        talk.refuses("must be unique", insert("/tools/1", talk.body["tools"][0].clone()));
        let named =
            |name| serde_json::from_str(&talk.body["tools"][0].to_string().replace("look", name)).unwrap();
        talk.accepts(insert("/tools/1", named("look-2")));
        talk.refuses("should match pattern", insert("/tools/1", named("look.2")));
        talk.refuses("role", set(&format!("/{}/0/role", history_key(dialect)), json!("narrator")));
    }
}

#[test]
fn chat_pairs_calls_with_results() {
    let talk = Conversation::new(Dialect::Chat);
    talk.refuses("did not have response messages: call_0_1", remove("/messages/4"));
    talk.refuses("did not have response messages", insert("/messages/4", user("Wait.")));
    talk.accepts(insert("/messages/5", user("Wait.")));
    talk.refuses("must be a response to", remove("/messages/2"));
    talk.refuses("must be a response to", insert("/messages/5", talk.body["messages"][4].clone()));
}

#[test]
fn chat_checks_the_shape_of_messages() {
    let talk = Conversation::new(Dialect::Chat);
    let image = json!([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]);
    talk.refuses("only allowed for messages with role 'user'", set("/messages/3/content", image.clone()));
    talk.accepts(set("/messages/1/content", image));
    talk.refuses("expected a string", set("/messages/2/tool_calls/0/function/arguments", json!({})));
    talk.accepts(set("/messages/2/tool_calls/0/function/arguments", json!("{oops")));
    talk.refuses("tool_calls[0].id", set("/messages/2/tool_calls/0/id", json!("")));
    talk.refuses("empty array", set("/messages/2/tool_calls", json!([])));
    talk.refuses("got null", insert("/messages/5", json!({"role": "assistant", "content": null})));
    talk.refuses("stream_options", insert("/stream_options", json!({})));
    talk.refuses("tools[0].function", set("/tools/0", json!({"type": "function", "name": "look"})));
    talk.accepts(insert("/tool_choice", json!("auto")));
    talk.refuses("tool_choice", |body| (body["tools"], body["tool_choice"]) = (Value::Null, "auto".into()));
}

#[test]
fn responses_pairs_calls_with_results() {
    let talk = Conversation::new(Dialect::Responses);
    talk.refuses("No tool output found for function call call_0_1", remove("/input/5"));
    talk.refuses("No tool call found for function call output", remove("/input/3"));
    talk.refuses("No tool output found", set("/input/5/type", json!("custom_tool_call_output")));
    talk.accepts(|body| {
        remove("/input/3")(body);
        body["previous_response_id"] = "resp_0".into();
    });
}

#[test]
fn responses_checks_the_shape_of_items() {
    let talk = Conversation::new(Dialect::Responses);
    let part = |kind| json!([{"type": kind, "text": "x"}]);
    talk.refuses("Supported values", set("/input/0/content", part("output_text")));
    talk.refuses("Supported values", set("/input/4/output", part("text")));
    talk.accepts(set("/input/4/output", part("input_text")));
    talk.refuses("input[4].output", remove("/input/4/output"));
    talk.refuses("expected a string", set("/input/2/arguments", json!({})));
    talk.refuses("tools[0].name", set("/tools", first_request(Dialect::Chat)["tools"].clone()));
}

#[test]
fn messages_pairs_calls_with_results() {
    let talk = Conversation::new(Dialect::Messages);
    let (text, system) =
        (json!({"type": "text", "text": "Also."}), json!({"role": "system", "content": "Note."}));
    talk.refuses("messages.1: `tool_use` ids were found without", remove("/messages/2"));
    talk.refuses("immediately after: toolu_0_1", remove("/messages/2/content/1"));
    talk.refuses("immediately after", insert("/messages/2/content/0", text.clone()));
    talk.accepts(insert("/messages/2/content/2", text));
    talk.refuses("immediately after", insert("/messages/2", system.clone()));
    talk.accepts(insert("/messages/3", system));
    talk.refuses("unexpected `tool_use_id`", remove("/messages/1"));
    talk.refuses("unexpected `tool_use_id`", set("/messages/2/content/0/tool_use_id", json!("other")));
}

#[test]
fn messages_wants_unique_well_formed_ids() {
    let talk = Conversation::with(Provider::builder(), Dialect::Messages, 2);
    let rename = |id: &'static str| {
        move |body: &mut Value| {
            *body = serde_json::from_str(&body.to_string().replace("toolu_1_0", id)).unwrap()
        }
    };
    talk.accepts(rename("other-1"));
    talk.refuses("ids must be unique", rename("toolu_0_0"));
    talk.refuses("should match pattern", rename("functions.look:0"));
}

#[test]
fn messages_checks_the_shape_of_blocks() {
    let talk = Conversation::new(Dialect::Messages);
    let text = |text| json!([{"type": "text", "text": text}]);
    let image =
        |kind| json!([{"type": "image", "source": {"type": "base64", "media_type": kind, "data": "AA"}}]);
    talk.refuses("max_tokens: Field required", remove("/max_tokens"));
    talk.refuses("input_schema", remove("/tools/0/input_schema"));
    talk.refuses("valid dictionary", set("/messages/1/content/1/input", json!("{oops")));
    for place in ["/system", "/messages/0/content", "/messages/2/content/0/content"] {
        talk.refuses("must be non-empty", set(place, text("")));
        talk.refuses("non-whitespace", set(place, text("\n")));
        talk.accepts(set(place, text("x")));
    }
    talk.refuses("non-whitespace", set("/messages/0/content", json!(" ")));
    talk.refuses("non-empty content", set("/messages/0/content", json!([])));
    talk.refuses("only be in `assistant`", set("/messages/1/role", json!("user")));
    talk.refuses("media_type", set("/messages/2/content/0/content", image("image/bmp")));
    talk.accepts(set("/messages/2/content/0/content", image("image/png")));
    let empty = |is_error| json!({"type": "tool_result", "tool_use_id": "toolu_0_0", "is_error": is_error});
    talk.refuses("cannot be empty", set("/messages/2/content/0", empty(true)));
    talk.accepts(set("/messages/2/content/0", empty(false)));
    talk.refuses("greater than", insert("/thinking", json!({"type": "enabled", "budget_tokens": 99})));
    talk.accepts(insert("/thinking", json!({"type": "enabled", "budget_tokens": 98})));
}

#[test]
fn messages_limits_cache_markers_and_their_order() {
    let talk = Conversation::new(Dialect::Messages);
    let mark = |ttls: &'static [&str]| {
        let places =
            ["/tools/0", "/messages/1/content/1", "/messages/2/content/0", "/messages/2/content/1", ""];
        move |body: &mut Value| {
            for (place, ttl) in places.iter().zip(ttls) {
                insert(&format!("{place}/cache_control"), json!({"type": "ephemeral", "ttl": ttl}))(body);
            }
        }
    };
    talk.accepts(mark(&["1h", "1h", "5m", "5m"]));
    talk.refuses("A maximum of 4 blocks with cache_control may be provided. Found 5.", mark(&["5m"; 5]));
    talk.refuses("must not come after", mark(&["5m", "1h"]));
    talk.refuses(
        "not permitted",
        insert("/messages/1/content/0/cache_control", json!({"type": "ephemeral"})),
    );
}

#[test]
fn the_key_and_the_version_header_are_required() {
    let provider = Provider::builder().key("sesame").start(Script::always(Reply::text("In."))).unwrap();
    let bearer = ("authorization", "Bearer sesame");
    for dialect in Dialect::ALL {
        let (line, body) = (format!("POST /v1{}", dialect.path()), first_request(dialect).to_string());
        let status = |headers: &[_]| open(&provider, &line, headers, body.as_bytes()).finish().status;
        let anthropic = dialect == Dialect::Messages;
        assert_eq!(status(&[VERSION, bearer]), 200);
        assert_eq!(status(&[VERSION]), 401);
        assert_eq!(status(&[VERSION, ("authorization", "Bearer wrong")]), 401);
        assert_eq!(status(&[VERSION, ("x-api-key", "sesame")]), if anthropic { 200 } else { 401 });
        assert_eq!(status(&[bearer]), if anthropic { 400 } else { 200 });
    }
}

#[test]
fn an_overflow_has_each_servers_own_words() {
    let window = || Provider::builder().context_window(100);
    for (options, dialect, words) in [
        (window(), Dialect::Chat, "maximum context length is 100 tokens"),
        (window(), Dialect::Responses, "exceeds the context window"),
        (window(), Dialect::Messages, "tokens > 100 maximum"),
        (window().llama_server(), Dialect::Chat, "exceeds the available context size"),
    ] {
        let place = format!("/{}/0/content", history_key(dialect));
        Conversation::with(options, dialect, 1).refuses(words, set(&place, "x".repeat(400).into()));
    }
}

#[test]
fn a_refused_request_uses_no_reply_and_running_out_is_a_refusal() {
    let provider = Provider::start([Reply::text("One.")]).unwrap();
    let body = first_request(Dialect::Chat);
    let statuses = [&json!({}), &body, &body].map(|body| post(&provider, Dialect::Chat, body).status);
    assert_eq!(statuses, [400, 200, 400]);
    assert_eq!(provider.refusals(), ["model: Field required", "The script ran out after 1 replies."]);
}
