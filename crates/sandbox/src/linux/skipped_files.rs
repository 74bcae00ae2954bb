//! Makes git pass over three kinds of path: those that a rule hides from a command, at which `git add -A` and
//! `git stash` would stop; protected ones that a person makes meanwhile, which `git clean` would delete; and protected
//! ones with a person's uncommitted changes.
//!
//! An untracked path is ignored, through a copy of `info/exclude` that only the command sees. For a tracked one, the
//! command finds `git_wrapper.sh` in its `PATH` before git. Nothing here changes what the person's own git sees.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::folder_copies::changes_branch;
use super::git::{git_folder, read_text};
use super::layout::{Layer, Layout};
use super::scratch::ScratchFolder;
use crate::paths::follow_links;
use crate::{HostGit, Profile};

const WRAPPER: &str = include_str!("git_wrapper.sh");

/// The paths that git is to pass over in one repository, relative to the top of its work tree.
struct SkippedFiles {
    git: HostGit,
    hidden: Vec<PathBuf>,
    /// Protected paths that do not exist yet.
    absent: Vec<PathBuf>,
}

/// Prepares each repository that holds such a path. Returns the folders that must last as long as the command.
pub(super) fn skip(
    hidden: &[PathBuf],
    script: &str,
    profile: &Profile,
    layout: &mut Layout,
    command: &mut Command,
) -> Vec<ScratchFolder> {
    let is_near = |git: &HostGit| {
        profile.roots.iter().any(|root| root.starts_with(&git.folder) || git.folder.starts_with(root))
    };
    // Other commands keep an `info/exclude` that they can write.
    let may_remove_untracked = script.contains("clean") || script.contains("stash");
    let absent = layout.absent.iter().filter(|_| may_remove_untracked);
    let mut by_top = BTreeMap::new();
    for (path, is_hidden) in hidden.iter().map(|path| (path, true)).chain(absent.map(|path| (path, false))) {
        let git = path.parent().and_then(|folder| HostGit::around(folder, profile.home.as_deref()));
        let Some(git) = git.filter(is_near) else { continue };
        let relative = path.strip_prefix(&git.folder).unwrap_or(path).to_owned();
        let files = by_top.entry(git.folder.clone());
        let files = files.or_insert(SkippedFiles { git, hidden: Vec::new(), absent: Vec::new() });
        if is_hidden { files.hidden.push(relative) } else { files.absent.push(relative) }
    }
    // The wrapper also guards the protected files that exist.
    if (may_remove_untracked || changes_branch(script))
        && let Some(git) = HostGit::around(&profile.workspace, profile.home.as_deref())
    {
        by_top.entry(git.folder.clone()).or_insert(SkippedFiles {
            git,
            hidden: Vec::new(),
            absent: Vec::new(),
        });
    }
    let prepared = by_top.values().map(|files| files.prepare(profile, layout, command));
    prepared
        .filter_map(|it| it.inspect_err(|error| tracing::warn!(%error, "could not make git skip files")).ok())
        .collect()
}

/// What the wrapper in this folder has noted: files that a checkout could not replace, and refused stashes.
pub(super) fn complaints(folder: &Path) -> Option<String> {
    read_text(&folder.join("left"))
}

impl SkippedFiles {
    fn prepare(
        &self,
        profile: &Profile,
        layout: &mut Layout,
        command: &mut Command,
    ) -> io::Result<ScratchFolder> {
        let scratch = ScratchFolder::create(&profile.cache_dir)?;
        self.provide_wrapper(scratch.path(), layout, command)?;
        if let Err(error) = self.ignore(scratch.path(), profile, layout) {
            tracing::warn!(%error, "could not make git ignore files");
        }
        Ok(scratch)
    }

    fn provide_wrapper(&self, folder: &Path, layout: &mut Layout, command: &mut Command) -> io::Result<()> {
        let wrapper = folder.join("git");
        fs::write(&wrapper, WRAPPER.replacen("/bin/bash", crate::running::interpreter(), 1))?;
        fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755))?;
        symlink(&self.git.folder, folder.join("top"))?;
        let hidden = self.hidden.iter().map(|path| path.as_os_str().as_bytes().to_vec());
        fs::write(folder.join("hidden"), each_ended_by(0, hidden))?;
        let protected = layout.frozen.iter().chain(&layout.absent);
        let protected: Vec<_> = protected
            .filter_map(|path| path.strip_prefix(&self.git.folder).ok())
            .filter(|path| !path.starts_with(".git") && *path != Path::new(""))
            .collect();
        let names = protected.iter().map(|path| path.as_os_str().as_bytes().to_vec());
        fs::write(folder.join("protected"), each_ended_by(0, names))?;
        let spared = self.hidden.iter().map(PathBuf::as_path).chain(protected);
        fs::write(folder.join("ignored"), each_ended_by(0, spared.map(pattern)))?;
        layout.readable.push(folder.to_owned());
        layout.add(folder, Layer::ReadOnly(folder.to_owned()));
        let left = folder.join("left");
        File::create(&left)?;
        layout.add(&left, Layer::Writable(left.clone()));
        let mut path = OsString::from(folder);
        path.push(":");
        path.extend(command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value));
        command.env("PATH", path);
        Ok(())
    }

    /// Shows the command an `info/exclude` that also lists the paths, unless all are tracked or ignored.
    fn ignore(&self, scratch: &Path, profile: &Profile, layout: &mut Layout) -> io::Result<()> {
        let options = ["ls-files", "--others", "--exclude-standard", "--directory", "--"].map(PathBuf::from);
        let untracked = || self.git.output(options.iter().chain(&self.hidden));
        if self.absent.is_empty()
            && (self.hidden.is_empty() || untracked().is_some_and(|names| names.is_empty()))
        {
            return Ok(());
        }
        let git_folder = git_folder(&self.git.folder.join(".git"));
        let common = read_text(&git_folder.join("commondir")).unwrap_or_default();
        let exclude = follow_links(&git_folder.join(common.trim_end())).join("info/exclude");
        // A mount would keep a command from deleting a repository that it has made.
        let is_pinned = layout.layers.iter().any(|(at, _)| *at == git_folder);
        if follow_links(&exclude) != exclude
            || !profile.may_read(&exclude)
            || !is_pinned && self.hidden.is_empty()
        {
            return Ok(());
        }
        if !exclude.exists() && layout.is_writable(&exclude) {
            fs::create_dir_all(exclude.parent().unwrap_or(&exclude))?;
            File::create_new(&exclude)?;
        }
        let own = read_text(&exclude).ok_or(io::ErrorKind::NotFound)?.into_bytes();
        let copy = scratch.join("exclude");
        let patterns = self.hidden.iter().chain(&self.absent).map(|path| pattern(path));
        fs::write(&copy, each_ended_by(b'\n', [own].into_iter().chain(patterns)))?;
        layout.add(exclude, Layer::ReadOnly(copy));
        Ok(())
    }
}

/// The path as a line of `.gitignore`.
fn pattern(path: &Path) -> Vec<u8> {
    let mut pattern = vec![b'/'];
    for &byte in path.as_os_str().as_bytes() {
        pattern.extend(b"\\*?[ ".contains(&byte).then_some(b'\\'));
        pattern.push(if byte == b'\n' { b'?' } else { byte });
    }
    pattern
}

fn each_ended_by(end: u8, entries: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    entries.flat_map(|entry| entry.into_iter().chain([end])).collect()
}
