//! `bowline batch`: runs one task over many files or rows.
//!
//! `sources` lists the files or rows, and `items` makes a task of each, with its `dependencies`. The `ledger` remembers
//! across runs what has passed and what was spent, and `decision` decides from it what to do with each item.
//!
//! Each `worker` runs items one after another in a copy of the workspace, with their requests held to one budget by the
//! `pacer`. The items' sessions are children of the batch's own `session`, whose turn holds all that they deliver.
//! `results` and `merge` say how it went. With `--server`, a worker has its items run on a `remote` `gateway`.

mod decision;
mod dependencies;
mod gateway;
mod items;
mod ledger;
mod merge;
mod output_patterns;
mod pacer;
mod preflight;
mod remote;
mod results;
mod session;
mod sources;
mod worker;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use bowline_runtime::internal::{BuilderExt, ModelChoice, RuntimeExt, TaskFile};
use bowline_runtime::{CancellationToken, Runtime};
use bowline_workspace::{Scratch, Snapshots};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use self::decision::Decision;
use self::items::{Common, Items};
use self::ledger::Ledger;
use self::pacer::{Pace, Stop};
use self::preflight::{ensure_not_overwritten, ensure_priced, ensure_undamaged};
use self::remote::Remote;
#[cfg(test)]
pub use self::results::BatchEvent;
use self::results::{ItemResult, Results};
use self::session::BatchSession;
use crate::flags::RuntimeFlags;
use crate::output::{counted, json_to_stdout, printable, to_stderr, to_stdout, warn};
use crate::report::{ReportFlags, ensure_replaceable, parse_destination};
use crate::run::OutputFlags;
use crate::task_flags::TaskFlags;
use crate::{Error, open_files, signals};

/// The flags that conflict with `--server`, because its operator decides them.
const OPERATORS_FLAGS: [&str; 17] = [
    "tier",
    "base_url",
    "effort",
    "fallback_model",
    "permissions",
    "allow",
    "deny",
    "allow_net",
    "allow_domain",
    "allow_write",
    "allow_env",
    "allow_mcp",
    "mcp_server",
    "plugin",
    "domain",
    "must_fail_first",
    "repeat_effects",
];
const MAX_JOBS: i64 = 256;
/// A session holds a few dozen files while a command runs.
const OPEN_FILES_PER_JOB: u64 = 64;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("items").required(true), after_help = "Exit status: 0 every item passed, 2 bad usage, 3 some did not, 5 the budget ended it, 130 interrupted.")]
pub struct Args {
    /// What to do with each item, with placeholders such as {input}
    prompt: Option<String>,
    /// One item for each file that matches, with {input}, {name} and {stem}; repeatable
    #[arg(long, value_name = "GLOB", group = "items", help_heading = "Batch")]
    each: Vec<String>,
    /// One item for each row of a CSV, xlsx or JSONL file, with a {COLUMN} for each column
    #[arg(long, value_name = "FILE", group = "items", help_heading = "Batch")]
    rows: Option<PathBuf>,
    /// How many items run at the same time
    #[arg(long, short, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=MAX_JOBS), help_heading = "Batch")]
    jobs: u16,
    /// The most that the whole batch may cost in US dollars, restarts included
    #[arg(long, value_name = "USD", help_heading = "Batch")]
    total_cost: Option<f64>,
    /// Run only the first N of the items that need it
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Batch")]
    limit: Option<u32>,
    /// Run every item again, and replace outputs that you have edited
    #[arg(long, help_heading = "Batch")]
    redo: bool,
    /// List the items and what would be skipped, and stop
    #[arg(long, help_heading = "Batch")]
    dry_run: bool,
    /// Ask for the provider's slower tier at half the price, where it has one
    #[arg(long, value_parser = ["flex"], help_heading = "Batch")]
    tier: Option<String>,
    /// Run the items on this gateway, whose token is in BOWLINE_TOKEN; repeat it for each node
    #[arg(long, value_name = "URL", value_parser = gateway::parse_address, conflicts_with_all = OPERATORS_FLAGS, help_heading = "Batch")]
    server: Vec<url::Url>,
    /// Write one row for each item, with the fields of its JSON, as CSV, xlsx or JSONL
    #[arg(long, value_name = "FILE", value_parser = parse_destination, help_heading = "Reports")]
    merge: Option<PathBuf>,
    /// Items are always isolated. The flag is taken so that a command line for `run` works here too.
    #[arg(long, hide = true)]
    isolate: bool,
    #[command(flatten)]
    reports: ReportFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    task: TaskFlags,
    #[command(flatten)]
    runtime: RuntimeFlags,
}

/// What the workers share.
struct Batch {
    runtime: Runtime,
    workspace: PathBuf,
    /// Holds the ledger and the workers' copies.
    folder: PathBuf,
    flags: TaskFlags,
    is_redo: bool,
    items: Items,
    ledger: Arc<Ledger>,
    pace: Arc<Pace>,
    session: BatchSession,
    remote: Option<Remote>,
    /// The positions of the items that are left, and what to do with each.
    queue: Mutex<VecDeque<(usize, Decision)>>,
    results: Results,
    abort: CancellationToken,
}

pub fn main(args: Args) -> Result<u8, Error> {
    open_files::raise(OPEN_FILES_PER_JOB * (u64::from(args.jobs) + 4));
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let reports = args.reports.clone();
    let status =
        if args.dry_run { runtime.block_on(run(args)) } else { runtime.block_on(reports.around(run(args))) };
    runtime.shutdown_background();
    status
}

async fn run(args: Args) -> Result<u8, Error> {
    let started = Instant::now();
    let workspace = crate::workspace()?;
    let has_model_flag = args.runtime.names_model();
    let builder = args.runtime.builder();
    let mut settings = builder.settings()?;
    let mut template = args.task.load(&mut settings, has_model_flag, &workspace)?;
    template.prompt = args.prompt.or(template.prompt).filter(|prompt| !prompt.trim().is_empty());
    let mut prompt = template.prompt.clone().ok_or_else(|| Error::usage("say what to do, as in: bowline batch \"Summarise {input}\" --each 'in/*.pdf' --expect 'out/{stem}.md'"))?;
    settings.secrets().redact(&mut prompt);
    if args.task.deliverables.has_branch() {
        return Err(Error::usage(
            "--branch commits one turn's workspace, and a batch has one for each item; commit its outputs afterwards",
        ));
    }
    let merge = args.merge.as_deref().map(merge::Target::new).transpose()?;
    args.merge.as_deref().map(|path| ensure_replaceable(path, merge::is_table)).transpose()?;
    let sources = match &args.rows {
        Some(path) => sources::rows(path)?,
        None => sources::files(&args.each, &workspace)?,
    };

    let snapshots = settings.snapshots(&workspace);
    let (key_output, folder) = folder_of(&template, &snapshots, &workspace).map_err(Error::other)?;
    let ledger = Arc::new(Ledger::open(&folder, !args.dry_run)?);
    let reports: Vec<PathBuf> =
        args.reports.paths().chain(&args.merge).map(|path| relative_to(&workspace, path)).collect();
    ensure_not_overwritten(args.rows.iter().chain(&args.task.task), &reports)?;
    let common = Common { values: args.task.values(), workspace: &workspace, key_output, reports };
    let items = Items::new(template, sources, &common, &ledger)?;
    let requirements = args.task.task_of(items.template.clone()).requirements;
    let has_sources = requirements.contracts.iter().any(|contract| contract.options.contains_key("sources"));
    if has_sources || !requirements.checks.is_empty() {
        ensure_undamaged(&items, &snapshots, &workspace)?;
    }
    let mut decisions: Vec<Decision> =
        items.all.iter().map(|item| Decision::of(item, &workspace, &ledger, args.redo)).collect();
    if let Some(limit) = args.limit {
        decisions
            .iter_mut()
            .filter(|decision| **decision == Decision::Run)
            .skip(limit as usize)
            .for_each(|decision| *decision = Decision::LeftOut);
    }
    if args.dry_run {
        return list(&items, &decisions, args.output.json).map(|()| 0);
    }

    let mut remote = None;
    if !args.server.is_empty() {
        let model = match settings.model_choice.replace(ModelChoice::Unused) {
            Some(ModelChoice::Named(name)) => Some(name),
            _ => None,
        };
        let template = args.task.task_of(items.template.clone());
        remote = Some(Remote::connect(args.server, &template, model, args.total_cost.is_some()).await?);
    }
    let runtime = builder.build_with(settings).await?;
    if remote.is_none() {
        ensure_priced(&runtime, &items.template, args.total_cost)?;
    }
    if args.tier.is_some() && runtime.model().in_flex_tier().is_none() {
        warn(&format!("{} has no flex tier, so it is called as usual", runtime.model().id()));
    }
    let results = Results::new(&decisions, args.output);
    let mut queue = VecDeque::new();
    for (position, decision) in decisions.into_iter().enumerate() {
        match ItemResult::without_work(&items.all[position], &decision, &ledger) {
            Some(result) => results.add(position, result),
            None => queue.push_back((position, decision)),
        }
    }
    let batch = Arc::new(Batch {
        session: BatchSession::new(runtime.store().clone(), &workspace, prompt, ledger.clone()),
        pace: Arc::new(Pace::new(ledger.clone(), args.total_cost, args.jobs, args.tier.is_some())),
        flags: args.task,
        is_redo: args.redo,
        queue: Mutex::new(queue),
        abort: signals::abort_on_interrupt()?,
        remote,
        runtime,
        workspace,
        folder,
        items,
        ledger,
        results,
    });
    let worked = batch.clone().work(args.jobs.into()).await;
    let ending = batch.finish(merge, &args.reports, started).await;
    worked.and(ending)
}

/// A batch is known by one of its outputs, so that it stays the same batch when its prompt, its checks or its other outputs
/// change. Returns that output's position, and the batch's folder.
fn folder_of(
    template: &TaskFile,
    snapshots: &Snapshots,
    workspace: &Path,
) -> Result<(usize, PathBuf), bowline_workspace::Error> {
    let mut folders = Vec::new();
    for contract in &template.artifacts {
        folders.push(snapshots.batch_folder(workspace, &contract.path)?);
    }
    if folders.is_empty() {
        folders.push(snapshots.batch_folder(workspace, template.prompt.as_deref().unwrap_or_default())?);
    }
    let position = folders.iter().position(|folder| Ledger::exists(folder)).unwrap_or(0);
    Ok((position, folders.swap_remove(position)))
}

/// A path inside the workspace without the workspace's own, and any other as an absolute one.
fn relative_to(workspace: &Path, path: &Path) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in workspace.join(path).components() {
        if part == std::path::Component::ParentDir {
            whole.pop();
        } else {
            whole.push(part);
        }
    }
    whole.strip_prefix(workspace).map(Path::to_owned).unwrap_or(whole)
}

fn list(items: &Items, decisions: &[Decision], as_json: bool) -> Result<(), Error> {
    for (item, decision) in items.all.iter().zip(decisions) {
        let outputs: Vec<&String> = item.outputs.iter().map(|contract| &contract.path).collect();
        if as_json {
            json_to_stdout(
                &serde_json::json!({"type": "item", "input": item.label, "action": decision.action(), "outputs": outputs}),
            )?;
        } else {
            let arrow: String = outputs.iter().map(|path| format!(" → {path}")).collect();
            to_stdout(
                &printable(&format!("{:6} {}{arrow}", decision.action(), item.label)).replace('\n', "\\n"),
            )?;
        }
    }
    let to_run = decisions.iter().filter(|decision| **decision == Decision::Run).count();
    to_stderr(&format!("{} of {} would run.", to_run, counted(decisions.len() as u64, "item")));
    Ok(())
}

impl Batch {
    fn scratch(&self, number: usize) -> Scratch {
        let snapshots = self.runtime.settings().snapshots(&self.workspace);
        Scratch::at(&self.folder.join("copies").join(number.to_string()), &self.workspace, &snapshots)
    }

    /// Runs the items in the queue, until it is empty or the batch has to stop.
    async fn work(self: Arc<Self>, jobs: usize) -> Result<(), Error> {
        let mut recovering = JoinSet::new();
        for started in self.ledger.interrupted() {
            recovering.spawn(worker::recover(self.clone(), started));
        }
        recovering.join_all().await.into_iter().collect::<Result<(), _>>()?;
        let mut workers = JoinSet::new();
        for number in 0..jobs.min(self.queue.lock().len()) {
            workers.spawn(worker::run(self.clone(), number));
        }
        workers.join_all().await.into_iter().collect()
    }

    async fn finish(
        &self,
        merge: Option<merge::Target>,
        reports: &ReportFlags,
        started: Instant,
    ) -> Result<u8, Error> {
        let stop = if self.abort.is_cancelled() { Some(Stop::Interrupted) } else { self.pace.stop() };
        let summary = self.results.finish(&self.items, stop, self.pace.spent(), started.elapsed());
        if let Some(target) =
            merge.filter(|_| self.session.is_open() || summary.stop.is_none() || summary.has_any_result())
        {
            let table = target.table(&summary.results, &self.workspace)?;
            target.keep_edited_copy(&table, &self.folder)?;
            self.save_merged(&target.path, table).await?;
        }
        let session =
            self.session.close(&summary, &self.runtime.settings().snapshots(&self.workspace)).await?;
        if summary.stop.is_none() {
            self.ledger.finish()?;
        }
        if self.ledger.interrupted().is_empty() {
            bowline_workspace::remove_tree(&self.folder.join("copies")).map_err(Error::other)?;
        }
        summary.print(session.as_deref())?;
        reports.save(summary.page(self.session.prompt()), summary.cases(), summary.duration_ms)?;
        Ok(summary.outcome().exit_code())
    }

    /// A table in the workspace is one of the batch's changes, so that `undo` takes it back with the rest.
    async fn save_merged(&self, path: &Path, table: Vec<u8>) -> Result<(), Error> {
        let inner = relative_to(&self.workspace, path);
        if std::fs::read(path).is_ok_and(|old| old == table) {
            return Ok(());
        }
        if inner.is_absolute() {
            return crate::report::replace_file(path, &table);
        }
        let scratch = self.scratch(usize::MAX);
        crate::report::replace_file(&scratch.files.join(&inner), &table)?;
        if self.session.deliver(&scratch, vec![inner]).await?.is_empty() {
            Ok(())
        } else {
            crate::report::replace_file(path, &table)
        }
    }
}
