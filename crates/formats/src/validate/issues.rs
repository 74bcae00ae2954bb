//! Collects a validator's issues, and tells the turn's own faults from those that the file already had.

use std::collections::{BTreeMap, HashMap};

use bowline_core::{Issue, Severity};

use crate::excerpt;

const MAX_ISSUES: usize = 20;
const MAX_MESSAGE_CHARACTERS: usize = 600;
/// The findings that a person may well have asked for. Their first issue says how to waive them.
const OFTEN_MEANT: [&str; 7] = [
    "formula_error",
    "stale_value",
    "stale_range",
    "no_rows",
    "placeholder",
    "lost_content",
    "unsupported_claim",
];

/// The first [`MAX_ISSUES`] issues, and a count of the rest for each code.
#[derive(Default)]
pub(super) struct Issues {
    kept: Vec<Issue>,
    /// By whether they are warnings, and by code.
    dropped: BTreeMap<(bool, String), usize>,
}

/// An error that the file may have had before the turn.
pub(super) struct Fault {
    /// What identifies it among those of its code, even after it has moved in the file.
    pub key: String,
    issue: Issue,
}

impl Fault {
    pub fn new(code: &str, key: impl Into<String>, message: impl Into<String>) -> Self {
        Self { key: key.into(), issue: Issue::error(code, message) }
    }

    pub fn no_rows(place: &str) -> Self {
        Self::new(
            "no_rows",
            place,
            format!("{place} has headings and no data under them (minRows = 0 allows this)"),
        )
    }

    /// The placeholder that it is about, if it is about one.
    pub fn placeholder(&self) -> Option<&str> {
        (self.issue.code == "placeholder").then_some(&self.key)
    }

    /// Makes it a warning with this code.
    pub fn only_warn(&mut self, code: &str) {
        self.issue = Issue::warning(code, std::mem::take(&mut self.issue.message));
    }
}

impl Issues {
    pub fn push(&mut self, mut issue: Issue) {
        if self.kept.len() < MAX_ISSUES || self.kept.iter().all(|kept| kept.code != issue.code) {
            issue.message = excerpt(&issue.message, MAX_MESSAGE_CHARACTERS);
            self.kept.push(issue);
        } else {
            *self.dropped.entry((issue.severity == Severity::Warning, issue.code)).or_default() += 1;
        }
    }

    pub fn extend(&mut self, issues: impl IntoIterator<Item = Issue>) {
        for issue in issues {
            self.push(issue);
        }
    }

    /// Adds the faults that are not among `old_faults`. The others become one warning for each code.
    pub fn add_new(&mut self, faults: Vec<Fault>, old_faults: impl FnOnce() -> Option<Vec<Fault>>) {
        if faults.is_empty() {
            return;
        }
        let mut old: HashMap<_, usize> = HashMap::new();
        for fault in old_faults().unwrap_or_default() {
            *old.entry((fault.issue.code, fault.key)).or_default() += 1;
        }
        let mut forgiven = BTreeMap::new();
        for Fault { key, issue } in faults {
            match old.get_mut(&(issue.code.clone(), key)).filter(|count| **count > 0) {
                Some(count) => {
                    *count -= 1;
                    forgiven.entry(issue.code).or_insert((issue.message, 0)).1 += 1;
                }
                None => self.push(issue),
            }
        }
        for (code, (first, count)) in forgiven {
            self.push(Issue::warning(code, format!("already so before the turn ({count} in all): {first}")));
        }
    }

    /// The counts keep their issues' codes, so that accepting a code accepts them too.
    pub fn finish(mut self) -> Vec<Issue> {
        for code in OFTEN_MEANT {
            if let Some(first) =
                self.kept.iter_mut().find(|it| it.code == code && it.severity == Severity::Error)
            {
                first.message += &format!(" (a person can waive this with --accept {code})");
            }
        }
        for ((is_warning, code), count) in self.dropped {
            let message = format!("{count} more issues are not listed");
            self.kept.push(if is_warning {
                Issue::warning(code, message)
            } else {
                Issue::error(code, message)
            });
        }
        self.kept
    }
}
