//! The review after a command, which moves away the protected paths that the command created.
//!
//! The supervisor first renames them to harmless names, which it does even when Bowline has been killed.
//! Bowline then moves them out of the workspace. What may stay is put back.
//! Nothing is deleted, because a person may have made the rest too.

use std::ffi::CString;
use std::path::{Path, PathBuf};

use std::sync::Arc;
use std::{io, mem};

use bowline_core::CancellationToken;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::active::{ActiveCommand, note_persons_path};
use super::checkout::{Checkout, is_same_text};
use super::folder_copies::FolderCopy;
use super::git::RepositoryScan;
use super::layout::Layout;
use super::private_tmp::PrivateTmp;
use super::quarantine::Quarantine;
use super::scratch::ScratchFolder;
use super::small_files::small_file;
use super::{c_path, skipped_files};

const MAX_DROPPED_NOTES: usize = 10;

/// The review of one command. It runs when it is finished or dropped.
pub(crate) struct Review {
    renames: Vec<(PathBuf, PathBuf)>,
    command: Option<Arc<ActiveCommand>>,
    quarantine: Quarantine,
    /// A `/tmp` that is for this command alone, and is removed with its review.
    own_tmp: Option<PrivateTmp>,
    pub(super) checkout: Option<Checkout>,
    pub(super) copies: Vec<FolderCopy>,
    /// Folders that the command sees, and that are removed with its review.
    pub(super) git_scratch: Vec<ScratchFolder>,
}

impl Review {
    pub(super) fn new(
        layout: &Layout,
        scan: RepositoryScan,
        script: &str,
        tmp: &PrivateTmp,
        cache_dir: &Path,
    ) -> Self {
        let token = format!("{:016x}", fastrand::u64(..));
        let harmless = |path: &PathBuf| path.with_added_extension(format!("refused-{token}"));
        Self {
            renames: layout.absent.iter().map(|path| (path.clone(), harmless(path))).collect(),
            command: Some(ActiveCommand::register(layout, scan, script, tmp)),
            checkout: None,
            copies: Vec::new(),
            quarantine: Quarantine::new(cache_dir.join("refused").join(&token)),
            own_tmp: None,
            git_scratch: Vec::new(),
        }
    }

    pub(super) fn keeping(mut self, own_tmp: Option<PrivateTmp>) -> Self {
        self.own_tmp = own_tmp;
        self
    }

    pub(super) fn renames(&self) -> &[(PathBuf, PathBuf)] {
        &self.renames
    }

    /// Cancelled when the command must end at once, because it may have made a protected path.
    pub(crate) fn stop_token(&self) -> CancellationToken {
        self.command.as_ref().map(|command| command.stop.clone()).unwrap_or_default()
    }

    pub(super) fn command(&self) -> Option<Arc<ActiveCommand>> {
        self.command.clone()
    }

    /// What git's wrapper has noted of files left behind and refused stashes, wherever the command sent git's output.
    pub(crate) fn git_complaints(&self) -> String {
        self.git_scratch.iter().filter_map(|folder| skipped_files::complaints(folder.path())).collect()
    }

    /// Runs the review. Returns a note for each path that it moved away or left unchanged, and the protected files
    /// that it checked out. `output` is the command's.
    pub(crate) fn finish(mut self, output: &str) -> (Vec<String>, Vec<PathBuf>) {
        // Whatever is at a protected path now was not renamed, and must go before anything is checked out there.
        let is_clear = self.renames.iter().all(|(path, _)| path.symlink_metadata().is_err());
        let changes: Vec<_> = self.copies.iter().flat_map(FolderCopy::changes).collect();
        let checkout = self.checkout.take().filter(|_| is_clear);
        let checked_out = checkout.map(|it| it.finish(output, &changes, &self.renames)).unwrap_or_default();
        let dropped = changes.iter().filter(|(path, content)| !is_same_text(&small_file(path), content));
        let notes =
            dropped.take(MAX_DROPPED_NOTES).map(|(path, _)| format!("{} was left as it was", path.display()));
        self.quarantine.notes.extend(notes);
        self.run(is_clear);
        (mem::take(&mut self.quarantine.notes), checked_out)
    }

    /// With `is_clear`, the supervisor is known to have renamed all that the command left at a protected path.
    fn run(&mut self, is_clear: bool) {
        for (path, renamed) in mem::take(&mut self.renames) {
            if let Some(arrivals) = self.command.as_ref().map(|command| command.arrivals.lock())
                && arrivals.may_stay(&path, &renamed)
                && renameat_with(CWD, &renamed, CWD, &path, RenameFlags::NOREPLACE).is_ok()
            {
                // What the command may have made counts among the turn's changes, like any other file.
                if arrivals.is_a_persons(&path, &path) {
                    note_persons_path(path);
                }
                continue;
            }
            for found in [&renamed]
                .into_iter()
                .chain((!is_clear).then_some(&path))
                .filter(|found| found.symlink_metadata().is_ok())
            {
                self.quarantine.take(found, &path.display().to_string());
            }
        }
        if let Some(command) = self.command.take() {
            command.frozen.lock().changed().cloned().for_each(note_persons_path);
            command.scan.check_new_repositories(&mut self.quarantine);
            command.unregister();
        }
    }
}

impl Drop for Review {
    fn drop(&mut self) {
        self.run(false);
    }
}

/// A rename within one folder that the supervisor can do without allocating.
pub(super) struct Rename {
    from: CString,
    to: CString,
    folder: CString,
}

impl Rename {
    pub(super) fn new(from: &Path, to: &Path) -> io::Result<Self> {
        Ok(Self { from: c_path(from)?, to: c_path(to)?, folder: c_path(from.parent().unwrap_or(from))? })
    }

    #[expect(unsafe_code)]
    pub(super) fn apply(&self) {
        // SAFETY: every pointer is to a C string or a local, and all zeros is a valid `stat`.
        unsafe {
            let rename = || crate::process::sys::check(libc::rename(self.from.as_ptr(), self.to.as_ptr()));
            let mut folder: libc::stat = mem::zeroed();
            // The command may have made the folder read-only after it created the path.
            if rename().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
                && libc::lstat(self.folder.as_ptr(), &mut folder) == 0
                && folder.st_mode & libc::S_IFMT == libc::S_IFDIR
            {
                libc::chmod(self.folder.as_ptr(), folder.st_mode | libc::S_IRWXU);
                // If this fails too, the review still finds the path under its first name.
                _ = rename();
            }
        }
    }
}
