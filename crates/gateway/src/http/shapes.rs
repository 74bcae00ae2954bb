//! How the document describes the core's types, which are public and must not implement another crate's
//! traits. A test holds real answers to these.
#![allow(dead_code, reason = "only their schemas are used")]

use utoipa::ToSchema;

/// A file that a turn must deliver.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct Contract {
    /// Relative to the workspace.
    path: String,
    /// The default is the path.
    #[schema(nullable = false)]
    id: Option<String>,
    #[schema(nullable = false, default = true)]
    required: Option<bool>,
    #[schema(nullable = false)]
    validator_ids: Option<Vec<String>>,
    #[schema(nullable = false)]
    expected_extensions: Option<Vec<String>>,
    /// `allowExisting`, and whatever the validators read.
    #[schema(value_type = Option<Object>, nullable = false)]
    options: (),
}

/// What a finished turn has to say.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct Report {
    outcome: Outcome,
    /// Why, unless it completed.
    reason: Option<String>,
    session: String,
    turn: String,
    /// The model's last words.
    answer: String,
    artifacts: Vec<Artifact>,
    checks: Vec<Check>,
    steps: u32,
    corrections: u32,
    model: Option<String>,
    usage: Usage,
    /// Null if a price or a token count is unknown.
    cost_usd: Option<f64>,
    /// What projection saved, if anything.
    #[schema(nullable = false)]
    estimated_saving: Option<Saving>,
    duration_ms: u64,
}

/// An estimate of what projection took off a turn's input bill.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct Saving {
    percent: u8,
    cost_usd: Option<f64>,
    /// Nothing was shortened, and this is what it would have saved.
    shadow: bool,
}

/// The verdict of a plugin's check, or on the protected files.
#[derive(ToSchema)]
pub struct Check {
    name: String,
    status: Status,
    issues: Vec<Issue>,
}

#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    Failed,
    ArtifactsFailed,
    Blocked,
    LimitReached,
    Aborted,
}

/// Tokens billed.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct Usage {
    input: u64,
    cache_read: u64,
    cache_write: u64,
    output: u64,
}

/// The verdict on one contract.
#[derive(ToSchema)]
pub struct Artifact {
    id: String,
    path: String,
    required: bool,
    status: Status,
    size: Option<u64>,
    sha256: Option<String>,
    verdicts: Vec<Verdict>,
}

#[derive(ToSchema)]
pub struct Verdict {
    validator: String,
    status: Status,
    issues: Vec<Issue>,
}

#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    Skipped,
    Error,
}

#[derive(ToSchema)]
pub struct Issue {
    code: String,
    /// `error` or `warning`.
    severity: String,
    message: String,
}

/// Its other fields depend on its type, as in the output of `bowline run --json`.
#[derive(ToSchema)]
pub struct Event {
    r#type: String,
    /// Its place in the log. Events of passing progress have none.
    seq: Option<u64>,
}

/// A file's bytes.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct Binary(Vec<u8>);

/// It has exactly one of `at`, `after` and `cron`.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct NewSchedule {
    /// The model is told that it comes from a schedule, and no prompt hook or domain sees it.
    prompt: String,
    /// Once, at a time such as `2030-01-31T09:00`, with or without an offset.
    at: Option<String>,
    /// Once, after a time such as `10m`.
    after: Option<String>,
    /// Repeatedly, by five fields such as `30 9 * * MON-FRI`.
    cron: Option<String>,
    /// An IANA name. The default is the server's zone.
    time_zone: Option<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct Schedule {
    id: String,
    session: String,
    prompt: String,
    /// Null if it fires once.
    cron: Option<String>,
    time_zone: String,
    #[schema(format = DateTime)]
    next_at: String,
    /// `person` or `model`.
    author: String,
    #[schema(format = DateTime)]
    created_at: String,
}
