//! Validates CSV and TSV files, accepting the variations that spreadsheets save.

use bowline_core::Issue;
use serde::de::IgnoredAny;

use super::delimited::{Record, Records};
use super::issues::Fault;
use super::lost_rows::Rows;
use super::rows::delimited_rows;
use super::table::{Row, Table, missing_columns, width};
use super::{Delivery, Issues, Options, lost_rows, no_content, text_with_lf};
use crate::excerpt;

/// A header with a single cell of more words than this is treated as a sentence.
const MAX_HEADING_WORDS: usize = 5;

pub(super) fn check(file: &Delivery, options: &Options, issues: &mut Issues) -> Result<(), Issue> {
    let is_tsv = file.extension == "tsv";
    let found = faults(file.bytes, is_tsv, options, issues)?;
    issues.add_new(found, || faults(file.original?, is_tsv, options, &mut Issues::default()).ok());
    // Counting lines first spares most edits the comparison.
    let lines = |bytes| text_with_lf(bytes).map_or(0, |text| text.lines().count().saturating_sub(1));
    if let Some(original) = file.original.filter(|it| lines(file.bytes) < lines(it))
        && let [Some(old), Some(new)] = [original, file.bytes].map(|bytes| rows(bytes, is_tsv, options))
    {
        issues.extend(lost_rows::find("the file", &old, &new));
    }
    Ok(())
}

fn rows(bytes: &[u8], is_tsv: bool, options: &Options) -> Option<Rows> {
    let text = text_with_lf(bytes).ok()?;
    let records = Records::new(&text, if is_tsv { '\t' } else { ',' });
    let table = table(records.clone()).ok()?;
    let header = table.head.get(table.header(options))?;
    let mut records = records.flatten().skip_while(|record| record.line < header.number);
    let mut rows = Rows::new(records.next()?.fields);
    records.for_each(|record| rows.push(record.fields.into_iter().enumerate()));
    Some(rows)
}

fn table(records: Records) -> Result<Table, Issue> {
    let mut table = Table::default();
    for record in records {
        let Record { line, fields } = record?;
        let cells: Vec<_> =
            fields.into_iter().enumerate().filter(|(_, field)| !field.trim().is_empty()).collect();
        if !cells.is_empty() {
            table.push(Row { number: line, cells });
        }
    }
    Ok(table)
}

/// Adds the unmet options to `issues`, and returns the faults that the file may have had before the turn.
fn faults(bytes: &[u8], is_tsv: bool, options: &Options, issues: &mut Issues) -> Result<Vec<Fault>, Issue> {
    let text = text_with_lf(bytes)?;
    if let Some(kind) = other_format(&text) {
        return Err(not_a_table(kind));
    }
    let records = Records::new(&text, if is_tsv { '\t' } else { ',' });
    let table = table(records.clone())?;
    let header = table.head.get(table.header(options)).ok_or_else(|| no_content("rows"))?;
    let is_named = !options.columns.is_empty() && missing_columns(header, options).is_empty();
    if !is_named && is_prose(header, &table) {
        let start = excerpt(text.trim_start().lines().next().unwrap_or_default(), 60);
        return Err(not_a_table(&format!("prose ({start:?})")));
    }
    issues.extend(table.unmet_requirements("the file", options));
    super::rows::check(delimited_rows(records.clone()), "line", records.separator != ',', options, issues);
    let mut faults = ragged_rows(records, header);
    if table.has_only_headings(options, false) && options.min_rows.is_none() {
        faults.push(Fault::no_rows("the file"));
    }
    Ok(faults)
}

fn not_a_table(kind: &str) -> Issue {
    Issue::error(
        "wrong_format",
        format!("the file is {kind}, not a table; write only a header row and data rows"),
    )
}

/// Names the format of text that is clearly not delimited, such as JSON or Markdown.
fn other_format(text: &str) -> Option<&'static str> {
    let text = text.trim();
    let is_rule =
        |line: &str| line.contains("--") && line.contains('|') && line.chars().all(|it| "|-: ".contains(it));
    let is_json = |text| serde_json::from_str::<IgnoredAny>(text).is_ok();
    if text.starts_with("%PDF-") {
        Some("a PDF")
    } else if text.starts_with('<') && text.ends_with('>') && text.contains("</") {
        Some("HTML or XML")
    } else if text.starts_with("```") || text.lines().take(5).any(is_rule) {
        Some("Markdown")
    } else if text.starts_with(['{', '[']) && (is_json(text) || text.lines().all(is_json)) {
        Some("JSON")
    } else {
        None
    }
}

/// Whether the file is prose. Any text parses as a table of one column, so this judges whether the header
/// looks like a header.
fn is_prose(header: &Row, table: &Table) -> bool {
    let words = |cell: &str| cell.split_whitespace().count();
    let ends_sentence = |cell: &str| cell.trim_end().ends_with(['.', '!', ':']);
    match header.cells.as_slice() {
        [(_, only)] => {
            table.rows == 1
                || words(only) > MAX_HEADING_WORDS
                || words(only) > 2 && ends_sentence(only)
                || only.starts_with("# ")
        }
        // Prose can split at its commas too, but then a space follows each comma.
        [_, rest @ ..] => {
            let count: usize = header.cells.iter().map(|(_, cell)| words(cell)).sum();
            rest.iter().all(|(_, cell)| cell.starts_with(' '))
                && rest.last().is_some_and(|(_, cell)| {
                    ends_sentence(cell) && count > header.cells.len() + 1
                        || count > header.cells.len() * if table.rows == 1 { 2 } else { 4 }
                })
        }
        [] => false,
    }
}

/// Reports rows with more or fewer fields than the header. Empty fields at the end of a row or of the header
/// do not count, because spreadsheets pad with them.
fn ragged_rows(records: Records, header: &Row) -> Vec<Fault> {
    let mut faults = Vec::new();
    let separator = records.separator;
    // `faults` has already parsed these records, so there is no error for `flatten` to hide.
    let mut rows = records.flatten().filter(|record| record.line >= header.number && !record.is_blank());
    let min_fields = width(header);
    let max_fields = rows.next().map_or(0, |header| header.fields.len());
    for Record { line, fields } in rows {
        if fields.len() < min_fields || fields.iter().skip(max_fields).any(|field| !field.trim().is_empty()) {
            let message = format!(
                "line {line} has {} fields, but the header on line {} has {max_fields}; give every row the same \
                 fields, and quote values that contain {separator:?}",
                fields.len(),
                header.number,
            );
            faults.push(Fault::new("ragged_row", fields.join("\t"), message));
        }
    }
    faults
}
