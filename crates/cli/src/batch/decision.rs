//! Decides what a run does with an item, from the ledger and from the item's files as they are now.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bowline_contracts::sha256_at;

use super::items::Item;
use super::ledger::Ledger;

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Run,
    /// It has passed, and nothing has changed since.
    Passed,
    /// A person has written one of its outputs since it ran. That is judged, and not replaced.
    Edited,
    /// `--limit` leaves it for another run.
    LeftOut,
    /// It cannot run, for this reason.
    Refused(String),
}

impl Decision {
    /// Reads the item's files, so it blocks the thread.
    pub fn of(item: &Item, workspace: &Path, ledger: &Ledger, redo: bool) -> Self {
        if let Some(fault) = &item.fault {
            return Self::Refused(fault.clone());
        }
        // A `--redo` that was cut short goes on where it was.
        let Some(ended) = ledger
            .ended(&item.key)
            .filter(|ended| (!redo || ended.is_redone) && ledger.running(&item.key).is_none())
        else {
            return Self::Run;
        };
        let mut edited = None;
        let mut is_current = ended.fingerprint == item.fingerprint;
        // A file in its output folder that it left alone was still part of what was judged.
        let mut untouched = ended.in_place.iter().filter(|path| !ended.outputs.contains_key(*path));
        is_current &=
            untouched.all(|path| sha256_at(&workspace.join(path)).as_ref() == ended.replaced.get(path));
        let paths: BTreeSet<&Path> =
            ended.outputs.keys().map(PathBuf::as_path).chain(item.plain_outputs()).collect();
        for path in paths {
            let now = sha256_at(&workspace.join(path));
            let delivered = ended.outputs.get(path);
            if now.as_ref() == delivered {
                // After a failure, what an earlier run delivered is out of date.
                is_current &= ended.has_passed() || now.is_none();
            } else if now.is_some()
                && now.as_ref() != ended.replaced.get(path)
                && !ended.in_place.iter().any(|own| own == path)
            {
                edited = Some(path);
            } else if delivered.is_some() || !ended.has_passed() {
                // It is gone or undone. Or it is edited in place, so that a change there is a new input.
                is_current = false;
            }
        }
        match edited {
            None if is_current && ended.has_passed() => Self::Passed,
            None => Self::Run,
            Some(_) if redo => Self::Run,
            Some(_) if is_current => Self::Edited,
            Some(path) => Self::Refused(format!(
                "it has to run again, but you have edited {}; delete that, or pass --redo, to have it replaced",
                path.display()
            )),
        }
    }

    /// The word that `--dry-run` shows.
    pub fn action(&self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Passed => "skip",
            Self::Edited => "judge",
            Self::LeftOut => "later",
            Self::Refused(_) => "fail",
        }
    }
}
