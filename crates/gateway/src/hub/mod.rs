//! The sessions that one process serves, whatever the transport.
//!
//! A request passes through the parts of the [`Hub`] in this order:
//!
//! 1. [`Clients`] says who is calling, and so which sessions the request may see.
//! 2. [`SessionDirectory`] finds the session in the store.
//! 3. [`CommandRouter`] takes whatever only the session's writer can do, and runs it here or forwards it through
//!    [`Peers`] to the node that is the writer.
//! 4. [`OpenSessions`] opens the session if it has no writer, and closes it again when it is idle.
//!
//! Events flow back through the session's [`feed`] to each [`Subscription`]. In the background, [`recovery`] opens
//! the sessions that have work but no writer, and [`peer_listener`] handles what other nodes send.
//!
//! The code is the same for every store. On SQLite the cluster has one node, so nothing is ever forwarded.

mod approvals;
mod clients;
mod command;
mod directory;
mod feed;
mod inbox;
mod open_sessions;
mod outage;
mod peer_listener;
mod peers;
mod recovery;
mod router;
mod slot;
mod standings;
mod subscription;
mod update;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bowline_agent::standing::Standing;
use bowline_core::store::{SessionInfo, Store, StoreError};
use bowline_runtime::Runtime;
use bowline_runtime::internal::TaskFile;

pub(crate) use self::clients::{Client, Clients};
pub(crate) use self::command::{Accepted, LiveStatus};
pub(crate) use self::directory::{NewSession, SessionDirectory};
use self::open_sessions::OpenSessions;
use self::peer_listener::PeerListener;
use self::peers::Peers;
use self::recovery::Recovery;
pub(crate) use self::router::{CommandRouter, KeepOpen};
pub(crate) use self::subscription::Subscription;
pub(crate) use self::update::{AnswerOutcome, ApprovalEnd, HubEvent, PendingApproval, Update};
use crate::backend::Backend;
use crate::http::task_scripts::TaskScripts;
use crate::metrics::Metrics;

/// The parts that every front end uses. Clones share everything.
#[derive(Clone)]
pub struct Hub {
    pub(crate) backend: Backend,
    pub(crate) clients: Arc<Clients>,
    pub(crate) directory: Arc<SessionDirectory>,
    pub(crate) router: Arc<CommandRouter>,
    pub(crate) sessions: Arc<OpenSessions>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) tasks: NamedTasks,
    pub(crate) task_scripts: Arc<TaskScripts>,
}

/// The tasks that the operator has named, which callers may run.
pub type NamedTasks = Arc<BTreeMap<String, TaskFile>>;

#[derive(Clone)]
pub struct HubOptions {
    /// Only sessions that work in or below this folder are served. The path must contain no symlink.
    pub root: PathBuf,
    /// The most sessions that may be open at once.
    pub max_open: usize,
    /// How long a session stays open with nothing to do and no subscriber.
    pub idle_time: Duration,
    /// How long an approval waits for its answer.
    pub approval_time: Duration,
    pub tasks: NamedTasks,
    pub task_scripts: Arc<TaskScripts>,
}

impl HubOptions {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into(),
            max_open: 2048,
            idle_time: Duration::from_secs(5 * 60),
            approval_time: Duration::from_secs(10 * 60),
            tasks: NamedTasks::default(),
            task_scripts: Arc::default(),
        }
    }
}

impl Hub {
    /// Starts a server's hub, which is a node of the store's cluster. It resumes stored prompts, reports lost jobs,
    /// fires schedules, and takes over the sessions of nodes that die.
    pub async fn join_cluster(runtime: Runtime, options: HubOptions) -> Result<Self, StoreError> {
        let backend = Backend(runtime);
        let store = backend.store().clone();
        let batches = store.cluster().join().await?;
        let hub = Self::new(backend, options, Peers::new(store.cluster().has_peers()));

        let peers = hub.peers.clone();
        let listener = PeerListener::new(hub.sessions.clone(), peers.clone(), hub.metrics.clone());
        tokio::spawn(hub.sessions.closed().clone().run_until_cancelled_owned(async move {
            tokio::join!(peers.keep_sending(store.cluster()), listener.run(batches))
        }));
        Recovery::new(hub.store().clone(), hub.directory.clone(), hub.sessions.clone(), hub.metrics.clone())
            .start()
            .await;
        Ok(hub)
    }

    /// Starts a hub that is not a node, for an editor that runs its own process. It opens only the sessions that
    /// it is asked for, and refuses those that any other process is the writer of.
    pub fn standalone(runtime: Runtime, options: HubOptions) -> Self {
        Self::new(Backend(runtime), options, Peers::new(false))
    }

    fn new(backend: Backend, options: HubOptions, peers: Peers) -> Self {
        let tasks = options.tasks.clone();
        let task_scripts = options.task_scripts.clone();
        let peers = Arc::new(peers);
        let metrics = Arc::new(Metrics::default());
        let clients = Arc::new(Clients::new(backend.store().clone(), options.root.clone()));
        let directory = Arc::new(SessionDirectory::new(backend.clone(), clients.clone()));
        let sessions =
            OpenSessions::start(backend.clone(), directory.clone(), peers.clone(), metrics.clone(), options);
        let router = Arc::new(CommandRouter::new(
            backend.store().clone(),
            clients.clone(),
            sessions.clone(),
            peers.clone(),
        ));
        Self { backend, clients, directory, router, sessions, peers, metrics, tasks, task_scripts }
    }

    pub(crate) async fn standing(&self, info: &SessionInfo) -> Result<Standing, StoreError> {
        standings::standing_of(self.store(), &self.directory, info).await
    }

    pub(crate) fn store(&self) -> &Arc<dyn Store> {
        self.backend.store()
    }
}
