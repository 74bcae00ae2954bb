//! The files that Glob and Grep consider.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use bowline_agent::ToolError;
use globset::{GlobBuilder, GlobMatcher};
use ignore::WalkBuilder;

use super::listing::Listing;
use super::{Call, failed};
use crate::Access;
use crate::policy::paths::follow_links;

const MAX_ENTRIES: usize = 500_000;

/// A pattern without a slash matches a name at any depth.
pub(super) fn matcher(pattern: &str, is_anchored: bool) -> Result<GlobMatcher, ToolError> {
    let depth = if is_anchored || pattern.contains('/') { "" } else { "**/" };
    let glob = GlobBuilder::new(&format!("{depth}{}", pattern.trim_start_matches("./")))
        .literal_separator(true)
        .build();
    Ok(glob.map_err(|error| failed(format!("invalid glob `{pattern}`: {}", error.kind())))?.compile_matcher())
}

/// The `path` field, or the workspace.
pub(super) fn start(call: &Call) -> Result<PathBuf, ToolError> {
    Ok(call.policy.resolve(call.input.optional("path")?.unwrap_or(".")))
}

/// Visits the readable files under `root` in order of name, as found and as resolved, until the
/// listing is full.
pub(super) fn visit_files(
    call: &Call,
    root: &Path,
    listing: &mut Listing,
    mut visit: impl FnMut(&Path, &Path, &mut Listing),
) -> Result<(), ToolError> {
    let policy = call.policy.clone();
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let mut walk = WalkBuilder::new(root)
        .hidden(false)
        .git_global(false)
        .require_git(in_repository)
        .parents(in_repository || root != policy.workspace() && root.starts_with(policy.workspace()))
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| {
            entry.file_name() != ".git" && policy.may_read(entry.path()) == Access::Allow
        })
        .build();
    let mut unreadable = 0;
    _ = walk.by_ref().take(MAX_ENTRIES).try_for_each(|entry| {
        match entry {
            Ok(entry) if entry.path().is_file() => {
                let real =
                    if entry.path_is_symlink() { follow_links(entry.path()) } else { entry.path().into() };
                // Checked on the very path that is opened, in case the link has changed since the filter.
                if !entry.path_is_symlink() || call.policy.may_read(&real) == Access::Allow {
                    visit(entry.path(), &real, listing);
                }
            }
            Ok(_) => {}
            Err(error) => unreadable += usize::from(error.is_io()),
        }
        if listing.is_cut() || call.check_cancelled().is_err() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    call.check_cancelled()?;
    if listing.is_empty() && !listing.is_cut() {
        listing.remark("No matches. Files that git ignores are skipped.");
    }
    if !listing.is_cut() && walk.next().is_some() {
        listing.remark(&format!("Stopped after {MAX_ENTRIES} files and folders; narrow the path."));
    }
    if unreadable > 0 {
        listing.remark(&format!("{unreadable} folders could not be opened."));
    }
    Ok(())
}
