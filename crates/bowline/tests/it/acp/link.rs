//! A connection to the binary on either transport, and a client that sends whatever it is given.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use bowline_testkit::Provider;
use futures_util::stream::{BoxStream, unfold};
use futures_util::{Sink, SinkExt, StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::Child;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use crate::support::{KEY, World};

pub type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

pub struct Link {
    pub outgoing: Pin<Box<dyn Sink<String, Error = io::Error> + Send>>,
    pub incoming: BoxStream<'static, io::Result<String>>,
}

/// `bowline acp`, started outside the workspace, as editors do.
pub fn stdio(world: &World, provider: &Provider, args: &[&str]) -> (Link, Child) {
    let mut command = world.command(&["acp", "--base-url", &provider.url(), "--model", "scripted"]);
    command.args(args).env("BOWLINE_API_KEY", KEY).current_dir(world.home());
    let mut command = tokio::process::Command::from(command);
    let mut child = command.stdin(std::process::Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let outgoing = futures_util::sink::unfold(child.stdin.take().unwrap(), |mut input, line: String| async {
        input.write_all((line + "\n").as_bytes()).await.map(|()| input)
    });
    let incoming = unfold(BufReader::new(child.stdout.take().unwrap()).lines(), |mut lines| async {
        Some((lines.next_line().await.transpose()?, lines))
    });
    (Link { outgoing: Box::pin(outgoing), incoming: incoming.boxed() }, child)
}

/// The error is the status of the refusal.
pub async fn upgrade(address: &str, headers: &[(&'static str, &str)]) -> Result<Socket, u16> {
    let mut request = format!("ws://{address}/acp").into_client_request().unwrap();
    for (name, value) in headers {
        request.headers_mut().insert(*name, value.parse().unwrap());
    }
    match tokio_tungstenite::connect_async(request).await {
        Ok((socket, response)) => {
            assert!(response.headers().contains_key("acp-connection-id"));
            Ok(socket)
        }
        Err(tungstenite::Error::Http(response)) => Err(response.status().as_u16()),
        Err(error) => panic!("{error}"),
    }
}

impl From<Socket> for Link {
    fn from(socket: Socket) -> Self {
        let (sink, stream) = socket.split();
        let outgoing = sink.sink_map_err(io::Error::other).with(|text| async { Ok(Message::text(text)) });
        let incoming = stream
            .map_err(io::Error::other)
            .try_filter_map(|message| async move { Ok(message.is_text().then(|| message.to_string())) });
        Self { outgoing: Box::pin(outgoing), incoming: incoming.boxed() }
    }
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("waited a minute in vain")
}

pub struct Raw {
    link: Link,
    /// The `update` of each notification so far.
    pub updates: Vec<Value>,
    requests: u64,
}

impl Raw {
    pub fn new(link: impl Into<Link>) -> Self {
        Self { link: link.into(), updates: Vec::new(), requests: 0 }
    }

    pub async fn initialized(link: impl Into<Link>) -> Self {
        let mut raw = Self::new(link);
        raw.result("initialize", json!({"protocolVersion": 1})).await;
        raw
    }

    pub async fn send(&mut self, message: impl ToString) {
        self.link.outgoing.send(message.to_string()).await.unwrap();
    }

    /// Sends a message at which the other end has to hang up, and waits until it has.
    pub async fn send_last(mut self, message: String) {
        let _ = self.link.outgoing.send(message).await;
        while let Some(Ok(_)) = soon(self.link.incoming.next()).await {}
    }

    /// Sends a request, and gives its id.
    pub async fn start(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params})).await;
        self.requests
    }

    /// Reads until a message fits. Every line has to be JSON-RPC.
    pub async fn until(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line = soon(self.link.incoming.next()).await.expect("the connection ended").unwrap();
            let message: Value = serde_json::from_str(&line).unwrap();
            assert_eq!(message["jsonrpc"], "2.0");
            if message["method"] == "session/update" {
                self.updates.push(message["params"]["update"].clone());
            }
            if fits(&message) {
                return message;
            }
        }
    }

    pub async fn response(&mut self, id: impl Into<Value>) -> Value {
        let id = id.into();
        self.until(|message| message.get("id") == Some(&id) && message["method"].is_null()).await
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.start(method, params).await;
        self.response(id).await
    }

    pub async fn result(&mut self, method: &str, params: Value) -> Value {
        let response = self.call(method, params).await;
        response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
    }

    pub async fn error(&mut self, method: &str, params: Value) -> String {
        let response = self.call(method, params).await;
        response["error"]["message"].as_str().unwrap_or_else(|| panic!("{response}")).to_owned()
    }

    pub async fn session(&mut self, world: &World) -> String {
        let created = self.result("session/new", json!({"cwd": world.workspace(), "mcpServers": []})).await;
        created["sessionId"].as_str().unwrap().to_owned()
    }

    pub async fn load(&mut self, world: &World, session: &str) {
        let params = json!({"sessionId": session, "cwd": world.workspace(), "mcpServers": []});
        self.result("session/load", params).await;
    }

    pub async fn question(&mut self) -> Value {
        self.until(|message| message["method"] == "session/request_permission").await
    }

    pub async fn choose(&mut self, question: &Value, option: &str) {
        let result = json!({"outcome": {"outcome": "selected", "optionId": option}});
        self.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": result})).await;
    }

    pub fn text(&self, kind: &str) -> String {
        text_of(&self.updates, kind)
    }
}

pub fn text_of(updates: &[Value], kind: &str) -> String {
    let chunks = updates.iter().filter(|update| update["sessionUpdate"] == kind);
    chunks.map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
}

pub fn prompt(session: &str, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}
