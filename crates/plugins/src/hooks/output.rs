//! Interprets a handler's exit status and output.

use bowline_core::{Decision, HookError, HookOutput, text};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::abbreviate_list;

const PATCH_KEYS: [&str; 5] = ["provider", "model", "maxOutputTokens", "temperature", "metadata"];
/// The most of a failed hook's standard error that is reported.
const MAX_ERROR_BYTES: usize = 1024;
const NO_REASON: &str = "a hook objected, and gave no reason";

/// What a handler printed and how it ended. A successful HTTP response counts as exit status 0.
#[derive(Default)]
pub struct HandlerOutput {
    /// The exit status.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// Whether it left processes running, which were then stopped.
    pub left_children: bool,
    /// The tool's result that the handler was given, if any.
    pub tool_result: String,
}

impl HandlerOutput {
    /// Standard output and standard error, each without a byte order mark or the space around it.
    fn printed(&self) -> [&str; 2] {
        [&self.stdout, &self.stderr].map(|stream| stream.trim_start_matches('\u{feff}').trim())
    }
}

/// Reads the JSON that a handler printed into a [`HookOutput`].
struct JsonReader<'a> {
    event: &'a str,
    tool_result: &'a str,
    output: HookOutput,
    /// The parts of the output that could not be used.
    problems: Vec<String>,
}

/// What a handler asks for at `event`. With `blocks_on_error`, output that cannot be used is an error.
pub fn interpret(event: &str, ended: &HandlerOutput, blocks_on_error: bool) -> Result<HookOutput, HookError> {
    let mut reader = JsonReader {
        event,
        tool_result: &ended.tool_result,
        output: HookOutput::default(),
        problems: Vec::new(),
    };
    let [stdout, stderr] = ended.printed();
    let is_context = matches!(event, "SessionStart" | "UserPromptSubmit");
    let parsed = stdout.starts_with('{').then(|| serde_json::from_str::<Value>(stdout));
    let failure = || format!("exit status {}: {}", ended.code, text::tail(stderr, MAX_ERROR_BYTES));
    match (&parsed, ended.code) {
        (Some(Ok(json)), _) => reader.read(json),
        (_, 2) => {}
        (_, 0) if is_context => reader.output.additional_context = non_blank(&stdout.into()),
        (Some(Err(error)), 0) => reader.problems.push(format!("its output is not valid JSON: {error}")),
        (None, 0) => {}
        _ => return Err(HookError::new(failure().trim_end_matches([':', ' ']))),
    }
    let JsonReader { mut output, mut problems, .. } = reader;
    if ended.code == 2 && event != "PermissionRequest" {
        let reason = block_reason(ended);
        output.decision = None;
        match event {
            "SessionStart" | "SessionEnd" | "SubagentStart" => output.messages.push(reason),
            _ => output.block = Some(reason),
        }
    } else if ended.code != 0 && blocks_on_error {
        problems.push(failure());
    }
    if blocks_on_error && !problems.is_empty() && output.block.is_none() && output.halt.is_none() {
        return Err(HookError::new(problems.join("; ")));
    }
    output.messages.extend(problems.iter().map(|problem| format!("in its {event} hook, {problem}")));
    if ended.left_children {
        output.messages.push(format!("its {event} hook left processes running, which were stopped"));
    }
    Ok(output)
}

/// The reason that a handler gave for exiting with status 2, which blocks.
pub(super) fn block_reason(ended: &HandlerOutput) -> String {
    let [stdout, stderr] = ended.printed();
    // Output that is not JSON has no fields, and is used as plain text below.
    let json: Value = serde_json::from_str(stdout).unwrap_or_default();
    let reason = reason_in(&json).or_else(|| non_blank(&stderr.into()));
    let reason = reason.or_else(|| non_blank(&json["hookSpecificOutput"]["additionalContext"]));
    reason.or_else(|| non_blank(&stdout.into())).unwrap_or_else(|| NO_REASON.to_owned())
}

/// The value, if it is a string that is not blank.
fn non_blank(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned)
}

fn reason_in(json: &Value) -> Option<String> {
    non_blank(&json["hookSpecificOutput"]["permissionDecisionReason"]).or_else(|| non_blank(&json["reason"]))
}

impl JsonReader<'_> {
    fn read(&mut self, json: &Value) {
        self.output.messages.extend(non_blank(&json["systemMessage"]));
        if json["continue"] == false {
            self.output.halt = Some(non_blank(&json["stopReason"]).unwrap_or_else(|| NO_REASON.to_owned()));
        }
        // Fall back on the message for the person: some hooks explain a denial only there, and the model
        // needs a reason too.
        let reason =
            reason_in(json).or_else(|| non_blank(&json["systemMessage"])).unwrap_or_else(|| NO_REASON.into());
        match self.field::<String>(json, "decision").as_deref() {
            Some("block") => self.output.block = Some(reason.clone()),
            Some("approve") if self.event == "PreToolUse" => self.output.decision = Some(Decision::Allow),
            None | Some("approve" | "allow") => {}
            Some(other) => self.problems.push(format!("{other:?} is not a decision: use \"block\"")),
        }
        let Some(specific) = self.field::<Map<_, _>>(json, "hookSpecificOutput").map(Value::Object) else {
            let misplaced =
                ["permissionDecision", "updatedToolOutput"].into_iter().filter(|key| !json[key].is_null());
            self.problems
                .extend(misplaced.map(|key| format!("{key} was ignored: it belongs in hookSpecificOutput")));
            return;
        };
        if let Some(named) = non_blank(&specific["hookEventName"]).filter(|named| named != self.event) {
            self.problems.push(format!("hookSpecificOutput is for {named}, and was ignored"));
            return;
        }
        self.output.additional_context =
            self.field(&specific, "additionalContext").and_then(|text| non_blank(&text));
        for entry in self.field::<Vec<Value>>(&specific, "dynamicContext").unwrap_or_default() {
            match serde_json::from_value(entry) {
                Ok(entry) => self.output.context.push(entry),
                Err(error) => self.problems.push(format!("dynamicContext was ignored in part: {error}")),
            }
        }
        self.output.contracts = self.field(&specific, "artifactContracts").unwrap_or_default();
        match self.event {
            "PreToolUse" => self.read_permission(&specific, reason),
            "PermissionRequest" => self.read_approval(&specific["decision"]),
            "PostToolUse" => {
                let keys = ["updatedToolOutput", "updatedMCPToolOutput"];
                self.output.updated_output =
                    keys.into_iter().find_map(|key| result_text(&specific[key], self.tool_result));
            }
            "PreModelRequest" => self.read_request_patch(&specific),
            _ => {}
        }
        if self.event != "PreModelRequest" {
            let misplaced =
                ["systemPrompt", "modelRequestPatch"].into_iter().filter(|key| !specific[key].is_null());
            self.output
                .messages
                .extend(misplaced.map(|key| format!("{key} was ignored: it is for PreModelRequest")));
        }
    }

    /// Reads an optional field. One of the wrong type is recorded as a problem.
    fn field<T: DeserializeOwned>(&mut self, object: &Value, key: &str) -> Option<T> {
        let value = object.get(key).filter(|value| !value.is_null())?;
        T::deserialize(value).map_err(|error| self.problems.push(format!("{key} was ignored: {error}"))).ok()
    }

    fn read_permission(&mut self, specific: &Value, reason: String) {
        self.output.updated_input = self.field(specific, "updatedInput").map(Value::Object);
        match self.field::<String>(specific, "permissionDecision").as_deref() {
            Some("allow") => self.output.decision = Some(Decision::Allow),
            Some("ask" | "defer") => self.output.decision = Some(Decision::Ask(reason)),
            Some("deny") => self.output.block = Some(reason),
            Some(other) => {
                self.problems.push(format!("{other:?} is not a permissionDecision: use allow, ask or deny"))
            }
            None => {}
        }
    }

    fn read_approval(&mut self, decision: &Value) {
        let reason = non_blank(&decision["message"]).unwrap_or_else(|| NO_REASON.to_owned());
        match self.field::<String>(decision, "behavior").as_deref() {
            Some("allow") => {
                self.output.decision = Some(Decision::Allow);
                self.output.updated_input = self.field(decision, "updatedInput").map(Value::Object);
            }
            Some("deny") if decision["interrupt"] == true => self.output.halt = Some(reason),
            Some("deny") => self.output.block = Some(reason),
            Some(other) => self.problems.push(format!("{other:?} is not a behavior: use allow or deny")),
            None => {}
        }
    }

    fn read_request_patch(&mut self, specific: &Value) {
        self.output.system_prompt = self.field(specific, "systemPrompt").and_then(|text| non_blank(&text));
        let written = self.field::<Map<_, _>>(specific, "modelRequestPatch").unwrap_or_default();
        let others: Vec<_> =
            written.keys().filter(|key| !PATCH_KEYS.contains(&key.as_str())).cloned().collect();
        if !others.is_empty() {
            let others = abbreviate_list(&others);
            let keys = PATCH_KEYS.join(", ");
            self.output.messages.push(format!("modelRequestPatch ignored {others}: it takes only {keys}"));
        }
        let written = Value::Object(written);
        self.output.patch.provider = self.field(&written, "provider");
        self.output.patch.model = self.field(&written, "model");
        // The cast saturates, and the model's own limit applies later.
        self.output.patch.max_output_tokens =
            self.field::<f64>(&written, "maxOutputTokens").map(|tokens| tokens as u32);
        self.output.patch.temperature = self.field(&written, "temperature");
        self.output.patch.metadata = self.field(&written, "metadata").unwrap_or_default();
    }
}

/// The text of an updated output, which is a string, an edited copy of the `tool_response` object, or the text
/// blocks of an MCP result.
fn result_text(value: &Value, original: &str) -> Option<String> {
    let blocks = value.as_array().or(value["content"].as_array());
    let texts = blocks
        .and_then(|blocks| blocks.iter().map(|block| block["text"].as_str()).collect::<Option<Vec<_>>>());
    if let Some(texts) = texts {
        return Some(texts.join("\n"));
    }
    // The object has the result twice, and a hook may have edited either.
    let places = ["", "/output", "/stdout", "/file/content", "/content"];
    let texts = || places.iter().filter_map(|at| value.pointer(at)?.as_str());
    let known = texts().find(|text| *text != original).or_else(|| texts().next());
    (!value.is_null()).then(|| known.map_or_else(|| value.to_string(), str::to_owned))
}
