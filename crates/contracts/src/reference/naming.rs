//! Decides whether a check judges a deliverable. If it does, every other file in the workspace is a reference file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bowline_core::StartingFiles;
use globset::Glob;

use super::analysis::{Analysis, has_word, text_at_start};
use super::conventions::{extension, file_name, is_source, is_test, stem};
use crate::commands::without_dots;

/// How many imported modules and tests are searched for a deliverable's name.
const MAX_SEARCHED_FILES: usize = 2000;

/// Whether the check or one of its scripts names the deliverable.
pub fn names_deliverable(analysis: &Analysis, start: &dyn StartingFiles, deliverable: &Path) -> bool {
    // A check that runs the deliverable itself, such as a new test, judges the rest of the workspace by it.
    if analysis.judges.contains(deliverable) && is_source(deliverable) {
        return false;
    }
    let name = file_name(deliverable);
    if is_source(deliverable) {
        // Tests import the module that they cover, and the fix may reach others.
        let imports = |text: &str| {
            imported_names(text)
                .any(|imported| imported.rsplit(['/', '.']).any(|part| part == stem(deliverable)))
        };
        let mut scripts = analysis.scripts.iter().filter(|(path, _)| !is_test(path));
        return has_word(&analysis.shell_text, name) && !is_test(deliverable) && !analysis.runs_test_runner
            || scripts.any(|(_, text)| has_word(text, name) || imports(text));
    }
    // A script may put the name together, as in `f"{name}.csv"`.
    let has_parts = |text: &str| {
        let has_stem =
            ['"', '\''].iter().any(|quote| text.contains(&format!("{quote}{}{quote}", stem(deliverable))));
        has_stem && text.contains(&format!(".{}", extension(deliverable)))
    };
    let names_it = |text: &str| has_word(text, name) || matches_a_word(text, deliverable) || has_parts(text);
    if names_it(&analysis.shell_text) || analysis.scripts.iter().any(|(_, text)| names_it(text)) {
        return true;
    }
    // Tests often mention a project's own documents without judging them.
    let is_project_document = ["readme", "changelog", "changes", "license", "contributing"]
        .contains(&stem(deliverable).to_lowercase().as_str());
    let mut pending: Vec<PathBuf> =
        analysis.scripts.iter().flat_map(|(path, text)| imported_files(path, text)).collect();
    if analysis.runs_test_runner {
        let paths =
            start.paths().inspect_err(|error| tracing::debug!(%error, "could not list the baseline's files"));
        pending.extend(paths.into_iter().flatten().filter(|path| is_test(path) && is_source(path)));
    }
    let mut seen = BTreeSet::new();
    while let Some(path) = pending.pop().filter(|_| !is_project_document && seen.len() < MAX_SEARCHED_FILES) {
        if let Some(text) = seen.insert(path.clone()).then(|| text_at_start(start, &path)).flatten() {
            if has_word(&text, name) {
                return true;
            }
            pending.extend(imported_files(&path, &text).into_iter().filter(|_| !is_test(&path)));
        }
    }
    false
}

/// Whether the text has a glob that matches the deliverable, or the name of a folder that holds it.
fn matches_a_word(text: &str, deliverable: &Path) -> bool {
    let words = text.split(|letter: char| letter.is_whitespace() || "'\"`()<>|;,=".contains(letter));
    let mut is_compared = false;
    words.into_iter().any(|word| {
        is_compared |= word == "diff";
        let path = without_dots(Path::new(word));
        if word.contains('*') {
            let is_specific = word.contains(['/', '.']) && word.contains(char::is_alphanumeric);
            return is_specific
                && Glob::new(&path.to_string_lossy())
                    .is_ok_and(|glob| glob.compile_matcher().is_match(deliverable));
        }
        let is_folder = is_compared
            || word.contains('/')
            || text.contains(&format!("'{word}'"))
            || text.contains(&format!("\"{word}\""));
        is_folder && path.file_name().is_some() && deliverable.starts_with(path)
    })
}

/// The modules that a Python or JavaScript file imports, as they are written.
fn imported_names(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter(|line| line.contains("import") || line.contains("require("));
    lines
        .flat_map(|line| line.split(|letter: char| !letter.is_alphanumeric() && !"_-./".contains(letter)))
        .filter(|word| !word.is_empty())
}

/// The files that a script's imports could be. Most do not exist.
pub fn imported_files(script: &Path, text: &str) -> Vec<PathBuf> {
    let folder = script.parent().unwrap_or(Path::new(""));
    let mut files = Vec::new();
    for name in
        imported_names(text).filter(|name| !["import", "from", "as", "const", "require"].contains(name))
    {
        if extension(script) == "py" {
            let file = format!("{}.py", name.trim_start_matches('.').replace('.', "/"));
            files.extend([folder.join(&file), file.into()]);
        } else if name.starts_with('.') {
            files.extend(
                ["", ".js", ".ts"].map(|suffix| without_dots(&folder.join(format!("{name}{suffix}")))),
            );
        }
    }
    files
}
