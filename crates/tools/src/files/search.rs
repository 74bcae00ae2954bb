//! Searches one file's text with ripgrep's searcher, and lists what it finds in the Grep tool's format.

use std::cell::RefCell;
use std::io::{self, BufRead, Cursor, Read};

use aho_corasick::AhoCorasick;
use bowline_core::Secrets;
use grep_matcher::{Match, Matcher, NoCaptures, NoError};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use regex_syntax::hir::literal::{ExtractKind, Extractor};

use super::disk;
use super::listing::Listing;

const MAX_SHOWN_CHARACTERS: usize = 500;
/// How much of a long line is shown before its match.
const LEAD_BYTES: usize = 100;
/// A longer line is searched in pieces of this size.
const MAX_LINE_BYTES: usize = 16 << 20;
/// The most that the searcher holds of a file: the current line, and the lines that may be shown before it.
const MAX_BUFFER_BYTES: usize = 256 << 20;
const MAX_REGEX_CACHE_BYTES: usize = 10 << 20;
const MIN_ENDING_BYTES: usize = 3;
const MAX_ENDINGS: usize = 8;
const BLOCK_BYTES: u64 = 64 << 10;

/// One call's pattern and options, which are used for each file in turn.
pub(super) struct Search {
    matcher: RegexMatcher,
    /// Finds the texts that a match must end in, if those are known. That is much quicker than the pattern.
    endings: Option<AhoCorasick>,
    searcher: Searcher,
    options: SearchOptions,
    /// Whether the pattern may be anchored to the ends of the text, which in a search by line are each line's ends.
    has_text_anchors: bool,
}

pub(super) struct SearchOptions {
    pub output_mode: OutputMode,
    /// Whether a match may span lines.
    pub is_multiline: bool,
    pub ignores_case: bool,
    pub is_numbered: bool,
    pub lines_before: usize,
    pub lines_after: usize,
    pub secrets: Secrets,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OutputMode {
    Files,
    Content,
    Count,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum PatternError {
    #[error(transparent)]
    Syntax(#[from] regex::Error),
    #[error(transparent)]
    Matcher(#[from] grep_regex::Error),
}

impl Search {
    pub fn new(pattern: &str, options: SearchOptions) -> Result<Self, PatternError> {
        // The matcher wraps the pattern in a group. It would accept `a)(b`, and quote that group in its errors.
        regex::bytes::Regex::new(pattern)?;
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(options.ignores_case)
            .multi_line(true)
            .dot_matches_new_line(options.is_multiline)
            .dfa_size_limit(MAX_REGEX_CACHE_BYTES)
            .build(pattern)?;
        let endings = endings(pattern, options.ignores_case);
        let mut searcher = SearcherBuilder::new();
        // The text arrives already decoded.
        searcher.bom_sniffing(false).multi_line(options.is_multiline).heap_limit(Some(MAX_BUFFER_BYTES));
        if options.output_mode == OutputMode::Content {
            searcher.before_context(options.lines_before).after_context(options.lines_after);
        }
        let has_text_anchors = pattern.contains(r"\A")
            || pattern.contains(r"\z")
            || (pattern.contains("(?") && pattern.contains('-'));
        Ok(Self { matcher, endings, searcher: searcher.build(), options, has_text_anchors })
    }

    /// A quick test of a whole text, which is true for every text that [`Self::run`] would find something in.
    pub fn prefilter(&self) -> Option<impl Fn(String) -> bool + Sync + use<>> {
        let (matcher, endings) = (self.matcher.clone(), self.endings.clone());
        let may_match = move |text: String| {
            let text = crlf_to_lf(text.into());
            endings.as_ref().is_none_or(|it| it.is_match(&text)) && matcher.is_match(&text).unwrap_or(true)
        };
        (!self.has_text_anchors).then_some(may_match)
    }

    /// Searches the UTF-8 text of the file called `name`, and stops early if the listing fills up.
    pub fn run(&mut self, text: impl BufRead, name: &str, listing: &mut Listing) -> io::Result<()> {
        let Self { matcher, searcher, options, .. } = self;
        let cuts = &RefCell::default();
        let mut sink = FileSink { matcher, options, name, listing, cuts, count: 0, next_offset: None };
        if options.is_multiline {
            let text = crlf_to_lf(disk::load(text)?);
            searcher.search_slice(WholeTextMatcher { matcher, text: &text }, &text, &mut sink)?;
        } else {
            let lines = BoundedLines { text, block: Cursor::default(), offset: 0, cuts };
            searcher.search_reader(&*matcher, lines, &mut sink)?;
        }
        let count = sink.count;
        match options.output_mode {
            OutputMode::Files if count > 0 => listing.push(name),
            OutputMode::Count if count > 0 => listing.push(&format!("{name}:{count}")),
            _ => {}
        }
        Ok(())
    }
}

/// `None` unless the endings are few and long enough to be rare.
fn endings(pattern: &str, ignores_case: bool) -> Option<AhoCorasick> {
    let mut parser = regex_syntax::ParserBuilder::new();
    let tree =
        parser.case_insensitive(ignores_case).multi_line(true).utf8(false).build().parse(pattern).ok()?;
    let endings = Extractor::new().kind(ExtractKind::Suffix).extract(&tree);
    // If they are the whole pattern, the matcher looks for the same.
    let helps = !endings.is_exact()
        && endings.min_literal_len()? >= MIN_ENDING_BYTES
        && endings.len()? <= MAX_ENDINGS;
    AhoCorasick::new(endings.literals().filter(|_| helps)?).ok()
}

/// Receives one file's matching lines and their context from the searcher.
struct FileSink<'a> {
    matcher: &'a RegexMatcher,
    options: &'a SearchOptions,
    name: &'a str,
    listing: &'a mut Listing,
    /// See [`BoundedLines::cuts`].
    cuts: &'a RefCell<Vec<u64>>,
    /// The number of matching lines.
    count: usize,
    /// Where the line after the last one shown begins.
    next_offset: Option<u64>,
}

impl Sink for FileSink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let mut start = 0;
        for (number, line) in (found.line_number().unwrap_or(1)..).zip(found.lines()) {
            self.count += 1;
            if self.options.output_mode == OutputMode::Content && !self.listing.is_cut() {
                let searched =
                    if self.options.is_multiline { &found.bytes()[start..] } else { without_lf(line) };
                self.show(number, found.absolute_byte_offset() + start as u64, line, Some(searched));
            }
            start += line.len();
        }
        Ok(self.options.output_mode != OutputMode::Files && !self.listing.is_cut())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.show(line.line_number().unwrap_or(1), line.absolute_byte_offset(), line.bytes(), None);
        Ok(!self.listing.is_cut())
    }
}

impl FileSink<'_> {
    /// Lists a line. For a matching line, `searched` is text that begins with the line and holds the match, so
    /// that a long line can be shown from just before it.
    fn show(&mut self, number: u64, offset: u64, line: &[u8], searched: Option<&[u8]>) {
        let has_context = self.options.lines_before + self.options.lines_after > 0;
        if has_context && self.next_offset != Some(offset) && !self.listing.is_empty() {
            self.listing.push("--");
        }
        self.next_offset = Some(offset + line.len() as u64);

        let line = String::from_utf8_lossy(without_lf(line));
        let mut start = 0;
        if line.chars().nth(MAX_SHOWN_CHARACTERS).is_some()
            && let Some(searched) = searched
            && let Ok(Some(found)) = self.matcher.find(searched)
            && found.start() <= line.len()
        {
            start = line.floor_char_boundary(found.start().saturating_sub(LEAD_BYTES));
        }
        let mark = if searched.is_some() { ':' } else { '-' };
        let number = number - self.cuts.borrow().partition_point(|&cut| cut <= offset) as u64;
        let number = if self.options.is_numbered { format!("{number}{mark}") } else { String::new() };
        let lead = if start > 0 { "…" } else { "" };
        let end = line[start..].char_indices().nth(MAX_SHOWN_CHARACTERS).map(|(at, _)| start + at);
        let text = match end {
            None if start == 0 => line.to_string(),
            None => self.options.secrets.redacted_part(&line, start..line.len()),
            Some(end) => self.options.secrets.redacted_part(&line, start..end) + "…",
        };
        self.listing.push(&format!("{}{mark}{number}{lead}{text}", self.name));
    }
}

/// Gives the searcher text whose lines end in LF and are at most [`MAX_LINE_BYTES`] long.
struct BoundedLines<'a, R> {
    text: R,
    block: Cursor<Vec<u8>>,
    /// The total length of the blocks so far.
    offset: u64,
    /// The offset after each LF that was added to cut a long line. Line numbers must not count these.
    cuts: &'a RefCell<Vec<u64>>,
}

impl<R: BufRead> Read for BoundedLines<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.fill_buf()?.is_empty() {
            let mut block = Vec::new();
            self.text.by_ref().take(BLOCK_BYTES).read_to_end(&mut block)?;
            let line_start = memchr::memrchr(b'\n', &block).map_or(0, |end| end + 1);
            let room = MAX_LINE_BYTES - (block.len() - line_start);
            let added = self.text.by_ref().take(room as u64).read_until(b'\n', &mut block)?;
            let mut block = crlf_to_lf(block);
            if added == room && !block.ends_with(b"\n") {
                block.push(b'\n');
                self.cuts.borrow_mut().push(self.offset + block.len() as u64);
            }
            self.offset += block.len() as u64;
            self.block = Cursor::new(block);
        }
        self.block.read(buffer)
    }
}

/// After each multiline match, the searcher passes its matcher only the rest of the text, at whose start `^` and
/// `\A` would match again. This matcher searches that rest as a part of the whole text.
struct WholeTextMatcher<'a> {
    matcher: &'a RegexMatcher,
    text: &'a [u8],
}

impl Matcher for WholeTextMatcher<'_> {
    type Captures = NoCaptures;
    type Error = NoError;

    fn find_at(&self, rest: &[u8], at: usize) -> Result<Option<Match>, NoError> {
        let skipped = self.text.len() - rest.len();
        let found = self.matcher.find_at(self.text, skipped + at)?;
        // No line follows the final LF, but the searcher would show the context of a match there.
        let found = found.filter(|found| found.start() < self.text.len() || !self.text.ends_with(b"\n"));
        Ok(found.map(|found| Match::new(found.start() - skipped, found.end() - skipped)))
    }

    fn new_captures(&self) -> Result<NoCaptures, NoError> {
        Ok(NoCaptures::new())
    }
}

/// Lets `$` and `\n` in a pattern match at a CRLF too.
fn crlf_to_lf(text: Vec<u8>) -> Vec<u8> {
    if memchr::memchr(b'\r', &text).is_some() {
        String::from_utf8_lossy(&text).replace("\r\n", "\n").into()
    } else {
        text
    }
}

fn without_lf(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").unwrap_or(line)
}
