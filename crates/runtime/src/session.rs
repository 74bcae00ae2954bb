//! Opening a session and running tasks in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_core::Observer;
use bowline_core::log::OpenTurn;
use bowline_core::store::{SessionInfo, read_log};
use bowline_tools::LostJobs;
use bowline_tools::mcp::Servers;

use crate::session_setup::SessionSetup;
use crate::{
    Activity, Approver, Error, Event, InternalPrompt, Runtime, StoreError, Submission, Task, TurnReport,
};

/// Which session to open, who approves its calls and who receives its events.
#[derive(Clone)]
#[must_use]
pub struct SessionOptions {
    pub(crate) workspace: PathBuf,
    pub(crate) name: Option<String>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) observer: Option<Observer>,
    /// If this is set, exactly this session is opened and none is created.
    pub(crate) stored: Option<SessionInfo>,
    /// The model to use in place of the runtime's.
    pub(crate) model: Option<bowline_model::Model>,
    /// Whether a schedule or a finished job may start a turn.
    pub(crate) is_autonomous: bool,
    pub(crate) is_isolated: bool,
    /// Set for an item of a batch: the copy that it works in, and the client that keeps it to the batch's budget.
    pub(crate) batch_item: Option<(bowline_workspace::Scratch, bowline_model::Client)>,
    /// Tools that only this session has.
    pub(crate) tools: Vec<Arc<dyn bowline_core::Tool>>,
    /// The program that does the work in place of the model.
    pub(crate) outside_agent: Option<Arc<dyn bowline_agent::OutsideAgent>>,
}

impl SessionOptions {
    /// A new session without a name, working in this folder.
    pub fn new(workspace: impl Into<PathBuf>) -> Self {
        Self {
            workspace: workspace.into(),
            name: None,
            approver: None,
            observer: None,
            stored: None,
            model: None,
            is_autonomous: true,
            is_isolated: false,
            batch_item: None,
            outside_agent: None,
            tools: Vec::new(),
        }
    }

    /// Resumes the session with this name or id, or else gives the new one this name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets who is asked about calls that need approval. Without one they are denied.
    pub fn approver(mut self, approver: impl Approver + 'static) -> Self {
        self.approver = Some(Arc::new(approver));
        self
    }

    /// Lets nothing but [`Session::run`] start a turn, as in `bowline run`. Each turn then waits for its
    /// background work and answers the wake-ups itself, so that nothing follows its verdict.
    pub fn without_wake_ups(mut self) -> Self {
        self.is_autonomous = false;
        self
    }

    /// Makes each turn work on a private copy of the workspace. Its changes reach the workspace only if it completes and
    /// nothing there conflicts. Otherwise [`Runtime::apply`] brings them over. This implies [`Self::without_wake_ups`].
    pub fn isolate(mut self) -> Self {
        self.is_isolated = true;
        self.without_wake_ups()
    }

    /// Calls the function with each event as it happens. The function must not block.
    pub fn on_event(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.observer = Some(Arc::new(observer));
        self
    }
}

/// A conversation with a model. This process is its one writer until the last clone is dropped.
#[derive(Clone)]
pub struct Session {
    pub(crate) inner: bowline_agent::Session,
    warnings: Vec<String>,
    commands: Vec<crate::SlashCommand>,
    servers: Arc<Servers>,
    pub(crate) is_new: bool,
}

impl Session {
    /// The session's id, which [`SessionOptions::name`] accepts to resume it.
    pub fn id(&self) -> &str {
        &self.inner.info().id
    }

    /// What was wrong with the project's files, though not enough to stop the session.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The slash commands that a prompt may call, as in `/name arguments`.
    pub fn commands(&self) -> &[crate::SlashCommand] {
        &self.commands
    }

    /// Runs one turn, after any that are ahead of it, and resolves when its outcome is stored and reported.
    /// Dropping the future aborts the turn.
    pub async fn run(&self, task: Task) -> Result<TurnReport, Error> {
        Ok(self.inner.run(task).await?)
    }

    /// Stores a person's prompt and queues it. Its turn runs whether or not anyone waits for it, if need
    /// be when the session is next opened.
    pub async fn submit(&self, task: Task) -> Result<Submission, Error> {
        Ok(self.inner.submit(task).await?)
    }

    /// Stores an internal prompt, and queues it behind every person's.
    pub async fn wake(&self, prompt: InternalPrompt) -> Result<Submission, Error> {
        Ok(self.inner.waker().wake(prompt).await?)
    }

    /// Aborts the running turn and all that wait.
    pub async fn abort(&self) {
        if let Err(error) = self.inner.abort(None).await {
            tracing::warn!(%error, "an aborted prompt is still stored, and may run after a restart");
        }
    }

    /// What the session is doing now.
    pub async fn activity(&self) -> Activity {
        self.inner.activity().await
    }

    /// Aborts any running turn, stops background work, runs the `SessionEnd` hooks and ends the dynamic
    /// context and the MCP servers. The log and stored prompts stay, and the session can be opened again at once.
    pub async fn close(self) {
        self.inner.close(std::time::Duration::ZERO).await;
        self.servers.close().await;
    }
}

impl Runtime {
    /// Creates or resumes a session. If it fails, no session has been created.
    pub async fn session(&self, options: SessionOptions) -> Result<Session, Error> {
        match self.open(&options).await {
            // Another process created a session of this name in the meantime, so resume that one.
            Err(Error::Store(StoreError::NameTaken(_))) => self.open(&options).await,
            opened => opened,
        }
    }

    async fn open(&self, options: &SessionOptions) -> Result<Session, Error> {
        let store = &self.services.store;
        let folder = &options.workspace;
        let workspace = folder.canonicalize().map_err(|error| Error::file(folder, error))?;
        let (mut info, is_new) = match &options.stored {
            Some(info) => (info.clone(), false),
            None => self.find_or_draft(options.name.as_deref(), &workspace).await?,
        };
        if options.batch_item.is_none() {
            ensure_not_subagent(&info)?;
        }
        let has_moved = options.stored.is_none() && info.workspace != workspace;
        if has_moved {
            info.workspace.clone_from(&workspace);
        }
        let resumed =
            (!is_new && !options.is_autonomous && self.settings.was_cut_off_in_copy(&**store, &info).await?)
                .then(|| options.clone().isolate());
        let options = resumed.as_ref().unwrap_or(options);
        let SessionSetup { config, servers, commands, warnings } =
            self.set_up_session(&info, &workspace, options).await?;
        if is_new {
            store.create(&info, &[]).await?;
        }
        let lost_jobs = LostJobs::find(&config.gate.waker()).await?;
        let inner = bowline_agent::Session::open(&**store, info, config).await?;
        if has_moved {
            store.move_workspace(&inner.info().id, &workspace).await?;
        }
        lost_jobs.report(&inner.waker()).await;
        if options.is_autonomous {
            self.services.scheduler.watch_session(inner.gate());
        }
        tracing::debug!(session = %inner.info().id, is_new, "opened the session");
        Ok(Session { inner, warnings, commands, servers: Arc::new(servers), is_new })
    }

    /// Finds the session of this name or id, or else describes a new one without storing it. The flag is true
    /// for a new one.
    async fn find_or_draft(
        &self,
        name: Option<&str>,
        workspace: &Path,
    ) -> Result<(SessionInfo, bool), Error> {
        let draft = SessionInfo::new(name.map(str::to_owned), workspace)?;
        let found = match &draft.name {
            Some(name) => self.services.store.find(name).await?,
            None => None,
        };
        let Some(found) = found else { return Ok((draft, true)) };
        // A session's history and baselines describe its own folder, so it resumes elsewhere only if that
        // folder has gone.
        if found.workspace != workspace && found.workspace.exists() {
            let label = found.label();
            let folder = found.workspace.display();
            return Err(Error::Settings(format!(
                "session {label} works in {folder}; resume it there, or choose another name"
            )));
        }
        Ok((found, false))
    }
}

impl crate::settings::Settings {
    /// Whether a crash interrupted the session's last turn while it worked on a private copy. It must go on there.
    pub async fn was_cut_off_in_copy(
        &self,
        store: &dyn bowline_core::store::Store,
        info: &SessionInfo,
    ) -> Result<bool, Error> {
        let has_copy = self.snapshots(&info.workspace).copy_folder(&info.id).is_dir();
        Ok(has_copy && OpenTurn::of(&read_log(store, &info.id).await?).is_some())
    }
}

/// A subagent's limits and tools came from one of its parent's turns, so it cannot be resumed by itself.
fn ensure_not_subagent(session: &SessionInfo) -> Result<(), Error> {
    let Some(parent) = session.parent() else { return Ok(()) };
    Err(Error::Settings(format!(
        "session {} is a subagent of {parent}; resume that, or work on a copy (`bowline sessions fork`)",
        session.label()
    )))
}
