//! Follows Rust's tests from file to file: which modules are compiled, and whether a test has only moved.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bowline_workspace::{Baseline, Error, FileChange, State};

use super::Planner;
use super::analysis::text_at_start;
use super::conventions::{extension, file_name, is_source, is_test, stem};
use super::rust_tests::{self, Outline};

/// The path and text of each Rust file that the turn wrote.
pub fn delivered_rust(baseline: &Baseline) -> Result<Vec<(&Path, String)>, Error> {
    let mut files = Vec::new();
    for change in
        baseline.changes().iter().filter(|change| extension(&change.path) == "rs" && !change.is_installed)
    {
        files.extend(
            baseline
                .content(change.after.as_ref())?
                .map(|content| (&*change.path, String::from_utf8_lossy(&content).into_owned())),
        );
    }
    Ok(files)
}

impl Planner<'_> {
    /// Whether a test in the same folder has this data compiled in.
    pub(super) fn is_included_by_rust_test(&self, path: &Path) -> bool {
        if is_source(path) || !self.analysis.programs.contains("cargo") {
            return false;
        }
        let quoted = format!("!(\"{}\")", file_name(path));
        let includes = |file: &Path| {
            let text = text_at_start(self.baseline, file).unwrap_or_default();
            text.contains(&quoted) && Outline::of(&text).tests.iter().any(|(_, test)| test.contains(&quoted))
        };
        self.neighbours(path).any(|file| extension(&file) == "rs" && includes(&file))
    }

    fn is_new_file(&self, path: &Path) -> bool {
        self.baseline.change_of(path).is_some_and(|change| change.before.is_none())
    }

    /// Whether `mod` lines lead to this new Rust file from one that was there at the start.
    fn is_declared(&self, file: &Path, outlines: &[(&Path, Outline<'_>)]) -> bool {
        let module = module_of(file);
        outlines.iter().any(|(parent, outline)| {
            let is_root = ["lib", "main"].contains(&stem(parent));
            let folder = if is_root { parent.with_file_name("") } else { module_of(parent) };
            let is_converted = !self.baseline.tree().join(folder.with_extension("rs")).exists()
                && text_at_start(self.baseline, &folder.with_extension("rs")).is_some();
            *parent != file
                && module.parent() == Some(&folder)
                && outline.declares(file_name(&module))
                && (!self.is_new_file(parent)
                    || is_converted
                    || (!is_root && self.is_declared(parent, outlines)))
        })
    }

    pub(super) fn rust_file(
        &self,
        change: &FileChange,
        start: &str,
        delivered: &str,
    ) -> Result<Option<String>, String> {
        let path = &change.path;
        let outlines: Vec<_> =
            self.delivered_rust.iter().map(|(other, text)| (*other, Outline::of(text))).collect();
        // A test has moved if it is in a new file that is compiled. A file that was there gets its own tests back.
        let conditions = |text: &str| -> HashSet<String> {
            let lines = text.lines().filter(|line| line.contains("cfg(") || line.contains("cfg_attr("));
            lines.map(|line| line.split_whitespace().collect::<String>().replace("#![", "#[")).collect()
        };
        let mut known_conditions = conditions(start);
        known_conditions.insert("#[cfg(test)]".to_owned());
        let has_moved = |test: &str| {
            outlines.iter().zip(&self.delivered_rust).any(|((other, outline), (_, text))| {
                self.is_new_file(other)
                    && !is_test(other)
                    && outline.tests.iter().any(|(_, text)| text == test)
                    && conditions(text).is_subset(&known_conditions)
                    && (module_of(other) == module_of(path) || self.is_declared(other, &outlines))
            })
        };
        let start = Outline::of(start);
        if !matches!(change.after, Some(State::File { .. })) {
            let lost = start.tests.iter().find(|(_, text)| !has_moved(text));
            return lost.map_or(Ok(None), |(name, _)| {
                Err(format!("{} was removed, and with it the test {name}", path.display()))
            });
        }
        let has_own_tests = |module: &str| {
            let is_root = ["lib", "main", "mod"].contains(&stem(path));
            let folder = if is_root { path.with_file_name("") } else { path.with_extension("") };
            [format!("{module}.rs"), format!("{module}/mod.rs")].map(|name| folder.join(name)).iter().any(
                |file| {
                    let declares_or_has_tests = |text: String| {
                        text.contains("test]") || text.contains("mod ") || text.contains("/// ```")
                    };
                    self.baseline.tree().join(file).is_file()
                        && text_at_start(self.baseline, file).is_some_and(declares_or_has_tests)
                },
            )
        };
        Ok(rust_tests::with_tests_from(&start, &Outline::of(delivered), has_moved, has_own_tests))
    }
}

/// A Rust file's path without its extension, which is the same for `a.rs` and `a/mod.rs`.
fn module_of(file: &Path) -> PathBuf {
    if stem(file) == "mod" { file.parent().unwrap_or(file).to_owned() } else { file.with_extension("") }
}
