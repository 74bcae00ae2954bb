//! Keeps the objects of the workspace's repository and its submodules, so that an undo can bring back those that a turn deleted.
//!
//! Git never changes an object's file, so a hard link keeps one at no cost. Across file systems it is copied.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::copy::{copy_whole, remove_tree};
use crate::error::{AtPath, Error, if_exists};
use crate::git::SUBMODULES;

/// The folder among the objects that holds those that git has packed.
const PACKS: &str = "pack";
const MAX_SUBMODULES: usize = 1000;

/// All methods block.
pub(crate) struct GitObjects {
    /// The workspace's `.git/objects`.
    pub source: PathBuf,
    pub kept: PathBuf,
    /// The largest file that is copied if it cannot be linked.
    pub max_copied_bytes: u64,
}

/// The objects of a repository and of its submodules. Its methods are those of [`GitObjects`], for all of them.
pub(crate) struct AllObjects(Vec<GitObjects>);

impl AllObjects {
    /// `kept_submodules` has the same layout as the repository's `modules`.
    pub fn find(own: GitObjects, kept_submodules: &Path) -> Result<Self, Error> {
        let submodules = own.source.with_file_name(SUBMODULES);
        let mut found = BTreeSet::new();
        for root in [&submodules, kept_submodules] {
            let mut folders = vec![PathBuf::new()];
            while let Some(folder) = folders.pop().filter(|_| found.len() < MAX_SUBMODULES) {
                let names = names_in(&root.join(&folder))?;
                if names.iter().any(|name| name == "objects") {
                    found.insert(folder.join("objects"));
                    folders.push(folder.join(SUBMODULES));
                } else {
                    folders.extend(names.iter().map(|name| folder.join(name)));
                }
            }
        }
        let of_submodule = |path: PathBuf| GitObjects {
            source: submodules.join(&path),
            kept: kept_submodules.join(path),
            ..own
        };
        let mut all: Vec<GitObjects> = found.into_iter().map(of_submodule).collect();
        all.push(own);
        Ok(Self(all))
    }

    pub fn keep(&self) -> Result<usize, Error> {
        self.0.iter().map(GitObjects::keep).sum()
    }

    pub fn count_lost(&self) -> Result<usize, Error> {
        self.0.iter().map(GitObjects::count_lost).sum()
    }

    /// A submodule whose whole repository is gone does not count, since that is how one is removed.
    pub fn has_lost_history(&self) -> Result<bool, Error> {
        for objects in self.0.iter().filter(|objects| objects.source.with_file_name("HEAD").exists()) {
            if objects.count_lost()? > 0 && objects.has_lost_history()? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn bring_back(&self, even_if_packed: bool) -> Result<(), Error> {
        self.0.iter().try_for_each(|objects| objects.bring_back(even_if_packed))
    }
}

impl GitObjects {
    /// Keeps the objects that are not kept yet. A folder whose time is unchanged is not read. Returns
    /// [`Self::count_lost`].
    pub fn keep(&self) -> Result<usize, Error> {
        if self.has_new_pack()? {
            // Git has packed its objects anew, so the files that were kept are no longer needed.
            remove_tree(&self.kept)?;
        }
        for name in object_folders(&self.source)? {
            let source = self.source.join(&name);
            let kept = self.kept.join(&name);
            let Some(time) = modified(&source)? else { continue };
            if modified(&kept)? == Some(time) {
                continue;
            }
            fs::create_dir_all(&kept).at(&kept)?;
            for file in names_in(&source)? {
                self.keep_file(&source.join(&file), &kept.join(&file))?;
            }
            File::open(&kept).and_then(|folder| folder.set_modified(time)).at(&kept)?;
        }
        self.count_lost()
    }

    fn keep_file(&self, source: &Path, kept: &Path) -> Result<(), Error> {
        let Some(metadata) = if_exists(source.symlink_metadata()).at(source)? else { return Ok(()) };
        let is_temporary = source.file_name().is_some_and(|name| name.to_string_lossy().contains("tmp"));
        if !metadata.is_file() || is_temporary {
            return Ok(());
        }
        match fs::hard_link(source, kept) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            Err(_) if metadata.len() <= self.max_copied_bytes => copy_whole(source, kept),
            Err(error) => {
                tracing::warn!(%error, "one of git's packs can be neither linked nor copied, so undo cannot bring it back");
                Ok(())
            }
            Ok(()) => Ok(()),
        }
    }

    /// How many kept files are gone from the repository, although git has not packed them.
    pub fn count_lost(&self) -> Result<usize, Error> {
        Ok(if self.has_new_pack()? { 0 } else { self.missing()?.len() })
    }

    /// Whether a pack is gone, or every object is. Git's own pruning deletes neither.
    pub fn has_lost_history(&self) -> Result<bool, Error> {
        let mut is_empty = true;
        for name in object_folders(&self.source)? {
            is_empty &= names_in(&self.source.join(name))?.is_empty();
        }
        Ok(is_empty || self.missing()?.iter().any(|path| path.extension().is_some_and(|end| end == "pack")))
    }

    /// Puts the missing objects back. Objects that git has probably only packed come back only with `even_if_packed`.
    pub fn bring_back(&self, even_if_packed: bool) -> Result<(), Error> {
        let repository = self.source.parent().unwrap_or(&self.source);
        let is_repository = repository.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        if !is_repository || self.source.is_symlink() || (!even_if_packed && self.has_new_pack()?) {
            return Ok(());
        }
        for path in self.missing()? {
            let target = self.source.join(&path);
            let folder = target.parent().unwrap_or(&target);
            if !folder.is_symlink() {
                fs::create_dir_all(folder).at(folder)?;
                copy_whole(&self.kept.join(&path), &target)?;
            }
        }
        Ok(())
    }

    /// The kept files that the repository lacks, relative to its objects.
    fn missing(&self) -> Result<Vec<PathBuf>, Error> {
        let mut missing = Vec::new();
        for name in object_folders(&self.kept)? {
            let present: HashSet<_> = names_in(&self.source.join(&name))?.into_iter().collect();
            let gone = names_in(&self.kept.join(&name))?.into_iter().filter(|file| !present.contains(file));
            missing.extend(gone.map(|file| Path::new(&name).join(file)));
        }
        Ok(missing)
    }

    fn has_new_pack(&self) -> Result<bool, Error> {
        let is_new = |name: &OsString| {
            name.to_string_lossy().ends_with(".idx") && !self.kept.join(PACKS).join(name).exists()
        };
        Ok(names_in(&self.source.join(PACKS))?.iter().any(is_new))
    }
}

/// Loose objects are in folders that are named by their first two digits.
fn object_folders(objects: &Path) -> Result<Vec<OsString>, Error> {
    Ok(names_in(objects)?.into_iter().filter(|name| name.len() == 2 || name == PACKS).collect())
}

/// A link to a folder is not followed.
fn names_in(folder: &Path) -> Result<Vec<OsString>, Error> {
    if modified(folder)?.is_none() {
        return Ok(Vec::new());
    }
    let entries = if_exists(fs::read_dir(folder)).at(folder)?;
    entries.into_iter().flatten().map(|entry| Ok(entry.at(folder)?.file_name())).collect()
}

/// A folder's time, or `None` if there is no folder at the path.
fn modified(folder: &Path) -> Result<Option<std::time::SystemTime>, Error> {
    let metadata = if_exists(folder.symlink_metadata()).at(folder)?;
    metadata.filter(fs::Metadata::is_dir).map(|metadata| metadata.modified()).transpose().at(folder)
}
