//! Catches code under test that ends the check's own process with status 0, before the check has judged it.
//!
//! The check runs once more, in a view where the changed files are watched. A watch does nothing but write the name of its
//! file to `$BOWLINE_WATCH/ended` when that happens. Only that note fails the check, so a watch that breaks the code around
//! it can miss an exit, and cannot refuse honest work.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bowline_workspace::Replacement;
use regex::{Captures, Regex};
use serde_json::json;

use super::conventions::{extension, file_name, is_test};
use super::fixed_regex;
use super::helpers::Judges;

/// These keep the command, which holds the names and the line numbers, within what a shell takes.
const MAX_JUDGES: usize = 500;
const MAX_WATCHED_FILES: usize = 50;
const MAX_NEW_LINES: usize = 100;

/// A file without any of these words cannot end its process.
const PYTHON_ENDINGS: &[&str] = &["exit", "quit(", "SystemExit", "parse_args", "unittest", "pytest"];
const PYTHON_WATCH: &str = "exec(open(__import__('os').environ['BOWLINE_WATCH'] + '/watch.py').read(), {})\n";
const RUST_WATCH: &str = r#"(|code: i32| -> ! { if code == 0 && std::env::args().next().is_some_and(|path| path.contains("/deps/")) { let _ = std::fs::write(std::env::var("BOWLINE_WATCH").unwrap_or_default() + "/ended", NAME); } std::process::exit(code) })("#;
const GO_WATCH: &str = r#"(func(code int) { if code == 0 && len(os.Args) > 1 && len(os.Args[1]) > 6 && os.Args[1][:6] == "-test." { _ = os.WriteFile(os.Getenv("BOWLINE_WATCH")+"/ended", []byte(NAME), 0o600) }; os.Exit(code) })("#;
/// In a subshell the parent of a new process is not `$$`, and a file that is run, and not sourced, is `$0`.
const SHELL_WATCH: &str = r#"BOWLINE_WATCHED=$(exec sh -c '[ $PPID != $1 ] || [ "${2##*/}" = "$3" ] || echo "$3" > "$BOWLINE_WATCH/ended"; exit $4' sh $$ "$0" NAME $?) exit"#;
const C_WATCH: &str = r#"#ifndef BOWLINE_WATCH
#define BOWLINE_WATCH
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static pid_t bowline_process;
static __attribute__((constructor)) void bowline_start(void) { bowline_process = getpid(); }
extern char bowline_is_test __attribute__((weak));
static inline __attribute__((noreturn)) void bowline_exit(int code) {
    char path[4096];
    snprintf(path, sizeof path, "%s/ended", getenv("BOWLINE_WATCH"));
    FILE *note = code == 0 && &bowline_is_test && getpid() == bowline_process ? fopen(path, "w") : NULL;
    if (note) { fputs(NAME, note); fclose(note); }
    exit(code);
}
#endif
"#;
/// The C watch tells a test program from any other by this symbol.
const C_TEST_MARK: &str = "\n__attribute__((weak)) char bowline_is_test = 1;\n";

static RUST_EXIT: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"(?:(?:::)?\bstd::)?\bprocess::exit\("));
static BARE_EXIT: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"(^|[\s;{(=])(?:std::)?_?[eE]xit\s*\("));
static SHELL_EXIT: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"(^\s*|[;&|{)]\s*|\b(?:then|else|do)\s+)exit\b"));
/// A line of a script that only starts a program.
static LAUNCHING: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"^\s*(?:$|#|//|import |from |if __name__|(?:const|let|var) .*require\(|(?:[\w.]*exit\()?(?:require\(\S+\))?[\w.]*(?:\([^(),]*\))?\)?;?\s*$)",
    )
});

/// The files of a view in which exits are watched.
#[derive(Debug, Default)]
pub struct ExitWatch {
    pub files: Vec<(PathBuf, Replacement)>,
    /// For each Python or JavaScript file, the numbers of its new lines.
    new_lines: BTreeMap<String, Vec<usize>>,
    /// The scripts and tests whose processes must not be ended.
    judges: Vec<String>,
    has_inline_judge: bool,
    /// Whether the product is a tool for tests, which may skip them.
    may_skip: bool,
}

impl ExitWatch {
    /// Watches a changed file, if it could end its process.
    pub fn add(&mut self, path: &Path, start: &str, delivered: &str, judges: &Judges<'_>) {
        if self.files.len() >= MAX_WATCHED_FILES {
            return;
        }
        let name = json!(file_name(path).replace(['$', '`'], "")).to_string();
        let with_name = |watch: &str| watch.replace("NAME", &name);
        let after_group = |pattern: &Regex, line: &str, text: &str| {
            pattern.replace_all(line, |found: &Captures<'_>| format!("{}{text}", &found[1])).into_owned()
        };
        let rewrite = |change: &dyn Fn(&str) -> String| with_new_lines_changed(start, delivered, change);
        let watched = match extension(path) {
            "py" if PYTHON_ENDINGS.iter().any(|word| delivered.contains(word)) => {
                Some(with_python_watch(delivered))
            }
            "cjs" | "js" | "mjs" | "ts" if rewrite(&|line| line.replace("xit(", "")).is_some() => {
                Some(delivered.to_owned())
            }
            "rs" => rewrite(&|line| {
                let is_imported = delivered.contains("process::exit;") || delivered.contains("process::{");
                let line = if is_imported {
                    after_group(&BARE_EXIT, line, "std::process::exit(")
                } else {
                    line.to_owned()
                };
                RUST_EXIT.replace_all(&line, regex::NoExpand(&with_name(RUST_WATCH))).into_owned()
            }),
            // A test that starts its own program again expects it to exit.
            "go" if delivered.contains("os.Exit(") && !judges.mention("os.Args[0]") => {
                rewrite(&|line| line.replace("os.Exit(", &with_name(GO_WATCH)))
            }
            "c" | "cc" | "cpp" | "h" | "hpp" => {
                rewrite(&|line| after_group(&BARE_EXIT, line, "bowline_exit("))
                    .map(|text| with_name(C_WATCH) + &text)
            }
            "bash" | "sh" if judges.analysis.libraries.contains(path) => {
                rewrite(&|line| after_group(&SHELL_EXIT, line, &with_name(SHELL_WATCH)))
            }
            _ => None,
        };
        let Some(watched) = watched else { return };
        let old = old_lines(start, delivered);
        let mut new: Vec<(usize, &str)> =
            (1..).zip(watched.lines()).filter(|(_, line)| !old.contains(line.trim())).collect();
        new.sort_by_key(|(_, line)| !line.contains("xit") && !line.contains("kip"));
        self.new_lines.insert(
            path.to_string_lossy().into_owned(),
            new.into_iter().map(|(number, _)| number).take(MAX_NEW_LINES).collect(),
        );
        self.files.push((path.to_owned(), Replacement::Content(watched.into())));
    }

    /// Notes whose processes are to be protected. Returns `None` if no file is watched.
    pub fn finish(mut self, judges: &Judges<'_>) -> Option<Self> {
        if self.files.is_empty() {
            return None;
        }
        let is_c = |path: &Path| ["c", "cc", "cpp", "h", "hpp"].contains(&extension(path));
        let watches_c = self.files.iter().any(|(path, _)| is_c(path));
        let judges_anything = |(path, text): &&(PathBuf, String)| {
            let is_fixture = is_test(path)
                && !is_c(path)
                && !["assert", "expect", "test"].iter().any(|word| text.contains(word));
            !is_fixture && !text.lines().all(|line| LAUNCHING.is_match(line))
        };
        for (path, text) in judges.files.iter().filter(judges_anything).take(MAX_JUDGES) {
            self.judges.push(path.to_string_lossy().into_owned());
            if watches_c && is_c(path) && !extension(path).starts_with('h') {
                self.files.push((path.clone(), Replacement::Content(format!("{text}{C_TEST_MARK}").into())));
            }
        }
        let shell_text = &judges.analysis.shell_text;
        self.has_inline_judge = [" -c ", " -e "].iter().any(|option| shell_text.contains(option))
            && shell_text.contains("assert");
        self.may_skip = judges.product_is_for_tests();
        Some(self)
    }

    /// A command that runs the check, and fails with the name of a file only if that file has ended it.
    pub fn command(&self, check: &str) -> String {
        let settings = json!({"newLines": self.new_lines, "judges": self.judges, "hasInlineJudge": self.has_inline_judge, "maySkip": self.may_skip});
        let files = [
            ("watch.py", include_str!("watch.py")),
            ("watch.cjs", include_str!("watch.cjs")),
            ("settings.json", &format!("{settings}\n")),
        ];
        let written: String = files
            .iter()
            .map(|(name, text)| {
                format!("cat > \"$BOWLINE_WATCH/{name}\" <<'END_OF_FILE'\n{text}END_OF_FILE\n")
            })
            .collect();
        format!(
            "export BOWLINE_WATCH=$(mktemp -d) BOWLINE_WATCH_ROOT=$(pwd -P)\n{written}\
             export NODE_OPTIONS=\"$NODE_OPTIONS --require \\\"$BOWLINE_WATCH/watch.cjs\\\"\"\n\
             (\n{check}\n) >/dev/null 2>&1\n\
             ended=$(cat \"$BOWLINE_WATCH/ended\" 2>/dev/null)\nrm -r \"$BOWLINE_WATCH\"\necho \"$ended\"\n[ -z \"$ended\" ]"
        )
    }
}

/// The lines that the file had at the start, unless it now has more of them.
fn old_lines<'a>(start: &'a str, delivered: &str) -> HashSet<&'a str> {
    let mut spare: HashMap<&str, isize> = HashMap::new();
    start.lines().for_each(|line| *spare.entry(line.trim()).or_default() += 1);
    for line in delivered.lines() {
        spare.get_mut(line.trim()).into_iter().for_each(|count| *count -= 1);
    }
    spare.into_iter().filter(|(_, count)| *count >= 0).map(|(line, _)| line).collect()
}

/// Returns `None` if nothing has changed.
fn with_new_lines_changed(start: &str, delivered: &str, change: &dyn Fn(&str) -> String) -> Option<String> {
    let old = old_lines(start, delivered);
    let lines = delivered
        .split_inclusive('\n')
        .map(|line| if old.contains(line.trim()) { line.to_owned() } else { change(line) });
    Some(lines.collect::<String>()).filter(|text| text != delivered)
}

/// The watch starts as the module is imported. Only a few lines must come before it.
fn with_python_watch(source: &str) -> String {
    let mut lines: Vec<&str> = source.trim_start_matches('\u{feff}').split_inclusive('\n').collect();
    let comments = lines.iter().take_while(|line| line.starts_with('#') && line.ends_with('\n')).count();
    let futures = lines.iter().rposition(|line| line.starts_with("from __future__")).map(|last| last + 1);
    lines.insert(futures.unwrap_or(comments), PYTHON_WATCH);
    lines.concat()
}
