//! Collects how each item ended, shows the progress, and sums the batch up.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use bowline_core::text;
use bowline_runtime::Outcome;
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::decision::Decision;
use super::items::{Item, Items};
use super::ledger::{Ended, Ledger};
use super::pacer::Stop;
use crate::output::{counted, dollars, elapsed, json_to_stdout, one_line, paint, printable, to_stderr, warn};
use crate::report::junit::{Case, Ending};
use crate::report::{Block, Page};
use crate::run::OutputFlags;

const MAX_REASON_BYTES: usize = 1000;
/// How many failures the closing summary names. The reports name all.
const MAX_SHOWN_FAILURES: usize = 20;

/// A line of `bowline batch --json`.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub enum BatchEvent {
    ItemFinished(ItemResult),
    BatchFinished(BatchTotals),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct BatchTotals {
    outcome: Outcome,
    /// Why the batch stopped early.
    reason: Option<String>,
    /// The session whose turn holds all that the batch delivered.
    session: Option<String>,
    items: usize,
    passed: usize,
    /// How many of those that passed did so in an earlier run.
    skipped: usize,
    failed: usize,
    not_run: usize,
    cost_usd: Option<f64>,
    duration_ms: u64,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct ItemResult {
    pub input: String,
    /// An item that did not run has none.
    pub outcome: Option<Outcome>,
    pub reason: Option<String>,
    /// Whether the work is from an earlier run.
    pub skipped: bool,
    pub session: Option<String>,
    pub cost_usd: Option<f64>,
    #[cfg_attr(test, schema(value_type = Vec<String>))]
    pub outputs: Vec<PathBuf>,
    /// Its answer, if the task has an output schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
}

impl ItemResult {
    pub fn of(item: &Item, ended: Ended) -> Self {
        let outputs = ended.outputs.keys().filter(|_| ended.has_passed()).cloned().collect();
        Self {
            outcome: Some(ended.outcome),
            session: Some(ended.session),
            cost_usd: ended.cost_usd,
            outputs,
            output: ended.answer,
            ..Self::not_run(item)
        }
    }

    pub fn refused(item: &Item, reason: String) -> Self {
        Self { outcome: Some(Outcome::Failed), reason: Some(reason), ..Self::not_run(item) }
    }

    fn not_run(item: &Item) -> Self {
        Self {
            input: item.label.clone(),
            outcome: None,
            reason: None,
            skipped: false,
            session: None,
            cost_usd: Some(0.0),
            outputs: Vec::new(),
            output: None,
        }
    }

    /// The result of an item that needs no worker, or `None` for one that does.
    pub fn without_work(item: &Item, decision: &Decision, ledger: &Ledger) -> Option<Self> {
        match decision {
            Decision::Run | Decision::Edited => None,
            Decision::Passed => {
                ledger.ended(&item.key).map(|ended| Self { skipped: true, ..Self::of(item, ended) })
            }
            Decision::LeftOut => Some(Self {
                reason: Some("--limit leaves it out".to_owned()),
                skipped: true,
                ..Self::not_run(item)
            }),
            Decision::Refused(reason) => Some(Self::refused(item, reason.clone())),
        }
    }

    pub fn has_passed(&self) -> bool {
        self.outcome == Some(Outcome::Completed)
    }

    fn has_failed(&self) -> bool {
        self.outcome.is_some() && !self.has_passed()
    }

    pub fn outcome_word(&self) -> String {
        self.outcome.map_or("not_run".to_owned(), |outcome| outcome.to_string())
    }

    fn command(&self) -> String {
        self.session.as_ref().map(|id| format!("bowline sessions show {id}")).unwrap_or_default()
    }
}

pub struct Results {
    output: OutputFlags,
    bar: ProgressBar,
    state: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    results: Vec<Option<ItemResult>>,
    passed: usize,
    failed: usize,
    warnings: HashSet<String>,
}

impl Results {
    pub fn new(decisions: &[Decision], output: OutputFlags) -> Self {
        let to_do =
            decisions.iter().filter(|decision| matches!(decision, Decision::Run | Decision::Edited)).count();
        let bar = if output.quiet { ProgressBar::hidden() } else { ProgressBar::new(to_do as u64) };
        let style = ProgressStyle::with_template("{bar:30.cyan/dim} {pos}/{len} · {msg} · {eta} left");
        let bar = bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Self {
            output,
            bar,
            state: Mutex::new(Tally { results: vec![None; decisions.len()], ..Tally::default() }),
        }
    }

    pub fn add(&self, position: usize, mut result: ItemResult) {
        result.reason = result.reason.map(|reason| text::head(&reason, MAX_REASON_BYTES).into_owned());
        // A closed or full standard output must not stop the batch. The ledger has the result.
        if self.output.json
            && let Err(error) = json_to_stdout(&BatchEvent::ItemFinished(result.clone()))
        {
            tracing::warn!(%error, "could not print an item's result");
        }
        // Without a terminal there is no bar, and a log needs a sign of life.
        if self.bar.is_hidden() && !self.output.quiet && !result.skipped {
            to_stderr(&format!(
                "{} {}",
                if result.has_passed() { "✓" } else { "✗" },
                one_line(&result.input, 200)
            ));
        }
        let mut state = self.state.lock();
        state.passed += usize::from(result.has_passed());
        state.failed += usize::from(result.has_failed());
        state.results[position] = Some(result);
    }

    /// Moves the bar on by one item.
    pub fn show_spend(&self, spent_usd: Option<f64>) {
        let Tally { passed, failed, .. } = *self.state.lock();
        self.bar.set_message(format!("{passed} passed · {failed} failed · {} spent", dollars(spent_usd)));
        self.bar.inc(1);
    }

    /// Every item's session has the same warnings.
    pub fn warn_once(&self, warnings: &[String]) {
        for warning in warnings.iter().filter(|warning| self.state.lock().warnings.insert((*warning).clone()))
        {
            self.bar.suspend(|| warn(warning));
        }
    }

    pub fn finish(
        &self,
        items: &Items,
        stop: Option<Stop>,
        cost_usd: Option<f64>,
        duration: Duration,
    ) -> Summary {
        self.bar.finish_and_clear();
        let all = std::mem::take(&mut self.state.lock().results);
        let stop = all
            .iter()
            .any(Option::is_none)
            .then(|| stop.unwrap_or_else(|| Stop::Fault("the provider kept failing".to_owned())));
        let results = all
            .into_iter()
            .zip(&items.all)
            .map(|(result, item)| result.unwrap_or_else(|| ItemResult::not_run(item)))
            .collect();
        let duration_ms = duration.as_millis().try_into().unwrap_or(u64::MAX);
        Summary {
            results,
            stop,
            cost_usd,
            duration_ms,
            checks_nothing: items.template.judges_nothing(),
            output: self.output,
        }
    }
}

pub struct Summary {
    /// In the order of the items.
    pub results: Vec<ItemResult>,
    pub stop: Option<Stop>,
    pub cost_usd: Option<f64>,
    pub duration_ms: u64,
    checks_nothing: bool,
    output: OutputFlags,
}

impl Summary {
    fn count(&self, matches: impl Fn(&ItemResult) -> bool) -> usize {
        self.results.iter().filter(|result| matches(result)).count()
    }

    pub fn has_any_result(&self) -> bool {
        self.count(|result| result.outcome.is_some()) > 0
    }

    pub fn outcome(&self) -> Outcome {
        match self.stop {
            Some(Stop::Interrupted) => Outcome::Aborted,
            Some(Stop::Budget(_)) => Outcome::LimitReached,
            None if self.count(ItemResult::has_failed) == 0 => Outcome::Completed,
            _ => Outcome::ArtifactsFailed,
        }
    }

    pub fn headline(&self) -> String {
        let mut headline = format!(
            "{} of {} passed",
            self.count(ItemResult::has_passed),
            counted(self.results.len() as u64, "item")
        );
        let parts = [
            (self.count(|result| result.skipped && result.has_passed()), "of them in an earlier run"),
            (self.count(ItemResult::has_failed), "failed"),
            (self.count(|result| result.outcome.is_none()), "not run"),
        ];
        headline.extend(
            parts.iter().filter(|(count, _)| *count > 0).map(|(count, words)| format!(", {count} {words}")),
        );
        headline
    }

    /// The first items that failed, each with its reason.
    pub fn failure_lines(&self) -> Vec<String> {
        let failed = self.results.iter().filter(|result| result.has_failed()).take(MAX_SHOWN_FAILURES);
        failed
            .map(|result| {
                format!("{}: {}", result.input, one_line(result.reason.as_deref().unwrap_or_default(), 300))
            })
            .collect()
    }

    fn stop_text(&self) -> Option<String> {
        self.stop.as_ref().map(|stop| match stop {
            Stop::Budget(cause) => format!("Stopped early: {cause}."),
            Stop::Fault(cause) => format!("Stopped early: {cause}. Run it again to go on."),
            Stop::Interrupted => "Interrupted. Run it again to go on.".to_owned(),
        })
    }

    fn usage(&self) -> String {
        format!("cost {} · {}", dollars(self.cost_usd), elapsed(self.duration_ms))
    }

    pub fn print(&self, session: Option<&str>) -> std::io::Result<()> {
        let has_passed = self.outcome() == Outcome::Completed;
        if self.output.json {
            json_to_stdout(&BatchEvent::BatchFinished(BatchTotals {
                outcome: self.outcome(),
                reason: self.stop_text(),
                session: session.map(str::to_owned),
                items: self.results.len(),
                passed: self.count(ItemResult::has_passed),
                skipped: self.count(|result| result.skipped && result.has_passed()),
                failed: self.count(ItemResult::has_failed),
                not_run: self.count(|result| result.outcome.is_none()),
                cost_usd: self.cost_usd,
                duration_ms: self.duration_ms,
            }))?;
        }
        if self.output.quiet && has_passed {
            return Ok(());
        }
        let headline = if has_passed {
            paint(format!("✓ {}", self.headline())).green()
        } else {
            paint(format!("✗ {}", self.headline())).red()
        };
        to_stderr(&headline.bold().to_string());
        for result in self.results.iter().filter(|result| result.has_failed()).take(MAX_SHOWN_FAILURES) {
            to_stderr(&format!(
                "  {} {}: {}",
                paint("✗").red(),
                one_line(&result.input, 200),
                one_line(result.reason.as_deref().unwrap_or_default(), 300)
            ));
            result
                .session
                .iter()
                .for_each(|_| to_stderr(&format!("      {}", paint(result.command()).dim())));
        }
        if let rest @ 1.. = self.count(ItemResult::has_failed).saturating_sub(MAX_SHOWN_FAILURES) {
            to_stderr(&format!("  … and {rest} more; --report FILE lists all"));
        }
        let notes = self
            .stop_text()
            .into_iter()
            .chain(self.checks_nothing.then(|| "Nothing was checked.".to_owned()));
        notes.for_each(|note| to_stderr(&format!("  {}", paint(printable(&note)).yellow())));
        to_stderr(&format!(
            "  {}",
            paint(self.usage() + &session.map(|id| format!(" · session {id}")).unwrap_or_default()).dim()
        ));
        Ok(())
    }

    /// Failures come first, and then what did not run.
    fn worst_first(&self) -> Vec<&ItemResult> {
        let mut sorted: Vec<_> = self.results.iter().collect();
        sorted.sort_by_key(|result| (!result.has_failed(), result.has_passed()));
        sorted
    }

    pub fn page(&self, prompt: &str) -> Page {
        let mut blocks = Vec::from_iter(self.stop_text().map(Block::Paragraph));
        blocks.extend(self.checks_nothing.then(|| Block::Paragraph("Nothing was checked.".to_owned())));
        blocks.push(Block::Paragraph(self.usage()));
        let (passed, others): (Vec<_>, Vec<_>) =
            self.worst_first().into_iter().partition(|result| result.has_passed());
        let failed = others.iter().map(|result| {
            vec![
                result.input.clone(),
                result.outcome_word(),
                result.reason.clone().unwrap_or_default(),
                result.command(),
            ]
        });
        let passed = passed.iter().map(|result| {
            let outputs: Vec<_> = result.outputs.iter().map(|path| path.to_string_lossy()).collect();
            vec![
                result.input.clone(),
                outputs.join(", "),
                dollars(result.cost_usd),
                if result.skipped { "earlier" } else { "now" }.to_owned(),
            ]
        });
        for (heading, header, rows) in [
            ("Not passed", ["Input", "Outcome", "Reason", "To open its session"], failed.collect::<Vec<_>>()),
            ("Passed", ["Input", "Outputs", "Cost", "When"], passed.collect()),
        ] {
            if !rows.is_empty() {
                blocks.extend([
                    Block::Heading(heading.to_owned()),
                    Block::Table([vec![header.map(str::to_owned).into()], rows].concat()),
                ]);
            }
        }
        blocks.extend([Block::Heading("Task".to_owned()), Block::Verbatim(prompt.to_owned())]);
        Page { title: self.headline(), has_passed: self.outcome() == Outcome::Completed, blocks }
    }

    pub fn cases(&self) -> Vec<Case> {
        let case = |result: &ItemResult| {
            let reason = result.reason.clone().or(self.stop_text()).unwrap_or_default();
            let ending = match result.outcome {
                Some(Outcome::Completed) => Ending::Passed(String::new()),
                Some(_) => Ending::Failed(format!("{reason}\n{}", result.command())),
                None if result.skipped => Ending::Skipped(reason),
                None => Ending::Error(reason),
            };
            Case { class: "item", name: result.input.clone(), result: ending }
        };
        self.worst_first().into_iter().map(case).collect()
    }
}
