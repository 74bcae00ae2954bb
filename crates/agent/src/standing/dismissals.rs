//! The failures that a person has dismissed, and the findings that they have accepted.

use bowline_core::store::{Document, DocumentKind, Store, StoreError};
use bowline_core::{ChangeKind, RegisteredRequirements, Status, TurnReport};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Item, ItemState};

/// It holds for one verdict, so the next failure of the same item shows again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dismissal {
    /// The id of the turn that gave the verdict.
    pub turn: String,
    /// The item's name.
    pub name: String,
    /// The one kind of finding that is accepted, or `None` for the whole item.
    pub code: Option<String>,
    /// The state in which the person saw the item.
    pub state: ItemState,
}

impl Document for Dismissal {
    const KIND: DocumentKind = DocumentKind::Dismissals;
}

pub struct Dismissals(pub Vec<Dismissal>);

impl Dismissal {
    /// The findings that cannot be accepted by themselves. They say that there is no content to judge, so with one of
    /// them accepted, anything would pass.
    pub const UNACCEPTABLE_CODES: &[&str] =
        &["missing", "stale", "empty", "wrong_format", "damaged", "no_content", "encrypted", "invalid_json"];

    pub async fn store(&self, store: &dyn Store, session: &str) -> Result<(), StoreError> {
        store.put_document(session, &blake3::hash(json!(self).to_string().as_bytes()).to_hex(), self).await
    }
}

impl Dismissals {
    /// One that cannot be read is left out, so its failure shows.
    pub async fn read(store: &dyn Store, session: &str) -> Result<Self, StoreError> {
        let stored = store.documents::<Dismissal>(Some(session)).await?;
        Ok(Self(stored.into_iter().filter_map(|stored| stored.value_or_warn()).collect()))
    }

    fn has(&self, turn: &str, name: &str, code: Option<&str>) -> bool {
        self.0.iter().any(|it| it.turn == turn && it.name == name && it.code.as_deref() == code)
    }

    /// Takes the accepted codes from an item, and marks it as dismissed if nothing else is wrong with it.
    pub fn mark(&self, item: &mut Item) {
        let had_codes = !item.codes.is_empty();
        item.codes.retain(|code| !self.has(&item.turn, &item.name, Some(code)));
        let covers = |it: &Dismissal| {
            (&it.turn, &it.name, &it.code, it.state) == (&item.turn, &item.name, &None, item.state)
        };
        if item.state.is_open() && (self.0.iter().any(covers) || (had_codes && item.codes.is_empty())) {
            item.state = ItemState::Dismissed;
        }
    }

    /// Keeps what a person has dismissed in a report from being held against the next turn.
    pub(crate) fn apply_to(&self, inherited: &mut RegisteredRequirements, report: &TurnReport) {
        let is_dismissed = |name: &str| self.has(&report.turn, name, None);
        inherited.checks.retain(|registered| !is_dismissed(&registered.check.command));
        inherited.contracts.retain(|registered| {
            let contract = &registered.contract;
            // A pattern has a verdict for each of its files.
            let mut failed = report
                .artifacts
                .iter()
                .filter(|file| file.id == contract.id && file.status != Status::Passed)
                .peekable();
            !(is_dismissed(&contract.path)
                || (failed.peek().is_some() && failed.all(|file| is_dismissed(&file.path))))
        });
        inherited.review.criteria.retain(|criterion| !is_dismissed(&format!("review: {criterion}")));
        inherited.output_schema.take_if(|_| is_dismissed("answer"));
        if is_dismissed("input files") {
            let deleted = report.changes.iter().filter(|change| change.kind == ChangeKind::Deleted);
            inherited.allow_edit.extend(deleted.map(|change| globset::escape(&change.path)));
        }
        if is_dismissed("protected files") {
            inherited.protect.clear();
            inherited.protected.clear();
        }
        for contract in inherited.contracts.iter_mut().map(|registered| &mut registered.contract) {
            let of_contract = |name: &str| {
                report
                    .artifacts
                    .iter()
                    .any(|file| file.id == contract.id && file.path == name && file.status != Status::Passed)
            };
            let accepted = self.0.iter().filter(|it| it.turn == report.turn && of_contract(&it.name));
            for code in accepted.filter_map(|it| it.code.clone()).collect::<Vec<_>>() {
                if let Some(codes) = contract.options.entry("accept").or_insert(json!([])).as_array_mut() {
                    codes.push(code.into());
                }
            }
        }
    }
}
