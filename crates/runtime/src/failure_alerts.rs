//! The `[on_failure]` table: a command to run and a webhook to call when a scheduled turn does not complete.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use bowline_agent::schedule::schedule_of_turn;
use bowline_core::store::SessionInfo;
use bowline_core::{EventKind, Observer, Outcome};
use bowline_model::Transport;
use bowline_sandbox::Environment;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method};
use serde::{Deserialize, Deserializer};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tracing::warn;
use url::Url;

/// How long the command may run, and how long the webhook has to answer.
const TIMEOUT: Duration = Duration::from_secs(60);
/// The pause before each try of the webhook.
const WEBHOOK_PAUSES: [Duration; 4] =
    [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(10), Duration::from_secs(60)];

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FailureAlerts {
    /// A command that reads the report of a failed scheduled turn on standard input.
    command: Option<String>,
    /// An address that the report is posted to.
    #[serde(deserialize_with = "web_address")]
    webhook: Option<Url>,
}

fn web_address<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Url>, D::Error> {
    let url =
        Url::parse(&String::deserialize(source)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(Some).ok_or_else(|| serde::de::Error::custom("give an http or https address"))
}

impl FailureAlerts {
    /// Adds the alerts to a session's observer. The command gets `environment`, whose folder no model can write.
    pub(crate) fn observing(
        &self,
        session: &SessionInfo,
        environment: Environment,
        inner: Option<Observer>,
    ) -> Option<Observer> {
        if self.command.is_none() && self.webhook.is_none() {
            return inner;
        }
        let alerts = self.clone();
        let session = session.clone();
        Some(Arc::new(move |event| {
            inner.iter().for_each(|inner| inner(event));
            let EventKind::TurnFinished(report) = &event.kind else { return };
            let Some(schedule) =
                schedule_of_turn(&report.turn).filter(|_| report.outcome != Outcome::Completed)
            else {
                return;
            };
            let alert = json!({
                "type": "schedule_failed",
                // Chat services show this field as markup, so it holds nothing that a person or a model wrote.
                "text": format!("Schedule {schedule} ended as {} in session {}", report.outcome, session.id),
                "schedule": schedule,
                "session": session.id,
                "name": session.name,
                "workspace": session.workspace.to_string_lossy(),
                "turn": report.turn,
                "outcome": report.outcome,
                "reason": report.reason,
                "costUsd": report.cost_usd,
            });
            tokio::spawn(alerts.clone().send(format!("{alert}\n"), environment.clone(), session.id.clone()));
        }))
    }

    async fn send(self, alert: String, environment: Environment, session: String) {
        let running = async {
            let Some(command) = &self.command else { return Ok(()) };
            let ran = tokio::time::timeout(TIMEOUT, run(command, &alert, environment)).await;
            ran.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| error.to_string())
        };
        let calling = async {
            let Some(url) = &self.webhook else { return Ok(()) };
            call(url, &alert).await
        };
        let (ran, called) = tokio::join!(running, calling);
        for (through, result) in [("command", ran), ("webhook", called)] {
            if let Err(error) = result {
                warn!(%session, through, %error, "could not report a failed schedule");
            }
        }
    }
}

async fn run(command: &str, alert: &str, environment: Environment) -> std::io::Result<()> {
    let mut shell = tokio::process::Command::from(environment.command("/bin/sh"));
    shell.args(["-c", command]);
    let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true).spawn()?;
    if let Some(mut input) = child.stdin.take() {
        match input.write_all(alert.as_bytes()).await {
            // The command need not read its input.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {}
            written => written?,
        }
    }
    let status = child.wait().await?;
    if status.success() { Ok(()) } else { Err(std::io::Error::other(status.to_string())) }
}

/// The error never holds the address, which is often a secret.
async fn call(url: &Url, alert: &str) -> Result<(), String> {
    let transport = Transport::default();
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    let mut failure = String::new();
    for pause in WEBHOOK_PAUSES {
        tokio::time::sleep(pause).await;
        failure =
            match transport.send(Method::POST, url.clone(), headers.clone(), alert.to_owned(), TIMEOUT).await
            {
                Ok(response) if response.status().is_success() => return Ok(()),
                Ok(response) => format!("it answered {}", response.status()),
                Err(error) => error.to_string(),
            };
    }
    Err(failure)
}
