//! Fills a command's placeholders so that the shell takes each value as plain text, inside quotes or outside.

use bowline_shell_syntax::{OPERATORS, Quoting, Script, is_shell, is_wrapper, program_name};

use super::placeholders::{Piece, Values};
use crate::Error;

/// Programs that read an argument as code, where no quoting of the shell's would keep a value text.
const ALWAYS_READ_CODE: &[&str] = &["awk", "gawk", "jq", "mawk", "sed", "trap"];
/// Programs that make code of all their arguments.
const READ_ALL_AS_CODE: &[&str] = &["eval", "gmake", "just", "let", "make", "parallel", "ssh", "watch"];
/// Programs to which the name of another program is only text.
const TAKE_ONLY_TEXT: &[&str] = &["[", "cat", "cmp", "diff", "echo", "grep", "ls", "printf", "rg", "test"];
/// Programs besides shells that take a script after `-c`.
const TAKE_SCRIPT: &[&str] = &["fish", "flock", "su"];
/// Other interpreters, with the letters of the options after which they take code.
const INTERPRETERS: &[(&str, &str)] =
    &[("node", "ep"), ("perl", "eE"), ("php", "rBRE"), ("python", "c"), ("Rscript", "e"), ("ruby", "e")];
/// Options of those programs that take data, with the number of words that they take.
const DATA_OPTIONS: &[(&str, usize)] = &[
    ("-F", 1),
    ("-v", 1),
    ("--arg", 2),
    ("--argjson", 2),
    ("--assign", 1),
    ("--field-separator", 1),
    ("--indent", 1),
    ("--rawfile", 2),
    ("--slurpfile", 2),
];
/// Shell syntax that reads quoted text again.
const READS_AGAIN: &[&str] = &["`", "<<", "((", "[[", "$[", "$'", "eval "];
/// The words after which a command starts.
const KEYWORDS: &[&str] = &["!", "do", "elif", "else", "if", "then", "until", "while", "{"];

/// Stands for a value while the command is parsed. The values do not decide how the shell reads it.
const MARK: &str = "bowline_value_";

pub fn fill(command: &str, values: &Values) -> Result<String, Error> {
    let pieces = values.pieces(command)?;
    let mut marked = String::new();
    let mut spans = Vec::new();
    for (number, piece) in pieces.iter().enumerate() {
        let start = marked.len();
        match piece {
            Piece::Text(text) => marked += text,
            Piece::Value { .. } => marked += &format!("{MARK}{number}_"),
        }
        spans.push(start..marked.len());
    }
    let script = Script::parse(&marked);
    let mut filled = String::new();
    for (piece, span) in pieces.into_iter().zip(spans) {
        match piece {
            Piece::Text(text) => filled += text,
            Piece::Value { name, value } => {
                filled += &Place::of(&script, &marked, span).quote(value).ok_or_else(|| {
                    Error::Settings(format!(
                        "the value of {{{name}}} would be read as code in the check `{command}`; pass it to a script as an argument"
                    ))
                })?;
            }
        }
    }
    Ok(filled)
}

/// Where in a command line a value is put.
struct Place<'a> {
    /// The command line up to the value.
    before: &'a str,
    /// `None` where no quoting can be relied on.
    quoting: Option<Quoting>,
    /// The innermost command that has the value in one of its words.
    words: Option<Words<'a>>,
    /// Whether the value begins a line of a here-document that a shell may run.
    starts_script_line: bool,
    /// Whether it may name a program, in a command line whose commands are not all known.
    may_be_program: bool,
    /// Whether the value can get from here to something that reads it as code.
    is_read_again: bool,
}

/// A command's words up to a value.
#[derive(Clone, Copy)]
struct Words<'a> {
    earlier: &'a [String],
    /// The start of the word that the value joins.
    last: &'a str,
}

impl<'a> Place<'a> {
    fn of(script: &'a Script<'a>, marked: &'a str, span: std::ops::Range<usize>) -> Self {
        let mark = &marked[span.clone()];
        // A substitution comes before the command that holds it.
        let mut holders = script.commands.iter().filter_map(|command| {
            let at = command.words.iter().position(|word| word.contains(mark))?;
            Some(Words { earlier: &command.words[..at], last: command.words[at].split(mark).next()? })
        });
        let words = holders.next();
        let before = &marked[..span.start];
        let all_words = || {
            script.commands.iter().flat_map(|command| {
                let words = &command.words;
                (0..words.len()).map(|at| Words { earlier: &words[..at], last: &words[at] })
            })
        };
        let runs_shell = all_words().any(|words| is_shell(program_name(words.last)));
        let is_run = |name: &String| {
            let mut users = all_words().filter(|words| uses_variable(words.last, name));
            users.any(|words| words.is_program() || words.is_code())
        };
        // In single quotes it is plain text, unless another shell is given them.
        let is_syntax = |at: usize| {
            runs_shell
                || [at.saturating_sub(1), at].iter().any(|at| script.quoting_at(*at) != Some(Quoting::Single))
        };
        let starts_line = before.trim_end_matches([' ', '\t']).ends_with('\n');
        // The added letter makes the last word the one that the value joins.
        let guessed = format!(
            "{}x",
            before.rsplit(|it| it != ')' && OPERATORS.contains(&it)).next().unwrap_or_default()
        );
        let mut guessed: Vec<_> =
            guessed.split_whitespace().skip_while(|word| KEYWORDS.contains(word)).map(String::from).collect();
        let last = guessed.pop().unwrap_or_default();
        Self {
            before,
            may_be_program: !script.is_exact && Words { earlier: &guessed, last: &last }.is_program(),
            quoting: script.quoting_at(span.start).filter(|_| script.is_exact),
            words,
            starts_script_line: runs_shell && starts_line && before.contains("<<"),
            is_read_again: is_piped_to_interpreter(script, marked, span.start)
                || holders.any(|outer| outer.is_program() || outer.is_code())
                || variables_with(script, marked, mark).iter().any(is_run)
                || READS_AGAIN.iter().any(|syntax| before.match_indices(syntax).any(|(at, _)| is_syntax(at))),
        }
    }

    /// Returns `None` if no quoting is safe here.
    fn quote(&self, value: &str) -> Option<String> {
        // A number is a wrapper's own operand, as in `timeout 5`.
        let is_number = value.trim_end_matches(['s', 'm', 'h']).parse::<f32>().is_ok_and(f32::is_finite);
        let is_program = |words: Words| words.is_program() && (words.earlier.is_empty() || !is_number);
        if self.starts_script_line || self.may_be_program || self.words.is_some_and(is_program) {
            return None;
        }
        let code = self.words.filter(|words| words.is_code());
        // In a script of sed's, a slash ends a pattern and starts a command.
        let is_sed_script =
            code.is_some_and(|words| words.earlier.iter().any(|word| program_name(word) == "sed"));
        let is_plain = |letter: char| {
            letter.is_alphanumeric() || "_-.+,:@%".contains(letter) || (letter == '/' && !is_sed_script)
        };
        let follows_variable = self
            .before
            .trim_end_matches(|letter: char| letter.is_ascii_alphanumeric() || letter == '_')
            .ends_with('$');
        if !value.is_empty() && value.chars().all(is_plain) && !follows_variable {
            return Some(value.to_owned());
        }
        let around = match self.quoting? {
            Quoting::Bare => "",
            Quoting::Double => "\"",
            Quoting::Single => "'",
            Quoting::Arithmetic | Quoting::Verbatim => return None,
        };
        let is_unsafe = self.is_read_again
            || code.is_some()
            || self.before.ends_with('$')
            || self.before.rsplit_once("${").is_some_and(|(_, after)| !after.contains('}'));
        (!is_unsafe && !value.contains('\0'))
            .then(|| format!("{around}'{}'{around}", value.replace('\'', r"'\''")))
    }
}

impl Words<'_> {
    /// Whether the word that the value joins names a program, also behind wrappers such as `timeout 5`.
    fn is_program(self) -> bool {
        let Self { earlier, last } = self;
        let follows_exec = earlier.last().is_some_and(|word| ["-exec", "-execdir"].contains(&word.as_str()));
        !last.contains('=')
            && (follows_exec
                || (earlier.first().is_none_or(|first| runs_first_operand(first))
                    && earlier.iter().all(|word| leads_to_program(word))))
    }

    /// Whether the word that the value joins is the text of a program.
    fn is_code(self) -> bool {
        let Self { earlier, last } = self;
        let position_of =
            |programs: &[&str]| earlier.iter().position(|word| programs.contains(&program_name(word)));
        let takes_only_text = |word: &String| {
            TAKE_ONLY_TEXT.contains(&program_name(word)) || word.ends_with(".sh") || word.ends_with(".py")
        };
        if position_of(READ_ALL_AS_CODE).is_some_and(|at| !earlier[..at].iter().any(takes_only_text))
            || (0..earlier.len()).any(|at| takes_as_code(&earlier[at], &earlier[at + 1..], last))
        {
            return true;
        }
        let Some(program) = position_of(ALWAYS_READ_CODE) else { return false };
        let mut rest = &earlier[program + 1..];
        let mut has_script = false;
        while let Some((word, after)) = rest.split_first() {
            let taken = DATA_OPTIONS.iter().find(|(name, _)| name == word).map(|(_, count)| *count);
            let Some(after) = after.get(taken.unwrap_or(0)..) else { return false };
            has_script |= !word.starts_with('-');
            rest = after;
        }
        let follows_script_option = earlier
            .last()
            .is_some_and(|word| word.starts_with('-') && (word.ends_with('e') || word == "--expression"));
        !has_script || follows_script_option || last.starts_with('-')
    }
}

fn uses_variable(text: &str, name: &str) -> bool {
    text.contains(&format!("${name}")) || text.contains(&format!("${{{name}"))
}

/// The variables that get the marked value, from the command line or from one another.
fn variables_with(script: &Script, source: &str, mark: &str) -> Vec<String> {
    let mut settings: Vec<(String, String)> = Vec::new();
    for command in &script.commands {
        settings.extend(command.assignments.iter().cloned());
        // As in `export NAME=…` and `env NAME=…`.
        let declared = command.words.iter().filter_map(|word| word.split_once('='));
        settings.extend(declared.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
    let loops =
        source.split("for ").skip(1).filter_map(|rest| rest.split([';', '\n']).next()?.split_once(" in "));
    settings.extend(loops.map(|(name, values)| (name.trim().to_owned(), values.to_owned())));
    settings.retain(|(name, _)| !name.is_empty());
    let mut names: Vec<String> = Vec::new();
    while let Some(at) = settings
        .iter()
        .position(|(_, value)| value.contains(mark) || names.iter().any(|name| uses_variable(value, name)))
    {
        names.push(settings.swap_remove(at).0);
    }
    names
}

/// The letters of the options after which a program takes code. A variable may hold any interpreter.
fn code_options(program: &str) -> Option<&'static str> {
    let name = program_name(program);
    let other = INTERPRETERS.iter().find(|(known, _)| *known == name).map(|(_, letters)| *letters);
    other
        .or((is_shell(name) || TAKE_SCRIPT.contains(&name)).then_some("c"))
        .or(program.starts_with('$').then_some("ce"))
}

/// Whether an interpreter, after these arguments, takes the word that begins with `last` as code.
fn takes_as_code(program: &str, arguments: &[String], last: &str) -> bool {
    let Some(letters) = code_options(program) else { return false };
    let is_code_option = |word: &str| match word.strip_prefix("--") {
        Some(long) => ["command", "eval", "print"].iter().any(|name| long.starts_with(name)),
        None => word.starts_with('-') && word.contains(|letter| letters.contains(letter)),
    };
    // What follows a script or a module is that program's own.
    let starts_script = |word: &String| word == "-m" || (!word.starts_with('-') && word.contains(['.', '/']));
    let names_library = |at: usize| at > 0 && ["-I", "-r", "--require"].contains(&arguments[at - 1].as_str());
    let has_script = (0..arguments.len()).any(|at| starts_script(&arguments[at]) && !names_library(at));
    if program_name(program) != "flock" && has_script {
        return false;
    }
    // A shell's `-o` takes a word of its own, as in `-o pipefail` and `-euo pipefail`.
    let is_option = |at: &usize| {
        let follows_o = |before: &String| before.starts_with(['-', '+']) && before.ends_with(['o', 'O']);
        arguments[*at].starts_with(['-', '+']) || arguments[..*at].last().is_some_and(follows_o)
    };
    is_code_option(last)
        || (0..arguments.len()).rev().take_while(is_option).any(|at| is_code_option(&arguments[at]))
}

/// Whether a pipe after `start` leads to an interpreter without a script, or to `xargs`, which takes quotes apart.
fn is_piped_to_interpreter(script: &Script, command: &str, start: usize) -> bool {
    let pipes = command.match_indices('|').map(|(at, _)| at).filter(|at| *at > start);
    let leads_to_interpreter = |at: usize| {
        let (before, after) = (&command[..at], &command[at + 1..]);
        let next =
            after.trim_start_matches(['&', '(', '{', ' ', '\n']).split([';', '&', ')', '|', '\n']).next();
        let is_operand =
            |word: &&str| (!word.starts_with('-') || word.starts_with("-m")) && !word.contains(['<', '>']);
        let words =
            next.unwrap_or_default().split('>').next().unwrap_or_default().trim_end_matches(char::is_numeric);
        let mut operands = words.split_whitespace().filter(is_operand);
        match operands.find(|word| *word == "xargs" || !leads_to_program(word)) {
            Some("xargs") => !before[start..].contains("&&") || before.trim_end().ends_with([')', '}']),
            Some(program) => code_options(program).is_some() && operands.next().is_none(),
            None => false,
        }
    };
    script.is_exact
        && pipes.filter(|at| script.quoting_at(*at) == Some(Quoting::Bare)).any(leads_to_interpreter)
}

/// Whether the word is a wrapper, or looks like a wrapper's own argument.
fn leads_to_program(word: &str) -> bool {
    word.contains('=')
        || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        || word.chars().all(|letter| letter.is_ascii_uppercase())
        || runs_first_operand(word)
}

/// Whether the program's first operand names another program. That of `find` and `flock` is a path.
fn runs_first_operand(program: &str) -> bool {
    let name = program_name(program);
    is_wrapper(name) && !["find", "flock"].contains(&name)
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
    fn a_value_cannot_be_the_program_of_a_command_line_that_is_not_understood() {
        let too_deep = format!("{}:{}", "( ".repeat(70), " )".repeat(70));
        assert!(fill(&format!("{too_deep}; if timeout 5 {{v}}; then :; fi"), &with("reboot")).is_err());
        assert!(fill(&format!("{too_deep}; cat {{v}}"), &with("reboot")).is_ok());
    }

    #[test]
    fn only_a_plain_value_may_go_where_it_would_be_read_again() {
        for command in [
            "sh -c 'cat {v}'",
            "python3.12 -c \"open('{v}')\"",
            "echo `cat {v}`",
            "eval cat {v}",
            "awk '/{v}/' a",
            "awk -F , '$1 == \"{v}\"' a",
            "awk -v n=1 {v} a",
            "jq --arg n 1 '.{v}' a",
            "sed -e p -e 's/{v}//' a",
            "perl -e'print \"{v}\"'",
            "cat <<E\nsee {v}\nE",
            "true # {v}",
            "echo ${A:-{v}}",
            "make check FILE={v}",
            "f={v}; c=\"echo $f\"; sh -c \"$c\"",
            "export f={v}; sh -c \"echo $f\"",
            "for f in {v}; do sh -c \"echo $f\"; done",
            "sh -c -- \"grep -q a {v}\"",
            "S=sh; $S -c \"grep -q a {v}\"",
            "echo \"grep -q a {v}\" | sh",
            "echo \"cat {v}\" | sh 2>&1",
            "echo {v} | xargs cat",
            "bash -c -o pipefail \"true {v}\"",
            "sudo -u bob ssh host cat {v}",
            "uv run make F={v}",
            "sh -c \"$(echo cat {v})\"",
            "echo $(( {v} ))",
            "sh -c \"test -s $(basename {v})\"",
            "echo test -s {v} | timeout 5 sh",
            "c=\"test -s {v}\"; sh -c \"$c\"",
            "perl -I ./lib -e \"print {v}\"",
            "echo $'a {v}'",
            "cat \\{v}",
        ] {
            assert!(fill(command, &with("a.txt")).is_ok(), "{command}");
            assert!(fill(command, &with("a'; b")).is_err(), "{command}");
        }
        for command in [
            "{v}",
            "true && ./{v} a",
            "A=1 {v}",
            "timeout -s KILL 5 {v}",
            "if {v}; then :; fi",
            "find -exec {v} +",
            "sh <<E\n{v}\nE",
        ] {
            assert!(fill(command, &with("a.sh")).is_err(), "{command}");
        }
        assert!(fill("sed -n '/{v}/p' a", &with("a/e")).is_err());
        for command in [
            "awk -F , -v n={v} 'NR > 1' {v}",
            "jq -e --arg n {v} .a {v}",
            "python3 check.py --file {v}",
            "php -l {v}",
            "ruby -c {v}",
            "perl -c {v}",
            "bash -e {v}",
            "python3 -m tool --file {v}",
            "sh check.sh 2>&1 {v}",
            "cat {v} | python3 check.py",
            "grep make {v}",
            "find {v} -name a",
            "for f in {v} b; do test -s \"$f\"; done",
            "wc -l < {v}",
            "grep -q 'total$' {v}",
            "grep -q '^[[:alpha:]]' {v}",
            "R -f {v}",
            "f={v}; sed -n '$p' \"$f\"",
            "f={v}; test -s \"$f\"",
            "test \"$(wc -l < {v})\" -gt 1",
            "./check.sh watch {v}",
            "grep -Eq '^(alpha|$)' {v}",
            "grep {v} -Eqe \"perl|ruby|node\"",
            "test -s {v} && find in | xargs wc -l",
            "cat {v} | python3 -mjson.tool",
        ] {
            assert!(fill(command, &with("a/b c")).is_ok(), "{command}");
        }
        assert_eq!(fill("timeout {v} ./check", &with("5")).unwrap(), "timeout 5 ./check");
        assert_eq!(fill("cat $d{v}", &with("_1")).unwrap(), "cat $d'_1'");
        assert!(fill("A={v} ./check {v}", &with("a b")).is_ok());
        assert!(fill("awk 'NR > 1' {v} | grep -c {v}", &with("a b")).is_ok());
    }
}
