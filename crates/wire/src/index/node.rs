//! The fields of one message, item or content block.
//!
//! Keys come in any order, so an object is read first and understood afterwards.

use std::ops::Range;

use super::arguments::is_signature;
use super::scanner::{Scanned, Scanner};
use super::text::Text;

/// A message holds blocks, and a result block holds parts. Nothing deeper is looked at.
const LEVELS: u8 = 3;

/// A `cache_control` member.
#[derive(Clone, Debug)]
pub(super) struct Marker {
    /// From its key to the end of its value.
    pub member: Range<usize>,
    pub ttl: Option<Text>,
}

impl Marker {
    pub fn read(scanner: &mut Scanner, member: usize) -> Scanned<Option<Self>> {
        if scanner.peek() != b'{' {
            return scanner.skip().map(|_| None);
        }
        let mut ttl = None;
        scanner.object(|scanner, key, _| match key {
            b"ttl" => scanner.maybe_string().map(|text| ttl = text),
            _ => scanner.skip().map(drop),
        })?;
        Ok(Some(Self { member: member..scanner.at, ttl }))
    }
}

#[derive(Debug, Default)]
pub(super) enum Content {
    #[default]
    None,
    Text(Text),
    /// The array's span and its elements.
    Parts(Range<usize>, Vec<Node>),
}

#[derive(Debug, Default)]
pub(super) struct Node {
    pub span: Range<usize>,
    pub kind: Option<Text>,
    pub role: Option<Text>,
    pub name: Option<Text>,
    /// The id that pairs a call with its result.
    pub call_id: Option<Text>,
    pub text: Option<Text>,
    pub content: Content,
    /// A Chat message's `tool_calls`, or the `tools` of a Responses item with the array's span.
    pub children: Vec<Node>,
    pub children_span: Range<usize>,
    pub arguments: Range<usize>,
    pub is_input: bool,
    pub is_signed: bool,
    pub is_error: bool,
    pub marker: Option<Marker>,
    /// It has a `cache_control` key, though perhaps a null one.
    pub has_marker_key: bool,
    /// It holds something beyond what a plain text part has.
    pub annotated: bool,
    /// Of everything but `content` and `children`.
    pub weight: usize,
}

impl Node {
    pub fn read_list(scanner: &mut Scanner, level: u8) -> Scanned<(Range<usize>, Vec<Self>)> {
        let (start, mut nodes) = (scanner.at, Vec::with_capacity(2));
        scanner.array(|scanner| nodes.push_mut(Self::default()).read(scanner, level))?;
        Ok((start..scanner.at, nodes))
    }

    /// Fills a blank node in place, since it is large to move.
    pub fn read(&mut self, scanner: &mut Scanner, level: u8) -> Scanned<()> {
        scanner.count_objects(1)?;
        let is_object = scanner.peek() == b'{';
        self.span.start = scanner.at;
        if is_object {
            scanner.object(|scanner, key, member| self.member(scanner, key, member, level))?;
        } else {
            self.weight = scanner.skip()?;
        }
        self.span.end = scanner.at;
        Ok(())
    }

    fn member(&mut self, scanner: &mut Scanner, key: &[u8], member: usize, level: u8) -> Scanned<()> {
        match (key, scanner.peek()) {
            (b"type", b'"') => self.kind = Some(scanner.string()?),
            (b"role", b'"') => self.role = Some(scanner.string()?),
            (b"name", b'"') => self.name = Some(scanner.string()?),
            (b"call_id" | b"tool_call_id" | b"tool_use_id", b'"') => self.call_id = Some(scanner.string()?),
            (b"id", b'"') => self.call_id = self.call_id.or(Some(scanner.string()?)),
            (b"text", b'"') => self.text = Some(scanner.string()?),
            (b"is_error", _) => self.is_error = scanner.raw()? == b"true",
            (b"cache_control", _) => {
                self.has_marker_key = true;
                self.marker = Marker::read(scanner, member)?;
            }
            (b"prompt_cache_breakpoint", _) => self.has_marker_key = scanner.skip().map(|_| true)?,
            (b"content" | b"output", b'"') => self.content = Content::Text(scanner.string()?),
            (b"content" | b"output", b'[') if level < LEVELS => {
                let (span, parts) = Self::read_list(scanner, level + 1)?;
                self.content = Content::Parts(span, parts);
            }
            (b"tool_calls" | b"tools", b'[') if level < LEVELS => {
                (self.children_span, self.children) = Self::read_list(scanner, level + 1)?;
            }
            // Chat keeps a call's or a tool's name one object further in.
            (b"function" | b"custom", b'{') => {
                scanner.object(|scanner, key, member| self.member(scanner, key, member, LEVELS))?;
            }
            (b"arguments" | b"input", _) => {
                let start = scanner.at;
                self.weight += scanner.skip()?;
                (self.arguments, self.is_input) = (start..scanner.at, key == b"input");
            }
            (_, b'n') => scanner.skip().map(drop)?,
            _ => {
                let start = scanner.at;
                self.weight += scanner.skip()?;
                self.is_signed |= is_signature(key);
                let written = &scanner.bytes[start..scanner.at];
                self.annotated |=
                    !matches!(written, [b'[', inside @ .., b']'] if inside.trim_ascii().is_empty());
            }
        }
        Ok(())
    }
}
