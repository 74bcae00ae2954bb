//! Walks a folder for Glob and Grep, skipping what git ignores and what may not be read.

use std::fs::FileType;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bowline_core::ToolError;
use bowline_formats::{appearance, text_of};
use bowline_sandbox::paths::follow_links;
use globset::{GlobBuilder, GlobMatcher};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rayon::prelude::*;

use super::call::{Call, failed};
use super::disk;
use super::listing::Listing;
use crate::Access;

const MAX_ENTRIES: usize = 500_000;
/// How many files are filtered at a time, in parallel.
const BATCH_FILES: usize = 1024;
/// The files that hold ignore rules. The rules of a later file override those of an earlier one.
const IGNORE_FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

/// Compiles a glob. Unless `is_anchored`, a pattern without a slash matches a name at any depth.
pub(super) fn matcher(pattern: &str, is_anchored: bool) -> Result<NameMatcher, ToolError> {
    let pattern = &appearance(pattern);
    let depth = if is_anchored || pattern.contains('/') { "" } else { "**/" };
    let glob = GlobBuilder::new(&format!("{depth}{}", pattern.trim_start_matches("./")))
        .literal_separator(true)
        .build();
    let glob = glob.map_err(|error| failed(format!("invalid glob `{pattern}`: {}", error.kind())))?;
    Ok(NameMatcher(glob.compile_matcher()))
}

/// Matches names as they look, so that an accent or a space may be stored in any form.
pub(super) struct NameMatcher(GlobMatcher);

impl NameMatcher {
    pub fn is_match(&self, path: &Path) -> bool {
        self.0.is_match(path)
            || path.to_str().is_some_and(|name| !name.is_ascii() && self.0.is_match(appearance(name)))
    }
}

/// Where a search starts: the `path` field, or else the workspace.
pub(super) fn start(call: &Call) -> Result<PathBuf, ToolError> {
    Ok(call.policy.resolve(call.input.optional("path")?.unwrap_or(".")))
}

/// One folder on the path from the top of the walk to the current entry.
struct Level {
    rules: Gitignore,
    /// Whether the folder is a git repository, in which the rules of the folders above do not apply.
    is_repository: bool,
    /// The entries that are still to be visited, in reverse order.
    entries: Vec<(PathBuf, FileType)>,
}

impl Level {
    /// Reads the folder's ignore rules. The `ignore` crate's own walker is not used, because it would wait
    /// for ever on a `.gitignore` that is a pipe or a link to a device.
    fn new(call: &Call, folder: &Path, entries: Vec<(PathBuf, FileType)>) -> Self {
        let mut rules = GitignoreBuilder::new(folder);
        for path in IGNORE_FILES.map(|name| folder.join(name)) {
            if path.exists()
                && let Ok(bytes) =
                    disk::open(&path).and_then(|file| disk::load(file.take(MAX_IGNORE_FILE_BYTES)))
                && call.policy.may_read(&path) == Access::Allow
            {
                for line in text_of(&bytes).unwrap_or_default().lines() {
                    // Git also skips a line that it cannot parse.
                    _ = rules.add_line(None, line);
                }
            }
        }
        let rules = rules.build().unwrap_or_else(|error| {
            tracing::debug!(?folder, %error, "could not compile a folder's ignore rules");
            Gitignore::empty()
        });
        Self { rules, is_repository: is_repository(folder), entries }
    }

    fn open(call: &Call, folder: &Path) -> io::Result<Self> {
        // An entry may be removed while its folder is listed.
        let listed = folder.read_dir()?.flatten().take(MAX_ENTRIES + 1);
        let mut entries: Vec<_> = listed.filter_map(|it| Some((it.path(), it.file_type().ok()?))).collect();
        entries.sort_unstable_by(|(left, _), (right, _)| right.as_os_str().cmp(left.as_os_str()));
        Ok(Self::new(call, folder, entries))
    }
}

fn is_repository(folder: &Path) -> bool {
    folder.join(".git").exists()
}

fn is_ignored(levels: &[Level], path: &Path, is_folder: bool) -> bool {
    let reach = &levels[levels.iter().rposition(|level| level.is_repository).unwrap_or(0)..];
    let mut matches = reach.iter().rev().map(|level| level.rules.matched(path, is_folder));
    path.ends_with(".git") || matches.find(|found| !found.is_none()).is_some_and(|it| it.is_ignore())
}

/// A walk in progress.
struct Walk<'a> {
    call: &'a Call,
    levels: Vec<Level>,
    seen: usize,
    /// How many folders could not be opened.
    unreadable: usize,
}

impl Walk<'_> {
    /// The next entries that are not folders and not ignored. It is empty at the end.
    fn next_batch(&mut self) -> Result<Vec<(PathBuf, FileType)>, ToolError> {
        let mut batch = Vec::new();
        while batch.len() < BATCH_FILES
            && self.seen <= MAX_ENTRIES
            && let Some(level) = self.levels.last_mut()
        {
            let Some((path, kind)) = level.entries.pop() else {
                self.levels.pop();
                continue;
            };
            self.seen += 1;
            if is_ignored(&self.levels, &path, kind.is_dir()) {
                continue;
            }
            if !kind.is_dir() {
                batch.push((path, kind));
            } else if self.call.policy.may_read(&path) == Access::Allow {
                self.call.check_cancelled()?;
                match Level::open(self.call, &path) {
                    Ok(level) => self.levels.push(level),
                    Err(_) => self.unreadable += 1,
                }
            }
        }
        Ok(batch)
    }
}

/// Visits the readable files under `root` that `is_wanted` keeps, in order of name, until the listing is full. Both
/// functions get a file's path as it was found, and with its symlinks resolved. `is_wanted` runs on several threads.
pub(super) fn visit_files(
    call: &Call,
    root: &Path,
    listing: &mut Listing,
    is_wanted: impl Fn(&Path, &Path) -> bool + Sync,
    mut visit: impl FnMut(&Path, &Path, &mut Listing),
) -> Result<(), ToolError> {
    let top = root.ancestors().find(|folder| is_repository(folder)).unwrap_or(call.policy.workspace());
    let above = root.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
    let mut levels: Vec<_> = above.map(|folder| Level::new(call, folder, Vec::new())).collect();
    levels.reverse();
    levels.push(Level::open(call, root).map_err(|error| call.cannot("search", root, error))?);
    let mut walk = Walk { call, levels, seen: 0, unreadable: 0 };
    let resolve_if_wanted = |(path, kind): (PathBuf, FileType)| {
        let real = if kind.is_symlink() { follow_links(&path) } else { path.clone() };
        let is_kept = (kind.is_file() || real.is_file())
            && call.check_cancelled().is_ok()
            && call.policy.may_read_resolved(&real) == Access::Allow
            && is_wanted(&path, &real);
        is_kept.then_some((path, real))
    };
    let mut batch = walk.next_batch()?;
    while !batch.is_empty() && !listing.is_cut() {
        let filter = || batch.into_par_iter().filter_map(resolve_if_wanted).collect::<Vec<_>>();
        let (next, wanted) = rayon::join(|| walk.next_batch(), filter);
        for (path, real) in wanted {
            if listing.is_cut() || call.check_cancelled().is_err() {
                break;
            }
            visit(&path, &real, listing);
        }
        batch = next?;
    }
    call.check_cancelled()?;
    let Walk { seen, unreadable, .. } = walk;
    if listing.is_empty() {
        listing.remark("No matches. Files that git ignores are skipped.");
    }
    if seen > MAX_ENTRIES {
        listing.remark(&format!("Stopped after {MAX_ENTRIES} files and folders; narrow the path."));
    }
    if unreadable > 0 {
        listing.remark(&format!("{unreadable} folders could not be opened."));
    }
    Ok(())
}
