//! Puts a body on the wire: in chunks, with pauses, and with the fault that the script asked for.

use std::{io, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use fastrand::Rng;

use crate::{
    Gate, Reply,
    options::Options,
    render::{Mark, Rendered},
    reply::Fault,
    server::Attendance,
};

const SMALL_CHUNK: usize = 8;
const LARGE_CHUNK: usize = 512;
/// Chunks grow with a large body, so that it takes a few hundred at most.
const CHUNKS_PER_BODY: usize = 64;

enum Step {
    Send(Bytes),
    Sleep(Duration),
    Wait(Gate),
    Break,
}

pub(crate) fn body(
    rendered: Rendered,
    reply: &Reply,
    options: &Options,
    seed: u64,
    mut client: Attendance,
) -> Body {
    if options.whole_chunks && options.pace.is_none() && reply.fault.is_none() {
        client.served();
        return rendered.bytes.into();
    }
    let steps = plan(rendered, reply, options, &mut Rng::with_seed(seed));
    Body::from_stream(futures_util::stream::unfold(
        (steps.into_iter(), client),
        |(mut steps, mut client)| async {
            loop {
                // The server flushes only when the body has nothing ready.
                tokio::task::yield_now().await;
                let step = steps.next();
                if steps.len() == 0 {
                    client.served();
                }
                match step? {
                    Step::Send(chunk) => return Some((Ok(chunk), (steps, client))),
                    Step::Sleep(pause) => tokio::time::sleep(pause).await,
                    Step::Wait(gate) => gate.opened().await,
                    Step::Break => return Some((Err(io::Error::other("scripted cut")), (steps, client))),
                }
            }
        },
    ))
}

fn plan(Rendered { bytes, marks }: Rendered, reply: &Reply, options: &Options, rng: &mut Rng) -> Vec<Step> {
    let marked = |wanted| marks.iter().filter(move |(mark, _)| *mark == wanted).map(|(_, range)| range);
    let closing = marked(Mark::Closing).next().map_or(bytes.len().saturating_sub(1), |range| range.start);
    let end = match reply.fault {
        Some(Fault::CutAfter(count)) => count.min(bytes.len()),
        Some(Fault::CutInArguments) => marked(Mark::FirstArguments).next_back().map_or(closing, |r| r.end),
        Some(Fault::CutBeforeEnd) => closing,
        _ => bytes.len(),
    };
    let mut stops = Vec::new();
    if let Some(pause) = options.pace {
        let words = marked(Mark::Text).filter(|range| range.start < end);
        stops.extend(words.map(|range| (range.start, Some(Step::Sleep(pause)))));
    }
    if let Some(Fault::Pause(gate)) = &reply.fault {
        stops.push((closing, Some(Step::Wait(gate.clone()))));
    }
    stops.push((end, (end < bytes.len() && !reply.clean_cut).then_some(Step::Break)));

    let (bytes, mut steps, mut at) = (Bytes::from(bytes), Vec::new(), 0);
    let largest = LARGE_CHUNK.max(bytes.len() / CHUNKS_PER_BODY);
    for (stop, step) in stops {
        while at < stop {
            let next =
                if options.whole_chunks { stop } else { at + chunk_size(&bytes[at..stop], largest, rng) };
            steps.push(Step::Send(bytes.slice(at..next)));
            at = next;
        }
        steps.extend(step);
    }
    steps
}

/// A random size that often ends the chunk where a careless reader goes wrong.
fn chunk_size(rest: &[u8], largest: usize, rng: &mut Rng) -> usize {
    let limit = if rng.bool() { SMALL_CHUNK } else { largest };
    let size = rng.usize(1..=limit).min(rest.len());
    let awkward = rest[..size].iter().position(|&byte| byte == b'\r' || byte == b'\n' || !byte.is_ascii());
    awkward.filter(|_| rng.bool()).map_or(size, |at| at + 1)
}
