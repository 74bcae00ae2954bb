//! Finds a workspace's repository. Its folder lies outside if the workspace is a subfolder, a linked work tree or a
//! submodule. Commands can commit there too, so it is recorded, under paths that start with `..`.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::git;
use crate::state::{bytes_of, path_of};

/// It is stored with `postcard`. The two folders are relative to the workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Repository {
    common: Vec<u8>,
    own: Vec<u8>,
    /// The workspace's path below the top of its work tree.
    subfolder: Vec<u8>,
}

impl Default for Repository {
    fn default() -> Self {
        Self { common: b".git".to_vec(), own: b".git".to_vec(), subfolder: Vec::new() }
    }
}

impl Repository {
    /// A workspace without a repository gets the default, which is where `git init` would put one.
    pub fn find(workspace: &Path) -> Self {
        Self::find_outside(workspace).unwrap_or_default()
    }

    fn find_outside(workspace: &Path) -> Option<Self> {
        let top = workspace.ancestors().find(|folder| folder.join(".git").exists())?;
        let entry = top.join(".git");
        let own = match first_line(&entry) {
            Some(line) => top.join(line.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?,
            None => entry,
        };
        let common = own.join(first_line(&own.join("commondir")).unwrap_or_default()).canonicalize().ok()?;
        // A repository of the whole home folder is not the project's, and commands cannot write to it.
        let is_home = std::env::home_dir().unwrap_or_else(|| "/".into()).starts_with(top);
        let subfolder = bytes_of(workspace.strip_prefix(top).ok()?).to_vec();
        (!is_home && !common.starts_with(workspace) && common.join("objects").is_dir()).then(|| Self {
            common: bytes_of(&relative(workspace, &common)).to_vec(),
            own: bytes_of(&relative(workspace, &own)).to_vec(),
            subfolder,
        })
    }

    /// The folder with the objects and the refs, which all work trees share.
    pub fn common(&self) -> &Path {
        path_of(&self.common)
    }

    /// The folder with this work tree's HEAD and index.
    pub fn own(&self) -> &Path {
        path_of(&self.own)
    }

    pub fn subfolder(&self) -> Option<&Path> {
        (!self.subfolder.is_empty()).then(|| path_of(&self.subfolder))
    }

    pub fn is_outside(&self) -> bool {
        self.common().starts_with("..")
    }

    /// Whether a path in the common folder is recorded, or leads to one that is.
    pub fn is_recorded(&self, path: &Path) -> bool {
        let Ok(inner) = path.strip_prefix(self.common()) else { return false };
        let is_of_work_tree =
            |name: &OsStr| ["HEAD", "commondir", "gitdir", "index"].iter().any(|recorded| name == *recorded);
        git::is_recorded(inner)
            || (inner.starts_with("worktrees") && inner.iter().nth(2).is_none_or(is_of_work_tree))
    }

    /// Whether a recorded file is the HEAD, the index or a pointer of another work tree than the workspace's.
    pub fn is_of_other_work_tree(&self, path: &Path) -> bool {
        let is_shared = path.strip_prefix(self.common()).is_ok_and(|inner| {
            inner != "HEAD"
                && inner != "index"
                && !inner.starts_with("worktrees")
                && !inner.starts_with("modules")
        });
        !is_shared && path.parent() != Some(self.own())
    }

    /// The refs of the branches that work trees outside the workspace are on. Whoever works there moves them.
    pub fn branches_of_others(&self, workspace: &Path) -> Vec<PathBuf> {
        let linked = self.common().join("worktrees");
        let entries = fs::read_dir(workspace.join(&linked)).into_iter().flatten().flatten();
        let is_elsewhere = |folder: &PathBuf| {
            folder != self.own()
                && !first_line(&workspace.join(folder).join("gitdir"))
                    .is_some_and(|path| Path::new(&path).starts_with(workspace))
        };
        let folders = entries.map(|entry| linked.join(entry.file_name())).chain([self.common().to_owned()]);
        let heads = folders
            .filter(is_elsewhere)
            .filter_map(|folder| first_line(&workspace.join(folder).join("HEAD")));
        heads.filter_map(|head| Some(self.common().join(head.strip_prefix("ref: ")?))).collect()
    }
}

/// Git's pointer files hold one short line. Anything else at such a path counts as no file.
pub(crate) fn first_line(path: &Path) -> Option<String> {
    const MAX_POINTER_BYTES: u64 = 8192;
    path.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_POINTER_BYTES)?;
    Some(fs::read_to_string(path).ok()?.lines().next()?.to_owned())
}

/// The way from one real path to another.
fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(left, right)| left == right).count();
    from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared)).collect()
}
