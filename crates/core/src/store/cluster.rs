//! How the servers that share a store coordinate their sessions.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::StoreError;

/// The servers, or *nodes*, that share a store and act as one.
///
/// Every store has a cluster. PostgreSQL's has any number of nodes. SQLite's has one: a broadcast reaches nobody,
/// and every other process that uses the store is [`Holder::Standalone`].
#[async_trait]
pub trait Cluster: Send + Sync {
    /// Whether there can be other nodes. If so, a session that this process gives up is resumed by one of them.
    fn has_peers(&self) -> bool;

    /// How long a writer that has died or stalled keeps its sessions.
    fn lease_time(&self) -> Duration;

    /// When this process gives its lease up unless it has been renewed, or `None` if it holds no lease.
    fn lease_deadline(&self) -> Option<Instant> {
        None
    }

    /// Makes this process a node, and returns the messages that are broadcast from now on. Call it once, before
    /// any session is locked.
    async fn join(&self) -> Result<mpsc::Receiver<String>, StoreError>;

    /// Sends JSON to the other nodes. This node may receive it too. Messages arrive in order, but can be lost.
    async fn broadcast(&self, message: &str) -> Result<(), StoreError>;

    /// The kind of process that is this session's writer.
    async fn holder(&self, id: &str) -> Result<Holder, StoreError>;

    /// The ids of the sessions that a node should take over: they have stored prompts or jobs, and no writer.
    async fn orphans(&self) -> Result<Vec<String>, StoreError>;
}

/// The kind of process that is a session's writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Nobody,
    /// A process that receives broadcasts, so commands for the session can be forwarded to it.
    Node,
    /// A process that receives no broadcasts, such as `bowline run`.
    Standalone,
}
