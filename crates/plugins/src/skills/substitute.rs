//! Filling in arguments and variables. What is filled in is never looked at again, so it stays text.

use crate::quoting::{Quoting, rewrite};

/// What the placeholders of one invocation stand for.
pub(super) struct Values<'a> {
    arguments: &'a str,
    words: Vec<String>,
    /// The names that the front matter gives to the first words.
    names: &'a [String],
    variables: &'a [(String, String)],
    /// Whether any placeholder so far took an argument.
    pub used_arguments: bool,
}

#[derive(Clone, Copy)]
enum Placeholder {
    All,
    Word(usize),
    Variable(usize),
}

impl<'a> Values<'a> {
    pub fn new(arguments: &'a str, names: &'a [String], variables: &'a [(String, String)]) -> Self {
        Self { arguments, words: words(arguments), names, variables, used_arguments: false }
    }

    /// It stops filling once the text is longer than `limit`.
    pub fn fill_text(&mut self, mut rest: &str, limit: usize) -> String {
        let mut filled = String::new();
        while let Some((before, after)) = rest.split_once('$').filter(|_| filled.len() <= limit) {
            let escaped = before.strip_suffix('\\');
            let was_used = self.used_arguments;
            rest = match (self.placeholder(after), escaped) {
                (Some((placeholder, after)), None) => {
                    filled.extend([before, self.value(placeholder)]);
                    after
                }
                (found, _) => {
                    self.used_arguments = was_used;
                    filled.extend([found.and(escaped).unwrap_or(before), "$"]);
                    after
                }
            };
        }
        filled + rest
    }

    /// The command and its environment. Values travel in the environment, and the command only names
    /// them, so the shell never parses one.
    pub fn fill_command(&mut self, line: &str) -> (String, Vec<(String, String)>) {
        let mut env = self.variables.to_vec();
        let command = rewrite(line, |rest, quoting| {
            let (placeholder, after) = self.placeholder(rest)?;
            let values = match (placeholder, quoting) {
                (Placeholder::All, Quoting::Bare) => self.words.iter().map(String::as_str).collect(),
                (Placeholder::Word(index), Quoting::Bare) if index >= self.words.len() => Vec::new(),
                _ => vec![self.value(placeholder)],
            };
            let references = values.into_iter().map(|value| {
                let name = format!("BOWLINE_VALUE_{}", env.len());
                quoting.reference(&env.push_mut((name, value.to_owned())).0)
            });
            Some((references.collect::<Vec<_>>().join(" "), after))
        });
        (command, env)
    }

    fn value(&self, placeholder: Placeholder) -> &str {
        match placeholder {
            Placeholder::All => self.arguments,
            Placeholder::Word(index) => self.words.get(index).map_or("", String::as_str),
            Placeholder::Variable(index) => &self.variables[index].1,
        }
    }

    /// Reads what follows a `$`, and returns the rest too.
    fn placeholder<'t>(&mut self, text: &'t str) -> Option<(Placeholder, &'t str)> {
        let name_of = |text: &'t str| {
            text.split_at(
                text.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
                    .unwrap_or(text.len()),
            )
        };
        let (name, rest) = match text.strip_prefix('{').map(name_of) {
            Some((name, rest)) => (name, rest.strip_prefix('}')?),
            None => name_of(text),
        };
        if let Some(index) = self.variables.iter().position(|(known, _)| known == name) {
            return text.starts_with('{').then_some((Placeholder::Variable(index), rest));
        }
        let found = if name == "ARGUMENTS" {
            let index = rest.strip_prefix('[').map(name_of);
            let word = index.and_then(|(index, rest)| Some((index.parse().ok()?, rest.strip_prefix(']')?)));
            word.map_or((Placeholder::All, rest), |(index, rest)| (Placeholder::Word(index), rest))
        } else if let Some(index) = self.names.iter().position(|known| known == name && !name.is_empty()) {
            (Placeholder::Word(index), rest)
        } else {
            // `$1.50`, and a `$5` without a sixth word, are more likely numbers than placeholders.
            let goes_on = matches!(rest.as_bytes(), [b'.' | b',', b'0'..=b'9', ..]);
            let index = name.parse().ok().filter(|index| *index < self.words.len() && !goes_on)?;
            (Placeholder::Word(index), rest)
        };
        self.used_arguments = true;
        Some(found)
    }
}

/// Splits at white space outside quotes. Unlike in a shell, an apostrophe, a lone quote or a backslash
/// is an ordinary character, because people type prose here.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let plain = rest.find(char::is_whitespace).unwrap_or(rest.len());
        let option = rest[..plain].find('=').filter(|_| rest.starts_with('-')).map_or(0, |sign| sign + 1);
        let (word, after) = match quoted(&rest[option..]) {
            Some((inside, after)) => (format!("{}{inside}", &rest[..option]), after),
            None => (rest[..plain].to_owned(), &rest[plain..]),
        };
        words.push(word);
        rest = after.trim_start();
    }
    words
}

/// What lies between a leading quote and the same one at a word's end, and the rest.
fn quoted(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|letter| ['"', '\''].contains(letter))?;
    let inside = &text[1..];
    let closes = |&end: &usize| {
        !inside[..end].ends_with('\\') && inside[end + 1..].chars().next().is_none_or(char::is_whitespace)
    };
    let end = inside.match_indices(quote).map(|(end, _)| end).find(closes)?;
    Some((inside[..end].replace(&format!("\\{quote}"), &quote.to_string()), &inside[end + 1..]))
}

/// A command in which `${CLAUDE_PLUGIN_ROOT}` and the like work whatever they hold, and its environment.
pub(crate) fn with_variables(
    command: &str,
    variables: &[(String, String)],
) -> (String, Vec<(String, String)>) {
    Values::new("", &[], variables).fill_command(command)
}
