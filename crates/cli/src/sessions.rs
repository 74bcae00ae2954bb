//! `bowline sessions`: lists, shows, exports, forks and deletes stored sessions.

use std::path::Path;

use bowline_agent::{fork, inspect};
use bowline_core::events_of;
use bowline_core::log::Record;
use bowline_core::store::{Page, Relation, Scope, SessionInfo, SessionQuery, Store, read_log};
use bowline_runtime::StoreError;
use bowline_runtime::internal::Settings;
use serde_json::json;

use crate::last_turn::{LastTurn, age};
use crate::output::{json_to_stdout, one_line, printable, to_stderr, to_stdout};
use crate::{Error, transcript};

/// The version of `export`'s lines.
const EXPORT_FORMAT: u32 = 1;
/// A session's first prompt is among its first few entries.
const OPENING_ENTRIES: usize = 8;

/// How many sessions the table shows unless more are asked for.
const DEFAULT_ROWS: usize = 50;
/// How many sessions are read from the store at a time.
const SESSIONS_PER_READ: usize = 1000;

#[derive(clap::Args)]
pub struct ListArgs {
    /// Print one JSON object per line, for every session unless there is a --limit
    #[arg(long)]
    json: bool,
    /// List at most this many [default: 50]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// List every session
    #[arg(long, short, conflicts_with = "limit")]
    all: bool,
    /// List only the sessions that work in this folder
    #[arg(long)]
    here: bool,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List sessions, the most recent first
    List(ListArgs),
    /// Print a session's transcript
    Show {
        /// The session's name or id
        session: String,
        /// Print tool calls and results whole
        #[arg(long)]
        full: bool,
        /// Print one JSON event per line
        #[arg(long, conflicts_with = "full")]
        json: bool,
        /// Print, as JSON, what the model saw before the reply with this seq, which --json shows
        #[arg(long, value_name = "SEQ", conflicts_with = "full")]
        request: Option<u64>,
    },
    /// Print a session's whole log as JSON Lines, with what only the model saw
    Export {
        /// The session's name or id
        session: String,
    },
    /// Copy a session, to go on from the same point in another way
    Fork {
        /// The session's name or id
        session: String,
        /// A name for the copy
        name: Option<String>,
    },
    /// Delete sessions for good
    Delete {
        /// Their names or ids
        #[arg(required = true)]
        sessions: Vec<String>,
    },
}

pub async fn run(settings: Settings, command: Command) -> Result<u8, Error> {
    let store: &dyn Store = &*settings.open_existing_store().await?;
    match command {
        Command::List(args) => list(store, args).await?,
        Command::Show { session, request: Some(seq), .. } => {
            let entries = read_log(store, &find(store, session).await?.id).await?;
            let missing =
                || format!("entry {seq} is not a reply; `sessions show --json` gives the seq of each");
            json_to_stdout(&inspect(&entries, seq).ok_or_else(|| Error::Usage(missing()))?)?;
        }
        Command::Show { session, full, json, .. } => {
            for event in events_of(&read_log(store, &find(store, session).await?.id).await?, 0) {
                if json {
                    json_to_stdout(&event)?;
                } else {
                    transcript::lines(&event, full).iter().try_for_each(|line| to_stdout(line))?;
                }
            }
        }
        Command::Export { session } => {
            let session = find(store, session).await?;
            let entries = read_log(store, &session.id).await?;
            json_to_stdout(&json!({"type": "session", "format": EXPORT_FORMAT, "session": session}))?;
            entries.iter().try_for_each(json_to_stdout)?;
        }
        Command::Fork { session, name } => {
            let session = find(store, session).await?;
            if settings.was_cut_off_in_copy(store, &session).await? {
                return Err(Error::usage(
                    "its last turn was interrupted in a private copy, which a fork would lack; resume it first",
                ));
            }
            to_stdout(fork(store, &session, name).await?.label())?
        }
        Command::Delete { sessions } => {
            // All are looked up first, so that a typing slip deletes none.
            let mut found = Vec::new();
            for session in sessions {
                found.push(find(store, session).await?);
            }
            // Subagents first, since they would go with their parents.
            found.sort_by_key(|session| std::cmp::Reverse(session.depth()));
            for session in found {
                store.delete(&session.id).await?;
                settings.forget_snapshots(&session).await;
                to_stderr(&format!("Deleted {}", printable(session.label())));
            }
        }
    }
    Ok(0)
}

pub(super) async fn find(store: &dyn Store, id_or_name: String) -> Result<SessionInfo, StoreError> {
    store.find(&id_or_name).await?.ok_or(StoreError::NotFound(id_or_name))
}

async fn list(store: &dyn Store, args: ListArgs) -> Result<(), Error> {
    let workspace = args.here.then(crate::workspace).transpose()?;
    let query = SessionQuery { workspace, ..SessionQuery::new(Scope::unrestricted()) };
    let mut remaining = args.limit.unwrap_or(if args.all || args.json { usize::MAX } else { DEFAULT_ROWS });
    let mut rows =
        vec![["SESSION", "OUTCOME", "COST", "AGE", "WORKSPACE", "FIRST PROMPT"].map(str::to_owned)];
    let mut after = None;
    while remaining > 0 {
        let page =
            store.sessions(&query, Page { after, ..Page::first(remaining.min(SESSIONS_PER_READ)) }).await?;
        for session in &page.sessions {
            let last = LastTurn::of(store, &session.id).await;
            if args.json {
                let mut line = json!(session);
                line["outcome"] = json!(last.outcome);
                line["costUsd"] = json!(last.cost_usd);
                json_to_stdout(&line)?;
            } else {
                let workspace = printable(&session.workspace.to_string_lossy());
                let prompt = one_line(&first_prompt(store, session).await, 60);
                rows.push([
                    printable(session.label()),
                    last.outcome.clone().unwrap_or("-".to_owned()),
                    last.cost(),
                    age(session),
                    workspace,
                    prompt,
                ]);
            }
        }
        after = page.next;
        remaining = if after.is_some() { remaining - page.sessions.len() } else { 0 };
    }
    if args.json {
        return Ok(());
    }
    if rows.len() == 1 && args.limit != Some(0) {
        to_stderr("No sessions yet. `bowline run` starts one.");
        return Ok(());
    }
    super::output::print_table(&rows)?;
    if after.is_some() {
        to_stderr("… and older ones (--all shows them)");
    }
    Ok(())
}

/// The latest `limit` sessions that can be resumed in this folder, the most recent first.
pub(super) async fn sessions_in(
    store: &dyn Store,
    workspace: &Path,
    limit: usize,
) -> Result<Vec<SessionInfo>, Error> {
    let query = SessionQuery {
        workspace: Some(workspace.canonicalize()?),
        relation: Relation::TopLevel,
        ..SessionQuery::new(Scope::unrestricted())
    };
    Ok(store.sessions(&query, Page::first(limit)).await?.sessions)
}

pub(super) fn updated(session: &SessionInfo) -> String {
    session.updated_at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R").to_string()
}

pub(super) async fn first_prompt(store: &dyn Store, session: &SessionInfo) -> String {
    let prompt = match store.read(&session.id, 0, OPENING_ENTRIES).await {
        Ok(entries) => entries.into_iter().find_map(|entry| match entry.record {
            Record::TurnStarted { prompt, .. } => Some(prompt),
            _ => None,
        }),
        Err(error) => Some(format!("({error})")),
    };
    prompt.unwrap_or_default()
}
