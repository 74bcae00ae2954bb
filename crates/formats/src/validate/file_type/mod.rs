//! Checks that a file is what its extension says, for the formats that have no validator of their own.

mod archives;
mod binary;
mod markup;

use bowline_core::Issue;

use super::{Delivery, Issues, html, placeholders, read_issue, text_with_lf};
use crate::{DocumentError, describe};

/// How a format is checked.
#[derive(Clone, Copy)]
enum Check {
    Binary(fn(&[u8]) -> Result<(), DocumentError>),
    Text(fn(&str) -> Result<(), DocumentError>),
    /// There is no parser, so the file must only have one of these signatures at this offset.
    Signature(usize, &'static [&'static [u8]]),
    /// Source code is for checks to judge. It must only be text, and more than "TODO".
    Code,
}

fn check_for(extension: &str) -> Option<Check> {
    use Check::{Binary, Code, Signature, Text};
    use image::ImageFormat::{Bmp, Gif, Ico, Jpeg, Png, WebP};
    Some(match extension {
        "png" => Binary(|bytes| binary::image(bytes, Png)),
        "jpg" | "jpeg" => Binary(|bytes| binary::image(bytes, Jpeg)),
        "gif" => Binary(|bytes| binary::image(bytes, Gif)),
        "webp" => Binary(|bytes| binary::image(bytes, WebP)),
        "bmp" => Binary(|bytes| binary::image(bytes, Bmp)),
        "ico" => Binary(|bytes| binary::image(bytes, Ico)),
        "zip" | "jar" | "whl" | "epub" | "npz" => Binary(archives::zip),
        "tar" => Binary(archives::tar),
        "gz" => Binary(archives::gzip),
        "tgz" => Binary(archives::compressed_tar),
        "parquet" => Binary(binary::parquet),
        "sqlite" | "sqlite3" | "db3" => Binary(binary::sqlite),
        "db" => Binary(binary::database),
        "doc" => Binary(binary::word_document),
        "ppt" => Binary(|bytes| binary::compound_file(bytes, "PowerPoint Document")),
        "xml" | "xsd" | "xsl" | "xslt" | "rss" | "atom" | "kml" | "gpx" | "xhtml" => Text(markup::xml),
        "svg" => Text(markup::svg),
        "html" | "htm" => Text(html::check),
        "yaml" | "yml" => Text(markup::yaml),
        "toml" => Text(markup::toml),
        "ipynb" => Text(markup::notebook),
        "tif" | "tiff" => Signature(0, &[b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"]),
        "mp4" | "m4a" | "heic" | "avif" => Signature(4, &[b"ftyp"]),
        "mov" => Signature(4, &[b"ftyp", b"moov", b"wide", b"mdat", b"free"]),
        "mp3" => Signature(0, &[b"ID3", b"\xFF"]),
        "wav" | "avi" => Signature(0, &[b"RIFF", b"RF64"]),
        "mkv" | "webm" => Signature(0, &[b"\x1A\x45\xDF\xA3"]),
        "ogg" | "opus" => Signature(0, &[b"OggS"]),
        "flac" => Signature(0, &[b"fLaC", b"ID3"]),
        "7z" => Signature(0, &[b"7z\xBC\xAF"]),
        "rar" => Signature(0, &[b"Rar!"]),
        "xz" => Signature(0, &[b"\xFD7zXZ"]),
        "bz2" => Signature(0, &[b"BZh"]),
        "zst" => Signature(0, &[b"\x28\xB5\x2F\xFD"]),
        "rtf" => Signature(0, &[b"{\\rtf"]),
        "npy" => Signature(0, &[b"\x93NUMPY"]),
        "wasm" => Signature(0, &[b"\0asm"]),
        "py" | "js" | "rs" | "go" | "java" | "c" | "cpp" | "h" | "rb" | "sh" | "sql" | "css" | "tex"
        | "r" => Code,
        _ => return None,
    })
}

pub(super) fn is_known(extension: &str) -> bool {
    check_for(extension).is_some()
}

pub(super) fn check(file: &Delivery, issues: &mut Issues) -> Result<(), Issue> {
    let extension = if file.path.to_lowercase().ends_with(".tar.gz") { "tgz" } else { file.extension };
    let unreadable = |error| read_issue(extension, &error);
    let not_checked =
        |what: &str| Issue::warning("not_checked", format!("{what} of a .{extension} file is checked"));
    match check_for(extension) {
        Some(Check::Binary(check)) => match check(file.bytes) {
            Err(DocumentError::Unsupported(_)) => issues.push(not_checked("only the signature")),
            result => result.map_err(unreadable)?,
        },
        Some(Check::Text(check)) => {
            let text = text_with_lf(file.bytes)?;
            placeholders::refuse_stub(&text)?;
            check(&text).map_err(unreadable)?;
        }
        Some(Check::Signature(offset, signatures)) => {
            require_signature(file.bytes, offset, signatures).map_err(unreadable)?;
            issues.push(not_checked("only the signature"));
        }
        Some(Check::Code) => {
            placeholders::refuse_stub(&text_with_lf(file.bytes)?)?;
        }
        None => issues.push(not_checked("nothing")),
    }
    Ok(())
}

fn require_signature(bytes: &[u8], offset: usize, signatures: &[&[u8]]) -> Result<(), DocumentError> {
    let start = bytes.get(offset..).unwrap_or_default();
    if signatures.iter().any(|signature| start.starts_with(signature)) {
        Ok(())
    } else {
        Err(wrong_format(bytes))
    }
}

fn wrong_format(bytes: &[u8]) -> DocumentError {
    DocumentError::WrongFormat(describe(bytes).into())
}

fn damaged(cause: impl std::fmt::Display) -> DocumentError {
    DocumentError::Damaged(cause.to_string())
}
