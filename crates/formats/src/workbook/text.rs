//! Shows a workbook as text: each sheet under a heading, with a line for each row and tabs between the cells.

use super::address::column_name;
use super::{Cell, Sheet, Value, Workbook, formula};
use crate::DocumentError;
use crate::document::Content;

/// After more empty cells than this, a cell is shown with its column's name.
const MAX_BLANK_RUN: u32 = 16;
const MAX_LISTED_RANGES: usize = 50;

impl Workbook {
    /// Calculates the workbook if `calculates` is set, and appends it to `content`.
    pub fn show(&mut self, calculates: bool, content: &mut Content) -> Result<(), DocumentError> {
        let calculation = self.calculate_if(calculates);
        if let Some(remark) = calculation.not_computed_remark().filter(|_| self.is_calculable) {
            content.push_note(&remark)?;
        }
        if !self.is_calculable {
            content.push_note(
                "Stored values. Number formats, comments and charts are not read from this format",
            )?;
        }
        for (index, sheet) in self.sheets.iter().enumerate() {
            let hidden = if sheet.is_hidden { " (hidden)" } else { "" };
            content.push_heading(&format!("Sheet: {}{hidden}", sheet.name))?;
            for row in sheet.rows().filter(|row| !row.iter().all(Cell::is_blank)) {
                let stored = |cell: &Cell| calculation.stale.get(&(index, cell.at));
                self.show_row(sheet, row, stored, content)?;
            }
            if content.is_labelled() {
                for note in notes(sheet) {
                    content.push_note(&note)?;
                }
            }
        }
        for name in self.names.iter().filter(|name| !name.is_internal) {
            content.push_note(&format!("name {} {}", name.name, formula::display(&name.formula)))?;
        }
        if self.has_macros {
            content.push_note("macros, not shown")?;
        }
        Ok(())
    }

    fn show_row<'a>(
        &self,
        sheet: &Sheet,
        row: &[Cell],
        stale_value: impl Fn(&Cell) -> Option<&'a Value>,
        content: &mut Content,
    ) -> Result<(), DocumentError> {
        let number = row[0].at.row;
        let hidden = if sheet.hidden_rows.contains(&number) { " (hidden)" } else { "" };
        content.push_label(&format!("row {number}{hidden}: "))?;
        let mut previous = None;
        for cell in row.iter().filter(|cell| !cell.is_blank()) {
            let gap = cell.at.column - previous.unwrap_or(1);
            if gap > MAX_BLANK_RUN {
                content.push(if previous.is_some() { "\t" } else { "" })?;
                content.push_label(&format!("[{}] ", column_name(cell.at.column)))?;
            } else if previous.is_some() || content.is_labelled() {
                content.push(&"\t".repeat(gap as usize))?;
            }
            let text = if content.is_labelled() {
                let marked = sheet.marked_texts.get(&cell.at).filter(|_| cell.is_constant());
                marked.map_or_else(|| self.labelled(cell, stale_value(cell)), ToString::to_string)
            } else {
                self.plain_text(cell)
            };
            content.push(&text.replace(['\t', '\r', '\n'], " "))?;
            previous = Some(cell.at.column);
        }
        content.push("\n")
    }

    /// The cell as it is shown, followed in brackets by what that hides: more digits, a formula, a stale result.
    fn labelled(&self, cell: &Cell, stale_value: Option<&Value>) -> String {
        let shown = self.shown_text(cell);
        let mut details = Vec::new();
        if let Value::Number(number) = cell.value
            && self.date_text(cell).is_none()
            && !shows_exactly(&shown, number)
        {
            details.push(cell.value.text());
        }
        details.extend(cell.formula_text().filter(|_| cell.value != Value::Empty).map(formula::display));
        details.extend(stale_value.map(|stored| format!("stored as {}", stored.text())));
        if self.style(cell).is_struck {
            details.push("struck".into());
        }
        if details.is_empty() {
            shown
        } else {
            format!("{shown} [{}]", details.join("; ")).trim_start().into()
        }
    }
}

/// Whether the formatted text has all of the number's digits.
fn shows_exactly(shown: &str, number: f64) -> bool {
    let digits: String = shown.chars().filter(|it| it.is_ascii_digit() || *it == '.').collect();
    let scale = if shown.contains('%') { 100.0 } else { 1.0 };
    let size = number.abs() * scale;
    shown.parse() == Ok(number) || digits.parse::<f64>().is_ok_and(|it| (it - size).abs() <= size * 1e-13)
}

/// A line for each thing on the sheet that is not a cell.
fn notes(sheet: &Sheet) -> Vec<String> {
    let mut notes = Vec::new();
    let mut list = |title: &str, items: Vec<String>| {
        if !items.is_empty() {
            let more = if items.len() > MAX_LISTED_RANGES { ", and more" } else { "" };
            notes.push(format!("{title}: {}{more}", items[..items.len().min(MAX_LISTED_RANGES)].join(", ")));
        }
    };
    let columns = |&(first, last): &(u32, u32)| format!("{}:{}", column_name(first), column_name(last));
    list("hidden columns", sheet.hidden_columns.iter().map(columns).collect());
    list("merged", sheet.merged.iter().map(ToString::to_string).collect());
    list("tables", sheet.tables.iter().map(|table| format!("{} {}", table.name, table.range)).collect());
    notes.extend(sheet.comments.iter().map(|(cell, text)| format!("comment on {cell}: {text}")));
    notes.extend(sheet.text_boxes.iter().map(|text| format!("text box: {text}")));
    notes.extend(
        sheet.charts.iter().map(|chart| format!("{} of {}", chart.name, chart.references.join(", "))),
    );
    let counts = [
        ("pictures", sheet.pictures),
        ("pivot tables", sheet.pivot_tables),
        ("validation rules", sheet.validation_rules),
        ("conditional formats", sheet.conditional_formats),
        ("sparklines", sheet.sparklines),
        ("slicers", sheet.slicers),
    ];
    let present = counts.iter().filter(|(_, count)| *count > 0);
    notes.extend(present.map(|(what, count)| format!("{what}, not shown: {count}")));
    notes
}
