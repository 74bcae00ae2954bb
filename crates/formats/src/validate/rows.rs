//! A table's rows as records: checked by `schema` and `uniqueBy`, or read as the items of a batch.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use bowline_core::Issue;
use jsonschema::error::ValidationErrorKind;
use serde_json::{Map, Value};

use super::delimited::Records;
use super::json::check_schema;
use super::table::{HEAD_ROWS, Row, Table, same_name, width};
use super::{Issues, Options, text_with_lf};
use crate::workbook::{Cell, Sheet, Workbook};
use crate::worker::{self, Job};
use crate::{DocumentError, Format, excerpt};

/// The most cells that [`table_rows`] returns, empty ones included.
const MAX_CELLS: usize = 5_000_000;

/// The names of a table's columns, and its rows' values in the same order.
pub type NamedRows = (Vec<String>, Vec<Vec<String>>);

/// Why a file's rows could not be read.
#[derive(Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{0}")]
pub struct TableError(String);

/// The rows of a workbook's first sheet that is shown and not empty, or else of delimited text. Blank rows, and a title
/// above the header, are left out.
pub fn table_rows(extension: &str, bytes: &[u8]) -> Result<NamedRows, TableError> {
    if let Some(format) = Format::from_extension(extension).filter(|format| format.is_workbook()) {
        return worker::run(Job::Rows(format), &[bytes], &|| false)
            .map_err(|error| TableError(error.to_string()))?;
    }
    let text = text_with_lf(bytes).map_err(|issue| TableError(issue.message))?;
    let records = Records::new(&text, if extension == "tsv" { '\t' } else { ',' });
    records.clone().try_for_each(|record| record.map(drop)).map_err(|issue| TableError(issue.message))?;
    named_rows(delimited_rows(records))
}

pub(crate) fn first_sheet_rows(
    format: Format,
    bytes: &[u8],
    calculates: bool,
) -> Result<Result<NamedRows, TableError>, DocumentError> {
    let mut workbook = Workbook::read(format, bytes)?;
    workbook.calculate_if(calculates);
    let is_filled = |sheet: &&Sheet| !sheet.is_hidden && !sheet.cells.iter().all(Cell::is_blank);
    let Some(sheet) = workbook.sheets.iter().find(is_filled) else { return Ok(Ok(NamedRows::default())) };
    Ok(named_rows(sheet_rows(&workbook, sheet)))
}

fn named_rows(rows: impl Iterator<Item = Row>) -> Result<NamedRows, TableError> {
    let Some((header, rows)) = split_at_header(rows, &[]) else { return Ok(NamedRows::default()) };
    let columns = width(&header);
    let spread = |row: Row| {
        let mut values = vec![String::new(); columns];
        for (column, text) in row.cells {
            let beyond = || {
                TableError(format!(
                    "row {} has more values than the header in row {} has names",
                    row.number, header.number
                ))
            };
            *values.get_mut(column).ok_or_else(beyond)? = text;
        }
        Ok(values)
    };
    let rows: Vec<_> = rows.take(MAX_CELLS / columns + 1).map(spread).collect::<Result<_, _>>()?;
    if rows.len() * columns > MAX_CELLS {
        return Err(TableError(format!("has more than {MAX_CELLS} cells")));
    }
    Ok((spread(header.clone())?, rows))
}

/// The records must have been parsed once without an error.
pub(super) fn delimited_rows(records: Records<'_>) -> impl Iterator<Item = Row> {
    let rows = records.flatten().filter(|record| !record.is_blank());
    rows.map(|record| {
        let cells = record.fields.into_iter().enumerate().filter(|(_, field)| !field.trim().is_empty());
        Row { number: record.line, cells: cells.collect() }
    })
}

pub(super) fn sheet_rows(workbook: &Workbook, sheet: &Sheet) -> impl Iterator<Item = Row> {
    let rows = sheet.rows().map(|row| {
        let cells = row.iter().filter(|cell| !cell.is_blank());
        let cells = cells.map(|cell| (cell.at.column as usize - 1, workbook.plain_text(cell)));
        Row {
            number: row[0].at.row as usize,
            cells: cells.filter(|(_, text)| !text.trim().is_empty()).collect(),
        }
    });
    rows.filter(|row| !row.cells.is_empty())
}

fn split_at_header(
    mut rows: impl Iterator<Item = Row>,
    wanted: &[String],
) -> Option<(Row, impl Iterator<Item = Row>)> {
    let first: Vec<Row> = rows.by_ref().take(HEAD_ROWS + 1).collect();
    let mut table = Table::default();
    first.iter().cloned().for_each(|row| table.push(row));
    let index = table.header(&Options { columns: wanted.to_vec(), ..Options::default() });
    let mut rest = first.into_iter().skip(index).chain(rows);
    Some((rest.next()?, rest))
}

/// How many of the names that `schema` and `uniqueBy` use are in the table's header.
pub(super) fn count_known_names(rows: impl Iterator<Item = Row>, options: &Options) -> usize {
    let names = options.row_names();
    let header = split_at_header(rows, &names).map(|(header, _)| header).unwrap_or_default();
    header.cells.iter().filter(|(_, heading)| names.iter().any(|name| same_name(name, heading))).count()
}

/// Checks each row as a JSON object, in which an empty cell has no field. `place` comes before a row's number in messages.
pub(super) fn check(
    rows: impl Iterator<Item = Row>,
    place: &str,
    has_decimal_commas: bool,
    options: &Options,
    issues: &mut Issues,
) {
    if options.schema.is_none() && options.unique_by.is_empty() {
        return;
    }
    let names = options.row_names();
    let Some((header, rows)) = split_at_header(rows, &names) else { return };
    let known_as = |heading: &String| {
        names.iter().find(|name| same_name(name, heading)).map_or(heading.trim(), String::as_str).to_owned()
    };
    let fields: HashMap<usize, String> =
        header.cells.iter().map(|(column, heading)| (*column, known_as(heading))).collect();
    if let Some(name) =
        options.unique_by.iter().find(|name| !fields.values().any(|field| same_name(field, name)))
    {
        return issues.push(Issue::error(
            "missing_column",
            format!("the table has no column {name:?}, which uniqueBy names"),
        ));
    }
    let mut keys = Keys::default();
    for row in rows {
        let texts = row
            .cells
            .iter()
            .filter_map(|(column, text)| Some((fields.get(column)?.clone(), text.trim().into())));
        let texts: Map<String, Value> = texts.collect();
        let place = format!("{place} {}", row.number);
        check_schema(
            &typed(&texts, has_decimal_commas, options),
            &format!("{place}, "),
            None,
            options,
            issues,
        );
        keys.check(&Value::Object(texts), place, options, issues);
    }
}

/// A cell is a number or a truth value if it reads as one, unless the schema wants text there.
fn typed(texts: &Map<String, Value>, has_decimal_commas: bool, options: &Options) -> Value {
    let reading = |text: &str| match text.to_lowercase().as_str() {
        "true" => Some(Value::Bool(true)),
        "false" => Some(Value::Bool(false)),
        _ if has_decimal_commas && !text.contains('.') => {
            text.replacen(',', ".", 1).parse().ok().map(Value::Number)
        }
        _ => text.parse().ok().map(Value::Number),
    };
    let field = |(name, text): (&String, &Value)| {
        (name.clone(), text.as_str().and_then(reading).unwrap_or_else(|| text.clone()))
    };
    let mut row = Value::Object(texts.iter().map(field).collect());
    let wants_other_type = |kind: &ValidationErrorKind| {
        use ValidationErrorKind::{AnyOf, Constant, Enum, OneOfNotValid, Type};
        matches!(kind, Type { .. } | Enum { .. } | Constant { .. } | AnyOf { .. } | OneOfNotValid { .. })
    };
    let errors = options.schema.iter().flat_map(|schema| schema.iter_errors(&row));
    let paths: Vec<String> = errors
        .filter(|error| wants_other_type(error.kind()))
        .map(|error| error.instance_path().to_string())
        .collect();
    let texts = Value::Object(texts.clone());
    for path in paths.iter().filter(|path| !path.is_empty()) {
        if let (Some(value), Some(text)) = (row.pointer_mut(path), texts.pointer(path)) {
            value.clone_from(text);
        }
    }
    row
}

/// The place of the first row that had each combination of the values that `uniqueBy` names.
#[derive(Default)]
pub(super) struct Keys(HashMap<Vec<String>, String>);

impl Keys {
    pub fn check(&mut self, row: &Value, place: String, options: &Options, issues: &mut Issues) {
        if options.unique_by.is_empty() {
            return;
        }
        let value_of = |name: &String| {
            let mut fields = row.as_object().into_iter().flatten();
            match fields.find(|(field, _)| same_name(field, name)).map(|(_, value)| value) {
                None | Some(Value::Null) => String::new(),
                Some(Value::String(text)) => text.trim().to_owned(),
                Some(other) => other.to_string(),
            }
        };
        let names = options.unique_by.join(" and ");
        match self.0.entry(options.unique_by.iter().map(value_of).collect()) {
            Entry::Vacant(free) => drop(free.insert(place)),
            Entry::Occupied(first) => {
                let values = excerpt(&first.key().join(", "), 80);
                issues.push(Issue::error(
                    "duplicate_row",
                    format!("{place} has the same {names} as {}: {values:?}", first.get()),
                ));
            }
        }
    }
}
