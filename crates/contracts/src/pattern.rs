//! Turns a contract whose path is a pattern into one contract for each matching file that the turn has written.

use std::path::Path;

use bowline_core::{Contract, RegisteredContract, RegisteredRequirements};
use bowline_workspace::{Authorship, Baseline, Error};
use globset::{GlobBuilder, GlobMatcher};

use crate::protect::CACHE_FOLDERS;
use crate::{ALLOW_EXISTING, LITERAL};

/// The most files that one pattern stands for.
pub const MAX_MATCHES: usize = 10_000;

pub fn matcher(pattern: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher())
}

/// A pattern that matches nothing, or too much, stays as it is, and then fails. It blocks.
pub fn expand(
    mut requirements: RegisteredRequirements,
    workspace: &Path,
    baseline: Option<&Baseline>,
) -> Result<RegisteredRequirements, Error> {
    for registered in std::mem::take(&mut requirements.contracts) {
        let paths = if registered.contract.is_pattern() {
            written_files(&registered.contract, workspace, baseline)?
        } else {
            Vec::new()
        };
        if paths.is_empty() || paths.len() > MAX_MATCHES {
            requirements.contracts.push(registered);
            continue;
        }
        for path in paths {
            let mut contract = registered.contract.clone();
            if path.contains('*') {
                contract.options.insert(LITERAL.to_owned(), true.into());
            }
            contract.id.clone_from(&path);
            contract.path = path;
            requirements.contracts.push(RegisteredContract {
                contract,
                baseline: None,
                passed_as: None,
                source: registered.source.clone(),
            });
        }
    }
    Ok(requirements)
}

fn written_files(
    contract: &Contract,
    workspace: &Path,
    baseline: Option<&Baseline>,
) -> Result<Vec<String>, Error> {
    // The pattern was compiled when it was registered.
    let Ok(matcher) = matcher(&contract.path) else { return Ok(Vec::new()) };
    let baseline =
        baseline.filter(|_| !contract.options.get(ALLOW_EXISTING).is_some_and(|value| value == true));
    let mut start = workspace.to_owned();
    start.extend(contract.path.split('/').take_while(|part| !part.contains(['*', '?', '[', '{'])));
    let mut walk = ignore::WalkBuilder::new(start);
    walk.standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| !CACHE_FOLDERS.iter().any(|name| entry.file_name() == *name));
    walk.max_depth((!contract.path.contains("**")).then(|| contract.path.split('/').count()));
    let mut paths = Vec::new();
    // A folder that is missing or closed holds no deliverable.
    for entry in walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir())) {
        let Ok(path) = entry.path().strip_prefix(workspace) else { continue };
        let is_written = |baseline: &Baseline| {
            Ok::<_, Error>(matches!(
                baseline.authorship(path)?,
                Authorship::Turn | Authorship::Check | Authorship::Overwritten
            ))
        };
        if paths.len() <= MAX_MATCHES && matcher.is_match(path) && baseline.map_or(Ok(true), is_written)? {
            paths.push(path.to_string_lossy().into_owned());
        }
    }
    Ok(paths)
}
