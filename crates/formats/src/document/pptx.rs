//! Extracts the text of a PowerPoint presentation, slide by slide.

use std::collections::HashSet;

use super::chart::Chart;
use super::docx::numbering::format_number;
use super::package::{Package, Relationship};
use super::runs::in_font;
use super::xml::Element;
use super::{Content, DocumentError, Heading, math};

const LIST_LEVELS: usize = 9;

pub(super) fn read(package: &mut Package, content: &mut Content) -> Result<(), DocumentError> {
    let main = package.main_part.clone();
    let links = package.relationships(&main)?;
    if package.has_macros() {
        content.count("macros");
    }
    let mut seen = HashSet::new();
    let root = package.tree(&main)?;
    for (number, entry) in (1..).zip(root.find_all("sldId").into_iter().filter_map(Element::link_id)) {
        let link = links.iter().find(|link| link.id == entry && seen.insert(link.target.to_lowercase()));
        let link = link
            .ok_or_else(|| DocumentError::damaged(&main, format!("slide {entry} has no part of its own")))?;
        read_slide(package, &link.target, number, content)?;
    }
    Ok(())
}

fn read_slide(
    package: &mut Package,
    part: &str,
    number: usize,
    content: &mut Content,
) -> Result<(), DocumentError> {
    let slide = package.tree(part)?;
    let is_title = |shape: &&Element| matches!(placeholder_type(shape), Some("title" | "ctrTitle"));
    let title =
        slide.find_all("sp").into_iter().find(is_title).map(Element::words).filter(|it| !it.is_empty());
    let title = title.unwrap_or_else(|| format!("Slide {number}"));
    content.headings.push(Heading { level: 1, title, offset: content.text.len() });
    let hidden = if matches!(slide.get("show"), Some("0" | "false")) { " (hidden)" } else { "" };
    content.push_heading(&format!("Slide {number}{hidden}"))?;
    content.slides += 1;

    let links = package.relationships(part)?;
    content.has_graphics |= links.iter().any(|link| matches!(link.kind.as_str(), "image" | "media"));
    Reader { package, links: &links, content }.children(&slide)?;
    for notes in package.linked_trees(part, "notesSlide")? {
        let is_text =
            |shape: &&Element| placeholder_type(shape) != Some("sldNum") && !shape.words().trim().is_empty();
        for shape in notes.find_all("sp").into_iter().filter(is_text) {
            content.count("speaker's notes");
            content.push_heading("notes")?;
            Reader { package, links: &[], content }.children(shape)?;
        }
    }
    for comments in package.linked_trees(part, "comments")? {
        for comment in comments.children() {
            content.count("comments");
            content.push_note(&format!(
                "comment: {}",
                comment.child("text").map_or(comment.words(), Element::text)
            ))?;
        }
    }
    Ok(())
}

fn placeholder_type(shape: &Element) -> Option<&str> {
    shape.find("ph")?.get("type")
}

/// Appends the chart or the SmartArt diagram that an element links to. Word documents have them too.
pub(super) fn push_linked_graphic(
    package: &mut Package,
    links: &[Relationship],
    element: &Element,
    content: &mut Content,
) -> Result<(), DocumentError> {
    let id = element.link_id().or(element.get("dm"));
    let Some(link) = links.iter().find(|link| Some(link.id.as_str()) == id && package.has(&link.target))
    else {
        return Ok(());
    };
    let part = package.tree(&link.target)?;
    if element.name() == "chart" {
        return content.push_chart(&Chart::new(&part));
    }
    content.count("diagrams");
    content.has_graphics = true;
    let boxes: Vec<_> =
        part.find_all("p").into_iter().map(Element::words).filter(|it| !it.is_empty()).collect();
    content.push_labelled_words("diagram", &boxes.join("; "))
}

struct Reader<'a, 'b> {
    package: &'a mut Package<'b>,
    links: &'a [Relationship],
    content: &'a mut Content,
}

impl Reader<'_, '_> {
    fn children(&mut self, parent: &Element) -> Result<(), DocumentError> {
        let mut counters = [0; LIST_LEVELS];
        for child in parent.children() {
            if child.name() == "p" {
                self.content.push_label(&list_label(child, &mut counters).unwrap_or_default())?;
            }
            self.element(child)?;
        }
        Ok(())
    }

    fn element(&mut self, element: &Element) -> Result<(), DocumentError> {
        match element.name() {
            "pPr" | "Fallback" => {}
            "t" => self.content.push(&element.text())?,
            "oMath" => self.content.push(&math::text(element))?,
            "br" => self.content.end_line(),
            "r" if element.child("t").is_some() => self.run(element)?,
            "p" => {
                self.children(element)?;
                self.content.end_line();
            }
            "tbl" => {
                self.content.count("tables");
                self.children(element)?;
            }
            "tr" => {
                self.children(element)?;
                self.content.end_row();
            }
            // A merged cell is followed by the cells that it covers, so each counts as one column.
            "tc" => {
                let start = self.content.text.len();
                self.children(element)?;
                self.content.push_cell(start, 1)?;
            }
            "pic" => {
                self.content.push_picture(element.find("cNvPr").and_then(|it| it.get("descr")))?;
                self.content.end_line();
            }
            "oleObj" => self.content.push_note("embedded document, not shown")?,
            "chart" | "relIds" => push_linked_graphic(self.package, self.links, element, self.content)?,
            _ => self.children(element)?,
        }
        Ok(())
    }

    fn run(&mut self, run: &Element) -> Result<(), DocumentError> {
        let properties = run.child("rPr");
        let get = |name| properties.and_then(|it| it.get(name));
        let text = run.child("t").map(Element::text).unwrap_or_default();
        // The font in `sym` is only for characters of the private range.
        let kind = if text.chars().all(|it| it >= '\u{E000}') { "sym" } else { "latin" };
        let text = in_font(&text, properties.and_then(|it| it.child(kind)?.get("typeface")));
        if get("strike").is_some_and(|it| it != "noStrike") {
            return self.content.push_label(&format!("[struck: {text}]"));
        }
        if get("baseline").is_some_and(|it| !it.starts_with(['-', '0'])) {
            return self.content.push_raised(&text);
        }
        self.content.push(&text)
    }
}

/// Counts a paragraph, and returns its number if it is an item of a numbered list.
fn list_label(paragraph: &Element, counters: &mut [u32; LIST_LEVELS]) -> Option<String> {
    let properties = paragraph.child("pPr");
    let level = (properties.and_then(|it| it.number("lvl")).unwrap_or(0) as usize).min(LIST_LEVELS - 1);
    let before = counters[level];
    counters[level..].fill(0);
    let numbering = properties?.child("buAutoNum").filter(|_| !paragraph.words().is_empty())?;
    counters[level] = before + 1;
    let scheme = numbering.get("type").unwrap_or_default();
    let formats = [
        ("alphaLc", "lowerLetter"),
        ("alphaUc", "upperLetter"),
        ("romanLc", "lowerRoman"),
        ("romanUc", "upperRoman"),
    ];
    let format = formats.iter().find(|(start, _)| scheme.starts_with(start)).map_or("", |(_, format)| format);
    let number = format_number(numbering.number("startAt").unwrap_or(1).saturating_add(before), format);
    Some(format!("{}{number}{} ", "  ".repeat(level), if scheme.contains("Paren") { ")" } else { "." }))
}
