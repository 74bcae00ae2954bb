//! `bowline consult` and `bowline ps`.

use std::collections::HashSet;
use std::sync::Arc;

use bowline_agent::consult::{
    self, Consent, FactsReader, FactsReport, HelperCaller, HelperSpend, Question, SourceError, State,
};
use bowline_core::store::{Page, Scope, SessionQuery};
use bowline_runtime::StoreError;
use bowline_runtime::internal::{NO_PERSON, RuntimeExt, is_own_child};
use serde_json::json;

use crate::approve::TerminalApprover;
use crate::flags::{ModelFlags, StoreFlag};
use crate::last_turn::{LastTurn, age};
use crate::output::{
    counted, dollars, json_to_stdout, one_line, paint, print_table, printable, text_to_stdout, to_stderr,
    to_stdout,
};
use crate::progress::Progress;
use crate::{Error, signals};

/// Idle sessions that `ps` shows unless all are asked for.
const RECENT_IDLE: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The session's name or id
    session: String,
    /// Have a model answer this from the session's facts, which costs money
    question: Option<String>,
    /// Agree to that cost, for this one question
    #[arg(long, requires = "question")]
    allow_cost: bool,
    /// Revoke this session's permissions to ask about others
    #[arg(long, conflicts_with = "question")]
    revoke: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    store: StoreFlag,
}

#[derive(clap::Args)]
pub struct PsArgs {
    /// Show every idle session, not only the most recent
    #[arg(long, short)]
    all: bool,
    /// Print one JSON object per line, for every session
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreFlag,
}

async fn reader(store: &StoreFlag) -> Result<FactsReader, Error> {
    Ok(FactsReader {
        store: store.clone().settings()?.open_existing_store().await?,
        scope: Scope::unrestricted(),
    })
}

pub async fn run(args: Args) -> Result<u8, Error> {
    if let Some(question) = args.question.clone() {
        return ask(args, &question).await;
    }
    let reader = reader(&args.store).await?;
    let report = reader.report(&args.session).await.map_err(|error| match error {
        SourceError::NotFound(name) => StoreError::NotFound(name),
        SourceError::Store(error) => error,
    })?;
    match args {
        Args { revoke: true, json, .. } => {
            let revoked = consult::revoke(&*reader.store, &report.facts.session).await?;
            if json {
                json_to_stdout(&json!({"revoked": revoked}))
            } else {
                to_stdout(&format!("Revoked {}", counted(revoked as u64, "grant")))
            }
        }
        Args { json: true, .. } => json_to_stdout(&report),
        _ => print_table(&rows(&report)),
    }?;
    Ok(0)
}

async fn ask(args: Args, text: &str) -> Result<u8, Error> {
    let consent = match (args.allow_cost, is_own_child()) {
        (true, true) => {
            return Err(Error::usage(format!("--allow-cost {NO_PERSON}")));
        }
        (true, false) => Consent::Given,
        (false, is_child) => {
            let approver = (!is_child).then(|| Arc::new(TerminalApprover(Arc::new(Progress::new()))) as _);
            Consent::Sought { session: None, approver, budget: 0 }
        }
    };
    let is_model_chosen = args.model.is_chosen();
    let runtime = args.store.apply_to(args.model.builder()).build().await?;
    let mut helper = runtime.helper(HelperCaller::new(None))?;
    if is_model_chosen {
        helper.model = runtime.model().clone();
    }
    let cancel = signals::abort_on_interrupt()?;
    let advice = helper.ask(Question { session: &args.session, text, digest: None }, &consent, &cancel).await;
    match advice.outcome() {
        _ if args.json => json_to_stdout(&advice)?,
        Ok((text, partial)) => {
            text_to_stdout(text.trim_end())?;
            let cut = if partial { ", cut short" } else { "" };
            let model = &advice.requested_model;
            let cost = dollars(advice.cost_usd);
            to_stderr(
                &paint(format!(
                    "Advice from {model}{cut}; not the session's reply, and no approval. Cost {cost}."
                ))
                .dim()
                .to_string(),
            );
        }
        Err((code, detail)) => {
            let hint =
                if code == consult::Code::PermissionRequired { " (--allow-cost agrees to it)" } else { "" };
            to_stderr(&format!("No advice ({}): {}{hint}", word(code), printable(detail)));
        }
    }
    // Wait briefly, so that the cost of a call that is just ending gets recorded.
    if tokio::time::timeout(std::time::Duration::from_millis(500), helper.drained()).await.is_err() {
        tracing::debug!("the helper's call has not ended, so its cost may go unrecorded");
    }
    Ok(advice.outcome().is_err().into())
}

/// An enum's name in JSON.
fn word(value: impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or("pending").to_owned()
}

fn doing(report: &FactsReport) -> String {
    let facts = &report.facts;
    let tasks = facts.open_tasks;
    let mut parts = vec![word(facts.state)];
    parts
        .extend(facts.last_outcome.filter(|_| facts.state == State::Idle).map(|outcome| outcome.to_string()));
    parts.extend((tasks.queued_prompts > 0).then(|| format!("{} queued", tasks.queued_prompts)));
    parts.extend((tasks.background_jobs > 0).then(|| counted(tasks.background_jobs as u64, "job")));
    parts.join(", ")
}

fn rows(report: &FactsReport) -> Vec<[String; 2]> {
    let facts = &report.facts;
    let mut rows = vec![
        ("session", facts.label.clone()),
        ("workspace", facts.workspace.clone()),
        ("state", doing(report)),
    ];
    rows.extend(
        facts
            .contracts
            .iter()
            .map(|contract| ("contract", format!("{}: {}", contract.path, word(contract.verdict)))),
    );
    rows.extend(facts.notes.fields().map(|(name, text)| (name, text.unwrap_or("(unknown)").to_owned())));
    rows.extend(report.notes_written_at.map(|at| ("published", at.strftime("%F %T UTC").to_string())));
    rows.push(("digest", report.digest.clone()));
    rows.into_iter().map(|(name, text)| [name.to_owned(), one_line(&text, 4096)]).collect()
}

pub async fn ps(args: PsArgs) -> Result<u8, Error> {
    let reader = reader(&args.store).await?;
    let everything = SessionQuery::new(Scope::unrestricted());
    if args.json {
        return print_all_as_json(&reader, &everything).await;
    }
    let busy = SessionQuery { has_open_turn: Some(true), ..everything.clone() };
    let idle = SessionQuery { has_open_turn: Some(false), ..everything };
    let idle =
        reader.store.sessions(&idle, Page::first(if args.all { usize::MAX } else { RECENT_IDLE })).await?;
    let mut sessions = reader.store.sessions(&busy, Page::first(usize::MAX)).await?.sessions;
    // A turn that starts between the two queries puts its session in both.
    let busy_ids: HashSet<String> = sessions.iter().map(|session| session.id.clone()).collect();
    sessions.extend(idle.sessions.into_iter().filter(|session| !busy_ids.contains(&session.id)));
    let mut rows =
        vec![["SESSION", "STATE", "FILES", "COST", "AGE", "WORKSPACE", "DOING"].map(str::to_owned)];
    for session in &sessions {
        let Some(report) = &reader.observe_all(std::slice::from_ref(session)).await?.pop() else { continue };
        let facts = &report.facts;
        let notes = &report.facts.notes;
        let passed = facts
            .contracts
            .iter()
            .filter(|contract| contract.verdict == Some(bowline_runtime::Status::Passed))
            .count();
        let files = if facts.contracts.is_empty() {
            String::new()
        } else {
            format!("{passed}/{}", facts.contracts.len())
        };
        let blocked =
            notes.blockers.as_ref().filter(|text| !text.is_empty()).map(|text| format!("blocked: {text}"));
        let note = blocked.or(notes.progress.clone()).or(notes.objective.clone()).unwrap_or_default();
        rows.push([
            printable(&facts.label),
            doing(report),
            files,
            LastTurn::of(&*reader.store, &session.id).await.cost(),
            age(session),
            printable(&facts.workspace),
            one_line(&note, 70),
        ]);
    }
    print_table(&rows)?;
    if idle.next.is_some() {
        to_stderr("… and older idle ones (--all shows them)");
    }
    Ok(0)
}

async fn print_all_as_json(reader: &FactsReader, query: &SessionQuery) -> Result<u8, Error> {
    for session in reader.store.sessions(query, Page::first(usize::MAX)).await?.sessions {
        for report in reader.observe_all(std::slice::from_ref(&session)).await? {
            let spends = reader.store.documents::<HelperSpend>(Some(&session.id)).await?;
            let mut line = json!(report);
            line["costUsd"] = json!(LastTurn::of(&*reader.store, &session.id).await.cost_usd);
            line["updatedAt"] = json!(session.updated_at);
            line["helperSpend"] =
                spends.iter().flat_map(|stored| &stored.value).map(|spend| json!(spend)).collect();
            json_to_stdout(&line)?;
        }
    }
    Ok(0)
}
