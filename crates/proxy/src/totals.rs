//! Counts what a proxy has done, for `/metrics` and for the summary that is printed when it stops.

use std::collections::BTreeMap;

use bowline_model::recovery::Report;
use bowline_projection::Bill;
use bowline_wire::Usage;
use serde::Serialize;

/// What a proxy has done since it started. In shadow mode, the projected figures are what projection
/// would have given.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// Requests for a generation, however they ended.
    pub requests: u64,
    /// Requests that ended in an error.
    pub errors: u64,
    /// Requests whose client hung up before the reply ended.
    pub hang_ups: u64,
    /// Requests whose body was too large, too slow or cut off, or found no room. `requests` leaves them out.
    pub refused_bodies: u64,
    /// Requests that were planned and answered. `folds`, the two sizes and `bill` count only these.
    pub planned: u64,
    pub folds: u64,
    /// Planned requests with thinking that is bound to their history, which allows a fold only at a prompt.
    pub with_bound_thinking: u64,
    pub canonical_bytes: u64,
    pub projected_bytes: u64,
    /// The estimated input bill at cache prices, with hidden rounds and restarts.
    pub bill: Bill,
    pub hidden_rounds: u64,
    pub recalls: u64,
    /// Requests sent exactly as they came, by reason.
    pub passthroughs: BTreeMap<&'static str, u64>,
    /// Requests whose projection was abandoned for the canonical request, by reason.
    pub restarts: BTreeMap<&'static str, u64>,
    /// Requests that were too long as they came, and were sent again with receipts.
    pub shrunk: u64,
    /// The tokens that the provider reported, over every round.
    pub usage: Usage,
}

impl Totals {
    /// The estimated share of the planned requests' input bill that was saved. It is negative just after
    /// a first fold, which has yet to pay for its rewrite.
    pub fn saved(&self) -> Option<f64> {
        (self.bill.direct > 0.0).then(|| 1.0 - self.bill.projected / self.bill.direct)
    }

    pub(crate) fn add(&mut self, report: &Report, outcome: Outcome) {
        self.requests += 1;
        self.errors += u64::from(outcome == Outcome::Failed);
        self.hang_ups += u64::from(outcome == Outcome::HungUp);
        self.hidden_rounds += report.hidden_rounds as u64;
        self.recalls += report.recalls as u64;
        self.shrunk += u64::from(report.shrunk);
        self.usage += report.usage();
        if let Some(reason) = report.passthrough {
            *self.passthroughs.entry(reason.label()).or_default() += 1;
        }
        if let Some(reason) = report.restart {
            *self.restarts.entry(reason.label()).or_default() += 1;
        }
        if outcome != Outcome::Answered {
            return;
        }
        let Some(plan) = &report.plan else { return };
        self.planned += 1;
        self.folds += u64::from(plan.folds_now());
        self.with_bound_thinking += u64::from(plan.folds_only_at_prompts());
        self.canonical_bytes += report.canonical_bytes as u64;
        let sent_bytes =
            if report.restart.is_some() { report.canonical_bytes } else { report.projected_bytes };
        self.projected_bytes += sent_bytes as u64;
        self.bill += report.bill();
    }
}

/// How a request ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Answered,
    Failed,
    HungUp,
}
