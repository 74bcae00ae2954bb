//! A person's messages that join the running turn. No further call starts until the model has seen them.

use bowline_core::log::{CallStatus, NoteKind, Record, ResultRecord};
use bowline_core::{HookEvent, text};
use bowline_wire::ToolCall;

use super::ending::Ending;
use super::turn_context::TurnContext;
use super::{hook_effects, notes};
use crate::hooks::HookAnswer;

/// The ids and texts of the messages that this turn has not seen.
async fn unseen(turn: &TurnContext<'_>) -> Vec<(String, String)> {
    let mut waiting = turn.session.config.persons_gate().interjections().await;
    waiting.retain(|(id, _)| !turn.seen_interjections.contains(id));
    waiting
}

pub async fn are_waiting(turn: &TurnContext<'_>) -> bool {
    !unseen(turn).await.is_empty()
}

/// Resolves once a message waits that this turn has not seen.
pub async fn arrival(turn: &TurnContext<'_>) {
    loop {
        let added = turn.session.config.persons_gate().prompt_added();
        if are_waiting(turn).await {
            return;
        }
        added.await;
    }
}

/// The result of a call that a message came before.
pub fn overtaken(call: &ToolCall) -> ResultRecord {
    ResultRecord::new(call, CallStatus::NotRun, "Not run: the user has sent a message, which follows.")
}

/// Adds the waiting messages to the conversation, unless a hook blocks them. A subagent is only told of them, and leaves
/// them for the turn that it works for.
pub async fn deliver(turn: &mut TurnContext<'_>) -> Result<(), Ending> {
    for (id, prompt) in unseen(turn).await {
        let is_root = turn.session.delegation().is_none();
        turn.seen_interjections.insert(id.clone());
        let event = HookEvent::user_prompt_submit(prompt.clone());
        let mut answers = hook_effects::collect_answers(turn, &event).await?;
        let is_blocked = answers.iter().any(HookAnswer::halts_or_blocks);
        if !is_root {
            let news = format!(
                "The user has just written to the agent that you work for. Heed it where it bears on your task:\n{prompt}"
            );
            turn.log
                .record(Vec::from_iter((!is_blocked).then(|| notes::note(NoteKind::Warning, &news))))
                .await?;
            continue;
        }
        if is_blocked {
            answers.iter_mut().for_each(HookAnswer::discard_effects);
        } else {
            let prompt = text::escape_runtime_tags(&prompt);
            turn.log.record(vec![Record::Interjected { id: id.clone(), prompt }]).await?;
        }
        turn.session.gate().mark_delivered(&id).await;
        let output = hook_effects::apply(turn, &event, answers).await?;
        turn.log
            .notify(output.block.map(|reason| format!("a hook blocked your message: {}", reason.trim())))
            .await?;
        turn.log.record(Vec::from_iter(output.expansion.map(|text| notes::expansion(&text)))).await?;
    }
    Ok(())
}
