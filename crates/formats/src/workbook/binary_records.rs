//! Follows the records of xls and xlsb files, to tell a workbook that calamine cannot read from a damaged one.
//!
//! Each record has a type and a length, as [MS-XLS] 2.1.4 and [MS-XLSB] 2.1.4 describe.

use std::io::{Cursor, Read};

use crate::DocumentError;
use crate::document::package::Package;

/// The types of the record that begins a workbook or a sheet, in Excel 2, 3, 4, and 5 or later.
const XLS_BEGIN: [u16; 4] = [0x0009, 0x0209, 0x0409, 0x0809];
const XLS_END: u16 = 0x000A;
const XLS_PASSWORD: u16 = 0x002F;
const XLS_SHEET_NAME: u16 = 0x0085;

/// Whether the file is the records alone, with no container, as Excel 4 and earlier saved them.
pub(super) fn is_bare_xls(bytes: &[u8]) -> bool {
    next_xls_record(bytes)
        .is_some_and(|(kind, rest)| XLS_BEGIN.contains(&kind) && bytes.len() - rest.len() <= 24)
}

/// The records in the container of an xls file.
pub(super) fn xls_stream(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut file = cfb::CompoundFile::open(Cursor::new(bytes)).ok()?;
    let name = ["Workbook", "Book"].into_iter().find(|name| file.is_stream(name))?;
    let mut stream = Vec::new();
    file.open_stream(name).ok()?.read_to_end(&mut stream).ok()?;
    Some(stream)
}

/// Whether the workbook and every sheet that it names begin and end. Fails if it has a password.
pub(super) fn is_whole_xls(mut stream: &[u8]) -> Result<bool, DocumentError> {
    let mut depth = 0;
    let mut named = 0;
    let mut ended = 0;
    while let Some((kind, rest)) = next_xls_record(stream) {
        match kind {
            _ if XLS_BEGIN.contains(&kind) => depth += 1,
            // Padding follows the last sheet.
            _ if depth == 0 => break,
            XLS_PASSWORD => return Err(DocumentError::Encrypted),
            XLS_SHEET_NAME => named += 1,
            XLS_END => {
                depth -= 1;
                ended += 1;
            }
            _ => {}
        }
        stream = rest;
    }
    Ok(depth == 0 && ended > named)
}

/// The type of the first record, and what follows the record.
fn next_xls_record(stream: &[u8]) -> Option<(u16, &[u8])> {
    let (kind, rest) = stream.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    Some((u16::from_le_bytes(*kind), rest.get(u16::from_le_bytes(*length).into()..)?))
}

/// Whether the workbook's part and each of its sheets consist of whole records.
pub(super) fn is_whole_xlsb(package: &mut Package) -> Result<bool, DocumentError> {
    let main = package.main_part.clone();
    let links = package.relationships(&main)?;
    let sheets = links.into_iter().filter(|link| link.kind == "worksheet").map(|link| link.target);
    let parts: Vec<_> = sheets.chain([main]).collect();
    for part in &parts {
        let bytes = package.bytes(part)?;
        let rests = std::iter::successors(Some(&bytes[..]), |rest| skip_xlsb_record(rest));
        if !rests.skip(1).last().is_some_and(<[u8]>::is_empty) {
            return Ok(false);
        }
    }
    Ok(parts.len() > 1)
}

fn skip_xlsb_record(part: &[u8]) -> Option<&[u8]> {
    let (_, rest) = split_number(part, 2)?;
    let (length, rest) = split_number(rest, 4)?;
    rest.get(length..)
}

/// Splits off a number that has seven bits in each byte. The eighth says that another byte follows.
fn split_number(bytes: &[u8], max_bytes: usize) -> Option<(usize, &[u8])> {
    let last = bytes.iter().take(max_bytes).position(|byte| byte & 0x80 == 0)?;
    let (digits, rest) = bytes.split_at(last + 1);
    Some((digits.iter().rev().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7F)), rest))
}
