//! The input is a stream of server-sent events.

use bowline_wire::{Dialect, Frame, FrameTooLarge, Framer, MAX_FRAME_BYTES, ReplyDecoder};

pub fn check(input: &[u8]) {
    let expected = by_the_book(input);
    // The input chooses a limit and a third way to cut it.
    let limit = input.last().map_or(0, |&byte| usize::from(byte));
    let uneven: Vec<_> = input.iter().map(|&byte| 1 + usize::from(byte % 32)).collect();
    let fitting = expected.iter().take_while(|frame| frame.raw.len() <= limit).count();
    let refusal = (fitting < expected.len()).then_some(FrameTooLarge(limit));
    for sizes in [&[usize::MAX][..], &[1], &uneven] {
        assert_eq!(framed(input, sizes, MAX_FRAME_BYTES), (expected.clone(), None));
        assert_eq!(framed(input, sizes, limit), (expected[..fitting].to_vec(), refusal));
    }
    // Whatever is framed goes to a decoder, which may refuse it but must not panic.
    for dialect in [Dialect::Chat, Dialect::Responses, Dialect::Messages] {
        let mut decoder = ReplyDecoder::new(dialect);
        let _ = expected.iter().try_for_each(|frame| decoder.frame(frame, &mut |_| {}));
        let _ = decoder.finish();
    }
}

fn framed(mut input: &[u8], sizes: &[usize], limit: usize) -> (Vec<Frame>, Option<FrameTooLarge>) {
    let (mut framer, mut frames, mut sizes) = (Framer::with_limit(limit), Vec::new(), sizes.iter().cycle());
    loop {
        let chunk = input.split_off(..sizes.next().map_or(0, |&size| size.min(input.len()))).unwrap();
        if chunk.is_empty() {
            framer.end()
        } else {
            framer.push(chunk)
        }
        loop {
            match framer.next_frame() {
                Ok(Some(frame)) => frames.push(frame),
                Ok(None) if chunk.is_empty() => return (frames, None),
                Ok(None) => break,
                Err(error) => return (frames, Some(error)),
            }
        }
    }
}

/// A line at a time, with the whole stream at hand.
fn by_the_book(mut rest: &[u8]) -> Vec<Frame> {
    let (mut frames, mut frame) = (Vec::new(), Frame::default());
    while !rest.is_empty() {
        let len = rest.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(rest.len());
        let ending = if rest[len..].starts_with(b"\r\n") { 2 } else { usize::from(len < rest.len()) };
        let line = String::from_utf8_lossy(&rest[..len]);
        let line = line.strip_prefix('\u{feff}').filter(|_| frame.raw.is_empty()).unwrap_or(&line);
        let field = |name: &str| match line.strip_prefix(name)? {
            "" => Some(""),
            tail => tail.strip_prefix(": ").or(tail.strip_prefix(':')),
        };
        frame.event = field("event").map(str::to_owned).or(frame.event);
        if let Some(value) = field("data") {
            frame.data = Some(frame.data.map_or(String::new(), |data| data + "\n") + value);
        }
        frame.raw.extend(rest.split_off(..len + ending).unwrap());
        frame.terminated = len == 0;
        if frame.terminated || rest.is_empty() {
            frames.push(std::mem::take(&mut frame));
        }
    }
    frames
}
