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
/// A file with one of these in its name describes the project, and mending it can be the task.
const PROJECT_WORDS: &[&str] =
    &["config", "lock", "manifest", "package", "readme", "requirements", "schema", "settings", "version"];
/// A test with one of these may call the product for the error that it raises.
const EXPECTS_ERRORS: &[&str] = &["aises", "except", "hrow", "catch", "rejects", "should_panic"];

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
        if !DATA_EXTENSIONS.contains(&extension(path))
            || PROJECT_WORDS.iter().any(|word| name.to_lowercase().contains(word))
        {
            return false;
        }
        let exercises_product = |judge: &Path, text: &str| {
            self.product.iter().any(|(source, _)| {
                has_word(text, stem(source))
                    || (extension(judge) == "go" && judge.parent() == source.parent())
            })
        };
        self.files.iter().any(|(judge, text)| has_word(text, name) && exercises_product(judge, text))
            && !self.product.iter().any(|(_, text)| has_word(text, name))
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
        for assertion in self.assertions(path, start) {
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

    /// The functions that compare their arguments, and that a judge calls on a result without looking at what they return.
    fn assertions<'t>(&self, path: &Path, text: &'t str) -> Vec<Function<'t>> {
        let is_called = |name: &str| {
            let mut callers =
                self.files.iter().filter(|(_, text)| !EXPECTS_ERRORS.iter().any(|word| text.contains(word)));
            callers
                .any(|(_, text)| text.split(['\n', ';']).any(|statement| is_call_on_result(statement, name)))
        };
        let mut found = if is_source(path) { functions(text) } else { Vec::new() };
        found.retain(|function| function.compares_arguments(is_shell(path)) && is_called(function.name));
        found
    }
}

impl Function<'_> {
    fn compares_arguments(&self, is_shell: bool) -> bool {
        if is_shell {
            return self.text.contains("$2") && SHELL_COMPARISON.is_match(self.text);
        }
        let parameters: Vec<&str> = words(self.parameters).collect();
        let body = self.text.split_once(')').map_or("", |(_, body)| body);
        let compares = |line: &str| {
            let Some((left, right)) = line.split_once("==").or(line.split_once("!=")) else { return false };
            let first = words(left).rfind(|word| parameters.contains(word));
            first.is_some() && words(right).any(|word| parameters.contains(&word) && Some(word) != first)
        };
        let tests_condition = || {
            let bare = body.replace([' ', '('], "");
            let first = parameters.first().unwrap_or(&"");
            !body.contains("return ")
                && [format!("ifnot{first}:"), format!("if!{first})")].iter().any(|test| bare.contains(test))
        };
        FAILURE.is_match(body) && (body.lines().any(compares) || tests_condition())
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
