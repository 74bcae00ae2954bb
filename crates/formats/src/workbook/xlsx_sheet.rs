//! Streams the cells of one sheet of an xlsx file.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use quick_xml::events::BytesStart;
use regex::{Captures, Regex};

use super::address::{LAST_COLUMN, LAST_ROW, Position, Range};
use super::xlsx_strings::{SharedStrings, TextCollector};
use super::{Cell, Formula, FormulaKind, Sheet, Value, display, formula, too_many};
use crate::document::package::Package;
use crate::document::xml::{Node, attributes};
use crate::{DocumentError, excerpt, fixed_regex};

/// Reads the cells of `sheet.part`, and fails if there are more than `room`.
pub(super) fn read(
    package: &mut Package,
    sheet: &mut Sheet,
    strings: &SharedStrings,
    counts_from_1904: bool,
    room: usize,
) -> Result<(), DocumentError> {
    let part = sheet.part.clone();
    let mut reader = SheetReader {
        sheet,
        strings,
        counts_from_1904,
        at: Position::default(),
        cell: OpenCell::default(),
        is_in_cell: false,
        is_in_list_rule: false,
        shared_formulas: HashMap::new(),
    };
    package.walk(&part, |node| {
        reader.visit(node).map_err(|cause| DocumentError::damaged(&part, cause))?;
        if reader.sheet.cells.len() > room { Err(too_many("cells")) } else { Ok(()) }
    })?;
    sheet.sort_cells();
    mark_array_results(sheet);
    Ok(())
}

fn mark_array_results(sheet: &mut Sheet) {
    let ranges: Vec<_> =
        sheet.cells.iter().map(Cell::result_range).filter(|it| it.first != it.last).collect();
    for range in ranges {
        let indexes = sheet.indexes_in_rows(range.rows());
        for cell in sheet.cells[indexes].iter_mut().filter(|it| range.contains(it.at) && it.formula.is_none())
        {
            cell.is_array_result = true;
        }
    }
}

struct SheetReader<'a> {
    sheet: &'a mut Sheet,
    strings: &'a SharedStrings,
    counts_from_1904: bool,
    /// The position of the latest cell. A row or a cell that has no address follows the one before it.
    at: Position,
    cell: OpenCell,
    is_in_cell: bool,
    is_in_list_rule: bool,
    /// The first cell and the text of each shared formula, by its id.
    shared_formulas: HashMap<String, (Position, String)>,
}

/// What has been read of a `c` element. The buffers are used again for each cell.
#[derive(Default)]
struct OpenCell {
    value_type: String,
    style: u32,
    is_dynamic: bool,
    value: String,
    /// It has a `v` element, which may be empty.
    has_value: bool,
    formula: String,
    formula_kind: Option<FormulaKind>,
    shared_id: Option<String>,
    inline_text: TextCollector,
    inside: Inside,
}

#[derive(Default, PartialEq)]
enum Inside {
    #[default]
    Other,
    Value,
    Formula,
}

impl SheetReader<'_> {
    fn visit(&mut self, node: Node) -> Result<(), String> {
        if !self.is_in_cell {
            return match node {
                Node::Open("c", element) => self.open_cell(element),
                Node::Open(name, element) => {
                    self.open_other(name, element);
                    Ok(())
                }
                Node::Text(text) if self.is_in_list_rule => {
                    self.sheet.list_sources.last_mut().into_iter().for_each(|source| source.push_str(text));
                    Ok(())
                }
                Node::Close("formula1" | "dataValidation") => {
                    self.is_in_list_rule = false;
                    Ok(())
                }
                _ => Ok(()),
            };
        }
        match node {
            Node::Close("c") => return self.close_cell(),
            Node::Open("v", _) => {
                self.cell.inside = Inside::Value;
                self.cell.has_value = true;
            }
            Node::Open("f", element) => self.open_formula(element),
            Node::Close("v" | "f") => self.cell.inside = Inside::Other,
            Node::Text(text) if self.cell.inside == Inside::Value => self.cell.value.push_str(text),
            Node::Text(text) if self.cell.inside == Inside::Formula => self.cell.formula.push_str(text),
            _ => self.cell.inline_text.visit(&node),
        }
        Ok(())
    }

    fn open_other(&mut self, name: &str, element: &BytesStart) {
        let get = |name| attributes(element).find(|(key, _)| *key == name).map(|(_, value)| value);
        let number = |name| get(name).and_then(|value| value.parse::<u32>().ok());
        let is_hidden = || matches!(get("hidden").as_deref(), Some("1" | "true"));
        match name {
            "row" => {
                self.at = Position { row: number("r").unwrap_or(self.at.row.saturating_add(1)), column: 0 };
                if is_hidden() && self.at.row <= LAST_ROW {
                    self.sheet.hidden_rows.insert(self.at.row);
                }
            }
            "col" if is_hidden() => self.sheet.hidden_columns.extend(number("min").zip(number("max"))),
            "autoFilter" => self.sheet.has_filter = true,
            "sheetPr" => self.sheet.has_filter |= matches!(get("filterMode").as_deref(), Some("1" | "true")),
            "mergeCell" => self.sheet.merged.extend(get("ref").and_then(|it| Range::parse(&it))),
            "dataValidation" => {
                self.sheet.validation_rules += 1;
                self.is_in_list_rule = get("type").as_deref() == Some("list");
                self.sheet.list_sources.extend(self.is_in_list_rule.then(String::new));
            }
            "hyperlink" => {
                self.sheet
                    .linked_rows
                    .extend(get("ref").and_then(|it| Range::parse(&it)).map(|it| it.first.row));
            }
            "cfRule" => self.sheet.conditional_formats += 1,
            "sparkline" => self.sheet.sparklines += 1,
            "slicer" => self.sheet.slicers += 1,
            _ => {}
        }
    }

    fn open_cell(&mut self, element: &BytesStart) -> Result<(), String> {
        self.is_in_cell = true;
        self.at.column += 1;
        let cell = &mut self.cell;
        cell.value_type.clear();
        cell.value.clear();
        cell.has_value = false;
        cell.style = 0;
        cell.is_dynamic = false;
        for (key, value) in attributes(element) {
            match key {
                "r" => {
                    self.at = Position::parse(&value)
                        .ok_or_else(|| format!("{:?} is not a cell's address", excerpt(&value, 20)))?;
                }
                "t" => cell.value_type.push_str(&value),
                "s" => cell.style = value.parse().unwrap_or(0),
                "cm" => cell.is_dynamic = true,
                _ => {}
            }
        }
        if self.at.column > LAST_COLUMN || !(1..=LAST_ROW).contains(&self.at.row) {
            return Err(format!(
                "a cell is outside the {LAST_ROW} rows and {LAST_COLUMN} columns of a sheet"
            ));
        }
        Ok(())
    }

    fn open_formula(&mut self, element: &BytesStart) {
        let get = |name| attributes(element).find(|(key, _)| *key == name).map(|(_, value)| value);
        let range = || {
            let range = get("ref").and_then(|it| Range::parse(&it));
            range.filter(|range| range.first == self.at).unwrap_or(Range::cell(self.at))
        };
        self.cell.inside = Inside::Formula;
        self.cell.formula_kind = Some(match get("t").as_deref() {
            Some("array") if self.cell.is_dynamic => FormulaKind::Spill(range()),
            Some("array") => FormulaKind::Array(range()),
            Some("dataTable") => FormulaKind::DataTable(range()),
            Some("shared") => {
                self.cell.shared_id = get("si").map(Cow::into_owned);
                FormulaKind::Single
            }
            _ => FormulaKind::Single,
        });
    }

    fn close_cell(&mut self) -> Result<(), String> {
        self.is_in_cell = false;
        let formula = self.take_formula().map(Box::new);
        let value = match self.take_value()? {
            Value::Empty if formula.is_some() && self.cell.has_value && self.cell.value_type == "str" => {
                Value::Text("".into())
            }
            value => value,
        };
        if formula.is_some() || value != Value::Empty {
            let cell = Cell { at: self.at, value, style: self.cell.style, formula, is_array_result: false };
            self.sheet.cells.push(cell);
        }
        Ok(())
    }

    fn take_formula(&mut self) -> Option<Formula> {
        let kind = self.cell.formula_kind.take()?;
        let mut text = self.cell.formula.trim().trim_start_matches('=').to_owned();
        self.cell.formula.clear();
        match self.cell.shared_id.take() {
            Some(id) if text.is_empty() => {
                let (origin, shared) = self.shared_formulas.get(&id)?;
                text = formula::copy(shared, *origin, self.at);
            }
            Some(id) => _ = self.shared_formulas.insert(id, (self.at, text.clone())),
            None if matches!(kind, FormulaKind::DataTable(_)) => text = "TABLE()".into(),
            None => {}
        }
        (!text.is_empty()).then_some(Formula { text, kind })
    }

    fn take_value(&mut self) -> Result<Value, String> {
        if !self.cell.inline_text.is_empty() {
            let (text, marked) = self.cell.inline_text.take();
            self.sheet.marked_texts.extend(marked.map(|marked| (self.at, marked)));
            return Ok(Value::Text(text));
        }
        let text = self.cell.value.trim();
        Ok(match self.cell.value_type.as_str() {
            "str" | "inlineStr" if !self.cell.value.is_empty() => {
                Value::Text(unescape(&self.cell.value).into())
            }
            _ if text.is_empty() => Value::Empty,
            "s" => {
                let index = text.parse().unwrap_or(usize::MAX);
                if let Some(marked) = self.strings.marked.get(&index) {
                    self.sheet.marked_texts.insert(self.at, marked.clone());
                }
                let string = self.strings.texts.get(index);
                Value::Text(string.ok_or_else(|| format!("the text of cell {} is missing", self.at))?.clone())
            }
            "b" => Value::Boolean(matches!(text, "1" | "true")),
            "e" => Value::Error(text.into()),
            "d" => display::parse_date(text, self.counts_from_1904)
                .map_or_else(|| Value::Text(text.into()), Value::Number),
            _ => match text.parse::<f64>() {
                Ok(number) if number.is_finite() => Value::Number(number),
                Ok(_) => Value::Error("#NUM!".into()),
                Err(_) => Value::Text(text.into()),
            },
        })
    }
}

/// How xlsx writes a character that XML cannot hold.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| fixed_regex("_x([0-9A-Fa-f]{4})_"));

pub(super) fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains("_x") {
        return text.into();
    }
    ESCAPE.replace_all(text, |found: &Captures| {
        let character = u32::from_str_radix(&found[1], 16).ok().and_then(char::from_u32);
        character.map_or_else(|| found[0].to_owned(), String::from)
    })
}

pub(super) fn escape(text: &str) -> String {
    let escape_character = |it: char| match it {
        '\t' | '\n' => it.to_string(),
        '\0'..='\x1F' | '\u{FFFE}' | '\u{FFFF}' => format!("_x{:04X}_", u32::from(it)),
        _ => it.to_string(),
    };
    ESCAPE.replace_all(text, "_x005F$0").chars().map(escape_character).collect()
}
