//! The connection to one run of a server. Results are returned as plain JSON, so that a malformed tool or
//! content block does not spoil the others.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::AUTHORIZATION;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest, ErrorData,
    Implementation, ListToolsRequest, PaginatedRequestParams, ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, PeerRequestOptions, RunningService,
};
use rmcp::transport::auth::AuthClient;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::monitor::Monitor;
use super::stdio::EXIT_GRACE;
use super::{Endpoint, http, login, stdio};
use crate::Policy;

/// How long to wait while telling a server that a call is cancelled.
const CANCEL_WAIT: Duration = Duration::from_millis(500);

/// Why there is no result.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// The server answered with an error. The connection can still be used.
    #[error("{0}")]
    Refused(String),
    /// The connection cannot be used any more.
    #[error("{0}")]
    Broken(String),
    #[error("it closed the connection")]
    Closed,
    #[error("it gave no answer within {0:?}")]
    TimedOut(Duration),
    #[error("the call was cancelled")]
    Cancelled,
}

/// How a connection begins.
#[derive(Clone, Copy)]
pub(super) enum Handshake {
    Initialize,
    /// For servers that speak only the revisions without `initialize`.
    Discover,
}

pub(super) struct Connection {
    peer: Peer<RoleClient>,
    service: Mutex<RunningService<RoleClient, ClientConfig>>,
    pub monitor: Arc<Monitor>,
}

impl Connection {
    pub async fn open(
        endpoint: &Endpoint,
        handshake: Handshake,
        policy: &Policy,
        monitor: Arc<Monitor>,
    ) -> Result<Self, Failure> {
        let bowline = Implementation::new("bowline", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(ClientCapabilities::default(), bowline);
        let (version, lifecycle) = match handshake {
            Handshake::Initialize => {
                (ProtocolVersion::LATEST_WITH_INITIALIZE, ClientLifecycleMode::Initialize)
            }
            Handshake::Discover => (
                ProtocolVersion::LATEST,
                ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] },
            ),
        };
        let client = client.with_protocol_version(version);
        let service = match endpoint {
            Endpoint::Stdio { program, folder } => {
                let transport = stdio::spawn(program, folder, policy, monitor.clone()).map_err(|error| {
                    let culprit = if folder.is_dir() { &*program.path } else { folder.as_os_str() };
                    Failure::Broken(format!("it could not start: {}: {error}", culprit.display()))
                })?;
                client.serve_with_lifecycle(transport, lifecycle).await
            }
            Endpoint::Http { url, headers, login, .. } => {
                let http = http::client(url, headers).map_err(|error| Failure::Broken(error.to_string()))?;
                // A token in the settings outranks a sign-in.
                match login.as_ref().filter(|login| login.exists() && !headers.contains_key(AUTHORIZATION)) {
                    Some(login) => {
                        let manager = login::restore(url, login.masking(policy.secrets())).await;
                        let manager = manager.map_err(|error| Failure::Broken(error.to_string()))?;
                        let transport = http::transport(AuthClient::new(http, manager), url, monitor.clone());
                        client.serve_with_lifecycle(transport, lifecycle).await
                    }
                    None => {
                        client
                            .serve_with_lifecycle(http::transport(http, url, monitor.clone()), lifecycle)
                            .await
                    }
                }
            }
        };
        let service = service.map_err(|error| match error {
            ClientInitializeError::ConnectionClosed(_) => Failure::Closed,
            ClientInitializeError::TransportError { error, .. } => http::failure(error),
            ClientInitializeError::JsonRpcError(error) => error.into(),
            error => Failure::Broken(error.to_string()),
        })?;
        Ok(Self { peer: service.peer().clone(), service: Mutex::new(service), monitor })
    }

    pub fn is_closed(&self) -> bool {
        self.peer.is_transport_closed() || self.monitor.stop.is_cancelled()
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
                let cancelled = timeout(CANCEL_WAIT, pending.cancel(Some(failure.to_string()))).await;
                // The error is not logged, because it can quote a URL that holds a key.
                if !matches!(cancelled, Ok(Ok(()))) {
                    tracing::debug!("could not tell an MCP server that a call is cancelled");
                }
                return Err(failure);
            }
        };
        serde_json::to_value(result).map_err(|error| Failure::Refused(error.to_string()))
    }

    /// Closes a process's input and waits for it to exit, or ends an HTTP session.
    pub async fn close(&self) {
        self.monitor.stop.cancel();
        if let Err(error) = self.service.lock().await.close_with_timeout(EXIT_GRACE).await {
            tracing::debug!(%error, "the task of an MCP connection failed");
        }
        self.monitor.gone.cancelled().await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.monitor.stop.cancel();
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
