//! The globs with which a person names files of the workspace.

use std::path::{Component, Path};

use bowline_core::ContractError;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// Matches relative paths. A glob that matches a folder matches everything in it.
#[derive(Clone, Debug, Default)]
pub struct PathPatterns(GlobSet);

impl PathPatterns {
    pub fn new<'a>(globs: impl IntoIterator<Item = &'a String>) -> Result<Self, ContractError> {
        let mut set = GlobSetBuilder::new();
        for glob in globs {
            let refuse = |cause: String| ContractError::Pattern { glob: glob.clone(), cause };
            let pattern = anchored(glob).map_err(|cause| refuse(cause.to_owned()))?;
            // A file may really be named like `data[1].csv`, so each glob also stands for its own text.
            for pattern in [globset::escape(glob.trim_start_matches("./")), pattern] {
                let built = GlobBuilder::new(&pattern).literal_separator(true).build();
                set.add(built.map_err(|error| refuse(format!("is not a glob: {}", error.kind())))?);
            }
        }
        let too_large = |error: globset::Error| ContractError::Pattern {
            glob: error.glob().unwrap_or_default().to_owned(),
            cause: error.kind().to_string(),
        };
        set.build().map(Self).map_err(too_large)
    }

    pub fn matches(&self, path: &Path) -> bool {
        !self.0.is_empty()
            && path.ancestors().any(|path| !path.as_os_str().is_empty() && self.0.is_match(path))
    }
}

/// As in `.gitignore`, a pattern with a wildcard and no slash matches at any depth.
fn anchored(glob: &str) -> Result<String, &'static str> {
    let pattern = inside_workspace(glob)?;
    match pattern.as_str() {
        "" if glob.is_empty() => Err("is empty"),
        "" => Ok("**".to_owned()),
        _ if !glob.contains('/') && glob.contains(['*', '?', '[', '{']) => Ok(format!("**/{pattern}")),
        _ => Ok(pattern),
    }
}

/// Returns a relative path without its `.` parts. The error completes a sentence that starts with the path.
pub fn inside_workspace(path: &str) -> Result<String, &'static str> {
    let mut parts = Vec::new();
    for component in Path::new(path).components() {
        match component {
            Component::Normal(part) => parts.push(part.to_string_lossy()),
            Component::CurDir => {}
            Component::ParentDir => return Err("holds `..`; give a path inside the workspace"),
            Component::RootDir | Component::Prefix(_) => {
                return Err("is absolute; give it relative to the workspace");
            }
        }
    }
    Ok(parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_files_and_what_folders_hold() {
        for (glob, path, expected) in [
            ("tests", "tests/a/b.py", true),
            ("tests/", "tests/a.py", true),
            ("tests", "src/tests/a.py", false),
            ("*.py", "src/a.py", true),
            ("./*.py", "src/a.py", false),
            ("data[1].csv", "data[1].csv", true),
            (".", "a/b", true),
        ] {
            let patterns = PathPatterns::new(&[glob.to_owned()]).unwrap();
            assert_eq!(patterns.matches(Path::new(path)), expected, "{glob} {path}");
        }
        for glob in ["", "../a", "/a", "a["] {
            assert!(PathPatterns::new(&[glob.to_owned()]).is_err(), "{glob}");
        }
    }
}
