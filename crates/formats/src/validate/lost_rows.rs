//! Finds a table that an edit has cut short, and tells that from one that was filtered or deduplicated.
//!
//! A cut keeps the start of a table, or next to nothing. A filter keeps rows from all over it, or those of one
//! category. Deduplicating and grouping keep one row for each value of a key.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use bowline_core::Issue;
use regex::Regex;

use super::prose::lines_outside_code;
use super::table::same_name;
use crate::fixed_regex;

/// In a shorter table, a cut cannot be told from the deletion of a few rows.
const MIN_ROWS: usize = 10;
/// A column holds categories if its values occur this often on average.
const MIN_ROWS_IN_CATEGORY: usize = 4;
/// With more categories than this, as with the days of a sorted ledger, almost any first rows are whole categories.
const MAX_SORTED_CATEGORIES: usize = 12;
const MAX_CHANCE_ROWS: usize = 3;
/// Further columns are not compared.
const MAX_COLUMNS: usize = 100;
const BLANK: u64 = 0;

/// A table's data. A cell is kept as the hash of its text, without letter case and the space around it.
#[derive(Default)]
pub(super) struct Rows {
    headings: Vec<String>,
    rows: Vec<Vec<u64>>,
    /// The month of each row's first date, read with the day first and with the month first.
    months: Vec<[u64; 2]>,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn months_of(text: &str) -> Option<[u64; 2]> {
    static DATE: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex(r"^([0-9]{1,4})[-./ ]([0-9]{1,2}|[A-Za-z]{3,9})[-./ ]([0-9]{1,4})\b"));
    let (_, [first, second, third]) = DATE.captures(text)?.extract();
    Some(if first.len() == 4 {
        [hash((first, second)); 2]
    } else {
        [hash((second, third)), hash((first, third))]
    })
}

impl Rows {
    pub fn new<T: AsRef<str>>(headings: impl IntoIterator<Item = T>) -> Self {
        let headings = headings.into_iter().take(MAX_COLUMNS).map(|it| it.as_ref().to_owned()).collect();
        Self { headings, ..Self::default() }
    }

    /// Adds a row. Each cell comes with its column, counted from 0.
    pub fn push<T: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = (usize, T)>) {
        let mut row = Vec::new();
        let mut months = None;
        for (column, text) in cells {
            let text = text.as_ref().trim();
            if column < MAX_COLUMNS && !text.is_empty() {
                months = months.or_else(|| months_of(text));
                row.resize(row.len().max(column + 1), BLANK);
                // Saving a table again can turn 5 into 5.0.
                row[column] = match text.parse::<f64>() {
                    Ok(number) if text.contains('.') => hash(number.to_string()),
                    _ => hash(text.to_lowercase()),
                };
            }
        }
        if !row.is_empty() {
            self.rows.push(row);
            self.months.push(months.unwrap_or_default());
        }
    }

    /// How many of its rows are, in the columns that both have, also rows of `old`.
    pub fn count_rows_of(&self, old: &Self) -> usize {
        let [old_columns, own_columns] = shared_columns(old, self);
        let known: HashSet<_> = old.select(&old_columns).into_iter().collect();
        self.select(&own_columns).iter().filter(|row| known.contains(*row)).count()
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

/// Compares the tables of two texts. Those with the same first row count as one, as rows can move between them.
pub(super) fn find_in_text(old: &str, new: &str) -> Vec<Issue> {
    let new = text_tables(new);
    let compare = |old: Rows| {
        let has_its_columns = |new: &&Rows| old.headings.iter().all(|heading| new.headings.contains(heading));
        let new = new.iter().filter(has_its_columns).max_by_key(|new| new.rows.len())?;
        find(&format!("the table {:?}", old.headings.join(" | ")), &old, new)
    };
    text_tables(old).into_iter().filter_map(compare).collect()
}

/// The runs of lines whose cells have tabs between them, or `|` as in Markdown.
fn text_tables(text: &str) -> Vec<Rows> {
    /// This bounds the search for each table's new version.
    const MAX_TABLES: usize = 2000;
    let mut tables: Vec<Rows> = Vec::new();
    let mut current: Option<usize> = None;
    for (_, line) in lines_outside_code(text) {
        let cells: Vec<_> = line.trim().trim_matches('|').split(['\t', '|']).map(str::trim).collect();
        match current {
            _ if cells.len() < 2 => current = None,
            Some(_) if line.chars().all(|it| "|-: ".contains(it)) => {}
            Some(table) => tables[table].push(cells.iter().enumerate()),
            None if tables.len() == MAX_TABLES => break,
            None => {
                current = tables.iter().position(|table| table.headings == cells).or(Some(tables.len()));
                if current == Some(tables.len()) {
                    tables.push(Rows::new(&cells));
                }
            }
        }
    }
    tables
}

fn is_cut(old: &Rows, new: &Rows) -> bool {
    let [old_columns, new_columns] = shared_columns(old, new);
    let mut seen = HashSet::new();
    let all = old.select(&old_columns).into_iter().zip(&old.months).zip(&old.rows);
    let (mut old_rows, months): (Vec<_>, Vec<_>) =
        all.filter(|(_, whole)| seen.insert(*whole)).map(|((row, months), _)| (row, months.to_vec())).unzip();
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
    let is_kept = kept_rows(&old_rows, &new_rows, &varieties);
    let at_start = is_kept.iter().take_while(|it| **it).count();
    let at_end = is_kept.iter().rev().take_while(|it| **it).count();
    let repeats_records = repeating.len() >= 3 && repeating.len() + 1 >= varieties.len();
    if repeats_records && has_one_row_for_each(&repeating, &old_rows, &new_rows) {
        return false;
    }
    // So few first rows are often one of each kind, or all of one, by chance.
    if at_start == new_rows.len() && at_start <= MAX_CHANCE_ROWS {
        return true;
    }
    let mut keys = repeating.chunks(1).chain([&repeating[..]]);
    if keys.any(|key| has_one_row_for_each(key, &old_rows, &new_rows)) {
        return false;
    }
    let is_only_ends = at_start > 0 && is_kept.iter().filter(|it| **it).count() == at_start + at_end;
    let is_category = |column: &usize| {
        let keeps_one =
            || at_end == 0 && old_rows[..at_start].iter().all(|row| row[*column] == old_rows[0][*column]);
        varieties[*column] * MIN_ROWS_IN_CATEGORY <= old_rows.len()
            && (!is_only_ends || varieties[*column] <= MAX_SORTED_CATEGORIES || keeps_one())
    };
    let is_month = |column: &usize| {
        let variety = months.iter().map(|row| row[*column]).collect::<HashSet<_>>().len();
        variety * MIN_ROWS_IN_CATEGORY <= months.len()
    };
    if (0..varieties.len()).filter(is_category).any(|column| is_filtered_by(column, &old_rows, &is_kept))
        || (0..2).filter(is_month).any(|column| is_filtered_by(column, &months, &is_kept))
    {
        return false;
    }
    // The rows that are kept before those at the end, and how far into the table they reach.
    let front = &is_kept[..is_kept.len() - at_end];
    let kept = front.iter().filter(|it| **it).count();
    let reach = front.iter().rposition(|it| *it).map_or(0, |last| last + 1);
    let is_front_dense = kept * 5 >= reach * 4;
    let is_selection = kept + at_end >= 2 && !is_front_dense;
    let is_start = kept >= 2 && (kept + at_end) * 2 >= new_rows.len();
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

/// For each old row, whether it is still there. A changed row is known by the column with the most values, of
/// those that were not rewritten.
fn kept_rows(old: &[Vec<u64>], new: &[Vec<u64>], varieties: &[usize]) -> Vec<bool> {
    let is_unchanged = |column: usize| {
        let values: HashSet<_> = old.iter().map(|row| row[column]).collect();
        new.iter().filter(|row| values.contains(&row[column])).count() * 2 >= new.len()
    };
    let is_distinct = |column: usize| varieties[column] * 2 > old.len();
    let rank = |column: &usize| (is_distinct(*column) && is_unchanged(*column), varieties[*column]);
    let key = (0..varieties.len()).rev().max_by_key(rank).unwrap_or(0);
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
