//! The `Agent` tool, which configures a child session from its parent's and runs it.

use std::sync::Arc;

use async_trait::async_trait;
use bowline_core::panics::{blocking, joined};
use bowline_core::store::{SessionInfo, Store};
use bowline_core::{
    AGENT_TOOL, Limits, SubagentKind, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, text,
};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::child::Child;
use super::input::{AgentInput, MAX_DESCRIPTION_BYTES};
use super::{SessionParts, forwarding};
use crate::budget::ParentTurn;
use crate::config::{Delegation, Observers, SessionConfig, SessionMode, ToolSet};
use crate::gate::Gate;
use crate::pending_spend::PendingSpend;

/// A subagent may start subagents, but those may not.
const MAX_DEPTH: usize = 2;
/// The most subagents that run at the same time below one top-level session.
const MAX_RUNNING: usize = 8;
/// How much of each kind's description is shown in the tool's description.
const MAX_KIND_DESCRIPTION_BYTES: usize = 400;
const ROLE: &str = "You are a subagent. Another agent gave you one task, and reads only your last message, so put \
all that it needs there. Nobody can answer your questions.";

pub struct AgentTool {
    shared: Arc<SharedByDescendants>,
    parent: SessionInfo,
    /// The parent's configuration, without this tool and without the hooks that [`SessionParts`] builds.
    inherited: SessionConfig,
}

/// What a top-level session and all the subagents below it have in common.
struct SharedByDescendants {
    store: Arc<dyn Store>,
    /// The first is the default.
    kinds: Vec<SubagentKind>,
    /// The top-level session's system prompt, which every child's begins with.
    system_prompt: String,
    parts: Box<dyn SessionParts>,
    running: Arc<Semaphore>,
}

impl AgentTool {
    /// The tool for a top-level session.
    pub fn new(
        store: Arc<dyn Store>,
        parent: SessionInfo,
        inherited: SessionConfig,
        mut kinds: Vec<SubagentKind>,
        parts: impl SessionParts + 'static,
    ) -> Self {
        // The general-purpose kind is the default. A kind of the same name in the person's files replaces it.
        let mut default = SubagentKind::general();
        if let Some(position) = kinds.iter().position(|kind| kind.name == default.name) {
            default = kinds.remove(position);
        }
        kinds.insert(0, default);
        let shared = SharedByDescendants {
            store,
            kinds,
            system_prompt: inherited.system_prompt.clone(),
            parts: Box::new(parts),
            running: Arc::new(Semaphore::new(MAX_RUNNING)),
        };
        Self { shared: Arc::new(shared), parent, inherited }
    }

    /// Prepares a child without storing anything. An error is text for the model.
    async fn prepare_child(&self, input: &AgentInput, parent_turn: &ParentTurn) -> Result<Child, String> {
        let Self { shared, inherited, .. } = self;
        let kind = match &input.kind {
            Some(name) => SubagentKind::find(&shared.kinds, name)?,
            None => &shared.kinds[0],
        };
        if let Some(check_trust) = kind.trust.clone() {
            blocking(move || check_trust()).await?;
        }
        let model = input.model.as_deref().or(kind.model.as_deref());
        let models = inherited.models.for_subagent(model).map_err(|error| error.to_string())?;
        let running = shared.running.clone().try_acquire_owned();
        let running =
            running.map_err(|_| format!("{MAX_RUNNING} subagents are at work, which is the limit"))?;
        let budget = parent_turn.budget.for_subagent().map_err(|error| error.to_string())?;

        let info = self.parent.child();
        let description = inherited.gate.waker().redacted(&input.description);
        let mut limits: Limits = budget.remaining_limits();
        if !input.is_background {
            // The parent waits for this child, so the parent's own time limit stops it.
            limits.time = None;
        }
        let events = inherited.observers.relay();
        let traces = inherited.observers.traces.clone();
        let approver =
            inherited.tools.approver().map(|approver| forwarding::approvals(approver.clone(), &kind.name));
        let mut config = SessionConfig {
            system_prompt: format!(
                "{}\n\n{ROLE}\n\n{}",
                shared.system_prompt,
                bowline_core::text::escape_runtime_tags(&kind.instructions)
            )
            .trim_end()
            .to_owned(),
            models,
            tools: inherited.tools.for_subagent(approver),
            hooks: inherited.hooks.clone(),
            verification: inherited.verification.clone(),
            observers: Observers::new(
                events.map(|observer| forwarding::progress(observer, &info.id, &kind.name, &description)),
                traces.map(|traces| traces.child(&parent_turn.call_id, &info.id, &kind.name)),
            ),
            limits,
            mode: SessionMode::Subagent(Delegation {
                kind: kind.name.clone(),
                budget,
                parent_spend: inherited.pending_spend.clone(),
                persons_gate: inherited.persons_gate().clone(),
            }),
            gate: Gate::new(shared.store.clone(), &info.id, inherited.gate.secrets().clone()),
            pending_spend: PendingSpend::default(),
        };
        self.add_tools_and_hooks(&mut config, &info, kind)?;
        Ok(Child { store: shared.store.clone(), info, description, config, _running: running })
    }

    /// Gives the child those of its parent's tools that its kind allows, and its own hooks.
    fn add_tools_and_hooks(
        &self,
        config: &mut SessionConfig,
        info: &SessionInfo,
        kind: &SubagentKind,
    ) -> Result<(), String> {
        let replacements = ToolSet::new(self.shared.parts.tools(config)?, None);
        for (name, inherited) in self.inherited.tools.iter().filter(|(name, _)| kind.allows(name)) {
            config.tools.push(replacements.find(name).unwrap_or(inherited).clone());
        }
        if info.depth() < MAX_DEPTH && kind.allows(AGENT_TOOL) {
            let tool = Self { shared: self.shared.clone(), parent: info.clone(), inherited: config.clone() };
            config.tools.push(Arc::new(tool));
        }
        let hooks = self.shared.parts.hooks(config);
        config.hooks.extend(hooks);
        Ok(())
    }
}

#[async_trait]
impl Tool for AgentTool {
    /// The subagent's own calls are recorded.
    fn may_write_files(&self) -> bool {
        false
    }

    fn spec(&self) -> ToolSpec {
        let mut description = String::from(
            "Has a subagent do a large, self-contained task and report back. It sees only `prompt`, and spends \
             your budget. `expect` lists files that it must write. Calls in one reply run together.",
        );
        if self.shared.kinds.len() > 1 {
            description += " subagent_type:";
            for kind in &self.shared.kinds {
                let line = format!(
                    "\n- {} {}",
                    kind.name,
                    text::head(&kind.description, MAX_KIND_DESCRIPTION_BYTES)
                );
                description += line.trim_end();
            }
        }
        let string = json!({"type": "string"});
        let properties = json!({
            "prompt": string,
            "description": {"type": "string", "description": "A few words"},
            "subagent_type": string,
            "model": string,
            "expect": {"type": "array", "items": string},
            "run_in_background": {"type": "boolean"},
        });
        let parameters = json!({"type": "object", "properties": properties, "required": ["prompt"]});
        ToolSpec { name: AGENT_TOOL.into(), description, parameters }
    }

    fn summary(&self, input: &Value) -> String {
        let summary = input["description"].as_str().or(input["prompt"].as_str()).unwrap_or_default();
        text::head(summary, MAX_DESCRIPTION_BYTES).into_owned()
    }

    async fn call(&self, input: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let refused = |cause: String| ToolError::Failed(format!("No subagent was started: {cause}."));
        let input = AgentInput::parse(&input).map_err(refused)?;
        let parent_turn =
            context.extension::<ParentTurn>().ok_or_else(|| refused("no turn is running".to_owned()))?;
        let child = self.prepare_child(&input, parent_turn).await.map_err(refused)?;
        if input.is_background {
            let started =
                format!("Subagent {} works in the background. You will be told its result.", child.info.id);
            child.run_in_background(input.task, self.inherited.gate.waker(), parent_turn.stopped.clone());
            return Ok(ToolOutput::text(started));
        }
        let stop = context.cancel().child_token();
        let _stop_on_drop = stop.clone().drop_guard();
        // In a task of its own, the child still logs its outcome if this call is dropped.
        let result = joined(tokio::spawn(child.run(input.task, stop))).await;
        result.map(ToolOutput::text).map_err(ToolError::Failed)
    }
}
