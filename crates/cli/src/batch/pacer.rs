//! Holds all of a batch's requests to one budget and one pace, and tells a provider's fault from an item's.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bowline_model::{Admission, ErrorKind, Model, ModelError, Pacer};
use bowline_runtime::CancellationToken;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::ledger::Ledger;
use crate::output::dollars;

/// How long an outage pauses the batch before it ends it.
const MAX_OUTAGE: Duration = Duration::from_secs(1800);
/// The same for status 500, which one request's content can cause too. Then only that item is put off.
const MAX_DOUBTFUL_OUTAGE: Duration = Duration::from_secs(60);
/// This many items that are put off in a row end the batch.
const MAX_PUT_OFF: u32 = 3;
const OUTAGE_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(15)];
/// A small budget lowers the longest reply, so that its reservation fits. It stays above this if the budget allows.
const USEFUL_OUTPUT_TOKENS: f64 = 8192.0;

/// Why a batch ended before every item had run.
#[derive(Clone, Debug)]
pub enum Stop {
    Budget(String),
    /// A fault that every item would meet.
    Fault(String),
    Interrupted,
}

pub struct Pace {
    ledger: Arc<Ledger>,
    total_usd: Option<f64>,
    jobs: u16,
    is_flex: bool,
    state: Mutex<State>,
    /// Notified when a send has ended.
    freed: Notify,
}

#[derive(Default)]
struct State {
    in_flight: usize,
    /// Until a request has succeeded, only this item may send.
    first_item: Option<u64>,
    items_begun: u64,
    /// The part of the ledger's spend that is only reserved.
    reserved_usd: f64,
    /// The most that one send has cost. A provider's count can exceed what the request's size suggests.
    dearest_usd: f64,
    has_unknown_cost: bool,
    paused_until: Option<Instant>,
    succeeded_at: Option<Instant>,
    put_off: u32,
    stop: Option<Stop>,
}

/// One item's use of the pace.
pub struct ItemPacer {
    pace: Arc<Pace>,
    number: u64,
    /// Aborts the item.
    abort: CancellationToken,
    /// The error with which its latest request failed for good.
    failure: Arc<Mutex<Option<ModelError>>>,
    held: Mutex<Held>,
}

/// The time for which an item has waited for the budget, for other items or for the provider.
#[derive(Default)]
struct Held {
    total: Duration,
    /// The start of the wait that is not in the total yet.
    since: Option<Instant>,
}

pub struct RunningItem(Arc<ItemPacer>);

struct Reservation {
    pace: Arc<Pace>,
    failure: Arc<Mutex<Option<ModelError>>>,
    usd: f64,
}

/// Adding up costs leaves errors in their last digits.
pub fn rounded(usd: f64) -> f64 {
    (usd * 1e9).round() / 1e9
}

impl Pace {
    pub fn new(ledger: Arc<Ledger>, total_usd: Option<f64>, jobs: u16, is_flex: bool) -> Self {
        Self { ledger, total_usd, jobs, is_flex, state: Mutex::default(), freed: Notify::new() }
    }

    /// The item counts as running until the second value is dropped.
    pub fn for_item(self: &Arc<Self>, abort: CancellationToken) -> (Arc<ItemPacer>, RunningItem) {
        let mut state = self.state.lock();
        state.items_begun += 1;
        let pacer = Arc::new(ItemPacer {
            pace: self.clone(),
            number: state.items_begun,
            abort,
            failure: Arc::default(),
            held: Mutex::default(),
        });
        (pacer.clone(), RunningItem(pacer))
    }

    pub fn stop(&self) -> Option<Stop> {
        self.state.lock().stop.clone()
    }

    /// The first reason stands.
    pub fn halt(&self, stop: Stop) {
        self.state.lock().stop.get_or_insert(stop);
        self.freed.notify_waiters();
    }

    /// What the batch has cost, with its earlier runs if it was cut short. It is `None` if a price is unknown.
    pub fn spent(&self) -> Option<f64> {
        let state = self.state.lock();
        let usd = rounded(self.ledger.spent_usd() - state.reserved_usd);
        (!state.has_unknown_cost).then_some(usd.max(0.0).abs())
    }

    /// Returns the amount that was reserved, or `None` if the send must wait for another to end.
    fn try_reserve(&self, item: u64, most_usd: Option<f64>) -> Result<Option<f64>, Stop> {
        let mut state = self.state.lock();
        if let Some(stop @ Stop::Fault(_)) = &state.stop {
            return Err(stop.clone());
        }
        // The first request goes alone. It fills the prompt cache for the others, and finds a bad key once.
        if state.succeeded_at.is_none() && *state.first_item.get_or_insert(item) != item {
            return Ok(None);
        }
        let mut usd = 0.0;
        if let Some(total) = self.total_usd {
            let unpriced =
                || Stop::Budget("a model's price is unknown, so --total-cost cannot be kept".to_owned());
            usd = most_usd.ok_or_else(unpriced)?.max(state.dearest_usd);
            let spent = self.ledger.spent_usd();
            if spent + usd > total + 1e-9 {
                let [total, spent, usd] = [total, spent, usd].map(|amount| dollars(Some(amount)));
                let cause = format!(
                    "{spent} of the total cost of {total} is spent, and the next request could cost {usd}; raise --total-cost to go on"
                );
                return if state.in_flight > 0 { Ok(None) } else { Err(Stop::Budget(cause)) };
            }
            self.ledger.spend(usd).map_err(|error| Stop::Fault(error.to_string()))?;
        }
        state.in_flight += 1;
        state.reserved_usd += usd;
        Ok(Some(usd))
    }

    /// Whether no request has succeeded for this long.
    fn has_been_down_for(&self, time: Duration) -> bool {
        self.state.lock().succeeded_at.is_none_or(|at| at.elapsed() >= time)
    }
}

impl ItemPacer {
    /// Says whether the item's turn failed through no fault of its own, and stops the batch if the others would too.
    pub fn blames_provider(&self) -> bool {
        let Some(error) = self.failure.lock().clone() else { return false };
        let pace = &self.pace;
        let is_common = match error.kind() {
            ErrorKind::Auth | ErrorKind::Quota | ErrorKind::NotFound | ErrorKind::RateLimited => true,
            ErrorKind::Protocol | ErrorKind::Network if pace.state.lock().succeeded_at.is_none() => true,
            ErrorKind::Unavailable | ErrorKind::Network if pace.has_been_down_for(MAX_DOUBTFUL_OUTAGE) => {
                let mut state = pace.state.lock();
                state.put_off += 1;
                error.status() != Some(500) || state.put_off >= MAX_PUT_OFF
            }
            _ => return false,
        };
        if is_common {
            pace.halt(Stop::Fault(error.to_string()));
        }
        true
    }
}

impl Pacer for ItemPacer {
    fn adjust(&self, model: Model) -> Model {
        let Pace { total_usd, jobs, is_flex, .. } = *self.pace;
        let model = model.in_flex_tier().filter(|_| is_flex).unwrap_or(model);
        let Some((total, prices)) =
            total_usd.zip(model.info().prices).filter(|(_, prices)| prices.output > 0.0)
        else {
            return model;
        };
        let affordable = total / prices.output * 1e6;
        let tokens = (affordable / (2.0 * f64::from(jobs))).max(USEFUL_OUTPUT_TOKENS.min(affordable / 4.0));
        model.with_output_limit((tokens as u32).max(1))
    }

    fn admit(&self, most_usd: Option<f64>) -> Pin<Box<dyn Future<Output = Box<dyn Admission>> + Send + '_>> {
        Box::pin(async move {
            self.held.lock().since.get_or_insert_with(Instant::now);
            loop {
                let freed = self.pace.freed.notified();
                let paused_until =
                    self.pace.state.lock().paused_until.filter(|until| *until > Instant::now());
                if let Some(until) = paused_until {
                    tokio::time::sleep_until(until).await;
                    continue;
                }
                match self.pace.try_reserve(self.number, most_usd) {
                    Ok(Some(usd)) => {
                        let held = &mut *self.held.lock();
                        held.total += held.since.take().map(|since| since.elapsed()).unwrap_or_default();
                        return Box::new(Reservation {
                            pace: self.pace.clone(),
                            failure: self.failure.clone(),
                            usd,
                        }) as Box<dyn Admission>;
                    }
                    Ok(None) => freed.await,
                    Err(stop) => {
                        self.pace.halt(stop);
                        self.abort.cancel();
                        std::future::pending::<()>().await;
                    }
                }
            }
        })
    }

    fn wait_after(
        &self,
        error: &ModelError,
        planned: Option<Duration>,
        waited: Duration,
    ) -> Option<Duration> {
        let is_rate_limited = error.kind() == ErrorKind::RateLimited;
        let has_ever_connected =
            self.pace.state.lock().succeeded_at.is_some() || error.kind() != ErrorKind::Network;
        let is_outage = matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Network)
            && has_ever_connected
            && self.pace.has_been_down_for(waited);
        let patience = if error.status() == Some(500) { MAX_DOUBTFUL_OUTAGE } else { MAX_OUTAGE };
        let pause = error
            .retry_after()
            .unwrap_or((waited / 4).clamp(OUTAGE_PAUSES[0], OUTAGE_PAUSES[1]))
            .max(OUTAGE_PAUSES[0]);
        let wait =
            planned.or(((is_rate_limited || is_outage) && waited + pause <= patience).then_some(pause))?;
        if error.is_busy() {
            let until = &mut self.pace.state.lock().paused_until;
            *until = (*until).max(Some(Instant::now() + wait));
        }
        self.held.lock().since.get_or_insert_with(Instant::now);
        Some(wait)
    }

    fn time_held(&self) -> Duration {
        let held = self.held.lock();
        held.total + held.since.map(|since| since.elapsed()).unwrap_or_default()
    }

    fn note_failure(&self, error: &ModelError) {
        *self.failure.lock() = Some(error.clone());
    }
}

impl Admission for Reservation {
    fn settle(self: Box<Self>, cost_usd: Option<f64>, has_succeeded: bool) {
        let mut state = self.pace.state.lock();
        state.has_unknown_cost |= cost_usd.is_none();
        let cost = cost_usd.unwrap_or(self.usd);
        state.dearest_usd = state.dearest_usd.max(cost);
        if has_succeeded {
            state.succeeded_at = Some(Instant::now());
            state.put_off = 0;
            *self.failure.lock() = None;
        }
        if cost != self.usd
            && let Err(error) = self.pace.ledger.spend(cost - self.usd)
        {
            state.stop.get_or_insert(Stop::Fault(error.to_string()));
        }
    }
}

impl Drop for RunningItem {
    fn drop(&mut self) {
        let ItemPacer { pace, number, .. } = &*self.0;
        pace.state.lock().first_item.take_if(|first| first == number);
        pace.freed.notify_waiters();
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut state = self.pace.state.lock();
        state.in_flight -= 1;
        state.reserved_usd -= self.usd;
        self.pace.freed.notify_waiters();
    }
}

impl fmt::Debug for ItemPacer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ItemPacer").finish_non_exhaustive()
    }
}
