//! The file tools: Read, Write, Edit, Glob, Grep and EditWorkbook.
//!
//! Each is a [`Definition`] in a file of its own. This file runs them, after it has checked the policy.

mod call;
mod change;
mod disk;
mod edit;
mod edit_workbook;
mod glob;
mod grep;
mod listing;
mod pdf_pages;
mod read;
mod replace;
mod resave;
mod search;
mod seen;
mod source;
mod unmask;
mod walk;
mod write;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bowline_core::{
    ApprovalRequest, Permission, Tool, ToolContext, ToolError, ToolInput, ToolOutput, ToolSpec,
};
use call::{Action, Call, Definition, failed};
use seen::SeenFiles;
use serde_json::{Value, json};

use crate::{Access, Policy};

/// The file tools, confined by `policy`.
pub fn tools(policy: Arc<Policy>) -> Vec<Arc<dyn Tool>> {
    let definitions =
        [&read::TOOL, &write::TOOL, &edit::TOOL, &glob::TOOL, &grep::TOOL, &edit_workbook::TOOL];
    let seen = Arc::new(SeenFiles::default());
    definitions
        .map(|definition| Arc::new(FileTool { definition, policy: policy.clone(), seen: seen.clone() }) as _)
        .into()
}

impl Definition {
    fn access(&self, call: &Call, path: &Path) -> Access {
        match self.action {
            Action::Read(_) => call.policy.may_read(path),
            Action::Change(_) => call.policy.may_write(path),
        }
    }

    fn permission(&self, call: &Call) -> Result<Permission, ToolError> {
        let path = (self.target)(call)?;
        Ok(match self.access(call, &path) {
            Access::Allow => Permission::Allow,
            Access::Deny(reason) => Permission::Deny(reason),
            Access::Ask(reason) => {
                let is_routine = reason == crate::policy::ROUTINE_CHANGE;
                let request =
                    ApprovalRequest::new(format!("{} {}", self.name, call.display_path(&path)), reason);
                let request = if is_routine { request.routine() } else { request };
                Permission::Ask(match self.action {
                    Action::Read(_) => request,
                    Action::Change(plan) => {
                        call.seen.record_proposal(&path, call.version(&path)?);
                        let mut diff = plan(call, &path)?.diff(&path, &call.display_path(&path));
                        call.policy.secrets().redact(&mut diff);
                        request.with_detail(diff)
                    }
                })
            }
        })
    }

    fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let path = (self.target)(call)?;
        let denied = |reason| ToolError::Denied { output: String::new(), reason };
        let approval = match self.access(call, &path) {
            Access::Deny(reason) => return Err(denied(reason)),
            Access::Ask(reason) if !call.context.is_approved() => Err(denied(reason)),
            Access::Ask(_) | Access::Allow => Ok(()),
        };
        match self.action {
            Action::Read(read) => approval.and_then(|()| read(call, &path)),
            Action::Change(plan) => {
                call.check_cancelled()?;
                let before = call.version(&path)?;
                if call.seen.take_is_proposal_stale(&path, before) && call.context.is_approved() {
                    let cause = "it changed while the approval waited, so nothing was written. Read it again";
                    return Err(call.cannot("write", &path, cause));
                }
                // Nobody was asked about a change that cannot be made, so report why it cannot be made rather
                // than the missing approval.
                let change = plan(call, &path)?;
                approval?;
                call.check_cancelled()?;
                let edit = change.edit(&path, call.policy.secrets());
                let is_unchanged = || Ok(seen::version(&path)? == before);
                bowline_sandbox::note_own_write(&path);
                disk::replace(&path, |file| file.write_all(&change.bytes), is_unchanged)
                    .map_err(|error| call.cannot("write", &path, format!("{error}; nothing was changed")))?;
                call.seen.record_change(&path, before, &change.bytes);
                let mut output = ToolOutput::text(change.report);
                output.edit = edit;
                Ok(output)
            }
        }
    }
}

struct FileTool {
    definition: &'static Definition,
    policy: Arc<Policy>,
    seen: Arc<SeenFiles>,
}

impl FileTool {
    async fn run_blocking<T: Send + 'static>(
        &self,
        input: Value,
        context: &ToolContext,
        work: fn(&Definition, &Call) -> Result<T, ToolError>,
    ) -> Result<T, ToolError> {
        let call = Call {
            input: ToolInput::new(input)?,
            policy: self.policy.clone(),
            seen: self.seen.clone(),
            context: context.clone(),
        };
        let definition = self.definition;
        let result = tokio::task::spawn_blocking(move || work(definition, &call)).await;
        result.map_err(|error| failed(format!("{} broke down: {error}", definition.name)))?
    }
}

#[async_trait]
impl Tool for FileTool {
    fn spec(&self) -> ToolSpec {
        let Definition { name, description, properties, required, .. } = *self.definition;
        let parameters = json!({"type": "object", "properties": properties(), "required": required});
        ToolSpec { name: name.into(), description: description.into(), parameters }
    }

    async fn is_offered(&self, task: &str) -> bool {
        if self.definition.name != edit_workbook::TOOL.name {
            return true;
        }
        let workspace = self.policy.workspace().to_owned();
        let task = task.to_owned();
        self.policy.mode() != crate::Mode::ReadOnly
            && bowline_core::panics::blocking(move || edit_workbook::has_work(&workspace, &task)).await
    }

    fn is_read_only(&self) -> bool {
        matches!(self.definition.action, Action::Read(_))
    }

    fn summary(&self, input: &Value) -> String {
        let subject = input[self.definition.required[0]].as_str().unwrap_or_default();
        let relative = Path::new(subject).strip_prefix(self.policy.workspace());
        relative.map_or_else(|_| subject.to_owned(), |path| path.display().to_string())
    }

    async fn permission(&self, input: &Value, context: &ToolContext) -> Permission {
        // An error can be allowed through, because `call` checks access again and reports bad input.
        self.run_blocking(input.clone(), context, Definition::permission).await.unwrap_or(Permission::Allow)
    }

    async fn call(&self, input: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        self.run_blocking(input, context, Definition::run).await
    }
}
