//! Follows the quoting of a shell line, so that a variable can be named in it as one word.

/// How a shell reads one place in a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quoting {
    Bare,
    Double,
    Single,
}

impl Quoting {
    /// What stands for the variable's whole value here.
    pub fn reference(self, name: &str) -> String {
        match self {
            Self::Bare => format!("\"${{{name}}}\""),
            Self::Double => format!("${{{name}}}"),
            Self::Single => format!("'\"${{{name}}}\"'"),
        }
    }
}

/// Copies `line`. At each `$` outside a comment, `fill` may give other text, and the rest of the line.
pub(crate) fn rewrite<'t>(
    line: &'t str,
    mut fill: impl FnMut(&'t str, Quoting) -> Option<(String, &'t str)>,
) -> String {
    use Quoting::{Bare, Double, Single};
    // What is open, innermost last: the character that closes it, and the quoting inside.
    let mut open: Vec<(char, Quoting)> = Vec::new();
    let (mut written, mut rest) = (String::new(), line);
    while let Some(letter) = rest.chars().next() {
        let (closer, quoting) = open.last().map_or((None, Bare), |&(closer, inside)| (Some(closer), inside));
        if letter == '$'
            && let Some((text, after)) = fill(&rest[1..], quoting)
        {
            written += &text;
            rest = after;
            continue;
        }
        let starts_word = || written.chars().next_back().is_none_or(|last| " \t\n;&|(".contains(last));
        let mut taken = letter.len_utf8();
        match (letter, quoting) {
            _ if closer == Some(letter) => drop(open.pop()),
            (_, Single) => {}
            ('\\', _) => taken += rest[1..].chars().next().map_or(0, char::len_utf8),
            ('#', Bare) if starts_word() => taken = rest.find('\n').unwrap_or(rest.len()),
            // Arithmetic splits no words, and some shells refuse quotes in it.
            ('$', _) if rest.starts_with("$((") => {
                open.extend([(')', Double); 2]);
                taken = 3;
            }
            ('$', _) if rest.starts_with("$(") => {
                open.push((')', Bare));
                taken = 2;
            }
            ('(', _) if quoting == Bare || closer == Some(')') => open.push((')', quoting)),
            ('`', _) => open.push((letter, Bare)),
            ('"', Bare) => open.push((letter, Double)),
            ('\'', Bare) => open.push((letter, Single)),
            _ => {}
        }
        written += &rest[..taken];
        rest = &rest[taken..];
    }
    written
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_one_word_wherever_it_stands() {
        let value = "it's  \"a\" *";
        for (line, expected) in [
            ("printf '[%s]' $V \"<$V>\" '<$V>' \\$V", format!("[{value}][<{value}>][<{value}>][$V]")),
            (
                "# don't stop\nprintf '[%s]' $V # nor \"here\nprintf '[%s]' a#'$V'",
                format!("[{value}][a#{value}]"),
            ),
            ("printf %s \"$(printf '[%s]' $V \"($V\") $V\"", format!("[{value}][({value}] {value}")),
            ("printf %s \"`printf '[%s]' $V` $V\"", format!("[{value}] {value}")),
            ("(printf '[%s]' \"$(( (1 + 2) * 2 )) $V\" ${#X} $V)", format!("[6 {value}][0][{value}]")),
        ] {
            let filled =
                rewrite(line, |rest, quoting| Some((quoting.reference("VALUE"), rest.strip_prefix('V')?)));
            let mut shell = std::process::Command::new("/bin/sh");
            let ran = shell.args(["-c", &filled]).env_clear().env("VALUE", value).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&ran.stdout), expected, "{filled}");
        }
    }
}
