//! One step: asking a model, and the next one if it fails.

use bowline_model::{ErrorKind, Model, ModelError, Progress};
use bowline_wire::{Part, Request, StopReason, Usage};

use super::{Ending, Turn, millis};
use crate::log::{CallStatus, Record, ReplyRecord, ResultRecord};
use crate::view::View;
use crate::{EventKind, Outcome};

impl Turn<'_> {
    pub(super) async fn ask_model(&mut self) -> Result<(), Ending> {
        let equipment = &self.session.equipment;
        let mut model = equipment.models().nth(self.failed_models).unwrap_or(&equipment.model);
        let mut with_reasoning = true;
        // Each model is asked at most twice: with its earlier reasoning, and without.
        loop {
            let mut wasted = None;
            let asked =
                self.stop.run_until_cancelled(self.generate(model, with_reasoning, &mut wasted)).await;
            let spend =
                |usage| Record::Spend { model: model.id().to_owned(), cost_usd: model.cost(&usage), usage };
            self.record(Vec::from_iter(wasted.map(spend))).await?;
            let error = match asked.ok_or_else(|| self.interruption())? {
                Ok(reply) => return Ok(self.record(records_of(reply)).await?),
                Err(error) => error,
            };

            let text = if error.kind() == ErrorKind::ThinkingRejected && with_reasoning {
                with_reasoning = false;
                format!("{} refused its earlier reasoning; going on without it", model.id())
            } else if let Some(next) =
                equipment.models().nth(self.failed_models + 1).filter(|_| error.warrants_failover())
            {
                self.failed_models += 1;
                (model, with_reasoning) = (next, true);
                format!("{error}; switching to {}", next.id())
            } else {
                return Err(Ending::new(Outcome::Failed, error.to_string()));
            };
            self.record(vec![Record::Notice { text }]).await?;
        }
    }

    /// `wasted` is set to what failed attempts were billed for, however this ends.
    async fn generate(
        &self,
        model: &Model,
        with_reasoning: bool,
        wasted: &mut Option<Usage>,
    ) -> Result<ReplyRecord, ModelError> {
        let session = self.session;
        let View { system, tools, items, binding } = View::new(self.log.entries(), model, with_reasoning);
        let request =
            Request { system, tools, items, cache_key: Some(&session.info.id), ..Request::default() };
        session
            .emit(EventKind::RequestStarted { model: model.id().to_owned(), step: self.state().steps + 1 });
        let mut progress = |progress: Progress<'_>| {
            session.emit(match progress {
                Progress::Text(text) => EventKind::TextDelta { text: text.to_owned() },
                Progress::Reasoning(text) => EventKind::ReasoningDelta { text: text.to_owned() },
                Progress::Retrying { attempt, wait, error } => {
                    *wasted = error.usage();
                    EventKind::Retrying { attempt, wait_ms: millis(wait), error: error.to_string() }
                }
            });
        };
        let reply = session.equipment.client.generate(model, &request, &mut progress).await;
        let reply = reply.inspect_err(|error| *wasted = error.usage())?;
        let cost_usd = reply.usage.and_then(|usage| model.cost(&usage));
        Ok(ReplyRecord {
            model: model.id().to_owned(),
            parts: reply.parts,
            stop: reply.stop,
            usage: reply.usage,
            cost_usd,
            binding,
        })
    }
}

/// The reply, and at once a result for each call that may be only half written, so that it never runs.
fn records_of(reply: ReplyRecord) -> Vec<Record> {
    let unrun: Vec<_> = match (reply.stop, reply.parts.last()) {
        (StopReason::OutputLimit, Some(Part::Call(call))) => {
            let text = "Not run: the reply ran out of output tokens inside this call. Do the work in smaller pieces.";
            vec![ResultRecord::new(call, CallStatus::NotRun, text)]
        }
        (StopReason::Refused, _) => {
            let text = "Not run: the provider stopped this reply.";
            reply.calls().map(|call| ResultRecord::new(call, CallStatus::NotRun, text)).collect()
        }
        _ => Vec::new(),
    };
    std::iter::once(Record::Reply(reply)).chain(unrun.into_iter().map(Record::ToolResult)).collect()
}
