//! `bowline proxy` under load: many streams at once with its peak memory, then small requests beside large
//! ones. `STREAMS` sets the number of streams, and `BOWLINE` names another binary. It needs Linux.
#![allow(clippy::unwrap_used)]

mod support;

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use bowline_wire::Dialect;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;
use support::client::Client;
use support::conversation::{Conversation, STEP_BYTES};
use support::proxy::Proxy;
use support::{Outcome, content_length, setting};

const PATH: &str = "/v1/chat/completions";
const MIB: f64 = 1024.0 * 1024.0;
const STREAM_BODIES: [usize; 3] = [20_000, 60_000, 600_000];
/// The bound on memory is twice the bodies in flight, plus this.
const ALLOWANCE_MIB: f64 = 30.0;
/// The HTTP library's buffers take more than the bound leaves for a stream with a smaller body.
const LEAST_BOUNDED_BODY: usize = 50_000;
/// The proxy makes requests wait beyond a little more than this, and the provider would then wait for those.
const MAX_BODIES_BYTES: usize = 480_000_000;
const WORDS: usize = 40;
const PER_WORD: Duration = Duration::from_millis(50);
/// How long the provider waits for the last stream to open.
const PATIENCE: Duration = Duration::from_secs(100);
const SMALL_BODY: usize = 20_000;
const SMALL_REQUESTS: usize = 1000;
const LARGE_BODY: usize = 30_000_000;
const LARGE_CLIENTS: usize = 4;

fn main() -> Outcome<()> {
    let streams = setting("STREAMS", 1000)?;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most.min(10_000), most)?;
    let mut held = true;
    for bytes in STREAM_BODIES {
        held &= many_streams(streams.min(MAX_BODIES_BYTES / bytes), &conversation(bytes))?;
    }
    small_beside_large()?;
    if held { Ok(()) } else { Err("a stream failed, or memory went over its bound".into()) }
}

/// Whether every stream came whole, within the bound on memory.
fn many_streams(streams: usize, body: &[u8]) -> Outcome<bool> {
    let proxy = Proxy::start(&provider(streams, PER_WORD)?)?;
    let expected = events();
    let ask = || {
        let reply = proxy.client.send("POST", PATH, body).text(200);
        // A slow machine gets heartbeats too.
        let heard = reply.split_inclusive("\n\n").filter(|event| !event.contains(r#""content":"""#));
        assert!(heard.eq(&expected), "{reply}");
    };
    let failed = thread::scope(|scope| {
        let asking: Vec<_> = (0..streams).map(|_| scope.spawn(ask)).collect();
        asking.into_iter().filter_map(|stream| stream.join().err()).count()
    });
    let peak = proxy.peak_mib()?;
    let bound = 2.0 * (streams * body.len()) as f64 / MIB + ALLOWANCE_MIB;
    let kilobytes = body.len() / 1000;
    println!(
        "{streams} streams of {kilobytes} KB: {failed} failed; peak {peak:.1} MiB, bound {bound:.1} MiB"
    );
    proxy.check_planned()?;
    Ok(failed == 0 && (peak <= bound || body.len() < LEAST_BOUNDED_BODY))
}

/// The figures without the proxy show how much the large requests slow the small ones just by using the
/// processors.
fn small_beside_large() -> Outcome<()> {
    let address = provider(0, Duration::ZERO)?;
    let direct = Client::new(&address, "key");
    let proxy = Proxy::start(&address)?;
    let small = conversation(SMALL_BODY);
    let large = conversation(LARGE_BODY);
    for (name, client) in [("direct", &direct), ("proxy", &proxy.client)] {
        for large_clients in [0, LARGE_CLIENTS] {
            let done = AtomicBool::new(false);
            let keep_sending = || {
                std::iter::from_fn(|| (!done.load(Relaxed)).then(|| timed(client, &large)))
                    .collect::<Vec<_>>()
            };
            thread::scope(|scope| {
                let senders: Vec<_> = (0..large_clients).map(|_| scope.spawn(keep_sending)).collect();
                let smalls =
                    scope.spawn(|| (0..SMALL_REQUESTS).map(|_| timed(client, &small)).collect()).join();
                done.store(true, Relaxed);
                println!("{name}, small beside {large_clients} large: {}", spread(smalls.unwrap()));
                if large_clients > 0 {
                    let larges = senders.into_iter().flat_map(|sender| sender.join().unwrap());
                    println!("{name}, the large: {}", spread(larges.collect()));
                }
            });
        }
    }
    proxy.check_planned()
}

fn timed(client: &Client, body: &[u8]) -> Duration {
    thread::sleep(Duration::from_millis(2));
    let started = Instant::now();
    assert!(client.send("POST", PATH, body).text(200).ends_with("[DONE]\n\n"));
    started.elapsed()
}

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    let [median, high, most] = [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
    format!("median {median:.2?}, 99th percentile {high:.2?}, most {most:.2?}, of {}", times.len())
}

/// A request of about this size.
fn conversation(bytes: usize) -> Vec<u8> {
    let steps = bytes / STEP_BYTES;
    Conversation::new(steps).body(Dialect::Chat, "Go", steps)
}

fn events() -> Vec<String> {
    let chunk = |choice| format!("data: {}\n\n", json!({"id": "c", "choices": [choice]}));
    let words =
        (0..WORDS).map(|word| chunk(json!({"index": 0, "delta": {"content": format!("word{word} ")}})));
    let stop = chunk(json!({"index": 0, "delta": {}, "finish_reason": "stop"}));
    words.chain([stop, "data: [DONE]\n\n".into()]).collect()
}

/// Starts a provider that answers nobody until `together` have asked. It parses no request, unlike the test
/// kit's, which would take the processors that the proxy is measured on.
fn provider(together: usize, pause: Duration) -> io::Result<String> {
    let listener = listen()?;
    let asked = Arc::new(AtomicUsize::new(0));
    let address = listener.local_addr()?.to_string();
    let events = Arc::new(if pause.is_zero() { vec![events().concat()] } else { events() });
    let answer = move |mut socket: TcpStream| -> Outcome<()> {
        socket.set_nodelay(true)?;
        skip_request(&socket)?;
        asked.fetch_add(1, Relaxed);
        let started = Instant::now();
        while asked.load(Relaxed) < together {
            if started.elapsed() > PATIENCE {
                return Err("not every stream opened".into());
            }
            thread::sleep(4 * pause);
        }
        socket
            .write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")?;
        for event in events.iter() {
            thread::sleep(pause);
            socket.write_all(event.as_bytes())?;
        }
        Ok(())
    };
    thread::spawn(move || {
        for (socket, answer) in listener.incoming().flatten().zip(std::iter::repeat(answer)) {
            // An error needs no report here, since the client sees the failure and counts it.
            thread::spawn(move || answer(socket).is_ok());
        }
    });
    Ok(address)
}

/// The standard library's queue is too short for a thousand connections at once.
fn listen() -> io::Result<TcpListener> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let listener = runtime.block_on(async { socket.listen(4096)?.into_std() })?;
    listener.set_nonblocking(false).map(|()| listener)
}

fn skip_request(socket: &TcpStream) -> Outcome<()> {
    let mut reader = BufReader::with_capacity(64 << 10, socket);
    let length = content_length(&mut reader).ok_or("no request came")?;
    Ok(io::copy(&mut reader.take(length as u64), &mut io::sink()).map(drop)?)
}
