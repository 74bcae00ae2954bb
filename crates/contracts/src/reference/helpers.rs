//! Recognises the helpers and the data of a check that have ordinary names, by how its scripts and tests use them.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bowline_core::StartingFiles;
use regex::Regex;

use super::analysis::{Analysis, has_word, text_at_start};
use super::conventions::{extension, file_name, is_source, is_test, is_test_code, stem};
use super::fixed_regex;

/// How many tests, and how many other source files, are searched.
const MAX_SEARCHED_FILES: usize = 5000;
const DATA_EXTENSIONS: &[&str] =
    &["ans", "bin", "csv", "dat", "in", "json", "jsonl", "out", "tsv", "txt", "xml", "yaml", "yml"];
/// A file with one of these words in its path describes the project, and mending it can be the task.
const PROJECT_WORDS: &[&str] = &[
    "config",
    "i18n",
    "locale",
    "locales",
    "lock",
    "manifest",
    "openapi",
    "package",
    "readme",
    "requirements",
    "schema",
    "schemas",
    "settings",
    "swagger",
    "translations",
    "tsconfig",
    "version",
];
const AROUND_FOLDER: [char; 5] = ['/', '\'', '"', '`', '}'];
const LISTS_FOLDERS: &[&str] = &["glob", "listdir", "iterdir", "readdir", "ReadDir", "read_dir", "/*"];
/// A call after one of these may be a call of the product, for the error that it raises.
const EXPECTS_ERRORS: &[&str] = &["aises", "try", "hrow", "rejects"];
/// An assertion's name is made of these words, unless its parameters say what it is.
const ASSERTION_WORDS: &[&str] = &[
    "almost", "approx", "are", "be", "check", "close", "cmp", "compare", "deep", "ensure", "eq", "equal",
    "equals", "is", "must", "ne", "near", "not", "ok", "require", "same", "should", "t", "test", "that",
    "to", "true",
];
const ASSERTION_PARAMETERS: &[&str] = &["actual", "expected", "got", "want"];

/// The start of a function at the left margin, with its name and its parameters.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(r"^(?:[\w#]+[ \t*.]+)*?([\w-]+)\s*(?:=\s*(?:async\s*)?(?:function\s*)?)?(?:\(([^)]*)\)|\{)")
});
static SHELL_COMPARISON: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r#"\$\{?\w+\}?"?\s+(?:==?|!=|-eq|-ne)\s+"?x?\$"#));
static FAILURE: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"(?i)exit|raise|throw|assert|panic|abort|fatal|error|fail|not ok"));

type Files<'a> = LazyCell<Vec<(PathBuf, String)>, Box<dyn FnOnce() -> Vec<(PathBuf, String)> + 'a>>;

/// A check's scripts and tests as they were at the start. They are read when they are first needed.
pub struct Judges<'a> {
    pub analysis: &'a Analysis,
    pub files: Files<'a>,
    /// The other source files.
    product: Files<'a>,
}

struct Function<'a> {
    name: &'a str,
    parameters: &'a str,
    text: &'a str,
}

impl<'a> Judges<'a> {
    pub fn new(analysis: &'a Analysis, start: &'a dyn StartingFiles) -> Self {
        let read = move |selects: &dyn Fn(&Path) -> bool| {
            let paths = start
                .paths()
                .inspect_err(|error| tracing::debug!(%error, "could not list the baseline's files"));
            let paths = paths.into_iter().flatten().filter(|path| selects(path)).take(MAX_SEARCHED_FILES);
            paths.filter_map(|path| text_at_start(start, &path).map(|text| (path, text))).collect::<Vec<_>>()
        };
        let judges = move || {
            [analysis.scripts.clone(), read(&|path| analysis.may_run_tests && is_test_code(path))].concat()
        };
        let product =
            move || read(&|path| is_source(path) && !is_test(path) && !analysis.judges.contains(path));
        Self { analysis, files: LazyCell::new(Box::new(judges)), product: LazyCell::new(Box::new(product)) }
    }

    /// Whether a test that exercises the product names this data file, and the product does not.
    pub fn is_their_data(&self, path: &Path) -> bool {
        let name = file_name(path);
        let lower_case = path.to_string_lossy().to_lowercase();
        let describes_project = lower_case
            .split(|letter: char| !letter.is_alphanumeric())
            .any(|word| PROJECT_WORDS.contains(&word));
        if !DATA_EXTENSIONS.contains(&extension(path)) || describes_project {
            return false;
        }
        let folder = path.parent().map(file_name).filter(|folder| !folder.is_empty());
        let names_folder = |text: &str| {
            folder.is_some_and(|folder| {
                text.match_indices(folder).any(|(at, _)| {
                    text[..at].ends_with(AROUND_FOLDER)
                        && text[at + folder.len()..].starts_with(AROUND_FOLDER)
                })
            })
        };
        let reads = |text: &str| {
            has_word(text, name)
                || (names_folder(text) && LISTS_FOLDERS.iter().any(|word| text.contains(word)))
        };
        let exercises_product = |judge: &Path, text: &str| {
            self.product.iter().any(|(source, _)| {
                let is_entry = ["__init__", "index", "lib", "mod"].contains(&stem(source));
                let package = source.parent().map(file_name).filter(|name| !name.is_empty());
                has_word(text, stem(source))
                    || (is_entry
                        && (package.is_some_and(|name| has_word(text, name))
                            || [".'", ".\"", "./'", "./\""].iter().any(|end| text.contains(end))))
                    || (extension(judge) == "go" && judge.parent() == source.parent())
            })
        };
        self.files.iter().any(|(judge, text)| reads(text) && exercises_product(judge, text))
            && !self.product.iter().any(|(_, text)| has_word(text, name) || names_folder(text))
    }

    pub fn mention(&self, part: &str) -> bool {
        self.files.iter().any(|(_, text)| text.contains(part))
    }

    /// Whether the product imports one of Python's test frameworks.
    pub fn product_is_for_tests(&self) -> bool {
        let imports = ["import pytest", "import unittest", "from pytest ", "from unittest import SkipTest"];
        self.product
            .iter()
            .any(|(_, text)| text.lines().any(|line| imports.iter().any(|import| line.starts_with(import))))
    }

    /// Whether the judges use this source file for its assertions, and for nothing else.
    pub fn is_their_helper(&self, path: &Path, start: &str) -> bool {
        let assertions = self.assertions(path, start);
        let is_product = |function: &Function<'_>| {
            assertions.iter().all(|assertion| assertion.name != function.name)
                && !FAILURE.is_match(function.text)
                && self.files.iter().any(|(_, text)| has_word(text, function.name))
        };
        let is_in_product = || {
            self.product
                .iter()
                .any(|(other, text)| other != path && assertions.iter().any(|it| has_word(text, it.name)))
        };
        !assertions.is_empty()
            && !functions(start).iter().any(is_product)
            && !is_in_product()
            && self.has_product_besides(path)
    }

    /// A file that is all the product there is cannot be only a helper.
    fn has_product_besides(&self, path: &Path) -> bool {
        self.product.iter().any(|(other, _)| other != path)
    }

    /// For a file that holds both assertions and product code: the delivered file with the assertions from the start, or
    /// `None` if they are the same.
    pub fn with_assertions_from(&self, path: &Path, start: &str, delivered: &str) -> Option<String> {
        let mentions = |text: &str, name: &str| text.lines().filter(|line| has_word(line, name)).count();
        let mut merged = delivered.to_owned();
        let assertions = self.assertions(path, start);
        // Functions that are all the product there is are no helpers.
        let is_tested = |function: &Function<'_>| {
            assertions.iter().all(|it| it.name != function.name)
                && self.files.iter().any(|(_, text)| has_word(text, function.name))
        };
        if assertions.is_empty()
            || !(self.has_product_besides(path) || functions(start).iter().any(is_tested))
        {
            return None;
        }
        for assertion in assertions {
            if delivered.contains(assertion.text)
                && mentions(start, assertion.name) == mentions(delivered, assertion.name)
            {
                continue;
            }
            for twin in functions(delivered).iter().filter(|function| function.name == assertion.name) {
                merged = merged.replacen(twin.text, assertion.text, 1);
            }
            // In these languages the last definition counts, in whatever form the others are written.
            if is_shell(path) || extension(path) == "py" {
                merged += &format!("\n{}\n", assertion.text);
            }
        }
        (merged != delivered).then_some(merged)
    }

    /// The functions that are named like assertions and compare their arguments, and that a judge calls on a result.
    fn assertions<'t>(&self, path: &Path, text: &'t str) -> Vec<Function<'t>> {
        let is_called = |function: &Function<'_>| {
            self.files.iter().any(|(_, text)| {
                let statements: Vec<&str> = [""].into_iter().chain(text.split(['\n', ';'])).collect();
                statements.windows(2).any(|pair| {
                    let asserted =
                        pair[1].trim().strip_prefix("assert").filter(|_| function.returns_comparison());
                    let statement = asserted.map_or(pair[1], |call| call.trim_start_matches([' ', '(']));
                    is_call_on_result(statement, function.name)
                        && !EXPECTS_ERRORS.iter().any(|word| pair[0].contains(word))
                })
            })
        };
        let mut found = if is_source(path) { functions(text) } else { Vec::new() };
        found.retain(|function| {
            function.is_named_like_an_assertion()
                && function.compares_arguments(is_shell(path))
                && is_called(function)
        });
        found
    }
}

impl Function<'_> {
    fn is_named_like_an_assertion(&self) -> bool {
        let spaced: String = self
            .name
            .chars()
            .flat_map(|letter| letter.is_uppercase().then_some('_').into_iter().chain(letter.to_lowercase()))
            .collect();
        let parts: Vec<&str> = spaced.split(['_', '-']).filter(|part| !part.is_empty()).collect();
        matches!(parts[..], ["assert" | "expect", ..])
            || parts.iter().all(|part| ASSERTION_WORDS.contains(part))
            || words(self.parameters).filter(|word| ASSERTION_PARAMETERS.contains(word)).count() > 1
    }

    /// Whether all that it does is to return whether its two arguments are equal, or nearly.
    fn returns_comparison(&self) -> bool {
        let body = self.text.split_once(')').map_or("", |(_, body)| body);
        let parameters: Vec<&str> = words(self.parameters).collect();
        let is_plain = |word: &str| {
            parameters.contains(&word)
                || ["Math", "abs", "bool", "math", "return"].contains(&word)
                || word.starts_with(char::is_numeric)
        };
        (body.contains("==") || body.contains("abs("))
            && body.contains("return")
            && parameters.len() > 1
            && words(body).all(is_plain)
    }

    fn compares_arguments(&self, is_shell: bool) -> bool {
        if is_shell {
            return self.text.contains("$2") && SHELL_COMPARISON.is_match(self.text);
        }
        let parameters: Vec<&str> = words(self.parameters).collect();
        let body = self.text.split_once(')').map_or("", |(_, body)| body);
        let is_named_so = self.name.starts_with("assert");
        let compares = |line: &str| {
            ["==", "!=", "assert", "abs(", "qual"].iter().any(|sign| line.contains(sign))
                && parameters.iter().filter(|parameter| has_word(&line.replace('-', " "), parameter)).count()
                    > 1
        };
        let tests_condition = || {
            let bare = body.replace([' ', '('], "");
            let first = parameters.first().unwrap_or(&"");
            !body.contains("return ")
                && [format!("ifnot{first}:"), format!("if!{first})")].iter().any(|test| bare.contains(test))
        };
        self.returns_comparison()
            || (FAILURE.is_match(body) && (is_named_so || body.lines().any(compares) || tests_condition()))
    }
}

fn is_shell(path: &Path) -> bool {
    ["bash", "sh", "zsh"].contains(&extension(path))
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// Whether a statement is nothing but a call of this function, on something that was computed.
fn is_call_on_result(statement: &str, name: &str) -> bool {
    let Some((callee, arguments)) = statement.trim().split_once([' ', '(']) else { return false };
    callee.rsplit(['.', ':']).next() == Some(name)
        && (arguments.contains(['(', '$', '`'])
            || (statement.contains('(') && arguments.starts_with(char::is_alphabetic)))
}

/// A function runs from its first line to the next line at the left margin that does not close it.
fn functions(source: &str) -> Vec<Function<'_>> {
    let mut starts = vec![0];
    starts.extend(source.match_indices('\n').map(|(at, _)| at + 1).filter(|at| {
        !source[*at..].starts_with(|first: char| first.is_whitespace() || "{})".contains(first))
    }));
    starts.push(source.len());
    let blocks = starts.windows(2).map(|pair| source[pair[0]..pair[1]].trim_end());
    let function = |text| {
        let found = DEFINITION.captures(text)?;
        Some(Function {
            name: found.get(1)?.as_str(),
            parameters: found.get(2).map_or("", |part| part.as_str()),
            text,
        })
    };
    blocks.filter_map(function).collect()
}
