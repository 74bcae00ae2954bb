//! A turn's use of the `workspace` crate: recording what it writes, and reporting that at its end.

use std::path::Path;

use bowline_contracts::{git, name_some};
use bowline_core::log::{OpenTurn, Record};
use bowline_core::{Change, Contract, EventKind, Outcome, RegisteredRequirements, text};
use bowline_workspace::{Activity, Author, Error, PathPatterns, State, TurnSettings};
use tokio_util::sync::CancellationToken;
use tracing::{error, warn};

use super::ending::Ending;
use super::notes;
use super::turn_context::TurnContext;
use crate::config::SessionContext;

/// The most changes that a report lists.
const MAX_LISTED_CHANGES: usize = 1000;
/// The longest subject of a commit's message.
const MAX_SUBJECT_BYTES: usize = 72;

/// What a turn's report says about the workspace.
#[derive(Default)]
pub struct WorkspaceReport {
    pub changes: Vec<Change>,
    pub remarks: Vec<String>,
    pub commit: Option<String>,
    /// Why a turn that passed has failed after all.
    pub failure: Option<String>,
}

/// Tells the tracker and the tools which turn is running, and what it must leave alone. A subagent's turn is its parent's.
pub fn set_turn(session: &SessionContext, turn: &OpenTurn, requirements: &RegisteredRequirements) {
    if session.delegation().is_some() {
        return;
    }
    let as_glob = |contract: &Contract| {
        if contract.is_pattern() { format!("./{}", contract.path) } else { globset::escape(&contract.path) }
    };
    let deliverables: Vec<String> =
        requirements.contracts.iter().map(|registered| as_glob(&registered.contract)).collect();
    let may_change = PathPatterns::new(requirements.allow_edit.iter().chain(&deliverables));
    session.tracker().set_turn(TurnSettings {
        id: turn.id.clone(),
        started_at: turn.started_at.as_nanosecond().try_into().ok(),
        earlier_turns: requirements.earlier_turns.clone(),
        has_requirements: !requirements.is_empty(),
        deliverables: requirements
            .contracts
            .iter()
            .map(|registered| (&registered.contract.path).into())
            .collect(),
        has_checks: !requirements.checks.is_empty(),
        may_change: may_change
            .inspect_err(|error| error!(%error, "a stored pattern is not valid"))
            .unwrap_or_default(),
    });
    let tree = session.tracker().tree();
    session.shell().set_hidden(requirements.hidden.iter().map(|path| tree.join(path)).collect());
}

/// Waits for the folder and records it. Whatever changes from then on is the turn's, until the activity is finished.
pub async fn enter(
    session: &SessionContext,
    author: Author,
    cancel: &CancellationToken,
) -> Result<Activity, Error> {
    let on_wait = |holder: &str| {
        session
            .config
            .observers
            .emit(EventKind::waiting(vec![format!("session {holder}, which is writing in this folder")]));
    };
    let activity = session.tracker().enter(author, cancel, on_wait).await?;
    session.shell().set_read_only(activity.read_only.clone());
    Ok(activity)
}

impl TurnContext<'_> {
    /// Like [`enter`], but a failure ends the turn.
    pub async fn begin_writing(&self, author: Author) -> Result<Activity, Ending> {
        enter(self.session, author, self.cancellation.stop()).await.map_err(|error| match error {
            Error::Cancelled => self.cancellation.ending(),
            error => Ending::from(error),
        })
    }
}

impl From<Error> for Ending {
    fn from(error: Error) -> Self {
        Self::new(Outcome::Failed, format!("the workspace could not be recorded: {error}"))
    }
}

/// Notes that tell the model which of its earlier turns a person has undone or redone.
pub async fn undo_notes(turn: &TurnContext<'_>) -> Result<Vec<Record>, Error> {
    let has_earlier_turn =
        turn.log.entries().iter().any(|entry| matches!(entry.record, Record::TurnStarted { .. }));
    if turn.session.delegation().is_some() || !has_earlier_turn {
        return Ok(Vec::new());
    }
    let news = turn.session.tracker().take_undo_news().await?;
    Ok(news.iter().map(|(is_undone, changes)| notes::undone(*is_undone, changes)).collect())
}

/// Commits the work if the task asks for that, and records the turn's last changes.
pub async fn end(turn: &TurnContext<'_>, outcome: Outcome) -> WorkspaceReport {
    let session = turn.session;
    let mut report = WorkspaceReport::default();
    if session.delegation().is_some() {
        return report;
    }
    report.remarks.extend(session.outside_agent().into_iter().flat_map(|agent| agent.remarks()));
    if outcome == Outcome::Completed {
        report.remarks.extend(compare_commits(turn).await);
        match commit_to_branch(turn).await {
            Ok(None) => {}
            Ok(Some((commit, ignored))) => {
                report.commit = Some(commit);
                if !ignored.is_empty() {
                    report.remarks.push(format!(
                        "git ignores these new files, so the commit lacks them: {}",
                        name_some(&ignored)
                    ));
                }
            }
            Err(cause) => {
                report.failure = Some(format!("the work passed, but could not be committed: {cause}"))
            }
        }
    }
    let has_passed = outcome == Outcome::Completed && report.failure.is_none();
    let ended = session.tracker().end_turn(has_passed).await;
    session.shell().set_hidden(Vec::new());
    let ended = match ended {
        Ok(ended) => ended,
        Err(error) => {
            error!(%error, "could not record the turn's changes");
            let cause = format!("the turn's changes could not be recorded or applied: {error}");
            if has_passed {
                report.failure = Some(cause)
            } else {
                report.remarks.push(cause)
            }
            return report;
        }
    };
    report.changes = ended.changes;
    if report.changes.len() > MAX_LISTED_CHANGES {
        report.remarks.push(format!(
            "{} files changed, of which {MAX_LISTED_CHANGES} are listed",
            report.changes.len()
        ));
        report.changes.truncate(MAX_LISTED_CHANGES);
    }
    if !ended.unrecorded.is_empty() {
        let names: Vec<String> = ended.unrecorded.iter().map(|path| path.display().to_string()).collect();
        report
            .remarks
            .push(format!("too large to record, so these changes cannot be undone: {}", name_some(&names)));
    }
    if ended.has_deleted_repository {
        let cause = "the turn deleted the git repository; `bowline undo` brings it back".to_owned();
        if has_passed { report.failure = Some(cause) } else { report.remarks.push(cause) }
    } else if !ended.deleted_refs.is_empty() || ended.has_deleted_objects {
        let mut names = ended.deleted_refs;
        names.extend(ended.has_deleted_objects.then(|| "some of its objects".to_owned()));
        report.remarks.push(format!("deleted from the git repository: {}", name_some(&names)));
    }
    if ended.is_unapplied {
        report.remarks.push(format!(
            "the changes are only in a private copy; `bowline apply {}` brings them over",
            session.info.id
        ));
    }
    if !ended.conflicts.is_empty() {
        report.failure = Some(format!(
            "the work passed, but the workspace has changed too: {}",
            name_some(&ended.conflicts)
        ));
    }
    report
}

/// If the model has made commits, says which of its changes they do not hold.
async fn compare_commits(turn: &TurnContext<'_>) -> Option<String> {
    let has_committed = turn.session.tracker().has_committed().await;
    if !has_committed.inspect_err(|error| warn!(%error, "could not look for the model's commits")).ok()? {
        return None;
    }
    let uncommitted = git::uncommitted_files(turn.session.shell(), turn.cancellation.abort()).await;
    let uncommitted = uncommitted.inspect_err(|_| warn!("could not compare the workspace with HEAD")).ok()?;
    let is_cache = |path: &&String| path.contains("__pycache__/");
    let mut names: Vec<String> = uncommitted.iter().filter(|path| !is_cache(path)).cloned().collect();
    names.sort();
    (!names.is_empty())
        .then(|| format!("the model's commits differ from the files that it left, in {}", name_some(&names)))
}

/// Returns the commit's id and the new files that it lacks, or `None` if the task names no branch.
async fn commit_to_branch(turn: &TurnContext<'_>) -> Result<Option<(String, Vec<String>)>, String> {
    let Some(branch) = &turn.log.state().requirements.branch else { return Ok(None) };
    let cancel = turn.cancellation.abort();
    let activity = enter(turn.session, Author::Call, cancel).await.map_err(|error| error.to_string())?;
    let baseline = turn.session.tracker().baseline().await.map_err(|error| error.to_string())?;
    let rebuilt = baseline
        .changes()
        .iter()
        .filter(|change| matches!(change.after, Some(State::Rebuilt(_))) && !change.is_installed);
    let caches: Vec<&Path> = rebuilt.map(|change| change.path.as_path()).collect();
    let committed = git::commit(
        branch,
        &commit_message(turn, turn.log.state()),
        &caches,
        &baseline,
        turn.session.shell(),
        cancel,
    )
    .await;
    activity.finish().await.map_err(|error| error.to_string())?;
    Ok(Some((committed?, git::ignored_new_files(&baseline, turn.session.shell(), cancel).await?)))
}

/// The first line of the prompt that set the task, and then the checks that passed.
fn commit_message(turn: &TurnContext<'_>, state: &OpenTurn) -> String {
    let first_turn = state.requirements.earlier_turns.first().unwrap_or(&state.id);
    let prompt = turn.log.entries().iter().find_map(|entry| match &entry.record {
        Record::TurnStarted { turn, prompt, .. } if turn == first_turn => prompt.trim().lines().next(),
        _ => None,
    });
    let checks = state.requirements.checks.iter().filter(|registered| !registered.check.is_hidden);
    let passed: String = checks.map(|registered| format!("\nPassed: {}", registered.check.command)).collect();
    format!("{}\n{passed}", text::head(prompt.unwrap_or("Bowline's work"), MAX_SUBJECT_BYTES))
        .replace('\0', "")
}
