//! Expands a person's `/name arguments`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bowline_core::{CancellationToken, Hook, HookContext, HookError, HookEvent, HookOutput};

use super::catalog::LookupError;
use super::expand::Expander;
use super::skill::{Invoker, is_command_name};

/// The time limit for all the inline commands of one slash command together.
const TIMEOUT: Duration = Duration::from_secs(300);

/// Expands slash commands. It is a hook, so it sees only a person's prompts, and they stay in the transcript
/// as they were typed.
pub struct SlashCommands(pub Arc<Expander>);

#[async_trait]
impl Hook for SlashCommands {
    fn name(&self) -> &str {
        "commands"
    }

    fn may_install_programs(&self) -> bool {
        false
    }

    fn handles(&self, event: &HookEvent) -> bool {
        match event {
            HookEvent::SessionStart { .. } => self.0.session_id.get().is_none(),
            HookEvent::UserPromptSubmit { prompt, .. } => invocation(prompt).is_some(),
            _ => false,
        }
    }

    fn timeout(&self) -> Duration {
        TIMEOUT
    }

    fn blocks_on_error(&self) -> bool {
        true
    }

    async fn run(&self, event: &HookEvent, context: &HookContext<'_>) -> Result<HookOutput, HookError> {
        self.0.session_id.get_or_init(|| context.session_id().to_owned());
        let mut output = HookOutput::default();
        let HookEvent::UserPromptSubmit { prompt, .. } = event else { return Ok(output) };
        let Some((name, arguments)) = invocation(prompt) else { return Ok(output) };
        match self.0.skills.find(name, Invoker::Person) {
            Ok(skill) => {
                match self.0.expand(skill, arguments, Invoker::Person, &CancellationToken::new()).await {
                    Ok(expansion) => {
                        output.expansion = Some(expansion.text);
                        output.messages = expansion.failures;
                    }
                    Err(problem) => output.block = Some(problem.to_string()),
                }
            }
            Err(LookupError::Unknown { .. })
                if is_path(name, context.workspace()) || self.is_sentence(name, arguments) => {}
            Err(error) => output.block = Some(error.to_string()),
        }
        Ok(output)
    }
}

impl SlashCommands {
    /// Whether an unknown name starts a sentence, as in "/login is broken", and is no command with a typing error.
    fn is_sentence(&self, name: &str, rest: &str) -> bool {
        let is_alike = |known: &str| {
            let known = known.rsplit(':').next().unwrap_or(known).to_lowercase();
            strsim::osa_distance(&known, &name.to_lowercase()) <= 1
        };
        rest.split_whitespace().count() >= 2
            && !name.trim_end_matches(':').contains(':')
            && !self.0.skills.open_to(Invoker::Person).any(|skill| is_alike(&skill.name))
    }
}

/// The name and the arguments, if the prompt has the form of a slash command.
fn invocation(prompt: &str) -> Option<(&str, &str)> {
    let command = prompt.trim().strip_prefix('/')?;
    let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    is_command_name(name).then(|| (name, arguments.trim()))
}

/// Whether an unknown name is more likely a path, as in the prompt "/tmp is full".
fn is_path(name: &str, workspace: &Path) -> bool {
    let name = name.trim_end_matches(['.', ':']);
    name.contains('.') || [Path::new("/"), workspace].iter().any(|base| base.join(name).exists())
}
