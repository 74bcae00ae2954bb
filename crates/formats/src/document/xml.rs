//! A strict, streaming walk over one XML part.

use std::io::{BufReader, Read};

use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::DocumentError;

/// Elements are named without their namespace prefix.
pub(super) enum Node<'a> {
    Open(&'a str, &'a BytesStart<'a>),
    Close(&'a str),
    Text(&'a str),
}

/// The value of the first attribute whose full name is `wanted`.
pub(super) fn attribute(element: &BytesStart, wanted: impl Fn(&str) -> bool) -> Option<String> {
    let found = element.attributes().flatten().find(|attribute| wanted(attribute.key.as_ref()))?;
    Some(found.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
}

/// Visits every node, and fails unless the part is well formed.
pub(super) fn walk(
    part: &str,
    source: impl Read,
    mut visit: impl FnMut(Node) -> Result<(), DocumentError>,
) -> Result<(), DocumentError> {
    let broken =
        |cause: &dyn std::fmt::Display| DocumentError::damaged(format!("{part} is not valid XML"), cause);
    let mut reader = Reader::from_reader(BufReader::new(source));
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut depth, mut has_root) = (Vec::new(), 0usize, false);
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(|error| broken(&error))? {
            Event::Start(element) => {
                (depth, has_root) = (depth + 1, true);
                visit(Node::Open(element.local_name().as_ref(), &element))?;
            }
            Event::End(element) => {
                depth = depth.saturating_sub(1);
                visit(Node::Close(element.local_name().as_ref()))?;
            }
            Event::Text(text) => visit(Node::Text(&text))?,
            Event::CData(text) => visit(Node::Text(&text))?,
            Event::GeneralRef(name) => match name.resolve_char_ref().map_err(|error| broken(&error))? {
                Some(character) => visit(Node::Text(character.encode_utf8(&mut [0; 4])))?,
                None => visit(Node::Text(
                    resolve_predefined_entity(&name)
                        .ok_or_else(|| broken(&"an & is not written as &amp;"))?,
                ))?,
            },
            Event::Eof if depth == 0 && has_root => return Ok(()),
            Event::Eof => return Err(broken(&"it ends early")),
            _ => {}
        }
    }
}
