//! Lets the owner of many sessions hold their requests to one budget and one pace.

use std::fmt::Debug;
use std::pin::Pin;
use std::time::Duration;

use bowline_wire::{Item, Request, Usage};

use crate::{Model, ModelError};

/// Is asked before every send of a [`Client`](crate::Client), retries and hidden rounds included.
pub trait Pacer: Debug + Send + Sync {
    /// The model as it is to be called.
    fn adjust(&self, model: Model) -> Model;

    /// Waits until a send that can cost `most_usd` may go. To refuse it, the pacer cancels the caller and never returns.
    fn admit(&self, most_usd: Option<f64>) -> Pin<Box<dyn Future<Output = Box<dyn Admission>> + Send + '_>>;

    /// How long to wait before a failed request is sent again, or `None` to give up. `planned` is what the retry policy
    /// says, and `waited` is how long this request has waited so far.
    fn wait_after(&self, error: &ModelError, planned: Option<Duration>, waited: Duration)
    -> Option<Duration>;

    /// How long it has held requests back so far. That does not count against a turn's time limit.
    fn time_held(&self) -> Duration;

    /// The request has failed for good.
    fn note_failure(&self, error: &ModelError);
}

/// The leave for one send. If it is dropped unsettled, the send may have cost its most.
pub trait Admission: Send {
    /// The cost is `None` if it is unknown.
    fn settle(self: Box<Self>, cost_usd: Option<f64>, has_succeeded: bool);
}

/// No provider counts more tokens than this for one image.
const MAX_IMAGE_TOKENS: usize = 5000;

/// The most that a send of this many bytes can cost. No token is shorter than a byte.
pub(crate) fn most_cost(model: &Model, request: &Request<'_>, mut bytes: usize) -> Option<f64> {
    for item in &request.items {
        let Item::ToolResult { images, .. } = item else { continue };
        for image in images.iter().filter(|_| model.info().vision) {
            bytes = bytes.saturating_sub(image.base64.len()) + MAX_IMAGE_TOKENS;
        }
    }
    let input = (bytes as u64).min(model.info().context_window.into());
    let output = model.0.target.output_limit(request).into();
    let prices = model.info().prices?;
    Some(prices.cost(&Usage::new(input, 0, 0, output)).max(prices.cost(&Usage::new(0, 0, input, output))))
}
