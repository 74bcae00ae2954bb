//! A task as a file holds it: its contracts and checks, and perhaps its prompt, its model and its limits.

mod placeholders;
mod shell_words;

use std::path::{Path, PathBuf};
use std::time::Duration;

use bowline_contracts::LITERAL;
use bowline_core::{Attempts, Check, Contract, Limits, Requirements, Review, Task};
use serde::Deserialize;
use serde_json::Value;

pub use self::placeholders::Values;
use crate::Error;
use crate::settings::Settings;
use crate::user_file::{deserialize_duration, parse_toml, read_text};

/// No key of it widens a permission.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TaskFile {
    pub prompt: Option<String>,
    pub model: Option<String>,
    pub escalate: Vec<String>,
    pub attempts: Option<u32>,
    pub max_cost_usd: Option<f64>,
    pub max_steps: Option<u32>,
    #[serde(deserialize_with = "deserialize_duration")]
    pub timeout: Option<Duration>,
    pub artifacts: Vec<Contract>,
    pub checks: Vec<CheckEntry>,
    pub protect: Vec<String>,
    pub allow_edit: Vec<String>,
    pub hidden_checks: Vec<CheckEntry>,
    pub hide: Vec<String>,
    pub review: Vec<String>,
    pub review_model: Option<String>,
    pub output_schema: Option<Value>,
}

#[derive(Clone, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a command, or a table with `command` and `timeout` (such as \"90s\")"
)]
pub enum CheckEntry {
    Command(String),
    Table {
        command: String,
        #[serde(default, deserialize_with = "deserialize_duration")]
        timeout: Option<Duration>,
    },
}

impl From<CheckEntry> for Check {
    fn from(entry: CheckEntry) -> Self {
        match entry {
            CheckEntry::Table { command, timeout: Some(timeout) } => Self::new(command).with_timeout(timeout),
            CheckEntry::Table { command, timeout: None } | CheckEntry::Command(command) => Self::new(command),
        }
    }
}

impl Settings {
    /// Reads a task file, which is TOML or JSON, and the schemas that it names.
    pub fn task_file(&self, workspace: &Path, path: &Path) -> Result<TaskFile, Error> {
        let text = self.read_standard(workspace, path)?;
        let bad_json = |error| Error::file(path, error);
        let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let mut file = match text.trim_start().as_bytes().first() {
            Some(b'{') => serde_json::from_str(&text).map_err(bad_json)?,
            _ if is_json => {
                TaskFile { artifacts: serde_json::from_str(&text).map_err(bad_json)?, ..TaskFile::default() }
            }
            _ => parse_toml::<TaskFile>(path, &text)?,
        };
        if file.prompt.is_none() && file.judges_nothing() {
            return Err(Error::file(path, "lists no artifacts, checks or protected files"));
        }
        // Read each schema file before the turn starts, so that the model cannot loosen its own schema.
        let schemas = file.artifacts.iter_mut().filter_map(|contract| contract.options.get_mut("schema"));
        for schema in schemas.chain(&mut file.output_schema) {
            if let Value::String(name) = schema {
                *schema = self.schema_file(workspace, &path.with_file_name(name))?;
            }
        }
        Ok(file)
    }

    pub fn schema_file(&self, workspace: &Path, path: &Path) -> Result<Value, Error> {
        serde_json::from_str(&self.read_standard(workspace, path)?).map_err(|error| Error::file(path, error))
    }

    /// Reads a file that work is judged by. If it holds what a failed turn left, this reads what it held before.
    fn read_standard(&self, workspace: &Path, path: &Path) -> Result<String, Error> {
        let text = read_text(path)?;
        let inner: Option<PathBuf> =
            path.canonicalize().ok().and_then(|real| Some(real.strip_prefix(workspace).ok()?.to_owned()));
        let Some(inner) = inner else { return Ok(text) };
        let earlier =
            self.snapshots(workspace).content_before_failure(workspace, &inner).map_err(Error::snapshot)?;
        Ok(earlier.and_then(|bytes| bowline_formats::text_of(&bytes)).unwrap_or(text))
    }
}

impl TaskFile {
    pub fn judges_nothing(&self) -> bool {
        self.artifacts.is_empty()
            && self.checks.is_empty()
            && self.hidden_checks.is_empty()
            && self.protect.is_empty()
            && self.review.is_empty()
            && self.output_schema.is_none()
    }

    /// Adds another file's contracts and checks. Its single values, and its models for later attempts, replace these.
    pub fn overlay(&mut self, other: Self) {
        self.prompt = other.prompt.or(self.prompt.take());
        self.model = other.model.or(self.model.take());
        if !other.escalate.is_empty() {
            self.escalate = other.escalate;
        }
        if let Some(count) = other.attempts {
            self.attempts = Some(count);
        }
        self.max_cost_usd = other.max_cost_usd.or(self.max_cost_usd);
        self.max_steps = other.max_steps.or(self.max_steps);
        self.timeout = other.timeout.or(self.timeout);
        self.artifacts.extend(other.artifacts);
        self.checks.extend(other.checks);
        self.protect.extend(other.protect);
        self.allow_edit.extend(other.allow_edit);
        self.hidden_checks.extend(other.hidden_checks);
        self.hide.extend(other.hide);
        self.review.extend(other.review);
        self.review_model = other.review_model.or(self.review_model.take());
        self.output_schema = other.output_schema.or(self.output_schema.take());
    }

    /// Fills in the placeholders. Each value stays text: it never becomes shell syntax, a glob or a regular expression.
    pub fn filled(mut self, values: &Values) -> Result<Self, Error> {
        let fill_all = |texts: &mut Vec<String>, escape: fn(&str) -> String| {
            texts.iter_mut().try_for_each(|text| values.fill(text, escape).map(|filled| *text = filled))
        };
        self.prompt = self.prompt.map(|prompt| values.fill(&prompt, str::to_owned)).transpose()?;
        fill_all(&mut self.review, str::to_owned)?;
        for globs in [&mut self.protect, &mut self.allow_edit, &mut self.hide] {
            fill_all(globs, globset::escape)?;
        }
        for CheckEntry::Command(command) | CheckEntry::Table { command, .. } in
            self.checks.iter_mut().chain(&mut self.hidden_checks)
        {
            *command = shell_words::fill(command, values)?;
        }
        self.artifacts.iter_mut().try_for_each(|contract| fill_contract(contract, values))?;
        Ok(self)
    }

    /// The task for a session that has its own model, which the file's replaces for one turn.
    pub fn into_task_with_model(self) -> Task {
        let model = self.model.clone();
        let mut task = self.into_task();
        task.requirements.attempts.model = model;
        task
    }

    /// Without a prompt, the task resumes the session's last turn.
    pub fn into_task(self) -> Task {
        let hidden = self.hidden_checks.into_iter().map(|entry| Check::from(entry).hidden());
        let mut task = self.prompt.map_or_else(Task::resume, Task::new);
        task.limits = Limits {
            steps: self.max_steps,
            cost_usd: self.max_cost_usd,
            time: self.timeout,
            ..Limits::default()
        };
        task.requirements = Requirements {
            contracts: self.artifacts,
            checks: self.checks.into_iter().map(Check::from).chain(hidden).collect(),
            protect: self.protect,
            allow_edit: self.allow_edit,
            hide: self.hide,
            output_schema: self.output_schema,
            review: Review { criteria: self.review, model: self.review_model },
            attempts: Attempts { count: self.attempts, escalate: self.escalate, ..Attempts::default() },
            ..Requirements::default()
        };
        task
    }
}

fn fill_contract(contract: &mut Contract, values: &Values) -> Result<(), Error> {
    let has_wildcard = contract.path.contains('*');
    let was_pattern = contract.is_pattern();
    contract.id = values.fill(&contract.id, str::to_owned)?;
    contract.path =
        values.fill(&contract.path, if has_wildcard { globset::escape } else { str::to_owned })?;
    if !has_wildcard && contract.path.contains('*') && contract.path.ends_with('/') {
        contract.path = globset::escape(&contract.path) + "**";
    }
    for (name, option) in &mut contract.options {
        let escape = match name.as_str() {
            "schema" => continue,
            "sources" => globset::escape,
            "requiredPatterns" => regex::escape,
            _ => str::to_owned,
        };
        fill_option(option, values, escape)?;
    }
    if contract.is_pattern() && !was_pattern {
        contract.options.insert(LITERAL.to_owned(), true.into());
    }
    Ok(())
}

fn fill_option(option: &mut Value, values: &Values, escape: fn(&str) -> String) -> Result<(), Error> {
    match option {
        Value::String(text) => *text = values.fill(text, escape)?,
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill_option(item, values, escape))?,
        Value::Object(fields) => {
            fields.values_mut().try_for_each(|field| fill_option(field, values, escape))?
        }
        _ => {}
    }
    Ok(())
}
