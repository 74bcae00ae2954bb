//! One step: asking a model, and the next one if it fails.

use bowline_model::{ErrorKind, Model, ModelError, Progress};
use bowline_wire::{Part, Request, StopReason, Usage};

use super::shaping::Shape;
use super::{Ending, Turn, millis};
use crate::context::Selection;
use crate::log::{CallStatus, Record, ReplyRecord, ResultRecord};
use crate::view::{Additions, View};
use crate::{EventKind, Outcome};

impl Turn<'_> {
    pub(super) async fn ask_model(&mut self) -> Result<(), Ending> {
        let shape = self.shape_request().await?;
        let mut models = shape.models.iter();
        let mut model = models.next().unwrap_or(&self.session.equipment.model);
        let mut with_reasoning = true;
        // Each model is asked at most twice: with its earlier reasoning, and without.
        loop {
            let context = self.peek_context(model, &shape).await?;
            let mut wasted = None;
            let asking = self.generate(model, &shape, &context, with_reasoning, &mut wasted);
            let asked = self.stop.run_until_cancelled(asking).await;
            let spend =
                |usage| Record::Spend { model: model.id().to_owned(), cost_usd: model.cost(&usage), usage };
            self.record(Vec::from_iter(wasted.map(spend))).await?;
            let error = match asked.ok_or_else(|| self.interruption())? {
                Ok(reply) => {
                    let records = shape.delivery(context).into_iter().chain(records_of(reply));
                    return Ok(self.record(records.collect()).await?);
                }
                Err(error) => error,
            };

            let text = if error.kind() == ErrorKind::ThinkingRejected && with_reasoning {
                with_reasoning = false;
                format!("{} refused its earlier reasoning; going on without it", model.id())
            } else if let Some(next) = models.next().filter(|_| error.warrants_failover()) {
                self.asking.failed_models.push(model.id().to_owned());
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
        shape: &Shape,
        context: &Selection,
        reasoning: bool,
        wasted: &mut Option<Usage>,
    ) -> Result<ReplyRecord, ModelError> {
        let session = self.session;
        let additions = Additions { system: shape.system.as_deref(), context, reasoning };
        let View { system, tools, items, binding } = View::new(self.log.entries(), model, additions);
        let request = Request {
            system: &system,
            tools,
            items,
            trailing: context.trailing.as_deref(),
            max_output_tokens: shape.patch.max_output_tokens.map(|tokens| tokens.max(1)),
            temperature: shape.patch.temperature,
            metadata: Some(&shape.patch.metadata).filter(|metadata| !metadata.is_empty()),
            cache_key: Some(&session.info.id),
            ..Request::default()
        };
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
