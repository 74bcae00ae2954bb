//! A server at a URL, over streamable HTTP.

use std::sync::Arc;

use bowline_model::{TransportError, client_builder, is_loopback};
use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url, redirect};
use rmcp::RoleClient;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport, Transport};

use super::connection::Failure;
use super::watch::{MAX_MESSAGE_BYTES, Watch};

const MAX_REDIRECTS: usize = 3;

pub(super) fn transport(
    url: &Url,
    headers: &HeaderMap,
    watch: Arc<Watch>,
) -> Result<impl Transport<RoleClient> + use<>, TransportError> {
    let origin = url.origin();
    // The headers hold secrets, so they go to no other origin. Other statuses would turn a POST into a GET.
    let redirects = redirect::Policy::custom(move |attempt| {
        let keeps_body =
            [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT].contains(&attempt.status());
        if keeps_body && attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    let client = client_builder(url.scheme() == "https").redirect(redirects).default_headers(headers.clone());
    let client = if is_loopback(url) { client.no_proxy() } else { client }.build()?;
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .max_sse_event_size(MAX_MESSAGE_BYTES)
        .max_json_response_size(MAX_MESSAGE_BYTES);
    watch.gone.cancel();
    Ok(Counted { inner: StreamableHttpClientTransport::with_client(client, config), watch })
}

/// Says what went wrong without the URL, which may hold a key.
pub(super) fn failure(error: DynamicTransportError) -> Failure {
    let error = match error.error.downcast::<StreamableHttpError<reqwest::Error>>() {
        Ok(error) => *error,
        // A pipe, whose process will say more.
        Err(_) => return Failure::Closed,
    };
    match error {
        StreamableHttpError::Client(error) => Failure::Broken(TransportError::from(error).to_string()),
        StreamableHttpError::HttpStatus(status) => Failure::Refused(status.to_string()),
        StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_) => Failure::Refused(
            "it wants other credentials. Bowline does not sign in with OAuth; put a token in `headers`"
                .into(),
        ),
        error => Failure::Broken(error.to_string()),
    }
}

/// Ends when the server floods it.
struct Counted<T> {
    inner: T,
    watch: Arc<Watch>,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Counted<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        item: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.inner.send(item)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        self.inner.receive().await.filter(|_| self.watch.admit(0))
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}
