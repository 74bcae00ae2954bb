//! The description of what a confined command may read, write and reach.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::paths::{follow_links, innermost_depth, is_within};

/// What confined commands may do. Every path is absolute, with its symlinks resolved.
///
/// Where the folders of two lists hold the same path, the deeper folder decides. A `readable` folder inside a
/// `private` one can therefore be read.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// The folder in which commands start.
    pub workspace: PathBuf,
    /// The workspace and the folders that are treated like it.
    pub roots: Vec<PathBuf>,
    /// Whether commands may change the roots. They can always read them.
    pub allow_write: bool,
    /// Whether commands share the machine's network. Otherwise they share only a private loopback interface.
    pub allow_net: bool,
    /// Whether a proxy on that loopback lets them reach some hosts.
    pub has_proxy: bool,
    pub limits: crate::CommandLimits,
    /// Paths that commands may neither change nor create, even inside a writable root.
    pub protected: Vec<PathBuf>,
    /// Paths that commands may neither read nor create, even inside a root.
    pub private: Vec<PathBuf>,
    /// Paths that commands may not read, apart from a root or a `readable` folder at or below one.
    pub credentials: Vec<PathBuf>,
    /// Paths that commands may read but not change.
    pub readable: Vec<PathBuf>,
    /// When set, only this folder, the roots, `readable` and the system's folders can be read.
    pub read_root: Option<PathBuf>,
    /// Where the sandbox keeps its package caches, its private `/tmp` and the files that it quarantines.
    pub cache_dir: PathBuf,
    /// The home folder, in which cargo's downloads are looked for.
    pub home: Option<PathBuf>,
    /// Set if `workspace` is a private copy of this folder. Commands then find the copy at this path.
    pub copy_of: Option<PathBuf>,
    /// What the running turn adds to the profile.
    pub restrictions: Arc<Mutex<Restrictions>>,
}

/// The paths that one turn must leave alone.
#[derive(Debug, Default)]
pub struct Restrictions {
    /// Only hidden checks see these. To other commands a folder is empty, and a file is `/dev/null`.
    pub hidden: Vec<PathBuf>,
    /// These are too large to record, so a change could not be undone.
    pub read_only: Vec<PathBuf>,
}

/// Why a path may not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadDenial {
    /// It is in `private` or in the cache folder.
    Private,
    /// It is a process's entry in `/proc`, which shows that process's environment and memory.
    Process,
    Credentials,
    /// It is hidden from the running turn.
    Hidden,
    OutsideReadRoot,
}

/// The paths that a person's deny and ask rules cover. A command cannot stop to ask about a file.
#[derive(Debug, Default)]
pub struct ClosedPaths {
    pub unreadable: Vec<PathBuf>,
    pub unwritable: Vec<PathBuf>,
}

/// The folders that programs need in order to run. They are readable even when there is a `read_root`.
pub(crate) const SYSTEM_FOLDERS: &[&str] = &[
    "/bin",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/opt",
    "/run/systemd/resolve",
    "/sbin",
    "/sys",
    "/usr",
    "/Library",
    "/System",
];

impl Profile {
    /// Why a resolved path may not be read, or `None` if it may.
    pub fn read_denial(&self, path: &Path) -> Option<ReadDenial> {
        if innermost_depth(path, &self.restrictions.lock().hidden).is_some() {
            return Some(ReadDenial::Hidden);
        }
        // A private copy lies among Bowline's own files.
        let copy = self.copy_of.as_ref().map(|_| &self.workspace);
        let readable = innermost_depth(path, self.readable.iter().chain(copy));
        // A workspace inside the cache folder has to stay readable.
        let cache = if is_within(&self.workspace, &self.cache_dir) {
            None
        } else {
            innermost_depth(path, [&self.cache_dir])
        };
        if innermost_depth(path, &self.private).max(cache) > readable {
            return Some(ReadDenial::Private);
        }
        if is_process_entry(path) {
            return Some(ReadDenial::Process);
        }
        let granted = innermost_depth(path, &self.roots).max(readable);
        if innermost_depth(path, &self.credentials) > granted {
            return Some(ReadDenial::Credentials);
        }
        let root = self.read_root.as_ref()?;
        let in_system =
            || SYSTEM_FOLDERS.iter().any(|folder| is_within(path, &follow_links(Path::new(folder))));
        (granted.is_none() && !is_within(path, root) && !in_system()).then_some(ReadDenial::OutsideReadRoot)
    }

    pub fn may_read(&self, path: &Path) -> bool {
        self.read_denial(path).is_none()
    }

    /// The workspace's path as commands see it.
    pub fn visible_workspace(&self) -> &Path {
        self.copy_of.as_ref().unwrap_or(&self.workspace)
    }

    /// Whether a root holds the machine's `/tmp`, so that commands get no private one.
    pub fn shares_tmp(&self) -> bool {
        self.roots.iter().any(|root| Path::new("/tmp").starts_with(root))
    }
}

fn is_process_entry(path: &Path) -> bool {
    if !is_within(path, Path::new("/proc")) {
        return false;
    }
    let first = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next()?.to_str());
    first.is_some_and(|name| name == "kcore" || name.bytes().all(|byte| byte.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_listed_folder_decides_what_is_read() {
        let open = Profile {
            workspace: "/u/work".into(),
            roots: vec!["/u/work".into(), "/u/.aws/project".into()],
            private: vec!["/u/work/state".into()],
            credentials: vec!["/u/.aws".into(), "/u/work/.netrc".into()],
            readable: vec!["/u/work/state/plugins".into()],
            cache_dir: "/u/cache".into(),
            ..Profile::default()
        };
        let limited = Profile { read_root: Some("/srv".into()), ..open.clone() };
        let in_cache = Profile { workspace: "/u/cache/work".into(), ..open.clone() };
        for (profile, path, expected) in [
            (&open, "/u/work/a", None),
            (&open, "/u/other", None),
            (&open, "/u/work/state/log", Some(ReadDenial::Private)),
            (&open, "/u/work/statement", None),
            (&open, "/u/work/state/plugins/a", None),
            (&open, "/u/cache/work/a", Some(ReadDenial::Private)),
            (&in_cache, "/u/cache/work/a", None),
            (&open, "/u/.aws/config", Some(ReadDenial::Credentials)),
            (&open, "/u/.aws/project/a", None),
            (&open, "/u/work/.netrc", Some(ReadDenial::Credentials)),
            (&open, "/proc/12/environ", Some(ReadDenial::Process)),
            (&open, "/proc/kcore", Some(ReadDenial::Process)),
            (&open, "/proc/cpuinfo", None),
            (&limited, "/u/other", Some(ReadDenial::OutsideReadRoot)),
            (&limited, "/u/work/a", None),
            (&limited, "/srv/a", None),
            (&limited, "/usr/share/a", None),
        ] {
            assert_eq!(profile.read_denial(Path::new(path)), expected, "{path}");
        }
    }
}
