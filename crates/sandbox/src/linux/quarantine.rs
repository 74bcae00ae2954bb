//! A folder outside the workspace for the files that commands may not leave in it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use super::create_folder;

/// One command's quarantine. Its folder is created when the first file arrives.
pub(super) struct Quarantine {
    folder: PathBuf,
    /// For each file, a note that says where it was moved or why it could not be.
    pub notes: Vec<String>,
}

impl Quarantine {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, notes: Vec::new() }
    }

    /// Moves `path` here, and adds a note that calls it `what`.
    pub(super) fn take(&mut self, path: &Path, what: &str) {
        let name = path.file_name().unwrap_or_default().display();
        let target = self.folder.join(format!("{}-{name}", self.notes.len() + 1));
        self.notes.push(match create_folder(&self.folder).and_then(|()| move_path(path, &target)) {
            Ok(()) => format!(
                "{what} was moved to {} (if the user made it, they can move it back)",
                target.display()
            ),
            Err(error) => {
                tracing::warn!(?path, %error, "could not move away a protected file that a command made");
                format!("{what} could not be moved away ({error}); remove {}", path.display())
            }
        });
    }
}

fn move_path(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            let mut copy = Command::new("/bin/mv");
            copy.args([from, to]).env_clear().stdin(Stdio::null()).stderr(Stdio::null());
            if copy.status()?.success() { Ok(()) } else { Err(error) }
        }
        other => other,
    }
}
