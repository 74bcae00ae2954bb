//! Finds a table that an edit has cut short, and tells that from one that was filtered or deduplicated.
//!
//! A cut keeps the start of a table, or next to nothing. A filter keeps rows from all over it, or those of one
//! category. Deduplicating and grouping keep one row for each value of a key.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use bowline_core::Issue;

use super::prose::lines_outside_code;
use super::table::same_name;

/// In a shorter table, a cut cannot be told from the deletion of a few rows.
const MIN_ROWS: usize = 10;
/// A column holds categories if its values occur this often on average.
const MIN_ROWS_IN_CATEGORY: usize = 4;
/// Further columns are not compared.
const MAX_COLUMNS: usize = 100;
const BLANK: u64 = 0;

/// A table's data. A cell is kept as the hash of its text, without letter case and the space around it.
#[derive(Default)]
pub(super) struct Rows {
    headings: Vec<String>,
    rows: Vec<Vec<u64>>,
}

impl Rows {
    pub fn new<T: AsRef<str>>(headings: impl IntoIterator<Item = T>) -> Self {
        let headings = headings.into_iter().take(MAX_COLUMNS).map(|it| it.as_ref().to_owned()).collect();
        Self { headings, rows: Vec::new() }
    }

    /// Adds a row. Each cell comes with its column, counted from 0.
    pub fn push<T: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = (usize, T)>) {
        let mut row = Vec::new();
        for (column, text) in cells {
            let text = text.as_ref().trim();
            if column < MAX_COLUMNS && !text.is_empty() {
                let mut hasher = DefaultHasher::new();
                // Saving a table again can turn 5 into 5.0.
                match text.parse::<f64>() {
                    Ok(number) if text.contains('.') => number.to_string().hash(&mut hasher),
                    _ => text.to_lowercase().hash(&mut hasher),
                }
                row.resize(row.len().max(column + 1), BLANK);
                row[column] = hasher.finish();
            }
        }
        if !row.is_empty() {
            self.rows.push(row);
        }
    }

    /// The column with this heading, which is added if it is new.
    pub fn column(&mut self, heading: &str) -> usize {
        self.headings.iter().position(|it| it == heading).unwrap_or_else(|| {
            self.headings.push(heading.into());
            let column = self.headings.len() - 1;
            self.headings.truncate(MAX_COLUMNS);
            column
        })
    }

    /// The rows, with only these columns.
    fn select(&self, columns: &[usize]) -> Vec<Vec<u64>> {
        let cells =
            |row: &Vec<u64>| columns.iter().map(|it| row.get(*it).copied().unwrap_or(BLANK)).collect();
        self.rows.iter().map(cells).collect()
    }
}

/// Whether tables of these lengths are worth comparing.
pub(super) fn may_be_cut(before: usize, after: usize) -> bool {
    before >= MIN_ROWS && after * 2 <= before
}

/// An issue if the table was cut short. `place` names it in the message.
pub(super) fn find(place: &str, old: &Rows, new: &Rows) -> Option<Issue> {
    let before = old.rows.len();
    let after = new.rows.len();
    (may_be_cut(before, after) && is_cut(old, new)).then(|| {
        let message = format!(
            "{place} has lost rows: it had {before} and now has {after}; put them back, or if the task asks for \
             their removal, say so"
        );
        Issue::error("lost_content", message)
    })
}

/// Compares the tables of two texts that have the same first row.
pub(super) fn find_in_text(old: &str, new: &str) -> Vec<Issue> {
    let mut new: Vec<_> = text_tables(new).into_iter().map(Some).collect();
    let compare = |old: Rows| {
        let has_same_header = |new: &mut Rows| new.headings == old.headings;
        let new = new.iter_mut().find_map(|new| new.take_if(has_same_header))?;
        find(&format!("the table {:?}", old.headings.join(" | ")), &old, &new)
    };
    text_tables(old).into_iter().filter_map(compare).collect()
}

/// The runs of lines whose cells have tabs between them, or `|` as in Markdown.
fn text_tables(text: &str) -> Vec<Rows> {
    /// This bounds the search for each table's new version.
    const MAX_TABLES: usize = 2000;
    let mut tables: Vec<Rows> = Vec::new();
    let mut is_in_table = false;
    for (_, line) in lines_outside_code(text) {
        let cells: Vec<_> = line.trim().trim_matches('|').split(['\t', '|']).map(str::trim).collect();
        let is_full = tables.len() == MAX_TABLES;
        match tables.last_mut().filter(|_| is_in_table) {
            _ if cells.len() < 2 => {}
            Some(_) if line.chars().all(|it| "|-: ".contains(it)) => {}
            Some(table) => table.push(cells.iter().enumerate()),
            None if is_full => break,
            None => tables.push(Rows::new(&cells)),
        }
        is_in_table = cells.len() >= 2;
    }
    tables
}

fn is_cut(old: &Rows, new: &Rows) -> bool {
    let [old_columns, new_columns] = shared_columns(old, new);
    let mut seen = HashSet::new();
    let mut old_rows = old.select(&old_columns);
    let mut is_first = old.rows.iter().map(|row| seen.insert(row));
    old_rows.retain(|_| is_first.next() == Some(true));
    let mut new_rows = new.select(&new_columns);
    if end_in_total(&old_rows, &new_rows) {
        old_rows.pop();
        new_rows.pop();
    }
    if !may_be_cut(old_rows.len(), new_rows.len()) {
        return false;
    }
    let variety = |column: usize| old_rows.iter().map(|row| row[column]).collect::<HashSet<_>>().len();
    let varieties: Vec<_> = (0..old_columns.len()).map(variety).collect();
    let repeating: Vec<_> = (0..varieties.len()).filter(|it| varieties[*it] < old_rows.len()).collect();
    let mut keys = repeating.chunks(1).chain([&repeating[..]]);
    if keys.any(|key| has_one_row_for_each(key, &old_rows, &new_rows)) {
        return false;
    }

    let is_kept = kept_rows(&old_rows, &new_rows, &varieties);
    let is_category = |column: &usize| varieties[*column] * MIN_ROWS_IN_CATEGORY <= old_rows.len();
    if (0..varieties.len()).filter(is_category).any(|column| is_filtered_by(column, &old_rows, &is_kept)) {
        return false;
    }
    let at_start = is_kept.iter().take_while(|it| **it).count();
    let at_end = is_kept.iter().rev().take_while(|it| **it).count();
    let kept = is_kept.iter().filter(|it| **it).count();
    let is_selection = kept >= 2 && kept > at_start + at_end;
    let is_start = at_start >= 2 && at_start * 2 >= new_rows.len();
    !is_selection && (is_start || new_rows.len() * 10 <= old_rows.len())
}

/// The columns that both tables have, as each numbers them. If no heading is the same, columns go by position.
fn shared_columns(old: &Rows, new: &Rows) -> [Vec<usize>; 2] {
    let pair = |(column, heading): (usize, &String)| {
        let is_same = |other: &String| !other.is_empty() && same_name(heading, other);
        Some((column, new.headings.iter().position(is_same)?))
    };
    let (old_columns, new_columns): (Vec<_>, Vec<_>) =
        old.headings.iter().enumerate().filter_map(pair).unzip();
    if old_columns.is_empty() {
        let all: Vec<_> = (0..old.rows.iter().map(Vec::len).max().unwrap_or(0)).collect();
        return [all.clone(), all];
    }
    [old_columns, new_columns]
}

/// Whether both tables end in a row with the same label, and with more blanks than the first row has.
fn end_in_total(old: &[Vec<u64>], new: &[Vec<u64>]) -> bool {
    let ([first, .., old_last], [.., new_last]) = (old, new) else { return false };
    let blanks = |row: &[u64]| row.iter().filter(|cell| **cell == BLANK).count();
    old_last.first() == new_last.first() && blanks(old_last) > blanks(first)
}

/// Whether each value that the `key` columns had is still there, in one row.
fn has_one_row_for_each(key: &[usize], old: &[Vec<u64>], new: &[Vec<u64>]) -> bool {
    let value = |row: &Vec<u64>| key.iter().map(|column| row[*column]).collect::<Vec<_>>();
    let values: HashSet<_> = old.iter().map(value).collect();
    let left: Vec<_> = new.iter().map(value).filter(|it| values.contains(it)).collect();
    values.len() >= 2 && left.len() == values.len() && left.into_iter().collect::<HashSet<_>>() == values
}

/// For each old row, whether it is still there. A changed row is known by the column with the most values.
fn kept_rows(old: &[Vec<u64>], new: &[Vec<u64>], varieties: &[usize]) -> Vec<bool> {
    let key = (0..varieties.len()).rev().max_by_key(|column| varieties[*column]).unwrap_or(0);
    // In reverse, so that the first of two equal rows counts.
    let by_row: HashMap<_, _> = old.iter().enumerate().rev().map(|(index, row)| (row, index)).collect();
    let by_key: HashMap<_, _> =
        old.iter().enumerate().rev().map(|(index, row)| (row.get(key), index)).collect();
    let mut is_kept = vec![false; old.len()];
    for index in new.iter().filter_map(|row| by_row.get(row).or_else(|| by_key.get(&row.get(key)))) {
        is_kept[*index] = true;
    }
    is_kept
}

/// Whether some rows were kept, and none that was removed has the same value in this column as one of those.
fn is_filtered_by(column: usize, old: &[Vec<u64>], is_kept: &[bool]) -> bool {
    let values =
        |kept| old.iter().zip(is_kept).filter(move |(_, it)| **it == kept).map(|(row, _)| row[column]);
    let kept: HashSet<_> = values(true).collect();
    !kept.is_empty() && values(false).all(|value| !kept.contains(&value))
}
