//! The parts of a judged turn that other modules and crates supply: an outside agent, and a reviewer.

use std::sync::Arc;

use async_trait::async_trait;
use bowline_core::{CheckReport, RegisteredRequirements};
use bowline_workspace::Baseline;
use tokio_util::sync::CancellationToken;

use super::SessionContext;
use crate::budget::Budget;

/// A program that does a turn's work in place of the model. It is not confined.
#[async_trait]
pub trait OutsideAgent: Send + Sync {
    /// Runs it to its end, or until `stop` is cancelled, and returns its exit status. With a correction, it goes on with
    /// its earlier work.
    async fn run(&self, correction: Option<&str>, stop: &CancellationToken) -> std::io::Result<u8>;

    /// What every report on its work must say.
    fn remarks(&self) -> Vec<String>;
}

/// Judges a turn's work by the person's criteria.
#[async_trait]
pub trait Reviewer: Send + Sync {
    /// Returns one report for each criterion.
    async fn review(&self, request: ReviewRequest<'_>) -> Vec<CheckReport>;
}

/// All that a reviewer is given of a turn. The transcript is no part of it.
pub struct ReviewRequest<'a> {
    pub(crate) session: &'a SessionContext,
    pub(crate) requirements: &'a RegisteredRequirements,
    /// The person's prompts.
    pub(crate) task: Vec<&'a str>,
    pub(crate) baseline: Arc<Baseline>,
    pub(crate) budget: Budget,
    pub(crate) stop: &'a CancellationToken,
}
