//! Splits a byte stream into server-sent events.

/// The largest frame. The last event of a Responses stream repeats the whole reply.
pub const MAX_FRAME_BYTES: usize = 32 << 20;

const BOM: &[u8] = b"\xEF\xBB\xBF";

/// The lines up to and including a blank one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// Its bytes as they came. A stream's frames, joined, are the stream.
    pub raw: Vec<u8>,
    pub event: Option<String>,
    /// Its `data` lines, joined by newlines; `None` for a comment or heartbeat.
    pub data: Option<String>,
    /// False when the stream ended before the blank line.
    pub terminated: bool,
}

/// A frame is over the framer's limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an event in the stream is larger than {0} bytes")]
pub struct FrameTooLarge(pub usize);

/// Gives the same frames however the bytes are split. Take every frame before pushing more.
#[derive(Debug)]
pub struct Framer {
    buffer: Vec<u8>,
    /// Offsets into `buffer`: the open frame, its open line, and the first byte not yet searched.
    frame: usize,
    line: usize,
    searched: usize,
    limit: usize,
    ended: bool,
}

impl Default for Framer {
    fn default() -> Self {
        Self::with_limit(MAX_FRAME_BYTES)
    }
}

impl Framer {
    pub fn with_limit(limit: usize) -> Self {
        Self { buffer: Vec::new(), frame: 0, line: 0, searched: 0, limit, ended: false }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let taken = std::mem::take(&mut self.frame);
        self.buffer.drain(..taken);
        self.line -= taken;
        self.searched -= taken;
        self.buffer.extend_from_slice(bytes);
    }

    /// Says that no more bytes will come, so that what is left becomes the last frame.
    pub fn end(&mut self) {
        self.ended = true;
    }

    /// The next frame, or `None` when it needs more bytes.
    pub fn next_frame(&mut self) -> Result<Option<Frame>, FrameTooLarge> {
        let terminated = self.find_blank_line();
        let end = if terminated { self.line } else { self.buffer.len() };
        if end - self.frame > self.limit {
            return Err(FrameTooLarge(self.limit));
        }
        if end == self.frame || !(terminated || self.ended) {
            return Ok(None);
        }
        let frame = Frame::parse(&self.buffer[self.frame..end], terminated);
        (self.frame, self.line, self.searched) = (end, end, end);
        Ok(Some(frame))
    }

    fn find_blank_line(&mut self) -> bool {
        while let Some(offset) = memchr::memchr2(b'\n', b'\r', &self.buffer[self.searched..]) {
            let at = self.searched + offset;
            self.searched = match self.buffer[at..] {
                [b'\r', b'\n', ..] => at + 2,
                // The next byte decides whether this is half of a CRLF.
                [b'\r'] if !self.ended => {
                    self.searched = at;
                    return false;
                }
                _ => at + 1,
            };
            if std::mem::replace(&mut self.line, self.searched) == at {
                return true;
            }
        }
        self.searched = self.buffer.len();
        false
    }
}

impl Frame {
    fn parse(raw: &[u8], terminated: bool) -> Self {
        let mut frame = Self { raw: raw.to_vec(), terminated, ..Self::default() };
        for line in String::from_utf8_lossy(raw.strip_prefix(BOM).unwrap_or(raw)).split(['\n', '\r']) {
            let (name, value) = line.split_once(':').unwrap_or((line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value);
            match (name, &mut frame.data) {
                ("event", _) => frame.event = Some(value.to_owned()),
                ("data", Some(data)) => data.extend(["\n", value]),
                ("data", None) => frame.data = Some(value.to_owned()),
                _ => {}
            }
        }
        frame
    }
}
