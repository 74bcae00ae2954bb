//! Reference files outside the workspace. No view can put them back, so a check cannot pass while one still holds what a
//! failed turn in that folder left.

use std::path::{Path, PathBuf};

use bowline_workspace::{Baseline, Error, FileChange};

use super::analysis::Analysis;
use super::conventions::{file_name, is_golden, is_named_like_a_judge, is_runner_setup, is_test};
use super::manifests::{self, Unparsed};
use super::recipes::MAKEFILES;
use crate::commands::without_dots;

/// A sentence for each such file that the check reaches. It blocks.
pub fn left_outside(
    analysis: &Analysis,
    baseline: &Baseline,
    workspace: &Path,
) -> Result<Vec<String>, Error> {
    let absolute = |path: &Path| without_dots(&workspace.join(path));
    let words = analysis.words.iter().map(|(folder, word)| folder.join(word));
    let named: Vec<PathBuf> =
        words.chain(analysis.folders.iter().cloned()).map(|path| absolute(&path)).collect();
    let scripts: Vec<PathBuf> =
        analysis.judges.iter().map(|judge| absolute(judge)).chain(named.clone()).collect();
    let mut faults = Vec::new();
    for change in baseline.left_outside(&scripts)? {
        let path = &change.path;
        let folder = path.parent().unwrap_or(path);
        let is_in_named = named.iter().any(|other| path.starts_with(other));
        let below_named = named.iter().filter_map(|other| path.strip_prefix(other.parent()?).ok());
        let is_standard =
            |inner: &Path| is_test(inner) || is_golden(inner) || MAKEFILES.contains(&file_name(inner));
        // Test runners look for their settings in every folder above their own.
        let is_found = is_in_named
            || (analysis.may_run_tests
                && workspace.starts_with(folder)
                && is_of_its_language(path, analysis, workspace));
        let is_reference = analysis.judges.iter().any(|judge| path.starts_with(absolute(judge)))
            || (is_named_like_a_judge(path) && analysis.mentions(&path.to_string_lossy()))
            || (is_in_named && change.before.is_some() && below_named.into_iter().any(is_standard))
            || (is_found && changes_runner(&change, baseline)?);
        faults.extend(is_reference.then(|| {
            format!("a turn that did not pass changed {}; `bowline undo` in that turn's folder takes it back, and `bowline accept` keeps it", path.display())
        }));
    }
    Ok(faults)
}

/// Whether the check runs the kind of program that would read these settings.
fn is_of_its_language(settings: &Path, analysis: &Analysis, workspace: &Path) -> bool {
    let name = file_name(settings);
    let has = |parts: &[&str]| parts.iter().any(|part| settings.ends_with(part) || name.contains(part));
    let programs: &[&str] = match () {
        // npm reads only the nearest.
        () if name == "package.json" && workspace.join(name).exists() => &[],
        () if has(&[".py", "pytest", "setup.cfg", "tox.ini", "pyproject"]) => {
            &["python", "python3", "pytest", "tox", "uv", "poetry"]
        }
        () if has(&["Cargo", ".cargo/config", ".cargo/config.toml"]) => &["cargo"],
        () if name.starts_with("go.") => &["go"],
        () => &["node", "npm", "npx", "pnpm", "yarn", "bun", "jest", "mocha", "vitest"],
    };
    programs.iter().any(|program| analysis.mentions(program))
}

fn changes_runner(change: &FileChange, baseline: &Baseline) -> Result<bool, Error> {
    let text = |state| {
        Ok::<_, Error>(String::from_utf8_lossy(&baseline.content(state)?.unwrap_or_default()).into_owned())
    };
    let merge = match file_name(&change.path) {
        "package.json" => manifests::package_json,
        "pyproject.toml" => manifests::pyproject,
        "Cargo.toml" => manifests::cargo_manifest,
        "setup.cfg" => |start: &str, delivered: &str| Ok(manifests::setup_cfg(start, delivered)),
        _ => return Ok(is_runner_setup(&change.path)),
    };
    let merged = merge(&text(change.before.as_ref())?, &text(change.after.as_ref())?);
    Ok(matches!(merged, Ok(Some(_)) | Err(Unparsed)))
}
