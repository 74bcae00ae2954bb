//! One client's connection. Its messages are handled in the order in which they arrive.

use std::collections::HashMap;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    CancelNotification, CloseSessionRequest, Error, ErrorCode, InitializeRequest, LoadSessionRequest,
    McpServer, NewSessionRequest, PromptRequest, RequestId, SessionId,
};
use axum::body::Bytes;
use bowline_core::store::SessionInfo;
use futures_util::future::join_all;
use futures_util::{Stream, StreamExt};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, error, warn};

use super::attachment::Attachment;
use super::commands::Command;
use super::follower::Follower;
use super::rpc::{self, Incoming, hub_error, invalid_params};
use super::{MAX_UNSENT, Outbox, Transport, listing, mcp_servers, prompt};
use crate::hub::{Client, Hub, NewSession};
use crate::json_size::work_on;

const MAX_SESSIONS: usize = 256;
/// How many prompts may await a response, over all of a client's sessions.
const MAX_PROMPTS: usize = 64;
/// How long a client gets to read its last messages.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// A message, or why it could not be read.
pub type Frame = Result<Bytes, String>;

/// Serves a client until it leaves, `write` fails, or `stop` is cancelled.
pub async fn serve<Written: Future>(
    hub: Hub,
    client: Client,
    transport: Transport,
    frames: impl Stream<Item = Frame>,
    write: impl FnOnce(mpsc::Receiver<String>) -> Written,
    stop: CancellationToken,
) {
    let (outbox, unsent) = mpsc::channel(MAX_UNSENT);
    let has_left = CancellationToken::new();
    let mut connection = Connection {
        hub,
        client,
        transport,
        outbox: Outbox(outbox),
        supports_notices: None,
        sessions: HashMap::new(),
        prompts: Arc::new(Semaphore::new(MAX_PROMPTS)),
    };
    let reading = async {
        stop.run_until_cancelled(connection.read(frames)).await;
        connection.finish().await;
        has_left.cancel();
    };
    let writing = async {
        tokio::select! {
            _ = write(unsent) => {}
            () = async { has_left.cancelled().await; sleep(FLUSH_TIMEOUT).await } => {}
        }
    };
    tokio::join!(reading, writing);
}

struct Connection {
    hub: Hub,
    client: Client,
    transport: Transport,
    outbox: Outbox,
    /// Whether the client can show notices. `None` until it has sent `initialize`.
    supports_notices: Option<bool>,
    /// The loaded sessions by id, each with the task that sends its events.
    sessions: HashMap<String, (Arc<Attachment>, AbortOnDropHandle<()>)>,
    /// Each unanswered prompt holds one permit.
    prompts: Arc<Semaphore>,
}

impl Connection {
    async fn read(&mut self, frames: impl Stream<Item = Frame>) {
        let outbox = self.outbox.clone();
        let clients = self.hub.clients.clone();
        let client = self.client.clone();
        let mut frames = pin!(frames.take_until(outbox.0.closed()).take_until(clients.revoked(&client)));
        while let Some(frame) = frames.next().await {
            let incoming = match frame {
                Ok(bytes) => work_on(bytes.len(), move || Incoming::parse(&bytes)).await,
                Err(cause) => {
                    Err(rpc::failure(&RequestId::Null, &rpc::error(ErrorCode::InvalidRequest, cause)))
                }
            };
            match incoming {
                Ok(Incoming::Request { id, method, params }) => {
                    if let Err(error) = self.request(&id, &method, params).await {
                        outbox.send(rpc::failure(&id, &error)).await;
                    }
                }
                Ok(Incoming::Notification { method, params }) => {
                    if method == "session/cancel"
                        && let Ok(CancelNotification { session_id, .. }) = rpc::params(params)
                        && let Ok(attachment) = self.attached(&session_id)
                    {
                        attachment.cancel().await;
                    }
                }
                Ok(Incoming::Response { id, result }) => {
                    if let Some((attachment, _)) =
                        self.sessions.values().find(|(attachment, _)| attachment.has_asked(&id))
                    {
                        attachment.answer(&id, result).await;
                    }
                }
                Err(response) => outbox.send(response).await,
            }
        }
    }

    /// Ends the connection. On standard streams that also shuts the hub down. During a shutdown, the followers first
    /// get to send their last events.
    async fn finish(self) {
        if self.transport == Transport::Stdio {
            join_all(self.sessions.values().map(|(attachment, _)| attachment.cancel())).await;
            self.hub.sessions.shutdown(Duration::ZERO).await;
        }
        if self.hub.sessions.closing().is_cancelled() {
            let followers = self.sessions.into_values().map(|(_, follower)| follower);
            if timeout(FLUSH_TIMEOUT, join_all(followers)).await.is_err() {
                debug!("a client did not read its last events");
            }
        }
    }

    /// Handles a request. The caller sends an error as the response. On success the response has been sent, except
    /// for a prompt, which is answered when its turn ends.
    async fn request(&mut self, id: &RequestId, method: &str, params: Value) -> Result<(), Error> {
        let result = match method {
            "initialize" => self.initialize(&rpc::params(params)?),
            _ if self.supports_notices.is_none() => {
                return Err(rpc::error(ErrorCode::InvalidRequest, "send initialize first"));
            }
            "session/new" => return self.create(id, rpc::params(params)?).await,
            "session/load" => return self.load(id, rpc::params(params)?).await,
            "session/prompt" => return self.prompt(id, rpc::params(params)?).await,
            "session/list" => json!(listing::page(&self.hub, &self.client, rpc::params(params)?).await?),
            "session/close" => self.close(rpc::params(params)?).await?,
            _ => return Err(rpc::error(ErrorCode::MethodNotFound, format!("there is no method {method:?}"))),
        };
        self.outbox.send(rpc::success(id, result)).await;
        Ok(())
    }

    fn initialize(&mut self, request: &InitializeRequest) -> Value {
        let session = request.client_capabilities.session.as_ref();
        self.supports_notices = Some(session.is_some_and(|session| session.notices.is_some()));
        json!({
            "protocolVersion": ProtocolVersion::V1,
            "agentInfo": {"name": "bowline", "title": "Bowline", "version": env!("CARGO_PKG_VERSION")},
            "authMethods": [],
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": {"embeddedContext": true, "image": false, "audio": false},
                "mcpCapabilities": {"http": self.transport == Transport::Stdio, "sse": false},
                "sessionCapabilities": {"list": {}, "close": {}},
            },
        })
    }

    async fn create(&mut self, id: &RequestId, request: NewSessionRequest) -> Result<(), Error> {
        self.check_cwd(&request.cwd)?;
        self.hub.sessions.ensure_running().map_err(hub_error)?;
        let new = NewSession { workspace: Some(request.cwd), ..NewSession::default() };
        let info = self.hub.directory.create(&self.client, new).await.map_err(hub_error)?;
        let attached = self.attach(id, &info, json!({"sessionId": info.id}), &request.mcp_servers).await;
        // The client never learns the id of a session that cannot be opened, so nobody could use it.
        if attached.is_err()
            && let Err(error) = self.hub.router.delete(&info).await
        {
            warn!(session = %info.id, error = error.log_text(), "could not delete a session that did not open");
        }
        attached
    }

    async fn load(&mut self, id: &RequestId, request: LoadSessionRequest) -> Result<(), Error> {
        self.check_cwd(&request.cwd)?;
        let info = self.hub.directory.find(&self.client, &request.session_id.0).await.map_err(hub_error)?;
        if *info.id != *request.session_id.0 {
            return Err(invalid_params(format!("sessionId is a name; that session's id is {}", info.id)));
        }
        if !listing::works_in(&info, &request.cwd) {
            return Err(invalid_params(format!("cwd: this session works in {}", info.workspace.display())));
        }
        self.attach(id, &info, json!({}), &request.mcp_servers).await
    }

    fn check_cwd(&self, cwd: &Path) -> Result<(), Error> {
        if !cwd.is_absolute() {
            return Err(invalid_params("cwd must be an absolute path"));
        }
        // A server checks the folder against its root later, and must not reveal which folders exist outside it.
        if self.transport == Transport::Stdio && !cwd.is_dir() {
            return Err(invalid_params(format!("cwd: there is no folder {}", cwd.display())));
        }
        Ok(())
    }

    /// Opens a session, replays its log, responds, and follows it from there.
    async fn attach(
        &mut self,
        id: &RequestId,
        info: &SessionInfo,
        result: Value,
        servers: &[McpServer],
    ) -> Result<(), Error> {
        let attachment = match self.sessions.remove(&info.id) {
            Some((attachment, follower)) => {
                stop_follower(follower).await;
                attachment
            }
            None if self.sessions.len() >= MAX_SESSIONS => {
                let cause =
                    format!("this connection has {MAX_SESSIONS} sessions, which is the limit; close one");
                return Err(rpc::error(ErrorCode::InvalidRequest, cause));
            }
            None => {
                self.set_mcp_servers(&info.id, servers);
                let opened = Attachment::open(&self.hub, info, self.outbox.clone()).await;
                opened.inspect_err(|_| self.set_mcp_servers(&info.id, &[]))?
            }
        };
        let mut follower = Follower::new(attachment.clone(), self.supports_notices == Some(true));
        let subscription = match follower.replay().await {
            Ok(subscription) => subscription,
            Err(error) => {
                attachment.fail_prompts(&error.message).await;
                return Err(error);
            }
        };
        self.outbox.send(rpc::success(id, result)).await;
        follower.send_startup_info(self.transport != Transport::Stdio && !servers.is_empty()).await;
        let follower = AbortOnDropHandle::new(tokio::spawn(follower.follow(subscription)));
        self.sessions.insert(info.id.clone(), (attachment, follower));
        Ok(())
    }

    /// Sets the MCP servers that the session starts when it opens. They are commands that run outside the sandbox, so
    /// only the client on standard input, which has the person's authority, may name any.
    fn set_mcp_servers(&self, session: &str, servers: &[McpServer]) {
        if self.transport == Transport::Stdio {
            self.hub.backend.set_editor_servers(session, mcp_servers::entries(servers));
        }
    }

    fn attached(&self, session: &SessionId) -> Result<&Arc<Attachment>, Error> {
        let live = self.sessions.get(&*session.0).filter(|(_, follower)| !follower.is_finished());
        live.map(|(attachment, _)| attachment).ok_or_else(|| not_loaded(session))
    }

    async fn prompt(&self, id: &RequestId, request: PromptRequest) -> Result<(), Error> {
        let attachment = self.attached(&request.session_id)?;
        if let Some(command) = Command::of(&request) {
            let (text, result) = command.run(attachment).await?;
            let chunk =
                json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}});
            self.outbox
                .send(rpc::notification(
                    "session/update",
                    json!({"sessionId": attachment.id(), "update": chunk}),
                ))
                .await;
            self.outbox
                .send(rpc::success(id, json!({"stopReason": "end_turn", "_meta": {"bowline": result}})))
                .await;
            return Ok(());
        }
        let task = prompt::task_of(&request)?;
        let permit = self.prompts.clone().try_acquire_owned().map_err(|_| {
            rpc::error(
                ErrorCode::InvalidRequest,
                format!("{MAX_PROMPTS} prompts are unanswered, which is the limit"),
            )
        })?;
        attachment.submit(id.clone(), task, permit).await
    }

    async fn close(
        &mut self,
        CloseSessionRequest { session_id, .. }: CloseSessionRequest,
    ) -> Result<Value, Error> {
        let (attachment, follower) =
            self.sessions.remove(&*session_id.0).ok_or_else(|| not_loaded(&session_id))?;
        attachment.cancel().await;
        stop_follower(follower).await;
        attachment.fail_prompts("the session was closed").await;
        // The attachment keeps the session open, so it must go first.
        drop(attachment);
        self.set_mcp_servers(&session_id.0, &[]);
        match self.transport {
            Transport::Stdio => self.hub.sessions.close(&session_id.0).await,
            Transport::WebSocket => self.hub.sessions.close_if_idle(&session_id.0).await,
        }
        Ok(json!({}))
    }
}

async fn stop_follower(follower: AbortOnDropHandle<()>) {
    follower.abort();
    if let Err(error) = follower.await
        && error.is_panic()
    {
        error!(%error, "the task that follows a session panicked");
    }
}

fn not_loaded(session: &SessionId) -> Error {
    let cause = format!("sessionId: {:?} is not loaded on this connection", session.0);
    rpc::error(ErrorCode::ResourceNotFound, cause)
}
