//! Many sessions streaming at once through `bowline serve`: the events lost, and the server's peak memory.
//! `SESSIONS` sets their number.
#![allow(clippy::unwrap_used)]

#[path = "../tests/it/serve/client.rs"]
mod client;

use std::error::Error;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use bowline_testkit::{Gate, Provider, Reply, Script};
use client::Client;
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use serde_json::{Value, json};

const TOKEN: &str = "benchmark-token";
const WORDS: usize = 200;
const PER_WORD: Duration = Duration::from_millis(50);

/// Stopped however the benchmark ends.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let sessions: usize = std::env::var("SESSIONS").map_or(Ok(1000), |count| count.parse())?;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most.min(10_000), most)?;
    let (text, gate) = ((0..WORDS).map(|word| format!("word{word} ")).collect::<String>(), Gate::new());
    let script = Script::always(Reply::text(&text).held_by(&gate));
    let provider = Provider::builder().split_chunks(false).record(false).pace(PER_WORD).start(script)?;
    let (home, root) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let mut command = Command::new(env!("CARGO_BIN_EXE_bowline"));
    command.args(["serve", "--listen", "127.0.0.1:0", "--base-url", &provider.url(), "--model", "scripted"]);
    command.env_clear().env("HOME", home.path()).env("BOWLINE_HOME", home.path()).env("BOWLINE_TOKEN", TOKEN);
    let mut server = Server(command.current_dir(root.path()).stdout(Stdio::piped()).spawn()?);
    let client = Client::new(&client::announced(&mut server.0).ok_or("the server did not start")?, TOKEN);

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
    if !provider.wait_for_requests(sessions) {
        return Err("not every session reached the provider".into());
    }
    let (opened, streaming) = (started.elapsed(), Instant::now());
    gate.open();
    let heard: Vec<_> =
        followers.into_iter().map(|(session, follower)| (session, follower.join().unwrap())).collect();
    let streamed = streaming.elapsed();

    let (mut events, mut lost, mut disordered) = (0, 0, 0);
    for (session, (words, seen, count)) in heard {
        let transcript = client.get(&format!("{session}/transcript")).json(200);
        let stored = numbers(transcript["events"].as_array().unwrap());
        events += count;
        lost +=
            stored.len().saturating_sub(seen.len()) + WORDS.saturating_sub(words.split_whitespace().count());
        disordered += usize::from(seen != stored || words != text);
    }
    drop(server);
    let unit = if cfg!(target_os = "macos") { 1024.0 * 1024.0 } else { 1024.0 };
    let peak = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 / unit;
    println!("{sessions} sessions opened in {opened:.1?}, then {events} events streamed in {streamed:.1?}");
    println!("events lost: {lost}; streams that differ from their log or reply: {disordered}");
    println!("the server's peak resident size: {peak:.1} MiB");
    if lost + disordered > 0 { Err("events were lost".into()) } else { Ok(()) }
}

fn numbers(events: &[Value]) -> Vec<u64> {
    events.iter().filter_map(|event| event["seq"].as_u64()).collect()
}
