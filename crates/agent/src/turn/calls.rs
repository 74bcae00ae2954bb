//! Permitting and running a reply's tool calls.

use std::sync::Arc;
use std::time::Duration;

use bowline_wire::ToolCall;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use serde_json::Value;
use tokio::time::Instant;

use super::{Ending, Turn, millis};
use crate::isolation::caught;
use crate::log::{CallStatus, Record, ResultRecord};
use crate::{Approval, EventKind, Outcome, Permission, Tool, ToolContext, ToolError, text};

/// Read-only calls that run at the same time.
const MAX_PARALLEL_CALLS: usize = 8;
/// How long a cancelled tool has to hand over what it has.
const WIND_DOWN: Duration = Duration::from_secs(2);
/// The most text that a result may hold.
const MAX_RESULT_BYTES: usize = 16 << 20;

/// A call that may run.
struct Permitted {
    call: ToolCall,
    tool: Arc<dyn Tool>,
    input: Value,
    context: ToolContext,
}

/// A call's result, and whether it ends the turn.
struct Finished {
    result: ResultRecord,
    is_fatal: bool,
}

pub(super) fn interrupted(call: &ToolCall) -> ResultRecord {
    let text = "This call was interrupted and may have run, in whole or in part. Check its effects before you repeat it.";
    ResultRecord::new(call, CallStatus::Interrupted, text)
}

impl Turn<'_> {
    /// Answers every open call, in order. Neighbouring read-only calls run together.
    pub(super) async fn run_calls(&mut self) -> Result<(), Ending> {
        let calls = self.state().unanswered.clone();
        let is_read_only = |call: &ToolCall| self.tool(&call.name).is_some_and(|tool| tool.is_read_only());
        let groups: Vec<_> =
            calls.chunk_by(|left, right| is_read_only(left) && is_read_only(right)).collect();
        let mut fatal = None;
        for batch in groups.into_iter().flat_map(|group| group.chunks(MAX_PARALLEL_CALLS)).collect::<Vec<_>>()
        {
            let mut running = FuturesOrdered::new();
            for call in batch {
                let decided = match fatal {
                    None => self.stop.run_until_cancelled(self.permit(call)).await,
                    Some(_) => None,
                };
                let unstarted =
                    || Err(ResultRecord::new(call, CallStatus::NotRun, "Not run: the turn ended first."));
                running.push_back(execute(decided.unwrap_or_else(unstarted)));
            }
            while let Some(Finished { result, is_fatal }) = running.next().await {
                if is_fatal {
                    fatal = Some(Ending::new(Outcome::Failed, format!("{}: {}", result.tool, result.text)));
                }
                self.record(vec![Record::ToolResult(result)]).await?;
            }
        }
        fatal.map_or(Ok(()), Err)
    }

    fn tool(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        let position = self.tool_names.iter().position(|known| known == name)?;
        self.session.equipment.tools.get(position)
    }

    /// The call ready to run, or the result that it gets instead.
    async fn permit(&self, call: &ToolCall) -> Result<Permitted, ResultRecord> {
        let failed = |text: String| ResultRecord::new(call, CallStatus::Failed, text);
        let denied = |text: String| ResultRecord::new(call, CallStatus::Denied, text);
        let Some(tool) = self.tool(&call.name).cloned() else {
            return Err(failed(format!(
                "There is no tool {:?}. The tools are: {}.",
                call.name,
                self.tool_names.join(", ")
            )));
        };
        let input = parse_arguments(&call.arguments).map_err(failed)?;
        let summary = tool.summary(&input);
        self.session.emit(EventKind::ToolStarted {
            call_id: call.id.clone(),
            tool: call.name.clone(),
            summary,
        });

        let mut context = ToolContext::new(&self.session.info.workspace, self.stop.clone());
        match tool.permission(&input, &context).await {
            Permission::Allow => {}
            Permission::Deny(reason) => return Err(denied(reason)),
            Permission::Ask(request) => {
                let answer = match &self.session.equipment.approver {
                    Some(approver) => approver.approve(&request).await,
                    None => Approval::Unavailable,
                };
                match answer {
                    Approval::Granted => context = context.with_approval(),
                    Approval::Refused => return Err(denied("The user declined this call.".to_owned())),
                    Approval::Unavailable => {
                        return Err(denied(format!(
                            "Denied, as nobody is here to approve it: {}",
                            request.reason
                        )));
                    }
                }
            }
        }
        Ok(Permitted { call: call.clone(), tool, input, context })
    }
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

async fn execute(decided: Result<Permitted, ResultRecord>) -> Finished {
    let Permitted { call, tool, input, context } = match decided {
        Ok(permitted) => permitted,
        Err(result) => return Finished { result, is_fatal: false },
    };
    let started = Instant::now();
    let overdue = async {
        context.cancel().cancelled().await;
        tokio::time::sleep(WIND_DOWN).await;
    };
    let returned = tokio::select! {
        returned = caught(tool.call(input, &context)) => Some(returned),
        () = overdue => None,
    };
    let is_fatal = matches!(returned, Some(Ok(Err(ToolError::Fatal(_)))));
    let result = |status, text| ResultRecord::new(&call, status, text);
    let mut result = match returned {
        Some(Ok(Ok(output))) => {
            ResultRecord { images: output.images, ..result(CallStatus::Succeeded, output.text) }
        }
        Some(Ok(Err(ToolError::Denied { output, reason }))) => result(
            CallStatus::Denied,
            format!("{}\n{reason}", output.trim_end()).trim_start_matches('\n').to_owned(),
        ),
        Some(Ok(Err(error))) if context.cancel().is_cancelled() => {
            result(CallStatus::Interrupted, format!("{error}\n{}", interrupted(&call).text))
        }
        Some(Ok(Err(error))) => result(CallStatus::Failed, error.to_string()),
        Some(Err(panic)) => {
            result(CallStatus::Failed, format!("The tool broke, and may have run in part: {panic}"))
        }
        None => interrupted(&call),
    };
    if result.text.len() > MAX_RESULT_BYTES {
        result.text =
            format!("{}\n[cut at {MAX_RESULT_BYTES} bytes]", text::head(&result.text, MAX_RESULT_BYTES));
    }
    result.duration_ms = millis(started.elapsed());
    Finished { result, is_fatal }
}
