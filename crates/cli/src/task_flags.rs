//! The flags that say what a task must deliver, and how they are laid over a task file.

use std::path::{Path, PathBuf};

use bowline_runtime::internal::{CheckEntry, ModelChoice, Settings, TaskFile, Values};
use bowline_runtime::{Contract, Permissions, Task};

use crate::Error;
use crate::flags::LimitFlags;

/// The contracts and checks that any agent can be held to.
#[derive(clap::Args)]
pub struct Deliverables {
    /// A file that the task must write, checked by its extension, or a pattern such as 'out/*.json'; repeatable
    #[arg(long, short, value_name = "PATH", help_heading = "Deliverables")]
    expect: Vec<String>,
    /// A command that must exit with status 0; repeatable
    #[arg(long, value_name = "COMMAND", help_heading = "Deliverables")]
    check: Vec<String>,
    /// Files that the task must not change, such as its tests; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Deliverables")]
    protect: Vec<String>,
    /// A kind of finding, such as lost_content, that does not fail the deliverables; repeatable
    #[arg(long, value_name = "CODE", help_heading = "Deliverables")]
    accept: Vec<String>,
    /// Files that the deliverables' figures, dates and quotations must come from; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Deliverables")]
    source: Vec<String>,
    /// Contracts with options, in TOML or JSON; repeatable
    #[arg(long, value_name = "FILE", help_heading = "Deliverables")]
    contracts: Vec<PathBuf>,
    /// Files that the task may change or delete although a check depends on them, such as tests; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Deliverables")]
    allow_edit: Vec<String>,
    /// A check that runs once, after all else has passed, and that the model never sees; repeatable
    #[arg(long, value_name = "COMMAND", help_heading = "Deliverables")]
    hidden_check: Vec<String>,
    /// What a reviewer judges once all else has passed, such as "The memo answers the question"; repeatable
    #[arg(long, value_name = "CRITERION", help_heading = "Deliverables")]
    review: Vec<String>,
    /// The reviewer's model [default: the task's]
    #[arg(long, value_name = "MODEL", help_heading = "Deliverables")]
    review_model: Option<String>,
    /// Refuse the task if its checks pass before any work
    #[arg(long, help_heading = "Deliverables")]
    must_fail_first: bool,
    /// If the task completes, commit the files that were checked to this branch, and switch to it
    #[arg(long, value_name = "NAME", help_heading = "Deliverables")]
    branch: Option<String>,
}

/// All that describes a task for Bowline's own model, apart from its prompt.
#[derive(clap::Args)]
pub struct TaskFlags {
    /// A task file: contracts, and perhaps the prompt, the model and the limits. Flags override it
    #[arg(long, value_name = "FILE")]
    pub task: Option<PathBuf>,
    /// The value of the placeholder {NAME} in the task; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    set: Vec<(String, String)>,
    #[command(flatten)]
    pub deliverables: Deliverables,
    /// Files that only hidden checks may see; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Deliverables")]
    hide: Vec<String>,
    /// A JSON Schema that the answer must match. Standard output is then that JSON alone
    #[arg(long, value_name = "FILE", help_heading = "Deliverables")]
    output_schema: Option<PathBuf>,
    /// After a failure start afresh on a new private copy, up to this many attempts in all
    #[arg(long, value_name = "N", help_heading = "Trying again")]
    attempts: Option<u32>,
    /// The model or the effort of the next of the later attempts; repeatable
    #[arg(long, value_name = "MODEL", help_heading = "Trying again")]
    escalate: Vec<String>,
    /// Allow several attempts although each can have effects outside this folder
    #[arg(long, help_heading = "Trying again")]
    repeat_effects: bool,
    #[command(flatten)]
    limits: LimitFlags,
}

pub fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl Deliverables {
    /// Adds the contracts files and the flags to a task file.
    pub fn add_to(
        &self,
        mut all: TaskFile,
        settings: &Settings,
        workspace: &Path,
    ) -> Result<TaskFile, Error> {
        for path in &self.contracts {
            all.overlay(settings.task_file(workspace, path)?);
        }
        all.checks.splice(..0, self.check.iter().cloned().map(CheckEntry::Command));
        all.hidden_checks.splice(..0, self.hidden_check.iter().cloned().map(CheckEntry::Command));
        all.protect.extend_from_slice(&self.protect);
        all.allow_edit.extend_from_slice(&self.allow_edit);
        all.review.extend_from_slice(&self.review);
        all.review_model = self.review_model.clone().or(all.review_model);
        for path in &self.expect {
            match all.artifacts.iter_mut().find(|contract| contract.path == *path) {
                Some(described) => described.required = true,
                None => all.artifacts.push(Contract::new(path)),
            }
        }
        add_to_option(&mut all.artifacts, "accept", "--accept", &self.accept)?;
        add_to_option(&mut all.artifacts, "sources", "--source", &self.source)?;
        Ok(all)
    }

    /// Makes the task, with the flags that no file can hold.
    pub fn task_of(&self, file: TaskFile) -> Task {
        let mut task = file.into_task();
        task.requirements.must_fail_first = self.must_fail_first;
        task.requirements.branch.clone_from(&self.branch);
        task
    }

    pub fn has_branch(&self) -> bool {
        self.branch.is_some()
    }

    pub fn is_empty(&self) -> bool {
        let lists = [
            &self.expect,
            &self.check,
            &self.protect,
            &self.accept,
            &self.source,
            &self.allow_edit,
            &self.hidden_check,
            &self.review,
        ];
        lists.iter().all(|list| list.is_empty())
            && self.contracts.is_empty()
            && self.review_model.is_none()
            && self.branch.is_none()
            && !self.must_fail_first
    }
}

impl TaskFlags {
    /// Reads the task file and lays the flags over it. Unless a flag has chosen a model, the file's is put in `settings`.
    pub fn load(
        &self,
        settings: &mut Settings,
        has_model_flag: bool,
        workspace: &Path,
    ) -> Result<TaskFile, Error> {
        let file = self.task.as_ref().map(|path| settings.task_file(workspace, path)).transpose()?;
        let mut file = self.deliverables.add_to(file.unwrap_or_default(), settings, workspace)?;
        if self
            .attempts
            .is_some_and(|count| self.escalate.is_empty() && file.escalate.len() >= count as usize)
        {
            file.escalate.truncate(self.attempts.unwrap_or_default().saturating_sub(1) as usize);
        }
        file.overlay(TaskFile {
            hide: self.hide.clone(),
            attempts: self.attempts,
            escalate: self.escalate.clone(),
            output_schema: self
                .output_schema
                .as_ref()
                .map(|path| settings.schema_file(workspace, path))
                .transpose()?,
            ..TaskFile::default()
        });
        if let Some(model) = file.model.clone().filter(|_| !has_model_flag) {
            settings.model_choice = Some(ModelChoice::Named(model));
        }
        if settings.config.permissions == Permissions::ReadOnly
            && let Some(contract) = file.artifacts.iter().find(|contract| contract.required)
        {
            return Err(Error::Usage(format!(
                "{} cannot be written with --permissions read-only; use --permissions workspace, or expect no file",
                contract.path
            )));
        }
        Ok(file)
    }

    /// Braces are placeholders only in a task that has a file or a value.
    pub fn has_placeholders(&self) -> bool {
        self.task.is_some() || !self.set.is_empty()
    }

    pub fn values(&self) -> Values {
        let mut values = Values::default();
        self.set.iter().for_each(|(name, value)| values.set(name, value));
        values
    }

    pub fn task_of(&self, file: TaskFile) -> Task {
        let mut task = self.limits.apply_to(self.deliverables.task_of(file));
        task.requirements.attempts.repeats_effects = self.repeat_effects;
        task
    }
}

/// Adds a flag's values to a list option of every contract.
fn add_to_option(
    contracts: &mut [Contract],
    option: &str,
    flag: &str,
    values: &[String],
) -> Result<(), Error> {
    if values.is_empty() {
        return Ok(());
    }
    if contracts.is_empty() {
        return Err(Error::usage(format!(
            "{flag} needs a deliverable; name one with --expect or --contracts"
        )));
    }
    for contract in contracts {
        // An option that is not a list is refused when the contract is registered.
        if let Some(list) = contract.options.entry(option).or_insert(serde_json::json!([])).as_array_mut() {
            list.extend(values.iter().map(|value| value.as_str().into()));
        }
    }
    Ok(())
}
