//! An old file that the parser cannot read passes if its structure is sound, and the verdict says so.

use std::io::{Cursor, Write};

use serde_json::json;

use crate::samples::xlsb;
use crate::{assert_has, fails, issues, listed};

const END: (u16, &[u8]) = (0x000A, &[]);
const BEGIN_EXCEL_5: (u16, &[u8]) = (0x0809, &[0, 5, 5, 0, 0, 0, 0, 0]);
/// Central European for the Macintosh, which calamine lacks.
const CODE_PAGE: (u16, &[u8]) = (0x0042, &10029u16.to_le_bytes());

fn records(list: &[(u16, &[u8])]) -> Vec<u8> {
    let record = |(kind, data): &(u16, &[u8])| {
        [&kind.to_le_bytes(), &(data.len() as u16).to_le_bytes(), *data].concat()
    };
    list.iter().flat_map(record).collect()
}

fn xls(list: &[(u16, &[u8])]) -> Vec<u8> {
    let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
    file.create_stream("Book").unwrap().write_all(&records(list)).unwrap();
    file.into_inner().into_inner()
}

#[tokio::test]
async fn a_sound_file_passes_with_a_warning() {
    for (path, bytes) in [
        ("a.xls", records(&[(0x0409, &[0, 0, 16, 0, 0, 0]), END])),
        ("a.xls", xls(&[BEGIN_EXCEL_5, CODE_PAGE, END])),
        ("a.xlsb", xlsb("\x01\x02ab\x02\0")),
        ("a.doc", [&b"\xDB\xA5\x2D\0"[..], &[0; 400]].concat()),
    ] {
        let found = issues(path, &bytes, json!({}), &[]).await;
        assert_eq!(listed(&found), "", "{path}");
        assert_eq!(found[0].code, "not_checked");
        if path != "a.doc" {
            assert_has(&listed(&issues(path, &bytes, json!({"minRows": 1}), &[]).await), "cannot be read");
        }
    }
}

#[tokio::test]
async fn a_file_that_breaks_off_or_has_a_password_fails() {
    let sheet_name: (u16, &[u8]) = (0x0085, &[0, 0, 0, 0, 0, 0, 1, b'S']);
    for (path, bytes, code) in [
        ("a.xls", records(&[(0x0409, &[0, 0, 16, 0, 0, 0]), CODE_PAGE]), "damaged"),
        ("a.xls", xls(&[BEGIN_EXCEL_5, CODE_PAGE]), "damaged"),
        ("a.xls", xls(&[BEGIN_EXCEL_5, CODE_PAGE, sheet_name, END]), "damaged"),
        ("a.xls", xls(&[BEGIN_EXCEL_5, (0x002F, &[0; 6]), END]), "encrypted"),
        ("a.xlsb", xlsb("\x01\x09ab"), "damaged"),
    ] {
        fails(path, bytes, json!({}), code, "").await;
    }
}
