//! One run of a server. Results leave here as JSON, so that an odd tool or block costs only itself.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest, ErrorData,
    Implementation, ListToolsRequest, PaginatedRequestParams, ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, PeerRequestOptions, RunningService,
};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::stdio::GRACE;
use super::watch::Watch;
use super::{Endpoint, http, stdio};
use crate::Policy;

/// How long a server is given to take the news that a call is cancelled.
const CANCEL_WAIT: Duration = Duration::from_millis(500);

/// Why there is no result.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// The connection is still good.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Broken(String),
    #[error("it closed the connection")]
    Closed,
    #[error("it gave no answer within {0:?}")]
    Late(Duration),
    #[error("the call was cancelled")]
    Cancelled,
}

/// How a connection begins.
#[derive(Clone, Copy)]
pub(super) enum Greeting {
    Initialize,
    /// For servers that speak only the revisions without `initialize`.
    Discover,
}

pub(super) struct Connection {
    peer: Peer<RoleClient>,
    service: Mutex<RunningService<RoleClient, ClientConfig>>,
    pub watch: Arc<Watch>,
}

impl Connection {
    pub async fn open(
        endpoint: &Endpoint,
        greeting: Greeting,
        policy: &Policy,
        watch: Arc<Watch>,
    ) -> Result<Self, Failure> {
        let bowline = Implementation::new("bowline", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(ClientCapabilities::default(), bowline);
        let (version, lifecycle) = match greeting {
            Greeting::Initialize => {
                (ProtocolVersion::LATEST_WITH_INITIALIZE, ClientLifecycleMode::Initialize)
            }
            Greeting::Discover => (
                ProtocolVersion::LATEST,
                ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] },
            ),
        };
        let client = client.with_protocol_version(version);
        let service = match endpoint {
            Endpoint::Stdio { program, folder } => {
                let transport = stdio::spawn(program, folder, policy, watch.clone()).map_err(|error| {
                    let culprit = if folder.is_dir() { &*program.path } else { folder.as_os_str() };
                    Failure::Broken(format!("it could not start: {}: {error}", culprit.display()))
                })?;
                client.serve_with_lifecycle(transport, lifecycle).await
            }
            Endpoint::Http { url, headers } => {
                let transport = http::transport(url, headers, watch.clone());
                let transport = transport.map_err(|error| Failure::Broken(error.to_string()))?;
                client.serve_with_lifecycle(transport, lifecycle).await
            }
        };
        let service = service.map_err(|error| match error {
            ClientInitializeError::ConnectionClosed(_) => Failure::Closed,
            ClientInitializeError::TransportError { error, .. } => http::failure(error),
            ClientInitializeError::JsonRpcError(error) => error.into(),
            error => Failure::Broken(error.to_string()),
        })?;
        Ok(Self { peer: service.peer().clone(), service: Mutex::new(service), watch })
    }

    pub fn is_over(&self) -> bool {
        self.peer.is_transport_closed() || self.watch.stop.is_cancelled()
    }

    pub fn instructions(&self) -> Option<String> {
        self.peer.peer_info()?.instructions.clone()
    }

    pub fn declares_tools(&self) -> bool {
        self.peer.peer_info().is_some_and(|info| info.capabilities.tools.is_some())
    }

    pub async fn list_tools(&self, cursor: Option<String>) -> Result<Value, Failure> {
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        self.request(ClientRequest::ListToolsRequest(request), std::future::pending()).await
    }

    /// If `give_up` comes first, the server is told to cancel the call.
    pub async fn call_tool(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        give_up: impl Future<Output = Failure>,
    ) -> Result<Value, Failure> {
        let mut params = CallToolRequestParams::new(name.to_owned());
        params.arguments = Some(arguments);
        self.request(ClientRequest::CallToolRequest(CallToolRequest::new(params)), give_up).await
    }

    async fn request(
        &self,
        request: ClientRequest,
        give_up: impl Future<Output = Failure>,
    ) -> Result<Value, Failure> {
        let mut give_up = std::pin::pin!(give_up);
        let mut pending = tokio::select! {
            sent = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options()) => sent?,
            failure = &mut give_up => return Err(failure),
        };
        let result = tokio::select! {
            answer = &mut pending.rx => answer.map_err(|_| Failure::Closed)??,
            failure = give_up => {
                _ = timeout(CANCEL_WAIT, pending.cancel(Some(failure.to_string()))).await;
                return Err(failure);
            }
        };
        serde_json::to_value(result).map_err(|error| Failure::Refused(error.to_string()))
    }

    /// Closes a process's input or ends an HTTP session, and waits for the process to go.
    pub async fn close(&self) {
        self.watch.stop.cancel();
        _ = self.service.lock().await.close_with_timeout(GRACE).await;
        self.watch.gone.cancelled().await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.watch.stop.cancel();
    }
}

impl From<ErrorData> for Failure {
    fn from(error: ErrorData) -> Self {
        let data = error.data.map(|data| format!(" {data}")).unwrap_or_default();
        Self::Refused(format!("it answered with error {}: {}{data}", error.code.0, error.message))
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => error.into(),
            ServiceError::TransportSend(error) => http::failure(error),
            ServiceError::TransportClosed => Self::Closed,
            error => Self::Refused(error.to_string()),
        }
    }
}
