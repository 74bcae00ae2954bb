//! Reads xls, xlsb and ods workbooks with calamine. Their stored values are shown, and not calculated again.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Cursor;

use calamine::{Data, Ods, Reader, SheetType, SheetVisible, Xls, XlsError, Xlsb};

use super::address::Position;
use super::{
    Cell, DefinedName, Formula, FormulaKind, Sheet, Style, Value, Workbook, binary_records, display,
};
use crate::document::COMPOUND_FILE_SIGNATURE;
use crate::document::package::Package;
use crate::{DocumentError, Format, describe};

/// calamine gives no number formats, only whether a number is a date or a duration.
const FORMATS: [&str; 3] = ["", "yyyy-mm-dd", "[h]:mm:ss"];

pub(super) fn read(format: Format, bytes: &[u8]) -> Result<Workbook, DocumentError> {
    if format == Format::Xls {
        return read_xls(bytes);
    }
    let mut package = Package::open(bytes, format)?;
    package.check_parts()?;
    if format == Format::Ods {
        return Ods::new(Cursor::new(bytes)).and_then(convert).map_err(damaged);
    }
    match Xlsb::new(Cursor::new(bytes)).and_then(convert) {
        Err(error) if binary_records::is_whole_xlsb(&mut package)? => Err(unsupported(error)),
        result => result.map_err(damaged),
    }
}

fn read_xls(bytes: &[u8]) -> Result<Workbook, DocumentError> {
    if binary_records::is_bare_xls(bytes) {
        let is_whole = binary_records::is_whole_xls(bytes)?;
        return Err(if is_whole {
            unsupported("that of Excel 4 or earlier")
        } else {
            damaged("it is truncated")
        });
    }
    if !bytes.starts_with(COMPOUND_FILE_SIGNATURE) {
        return Err(DocumentError::WrongFormat(describe(bytes).into()));
    }
    // calamine does not notice the oldest kind of password, so the records are followed first.
    let stream = binary_records::xls_stream(bytes);
    let is_whole = stream.map_or(Ok(false), |stream| binary_records::is_whole_xls(&stream))?;
    Xls::new(Cursor::new(bytes)).and_then(convert).map_err(|error| match error {
        XlsError::Password => DocumentError::Encrypted,
        _ if is_whole => unsupported(error),
        _ => damaged(error),
    })
}

fn unsupported(cause: impl Display) -> DocumentError {
    DocumentError::Unsupported(cause.to_string())
}

fn damaged(cause: impl Display) -> DocumentError {
    DocumentError::damaged("the workbook", cause)
}

fn convert<'a, R>(mut reader: R) -> Result<Workbook, R::Error>
where
    R: Reader<Cursor<&'a [u8]>>,
{
    let defined_name = |(name, formula): &(String, String)| DefinedName {
        name: name.clone(),
        formula: formula.clone(),
        sheet: None,
        is_internal: name.starts_with("_xl") || name.starts_with(char::is_control),
    };
    let mut workbook = Workbook {
        names: reader.defined_names().iter().map(defined_name).collect(),
        styles: FORMATS.map(|format| Style { format: format.into(), ..Style::default() }).into(),
        ..Workbook::default()
    };
    for entry in reader.sheets_metadata().to_vec() {
        let mut cells = BTreeMap::new();
        if entry.typ == SheetType::WorkSheet {
            let values = reader.worksheet_range(&entry.name)?;
            for (row, column, data) in values.used_cells() {
                let at = position(values.start(), row, column);
                let (value, style) = value_and_style(data);
                cells.insert(at, Cell { at, value, style, ..Cell::default() });
            }
            // calamine cannot print every formula. The values are worth showing without them.
            let formulas = reader.worksheet_formula(&entry.name).unwrap_or_default();
            for (row, column, text) in formulas.used_cells() {
                let at = position(formulas.start(), row, column);
                let text = text.trim_start_matches("of:").trim_start_matches('=').to_owned();
                let cell = cells.entry(at).or_insert_with(|| Cell { at, ..Cell::default() });
                cell.formula = Some(Box::new(Formula { text, kind: FormulaKind::Single }));
            }
        }
        workbook.sheets.push(Sheet {
            name: entry.name,
            is_hidden: entry.visible != SheetVisible::Visible,
            cells: cells.into_values().collect(),
            ..Sheet::default()
        });
    }
    Ok(workbook)
}

fn position(start: Option<(u32, u32)>, row: usize, column: usize) -> Position {
    let (first_row, first_column) = start.unwrap_or_default();
    Position { row: first_row + row as u32 + 1, column: first_column + column as u32 + 1 }
}

fn value_and_style(data: &Data) -> (Value, u32) {
    match data {
        Data::Empty => (Value::Empty, 0),
        Data::Int(number) => (Value::Number(*number as f64), 0),
        Data::Float(number) => (Value::Number(*number), 0),
        Data::Bool(value) => (Value::Boolean(*value), 0),
        Data::Error(error) => (Value::Error(error.to_string().into()), 0),
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => {
            (Value::Text(text.as_str().into()), 0)
        }
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            (Value::Number(time.as_f64()), 2)
        }
        Data::DateTime(time) => {
            // Going by the calendar date also converts a date that counts from 1904.
            let (year, month, day, ..) = time.to_ymd_hms_milli();
            let days = display::parse_date(&format!("{year:04}-{month:02}-{day:02}"), false);
            (Value::Number(days.map_or(time.as_f64(), |days| days + time.as_f64().fract())), 1)
        }
    }
}
