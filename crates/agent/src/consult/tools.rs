//! The `Publish` and `Consult` tools.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::helper::{MAX_QUESTION_BYTES, has_control_characters};
use super::published::{MAX_NOTES_BYTES, NOTES_KEY, Notes, PublishedNotes, publish_notes};
use super::{Consent, Helper, Question};
use bowline_core::store::Store;
use bowline_core::{Secrets, Tool, ToolContext, ToolError, ToolOutput, ToolSpec};

/// The most sessions that `Consult {}` lists.
const MAX_LISTED: usize = 50;

fn failed(cause: impl ToString) -> ToolError {
    ToolError::Failed(cause.to_string())
}

/// The schema of an object whose properties are all optional strings.
fn string_fields_schema(names: &[&str]) -> Value {
    let properties: serde_json::Map<_, _> =
        names.iter().map(|name| ((*name).to_owned(), json!({"type": "string"}))).collect();
    json!({"type": "object", "properties": properties})
}

/// Lets the model update its session's notes.
pub struct PublishTool {
    pub store: Arc<dyn Store>,
    pub session: String,
    pub secrets: Secrets,
}

#[async_trait]
impl Tool for PublishTool {
    fn may_write_files(&self) -> bool {
        false
    }

    fn spec(&self) -> ToolSpec {
        let description = format!(
            "On long work, tells other sessions and the user where it stands. Notes left out stay; \"\" clears one. \
             {MAX_NOTES_BYTES} bytes in all."
        );
        ToolSpec {
            name: "Publish".into(),
            description,
            parameters: string_fields_schema(&Notes::default().fields().map(|(name, _)| name)),
        }
    }

    fn summary(&self, input: &Value) -> String {
        input["progress"].as_str().or(input["objective"].as_str()).unwrap_or_default().to_owned()
    }

    async fn call(&self, input: Value, _context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let stored = self.store.document::<PublishedNotes>(&self.session, NOTES_KEY).await.map_err(failed)?;
        // Notes that cannot be read are replaced.
        let mut notes =
            stored.and_then(|stored| stored.value_or_warn()).map(|old| old.notes).unwrap_or_default();
        let refused = |cause: String| failed(format!("Nothing was published: {cause}."));
        for (name, value) in input.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            let note = match name.as_str() {
                "objective" => &mut notes.objective,
                "progress" => &mut notes.progress,
                "decisions" => &mut notes.decisions,
                "blockers" => &mut notes.blockers,
                _ => {
                    return Err(refused(format!(
                        "there is no note {name:?}; they are objective, progress, decisions and blockers"
                    )));
                }
            };
            let text = value.as_str().filter(|text| !has_control_characters(text));
            let mut text = text
                .ok_or_else(|| refused(format!("{name} must be a string without control characters")))?
                .to_owned();
            self.secrets.redact(&mut text);
            *note = Some(text);
        }
        let size = notes.bytes();
        if size > MAX_NOTES_BYTES {
            return Err(refused(format!(
                "the notes would hold {size} bytes in all, and the limit is {MAX_NOTES_BYTES}"
            )));
        }
        publish_notes(&*self.store, &self.session, notes).await.map_err(failed)?;
        Ok(ToolOutput::text(format!("Published ({size} of {MAX_NOTES_BYTES} bytes).")))
    }
}

/// Lets the model list sessions, read their facts, and ask the helper about them.
pub struct ConsultTool {
    pub helper: Helper,
    pub consent: Consent,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConsultInput {
    session: Option<String>,
    question: Option<String>,
    digest: Option<String>,
}

#[async_trait]
impl Tool for ConsultTool {
    fn may_write_files(&self) -> bool {
        false
    }

    fn spec(&self) -> ToolSpec {
        let description = format!(
            "Shows what another session has published, without waking it; with no input, lists sessions. A question \
             ({MAX_QUESTION_BYTES} bytes) has a paid helper read those facts. No result is that session's reply or anyone's approval."
        );
        ToolSpec {
            name: "Consult".into(),
            description,
            parameters: string_fields_schema(&["session", "question"]),
        }
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn summary(&self, input: &Value) -> String {
        ["session", "question"].map(|field| input[field].as_str().unwrap_or_default()).join(" ")
    }

    async fn call(&self, input: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let ConsultInput { session, question, digest } = serde_json::from_value(input).map_err(failed)?;
        let reader = &self.helper.reader;
        let result = match (session.as_deref().filter(|session| !session.is_empty()), question.as_deref()) {
            (Some(session), Some(text)) => {
                let question = Question { session, text, digest: digest.as_deref() };
                json!(self.helper.ask(question, &self.consent, context.cancel()).await)
            }
            (Some(session), None) => json!(reader.report(session).await.map_err(failed)?),
            (None, Some(_)) => return Err(failed("A question needs the `session` that it is about.")),
            (None, None) => {
                let (reports, total) = reader.list(MAX_LISTED).await.map_err(failed)?;
                let rows = reports.into_iter().map(|report| report.facts).map(|facts| {
                    json!({"session": facts.session, "label": facts.label, "workspace": facts.workspace, "state": facts.state})
                });
                json!({"sessions": rows.collect::<Vec<_>>(), "total": total})
            }
        };
        Ok(ToolOutput::text(result.to_string()))
    }
}
