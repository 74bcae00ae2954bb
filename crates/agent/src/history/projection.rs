//! A session's settings for projection.

use std::collections::BTreeMap;

use bowline_model::Model;
use bowline_model::recovery::StreamMode;
use bowline_projection::{Mode, Policy, Prices, Settings};
use bowline_wire::{Quirk, Target};
use serde::Deserialize;

use bowline_core::log::{Entry, ProjectionRecord, Record};

/// The results of this tool are instructions, so they are never replaced by a receipt or a summary.
pub const SKILL_TOOL: &str = "Skill";
/// These tools do not limit the size of their own output.
const UNCAPPED_TOOLS: [&str; 2] = ["Bash", "mcp__*"];
/// The provider quirks that change how a history is encoded.
const HISTORY_QUIRKS: [Quirk; 6] = [
    Quirk::Vision,
    Quirk::CacheMarkers,
    Quirk::ReasoningContent,
    Quirk::ThoughtSignatures,
    Quirk::AlternatingRoles,
    Quirk::Vertex,
];

/// How tool output is shortened for the model. This is the `[context]` table of `config.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectionConfig {
    /// `on` (the default), `duplicates`, `shadow` or `off`.
    pub mode: Mode,
    /// The projection policy of new sessions: `v1` (the default) or `lean`.
    pub policy: Policy,
    /// The default of the proxy's `--stream`.
    pub stream: StreamMode,
    /// Tools whose results are never shortened.
    pub keep_tools: Vec<String>,
    /// Cache prices (`read` and `write`) by part of a model's name, relative to the input price.
    pub prices: BTreeMap<String, Prices>,
    /// Sends the definition of every MCP tool with every request, however many there are.
    pub send_all_tools: bool,
}

/// The settings for the next request to `model`. A session keeps the policy that it began with, whatever the
/// configuration says by now.
pub fn projection_record(config: &ProjectionConfig, model: &Model, entries: &[Entry]) -> ProjectionRecord {
    let mut prices = config.prices.clone();
    if let Some(listed) = model.cache_prices() {
        prices.entry(String::new()).or_insert(listed);
    }
    ProjectionRecord {
        mode: config.mode,
        policy: logged_projections(entries).next().map_or(config.policy, |first| first.policy),
        keep_tools: config.keep_tools.clone(),
        prices,
        model: model.id().to_owned(),
        name: model.name().to_owned(),
        api: model.dialect(),
        quirks: HISTORY_QUIRKS.into_iter().filter(|quirk| model.has(*quirk)).collect(),
        binds_thinking: model.info().binds_thinking,
        holds_reads: logged_projections(entries).next().is_none_or(|first| first.holds_reads),
    }
}

/// The projection settings in a log, oldest first.
pub fn logged_projections(entries: &[Entry]) -> impl DoubleEndedIterator<Item = &ProjectionRecord> {
    entries.iter().filter_map(|entry| match &entry.record {
        Record::Projection(projection) => Some(&**projection),
        _ => None,
    })
}

/// The settings for the planner. `fold_at` has the steps at which the runtime has forced a fold.
pub fn planner_settings(record: &ProjectionRecord, entries: &[Entry], fold_at: &[usize]) -> Settings {
    Settings {
        mode: record.mode,
        policy: record.policy,
        keep_tools: record.keep_tools.iter().cloned().chain([SKILL_TOOL.to_owned()]).collect(),
        uncapped_tools: UNCAPPED_TOOLS.map(str::to_owned).into(),
        prices: record.prices.clone(),
        binds_thinking: Some(record.binds_thinking),
        fold_at: fold_at.to_vec(),
        holds: if record.holds_reads { super::holds::before_writing(entries) } else { Vec::new() },
        held_tool: "Read",
        ..Settings::default()
    }
}

/// A target that encodes a history in the same way as the logged model did.
pub fn encoding_target(record: &ProjectionRecord) -> Target {
    let mut target = Target::new(record.api, &record.name, 1);
    for quirk in HISTORY_QUIRKS {
        target.quirks.set(quirk, record.quirks.contains(&quirk));
    }
    target
}
