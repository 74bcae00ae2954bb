//! Checks the structured text formats: XML, SVG, YAML, TOML and notebooks.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{damaged, wrong_format};
use crate::DocumentError;
use crate::document::xml::{self, Node};

pub(super) fn xml(text: &str) -> Result<(), DocumentError> {
    root_name(text).map(drop)
}

pub(super) fn svg(text: &str) -> Result<(), DocumentError> {
    match root_name(text)?.as_str() {
        "svg" => Ok(()),
        other => Err(DocumentError::WrongFormat(format!("XML whose root is <{other}>"))),
    }
}

fn root_name(text: &str) -> Result<String, DocumentError> {
    if !text.trim_start().starts_with('<') {
        return Err(wrong_format(text.as_bytes()));
    }
    let mut root = None;
    xml::walk("it", text.as_bytes(), |node| {
        if let Node::Open(name, element) = node {
            root.get_or_insert_with(|| name.to_owned());
            if let Some(error) = element.attributes().find_map(Result::err) {
                return Err(DocumentError::damaged(format!("an attribute of <{name}> is malformed"), error));
            }
        }
        Ok(())
    })?;
    Ok(root.unwrap_or_default())
}

/// Any sentence is valid YAML, as one string. So a document must hold a mapping or a list.
pub(super) fn yaml(text: &str) -> Result<(), DocumentError> {
    use serde_saphyr::granit_parser::{Event, Parser};
    /// A key of more words than this is a sentence that happens to have a colon.
    const MAX_KEY_WORDS: usize = 3;
    let mut collections = 0;
    let mut scalars = Vec::new();
    for event in Parser::new_from_str(text) {
        match event.map_err(damaged)?.0 {
            Event::MappingStart { .. } | Event::SequenceStart { .. } => collections += 1,
            Event::Scalar { value, .. } if scalars.len() < 3 => {
                scalars.push(value.split_whitespace().count())
            }
            _ => {}
        }
    }
    let is_sentence = collections == 1
        && matches!(scalars[..], [key, _] if key > MAX_KEY_WORDS)
        && !text.trim_start().starts_with(['-', '[']);
    if collections == 0 || is_sentence { Err(wrong_format(text.as_bytes())) } else { Ok(()) }
}

pub(super) fn toml(text: &str) -> Result<(), DocumentError> {
    match text.parse::<toml::Table>() {
        Ok(_) => Ok(()),
        Err(_) if !text.contains(['=', '[']) => Err(wrong_format(text.as_bytes())),
        Err(error) => Err(damaged(error)),
    }
}

pub(super) fn notebook(text: &str) -> Result<(), DocumentError> {
    #[derive(Deserialize)]
    struct Notebook {
        nbformat: u32,
        #[serde(rename = "metadata")]
        _metadata: IgnoredAny,
        cells: Option<Vec<Cell>>,
    }
    #[derive(Deserialize)]
    struct Cell {
        cell_type: String,
        source: Value,
        outputs: Option<Vec<IgnoredAny>>,
    }
    if !text.trim_start().starts_with('{') {
        return Err(wrong_format(text.as_bytes()));
    }
    let notebook: Notebook = serde_json::from_str(text).map_err(damaged)?;
    // Before version 4, cells were kept in worksheets.
    if notebook.nbformat < 4 {
        return Ok(());
    }
    for (number, cell) in (1..).zip(notebook.cells.ok_or_else(|| damaged("it has no `cells`"))?) {
        let is_text = cell.source.is_string()
            || cell.source.as_array().is_some_and(|it| it.iter().all(Value::is_string));
        let fault = match cell.cell_type.as_str() {
            _ if !is_text => "a `source` that is not text",
            "code" if cell.outputs.is_none() => "no `outputs`",
            "code" | "markdown" | "raw" => continue,
            _ => "an unknown `cell_type`",
        };
        return Err(damaged(format!("cell {number} has {fault}")));
    }
    Ok(())
}
