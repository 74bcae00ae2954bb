//! The metrics for Prometheus. No label holds a client's text, so the number of series stays small.

use std::sync::atomic::AtomicU64;

use bowline_agent::CRASH_LOOP;
use bowline_core::store::FailedWrites;
use bowline_core::{Event, EventKind, Outcome};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

/// A counter with one label.
type LabelledCounter = Family<[(&'static str, String); 1], Counter>;

/// What has been counted since the process started. [`Metrics::encode`] says what each counter means.
#[derive(Default)]
pub struct Metrics {
    http_requests: LabelledCounter,
    http_faults: LabelledCounter,
    turns: LabelledCounter,
    turn_seconds: Counter<f64, AtomicU64>,
    turns_resumed: Counter,
    pub crash_loops: Counter,
    corrections: Counter,
    tool_calls: LabelledCounter,
    tokens: LabelledCounter,
    cost_usd: Counter<f64, AtomicU64>,
    model_retries: Counter,
    pub subscriber_lags: Counter,
    pub forwarded_commands: Counter,
    pub takeovers: Counter,
    pub open_failures: Counter,
    pub sessions_lost: Counter,
}

/// What is measured when the metrics are read.
#[derive(Default)]
pub struct Gauges {
    pub sessions_open: usize,
    pub sessions_open_limit: usize,
    pub turns_running: usize,
    pub turns_queued: usize,
    pub subscribers: usize,
    pub approvals_pending: usize,
}

impl Metrics {
    pub fn count_response(&self, status: u16) {
        self.http_requests.get_or_create(&[("status", status.to_string())]).inc();
    }

    pub fn count_fault(&self, code: &str) {
        self.http_faults.get_or_create(&[("code", code.to_owned())]).inc();
    }

    pub fn count_event(&self, event: &Event) {
        match &event.kind {
            EventKind::TurnFinished(report) => {
                self.turns.get_or_create(&[("outcome", report.outcome.to_string())]).inc();
                let reason = report.reason.as_deref().unwrap_or_default();
                if report.outcome == Outcome::Failed && reason.starts_with(CRASH_LOOP) {
                    self.crash_loops.inc();
                }
                self.turn_seconds.inc_by(report.duration_ms as f64 / 1000.0);
                self.cost_usd.inc_by(report.cost_usd.unwrap_or_default());
                for (kind, count) in [
                    ("input", report.usage.input),
                    ("cacheRead", report.usage.cache_read),
                    ("cacheWrite", report.usage.cache_write),
                    ("output", report.usage.output),
                ] {
                    self.tokens.get_or_create(&[("kind", kind.to_owned())]).inc_by(count);
                }
            }
            EventKind::ToolFinished { status, .. } => {
                let status = serde_json::json!(status).as_str().unwrap_or_default().to_owned();
                self.tool_calls.get_or_create(&[("status", status)]).inc();
            }
            EventKind::TurnResumed { .. } => {
                self.turns_resumed.inc();
            }
            EventKind::Correction { .. } => {
                self.corrections.inc();
            }
            EventKind::Retrying { .. } => {
                self.model_retries.inc();
            }
            _ => {}
        }
    }

    /// The gauges and the counters in Prometheus's text format. The names are released.
    pub fn encode(&self, gauges: &Gauges, failed: FailedWrites) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::with_prefix("bowline");
        for (name, help, value) in [
            ("sessions_open", "Sessions that this server is the writer of", gauges.sessions_open),
            ("sessions_open_limit", "The most sessions that may be open", gauges.sessions_open_limit),
            ("turns_running", "Turns that are running", gauges.turns_running),
            ("turns_queued", "Prompts that wait for their turn", gauges.turns_queued),
            ("subscribers", "Open event streams", gauges.subscribers),
            ("approvals_pending", "Calls that wait for a person's answer", gauges.approvals_pending),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        let failed_writes = LabelledCounter::default();
        for (cause, count) in
            [("full", failed.full), ("locked", failed.locked), ("unavailable", failed.unavailable)]
        {
            failed_writes.get_or_create(&[("cause", cause.to_owned())]).inc_by(count);
        }
        for (name, help, counter) in [
            ("http_requests", "HTTP requests answered, by status", &self.http_requests),
            ("http_faults", "HTTP requests that got a 5xx status, by the error's code", &self.http_faults),
            ("store_write_failures", "Writes to the store that failed, by cause", &failed_writes),
            ("turns", "Turns finished, by outcome", &self.turns),
            ("tool_calls", "Tool calls finished, by status", &self.tool_calls),
            ("tokens", "Tokens that finished turns were billed, by kind", &self.tokens),
        ] {
            registry.register(name, help, counter.clone());
        }
        registry.register("turn_seconds", "Time that finished turns took", self.turn_seconds.clone());
        registry.register("cost_usd", "Known cost of finished turns, in US dollars", self.cost_usd.clone());
        for (name, help, counter) in [
            ("turns_resumed", "Times that an interrupted turn was resumed", &self.turns_resumed),
            (
                "crash_loops",
                "Turns failed, and sessions left closed, because their process kept dying",
                &self.crash_loops,
            ),
            ("corrections", "Times that a model was sent back to its deliverables", &self.corrections),
            ("model_retries", "Model requests that failed and were sent again", &self.model_retries),
            (
                "subscriber_lags",
                "Times that a subscriber fell behind and lost passing events",
                &self.subscriber_lags,
            ),
            (
                "errands",
                "Requests that other nodes passed to this one, as the session's writer",
                &self.forwarded_commands,
            ),
            (
                "sessions_taken_up",
                "Sessions opened because they had work left and no writer",
                &self.takeovers,
            ),
            (
                "session_open_failures",
                "Failed tries to open a session that has work waiting",
                &self.open_failures,
            ),
            (
                "sessions_lost",
                "Sessions that this node stopped because its lease had ended",
                &self.sessions_lost,
            ),
        ] {
            registry.register(name, help, counter.clone());
        }
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_series_have_their_released_names_and_labels() {
        let metrics = Metrics::default();
        let mut report = json!(bowline_core::unstarted_report("session", "turn"));
        report["type"] = json!("turn_finished");
        report["usage"]["cacheRead"] = json!(7);
        report["durationMs"] = json!(1500);
        metrics.count_event(&serde_json::from_value(report).unwrap());
        metrics.count_response(200);
        metrics.forwarded_commands.inc();
        let text = metrics
            .encode(&Gauges { sessions_open: 2, ..Gauges::default() }, FailedWrites::default())
            .unwrap();
        for line in [
            "# TYPE bowline_sessions_open gauge",
            "bowline_sessions_open 2",
            "# HELP bowline_turns_total Turns finished, by outcome.",
            "bowline_turns_total{outcome=\"aborted\"} 1",
            "bowline_turn_seconds_total 1.5",
            "bowline_tokens_total{kind=\"cacheRead\"} 7",
            "bowline_http_requests_total{status=\"200\"} 1",
            "bowline_errands_total 1",
        ] {
            assert!(text.lines().any(|found| found == line), "{line} is not in {text}");
        }
    }
}
