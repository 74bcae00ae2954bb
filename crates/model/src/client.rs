//! Gets a reply from one model.

use std::time::Duration;

use bowline_wire::{DecodeError, Delta, Fault, MAX_FRAME_BYTES, Reply, ReplyDecoder, Request};
use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{HeaderMap, LOCATION};
use serde::Deserialize;

use crate::retry::retry_after;
use crate::{Catalog, ErrorKind, Model, ModelError, Response, RetryPolicy, Transport, TransportError};

/// The most that is read of Ollama's list of models.
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const OLLAMA_TIMEOUT: Duration = Duration::from_millis(750);

/// What happens while a reply is on its way.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    /// Attempt number `attempt` (from 1) failed, so its text is void. The next starts after `wait`.
    Retrying {
        attempt: u32,
        wait: Duration,
        error: &'a ModelError,
    },
}

type Observer<'a> = &'a mut (dyn FnMut(Progress<'_>) + Send);

/// Calls models. Clones share connections. Dropping a call's future cancels it and hangs up.
#[derive(Clone, Debug, Default)]
pub struct Client {
    pub(crate) transport: Transport,
    pub(crate) policy: RetryPolicy,
}

impl Client {
    pub fn new(policy: RetryPolicy) -> Self {
        Self { transport: Transport::default(), policy }
    }

    /// Gets a whole reply, trying again as the policy allows.
    pub async fn generate(
        &self,
        model: &Model,
        request: &Request<'_>,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Reply, ModelError> {
        let body = Bytes::from(model.encode(request));
        let (mut attempt, mut billed) = (1, None);
        loop {
            let error = match self.attempt(model, request, body.clone(), progress).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error.billed(billed),
            };
            billed = error.usage();
            let Some(wait) = self.policy.wait_after(attempt, &error) else {
                return Err(error.after_attempts(attempt));
            };
            progress(Progress::Retrying { attempt, wait, error: &error });
            tokio::time::sleep(wait).await;
            attempt += 1;
        }
    }

    /// Gets a whole reply with one send.
    pub async fn generate_once(
        &self,
        model: &Model,
        request: &Request<'_>,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Reply, ModelError> {
        self.attempt(model, request, model.encode(request).into(), progress).await
    }

    async fn attempt(
        &self,
        model: &Model,
        request: &Request<'_>,
        body: Bytes,
        progress: Observer<'_>,
    ) -> Result<Reply, ModelError> {
        let (url, headers) = (model.endpoint().url().clone(), model.endpoint().headers().clone());
        let sent = self.transport.send(Method::POST, url, headers, body, self.policy.idle_timeout()).await;
        let response = sent.map_err(|error| ModelError::from_transport(model, &error))?;
        if !response.status().is_success() {
            return Err(refusal(model, response).await);
        }
        let mut decoder = ReplyDecoder::new(model.dialect());
        let reply = read_reply(response, &mut decoder, progress).await.map_err(|error| {
            let error = match error {
                ReadError::Transport(error) => ModelError::from_transport(model, &error),
                ReadError::Decode(error) => ModelError::from_decode(model, &error),
            };
            error.billed(decoder.usage())
        })?;
        Ok(Reply { stop: model.0.target.stop_reason(request, &reply), ..reply })
    }

    /// A model of the Ollama server that the catalog points at, if it answers: the configured default if
    /// that is installed, else the newest one that can call tools.
    pub async fn running_ollama(&self, catalog: &Catalog) -> Option<Model> {
        let default = catalog.resolve("ollama").ok()?;
        let (url, headers) =
            (default.endpoint().url().join("../../api/tags").ok()?, default.endpoint().headers());
        let listing = async {
            let sent = self.transport.send(Method::GET, url, headers.clone(), Bytes::new(), OLLAMA_TIMEOUT);
            sent.await?.body(MAX_DOCUMENT_BYTES).await
        };
        let body = tokio::time::timeout(OLLAMA_TIMEOUT, listing).await.ok()?.ok()?;
        let installed = serde_json::from_slice::<OllamaTags>(&body).ok()?.models;
        let is_default = |name: &str| name.strip_suffix(":latest").unwrap_or(name) == default.name();
        if installed.iter().any(|model| model.name == default.name() || is_default(&model.name)) {
            return Some(default);
        }
        let usable = installed.iter().find(|model| match &model.capabilities {
            Some(capabilities) => capabilities.iter().any(|capability| capability == "tools"),
            None => !model.name.contains("embed"),
        });
        catalog.resolve(&format!("ollama/{}", usable?.name)).ok()
    }
}

#[derive(Deserialize)]
struct OllamaTags {
    models: Vec<OllamaModel>,
}

#[derive(Deserialize)]
struct OllamaModel {
    name: String,
    capabilities: Option<Vec<String>>,
}

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error(transparent)]
    Transport(#[from] TransportError),
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

async fn read_reply(
    mut response: Response,
    decoder: &mut ReplyDecoder,
    progress: Observer<'_>,
) -> Result<Reply, ReadError> {
    let mut show = |delta: Delta<'_>| match delta {
        Delta::Text(text) => progress(Progress::Text(text)),
        Delta::Reasoning(text) => progress(Progress::Reasoning(text)),
    };
    if !response.is_event_stream().await? {
        decoder.whole(&response.body(MAX_FRAME_BYTES).await?, &mut show)?;
    }
    while !decoder.has_ended()
        && let Some(frame) = response.frame().await?
    {
        decoder.frame(&frame, &mut show)?;
    }
    response.release();
    Ok(decoder.finish()?)
}

async fn refusal(model: &Model, mut response: Response) -> ModelError {
    let fault = response.fault().await.1;
    status_error(model, response.status().as_u16(), response.headers(), &fault)
}

pub(crate) fn status_error(model: &Model, status: u16, headers: &HeaderMap, fault: &Fault) -> ModelError {
    let error = if (300..400).contains(&status) {
        let location = headers.get(LOCATION).and_then(|value| value.to_str().ok());
        let place = location.and_then(|url| url.split('?').next()).unwrap_or("another address");
        let detail = format!("it redirects to {place}, and keys follow no redirect; correct the base URL");
        ModelError::new(ErrorKind::Protocol, model, &detail)
    } else {
        ModelError::from_fault(model, fault)
    };
    error.with_status(status, retry_after(headers))
}
