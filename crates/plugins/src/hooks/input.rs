//! What a hook reads: the event as JSON, and the transcript as a file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bowline_core::log::CallStatus;
use bowline_core::{EventKind, HookContext, HookEvent};
use bowline_tools::{Mode, Policy};
use serde_json::{Value, json};
use tracing::{debug, warn};

use crate::problem::list_folder;

const TRANSCRIPT: &str = "transcript.jsonl";
/// A younger folder may belong to a session that has not locked it yet.
const MIN_ABANDONED_AGE: Duration = Duration::from_secs(60);

/// A private folder for the files that one session's hooks read. It is deleted with the session.
pub(super) struct SessionFiles {
    folder: tempfile::TempDir,
    /// The file is kept locked, which tells other processes that the folder is in use.
    transcript: File,
    /// The `seq` of the last event written.
    written: u64,
}

impl SessionFiles {
    pub fn create(parent: &Path) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
        for abandoned in list_folder(parent).filter(|folder| is_abandoned(folder)) {
            // Another process may be removing it too.
            if let Err(error) = fs::remove_dir_all(&abandoned)
                && error.kind() != io::ErrorKind::NotFound
            {
                warn!(folder = %abandoned.display(), %error, "could not remove an abandoned folder of hook files");
            }
        }
        let folder = tempfile::tempdir_in(parent)?;
        let transcript = File::options().create(true).append(true).open(folder.path().join(TRANSCRIPT))?;
        // It is safe to go on without the lock: where locks do not work, no folder is ever taken for
        // abandoned.
        if let Err(error) = transcript.try_lock_shared() {
            debug!(%error, "could not lock the transcript for hooks");
        }
        Ok(Self { folder, transcript, written: 0 })
    }

    pub fn env_file(&self) -> PathBuf {
        self.folder.path().join("env.sh")
    }

    /// Appends the events since the last call to the transcript, and returns its path.
    pub fn update_transcript(&mut self, context: &HookContext) -> io::Result<PathBuf> {
        for event in context.transcript(self.written) {
            if let Some((role, content)) = transcript_message(event.kind) {
                let message = json!({"role": role, "content": content});
                let line = json!({"type": role, "message": message, "sessionId": context.session_id()});
                self.transcript.write_all(format!("{line}\n").as_bytes())?;
            }
            self.written = event.seq.unwrap_or(self.written);
        }
        Ok(self.folder.path().join(TRANSCRIPT))
    }
}

/// Whether the folder was left behind by a process that was killed.
fn is_abandoned(folder: &Path) -> bool {
    let age =
        folder.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
    age > Some(MIN_ABANDONED_AGE)
        && File::open(folder.join(TRANSCRIPT)).is_ok_and(|file| file.try_lock().is_ok())
}

/// The role and content of an event in the Claude Code transcript format, if it has a place there.
fn transcript_message(event: EventKind) -> Option<(&'static str, Value)> {
    Some(match event {
        EventKind::TurnStarted { prompt, .. }
        | EventKind::Interjected { prompt, .. }
        | EventKind::TurnResumed { prompt: Some(prompt), .. } => ("user", prompt.into()),
        EventKind::Reply { text, calls, .. } => {
            let text = (!text.is_empty()).then(|| json!({"type": "text", "text": text}));
            let calls = calls.into_iter().map(|call| {
                // A model may send arguments that are not JSON.
                let input = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!({}));
                json!({"type": "tool_use", "id": call.id, "name": call.tool, "input": input})
            });
            ("assistant", text.into_iter().chain(calls).collect())
        }
        EventKind::ToolFinished { call_id, status, text, .. } => {
            let is_error = status != CallStatus::Succeeded;
            (
                "user",
                json!([{"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": is_error}]),
            )
        }
        _ => return None,
    })
}

/// The JSON that a handler gets for an event.
pub(super) fn event_json(
    event: &HookEvent,
    context: &HookContext,
    policy: &Policy,
    transcript: &Path,
) -> Value {
    let mut input = json!(event);
    input["session_id"] = context.session_id().into();
    input["transcript_path"] = transcript.to_string_lossy().into();
    if let Some((id, kind)) = context.agent_id().zip(context.agent_type()) {
        input["agent_id"] = id.into();
        input["agent_type"] = kind.into();
        input["agent_transcript_path"] = input["transcript_path"].clone();
    }
    input["cwd"] = context.workspace().to_string_lossy().into();
    input["permission_mode"] = json!(match policy.mode() {
        Mode::ReadOnly => "plan",
        Mode::Workspace => "acceptEdits",
        Mode::Full => "bypassPermissions",
        _ => "default",
    });
    // Make the path absolute for the built-in file tools only. An MCP tool may mean something else by
    // `file_path`.
    let is_file_tool = matches!(event.subject(), Some("Read" | "Write" | "Edit" | "EditWorkbook"));
    if is_file_tool && let Some(Value::String(path)) = input.pointer_mut("/tool_input/file_path") {
        *path = policy.resolve(path).to_string_lossy().into_owned();
    }
    if let HookEvent::PostToolUse { tool_name, tool_response, .. } = event {
        input["tool_response"] = tool_response_json(tool_name, &input["tool_input"], tool_response);
    }
    input
}

/// A tool's result with the fields that hooks written for Claude Code look for, and the whole text as
/// `output`.
fn tool_response_json(tool: &str, input: &Value, text: &str) -> Value {
    let path = &input["file_path"];
    let mut response = match tool {
        "Bash" => json!({"stdout": text, "stderr": "", "interrupted": false, "isImage": false}),
        "Read" => json!({"type": "text", "file": {"filePath": path, "content": text}}),
        "Write" => json!({"filePath": path, "content": input["content"]}),
        "Edit" => {
            json!({"filePath": path, "oldString": input["old_string"], "newString": input["new_string"]})
        }
        _ => json!({"content": text}),
    };
    response["success"] = true.into();
    response["output"] = text.into();
    response
}
