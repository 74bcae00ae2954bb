//! Checks images, databases and the Office formats of 1997.

use std::io::{Cursor, Read};

use image::{ImageError, ImageFormat, ImageReader, Limits};
use memchr::memmem;
use parquet::file::metadata::ParquetMetaDataReader;
use rusqlite::{Connection, OpenFlags};

use super::{damaged, require_signature, wrong_format};
use crate::DocumentError;
use crate::document::COMPOUND_FILE_SIGNATURE;

const MAX_DECODED_BYTES: u64 = 1 << 30;
const SQLITE_SIGNATURE: &[u8] = b"SQLite format 3\0";

pub(super) fn image(bytes: &[u8], format: ImageFormat) -> Result<(), DocumentError> {
    if image::guess_format(bytes).ok() != Some(format) {
        return Err(wrong_format(bytes));
    }
    // The decoders accept a file whose end is missing. A JPEG's thumbnail has an end marker of its own.
    let last_scan = memmem::rfind(bytes, b"\xFF\xDA\x00").unwrap_or(0);
    let is_whole = match format {
        ImageFormat::Png => memmem::rfind(bytes, b"IEND\xAE\x42\x60\x82").is_some(),
        ImageFormat::Jpeg => memmem::find(&bytes[last_scan..], b"\xFF\xD9").is_some(),
        _ => true,
    };
    if !is_whole {
        return Err(damaged("it is truncated"));
    }
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    reader.limits(limits);
    match reader.decode() {
        // A variant of the format that the decoder lacks is not a fault.
        Ok(_) | Err(ImageError::Unsupported(_)) => Ok(()),
        Err(ImageError::Limits(_)) => {
            Err(DocumentError::TooLarge(format!("its pixels take over {} GiB", MAX_DECODED_BYTES >> 30)))
        }
        Err(error) => Err(damaged(error)),
    }
}

/// Parses the schema and the index of the columns. Their compressed values are not decoded.
pub(super) fn parquet(bytes: &[u8]) -> Result<(), DocumentError> {
    require_signature(bytes, 0, &[b"PAR1"])?;
    let file = bytes::Bytes::copy_from_slice(bytes);
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&file).map_err(damaged)?;
    let mut columns = metadata.row_groups().iter().flat_map(|group| group.columns());
    let is_cut = columns.any(|column| {
        let start = column.dictionary_page_offset().filter(|it| *it > 0).unwrap_or(column.data_page_offset());
        column.file_path().is_none() && start.saturating_add(column.compressed_size()) > bytes.len() as i64
    });
    if is_cut { Err(damaged("some of its columns' data is missing")) } else { Ok(()) }
}

pub(super) fn sqlite(bytes: &[u8]) -> Result<(), DocumentError> {
    require_signature(bytes, 0, &[SQLITE_SIGNATURE])?;
    let no_copy =
        |error| DocumentError::NotRead(format!("it could not be copied to a temporary folder: {error}"));
    let folder = tempfile::tempdir().map_err(no_copy)?;
    let copy = folder.path().join("copy.sqlite");
    std::fs::write(&copy, bytes).map_err(no_copy)?;
    let database = Connection::open_with_flags(&copy, OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(damaged)?;
    match database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)) {
        Ok(result) if result == "ok" => Ok(()),
        Ok(result) => Err(damaged(result)),
        // The schema may need a function or a collation that only the database's own program has.
        Err(error)
            if error.to_string().starts_with("no such ")
                || error.to_string().starts_with("unknown function") =>
        {
            Ok(())
        }
        Err(error) => Err(damaged(error)),
    }
}

/// Many programs call their files `.db`, so only SQLite's are parsed. None of them is text.
pub(super) fn database(bytes: &[u8]) -> Result<(), DocumentError> {
    match crate::decode_text(bytes) {
        Some(_) => Err(wrong_format(bytes)),
        None if bytes.starts_with(SQLITE_SIGNATURE) => sqlite(bytes),
        None => Ok(()),
    }
}

pub(super) fn word_document(bytes: &[u8]) -> Result<(), DocumentError> {
    /// Before version 6 there was no container. These are of Word 1 and 2 for Windows, Word for DOS, and Word for
    /// the Macintosh.
    const OLD_SIGNATURES: [&[u8]; 4] = [b"\x9B\xA5\x21\0", b"\xDB\xA5\x2D\0", b"\x31\xBE\0\0", b"\xFE\x37\0"];
    if OLD_SIGNATURES.iter().any(|signature| bytes.starts_with(signature)) {
        return Err(DocumentError::Unsupported("that of Word 5 or earlier".into()));
    }
    compound_file(bytes, "WordDocument")
}

/// Reads the container of a doc or ppt file, and its main `stream`.
pub(super) fn compound_file(bytes: &[u8], stream: &str) -> Result<(), DocumentError> {
    require_signature(bytes, 0, &[COMPOUND_FILE_SIGNATURE])?;
    let mut file = cfb::CompoundFile::open(Cursor::new(bytes)).map_err(damaged)?;
    if !file.is_stream(stream) {
        return Err(DocumentError::WrongFormat("another kind of Office file".into()));
    }
    file.open_stream(stream).and_then(|mut it| it.read_to_end(&mut Vec::new())).map_err(damaged)?;
    Ok(())
}
