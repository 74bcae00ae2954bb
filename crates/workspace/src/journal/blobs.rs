//! File contents, stored once for each hash.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rayon::prelude::*;
use rusqlite::OptionalExtension;
use rustix::fs::OFlags;
use tracing::debug;

use super::Journal;
use crate::error::{AtPath, Error};
use crate::state::{Entry, Hash, State, path_of};

/// Content above this size is a file of its own. Smaller content is in the database.
const MAX_INLINE_BYTES: u64 = 1 << 20;
/// How many small files are held in memory at a time.
const BATCH_FILES: usize = 128;
const COPY_BUFFER_BYTES: usize = 64 << 10;

/// A file whose content is not stored yet.
pub(super) struct Unread<'a> {
    pub folder: &'a Path,
    pub entry: &'a mut Entry,
    pub size: u64,
    pub mode: u32,
}

/// The folders below which files are opened. No link can lead out of them.
struct Tree {
    workspace: Dir,
    /// A repository outside the workspace, with its relative path.
    repository: Option<(PathBuf, Dir)>,
}

impl Unread<'_> {
    /// Returns `None` if the file cannot be read, or has been replaced since the scan. It then stays unrecorded.
    fn open(&self, tree: &Tree) -> Option<File> {
        let path = self.folder.join(path_of(&self.entry.name));
        let (top, path) = match &tree.repository {
            Some((folder, top)) if let Ok(inner) = path.strip_prefix(folder) => (top, inner),
            _ => (&tree.workspace, path.as_path()),
        };
        let open = |more: OFlags| {
            let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK | more).bits().cast_signed();
            top.open_with(path, OpenOptions::new().read(true).custom_flags(flags))
        };
        // Recording a file should leave its access time alone, but only the file's owner may ask for that.
        #[cfg(target_os = "linux")]
        let opened = open(OFlags::NOATIME).or_else(|_| open(OFlags::empty()));
        #[cfg(not(target_os = "linux"))]
        let opened = open(OFlags::empty());
        let file =
            opened.inspect_err(|error| debug!(?path, %error, "could not record a file")).ok()?.into_std();
        file.metadata()
            .is_ok_and(|metadata| metadata.is_file() && metadata.ino() == self.entry.stamp.inode)
            .then_some(file)
    }

    fn read(&self, tree: &Tree) -> Option<(Hash, Vec<u8>)> {
        let mut content = Vec::with_capacity(self.size as usize + 1);
        let read = self.open(tree)?.take(self.size).read_to_end(&mut content);
        read.inspect_err(|error| debug!(folder = ?self.folder, %error, "could not record a file")).ok()?;
        Some((blake3::hash(&content).into(), content))
    }
}

impl Journal {
    /// Stores the files' contents, and sets their entries' states. It must run in a transaction.
    pub(super) fn store_contents(&self, root: &Path, files: Vec<Unread<'_>>) -> Result<(), Error> {
        if files.is_empty() {
            return Ok(());
        }
        let open = |path: &Path| Dir::open_ambient_dir(path, cap_std::ambient_authority()).at(path);
        let mut tree = Tree { workspace: open(root)?, repository: None };
        if files.iter().any(|file| file.folder.starts_with("..")) {
            let folder = self.repository()?.common().to_owned();
            tree.repository = Some((folder.clone(), open(&root.join(folder))?));
        }
        let (mut small, large): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.size <= MAX_INLINE_BYTES);
        let mut insert = self.connection.prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)")?;
        for batch in small.chunks_mut(BATCH_FILES) {
            let contents: Vec<_> = batch.par_iter().map(|file| file.read(&tree)).collect();
            for (file, (hash, content)) in
                batch.iter_mut().zip(contents).filter_map(|(file, read)| Some((file, read?)))
            {
                insert.execute((hash.as_slice(), content.len() as i64, content.as_slice()))?;
                file.entry.state = State::File { hash, size: content.len() as u64, mode: file.mode };
            }
        }
        for file in large {
            let Some(source) = file.open(&tree) else { continue };
            let (hash, size) = self.store_large(source, file.size).at(&self.folder)?;
            if insert.execute((hash.as_slice(), size.cast_signed(), None::<&[u8]>))? > 0 {
                self.connection
                    .execute("UPDATE usage SET large_bytes = large_bytes + ?", [size.cast_signed()])?;
            }
            file.entry.state = State::File { hash, size, mode: file.mode };
        }
        Ok(())
    }

    /// The copy is hashed, and not the source, which may be changing.
    fn store_large(&self, source: File, size: u64) -> io::Result<(Hash, u64)> {
        let folder = self.large_blobs_folder();
        fs::create_dir_all(&folder)?;
        let mut copy = tempfile::NamedTempFile::new_in(&folder)?;
        let size = io::copy(&mut source.take(size), copy.as_file_mut())?;
        copy.rewind()?;
        let hash = blake3::Hasher::new().update_reader(copy.as_file())?.finalize().into();
        let path = self.large_blob_path(&hash);
        if !path.exists() {
            copy.as_file().sync_all()?;
            copy.persist(path)?;
            File::open(folder)?.sync_all()?;
        }
        Ok((hash, size))
    }

    /// Stores a small content that no file holds, and returns the state of a file with it.
    pub(super) fn store_bytes(&self, content: &[u8]) -> Result<State, Error> {
        let hash = *blake3::hash(content).as_bytes();
        self.connection.prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)")?.execute((
            hash.as_slice(),
            content.len() as i64,
            content,
        ))?;
        Ok(State::File { hash, size: content.len() as u64, mode: 0o644 })
    }

    pub(super) fn large_blobs_folder(&self) -> PathBuf {
        self.folder.join("large")
    }

    pub(super) fn large_blob_path(&self, hash: &Hash) -> PathBuf {
        self.large_blobs_folder().join(blake3::Hash::from_bytes(*hash).to_hex().as_str())
    }

    fn open_content(&self, hash: &Hash) -> Result<Box<dyn Read>, Error> {
        let mut select = self.connection.prepare_cached("SELECT content FROM blobs WHERE hash = ?")?;
        match select.query_row([hash.as_slice()], |row| row.get::<_, Option<Vec<u8>>>(0)).optional()? {
            Some(Some(content)) => Ok(Box::new(Cursor::new(content))),
            Some(None) => {
                let path = self.large_blob_path(hash);
                Ok(Box::new(File::open(&path).at(&path)?))
            }
            None => {
                let mut found = self.related.iter().map(|journal| journal.open_content(hash));
                found.find(|opened| !matches!(opened, Err(Error::Tampered))).unwrap_or(Err(Error::Tampered))
            }
        }
    }

    /// Writes a recorded content to `target`. It fails at the end if the content is not what was recorded.
    pub fn copy_content(&self, hash: &Hash, mut target: impl Write) -> Result<(), Error> {
        let mut source = self.open_content(hash)?;
        let mut hasher = blake3::Hasher::new();
        let mut buffer = vec![0; COPY_BUFFER_BYTES];
        while let count @ 1.. = source.read(&mut buffer).at(&self.folder)? {
            hasher.update(&buffer[..count]);
            target.write_all(&buffer[..count]).at(&self.workspace)?;
        }
        if hasher.finalize() == *hash { Ok(()) } else { Err(Error::Tampered) }
    }

    /// A recorded file's content, or `None` for any other state.
    pub fn content(&self, state: Option<&State>) -> Result<Option<Vec<u8>>, Error> {
        let Some(State::File { hash, .. }) = state else { return Ok(None) };
        let mut content = Vec::new();
        self.copy_content(hash, &mut content)?;
        Ok(Some(content))
    }
}
