use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use bowline::{SessionOptions, Task};
use bowline_testkit::{Reply, Script};
use serde_json::json;

use super::*;
use crate::serve::Server;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const HEADERS: &str = "OTEL_EXPORTER_OTLP_HEADERS";
const ON: (&str, &str) = ("OTEL_TRACES_EXPORTER", "otlp");

#[test]
fn an_inherited_endpoint_alone_sends_nothing_and_any_no_wins() {
    let (collector, provider) = (Collector::start(), provider(Script::always(done())));
    let endpoint = (ENDPOINT, collector.url.as_str());
    run_with(&World::new(), &provider, &[endpoint]);
    run_with(&traced(&collector, "enabled = false"), &provider, &[endpoint, ON]);
    run_with(&traced(&collector, ""), &provider, &[("OTEL_SDK_DISABLED", "TRUE")]);
    run_with(&traced(&collector, ""), &provider, &[("OTEL_TRACES_EXPORTER", "none")]);
    assert!(collector.deliveries().is_empty());
    run_with(&World::new(), &provider, &[endpoint, ON]);
    assert_eq!(collector.deliveries()[0].path, "/v1/traces");
}

#[test]
fn the_standard_variables_choose_the_path_the_encoding_the_name_and_the_content() {
    let collector = Collector::start();
    let variables = [
        ON,
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!("{}/own/path", collector.url)),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_SERVICE_NAME", "nightly"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team=docs"),
        ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY"),
    ];
    run_with(&World::new(), &provider([done()]), &variables);
    let sent = collector.deliveries().remove(0);
    let form = [&sent.path, &sent.headers["content-type"], &sent.headers["content-encoding"]];
    assert_eq!(form, ["/own/path", "application/json", "gzip"]);
    assert_eq!(fields(&collector.resource(), &["service.name", "team"]), json!(["nightly", "docs"]));
    assert_has(&collector.everything(), "Done.");
}

#[test]
fn headers_reach_their_collector_and_nothing_else() {
    let (collector, other, secret) = (Collector::start(), Collector::start(), "c2VjcmV0+dG9rZW4=");
    let headers = format!("Authorization=Basic%20{secret}, x-dataset=production");
    let world = traced(&collector, "content = true");
    world.write("notes", format!("{secret} in production"));
    let provider = provider([bash("env; cat notes"), done(), done()]);
    run_with(&world, &provider, &[(HEADERS, &headers), ("COPY", secret)]);
    assert_eq!(collector.deliveries()[0].headers["authorization"], format!("Basic {secret}"));
    let result = last_result(&provider);
    assert_has(&result, "[redacted key] in production");
    for leak in [HEADERS, "COPY", secret] {
        assert_lacks(&(result.clone() + &collector.everything()), leak);
    }

    run_with(&world, &provider, &[(HEADERS, &headers), (ENDPOINT, &other.url)]);
    assert_eq!(collector.spans("invoke_agent").len(), 2);
    assert!(!collector.deliveries().pop().unwrap().headers.contains_key("authorization"));
    assert!(other.deliveries().is_empty());
}

#[test]
fn faulty_settings_are_named() {
    let (collector, provider) = (Collector::start(), provider(Script::always(done())));
    let world = traced(&collector, "");
    run_with(&world, &provider, &[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")])
        .says("no traces are sent")
        .says("grpc");
    let ran = run_with(&world, &provider, &[(HEADERS, "a=b,Bearer private")]).says("entry 2 of");
    assert_lacks(&ran.stderr, "private");
    run_with(&World::new(), &provider, &[ON, (ENDPOINT, "nonsense")]).says(ENDPOINT);
    assert!(collector.deliveries().is_empty());
    let doctor = world.bowline(&["doctor", "--base-url", &provider.url(), "--model", "scripted"]);
    assert_has(&doctor.stdout, &format!("to {}, without content", collector.url));
    world
        .configure("[traces]\nendpoint = \"nonsense\"")
        .run(&provider, "chat", &["Work"])
        .exits(2)
        .says("line 2");
}

#[test]
fn a_collector_that_refuses_or_hangs_fails_nothing_and_is_reported() {
    for (statuses, cause) in
        [(&[401], "it answered 401"), (&[503], "it answered 503"), (&[0], "no answer within 2s")]
    {
        let world = traced(&Collector::answering(statuses), "");
        let ran = run_with(&world, &provider([done()]), &[]).says("traces were not delivered").says(cause);
        assert_eq!(ran.stdout, "Done.\n");
    }
}

#[test]
fn a_server_sends_as_it_goes_retries_and_flushes_when_it_stops() {
    let (collector, provider) = (Collector::answering(&[503, 200]), provider(Script::always(done())));
    let world = traced(&collector, "");
    let server =
        Server::of(crate::serve::command(&world, &provider, &[]).env("OTEL_BSP_SCHEDULE_DELAY", "300"));
    let session = server.session(json!({}));
    server.ask(&session, "one");
    wait_until(|| collector.spans("").len() == 2);
    server.ask(&session, "two");
    server.terminate();
    server.ended().exits(0).says("it answered 503");
    let turns = collector.spans("invoke_agent");
    assert_ne!(turns[0]["traceId"], turns[1]["traceId"]);
}

#[test]
fn an_editors_agent_flushes_when_its_input_ends() {
    let (collector, provider) = (Collector::start(), provider([done()]));
    let world = traced(&collector, "");
    let mut command = world.command(&["acp", "--base-url", &provider.url(), "--model", "scripted"]);
    let mut agent = command.env("BOWLINE_API_KEY", KEY).stdin(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (agent.stdin.take().unwrap(), BufReader::new(agent.stdout.take().unwrap()).lines());
    let mut call = |method: &str, params: Value| {
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}))
            .unwrap();
        let mut messages = output.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message["id"] == method).unwrap()["result"].clone()
    };
    call("initialize", json!({"protocolVersion": 1}));
    let session =
        call("session/new", json!({"cwd": world.workspace(), "mcpServers": []}))["sessionId"].clone();
    call("session/prompt", json!({"sessionId": session, "prompt": [{"type": "text", "text": "Work"}]}));
    drop(input);
    Ran::after(agent).exits(0);
    assert_eq!(collector.spans("invoke_agent")[0]["gen_ai.conversation.id"], session);
}

#[tokio::test]
async fn an_embedder_flushes_and_a_wake_up_is_a_trace_of_its_own() {
    let (collector, provider) = (Collector::start(), provider([done(), Reply::text("Noted.")]));
    let world = traced(&collector, "");
    let runtime = crate::embedding::builder(&world, &provider).build().await.unwrap();
    let session = runtime.session(SessionOptions::new(world.workspace())).await.unwrap();
    session.run(Task::new("Work")).await.unwrap();
    session.wake(bowline::InternalPrompt::new("survey", "More")).await.unwrap().settled().await;
    runtime.flush_traces().await.unwrap();
    let keys = ["bowline.turn.origin", "bowline.turn.source", "parentSpanId"];
    let turns: Value = collector.spans("invoke_agent").iter().map(|turn| fields(turn, &keys)).collect();
    assert_eq!(turns, json!([["user", null, ""], ["internal", "survey", ""]]));
}
