//! Runs the recovery loop for the runtime, which keeps its own history and wants a decoded [`Reply`].

use std::sync::Arc;

use bowline_projection::{Plan, RECALL_TOOL};
use bowline_wire::index::Spliced;
use bowline_wire::relay::{Exposure, RelayOptions};
use bowline_wire::{Delta, FaultKind, Item, Part, Replay, Reply, ThinkTags, Usage};
use tracing::{debug, info};

use super::{Failure, Generation, Host, Prepared, Recovery, Report, StreamMode, Upstream, offload};
use crate::pacer::most_cost;
use crate::retry::Failures;
use crate::{Admission, Model, ModelError, Pacer, Progress, Response, RetryPolicy, Transport};

/// The reply to a projected request, with what the caller must add to its history besides.
#[derive(Debug)]
pub struct Projected {
    pub reply: Reply,
    /// The hidden rounds that led to the reply. Later requests must hold them unchanged, just before the reply.
    /// It is empty after a restart.
    pub hidden: Vec<HiddenRound>,
    /// If false, later requests must give the reply as [`Replay::Omit`], or the provider refuses its thinking.
    pub replay_thinking: bool,
}

/// A generation that recalled, or copied a receipt into a call. Only the model ever sees it again.
#[derive(Clone, Debug, PartialEq)]
pub struct HiddenRound {
    pub reply: Reply,
    /// One result for each of the reply's calls, in order.
    pub results: Vec<HiddenResult>,
    /// Its text was reported as [`Progress`] before the round was known to be hidden.
    pub shown: bool,
}

/// What a recall returned, or the notice that a real call was not run. Neither is flagged as an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HiddenResult {
    pub call_id: String,
    pub text: String,
}

impl HiddenRound {
    /// The round as items of a request's history.
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let results = self.results.iter().map(|result| Item::ToolResult {
            call_id: &result.call_id,
            text: &result.text,
            images: &[],
            is_error: false,
        });
        std::iter::once(Item::Assistant { parts: &self.reply.parts, reasoning: Replay::Native })
            .chain(results)
    }
}

impl Prepared<'_> {
    /// Takes the request through the recovery loop. See [`crate::Client::generate_projected`].
    pub(crate) async fn send(
        &self,
        transport: &Transport,
        policy: RetryPolicy,
        pacer: Option<&dyn Pacer>,
        stream: StreamMode,
        report: &mut Report,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Projected, ModelError> {
        let Self { model, request, settings, body, planned } = self;
        let upstream = Upstream {
            transport: transport.clone(),
            dialect: model.dialect(),
            url: model.endpoint().url().clone(),
            headers: model.endpoint().headers().clone(),
            original: body.clone(),
            idle_timeout: policy.idle_timeout(),
        };
        let mut host = ReplyHost {
            prepared: self,
            policy,
            pacer,
            admission: None,
            progress,
            failures: Failures::default(),
            is_live: false,
            has_output: false,
            think_tags: ThinkTags::default(),
            hidden: Vec::new(),
        };
        let recovery = Recovery {
            upstream: &upstream,
            body: body.clone(),
            settings,
            stream,
            is_compaction: false,
            host: &mut host,
            report,
        };
        let outcome = recovery.run_planned(planned.clone()).await;

        let attempts = host.failures.all + 1;
        let fail = |failure: Failure| {
            debug!(model = model.id(), attempts, %failure, "the model request failed");
            model_error(model, &failure).with_attempts(attempts)
        };
        let generation = outcome.map_err(fail)?;
        let mut reply = generation.reply.map_err(Failure::Decode).map_err(fail)?;
        reply.stop = model.0.target.stop_reason(request, &reply);
        ThinkTags::separate(&mut reply);
        if host.is_live {
            std::mem::take(&mut host.think_tags).finish(&mut |delta| (host.progress)(delta.into()));
        } else {
            host.report_whole(&reply);
        }
        // No later request has this one's trailing text or the form of a restart, so thinking that is bound to
        // either cannot be replayed.
        let restarted = report.restart.is_some();
        let is_bound_to_this_request =
            model.info().binds_thinking && (request.trailing.is_some() || restarted);
        Ok(Projected {
            reply,
            hidden: if restarted { Vec::new() } else { host.hidden },
            replay_thinking: !is_bound_to_this_request && !generation.withhold_thinking,
        })
    }
}

fn model_error(model: &Model, failure: &Failure) -> ModelError {
    match failure {
        Failure::Status { status, headers, fault, .. } => {
            ModelError::from_status(model, *status, headers, fault)
        }
        Failure::Event { fault, .. } => ModelError::from_fault(model, fault),
        Failure::Transport(error) => ModelError::from_transport(model, error),
        Failure::Decode(error) => ModelError::from_decode(model, error),
    }
}

/// The [`Host`] that reports progress, collects hidden rounds and retries by the policy.
struct ReplyHost<'a> {
    prepared: &'a Prepared<'a>,
    policy: RetryPolicy,
    pacer: Option<&'a dyn Pacer>,
    /// The pacer's leave for the current send.
    admission: Option<Box<dyn Admission>>,
    progress: &'a mut (dyn FnMut(Progress<'_>) + Send),
    /// The attempts that have failed and were retried.
    failures: Failures,
    /// The current generation's text is reported as it arrives.
    is_live: bool,
    /// The current attempt has produced text or reasoning.
    has_output: bool,
    think_tags: ThinkTags,
    hidden: Vec<HiddenRound>,
}

impl ReplyHost<'_> {
    /// Tells the caller that any text reported of the current generation will not be in the reply.
    fn void_live_text(&mut self) {
        if std::mem::take(&mut self.is_live) {
            (self.progress)(Progress::Voided);
        }
    }

    /// Reports all the text and reasoning of a reply that was held back.
    fn report_whole(&mut self, reply: &Reply) {
        for part in &reply.parts {
            match part {
                Part::Text { text, .. } => (self.progress)(Progress::Text(text)),
                Part::Reasoning(reasoning) if !reasoning.text.is_empty() => {
                    (self.progress)(Progress::Reasoning(&reasoning.text));
                }
                _ => {}
            }
        }
    }
}

impl Host for ReplyHost<'_> {
    const KEEPS_HIDDEN_ROUNDS: bool = true;
    const FAILS_OPEN: bool = false;
    const ESTIMATES_USAGE: bool = true;
    const HANDLED_FAULTS: &'static [FaultKind] = &[
        FaultKind::ContextOverflow,
        FaultKind::ThinkingRejected,
        FaultKind::ImagesRejected,
        FaultKind::RolesRejected,
        FaultKind::ReasoningSummaryRejected,
        FaultKind::Quota,
    ];

    async fn before_send(&mut self, bytes: usize) {
        if let Some(pacer) = self.pacer {
            let most = most_cost(self.prepared.model, self.prepared.request, bytes);
            self.admission = Some(pacer.admit(most).await);
        }
    }

    fn after_send(&mut self, usage: Option<Usage>, has_succeeded: bool) {
        let cost = match usage {
            Some(usage) => self.prepared.model.cost(&usage),
            None => (!has_succeeded).then_some(0.0),
        };
        self.admission.take().into_iter().for_each(|admission| admission.settle(cost, has_succeeded));
    }

    fn begin(&mut self, terms: RelayOptions, _: &Response, _: bool) {
        self.void_live_text();
        self.think_tags = ThinkTags::default();
        self.is_live = terms.exposure != Exposure::Nothing;
    }

    fn on_delta(&mut self, delta: Delta<'_>) {
        self.has_output = true;
        match delta {
            _ if !self.is_live => {}
            Delta::Text(text) => self.think_tags.push(text, &mut |delta| (self.progress)(delta.into())),
            Delta::Reasoning(_) => (self.progress)(delta.into()),
        }
    }

    /// Encodes and plans the longer history afresh, so that it has exactly the bytes that later requests will.
    async fn add_hidden_round(
        &mut self,
        _: Arc<Plan>,
        generation: Generation,
        answers: Vec<String>,
        not_run: &'static str,
    ) -> Option<(Arc<Plan>, Spliced)> {
        let Prepared { model, request, settings, .. } = self.prepared;
        // This host does not fail open, so the reply has been decoded.
        let mut reply = generation.reply.ok()?;
        ThinkTags::separate(&mut reply);
        let mut answers = answers.into_iter();
        let mut results = Vec::new();
        for call in reply.parts.iter().filter_map(Part::call) {
            let answer = if call.name == RECALL_TOOL { answers.next() } else { None };
            results.push(HiddenResult {
                call_id: call.id.clone(),
                text: answer.unwrap_or_else(|| not_run.into()),
            });
        }
        self.hidden.push(HiddenRound { reply, results, shown: self.is_live });
        self.void_live_text();

        let mut longer = (*request).clone();
        longer.items.extend(self.hidden.iter().flat_map(HiddenRound::items));
        // Trailing text moves to the new end of the history, which invalidates thinking that was bound to it.
        if model.info().binds_thinking && request.trailing.is_some() {
            for item in &mut longer.items[request.items.len()..] {
                if let Item::Assistant { reasoning, .. } = item {
                    *reasoning = Replay::Omit;
                }
            }
        }
        let plan = offload::plan(None, model.dialect(), model.encode(&longer).into(), settings)
            .await
            .inspect_err(|reason| info!(%reason, "could not plan the request after a hidden round"))
            .ok()?;
        let body = plan.body();
        Some((Arc::new(plan), body))
    }

    async fn wait_to_retry(&mut self, failure: &Failure) -> bool {
        let model = self.prepared.model;
        let error = model_error(model, failure);
        let attempt = self.failures.all + 1;
        let was_turned_away = !std::mem::take(&mut self.has_output) && error.is_busy();
        let turned_away = self.failures.turned_away + u32::from(was_turned_away);
        let failures = Failures { all: attempt, turned_away, ..self.failures };
        let planned = self.policy.wait_after(failures, &error);
        let Some(wait) =
            self.pacer.map_or(planned, |pacer| pacer.wait_after(&error, planned, failures.waited))
        else {
            return false;
        };
        // `error` quotes the provider, so it is `failure` that is logged.
        info!(model = model.id(), attempt, ?wait, %failure, "the model request failed; retrying");
        (self.progress)(Progress::Retrying { attempt, wait, error: &error });
        self.is_live = false;
        tokio::time::sleep(wait).await;
        self.failures = Failures { waited: failures.waited + wait, ..failures };
        true
    }
}
