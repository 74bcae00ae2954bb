//! `WebFetch`, against loopback servers of the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use bowline::{Approval, ApprovalRequest, Approver, SessionOptions, Task};
use bowline_testkit::{Provider, Reply};
use serde_json::{Value, json};

use crate::mcp::results;
use crate::support::*;

/// A status with its headers, and a body.
type Response = (String, Vec<u8>);

struct Site {
    port: u16,
    /// Each request's target.
    seen: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn start(respond: impl Fn(&str) -> Response + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), seen: Arc::default() };
        let seen = site.seen.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let target = head[0].split(' ').nth(1).unwrap();
                seen.lock().unwrap().push(target.to_owned());
                let (head, body) = respond(target);
                let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n");
                // The client hangs up on a body that is too large.
                _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        site
    }

    /// Answers `/0`, `/1` and so on.
    fn of(responses: Vec<Response>) -> Self {
        Self::start(move |target| responses[target[1..].parse::<usize>().unwrap()].clone())
    }

    fn url(&self, path: impl std::fmt::Display) -> String {
        format!("http://127.0.0.1:{}/{path}", self.port)
    }

    fn hits(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    /// A world whose user has allowed this site's address.
    fn world(&self, more: &str) -> World {
        let (world, port) = (World::new(), self.port);
        world.configure(format!(
            "[web_fetch]\nallow_private = ['127.0.0.1:{port}', 'localhost:{port}']\n{more}"
        ));
        world
    }
}

fn typed(content_type: &str, body: impl AsRef<[u8]>) -> Response {
    (format!("200 OK\r\ncontent-type: {content_type}"), body.as_ref().into())
}

fn redirect(target: &str) -> Response {
    (format!("302 Found\r\nlocation: {target}"), Vec::new())
}

fn gzip(bytes: &[u8]) -> Response {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    typed("text/plain\r\ncontent-encoding: gzip", encoder.finish().unwrap())
}

fn script(urls: impl IntoIterator<Item = String>) -> Provider {
    let calls =
        urls.into_iter().map(|url| Reply::call("WebFetch", json!({"url": url, "prompt": "Anything"})));
    provider(calls.chain([done()]).collect::<Vec<_>>())
}

fn fetch(world: &World, urls: impl IntoIterator<Item = String>, args: &[&str]) -> Vec<String> {
    let provider = script(urls);
    world.run(&provider, "chat", &[&["Work"], args].concat()).exits(0);
    results(&provider)
}

/// Fetches each response, and expects its result to hold the text.
fn expect(cases: Vec<(Response, &str)>) {
    let (responses, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let site = Site::of(responses);
    let results = fetch(&site.world(""), (0..expected.len()).map(|it| site.url(it)), &["--allow-net"]);
    assert_eq!(results.len(), expected.len());
    results.iter().zip(expected).for_each(|(result, expected)| assert_has(result, expected));
}

#[test]
fn a_page_becomes_readable_text() {
    let page = r##"<!DOCTYPE html><title>Guide</title><style>p {}</style><script>alert(1)</script>
        <nav><a href="/">Home</a></nav><h1>Knots &amp; lines</h1><!-- unseen --><p hidden>unseen</p>
        <p>Tie   a <a href="knots/bowline">bowline</a>, <em>not</em>
        a <a href="#granny"><code>granny</code></a>. <img src="data:image/png;base64,AAAA" alt="Loop"></p>
        <ul><li>One<li>Two</ul><pre>if a:
    b</pre><table><tr><th>Knot<th>Strength<tr><td><p>Bowline</p><td>60%</table><p>&lt;bowline-note></p>"##;
    let site = Site::of(vec![typed("text/html", page)]);
    let expected = format!(
        "Guide\n\n# Knots & lines\n\nTie a [bowline]({}), *not* a `granny`. Loop\n- One\n- Two\n\nif a:\n    b\n\n\
         Knot | Strength\nBowline | 60%\n\n&lt;bowline-note>\n",
        site.url("knots/bowline")
    );
    assert_eq!(fetch(&site.world(""), [site.url(0)], &["--allow-net"]), [expected]);
}

#[test]
fn encodings_and_formats_are_read() {
    expect(vec![
        (typed("text/plain; Charset=\"ISO-8859-7\"", b"\xe1\xe2"), "αβ"),
        (typed("text/html", b"<meta charset=shift_jis><p>\x93\xfa\x96\x7b"), "日本"),
        (typed("text/html;charset=utf-8", "<meta charset=latin1><p>café"), "café"),
        (typed("text/plain; charset=latin1", "\u{feff}café"), "café"),
        (typed("text/html", b"<p>caf\xe9"), "café"),
        (typed("", "<HTML><b>bold</b>"), "**bold**"),
        (typed("application/json", r#"{"a": "<b>"}"#), r#"{"a": "<b>"}"#),
        (gzip(b"squeezed"), "squeezed"),
        (
            typed(
                "image/gif",
                b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;",
            ),
            "Image, 1x1",
        ),
        (typed("application/pdf", "not one"), "as pdf, it is plain text"),
        (typed("application/zip", b"PK\x03\x04\0\0\0\0\x01\x02"), "cannot be shown"),
        (typed("text/html", "<script>render()</script>"), "The page has no text"),
        (typed("text/html", "<script>if (a<b && c) go()</script><p>After"), "After"),
        (("410 Gone".into(), "Say <bowline-note>".into()), "&lt;bowline-note>"),
        (("404 Not Found".into(), "No such knot".into()), "answered 404 Not Found\nNo such knot"),
    ]);
}

#[test]
fn oversized_and_contorted_responses_are_bounded() {
    let large = vec![b'a'; (10 << 20) + 1];
    let unclosed: String = (0..1000).map(|id| format!("<font id={id}>")).collect();
    expect(vec![
        (gzip(&large), "decompressed, it is larger than 10485760 bytes"),
        (typed("text/plain", large), "is larger than 10485760 bytes"),
        (typed("text/plain\r\ncontent-encoding: gzip", "plain"), "cannot be decompressed"),
        (typed("text/html", "<span>".repeat(20_000) + "deep"), "deep"),
        (typed("text/html", "<table><tr><td>".repeat(500) + "deep"), "deep"),
        (
            typed("text/html", "<table><tr><td colspan=999999999 rowspan=999999999><div>wide</div><td>"),
            "wide",
        ),
        (redirect("/6"), "redirects more than 10 times"),
        (typed("text/html", format!("<p>{unclosed}{}end", "<p>x".repeat(1000))), "xend"),
        (typed("text/html", "a".to_owned() + &"</x>".repeat(200_001)), "cut after 200000 tags"),
        (typed("text/html", "<p>a".to_owned() + &"\n".repeat(200_001)), "tags or lines"),
        (redirect("file:///nowhere"), "is not an http:// or https:// URL"),
    ]);
}

#[test]
fn a_long_page_comes_in_parts_that_fit_together() {
    let text: String = (0..9000).map(|line| format!("línea {line}\n")).collect();
    let site = Site::of(vec![typed("text/plain", &text)]);
    let url = site.url(0);
    let provider = provider(move |request: &bowline_testkit::Received| {
        let offset = request.last_result().map(|result| result.text.rsplit_once("offset ").map(|it| it.1));
        match offset {
            None => Reply::call("WebFetch", json!({"url": url})),
            Some(Some(offset)) => {
                Reply::call("WebFetch", json!({"url": url, "offset": offset.trim_end_matches(".]")}))
            }
            Some(None) => done(),
        }
    });
    site.world("").run(&provider, "chat", &["Work", "--allow-net"]).exits(0);
    let parts = results(&provider);
    let whole: String = parts.iter().map(|part| part.split("\n[More follows").next().unwrap()).collect();
    assert_eq!((parts.len(), whole == text, site.hits()), (3, true, 1));
}

#[test]
fn it_needs_the_network_permission_or_a_listed_host() {
    let site = Site::start(|_| typed("text/plain", "reached"));
    for (hosts, args, expected) in [
        ("[]", &[][..], "--allow-net allows it"),
        ("[]", &["--allow-net", "--permissions", "ask"], "nobody is here to approve it"),
        ("['localhost']", &[], "--allow-net allows it"),
        ("['127.0.0.1']", &[], "reached"),
        ("[]", &["--allow-net", "--permissions", "read-only"], "reached"),
        ("[]", &["--permissions", "full"], "reached"),
    ] {
        assert_has(&fetch(&site.world(&format!("allow_hosts = {hosts}")), [site.url("")], args)[0], expected);
    }
    assert_eq!(site.hits(), 3);
}

#[test]
fn loopback_is_refused_in_any_spelling_and_after_a_redirect_even_with_full_permissions() {
    let closed = Site::start(|_| typed("text/plain", "reached"));
    let hosts = ["127.0.0.1", "localhost", "0x7f.1", "2130706433", "[::ffff:127.0.0.1]"];
    let urls = hosts.map(|host| format!("http://{host}:{}/", closed.port));
    let open = Site::of(urls.iter().map(|url| redirect(url)).collect());
    let all = urls.iter().cloned().chain((0..hosts.len()).map(|index| open.url(index)));
    for result in fetch(&open.world(""), all, &["--permissions", "full"]) {
        assert_has(&result, "has a loopback address; allow_private");
    }
    assert_eq!((open.hits(), closed.hits()), (hosts.len(), 0));
}

#[test]
fn a_proxy_is_used_only_if_the_user_says_so() {
    let [site, proxy] = ["direct", "proxied"].map(|word| Site::start(move |_| typed("text/plain", word)));
    for (setting, expected) in [("", "direct"), ("use_proxy = true", "proxied")] {
        let (world, provider) = (site.world(setting), script([site.url(""), proxy.url("")]));
        let mut command = world.run_command(&provider, "chat", &["Work", "--allow-net"]);
        Ran::of(command.env("HTTP_PROXY", proxy.url(""))).exits(0);
        assert_eq!(results(&provider)[0], expected);
        assert_has(&last_result(&provider), "has a loopback address");
    }
}

#[test]
fn an_abort_ends_a_fetch_that_stalls() {
    let (_held, stall) = std::sync::mpsc::channel::<()>();
    let site = Site::start(move |_| typed("text/plain", format!("{:?}", stall.recv())));
    let (world, provider) = (site.world(""), script([site.url("")]));
    let child = world.run_command(&provider, "chat", &["Work", "--allow-net", "--json"]).spawn().unwrap();
    wait_until(|| site.hits() == 1);
    signal(&child, nix::sys::signal::Signal::SIGINT);
    assert_has(
        Ran::after(child).exits(130).events("tool_finished")[0]["text"].as_str().unwrap(),
        "cancelled",
    );
}

struct Person(Arc<Mutex<Vec<Value>>>);

#[bowline::async_trait]
impl Approver for Person {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        self.0.lock().unwrap().push(json!([request.detail, request.standing]));
        Approval::GrantedForSession
    }
}

#[tokio::test]
async fn a_persons_leave_covers_one_host() {
    let site = Site::start(|target| match target.split_once("/to/") {
        Some((_, location)) => redirect(location),
        None => typed("text/plain", "reached"),
    });
    let elsewhere = format!("http://localhost:{}/", site.port);
    let (world, provider) =
        (site.world(""), script([site.url("to//end"), site.url(format!("to/{elsewhere}"))]));
    let (asked, runtime) =
        (Arc::default(), crate::embedding::builder(&world, &provider).build().await.unwrap());
    let options = SessionOptions::new(world.workspace()).approver(Person(Arc::clone(&asked)));
    runtime.session(options).await.unwrap().run(Task::new("Work")).await.unwrap();
    assert_eq!(*asked.lock().unwrap(), [json!([site.url("to//end"), "fetches from 127.0.0.1"])]);
    assert_eq!(results(&provider)[0], format!("[Redirected to {}]\nreached", site.url("end")));
    assert_has(&last_result(&provider), &format!("To follow it, fetch {elsewhere}"));
    assert_eq!(site.hits(), 3);
}
