//! Makes one table of a batch's results, with a row for each item and a column for each field of its JSON.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Workbook, XlsxError};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::results::ItemResult;
use crate::Error;

const MAX_NOTED_TABLES: usize = 32;
const OWN_COLUMNS: [&str; 4] = ["input", "outcome", "cost", "reason"];
const MAX_JSON_BYTES: u64 = 4 << 20;
/// These are Excel's limits.
const MAX_COLUMNS: usize = 16_384;
const MAX_CELL_CHARACTERS: usize = 32_767;
/// A spreadsheet would round a whole number from here on.
const INEXACT_FROM: u64 = 1_000_000_000_000_000;

pub struct Target {
    pub path: PathBuf,
    kind: Kind,
}

enum Kind {
    Delimited(u8),
    Workbook,
    JsonLines,
}

type Row = Map<String, Value>;

/// Whether the file is a table that a batch has merged.
pub fn is_table(path: &Path) -> bool {
    let names = super::sources::header(path).unwrap_or_default();
    OWN_COLUMNS.iter().all(|own| names.iter().any(|name| name == own))
}

impl Target {
    pub fn new(path: &Path) -> Result<Self, Error> {
        let kind = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "csv" => Kind::Delimited(b','),
            "tsv" => Kind::Delimited(b'\t'),
            "xlsx" => Kind::Workbook,
            "jsonl" | "ndjson" => Kind::JsonLines,
            _ => return Err(Error::file(path, "must end in .csv, .tsv, .xlsx or .jsonl")),
        };
        Ok(Self { path: path.to_owned(), kind })
    }

    /// Copies the table that is there, if someone has edited it since the last run. `folder` is the batch's own, in which
    /// the hash of the new table is noted.
    pub fn keep_edited_copy(&self, new: &[u8], folder: &Path) -> Result<(), Error> {
        let note = folder.join(format!(
            "merged-{}",
            &blake3::hash(self.path.as_os_str().as_encoded_bytes()).to_hex()[..16]
        ));
        // The latest hashes, and not only the last, because an undo brings an earlier table back.
        let noted = if note.exists() { std::fs::read(&note)? } else { Vec::new() };
        if self.path.is_file() {
            let old = std::fs::read(&self.path).map_err(|error| Error::file(&self.path, error))?;
            let hash = blake3::hash(&old);
            if !old.is_empty()
                && old != new
                && !noted.chunks(blake3::OUT_LEN).any(|noted| noted == hash.as_bytes())
            {
                let copy = self.path.with_added_extension(format!("{}.bak", &hash.to_hex()[..8]));
                std::fs::copy(&self.path, &copy).map_err(|error| Error::file(&copy, error))?;
                crate::output::warn(&format!(
                    "{} is not as the last run left it, so it is kept as {}",
                    self.path.display(),
                    copy.display()
                ));
            }
        }
        let earlier = &noted[..noted.len().min(MAX_NOTED_TABLES * blake3::OUT_LEN)];
        Ok(std::fs::write(note, [blake3::hash(new).as_bytes(), earlier].concat())?)
    }

    /// The bytes of the table. It blocks.
    pub fn table(&self, results: &[ItemResult], workspace: &Path) -> Result<Vec<u8>, Error> {
        let rows = results.iter().map(|result| row(result, workspace));
        let failed =
            |error: &dyn std::fmt::Display| Error::other(format!("{}: {error}", self.path.display()));
        if let Kind::JsonLines = self.kind {
            return Ok(rows.map(|row| format!("{}\n", Value::Object(row))).collect::<String>().into_bytes());
        }
        let rows: Vec<Row> = rows.map(flattened).collect();
        let names: Row = rows.iter().flat_map(Map::keys).map(|name| (name.clone(), Value::Null)).collect();
        let columns: Vec<&String> = names.keys().collect();
        if columns.len() > MAX_COLUMNS {
            return Err(failed(&format!(
                "the items have more than {MAX_COLUMNS} different fields; merge them as JSONL"
            )));
        }
        match self.kind {
            Kind::Delimited(separator) => {
                delimited(&columns, &rows, separator).map_err(|error| failed(&error))
            }
            _ => workbook(&columns, &rows).map_err(|error| failed(&error)),
        }
    }
}

/// The fields are those of the item's answer, and of its JSON outputs as they are now.
fn row(result: &ItemResult, workspace: &Path) -> Row {
    let own =
        [json!(result.input), json!(result.outcome_word()), json!(result.cost_usd), json!(result.reason)];
    let mut row: Row = OWN_COLUMNS.map(str::to_owned).into_iter().zip(own).collect();
    let files = result
        .outputs
        .iter()
        .filter(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")));
    let documents =
        result.output.clone().into_iter().chain(files.map(|path| read_json(&workspace.join(path))));
    for document in documents.filter(|_| result.has_passed()) {
        let fields = if let Value::Object(fields) = document {
            fields
        } else {
            Row::from_iter([("value".to_owned(), document)])
        };
        fields.into_iter().for_each(|(name, value)| insert_as_new(&mut row, name, value));
    }
    row
}

/// A file that cannot be merged gives a field that says why.
fn read_json(path: &Path) -> Value {
    let read = || -> Result<Value, Box<dyn std::error::Error>> {
        if path.metadata()?.len() > MAX_JSON_BYTES {
            return Err(format!("it is larger than {MAX_JSON_BYTES} bytes").into());
        }
        let text = bowline_formats::text_of(&std::fs::read(path)?).unwrap_or_default();
        let mut value = serde_json::from_str(&text)?;
        keep_digits(&mut value, text.trim())?;
        Ok(value)
    };
    read().unwrap_or_else(|error| json!({"not merged": error.to_string()}))
}

/// Makes text of the whole numbers that have been rounded, because they do not fit in 64 bits. `written` is the JSON
/// that `value` was read from.
fn keep_digits(value: &mut Value, written: &str) -> serde_json::Result<()> {
    match value {
        Value::Number(number) if number.is_f64() && !written.contains(['.', 'e', 'E']) && written != "-0" => {
            *value = written.into();
        }
        Value::Array(items) => {
            for (item, written) in items.iter_mut().zip(serde_json::from_str::<Vec<&RawValue>>(written)?) {
                keep_digits(item, written.get())?;
            }
        }
        Value::Object(fields) => {
            for (name, written) in serde_json::from_str::<HashMap<String, &RawValue>>(written)? {
                fields.get_mut(&name).map(|field| keep_digits(field, written.get())).transpose()?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// A field never replaces another of its name.
fn insert_as_new(row: &mut Row, mut name: String, value: Value) {
    while row.contains_key(&name) {
        name.insert_str(0, "json.");
    }
    row.insert(name, value);
}

/// Gives each field of a nested object a column of its own, such as `fee.amount`.
fn flattened(row: Row) -> Row {
    let mut flat = Row::new();
    for (name, value) in row {
        match value {
            Value::Object(inner) => flattened(inner)
                .into_iter()
                .for_each(|(inner, value)| insert_as_new(&mut flat, format!("{name}.{inner}"), value)),
            value => insert_as_new(&mut flat, name, value),
        }
    }
    flat
}

fn delimited(columns: &[&String], rows: &[Row], separator: u8) -> csv::Result<Vec<u8>> {
    // A spreadsheet would run a text that starts like a formula. An apostrophe makes it text.
    let as_text = |text: &str| {
        let is_formula =
            text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
        format!("{}{text}", if is_formula { "'" } else { "" })
    };
    let mut bytes = Vec::new();
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(&mut bytes);
    writer.write_record(columns.iter().map(|name| as_text(name)))?;
    for row in rows {
        writer.write_record(columns.iter().map(|name| match row.get(*name) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => as_text(text),
            Some(other) => other.to_string(),
        }))?;
    }
    writer.flush()?;
    drop(writer);
    Ok(bytes)
}

fn workbook(columns: &[&String], rows: &[Row]) -> Result<Vec<u8>, XlsxError> {
    let fitted = |text: &str| match text.char_indices().nth(MAX_CELL_CHARACTERS - 1) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    };
    let mut workbook = Workbook::new();
    // With a fixed date the same results give the same bytes, so a run that changes nothing writes nothing.
    workbook
        .set_properties(&DocProperties::new().set_creation_datetime(&ExcelDateTime::from_ymd(2000, 1, 1)?));
    let sheet = workbook.add_worksheet().set_name("Results")?.set_freeze_panes(1, 0)?;
    let bold = Format::new().set_bold();
    for (column, name) in (0..).zip(columns) {
        sheet.write_string_with_format(0, column, fitted(name), &bold)?;
        for (number, row) in (1..).zip(rows) {
            match row.get(*name) {
                None | Some(Value::Null) => continue,
                Some(Value::Bool(flag)) => sheet.write_boolean(number, column, *flag)?,
                Some(Value::Number(value))
                    if let Some(exact) = value
                        .as_f64()
                        .filter(|float| value.is_f64() || float.abs() < INEXACT_FROM as f64) =>
                {
                    sheet.write_number(number, column, exact)?
                }
                Some(Value::String(text)) => sheet.write_string(number, column, fitted(text))?,
                Some(other) => sheet.write_string(number, column, fitted(&other.to_string()))?,
            };
        }
    }
    sheet.autofit();
    workbook.save_to_buffer()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_whole_number_keeps_its_digits() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, r#"{"sim": {"ids": [89014103211118510720, 7]}, "rate": 1e30}"#).unwrap();
        assert_eq!(
            read_json(file.path()),
            json!({"sim": {"ids": ["89014103211118510720", 7]}, "rate": 1e30})
        );
    }
}
