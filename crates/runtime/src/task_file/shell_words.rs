//! Fills a command's placeholders so that the shell takes each value as plain text, inside quotes or outside.

use super::placeholders::{Piece, Values};
use crate::Error;

/// Programs that read an argument as code, where no quoting of the shell's would keep a value text.
const ALWAYS_READ_CODE: &[&str] = &["awk", "eval", "gawk", "jq", "let", "sed", "ssh", "trap"];
const INTERPRETERS: &[&str] = &["bash", "dash", "ksh", "node", "perl", "php", "python", "ruby", "sh", "zsh"];
/// Shell syntax that reads quoted text again.
const READS_AGAIN: &[&str] = &["`", "<<", "((", "[[", "$[", "$'", "eval "];

pub fn fill(command: &str, values: &Values) -> Result<String, Error> {
    let mut filled = String::new();
    // The command so far without its values, which is all that decides how the shell reads it.
    let mut written = String::new();
    for piece in values.pieces(command)? {
        match piece {
            Piece::Text(text) => {
                filled += text;
                written += text;
            }
            Piece::Value { name, value } => {
                let place = Place::after(&written);
                filled += &place.quote(value, &written).ok_or_else(|| {
                    Error::Settings(format!(
                        "the value of {{{name}}} would be read as code in the check `{command}`; pass it to a script as an argument"
                    ))
                })?;
                written += "x";
            }
        }
    }
    Ok(filled)
}

/// Where in a command line a value is put.
#[derive(Default)]
struct Place {
    quote: Option<char>,
    /// The words of the current command so far. The last is the one that the value joins.
    words: Vec<String>,
    is_in_comment: bool,
    is_escaped: bool,
}

impl Place {
    fn after(text: &str) -> Self {
        let start = || Self { words: vec![String::new()], ..Self::default() };
        let mut outer = Vec::new();
        let mut place = start();
        let mut previous = ' ';
        for letter in text.chars() {
            match (place.quote, letter) {
                _ if place.is_in_comment => place.is_in_comment = letter != '\n',
                _ if place.is_escaped => place.is_escaped = false,
                (None | Some('"'), '\\') => place.is_escaped = true,
                (None, '(') => outer.push(std::mem::replace(&mut place, start())),
                (Some('"'), '(') if previous == '$' => outer.push(std::mem::replace(&mut place, start())),
                (None, ')') => place = outer.pop().unwrap_or_else(start),
                (None, '#') if previous.is_whitespace() => place.is_in_comment = true,
                (None, '\'' | '"') => place.quote = Some(letter),
                (Some(open), _) if open == letter => place.quote = None,
                (None, ';' | '|' | '&' | '\n') => place = start(),
                (None, ' ' | '\t') if !previous.is_whitespace() => place.words.push(String::new()),
                (None, ' ' | '\t') => {}
                _ => place.words.last_mut().into_iter().for_each(|word| word.push(letter)),
            }
            previous = letter;
        }
        place
    }

    /// Returns `None` if no quoting is safe here.
    fn quote(&self, value: &str, written: &str) -> Option<String> {
        // A value may not choose the program, which is the first word that assigns no variable.
        if self
            .words
            .iter()
            .position(|word| !word.contains('='))
            .is_some_and(|program| program + 1 == self.words.len())
        {
            return None;
        }
        let is_plain = |letter: char| letter.is_alphanumeric() || "_-./+,:@%".contains(letter);
        if !value.is_empty() && value.chars().all(is_plain) && !written.ends_with('$') {
            return Some(value.to_owned());
        }
        let is_unsafe = self.is_in_comment
            || self.is_escaped
            || self.is_code()
            || written.ends_with('$')
            || written.rsplit_once("${").is_some_and(|(_, after)| !after.contains('}'))
            || READS_AGAIN.iter().any(|syntax| written.contains(syntax));
        let around = self.quote.map(String::from).unwrap_or_default();
        (!is_unsafe && !value.contains('\0'))
            .then(|| format!("{around}'{}'{around}", value.replace('\'', r"'\''")))
    }

    /// Whether the word that the value joins is the text of a program.
    fn is_code(&self) -> bool {
        let Some((_, earlier)) = self.words.split_last() else { return false };
        let position_of = |programs: &[&str]| {
            earlier.iter().position(|word| {
                programs.contains(
                    &word
                        .rsplit('/')
                        .next()
                        .unwrap_or(word)
                        .trim_end_matches(|last: char| last.is_numeric() || last == '.'),
                )
            })
        };
        let follows_code_option = earlier
            .last()
            .is_some_and(|word| word.starts_with('-') && word.ends_with(['c', 'e', 'l', 'p', 'r']));
        let is_first_operand = |program: usize| {
            earlier[program + 1..].iter().all(|word| word.starts_with('-')) || earlier[program] == "ssh"
        };
        (follows_code_option && position_of(INTERPRETERS).is_some())
            || position_of(ALWAYS_READ_CODE)
                .is_some_and(|program| follows_code_option || is_first_operand(program))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(value: &str) -> Values {
        let mut values = Values::default();
        values.set("v", value);
        values
    }

    #[test]
    fn a_value_reaches_the_program_as_it_is_in_any_quoting() {
        for value in [
            "plain.txt",
            "",
            "a  b",
            "it's \"so\"",
            "$(echo no) `echo no` $HOME",
            "*; echo no",
            "a\\\nb",
            "~",
        ] {
            for command in [
                "printf %s {v}",
                "printf %s '{v}'",
                "printf %s \"{v}\"",
                "printf %s \"$(printf %s \"{v}\")\"",
                "sh -c 'printf %s \"$1\"' sh {v}",
            ] {
                let output = std::process::Command::new("sh")
                    .args(["-c", &fill(command, &with(value)).unwrap()])
                    .output()
                    .unwrap();
                assert_eq!(String::from_utf8_lossy(&output.stdout), value, "{command}");
            }
        }
    }

    #[test]
    fn only_a_plain_value_may_go_where_it_would_be_read_again() {
        for command in [
            "sh -c 'cat {v}'",
            "python3.12 -c \"open('{v}')\"",
            "echo `cat {v}`",
            "eval cat {v}",
            "awk '/{v}/' a",
            "cat <<E\n{v}\nE",
            "true # {v}",
            "echo ${A:-{v}}",
        ] {
            assert!(fill(command, &with("a.txt")).is_ok(), "{command}");
            assert!(fill(command, &with("a'; b")).is_err(), "{command}");
        }
        for command in ["{v}", "true && ./{v} a", "A=1 {v}"] {
            assert!(fill(command, &with("a.sh")).is_err(), "{command}");
        }
        assert!(fill("A={v} ./check {v}", &with("a b")).is_ok());
        assert!(fill("awk 'NR > 1' {v} | grep -c {v}", &with("a b")).is_ok());
    }
}
