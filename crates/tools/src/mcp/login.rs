//! Signs a person in to a server with OAuth. rmcp does the protocol; this receives the browser's redirect.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::Url;
use rmcp::transport::auth::{AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::LoginFile;

/// How long the person has to sign in.
const SIGN_IN_TIME: Duration = Duration::from_secs(600);
/// These three limit the requests to the address that the browser returns to.
const REQUEST_TIME: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: u64 = 64 << 10;
const MAX_OPEN_REQUESTS: usize = 16;

/// A server's `oauth` settings. Without them Bowline registers itself, and listens on any free port.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuthClient {
    client_id: Option<String>,
    callback_port: u16,
    /// Separated by spaces.
    scopes: String,
}

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error("{0}")]
    Protocol(String),
    #[error("cannot listen for the browser: {0}")]
    Listen(#[from] io::Error),
    #[error("the sign-in was refused: {0}")]
    Denied(String),
    #[error("its sign-in page is not a web address")]
    NotWeb,
    #[error("nobody signed in within {} minutes", SIGN_IN_TIME.as_secs() / 60)]
    TimedOut,
}

impl LoginError {
    /// The URL is left out, because it may hold a key.
    fn protocol(error: &AuthError, url: &Url) -> Self {
        Self::Protocol(error.to_string().replace(url.as_str(), "its URL"))
    }
}

/// A sign-in that waits for the person.
pub struct Login {
    server: Url,
    page: Url,
    session: AuthorizationSession,
    listener: TcpListener,
}

impl Login {
    /// Finds the server's authorization server, and registers with it if no client is configured.
    pub async fn begin(url: &Url, client: &OAuthClient, file: LoginFile) -> Result<Self, LoginError> {
        let failed = |error| LoginError::protocol(&error, url);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, client.callback_port)).await?;
        // Clients that were registered for Claude Code have this form of address.
        let redirect = format!("http://localhost:{}/callback", listener.local_addr()?.port());
        let mut manager = manager(url, file).await.map_err(failed)?;
        manager.set_metadata(manager.resolve_metadata().await.map_err(failed)?.metadata);
        let mut request = AuthorizationRequest::new(redirect)
            .with_client_name("Bowline")
            .with_scopes(client.scopes.split_whitespace());
        if let Some(id) = &client.client_id {
            request = request.with_preregistered_client(id);
        }
        let session =
            AuthorizationSession::new(manager, request).await.map_err(|(_, error)| failed(error))?;
        let page = Url::parse(session.get_authorization_url()).ok();
        let page =
            page.filter(|page| ["http", "https"].contains(&page.scheme())).ok_or(LoginError::NotWeb)?;
        Ok(Self { server: url.clone(), page, session, listener })
    }

    /// The page that the person must open.
    pub fn page(&self) -> &str {
        self.page.as_str()
    }

    /// Waits for the browser to come back, or for `pasted` to give the address that it was sent to. Then it
    /// stores the tokens.
    pub async fn finish(self, pasted: impl Future<Output = Url>) -> Result<(), LoginError> {
        let returned = async {
            tokio::select! {
                address = self.wait_for_browser() => address,
                address = pasted => Ok(address),
            }
        };
        let address = timeout(SIGN_IN_TIME, returned).await.map_err(|_| LoginError::TimedOut)??;
        if let Some(code) = parameter(&address, "error") {
            return Err(LoginError::Denied(parameter(&address, "error_description").unwrap_or(code)));
        }
        let exchanged = self.session.handle_callback_url(address.as_str()).await;
        exchanged.map(drop).map_err(|error| LoginError::protocol(&error, &self.server))
    }

    /// Browsers open spare connections and ask for icons, so requests are served until the right one comes.
    async fn wait_for_browser(&self) -> io::Result<Url> {
        let mut requests = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if requests.len() < MAX_OPEN_REQUESTS => {
                    requests.push(timeout(REQUEST_TIME, self.answer(accepted?.0)));
                }
                Some(answered) = requests.next() => match answered {
                    Ok(Ok(Some(address))) => return Ok(address),
                    Ok(Err(error)) => tracing::debug!(%error, "could not answer a request during a sign-in"),
                    Ok(Ok(None)) | Err(_) => {}
                },
            }
        }
    }

    /// Returns the request's address if it belongs to this sign-in.
    async fn answer(&self, mut stream: TcpStream) -> io::Result<Option<Url>> {
        let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
        let request_line = lines.next_line().await?.unwrap_or_default();
        while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
        let target = request_line.split(' ').nth(1).unwrap_or_default();
        let address = Url::parse(&format!("http://localhost{target}")).ok();
        let address = address.filter(|address| parameter(address, "state") == parameter(&self.page, "state"));
        let (status, text) = match address {
            Some(_) => ("200 OK", "You can close this page and go back to the terminal."),
            None => ("404 Not Found", "Not found."),
        };
        let response =
            format!("HTTP/1.1 {status}\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n{text}\n");
        stream.write_all(response.as_bytes()).await?;
        Ok(address)
    }
}

/// Takes up a stored sign-in. The result refreshes its token when that is due.
pub(super) async fn restore(url: &Url, file: LoginFile) -> Result<AuthorizationManager, LoginError> {
    let failed = |error| LoginError::protocol(&error, url);
    let mut manager = manager(url, file).await.map_err(failed)?;
    manager.initialize_from_store().await.map_err(failed)?;
    Ok(manager)
}

async fn manager(url: &Url, file: LoginFile) -> Result<AuthorizationManager, AuthError> {
    // rmcp builds its own HTTP client.
    bowline_model::install_crypto_provider();
    // A company's sign-in service often has a private address.
    let mut manager = AuthorizationManager::new_allowing_private_addresses(url.clone()).await?;
    manager.set_credential_store(file);
    Ok(manager)
}

fn parameter(address: &Url, name: &str) -> Option<String> {
    address.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
