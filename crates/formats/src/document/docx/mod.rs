//! Extracts the text of a Word document. Each paragraph or table row becomes a line, with tabs between the cells.

pub(super) mod numbering;
mod styles;

use numbering::Numbering;
use styles::{Styles, paragraph_style};

use super::package::{Package, Relationship};
use super::runs::in_font;
use super::xml::Element;
use super::{Content, DocumentError, Heading, math};

/// The parts with text outside the body, by the kind of their relationship.
const OTHER_TEXT: [&str; 5] = ["header", "footer", "footnotes", "endnotes", "comments"];

pub(super) fn read(package: &mut Package, content: &mut Content) -> Result<(), DocumentError> {
    let main = package.main_part.clone();
    content.has_graphics = package.has_graphics();
    if package.has_macros() {
        content.count("macros");
    }
    let styles = Styles::new(package.linked_trees(&main, "styles")?.pop().unwrap_or_default());
    let numbering = Numbering::new(package.linked_trees(&main, "numbering")?.pop().unwrap_or_default());
    let mut reader = Reader {
        package,
        content,
        styles: &styles,
        numbering,
        links: Vec::new(),
        open_mark: None,
        is_body: true,
    };
    reader.read_part(&main)?;
    reader.is_body = false;
    for kind in OTHER_TEXT {
        for part in reader.package.linked(&main, kind)? {
            let before = reader.content.text.len();
            reader.content.push_heading(kind)?;
            let start = reader.content.text.len();
            reader.read_part(&part)?;
            if reader.content.text[start..].trim().is_empty() {
                reader.content.text.truncate(before);
            } else {
                // Sections may share one or repeat it, so only its presence counts.
                reader.content.counts.extend(match kind {
                    "header" => Some(("page headers", 1)),
                    "footer" => Some(("page footers", 1)),
                    _ => None,
                });
                reader.content.headings.push(Heading { level: 1, title: kind.into(), offset: before });
            }
        }
    }
    Ok(())
}

struct Reader<'a, 'b> {
    package: &'a mut Package<'b>,
    content: &'a mut Content,
    styles: &'a Styles,
    numbering: Numbering,
    /// The relationships of the part that is being read.
    links: Vec<Relationship>,
    /// The mark whose bracket is open, so that neighbouring runs can share it.
    open_mark: Option<Mark>,
    /// Whether the text is the body's own, and not that of a table or a footer.
    is_body: bool,
}

/// Why text is not ordinary text.
#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Inserted,
    Deleted,
    Struck,
    Hidden,
}

/// What an element inherits from those around it.
#[derive(Clone, Copy, Default)]
struct Context<'a> {
    mark: Option<Mark>,
    paragraph_style: Option<&'a str>,
    /// Whether the font is Symbol, which draws Greek letters for Latin ones.
    is_greek: bool,
    is_raised: bool,
}

impl Reader<'_, '_> {
    fn read_part(&mut self, part: &str) -> Result<(), DocumentError> {
        self.links = self.package.relationships(part)?;
        let root = self.package.tree(part)?;
        self.children(&root, Context::default())?;
        self.set_mark(None)?;
        self.content.end_line();
        Ok(())
    }

    fn children(&mut self, parent: &Element, context: Context) -> Result<(), DocumentError> {
        parent.children().try_for_each(|child| self.element(child, context))
    }

    fn element(&mut self, element: &Element, context: Context) -> Result<(), DocumentError> {
        let marked = |mark| Context { mark: Some(mark), ..context };
        let id = element.get("id").unwrap_or_default();
        match element.name() {
            // Properties have `tab`, `ins` and `del` elements of their own, and a fallback repeats its sibling.
            "pPr" | "rPr" | "trPr" | "tcPr" | "tblPr" | "sdtPr" | "sectPr" | "Fallback" => Ok(()),
            "p" => self.paragraph(element, context),
            "r" => self.run(element, context),
            "t" | "delText" => {
                self.words(&in_font(&element.text(), context.is_greek.then_some("Symbol")), context)
            }
            "tab" | "ptab" => self.words("\t", context),
            "br" | "cr" => self.words("\n", context),
            "noBreakHyphen" => self.words("-", context),
            "sym" => self.words(&symbol(element), context),
            "oMath" => self.words(&math::text(element), context),
            "checkBox" => self.words(if is_checked(element) { "☒" } else { "☐" }, context),
            "ins" | "moveTo" => self.children(element, marked(Mark::Inserted)),
            "del" | "moveFrom" => self.children(element, marked(Mark::Deleted)),
            "tbl" => self.table(element, context),
            "tr" => self.row(element, context),
            "tc" => self.cell(element, context),
            "hyperlink" => self.hyperlink(element, context),
            "footnoteReference" => self.content.push_label(&format!("[footnote {id}]")),
            "endnoteReference" => self.content.push_label(&format!("[endnote {id}]")),
            "commentReference" => self.content.push_label(&format!("[comment {id}]")),
            "footnote" | "endnote" | "comment" => self.note(element),
            "inline" | "anchor" if element.find("pic").is_some() => {
                self.content.push_picture(element.child("docPr").and_then(|it| it.get("descr")))?;
                self.children(element, context)
            }
            "imagedata" => self.content.push_picture(element.get("title")),
            "OLEObject" | "altChunk" => self.content.push_label("[embedded document, not shown]"),
            "chart" | "relIds" => {
                super::pptx::push_linked_graphic(self.package, &self.links, element, self.content)
            }
            _ => self.children(element, context),
        }
    }

    fn paragraph(&mut self, paragraph: &Element, context: Context) -> Result<(), DocumentError> {
        // A text box has paragraphs inside another paragraph.
        self.set_mark(None)?;
        if !self.content.text.ends_with('\t') {
            self.content.end_line();
        }
        let offset = self.content.text.len();
        let level = self.styles.heading_level(paragraph).filter(|_| self.is_body);
        let label = self.numbering.next_label(paragraph, self.styles).unwrap_or_default();
        match level {
            Some(level) => {
                self.content.push_label(&format!("{} {}", "#".repeat(level as usize), label.trim_start()))?
            }
            None => self.content.push_label(&label)?,
        }
        let start = self.content.text.len();
        self.children(paragraph, Context { paragraph_style: paragraph_style(paragraph), ..context })?;
        self.set_mark(None)?;
        let words = self.content.text.get(start..).unwrap_or_default().trim();
        match level {
            Some(_) if words.is_empty() => self.content.text.truncate(offset),
            Some(level) => self.content.headings.push(Heading { level, title: words.to_owned(), offset }),
            None => {}
        }
        if self.content.text.len() > offset {
            self.content.end_line();
        }
        Ok(())
    }

    fn run(&mut self, run: &Element, mut context: Context) -> Result<(), DocumentError> {
        let property = |name| self.styles.run_property(run, context.paragraph_style, name);
        let is_on =
            |name| property(name).is_some_and(|it| !matches!(it.get("val"), Some("0" | "false" | "off")));
        context.is_raised = property("vertAlign").and_then(|it| it.get("val")) == Some("superscript");
        context.is_greek = property("rFonts").and_then(|it| it.get("ascii")) == Some("Symbol");
        if context.mark != Some(Mark::Deleted) {
            let is_struck = is_on("strike") || is_on("dstrike");
            context.mark = is_on("vanish")
                .then_some(Mark::Hidden)
                .or(is_struck.then_some(Mark::Struck))
                .or(context.mark);
        }
        self.children(run, context)
    }

    fn words(&mut self, text: &str, context: Context) -> Result<(), DocumentError> {
        let counts = matches!(context.mark, None | Some(Mark::Inserted));
        if text.is_empty() || !counts && !self.content.is_labelled() {
            return Ok(());
        }
        self.set_mark(context.mark)?;
        if context.is_raised { self.content.push_raised(text) } else { self.content.push(text) }
    }

    fn set_mark(&mut self, mark: Option<Mark>) -> Result<(), DocumentError> {
        if mark == self.open_mark {
            return Ok(());
        }
        if std::mem::replace(&mut self.open_mark, mark).is_some() {
            self.content.push_label("]")?;
        }
        self.content.push_label(match mark {
            None => "",
            Some(Mark::Inserted) => "[inserted: ",
            Some(Mark::Deleted) => "[deleted: ",
            Some(Mark::Struck) => "[struck: ",
            Some(Mark::Hidden) => "[hidden: ",
        })
    }

    fn hyperlink(&mut self, link: &Element, context: Context) -> Result<(), DocumentError> {
        self.children(link, context)?;
        match self.links.iter().find(|it| Some(it.id.as_str()) == link.link_id()) {
            Some(found) if found.target != link.words() => {
                self.content.push_label(&format!(" [link: {}]", found.target))
            }
            _ => Ok(()),
        }
    }

    fn note(&mut self, note: &Element) -> Result<(), DocumentError> {
        // The other types are the lines that Word draws above the notes.
        if note.get("type").is_some_and(|kind| kind != "normal") {
            return Ok(());
        }
        self.content.count(if note.name() == "comment" { "comments" } else { "footnotes and endnotes" });
        let author = note.get("author").filter(|it| !it.is_empty()).map(|name| format!(" by {name}"));
        let id = note.get("id").unwrap_or_default();
        self.content.push_label(&format!("[{} {id}{}]\t", note.name(), author.unwrap_or_default()))?;
        self.children(note, Context::default())?;
        self.content.end_line();
        Ok(())
    }

    fn table(&mut self, table: &Element, context: Context) -> Result<(), DocumentError> {
        self.content.count("tables");
        let was_body = std::mem::replace(&mut self.is_body, false);
        self.children(table, context)?;
        self.is_body = was_body;
        Ok(())
    }

    fn row(&mut self, row: &Element, mut context: Context) -> Result<(), DocumentError> {
        let property = |name| row.child("trPr").and_then(|it| it.child(name));
        if property("del").is_some() {
            context.mark = Some(Mark::Deleted);
        }
        if let Some(skipped) = property("gridBefore").and_then(|it| it.number("val")).filter(|it| *it > 0) {
            self.content.push_cell(self.content.text.len(), skipped)?;
        }
        self.children(row, context)?;
        self.content.end_row();
        Ok(())
    }

    fn cell(&mut self, cell: &Element, context: Context) -> Result<(), DocumentError> {
        let property = |name| cell.child("tcPr").and_then(|it| it.child(name));
        // The cell is read by itself, so that the end of a nested row cannot trim the tabs before it.
        let before = std::mem::take(&mut self.content.text);
        if property("vMerge").is_some_and(|it| it.get("val") != Some("restart")) {
            self.content.push_label("[merged with above]")?;
        }
        self.children(cell, context)?;
        self.set_mark(None)?;
        let own = std::mem::replace(&mut self.content.text, before);
        let start = self.content.text.len();
        self.content.push(&own)?;
        self.content.push_cell(start, property("gridSpan").and_then(|it| it.number("val")).unwrap_or(1))
    }
}

fn is_checked(check_box: &Element) -> bool {
    let state = check_box.child("checked").or(check_box.child("default"));
    state.is_some_and(|it| !matches!(it.get("val"), Some("0" | "false" | "off")))
}

/// A character of a symbol font.
fn symbol(element: &Element) -> String {
    let code = element.get("char").and_then(|code| u32::from_str_radix(code, 16).ok());
    let font = element.get("font");
    let is_unknown = |letter: &char| !matches!(font, Some("Symbol" | "Wingdings")) && *letter >= '\u{E000}';
    let letter = code.and_then(char::from_u32).filter(|letter| !is_unknown(letter));
    in_font(&letter.unwrap_or(char::REPLACEMENT_CHARACTER).to_string(), font)
}
