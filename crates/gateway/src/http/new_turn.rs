//! The body that submits a turn. It has no field in which a client could claim an origin, a command or a permission.

use std::fmt::Display;
use std::num::NonZeroU32;
use std::time::Duration;

use bowline_core::{Contract, ContractError, Limits, MAX_BATCH, Task};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ApiError;

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NewTurn {
    /// A person's words, of up to 4 MiB.
    #[schema(min_length = 1)]
    prompt: String,
    /// Files that the turn must write, checked by their extensions.
    #[serde(default)]
    #[schema(max_items = 32)]
    expect: Vec<String>,
    #[serde(default)]
    #[schema(max_items = 32)]
    contracts: Vec<Contract>,
    #[serde(default)]
    limits: TurnLimits,
    /// Drop the contracts that the session's earlier turns did not meet. Otherwise they hold for this turn too.
    #[serde(default)]
    drop_contracts: bool,
    /// Answer only when the turn has ended.
    #[serde(default)]
    pub wait: bool,
}

/// A turn's limits. The server's limits are the defaults, and none may be exceeded.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct TurnLimits {
    #[schema(value_type = Option<u32>, minimum = 1)]
    max_steps: Option<NonZeroU32>,
    #[schema(exclusive_minimum = 0)]
    max_cost_usd: Option<f64>,
    #[schema(value_type = Option<u32>, minimum = 1)]
    timeout_ms: Option<NonZeroU32>,
}

impl NewTurn {
    /// Refuses lists that are too long, before any work is done on them.
    pub fn check_counts(&self) -> Result<(), ApiError> {
        for (field, count) in [("expect", self.expect.len()), ("contracts", self.contracts.len())] {
            if count > MAX_BATCH {
                return Err(ApiError::invalid(field, ContractError::BatchTooLarge(count)));
            }
        }
        Ok(())
    }

    pub fn prompt_bytes(&self) -> usize {
        self.prompt.len()
    }

    /// A hash that is the same for two requests that ask for the same work, whatever the order of their fields and
    /// whether or not they wait.
    pub fn fingerprint(&self) -> String {
        let mut asked = serde_json::json!([self.prompt, self.expect, self.contracts, self.limits]);
        if self.drop_contracts {
            asked = serde_json::json!({"dropContracts": asked});
        }
        asked.sort_all_objects();
        blake3::hash(asked.to_string().as_bytes()).to_string()
    }

    /// The field to blame for a contract that is refused.
    pub fn contracts_field(&self) -> &'static str {
        if self.contracts.is_empty() { "expect" } else { "contracts" }
    }

    /// Fails if a limit is above the server's, which are `most`.
    pub fn into_task(self, most: Limits) -> Result<Task, ApiError> {
        let task = self.contracts.into_iter().fold(Task::new(self.prompt), Task::contract);
        let mut task = self.expect.into_iter().fold(task, Task::expect_file);
        if self.drop_contracts {
            task = task.drop_contracts();
        }
        if let Some(steps) = self.limits.max_steps {
            task = task.max_steps(check_limit("maxSteps", steps.get(), Some(most.max_steps()))?);
        }
        if let Some(usd) = self.limits.max_cost_usd {
            task = task.max_cost(check_limit("maxCostUsd", usd, most.cost_usd)?);
        }
        if let Some(millis) = self.limits.timeout_ms {
            check_limit("timeoutMs", millis.get().into(), most.time.map(|time| time.as_millis()))?;
            task = task.timeout(Duration::from_millis(millis.get().into()));
        }
        Ok(task)
    }
}

fn check_limit<T: PartialOrd + Display>(name: &str, asked: T, most: Option<T>) -> Result<T, ApiError> {
    match most {
        Some(most) if asked > most => Err(ApiError::invalid(
            format!("limits.{name}"),
            format!("{name} is above the server's limit of {most}"),
        )),
        _ => Ok(asked),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint(body: &str) -> String {
        serde_json::from_str::<NewTurn>(body).unwrap().fingerprint()
    }

    #[test]
    fn the_fingerprint_depends_only_on_the_work_asked_for() {
        let first =
            fingerprint(r#"{"prompt": "Go", "contracts": [{"path": "a", "options": {"x": 1, "y": 2}}]}"#);
        let reordered =
            r#"{"wait": true, "contracts": [{"options": {"y": 2, "x": 1}, "path": "a"}], "prompt": "Go"}"#;
        assert_eq!(fingerprint(reordered), first);
        assert_ne!(fingerprint(r#"{"prompt": "Go"}"#), first);
    }

    #[test]
    fn a_limit_may_reach_the_servers_but_not_exceed_it() {
        assert!(check_limit("maxSteps", 5, Some(5)).is_ok());
        assert!(check_limit("maxSteps", 6, Some(5)).is_err());
        assert!(check_limit("maxSteps", 6, None).is_ok());
    }
}
