//! Bodies that are compressed, broken or too big, and an upstream that is not there.

use std::io::Write;

use bowline_proxy::{Options, Proxy};
use bowline_testkit::{Reply as Scripted, Script};
use bowline_wire::Dialect::{self, Chat, Messages};
use reqwest::Method;

use crate::support::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Uncompressed)
}

/// A frame with this window descriptor, of `blocks` runs of 128 KiB.
fn zstd_runs(window: u8, blocks: usize) -> Vec<u8> {
    let runs = (1..=blocks).flat_map(|block| [2 + u8::from(block == blocks), 0, 0x10, b' ']);
    [0x28, 0xB5, 0x2F, 0xFD, 0, window].into_iter().chain(runs).collect()
}

#[tokio::test]
async fn a_compressed_body_loses_its_encoding_only_when_it_is_edited() {
    let body = Conversation::with_receipt(Chat, true).body().to_string();
    for (coding, encoded) in [("gzip", gzip(body.as_bytes())), ("zstd", zstd(body.as_bytes()))] {
        let rig = Rig::new([Scripted::status(400), Scripted::text("ok")]).await;
        let response =
            rig.request(Method::POST, &path(Chat), &[("content-encoding", coding)], encoded.clone()).await;
        assert_eq!(Answer::read(Chat, String::new(), response).await.text(), "ok");
        let sent = rig.accepted();
        assert!(has_tool(&sent[0]) && sent[0].header("content-encoding").is_none());
        assert!(sent[1].raw == encoded && sent[1].header("content-encoding") == Some(coding));
    }
}

#[tokio::test]
async fn a_body_that_is_not_understood_is_forwarded() {
    let rig = Rig::new(Script::always(Scripted::text("ok"))).await;
    let deep = format!(r#"{{"tools":[{{}}],"messages":{}"#, "[".repeat(2 << 20));
    let bodies: [(&str, Vec<u8>); 7] = [
        ("identity", Vec::new()),
        ("identity", b"{\"messages\":[".into()),
        ("identity", b"{\"messages\":[\"\xff\"]}".into()),
        ("identity", deep.into()),
        ("gzip", b"not gzip".into()),
        ("br", b"unknown".into()),
        ("zstd", zstd_runs(0xF0, 1)),
    ];
    for (coding, body) in &bodies {
        let response =
            rig.request(Method::POST, &path(Chat), &[("content-encoding", coding)], body.clone()).await;
        assert!(response.status().is_client_error());
        assert!(rig.provider.requests().last().unwrap().raw == *body);
    }
    assert_eq!(rig.proxy.totals().passthroughs, [("unparsed", 7)].into());
}

#[tokio::test]
async fn a_lone_surrogate_is_no_parse_failure() {
    let rig = Rig::new(Script::always(Scripted::text("ok"))).await;
    let body = Conversation::with_receipt(Chat, true).body().to_string().replace("Work.", "\\ud83d");
    rig.request(Method::POST, &path(Chat), &[], body).await;
    let sent = String::from_utf8(rig.provider.requests()[0].raw.to_vec()).unwrap();
    assert!(sent.contains("\\ud83d") && sent.contains("[bowline ref="));
}

#[tokio::test]
async fn oversized_bodies_and_bombs_get_413_in_the_dialect_s_shape() {
    let rig = Rig::new(Script::always(Scripted::text("ok"))).await;
    let bodies = [
        ("identity", vec![b' '; (64 << 20) + 1]),
        ("gzip", gzip(&[b' '; 1 << 20]).repeat(4096)),
        ("zstd", zstd_runs(0x58, 80_000)),
    ];
    for (dialect, (coding, body)) in Dialect::ALL.into_iter().zip(bodies) {
        let response = rig.request(Method::POST, &path(dialect), &[("content-encoding", coding)], body).await;
        let answer = Answer::read(dialect, String::new(), response).await;
        assert_eq!(answer.status, 413, "{coding}");
        assert_eq!(
            answer.json()["error"][if dialect == Messages { "type" } else { "code" }],
            "request_too_large"
        );
    }
    assert_eq!(rig.provider.request_count(), 0);
}

#[tokio::test]
async fn events_that_are_not_understood_are_relayed() {
    let stream = ": hello\n\ndata: not json\n\ndata: {\"novel\":1}\n\ndata: [DONE]\n\n";
    let rig = Rig::new(Script::always(Scripted::raw(200, "text/event-stream", stream))).await;
    for conversation in [Conversation::new(Chat, true), Conversation::with_receipt(Chat, true)] {
        assert_eq!(rig.ask(&conversation).await.body, stream);
    }
}

#[tokio::test]
async fn an_upstream_that_is_not_there_gives_502() {
    let mut rig = Rig::new([Scripted::text("ok")]).await;
    // Bound but not listening, so the port is ours and refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    let listen = "127.0.0.1:0".parse().unwrap();
    closed.bind(listen).unwrap();
    let upstream = Some(format!("http://{}/v1?key=secret", closed.local_addr().unwrap()));
    rig.proxy = Proxy::bind(Options { listen, upstream, ..Options::default() }).await.unwrap();
    let answer = rig.ask(&Conversation::new(Messages, true)).await;
    assert_eq!((answer.status, &answer.json()["error"]["type"]), (502, &"api_error".into()));
    assert!(answer.body.contains("cannot connect") && !answer.body.contains("secret"));
}
