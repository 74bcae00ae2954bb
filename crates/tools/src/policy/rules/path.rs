//! The pattern of a `Read(…)` or `Edit(…)` rule. It reads like a line of `.gitignore`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_formats::spelled_as_on_disk;
use bowline_sandbox::paths::{follow_links, is_within};
use globset::{GlobBuilder, GlobMatcher};
use parking_lot::Mutex;

use super::RuleSource;
use crate::policy::folders;

/// The most entries that are looked through for one pattern in a folder that commands work in.
const MAX_ENTRIES: usize = 2_000_000;
/// The most that are looked through elsewhere, as for `~/**/*.pem`. The nearest come first.
const MAX_OUTSIDE_ENTRIES: usize = 20_000;
/// Each match becomes a mount in the sandbox.
const MAX_MATCHES: usize = 2_000;

#[derive(Clone, Debug)]
pub(super) struct PathPattern {
    /// The part before any wildcard, resolved.
    base: PathBuf,
    /// The rest, or `None` if the pattern covers all of `base`.
    rest: Option<GlobMatcher>,
    /// Where the symlinks that match lead, as last found.
    link_targets: Arc<Mutex<BTreeSet<PathBuf>>>,
}

impl PathPattern {
    /// `/a` means the project's `a`. People often mean the absolute path, so a rule that `restricts` covers both.
    pub fn parse(written: &str, source: RuleSource<'_>, restricts: bool) -> Result<Vec<Self>, String> {
        let root = Path::new("/");
        if let Some(rest) = written.strip_prefix("//") {
            Ok(vec![Self::below(root, rest)?])
        } else if let Some(rest) = written.strip_prefix("~/") {
            Ok(vec![Self::below(source.home.ok_or("there is no home folder")?, rest)?])
        } else if let Some(rest) = written.strip_prefix('/') {
            let is_absolute = rest.split('/').next().is_some_and(|first| root.join(first).exists());
            let folders = [source.project].into_iter().chain((restricts && is_absolute).then_some(root));
            folders.map(|folder| Self::below(folder, rest)).collect()
        } else if written.trim_end_matches('/').contains('/') {
            Ok(vec![Self::below(source.current, written)?])
        } else {
            Ok(vec![Self::below(source.current, &format!("**/{written}"))?])
        }
    }

    fn below(folder: &Path, pattern: &str) -> Result<Self, String> {
        let mut names: Vec<_> = pattern.split('/').filter(|name| !name.is_empty()).collect();
        // Whatever covers a folder covers what is in it.
        while names.last() == Some(&"**") || names.ends_with(&["**", "*"]) {
            names.pop();
        }
        let literal = names.iter().take_while(|name| !name.contains(['*', '?', '[', '{', '\\'])).count();
        let base =
            follow_links(&folder.join(spelled_as_on_disk(folder, Path::new(&names[..literal].join("/")))));
        let glob = GlobBuilder::new(&names[literal..].join("/"))
            .literal_separator(true)
            .case_insensitive(cfg!(target_os = "macos"))
            .build()
            .map_err(|error| error.kind().to_string())?;
        Ok(Self {
            base,
            rest: (literal < names.len()).then(|| glob.compile_matcher()),
            link_targets: Arc::default(),
        })
    }

    /// Whether the pattern matches a resolved path, or a folder that holds it.
    pub fn covers(&self, path: &Path) -> bool {
        let matches_below = |rest: &GlobMatcher| {
            let relative: PathBuf = path.iter().skip(self.base.iter().count()).collect();
            relative.ancestors().any(|part| !part.as_os_str().is_empty() && rest.is_match(part))
        };
        (is_within(path, &self.base) && self.rest.as_ref().is_none_or(matches_below))
            || self.link_targets.lock().iter().any(|target| is_within(path, target))
    }

    /// Pathspecs for the repository at `top` that match at least what the pattern does.
    pub fn pathspecs(&self, top: &Path) -> Vec<OsString> {
        let literal = |path: &Path| {
            let inner = path.strip_prefix(top).ok().or(top.starts_with(path).then_some(Path::new("")))?;
            Some([":(top,literal)".as_ref(), inner.as_os_str()].into_iter().collect::<OsString>())
        };
        // Git has no `{a,b}`, and the base must not hold anything that it would take for a wildcard.
        let base = self
            .base
            .strip_prefix(top)
            .ok()
            .and_then(Path::to_str)
            .filter(|it| !it.contains(['*', '?', '[', '\\']));
        let rest = self.rest.as_ref().map(|rest| rest.glob().glob()).filter(|glob| !glob.contains('{'));
        let mut pathspecs: Vec<_> =
            self.link_targets.lock().iter().filter_map(|target| literal(target)).collect();
        match base.zip(rest) {
            Some((base, rest)) => {
                let glob = Path::new(base).join(rest);
                pathspecs
                    .extend(["", "/**"].map(|below| format!(":(top,glob){}{below}", glob.display()).into()));
            }
            None => pathspecs.extend(literal(&self.base)),
        }
        pathspecs
    }

    /// The resolved paths that match now. Without a wildcard, that is the one path, whether it exists or not.
    pub fn find<'a>(&self, roots: impl Iterator<Item = &'a PathBuf>) -> Result<Vec<PathBuf>, String> {
        let Some(rest) = &self.rest else { return Ok(vec![self.base.clone()]) };
        let glob = rest.glob().glob();
        let max_depth = if glob.contains("**") { usize::MAX } else { glob.split('/').count() };
        let mut found = BTreeSet::new();
        let mut search = |top: &Path, max_entries| {
            folders::walk(top, max_entries, |path, kind, _| {
                let relative = path.strip_prefix(&self.base).unwrap_or(path);
                if !rest.is_match(relative) {
                    return relative.iter().count() < max_depth
                        && !path.ends_with(".git")
                        && path != Path::new("/proc");
                }
                let real = if kind.is_symlink() { follow_links(path) } else { path.to_owned() };
                if kind.is_symlink() {
                    self.link_targets.lock().insert(real.clone());
                }
                found.insert(real);
                false
            })
        };
        let roots: Vec<_> = roots.collect();
        let is_complete = if roots.iter().any(|root| self.base.starts_with(root)) {
            search(&self.base, MAX_ENTRIES)
        } else {
            search(&self.base, MAX_OUTSIDE_ENTRIES);
            roots.iter().filter(|root| root.starts_with(&self.base)).all(|root| search(root, MAX_ENTRIES))
        };
        if !is_complete || found.len() > MAX_MATCHES {
            return Err(format!(
                "covers more than {MAX_MATCHES} paths or needs a search of more than {MAX_ENTRIES}; name folders in it"
            ));
        }
        Ok(found.into_iter().collect())
    }
}
