//! One server, for the life of a session. Its trust is checked before each start, its calls have time limits,
//! and it is started again if it has ended.

use std::sync::Arc;

use bowline_core::{CancellationToken, Secrets, text};
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::connection::{Connection, Failure, Handshake};
use super::monitor::Monitor;
use super::stdio::EXIT_GRACE;
use super::{Endpoint, ServerSpec};
use crate::Policy;

/// These three limit one server's list of tools.
const MAX_PAGES: usize = 100;
const MAX_LISTED_TOOLS: usize = 1000;
const MAX_LISTED_BYTES: usize = 16 << 20;
/// How much is shown of a server's error, and as much again of what it printed.
const MAX_SHOWN_BYTES: usize = 2 << 10;

pub(super) struct Server {
    pub spec: ServerSpec,
    pub policy: Arc<Policy>,
    secrets: Secrets,
    current: Mutex<Option<Arc<Connection>>>,
}

pub(super) struct Listing {
    pub tools: Vec<Value>,
    pub instructions: Option<String>,
}

struct StartError {
    cause: String,
    is_handshake_refused: bool,
}

impl Server {
    pub fn new(spec: ServerSpec, policy: Arc<Policy>) -> Self {
        let secrets = Secrets::new([&spec.secrets[..], &policy.options.secret_values].concat());
        Self { spec, policy, secrets, current: Mutex::default() }
    }

    /// Starts the server, and asks for its tools and instructions.
    pub async fn start_and_list(&self) -> Result<Listing, String> {
        let deadline = Instant::now() + self.spec.start_timeout;
        let (connection, _) = self.connection().await?;
        let listed = timeout_at(deadline, list_tools(&connection)).await;
        let tools = match listed.unwrap_or(Err(Failure::TimedOut(self.spec.start_timeout))) {
            Ok(tools) => tools,
            Err(Failure::Refused(_)) if !connection.declares_tools() => Vec::new(),
            Err(failure) => return Err(self.explain(failure, &connection.monitor).await),
        };
        Ok(Listing { tools, instructions: connection.instructions().map(|words| self.redacted(words)) })
    }

    /// Returns the result, and whether the server had to be started again for it. A call is never sent twice.
    pub async fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        cancel: &CancellationToken,
    ) -> Result<(Value, bool), String> {
        let connected = cancel.run_until_cancelled(self.connection()).await;
        let (connection, is_fresh) = connected.ok_or_else(|| Failure::Cancelled.to_string())??;
        let give_up = async {
            let limit = self.spec.call_timeout;
            cancel
                .run_until_cancelled(sleep(limit))
                .await
                .map_or(Failure::Cancelled, |()| Failure::TimedOut(limit))
        };
        match connection.call_tool(tool, arguments, give_up).await {
            Ok(result) => Ok((result, is_fresh)),
            Err(failure @ (Failure::Refused(_) | Failure::Cancelled)) => {
                Err(self.safe_message(&failure.to_string()))
            }
            Err(failure) => {
                if !matches!(failure, Failure::TimedOut(_)) {
                    connection.monitor.stop.cancel();
                }
                let cause = self.explain(failure, &connection.monitor).await;
                Err(format!("{cause}\nThe call may have run in part."))
            }
        }
    }

    pub async fn close(&self) {
        if let Some(connection) = self.current.lock().await.take() {
            connection.close().await;
        }
    }

    /// Returns the connection, and whether the server had to be started to get it.
    async fn connection(&self) -> Result<(Arc<Connection>, bool), String> {
        let mut current = self.current.lock().await;
        if let Some(connection) = current.as_ref().filter(|connection| !connection.is_closed()) {
            return Ok((connection.clone(), false));
        }
        if let Some(ended) = current.take() {
            tracing::info!(server = self.spec.name, "restarting an MCP server that has ended");
            ended.close().await;
        }
        let connection = match self.start(Handshake::Initialize).await {
            // If the other handshake fails too, the first failure is the more useful one to report.
            Err(first) if first.is_handshake_refused => {
                self.start(Handshake::Discover).await.map_err(|_| first.cause)?
            }
            started => started.map_err(|error| error.cause)?,
        };
        Ok((current.insert(Arc::new(connection)).clone(), true))
    }

    async fn start(&self, handshake: Handshake) -> Result<Connection, StartError> {
        crate::stop_violating_commands(self.policy.workspace()).await;
        if let Some(check) = self.spec.trust.clone() {
            let checked = tokio::task::spawn_blocking(move || check()).await;
            checked
                .unwrap_or_else(|error| Err(error.to_string()))
                .map_err(|cause| StartError { cause, is_handshake_refused: false })?;
        }
        let monitor = Arc::new(Monitor::default());
        let limit = self.spec.start_timeout;
        let stop_unless_open = monitor.stop.clone().drop_guard();
        let opening = Connection::open(&self.spec.endpoint, handshake, &self.policy, monitor.clone());
        match timeout(limit, opening).await.unwrap_or(Err(Failure::TimedOut(limit))) {
            Ok(connection) => {
                stop_unless_open.disarm();
                Ok(connection)
            }
            Err(failure) => {
                let is_handshake_refused = matches!(failure, Failure::Refused(_));
                Err(StartError { cause: self.explain(failure, &monitor).await, is_handshake_refused })
            }
        }
    }

    /// Describes a failure, with the end of what the server printed.
    async fn explain(&self, failure: Failure, monitor: &Monitor) -> String {
        let mut cause = failure.to_string();
        if matches!(failure, Failure::Closed) {
            // A process's pipes close a moment before its exit status is known. If none arrives, `cause`
            // stays as it is.
            _ = timeout(2 * EXIT_GRACE, monitor.gone.cancelled()).await;
            cause = monitor.cause_of_end().unwrap_or(cause);
        }
        let cause = self.safe_message(&cause);
        let output = self.redacted(monitor.output());
        match text::tail(output.trim(), MAX_SHOWN_BYTES) {
            output if output.is_empty() => cause,
            output => format!("{cause}. It last printed:\n{output}"),
        }
    }

    /// An error's text without secrets, cut to length.
    fn safe_message(&self, cause: &str) -> String {
        let cause = match &self.spec.endpoint {
            // Some services put a key in the path.
            Endpoint::Http { url, .. } => cause.replace(url.as_str(), "its URL"),
            Endpoint::Stdio { .. } => cause.to_owned(),
        };
        text::head(&self.redacted(cause), MAX_SHOWN_BYTES).into_owned()
    }

    pub fn redacted(&self, mut text: String) -> String {
        self.secrets.redact(&mut text);
        // These have the tokens of a sign-in, which change during a session.
        self.policy.secrets().redact(&mut text);
        text
    }
}

async fn list_tools(connection: &Connection) -> Result<Vec<Value>, Failure> {
    let mut tools = Vec::new();
    let mut cursor = None;
    let mut bytes = 0;
    for _ in 0..MAX_PAGES {
        let mut page = connection.list_tools(cursor).await?;
        bytes += page.to_string().len();
        let Some(Value::Array(listed)) = page.get_mut("tools") else {
            return Err(Failure::Broken("its answer to tools/list holds no list of tools".into()));
        };
        tools.append(listed);
        if tools.len() > MAX_LISTED_TOOLS || bytes > MAX_LISTED_BYTES {
            break;
        }
        cursor = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()).map(str::to_owned);
        if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(Failure::Broken(format!(
        "its list of tools goes past {MAX_LISTED_TOOLS} tools, {MAX_PAGES} pages or {MAX_LISTED_BYTES} bytes"
    )))
}
