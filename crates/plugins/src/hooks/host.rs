//! Runs the handlers of one session, as programs or as HTTP requests.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_core::{HookContext, HookError, HookEvent, Waker};
use bowline_model::Transport;
use bowline_tools::{Policy, Program, interpreter};
use parking_lot::Mutex;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use tracing::debug;

use super::config::{Action, Handler};
use super::input::{SessionFiles, event_json};
use super::launch;
use super::output::HandlerOutput;
use crate::Plugin;

/// The most that a hook may print on either stream, or send as a response.
const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// A script that lists the environment, sources the file `$0`, and lists the environment again.
const READ_EXPORTS: &str = r#"env -0; printf '\0'; set -a; . "$0" >&2; /usr/bin/env -0"#;

/// What the hooks of one session share. Nothing is created until a hook runs.
pub struct HookHost {
    pub(super) policy: Arc<Policy>,
    pub(super) waker: Waker,
    scratch: PathBuf,
    files: Mutex<Option<SessionFiles>>,
    /// Keeps an older reading of the exports from replacing a newer one.
    exporting: tokio::sync::Mutex<()>,
    transport: Transport,
}

/// An event in the form in which a handler gets it.
pub(super) struct HandlerInput {
    json: Vec<u8>,
    session: String,
    env_file: Option<PathBuf>,
}

impl HookHost {
    /// `state` is a folder that no tool can reach.
    pub fn new(policy: Arc<Policy>, waker: Waker, state: &Path) -> Arc<Self> {
        Arc::new(Self {
            policy,
            waker,
            scratch: state.join("hook-files"),
            files: Mutex::default(),
            exporting: tokio::sync::Mutex::default(),
            transport: Transport::default(),
        })
    }

    pub(super) fn prepare(
        &self,
        event: &HookEvent,
        context: &HookContext,
    ) -> Result<HandlerInput, HookError> {
        let failed = |error: io::Error| HookError::new(format!("{}: {error}", self.scratch.display()));
        let mut slot = self.files.lock();
        let files = slot.take().map_or_else(|| SessionFiles::create(&self.scratch), Ok).map_err(failed)?;
        let files = slot.insert(files);
        let transcript = files.update_transcript(context).map_err(failed)?;
        Ok(HandlerInput {
            json: format!("{}\n", event_json(event, context, &self.policy, &transcript)).into_bytes(),
            session: context.session_id().to_owned(),
            env_file: matches!(event, HookEvent::SessionStart { .. }).then(|| files.env_file()),
        })
    }

    pub(super) async fn run(
        &self,
        plugin: &Plugin,
        handler: &Handler,
        input: HandlerInput,
    ) -> Result<HandlerOutput, HookError> {
        plugin.verify_trust_async().await.map_err(HookError::new)?;
        debug!(plugin = plugin.label(), event = handler.event, "running a hook");
        let mut program = match &handler.action {
            Action::Line { line, shell } => launch::program_for_line(plugin, line, shell.as_deref()),
            Action::Program { program, args } => launch::program_for_arguments(plugin, program, args),
            Action::Http { url, headers, variables } => {
                return self.post(url, self.headers(headers, variables)?, handler, input.json).await;
            }
        };
        std::fs::create_dir_all(&plugin.data)
            .map_err(|error| HookError::new(format!("{}: {error}", plugin.data.display())))?;
        program.env.push(("CLAUDE_CODE_SESSION_ID".into(), input.session));
        if let Some(file) = &input.env_file {
            program.env.push(("CLAUDE_ENV_FILE".into(), file.display().to_string()));
        }
        let ran =
            program.capture(&self.policy, &input.json, MAX_OUTPUT_BYTES).await.map_err(HookError::new)?;
        let killed =
            || HookError::new(format!("it was killed by signal {}", ran.status.signal().unwrap_or(0)));
        let code = ran.status.code().ok_or_else(killed)?;
        if let Some(file) = input.env_file.filter(|file| file.exists()) {
            self.apply_exports(file, program)
                .await
                .map_err(|error| HookError::new(format!("CLAUDE_ENV_FILE: {error}")))?;
        }
        Ok(HandlerOutput {
            code,
            stdout: decode(&ran.stdout),
            stderr: decode(&ran.stderr),
            left_children: ran.left_children,
            ..HandlerOutput::default()
        })
    }

    /// Gives later commands the variables that `CLAUDE_ENV_FILE` sets. They cannot source the file
    /// themselves, because the sandbox hides it.
    async fn apply_exports(&self, file: PathBuf, hook: Program) -> io::Result<()> {
        let _in_order = self.exporting.lock().await;
        let args = vec!["-c".into(), READ_EXPORTS.into(), file.into()];
        let extra_path = self.policy.extra_path().to_vec();
        let reader = Program { path: interpreter().into(), args, extra_path, ..hook };
        let ran = reader.capture(&self.policy, &[], MAX_OUTPUT_BYTES).await?;
        let listing = String::from_utf8_lossy(&ran.stdout);
        let (before, after) = listing.split_once("\0\0").unwrap_or_default();
        let before: Vec<_> = before.split('\0').collect();
        let set =
            after.split('\0').filter(|pair| !before.contains(pair)).filter_map(|pair| pair.split_once('='));
        let set = set.filter(|(name, _)| !["_", "SHLVL", "PWD", "OLDPWD"].contains(name));
        *self.policy.exports() = set.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Ok(())
    }

    fn headers(
        &self,
        configured: &BTreeMap<String, String>,
        allowed: &[String],
    ) -> Result<HeaderMap, HookError> {
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let variable = |name: &str| {
            if allowed.iter().any(|known| known == name) { self.policy.child_variable(name) } else { None }
        };
        for (name, value) in configured {
            let pair = name.parse::<HeaderName>().ok().zip(expand_variables(value, variable).parse().ok());
            let (name, value) =
                pair.ok_or_else(|| HookError::new(format!("the header {name:?} is not valid")))?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    async fn post(
        &self,
        url: &reqwest::Url,
        headers: HeaderMap,
        handler: &Handler,
        body: Vec<u8>,
    ) -> Result<HandlerOutput, HookError> {
        let sent =
            self.transport.send(reqwest::Method::POST, url.clone(), headers, body, handler.timeout).await;
        let mut response = sent.map_err(HookError::new)?;
        if !response.status().is_success() {
            return Err(HookError::new(format!("the server answered {}", response.status())));
        }
        let stdout = decode(&response.body(MAX_OUTPUT_BYTES).await.map_err(HookError::new)?);
        Ok(HandlerOutput { stdout, ..HandlerOutput::default() })
    }
}

fn decode(bytes: &[u8]) -> String {
    bowline_formats::text_of(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes).into_owned())
}

/// Replaces `$NAME` and `${NAME}` in a header. A variable without a value becomes empty.
fn expand_variables(text: &str, variable: impl Fn(&str) -> Option<String>) -> String {
    let mut pieces = text.split('$');
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece
            .find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
            .unwrap_or(piece.len());
        let (name, rest) =
            piece.strip_prefix('{').and_then(|braced| braced.split_once('}')).unwrap_or(piece.split_at(end));
        result += &if name.is_empty() { "$".to_owned() } else { variable(name).unwrap_or_default() };
        result += rest;
    }
    result
}
