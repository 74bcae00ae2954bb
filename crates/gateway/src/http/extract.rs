//! The extractors that read a request. Unlike axum's own, they turn whatever is wrong with it into
//! an [`ApiError`] that names the field.

use std::time::Duration;

use axum::body::{BodyDataStream, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use bowline_core::store::SessionInfo;
use futures_util::StreamExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::ApiError;
use super::capacity::{BodyShare, Capacity, SMALL_BODY_BYTES};
use crate::hub::{Client, Hub};
use crate::json_size::{count_values, work_on};

/// Enough for the longest prompt and its contracts.
const MAX_JSON_BYTES: u64 = 5 << 20;
/// The longest that a client may take over a JSON body, which keeps other large ones waiting.
const JSON_TIME: Duration = Duration::from_secs(120);
/// The longest that a client may pause while it sends a body.
const BODY_PAUSE: Duration = Duration::from_secs(30);
/// How long the rest of a refused body is read. Many clients read no response until they have sent the whole body.
const DISCARD_TIME: Duration = Duration::from_secs(5);

/// The client's session that the path's `{id}` names.
pub struct PathSession(pub SessionInfo);

/// The path's parameters.
pub struct Params<T>(pub T);

/// The query string's parameters.
pub struct Query<T>(pub T);

/// A JSON object, whatever the `Content-Type` says. An empty body counts as `{}`. A handler keeps the share
/// for as long as it holds the body's data.
pub struct JsonBody<T>(pub T, pub BodyShare);

impl FromRequestParts<Hub> for Client {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &Hub) -> Result<Self, ApiError> {
        parts
            .extensions
            .get()
            .cloned()
            .ok_or_else(|| ApiError::internal("this route did not ask for a token"))
    }
}

impl FromRequestParts<Hub> for PathSession {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, hub: &Hub) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Named {
            id: String,
        }
        let Params(Named { id }) = Params::from_request_parts(parts, hub).await?;
        Ok(Self(hub.directory.find(&Client::from_request_parts(parts, hub).await?, &id).await?))
    }
}

impl<T: DeserializeOwned + Send> FromRequestParts<Hub> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, hub: &Hub) -> Result<Self, ApiError> {
        let params = Path::from_request_parts(parts, hub).await;
        params.map(|Path(params)| Self(params)).map_err(|error| ApiError::invalid("path", error.body_text()))
    }
}

impl<T: DeserializeOwned> FromRequestParts<Hub> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &Hub) -> Result<Self, ApiError> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        parse(serde_urlencoded::Deserializer::new(pairs), "query").map(Self)
    }
}

impl<T: DeserializeOwned + Send + 'static> FromRequest<Hub> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &Hub) -> Result<Self, ApiError> {
        let capacity = request.extensions().get::<Capacity>().cloned();
        let capacity =
            capacity.ok_or_else(|| ApiError::internal("this route has no limits on its bodies"))?;
        let (bytes, mut share) = read_whole(BoundedBody::new(request, MAX_JSON_BYTES), &capacity).await?;
        let measured = bytes.clone();
        let values = work_on(bytes.len(), move || count_values(&measured)).await;
        share.take_values(&capacity, values.map_err(|error| ApiError::too_large("body", error))?).await?;
        work_on(bytes.len(), move || Ok(Self(parse_object(&bytes)?, share))).await
    }
}

/// Reads a body into memory. One that turns out not to be small waits for room before more of it is read.
async fn read_whole(mut body: BoundedBody, capacity: &Capacity) -> Result<(Bytes, BodyShare), ApiError> {
    let largest = if body.declared > 0 { body.declared } else { body.limit } as usize;
    let mut share = BodyShare::default();
    let mut bytes = Vec::new();
    let mut deadline = Instant::now() + JSON_TIME;
    while let Some(chunk) = timeout_at(deadline, body.next()).await.map_err(|_| too_slow())?? {
        if bytes.len() + chunk.len() > SMALL_BODY_BYTES {
            let asked = Instant::now();
            share.take_bytes(capacity, largest).await?;
            deadline += asked.elapsed();
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes.into(), share))
}

fn too_slow() -> ApiError {
    ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body did not arrive in time").at("body")
}

fn parse_object<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
    let text = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii() {
        [] => b"{}",
        text @ [b'{', ..] => text,
        _ => return Err(ApiError::invalid("body", "the body must be a JSON object")),
    };
    let mut json = serde_json::Deserializer::from_slice(text);
    let value = parse(&mut json, "body")?;
    json.end().map_err(|error| ApiError::invalid("body", error))?;
    Ok(value)
}

/// Deserialises a value. The error names the field at fault, or `whole` if no single field is.
fn parse<'de, T: Deserialize<'de>>(
    source: impl serde::Deserializer<'de>,
    whole: &str,
) -> Result<T, ApiError> {
    serde_path_to_error::deserialize(source).map_err(|error| {
        let place = error.path().to_string();
        let cause = error.inner().to_string();
        // For these two errors the path ends at the enclosing object, and only the message names the field.
        let named =
            ["missing field `", "duplicate field `"].iter().find_map(|start| cause.strip_prefix(start));
        let parts = [Some(place.trim_matches(['.', '?'])), named.and_then(|rest| rest.split('`').next())];
        let field = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".");
        let field = if field.is_empty() { whole } else { &field };
        ApiError::invalid(field, format!("{field}: {cause}"))
    })
}

/// A body that is refused once it is too long or too slow.
pub struct BoundedBody {
    chunks: BodyDataStream,
    limit: u64,
    /// The `Content-Length`, or 0 if there is none.
    declared: u64,
    pub received: u64,
    /// Whether the client sent `Expect: 100-continue`, and sends no body until the first read tells it to.
    awaits_continue: bool,
}

impl BoundedBody {
    pub fn new(request: Request, limit: u64) -> Self {
        let declared = request.headers().get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok());
        let declared = declared.and_then(|length| length.parse().ok()).unwrap_or_default();
        let awaits_continue = request.headers().contains_key(header::EXPECT);
        Self { chunks: request.into_body().into_data_stream(), limit, declared, received: 0, awaits_continue }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        if self.declared.max(self.received) > self.limit {
            self.discard().await;
            return Err(ApiError::too_large("body", format!("the body is longer than {} bytes", self.limit)));
        }
        self.awaits_continue = false;
        let chunk = tokio::time::timeout(BODY_PAUSE, self.chunks.next()).await.map_err(|_| too_slow())?;
        let chunk = chunk.transpose().map_err(|error| ApiError::invalid("body", error))?;
        self.received += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        Ok(chunk)
    }

    /// Reads and drops the rest of the body, for at most [`DISCARD_TIME`].
    pub async fn discard(&mut self) {
        if !self.awaits_continue {
            let rest = async { while let Some(Ok(_)) = self.chunks.next().await {} };
            if tokio::time::timeout(DISCARD_TIME, rest).await.is_err() {
                tracing::debug!("stopped reading a refused body");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::http::new_turn::NewTurn;

    #[test]
    fn an_error_names_the_field_at_fault() {
        for (body, field) in [
            (json!({"prompt": "Go", "origin": "runtime"}), "origin"),
            (json!({"prompt": "Go", "limits": {"maxSteps": 0}}), "limits.maxSteps"),
            (json!({"prompt": "Go", "contracts": [{}]}), "contracts[0].path"),
            (json!(7), "body"),
        ] {
            let error = parse::<NewTurn>(body, "body").err().unwrap();
            assert_eq!(json!(error)["error"]["field"], field);
        }
    }
}
