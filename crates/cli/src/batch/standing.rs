//! Decides what a run does with an item, from the ledger and from the item's files as they are now.

use std::path::{Path, PathBuf};

use bowline_contracts::sha256_at;

use super::items::Item;
use super::ledger::Ledger;

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Run,
    /// It has passed, and nothing has changed since.
    Passed,
    /// It has passed, and a person has edited an output since. That is judged, and not replaced.
    Edited,
    /// `--limit` leaves it for another run.
    LeftOut,
    /// It cannot run, for this reason.
    Refused(String),
}

impl Standing {
    /// It blocks.
    pub fn of(item: &Item, workspace: &Path, ledger: &Ledger, redo: bool) -> Self {
        if let Some(fault) = &item.fault {
            return Self::Refused(fault.clone());
        }
        // A `--redo` that was cut short goes on where it was.
        let Some(ended) = ledger
            .ended(&item.key)
            .filter(|ended| (!redo || ended.is_recent) && !ledger.is_running(&item.key))
        else {
            return Self::Run;
        };
        let mut edited: Option<&PathBuf> = None;
        let mut is_current = ended.passed_as.as_ref() == Some(&item.fingerprint);
        for (path, delivered) in &ended.outputs {
            let now = sha256_at(&workspace.join(path));
            if now.as_ref() == Some(delivered) {
                continue;
            }
            // A file that is edited in place is an input too, so a change there is a new input.
            if now.is_none() || now.as_ref() == ended.replaced.get(path) || ended.in_place.contains(path) {
                is_current = false;
            } else {
                edited = Some(path);
            }
        }
        match edited {
            None if is_current => Self::Passed,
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
