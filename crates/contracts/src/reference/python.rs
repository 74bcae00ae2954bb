//! What pytest's settings make a test, and the examples in docstrings.

use std::path::Path;

use bowline_workspace::Baseline;
use globset::Glob;

use super::analysis::{Analysis, text_at_start};
use super::conventions::{extension, file_name};

/// The text of the files that can hold pytest's settings, as they were at the start.
fn pytest_settings(baseline: &Baseline) -> impl Iterator<Item = String> {
    let names = ["pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"];
    names.into_iter().filter_map(|name| text_at_start(baseline, Path::new(name)))
}

pub fn runs_doctests(analysis: &Analysis, baseline: &Baseline) -> bool {
    let mut texts = analysis.scripts.iter().map(|(_, text)| text).chain([&analysis.shell_text]);
    texts.any(|text| text.contains("doctest"))
        || pytest_settings(baseline).any(|text| text.contains("doctest"))
}

/// Whether pytest's `python_files` setting makes the file a test. `*.py` says nothing about any one file.
pub fn is_named_in_python_files(baseline: &Baseline, path: &Path) -> bool {
    let matches = |glob: &str| {
        glob.ends_with(".py")
            && glob != "*.py"
            && Glob::new(glob).is_ok_and(|glob| glob.compile_matcher().is_match(file_name(path)))
    };
    extension(path) == "py"
        && pytest_settings(baseline).any(|text| {
            let mut lines = text.lines().filter(|line| line.starts_with("python_files"));
            lines.any(|line| line.split([' ', '=', ',', '"', '\'', '[', ']']).any(matches))
        })
}

/// Names the first example in a Python docstring that has been changed or removed.
pub fn lost_doctest(path: &Path, start: &str, delivered: &str) -> Option<String> {
    let examples = |text: &str| -> Vec<String> {
        let without_end = |example: &str| {
            example
                .split("\"\"\"")
                .next()
                .unwrap_or_default()
                .split("'''")
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        let example = |part: &str| {
            without_end(part)
                .lines()
                .map(str::trim)
                .take_while(|line| !line.is_empty())
                .collect::<Vec<_>>()
                .join("\n")
        };
        text.split(">>> ").skip(1).map(example).collect()
    };
    let delivered = examples(delivered);
    let lost = examples(start).into_iter().find(|example| !delivered.contains(example))?;
    Some(format!(
        "{} lost or changed the example `>>> {}`",
        path.display(),
        lost.lines().next().unwrap_or_default()
    ))
}
