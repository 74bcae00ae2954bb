//! Turns the changes to a repository's files into changes to its [refs](crate::git_refs).

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Journal;
use crate::error::Error;
use crate::git::is_git_path;
use crate::git_refs::{GitRef, PACKED, parse_packed, read_file};
use crate::state::FileChange;

impl Journal {
    /// Packing refs changes no value, so nothing is left of it. `root` is the folder that was scanned.
    pub(super) fn with_refs_by_value(
        &self,
        changes: Vec<FileChange>,
        root: &Path,
    ) -> Result<Vec<FileChange>, Error> {
        let folder_of = |change: &FileChange| match GitRef::of(change) {
            Some(found) => Some(found.folder.to_owned()),
            None => change
                .path
                .parent()
                .filter(|folder| change.path.ends_with(PACKED) && is_git_path(folder))
                .map(Path::to_owned),
        };
        let mut others = Vec::new();
        let mut repositories: BTreeMap<PathBuf, BTreeMap<PathBuf, FileChange>> = BTreeMap::new();
        for change in changes {
            match folder_of(&change) {
                Some(folder) => {
                    drop(repositories.entry(folder).or_default().insert(change.path.clone(), change))
                }
                None => others.push(change),
            }
        }
        for (folder, files) in repositories {
            others.extend(self.changed_refs(root, &folder, files)?);
        }
        Ok(others)
    }

    fn changed_refs(
        &self,
        root: &Path,
        folder: &Path,
        mut files: BTreeMap<PathBuf, FileChange>,
    ) -> Result<Vec<FileChange>, Error> {
        let packed = match files.remove(&folder.join(PACKED)) {
            Some(change) => [self.content(change.before.as_ref())?, self.content(change.after.as_ref())?],
            None => {
                let unchanged = read_file(&root.join(folder).join(PACKED))?;
                [unchanged.clone(), unchanged]
            }
        };
        let [old, new] = packed.map(|content| parse_packed(&content.unwrap_or_default()));
        let repacked = old
            .keys()
            .chain(new.keys())
            .filter(|name| old.get(*name) != new.get(*name))
            .map(|name| folder.join(name));
        // A ref whose own file has not changed keeps its value, whatever is packed.
        let paths: BTreeSet<PathBuf> =
            repacked.filter(|path| !root.join(path).is_file()).chain(files.keys().cloned()).collect();
        let mut changes = Vec::new();
        for path in paths {
            let name = path.strip_prefix(folder).unwrap_or(&path);
            let file = files.get(&path);
            let before =
                self.content(file.and_then(|change| change.before.as_ref()))?.or(old.get(name).cloned());
            let after =
                self.content(file.and_then(|change| change.after.as_ref()))?.or(new.get(name).cloned());
            if before != after {
                let [before, after] =
                    [before, after].map(|value| value.map(|value| self.store_bytes(&value)).transpose());
                changes.push(FileChange { path, before: before?, after: after?, is_installed: false });
            }
        }
        Ok(changes)
    }
}
