//! Compaction: keeping a request inside the model's context window.
//!
//! A fold comes first, because it costs no request: it replaces old tool output with receipts. If that is not enough,
//! the model summarises the oldest part of the history. The log keeps everything either way.

mod excerpt;
mod kept_prompts;
mod size;
mod summary;

use std::collections::HashMap;
use std::sync::Arc;

use bowline_core::log::{Entry, FoldRecord, Record, SummaryRecord};
use bowline_core::{HookEvent, Outcome, text};
use bowline_model::recovery::{Prepared, Report};
use bowline_model::{Model, ModelError};
use bowline_projection::{Original, Plan};
use excerpt::Cut;
pub use size::{BYTES_PER_TOKEN, estimate_size};
use tracing::debug;

use super::ending::Ending;
use super::hook_effects::run_hooks;
use super::turn_context::TurnContext;
use crate::history::Archive;

/// A request is nearly full at this share of its input limit.
const NEARLY_FULL_PERCENT: u64 = 90;
/// A fold must bring a request below this share. Otherwise another would be needed a few steps later.
const AFTER_FOLD_PERCENT: u64 = 75;
const MAX_SUMMARIES_PER_STEP: u32 = 3;
/// Earlier prompts that a summary keeps word for word may take this fraction of the input limit.
const KEPT_PROMPTS_DIVISOR: usize = 8;
/// A fold after the cache has expired must remove this much. A smaller one is not worth the risk of a recall.
const MIN_IDLE_FOLD_BYTES: usize = 8_000;
const FOLD_PROMPT: &str = "Older tool output has been replaced by receipts. Go on with the task.";

/// Compacts the history of one turn.
#[derive(Default)]
pub struct Compactor {
    /// A lower input limit for each model that has refused a request as too long. Its real window may be smaller than
    /// the catalog says.
    learned_limits: HashMap<String, u64>,
    archive: Archive,
}

/// A request that is too long, or nearly so.
pub struct Oversize {
    /// The request's estimated size.
    pub tokens: u64,
    pub input_limit: u64,
    pub plan: Option<Arc<Plan>>,
    /// A fold that would shorten the request, if the step can still make one.
    pub fold: Option<FoldRecord>,
}

/// The compaction that one step has tried so far.
#[derive(Default)]
pub struct StepProgress {
    has_folded: bool,
    summaries: u32,
    /// From now on the step summarises only when the provider refuses the request, and then however little there is.
    waits_for_overflow: bool,
    /// Why a summary failed. No further one is tried in this step.
    summary_failure: Option<String>,
}

impl Compactor {
    /// How many input tokens fit in the model's window beside the reply.
    pub fn input_limit(&self, model: &Model, max_output_tokens: Option<u32>) -> u64 {
        let info = model.info();
        let output =
            max_output_tokens.unwrap_or(u32::MAX).min(info.max_output_tokens).min(info.context_window / 2);
        let learned = self.learned_limits.get(model.id()).copied().unwrap_or(u64::MAX);
        u64::from(info.context_window - output).min(learned)
    }

    /// The texts that summaries have replaced, which the model can still recall.
    pub fn summarised_originals(&mut self, entries: &[Entry]) -> Arc<Vec<Original>> {
        self.archive.catch_up(entries);
        self.archive.originals.clone()
    }

    /// Shortens a request that the provider has refused as too long, or ends the turn if nothing can.
    pub async fn recover_from_overflow(
        &mut self,
        turn: &mut TurnContext<'_>,
        model: &Model,
        mut oversize: Oversize,
        error: &ModelError,
        progress: &mut StepProgress,
    ) -> Result<(), Ending> {
        oversize.input_limit = oversize.input_limit.min(oversize.tokens * NEARLY_FULL_PERCENT / 100);
        self.learned_limits.insert(model.id().to_owned(), oversize.input_limit);
        progress.waits_for_overflow = true;
        if progress.may_summarise() && self.summarise(turn, model, &oversize, progress).await? {
            return Ok(());
        }
        if let Some(fold) = oversize.fold {
            return progress.record_fold(turn, fold).await;
        }
        let cause = match &progress.summary_failure {
            Some(failure) => failure.clone(),
            None if !progress.may_summarise() => {
                format!("{MAX_SUMMARIES_PER_STEP} summaries did not make it fit")
            }
            None => format!(
                "nothing is left to summarise: the prompt, instructions, skills and tools take about {} tokens. \
                 Shorten them, or use a model with a larger window",
                oversize.tokens
            ),
        };
        Err(Ending::new(Outcome::Failed, format!("{error}; {cause}")))
    }

    /// Has the oldest part of the history summarised. Returns false if no summary was logged; `progress` then says why.
    pub async fn summarise(
        &self,
        turn: &mut TurnContext<'_>,
        model: &Model,
        oversize: &Oversize,
        progress: &mut StepProgress,
    ) -> Result<bool, Ending> {
        let limit_bytes = oversize.input_limit as usize * BYTES_PER_TOKEN;
        // A step's first summary leaves the newest steps as they are. A further summary covers them too.
        let keep_bytes = if progress.summaries == 0 { limit_bytes / 4 } else { 0 };
        let cut = Cut::choose(turn.log.entries(), oversize.plan.as_deref(), keep_bytes);
        // A summary of very little is not worth its cost until the provider refuses the request.
        let Some(Cut { through, .. }) =
            cut.filter(|cut| progress.waits_for_overflow || cut.bytes >= limit_bytes / 8)
        else {
            progress.waits_for_overflow = true;
            return Ok(false);
        };
        // Each further summary of a step halves the room, so that kept prompts cannot be what does not fit.
        let prompt_bytes = (limit_bytes / KEPT_PROMPTS_DIVISOR) >> progress.summaries;
        let summary = match write_summary(turn, model, "auto", through, oversize.input_limit).await? {
            Ok(text) => summary::record(turn.log.entries(), &self.archive, through, &text, prompt_bytes),
            Err(failure) => {
                turn.log.notify([failure.clone()]).await?;
                progress.summary_failure = Some(failure);
                return Ok(false);
            }
        };
        debug!(through, tokens = oversize.tokens, "summarised the history");
        let notice = format!(
            "the conversation (about {} tokens) was filling the window of {}, so its oldest part was summarised; \
             the session's log keeps all of it",
            oversize.tokens,
            model.id()
        );
        record_summary(turn, summary, notice).await?;
        progress.summaries += 1;
        turn.log.budget().check()?;
        Ok(true)
    }

    /// Has the whole history summarised, because a person asks for that.
    pub async fn summarise_all(&mut self, turn: &mut TurnContext<'_>, model: &Model) -> Result<(), Ending> {
        let Some(Cut { through, .. }) = Cut::choose(turn.log.entries(), None, 0) else {
            return Ok(turn.log.notify(["there is nothing new to summarise".to_owned()]).await?);
        };
        self.archive.catch_up(turn.log.entries());
        let input_limit = self.input_limit(model, None);
        let written = write_summary(turn, model, "manual", through, input_limit).await?;
        let text = written.map_err(|failure| Ending::new(Outcome::Failed, failure))?;
        let prompt_bytes = input_limit as usize * BYTES_PER_TOKEN / KEPT_PROMPTS_DIVISOR;
        let summary = summary::record(turn.log.entries(), &self.archive, through, &text, prompt_bytes);
        record_summary(
            turn,
            summary,
            "the conversation was summarised; the session's log keeps all of it".to_owned(),
        )
        .await
    }
}

/// The inner error says why there is no summary.
async fn write_summary(
    turn: &mut TurnContext<'_>,
    model: &Model,
    trigger: &str,
    through: u64,
    input_limit: u64,
) -> Result<Result<String, String>, Ending> {
    if let Some(reason) =
        run_hooks(turn, HookEvent::pre_compact(trigger.to_owned(), String::new())).await?.block
    {
        return Ok(Err(format!("a PreCompact hook blocked the summary: {reason}")));
    }
    let written = summary::request(turn, model, through, input_limit).await?;
    Ok(written.map_err(|cause| format!("the history could not be summarised, and is unchanged: {cause}")))
}

async fn record_summary(
    turn: &mut TurnContext<'_>,
    summary: SummaryRecord,
    notice: String,
) -> Result<(), Ending> {
    turn.log.record(vec![Record::Summary(summary), Record::Notice { text: notice }]).await?;
    let output = run_hooks(turn, HookEvent::session_start("compact".to_owned())).await?;
    Ok(turn.log.notify(output.block).await?)
}

impl Oversize {
    /// Corrects the size if a restart sent the full history in place of the projection that was measured.
    pub fn corrected_for(self, report: &Report) -> Self {
        if report.restart.is_none() {
            return self;
        }
        let extra_tokens = report.canonical_bytes.saturating_sub(report.projected_bytes) / BYTES_PER_TOKEN;
        Self { tokens: self.tokens + extra_tokens as u64, plan: None, ..self }
    }
}

impl StepProgress {
    pub fn is_nearly_full(&self, tokens: u64, input_limit: u64) -> bool {
        let percent =
            if self.has_folded && self.summaries == 0 { AFTER_FOLD_PERCENT } else { NEARLY_FULL_PERCENT };
        tokens > input_limit * percent / 100
    }

    /// Whether to summarise before the provider has refused the request.
    pub fn may_summarise_early(&self) -> bool {
        !self.waits_for_overflow && self.may_summarise()
    }

    fn may_summarise(&self) -> bool {
        self.summary_failure.is_none() && self.summaries < MAX_SUMMARIES_PER_STEP
    }

    /// The fold that would shorten this request, unless the step has folded already.
    pub async fn available_fold(&self, prepared: &Prepared<'_>) -> Option<FoldRecord> {
        let current = prepared.sent_plan()?;
        if self.has_folded || current.folds_now() {
            return None;
        }
        let step = current.steps();
        let folded = prepared.with_fold_at(step).await?;
        let prompt = folded.fold_waits_for_prompt().then(|| text::wrap("note", &[], FOLD_PROMPT));
        (folded.folds_now() || prompt.is_some()).then_some(FoldRecord { step, prompt })
    }

    /// The fold to make when the provider's cache has expired. The whole request must then be written to the cache
    /// anyway, so the fold costs nothing. It is not worth interrupting bound thinking for.
    pub async fn fold_for_expired_cache(&self, prepared: &Prepared<'_>) -> Option<FoldRecord> {
        let current = prepared.sent_plan().filter(|_| !self.has_folded)?;
        let step = current.steps();
        let folded = prepared.with_fold_at(step).await?;
        let is_worthwhile = folded.body().len() + MIN_IDLE_FOLD_BYTES <= current.body().len();
        is_worthwhile.then_some(FoldRecord { step, prompt: None })
    }

    pub async fn record_fold(&mut self, turn: &mut TurnContext<'_>, fold: FoldRecord) -> Result<(), Ending> {
        self.has_folded = true;
        Ok(turn.log.record(vec![Record::Fold(fold)]).await?)
    }
}
