//! Token counts, in one form for every dialect.
#![warn(missing_docs)]

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Dialect;

/// Tokens billed. The three input counts never overlap, whatever the dialect reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// Input that was neither read from the prompt cache nor written to it.
    pub input: u64,
    /// Input read from the prompt cache.
    pub cache_read: u64,
    /// Input written to the prompt cache.
    pub cache_write: u64,
    /// Output, reasoning included.
    pub output: u64,
}

impl Usage {
    /// The four counts, in the order of the fields.
    pub fn new(input: u64, cache_read: u64, cache_write: u64, output: u64) -> Self {
        Self { input, cache_read, cache_write, output }
    }

    /// All input tokens: for one request, the size of its context.
    pub fn total_input(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
    }
}

impl Usage {
    /// Takes the counts in a dialect's `usage` object. Messages reports them in instalments, so a count
    /// that is absent keeps its value.
    pub(crate) fn update(&mut self, dialect: Dialect, usage: &Value) {
        let count = |key: &str| usage[key].as_u64();
        let (input, details, output) = match dialect {
            Dialect::Chat => ("prompt_tokens", "prompt_tokens_details", "completion_tokens"),
            Dialect::Responses => ("input_tokens", "input_tokens_details", "output_tokens"),
            Dialect::Messages => {
                for (ours, key) in [
                    (&mut self.input, "input_tokens"),
                    (&mut self.cache_read, "cache_read_input_tokens"),
                    (&mut self.cache_write, "cache_creation_input_tokens"),
                    (&mut self.output, "output_tokens"),
                ] {
                    *ours = count(key).filter(|count| *count > 0).unwrap_or(*ours);
                }
                return;
            }
        };
        let total = count(input).unwrap_or(0);
        let cached = usage[details]["cached_tokens"].as_u64().or(count("prompt_cache_hit_tokens"));
        self.cache_read = cached.unwrap_or(0).min(total);
        self.cache_write =
            usage[details]["cache_write_tokens"].as_u64().unwrap_or(0).min(total - self.cache_read);
        self.input = total - self.cache_read - self.cache_write;
        // Gemini counts reasoning in the total only.
        let beyond_input =
            count("total_tokens").zip(count(input)).map(|(all, input)| all.saturating_sub(input));
        self.output = count(output).max(beyond_input).unwrap_or(0);
    }
}
