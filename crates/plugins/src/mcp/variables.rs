//! Expands `${NAME}` in a server's settings, and finds the secrets among the values so that they can be
//! redacted.

use std::path::Path;
use std::sync::Arc;

use bowline_tools::Policy;
use reqwest::Url;

use super::error::ServerConfigError;
use crate::Plugin;

/// The variables that stand for the workspace's path.
pub(crate) const WORKSPACE_VARIABLES: [&str; 3] = ["CLAUDE_PROJECT_DIR", "PWD", "workspaceFolder"];
/// A lower-case word up to this long, such as the password `postgres`, is not treated as a secret. It would
/// be redacted from every file that the model reads.
const MAX_PLAIN_WORD_BYTES: usize = 12;

/// Where a server's settings come from.
pub enum ServerOrigin {
    Plugin(Arc<Plugin>),
    /// The person's `config.toml`.
    User,
    /// An editor, over ACP. It has expanded its own variables.
    Editor,
}

/// Expands the variables of one server, and collects the secrets that it comes across.
pub(super) struct Variables<'a> {
    origin: &'a ServerOrigin,
    policy: &'a Policy,
    secrets: Vec<String>,
}

impl<'a> Variables<'a> {
    pub fn new(origin: &'a ServerOrigin, policy: &'a Policy) -> Self {
        Self { origin, policy, secrets: Vec::new() }
    }

    pub fn into_secrets(mut self) -> Vec<String> {
        self.secrets.retain(|value| {
            value.len() > MAX_PLAIN_WORD_BYTES || !value.bytes().all(|byte| byte.is_ascii_lowercase())
        });
        self.secrets
    }

    /// Replaces `${NAME}` and `${NAME:-default}`. What a variable holds is not expanded again.
    pub fn expand(&mut self, text: &str) -> Result<String, ServerConfigError> {
        if matches!(self.origin, ServerOrigin::Editor) {
            return Ok(text.to_owned());
        }
        let mut result = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            let (inside, after) = after.split_once('}').ok_or(ServerConfigError::UnclosedVariable)?;
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
            if default.is_some_and(|default| default.contains("${")) {
                return Err(ServerConfigError::NestedVariable(name.to_owned()));
            }
            let value = self.lookup(name).filter(|value| default.is_none() || !value.is_empty());
            let value = value.or(default.map(str::to_owned)).ok_or_else(|| missing(name))?;
            self.collect_secrets(name, &value);
            result.extend([before, &value]);
            rest = after;
        }
        Ok(result + rest)
    }

    /// Expands the value of an environment variable, a header or the URL. The result is a secret if `name`
    /// says so.
    pub fn expand_value(&mut self, name: &str, text: &str) -> Result<String, ServerConfigError> {
        let value = self.expand(text)?;
        self.collect_secrets(name, &value);
        Ok(value)
    }

    /// Finds secrets in `--token VALUE`, `--token=VALUE`, `Authorization: VALUE` and URLs.
    pub fn collect_argument_secrets(&mut self, words: &[String]) {
        for (before, word) in words.iter().zip(words.iter().skip(1)) {
            let is_value = before.starts_with('-') && !before.contains('=') && !word.starts_with('-');
            self.collect_secrets(if is_value { before } else { "" }, word);
            if let Some((name, value)) = word.split_once(['=', ':']) {
                self.collect_secrets(name, value);
            }
        }
    }

    fn lookup(&self, name: &str) -> Option<String> {
        let name = match name.strip_prefix("user_config.") {
            Some(key) => crate::manifest::option_variable(key),
            None => name.strip_prefix("env:").unwrap_or(name).to_owned(),
        };
        if WORKSPACE_VARIABLES.contains(&name.as_str()) {
            return Some(self.policy.workspace().to_string_lossy().into_owned());
        }
        let own =
            if let ServerOrigin::Plugin(plugin) = self.origin { plugin.environment() } else { Vec::new() };
        let own = own.into_iter().find(|(known, _)| *known == name);
        own.map(|(_, value)| value).or_else(|| self.policy.child_variable(&name))
    }

    /// Collects the value if its name is that of a secret. From a URL, it collects the password and the
    /// secret query values.
    pub fn collect_secrets(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if bowline_core::is_credential(name, value) && !(value.starts_with('/') && Path::new(value).exists())
        {
            self.secrets.push(value.to_owned());
            // In `Bearer TOKEN`, the token is also a secret on its own.
            if let Some((_, token)) = value.split_once(' ') {
                self.secrets.push(token.to_owned());
            }
        }
        if let Ok(url) = Url::parse(value) {
            self.secrets.extend(url.password().map(str::to_owned));
            self.secrets.extend(
                url.query_pairs()
                    .filter(|(name, _)| bowline_core::is_credential_name(name))
                    .map(|(_, value)| value.into()),
            );
        }
    }
}

fn missing(name: &str) -> ServerConfigError {
    let bare = name.strip_prefix("env:").unwrap_or(name);
    if std::env::vars_os().any(|(known, _)| known == bare) {
        ServerConfigError::WithheldVariable(name.to_owned())
    } else {
        ServerConfigError::UnsetVariable(name.to_owned())
    }
}
