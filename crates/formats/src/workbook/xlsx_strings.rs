//! Reads the texts of an xlsx file, which are in a shared list or in their cells.

use std::collections::HashMap;
use std::rc::Rc;

use super::xlsx_sheet::unescape;
use super::{MAX_CELLS, too_many};
use crate::DocumentError;
use crate::document::package::Package;
use crate::document::runs::raised_mark;
use crate::document::xml::{Node, attributes};

#[derive(Default)]
pub(super) struct SharedStrings {
    pub texts: Vec<Rc<str>>,
    /// By index, those that have raised or struck parts, with marks for them.
    pub marked: HashMap<usize, Rc<str>>,
}

impl SharedStrings {
    pub fn read(package: &mut Package, main: &str) -> Result<Self, DocumentError> {
        let mut strings = Self::default();
        let Some(part) = package.linked(main, "sharedStrings")?.pop() else { return Ok(strings) };
        let empty: Rc<str> = "".into();
        let mut collector = TextCollector::default();
        package.walk(&part, |node| {
            match node {
                Node::Close("si") if strings.texts.len() == MAX_CELLS => {
                    return Err(too_many("shared strings"));
                }
                Node::Close("si") if collector.is_empty() => strings.texts.push(empty.clone()),
                Node::Close("si") => {
                    let (text, marked) = collector.take();
                    strings.marked.extend(marked.map(|marked| (strings.texts.len(), marked)));
                    strings.texts.push(text);
                }
                _ => collector.visit(&node),
            }
            Ok(())
        })?;
        Ok(strings)
    }
}

/// Collects the text of a string, without its phonetic hints.
#[derive(Default)]
pub(super) struct TextCollector {
    text: String,
    is_in_text: bool,
    is_in_hint: bool,
    run: Run,
    /// The runs so far that need a mark, each with where it ends.
    marked_runs: Vec<(Run, usize)>,
}

#[derive(Clone, Copy, Default)]
struct Run {
    start: usize,
    is_raised: bool,
    is_struck: bool,
}

impl TextCollector {
    pub fn visit(&mut self, node: &Node) {
        let has = |element, values: &[&str]| attributes(element).any(|(_, value)| values.contains(&&*value));
        match node {
            Node::Open("t", _) => self.is_in_text = true,
            Node::Close("t") => self.is_in_text = false,
            Node::Open("rPh", _) => self.is_in_hint = true,
            Node::Close("rPh") => self.is_in_hint = false,
            Node::Open("r", _) => self.run = Run { start: self.text.len(), ..Run::default() },
            Node::Open("vertAlign", element) => self.run.is_raised = has(element, &["superscript"]),
            Node::Open("strike", element) => self.run.is_struck = !has(element, &["0", "false"]),
            Node::Close("r")
                if (self.run.is_raised || self.run.is_struck) && self.run.start < self.text.len() =>
            {
                self.marked_runs.push((self.run, self.text.len()));
                self.run = Run::default();
            }
            Node::Text(text) if self.is_in_text && !self.is_in_hint => self.text.push_str(text),
            _ => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Returns the text and, if it needs marks, the text with them.
    pub fn take(&mut self) -> (Rc<str>, Option<Rc<str>>) {
        let mut marked = String::new();
        let mut copied = 0;
        let mut was_raised = false;
        for (run, end) in self.marked_runs.drain(..) {
            let Some((before, words)) = self.text.get(copied..run.start).zip(self.text.get(run.start..end))
            else {
                continue;
            };
            let continues = std::mem::replace(&mut was_raised, run.is_raised) && before.is_empty();
            let mark = if continues { "" } else { raised_mark(words) };
            let [open, close] = if run.is_struck { ["[struck: ", "]"] } else { [mark, ""] };
            marked.extend([before, open, words, close]);
            copied = end;
        }
        let marked = (copied > 0).then(|| unescape(&(marked + &self.text[copied..])).into());
        let text = unescape(&self.text).into();
        self.text.clear();
        (text, marked)
    }
}
