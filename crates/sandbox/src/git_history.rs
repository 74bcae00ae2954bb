//! Reads from a repository the committed and staged versions of some of its files.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::HostGit;

/// Lists each change to a file with its modes and blob ids, whatever the person's settings are.
pub(crate) const RAW_LOG: &str = "-c log.follow=false log --full-history --root --diff-merges=first-parent \
     --no-patch --raw --no-renames --no-abbrev --no-color --no-notes --format=";
/// The most commits that are looked at, of those that change one of the files.
const MAX_COMMITS: &str = "--max-count=5000";
/// The most content that one call reads.
const MAX_CONTENT_BYTES: usize = 15 << 20;
/// More than the line that git prints before each blob.
const HEADER_BYTES: usize = 100;

/// One version of a file.
pub struct Version {
    /// The id of its blob.
    pub id: String,
    pub path: PathBuf,
}

impl HostGit {
    /// The top of the work tree.
    pub fn top(&self) -> &Path {
        &self.folder
    }

    /// A value that changes when a commit is made or fetched.
    pub fn history_state(&self) -> Option<Vec<u8>> {
        self.output(["show-ref", "--head", "--hash"])
    }

    /// The versions in the index of the files that match the pathspecs.
    pub fn staged_versions(&self, pathspecs: &[OsString]) -> Vec<Version> {
        let listing = self.listing("ls-files -z --stage", pathspecs);
        let version = |entry: &[u8]| {
            let (header, name) = entry.split_at(entry.iter().position(|&byte| byte == b'\t')?);
            Some(self.version(str::from_utf8(header).ok()?.split(' ').nth(1)?, &name[1..]))
        };
        listing.split(|&byte| byte == 0).filter_map(version).collect()
    }

    /// Their versions in every branch, tag, stash and reflog, the latest first.
    pub fn committed_versions(&self, pathspecs: &[OsString]) -> Vec<Version> {
        let log = format!("{RAW_LOG} {MAX_COMMITS} --all --reflog -z");
        let listing = self.listing(&log, pathspecs);
        let fields: Vec<_> = listing.split(|&byte| byte == 0).filter(|field| !field.is_empty()).collect();
        let mut versions = Vec::new();
        for [header, name] in fields.as_chunks().0 {
            // It holds the old and new mode, then the old and new id. An id of zeros means no file.
            let header = String::from_utf8_lossy(header);
            let ids = header.split(' ').skip(2).take(2).filter(|id| id.bytes().any(|digit| digit != b'0'));
            versions.extend(ids.map(|id| self.version(id, name)));
        }
        versions
    }

    /// The content of as many of these blobs as the limit allows, in order.
    pub fn blobs(&self, ids: &[&str]) -> Vec<Vec<u8>> {
        let sizes = self.output_with(["cat-file", "--batch-check"], ids.join("\n").as_bytes());
        let sizes = String::from_utf8_lossy(sizes.as_deref().unwrap_or_default()).into_owned();
        let mut bytes_left = MAX_CONTENT_BYTES;
        let mut seen = BTreeSet::new();
        let fitting = sizes.lines().filter(|line| seen.insert(*line)).filter_map(|line| {
            let (id, size) = line.split_once(" blob ")?;
            let size: usize = size.parse().ok()?;
            bytes_left = bytes_left.checked_sub(size.saturating_add(HEADER_BYTES))?;
            Some((id, line.len() + 1, size))
        });
        let fitting: Vec<_> = fitting.collect();
        let wanted: String = fitting.iter().flat_map(|(id, ..)| [*id, "\n"]).collect();
        let batch = self.output_with(["cat-file", "--batch"], wanted.as_bytes()).unwrap_or_default();
        let mut rest = &batch[..];
        let contents = fitting.iter().map_while(|&(_, header_length, size)| {
            let content = rest.get(header_length..header_length + size)?.to_vec();
            rest = rest.get(header_length + size + 1..)?;
            Some(content)
        });
        contents.collect()
    }

    fn listing(&self, words: &str, pathspecs: &[OsString]) -> Vec<u8> {
        let words = ["--no-literal-pathspecs"].into_iter().chain(words.split(' ')).chain(["--"]);
        self.output(words.map(OsStr::new).chain(pathspecs.iter().map(OsString::as_os_str)))
            .unwrap_or_default()
    }

    fn version(&self, id: &str, name: &[u8]) -> Version {
        Version { id: id.to_owned(), path: self.folder.join(OsStr::from_bytes(name)) }
    }
}
