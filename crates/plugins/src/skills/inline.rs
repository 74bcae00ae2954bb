//! Finding the commands in a skill's text.

/// A stretch of a skill's text.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Piece<'a> {
    Text(&'a str),
    /// Its output takes its place.
    Command(&'a str),
}

/// Finds `` !`command` `` at the start of a word, and fenced blocks marked `!`. What a fenced block of
/// Markdown holds is an example, and is not run.
pub(super) fn pieces(body: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut rest) = (Vec::new(), body);
    while let Some(line) = rest.split_inclusive('\n').next() {
        let below = &rest[line.len()..];
        let block = fence(line).filter(|(_, label)| ["!", "markdown", "md"].contains(label));
        let block = block.map(|(marks, label)| (label, fenced(below, marks)));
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

/// A fence's marks and label.
fn fence(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let label = line.trim_start_matches(if line.starts_with('~') { '~' } else { '`' });
    let marks = &line[..line.len() - label.len()];
    (marks.len() >= 3).then(|| (marks, label.trim()))
}

/// A block's content, and what follows its closing fence. Examples often hold labelled blocks of their own.
fn fenced<'a>(text: &'a str, opening: &str) -> (&'a str, &'a str) {
    let (mut length, mut depth) = (0, 0);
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

/// Whether the command does nothing but start a file of the plugin's. Any other, such as `make test`,
/// may run what the model wrote.
pub(super) fn is_plugins_own(command: &str) -> bool {
    const INTERPRETERS: [&str; 5] = ["bash ", "sh ", "node ", "python ", "python3 "];
    const FOLDERS: [&str; 3] = ["${CLAUDE_PLUGIN_ROOT}/", "$CLAUDE_PLUGIN_ROOT/", "${CLAUDE_SKILL_DIR}/"];
    let command = command.trim();
    let script = INTERPRETERS.iter().find_map(|name| command.strip_prefix(name)).unwrap_or(command);
    let script = script.split_whitespace().next().unwrap_or_default().replace('"', "");
    let file = FOLDERS.iter().find_map(|folder| script.strip_prefix(folder));
    file.is_some_and(|file| !file.contains("..") && !file.contains('$'))
        && !command.contains([';', '|', '&', '<', '>', '(', '`', '\n'])
}
