//! What to ask a model, in no particular dialect.

use serde_json::{Map, Value};

use crate::{Image, Part, ToolSpec};

/// One request. It borrows the history, which may be many megabytes.
#[derive(Clone, Debug, Default)]
pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub items: Vec<Item<'a>>,
    /// User-role text for this request only. It goes last, after the final cache marker.
    pub trailing: Option<&'a str>,
    /// The model's own limit when `None` or larger than that.
    pub max_output_tokens: Option<u32>,
    pub temperature: Option<f64>,
    /// Sent as far as the dialect has room for it: Messages takes only `user_id`.
    pub metadata: Option<&'a Map<String, Value>>,
    /// Steers the requests of one conversation to one prompt cache.
    pub cache_key: Option<&'a str>,
    /// Asks for the least reasoning that the model allows.
    pub least_reasoning: bool,
    /// For a request without tools: says so outright where the API lets that be said.
    pub forbids_tools: bool,
}

/// One entry of the history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item<'a> {
    User(&'a str),
    Assistant { parts: &'a [Part], reasoning: Replay },
    ToolResult { call_id: &'a str, text: &'a str, images: &'a [Image], is_error: bool },
}

/// What may be sent back of an earlier reply's reasoning and native fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Replay {
    /// The same model wrote it: everything goes back exactly.
    Native,
    /// The same model wrote it, but the prefix that its thinking is bound to no longer holds.
    Omit,
    /// Another model or dialect wrote it.
    Foreign,
}
