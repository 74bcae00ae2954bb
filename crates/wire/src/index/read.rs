//! Turns each dialect's request into blocks.

use std::borrow::Cow;

use bytes::Bytes;

use super::node::{Content, Marker, Node};
use super::scanner::{Scanned, Scanner};
use super::text::Text;
use super::{Block, BlockKind, Call, Earlier, MarkSite, MarkerPlace, RequestIndex, ToolList, ToolResult};
use crate::Dialect;

/// What a provider adds around a call or a result.
const FRAMING_WEIGHT: usize = 16;
/// Images and files are billed by what they show, not by their base64.
const MEDIA_WEIGHT: usize = 6000;
/// About what a block takes of an agent's request. It only spares the list from growing.
const USUAL_BLOCK_BYTES: usize = 1100;

pub(super) fn request(earlier: Option<&Earlier>, dialect: Dialect, body: Bytes) -> Scanned<RequestIndex> {
    let index = RequestIndex {
        dialect,
        model: String::new(),
        stream: false,
        stateful: false,
        many_choices: false,
        constrained: false,
        preamble: 0,
        blocks: Vec::with_capacity((body.len() / USUAL_BLOCK_BYTES).next_power_of_two()),
        body: body.clone(),
        texts: Vec::new(),
        tool_names: Vec::new(),
        has_tools: false,
        has_unread_calls: false,
        tool_list: None,
        markers: Vec::new(),
        thinking_cuts: Vec::new(),
        history: 0..0,
        stops: Vec::new(),
        declaring_stops: 0,
    };
    let mut reader = Reader { body: &body, earlier, index, stored: dialect == Dialect::Responses };
    let mut scanner = Scanner::new(&body);
    scanner.object(|scanner, key, member| reader.setting(scanner, key, member))?;
    scanner.peek();
    let Reader { mut index, stored, .. } = reader;
    index.stateful |= stored;
    if scanner.at < body.len() || (index.history.is_empty() && !index.stateful) {
        return Err(scanner.fault());
    }
    index.markers.sort_by_key(|(place, _)| *place);
    Ok(index)
}

struct Reader<'a> {
    body: &'a [u8],
    earlier: Option<&'a Earlier>,
    index: RequestIndex,
    stored: bool,
}

impl<'a> Reader<'a> {
    fn word(&self, text: Option<Text>) -> Cow<'a, [u8]> {
        text.map_or(Cow::Borrowed(&[]), |text| text.bytes(self.body))
    }

    fn setting(&mut self, scanner: &mut Scanner, key: &[u8], member: usize) -> Scanned<()> {
        let responses = self.index.dialect == Dialect::Responses;
        match (key, scanner.peek()) {
            (_, b'n') => scanner.skip().map(drop)?,
            (b"messages", _) if !responses => self.history(scanner)?,
            (b"input", _) if responses => self.history(scanner)?,
            (b"model", b'"') => self.index.model = scanner.string()?.decode(self.body).into_owned(),
            (b"stream", _) => self.index.stream = scanner.raw()? == b"true",
            (b"n", _) => {
                self.index.many_choices = serde_json::from_slice(scanner.raw()?).ok() != Some(1.0_f64)
            }
            (b"store", _) if responses => self.stored = scanner.raw()? != b"false",
            (b"previous_response_id" | b"conversation" | b"background", _) if responses => {
                self.index.stateful |= scanner.raw()? != b"false";
            }
            (b"tools", b'[') => {
                let (span, tools) = Node::read_list(scanner, 2)?;
                if !tools.is_empty() {
                    self.index.tool_list = Some(ToolList { close: span.end - 1, is_empty: false });
                }
                self.index.preamble += self.declare(&tools);
            }
            (b"system" | b"instructions", b'"') => self.index.preamble += scanner.string()?.len,
            (b"system", b'[') => {
                for part in Node::read_list(scanner, 2)?.1 {
                    self.index.preamble += self.weigh(&part);
                    self.index.markers.extend(part.marker.map(|marker| (MarkerPlace::System, marker)));
                }
            }
            (b"cache_control", _) => {
                let marker = Marker::read(scanner, member)?;
                self.index.markers.extend(marker.map(|marker| (MarkerPlace::Automatic, marker)));
            }
            (b"tool_choice", _) => {
                let choice = self.type_of(scanner)?;
                self.index.constrained |= !matches!(&*choice, b"auto" | b"any" | b"required");
            }
            (b"response_format" | b"output_format", _) => self.format(scanner)?,
            (b"text" | b"output_config", b'{') => scanner.object(|scanner, key, _| match key {
                b"format" if scanner.peek() != b'n' => self.format(scanner),
                _ => scanner.skip().map(drop),
            })?,
            _ => scanner.skip().map(drop)?,
        }
        Ok(())
    }

    /// A setting that is either a word or an object with a `type`.
    fn type_of(&self, scanner: &mut Scanner) -> Scanned<Cow<'a, [u8]>> {
        let mut node = Node::default();
        let text = if scanner.peek() == b'{' {
            node.read(scanner, 1).map(|()| node.kind)?
        } else {
            scanner.maybe_string()?
        };
        Ok(self.word(text))
    }

    fn format(&mut self, scanner: &mut Scanner) -> Scanned<()> {
        self.index.constrained |= *self.type_of(scanner)? != *b"text";
        Ok(())
    }

    /// Notes the names of tools, inside namespaces too, and returns their weight.
    fn declare(&mut self, tools: &[Node]) -> usize {
        let mut weight = 0;
        for tool in tools {
            self.index.has_tools = true;
            self.index.has_unread_calls |=
                self.index.dialect == Dialect::Chat && *self.word(tool.kind) == *b"custom";
            self.index.tool_names.extend(tool.name);
            self.index.markers.extend(tool.marker.clone().map(|marker| (MarkerPlace::Tools, marker)));
            weight += FRAMING_WEIGHT + tool.weight + self.declare(&tool.children);
        }
        weight
    }

    fn history(&mut self, scanner: &mut Scanner) -> Scanned<()> {
        // Parsers disagree on which of two equal keys wins.
        if !self.index.history.is_empty() {
            return Err(scanner.fault());
        }
        let start = scanner.at;
        if scanner.peek() == b'"' && self.index.dialect == Dialect::Responses {
            let text = scanner.string()?;
            self.push(BlockKind::Prompt, text.len, MarkSite::None);
        } else {
            let objects = scanner.objects;
            scanner.array(|scanner| {
                let mut node = Node::default();
                node.read(scanner, 1)?;
                match self.index.dialect {
                    Dialect::Responses => self.item(&node),
                    Dialect::Chat | Dialect::Messages => {
                        self.message(&node, self.index.stops.last().map(|stop| stop.end))
                    }
                }
                self.index.add_stop(node.span.end, scanner.objects - objects);
                self.earlier.map_or(Ok(()), |earlier| self.index.catch_up(earlier, start, scanner))
            })?;
        }
        self.index.history = start..scanner.at;
        Ok(())
    }

    fn push(&mut self, kind: BlockKind, weight: usize, mark: MarkSite) {
        self.index.blocks.push(Block { kind, weight, mark });
    }

    fn weigh(&self, node: &Node) -> usize {
        if matches!(
            &*self.word(node.kind),
            b"image" | b"image_url" | b"input_image" | b"document" | b"file" | b"input_file" | b"input_audio"
        ) {
            return MEDIA_WEIGHT;
        }
        let content = match &node.content {
            Content::None => 0,
            Content::Text(text) => text.len,
            Content::Parts(_, parts) => parts.iter().map(|part| self.weigh(part)).sum(),
        };
        node.weight + node.text.map_or(0, |text| text.len) + content
    }

    fn speaker(&self, node: &Node) -> BlockKind {
        match &*self.word(node.role) {
            b"user" => BlockKind::Prompt,
            b"assistant" => BlockKind::Assistant,
            _ => BlockKind::Other,
        }
    }

    /// One item of a Responses input.
    fn item(&mut self, node: &Node) {
        match &*self.word(node.kind) {
            b"function_call" | b"custom_tool_call" => self.call(node, node.is_signed),
            b"function_call_output" | b"custom_tool_call_output" => self.result(node),
            b"reasoning" => self.push(BlockKind::Thinking, self.weigh(node), MarkSite::None),
            b"additional_tools" => {
                let functions = node
                    .children
                    .iter()
                    .find(|tool| *self.word(tool.name) == *b"functions" && !tool.children_span.is_empty());
                let list = functions.unwrap_or(node);
                if self.index.tool_list.is_none() && !node.children.is_empty() {
                    let close = list.children_span.end - 1;
                    self.index.tool_list = Some(ToolList { close, is_empty: list.children.is_empty() });
                }
                self.index.declaring_stops = self.index.stops.len() + 1;
                let weight = self.declare(&node.children);
                self.push(BlockKind::Other, weight, MarkSite::None);
            }
            _ => self.push(self.speaker(node), self.weigh(node), MarkSite::None),
        }
    }

    /// One message of Chat Completions or Messages.
    fn message(&mut self, node: &Node, previous_end: Option<usize>) {
        match &node.content {
            _ if *self.word(node.role) == *b"tool" => self.result(node),
            Content::Parts(_, parts) if self.index.dialect == Dialect::Messages => {
                self.content_blocks(node, parts, previous_end);
            }
            Content::Text(text) if text.len > 0 => {
                self.push(self.speaker(node), self.weigh(node), MarkSite::Bare(text.quoted()));
            }
            _ => self.push(self.speaker(node), self.weigh(node), MarkSite::None),
        }
        // Of parallel calls only the first has the signature.
        let is_signed = node.is_signed || node.children.iter().any(|call| call.is_signed);
        node.children.iter().for_each(|call| self.call(call, is_signed));
    }

    fn content_blocks(&mut self, message: &Node, parts: &[Node], previous_end: Option<usize>) {
        let is_thinking = |kind: &[u8]| matches!(kind, b"thinking" | b"redacted_thinking");
        let speaker = match self.speaker(message) {
            BlockKind::Prompt if parts.iter().any(|part| *self.word(part.kind) == *b"tool_result") => {
                BlockKind::Aside
            }
            speaker => speaker,
        };
        let first_kept = parts.iter().position(|part| !is_thinking(&self.word(part.kind)));
        for (position, part) in parts.iter().enumerate() {
            let block = self.index.blocks.len();
            let inner = if let Content::Parts(_, inner) = &part.content { &inner[..] } else { &[] };
            let markers = inner.iter().chain([part]).filter_map(|node| node.marker.clone());
            self.index.markers.extend(markers.map(|marker| (MarkerPlace::Block(block), marker)));
            match &*self.word(part.kind) {
                b"tool_use" => self.call(part, part.is_signed),
                b"tool_result" => self.result(part),
                kind if is_thinking(kind) => {
                    // Each cut takes one comma with it. An empty message is refused, so that goes whole.
                    let cut = match first_kept {
                        Some(kept) if position < kept => {
                            Some(part.span.start..parts[position + 1].span.start)
                        }
                        Some(_) => Some(parts[position - 1].span.end..part.span.end),
                        None => previous_end.map(|end| end..message.span.end),
                    };
                    self.index.thinking_cuts.extend(cut.map(|cut| (block, cut)));
                    self.push(BlockKind::Thinking, self.weigh(part), MarkSite::None);
                }
                b"text" | b"image" | b"document" if self.weigh(part) > 0 => {
                    self.push(speaker.clone(), self.weigh(part), mark_site(part));
                }
                _ => self.push(speaker.clone(), self.weigh(part), MarkSite::None),
            }
        }
    }

    fn call(&mut self, node: &Node, is_signed: bool) {
        let (id, name) = (node.call_id.unwrap_or_default(), node.name.unwrap_or_default());
        let (arguments, is_input) = (node.arguments.clone(), node.is_input);
        let call = Call { arguments_weight: node.weight, id, name, arguments, is_input, is_signed };
        self.push(BlockKind::Call(call), FRAMING_WEIGHT + id.len + name.len + node.weight, MarkSite::None);
    }

    fn result(&mut self, node: &Node) {
        let first = self.index.texts.len();
        let (mut content, mut kept_part, mut kept_text, mut is_plain) = (0..0, None, Text::default(), false);
        match &node.content {
            Content::None => {}
            Content::Text(text) => {
                self.index.texts.push(*text);
                (content, kept_text, is_plain) = (text.quoted(), *text, true);
            }
            Content::Parts(span, parts) => {
                self.index.texts.extend(parts.iter().filter_map(|part| part.text));
                // An edit keeps the part that has the client's cache marker.
                let kept = parts.iter().rfind(|part| part.has_marker_key).or(parts.last());
                content = span.clone();
                kept_part = kept.map(|part| part.span.clone());
                kept_text = kept.and_then(|part| part.text).unwrap_or_default();
                is_plain = kept.is_some() && parts.iter().all(|part| self.is_plain_text(part));
            }
        }
        let texts = &self.index.texts[first..];
        let result = ToolResult {
            is_error: node.is_error,
            is_plain: is_plain && !texts.iter().any(|text| text.lone_surrogate),
            len: texts.iter().map(|text| text.len).sum(),
            newlines: texts.iter().map(|text| text.newlines).sum(),
            id: node.call_id.unwrap_or_default(),
            texts: first..self.index.texts.len(),
            content,
            kept_part,
            kept_text,
            digest: Default::default(),
        };
        self.push(BlockKind::Result(result), FRAMING_WEIGHT + self.weigh(node), mark_site(node));
    }

    fn is_plain_text(&self, part: &Node) -> bool {
        let typed = matches!(&*self.word(part.kind), b"text" | b"input_text" | b"output_text");
        typed && part.text.is_some() && !part.annotated && matches!(part.content, Content::None)
    }
}

fn mark_site(node: &Node) -> MarkSite {
    // A null `cache_control` would fight a second one.
    if node.has_marker_key && node.marker.is_none() {
        MarkSite::None
    } else {
        MarkSite::Object(node.span.clone())
    }
}
