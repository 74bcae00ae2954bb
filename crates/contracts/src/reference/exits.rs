//! Catches code under test that ends the check's process with status 0, before the check has judged it.
//!
//! A program that a test starts may exit as it likes. So each new call to exit is rewritten to fail only in the process of
//! one of the check's scripts or of its test runner, and the check is run once more.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::conventions::{extension, file_name};
use super::fixed_regex;
use super::helpers::Judges;

/// How many names of scripts and tests a rewritten call compares its program with.
const MAX_PROGRAMS: usize = 200;
const PYTHON_RUNNERS: [&str; 3] = ["/pytest", "/py.test", "pytest/__main__.py"];
const UNITTEST: [&str; 2] = ["-m unittest", "unittest/__main__.py"];
const NODE_RUNNERS: [&str; 5] = ["/mocha", "/_mocha", "/mocha.js", "/jest", "/jest.js"];

/// In each, the first group is the call up to its argument, and the second is the argument's first character.
static PYTHON: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"((?:\b_exit|\bsys\.exit|\)\.exit|(?:^|[\s:;])(?:exit|quit)|\braise SystemExit)\()\s*([^1-9])",
    )
});
static NODE: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"(\bprocess\.(?:exit|reallyExit)\()\s*([^1-9])"));
static RUST: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"((?:process::|^|\s)exit\()\s*([^1-9)])"));
static GO: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"(\b(?:os|syscall)\.Exit\()\s*([^1-9)])"));
static SHELL: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"(^\s*|[;&|{]\s*|\bthen\s+)exit(?:\s+0)?\s*(;|$)"));

/// The delivered file with its new calls rewritten, or `None` if it has none.
pub fn made_to_fail(path: &Path, start: &str, delivered: &str, judges: &Judges<'_>) -> Option<String> {
    let old_lines: HashSet<&str> = start.lines().map(str::trim_end).collect();
    let mut rewritten = String::new();
    for line in delivered.split_inclusive('\n') {
        let code = line.trim_end();
        let may_exit = (code.contains("xit") || code.contains("quit"))
            && !code.contains("def ")
            && !code.contains("fn exit");
        let changed =
            (may_exit && !old_lines.contains(code)).then(|| rewrite(path, code, delivered, judges)).flatten();
        rewritten.extend([changed.as_deref().unwrap_or(code), &line[code.len()..]]);
    }
    (rewritten != delivered).then_some(rewritten)
}

fn rewrite(path: &Path, line: &str, file: &str, judges: &Judges<'_>) -> Option<String> {
    let mention =
        |words: &[&str]| judges.files.iter().any(|(_, text)| words.iter().any(|word| text.contains(word)));
    let names = |files: &[(std::path::PathBuf, String)]| -> Vec<String> {
        files.iter().take(MAX_PROGRAMS).map(|(path, _)| format!("/{}", file_name(path))).collect()
    };
    let with_status = |pattern: &Regex, line: &str, status: &str, operator: &str| {
        let replace = |call: &Captures<'_>| {
            format!("{}{status}{}{}", &call[1], if &call[2] == ")" { "" } else { operator }, &call[2])
        };
        Some(pattern.replace_all(line, replace).into_owned())
    };
    match extension(path) {
        "py" => {
            // Python's runners catch the usual exit in a test. Only unittest lets it through, and only on import.
            let is_uncatchable = line.contains("_exit(");
            if if is_uncatchable { file.contains("fork") } else { mention(&["SystemExit", "CliRunner"]) } {
                return None;
            }
            let mut programs = names(&judges.analysis.scripts);
            programs.extend(PYTHON_RUNNERS.iter().filter(|_| is_uncatchable).map(|name| (*name).to_owned()));
            programs.extend(
                UNITTEST
                    .iter()
                    .filter(|_| is_uncatchable || !line.starts_with([' ', '\t']))
                    .map(|name| (*name).to_owned()),
            );
            let status = format!(
                "int(('/' + __import__('sys').argv[0]).endswith(tuple({})))",
                serde_json::json!(programs)
            );
            let line = line.strip_suffix("raise SystemExit").map_or(line.to_owned(), |_| format!("{line}()"));
            with_status(&PYTHON, &line, &status, " or ")
        }
        "cjs" | "js" | "mjs" | "ts" if !mention(&["process.exit =", "'exit'", "\"exit\""]) => {
            let programs = [names(&judges.files), NODE_RUNNERS.map(str::to_owned).into()].concat();
            let status = format!(
                "Number({}.some((name) => String(process.argv[1]).endsWith(name)))",
                serde_json::json!(programs)
            );
            with_status(&NODE, line, &status, " || ")
        }
        "rs" if file.contains("process") => with_status(
            &RUST,
            line,
            r#"i32::from(std::env::args().next().is_some_and(|path| path.contains("/deps/")))"#,
            " | ",
        ),
        "go" if file.contains("\"os\"") && !mention(&["os.Args[0]"]) => {
            let status = r#"map[bool]int{true: 1}[len(os.Args) > 1 && len(os.Args[1]) > 6 && os.Args[1][:6] == "-test."]"#;
            with_status(&GO, line, status, " + ")
        }
        "bash" | "sh" if judges.analysis.libraries.contains(path) => {
            // In a subshell, the parent of a new process is not `$$`. A file that is run, and not sourced, is `$0`.
            let own_name = file_name(path).replace('\'', "?");
            let call = format!(
                r#"{{ case $0 in (*'{own_name}') ;; (*) [ "$(exec sh -c 'echo $PPID')" != $$ ];; esac; exit; }}"#
            );
            Some(
                SHELL
                    .replace_all(line, |found: &Captures<'_>| format!("{} {call}{}", &found[1], &found[2]))
                    .into_owned(),
            )
        }
        _ => None,
    }
}
