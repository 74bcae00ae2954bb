//! Running the tool calls of a reply.

use std::time::Duration;

use bowline_core::log::{CallStatus, OpenTurn, Record, ResultRecord};
use bowline_core::panics::caught;
use bowline_core::{AGENT_TOOL, HookEvent, Outcome, ToolError, text};
use bowline_wire::ToolCall;
use bowline_workspace::Author;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use serde_json::Value;
use tokio::time::Instant;
use tracing::{debug, error};

use super::cancellation::millis;
use super::ending::Ending;
use super::hook_effects::run_hooks;
use super::interjections;
use super::permission::{NotPermitted, PreparedCall, permit};
use super::turn_context::TurnContext;

/// The most calls that run at the same time.
const MAX_PARALLEL_CALLS: usize = 8;
/// How long a cancelled tool has to return a partial result before it is dropped.
const CANCEL_GRACE: Duration = Duration::from_secs(2);
const MAX_RESULT_BYTES: usize = 16 << 20;
const INTERRUPTED: &str = "This call was interrupted and may have run, in whole or in part. Check its effects before you repeat it.";

struct FinishedCall {
    result: ResultRecord,
    /// The input that the tool ran with, or `None` if it did not run.
    input: Option<Value>,
    /// Whether the tool reported an error that fails the turn.
    is_fatal: bool,
}

/// Logs a result for every open call, in order. Consecutive read-only calls run at the same time, and so do
/// consecutive subagents.
///
/// If something ends the turn, the remaining calls are still answered, as not run.
pub async fn run_all(turn: &mut TurnContext<'_>) -> Result<(), Ending> {
    let calls = turn.log.state().unanswered.clone();
    let tools = &turn.session.config.tools;
    let is_read_only = |call: &ToolCall| tools.find(&call.name).is_some_and(|tool| tool.is_read_only());
    let can_overlap = |left: &ToolCall, right: &ToolCall| {
        (is_read_only(left) && is_read_only(right)) || (left.name == AGENT_TOOL && right.name == AGENT_TOOL)
    };
    let batches: Vec<_> =
        calls.chunk_by(can_overlap).flat_map(|group| group.chunks(MAX_PARALLEL_CALLS)).collect();
    let mut ending = None;
    for batch in batches {
        let mut running = FuturesOrdered::new();
        let mut activity = None;
        for call in batch {
            let mut permitted = permit_unless_ended(turn, call, &mut ending).await;
            if let Ok(prepared) = &mut permitted
                && prepared.tool.may_write_files()
            {
                match turn.begin_writing(Author::Call).await {
                    // Recording the folder takes time, in which the person may have written.
                    Ok(begun) if interjections::are_waiting(turn).await => {
                        activity = Some(begun);
                        permitted = Err(interjections::overtaken(call));
                    }
                    Ok(begun) => prepared.context.activity = Some(activity.insert(begun).keep_running()),
                    Err(cause) => {
                        ending = Some(cause);
                        permitted = Err(not_run(call));
                    }
                }
            }
            // The lease may have expired while a person was being asked.
            turn.log.ensure_writer()?;
            running.push_back(async move {
                match permitted {
                    Ok(prepared) => execute(prepared).await,
                    Err(result) => FinishedCall { result, input: None, is_fatal: false },
                }
            });
        }
        while let Some(finished) = running.next().await {
            record_result(turn, finished, &mut ending).await?;
        }
        if let Some(activity) = activity
            && let Err(error) = activity.finish().await
        {
            ending.get_or_insert(error.into());
        }
    }
    ending.map_or(Ok(()), Err)
}

/// Results for the calls that are open when a turn ends or is resumed. Any of them may have run, unless it was waiting
/// for an approval.
pub fn interrupt_open_calls(turn: &OpenTurn) -> Vec<Record> {
    let (status, text) = if turn.is_awaiting_approval {
        (CallStatus::NotRun, "Not run: the turn was interrupted while it waited for an approval.")
    } else {
        (CallStatus::Interrupted, INTERRUPTED)
    };
    turn.unanswered.iter().map(|call| Record::ToolResult(ResultRecord::new(call, status, text))).collect()
}

/// Returns the call, ready to run, or else the result that it gets without running.
async fn permit_unless_ended(
    turn: &mut TurnContext<'_>,
    call: &ToolCall,
    ending: &mut Option<Ending>,
) -> Result<PreparedCall, ResultRecord> {
    if ending.is_none() {
        if interjections::are_waiting(turn).await {
            return Err(interjections::overtaken(call));
        }
        match permit(turn, call).await {
            // Hooks and approvals take time, in which the person may have written.
            Ok(_) if interjections::are_waiting(turn).await => return Err(interjections::overtaken(call)),
            Ok(prepared) => return Ok(prepared),
            Err(NotPermitted::Answered(result)) => return Err(result),
            Err(NotPermitted::TurnEnded(cause)) => *ending = Some(cause),
        }
    }
    Err(not_run(call))
}

fn not_run(call: &ToolCall) -> ResultRecord {
    ResultRecord::new(call, CallStatus::NotRun, "Not run: the turn ended first.")
}

async fn execute(PreparedCall { call, tool, input, context }: PreparedCall) -> FinishedCall {
    let started = Instant::now();
    let grace_is_over = async {
        context.cancel().cancelled().await;
        tokio::time::sleep(CANCEL_GRACE).await;
    };
    let returned = tokio::select! {
        returned = caught(tool.call(input.clone(), &context)) => Some(returned),
        () = grace_is_over => None,
    };
    let is_fatal = matches!(returned, Some(Ok(Err(ToolError::Fatal(_)))));
    let result = |status, text| ResultRecord::new(&call, status, text);
    let mut result = match returned {
        Some(Ok(Ok(output))) => ResultRecord {
            images: output.images,
            edit: output.edit,
            ..result(CallStatus::Succeeded, output.text)
        },
        Some(Ok(Err(ToolError::Denied { output, reason }))) => {
            let text = format!("{}\n{reason}", output.trim_end());
            let denied = result(CallStatus::Denied, text.trim_start_matches('\n').to_owned());
            ResultRecord { partly_ran: !output.is_empty(), ..denied }
        }
        Some(Ok(Err(error))) if context.cancel().is_cancelled() => {
            result(CallStatus::Interrupted, format!("{error}\n{INTERRUPTED}"))
        }
        Some(Ok(Err(error))) => result(CallStatus::Failed, error.to_string()),
        Some(Err(panic)) => {
            error!(tool = %call.name, "a tool panicked");
            result(CallStatus::Failed, format!("The tool broke, and may have run in part: {panic}"))
        }
        None => result(CallStatus::Interrupted, INTERRUPTED.to_owned()),
    };
    result.duration_ms = millis(started.elapsed());
    debug!(tool = %call.name, status = ?result.status, duration_ms = result.duration_ms, "tool call finished");
    FinishedCall { result, input: Some(input), is_fatal }
}

/// Runs the hooks for a finished call and logs its result. The first reason to end the turn is kept in `ending`.
async fn record_result(
    turn: &mut TurnContext<'_>,
    finished: FinishedCall,
    ending: &mut Option<Ending>,
) -> Result<(), Ending> {
    let FinishedCall { mut result, input, is_fatal } = finished;
    if is_fatal {
        ending.get_or_insert(Ending::new(Outcome::Failed, format!("{}: {}", result.tool, result.text)));
    }
    if let Some(input) = input
        && !turn.session.config.hooks.is_empty()
    {
        turn.session.secrets().redact(&mut result.text);
        match run_hooks(turn, post_tool_event(&result, input)).await {
            Ok(output) => result.text = output.updated_output.unwrap_or(result.text),
            Err(cause) => {
                ending.get_or_insert(cause);
            }
        }
    }
    if result.text.len() > MAX_RESULT_BYTES {
        result.text =
            format!("{}\n[cut at {MAX_RESULT_BYTES} bytes]", text::head(&result.text, MAX_RESULT_BYTES));
    }
    Ok(turn.log.record(vec![Record::ToolResult(result)]).await?)
}

fn post_tool_event(result: &ResultRecord, input: Value) -> HookEvent {
    let ResultRecord { tool, call_id, text, status, .. } = result;
    if *status == CallStatus::Succeeded {
        return HookEvent::post_tool_use(tool.clone(), input, call_id.clone(), text.clone());
    }
    let is_interrupt = *status == CallStatus::Interrupted;
    HookEvent::post_tool_use_failure(tool.clone(), input, call_id.clone(), text.clone(), is_interrupt)
}
