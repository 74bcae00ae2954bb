//! What a server is started from.

use std::path::PathBuf;
use std::time::Duration;

use bowline_core::TrustCheck;
use reqwest::Url;
use reqwest::header::HeaderMap;

use super::{LoginFile, OAuthClient};
use crate::Program;

/// One server's settings, with their variables expanded. It has no `Debug`, because it holds secrets.
#[derive(Clone)]
pub struct ServerSpec {
    pub name: String,
    /// Who configured it, in a few words.
    pub origin: String,
    pub endpoint: Endpoint,
    /// The time that the server has to start and to list all its tools.
    pub start_timeout: Duration,
    pub call_timeout: Duration,
    /// If set, only these tools are offered. A name may end in `*`.
    pub tools: Option<Vec<String>>,
    /// Values that no log, result or message may hold.
    pub secrets: Vec<String>,
    /// Checks before each start that the person still trusts the server.
    pub trust: Option<TrustCheck>,
}

#[derive(Clone)]
pub enum Endpoint {
    Stdio {
        program: Program,
        folder: PathBuf,
    },
    Http {
        url: Url,
        headers: HeaderMap,
        oauth: OAuthClient,
        /// Where a person's sign-in to this URL is kept, if they make one.
        login: Option<LoginFile>,
    },
}

impl Endpoint {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Stdio { .. } => "stdio",
            Self::Http { .. } => "http",
        }
    }
}
