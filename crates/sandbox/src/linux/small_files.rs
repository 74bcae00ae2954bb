//! Reads protected folders and their files within limits, even while a command is changing them.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// A protected folder with more entries than this is neither copied nor taken for a person's.
pub(super) const MAX_ENTRIES: usize = 1000;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A path and the entries below it, nearest first. There is one more than the limit if they are not all.
pub(super) fn entries(top: &Path) -> Vec<(PathBuf, io::Result<Metadata>)> {
    let mut entries = vec![(top.to_owned(), top.symlink_metadata())];
    let mut next = 0;
    while let Some((path, found)) = entries.get(next) {
        if found.as_ref().is_ok_and(Metadata::is_dir) {
            let room = MAX_ENTRIES + 1 - entries.len();
            match path.read_dir() {
                Ok(inner) => entries.extend(inner.flatten().take(room).map(|it| (it.path(), it.metadata()))),
                Err(error) => entries[next].1 = Err(error),
            }
        }
        next += 1;
    }
    entries
}

/// `None` for a link, a large file, or one that cannot be read.
pub(super) fn small_file(path: &Path) -> Option<Vec<u8>> {
    // The command may have put a pipe there since, which must not block this.
    let file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path).ok()?;
    let mut content = Vec::new();
    let length = file.take(MAX_FILE_BYTES + 1).read_to_end(&mut content).ok()?;
    (length as u64 <= MAX_FILE_BYTES).then_some(content)
}
