use bowline_testkit::{Provider, Reply, Script};
use serde_json::{Value, json};

use super::document::assert_described;
use super::{Server, fields};
use crate::support::*;

fn numbers(events: &[Value]) -> Vec<u64> {
    events.iter().filter_map(|event| event["seq"].as_u64()).collect()
}

#[test]
fn a_stream_gives_live_events_in_order_and_resumes_anywhere() {
    let text = "One\ntwo\r\n\r\ndata: three";
    let (world, provider) = (World::new(), provider([write("a", "a"), Reply::text(text)]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let mut stream = server.follow(&session);
    assert_eq!(stream.header("content-type"), "text/event-stream");
    server.submit(&session, json!({"prompt": "Go"}));
    let live = stream.until("turn_finished");
    let mut kinds: Vec<_> = live.iter().map(|event| event["type"].as_str().unwrap()).collect();
    kinds.dedup();
    let expected = "turn_started request_started reply tool_started tool_finished request_started text_delta reply turn_finished";
    assert_eq!(kinds.join(" "), expected);
    assert_eq!(
        fields(&live, "text_delta", "text").iter().filter_map(Value::as_str).collect::<String>(),
        text
    );

    let stored = numbers(&server.transcript(&session));
    assert_eq!(numbers(&live), stored);
    for seen in 1..stored.len() {
        let id = stored[seen - 1].to_string();
        assert_eq!(
            numbers(&server.with("Last-Event-ID", &id).follow(&session).until("turn_finished")),
            stored[seen..]
        );
        assert_eq!(
            numbers(&server.get(&format!("{session}/events?after={id}")).until("turn_finished")),
            stored[seen..]
        );
    }
    for id in ["x", "-1", "9999", "18446744073709551615"] {
        server.with("Last-Event-ID", id).follow(&session).refused(400, "Last-Event-ID");
    }
}

#[test]
fn subscribers_who_join_at_any_moment_miss_and_repeat_nothing() {
    let steps = (0..40).map(|step| write(&format!("{step}.txt"), "x"));
    let (world, provider) = (World::new(), provider(steps.chain([done()]).collect::<Vec<_>>()));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    server.submit(&session, json!({"prompt": "Go"}));
    let streams: Vec<_> = (0..=40)
        .step_by(4)
        .map(|step| provider.wait_for_requests(step).then(|| server.follow(&session)))
        .collect();
    for stream in streams {
        assert_eq!(numbers(&stream.unwrap().until("turn_finished")), numbers(&server.transcript(&session)));
    }
}

#[test]
fn a_subscriber_who_does_not_read_stalls_nothing_and_catches_up() {
    let world = World::new();
    let reply = Reply::text(format!("{} ", "x".repeat(20_000)).repeat(5));
    let provider =
        Provider::builder().split_chunks(false).record(false).start(Script::always(reply)).unwrap();
    world.configure("[models.\"custom/scripted\"]\ncontext_window = 100000000\n");
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let (mut stream, mut turns) = (server.follow(&session), 0);
    while server.metric("subscriber_lags_total") == 0.0 {
        assert_eq!(server.ask(&session, "More")["outcome"], "completed");
        turns += 1;
        assert!(turns < 200, "its inbox has no bound");
    }
    let heard: Vec<_> = (0..turns).flat_map(|_| stream.until("turn_finished")).collect();
    assert_ne!(fields(&heard, "lagged", "type").len(), 0);

    let (mut stored, mut after) = (Vec::new(), json!(0));
    while !after.is_null() {
        let page = server.get(&format!("{session}/transcript?after={after}")).json(200);
        stored.extend(numbers(page["events"].as_array().unwrap()));
        after = page["next"].clone();
    }
    assert_eq!(numbers(&heard), stored);
}

#[test]
fn a_quiet_stream_gets_keep_alives() {
    let (world, provider) = (World::new(), provider([]));
    let server = Server::start(&world, &provider, &[]);
    let mut stream = server.follow(&server.session(json!({})));
    assert_eq!([stream.frame().concat().trim(), stream.frame().concat().trim()], [":", ":"]);
}

#[test]
fn every_event_names_its_turn_wherever_a_reader_starts() {
    let script = [done(), write("a.txt", "a"), Reply::text("Second.")];
    let (world, provider) = (World::new(), provider(script));
    let server = Server::start(&world, &provider, &["--permissions", "ask"]);
    let session = server.session(json!({}));
    let first = server.ask(&session, "First")["id"].clone();
    let mut stream = server.follow(&session);
    assert!(stream.until("turn_finished").iter().all(|event| event["turn"] == first));

    let second =
        server.turn(&session, json!({"prompt": "Second", "expect": ["a.txt"]})).json(202)["id"].clone();
    let mut live = stream.until("approval_requested");
    let approval = live.last().unwrap()["id"].as_str().unwrap().to_owned();
    server.post(&format!("{session}/approvals/{approval}"), json!({"approve": true})).text(204);
    live.extend(stream.until("turn_finished"));
    let started = numbers(&live)[0];
    let page = |route: String| {
        server.get(&format!("{session}/{route}")).json(200)["events"].as_array().unwrap().clone()
    };
    let mut history = page("history".to_owned());
    history.retain(|event| event["seq"].as_u64() >= Some(started));
    let resumed = server.get(&format!("{session}/events?after={started}")).until("turn_finished");
    let transcript = page(format!("transcript?after={started}"));
    let verdicts = page(format!("verdicts?after={started}"));

    let document = server.get("/openapi.json").json(200);
    for events in [live, resumed, history, transcript, verdicts] {
        assert!(events.len() > 1);
        for event in events {
            assert_eq!(event["turn"], second, "{event}");
            assert_described(&document, &document["components"]["schemas"]["StreamEvent"], &event);
        }
    }
}
