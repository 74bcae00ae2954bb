//! A provider that parses nothing, so that its own time is next to none.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use serde_json::{Value, json};

use super::content_length;

/// Answers each whole request body with the Chat Completions delta that `script` gives. Returns the base URL.
pub fn start(script: impl Fn(&[u8]) -> Value + Send + Sync + 'static) -> io::Result<String> {
    let address = streaming(move |body| {
        let delta = script(body);
        let reason = if delta["tool_calls"].is_array() { "tool_calls" } else { "stop" };
        let chunk = json!({
            "choices": [{"index": 0, "delta": delta, "finish_reason": reason}],
            "usage": {"prompt_tokens": body.len() / 4, "completion_tokens": 20},
        });
        format!("data: {chunk}\n\ndata: [DONE]\n\n")
    })?;
    Ok(format!("http://{address}/v1"))
}

/// Answers each whole request body with the events that `script` gives. Returns the address.
pub fn streaming(script: impl Fn(&[u8]) -> String + Send + Sync + 'static) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let script = Arc::new(script);
    let address = listener.local_addr()?.to_string();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let script = script.clone();
            std::thread::spawn(move || serve(stream, &*script));
        }
    });
    Ok(address)
}

pub fn text(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

pub fn read(id: usize, path: &str) -> Value {
    call(id, "Read", &json!({"file_path": path}))
}

pub fn call(id: usize, tool: &str, arguments: &Value) -> Value {
    let function = json!({"name": tool, "arguments": arguments.to_string()});
    json!({"role": "assistant", "tool_calls": [{"index": 0, "id": format!("call_{id}"), "type": "function", "function": function}]})
}

fn serve(stream: TcpStream, script: &dyn Fn(&[u8]) -> String) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(&stream);
    let mut body = Vec::new();
    while let Some(length) = content_length(&mut reader) {
        body.resize(length, 0);
        reader.read_exact(&mut body)?;
        let events = script(&body);
        let head =
            format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {}", events.len());
        (&stream).write_all(format!("{head}\r\n\r\n{events}").as_bytes())?;
    }
    Ok(())
}
