//! The models of a session.

use std::sync::Arc;

use bowline_core::Attempts;
use bowline_core::{Limits, TaskError};
use bowline_model::{Catalog, CatalogError, Client, Model};
use bowline_wire::Effort;

use crate::history::ProjectionConfig;

/// Model names in Claude Code's agent files. Here they all mean the parent's model.
const INHERITING_NAMES: [&str; 9] =
    ["inherit", "default", "best", "sonnet", "opus", "opusplan", "haiku", "fable", "mythos"];

/// The models that a session may ask, and how requests are sent to them.
#[derive(Clone)]
pub struct Models {
    pub client: Client,
    pub primary: Model,
    /// Each is tried when the model before it has failed.
    pub fallbacks: Vec<Model>,
    /// Resolves the names of models that hooks and subagents choose.
    pub catalog: Arc<Catalog>,
    pub projection: ProjectionConfig,
}

impl Models {
    /// The primary model, then the fallbacks.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Model> {
        std::iter::once(&self.primary).chain(&self.fallbacks)
    }

    /// The model of the attempt that follows `failed` others.
    pub(crate) fn for_attempt(&self, attempts: &Attempts, failed: usize) -> Result<Model, CatalogError> {
        let mut names = attempts.model.iter().chain(attempts.escalate.iter().take(failed));
        names.try_fold(self.primary.clone(), |model, name| self.catalog.beside(&model, name))
    }

    /// The reviewer's model.
    pub(crate) fn for_review(&self, name: Option<&str>) -> Result<Model, CatalogError> {
        name.map_or_else(|| Ok(self.primary.clone()), |name| self.catalog.beside(&self.primary, name))
    }

    /// The same models, with the named one as primary. A name never selects a provider that this session does not
    /// use, so a model cannot send the work somewhere that the person did not choose.
    pub(crate) fn for_subagent(&self, name: Option<&str>) -> Result<Self, CatalogError> {
        let Some(full_name) = name else { return Ok(self.clone()) };
        let (name, effort) = Effort::split_from(full_name);
        // An alias can ask for a window, as in `sonnet[1m]`.
        let alias = name.split('[').next().unwrap_or(name);
        let inherits = INHERITING_NAMES.iter().any(|known| known.eq_ignore_ascii_case(alias));
        let primary = match self.all().find(|model| inherits || model.id() == name || model.name() == name) {
            Some(model) => effort.map_or_else(|| model.clone(), |effort| model.with_effort(effort)),
            None => {
                let own_prefix = format!("{}/", self.primary.provider());
                self.catalog.variant(
                    &self.primary,
                    None,
                    Some(full_name.strip_prefix(&own_prefix).unwrap_or(full_name)),
                )?
            }
        };
        Ok(Self { primary, ..self.clone() })
    }
}

/// Refuses limits that are not above zero, and a cost limit if the price of one of the models is unknown.
pub fn check_limits<'a>(
    limits: Limits,
    mut models: impl Iterator<Item = &'a Model>,
) -> Result<(), TaskError> {
    if limits.steps == Some(0) {
        return Err(TaskError::InvalidLimit("step"));
    }
    if limits.time.is_some_and(|time| time.is_zero()) {
        return Err(TaskError::InvalidLimit("time"));
    }
    let Some(cost) = limits.cost_usd else { return Ok(()) };
    if !cost.is_finite() || cost <= 0.0 {
        return Err(TaskError::InvalidLimit("cost"));
    }
    match models.find(|model| model.info().prices.is_none()) {
        Some(model) => Err(TaskError::UnknownPrice(model.id().to_owned())),
        None => Ok(()),
    }
}
