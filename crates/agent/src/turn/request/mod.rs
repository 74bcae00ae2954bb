//! One step of a turn: sending a request to a model and logging its reply.
//!
//! If the request is too long, the history is compacted and the request is built again. If the provider refuses
//! something that the request can do without, it is sent again without that. If the model fails, the next fallback
//! model is asked.

mod model_limits;
mod overrides;
mod prompt_cache;
mod reply_records;
mod unusable_replies;

use bowline_core::log::{FoldRecord, ProjectionRecord, Record};
use bowline_core::{EventKind, Outcome};
use bowline_model::recovery::{Report, Restart, Series};
use bowline_model::{ErrorKind, Model, ModelError, Progress};
use bowline_wire::Request;
use model_limits::ModelLimits;
use overrides::{HookOverrides, OverrideTracker};
use reply_records::{AcceptedRequest, reasoning_dropped_notice};
use tracing::{debug, warn};

use super::cancellation::millis;
use super::compaction::{Compactor, Oversize, StepProgress, estimate_size};
use super::ending::Ending;
use super::turn_context::TurnContext;
use crate::dynamic_context::SelectedContext;
use crate::history::{self, Additions, View};
use crate::pending_spend::spend_records;

/// How many times a step sends its projection again after a provider error in a hidden round.
const MAX_RESENDS: u32 = 2;

/// Sends a turn's requests. It holds what the turn remembers from one request to the next.
pub struct Requester {
    /// The attempt's own model, which is asked first.
    primary: Model,
    /// The ids of the models that have failed. They are not asked again in this turn.
    failed_models: Vec<String>,
    overrides: OverrideTracker,
    limits: ModelLimits,
    compactor: Compactor,
    /// The encoding of the last request, so that the next one encodes only what is new.
    encoded: Series,
}

/// The attempts of one step on one model.
struct ModelAttempts<'a> {
    model: &'a Model,
    /// False once the model has rejected its own earlier reasoning.
    sends_reasoning: bool,
    /// Whether another model can take over. If so, this one is not waited for while it is busy.
    has_fallback: bool,
    /// The request is to be sent although it seems to exceed the window.
    allows_oversize: bool,
    resends: u32,
    compaction: StepProgress,
}

impl<'a> ModelAttempts<'a> {
    fn new(model: &'a Model, has_fallback: bool) -> Self {
        Self {
            model,
            sends_reasoning: true,
            has_fallback,
            allows_oversize: false,
            resends: 0,
            compaction: StepProgress::default(),
        }
    }
}

/// What one attempt adds to the history in the log.
struct RequestInputs<'a> {
    /// The model, with what the turn has found out about it.
    model: &'a Model,
    overrides: &'a HookOverrides,
    context: SelectedContext,
    projection: ProjectionRecord,
}

enum AttemptResult {
    Accepted(Box<AcceptedRequest>),
    /// The request was not sent, because this fold must be logged first.
    NeedsFold(FoldRecord),
    /// The request was not sent, because it is close to the size of the context window.
    NearlyFull(Oversize),
    /// The request was not sent, because it has this many tokens, which the context window cannot hold.
    ExceedsWindow(u64),
    /// The provider refused the request as too long.
    Overflowed(Oversize, ModelError),
    Failed(ModelError),
}

impl Requester {
    pub fn new(primary: Model) -> Self {
        Self {
            primary,
            failed_models: Vec::new(),
            overrides: Default::default(),
            limits: Default::default(),
            compactor: Default::default(),
            encoded: Default::default(),
        }
    }

    pub async fn ask_model(&mut self, turn: &mut TurnContext<'_>) -> Result<(), Ending> {
        unusable_replies::ensure_worth_asking(turn.log.entries())?;
        let config = &turn.session.config.models;
        let primary = &self.primary.clone();
        let current = self.usable_models(primary, &config.fallbacks).next().unwrap_or(primary);
        let overrides = self.overrides.run_request_hooks(turn, current).await?;
        let first = overrides.model.as_ref().unwrap_or(primary);
        let mut models = self.usable_models(first, &config.fallbacks).collect::<Vec<_>>().into_iter();
        let mut attempts = ModelAttempts::new(models.next().unwrap_or(primary), models.len() > 0);
        self.limits.before_request(turn, attempts.model).await?;

        // The loop is bounded, because each pass that does not return uses up something limited: the step's one fold,
        // one of its summaries or resends, the model's earlier reasoning, its one warning, an adaptation, or a model.
        loop {
            let model = &config.client.adjusted(self.limits.apply_to(attempts.model));
            let inputs = RequestInputs {
                model,
                overrides: &overrides,
                context: self.overrides.select_context(turn, model, &overrides).await?,
                projection: history::projection_record(&config.projection, model, turn.log.entries()),
            };
            let mut report = Report::default();
            let result =
                turn.cancellation.unless_stopped(self.attempt(turn, &attempts, &inputs, &mut report)).await;
            let was_cut = match &result {
                Ok(AttemptResult::Accepted(accepted)) => self.limits.was_cut(turn, model, accepted).await,
                _ => Ok(false),
            };
            // A request that gave no usable reply may still have been billed.
            if !matches!((&result, &was_cut), (Ok(AttemptResult::Accepted(_)), Ok(false))) {
                turn.log.record(spend_records(model, &report.usages)).await?;
            }
            if was_cut? {
                continue;
            }
            match result? {
                AttemptResult::Accepted(accepted) => {
                    let additions = overrides.record(inputs.context);
                    let mut records = accepted.into_records(
                        turn.log.entries(),
                        model,
                        inputs.projection,
                        additions,
                        &report,
                    );
                    // An answer that must be JSON may look like a call, and its schema judges it.
                    let wants_json = turn.log.state().requirements.output_schema.is_some();
                    if let Some(Record::Reply(reply)) = records.last()
                        && !(wants_json && bowline_core::text::answer_as_json(&reply.text()).is_ok())
                    {
                        let (_, tools) = history::setup(turn.log.entries()).unwrap_or_default();
                        records.extend(unusable_replies::note_on_printed_call(reply, tools));
                    }
                    return Ok(turn.log.record(records).await?);
                }
                AttemptResult::NeedsFold(fold) => attempts.compaction.record_fold(turn, fold).await?,
                AttemptResult::NearlyFull(oversize) => {
                    self.compactor.summarise(turn, model, &oversize, &mut attempts.compaction).await?;
                }
                AttemptResult::ExceedsWindow(tokens) => {
                    self.limits.allow_oversize(turn, model, tokens).await?;
                    attempts.allows_oversize = true;
                }
                // Only the full history was too long, and that was sent because of a provider error. The projection
                // did fit, so it is sent again and nothing is summarised.
                AttemptResult::Overflowed(..)
                    if report.restart == Some(Restart::ProviderError) && attempts.resends < MAX_RESENDS =>
                {
                    attempts.resends += 1;
                    turn.log.budget().check()?;
                }
                AttemptResult::Overflowed(oversize, error) => {
                    let oversize = oversize.corrected_for(&report);
                    self.compactor
                        .recover_from_overflow(turn, model, oversize, &error, &mut attempts.compaction)
                        .await?;
                }
                AttemptResult::Failed(error)
                    if error.kind() == ErrorKind::ThinkingRejected && attempts.sends_reasoning =>
                {
                    attempts.sends_reasoning = false;
                    turn.log.notify([reasoning_dropped_notice(model)]).await?;
                }
                AttemptResult::Failed(error)
                    if let Some(notice) = self.limits.adapt(model, &error, turn.log.entries()) =>
                {
                    turn.log.notify([notice]).await?;
                }
                AttemptResult::Failed(error) => {
                    // The error's text is left out, because it can quote the provider's answer.
                    warn!(model = model.id(), kind = ?error.kind(), status = error.status(), "the model failed");
                    let next = if error.warrants_failover() { models.next() } else { None };
                    let Some(next) = next else {
                        return Err(Ending::new(Outcome::Failed, error.to_string()));
                    };
                    self.failed_models.push(model.id().to_owned());
                    attempts = ModelAttempts::new(next, models.len() > 0);
                    turn.log.notify([format!("{error}; switching to {}", next.id())]).await?;
                    self.limits.before_request(turn, next).await?;
                }
            }
        }
    }

    /// `first` and then the fallbacks, without the models that have failed in this turn.
    fn usable_models<'m>(&self, first: &'m Model, fallbacks: &'m [Model]) -> impl Iterator<Item = &'m Model> {
        let fallbacks = fallbacks.iter().filter(|fallback| fallback.id() != first.id());
        let all = std::iter::once(first).chain(fallbacks);
        all.filter(|model| !self.failed_models.iter().any(|failed| failed == model.id()))
    }

    /// Builds the request, and sends it unless the history must be compacted first. Whatever is billed is added to
    /// `report`, even if this future is dropped.
    async fn attempt(
        &mut self,
        turn: &TurnContext<'_>,
        attempts: &ModelAttempts<'_>,
        inputs: &RequestInputs<'_>,
        report: &mut Report,
    ) -> AttemptResult {
        let compaction = &attempts.compaction;
        let RequestInputs { model, overrides, context, projection } = inputs;
        let entries = turn.log.entries();
        let additions = Additions {
            system: overrides.system_prompt.as_deref(),
            context,
            reasoning: attempts.sends_reasoning,
        };
        let View { system, tools, items, seqs, binding, fold_at } = View::new(entries, projection, additions);
        let request = Request {
            system: &system,
            tools: &tools,
            items,
            trailing: context.trailing.as_deref(),
            max_output_tokens: overrides.patch.max_output_tokens.map(|tokens| tokens.max(1)),
            temperature: overrides.patch.temperature,
            metadata: Some(&overrides.patch.metadata).filter(|metadata| !metadata.is_empty()),
            // A batch's items begin alike, so they share the key of the session that holds them.
            cache_key: Some(if turn.session.delegation().is_some() {
                &turn.session.info.id
            } else {
                turn.session.info.root()
            }),
            ..Request::default()
        };
        let mut settings = history::planner_settings(projection, entries, &fold_at);
        settings.originals = self.compactor.summarised_originals(entries);
        let prepared = model.prepare_next(&mut self.encoded, &seqs, &request, settings).await;

        let size = estimate_size(entries, model, &request, &prepared);
        let input_limit = self.compactor.input_limit(model, request.max_output_tokens);
        let oversize =
            |fold| Oversize { tokens: size.tokens, input_limit, plan: prepared.sent_plan().cloned(), fold };
        let is_nearly_full = compaction.is_nearly_full(size.tokens, input_limit);
        let has_waiting_fold = prepared.sent_plan().is_some_and(|plan| plan.fold_waits_for_prompt());
        if (is_nearly_full || has_waiting_fold)
            && let Some(fold) = compaction.available_fold(&prepared).await
        {
            return AttemptResult::NeedsFold(fold);
        }
        if prompt_cache::has_expired(entries, model)
            && let Some(fold) = compaction.fold_for_expired_cache(&prepared).await
        {
            return AttemptResult::NeedsFold(fold);
        }
        if is_nearly_full && compaction.may_summarise_early() {
            return AttemptResult::NearlyFull(oversize(None));
        }
        if size.tokens > model.info().context_window.into() && !attempts.allows_oversize {
            return AttemptResult::ExceedsWindow(size.tokens);
        }
        report.expected_input = Some(prompt_cache::expected_input(entries, model, size.tokens));

        let step = turn.log.state().steps + 1;
        debug!(model = model.id(), step, estimated_tokens = size.tokens, "sending a request");
        let started = || EventKind::request_started(model.id().to_owned(), step);
        turn.emit(started());
        let mut on_progress = |progress: Progress<'_>| {
            turn.emit(match progress {
                Progress::Text(text) => EventKind::text_delta(text.to_owned()),
                Progress::Reasoning(text) => EventKind::reasoning_delta(text.to_owned()),
                Progress::Voided => started(),
                Progress::Retrying { attempt, wait, error } => {
                    EventKind::retrying(attempt, millis(wait), error.to_string())
                }
            });
        };
        let config = &turn.session.config.models;
        let client = if attempts.has_fallback { &config.client.impatient() } else { &config.client };
        match client.generate_projected(&prepared, config.projection.stream, report, &mut on_progress).await {
            Ok(projected) => AttemptResult::Accepted(Box::new(AcceptedRequest { projected, binding, size })),
            Err(error) if error.kind() == ErrorKind::ContextOverflow => {
                AttemptResult::Overflowed(oversize(compaction.available_fold(&prepared).await), error)
            }
            Err(error) => AttemptResult::Failed(error),
        }
    }
}
