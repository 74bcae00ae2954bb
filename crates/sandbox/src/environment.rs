//! The working folder and variables that child processes get.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

/// How a child's environment differs from this process's. It has no `Debug`, because it holds secrets.
#[derive(Clone, Default)]
pub struct Environment {
    /// The folder in which the child starts.
    pub workspace: PathBuf,
    /// Replaces `HOME`, if set.
    pub home: Option<PathBuf>,
    /// Folders that are added to the end of `PATH`.
    pub extra_path: Vec<PathBuf>,
    /// Variables that are removed, besides the well-known provider keys.
    pub secret_variables: Vec<String>,
    /// A variable that holds one of these values is removed too.
    pub secret_values: Vec<String>,
    pub limits: crate::CommandLimits,
    pub decode: Option<crate::Decode>,
    /// Variables that stay, whatever they hold.
    pub allowed_variables: Vec<String>,
}

/// These variables are removed whether or not a configured provider uses them.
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

/// A secret shorter than this, such as the placeholder `none`, removes a variable only if it is that
/// variable's whole value.
const MIN_EMBEDDED_SECRET: usize = 8;

/// These keep programs from waiting for a person, in an editor, a pager or a window that asks for a password.
pub(crate) const UNATTENDED: &[(&str, &str)] = &[
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("EDITOR", "true"),
    ("GCM_INTERACTIVE", "never"),
    ("GH_PROMPT_DISABLED", "1"),
    ("GIT_ASKPASS", ""),
    ("GIT_EDITOR", "true"),
    ("GIT_PAGER", "cat"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("MPLBACKEND", "Agg"),
    ("PAGER", "cat"),
    ("PIP_NO_INPUT", "1"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("SUDO_ASKPASS", "/bin/false"),
    ("VISUAL", "true"),
];

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

impl Environment {
    /// A command that starts in the workspace, with this process's variables except the secret ones.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut path = std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
        for folder in &self.extra_path {
            path.push(":");
            path.push(folder);
        }
        let mut command = Command::new(program);
        command
            .current_dir(&self.workspace)
            .env_clear()
            .envs(self.inherited_variables())
            .env("PATH", path)
            .env("PWD", &self.workspace)
            .env("BOWLINE_CHILD", "1")
            .envs(self.home.iter().map(|home| ("HOME", home)));
        command
    }

    /// This process's variables, without those that are named as secret or that hold a secret's value.
    pub fn inherited_variables(&self) -> Vec<(OsString, OsString)> {
        let (keys, mut kept): (Vec<_>, Vec<_>) = std::env::vars_os().partition(|(name, _)| {
            KEY_VARIABLES.iter().any(|key| name == key)
                || self.secret_variables.iter().any(|key| name == &**key)
        });
        // A variable that looks secret may hold a word such as `postgres`, which many others hold too.
        let is_key = |name: &OsStr| KEY_VARIABLES.iter().any(|key| name == *key);
        let key_values = keys
            .iter()
            .filter(|(name, _)| is_key(name))
            .map(|(_, value)| value.to_string_lossy().into_owned());
        for secret in key_values.chain(self.secret_values.iter().cloned()) {
            let secret = secret.trim();
            kept.retain(|(_, value)| match secret.len() {
                0 => true,
                1..MIN_EMBEDDED_SECRET => value != secret,
                _ => !value.to_string_lossy().contains(secret),
            });
        }
        let allowed = self.allowed_variables.iter();
        kept.extend(allowed.filter_map(|name| Some((name.into(), std::env::var_os(name)?))));
        // Git refuses to run if one of its numbered settings is missing, so a withheld one gives way to a dummy.
        let number = |name: &OsStr| {
            let name = name.to_str()?;
            name.strip_prefix("GIT_CONFIG_KEY_").or(name.strip_prefix("GIT_CONFIG_VALUE_")).map(str::to_owned)
        };
        let is_withheld = |name: &OsStr| kept.iter().all(|(own, _)| own != name);
        let withheld =
            std::env::vars_os().filter_map(|(name, _)| number(&name).filter(|_| is_withheld(&name)));
        for number in withheld.collect::<Vec<_>>() {
            for (part, value) in [("KEY", "bowline.withheld"), ("VALUE", "")] {
                kept.push((format!("GIT_CONFIG_{part}_{number}").into(), value.into()));
            }
        }
        kept
    }
}
