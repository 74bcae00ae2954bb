//! Times the encoding of a long session: `cargo bench -p bowline-wire --bench encode`.

use std::hint::black_box;
use std::time::Instant;

use bowline_wire::{Dialect, Item, Part, Replay, Request, Target, ToolCall, encode_request};

const STEPS: usize = 500;
const RUNS: usize = 51;

fn main() {
    let source = include_str!("../src/sse.rs");
    let arguments = serde_json::json!({ "file_path": "a.rs", "content": source }).to_string();
    let ids: Vec<_> = (0..STEPS).map(|step| format!("call_{step}")).collect();
    let call = |id: &String| ToolCall {
        id: id.clone(),
        name: "Write".into(),
        arguments: arguments.clone(),
        native: None,
    };
    let replies: Vec<_> = ids.iter().map(|id| [Part::Call(call(id))]).collect();
    let text = source.repeat(2);
    let mut items = vec![Item::User("Go")];
    for (parts, call_id) in replies.iter().zip(&ids) {
        items.push(Item::Assistant { parts, reasoning: Replay::Native });
        items.push(Item::ToolResult { call_id, text: &text, images: &[], is_error: false });
    }
    let request = Request { items, ..Request::default() };
    for dialect in Dialect::ALL {
        let target = Target::new(dialect, "model", 8192);
        let megabytes = encode_request(&request, &target).len() as f64 / 1e6;
        let mut times = [(); RUNS].map(|()| {
            let start = Instant::now();
            black_box(encode_request(black_box(&request), &target));
            start.elapsed()
        });
        times.sort();
        let median = times[RUNS / 2].as_secs_f64() * 1e3;
        println!("{dialect:9} {megabytes:.1} MB in {median:.2} ms: {:.2} ms per MB", median / megabytes);
    }
}
