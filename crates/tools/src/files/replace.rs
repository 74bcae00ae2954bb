//! Replaces text within encoded bytes. The file is never decoded and encoded again, so the bytes
//! outside a replacement cannot change.

use bowline_formats::Encoding;
use memchr::memmem::Finder;

/// How many of several matches are located for the model.
const LISTED_MATCHES: usize = 5;

pub(super) enum Refusal {
    NoMatch,
    Several { count: usize, lines: Vec<usize> },
    Unencodable(char),
}

/// The new bytes, and how many matches were replaced.
pub(super) fn replace(
    body: &[u8],
    encoding: Encoding,
    old: &str,
    new: &str,
    all: bool,
) -> Result<(Vec<u8>, usize), Refusal> {
    let encode = |text: &str| encoding.encode(text).map_err(Refusal::Unencodable);
    let (crlf, unit) = (encode("\r\n")?, encode("\n")?.len());
    let sought = |text: &str| encode(text).map_err(|_| Refusal::NoMatch);
    // Whoever spells out a CR that is really there means line ends literally.
    let is_literal = old.contains('\r') && positions(body, &sought(old)?, unit).next().is_some();
    let fold = |text: &str| if is_literal { text.to_owned() } else { text.replace("\r\n", "\n") };
    let (old, new) = (fold(old), fold(new));
    let view =
        View::new(body, if is_literal { Vec::new() } else { positions(body, &crlf, unit).collect() }, unit);
    let line_ends: Vec<_> = positions(&view.bytes, &crlf[unit..], unit).collect();

    let needle = sought(&old)?;
    let mut starts: Vec<_> = positions(&view.bytes, &needle, unit).collect();
    if starts.is_empty() {
        return Err(Refusal::NoMatch);
    }
    if starts.len() > 1 && !all {
        let line = |start: &usize| line_ends.partition_point(|end| end < start) + 1;
        let lines = starts.iter().take(LISTED_MATCHES).map(line).collect();
        return Err(Refusal::Several { count: starts.len(), lines });
    }
    starts.dedup_by(|next, kept| *next < *kept + needle.len());

    // What both strings begin and end with stays as it is, so its line ends survive in a mixed file.
    let prefix = shared_length(old.chars(), new.chars());
    let suffix = shared_length(old[prefix..].chars().rev(), new[prefix..].chars().rev());
    let (head, tail) = (encode(&old[..prefix])?.len(), encode(&old[old.len() - suffix..])?.len());
    let middle = &new[prefix..new.len() - suffix];
    let (with_lf, with_crlf) = (encode(middle)?, encode(&middle.replace('\n', "\r\n"))?);

    let (mut result, mut copied) = (Vec::with_capacity(body.len()), 0);
    for start in &starts {
        let (from, to) = (start + head, start + needle.len() - tail);
        let own_line_end = line_ends.get(line_ends.partition_point(|&end| end < from)).or(line_ends.last());
        let is_crlf = own_line_end.is_some_and(|end| view.folded.binary_search(end).is_ok());
        result.extend_from_slice(&body[copied..view.original(from)]);
        result.extend_from_slice(if is_crlf { &with_crlf } else { &with_lf });
        copied = view.original(to);
    }
    result.extend_from_slice(&body[copied..]);
    Ok((result, starts.len()))
}

fn shared_length(left: impl Iterator<Item = char>, right: impl Iterator<Item = char>) -> usize {
    left.zip(right).take_while(|(left, right)| left == right).map(|(same, _)| same.len_utf8()).sum()
}

/// Every match that starts on a code unit, overlapping ones too.
fn positions(bytes: &[u8], needle: &[u8], unit: usize) -> impl Iterator<Item = usize> {
    let finder = Finder::new(needle);
    let first = finder.find(bytes);
    std::iter::successors(first, move |at| Some(at + 1 + finder.find(&bytes[at + 1..])?))
        .filter(move |at| at % unit == 0)
}

/// The bytes with each CRLF as LF.
struct View {
    bytes: Vec<u8>,
    /// Where in `bytes` the LFs are that lost a CR.
    folded: Vec<usize>,
    unit: usize,
}

impl View {
    fn new(body: &[u8], carriage_returns: Vec<usize>, unit: usize) -> Self {
        let (mut bytes, mut folded, mut copied) = (Vec::with_capacity(body.len()), Vec::new(), 0);
        for at in carriage_returns {
            bytes.extend_from_slice(&body[copied..at]);
            folded.push(bytes.len());
            copied = at + unit;
        }
        bytes.extend_from_slice(&body[copied..]);
        Self { bytes, folded, unit }
    }

    fn original(&self, position: usize) -> usize {
        position + self.unit * self.folded.partition_point(|&at| at < position)
    }
}
