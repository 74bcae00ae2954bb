//! Shows a command that changes branches a writable copy of each protected folder.
//!
//! Git gives up a merge or a rebase at the first file that it cannot replace. With a copy it goes through, and
//! [`Checkout`](super::checkout::Checkout) then decides which of its changes reach the real folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::checkout::Change;
use super::layout::{Layer, Layout};
use super::scratch::ScratchFolder;
use super::small_files::{MAX_ENTRIES, entries, small_file};
use crate::Profile;

const BRANCH_COMMANDS: [&str; 8] =
    ["checkout", "cherry-pick", "merge", "pull", "rebase", "reset", "restore", "switch"];
/// A larger folder stays read-only.
const MAX_BYTES: usize = 16 << 20;

/// The content of each file of a folder, by its relative path.
type Files = BTreeMap<PathBuf, Vec<u8>>;

pub(super) struct FolderCopy {
    original: PathBuf,
    copy: ScratchFolder,
    at_start: Files,
}

/// Whether the command's text asks git for the files of another commit.
pub(super) fn changes_branch(script: &str) -> bool {
    script.contains("git") && BRANCH_COMMANDS.iter().any(|word| script.contains(word))
}

/// `None` if the folder is too large, or holds something other than files and folders.
fn files_in(folder: &Path) -> Option<Files> {
    let mut files = Files::new();
    let mut bytes_left = MAX_BYTES;
    let all = entries(folder);
    if all.len() > MAX_ENTRIES {
        return None;
    }
    for (path, found) in all {
        if !found.ok()?.is_dir() {
            let content = small_file(&path)?;
            bytes_left = bytes_left.checked_sub(content.len())?;
            files.insert(path.strip_prefix(folder).ok()?.to_owned(), content);
        }
    }
    Some(files)
}

impl FolderCopy {
    /// Mounts a copy over the folder, if it is frozen and nothing else is mounted in it.
    pub fn provide(original: &Path, profile: &Profile, layout: &mut Layout) -> io::Result<Option<Self>> {
        let mut layers = layout.layers.iter().filter(|(at, _)| at.starts_with(original));
        let is_plain =
            layers.next() == Some(&(original.to_owned(), Layer::Frozen)) && layers.next().is_none();
        let is_folder = original.symlink_metadata().is_ok_and(|found| found.is_dir());
        let Some(at_start) = (is_plain && is_folder).then(|| files_in(original)).flatten() else {
            return Ok(None);
        };
        let copy = ScratchFolder::create(&profile.cache_dir)?;
        for (name, content) in &at_start {
            let path = copy.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::write(&path, content)?;
            fs::set_permissions(path, original.join(name).metadata()?.permissions())?;
        }
        layout.add(original, Layer::Writable(copy.path().to_owned()));
        Ok(Some(Self { original: original.to_owned(), copy, at_start }))
    }

    /// What the command has done to the copy. If that cannot be told, the folder itself is named.
    pub fn changes(&self) -> Vec<Change> {
        let Some(now) = files_in(self.copy.path()) else {
            return vec![(self.original.clone(), Some(Vec::new()))];
        };
        let removed = self.at_start.keys().filter(|name| !now.contains_key(*name)).map(|name| (name, None));
        let written = now.iter().filter(|(name, content)| self.at_start.get(*name) != Some(content));
        let all = removed.chain(written.map(|(name, content)| (name, Some(content.clone()))));
        all.map(|(name, content)| (self.original.join(name), content)).collect()
    }
}
