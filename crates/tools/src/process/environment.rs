//! The environment that children get.

use std::ffi::{OsStr, OsString};
use std::process::Command;

use crate::PolicyOptions;

/// Dropped whether or not a configured provider uses them.
const KEY_VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "BOWLINE_API_KEY",
    "BOWLINE_TOKEN",
    "DEEPSEEK_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OLLAMA_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_LOGS_HEADERS",
    "OTEL_EXPORTER_OTLP_METRICS_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
    "XAI_API_KEY",
];

/// A shorter secret, such as the placeholder `none`, must be a variable's whole value to drop it.
const MIN_EMBEDDED_SECRET: usize = 8;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// A command that starts in the workspace, with this process's environment less its secrets.
pub(crate) fn scrubbed_command(program: impl AsRef<OsStr>, options: &PolicyOptions) -> Command {
    let mut path = std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
    for folder in &options.extra_path {
        path.push(":");
        path.push(folder);
    }
    let mut command = Command::new(program);
    command
        .current_dir(&options.workspace)
        .env_clear()
        .envs(without_secrets(options))
        .env("PATH", path)
        .env("PWD", &options.workspace)
        .env("BOWLINE_CHILD", "1")
        .envs(options.home.iter().map(|home| ("HOME", home)));
    command
}

pub(crate) fn without_secrets(options: &PolicyOptions) -> Vec<(OsString, OsString)> {
    let (keys, mut kept): (Vec<_>, Vec<_>) = std::env::vars_os().partition(|(name, _)| {
        KEY_VARIABLES.iter().any(|key| name == key)
            || options.secret_variables.iter().any(|key| name == &**key)
    });
    let held = keys.iter().map(|(_, value)| value.to_string_lossy().into_owned());
    for secret in held.chain(options.secret_values.iter().cloned()) {
        let secret = secret.trim();
        kept.retain(|(_, value)| match secret.len() {
            0 => true,
            1..MIN_EMBEDDED_SECRET => value != secret,
            _ => !value.to_string_lossy().contains(secret),
        });
    }
    kept
}
