//! Opens a file for Read and Grep: as decoded text, as an image, or as a description of binary data.

use std::fs::File;
use std::io::{self, BufRead, Cursor, Read};
use std::path::Path;

use bowline_formats::{DocumentText, Format, TextReader, describe, text_of};
use image::ImageFormat;
use rustix::fs::{Mode, OFlags};

use super::call::Call;
use super::disk;
use crate::images;

const SIGNATURE_BYTES: u64 = 512;
const MAX_PEEKED_BYTES: u64 = 1 << 20;

pub(super) enum Source<'a> {
    /// The text in UTF-8, with a remark if the file is not what its name says.
    Text(Box<dyn BufRead + 'a>, Option<String>),
    Document(Format, DocumentText),
    Image(Vec<u8>, ImageFormat),
    /// A description of the file's kind and size.
    Binary(String),
}

/// A file whose reads fail once the call is cancelled, which ends any loop that reads it.
struct Cancellable<'a>(File, &'a Call);

impl Read for Cancellable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check_cancelled().map_err(io::Error::other)?;
        self.0.read(buffer)
    }
}

/// The file as text, or `None` if it is binary. Documents are not unpacked.
pub(super) fn open_plain<'a>(call: &'a Call, path: &Path) -> io::Result<Option<impl BufRead + use<'a>>> {
    call.policy.learn_secrets_in(path);
    call.policy.learn_private_keys_in(path);
    TextReader::new(Cancellable(disk::open(path)?, call))
}

/// The text of a small plain file, or `None` for any other file, which must then be opened in the usual way. It skips
/// the checks of [`disk::open`], so the text may only decide whether to open the file, and is never shown.
pub(super) fn peek(call: &Call, path: &Path) -> Option<String> {
    if named_format(path).is_some() {
        return None;
    }
    call.policy.learn_secrets_in(path);
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    // Files in /proc give their size as 0.
    let metadata =
        file.metadata().ok().filter(|it| it.is_file() && (1..=MAX_PEEKED_BYTES).contains(&it.len()))?;
    let mut bytes = vec![0; metadata.len() as usize];
    file.read_exact(&mut bytes).ok()?;
    text_of(&bytes)
}

/// The kind of document that the path's extension names.
pub(super) fn named_format(path: &Path) -> Option<Format> {
    Format::from_extension(path.extension()?.to_str()?)
}

/// Opens a file of any kind. A document is converted to text, and of a PDF only `pages` if they are given.
pub(super) fn open<'a>(call: &'a Call, path: &Path, pages: Option<&[usize]>) -> io::Result<Source<'a>> {
    call.policy.learn_secrets_in(path);
    call.policy.learn_private_keys_in(path);
    let file = disk::open(path)?;
    let size = file.metadata()?.len();
    let mut rest = Cancellable(file, call);
    let mut head = Vec::new();
    rest.by_ref().take(SIGNATURE_BYTES).read_to_end(&mut head)?;
    let whole = Cursor::new(head.clone()).chain(rest);
    if let Some(format) = images::format(&head) {
        return Ok(Source::Image(disk::load(whole)?, format));
    }
    let named = named_format(path);
    let format = named.into_iter().chain([Format::Pdf]).find(|format| format.has_signature(&head));
    if let Some(format) = format {
        let document = format.read(&disk::load(whole)?, pages, &|| call.check_cancelled().is_err());
        return Ok(Source::Document(
            format,
            document.map_err(|error| io::Error::other(format!("it {error}")))?,
        ));
    }
    let remark =
        named.map(|format| format!("This is {}, not a real .{} file.", describe(&head), format.extension()));
    Ok(match TextReader::new(whole)? {
        Some(text) => Source::Text(Box::new(text), remark),
        None => {
            let kind = Some(describe(&head)).filter(|kind| !kind.ends_with("text")).unwrap_or("binary data");
            Source::Binary(format!("{kind}, {size} bytes"))
        }
    })
}
