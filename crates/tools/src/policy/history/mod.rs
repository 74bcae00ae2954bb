//! Keeps from the model what git has stored of the files that a rule closes.
//!
//! The sandbox cannot hide it, because git packs all files together and needs them for every commit. So a git
//! command that asks for such a file is refused, its part of a patch or a search is cut from the output (`output`),
//! and its lines are masked like secrets wherever else they turn up (`lines`).

mod lines;
mod output;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bowline_sandbox::{HostGit, Version};
use bowline_shell_syntax::Script;

use super::{Effect, PathUse, Policy};

/// Git's subcommands that print a blob that is named by its id, or as `REVISION:PATH`.
const PRINT_BLOBS: [&str; 6] = ["archive", "cat-file", "diff", "grep", "show", "unpack-file"];
/// Those that print a file that is named by its path, and do not say which file a line is from.
const PRINT_PATHS: [&str; 3] = ["annotate", "archive", "blame"];
/// Git takes no shorter start of an id.
const MIN_ID_DIGITS: usize = 4;
const MAX_REPOSITORIES: usize = 20;

/// What a session has found in its repositories.
#[derive(Debug, Default)]
pub(super) struct ClosedHistory {
    /// The state in which each repository was last searched, by the top of its work tree.
    searched: BTreeMap<PathBuf, Vec<u8>>,
    /// The path of each blob, by its id.
    blobs: BTreeMap<String, PathBuf>,
    /// The paths as git prints them: from the top of the work tree, and from the workspace.
    names: BTreeSet<PathBuf>,
    /// How many lines are masked.
    masked_lines: usize,
}

impl Policy {
    /// Finds the versions of closed files that git has stored since the last call. `closed` are those on disk,
    /// which may lie in repositories below the workspace.
    pub(crate) fn learn_closed_history(&self, closed: &[PathBuf]) {
        let in_workspace =
            closed.iter().filter_map(|path| path.parent()).filter(|it| it.starts_with(self.workspace()));
        let repositories: BTreeMap<_, _> = in_workspace
            .chain([self.workspace()])
            .filter_map(|folder| HostGit::around(folder, self.options.home.as_deref()))
            .map(|git| (git.top().to_owned(), git))
            .collect();
        let mut history = self.history.lock();
        for (top, git) in repositories.into_iter().take(MAX_REPOSITORIES) {
            let pathspecs = self.closed_pathspecs(&top);
            if pathspecs.is_empty() {
                continue;
            }
            let mut versions = git.staged_versions(&pathspecs);
            let state = git.history_state().unwrap_or_default();
            if history.searched.insert(top.clone(), state.clone()) != Some(state) {
                versions.extend(git.committed_versions(&pathspecs));
            }
            versions.retain(|version| self.rule_against_reading(&version.path).is_some());
            for Version { path, .. } in &versions {
                let names =
                    [&top, self.workspace()].map(|folder| path.strip_prefix(folder).map(Path::to_owned));
                history.names.extend(names.into_iter().flatten());
            }
            versions
                .retain(|version| history.blobs.insert(version.id.clone(), version.path.clone()).is_none());
            // Under an ask rule the person may let `Read` show the file, and a mask would undo that.
            versions.retain(|version| self.path_rule(Effect::Deny, PathUse::Read, &version.path).is_some());
            history.masked_lines += self.mask_lines(&git, &versions, history.masked_lines);
        }
    }

    /// What a rule has against a stored file that a git command of the script asks for.
    pub(crate) fn closed_revision_in(&self, script: &str) -> Option<String> {
        let git = HostGit::around(self.workspace(), None)?;
        Script::parse(script).commands.iter().find_map(|command| {
            let start = command.words.iter().position(|word| word == "git" || word.ends_with("/git"))?;
            let words = &command.words[start..];
            let runs = |subcommands: &[&str]| words.iter().any(|word| subcommands.contains(&word.as_str()));
            let mut arguments = words.iter().filter(|word| !word.starts_with('-'));
            arguments.find_map(|word| {
                let blob = runs(&PRINT_BLOBS).then(|| self.path_of_blob(word, git.top())).flatten();
                let file = runs(&PRINT_PATHS).then(|| self.resolve(word));
                let reason = blob.iter().chain(&file).find_map(|path| self.rule_against_reading(path))?;
                Some(format!("{reason}. That covers its versions in git too."))
            })
        })
    }

    /// The path of the blob that a word names, by its id or as `REVISION:PATH`.
    fn path_of_blob(&self, word: &str, top: &Path) -> Option<PathBuf> {
        match word.rsplit_once(':') {
            // These are pathspecs that leave files out.
            Some((_, path)) if path.starts_with(['!', '^', '(']) => None,
            Some((_, path)) if path.starts_with("./") || path.starts_with("../") => Some(self.resolve(path)),
            Some((_, path)) => Some(top.join(path)),
            None if word.len() >= MIN_ID_DIGITS && word.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
                self.learn_closed_history(&[]);
                let history = self.history.lock();
                let (id, path) = history.blobs.range(word.to_owned()..).next()?;
                id.starts_with(word).then(|| path.clone())
            }
            None => None,
        }
    }

    /// What a deny or ask rule has against reading a resolved path.
    pub(crate) fn rule_against_reading(&self, path: &Path) -> Option<String> {
        [Effect::Deny, Effect::Ask]
            .into_iter()
            .find_map(|effect| self.rule_against(effect, PathUse::Read, path))
    }
}
