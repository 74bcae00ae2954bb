//! A session's standing: the last verdict on each of its deliverables and checks, and the turns that failed without one.
//!
//! A failure stays until it passes, or until a person [dismisses](Dismissals) it. What else the session does meanwhile
//! makes no difference.

mod dismissals;

use bowline_core::log::{Entry, OpenTurn, Origin, Record};
use bowline_core::store::{Document, DocumentKind};
use bowline_core::{Change, ChangeKind, Issue, Outcome, Severity, Status, TurnReport, text};
pub use dismissals::{Dismissal, Dismissals};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::gate::COMPACT_PROMPT;
use crate::schedule::schedule_of_turn;

/// Beyond this many items, the oldest that have passed are forgotten first.
const MAX_ITEMS: usize = 200;
const MAX_REASON_BYTES: usize = 300;
const MAX_TITLE_BYTES: usize = 200;
/// The name of the item for turns that neither are a schedule's nor have a verdict that explains their failure.
const PERSONS_TURN: &str = "the turn";

/// What a log says up to the entry `through`. It is stored, so that a log is read only once.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub through: u64,
    /// The first line of the first prompt.
    pub title: Option<String>,
    /// The oldest first.
    pub items: Vec<Item>,
    /// How the last turn ended, of those that were not taken back.
    pub last_outcome: Option<Outcome>,
    /// The id of the last turn that has ended.
    pub last_turn: Option<String>,
    pub open_turn: Option<Started>,
    /// The cost of all requests, those of summaries and subagents included, as far as it is known.
    pub cost_usd: f64,
    pub has_unknown_cost: bool,
}

impl Document for Standing {
    const KIND: DocumentKind = DocumentKind::Standing;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Started {
    is_persons: bool,
    is_dropped: bool,
    only_compacts: bool,
    queued_at: Option<Timestamp>,
}

/// Marks the session that holds a batch, whose items are its children.
#[derive(Serialize, Deserialize)]
pub struct BatchMark;

impl BatchMark {
    pub const KEY: &str = "batch";
}

impl Document for BatchMark {
    const KIND: DocumentKind = DocumentKind::Settings;
}

/// A deliverable, a check, or a turn that failed for another reason.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = StandingItem))]
pub struct Item {
    pub kind: ItemKind,
    /// A file's path, a check's command, or whose turn it was.
    pub name: String,
    pub state: ItemState,
    /// The id of the turn that last judged or changed it.
    pub turn: String,
    /// How that turn ended.
    pub outcome: Outcome,
    /// The start of its first error.
    pub reason: Option<String>,
    /// The codes of its errors.
    pub codes: Vec<String>,
    /// The size of the file that was judged.
    pub size: Option<u64>,
    pub sha256: Option<String>,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub judged_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum ItemKind {
    File,
    Check,
    Turn,
}

/// `changed` and `deleted` are for what has not been judged since it passed. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum ItemState {
    Failed,
    Deleted,
    Changed,
    Dismissed,
    Passed,
}

impl ItemState {
    /// Whether it needs a person's attention.
    pub fn is_open(self) -> bool {
        self < Self::Dismissed
    }
}

impl Item {
    /// A verdict does not hold for what a later turn has changed.
    fn note_changes(&mut self, report: &TurnReport) {
        if self.kind == ItemKind::Check && self.state != ItemState::Failed && !report.changes.is_empty() {
            self.turn.clone_from(&report.turn);
            self.state = ItemState::Changed;
            self.reason = Some("files have changed since it passed".to_owned());
        }
        let change =
            report.changes.iter().find(|change| self.kind == ItemKind::File && change.path == self.name);
        self.state = match (change.map(|change| change.kind), self.state) {
            (Some(ChangeKind::Deleted), ItemState::Failed) => {
                // If it comes back, it has still not passed.
                (self.sha256, self.codes) = (None, Vec::new());
                self.reason = Some("it failed, and a later turn deleted it".to_owned());
                return;
            }
            (None, _) | (_, ItemState::Failed) => return,
            (Some(ChangeKind::Deleted), _) => ItemState::Deleted,
            (Some(_), _) => ItemState::Changed,
        };
        // A dismissal names the turn, so an earlier one does not cover this change.
        self.turn.clone_from(&report.turn);
    }

    /// An aborted turn judges nothing, so the earlier failure of the same item stands.
    fn keep_failure(&mut self, old: &Self) {
        if (self.kind, &self.name, self.state, old.state)
            == (old.kind, &old.name, ItemState::Failed, ItemState::Failed)
        {
            *self = Self { turn: std::mem::take(&mut self.turn), ..old.clone() };
        }
    }
}

impl Standing {
    pub const KEY: &str = "standing";

    /// Takes in the entry that follows `through`.
    pub fn advance(&mut self, entry: &Entry) {
        self.through = entry.seq;
        let cost = OpenTurn::tally(std::iter::once(&entry.record)).cost_usd;
        self.cost_usd += cost.unwrap_or_default();
        self.has_unknown_cost |= cost.is_none();
        match &entry.record {
            Record::TurnStarted { origin, prompt, dropped, queued_at, .. } => {
                let first_line = prompt.trim_start().lines().next().unwrap_or_default();
                self.title.get_or_insert_with(|| text::head(first_line, MAX_TITLE_BYTES).into_owned());
                self.open_turn = Some(Started {
                    is_persons: *origin == Origin::User,
                    is_dropped: *dropped,
                    only_compacts: *dropped && prompt == COMPACT_PROMPT,
                    queued_at: *queued_at,
                });
            }
            Record::TurnFinished(report) => {
                self.last_turn = Some(report.turn.clone());
                let Some(started) = self.open_turn.take() else { return };
                let was_taken_back = started.is_dropped && report.outcome == Outcome::Aborted;
                if !was_taken_back && !started.only_compacts {
                    self.finish_turn(report, &started, entry.at);
                }
            }
            _ => {}
        }
    }

    fn finish_turn(&mut self, report: &TurnReport, started: &Started, at: Timestamp) {
        self.last_outcome = Some(report.outcome);
        let item = |kind, name: &str, status, issues: Vec<&Issue>| {
            let errors: Vec<_> = issues.iter().filter(|issue| issue.severity == Severity::Error).collect();
            let mut codes: Vec<String> = errors.iter().map(|issue| issue.code.clone()).collect();
            codes.sort();
            codes.dedup();
            let has_passed = status == Status::Passed;
            let reason = errors.first().map(|issue| issue.message.as_str()).or(report.reason.as_deref());
            Item {
                kind,
                name: name.to_owned(),
                state: if has_passed { ItemState::Passed } else { ItemState::Failed },
                turn: report.turn.clone(),
                outcome: report.outcome,
                reason: reason
                    .filter(|_| !has_passed)
                    .map(|reason| text::head(reason, MAX_REASON_BYTES).into_owned()),
                codes,
                size: None,
                sha256: None,
                judged_at: at,
            }
        };
        let files =
            report.artifacts.iter().filter(|file| file.required || file.status == Status::Passed).map(
                |file| Item {
                    size: file.size,
                    sha256: file.sha256.clone(),
                    ..item(ItemKind::File, &file.path, file.status, file.issues().collect())
                },
            );
        let checks = report
            .checks
            .iter()
            .map(|check| item(ItemKind::Check, &check.name, check.status, check.issues.iter().collect()));
        let mut judged: Vec<Item> = files.chain(checks).collect();

        let schedule = schedule_of_turn(&report.turn).map(|id| format!("schedule {id}"));
        let whose = schedule.as_deref().unwrap_or(PERSONS_TURN);
        let is_explained =
            report.outcome == Outcome::ArtifactsFailed && judged.iter().any(|item| item.state.is_open());
        if !matches!(report.outcome, Outcome::Completed | Outcome::Aborted) && !is_explained {
            judged.push(item(ItemKind::Turn, whose, Status::Failed, Vec::new()));
        }
        if report.outcome == Outcome::Completed {
            // These have a verdict under their own name only while they fail.
            let is_mended = |old: &Item| match old.kind {
                // A prompt that was sent before a failure is no answer to it.
                ItemKind::Turn if schedule.is_none() => {
                    old.name == whose
                        && started.is_persons
                        && started.queued_at.is_none_or(|sent| sent > old.judged_at)
                }
                ItemKind::Turn => old.name == whose,
                ItemKind::File => {
                    let is_deleted =
                        |change: &Change| change.path == old.name && change.kind == ChangeKind::Deleted;
                    judged.iter().any(|new| is_match(&old.name, &new.name))
                        || (old.state == ItemState::Failed
                            && !judged.is_empty()
                            && report.changes.iter().any(is_deleted))
                }
                ItemKind::Check => old.name == "input files" && !judged.is_empty(),
            };
            self.items.retain(|old| !is_mended(old));
        }
        self.items.iter_mut().for_each(|old| old.note_changes(report));
        if report.outcome == Outcome::Aborted {
            judged.iter_mut().for_each(|new| self.items.iter().for_each(|old| new.keep_failure(old)));
        }
        // Of two verdicts on one file, the worse stands.
        judged.sort_by_key(|item| std::cmp::Reverse(item.state));
        for new in judged {
            self.items.retain(|old| (old.kind, &old.name) != (new.kind, &new.name));
            if self.items.len() == MAX_ITEMS {
                self.items
                    .remove(self.items.iter().position(|old| old.state == ItemState::Passed).unwrap_or(0));
            }
            self.items.push(new);
        }
    }
}

/// Whether a contract's pattern, or its folder, could stand for this file.
fn is_match(pattern: &str, path: &str) -> bool {
    match (pattern.split_once('*'), pattern.rsplit_once('*')) {
        (Some((start, _)), Some((_, end))) => path.starts_with(start) && path.ends_with(end),
        _ => pattern.ends_with('/') && path.starts_with(pattern),
    }
}
