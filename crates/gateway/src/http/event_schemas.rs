//! The schemas of events in the OpenAPI document. Routes send events that are encoded already, so no code builds these.
#![expect(dead_code, reason = "only the schemas are used")]

use bowline_core::EventKind;
use serde::Serialize;
use utoipa::ToSchema;

use super::ApiError;
use crate::hub::HubEvent;

/// Something that happened in a session. New types and fields may appear.
#[derive(Serialize, ToSchema)]
pub struct Event {
    #[serde(flatten)]
    kind: EventKind,
    /// The id of the turn that it happened in. An event between turns has none.
    #[schema(nullable = false)]
    turn: Option<String>,
    /// Its place in the log. Progress events have none.
    #[schema(nullable = false)]
    seq: Option<u64>,
    /// When it was stored. Only pages of events give this.
    #[schema(nullable = false, format = DateTime)]
    at: Option<String>,
}

/// The `data` of one server-sent event.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum StreamEvent {
    Session(Event),
    Gateway(GatewayEvent),
    Error(ErrorEvent),
}

/// An event that the gateway adds to a session's own. It is not stored.
#[derive(Serialize, ToSchema)]
pub struct GatewayEvent {
    #[serde(flatten)]
    kind: HubEvent,
    /// The id of the turn that is running, if one is.
    #[schema(nullable = false)]
    turn: Option<String>,
}

/// The last event of a stream whose store could not be read.
#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ErrorEvent {
    Error(ApiError),
}
