//! The file system as a command will see it: everything read-only, then layers on top.

use std::collections::HashSet;
use std::ffi::CStr;
use std::path::{Path, PathBuf};

use bowline_core::{CheckMode, WorkspaceView};

use crate::paths::follow_links;
use crate::profile::{Profile, SYSTEM_FOLDERS};

/// What appears at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Layer {
    /// This folder or file of the host, writable.
    Writable(PathBuf),
    /// This folder or file of the host, read-only.
    ReadOnly(PathBuf),
    /// What is there already, but it cannot be renamed or removed.
    Pinned,
    /// What is there already, but it cannot be renamed, removed or written.
    Frozen,
    /// An empty folder, or a file that cannot be opened.
    Hidden,
    /// A file that reads as empty.
    Emptied,
    /// The host's folder at this path, read-only, with its sockets and pipes cut off from the host.
    Mirrored,
    /// A new file system of this type, with these options.
    Fresh(&'static CStr, &'static CStr),
    Symlink(&'static CStr),
}

#[derive(Debug, Default)]
pub(super) struct Layout {
    /// The layer at a deeper path lies on top. Of two layers at the same path, the later lies on top.
    pub(super) layers: Vec<(PathBuf, Layer)>,
    /// What can be read besides the writable layers.
    pub(super) readable: Vec<PathBuf>,
    /// Protected paths that do not exist. Nothing can be mounted on them without creating them.
    pub(super) absent: Vec<PathBuf>,
    /// Protected and denied paths that exist, and so cannot be written.
    pub(super) frozen: Vec<PathBuf>,
    /// A view that takes the place of the workspace at this path, before any layer is mounted.
    pub(super) view: Option<(PathBuf, WorkspaceView)>,
    /// A folder that also appears at a second path, with all its layers.
    pub(super) alias: Option<(PathBuf, PathBuf)>,
    /// Protected paths that were absent when another running command started. They still count as absent,
    /// because that command's review will move them away, and anything that is mounted on them would go too.
    awaiting_review: HashSet<PathBuf>,
}

impl Layout {
    /// A layout with nothing writable and only harmless devices. Through the host's `/dev`, root could read a
    /// disk.
    pub(super) fn system() -> Self {
        let mut layout = Self { readable: vec!["/".into()], ..Self::default() };
        layout.add("/dev", Layer::Hidden);
        for name in ["null", "zero", "full", "random", "urandom", "tty"] {
            let device = Path::new("/dev").join(name);
            if device.exists() {
                layout.add(&device, Layer::ReadOnly(device.clone()));
            }
        }
        layout.add("/dev/shm", Layer::Fresh(c"tmpfs", c"mode=1777"));
        layout.add("/dev/pts", Layer::Fresh(c"devpts", c"newinstance,ptmxmode=0666"));
        layout.add("/dev/ptmx", Layer::Symlink(c"pts/ptmx"));
        layout.add("/dev/fd", Layer::Symlink(c"/proc/self/fd"));
        layout.add("/dev/stdin", Layer::Symlink(c"fd/0"));
        layout.add("/dev/stdout", Layer::Symlink(c"fd/1"));
        layout.add("/dev/stderr", Layer::Symlink(c"fd/2"));
        layout
    }

    pub(super) fn for_profile(profile: &Profile, awaiting_review: HashSet<PathBuf>) -> Self {
        let mut layout = Self { awaiting_review, ..Self::system() };
        if let Some(root) = &profile.read_root {
            layout.readable = SYSTEM_FOLDERS.iter().chain(&["/proc"]).map(PathBuf::from).collect();
            layout.readable.extend(profile.roots.iter().chain(&profile.readable).chain([root]).cloned());
            if root.starts_with("/tmp") && root != Path::new("/tmp") {
                layout.add(root, Layer::Mirrored);
            }
        }
        for path in profile.readable.iter().filter(|path| path.exists()) {
            layout.add(path, Layer::ReadOnly(path.clone()));
        }
        // A root that has been swapped for a symlink is no longer the folder that was granted.
        for root in profile.roots.iter().filter(|root| root.canonicalize().is_ok_and(|real| real == **root)) {
            let layer = if profile.allow_write { Layer::Writable } else { Layer::ReadOnly };
            layout.add(root, layer(root.clone()));
        }
        let credentials = profile.credentials.iter().filter(|path| !profile.may_read(path));
        let private = profile.private.iter().filter(|path| !profile.may_read(path));
        for path in private.chain(credentials).chain([&profile.cache_dir]) {
            if path.exists() {
                layout.add(path, Layer::Hidden);
            } else if profile.private.contains(path) {
                layout.protect(path);
            }
        }
        for path in &profile.protected {
            layout.protect(path);
        }
        layout.pin_parents();
        layout
    }

    /// Adds what depends on the running turn, and on whether the command is a check.
    pub(super) fn restrict(&mut self, profile: &Profile, check: Option<&CheckMode>) {
        let restrictions = profile.restrictions.lock();
        for path in restrictions.read_only.iter().filter(|path| path.exists()) {
            self.add(path, Layer::Frozen);
        }
        if !check.is_some_and(|check| check.sees_hidden) {
            for path in restrictions.hidden.iter().filter(|path| path.exists()) {
                self.add(path, if path.is_dir() { Layer::Hidden } else { Layer::Emptied });
            }
        }
        if !restrictions.read_only.is_empty() || !restrictions.hidden.is_empty() {
            self.pin_parents();
        }
        self.view = check.and_then(|check| check.view.clone()).map(|view| (profile.workspace.clone(), view));
        if self.view.is_some() {
            // What the check makes there is thrown away, so whatever appears in the real workspace is not its work.
            self.absent.retain(|path| !path.starts_with(&profile.workspace));
        }
        if let Some(original) = &profile.copy_of {
            self.add(original, Layer::ReadOnly(original.clone()));
            self.alias = Some((profile.workspace.clone(), original.clone()));
        }
    }

    pub(super) fn add(&mut self, path: impl Into<PathBuf>, layer: Layer) {
        let entry = (path.into(), layer);
        if !self.layers.contains(&entry) {
            self.layers.push(entry);
        }
    }

    /// Keeps commands from changing a path and, if it is a symlink, what it points to.
    pub(super) fn protect(&mut self, path: &Path) {
        let link = path.parent().zip(path.file_name()).map(|(parent, name)| follow_links(parent).join(name));
        for path in link.into_iter().chain([follow_links(path)]) {
            if !self.is_writable(&path) {
                continue;
            }
            if path.symlink_metadata().is_ok() && !self.awaiting_review.contains(&path) {
                self.add(&path, Layer::Frozen);
                self.frozen.push(path);
            } else if !self.absent.contains(&path) {
                self.absent.push(path);
            }
        }
    }

    pub(super) fn is_writable(&self, path: &Path) -> bool {
        let covering =
            self.layers.iter().filter(|(at, layer)| *layer != Layer::Pinned && path.starts_with(at));
        matches!(covering.max_by_key(|(at, _)| at.iter().count()), Some((_, Layer::Writable(_))))
    }

    /// Whether the path is in a private view or copy of the workspace, where nobody else works.
    pub(super) fn is_private(&self, path: &Path) -> bool {
        let of_copy = self.alias.iter().flat_map(|(copy, original)| [copy, original]);
        self.view.iter().map(|(workspace, _)| workspace).chain(of_copy).any(|top| path.starts_with(top))
    }

    /// The protected and denied paths that exist, and in which nothing can be written.
    pub(super) fn wholly_frozen(&self) -> impl Iterator<Item = &PathBuf> {
        let writable = || self.layers.iter().filter(|(_, layer)| matches!(layer, Layer::Writable(_)));
        self.frozen.iter().filter(move |path| !writable().any(|(at, _)| at.starts_with(path)))
    }

    /// Pins the writable parents of every layer. Otherwise one command could rename a parent, and the next
    /// would find its contents unprotected under the new name.
    pub(super) fn pin_parents(&mut self) {
        let paths = self.layers.iter().map(|(path, _)| path).chain(&self.absent);
        let parents: Vec<PathBuf> = paths
            .flat_map(|path| path.ancestors().skip(1))
            .filter(|parent| self.layers.iter().all(|(path, _)| path != parent))
            .filter(|parent| self.is_writable(parent) && parent.is_dir())
            .map(Path::to_owned)
            .collect();
        for parent in parents {
            self.add(parent, Layer::Pinned);
        }
    }
}
