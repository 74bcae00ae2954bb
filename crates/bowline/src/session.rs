//! Opening a session and running tasks in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_agent::store::SessionInfo;
use bowline_agent::subagent::one_at_a_time;
use bowline_agent::{Equipment, Observer, Spending, Waker};
use bowline_tools::{LostJobs, Policy, ScheduleTool, Toolbox};

use crate::extensions::Extensions;
use crate::instructions::Instructions;
use crate::subagents::{Household, ensure_no_child};
use crate::{
    Activity, Approver, Error, Event, InternalPrompt, Runtime, StoreError, Submission, Task, TurnReport,
};

/// Which session to open, and who attends it.
#[derive(Clone)]
#[must_use]
pub struct SessionOptions {
    workspace: PathBuf,
    name: Option<String>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) observer: Option<Observer>,
    /// Opens exactly this session, and creates none.
    pub(crate) stored: Option<SessionInfo>,
    /// In place of the runtime's.
    pub(crate) model: Option<bowline_model::Model>,
    is_autonomous: bool,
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

    /// Has each event reported as it happens. The function must not block.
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
    pub(crate) is_new: bool,
}

impl Session {
    /// Its id, which resumes it.
    pub fn id(&self) -> &str {
        &self.inner.info().id
    }

    /// What was wrong with the project's files, though not enough to stop the session.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What a prompt may call by name, as in `/name arguments`.
    pub fn commands(&self) -> &[crate::SlashCommand] {
        &self.commands
    }

    /// Runs one turn, after any that are ahead of it, and resolves when the whole turn has drained.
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
        self.inner.abort(None).await;
    }

    /// What it is doing now.
    pub async fn activity(&self) -> Activity {
        self.inner.activity().await
    }

    /// Aborts any running turn, stops background work, runs the `SessionEnd` hooks and ends the dynamic
    /// context. The log and stored prompts stay, and the session can be opened again at once.
    pub async fn close(self) {
        self.inner.close(std::time::Duration::ZERO).await;
    }
}

impl Runtime {
    /// Creates or resumes a session.
    pub async fn session(&self, options: SessionOptions) -> Result<Session, Error> {
        let SessionOptions { workspace, name, approver, observer, stored, model, is_autonomous } = options;
        let (parts, settings) = (&self.0, &self.0.settings);
        let workspace = workspace.canonicalize().map_err(|error| Error::file(&workspace, error))?;
        bowline_tools::end_offenders(&workspace).await;
        let extensions = Extensions::find(settings, &workspace)?;
        let policy = Arc::new(settings.policy(&workspace, &extensions)?);
        let instructions = Instructions::load(&settings.home, &workspace, &policy);
        let system = instructions.system_prompt(&workspace, &policy);

        let (info, is_new) = match stored {
            Some(info) => (info, false),
            None => self.find_or_create(name, &workspace).await?,
        };
        ensure_no_child(&info)?;
        let approver = approver.map(one_at_a_time);
        let waker = Waker::new(parts.store.clone(), &info.id, settings.secrets());
        let lost_jobs = LostJobs::find(&waker).await?;
        let toolbox = self.toolbox(&policy, &waker, is_autonomous);
        let mut added = extensions.load(&policy, &toolbox.shell);
        added.warnings.extend(parts.traces.problem());
        let file_hooks = extensions.hooks(&mut added.warnings);
        added.add_skills_and_domains(&extensions.found.plugins, &parts.validators, &policy, &toolbox.shell);
        let mut validators = parts.validators.clone();
        added.validators.into_iter().try_for_each(|validator| validators.register(vec![validator]))?;
        let tools: Vec<_> =
            toolbox.tools.into_iter().chain(parts.tools.iter().cloned()).chain(added.tools).collect();
        let spending = Spending::default();
        let tools =
            [tools, self.consulting_tools(&info.id, &info.id, approver.clone(), &spending)?.into()].concat();
        let equipment = Equipment {
            system: system + &added.system,
            client: settings.client.clone(),
            model: model.unwrap_or_else(|| parts.model.clone()),
            fallbacks: parts.fallbacks.clone(),
            catalog: settings.catalog.clone(),
            hooks: parts.hooks.iter().cloned().chain(added.hooks).collect(),
            tools,
            validators,
            shell: toolbox.shell,
            approver,
            observer,
            witness: parts.traces.witness(&info.id),
            secrets: settings.secrets(),
            projection: settings.config.context.clone(),
            limits: settings.config.limits.into(),
            waker,
            spending,
            delegation: None,
            is_autonomous,
        };
        let household = Household { runtime: self.clone(), head: info.clone(), policy, hooks: file_hooks };
        let equipment = household.complete(equipment, added.kinds);
        ensure_distinct(&equipment.tools)?;

        let inner = bowline_agent::Session::open(&*parts.store, info, equipment).await?;
        lost_jobs.report(inner.waker()).await;
        if is_autonomous {
            parts.scheduler.attend(inner.waker());
        }
        Ok(Session {
            inner,
            warnings: [instructions.warnings, added.warnings].concat(),
            commands: added.commands,
            is_new,
        })
    }

    /// The built-in tools. Only a session that can be woken gets `Schedule`.
    fn toolbox(&self, policy: &Arc<Policy>, waker: &Waker, is_autonomous: bool) -> Toolbox {
        let mut toolbox = bowline_tools::builtin(policy.clone(), Some(waker));
        let schedule = ScheduleTool::new(self.0.schedules(), waker.session(), policy.mode());
        if let Some(tool) = schedule.filter(|_| is_autonomous) {
            toolbox.tools.push(Arc::new(tool));
        }
        toolbox
    }

    async fn find_or_create(
        &self,
        name: Option<String>,
        workspace: &Path,
    ) -> Result<(SessionInfo, bool), Error> {
        let (store, info) = (&self.0.store, SessionInfo::new(name, workspace)?);
        let name = match store.create(&info, &[]).await {
            Ok(()) => return Ok((info, true)),
            Err(StoreError::NameTaken(name)) => name,
            Err(error) => return Err(error.into()),
        };
        let mut found = store.find(&name).await?.ok_or(StoreError::NotFound(name))?;
        // Its history and baselines are about that folder, unless the folder itself has moved.
        if found.workspace != workspace && found.workspace.exists() {
            let (label, folder) = (found.label(), found.workspace.display());
            return Err(Error::Settings(format!(
                "session {label} works in {folder}; resume it there, or choose another name"
            )));
        }
        found.workspace = workspace.to_owned();
        Ok((found, false))
    }
}

fn ensure_distinct(tools: &[Arc<dyn crate::Tool>]) -> Result<(), Error> {
    let mut names = std::collections::HashSet::new();
    let repeated = tools.iter().map(|tool| tool.spec().name).find(|name| !names.insert(name.clone()));
    repeated.map_or(Ok(()), |name| Err(Error::Settings(format!("two tools have the name {name:?}"))))
}
