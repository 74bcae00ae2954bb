//! A client that sends exactly what it is told. It speaks HTTP/1.0, where a body ends with the connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

#[derive(Clone)]
pub struct Client {
    pub address: String,
    headers: Vec<(String, String)>,
}

pub struct Answer {
    pub status: u16,
    head: Vec<String>,
    body: BufReader<TcpStream>,
}

impl Client {
    pub fn new(address: &str, token: &str) -> Self {
        let client = Self { address: address.to_owned(), headers: Vec::new() };
        client.with("Host", address).with("Authorization", &format!("Bearer {token}"))
    }

    /// Sets a header, or with an empty value removes it.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut headers: Vec<_> = self.headers.iter().filter(|(other, _)| other != name).cloned().collect();
        headers.extend((!value.is_empty()).then(|| (name.to_owned(), value.to_owned())));
        Self { address: self.address.clone(), headers }
    }

    /// Sends a request's head, which announces a body of this length.
    pub fn begin(&self, method: &str, path: &str, length: usize) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("{method} {path} HTTP/1.0\r\n{headers}Content-Length: {length}\r\n\r\n");
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    pub fn send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Answer {
        let mut stream = self.begin(method, path, body.as_ref().len());
        stream.write_all(body.as_ref()).unwrap();
        let mut body = BufReader::new(stream);
        let head: Vec<_> =
            body.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        Answer { status: head[0].split(' ').nth(1).unwrap().parse().unwrap(), head, body }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, "")
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, body.to_string())
    }

    /// Creates a session, and gives its path.
    #[track_caller]
    pub fn session(&self, body: Value) -> String {
        format!("/v1/sessions/{}", self.post("/v1/sessions", body).json(201)["id"].as_str().unwrap())
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> &str {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }

    #[track_caller]
    pub fn text(mut self, status: u16) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        assert_eq!(self.status, status, "{text}");
        text
    }

    #[track_caller]
    pub fn json(self, status: u16) -> Value {
        assert_eq!(self.header("content-type"), "application/json");
        serde_json::from_str(&self.text(status)).unwrap()
    }

    /// The lines of a stream's next frame. There are none at its end.
    pub fn frame(&mut self) -> Vec<String> {
        self.body.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect()
    }

    /// A stream's events, up to and with the next of this type.
    #[track_caller]
    pub fn until(&mut self, kind: &str) -> Vec<Value> {
        let mut events: Vec<Value> = Vec::new();
        while events.last().is_none_or(|event| event["type"] != kind) {
            let frame = self.frame();
            assert!(!frame.is_empty(), "the stream ended before {kind}: {events:?}");
            let field = |name| frame.iter().find_map(|line| line.strip_prefix(name));
            let Some(data) = field("data: ") else { continue };
            let event: Value = serde_json::from_str(data).unwrap();
            assert_eq!(field("id: ").map(|id| id.parse().unwrap()), event["seq"].as_u64());
            assert_eq!(field("event: "), event["type"].as_str());
            events.push(event);
        }
        events
    }
}

/// The address that a starting server prints.
pub fn announced(server: &mut std::process::Child) -> Option<String> {
    let line = BufReader::new(server.stdout.take()?).lines().next()?.ok()?;
    line.strip_prefix("listening on http://").map(str::to_owned)
}
