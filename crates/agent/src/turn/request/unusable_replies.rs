//! Replies that leave the model with something to answer although they did no work: one that was refused or cut off
//! inside a tool call, and one that printed a call as text. Without a limit, each could repeat until the step limit.

use bowline_core::Outcome;
use bowline_core::log::{Entry, NoteKind, Record, ReplyRecord};
use bowline_core::text;
use bowline_wire::{StopReason, ToolSpec, has_printed_call};
use serde_json::Value;

use crate::turn::ending::Ending;

/// This many replies in a row that run out of output tokens end the turn.
const MAX_CUT_REPLIES: usize = 3;
/// This many replies in a row that print a call end the turn.
const MAX_PRINTED_CALLS: usize = 3;

/// Fails if the replies since the last prompt show that asking again is pointless.
pub fn ensure_worth_asking(entries: &[Entry]) -> Result<(), Ending> {
    let is_prompt = |record: &Record| record.is_prompt() || matches!(record, Record::AttemptFailed(_));
    let newest_first =
        || entries.iter().rev().map(|entry| &entry.record).take_while(|record| !is_prompt(record));
    let replies = || {
        newest_first().filter_map(|record| if let Record::Reply(reply) = record { Some(reply) } else { None })
    };
    let Some(last) = replies().next() else { return Ok(()) };
    if last.stop == StopReason::Refused {
        return Err(Ending::new(Outcome::Failed, "the model declined the task"));
    }
    if replies().take_while(|reply| reply.stop == StopReason::OutputLimit).count() >= MAX_CUT_REPLIES {
        return Err(Ending::new(Outcome::LimitReached, "the model kept running out of output tokens"));
    }
    let is_cut = |reply: &&ReplyRecord| reply.stop == StopReason::OutputLimit || ends_inside_call(reply);
    if replies().take_while(is_cut).count() >= MAX_CUT_REPLIES {
        let reason =
            "the model's tool calls kept ending half way, probably because it ran out of output tokens";
        return Err(Ending::new(Outcome::LimitReached, reason));
    }
    let printed_calls = newest_first()
        .take_while(|record| !matches!(record, Record::ToolResult(_)))
        .filter(|record| matches!(record, Record::Note { kind: NoteKind::PrintedCall, .. }));
    if printed_calls.count() >= MAX_PRINTED_CALLS {
        let reason = format!(
            "{} kept printing its tool calls as text, so they were not run. Use a model that can call tools, and a \
             server that parses its calls",
            last.model
        );
        return Err(Ending::new(Outcome::Failed, reason));
    }
    Ok(())
}

/// Some servers give `tool_calls` as the reason whenever there is a call, also when the output limit has cut it off.
fn ends_inside_call(reply: &ReplyRecord) -> bool {
    let last = reply.calls().last();
    last.is_some_and(|call| serde_json::from_str::<Value>(&call.arguments).is_err_and(|error| error.is_eof()))
}

/// The note that asks for a real call, if the reply printed one in place of making it. A printed call is never run,
/// because the model may only be quoting a file or a web page.
pub fn note_on_printed_call(reply: &ReplyRecord, tools: &[ToolSpec]) -> Option<Record> {
    if reply.stop != StopReason::Finished
        || reply.calls().next().is_some()
        || !has_printed_call(&reply.text(), tools)
    {
        return None;
    }
    let note = "You wrote a tool call as text, so nothing was run. Make it again as a real tool call. If you only meant \
                to quote it, answer again with the quotation in a ```text block.";
    Some(Record::Note { kind: NoteKind::PrintedCall, text: text::wrap("note", &[], note) })
}
