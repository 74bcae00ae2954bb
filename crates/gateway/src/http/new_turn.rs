//! The body that submits a turn. It has no field in which a client could claim an origin, a command or a permission.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroU32;
use std::time::Duration;

use bowline_core::{Contract, ContractError, Limits, MAX_BATCH, Task};
use bowline_runtime::internal::{TaskFile, Values};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::ApiError;

const MAX_VALUES: usize = 256;
/// The limit on `set`, and on `outputSchema` as JSON.
const MAX_VALUE_BYTES: usize = 64 << 10;
const MAX_METADATA_BYTES: usize = 16 << 10;

#[derive(Default, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NewTurn {
    /// A person's words, of up to 4 MiB. It may be left out if `task` has one.
    #[schema(min_length = 1, nullable = false)]
    prompt: Option<String>,
    /// The name of a task that the operator gave the server. The turn gets its contracts, checks, model and limits.
    #[schema(nullable = false)]
    task: Option<String>,
    /// The value of each of that task's placeholders.
    #[serde(default)]
    set: BTreeMap<String, String>,
    /// Globs of files that the turn must not change.
    #[serde(default)]
    #[schema(max_items = 32)]
    protect: Vec<String>,
    /// A JSON Schema that the answer must match. The finished turn then has the answer as `output`.
    #[schema(value_type = Option<Object>, nullable = false)]
    output_schema: Option<Value>,
    /// Texts of up to 16 KiB in all, which come back with the turn. The model does not see them.
    #[serde(default)]
    pub metadata: BTreeMap<String, String>,
    /// Answer with the turn's own events, as server-sent events.
    #[serde(default)]
    pub stream: bool,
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
    /// Give the prompt to the running turn, before that makes its next call. If there is none, or it ends first, the
    /// prompt gets a turn of its own. It takes no other field.
    #[serde(default)]
    pub interject: bool,
    /// Answer only when the turn has ended.
    #[serde(default)]
    pub wait: bool,
}

/// A turn's limits. The server's limits are the defaults, and none may be exceeded.
#[derive(Default, PartialEq, Deserialize, Serialize, ToSchema)]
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
        for (field, count) in [
            ("expect", self.expect.len()),
            ("contracts", self.contracts.len()),
            ("protect", self.protect.len()),
        ] {
            if count > MAX_BATCH {
                return Err(ApiError::invalid(field, ContractError::BatchTooLarge(count)));
            }
        }
        let only_prompt = || Self { prompt: self.prompt.clone(), interject: true, ..Self::default() };
        if self.interject && *self != only_prompt() {
            return Err(ApiError::invalid("interject", "a message for the running turn has only a prompt"));
        }
        if self.set.len() > MAX_VALUES {
            return Err(ApiError::invalid("set", format!("give at most {MAX_VALUES} values")));
        }
        let bytes = |texts: &BTreeMap<String, String>| {
            texts.iter().map(|(name, text)| name.len() + text.len()).sum::<usize>()
        };
        for (field, size, most) in [
            ("set", bytes(&self.set), MAX_VALUE_BYTES),
            ("metadata", bytes(&self.metadata), MAX_METADATA_BYTES),
            (
                "outputSchema",
                self.output_schema.as_ref().map_or(0, |schema| schema.to_string().len()),
                MAX_VALUE_BYTES,
            ),
        ] {
            if size > most {
                return Err(ApiError::invalid(field, format!("{field} holds at most {most} bytes")));
            }
        }
        Ok(())
    }

    pub fn prompt_bytes(&self) -> usize {
        self.prompt.as_ref().map_or(0, String::len)
    }

    /// A hash that is the same for two requests that ask for the same work, whatever the order of their fields and
    /// whether or not they wait.
    pub fn fingerprint(&self) -> String {
        let mut asked = serde_json::json!([self.prompt, self.expect, self.contracts, self.limits]);
        if self.drop_contracts {
            asked = serde_json::json!({"dropContracts": asked});
        }
        let more = serde_json::json!([self.task, self.set, self.protect, self.output_schema, self.metadata]);
        // Fingerprints are stored, so a request without these fields must keep the one that it has always had.
        if more != serde_json::json!([null, {}, [], null, {}]) {
            asked = serde_json::json!([asked, more]);
        }
        asked.sort_all_objects();
        blake3::hash(asked.to_string().as_bytes()).to_string()
    }

    /// The field to blame for a contract that is refused.
    pub fn contracts_field(&self) -> &'static str {
        let fields = [
            ("contracts", !self.contracts.is_empty()),
            ("expect", !self.expect.is_empty()),
            ("outputSchema", self.output_schema.is_some()),
            ("protect", !self.protect.is_empty()),
        ];
        fields.into_iter().find(|(_, is_given)| *is_given).map_or("task", |(field, _)| field)
    }

    /// The operator's task with the caller's values and prompt, or just that prompt.
    fn base_task(&mut self, tasks: &BTreeMap<String, TaskFile>) -> Result<Task, ApiError> {
        let mut file = match &self.task {
            Some(name) => tasks.get(name).cloned().ok_or_else(|| {
                ApiError::invalid("task", "this server has no such task; GET /v1/tasks lists them")
            })?,
            None if self.set.is_empty() => TaskFile::default(),
            None => return Err(ApiError::invalid("set", "values need a task")),
        };
        if file.output_schema.is_some() && self.output_schema.is_some() {
            return Err(ApiError::invalid("outputSchema", "the task has its own"));
        }
        file.prompt.take_if(|_| self.prompt.is_some());
        let mut values = Values::default();
        self.set.iter().for_each(|(name, value)| values.set(name, value));
        file = file.filled(&values).map_err(|error| ApiError::invalid("set", error))?;
        file.prompt = Some(
            self.prompt
                .take()
                .or(file.prompt)
                .ok_or_else(|| ApiError::invalid("prompt", "missing field `prompt`"))?,
        );
        file.output_schema = file.output_schema.or(self.output_schema.take());
        Ok(file.into_task_with_model())
    }

    /// Fails if a limit is above the named task's, or else the server's, which are `most`.
    pub fn into_task(mut self, tasks: &BTreeMap<String, TaskFile>, most: Limits) -> Result<Task, ApiError> {
        let task = self.base_task(tasks)?;
        let most = task.limits.or(most);
        let task = self.contracts.into_iter().fold(task, Task::contract);
        let task = self.protect.into_iter().fold(task, Task::protect);
        let mut task = self.expect.into_iter().fold(task, Task::expect_file);
        task.interjects = self.interject;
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
