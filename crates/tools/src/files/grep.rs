//! The Grep tool: its input, and which files it searches.

use std::io;
use std::path::Path;

use bowline_core::{ToolError, ToolOutput};
use serde_json::json;

use super::call::{Action, Call, Definition, failed};
use super::listing::Listing;
use super::search::{OutputMode, Search, SearchOptions};
use super::source::{self, Source};
use super::walk;

const DEFAULT_LINES: usize = 250;
const MAX_CONTEXT_LINES: usize = 100;

pub(super) const TOOL: Definition = Definition {
    name: "Grep",
    description: "Search files with a Rust regex. Skips git-ignored and binary files, but searches Office \
                  files and PDFs. Lists file names by default.",
    properties: || {
        json!({
            "pattern": {"type": "string"},
            "path": {"type": "string"},
            "glob": {"type": "string"},
            "output_mode": {"type": "string", "enum": ["files_with_matches", "content", "count"]},
            "-i": {"type": "boolean"},
            "-n": {"type": "boolean"},
            "-A": {"type": "integer"},
            "-B": {"type": "integer"},
            "-C": {"type": "integer"},
            "multiline": {"type": "boolean"},
            "head_limit": {"type": "integer"},
        })
    },
    required: &["pattern"],
    target: walk::start,
    action: Action::Read(grep),
};

fn grep(call: &Call, root: &Path) -> Result<ToolOutput, ToolError> {
    let mut search = parse_search(call)?;
    let mut listing = Listing::new(call.input.positive("head_limit")?.unwrap_or(DEFAULT_LINES));
    if root.is_dir() {
        search_folder(&mut search, call, root, &mut listing)?;
    } else {
        let searched = search_any_file(&mut search, call, root, &call.display_path(root), &mut listing);
        let has_scans = searched.map_err(|error| call.cannot("search", root, error))?;
        if listing.is_empty() {
            listing.remark("No matches.");
        }
        if has_scans {
            listing.remark("Its scanned pages have no text to search. Read shows them as pictures.");
        }
    }
    if listing.is_cut() {
        listing.remark("More matches follow; narrow the search or raise head_limit.");
    }
    Ok(listing.finish())
}

/// Searches a text file or a document, and returns whether it has pages without text.
fn search_any_file(
    search: &mut Search,
    call: &Call,
    path: &Path,
    name: &str,
    listing: &mut Listing,
) -> io::Result<bool> {
    match source::open(call, path, None)? {
        Source::Text(text, _) => search.run(text, name, listing).map(|()| false),
        Source::Document(_, document) => {
            search.run(document.text.as_bytes(), name, listing)?;
            Ok(!document.unreadable_pages.is_empty())
        }
        _ => Err(io::Error::other("it is a binary file")),
    }
}

fn parse_search(call: &Call) -> Result<Search, ToolError> {
    let input = &call.input;
    let output_mode = match input.optional("output_mode")? {
        None | Some("files_with_matches") => OutputMode::Files,
        Some("content") => OutputMode::Content,
        Some("count") => OutputMode::Count,
        Some(_) => return Err(failed("`output_mode` must be files_with_matches, content or count")),
    };
    let around = input.positive("-C")?.unwrap_or(0);
    let context = |name| input.count(name).map(|lines| lines.unwrap_or(around).min(MAX_CONTEXT_LINES));
    let options = SearchOptions {
        output_mode,
        is_multiline: input.flag("multiline", false)?,
        ignores_case: input.flag("-i", false)?,
        is_numbered: input.flag("-n", true)?,
        lines_before: context("-B")?,
        lines_after: context("-A")?,
        secrets: call.policy.secrets().clone(),
    };
    Search::new(input.required("pattern")?, options).map_err(|error| {
        failed(format!("invalid `pattern`: {}", bowline_formats::excerpt(&error.to_string(), 1000)))
    })
}

fn search_folder(
    search: &mut Search,
    call: &Call,
    root: &Path,
    listing: &mut Listing,
) -> Result<(), ToolError> {
    let glob = call.input.optional("glob")?.unwrap_or("*");
    let is_exclusion = glob.starts_with('!');
    let matcher = walk::matcher(glob.strip_prefix('!').unwrap_or(glob), false)?;
    let mut failures = 0;
    let mut first_failure = None;
    let mut scans = Vec::new();
    let prefilter = search.prefilter();
    let is_wanted = |path: &Path, real: &Path| {
        let matches_below = |base| path.strip_prefix(base).is_ok_and(|relative| matcher.is_match(relative));
        let is_named =
            glob == "*" || (matches_below(root) || matches_below(call.policy.workspace())) != is_exclusion;
        is_named && prefilter.as_ref().is_none_or(|may_match| source::peek(call, real).is_none_or(may_match))
    };
    walk::visit_files(call, root, listing, is_wanted, |path, real, listing| {
        let name = call.display_path(path);
        let searched = if source::named_format(real).is_some() {
            let has_scans = search_any_file(search, call, real, &name, listing);
            has_scans.map(|has_scans| scans.extend(has_scans.then(|| name.clone())))
        } else {
            source::open_plain(call, real)
                .and_then(|text| text.map_or(Ok(()), |text| search.run(text, &name, listing)))
        };
        if let Err(error) = searched {
            failures += 1;
            first_failure.get_or_insert_with(|| format!("{name}: {error}"));
        }
    })?;
    if let Some(first) = scans.first() {
        listing.remark(&format!(
            "{} PDFs have scanned pages with no text to search, such as {first}",
            scans.len()
        ));
    }
    if let Some(first) = first_failure {
        listing.remark(&format!("{failures} files could not be searched, such as {first}"));
    }
    Ok(())
}
