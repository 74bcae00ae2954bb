//! A prompt that waits at the gate, and its stored form.

use bowline_core::store::{Document, DocumentKind};
use bowline_core::{Limits, Requirements};
use serde::{Deserialize, Serialize};

/// The source of a subagent's prompt.
pub const PARENT_SOURCE: &str = "parent";
/// What the log has as the prompt of a turn that only summarises the history.
pub const COMPACT_PROMPT: &str = "/compact";

/// A prompt with everything that its turn needs.
///
/// A stored one is deleted only once its turn's outcome is in the log. After a crash, the stored prompts therefore
/// show which sessions have work left. The document's key is the turn's id.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueuedPrompt {
    /// The id of its turn.
    pub(crate) id: String,
    #[serde(flatten)]
    pub(crate) prompt: Prompt,
    #[serde(rename = "demands")]
    pub(crate) requirements: Requirements,
    pub(crate) limits: Limits,
    /// True if the prompt was aborted while it waited. It stays in the queue only so that its outcome gets logged.
    pub is_aborted: bool,
    /// True if a person's prompt joins the running turn, if there is one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) interjects: bool,
    /// When it was sent, if another turn was running then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) queued_at: Option<jiff::Timestamp>,
    /// True if the prompt is saved in the store. Such a prompt survives a crash, and always gets an outcome in the log.
    #[serde(skip)]
    pub(crate) is_stored: bool,
    /// True if an earlier writer stored the prompt, and so may have died while running it.
    #[serde(skip)]
    pub(crate) is_inherited: bool,
}

impl Document for QueuedPrompt {
    const KIND: DocumentKind = DocumentKind::Queue;
}

impl QueuedPrompt {
    /// The words of a person's prompt or of a wake-up.
    pub fn text(&self) -> Option<&str> {
        self.prompt.text()
    }

    /// Resumes the interrupted turn with this id.
    pub(crate) fn resume(id: String) -> Self {
        Self {
            id,
            prompt: Prompt::Resume,
            requirements: Requirements::default(),
            limits: Limits::default(),
            is_aborted: false,
            queued_at: None,
            interjects: false,
            is_stored: true,
            is_inherited: false,
        }
    }
}

/// A prompt's text, and who wrote it. There is no default: only `Person` has a person's authority.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredPrompt", into = "StoredPrompt")]
pub enum Prompt {
    Person(String),
    /// From the runtime, such as the news that a job has ended.
    Internal(String, WakeUp),
    /// A subagent's task, written by its parent's model.
    Parent(String),
    /// Adds no text, and resumes the session's last turn.
    Resume,
    /// Only has the history summarised. It is never stored.
    Compact,
}

/// What an internal prompt has besides its text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WakeUp {
    /// What sent it, such as `job` or `schedule`.
    pub source: String,
    /// A hash by which duplicates are recognised.
    pub key: String,
    /// True if a person arranged it, as with their own schedule.
    pub is_standing_order: bool,
    /// True if its sender chose its id, and so may send that id again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_chosen_id: bool,
}

/// Stored under the chosen id of a wake-up that was merged, deduplicated or withdrawn. The log has no trace of such
/// a one, and the session must still refuse its id after a restart.
#[derive(Serialize, Deserialize)]
pub struct SpentId;

impl Document for SpentId {
    const KIND: DocumentKind = DocumentKind::WakeUpIds;
}

impl Prompt {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Person(text) | Self::Internal(text, _) | Self::Parent(text) => Some(text),
            Self::Resume | Self::Compact => None,
        }
    }

    pub fn is_internal(&self) -> bool {
        matches!(self, Self::Internal(..))
    }

    /// The key by which duplicates of an internal prompt are recognised.
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::Internal(_, wake_up) => Some(&wake_up.key),
            _ => None,
        }
    }

    pub fn has_chosen_id(&self) -> bool {
        matches!(self, Self::Internal(_, wake_up) if wake_up.has_chosen_id)
    }

    /// Whether it is an internal prompt that no person arranged. Only so many of these may run in a row.
    pub fn is_unrequested(&self) -> bool {
        matches!(self, Self::Internal(_, wake_up) if !wake_up.is_standing_order)
    }
}

/// The stored form of a [`Prompt`].
#[derive(Serialize, Deserialize)]
struct StoredPrompt {
    /// `null` resumes the last turn. If the field is missing, the document is damaged.
    #[serde(deserialize_with = "Option::deserialize")]
    prompt: Option<String>,
    /// A person's prompt has an explicit `null`. If the field is missing, the document is damaged: serde would
    /// otherwise read it as `None`, and so as a person's.
    #[serde(deserialize_with = "Option::deserialize")]
    wake: Option<WakeUp>,
}

impl From<StoredPrompt> for Prompt {
    fn from(stored: StoredPrompt) -> Self {
        match (stored.prompt, stored.wake) {
            (None, _) => Self::Resume,
            (Some(text), Some(wake_up)) => Self::Internal(text, wake_up),
            (Some(text), None) => Self::Person(text),
        }
    }
}

impl From<Prompt> for StoredPrompt {
    fn from(prompt: Prompt) -> Self {
        match prompt {
            Prompt::Person(text) => Self { prompt: Some(text), wake: None },
            Prompt::Internal(text, wake_up) => Self { prompt: Some(text), wake: Some(wake_up) },
            // Subagents' tasks are not stored. If one were, it must not be read back as a person's.
            Prompt::Parent(text) => {
                let wake_up = WakeUp { source: PARENT_SOURCE.to_owned(), ..WakeUp::default() };
                Self { prompt: Some(text), wake: Some(wake_up) }
            }
            Prompt::Resume | Prompt::Compact => Self { prompt: None, wake: None },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn stored(wake: Value) -> Value {
        let demands = json!({"contracts": [], "checks": [], "protect": [], "source": null});
        json!({"id": "t", "prompt": "Go", "wake": wake, "demands": demands, "limits": {}, "isAborted": false})
    }

    fn read(document: Value) -> serde_json::Result<Prompt> {
        serde_json::from_value::<QueuedPrompt>(document).map(|queued| queued.prompt)
    }

    #[test]
    fn a_stored_prompt_is_a_persons_only_if_it_says_so() {
        assert_eq!(read(stored(Value::Null)).unwrap(), Prompt::Person("Go".into()));
        let wake = json!({"source": "job", "key": "k", "isStandingOrder": false});
        assert!(read(stored(wake)).unwrap().is_unrequested());

        let mut damaged = stored(Value::Null);
        damaged.as_object_mut().unwrap().remove("wake");
        assert!(read(damaged).is_err());

        let task = QueuedPrompt { prompt: Prompt::Parent("Go".into()), ..QueuedPrompt::resume("t".into()) };
        assert!(read(json!(task)).unwrap().is_internal());
    }
}
