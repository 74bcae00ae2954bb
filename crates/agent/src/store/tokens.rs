//! Named API tokens, and what each has spent.

use std::path::PathBuf;

use async_trait::async_trait;
use jiff::Timestamp;

use super::{Scope, StoreError};

#[async_trait]
pub trait Tokens: Send + Sync {
    /// By name.
    async fn all(&self) -> Result<Vec<ApiToken>, StoreError>;

    async fn named(&self, name: &str) -> Result<Option<ApiToken>, StoreError>;

    /// False if its name is taken.
    async fn add(&self, token: &ApiToken) -> Result<bool, StoreError>;

    /// False if there is no such token.
    async fn change(&self, name: &str, change: TokenChange<'_>) -> Result<bool, StoreError>;
}

/// Each sets one field, so that no two changes undo each other.
#[derive(Clone, Copy, Debug)]
pub enum TokenChange<'a> {
    Hash(Option<&'a str>),
    Budget(Option<f64>),
    /// Adds spend that no log records.
    Charge(f64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ApiToken {
    pub name: String,
    /// Of its secret. `None` once it is revoked; the name stays taken, since sessions belong to it.
    pub hash: Option<String>,
    /// Its sessions work and read only in this folder.
    pub root: PathBuf,
    pub budget_usd: Option<f64>,
    pub spent_usd: f64,
    pub created_at: Timestamp,
}

impl ApiToken {
    pub fn scope(&self) -> Scope {
        Scope { root: Some(self.root.clone()), owner: Some(self.name.clone()) }
    }

    /// Whether it may pay for one more request, or why not. `is_priced` says whether costs are known.
    pub fn ensure_funds(&self, is_priced: bool) -> Result<(), String> {
        let name = &self.name;
        match self.budget_usd {
            _ if self.hash.is_none() => Err(format!("token {name} is revoked")),
            Some(budget) if self.spent_usd >= budget => {
                Err(format!("token {name} has spent its budget of ${budget}"))
            }
            Some(_) if !is_priced => Err(format!(
                "the budget of token {name} cannot be kept: the model's price or usage is unknown"
            )),
            _ => Ok(()),
        }
    }
}
