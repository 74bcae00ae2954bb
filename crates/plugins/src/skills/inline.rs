//! Finds the inline commands in a skill's text.

/// A stretch of a skill's text.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Piece<'a> {
    Text(&'a str),
    /// A shell command, which is replaced by its output.
    Command(&'a str),
}

/// Finds `` !`command` `` at the start of a word, and fenced blocks marked `!`. What a fenced block of
/// Markdown holds is an example, and is not run.
pub(super) fn pieces(body: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut rest = body;
    while let Some(line) = rest.split_inclusive('\n').next() {
        let below = &rest[line.len()..];
        let block = fence(line).filter(|(_, label)| ["!", "markdown", "md"].contains(label));
        let block = block.map(|(marks, label)| (label, fenced_block(below, marks)));
        rest = match block {
            Some(("!", (command, after))) => {
                pieces.extend([Piece::Command(command.trim()), Piece::Text("\n")]);
                after
            }
            Some((_, (_, after))) => {
                pieces.push(Piece::Text(&rest[..rest.len() - after.len()]));
                after
            }
            None => {
                split_line(line, &mut pieces);
                below
            }
        };
    }
    pieces
}

/// The backticks or tildes of a line that is a code fence, and the label after them.
fn fence(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let label = line.trim_start_matches(if line.starts_with('~') { '~' } else { '`' });
    let marks = &line[..line.len() - label.len()];
    (marks.len() >= 3).then(|| (marks, label.trim()))
}

/// A block's content, and the text after its closing fence. It skips labelled blocks inside, which examples
/// often hold.
fn fenced_block<'a>(text: &'a str, opening: &str) -> (&'a str, &'a str) {
    let mut length = 0;
    let mut depth = 0;
    for line in text.split_inclusive('\n') {
        match fence(line).filter(|(marks, _)| marks.starts_with(opening)) {
            Some((_, "")) if depth == 0 => return (&text[..length], &text[length + line.len()..]),
            Some((_, "")) => depth -= 1,
            Some(_) => depth += 1,
            None => {}
        }
        length += line.len();
    }
    (text, "")
}

fn split_line<'a>(line: &'a str, pieces: &mut Vec<Piece<'a>>) {
    let mut done = 0;
    for (start, _) in line.match_indices("!`") {
        let Some(before) = line.get(done..start) else { continue };
        let starts_word = start == 0 || before.ends_with(char::is_whitespace);
        // After an odd number of backticks, this one closes a code span.
        if starts_word
            && before.matches('`').count() % 2 == 0
            && let Some((command, _)) = line[start + 2..].split_once('`')
            && !command.trim().is_empty()
        {
            pieces.extend([Piece::Text(before), Piece::Command(command)]);
            done = start + command.len() + 3;
        }
    }
    pieces.push(Piece::Text(&line[done..]));
}

/// Whether the command does nothing but start one of the plugin's files. Any other command, such as `make
/// test`, may run what the model wrote. The answer lets a command leave the sandbox, so it refuses every
/// character that could be an operator, quoted or not, and does not rely on a parser.
pub(super) fn runs_only_plugin_file(command: &str) -> bool {
    const INTERPRETERS: [&str; 5] = ["bash ", "sh ", "node ", "python ", "python3 "];
    const FOLDERS: [&str; 3] = ["${CLAUDE_PLUGIN_ROOT}/", "$CLAUDE_PLUGIN_ROOT/", "${CLAUDE_SKILL_DIR}/"];
    let command = command.trim();
    let script = INTERPRETERS.iter().find_map(|name| command.strip_prefix(name)).unwrap_or(command);
    let script = script.split_whitespace().next().unwrap_or_default().replace('"', "");
    let file = FOLDERS.iter().find_map(|folder| script.strip_prefix(folder));
    file.is_some_and(|file| !file.contains("..") && !file.contains('$'))
        && !command.contains([';', '|', '&', '<', '>', '(', '`', '\n'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_told_from_examples() {
        let body = "A !`one` b!`no` `code !`no\n```!\ntwo\n```\n```md\n!`no`\n```sh\n```\n!`no`\n```\n";
        let commands: Vec<_> =
            pieces(body).into_iter().filter(|piece| matches!(piece, Piece::Command(_))).collect();
        assert_eq!(commands, [Piece::Command("one"), Piece::Command("two")]);
    }

    #[test]
    fn only_a_plain_call_of_a_plugins_file_may_leave_the_sandbox() {
        assert!(runs_only_plugin_file("bash \"${CLAUDE_PLUGIN_ROOT}/setup.sh\" $ARGUMENTS"));
        for ending in ["../a.sh", "$0", "a.sh; make", "a.sh $(make)", "a.sh `make`", "a.sh >x", "a.sh\nmake"]
        {
            assert!(!runs_only_plugin_file(&format!("${{CLAUDE_PLUGIN_ROOT}}/{ending}")), "{ending}");
        }
        assert!(!runs_only_plugin_file("make ${CLAUDE_PLUGIN_ROOT}/a"));
    }
}
