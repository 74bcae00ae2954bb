//! Limits the memory and the threads that all requests use together.
//!
//! Small requests take no part in any of this, so that a turn can be aborted or approved however busy the server is.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::ApiError;

/// A JSON body up to this size, and with up to this many values, is small.
pub const SMALL_BODY_BYTES: usize = 16 << 10;
const SMALL_BODY_VALUES: usize = 256;
/// What the larger bodies that are being read or handled may hold together.
const MAX_BODY_BYTES: usize = 32 << 20;
const MAX_BODY_VALUES: usize = 150_000;
const SMALL_RESPONSE_BYTES: usize = 64 << 10;
/// What the larger responses that clients have not read yet may hold together.
const MAX_UNREAD_BYTES: usize = 256 << 20;
/// How many requests at once may work on whole files or logs, and how many may read pages of a log.
const MAX_HEAVY_REQUESTS: usize = 4;
const MAX_PAGE_REQUESTS: usize = 16;
/// How long a request waits for room.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// What is free of each limit. Clones share it.
#[derive(Clone)]
pub struct Capacity {
    body_bytes: Arc<Semaphore>,
    body_values: Arc<Semaphore>,
    unread_bytes: Arc<Semaphore>,
    heavy_requests: Arc<Semaphore>,
    page_requests: Arc<Semaphore>,
}

/// A body's part of the limits, which it keeps until this is dropped.
#[derive(Default)]
pub struct BodyShare {
    bytes: Option<OwnedSemaphorePermit>,
    values: Option<OwnedSemaphorePermit>,
}

impl Capacity {
    pub fn new() -> Self {
        let limit = |permits| Arc::new(Semaphore::new(permits));
        Self {
            body_bytes: limit(MAX_BODY_BYTES),
            body_values: limit(MAX_BODY_VALUES),
            unread_bytes: limit(MAX_UNREAD_BYTES),
            heavy_requests: limit(MAX_HEAVY_REQUESTS),
            page_requests: limit(MAX_PAGE_REQUESTS),
        }
    }

    /// Waits for the right to read pages of a log.
    pub async fn page_permit(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        take(&self.page_requests, 1).await
    }
}

impl BodyShare {
    /// Waits for room for a body of this size, unless the share has some already.
    pub async fn take_bytes(&mut self, capacity: &Capacity, bytes: usize) -> Result<(), ApiError> {
        if self.bytes.is_none() {
            self.bytes = Some(take(&capacity.body_bytes, bytes).await?);
        }
        Ok(())
    }

    /// Waits for room to parse this many values.
    pub async fn take_values(&mut self, capacity: &Capacity, values: usize) -> Result<(), ApiError> {
        if values > SMALL_BODY_VALUES {
            self.values = Some(take(&capacity.body_values, values).await?);
        }
        Ok(())
    }
}

/// Middleware for the routes that work on whole files or a whole log.
pub async fn limit_heavy_requests(
    Extension(capacity): Extension<Capacity>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let permit = take(&capacity.heavy_requests, 1).await?;
    // Work on another thread goes on if the client leaves. In a task of its own, it keeps its permit until it ends.
    let work = tokio::spawn(async move {
        let _permit = permit;
        next.run(request).await
    });
    Ok(work.await?)
}

/// Middleware for the routes that read a log a page at a time.
pub async fn limit_page_requests(
    Extension(capacity): Extension<Capacity>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let _permit = capacity.page_permit().await?;
    Ok(next.run(request).await)
}

/// Middleware that counts a large response to a `GET` until it has been sent, and refuses it if too much is unread.
/// Streams hold one piece at a time, and are not counted.
pub async fn limit_unread_responses(
    Extension(capacity): Extension<Capacity>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let is_get = request.method() == Method::GET;
    let response = next.run(request).await;
    let length = response.body().size_hint().exact().unwrap_or_default() as usize;
    if !is_get || length <= SMALL_RESPONSE_BYTES {
        return Ok(response);
    }
    let share = capacity.unread_bytes.try_acquire_many_owned(length.min(MAX_UNREAD_BYTES) as u32);
    let share = share.map_err(|_| overloaded())?;
    let (head, body) = response.into_parts();
    let bytes = to_bytes(body, length).await.map_err(ApiError::internal)?;
    Ok(Response::from_parts(head, Body::from(Bytes::from_owner(CountedBytes { bytes, _share: share }))))
}

struct CountedBytes {
    bytes: Bytes,
    _share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for CountedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

async fn take(limit: &Arc<Semaphore>, permits: usize) -> Result<OwnedSemaphorePermit, ApiError> {
    match tokio::time::timeout(MAX_WAIT, limit.clone().acquire_many_owned(permits as u32)).await {
        Ok(Ok(permit)) => Ok(permit),
        Ok(Err(_)) | Err(_) => Err(overloaded()),
    }
}

fn overloaded() -> ApiError {
    ApiError::new(
        StatusCode::SERVICE_UNAVAILABLE,
        "overloaded",
        "the server is busy with other large requests; try again",
    )
}
