//! Finds and hashes the files that a turn must leave as they were.

use std::collections::BTreeMap;
use std::path::Path;

use bowline_core::ContractError;
use globset::GlobBuilder;
use tracing::debug;

use crate::file;

/// The most files that one glob may protect.
const MAX_PROTECTED_FILES: usize = 10_000;
/// Folders that are never protected, because running the tests or git rewrites them.
pub(crate) const CACHE_FOLDERS: &[&str] =
    &[".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];

/// The SHA-256, by relative path, of each file that `glob` matches or that lies in a folder that it matches.
pub fn hash_matching_files(workspace: &Path, glob: &str) -> Result<BTreeMap<String, String>, ContractError> {
    let refuse = |cause: String| ContractError::Protect { glob: glob.to_owned(), cause };
    let pattern = file::normalise(glob.trim_end_matches('/')).map_err(|cause| refuse(cause.to_owned()))?;
    // As in .gitignore, a pattern with a wildcard and no slash matches at any depth.
    let has_wildcard = |part: &str| part.contains(['*', '?', '[', '{']);
    // A file may really be named like `data[1].csv`, or a folder like `[id]`.
    let is_name = workspace.join(&pattern).symlink_metadata().is_ok();
    let mut start = workspace.to_owned();
    start.extend(pattern.split('/').take_while(|part| is_name || !has_wildcard(part)));
    let pattern = if is_name {
        globset::escape(&pattern)
    } else if has_wildcard(&pattern) && !glob.contains('/') {
        format!("**/{pattern}")
    } else {
        pattern
    };
    let matcher = GlobBuilder::new(&pattern).literal_separator(true).build();
    let matcher =
        matcher.map_err(|error| refuse(format!("is not a glob: {}", error.kind())))?.compile_matcher();

    let mut walk = ignore::WalkBuilder::new(start);
    walk.standard_filters(false)
        .filter_entry(|entry| !CACHE_FOLDERS.iter().any(|name| entry.file_name() == *name));

    let mut hashes = BTreeMap::new();
    for entry in walk.build() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                debug!(%error, "could not list a path under a protected pattern");
                continue;
            }
        };
        let Ok(relative) = entry.path().strip_prefix(workspace) else { continue };
        if relative.ancestors().any(|path| matcher.is_match(path))
            && let Some(sha256) = file::sha256_at(entry.path())
        {
            let path = relative
                .to_str()
                .ok_or_else(|| refuse(format!("matches {relative:?}, whose name is not UTF-8")))?;
            hashes.insert(path.to_owned(), sha256);
        }
        if hashes.len() > MAX_PROTECTED_FILES {
            return Err(refuse(format!("matches more than {MAX_PROTECTED_FILES} files")));
        }
    }
    if hashes.is_empty() { Err(ContractError::NothingProtected(glob.to_owned())) } else { Ok(hashes) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::Workspace;

    #[test]
    fn globs_match_as_in_gitignore() {
        let workspace = Workspace::with(&[
            "a.py",
            "tests/b.py",
            "tests/.data/c.csv",
            "tests/__pycache__/b.pyc",
            "data[1].csv",
        ]);
        for (glob, expected) in [
            ("a.py", &["a.py"][..]),
            ("*.py", &["a.py", "tests/b.py"]),
            ("./*.py", &["a.py"]),
            ("data[1].csv", &["data[1].csv"]),
            ("tests/*.py", &["tests/b.py"]),
            ("tests/", &["tests/.data/c.csv", "tests/b.py"]),
        ] {
            let files: Vec<_> = hash_matching_files(workspace.root(), glob).unwrap().into_keys().collect();
            assert_eq!(files, expected, "{glob}");
        }
    }

    #[test]
    fn a_glob_that_would_protect_nothing_is_refused() {
        let workspace = Workspace::with(&["a.py"]);
        assert!(matches!(
            hash_matching_files(workspace.root(), "tests"),
            Err(ContractError::NothingProtected(_))
        ));
        for glob in ["../a.py", "/a.py", "[a"] {
            assert!(
                matches!(hash_matching_files(workspace.root(), glob), Err(ContractError::Protect { .. })),
                "{glob}"
            );
        }
    }
}
