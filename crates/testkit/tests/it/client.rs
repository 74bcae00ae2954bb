//! An HTTP client on a bare socket, so that tests see each chunk as it was framed.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

use bowline_testkit::{Dialect, Provider};
use serde_json::Value;

pub const VERSION: (&str, &str) = ("anthropic-version", "2023-06-01");

pub struct Connection(BufReader<TcpStream>);

#[derive(Default)]
pub struct Answer {
    pub status: u16,
    pub head: String,
    pub chunks: Vec<Vec<u8>>,
    /// Whether the body ended as HTTP says it must.
    pub complete: bool,
}

pub fn open(provider: &Provider, line: &str, headers: &[(&str, &str)], body: &[u8]) -> Connection {
    let mut socket = TcpStream::connect(provider.address()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!("{line} HTTP/1.1\r\nhost: test\r\n{headers}content-length: {}\r\n\r\n", body.len());
    socket.write_all(&[head.as_bytes(), body].concat()).unwrap();
    Connection(BufReader::new(socket))
}

pub fn begin(provider: &Provider, dialect: Dialect, body: &Value) -> Connection {
    open(provider, &format!("POST /v1{}", dialect.path()), &[VERSION], body.to_string().as_bytes())
}

pub fn post(provider: &Provider, dialect: Dialect, body: &Value) -> Answer {
    begin(provider, dialect, body).finish()
}

impl Connection {
    pub fn finish(mut self) -> Answer {
        let head = self.head();
        let mut answer = Answer { status: head[9..12].parse().unwrap(), ..Answer::default() };
        if let Some(length) = head.lines().find_map(|line| line.strip_prefix("content-length: ")) {
            answer.chunks.push(self.bytes(length.parse().unwrap()));
            return Answer { head, complete: true, ..answer };
        }
        while let Some(chunk) = self.chunk() {
            answer.complete = chunk.is_empty();
            if answer.complete {
                break;
            }
            answer.chunks.push(chunk);
        }
        Answer { head, ..answer }
    }

    pub fn head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).unwrap(), 0, "closed before the headers");
        }
        head
    }

    /// Reads chunks until the body so far holds `text`.
    pub fn read_until(&mut self, text: &str) -> String {
        let mut body = Vec::new();
        while !String::from_utf8_lossy(&body).contains(text) {
            body.extend(self.chunk().expect("the stream ended early"));
        }
        String::from_utf8_lossy(&body).into_owned()
    }

    pub fn is_silent(&mut self) -> bool {
        let usual = self.0.get_ref().read_timeout().unwrap();
        self.0.get_ref().set_read_timeout(Some(Duration::from_millis(50))).unwrap();
        let silent = self.0.fill_buf().is_err();
        self.0.get_ref().set_read_timeout(usual).unwrap();
        silent
    }

    fn chunk(&mut self) -> Option<Vec<u8>> {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        let chunk = self.bytes(usize::from_str_radix(line.trim(), 16).ok()?);
        self.bytes(2);
        Some(chunk)
    }

    fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8(self.chunks.concat()).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    pub fn events(&self) -> Vec<Value> {
        let text = self.text();
        let data = text.lines().filter_map(|line| line.strip_prefix("data: "));
        data.filter(|data| *data != "[DONE]").map(|data| serde_json::from_str(data).unwrap()).collect()
    }

    /// The strings at this JSON pointer in each event, joined.
    pub fn joined(&self, pointer: &str) -> String {
        self.events().iter().filter_map(|event| event.pointer(pointer)?.as_str()).collect()
    }
}
