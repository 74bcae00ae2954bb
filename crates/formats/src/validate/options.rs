//! Parses a contract's options, and compiles its schema and patterns.

use bowline_core::{Contract, Issue};
use globset::{GlobBuilder, GlobMatcher};
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use crate::workbook::address::{Position, Range, split_sheet, unquote};

pub(super) const SCHEMA: &str = "schema";
pub(super) const REQUIRED_COLUMNS: &str = "requiredColumns";
pub(super) const REQUIRED_SHEETS: &str = "requiredSheets";
pub(super) const REQUIRED_PATTERNS: &str = "requiredPatterns";
pub(super) const MIN_ROWS: &str = "minRows";
pub(super) const UNIQUE_BY: &str = "uniqueBy";
pub(super) const SHEET: &str = "sheet";
pub(super) const CELLS: &str = "cells";
pub(super) const EQUAL: &str = "equal";
pub(super) const EDITABLE: &str = "editable";
pub(super) const SOURCES: &str = "sources";

/// The memory that the regular expressions of one option share, and how many there may be.
const MAX_PATTERN_BYTES: usize = 64 << 20;
const MAX_PATTERNS: usize = 1000;

#[derive(Default)]
pub(super) struct Options {
    pub schema: Option<jsonschema::Validator>,
    /// The fields that the schema names at its top.
    pub schema_fields: Vec<String>,
    pub unique_by: Vec<String>,
    pub columns: Vec<String>,
    pub sheets: Vec<String>,
    pub patterns: Vec<Regex>,
    pub min_rows: Option<u64>,
    pub sheet: Option<String>,
    /// Whether the schema says of an array only what each item must be, so that items can be checked one by one.
    pub checks_items_alone: bool,
    pub cells: Vec<ExpectedCell>,
    /// Pairs of formulas that must give the same value.
    pub equal: Vec<[String; 2]>,
    /// The only sheets, ranges or sections that may change.
    pub editable: Option<Vec<String>>,
    pub sources: Vec<GlobMatcher>,
}

pub(super) struct ExpectedCell {
    pub sheet: String,
    pub at: Position,
    pub value: Value,
}

impl Options {
    /// Parses the options that are listed in `names`. The others belong to other validators.
    pub fn parse(contract: &Contract, names: &[&str]) -> Result<Self, Issue> {
        let mut options = Self::default();
        for (name, value) in contract.options.iter().filter(|(name, _)| names.contains(&name.as_str())) {
            options
                .set(name, value)
                .map_err(|fault| Issue::error("invalid_option", format!("option `{name}` {fault}")))?;
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<(), String> {
        match name {
            SCHEMA => {
                self.schema = Some(schema(value)?);
                let described =
                    value["properties"].as_object().into_iter().flatten().map(|(name, _)| name.clone());
                self.schema_fields =
                    described.chain(strings(&value["required"]).unwrap_or_default()).collect();
                self.checks_items_alone = checks_items_alone(value);
            }
            UNIQUE_BY => {
                self.unique_by = string(value).map_or_else(|| strings(value), |name| Ok(vec![name]))?
            }
            CELLS => self.cells = cells(value)?,
            EQUAL => {
                self.equal = pairs(value)
                    .ok_or(r#"must be a list of pairs, such as [["Summary!B7", "SUM(Data!C:C)"]]"#)?
            }
            EDITABLE => self.editable = Some(strings(value)?),
            SOURCES => self.sources = globs(value)?,
            REQUIRED_COLUMNS => self.columns = strings(value)?,
            REQUIRED_SHEETS => self.sheets = strings(value)?,
            REQUIRED_PATTERNS => {
                let sources = strings(value)?;
                let max_bytes = bytes_for_each(sources.len())?;
                self.patterns = sources.iter().map(|it| pattern(it, max_bytes)).collect::<Result<_, _>>()?;
            }
            MIN_ROWS => self.min_rows = Some(value.as_u64().ok_or("must be a whole number, 0 or more")?),
            SHEET => self.sheet = Some(string(value).ok_or("must be a sheet's name")?),
            _ => {}
        }
        Ok(())
    }

    /// Whether a workbook's cells must be read to tell if the options are met.
    pub fn needs_cells(&self) -> bool {
        self.columns.len() + self.sheets.len() + self.cells.len() + self.equal.len() > 0
            || self.min_rows > Some(0)
            || self.sheet.is_some()
            || self.schema.is_some()
            || !self.unique_by.is_empty()
            || self.editable.is_some()
    }

    /// The names by which a table's rows are judged, each once.
    pub fn row_names(&self) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for name in self.schema_fields.iter().chain(&self.unique_by).chain(&self.columns) {
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
        names
    }

    /// Returns an issue if `rows` is below `minRows`. `place` names the table in the message.
    pub fn too_few_rows(&self, place: &str, rows: usize) -> Option<Issue> {
        let wanted = self.min_rows.filter(|&wanted| (rows as u64) < wanted)?;
        Some(Issue::error(
            "too_few_rows",
            format!("{place} has {rows} data rows; at least {wanted} are required"),
        ))
    }
}

fn string(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned)
}

fn strings(value: &Value) -> Result<Vec<String>, String> {
    let list = value.as_array().and_then(|list| list.iter().map(string).collect());
    list.ok_or_else(|| "must be a list of strings, none of them blank".into())
}

fn cells(value: &Value) -> Result<Vec<ExpectedCell>, String> {
    let cell = |(name, value): (&String, &Value)| {
        let place = split_sheet(name).and_then(|(sheet, at)| Some((sheet, Position::parse(at)?)));
        let (sheet, at) =
            place.ok_or_else(|| format!("names {name:?}, which is not a cell such as Summary!B7"))?;
        if value.is_array() || value.is_object() {
            return Err(format!("must give {name} a number, a text, true, false or null"));
        }
        Ok(ExpectedCell { sheet, at, value: value.clone() })
    };
    value
        .as_object()
        .ok_or(r#"must map cells to values, such as {"Summary!B7": 1250.5}"#)?
        .iter()
        .map(cell)
        .collect()
}

fn pairs(value: &Value) -> Option<Vec<[String; 2]>> {
    let formula = |side: &Value| side.as_number().map(ToString::to_string).or_else(|| string(side));
    let pair =
        |pair: &Value| pair.as_array()?.iter().map(formula).collect::<Option<Vec<_>>>()?.try_into().ok();
    value.as_array()?.iter().map(pair).collect()
}

fn globs(value: &Value) -> Result<Vec<GlobMatcher>, String> {
    let compile = |glob: &String| {
        let glob = glob.trim_start_matches("./").trim_end_matches('/');
        let built = GlobBuilder::new(glob).literal_separator(true).case_insensitive(true).build();
        Ok(built.map_err(|error| format!("has an invalid glob: {error}"))?.compile_matcher())
    };
    let globs = strings(value)?;
    if globs.is_empty() {
        return Err("must name at least one file".into());
    }
    if let Some(glob) =
        globs.iter().find(|glob| glob.starts_with('/') || glob.split('/').any(|part| part == ".."))
    {
        return Err(format!(
            "has {glob:?}, but sources are named relative to the workspace, and are inside it"
        ));
    }
    globs.iter().map(compile).collect()
}

/// The sheet and the cells that an entry of `editable` names in a workbook.
pub(super) fn editable_range(entry: &str) -> (String, Range) {
    let range = split_sheet(entry).and_then(|(sheet, range)| Some((sheet, Range::parse(range)?)));
    range.unwrap_or_else(|| (unquote(entry), Range::WHOLE_SHEET))
}

fn checks_items_alone(schema: &Value) -> bool {
    let is_about_each_item = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "type" => value == "array",
        "items" => value.is_object(),
        other => matches!(other, "$schema" | "$id" | "$defs" | "definitions" | "title" | "description"),
    };
    schema.as_object().is_some_and(|keywords| keywords.iter().all(is_about_each_item))
}

fn bytes_for_each(patterns: usize) -> Result<usize, String> {
    if patterns > MAX_PATTERNS {
        return Err(format!("has more than {MAX_PATTERNS} regular expressions"));
    }
    Ok(MAX_PATTERN_BYTES / patterns.max(4))
}

/// How many regular expressions a schema compiles to, at most. A look-around, and what follows it, are compiled alone.
fn count_patterns(schema: &Value) -> usize {
    let parts = |source: &str| {
        1 + 2 * ["(?=", "(?!", "(?<"].iter().map(|it| source.matches(it).count()).sum::<usize>()
    };
    let in_field = |(name, value): (&String, &Value)| match (name.as_str(), value) {
        ("pattern", Value::String(source)) => parts(source),
        ("patternProperties", Value::Object(fields)) => {
            fields.keys().map(|source| parts(source)).sum::<usize>() + count_patterns(value)
        }
        _ => count_patterns(value),
    };
    match schema {
        Value::Object(fields) => fields.iter().map(in_field).sum(),
        Value::Array(items) => items.iter().map(count_patterns).sum(),
        _ => 0,
    }
}

fn pattern(source: &str, max_bytes: usize) -> Result<Regex, String> {
    let compiled = RegexBuilder::new(source).multi_line(true).size_limit(max_bytes).build();
    compiled.map_err(|error| match error {
        regex::Error::CompiledTooBig(_) => format!(
            "has a regular expression that is too large: its expressions share {} MiB",
            MAX_PATTERN_BYTES >> 20
        ),
        error => format!("has an invalid regular expression: {error}"),
    })
}

fn schema(value: &Value) -> Result<jsonschema::Validator, String> {
    if !value.is_object() && !value.is_boolean() {
        return Err("must be the JSON Schema itself, not a path or a string".into());
    }
    let patterns =
        jsonschema::PatternOptions::fancy_regex().size_limit(bytes_for_each(count_patterns(value))?);
    let compiled = jsonschema::options()
        .with_pattern_options(patterns)
        .offline()
        .should_validate_formats(true)
        .build(value);
    compiled.map_err(|error| format!("is not a valid, self-contained JSON Schema: {error}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_patterns_of_an_option_share_one_memory_limit() {
        let large = |count: usize| (0..count).map(|number| format!(r"^\p{{L}}{{1,40}}{number}$"));
        let properties =
            |count| json!({"patternProperties": Value::from_iter(large(count).map(|it| (it, true)))});
        assert!(schema(&properties(2)).is_ok());
        assert!(schema(&properties(200)).is_err());
        assert!(Options::default().set(REQUIRED_PATTERNS, &Value::from_iter(large(200))).is_err());
        let ordinary =
            (0..300).map(|number| (number.to_string(), json!({"pattern": r"^[A-Z]{2}\d{4}-\w+$"})));
        assert!(schema(&json!({"properties": Value::from_iter(ordinary)})).is_ok());
    }
}
