//! Runs one validator on one file, and applies the findings that a person has waived.

use std::sync::Arc;
use std::time::Duration;

use bowline_core::panics::caught;
use bowline_core::{Artifact, CANNOT_RUN, Contract, Issue, Severity, Status, Validator, Verdict};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::{ACCEPT, UNFINISHED};

const VALIDATOR_TIMEOUT: Duration = Duration::from_secs(120);
/// A validator gets a large stack, because parsers recurse on nested input.
const VALIDATOR_STACK_BYTES: usize = 64 << 20;

/// Runs a validator on a thread of its own, so that the turn goes on if the validator blocks or panics.
pub async fn run_validator(
    validator: Arc<dyn Validator>,
    artifact: Artifact,
    cancel: &CancellationToken,
) -> Verdict {
    let id = validator.id().to_owned();
    let (mut sender, receiver) = tokio::sync::oneshot::channel();
    let runtime = tokio::runtime::Handle::current();
    let validate = async move {
        tokio::select! {
            // Sending fails only if the caller has stopped waiting.
            result = caught(async { validator.validate(&artifact).await }) => {
                _ = sender.send(result);
            }
            () = sender.closed() => {}
        }
    };
    let thread = std::thread::Builder::new().stack_size(VALIDATOR_STACK_BYTES);
    if let Err(error) = thread.spawn(move || runtime.block_on(validate)) {
        warn!(validator = id, %error, "could not start a validator's thread");
        return Verdict::error(CANNOT_RUN, format!("the validator could not start: {error}"));
    }
    match cancel.run_until_cancelled(tokio::time::timeout(VALIDATOR_TIMEOUT, receiver)).await {
        Some(Ok(Ok(Ok(verdict)))) => verdict,
        Some(Ok(Ok(Err(panic)))) => {
            // The panic's message can quote the file, so it stays out of the diagnostic log.
            warn!(validator = id, "a validator panicked");
            Verdict::error("validator_panicked", format!("the validator broke: {panic}"))
        }
        Some(_) => {
            warn!(validator = id, "a validator timed out");
            Verdict::error("validator_timed_out", format!("no verdict within {VALIDATOR_TIMEOUT:?}"))
        }
        None => Verdict::skipped(UNFINISHED),
    }
}

/// Turns the findings that the contract accepts into warnings. A validator that broke has found nothing to accept.
pub fn waive_accepted(mut verdict: Verdict, contract: &Contract) -> Verdict {
    let accepted = contract.options.get(ACCEPT).and_then(|codes| codes.as_array());
    let Some(accepted) = accepted.filter(|_| verdict.status == Status::Failed) else { return verdict };
    for issue in verdict.issues.iter_mut().filter(|issue| accepted.iter().any(|code| *code == *issue.code)) {
        *issue = Issue::warning(&issue.code, format!("accepted: {}", issue.message));
    }
    // Errors come first, so that they survive when the list is cut.
    verdict.issues.sort_by_key(|issue| issue.severity != Severity::Error);
    Verdict::from_issues(verdict.issues)
}
