//! A client that sends exactly what it is told. It speaks HTTP/1.0, where a body ends with the connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

const PATIENCE: Duration = Duration::from_secs(120);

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
        self.try_begin(method, path, length, PATIENCE).unwrap()
    }

    fn try_begin(
        &self,
        method: &str,
        path: &str,
        length: usize,
        patience: Duration,
    ) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(&self.address)?;
        stream.set_read_timeout(Some(patience))?;
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("{method} {path} HTTP/1.0\r\n{headers}Content-Length: {length}\r\n\r\n");
        stream.write_all(head.as_bytes()).map(|()| stream)
    }

    pub fn send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Answer {
        self.try_send(method, path, body.as_ref(), PATIENCE).unwrap()
    }

    pub fn try_send(&self, method: &str, path: &str, body: &[u8], patience: Duration) -> io::Result<Answer> {
        let mut stream = self.try_begin(method, path, body.len(), patience)?;
        stream.write_all(body)?;
        let mut answer = Answer { status: 0, head: Vec::new(), body: BufReader::new(stream) };
        answer.head = answer.whole_frame().ok_or_else(|| io::Error::other("no whole answer came"))?;
        answer.status = answer.head[0].split(' ').nth(1).unwrap().parse().unwrap();
        Ok(answer)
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

    /// The lines before the next empty one, unless the connection ends or falls silent first.
    pub fn whole_frame(&mut self) -> Option<Vec<String>> {
        let mut frame = Vec::new();
        loop {
            match self.body.by_ref().lines().next()?.ok()? {
                line if line.is_empty() => return Some(frame),
                line => frame.push(line),
            }
        }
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
