//! Tokens that a session's tools spend on models of their own.

use std::sync::{Arc, Mutex, PoisonError};

use bowline_wire::Usage;

use crate::log::Record;

/// Collects spend until the session's writer next logs something. It then counts toward the open
/// turn's cost and its limit.
#[derive(Clone, Default)]
pub struct Spending(Arc<Mutex<Vec<Record>>>);

impl Spending {
    pub fn add(&self, model: &str, usage: Usage, cost_usd: Option<f64>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(Record::Spend {
            model: model.to_owned(),
            usage,
            cost_usd,
        });
    }

    pub(crate) fn take(&self) -> Vec<Record> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
