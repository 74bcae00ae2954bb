//! What a subscriber receives: the session's events, and the hub's own about approvals and lost events.

use std::sync::Arc;

use bowline_core::Event;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One item of a subscription. Its JSON is an object with a `type`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Update {
    Event(Arc<Event>),
    Hub(HubEvent),
}

/// An event that the hub adds to a session's own. None is stored in the log.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum HubEvent {
    /// A later subscriber receives this too, if the approval is still pending.
    #[schema(value_type = PendingApproval)]
    ApprovalRequested(Arc<PendingApproval>),
    ApprovalResolved {
        id: String,
        result: ApprovalEnd,
    },
    /// Transient events, such as text deltas, were lost. No stored event was, and the pending approvals are
    /// announced again.
    Lagged,
}

/// A call that runs only if a person agrees.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PendingApproval {
    pub id: String,
    /// The id of the tool call that needs the approval.
    pub call_id: Option<String>,
    /// What would happen, in one line.
    pub action: String,
    /// The whole command, or the diff of a change.
    pub detail: Option<String>,
    /// Why the call needs approval.
    pub reason: String,
    /// What a person would allow by approving for the rest of the session. Null if only this call can be approved.
    #[serde(rename = "standing")]
    pub session_grant: Option<String>,
    /// When the call is denied if nobody has answered.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

/// How a pending approval ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalEnd {
    Granted,
    /// The call was granted, and so was all that [`PendingApproval::session_grant`] describes.
    GrantedForSession,
    Refused,
    Expired,
    /// The turn ended before anyone answered.
    Withdrawn,
}

/// What became of a person's answer to an approval. The serialised names are shared with other nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AnswerOutcome {
    #[serde(rename = "counts")]
    Accepted,
    #[serde(rename = "not_pending")]
    NotPending,
    /// The answer was a grant for the whole session, but this approval can only be granted once.
    #[serde(rename = "has_no_standing")]
    OnlyOnce,
}
