//! The calls that a batch makes to a gateway. Each can be repeated, so a node that fails is replaced by the next.

use std::path::Path;
use std::time::{Duration, Instant};

use bowline_model::Transport;
use bowline_runtime::TurnReport;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde_json::{Value, json};
use url::Url;

use crate::serve::TOKEN_VARIABLE;

/// How long no node may answer before the batch stops.
const MAX_OUTAGE: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// After this long without an answer a request is sent again, as one that waits for a long turn is.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum GatewayError {
    #[error("--server needs the server's token in {TOKEN_VARIABLE}")]
    NoToken,
    #[error("the server cannot be used: {0}")]
    Unavailable(String),
    #[error("the server answered {status}: {message}")]
    Refused { status: StatusCode, message: String },
}

pub struct Gateway {
    nodes: Vec<Url>,
    headers: HeaderMap,
    transport: Transport,
}

pub fn parse_address(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("give an address such as http://127.0.0.1:7420")
}

/// One session on the gateway.
pub struct RemoteSession<'a> {
    pub gateway: &'a Gateway,
    pub name: &'a str,
    /// Which node is asked first.
    pub node: usize,
}

impl Gateway {
    pub fn new(nodes: Vec<Url>) -> Result<Self, GatewayError> {
        let token = std::env::var(TOKEN_VARIABLE)
            .ok()
            .filter(|token| !token.trim().is_empty())
            .ok_or(GatewayError::NoToken)?;
        let mut bearer =
            HeaderValue::from_str(&format!("Bearer {}", token.trim())).map_err(|_| GatewayError::NoToken)?;
        bearer.set_sensitive(true);
        // A session has one turn, so one key serves for all.
        let key = (http::HeaderName::from_static("idempotency-key"), HeaderValue::from_static("item"));
        let headers = HeaderMap::from_iter([
            (AUTHORIZATION, bearer),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            key,
        ]);
        Ok(Self { nodes, headers, transport: Transport::default() })
    }

    /// The name of the operator's task that has this digest, if there is one. It tries each node once.
    pub async fn task_with(&self, digest: &str) -> Result<Option<String>, GatewayError> {
        let list = parse(&self.call(0, Duration::ZERO, Method::GET, &["tasks"], Vec::new()).await?)?;
        let task = list["tasks"].as_array().into_iter().flatten().find(|task| task["digest"] == digest);
        Ok(task.and_then(|task| task["name"].as_str()).map(str::to_owned))
    }

    async fn call(
        &self,
        first: usize,
        patience: Duration,
        method: Method,
        path: &[&str],
        body: Vec<u8>,
    ) -> Result<Vec<u8>, GatewayError> {
        let mut failing_since = None;
        let mut tries = 0;
        loop {
            let mut url = self.nodes[(first + tries) % self.nodes.len()].clone();
            if let Ok(mut segments) = url.path_segments_mut() {
                segments.pop_if_empty().push("v1").extend(path);
            }
            let exchange = async {
                let mut response = self
                    .transport
                    .send(method.clone(), url, self.headers.clone(), body.clone(), ANSWER_TIMEOUT)
                    .await?;
                Ok::<_, bowline_model::TransportError>((
                    response.status(),
                    response.body(MAX_RESPONSE_BYTES).await?,
                ))
            };
            let cause = match exchange.await {
                Ok((status, bytes)) if status.is_success() => return Ok(bytes),
                Ok((status, bytes)) => {
                    let message = parse(&bytes)
                        .ok()
                        .and_then(|body| Some(body["error"]["message"].as_str()?.to_owned()));
                    let refusal = GatewayError::Refused { status, message: message.unwrap_or_default() };
                    if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS {
                        return Err(refusal);
                    }
                    refusal.to_string()
                }
                // The turn is not over, or the node hangs. The caller finds out which.
                Err(bowline_model::TransportError::Idle(_)) if path.last() == Some(&"turns") => {
                    return Ok(b"{}".to_vec());
                }
                Err(error) => error.to_string(),
            };
            tries += 1;
            if tries % self.nodes.len() == 0 {
                if failing_since.get_or_insert_with(Instant::now).elapsed() >= patience {
                    return Err(GatewayError::Unavailable(cause));
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }
}

fn parse(bytes: &[u8]) -> Result<Value, GatewayError> {
    serde_json::from_slice(bytes).map_err(not_a_gateway)
}

fn not_a_gateway(error: serde_json::Error) -> GatewayError {
    GatewayError::Unavailable(format!("its answer is not a Bowline gateway's ({error})"))
}

impl RemoteSession<'_> {
    async fn call(
        &self,
        method: Method,
        route: &str,
        file: Option<&Path>,
        body: Vec<u8>,
    ) -> Result<Vec<u8>, GatewayError> {
        let file = file.unwrap_or(Path::new("")).to_string_lossy();
        let path: Vec<&str> =
            ["sessions", self.name, route].into_iter().chain(file.split_terminator('/')).collect();
        self.gateway.call(self.node, MAX_OUTAGE, method, &path, body).await
    }

    /// Makes the session, with a folder of its own.
    pub async fn create(&self, model: Option<&str>, isolate: bool) -> Result<(), GatewayError> {
        let body = json!({"name": self.name, "workspace": format!("batch/{}", self.name), "model": model, "isolate": isolate});
        match self
            .gateway
            .call(self.node, MAX_OUTAGE, Method::POST, &["sessions"], body.to_string().into_bytes())
            .await
        {
            // An earlier try made it, and its answer was lost.
            Ok(_) | Err(GatewayError::Refused { status: StatusCode::CONFLICT, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub async fn upload(&self, path: &Path, content: Vec<u8>) -> Result<(), GatewayError> {
        self.call(Method::PUT, "uploads", Some(path), content).await.map(drop)
    }

    pub async fn download(&self, path: &Path) -> Result<Vec<u8>, GatewayError> {
        self.call(Method::GET, "artifacts", Some(path), Vec::new()).await
    }

    /// Submits the session's turn, unless that has been done, and waits for its end.
    pub async fn finish_turn(&self, turn: &Value) -> Result<TurnReport, GatewayError> {
        let mut node = self.node;
        loop {
            let (path, body) = (["sessions", self.name, "turns"], turn.to_string().into_bytes());
            let answer = parse(&self.gateway.call(node, MAX_OUTAGE, Method::POST, &path, body).await?)?;
            if answer["state"] == "finished" {
                return serde_json::from_value(answer).map_err(not_a_gateway);
            }
            // Any node can wait for the turn. This request is answered at once, so it fails if all of them hang.
            node += 1;
            self.gateway.call(node, MAX_OUTAGE, Method::GET, &path[..2], Vec::new()).await?;
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    pub async fn abort(&self) -> Result<(), GatewayError> {
        self.gateway
            .call(self.node, Duration::ZERO, Method::POST, &["sessions", self.name, "abort"], b"{}".to_vec())
            .await
            .map(drop)
    }
}
