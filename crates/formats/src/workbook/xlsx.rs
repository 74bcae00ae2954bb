//! Reads the parts of an xlsx file, other than the sheets' cells.

use super::address::Range;
use super::xlsx_sheet;
use super::xlsx_strings::SharedStrings;
use super::{DefinedName, MAX_CELLS, Sheet, Style, Table, Workbook, display};
use crate::DocumentError;
use crate::document::chart::Chart;
use crate::document::package::Package;
use crate::document::xml::Element;

pub(super) fn read(package: &mut Package) -> Result<Workbook, DocumentError> {
    let main = package.main_part.clone();
    let root = package.tree(&main)?;
    let is_set = |element, name| root.child(element).is_some_and(|it| it.is_set(name));
    let precision = root.child("calcPr").and_then(|it| it.get("fullPrecision"));
    let counts_from_1904 = is_set("workbookPr", "date1904");
    let mut workbook = Workbook {
        sheets: Vec::new(),
        names: root.find_all("definedName").into_iter().map(defined_name).collect(),
        styles: package.linked_trees(&main, "styles")?.first().map(styles).unwrap_or_default(),
        has_macros: package.has_macros(),
        counts_from_1904,
        saved_on: day_of_saving(package, counts_from_1904),
        iterates: is_set("calcPr", "iterate"),
        rounds_as_shown: matches!(precision, Some("0" | "false")),
        asks_for_calculation: is_set("calcPr", "fullCalcOnLoad"),
        is_calculable: true,
    };
    let strings = SharedStrings::read(package, &main)?;
    let links = package.relationships(&main)?;
    let mut room = MAX_CELLS;
    for entry in root.child("sheets").into_iter().flat_map(Element::children) {
        let name = xlsx_sheet::unescape(entry.get("name").unwrap_or_default()).into_owned();
        let is_hidden = entry.get("state").is_some_and(|state| state != "visible");
        let mut sheet = Sheet { name, is_hidden, ..Sheet::default() };
        match links.iter().find(|link| Some(link.id.as_str()) == entry.link_id()) {
            Some(link) => {
                sheet.part = link.target.clone();
                xlsx_sheet::read(package, &mut sheet, &strings, workbook.counts_from_1904, room)?;
                room -= sheet.cells.len();
                read_attachments(package, &mut sheet)?;
            }
            // A macro module of an old workbook is listed as a sheet that names no part.
            None if entry.link_id().is_none_or(str::is_empty) => {}
            None => return Err(DocumentError::damaged(&main, format!("sheet {:?} has no part", sheet.name))),
        }
        workbook.sheets.push(sheet);
    }
    Ok(workbook)
}

/// A workbook can be read without its properties, so a fault in them is left to the check of all parts.
fn day_of_saving(package: &mut Package, counts_from_1904: bool) -> Option<f64> {
    let properties = package.linked_trees("", "core-properties").ok()?;
    let time = properties.first()?.child("modified")?.text();
    display::parse_date(time.split('T').next()?, counts_from_1904)
}

fn defined_name(element: &Element) -> DefinedName {
    let name = element.get("name").unwrap_or_default().to_owned();
    DefinedName {
        is_internal: element.is_set("hidden") || name.starts_with("_xl"),
        name,
        formula: element.text().trim_start_matches('=').to_owned(),
        sheet: element.number("localSheetId").map(|index| index as usize),
    }
}

fn styles(part: &Element) -> Vec<Style> {
    let list = |name| part.child(name).into_iter().flat_map(Element::children);
    let fonts: Vec<_> = list("fonts").collect();
    let style = |entry: &Element| {
        let id = entry.number("numFmtId").unwrap_or(0);
        let custom = list("numFmts").find(|format| format.number("numFmtId") == Some(id));
        let format = match custom.and_then(|format| format.get("formatCode")) {
            Some(code) => code.to_owned(),
            // These are the date formats of East Asian locales.
            None if matches!(id, 27..=36 | 50..=58) => "yyyy-mm-dd".to_owned(),
            None if id < 50 => ironcalc_base::number_format::get_num_fmt(id as i32, &[]),
            None => String::new(),
        };
        let font = fonts.get(entry.number("fontId").unwrap_or(0) as usize);
        let has = |name| {
            font.and_then(|font| font.child(name))
                .is_some_and(|it| !matches!(it.get("val"), Some("0" | "false")))
        };
        Style {
            format: if format.eq_ignore_ascii_case("general") { String::new() } else { format },
            is_struck: has("strike"),
            is_bold: has("b"),
        }
    };
    list("cellXfs").map(style).collect()
}

/// Reads what a sheet keeps in other parts.
fn read_attachments(package: &mut Package, sheet: &mut Sheet) -> Result<(), DocumentError> {
    let part = sheet.part.clone();
    sheet.pivot_tables = package.linked(&part, "pivotTable")?.len();
    sheet.tables = package.linked_trees(&part, "table")?.iter().filter_map(table).collect();
    for comments in package.linked_trees(&part, "comments")? {
        for comment in comments.find_all("comment") {
            sheet.comments.push((comment.get("ref").unwrap_or_default().to_owned(), comment.words()));
        }
    }
    for drawing_part in package.linked(&part, "drawing")? {
        let mut drawing = package.tree(&drawing_part)?;
        // A fallback repeats, for older programs, what the drawing already has.
        drawing.change_all(&mut |element| element.remove_children(|child| child.name() == "Fallback"));
        sheet.pictures += drawing.find_all("pic").len();
        for shape in drawing.find_all("txBody") {
            let paragraphs: Vec<_> = shape.children_named("p").map(Element::words).collect();
            sheet.text_boxes.extend(Some(paragraphs.join(" ")).filter(|text| !text.trim().is_empty()));
        }
        for kind in ["chart", "chartEx"] {
            sheet.charts.extend(package.linked_trees(&drawing_part, kind)?.iter().map(Chart::new));
        }
    }
    Ok(())
}

fn table(part: &Element) -> Option<Table> {
    let name = |column: &Element| xlsx_sheet::unescape(column.get("name").unwrap_or_default()).into_owned();
    Some(Table {
        name: part.get("displayName").or(part.get("name"))?.to_owned(),
        range: Range::parse(part.get("ref")?)?,
        columns: part.find_all("tableColumn").into_iter().map(name).collect(),
        header_rows: part.number("headerRowCount").unwrap_or(1),
        totals_rows: part.number("totalsRowCount").unwrap_or(0),
    })
}
