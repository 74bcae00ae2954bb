//! Tests through the real binary and the public API. Only the model is scripted.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod bad_input;
mod checks;
mod consult;
mod contracts;
mod crash;
mod dynamic_context;
mod embedding;
mod first_use;
mod helper;
mod instructions;
mod job_overlap;
mod jobs;
mod limits;
mod permissions;
mod projection;
mod providers;
mod proxy;
mod rust_hooks;
mod schedules;
mod sessions;
mod summaries;
mod summary_hooks;
mod support;
mod tool_calls;
mod wake_ups;
