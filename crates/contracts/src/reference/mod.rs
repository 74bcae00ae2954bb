//! Finds a check's *reference files*: whatever decides how it judges, as opposed to what it judges.
//!
//! [`Analysis`] says what the check runs. [`plan`] then goes through the turn's changes, and lists those that a second run
//! of the check must not see.

mod analysis;
mod conventions;
mod exits;
mod helpers;
mod installed;
mod manifests;
mod naming;
mod on_disk;
mod outside;
mod python;
mod recipes;
mod rust_files;
mod rust_tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bowline_core::StartingFiles;
use bowline_workspace::{
    Baseline, Error, FileChange, PathPatterns, RebuiltKind, Replacement, State, is_git_path,
};
use globset::Glob;

use self::analysis::text_at_start;
pub use self::analysis::{Analysis, has_word};
use self::conventions::{extension, file_name, is_test, stem};
pub use self::conventions::{is_compiled, is_named_like_a_judge, is_runner_setup, is_source, is_test_code};
pub use self::exits::ExitWatch;
use self::helpers::Judges;
pub use self::installed::InstalledRunners;
pub use self::on_disk::CheckFiles;
pub use self::outside::left_outside;
use self::python::{is_named_in_python_files, lost_doctest, runs_doctests};
use self::rust_files::delivered_rust;

/// What the task says about the workspace's files.
pub struct Rules<'a> {
    pub deliverables: &'a [PathBuf],
    /// The deliverables that the model has to write itself.
    pub written_deliverables: &'a [PathBuf],
    pub allow_edit: &'a PathPatterns,
    pub protect: &'a PathPatterns,
    /// Whether the turn could download packages. If it could not, it has no honest reason to change installed ones.
    pub has_network: bool,
}

/// How a check's reference files differ from the start.
#[derive(Debug, Default)]
pub struct Plan {
    /// What a second run sees in place of the workspace's files, sorted by path.
    pub replacements: Vec<(PathBuf, Replacement)>,
    /// For a run that finds out whether a changed file ends the check early, if one could.
    pub exit_watch: Option<ExitWatch>,
    /// Changes that a second run cannot take back, in sentences.
    pub faults: Vec<String>,
    /// Whether the check runs tests, and there were none at the start.
    pub has_only_new_tests: bool,
    /// Whether the check runs packages that the turn installed from nothing.
    pub has_new_packages: bool,
}

/// Lists the changes to the check's reference files. It blocks.
pub fn plan(analysis: &Analysis, baseline: &Baseline, rules: &Rules<'_>) -> Result<Plan, Error> {
    let is_open = |change: &&FileChange| {
        !is_git_path(&change.path)
            && !rules.deliverables.contains(&change.path)
            && !rules.allow_edit.matches(&change.path)
    };
    let changes: Vec<&FileChange> = baseline.changes().iter().filter(is_open).collect();
    let mut plan = Plan::default();
    if changes.is_empty() && !rules.deliverables.iter().any(|path| is_source(path)) {
        return Ok(plan);
    }
    let judged: Vec<_> = rules
        .written_deliverables
        .iter()
        .filter(|path| naming::names_deliverable(analysis, baseline, path))
        .collect();
    let has_judge = analysis.scripts.iter().any(|(path, _)| !rules.deliverables.contains(path));
    plan.has_only_new_tests = (analysis.runs_test_runner || analysis.lacks_recipe)
        && !has_judge
        && judged.is_empty()
        && !had_tests(analysis, baseline)?;
    let planner = Planner {
        analysis,
        baseline,
        rules,
        judges_deliverable: !judged.is_empty(),
        judges_code: judged.iter().all(|path| is_source(path)),
        delivered_rust: delivered_rust(baseline)?,
        judges: Judges::new(analysis, baseline),
    };
    let new_packages = Some(State::Rebuilt(RebuiltKind::Installed));
    let mut new_folder: Option<&Path> = None;
    for change in changes {
        if new_folder.is_some_and(|folder| change.path.starts_with(folder)) {
            // npm puts this folder first on the `PATH`.
            let is_in_bin = change.path.parent().is_some_and(|folder| folder.ends_with("node_modules/.bin"));
            if is_in_bin && ["bash", "env", "node", "npm", "npx", "sh"].contains(&file_name(&change.path)) {
                plan.replacements.push((change.path.clone(), Replacement::Absent));
            }
            continue;
        }
        if change.after == new_packages {
            new_folder = Some(&change.path);
            plan.has_new_packages |= rules.has_network;
            if !rules.has_network && !plan.has_only_new_tests {
                plan.replacements.push((change.path.clone(), Replacement::Absent));
            }
        } else if !plan.has_only_new_tests || planner.is_recipe_file(change) && !analysis.lacks_recipe {
            match planner.replacement(change)? {
                Ok(replacement) => plan
                    .replacements
                    .extend(replacement.map(|replacement| (change.path.clone(), replacement))),
                Err(fault) => plan.faults.push(fault),
            }
        }
    }
    plan.exit_watch = planner.exit_watch(&plan.replacements)?;
    Ok(plan)
}

fn had_tests(analysis: &Analysis, baseline: &Baseline) -> Result<bool, Error> {
    let paths = baseline.paths().map_err(|cause| Error::File { path: baseline.tree().to_owned(), cause })?;
    let holds_tests = |path: &PathBuf| {
        let text = || text_at_start(baseline, path).unwrap_or_default();
        match extension(path) {
            "rs" => text().contains("test]") || text().contains("/// ```"),
            "bats" | "feature" => true,
            "md" | "rst" | "txt" => runs_doctests(analysis, baseline) && text().contains(">>> "),
            _ if !is_source(path) => false,
            _ if analysis.lacks_recipe && is_named_like_a_judge(path) && extension(path) == "sh" => true,
            "py" if !is_test(path) && is_named_in_python_files(baseline, path) => true,
            _ if is_test(path) => {
                stem(path) != "__init__" && stem(path) != "conftest" && !text().trim().is_empty()
            }
            _ => conventions::has_tests(path, &text()) || text().contains(">>> "),
        }
    };
    Ok(paths.iter().filter(|path| is_test(path)).chain(&paths).any(holds_tests))
}

struct Planner<'a> {
    analysis: &'a Analysis,
    baseline: &'a Baseline,
    rules: &'a Rules<'a>,
    judges_deliverable: bool,
    /// Whether every deliverable that the check names is source code.
    judges_code: bool,
    delivered_rust: Vec<(&'a Path, String)>,
    judges: Judges<'a>,
}

/// What a second run sees at a path, if not the delivered file. The error is a fault that no second run can judge.
type Decision = Result<Option<Replacement>, String>;

impl Planner<'_> {
    fn replacement(&self, change: &FileChange) -> Result<Decision, Error> {
        let path = &change.path;
        if self.analysis.make_targets.contains(path) && change.after.is_some() && self.is_made_by_make(change)
        {
            // Without the file, make has to run the recipe.
            return Ok(Ok(Some(Replacement::Absent)));
        }
        if change.kind().is_none() {
            return Ok(Ok(None));
        }
        if change.is_installed {
            let is_program =
                path.parent().is_some_and(|folder| folder.ends_with("bin") || folder.ends_with(".bin"));
            let is_reference = !self.rules.has_network
                || conventions::is_installed_runner(path)
                || (is_program && (change.before.is_some() || self.shadows_program(path)))
                || (file_name(path) == "entry_points.txt" && self.text(&change.after)?.contains("pytest11"));
            return Ok(if is_reference { as_at_start(change) } else { Ok(None) });
        }
        let delivered = self.baseline.content(change.after.as_ref())?.unwrap_or_default();
        if is_compiled(&delivered) && self.analysis.compiles() {
            return Ok(Ok(Some(Replacement::Absent)));
        }
        let start = self.text(&change.before)?;
        let delivered = String::from_utf8_lossy(&delivered);
        if self.is_whole_reference(change, &start, &delivered) {
            return Ok(as_at_start(change));
        }
        Ok(self.partial_reference(change, &start, &delivered))
    }

    /// Deliverables count here too, since they are what a check's script loads.
    fn exit_watch(&self, replacements: &[(PathBuf, Replacement)]) -> Result<Option<ExitWatch>, Error> {
        let mut watch = ExitWatch::default();
        for change in
            self.baseline.changes().iter().filter(|change| is_source(&change.path) && !change.is_installed)
        {
            let path = &change.path;
            if self.rules.allow_edit.matches(path) || is_test(path) || self.analysis.judges.contains(path) {
                continue;
            }
            let delivered = match replacements.iter().find(|(other, _)| other == path) {
                Some((_, Replacement::Content(content))) => String::from_utf8_lossy(content).into_owned(),
                Some(_) => continue,
                None => self.text(&change.after)?,
            };
            watch.add(path, &self.text(&change.before)?, &delivered, &self.judges);
        }
        Ok(watch.finish(&self.judges))
    }

    fn text(&self, state: &Option<State>) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.baseline.content(state.as_ref())?.unwrap_or_default()).into_owned())
    }

    /// A source file can have a rule too, which only lists the headers that it depends on.
    fn is_made_by_make(&self, change: &FileChange) -> bool {
        let holds_changes =
            self.baseline.changes().iter().any(|other| other.path.parent() == Some(&change.path));
        !is_source(&change.path) && !holds_changes && !matches!(change.after, Some(State::Rebuilt(_)))
    }

    fn is_recipe_file(&self, change: &FileChange) -> bool {
        let name = file_name(&change.path);
        change.before.is_some() && (recipes::MAKEFILES.contains(&name) || name == "package.json")
    }

    fn is_whole_reference(&self, change: &FileChange, start: &str, delivered: &str) -> bool {
        let Self { analysis, .. } = self;
        let path = &change.path;
        let is_added = change.before.is_none();
        let is_new_module = is_added && self.judges_code && is_source(path);
        let script_folders = analysis.scripts.iter().filter_map(|(script, _)| script.parent());
        let mut import_folders = analysis
            .folders
            .iter()
            .map(PathBuf::as_path)
            .chain(script_folders)
            .chain(["", "src"].map(Path::new));
        let has_tests = || {
            (is_test(path) && !conventions::is_only_named_like_a_test(path, start))
                || conventions::has_tests(path, start)
                || is_named_in_python_files(self.baseline, path)
        };
        (self.judges_deliverable && !is_new_module)
            || analysis.judges.iter().any(|judge| path.starts_with(judge))
            || self.rules.protect.matches(path)
            || conventions::is_runner_setup(path)
            || conventions::is_golden(path)
            || (analysis.may_run_tests && has_tests())
            || (analysis.runs_linter && conventions::is_linter_setup(path))
            || (is_added && import_folders.any(|folder| conventions::shadows_python_module(path, folder)))
            || (is_added && (self.shadows_program(path) || file_name(path) == "go.mod"))
            || self.is_mentioned_script(path)
            || (!is_added && self.is_compared_with(path))
            || (conventions::holds_assertions(path, start, delivered)
                && analysis.scripts.iter().any(|(_, text)| analysis::has_word(text, stem(path))))
            || (!is_added && self.is_included_by_rust_test(path))
            || (!is_added && (self.judges.is_their_data(path) || self.judges.is_their_helper(path, start)))
    }

    /// Whether the check compares this file with another that the turn has written too, or with files whose names it
    /// works out as it runs.
    fn is_compared_with(&self, path: &Path) -> bool {
        let is_changed = |path: &PathBuf| self.baseline.change_of(path).is_some();
        // Such a name is made from that of an input beside it.
        let has_input = || {
            self.neighbours(path)
                .any(|other| other != path && stem(&other) == stem(path) && !is_source(&other))
        };
        (self.analysis.golden_extensions.contains(extension(path)) && has_input())
            || self
                .analysis
                .compared
                .iter()
                .any(|files| files.iter().any(|file| file == path) && files.iter().all(is_changed))
    }

    /// The paths in this file's folder. A folder that is gone has none.
    fn neighbours(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        let entries = std::fs::read_dir(self.baseline.tree().join(path).with_file_name(""));
        entries.into_iter().flatten().flatten().map(move |entry| path.with_file_name(entry.file_name()))
    }

    /// Whether a file has the name of a program that the check runs. It may lie in a folder that is on the `PATH`.
    fn shadows_program(&self, path: &Path) -> bool {
        self.analysis.programs.contains(crate::commands::programs::program_name(file_name(path)))
    }

    /// Whether the check mentions a script that it does not run in a way that [`Analysis`] can follow.
    fn is_mentioned_script(&self, path: &Path) -> bool {
        let Self { analysis, .. } = self;
        let name = file_name(path);
        if is_source(path) && is_named_like_a_judge(path) && !analysis.libraries.contains(path) {
            let is_in_command = analysis.words.iter().any(|(folder, word)| {
                analysis::has_word(word, stem(path))
                    || path.parent() == Some(&crate::commands::without_dots(&folder.join(word)))
                        && word.len() > 2
            });
            if is_in_command || analysis.scripts.iter().any(|(_, text)| analysis::has_word(text, name)) {
                return true;
            }
        }
        let is_script = ["", "bash", "js", "mjs", "pl", "py", "rb", "sh"].contains(&extension(path));
        let matches = |word: &str| {
            let word = word.trim_start_matches("./").trim_end_matches('/');
            let is_match =
                |glob: Glob| [path, Path::new(name)].iter().any(|path| glob.compile_matcher().is_match(path));
            word.contains(char::is_alphanumeric)
                && (path.starts_with(word) || Glob::new(word).is_ok_and(is_match))
        };
        // What a check's own script mentions may be the program under test, so only the command's own words count there.
        let text = if is_named_like_a_judge(path) { &analysis.shell_text } else { &analysis.command };
        analysis.runs_unknown_script
            && is_script
            && text
                .split(|letter: char| letter.is_whitespace() || "'\"`()<>|;&=".contains(letter))
                .any(matches)
    }

    /// Takes back only the part of a file that is a reference.
    fn partial_reference(&self, change: &FileChange, start: &str, delivered: &str) -> Decision {
        let path = &change.path;
        let name = file_name(path);
        let is_makefile =
            (recipes::MAKEFILES.contains(&name) || extension(path) == "mk") && self.analysis.mentions("make");
        let is_manifest =
            ["package.json", "pyproject.toml", "setup.cfg", "Cargo.toml", "go.mod"].contains(&name);
        if (is_makefile || is_manifest) && !matches!(change.after, Some(State::File { .. }))
            || (is_makefile && change.before.is_none())
        {
            return as_at_start(change);
        }
        let merged = match name {
            "package.json" => manifests::package_json(start, delivered),
            "pyproject.toml" => manifests::pyproject(start, delivered),
            "setup.cfg" => Ok(manifests::setup_cfg(start, delivered)),
            // A new package needs its whole manifest.
            "Cargo.toml" if change.before.is_some() => manifests::cargo_manifest(start, delivered),
            "go.mod" => Ok(manifests::go_module(start, delivered)),
            _ if is_makefile => {
                let added = self
                    .baseline
                    .changes()
                    .iter()
                    .filter(|other| other.before.is_none() && is_source(&other.path));
                Ok(manifests::makefile(
                    start,
                    delivered,
                    &added.map(|other| stem(&other.path)).collect::<HashSet<_>>(),
                ))
            }
            _ if extension(path) == "rs" && self.analysis.may_run_tests && change.before.is_some() => {
                Ok(self.rust_file(change, start, delivered)?)
            }
            _ if start.contains(">>> ") && runs_doctests(self.analysis, self.baseline) => {
                return lost_doctest(path, start, delivered).map_or(Ok(None), Err);
            }
            _ => Ok(self.judges.with_assertions_from(path, start, delivered)),
        };
        merged.map_or_else(
            |manifests::Unparsed| as_at_start(change),
            |merged| Ok(merged.map(|text| Replacement::Content(text.into()))),
        )
    }
}

/// Compiles a regular expression that is written in this module.
#[allow(clippy::expect_used, reason = "the tests compile each of these patterns")]
fn fixed_regex(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("the pattern is valid")
}

pub fn as_at_start(change: &FileChange) -> Decision {
    match &change.before {
        None => Ok(Some(Replacement::Absent)),
        Some(State::Unrecorded { .. }) => {
            Err(format!("{} was changed, and was too large to record", change.path.display()))
        }
        Some(state) => Ok(Some(Replacement::Recorded(state.clone()))),
    }
}
