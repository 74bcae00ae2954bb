//! Parses Markdown with YAML front matter.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::problem::{Problem, read_text};

/// The fields of skills, commands and agents. Only one of these ends a description that is not valid YAML,
/// because its examples have lines such as `user: …`.
const KNOWN_FIELDS: &str = "agent allowed-tools argument-hint arguments author background color compatibility \
     context description disable-model-invocation disallowed-tools disallowedTools effort \
     hide-from-slash-command-tool hooks isolation license maxTurns mcpServers memory metadata model name paths \
     permissionMode shell skills tools user-invocable version when_to_use";

/// A Markdown file's front matter and body.
#[derive(Debug)]
pub struct MarkdownFile {
    path: PathBuf,
    /// The fields of the front matter, by their names in lower case.
    fields: Map<String, Value>,
    /// The line on which each field starts.
    lines: HashMap<String, usize>,
    pub body: String,
    /// The lines that were not valid YAML, and were read as plain text.
    pub repaired_lines: Vec<usize>,
}

impl MarkdownFile {
    /// Reads a file in any text encoding. It need not have front matter.
    pub fn read(path: &Path) -> Result<Self, Problem> {
        Self::parse(path, &read_text(path)?)
    }

    fn parse(path: &Path, text: &str) -> Result<Self, Problem> {
        let path = path.to_owned();
        let lines: Vec<&str> = text.lines().collect();
        let is_fence = |line: &&str| line.trim_end() == "---";
        let first = lines.iter().position(|line| !line.trim().is_empty());
        let Some(open) = first.filter(|&first| is_fence(&lines[first])) else {
            let body = text.trim().to_owned();
            return Ok(Self {
                path,
                fields: Map::new(),
                lines: HashMap::new(),
                body,
                repaired_lines: Vec::new(),
            });
        };
        let Some(length) = lines[open + 1..].iter().position(is_fence) else {
            return Err(
                Problem::new(path, "the front matter is not closed by a line of ---").at_line(open + 1)
            );
        };
        let yaml = &lines[open + 1..][..length];
        let line_number = |index: usize| open + 2 + index;

        let (fields, repaired) = parse_fields(yaml)
            .map(|fields| (fields, Vec::new()))
            .or_else(|error| {
                let (yaml, repaired) = with_values_quoted(yaml);
                parse_fields(&yaml).map(|fields| (fields, repaired)).map_err(|later| later.max(error))
            })
            .map_err(|(index, cause)| Problem::new(&path, cause).at_line(line_number(index)))?;
        let keys = yaml.iter().enumerate().filter_map(|(index, line)| Some((key_and_value(line)?.0, index)));
        Ok(Self {
            path,
            fields,
            lines: keys.map(|(key, index)| (key.to_lowercase(), line_number(index))).collect(),
            body: lines[open + length + 2..].join("\n").trim().to_owned(),
            repaired_lines: repaired.into_iter().map(line_number).collect(),
        })
    }

    /// A problem on the line where a field starts.
    pub fn problem(&self, key: &str, message: impl ToString) -> Problem {
        Problem::new(&self.path, message).at_line(self.line(key))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// The line on which a field starts, or 1 if there is no such field.
    pub fn line(&self, key: &str) -> usize {
        self.lines.get(key).copied().unwrap_or(1)
    }

    /// A field as text, unless it is missing or blank.
    pub fn text(&self, key: &str) -> Option<String> {
        self.fields.get(key).map(text_of).filter(|text| !text.is_empty())
    }

    /// A field as a list. Text is split at commas and spaces, except inside parentheses as in `Bash(git add
    /// *)`.
    pub fn list(&self, key: &str) -> Vec<String> {
        if let Some(Value::Array(items)) = self.fields.get(key) {
            return items.iter().map(text_of).collect();
        }
        let mut depth = 0;
        let is_separator = |letter: char| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            depth <= 0 && (letter == ',' || letter.is_whitespace())
        };
        let text = self.text(key).unwrap_or_default();
        text.split(is_separator).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// A field as a boolean. Any other value is an error, so that a typing slip cannot lift a restriction.
    pub fn flag(&self, key: &str) -> Result<Option<bool>, Problem> {
        let Some(text) = self.text(key) else { return Ok(None) };
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(Some(true)),
            "false" | "no" | "off" | "0" => Ok(Some(false)),
            _ => Err(self.problem(key, format!("{key} must be true or false"))),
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

/// An error comes with the index of its line in `lines`.
fn parse_fields(lines: &[impl AsRef<str>]) -> Result<Map<String, Value>, (usize, String)> {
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
            // Remove the parser's line number, which counts from the start of the front matter and not of the
            // file.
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
fn key_and_value(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let is_key =
        !key.is_empty() && key.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter));
    is_key.then(|| (key, value.trim()))
}

/// Splits front matter into the lines of each field.
fn split_fields<'a>(mut yaml: &'a [&'a str]) -> Vec<&'a [&'a str]> {
    // Examples begin with `Context: …`, which is not the field `context`.
    let is_known =
        |key: &str| key != "Context" && KNOWN_FIELDS.split(' ').any(|known| known.eq_ignore_ascii_case(key));
    let mut fields = Vec::new();
    while let Some((first, rest)) = yaml.split_first() {
        let is_description = key_and_value(first)
            .is_some_and(|(key, value)| key.eq_ignore_ascii_case("description") && !value.is_empty());
        let goes_on = |line: &&&str| {
            if is_description {
                key_and_value(line).is_none_or(|(key, _)| !is_known(key))
            } else {
                line.is_empty() || line.starts_with([' ', '\t'])
            }
        };
        let field;
        (field, yaml) = yaml.split_at(1 + rest.iter().take_while(goes_on).count());
        fields.push(field);
    }
    fields
}

/// Quotes each field that is prose and not valid YAML, such as `description: Use when: asked`. Returns the
/// new lines, whose numbers are unchanged, and the indices of those that were quoted.
fn with_values_quoted(yaml: &[&str]) -> (Vec<String>, Vec<usize>) {
    /// The most fields that are tried, because each one costs a parse.
    const MAX_FIELDS: usize = 64;
    let mut lines = Vec::new();
    let mut repaired_lines = Vec::new();
    for (position, field) in split_fields(yaml).into_iter().enumerate() {
        let is_prose = |(_, value): &(&str, &str)| {
            let is_open = |start, end| value.starts_with(start) && !value[1..].contains(end);
            let is_structure =
                value.is_empty() || is_open('[', ']') || is_open('{', '}') || is_open('"', '"');
            !is_structure && position < MAX_FIELDS && parse_fields(field).is_err()
        };
        let Some((key, value)) = key_and_value(field[0]).filter(is_prose) else {
            lines.extend(field.iter().map(|line| (*line).to_owned()));
            continue;
        };
        let text: Vec<_> = [value].into_iter().chain(field[1..].iter().map(|line| line.trim())).collect();
        repaired_lines.push(lines.len());
        lines.push(format!("{key}: {}", Value::from(text.join(" "))));
        lines.extend(field[1..].iter().map(|_| String::new()));
    }
    (lines, repaired_lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<MarkdownFile, Problem> {
        MarkdownFile::parse(Path::new("a.md"), text)
    }

    #[test]
    fn prose_that_is_not_valid_yaml_is_read_as_text() {
        let file =
            parse("---\nTools: Read, Bash(git add *)\ndescription: Use when: asked\n---\nBody\n").unwrap();
        assert_eq!(file.list("tools"), ["Read", "Bash(git add *)"]);
        assert_eq!(file.text("description").unwrap(), "Use when: asked");
        assert_eq!(file.repaired_lines, [3]);
        assert_eq!(file.body, "Body");
    }

    #[test]
    fn a_description_goes_on_over_unindented_lines_until_the_next_field() {
        let text = "---\nname: a\ndescription: Use it. Examples:\n\n<example>\nContext: a bug\nuser: \"Fix it\"\n\
                    </example>\ntools: Read\ncolor: red\n---\nBody\n";
        let file = parse(text).unwrap();
        let description = "Use it. Examples:  <example> Context: a bug user: \"Fix it\" </example>";
        assert_eq!(file.text("description").unwrap(), description);
        assert_eq!((file.list("tools"), file.line("tools")), (vec!["Read".to_owned()], 9));
    }

    #[test]
    fn problems_name_their_line_in_the_file() {
        assert_eq!(parse("\n---\nname: a\n").unwrap_err().line, Some(2));
        assert_eq!(
            parse("---\nname: a\nhidden: ture\n---").unwrap().flag("hidden").unwrap_err().line,
            Some(3)
        );
    }
}
