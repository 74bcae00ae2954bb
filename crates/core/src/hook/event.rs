//! The moments at which hooks run.

use serde::Serialize;
use serde_json::Value;

/// An event that hooks can handle. It serialises to the event-specific fields of a command hook's JSON input.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "hook_event_name")]
#[non_exhaustive]
pub enum HookEvent {
    /// Before this process's first turn (`startup` or `resume`), and after a summary (`compact`).
    #[non_exhaustive]
    SessionStart {
        /// `startup`, `resume` or `compact`.
        source: String,
    },
    /// The session is being closed.
    #[non_exhaustive]
    SessionEnd {
        /// Always `other`.
        reason: String,
    },
    /// A person gave a prompt. Internal prompts never cause this.
    #[non_exhaustive]
    UserPromptSubmit {
        /// As the person wrote it.
        prompt: String,
    },
    /// A request is about to be sent to a model. Retries and failover do not repeat this event.
    #[non_exhaustive]
    PreModelRequest {
        /// The provider's name.
        provider: String,
        /// The model's name at that provider.
        model: String,
        /// The number of the step, counting from 1 in each turn.
        step: u32,
    },
    /// A tool call is about to have its permission checked.
    #[non_exhaustive]
    PreToolUse {
        /// The tool's name.
        tool_name: String,
        /// The call's arguments.
        tool_input: Value,
        /// The call's id.
        tool_use_id: String,
    },
    /// A person is about to be asked about a call.
    #[non_exhaustive]
    PermissionRequest {
        /// The tool's name.
        tool_name: String,
        /// The call's arguments.
        tool_input: Value,
        /// The call's id.
        tool_use_id: String,
    },
    /// A call succeeded.
    #[non_exhaustive]
    PostToolUse {
        /// The tool's name.
        tool_name: String,
        /// The call's arguments.
        tool_input: Value,
        /// The call's id.
        tool_use_id: String,
        /// What the model will be told.
        tool_response: String,
    },
    /// A call ran and failed.
    #[non_exhaustive]
    PostToolUseFailure {
        /// The tool's name.
        tool_name: String,
        /// The call's arguments.
        tool_input: Value,
        /// The call's id.
        tool_use_id: String,
        /// What the model will be told.
        error: String,
        /// Whether the call was interrupted.
        is_interrupt: bool,
    },
    /// The oldest part of the history is about to be summarised.
    #[non_exhaustive]
    PreCompact {
        /// `manual` if a person asked for it, and otherwise `auto`.
        trigger: String,
        /// Always empty.
        custom_instructions: String,
    },
    /// The model has stopped, and its deliverables have not been judged yet.
    #[non_exhaustive]
    Stop {
        /// Whether a hook has already made the model continue in this turn.
        stop_hook_active: bool,
        /// The text of the model's last reply.
        last_assistant_message: String,
    },
    /// A subagent is about to start its task. Subagents have no `SessionStart` or `SessionEnd` event.
    #[non_exhaustive]
    SubagentStart {
        /// The subagent's session.
        agent_id: String,
        /// The kind of subagent.
        agent_type: String,
    },
    /// A subagent's model has stopped. It takes the place of `Stop`.
    #[non_exhaustive]
    SubagentStop {
        /// The subagent's session.
        agent_id: String,
        /// The kind of subagent.
        agent_type: String,
        /// Whether a hook has already made the model continue in this turn.
        stop_hook_active: bool,
        /// The text of the model's last reply.
        last_assistant_message: String,
    },
}

impl HookEvent {
    /// The event's name, such as `PreToolUse`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::SessionStart { .. } => "SessionStart",
            Self::SessionEnd { .. } => "SessionEnd",
            Self::UserPromptSubmit { .. } => "UserPromptSubmit",
            Self::PreModelRequest { .. } => "PreModelRequest",
            Self::PreToolUse { .. } => "PreToolUse",
            Self::PermissionRequest { .. } => "PermissionRequest",
            Self::PostToolUse { .. } => "PostToolUse",
            Self::PostToolUseFailure { .. } => "PostToolUseFailure",
            Self::PreCompact { .. } => "PreCompact",
            Self::Stop { .. } => "Stop",
            Self::SubagentStart { .. } => "SubagentStart",
            Self::SubagentStop { .. } => "SubagentStop",
        }
    }

    /// What a matcher is tested against: the tool, the model, the source, the reason, the trigger
    /// or the kind of subagent.
    pub fn subject(&self) -> Option<&str> {
        match self {
            Self::SessionStart { source: subject }
            | Self::SessionEnd { reason: subject }
            | Self::PreModelRequest { model: subject, .. }
            | Self::PreToolUse { tool_name: subject, .. }
            | Self::PermissionRequest { tool_name: subject, .. }
            | Self::PostToolUse { tool_name: subject, .. }
            | Self::PostToolUseFailure { tool_name: subject, .. }
            | Self::SubagentStart { agent_type: subject, .. }
            | Self::SubagentStop { agent_type: subject, .. }
            | Self::PreCompact { trigger: subject, .. } => Some(subject),
            Self::UserPromptSubmit { .. } | Self::Stop { .. } => None,
        }
    }
}

// The variants are public and may gain fields, so Bowline's other crates build them with these functions.
#[doc(hidden)]
impl HookEvent {
    pub fn session_start(source: String) -> Self {
        Self::SessionStart { source }
    }

    pub fn session_end(reason: String) -> Self {
        Self::SessionEnd { reason }
    }

    pub fn user_prompt_submit(prompt: String) -> Self {
        Self::UserPromptSubmit { prompt }
    }

    pub fn pre_model_request(provider: String, model: String, step: u32) -> Self {
        Self::PreModelRequest { provider, model, step }
    }

    pub fn pre_tool_use(tool_name: String, tool_input: Value, tool_use_id: String) -> Self {
        Self::PreToolUse { tool_name, tool_input, tool_use_id }
    }

    pub fn permission_request(tool_name: String, tool_input: Value, tool_use_id: String) -> Self {
        Self::PermissionRequest { tool_name, tool_input, tool_use_id }
    }

    pub fn post_tool_use(
        tool_name: String,
        tool_input: Value,
        tool_use_id: String,
        tool_response: String,
    ) -> Self {
        Self::PostToolUse { tool_name, tool_input, tool_use_id, tool_response }
    }

    pub fn post_tool_use_failure(
        tool_name: String,
        tool_input: Value,
        tool_use_id: String,
        error: String,
        is_interrupt: bool,
    ) -> Self {
        Self::PostToolUseFailure { tool_name, tool_input, tool_use_id, error, is_interrupt }
    }

    pub fn pre_compact(trigger: String, custom_instructions: String) -> Self {
        Self::PreCompact { trigger, custom_instructions }
    }

    pub fn stop(stop_hook_active: bool, last_assistant_message: String) -> Self {
        Self::Stop { stop_hook_active, last_assistant_message }
    }

    pub fn subagent_start(agent_id: String, agent_type: String) -> Self {
        Self::SubagentStart { agent_id, agent_type }
    }

    pub fn subagent_stop(
        agent_id: String,
        agent_type: String,
        stop_hook_active: bool,
        last_assistant_message: String,
    ) -> Self {
        Self::SubagentStop { agent_id, agent_type, stop_hook_active, last_assistant_message }
    }
}
