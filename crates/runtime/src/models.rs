//! Chooses the runtime's model.

use bowline_model::{Catalog, Client, Model};
use bowline_wire::Dialect;

use crate::Error;
use crate::home::Home;

/// The environment variable that holds the key for `--base-url`.
pub const ENDPOINT_KEY_VARIABLE: &str = "BOWLINE_API_KEY";

/// The API that an endpoint speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// OpenAI's Chat Completions, which most other servers speak too.
    #[default]
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
}

/// A model at an address that no configured provider covers.
#[derive(Clone)]
pub struct Endpoint {
    base_url: String,
    api: Api,
    model: String,
    key: Option<String>,
}

impl Endpoint {
    /// Describes an endpoint. The address may end in `/v1` or not. No key is sent unless one is set.
    pub fn new(base_url: impl Into<String>, api: Api, model: impl Into<String>) -> Self {
        Self { base_url: base_url.into(), api, model: model.into(), key: None }
    }

    /// Sets the key.
    #[must_use]
    pub fn with_key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    pub(crate) fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }
}

/// A model that was asked for by a flag, by the builder or in `config.toml`.
#[derive(Clone)]
pub enum ModelChoice {
    /// A name in the catalog.
    Named(String),
    /// A model at an address of its own.
    Endpoint(Endpoint),
    /// No model will be asked, because another program does the work.
    Unused,
}

/// Resolves the choice. Without one, it takes the first provider that has a key, or else a running Ollama.
pub async fn choose(
    choice: Option<&ModelChoice>,
    catalog: &Catalog,
    client: &Client,
    home: &Home,
) -> Result<Model, Error> {
    match choice {
        Some(ModelChoice::Named(name)) => catalog.resolve(name).map_err(Error::settings),
        Some(ModelChoice::Endpoint(Endpoint { base_url, api, model, key })) => {
            let dialect = match api {
                Api::Chat => Dialect::Chat,
                Api::Responses => Dialect::Responses,
                Api::Messages => Dialect::Messages,
            };
            catalog.endpoint(base_url, dialect, model, key.clone()).map_err(Error::settings)
        }
        // A session always has a model. The name of this one's host is reserved, and never resolves.
        Some(ModelChoice::Unused) => {
            catalog.endpoint("http://unused.invalid", Dialect::Chat, "unused", None).map_err(Error::settings)
        }
        None => match catalog.first_with_key() {
            Some(model) => model.map_err(Error::settings),
            None => client.running_ollama(catalog).await.ok_or_else(|| no_model(catalog, home)),
        },
    }
}

fn no_model(catalog: &Catalog, home: &Home) -> Error {
    Error::Settings(format!(
        "no model is set. Choose one in any of these ways:\n  \
         - set a provider's key: {keys}\n  \
         - pass --model provider/name\n  \
         - pass --base-url URL --api chat|responses|messages --model NAME, with any key in {ENDPOINT_KEY_VARIABLE}\n  \
         - write model = \"provider/name\" in {config}\n  \
         - start Ollama, with a model pulled\n\
         To see Bowline work without a model, run `bowline demo`.",
        keys =
            Vec::from_iter(catalog.key_variables().into_iter().filter(|name| name != ENDPOINT_KEY_VARIABLE))
                .join(", "),
        config = home.config_file().display(),
    ))
}
