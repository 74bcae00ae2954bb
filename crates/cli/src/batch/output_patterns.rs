//! The outputs that items name by a pattern or a folder, and the files that match them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use super::items::Item;
use super::relative_to;
use crate::Error;

pub struct OutputPatterns {
    set: GlobSet,
    /// For each pattern of the set, the position of its item.
    owners: Vec<usize>,
    /// The folders in which patterns start, and how far below each they reach.
    depths: BTreeMap<PathBuf, usize>,
}

pub fn glob_of(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).build()
}

impl OutputPatterns {
    pub fn new(items: &[Item]) -> Result<Self, Error> {
        let (mut set, mut owners, mut depths) = (GlobSetBuilder::new(), Vec::new(), BTreeMap::new());
        for (position, item) in items.iter().enumerate() {
            for pattern in item.outputs.iter().filter(|output| output.is_pattern()).map(|output| &output.path)
            {
                set.add(glob_of(pattern).map_err(Error::usage)?);
                owners.push(position);
                let start: Vec<_> = pattern
                    .split('/')
                    .take_while(|part| !part.contains(['*', '?', '[', '{', '\\']))
                    .collect();
                let depth = if pattern.contains("**") {
                    usize::MAX
                } else {
                    pattern.split('/').count() - start.len()
                };
                let deepest = depths.entry(PathBuf::from_iter(start)).or_default();
                *deepest = depth.max(*deepest);
            }
        }
        Ok(Self { set: set.build().map_err(Error::usage)?, owners, depths })
    }

    pub fn is_match(&self, path: &Path) -> bool {
        self.set.is_match(path)
    }

    /// The files that match, each with the position of the item whose pattern it matches. It blocks.
    pub fn existing(&self, workspace: &Path) -> Result<Vec<(usize, PathBuf)>, Error> {
        let mut found = Vec::new();
        for (start, depth) in self.depths.iter().filter(|(start, _)| workspace.join(start).is_dir()) {
            for entry in walkdir::WalkDir::new(workspace.join(start)).max_depth(*depth) {
                let entry = entry.map_err(Error::other)?;
                let path = relative_to(workspace, entry.path());
                if entry.file_type().is_file() {
                    found.extend(
                        self.set.matches(&path).into_iter().map(|at| (self.owners[at], path.clone())),
                    );
                }
            }
        }
        found.sort();
        found.dedup();
        Ok(found)
    }
}
