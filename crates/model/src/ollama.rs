//! Asks an Ollama server what its OpenAI-compatible API does not tell: which models it has, and the context window
//! with which it has loaded one.

use std::collections::HashSet;
use std::time::Duration;

use bowline_wire::Reply;
use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::Method;
use serde::Deserialize;
use tracing::debug;

use crate::{Catalog, Endpoint, Model, Transport, TransportError};

pub(crate) const OLLAMA_PORT: u16 = 11434;
const FINGERPRINT: &str = "fp_ollama";
const MAX_LIST_BYTES: usize = 1 << 20;
/// Most machines run no Ollama, so the search for one must be quick.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(750);
const WINDOW_TIMEOUT: Duration = Duration::from_secs(3);

/// The base URLs whose replies have shown them to be Ollama's. There are at most as many as there are providers.
#[derive(Debug, Default)]
pub(crate) struct KnownServers(Mutex<HashSet<String>>);

impl KnownServers {
    pub fn learn_from(&self, model: &Model, reply: &Reply) {
        if reply.fingerprint.as_deref() == Some(FINGERPRINT) {
            self.0.lock().insert(model.base_url().to_owned());
        }
    }

    pub fn serves(&self, model: &Model) -> bool {
        model.provider() == "ollama"
            || model.endpoint().url().port() == Some(OLLAMA_PORT)
            || self.0.lock().contains(model.base_url())
    }
}

pub(crate) async fn loaded_window(transport: &Transport, model: &Model) -> Option<u32> {
    let loaded = list_models(transport, model.endpoint(), "ps", WINDOW_TIMEOUT)
        .await
        .inspect_err(|error| debug!(%error, "could not ask Ollama for its loaded models"))
        .ok()?;
    let listed = loaded.iter().find(|listed| listed.is_named(model.name()))?;
    listed.context_length.filter(|tokens| *tokens > 0)
}

pub(crate) async fn pick_model(transport: &Transport, catalog: &Catalog) -> Option<Model> {
    // Most machines run no Ollama, so every failure here is an ordinary "none".
    let default = catalog.resolve("ollama").ok()?;
    let installed = list_models(transport, default.endpoint(), "tags", SEARCH_TIMEOUT)
        .await
        .inspect_err(|error| debug!(%error, "found no Ollama server"))
        .ok()?;
    if installed.iter().any(|model| model.is_named(default.name())) {
        return Some(default);
    }
    // Ollama passes requests for a cloud model on, and nobody has chosen to send files there.
    let usable = installed.iter().filter(|model| model.remote_host.is_none()).find(|model| {
        match &model.capabilities {
            Some(capabilities) => capabilities.iter().any(|capability| capability == "tools"),
            None => !model.name.contains("embed"),
        }
    })?;
    catalog.resolve(&format!("ollama/{}", usable.name)).ok()
}

/// Reads `/api/tags`, which lists the installed models, or `/api/ps`, which lists the loaded ones.
async fn list_models(
    transport: &Transport,
    endpoint: &Endpoint,
    route: &str,
    timeout: Duration,
) -> Result<Vec<ListedModel>, ListError> {
    let root = endpoint.url().path().rsplit_once("/v1/").map_or("", |(root, _)| root);
    let mut url = endpoint.url().clone();
    url.set_path(&format!("{root}/api/{route}"));
    let listing = async {
        let sent = transport.send(Method::GET, url, endpoint.headers().clone(), Bytes::new(), timeout);
        sent.await?.body(MAX_LIST_BYTES).await
    };
    let body = tokio::time::timeout(timeout, listing).await.map_err(|_| TransportError::Idle(timeout))??;
    Ok(serde_json::from_slice::<Listing>(&body).map_err(|_| ListError::NotOllama)?.models)
}

#[derive(Debug, thiserror::Error)]
enum ListError {
    #[error(transparent)]
    Transport(#[from] TransportError),
    #[error("the server has no list of models in Ollama's form")]
    NotOllama,
}

#[derive(Deserialize)]
struct Listing {
    models: Vec<ListedModel>,
}

#[derive(Deserialize)]
struct ListedModel {
    name: String,
    /// Not every version of Ollama lists these.
    capabilities: Option<Vec<String>>,
    remote_host: Option<String>,
    /// Only a loaded model has this.
    context_length: Option<u32>,
}

impl ListedModel {
    fn is_named(&self, name: &str) -> bool {
        let untagged = self.name.strip_suffix(":latest").unwrap_or(&self.name);
        self.name.eq_ignore_ascii_case(name) || untagged.eq_ignore_ascii_case(name)
    }
}
