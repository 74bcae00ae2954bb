//! The Glob tool.

use std::path::{Path, PathBuf};

use bowline_core::{ToolError, ToolOutput};
use serde_json::json;

use super::call::{Action, Call, Definition};
use super::listing::Listing;
use super::walk;

const MAX_PATHS: usize = 1000;

pub(super) const TOOL: Definition = Definition {
    name: "Glob",
    description: "List files that match a glob such as src/**/*.{js,ts}. One without / matches at any depth. \
                  Skips git-ignored files.",
    properties: || json!({"pattern": {"type": "string"}, "path": {"type": "string"}}),
    required: &["pattern"],
    target,
    action: Action::Read(list),
};

/// Splits a pattern into its leading folders, which have no wildcards and may be absolute, and the rest.
fn split(pattern: &str) -> (&str, &str) {
    let literal = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
    pattern.split_at(literal.rfind('/').map_or(0, |slash| slash + 1))
}

fn target(call: &Call) -> Result<PathBuf, ToolError> {
    let (folders, _) = split(call.input.required("pattern")?);
    let base = if folders.starts_with("~/") { PathBuf::new() } else { walk::start(call)? };
    Ok(call.policy.resolve(&base.join(folders).to_string_lossy()))
}

fn list(call: &Call, root: &Path) -> Result<ToolOutput, ToolError> {
    let (folders, rest) = split(call.input.required("pattern")?);
    let matcher = walk::matcher(if rest.is_empty() { "*" } else { rest }, !folders.is_empty())?;
    if !root.is_dir() {
        return Err(call.cannot("search", root, "there is no such folder"));
    }
    let mut listing = Listing::new(MAX_PATHS);
    let matches =
        |path: &Path, _: &Path| path.strip_prefix(root).is_ok_and(|relative| matcher.is_match(relative));
    walk::visit_files(call, root, &mut listing, matches, |path, _, listing| {
        listing.push(&call.display_path(path))
    })?;
    if listing.is_cut() {
        listing.remark("More files match; narrow the pattern or the path.");
    }
    Ok(listing.finish())
}
