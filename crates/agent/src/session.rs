//! The handle on an open session.

use std::sync::Arc;
use std::time::Duration;

use bowline_contracts::{Registrar, Source};
use bowline_core::panics::blocking;
use bowline_core::store::{SessionInfo, Store, StoreError, fresh_id, read_log};
use bowline_core::{
    Activity, Contract, ContractError, MAX_PROMPT_BYTES, Requirements, Restriction, Submission, SubmitError,
    Task, TaskError, ToolContext, TurnReport, Waker, unstarted_report,
};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::config::{SessionConfig, SessionContext, check_limits};
use crate::crashes::Attempts;
use crate::gate::{Gate, Prompt, QueuedPrompt};
use crate::give_up::GiveUpTool;
use crate::hooks;
use crate::log::Log;
use crate::tool_search::ToolSearch;
use crate::writer::Writer;

/// JSON is read up to 128 levels deep, and a record or a message between nodes wraps a contract in a few more.
const MAX_OPTION_DEPTH: usize = 100;

/// Limits how many submitted tasks with contracts this process checks at once, since that compiles schemas and hashes files.
static REGISTRATIONS: Semaphore = Semaphore::const_new(8);

/// A session of which this process is the writer, until it is closed or its last clone is dropped.
#[derive(Clone)]
pub struct Session {
    context: Arc<SessionContext>,
    _close_on_drop: Arc<DropGuard>,
}

impl Session {
    /// Locks a stored session, reads its log and opens its gate.
    pub async fn open(
        store: &dyn Store,
        info: SessionInfo,
        mut config: SessionConfig,
    ) -> Result<Self, StoreError> {
        config.tools.push(Arc::new(GiveUpTool));
        if !config.models.projection.send_all_tools
            && let Some(search) = ToolSearch::if_worthwhile(&config.tools)
        {
            config.tools.push(Arc::new(search));
        }
        let log = Log::open(store, &info.id).await?;
        let context = Arc::new(SessionContext { info, config });
        let writer = Writer::new(context.clone(), log);
        let past_turns = writer.past_turns();
        let gate = context.gate().clone();
        gate.open(writer, past_turns, context.is_autonomous()).await?;

        let dropped = CancellationToken::new();
        let guard = dropped.clone().drop_guard();
        tokio::spawn(async move {
            dropped.cancelled().await;
            gate.close(Duration::ZERO).await;
        });
        Ok(Self { context, _close_on_drop: Arc::new(guard) })
    }

    /// The stored attempts at opening and running a session, by which a crash loop is noticed.
    pub fn attempts(store: Arc<dyn Store>, id: &str) -> Attempts {
        Attempts::new(store, id)
    }

    pub fn info(&self) -> &SessionInfo {
        &self.context.info
    }

    pub fn gate(&self) -> &Gate {
        self.context.gate()
    }

    pub fn waker(&self) -> Waker {
        self.gate().waker()
    }

    /// Runs one turn, after any that are ahead of it. The task is not stored while it waits, and dropping the future
    /// aborts it.
    pub async fn run(&self, task: Task) -> Result<TurnReport, SubmitError> {
        let abort = task.abort.child_token();
        self.run_prompt(self.prompt_for(task)?, abort).await
    }

    /// Has the history summarised, in a turn of its own.
    pub async fn compact(&self) -> Result<TurnReport, SubmitError> {
        let prompt = QueuedPrompt { prompt: Prompt::Compact, ..self.prompt_for(Task::resume())? };
        self.run_prompt(prompt, CancellationToken::new()).await
    }

    /// A file as the `Read` tool gives it, under the same rules. The error says why it cannot be read.
    pub async fn read_file(&self, path: &str) -> Result<String, String> {
        let tools = &self.context.config.tools;
        let input = serde_json::json!({"file_path": path});
        let tool = tools.find("Read").ok_or("this session cannot read files")?;
        if let Some(Restriction::Deny(reason)) = tools.restriction("Read", &input) {
            return Err(reason);
        }
        let context =
            ToolContext::new(self.context.tracker().tree(), CancellationToken::new()).with_approval();
        tool.call(input, &context).await.map(|output| output.text).map_err(|error| error.to_string())
    }

    async fn run_prompt(
        &self,
        prompt: QueuedPrompt,
        abort: CancellationToken,
    ) -> Result<TurnReport, SubmitError> {
        let _abort_on_drop = abort.clone().drop_guard();
        let submission = self.enqueue(prompt, abort).await?;
        let dispatch = submission.settled().await;
        match (dispatch.report, dispatch.refusal) {
            (Some(report), _) => Ok(report),
            (None, Some(refusal)) => Err(refusal.into()),
            (None, None) => Ok(unstarted_report(&self.info().id, submission.id())),
        }
    }

    /// Stores a person's task and queues it. From then on it gets exactly one outcome in the log, even if the caller
    /// leaves or this process dies.
    pub async fn submit(&self, task: Task) -> Result<Submission, SubmitError> {
        if task.prompt.is_none() {
            return Err(TaskError::EmptyPrompt.into());
        }
        let abort = task.abort.child_token();
        let prompt = self.prompt_for(task)?;
        // Invalid requirements are refused now, while the caller is there. The turn registers them again when it starts.
        self.try_registering(prompt.requirements.clone()).await.map_err(TaskError::from)?;
        self.enqueue(QueuedPrompt { is_stored: true, ..prompt }, abort).await
    }

    async fn try_registering(&self, requirements: Requirements) -> Result<(), ContractError> {
        let context = self.context.clone();
        let permit =
            if requirements.contracts.is_empty() { None } else { Some(REGISTRATIONS.acquire().await) };
        blocking(move || {
            let _permit = permit;
            let registrar = Registrar {
                workspace: &context.info.workspace,
                validators: &context.config.verification.validators,
                existing: &Default::default(),
                started_at: jiff::Timestamp::now(),
            };
            registrar.register(&Source::Task, requirements)
        })
        .await?;
        Ok(())
    }

    /// Why the session's hooks block a prompt that a person schedules for later, if they do.
    pub async fn objection_to(&self, prompt: &str) -> Result<Option<String>, StoreError> {
        let config = &self.context.config;
        config.verification.shell.stop_violating_commands().await;
        hooks::objection_to_schedule(&config.hooks, self.info(), &self.waker(), prompt).await
    }

    /// Checks a task's prompt and limits, and puts it in the form that the gate queues.
    fn prompt_for(&self, task: Task) -> Result<QueuedPrompt, TaskError> {
        let Task { id, prompt, requirements, limits, interjects, .. } = task;
        let prompt = match prompt {
            Some(text) if text.trim().is_empty() => return Err(TaskError::EmptyPrompt),
            Some(text) if text.len() > MAX_PROMPT_BYTES => return Err(TaskError::PromptTooLong),
            Some(text) if self.context.delegation().is_some() => Prompt::Parent(text),
            Some(text) => Prompt::Person(text),
            None => Prompt::Resume,
        };
        requirements.contracts.iter().try_for_each(ensure_storable)?;
        let config = &self.context.config;
        check_limits(limits.or(config.limits), config.models.all())?;
        self.context.secrets().ensure_none_in_checks(&requirements)?;
        let id = id.unwrap_or_else(fresh_id);
        Ok(QueuedPrompt {
            id,
            prompt,
            requirements,
            limits,
            is_aborted: false,
            queued_at: None,
            interjects,
            is_stored: false,
            is_inherited: false,
        })
    }

    async fn enqueue(
        &self,
        prompt: QueuedPrompt,
        abort: CancellationToken,
    ) -> Result<Submission, SubmitError> {
        let submission = self.gate().submit(prompt, abort.clone()).await?;
        // A running turn watches the token itself. This task watches it while the prompt waits.
        let waiting = submission.clone();
        tokio::spawn(async move {
            if abort.run_until_cancelled(waiting.settled()).await.is_none() {
                waiting.abort().await;
            }
        });
        Ok(submission)
    }

    /// Aborts one turn, or with `None` the running turn and all that wait. Returns false if there was none. An
    /// error means that the store did not take the abort, so a prompt could still run after a restart.
    pub async fn abort(&self, turn: Option<&str>) -> Result<bool, StoreError> {
        self.gate().abort(turn).await
    }

    pub async fn activity(&self) -> Activity {
        self.gate().activity().await
    }

    /// Gives a running turn `grace` to end, then aborts it. Stored prompts stay for the next writer. When this
    /// returns, another process can open the session.
    pub async fn close(&self, grace: Duration) {
        self.gate().close(grace).await;
    }

    /// Like `close`, but a turn that outlasts `grace` is left for another node to resume.
    pub async fn hand_over(&self, grace: Duration) {
        self.gate().hand_over(grace).await;
    }

    /// Whether this process has lost the session's lease. The session then closes by itself.
    pub fn is_lost(&self) -> bool {
        self.gate().is_lost()
    }
}

/// Refuses a contract whose options are nested so deeply that a record which holds them could not be read back.
fn ensure_storable(contract: &Contract) -> Result<(), ContractError> {
    if contract.options.values().all(|option| fits_depth(option, MAX_OPTION_DEPTH)) {
        return Ok(());
    }
    let id = if contract.id.is_empty() { &contract.path } else { &contract.id };
    let cause = format!("an option is nested more than {MAX_OPTION_DEPTH} levels deep");
    Err(ContractError::Invalid { id: id.clone(), cause })
}

fn fits_depth(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| fits_depth(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|field| fits_depth(field, levels - 1)),
        _ => true,
    }
}

/// Copies a session's log into a new session.
pub async fn fork(
    store: &dyn Store,
    source: &SessionInfo,
    name: Option<String>,
) -> Result<SessionInfo, StoreError> {
    let entries = read_log(store, &source.id).await?;
    let copy = SessionInfo::new(name, &source.workspace)?;
    store.create(&copy, &entries).await?;
    Ok(copy)
}
