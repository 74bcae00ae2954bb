//! Validates JSON and JSON Lines files.

use std::collections::BTreeMap;

use bowline_core::Issue;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::lost_rows::{self, Rows};
use super::rows::Keys;
use super::{Delivery, Issues, Options, no_content, text_with_lf};
use crate::excerpt;

/// Only a schema that is about more than each item of an array needs the whole document in memory.
pub(super) fn check_document(file: &Delivery, options: &Options, issues: &mut Issues) -> Result<(), Issue> {
    let text = text_with_lf(file.bytes)?;
    parse::<Unkept>(&text, 1)?;
    let mut rows = None;
    if text.trim_start().starts_with('[') {
        let items: Vec<&RawValue> = parse(&text, 1)?;
        rows = Some(items.len());
        let mut keys = Keys::default();
        for (number, item) in (1..).zip(&items).filter(|_| !options.unique_by.is_empty()) {
            keys.check(&parse(item.get(), 1)?, format!("item {number}"), options, issues);
        }
        for (index, item) in items.iter().enumerate().filter(|_| options.checks_items_alone) {
            check_schema(&Value::Array(vec![parse(item.get(), 1)?]), "", Some(index), options, issues);
        }
    }
    if options.schema.is_some() && !(options.checks_items_alone && rows.is_some()) {
        check_schema(&parse(&text, 1)?, "", None, options, issues);
    }
    match rows {
        Some(rows) => issues.extend(options.too_few_rows("the array", rows)),
        None if options.min_rows.is_some() || !options.unique_by.is_empty() => {
            issues.push(Issue::error("not_an_array", "the top-level value must be an array of rows"));
        }
        None => {}
    }
    if let Some(Ok(original)) = file.original.map(text_with_lf) {
        let new = arrays(&text);
        for (place, old) in arrays(&original) {
            issues.extend(new.get(&place).and_then(|new| find_lost_records(&place, &old, new)));
        }
    }
    Ok(())
}

pub(super) fn check_lines(file: &Delivery, options: &Options, issues: &mut Issues) -> Result<(), Issue> {
    let text = text_with_lf(file.bytes)?;
    let mut rows = 0;
    let mut keys = Keys::default();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        rows += 1;
        match parse(line, number) {
            Ok(value) => {
                check_schema(&value, &format!("line {number}, "), None, options, issues);
                keys.check(&value, format!("line {number}"), options, issues);
            }
            Err(_) if rows == 1 && parse::<Unkept>(&text, 1).is_ok() => {
                let advice =
                    "the file is one JSON value over several lines; write one whole value on each line";
                return Err(Issue::error("invalid_json", advice));
            }
            Err(issue) => issues.push(issue),
        }
    }
    if rows == 0 {
        return Err(no_content("records"));
    }
    issues.extend(options.too_few_rows("the file", rows));
    if let Some(Ok(original)) = file.original.map(text_with_lf) {
        let [old, new] = [&original, &text]
            .map(|text| Vec::from_iter(text.lines().filter_map(|line| serde_json::from_str(line).ok())));
        issues.extend(find_lost_records("the file", &old, &new));
    }
    Ok(())
}

/// The items of the top-level array, or of each array in the top-level object, by its name for messages.
fn arrays(text: &str) -> BTreeMap<String, Vec<&RawValue>> {
    if let Ok(items) = serde_json::from_str(text) {
        return BTreeMap::from([("the array".into(), items)]);
    }
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
    let arrays = members.into_iter().filter_map(|(name, value)| {
        Some((format!("the array {name:?}"), serde_json::from_str(value.get()).ok()?))
    });
    arrays.collect()
}

/// Only objects and arrays are rows. A list of plain values is more often a setting than a table.
fn find_lost_records(place: &str, old: &[&RawValue], new: &[&RawValue]) -> Option<Issue> {
    let rows = |records: &[&RawValue]| {
        let mut rows = Rows::default();
        for record in records {
            let cells: Vec<_> = match serde_json::from_str(record.get()) {
                Ok(Value::Object(fields)) => {
                    fields.into_iter().map(|(key, it)| (rows.column(&key), it)).collect()
                }
                Ok(Value::Array(items)) => items.into_iter().enumerate().collect(),
                _ => continue,
            };
            let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
            rows.push(cells.into_iter().map(|(column, value)| (column, text(value))));
        }
        rows
    };
    lost_rows::may_be_cut(old.len(), new.len()).then(|| lost_rows::find(place, &rows(old), &rows(new)))?
}

/// Parses JSON that begins on line `first_line` of the file. An error quotes the text around the fault.
fn parse<'a, T: Deserialize<'a>>(text: &'a str, first_line: usize) -> Result<T, Issue> {
    serde_json::from_str(text).map_err(|error| {
        let index = error.line().saturating_sub(1);
        let column = error.column();
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        let line = text.lines().nth(index).unwrap_or_default();
        let near = excerpt(line[line.floor_char_boundary(column.saturating_sub(30))..].trim(), 60);
        let number = first_line + index;
        Issue::error(
            "invalid_json",
            format!("invalid JSON at line {number}, column {column}: {cause}, near `{near}`"),
        )
    })
}

/// With `item`, the value is an array that holds only the item with that index.
pub(super) fn check_schema(
    value: &Value,
    place: &str,
    item: Option<usize>,
    options: &Options,
    issues: &mut Issues,
) {
    for error in options.schema.iter().flat_map(|schema| schema.iter_errors(value)) {
        let mut path = error.instance_path().to_string();
        if let Some(index) = item {
            path = path.replacen("/0", &format!("/{index}"), 1);
        }
        let path = if path.is_empty() { "the top level" } else { &path };
        // Shorten the value. Long messages are truncated, and the broken rule comes after the value.
        let cause = error.masked_with(excerpt(&error.instance().to_string(), 80));
        issues.push(Issue::error("schema_mismatch", format!("{place}at {path}: {cause}")));
    }
}

/// Any JSON value, parsed and dropped. Unlike serde's `IgnoredAny`, it has its numbers, escapes and depth checked.
struct Unkept;

impl<'a> Deserialize<'a> for Unkept {
    fn deserialize<D: Deserializer<'a>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(Self)
    }
}

impl<'a> Visitor<'a> for Unkept {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<Self, A::Error> {
        while entries.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}
