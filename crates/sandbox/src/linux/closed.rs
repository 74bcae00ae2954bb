//! Closes to commands the paths that a person's rules name.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::layout::{Layer, Layout};
use crate::paths::follow_links;
use crate::{ClosedPaths, HostGit, Profile};

/// In a hidden folder with up to this many entries, each file has a stand-in that cannot be opened.
const MAX_SINGLE_ENTRIES: usize = 500;

/// Returns the paths that it has hidden.
pub(super) fn close(closed: &ClosedPaths, profile: &Profile, layout: &mut Layout) -> Vec<PathBuf> {
    let mut hidden = Vec::new();
    for path in &closed.unwritable {
        layout.protect(path);
        // The rule may cover a whole root from above.
        for (_, layer) in
            layout.layers.iter_mut().filter(|(at, _)| at.starts_with(path) && profile.roots.contains(at))
        {
            if let Layer::Writable(source) = layer {
                *layer = Layer::ReadOnly(source.clone());
            }
        }
    }
    for path in closed.unreadable.iter().filter(|path| path.exists() && profile.may_read(path)) {
        if layout.layers.iter().any(|(at, layer)| {
            *layer == Layer::Hidden && path.starts_with(at) && closed.unreadable.contains(at)
        }) {
            continue;
        }
        hidden.push(path.clone());
        // Nothing may be mounted on top of what is hidden.
        layout.layers.retain(|(at, _)| !at.starts_with(path) || profile.workspace.starts_with(at));
        // Without the wrapper of `skipped_files`, git takes the files of a folder that looks empty for deleted,
        // and `git commit -a` would record that.
        let is_in_repository =
            layout.is_writable(path) && path.ancestors().any(|folder| folder.join(".git").exists());
        layout.add(path, Layer::Hidden);
        layout.frozen.push(path.clone());
        if is_in_repository {
            // One tracked file that cannot be read is enough to stop git before it records anything.
            let files =
                files_below(path).unwrap_or_else(|| Vec::from_iter(tracked_file_below(path, profile)));
            files.into_iter().for_each(|file| layout.add(file, Layer::Hidden));
        }
    }
    if !closed.unwritable.is_empty() || !closed.unreadable.is_empty() {
        layout.pin_parents();
    }
    hidden
}

/// One of the files that git tracks in a folder.
fn tracked_file_below(folder: &Path, profile: &Profile) -> Option<PathBuf> {
    if !folder.is_dir() {
        return None;
    }
    let git = HostGit::around(folder.parent()?, profile.home.as_deref())?;
    let names = git.output([OsStr::new("ls-files"), "-z".as_ref(), "--".as_ref(), folder.as_os_str()])?;
    let mut files = names.split(|&byte| byte == 0).map(|name| git.folder.join(OsStr::from_bytes(name)));
    files.find(|file| file.starts_with(folder) && file.is_file() && follow_links(file) == *file)
}

/// The files in a small folder at any depth, or `None` for anything else.
fn files_below(folder: &Path) -> Option<Vec<PathBuf>> {
    let mut folders = vec![folder.to_owned()];
    let mut files = Vec::new();
    let mut entries_left = MAX_SINGLE_ENTRIES;
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().ok()? {
            entries_left = entries_left.checked_sub(1)?;
            let entry = entry.ok()?;
            let kind = entry.file_type().ok()?;
            if kind.is_dir() {
                folders.push(entry.path());
            } else if !kind.is_symlink() {
                files.push(entry.path());
            }
        }
    }
    Some(files)
}
