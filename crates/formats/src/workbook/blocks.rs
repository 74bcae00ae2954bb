//! Tells the rows of a list from its heading and its total, to know which ranges should grow with the list.

use super::address::{Position, Range};
use super::formula::{Kind, Token, tokens};
use super::{Cell, Sheet, Value};

/// How the label of a total's row begins, in lower case.
const TOTAL_LABELS: [&str; 13] = [
    "total ",
    "totals ",
    "totale ",
    "totales ",
    "subtotal",
    "grand total",
    "sum ",
    "average",
    "mean ",
    "summe ",
    "gesamt",
    "somme ",
    "合計",
];
const MONTHS: &str = "january february march april may june july august september october november december";
/// A sum of fewer cells, such as net and tax, is no list.
pub(crate) const MIN_TERMS: usize = 3;
/// How many empty rows may set a total off from its list.
const MAX_SPACER_ROWS: u32 = 2;

/// Whether two labels are different members of one series: numbers or dates, months, or a text with a number in it.
pub(crate) fn is_series(one: &Value, other: &Value) -> bool {
    let pattern = |text: &str| {
        let is_month = |word: &str| word.len() >= 3 && MONTHS.split(' ').any(|month| month.starts_with(word));
        let words = text.split(|it: char| !it.is_alphabetic()).filter(|word| !word.is_empty());
        words.map(|word| if is_month(word) { "may" } else { word }).collect::<Vec<_>>().join(" ")
    };
    let [one, other] = [one, other].map(|label| label.text().trim().to_lowercase());
    let is_label = |text: &str| text.contains(char::is_alphanumeric);
    is_label(&one) && is_label(&other) && one != other && pattern(&one) == pattern(&other)
}

impl Sheet {
    /// Whether `row` is another entry of the list that `entry` is in: it has the same kinds of values in most of
    /// the same columns, and is no total.
    pub fn continues_list(&self, row: u32, entry: u32) -> bool {
        let is_text = |cell: &Cell| cell.formula.is_none() && matches!(cell.value, Value::Text(_));
        let model: Vec<_> = self.row(entry).iter().filter(|cell| !cell.is_blank()).collect();
        let has_like = |cell: &&&Cell| {
            let other = self.cell(Position { row, ..cell.at });
            other.is_some_and(|other| !other.is_blank() && is_text(other) == is_text(cell))
        };
        let alike: Vec<_> = model.iter().filter(has_like).collect();
        let has_figures = model.iter().all(|cell| is_text(cell)) || alike.iter().any(|cell| !is_text(cell));
        let is_full_enough = alike.len() * 2 >= model.len() || alike.len() >= 2;
        !alike.is_empty() && is_full_enough && has_figures && !self.is_total(row)
    }

    /// Whether `row` is plainly another of the entries that `range` ends with, by its label.
    pub fn continues_series(&self, row: u32, range: Range) -> bool {
        let label = |row| self.row(row).iter().find(|cell| !cell.is_blank() && cell.is_constant());
        let Some((own, other)) = label(row).zip(label(range.last.row)) else { return false };
        // A number among those that are summed is no label.
        let is_figure = matches!(own.value, Value::Number(_)) && range.columns().contains(&own.at.column);
        own.at.column == other.at.column && !is_figure && is_series(&own.value, &other.value)
    }

    /// The first row from `row` on that is not a spacer.
    pub fn after_spacer(&self, row: u32) -> u32 {
        let is_used = |row: &u32| !self.row(*row).iter().all(Cell::is_blank);
        (row..=row + MAX_SPACER_ROWS).find(is_used).unwrap_or(row)
    }

    /// Whether a formula in the row works on a range or a list of cells above it.
    pub fn sums_rows_above(&self, row: u32) -> bool {
        let sums_rows_above = |cell: &Cell| {
            let height = |token: &Token| {
                let Kind::Area(area) = token.kind else { return None };
                let range = area.range();
                let is_above = range.last.row < row && range.columns().contains(&cell.at.column);
                (is_above && token.sheet().is_none_or(|name| name == self.name)).then(|| range.height())
            };
            let heights: Vec<_> =
                tokens(cell.formula_text().unwrap_or_default()).iter().filter_map(height).collect();
            heights.len() >= MIN_TERMS || heights.iter().any(|height| *height > 1)
        };
        self.row(row).iter().any(sums_rows_above)
    }

    fn is_total(&self, row: u32) -> bool {
        self.has_total_label(row) || self.sums_rows_above(row)
    }

    pub fn has_total_label(&self, row: u32) -> bool {
        let is_label = |cell: &Cell| {
            let label = cell
                .value
                .text()
                .trim()
                .replace(|letter: char| letter.is_ascii_punctuation(), " ")
                .to_lowercase()
                + " ";
            TOTAL_LABELS.iter().any(|start| label.starts_with(start))
        };
        self.row(row).iter().take(2).any(is_label)
    }

    /// Whether the range is one cell of a list that has no other entry.
    pub fn is_only_entry(&self, range: Range) -> bool {
        let row = range.first.row;
        range.first == range.last
            && !self.row(row).is_empty()
            && [row - 1, row + 1].iter().all(|other| !self.continues_list(*other, row))
    }

    /// Whether the range runs from the first entry of a list to its last, with or without the heading.
    pub fn is_whole_list(&self, range: Range) -> bool {
        let (first, last) = (range.first.row, range.last.row);
        // A heading of years looks like an entry, but has no entry above it.
        let has_entry_above =
            first > 2 && self.continues_list(first - 1, last) && self.continues_list(first - 2, last);
        let has_last_entry = !self.row(last).is_empty();
        last > first
            && has_last_entry
            && !has_entry_above
            && !self.continues_list(last + 1, last)
            && !self.sums_rows_above(last)
    }
}
