//! `${NAME}` in a server's settings, and the secrets among their values.

use std::path::Path;

use bowline_tools::Policy;
use reqwest::Url;

use super::Origin;

/// These stand for the workspace.
pub(crate) const WORKSPACE_VARIABLES: [&str; 3] = ["CLAUDE_PROJECT_DIR", "PWD", "workspaceFolder"];
/// A name holds a secret if one of its words ends like one of the first, or is one of the second.
const SECRET_ENDINGS: [&str; 7] = ["authorization", "cookie", "key", "passwd", "password", "secret", "token"];
const SECRET_WORDS: [&str; 6] = ["auth", "bearer", "credential", "credentials", "pass", "pat"];
/// A password such as `postgres` is left alone: it would be redacted from every file that the model reads.
const MAX_PLAIN_WORD_BYTES: usize = 12;

pub(super) struct Variables<'a> {
    origin: &'a Origin,
    policy: &'a Policy,
    secrets: Vec<String>,
}

impl<'a> Variables<'a> {
    pub fn new(origin: &'a Origin, policy: &'a Policy) -> Self {
        Self { origin, policy, secrets: Vec::new() }
    }

    pub fn into_secrets(mut self) -> Vec<String> {
        self.secrets.retain(|value| {
            value.len() > MAX_PLAIN_WORD_BYTES || !value.bytes().all(|it| it.is_ascii_lowercase())
        });
        self.secrets
    }

    /// Replaces `${NAME}` and `${NAME:-default}`. What a variable holds is not expanded again.
    pub fn expand(&mut self, text: &str) -> Result<String, String> {
        if matches!(self.origin, Origin::Editor) {
            return Ok(text.to_owned());
        }
        let (mut result, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let (inside, after) = after.split_once('}').ok_or("a `${` is not closed")?;
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |(name, it)| (name, Some(it)));
            if default.is_some_and(|default| default.contains("${")) {
                return Err(format!("the default of {name} holds a variable, which is not supported"));
            }
            let value = self.lookup(name).filter(|value| default.is_none() || !value.is_empty());
            let value = value.or(default.map(str::to_owned)).ok_or_else(|| missing(name))?;
            self.note(name, &value);
            result.extend([before, &value]);
            rest = after;
        }
        Ok(result + rest)
    }

    /// Expands the value of a variable, a header or the like.
    pub fn expand_value(&mut self, name: &str, text: &str) -> Result<String, String> {
        let value = self.expand(text)?;
        self.note(name, &value);
        Ok(value)
    }

    /// Finds secrets in `--token VALUE`, `--token=VALUE`, `Authorization: VALUE` and URLs.
    pub fn note_arguments(&mut self, words: &[String]) {
        for (before, word) in words.iter().zip(words.iter().skip(1)) {
            let is_value = before.starts_with('-') && !before.contains('=') && !word.starts_with('-');
            self.note(if is_value { before } else { "" }, word);
            if let Some((name, value)) = word.split_once(['=', ':']) {
                self.note(name, value);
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
        let own = if let Origin::Plugin(plugin) = self.origin { plugin.environment() } else { Vec::new() };
        let own = own.into_iter().find(|(known, _)| *known == name);
        own.map(|(_, value)| value).or_else(|| self.policy.child_variable(&name))
    }

    /// Keeps the value as a secret if its name says so, and the secrets of a URL.
    pub fn note(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if is_secret_name(name) && !(value.starts_with('/') && Path::new(value).exists()) {
            // The second is the token of `Bearer TOKEN`.
            self.secrets
                .extend([value].into_iter().chain(value.split_once(' ').map(|it| it.1)).map(str::to_owned));
        }
        if let Ok(url) = Url::parse(value) {
            self.secrets.extend(url.password().map(str::to_owned));
            self.secrets
                .extend(url.query_pairs().filter(|(name, _)| is_secret_name(name)).map(|it| it.1.into()));
        }
    }
}

/// Whether the value of a variable, header or flag with this name is likely to be a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let mut words = name.split(|letter: char| !letter.is_alphanumeric());
    words.any(|word| {
        SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
    })
}

fn missing(name: &str) -> String {
    let bare = name.strip_prefix("env:").unwrap_or(name);
    match std::env::vars_os().any(|(known, _)| known == bare) {
        true => format!("${{{name}}} holds a provider's key or Bowline's token, which no server gets"),
        false => format!("${{{name}}} is not set"),
    }
}
