//! Finds a table's header, which may be below title rows, and checks the required columns and row count.

use std::cmp::Reverse;
use std::sync::LazyLock;

use bowline_core::Issue;
use regex::Regex;

use super::Options;
use crate::{excerpt, fixed_regex};

/// How many non-blank rows are searched for the header.
pub(super) const HEAD_ROWS: usize = 30;
const MAX_HEADING_WORDS: usize = 8;

/// The cells of a row that are not blank, each with its column, counted from 0.
#[derive(Clone, Default)]
pub(super) struct Row {
    /// The row's number, counted from 1.
    pub number: usize,
    pub cells: Vec<(usize, String)>,
}

/// The first non-blank rows of a table, and the total number of non-blank rows.
#[derive(Default)]
pub(super) struct Table {
    pub head: Vec<Row>,
    pub rows: usize,
}

impl Table {
    pub fn push(&mut self, row: Row) {
        self.rows += 1;
        if self.head.len() < HEAD_ROWS {
            self.head.push(row);
        }
    }

    /// Returns the header's index in `head`. The header is the row with the most required columns, or if no
    /// row has any, the row that the table's shape suggests.
    pub fn header(&self, options: &Options) -> usize {
        let by_shape = self.header_by_shape();
        let shape_width = self.head.get(by_shape).map_or(0, width);
        // A single required name in a row that is no wider than the apparent header is more likely a value or
        // a title.
        let found = |row| match options.columns.len() - missing_columns(row, options).len() {
            1 if width(row) <= shape_width && !std::ptr::eq(row, &self.head[by_shape]) => 0,
            count => count,
        };
        let rows = self.head.iter().enumerate();
        let best = rows.max_by_key(|&(index, row)| (found(row), index == by_shape, Reverse(index)));
        best.map_or(0, |(index, _)| index)
    }

    /// Returns the first row that is as wide as the data, if the rows above it look like a title. Otherwise
    /// returns the first row.
    fn header_by_shape(&self) -> usize {
        let widths: Vec<_> = self.head.iter().filter(|row| row.cells.len() > 1).map(width).collect();
        let Some((usual, _)) = most_common_width(&widths) else { return 0 };
        let index = self.head.iter().position(|row| row.cells.len() > 1 && width(row) >= usual).unwrap_or(0);
        let above = &self.head[..index];
        let row = &self.head[index];
        let is_set_off =
            above.last().is_some_and(|last| last.number + 1 < row.number || last.cells.len() == 1);
        let has_words = row.cells.iter().any(|(_, cell)| cell.contains(char::is_alphabetic));
        let is_last = index + 1 == self.rows;
        let has_numbers = row.cells.iter().any(|(_, cell)| cell.trim().parse::<f64>().is_ok());
        // One wide row among single values is a faulty row, not a header.
        let is_outlier =
            self.head.get(index + 1).is_some_and(|next| widths.len() == 1 && next.cells.len() == 1);
        if is_set_off && has_words && !is_outlier && !(is_last && has_numbers) { index } else { 0 }
    }

    pub fn data_rows(&self, options: &Options) -> usize {
        self.rows.saturating_sub(self.header(options) + 1)
    }

    /// Whether the table ends with its header, which has two or more headings and no figure. With `may_state_fact`, a
    /// label and its value are no header.
    pub fn has_only_headings(&self, options: &Options, may_state_fact: bool) -> bool {
        let has_headings = |row: &Row| {
            let is_required = options.columns.len() > 1 && missing_columns(row, options).is_empty();
            is_required
                || row.cells.len() > 1
                    && row.cells.iter().all(|(_, it)| is_heading(it))
                    && !(may_state_fact && is_label_and_value(row))
        };
        self.data_rows(options) == 0 && self.head.get(self.header(options)).is_some_and(has_headings)
    }

    /// Returns an issue for each missing column, and one if there are too few rows. `place` names the table
    /// in the messages.
    pub fn unmet_requirements(&self, place: &str, options: &Options) -> Vec<Issue> {
        let blank = Row::default();
        let header = self.head.get(self.header(options)).unwrap_or(&blank);
        let names: Vec<_> = header.cells.iter().map(|(_, name)| excerpt(name, 40)).collect();
        let missing = missing_columns(header, options).into_iter().map(|name| {
            Issue::error("missing_column", format!("{place} has no column {name:?}; its header is {names:?}"))
        });
        missing.chain(options.too_few_rows(place, self.data_rows(options))).collect()
    }
}

fn is_heading(cell: &str) -> bool {
    /// A formula, a label with a colon, a sentence, an address, or a date, time, version or reference number.
    static OTHER: LazyLock<Regex> = LazyLock::new(|| {
        fixed_regex(r"^=|:$|\s\S+\s\S{4,}[.!]$|\w@\w|://|\d[-./:]\d|\d,? \pL+,? \d{4}|\d, \d{4}")
    });
    static YEARS: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex(r"(^|[ (]|FY)(19|20)?\d\d[-/](19|20)?\d\d($|[ )])"));
    cell.split_whitespace().count() <= MAX_HEADING_WORDS
        && cell.contains(char::is_alphabetic)
        && !OTHER.is_match(&YEARS.replace_all(cell.trim(), " "))
}

/// Whether the row states a fact, as "Prepared by | Ada" and "Status | Approved" do and "Status | Count" does not.
fn is_label_and_value(row: &Row) -> bool {
    const LABELS: &str = "answer|approver|author|basis|client|comments?|company|conclusion|contact|currency|\
        customer|decision|department|description|method|notes?|outcome|owner|period|project|purpose|\
        recommendation|remarks?|report|result|reviewer|scope|sources?|status|subject|summary|title|units?|version";
    const HEADINGS: &str = "address|amount|average|balance|budget|category|city|code|cost|count|country|date|deadline|\
        details?|employee|group|industry|lead|location|manager|month|phone|product|segment|state|supplier|team|vendor|\
        email|hours|id|items?|link|name|number|orders|percent|price|priority|quantity|question|rate|reason|region|\
        revenue|role|sales|score|share|target|tasks?|text|time|total|type|url|value|year";
    static LABEL: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex(&format!(r"(?i)^(\w+ (by|for|on|from)|as of|(\w+ )?({LABELS}))$")));
    static HEADING: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex(&format!(r"(?i)^(\w+[ _])?({LABELS}|{HEADINGS})( ?\(.*\))?$")));
    let is_fact = |pair: &[(usize, String)]| match pair {
        [(_, label), (_, value)] => LABEL.is_match(label.trim()) && !HEADING.is_match(value.trim()),
        _ => false,
    };
    row.cells.chunks(2).all(is_fact)
}

/// Whether two names are equal, ignoring letter case and white space.
pub(super) fn same_name(left: &str, right: &str) -> bool {
    let letters =
        |name: &str| name.to_lowercase().replace(|it: char| it.is_whitespace() || it == '\u{FEFF}', "");
    letters(left) == letters(right)
}

/// Returns the most frequent of `widths` and how often it occurs. In a tie, the largest width wins.
pub(super) fn most_common_width(widths: &[usize]) -> Option<(usize, usize)> {
    let counted = widths.iter().map(|&width| (width, widths.iter().filter(|&&other| other == width).count()));
    counted.max_by_key(|&(width, count)| (count, width))
}

pub(super) fn width(row: &Row) -> usize {
    row.cells.last().map_or(0, |(column, _)| column + 1)
}

pub(super) fn missing_columns<'a>(row: &Row, options: &'a Options) -> Vec<&'a String> {
    options.columns.iter().filter(|name| !row.cells.iter().any(|(_, cell)| same_name(cell, name))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The header's index in a table whose rows are separated by `/` and whose cells by commas.
    fn header(rows: &str, required: &[&str]) -> usize {
        let mut table = Table::default();
        for (number, row) in (1..).zip(rows.split('/')).filter(|(_, row)| !row.is_empty()) {
            table.push(Row { number, cells: row.split(',').map(str::to_owned).enumerate().collect() });
        }
        let columns = required.iter().map(|name| name.to_string()).collect();
        table.header(&Options { columns, ..Options::default() })
    }

    #[test]
    fn the_header_is_found_below_a_title() {
        assert_eq!(header("name,size/oak,1", &[]), 0);
        assert_eq!(header("Trees/name,size/oak,1", &[]), 1);
        assert_eq!(header("Trees,2024//name,size,age/oak,1,9", &[]), 1);
        assert_eq!(header("name/oak/ash,old/elm", &[]), 0);
    }

    #[test]
    fn two_required_names_outweigh_the_shape_but_one_does_not() {
        assert_eq!(header("a,b/Name,Size/oak,1", &["name", "size"]), 1);
        assert_eq!(header("a,b/name,2", &["name"]), 0);
    }
}
