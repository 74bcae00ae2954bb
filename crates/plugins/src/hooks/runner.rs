//! Runs a plugin's handler as a session's `Hook`, either awaited or in the background.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bowline_core::{Hook, HookContext, HookError, HookEvent, HookOutput, InternalPrompt};
use tracing::{Instrument, warn};

use super::background::BackgroundResults;
use super::config::{Handler, Timing};
use super::host::{HandlerInput, HookHost};
use super::output::{block_reason, interpret};
use crate::Plugin;

/// One handler of one plugin, in one session.
#[derive(Clone)]
struct HandlerRunner {
    name: String,
    plugin: Arc<Plugin>,
    handler: Arc<Handler>,
    host: Arc<HookHost>,
    background: Arc<BackgroundResults>,
}

impl HookHost {
    /// The hooks that run a plugin's handlers.
    pub fn hooks(self: &Arc<Self>, plugin: &Arc<Plugin>, handlers: &[Arc<Handler>]) -> Vec<Arc<dyn Hook>> {
        let background = Arc::new(BackgroundResults::new(plugin.label()));
        let mut hooks: Vec<Arc<dyn Hook>> = Vec::new();
        for handler in handlers {
            hooks.push(Arc::new(HandlerRunner {
                name: plugin.label(),
                plugin: plugin.clone(),
                handler: handler.clone(),
                host: self.clone(),
                background: background.clone(),
            }));
        }
        if handlers.iter().any(|handler| handler.timing != Timing::Awaited) {
            hooks.push(background);
        }
        hooks
    }
}

#[async_trait]
impl Hook for HandlerRunner {
    fn name(&self) -> &str {
        &self.name
    }

    fn handles(&self, event: &HookEvent) -> bool {
        let Handler { matcher, rule, .. } = &*self.handler;
        // A guard on edits covers workbooks too. A hook after an edit does not, since it may treat the file as text.
        let guards_workbook = |tool| {
            tool == "EditWorkbook" && matches!(event, HookEvent::PreToolUse { .. }) && matcher.matches("Edit")
        };
        if event.name() != self.handler.event
            || !event.subject().is_none_or(|subject| matcher.matches(subject) || guards_workbook(subject))
        {
            return false;
        }
        rule.as_ref().is_none_or(|rule| match event {
            HookEvent::PreToolUse { tool_name, tool_input, .. }
            | HookEvent::PermissionRequest { tool_name, tool_input, .. }
            | HookEvent::PostToolUse { tool_name, tool_input, .. }
            | HookEvent::PostToolUseFailure { tool_name, tool_input, .. } => {
                rule.matches(tool_name, tool_input, &self.host.policy)
            }
            _ => false,
        })
    }

    fn timeout(&self) -> Duration {
        self.handler.timeout
    }

    fn blocks_on_error(&self) -> bool {
        self.handler.blocks_on_error
    }

    async fn run(&self, event: &HookEvent, context: &HookContext<'_>) -> Result<HookOutput, HookError> {
        let input = self.host.prepare(event, context)?;
        if self.handler.timing != Timing::Awaited {
            return self.clone().start_in_background(input).map(|()| HookOutput::default());
        }
        let mut output = self.host.run(&self.plugin, &self.handler, input).await?;
        if let HookEvent::PostToolUse { tool_response, .. } = event {
            output.tool_result.clone_from(tool_response);
        }
        interpret(event.name(), &output, self.handler.blocks_on_error)
    }
}

impl HandlerRunner {
    fn start_in_background(self, input: HandlerInput) -> Result<(), HookError> {
        let permit = self.background.reserve_run()?;
        let event = self.handler.event;
        let work = self.host.waker.start_background_work(format!("{}'s {event} hook", self.name));
        let run = async move {
            let _permit = permit;
            let Some(result) = work.stop().run_until_cancelled(self.run_in_background(input)).await else {
                return;
            };
            self.background.add(result.unwrap_or_else(|error| {
                // The error can quote the hook's output, so it goes to the person and not to the diagnostic log.
                warn!(plugin = self.name, event, "a background hook failed");
                let mut report = HookOutput::default();
                report.messages.push(format!("its {event} hook failed: {error}"));
                report
            }));
        };
        tokio::spawn(run.in_current_span());
        Ok(())
    }

    async fn run_in_background(&self, input: HandlerInput) -> Result<HookOutput, HookError> {
        let limit = self.handler.timeout;
        let ran = tokio::time::timeout(limit, self.host.run(&self.plugin, &self.handler, input)).await;
        let output =
            ran.map_err(|_| HookError::new(format!("it timed out after {limit:?}, and was stopped")))??;
        let mut result = interpret(self.handler.event, &output, false)?;
        if let Timing::Rewake(preface) = &self.handler.timing
            && output.code == 2
        {
            result.block = None;
            let text = [preface.as_deref().unwrap_or_default(), &block_reason(&output)].join("\n\n");
            let prompt = InternalPrompt::new("hook", format!("{}: {}", self.name, text.trim()));
            self.host.waker.wake(prompt).await.map_err(HookError::new)?;
        }
        Ok(result)
    }
}
