//! The loop of a turn whose work an outside agent does.

use std::convert::Infallible;

use bowline_contracts::{InstalledRunners, TAMPERED, name_some};
use bowline_core::log::{NoteKind, Record};
use bowline_core::panics::blocking;
use bowline_core::{CheckReport, Outcome, Verdict, Verification};
use bowline_workspace::{Author, Error};

use super::ending::Ending;
use super::turn_context::TurnContext;
use super::verdict;
use crate::config::OutsideAgent;

/// The statuses of a program that SIGINT or SIGTERM has ended.
const INTERRUPTED: [u8; 2] = [130, 143];

pub async fn run_loop(turn: &mut TurnContext<'_>, agent: &dyn OutsideAgent) -> Result<Infallible, Ending> {
    // Bowline does not see the agent's bill, so the turn's cost is unknown, and not zero.
    turn.log
        .record(vec![Record::Spend {
            model: "outside agent".to_owned(),
            usage: Default::default(),
            cost_usd: None,
        }])
        .await?;
    let runners = installed_runners(turn).await;
    let mut correction = None;
    loop {
        turn.ensure_running()?;
        let activity = turn.begin_writing(Author::Call).await?;
        let tracker = turn.session.tracker();
        let seal = tracker.seal().await?;
        let status = agent.run(correction.as_deref(), turn.cancellation.stop()).await;
        match tracker.record_if_intact(seal).await {
            Err(error @ Error::Tampered) => {
                return Err(distrust(
                    turn,
                    Outcome::Failed,
                    "snapshot",
                    Verdict::error(TAMPERED, error.to_string()),
                ));
            }
            recorded => recorded?,
        }
        let watched = runners.clone();
        let changed = blocking(move || watched.changed()).await;
        if !changed.is_empty() {
            let message = format!(
                "the command changed what the checks run, outside this folder: {} (--allow-edit with a file's name allows that)",
                name_some(&changed)
            );
            return Err(distrust(
                turn,
                Outcome::ArtifactsFailed,
                "test runner",
                Verdict::failed("reference_changed", message),
            ));
        }
        turn.ensure_running()?;
        match status {
            Ok(0) => {}
            Ok(status) if INTERRUPTED.contains(&status) => {
                return Err(Ending::new(Outcome::Aborted, "the command was interrupted"));
            }
            Ok(status) => {
                return Err(Ending::new(Outcome::Failed, format!("the command exited with status {status}")));
            }
            Err(error) => {
                return Err(Ending::new(Outcome::Failed, format!("the command could not be run: {error}")));
            }
        }
        activity.finish().await?;
        verdict::end_or_request_correction(turn).await?;
        correction = turn.log.entries().iter().rev().find_map(|entry| match &entry.record {
            Record::Note { kind: NoteKind::Correction, text } => Some(text.clone()),
            _ => None,
        });
    }
}

async fn installed_runners(turn: &TurnContext<'_>) -> InstalledRunners {
    let requirements = turn.log.state().requirements.clone();
    let workspace = turn.session.info.workspace.clone();
    blocking(move || InstalledRunners::find(&requirements, &workspace)).await
}

/// Ends the turn for damage that no snapshot can take back. Later turns must not take it for their start either.
fn distrust(turn: &TurnContext<'_>, outcome: Outcome, name: &str, verdict: Verdict) -> Ending {
    let cause = verdict.issues.first().map(|issue| issue.message.clone()).unwrap_or_default();
    if let Err(error) = turn.session.tracker().distrust(&cause) {
        tracing::warn!(%error, "could not note that the folder needs a person's look");
    }
    Ending::new(outcome, cause).with_verification(Verification {
        artifacts: Vec::new(),
        checks: vec![CheckReport::new(name, verdict)],
    })
}
