//! Keeps track of which commits are the person's.

use std::collections::HashSet;

use crate::HostGit;

/// The most branches and tags whose history counts as the person's, the latest first.
const MAX_TIPS: usize = 2000;

/// Tells the person's commits from those of a session's commands, by when they appear.
#[derive(Debug, Default)]
pub(super) struct History {
    /// The commits that refs named before the first command, or came to name while none ran. The latest is first.
    pub persons_tips: Option<Vec<String>>,
    /// The commits that refs named when the last command ended. It is `None` while one runs.
    tips_when_idle: Option<HashSet<String>>,
}

/// The commit of `HEAD`, and then those of the other refs. `None` if there is no commit yet.
pub(super) fn tips(git: &HostGit) -> Option<Vec<String>> {
    Some(git.text(["rev-parse", "HEAD", "--all"])?.lines().map(str::to_owned).collect())
}

impl History {
    /// Notes that a command starts where there is no repository, so that all which is found later may be its work.
    pub(super) fn start_without_repository(&mut self) {
        *self = Self { persons_tips: Some(Vec::new()), tips_when_idle: None };
    }

    /// Notes that a command starts, and takes what has been committed since the last one for the person's.
    pub(super) fn start_command(&mut self, git: &HostGit, tips: &[String]) {
        let before = self.tips_when_idle.take();
        let Some(persons) = &mut self.persons_tips else {
            let count = format!("--count={MAX_TIPS}");
            let latest =
                git.text(["for-each-ref", "--sort=-committerdate", &count, "--format=%(objectname)"]);
            let head = tips.first().map(String::as_str);
            self.persons_tips =
                Some(head.into_iter().chain(latest.unwrap_or_default().lines()).map(str::to_owned).collect());
            return;
        };
        if let Some(before) = before {
            persons.splice(..0, tips.iter().filter(|tip| !before.contains(*tip)).cloned());
            persons.truncate(MAX_TIPS);
        }
    }

    /// Notes that a command has ended. Unless it `is_alone`, what is committed next may be another command's work.
    /// That is asked here, under the caller's lock, so that a command which starts meanwhile is not missed.
    pub(super) fn end_command(&mut self, tips: &[String], is_alone: impl FnOnce() -> bool) {
        self.tips_when_idle = (is_alone() && !tips.is_empty()).then(|| tips.iter().cloned().collect());
    }
}
