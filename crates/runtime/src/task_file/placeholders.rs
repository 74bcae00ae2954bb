//! Finds the `{word}` placeholders in a text, and their values.

use crate::Error;

/// The values of placeholders, by name. Letter case does not matter in a name, and `_` stands for a space or a hyphen.
#[derive(Clone, Debug, Default)]
pub struct Values(Vec<(String, String)>);

/// A piece of a text that may have placeholders.
pub(super) enum Piece<'a> {
    Text(&'a str),
    Value { name: &'a str, value: &'a str },
}

impl Values {
    /// A later value replaces an earlier one of the same name.
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        let name = Self::key(name);
        self.0.retain(|(known, _)| *known != name);
        self.0.push((name, value.into()));
    }

    pub fn extend(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, value)| self.set(name, value));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The form in which two names are compared.
    pub fn key(name: &str) -> String {
        name.trim().to_lowercase().replace([' ', '-'], "_")
    }

    /// The text with each placeholder's value in its place, as `escape` writes it.
    pub(super) fn fill(&self, text: &str, escape: fn(&str) -> String) -> Result<String, Error> {
        let filled = self.pieces(text)?.into_iter().map(|piece| match piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Value { value, .. } => escape(value),
        });
        Ok(filled.collect())
    }

    /// `{{` stands for a brace, and so does the `}}` that closes it. `${NAME}` is left for the shell.
    pub(super) fn pieces<'a>(&'a self, text: &'a str) -> Result<Vec<Piece<'a>>, Error> {
        let mut pieces = Vec::new();
        let mut rest = text;
        let mut open_escapes = 0;
        while let Some(at) = rest.find(['{', '}']) {
            let (before, from) = rest.split_at(at);
            pieces.push(Piece::Text(before));
            let (piece, length) =
                match name_at(from).filter(|_| !before.ends_with('$') || self.has_name_at(from)) {
                    Some(name) => (Piece::Value { name, value: self.value(name)? }, name.len() + 2),
                    None if from.starts_with("{{") => {
                        open_escapes += 1;
                        (Piece::Text("{"), 2)
                    }
                    None if from.starts_with("}}") && open_escapes > 0 => {
                        open_escapes -= 1;
                        (Piece::Text("}"), 2)
                    }
                    None => (Piece::Text(&from[..1]), 1),
                };
            pieces.push(piece);
            rest = &from[length..];
        }
        pieces.push(Piece::Text(rest));
        Ok(pieces)
    }

    /// In `${price}`, a known name in lower case follows a dollar sign, and is no variable of the shell.
    fn has_name_at(&self, text: &str) -> bool {
        name_at(text).is_some_and(|name| name.contains(char::is_lowercase) && self.value(name).is_ok())
    }

    fn value(&self, name: &str) -> Result<&str, Error> {
        let key = Self::key(name);
        self.0.iter().find(|(known, _)| *known == key).map(|(_, value)| value.as_str()).ok_or_else(|| {
            let known: Vec<String> = self.0.iter().map(|(name, _)| format!("{{{name}}}")).collect();
            let known = if known.is_empty() { "give one with --set".to_owned() } else { format!("these have one: {}", known.join(", ")) };
            Error::Settings(format!("the placeholder {{{name}}} has no value; {known}. For the braces themselves, write {{{{{name}}}}}"))
        })
    }
}

/// The name of the placeholder with which the text starts.
fn name_at(text: &str) -> Option<&str> {
    let inner = text.strip_prefix('{')?;
    let (name, rest) = inner.split_at(inner.find(|letter: char| !letter.is_alphanumeric() && letter != '_')?);
    (rest.starts_with('}') && name.starts_with(|first: char| !first.is_numeric())).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_word_in_braces_is_a_placeholder_and_a_value_is_never_read_again() {
        let mut values = Values::default();
        values.set("Customer Name", "{price}");
        values.set("price", "5");
        for (text, filled) in [
            ("Dear {customer_name}, pay ${price}", "Dear {price}, pay $5"),
            ("{{price}} and {{ or }}", "{price} and { or }"),
            (r#"{"a":{"b":{price}}} {} {2} {a b} ${HOME}"#, r#"{"a":{"b":5}} {} {2} {a b} ${HOME}"#),
        ] {
            assert_eq!(values.fill(text, str::to_owned).unwrap(), filled);
        }
        assert!(values.fill("{prize}", str::to_owned).unwrap_err().to_string().contains("{price}"));
    }
}
