//! What a generation looks like on the wire.

use bowline_testkit::{Builder, Dialect, Provider, Reply, Usage};
use serde_json::{Value, json};

use crate::{
    client::{Answer, post},
    conversation::{first_request, streaming},
};

const TEXT: &str = "Grüße, 世界 🌍\nand a second line.";

fn rich() -> Reply {
    Reply::text(TEXT).and_raw_call("look", "{\"at\":\"é\"}").with_id("mine").with_thinking("Let me see.")
}

fn fetch(options: Builder, reply: Reply, dialect: Dialect, body: fn(Dialect) -> Value) -> Answer {
    post(&options.start([reply]).unwrap(), dialect, &body(dialect))
}

fn stream(reply: Reply, dialect: Dialect) -> Answer {
    fetch(Provider::builder(), reply, dialect, streaming)
}

#[test]
fn chat_streams_thinking_text_and_calls() {
    let answer = stream(rich().and_call("look", json!({})), Dialect::Chat);
    let joined = |field| answer.joined(&format!("/choices/0/{field}"));
    assert_eq!(joined("delta/reasoning_content"), "Let me see.");
    assert_eq!(joined("delta/content"), TEXT);
    assert_eq!(joined("delta/tool_calls/0/function/arguments"), "{\"at\":\"é\"}{}");
    assert_eq!(joined("delta/tool_calls/0/id"), "minecall_0_0");
    assert_eq!(joined("finish_reason"), "tool_calls");
    assert!(answer.text().ends_with("data: [DONE]\n\n"));
}

#[test]
fn messages_streams_thinking_text_and_calls() {
    let answer = stream(rich(), Dialect::Messages);
    let whole = fetch(Provider::builder(), rich(), Dialect::Messages, first_request).json();
    assert_eq!(answer.joined("/content_block/type"), "thinkingtexttool_use");
    assert_eq!(answer.joined("/delta/thinking"), "Let me see.");
    assert_eq!(answer.joined("/delta/signature"), whole["content"][0]["signature"]);
    assert_eq!(answer.joined("/delta/text"), TEXT);
    assert_eq!(answer.joined("/delta/partial_json"), whole["content"][2]["input"].to_string());
    assert_eq!(answer.joined("/delta/stop_reason"), "tool_use");
}

#[test]
fn responses_streams_numbered_events_that_add_up_to_the_whole() {
    let answer = stream(rich(), Dialect::Responses);
    let whole = fetch(Provider::builder(), rich(), Dialect::Responses, first_request).json();
    let events = answer.events();
    assert_eq!(answer.joined("/delta"), format!("Let me see.{TEXT}{{\"at\":\"é\"}}"));
    assert!(events.iter().enumerate().all(|(n, event)| event["sequence_number"] == n));
    let done = events.iter().filter(|event| event["type"] == "response.output_item.done");
    assert_eq!(Value::from_iter(done.map(|event| event["item"].clone())), whole["output"]);
    assert_eq!(events.last().unwrap()["response"], whole);
}

#[test]
fn usage_and_the_output_limit_are_told_in_each_dialects_way() {
    let reply = Reply::text("Cut").at_output_limit().with_usage(Usage::new(10, 7).with_cache(200, 3000));
    for (dialect, input, total, stop, reason) in [
        (Dialect::Chat, "prompt_tokens", 3210, "/choices/0/finish_reason", "length"),
        (Dialect::Responses, "input_tokens", 3210, "/incomplete_details/reason", "max_output_tokens"),
        (Dialect::Messages, "input_tokens", 10, "/stop_reason", "max_tokens"),
    ] {
        let whole = fetch(Provider::builder(), reply.clone(), dialect, first_request).json();
        assert_eq!(whole["usage"][input], total);
        assert_eq!(whole.pointer(stop).unwrap(), reason);
        let streamed = stream(reply.clone(), dialect).text();
        assert!(streamed.contains(&format!("\"{input}\":{total}")) && streamed.contains(reason));
    }
}

#[test]
fn chat_streams_usage_only_when_asked() {
    let unasked = |dialect| {
        let mut body = streaming(dialect);
        body["stream_options"] = Value::Null;
        body
    };
    assert!(!fetch(Provider::builder(), rich(), Dialect::Chat, unasked).text().contains("usage"));
}

#[test]
fn seeds_split_the_same_bytes_in_different_and_awkward_places() {
    let chunks = |options: Builder| fetch(options.crlf(), rich(), Dialect::Messages, streaming).chunks;
    let whole = chunks(Provider::builder().split_chunks(false));
    assert_eq!(whole.len(), 1);
    let runs: Vec<_> = (0..8).map(|seed| chunks(Provider::builder().seed(seed))).collect();
    assert!(runs.iter().all(|run| run.concat() == whole[0]));
    assert_eq!(runs[3], chunks(Provider::builder().seed(3)));
    assert_ne!(runs[0], runs[1]);
    assert!(runs.iter().flatten().any(|chunk| chunk.ends_with(b"\r")));
    assert!(runs.iter().flatten().any(|chunk| std::str::from_utf8(chunk).is_err()));
}

#[test]
fn pacing_sends_a_word_at_a_time() {
    let options = Provider::builder().pace(std::time::Duration::from_millis(1)).split_chunks(false);
    let answer = fetch(options, Reply::text("one two three"), Dialect::Messages, streaming);
    let words: Vec<_> =
        answer.events().iter().filter_map(|event| event["delta"].get("text").cloned()).collect();
    assert_eq!(words, ["one ", "two ", "three"]);
    assert_eq!(answer.chunks.len(), 4);
}

#[test]
fn llama_server_leaves_fields_out() {
    for (dialect, field) in [
        (Dialect::Responses, "output_index"),
        (Dialect::Responses, "sequence_number"),
        (Dialect::Responses, "\"id\":\"fc_"),
        (Dialect::Messages, "\"input\":"),
    ] {
        assert!(stream(rich(), dialect).text().contains(field));
        assert!(
            !fetch(Provider::builder().llama_server(), rich(), dialect, streaming).text().contains(field)
        );
    }
}
