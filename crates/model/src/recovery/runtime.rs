//! The loop for a caller that keeps its own history and wants a [`Reply`].

use std::sync::Arc;

use bowline_context::{Plan, Prices, RECALL_TOOL, Settings};
use bowline_wire::index::Spliced;
use bowline_wire::relay::{Exposure, NOT_RUN, Terms};
use bowline_wire::{Delta, Item, Part, Replay, Reply, Request};
use bytes::Bytes;

use super::{Failure, Generation, Host, Recovery, Report, StreamMode, Upstream, work};
use crate::client::status_error;
use crate::{Client, Model, ModelError, Progress, Response, RetryPolicy};

/// What [`Client::generate_projected`] came to.
#[derive(Debug)]
pub struct Projected {
    pub reply: Result<Reply, ModelError>,
    /// The rounds that led to the reply. Later requests must have them, just before it, as they are here.
    /// Empty if they were abandoned.
    pub hidden: Vec<HiddenRound>,
    /// If false, later requests must give the reply as [`Replay::Omit`].
    pub replay_thinking: bool,
    /// The plan and all usage. No [`ModelError`] of this call carries usage of its own.
    pub report: Report,
}

/// A generation that recalled, and so is for the model's eyes only.
#[derive(Clone, Debug, PartialEq)]
pub struct HiddenRound {
    pub reply: Reply,
    /// One for each of its calls, in order.
    pub results: Vec<HiddenResult>,
    /// Its text went to `progress` before it was known to be hidden.
    pub shown: bool,
}

/// What a recall returned, or the notice that a real call was not run. Neither is flagged as an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HiddenResult {
    pub call_id: String,
    pub text: String,
}

impl HiddenRound {
    /// The round as history.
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

impl Client {
    /// Like [`Client::generate`], but the model sees the request's projection and can recall the rest.
    ///
    /// The model's entry in the catalog says whether it binds thinking and, unless `settings` do, what its
    /// cache costs. User text after tool results counts as a new prompt.
    pub async fn generate_projected(
        &self,
        model: &Model,
        request: &Request<'_>,
        settings: &Settings,
        stream: StreamMode,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Projected {
        let settings = Arc::new(settings_for(model, request, settings));
        let body = Bytes::from(model.encode(request));
        let upstream = Upstream {
            transport: self.transport.clone(),
            dialect: model.dialect(),
            url: model.endpoint().url().clone(),
            headers: model.endpoint().headers().clone(),
            original: body.clone(),
            idle: self.policy.idle_timeout(),
        };
        let (policy, mut report) = (self.policy, Report::default());
        let mut host = Runtime {
            model,
            request,
            settings: &settings,
            policy,
            progress,
            attempt: 1,
            live: false,
            hidden: Vec::new(),
        };
        let recovery = Recovery {
            upstream: &upstream,
            body,
            settings: &settings,
            stream,
            compacts: false,
            host: &mut host,
            report: &mut report,
        };
        let outcome = recovery.run().await;

        // Thinking that follows text which only this request has, or a restart, is bound to a passing form.
        let passing_form =
            model.info().binds_thinking && (request.trailing.is_some() || report.restart.is_some());
        let replay_thinking =
            !passing_form && outcome.as_ref().is_ok_and(|generation| !generation.withhold_thinking);
        let reply = outcome.and_then(|generation| generation.reply.map_err(Failure::Decode));
        let reply = reply.map(|reply| Reply { stop: model.0.target.stop_reason(request, &reply), ..reply });
        let reply = reply.map_err(|failure| error(model, &failure).after_attempts(host.attempt));
        if let (Ok(reply), false) = (&reply, host.live) {
            host.show(reply);
        }
        let hidden = if report.restart.is_none() && reply.is_ok() { host.hidden } else { Vec::new() };
        Projected { reply, hidden, replay_thinking, report }
    }
}

impl Model {
    /// The plan that [`Client::generate_projected`] would make, to look at before sending: its size, and
    /// whether a fold waits for a prompt.
    pub async fn plan(&self, request: &Request<'_>, settings: &Settings) -> Option<Plan> {
        let settings = Arc::new(settings_for(self, request, settings));
        work::plan(self.dialect(), self.encode(request).into(), &settings).await.ok()
    }
}

fn settings_for(model: &Model, request: &Request<'_>, settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    settings.binds_thinking = Some(model.info().binds_thinking);
    // The encoder puts a prompt in the same message as the results before it. Trailing text goes there too,
    // and is no prompt: it will be gone from the next request.
    settings.prompts_follow_results = true;
    settings.last_text_is_transient = request.trailing.is_some_and(|text| !text.trim().is_empty());
    let listed = model.info().prices.and_then(|prices| {
        Prices::new(prices.cache_read / prices.input, (prices.cache_write / prices.input).max(1.0)).ok()
    });
    if let Some(prices) = listed {
        settings.prices.entry(String::new()).or_insert(prices);
    }
    settings
}

fn error(model: &Model, failure: &Failure) -> ModelError {
    match failure {
        Failure::Status { status, headers, fault, .. } => status_error(model, *status, headers, fault),
        Failure::Event { fault, .. } => ModelError::from_fault(model, fault),
        Failure::Transport(error) => ModelError::from_transport(model, error),
        Failure::Decode(error) => ModelError::from_decode(model, error),
    }
}

struct Runtime<'a> {
    model: &'a Model,
    request: &'a Request<'a>,
    settings: &'a Arc<Settings>,
    policy: RetryPolicy,
    progress: &'a mut (dyn FnMut(Progress<'_>) + Send),
    attempt: u32,
    /// This generation's text goes out as it comes.
    live: bool,
    hidden: Vec<HiddenRound>,
}

impl Runtime<'_> {
    fn show(&mut self, reply: &Reply) {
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

impl Host for Runtime<'_> {
    const KEEPS_HIDDEN_ROUNDS: bool = true;
    const FAILS_OPEN: bool = false;

    fn begin(&mut self, terms: Terms, _: &Response, _: bool) {
        self.live = terms.exposure != Exposure::Nothing;
    }

    fn delta(&mut self, delta: Delta<'_>) {
        match delta {
            _ if !self.live => {}
            Delta::Text(text) => (self.progress)(Progress::Text(text)),
            Delta::Reasoning(text) => (self.progress)(Progress::Reasoning(text)),
        }
    }

    /// Encodes and plans the longer history afresh, so that it is to the byte what later requests will hold.
    async fn hide(
        &mut self,
        _: Arc<Plan>,
        generation: Generation,
        answers: Vec<String>,
    ) -> Option<(Arc<Plan>, Spliced)> {
        let (reply, mut answers) = (generation.reply.ok()?, answers.into_iter());
        let result = |part: &Part| {
            let Part::Call(call) = part else { return None };
            let answer = if call.name == RECALL_TOOL { answers.next() } else { None };
            Some(HiddenResult { call_id: call.id.clone(), text: answer.unwrap_or_else(|| NOT_RUN.into()) })
        };
        let results = reply.parts.iter().filter_map(result).collect();
        self.hidden.push(HiddenRound { reply, results, shown: self.live });

        let mut request = self.request.clone();
        request.items.extend(self.hidden.iter().flat_map(HiddenRound::items));
        // Trailing text moves to the new end, which voids any thinking that was bound to it.
        if self.model.info().binds_thinking && request.trailing.is_some() {
            for item in &mut request.items[self.request.items.len()..] {
                if let Item::Assistant { reasoning, .. } = item {
                    *reasoning = Replay::Omit;
                }
            }
        }
        let plan =
            work::plan(self.model.dialect(), self.model.encode(&request).into(), self.settings).await.ok()?;
        let body = plan.body();
        Some((Arc::new(plan), body))
    }

    async fn retry(&mut self, failure: &Failure) -> bool {
        let error = error(self.model, failure);
        let Some(wait) = self.policy.wait_after(self.attempt, &error) else { return false };
        (self.progress)(Progress::Retrying { attempt: self.attempt, wait, error: &error });
        tokio::time::sleep(wait).await;
        self.attempt += 1;
        true
    }
}
