//! Markdown with YAML front matter, as skills, commands and agents are written.

use std::collections::HashMap;

use serde_json::{Map, Value};

/// A Markdown file, taken apart.
#[derive(Debug)]
pub struct Document {
    /// By their names in lower case.
    fields: Map<String, Value>,
    lines: HashMap<String, usize>,
    pub body: String,
    /// The lines that were not valid YAML, and were read as plain text.
    pub mended: Vec<usize>,
}

/// Front matter that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct FrontMatterError {
    pub line: usize,
    pub cause: String,
}

impl Document {
    /// Reads text with LF line ends. It need not have front matter.
    pub fn parse(text: &str) -> Result<Self, FrontMatterError> {
        let lines: Vec<&str> = text.lines().collect();
        let is_fence = |line: &&str| line.trim_end() == "---";
        let first = lines.iter().position(|line| !line.trim().is_empty());
        let Some(open) = first.filter(|&first| is_fence(&lines[first])) else {
            let body = text.trim().to_owned();
            return Ok(Self { fields: Map::new(), lines: HashMap::new(), body, mended: Vec::new() });
        };
        let length = lines[open + 1..].iter().position(is_fence).ok_or_else(|| FrontMatterError {
            line: open + 1,
            cause: "the front matter is not closed by a line of ---".to_owned(),
        })?;
        let (yaml, number) = (&lines[open + 1..][..length], |index: usize| open + 2 + index);

        let (fields, mended) = fields_of(yaml)
            .map(|fields| (fields, Vec::new()))
            .or_else(|error| {
                let (yaml, mended) = with_values_quoted(yaml);
                fields_of(&yaml).map(|fields| (fields, mended)).map_err(|later| later.max(error))
            })
            .map_err(|(index, cause)| FrontMatterError { line: number(index), cause })?;
        let keys = yaml.iter().enumerate().filter_map(|(index, line)| Some((entry(line)?.0, index)));
        Ok(Self {
            fields,
            lines: keys.map(|(key, index)| (key.to_lowercase(), number(index))).collect(),
            body: lines[open + length + 2..].join("\n").trim().to_owned(),
            mended: mended.into_iter().map(number).collect(),
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// Where a field starts in the file.
    pub fn line(&self, key: &str) -> usize {
        self.lines.get(key).copied().unwrap_or(1)
    }

    /// A field as text, unless it is missing or blank.
    pub fn text(&self, key: &str) -> Option<String> {
        self.fields.get(key).map(text_of).filter(|text| !text.is_empty())
    }

    /// A list, or text that commas or spaces divide. Those inside brackets divide nothing.
    pub fn list(&self, key: &str) -> Vec<String> {
        if let Some(Value::Array(items)) = self.fields.get(key) {
            return items.iter().map(text_of).collect();
        }
        let mut depth = 0;
        let divides = |letter: char| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            depth <= 0 && (letter == ',' || letter.is_whitespace())
        };
        let text = self.text(key).unwrap_or_default();
        text.split(divides).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// A yes or no. Anything else is an error, so that a restriction is never lost to a slip.
    pub fn flag(&self, key: &str) -> Result<Option<bool>, FrontMatterError> {
        let Some(text) = self.text(key) else { return Ok(None) };
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(Some(true)),
            "false" | "no" | "off" | "0" => Ok(Some(false)),
            _ => {
                Err(FrontMatterError { line: self.line(key), cause: format!("{key} must be true or false") })
            }
        }
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().to_owned(),
        // A hint such as `[file]` is a list to YAML.
        Value::Array(items) => format!("[{}]", items.iter().map(text_of).collect::<Vec<_>>().join(", ")),
        other => other.to_string(),
    }
}

/// An error comes with the index of its line.
fn fields_of(lines: &[impl AsRef<str>]) -> Result<Map<String, Value>, (usize, String)> {
    let yaml: String = lines.iter().flat_map(|line| [line.as_ref(), "\n"]).collect();
    let mut options = serde_saphyr::Options::default();
    options.strict_booleans = true;
    match serde_saphyr::from_str_with_options(&yaml, options) {
        Ok(Value::Object(fields)) => {
            Ok(fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect())
        }
        Ok(Value::Null) => Ok(Map::new()),
        Ok(_) => Err((0, "the front matter must be lines of `name: value`".to_owned())),
        Err(error) => {
            let line = error.location().map_or(1, |location| location.line() as usize);
            // The parser counts from the front matter's start, not the file's.
            let message = error.without_snippet().to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            Err((
                line.clamp(1, lines.len().max(1)) - 1,
                format!("the front matter is not valid YAML: {cause}"),
            ))
        }
    }
}

/// The key and value of a line that starts a field.
fn entry(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let is_key =
        !key.is_empty() && key.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter));
    is_key.then(|| (key, value.trim()))
}

/// Quotes each field that is prose and no valid YAML, such as `description: Use when: asked`. Every line
/// keeps its place.
fn with_values_quoted(yaml: &[&str]) -> (Vec<String>, Vec<usize>) {
    /// Each one costs a parse.
    const MAX_FIELDS: usize = 64;
    let (mut lines, mut mended) = (Vec::new(), Vec::new());
    for (position, field) in
        yaml.chunk_by(|_, next| next.is_empty() || next.starts_with([' ', '\t'])).enumerate()
    {
        let is_prose = |(_, value): &(&str, &str)| {
            let is_open = |start, end| value.starts_with(start) && !value[1..].contains(end);
            let is_structure =
                value.is_empty() || is_open('[', ']') || is_open('{', '}') || is_open('"', '"');
            !is_structure && position < MAX_FIELDS && fields_of(field).is_err()
        };
        let Some((key, value)) = entry(field[0]).filter(is_prose) else {
            lines.extend(field.iter().map(|line| (*line).to_owned()));
            continue;
        };
        let text: Vec<_> = [value].into_iter().chain(field[1..].iter().map(|line| line.trim())).collect();
        mended.push(lines.len());
        lines.push(format!("{key}: {}", Value::from(text.join(" "))));
        lines.extend(field[1..].iter().map(|_| String::new()));
    }
    (lines, mended)
}
