//! Which protected paths and repositories one command has had a hand in. Any other that appears while it runs is
//! somebody else's, and is left alone.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::git::RISKY_NAMES;
use super::shared_flags::SharedFlags;
use super::write_calls::Change;
use crate::Profile;

/// The most paths that are remembered for judging repositories. Beyond it, every new one counts as the command's.
const MAX_REMEMBERED: usize = 50_000;

pub(super) struct Authorship {
    absent: Vec<Absent>,
    /// One for each absent path, set when the command first writes there. The last is set if a write went unseen.
    flags: SharedFlags,
    /// The paths through which the command may have made or configured a repository.
    remembered: Mutex<HashSet<PathBuf>>,
    roots: Vec<PathBuf>,
    /// The path at which commands see a private copy, and the copy's own path.
    alias: Option<(PathBuf, PathBuf)>,
}

/// A protected path that did not exist when the command started.
struct Absent {
    path: PathBuf,
    /// How many of its components existed. Those folders are pinned, so only the rest can be replaced.
    existing_depth: usize,
}

impl Authorship {
    pub fn new(absent: &[PathBuf], profile: &Profile) -> io::Result<Self> {
        let measure = |path: &PathBuf| Absent {
            existing_depth: path.ancestors().skip(1).filter(|folder| folder.is_dir()).count(),
            path: path.clone(),
        };
        Ok(Self {
            absent: absent.iter().map(measure).collect(),
            flags: SharedFlags::new(absent.len() + 1)?,
            remembered: Mutex::default(),
            roots: profile.roots.clone(),
            alias: profile.copy_of.clone().map(|original| (original, profile.workspace.clone())),
        })
    }

    /// Notes a change that the command is about to make. Returns false if it must not, because somebody else has
    /// made the protected path meanwhile.
    pub fn admit(&self, path: &Path, change: Change) -> bool {
        let in_copy = self.alias.as_ref().and_then(|(original, copy)| {
            let inner = path.strip_prefix(original).ok().filter(|_| !path.starts_with(copy))?;
            Some(copy.join(inner))
        });
        let path = in_copy.as_deref().unwrap_or(path);
        for (index, absent) in self.absent.iter().enumerate() {
            if absent.is_changed_by(path, change) && !self.has_written(index) {
                if absent.path.symlink_metadata().is_ok() {
                    return false;
                }
                self.flags.set(index);
            }
        }
        let moves_a_folder =
            change == Change::Replace && !self.roots.iter().any(|root| root.starts_with(path));
        if moves_a_folder || configures_a_repository(path) {
            let mut remembered = self.remembered.lock();
            if remembered.len() < MAX_REMEMBERED {
                remembered.insert(path.to_owned());
            }
        }
        true
    }

    /// From now on, whatever appears counts as the command's. It does not allocate.
    pub fn lose_track(&self) {
        self.flags.set(self.absent.len());
    }

    fn has_lost_track(&self) -> bool {
        self.flags.is_set(self.absent.len())
    }

    /// Whether the command may have written the absent path with this index. It does not allocate.
    pub fn has_written(&self, index: usize) -> bool {
        self.flags.is_set(index) || self.has_lost_track()
    }

    /// The absent paths that the command may have written.
    pub fn written_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let written = self.absent.iter().enumerate().filter(|(index, _)| self.has_written(*index));
        written.map(|(_, absent)| &absent.path)
    }

    /// Whether the command may have made this git folder, which is or lies in a `.git`, or changed its
    /// settings or hooks.
    pub fn may_have_configured(&self, folder: &Path) -> bool {
        let remembered = self.remembered.lock();
        self.has_lost_track()
            || remembered.len() == MAX_REMEMBERED
            || remembered.iter().any(|path| {
                starts_with_in_any_case(folder, path)
                    || RISKY_NAMES.iter().any(|name| starts_with_in_any_case(path, &folder.join(name)))
            })
    }
}

impl Absent {
    fn is_changed_by(&self, path: &Path, change: Change) -> bool {
        let replaces_a_parent =
            || starts_with_in_any_case(&self.path, path) && path.iter().count() > self.existing_depth;
        starts_with_in_any_case(path, &self.path) || (change == Change::Replace && replaces_a_parent())
    }
}

fn configures_a_repository(path: &Path) -> bool {
    let mut from_git = path.iter().skip_while(|name| !name.eq_ignore_ascii_case(".git"));
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"))
        || from_git.any(|name| RISKY_NAMES.iter().any(|risky| name.eq_ignore_ascii_case(risky)))
}

/// For resolved paths. Some file systems ignore letter case, such as a Windows drive under WSL.
fn starts_with_in_any_case(path: &Path, start: &Path) -> bool {
    let start = start.as_os_str().as_encoded_bytes();
    let parts = path.as_os_str().as_encoded_bytes().split_at_checked(start.len());
    parts.is_some_and(|(head, rest)| {
        matches!(rest.first(), None | Some(b'/')) && head.eq_ignore_ascii_case(start)
    })
}
