//! The policies. An id fixes its numbers, its receipts' wording and its tool: changing any of them
//! would void the cache of every running conversation, so a change gets a new id.

use std::str::FromStr;

use bowline_wire::index::ToolDefinition;
use serde::{Deserialize, Serialize};

use crate::{UnknownChoice, parse_choice};

/// The name of the tool that gives shortened results back.
pub const RECALL_TOOL: &str = "bowline_recall";

/// A frozen set of projection rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Policy {
    /// The first, and the default.
    #[default]
    V1,
}

impl FromStr for Policy {
    type Err = UnknownChoice;

    fn from_str(id: &str) -> Result<Self, UnknownChoice> {
        parse_choice(id)
    }
}

impl Policy {
    /// The recall tool as this policy declares it.
    #[doc(hidden)]
    pub fn tool(self) -> &'static ToolDefinition {
        &self.rules().tool
    }

    pub(crate) fn rules(self) -> &'static Rules {
        match self {
            Self::V1 => &V1,
        }
    }
}

/// Sizes are bytes of decoded text.
pub(crate) struct Rules {
    /// Results of this many latest steps are not folded.
    pub fresh_steps: usize,
    pub min_duplicate: usize,
    pub large: usize,
    pub large_uncapped: usize,
    /// What stays of each end of a large result.
    pub excerpt: usize,
    /// A shorter result is not worth a receipt and the risk of a recall.
    pub min_foldable: usize,
    /// The least that a fold must remove.
    pub min_fold: usize,
    /// Fold once carrying old results has cost this multiple of the rewrite.
    pub fold_multiple: f64,
    /// The most by which a fold may put the conversation's bill above the direct one, should it end there.
    pub max_overrun: f64,
    pub tool: ToolDefinition,
}

const V1: Rules = Rules {
    fresh_steps: 3,
    min_duplicate: 1024,
    large: 96 * 1024,
    large_uncapped: 32 * 1024,
    excerpt: 8 * 1024,
    min_foldable: 128,
    min_fold: 16_000,
    fold_multiple: 0.6,
    max_overrun: 0.15,
    tool: ToolDefinition {
        name: RECALL_TOOL,
        description: "Gets back tool output that a [bowline ref=...] receipt stands for, exactly as it was. \
            Use it before you quote or rely on that output. op=read returns one ref, whole or by lines. \
            op=grep finds query in all left-out output, or in one ref. If the header has next=, repeat the \
            call with that cursor for more. Other calls in the same reply are not run.",
        parameters: concat!(
            r#"{"type":"object","properties":{"op":{"type":"string","enum":["read","grep"]},"#,
            r#""ref":{"type":"string"},"start_line":{"type":"integer"},"end_line":{"type":"integer"},"#,
            r#""query":{"type":"string"},"regex":{"type":"boolean"},"ignore_case":{"type":"boolean"},"#,
            r#""context":{"type":"integer"},"cursor":{"type":"string"}},"required":["op"]}"#,
        ),
    },
};
