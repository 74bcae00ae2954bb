//! Many sessions streaming at once through `bowline serve`: the events lost, and the server's peak memory.
//! `SESSIONS` sets their number, and `IDLE_SESSIONS` that of further ones, which stay open after a turn of their own.
#![allow(clippy::unwrap_used)]

mod support;

use std::time::{Duration, Instant};

use bowline_testkit::{Latch, Provider, Received, Reply};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};
use support::client::Client;
use support::{Outcome, Server, bowline, peak_of_children, setting};

/// How many callers open the idle sessions at once.
const CALLERS: usize = 32;
const WORDS: usize = 200;
const PER_WORD: Duration = Duration::from_millis(50);

fn main() -> Outcome {
    let sessions = setting("SESSIONS", 1000)?;
    let idle_sessions = setting("IDLE_SESSIONS", 9000)?;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most.min(10_000), most)?;
    let text = (0..WORDS).map(|word| format!("word{word} ")).collect::<String>();
    let gate = Latch::new();
    let long_reply = Reply::text(&text).held_by(&gate);
    let script = move |request: &Received| {
        if request.contains("Speak") { long_reply.clone() } else { Reply::text("Yes.") }
    };
    let provider = Provider::builder().split_chunks(false).record(false).pace(PER_WORD).start(script)?;
    let home = tempfile::tempdir()?;
    let root = tempfile::tempdir()?;
    let most_open = (sessions + idle_sessions).to_string();
    let flags = ["--max-sessions", &most_open, "--idle-timeout", "1h"];
    let server = Server::start(bowline(home.path(), root.path()), &provider.url(), &flags)?;
    let client = &server.client;
    open_idle_sessions(client, idle_sessions);

    let started = Instant::now();
    let follow = |_| {
        let session = client.session(json!({}));
        let mut stream = client.get(&format!("{session}/events"));
        client.post(&format!("{session}/turns"), json!({"prompt": "Speak"})).json(202);
        let follower = std::thread::spawn(move || {
            let events = stream.until("turn_finished");
            let words = events
                .iter()
                .filter(|event| event["type"] == "text_delta")
                .filter_map(|event| event["text"].as_str());
            (words.collect::<String>(), numbers(&events), events.len())
        });
        (session, follower)
    };
    let followers: Vec<_> = (0..sessions).map(follow).collect();
    // No reply starts until every session has asked, so that they all stream at once.
    if !provider.wait_for_requests(idle_sessions + sessions) {
        return Err("not every session reached the provider".into());
    }
    let opened = started.elapsed();
    let streaming = Instant::now();
    gate.open();
    let heard: Vec<_> =
        followers.into_iter().map(|(session, follower)| (session, follower.join().unwrap())).collect();
    let streamed = streaming.elapsed();

    let mut events = 0;
    let mut lost = 0;
    let mut disordered = 0;
    for (session, (words, seen, count)) in heard {
        let transcript = client.get(&format!("{session}/transcript")).json(200);
        let stored = numbers(transcript["events"].as_array().unwrap());
        events += count;
        lost +=
            stored.len().saturating_sub(seen.len()) + WORDS.saturating_sub(words.split_whitespace().count());
        disordered += usize::from(seen != stored || words != text);
    }
    let metrics = client.get("/metrics").text(200);
    let open =
        metrics.lines().find_map(|line| line.strip_prefix("bowline_sessions_open ")).unwrap_or_default();
    drop(server);
    let peak = peak_of_children()?;
    println!("{sessions} sessions opened in {opened:.1?}, then {events} events streamed in {streamed:.1?}");
    println!("events lost: {lost}; streams that differ from their log or reply: {disordered}");
    println!("the server's peak resident size, with {open} sessions open: {peak:.1} MiB");
    if lost + disordered > 0 { Err("events were lost".into()) } else { Ok(()) }
}

fn open_idle_sessions(client: &Client, count: usize) {
    std::thread::scope(|scope| {
        for caller in 0..CALLERS {
            scope.spawn(move || {
                for _ in (caller..count).step_by(CALLERS) {
                    let turns = format!("{}/turns", client.session(json!({})));
                    let turn = client.post(&turns, json!({"prompt": "Ready?", "wait": true})).json(200);
                    assert_eq!(turn["outcome"], "completed");
                }
            });
        }
    });
}

fn numbers(events: &[Value]) -> Vec<u64> {
    events.iter().filter_map(|event| event["seq"].as_u64()).collect()
}
