//! A server at a URL, over streamable HTTP.

use std::sync::Arc;

use bowline_model::{TransportError, client_builder, is_loopback};
use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url, redirect};
use rmcp::RoleClient;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport, Transport};

use super::connection::Failure;
use super::monitor::{MAX_MESSAGE_BYTES, Monitor};

const MAX_REDIRECTS: usize = 3;

pub(super) fn client(url: &Url, headers: &HeaderMap) -> Result<reqwest::Client, TransportError> {
    let origin = url.origin();
    // The headers hold secrets, so redirects are followed only within the origin. Only 307 and 308 are
    // followed, because the other statuses turn a POST into a GET.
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
    Ok(if is_loopback(url) { client.no_proxy() } else { client }.build()?)
}

pub(super) fn transport<C: StreamableHttpClient>(
    client: C,
    url: &Url,
    monitor: Arc<Monitor>,
) -> impl Transport<RoleClient> + use<C> {
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .max_sse_event_size(MAX_MESSAGE_BYTES)
        .max_json_response_size(MAX_MESSAGE_BYTES);
    // There is no process to wait for.
    monitor.gone.cancel();
    FloodLimited { inner: StreamableHttpClientTransport::with_client(client, config), monitor }
}

/// Says what went wrong without the URL, which may hold a key.
pub(super) fn failure(error: DynamicTransportError) -> Failure {
    let error = match error.error.downcast::<StreamableHttpError<reqwest::Error>>() {
        Ok(error) => *error,
        // The transport is a pipe. The process's exit status will explain more.
        Err(_) => return Failure::Closed,
    };
    match error {
        StreamableHttpError::Client(error) => Failure::Broken(TransportError::from(error).to_string()),
        StreamableHttpError::HttpStatus(status) => Failure::Refused(status.to_string()),
        StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_) => Failure::Refused(
            "it wants other credentials. Sign in with `bowline mcp login`, or put a token in `headers`"
                .into(),
        ),
        error => Failure::Broken(error.to_string()),
    }
}

/// A transport that ends when the server sends too many messages.
struct FloodLimited<T> {
    inner: T,
    monitor: Arc<Monitor>,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for FloodLimited<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        item: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.inner.send(item)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        let message = self.inner.receive().await?;
        self.monitor.count_message(0).then_some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}
