//! The client, which gets a reply from one model.

use std::sync::Arc;

use bowline_projection::{Mode, Settings};
use bowline_wire::{Reply, Request};

use crate::recovery::{Prepared, Projected, Report, StreamMode};
use crate::{Catalog, Model, ModelError, Pacer, Progress, RetryPolicy, Transport, ollama};

/// Calls models. Clones share connections. Dropping a call's future cancels it and closes its connection.
#[derive(Clone, Debug, Default)]
pub struct Client {
    transport: Transport,
    policy: RetryPolicy,
    ollama_servers: Arc<ollama::KnownServers>,
    pacer: Option<Arc<dyn Pacer>>,
}

impl Client {
    pub fn new(policy: RetryPolicy) -> Self {
        Self { policy, ..Self::default() }
    }

    /// A client that does not wait out a busy provider, for a caller that has something better to do.
    #[must_use]
    pub fn impatient(&self) -> Self {
        Self { policy: RetryPolicy { busy_wait_ms: 0, ..self.policy }, ..self.clone() }
    }

    #[must_use]
    pub fn paced_by(&self, pacer: Arc<dyn Pacer>) -> Self {
        Self { pacer: Some(pacer), ..self.clone() }
    }

    /// The model as this client's pacer wants it called.
    pub fn adjusted(&self, model: Model) -> Model {
        match &self.pacer {
            Some(pacer) => pacer.adjust(model),
            None => model,
        }
    }

    /// How long this client's pacer has held its requests back.
    pub fn time_held(&self) -> std::time::Duration {
        self.pacer.as_ref().map(|pacer| pacer.time_held()).unwrap_or_default()
    }

    /// Gets a reply to the projection of a request, answering the model's recalls on the way.
    ///
    /// All usage is added to `report`, even if the call fails or is cancelled. The error carries none.
    pub async fn generate_projected(
        &self,
        prepared: &Prepared<'_>,
        stream: StreamMode,
        report: &mut Report,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Projected, ModelError> {
        // The loop's future is large. On the heap it does not add to the stack of every caller above it.
        let pacer = self.pacer.as_deref();
        let sending = Box::pin(prepared.send(&self.transport, self.policy, pacer, stream, report, progress));
        let projected = sending
            .await
            .inspect_err(|error| pacer.into_iter().for_each(|pacer| pacer.note_failure(error)))?;
        self.ollama_servers.learn_from(prepared.model, &projected.reply);
        Ok(projected)
    }

    /// Gets a reply without projecting the request, retrying as the policy allows.
    pub async fn generate(
        &self,
        model: &Model,
        request: &Request<'_>,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Reply, ModelError> {
        let prepared = model.prepare(request, Settings { mode: Mode::Off, ..Settings::default() }).await;
        let mut report = Report::default();
        match self.generate_projected(&prepared, StreamMode::Eager, &mut report, progress).await {
            Ok(projected) => Ok(projected.reply),
            Err(error) if report.usages.is_empty() => Err(error),
            Err(error) => Err(error.with_usage(report.usage())),
        }
    }

    /// The same as [`Client::generate`], but never retries.
    pub async fn generate_once(
        &self,
        model: &Model,
        request: &Request<'_>,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Reply, ModelError> {
        let once =
            Self { policy: RetryPolicy { attempts: 1, busy_wait_ms: 0, ..self.policy }, ..self.clone() };
        once.generate(model, request, progress).await
    }

    /// Whether the server of `model` is known to be Ollama.
    pub fn is_ollama(&self, model: &Model) -> bool {
        self.ollama_servers.serves(model)
    }

    /// The context window with which an Ollama server has loaded `model`. Ollama cuts a longer request without an
    /// error. Returns `None` if the model is not loaded, or if its server is not known to be Ollama.
    pub async fn ollama_window(&self, model: &Model) -> Option<u32> {
        if !self.is_ollama(model) {
            return None;
        }
        ollama::loaded_window(&self.transport, model).await
    }

    /// Picks a model of the Ollama server that the catalog points at: the configured default if that is
    /// installed, else the newest one that can call tools. Returns `None` if no server answers in time.
    pub async fn running_ollama(&self, catalog: &Catalog) -> Option<Model> {
        ollama::pick_model(&self.transport, catalog).await
    }
}
