//! What a request's handler can reach: the state of its connection, and the state of the whole proxy.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bowline_model::recovery::StreamMode;
use bowline_projection::Settings;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::last_request::LastRequest;
use crate::memory::BodyMemory;
use crate::route::BaseUrls;
use crate::totals::Totals;
use crate::workers::Worker;

/// What the requests of one client connection share.
pub(crate) struct Connection {
    pub proxy: Arc<ProxyState>,
    /// The client's address, which names the connection in the diagnostic log.
    pub peer: SocketAddr,
    pub worker: Arc<Worker>,
    pub last_request: LastRequest,
}

/// What all connections share.
pub(crate) struct ProxyState {
    pub base_urls: BaseUrls,
    pub settings: Arc<Settings>,
    pub stream: StreamMode,
    pub heartbeat: Duration,
    pub body_memory: BodyMemory,
    /// Limits how many bodies are decompressed at once.
    pub decoder_permits: Arc<Semaphore>,
    /// Limits the memory that connections use to keep their last requests. A permit is a byte.
    pub kept_bytes: Arc<Semaphore>,
    pub totals: Mutex<Totals>,
}
