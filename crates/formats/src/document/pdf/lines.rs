//! Joins a page's letters into words, lines and the rows of tables.
//!
//! Lines stay in the order in which they are drawn, which keeps columns of prose apart. Distances are in ems.

use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};
use unicode_normalization::UnicodeNormalization;

use super::glyphs::Glyph;
use crate::document::runs::raised_mark;

const WORD_GAP: f64 = 0.15;
/// A wider gap in a line separates two cells of a table.
const CELL_GAP: f64 = 1.0;
/// Letters whose baselines differ by more than this are on different lines.
const LINE_GAP: f64 = 0.5;
/// An exponent or a footnote's number is at least this far above its neighbour.
const RAISED_BY: f64 = 0.2;
/// The rows of one table are no further apart than this.
const ROW_GAP: f64 = 4.0;
/// A table may be drawn column by column. Text of up to this many words is put in the row that it is level with.
const MAX_CELL_WORDS: usize = 3;
/// How many lines back that row is looked for.
const MAX_TABLE_ROWS: usize = 200;
const MAX_TABLE_COLUMNS: usize = 200;

struct Line {
    /// From left to right.
    cells: Vec<Cell>,
    baseline: f64,
    size: f64,
    angle: i32,
}

struct Cell {
    text: String,
    left: f64,
    right: f64,
}

pub(super) fn text(mut glyphs: Vec<Glyph>) -> String {
    let mut lines: Vec<Line> = Vec::new();
    let is_level = |one: &Glyph, next: &Glyph| {
        one.angle == next.angle && (one.baseline - next.baseline).abs() <= LINE_GAP * one.size.max(next.size)
    };
    for line in glyphs.chunk_by_mut(is_level).filter_map(Line::new) {
        match lines.iter_mut().rev().take(MAX_TABLE_ROWS).find(|row| row.has_room_for(&line)) {
            Some(row) => {
                row.cells.extend(line.cells);
                row.cells.sort_by(|one, other| one.left.total_cmp(&other.left));
            }
            None => lines.push(line),
        }
    }
    let mut text = String::new();
    let mut rest = &lines[..];
    while !rest.is_empty() {
        let (block, columns) = next_block(rest);
        for line in block {
            line.write(&columns, &mut text);
        }
        rest = &rest[block.len()..];
    }
    text
}

impl Line {
    fn new(glyphs: &mut [Glyph]) -> Option<Self> {
        glyphs.sort_by(|one, other| one.left.total_cmp(&other.left));
        let mut inked: Vec<(&Glyph, bool)> = Vec::new();
        let mut space = None;
        for glyph in glyphs.iter() {
            // Some programs make text bold by drawing it twice.
            let repeats = |(last, _): &(&Glyph, bool)| {
                last.text == glyph.text && glyph.left - last.left < (last.right - last.left) * 0.3
            };
            if glyph.text.trim().is_empty() {
                space = Some(glyph);
            } else if !inked.last().is_some_and(repeats) {
                let gap = inked.last().map_or(0.0, |(last, _)| glyph.left - last.right);
                let follows_space = space.take().is_some() && gap > 0.0;
                inked.push((glyph, follows_space || gap > WORD_GAP * glyph.size));
            }
        }
        let first = inked.first()?.0;
        let is_one_cell = |(one, _): &(&Glyph, bool), (next, _): &(&Glyph, bool)| {
            next.left - one.right <= CELL_GAP * one.size.max(next.size)
        };
        let cells = inked.chunk_by(is_one_cell).map(Cell::new).collect();
        Some(Self { cells, baseline: first.baseline, size: first.size, angle: first.angle })
    }

    /// Whether `other` holds further cells of this row.
    fn has_room_for(&self, other: &Self) -> bool {
        let is_short = |cell: &Cell| cell.text.split(' ').count() <= MAX_CELL_WORDS;
        let is_figure =
            |cell: &Cell| cell.text.contains(char::is_numeric) && !cell.text.contains(char::is_alphabetic);
        let is_apart = |cell: &Cell| self.cells.iter().all(|own| own.overlap(cell.left, cell.right) < 0.0);
        self.angle == other.angle
            && (self.baseline - other.baseline).abs() < 0.2 * self.size
            && self.cells.len() < MAX_TABLE_COLUMNS
            && (other.cells.iter().all(is_figure) || self.cells.iter().chain(&other.cells).all(is_short))
            && other.cells.iter().all(is_apart)
    }

    /// Writes the line with a tab for each column, so that an empty cell keeps its place.
    fn write(&self, columns: &[(f64, f64)], text: &mut String) {
        let mut column = 0;
        for (index, cell) in self.cells.iter().enumerate() {
            let own = columns.iter().position(|(left, right)| cell.overlap(*left, *right) > 0.0).unwrap_or(0);
            let tabs = own.saturating_sub(column).max(usize::from(index > 0));
            column += tabs;
            text.extend([&*"\t".repeat(tabs), &cell.text]);
        }
        text.push('\n');
    }
}

impl Cell {
    /// Each glyph comes with whether a space precedes it.
    fn new(glyphs: &[(&Glyph, bool)]) -> Self {
        let mut letters = Vec::new();
        for (index, (glyph, follows_space)) in glyphs.iter().enumerate() {
            match glyphs[..index].last() {
                Some(_) if *follows_space => letters.push(" "),
                Some((before, _)) if before.text.ends_with(char::is_numeric) && is_raised(glyph, before) => {
                    letters.push(raised_mark(&glyph.text));
                }
                _ => {}
            }
            letters.push(&glyph.text);
        }
        let mut text = String::new();
        for letter in in_reading_order(letters).into_iter().flat_map(str::chars) {
            match letter {
                // These are ligatures, the positional forms of Arabic letters, and radicals that stand for
                // ordinary Chinese characters.
                '\u{FB00}'..='\u{FDFF}' | '\u{FE70}'..='\u{FEFC}' | '\u{2F00}'..='\u{2FD5}' => {
                    text.extend(letter.nfkc())
                }
                _ if letter.is_control() => text.push(' '),
                _ => text.push(letter),
            }
        }
        let right = glyphs.iter().map(|(glyph, _)| glyph.right).fold(f64::MIN, f64::max);
        Self { text, left: glyphs[0].0.left, right }
    }

    /// How much of the cell lies between `left` and `right`. It is negative if they are apart.
    fn overlap(&self, left: f64, right: f64) -> f64 {
        self.right.min(right) - self.left.max(left)
    }
}

fn is_raised(glyph: &Glyph, before: &Glyph) -> bool {
    before.baseline - glyph.baseline > RAISED_BY * before.size
}

/// Puts letters that are given from left to right into the order in which they are read. Reordering for display
/// is its own inverse, except in rare mixtures of directions.
fn in_reading_order(letters: Vec<&str>) -> Vec<&str> {
    let first = |letter: &&str| letter.chars().next().unwrap_or(' ');
    let count =
        |classes: &[BidiClass]| letters.iter().filter(|it| classes.contains(&bidi_class(first(it)))).count();
    let right_to_left = count(&[BidiClass::R, BidiClass::AL]);
    if right_to_left == 0 {
        return letters;
    }
    let base = if right_to_left >= count(&[BidiClass::L]) { Level::rtl() } else { Level::ltr() };
    let line: String = letters.iter().map(first).collect();
    let levels = ParagraphBidiInfo::new(&line, Some(base)).reordered_levels_per_char(0..line.len());
    ParagraphBidiInfo::reorder_visual(&levels).into_iter().map(|index| letters[index]).collect()
}

/// The first lines that form a table, with the left and right edge of each column. Any other line is a block by
/// itself, with no columns.
fn next_block(lines: &[Line]) -> (&[Line], Vec<(f64, f64)>) {
    if lines[0].cells.len() < 2 {
        return (&lines[..1], Vec::new());
    }
    let mut length = 1;
    let mut widest = &lines[0];
    for pair in lines.windows(2) {
        let (above, line) = (&pair[0], &pair[1]);
        let is_near = (0.0..ROW_GAP * line.size).contains(&(line.baseline - above.baseline));
        let columns_under =
            |cell: &Cell| widest.cells.iter().filter(|it| it.overlap(cell.left, cell.right) > 0.0).count();
        if !is_near || line.angle != above.angle || line.cells.len() == 1 && columns_under(&line.cells[0]) > 1
        {
            break;
        }
        length += 1;
        if line.cells.len() > widest.cells.len() {
            widest = line;
        }
    }
    // The fullest rows come first, so that a cell that spans several columns cannot join them.
    let mut rows: Vec<_> = lines[..length].iter().filter(|line| line.cells.len() > 1).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.cells.len()));
    let mut columns: Vec<(f64, f64)> = Vec::new();
    for cell in rows.iter().flat_map(|row| &row.cells) {
        let has_room = columns.len() < MAX_TABLE_COLUMNS;
        let mut under = columns.iter_mut().filter(|(left, right)| cell.overlap(*left, *right) > 0.0);
        match (under.next(), under.next()) {
            (Some((left, right)), None) => (*left, *right) = (left.min(cell.left), right.max(cell.right)),
            (None, _) if has_room => columns.push((cell.left, cell.right)),
            _ => {}
        }
    }
    columns.sort_by(|one, other| one.0.total_cmp(&other.0));
    join_headings_to_their_figures(&mut columns, &rows);
    (&lines[..length], columns)
}

/// A heading that is aligned left may not overlap the figures that are aligned right under it. So two neighbouring
/// columns are one if only the first row uses the left one, and only the other rows use the right one.
fn join_headings_to_their_figures(columns: &mut Vec<(f64, f64)>, rows: &[&Line]) {
    let top = rows.iter().map(|row| row.baseline).fold(f64::MAX, f64::min);
    let is_used = |(left, right): (f64, f64), by_heading: bool| {
        let rows = rows.iter().filter(|row| (row.baseline == top) == by_heading);
        rows.flat_map(|row| &row.cells).any(|cell| cell.overlap(left, right) > 0.0)
    };
    columns.dedup_by(|right, left| {
        let is_one = !is_used(*left, false) && !is_used(*right, true);
        if is_one {
            left.1 = right.1;
        }
        is_one
    });
}
