//! Deciding whether a tool call may run. Hooks, the tool's own permission and a person each have a say, in that order.

use std::sync::Arc;

use bowline_core::log::{CallStatus, Record, ResultRecord};
use bowline_core::{
    Approval, ApprovalRequest, Decision, EventKind, HookEvent, Permission, Restriction, Tool, ToolContext,
};
use bowline_wire::ToolCall;
use serde_json::Value;

use super::ending::Ending;
use super::hook_effects::run_hooks;
use super::interjections;
use super::turn_context::TurnContext;
use crate::budget::ParentTurn;

/// A call with its tool and its parsed input, which hooks may have replaced.
pub struct PreparedCall {
    pub call: ToolCall,
    pub tool: Arc<dyn Tool>,
    pub input: Value,
    pub context: ToolContext,
}

/// Why a call does not run.
pub enum NotPermitted {
    /// The call gets this result instead, and the turn goes on.
    Answered(ResultRecord),
    TurnEnded(Ending),
}

impl From<Ending> for NotPermitted {
    fn from(ending: Ending) -> Self {
        Self::TurnEnded(ending)
    }
}

/// The approval that a call needs, once the tool's permission and the hooks' decision are combined.
#[derive(Debug, PartialEq)]
enum NeededApproval {
    None,
    /// A hook has approved it in a person's place.
    GivenByHook,
    Ask(ApprovalRequest),
}

/// Returns the call, ready to run, if it is permitted.
pub async fn permit(turn: &mut TurnContext<'_>, call: &ToolCall) -> Result<PreparedCall, NotPermitted> {
    turn.ensure_running()?;
    let mut prepared = prepare(turn, call)
        .map_err(|cause| NotPermitted::Answered(ResultRecord::new(call, CallStatus::Failed, cause)))?;
    turn.emit(EventKind::tool_started(
        call.id.clone(),
        call.name.clone(),
        prepared.tool.summary(&prepared.input),
    ));

    let decision = run_call_hooks(turn, HookEvent::pre_tool_use, &mut prepared).await?;
    let mut needed = needed_approval(turn, &prepared, decision.as_ref()).await?;
    if matches!(needed, NeededApproval::Ask(_)) && !turn.session.config.hooks.is_empty() {
        let later = run_call_hooks(turn, HookEvent::permission_request, &mut prepared).await?;
        // An earlier `Ask` stands. An earlier `Allow` does not, since the input may have changed.
        let decision = decision.filter(|earlier| *earlier != Decision::Allow).or(later);
        needed = needed_approval(turn, &prepared, decision.as_ref()).await?;
    }
    match needed {
        NeededApproval::None => return Ok(prepared),
        NeededApproval::GivenByHook => {}
        NeededApproval::Ask(request) => {
            prepared.context.approved_for_session = ask_person(turn, request, &prepared).await?;
        }
    }
    prepared.context = prepared.context.with_approval();
    Ok(prepared)
}

/// Finds the tool and parses the arguments. An error is text for the model.
fn prepare(turn: &TurnContext<'_>, call: &ToolCall) -> Result<PreparedCall, String> {
    let tools = &turn.session.config.tools;
    let Some(tool) = tools.find(&call.name) else {
        let names: Vec<_> = tools.names().collect();
        return Err(format!("There is no tool {:?}. The tools are: {}.", call.name, names.join(", ")));
    };
    let parent_turn = ParentTurn {
        call_id: call.id.clone(),
        budget: turn.log.budget().clone(),
        stopped: turn.cancellation.stop_subagents().clone(),
    };
    let context = ToolContext::new(turn.session.tracker().tree(), turn.cancellation.stop().clone());
    Ok(PreparedCall {
        call: call.clone(),
        tool: tool.clone(),
        input: parse_arguments(&call.arguments)?,
        context: context.with_extension(parent_turn),
    })
}

fn parse_arguments(arguments: &str) -> Result<Value, String> {
    if arguments.trim().is_empty() {
        return Ok(Value::Object(Default::default()));
    }
    match serde_json::from_str(arguments) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err("The arguments must be a JSON object. Nothing was run.".to_owned()),
        Err(error) => Err(format!("The arguments are not valid JSON ({error}). Nothing was run.")),
    }
}

/// Runs the `PreToolUse` or `PermissionRequest` hooks, which may deny the call or replace its input.
async fn run_call_hooks(
    turn: &mut TurnContext<'_>,
    event: fn(String, Value, String) -> HookEvent,
    prepared: &mut PreparedCall,
) -> Result<Option<Decision>, NotPermitted> {
    let event = event(prepared.call.name.clone(), prepared.input.clone(), prepared.call.id.clone());
    let output = run_hooks(turn, event).await?;
    if let Some(reason) = output.block {
        return Err(denied(prepared, format!("A hook denied this call: {}", reason.trim())));
    }
    if let Some(input) = output.updated_input.filter(Value::is_object) {
        prepared.input = input;
    }
    Ok(output.decision)
}

async fn needed_approval(
    turn: &TurnContext<'_>,
    prepared: &PreparedCall,
    decision: Option<&Decision>,
) -> Result<NeededApproval, NotPermitted> {
    let PreparedCall { call, tool, input, context } = prepared;
    let permission = turn.cancellation.unless_stopped(tool.permission(input, context)).await?;
    let request_for_hook = |reason: &str| {
        ApprovalRequest::new(format!("{} {}", call.name, tool.summary(input)), reason)
            .with_detail(format!("{input:#}"))
    };
    let permission = match (turn.session.config.tools.restriction(&call.name, input), permission) {
        (Some(Restriction::Deny(reason)), _) => Permission::Deny(reason),
        (Some(Restriction::Ask(reason)), Permission::Allow) => Permission::Ask(request_for_hook(&reason)),
        (Some(Restriction::Ask(reason)), Permission::Ask(mut request)) => {
            request.reason =
                if request.is_routine { reason } else { format!("{reason}; {}", request.reason) };
            request.is_routine = false;
            request.standing = None;
            Permission::Ask(request)
        }
        (_, own) => own,
    };
    combine(permission, decision, request_for_hook).map_err(|reason| denied(prepared, reason))
}

/// Combines the tool's permission with the hooks' decision. An error is the reason for a denial.
fn combine(
    permission: Permission,
    decision: Option<&Decision>,
    request_for_hook: impl FnOnce(&str) -> ApprovalRequest,
) -> Result<NeededApproval, String> {
    match (permission, decision) {
        (Permission::Allow, Some(Decision::Ask(reason))) => Ok(NeededApproval::Ask(request_for_hook(reason))),
        (Permission::Allow, _) => Ok(NeededApproval::None),
        (Permission::Ask(request), Some(Decision::Allow)) if request.is_routine => {
            Ok(NeededApproval::GivenByHook)
        }
        (Permission::Ask(request), _) => Ok(NeededApproval::Ask(request)),
        (Permission::Deny(reason), _) => Err(reason),
        // `Permission` may gain variants, and one that is not handled here must not allow the call.
        _ => Err("This call is not permitted.".to_owned()),
    }
}

/// Fails unless the person approves. Returns true if they also approved similar calls for the rest of the session.
async fn ask_person(
    turn: &mut TurnContext<'_>,
    mut request: ApprovalRequest,
    prepared: &PreparedCall,
) -> Result<bool, NotPermitted> {
    request.call_id = Some(prepared.call.id.clone());
    let answer = match turn.session.config.tools.approver() {
        Some(approver) => {
            let waiting = |is_waiting| vec![Record::AwaitingApproval { is_waiting }];
            turn.log.record(waiting(true)).await.map_err(Ending::from)?;
            let asking = async {
                tokio::select! {
                    answer = approver.approve(&request) => Some(answer),
                    () = interjections::arrival(turn) => None,
                }
            };
            let answer = turn.cancellation.unless_stopped(asking).await;
            turn.log.record(waiting(false)).await.map_err(Ending::from)?;
            answer?.ok_or_else(|| NotPermitted::Answered(interjections::overtaken(&prepared.call)))?
        }
        None => Approval::Unavailable,
    };
    match answer {
        Approval::Granted => Ok(false),
        Approval::GrantedForSession => Ok(request.standing.is_some()),
        Approval::Refused => Err(denied(prepared, "The user declined this call.")),
        _ => Err(denied(prepared, format!("Denied, as nobody is here to approve it: {}", request.reason))),
    }
}

fn denied(prepared: &PreparedCall, reason: impl Into<String>) -> NotPermitted {
    NotPermitted::Answered(ResultRecord::new(&prepared.call, CallStatus::Denied, reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(reason: &str) -> ApprovalRequest {
        ApprovalRequest::new("action", reason)
    }

    #[test]
    fn a_hook_can_approve_only_a_routine_request() {
        let allow = Some(&Decision::Allow);
        assert_eq!(
            combine(Permission::Ask(request("mode").routine()), allow, request),
            Ok(NeededApproval::GivenByHook)
        );
        assert_eq!(
            combine(Permission::Ask(request("protected")), allow, request),
            Ok(NeededApproval::Ask(request("protected")))
        );
        assert_eq!(combine(Permission::Deny("no".into()), allow, request), Err("no".into()));
    }

    #[test]
    fn a_hook_can_have_a_person_asked_about_an_allowed_call_but_not_a_denied_one() {
        let ask = Decision::Ask("risky".into());
        assert_eq!(combine(Permission::Allow, None, request), Ok(NeededApproval::None));
        assert_eq!(
            combine(Permission::Allow, Some(&ask), request),
            Ok(NeededApproval::Ask(request("risky")))
        );
        assert_eq!(combine(Permission::Deny("no".into()), Some(&ask), request), Err("no".into()));
    }
}
