//! Indexes a request in one pass, without building or unescaping it, and splices edits into it.

mod arguments;
mod edit;
mod node;
mod read;
mod scanner;
mod shortcut;
mod splice;
mod string;
mod text;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use bytes::Bytes;
use memchr::memmem::Finder;

pub use arguments::LongArguments;
pub use edit::{Editor, ToolDefinition};
pub use shortcut::Earlier;
pub use splice::{Pieces, Spliced};
pub use text::spelling;

use crate::Dialect;
use node::Marker;
use shortcut::Stop;
use text::Text;

/// The deepest nesting that is indexed.
pub const MAX_DEPTH: usize = 256;
/// The most messages, blocks, parts and tools that are indexed.
pub const MAX_OBJECTS: usize = 200_000;

/// Why a body could not be indexed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IndexError {
    #[error("the body is not UTF-8")]
    Encoding,
    #[error("the body is not the expected JSON at byte {offset}")]
    Syntax { offset: usize },
    #[error("the body nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the body has more than {MAX_OBJECTS} messages, blocks and tools")]
    TooMany,
}

/// One piece of the conversation, in the order that the provider reads it.
#[derive(Clone, Debug)]
pub struct Block {
    pub kind: BlockKind,
    /// About its bytes of content. Escaping, key order, markers and content shape do not alter it.
    pub weight: usize,
    mark: MarkSite,
}

/// What a block is to a planner.
#[derive(Clone, Debug)]
pub enum BlockKind {
    /// From a user message with no tool result in it.
    Prompt,
    /// From a user message that also holds tool results.
    Aside,
    /// The model's prose, or content that the provider made on its side.
    Assistant,
    /// The model's reasoning.
    Thinking,
    Call(Call),
    Result(ToolResult),
    /// Instructions, and items that are not understood.
    Other,
}

/// A tool call in the history.
#[derive(Clone, Debug)]
pub struct Call {
    pub arguments_weight: usize,
    id: Text,
    name: Text,
    arguments: Range<usize>,
    /// The arguments are an `input`, which is never JSON within a string.
    is_input: bool,
    /// A provider has signed it, or the message that it is in.
    is_signed: bool,
}

/// A tool result in the history.
#[derive(Clone, Debug)]
pub struct ToolResult {
    pub is_error: bool,
    /// It is all text, and that text survives decoding, so it can be given back exactly.
    pub is_plain: bool,
    /// Bytes of decoded text.
    pub len: usize,
    pub newlines: usize,
    id: Text,
    /// Its strings, in `RequestIndex::texts`.
    texts: Range<usize>,
    /// The whole content value, and within it the part and the string that an edit keeps.
    content: Range<usize>,
    kept_part: Option<Range<usize>>,
    kept_text: Text,
    digest: OnceLock<u64>,
}

/// Where a cache marker would go on a block.
#[derive(Clone, Debug)]
enum MarkSite {
    None,
    Object(Range<usize>),
    /// Content written as a bare string, which must become a block first.
    Bare(Range<usize>),
}

/// Where a request's tool list can take one more.
#[derive(Clone, Debug)]
struct ToolList {
    close: usize,
    is_empty: bool,
}

/// A request and a map of it.
#[derive(Debug)]
pub struct RequestIndex {
    pub dialect: Dialect,
    pub model: String,
    pub stream: bool,
    /// The provider keeps this conversation, or will.
    pub stateful: bool,
    /// It asks for more than one generation.
    pub many_choices: bool,
    /// `tool_choice` or a required output format stops the model from calling a tool of its choice.
    pub constrained: bool,
    /// The weight of the tools and instructions that precede the blocks.
    pub preamble: usize,
    pub blocks: Vec<Block>,
    body: Bytes,
    texts: Vec<Text>,
    tool_names: Vec<Text>,
    has_tools: bool,
    /// It declares a tool whose calls a reply's decoder does not read: a custom one on Chat.
    has_unread_calls: bool,
    tool_list: Option<ToolList>,
    /// In the provider's order: tools, system, messages, then the top-level one.
    markers: Vec<(MarkerPlace, Marker)>,
    /// What to delete to leave out Messages thinking, by block.
    thinking_cuts: Vec<(usize, Range<usize>)>,
    /// The history's value: an array, or on Responses perhaps a string.
    history: Range<usize>,
    /// One for each of the history's elements, and how many there are up to the last that declares tools.
    stops: Vec<Stop>,
    declaring_stops: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum MarkerPlace {
    Tools,
    System,
    Block(usize),
    Automatic,
}

impl RequestIndex {
    /// Reads `body` once.
    pub fn new(dialect: Dialect, body: Bytes) -> Result<Self, IndexError> {
        Self::after(None, dialect, body)
    }

    /// The same, and quicker if its history starts as that of `earlier` does.
    pub fn after(earlier: Option<&Earlier>, dialect: Dialect, body: Bytes) -> Result<Self, IndexError> {
        // The scanner checks the encoding as it goes, but does not tell that fault from others.
        read::request(earlier, dialect, body.clone()).map_err(|error| {
            if simdutf8::basic::from_utf8(&body).is_ok() { error } else { IndexError::Encoding }
        })
    }

    /// The request as it came.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// About how many bytes it holds, with its body. The map of many short messages outweighs them.
    pub fn footprint(&self) -> usize {
        fn held<T>(list: &Vec<T>) -> usize {
            list.capacity() * size_of::<T>()
        }
        let history = held(&self.blocks) + held(&self.texts) + held(&self.stops) + held(&self.thinking_cuts);
        self.body.len() + self.model.len() + history + held(&self.tool_names) + held(&self.markers)
    }

    pub fn has_tools(&self) -> bool {
        self.has_tools
    }

    pub fn declares_tool(&self, name: &str) -> bool {
        self.tool_names.iter().any(|text| *text.bytes(&self.body) == *name.as_bytes())
    }

    /// Whether the history has thinking that [`Editor::drop_thinking`] would leave out.
    pub fn has_signed_thinking(&self) -> bool {
        !self.thinking_cuts.is_empty()
    }

    pub fn call_id(&self, call: &Call) -> Cow<'_, str> {
        call.id.decode(&self.body)
    }

    pub fn call_name(&self, call: &Call) -> Cow<'_, str> {
        call.name.decode(&self.body)
    }

    /// The same, for a caller that only compares it.
    pub fn call_name_bytes(&self, call: &Call) -> Cow<'_, [u8]> {
        call.name.bytes(&self.body)
    }

    /// Whether the call's arguments hold `word`, whose characters must need no escape.
    pub fn call_mentions(&self, call: &Call, word: &Finder) -> bool {
        static LONG_ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(br"\u"));
        let raw = &self.body[call.arguments.clone()];
        word.find(raw).is_some()
            || (LONG_ESCAPE.find(raw).is_some() && word.find(&text::unescape(raw)).is_some())
    }

    pub fn answers(&self, result: &ToolResult, call: &Call) -> bool {
        result.id.bytes(&self.body) == call.id.bytes(&self.body)
    }

    /// The result's text, with its parts joined.
    pub fn result_text(&self, result: &ToolResult) -> Cow<'_, str> {
        match &self.texts[result.texts.clone()] {
            [only] => only.decode(&self.body),
            parts => parts.iter().map(|text| text.decode(&self.body)).collect::<String>().into(),
        }
    }

    /// A hash of the result's spelling. It is worked out once and lasts into later requests, so `hash` must not vary.
    pub fn result_digest(&self, result: &ToolResult, hash: fn(&[u8]) -> u64) -> u64 {
        *result.digest.get_or_init(|| hash(&self.result_spelling(result)))
    }

    /// The [`spelling`] of the result's text: a way to compare and hash it without decoding it.
    pub fn result_spelling(&self, result: &ToolResult) -> Cow<'_, [u8]> {
        match &self.texts[result.texts.clone()] {
            [only] => only.spelling(&self.body),
            parts => parts.iter().map(|text| text.spelling(&self.body)).collect::<Vec<_>>().concat().into(),
        }
    }
}
