//! One MCP server's settings, and how they become a command or a URL.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bowline_core::TrustCheck;
use bowline_tools::mcp::{Endpoint, OAuthClient, ServerSpec};
use bowline_tools::{Policy, Program};
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::error::ServerConfigError;
use super::variables::{ServerOrigin, Variables};
use crate::json::JsonNode;
use crate::{Plugin, Problem};

const KEYS: [&str; 10] =
    ["type", "command", "args", "env", "cwd", "url", "headers", "oauth", "tools", "disabled"];
const START_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(300);

/// One server's settings as they are written. The type has no `Debug`, because it may hold secrets.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    /// `stdio` or `http`; optional.
    #[serde(rename = "type")]
    kind: Option<Scalar>,
    /// A program, started without a shell. Without `args` it is split into words.
    command: Option<Scalar>,
    /// The program's arguments.
    args: Scalars<Vec<Scalar>>,
    /// Variables for the program.
    env: Scalars<BTreeMap<String, Scalar>>,
    /// The program's folder. The default is the workspace.
    cwd: Option<Scalar>,
    /// The address of a server that speaks streamable HTTP.
    url: Option<Scalar>,
    /// Headers for each request.
    headers: Scalars<BTreeMap<String, Scalar>>,
    /// `clientId`, `callbackPort` and `scopes`, for a server without dynamic registration.
    oauth: OAuthClient,
    /// Offers only these, by the server's names. A name may end in `*`.
    tools: Option<Vec<String>>,
    /// Turns the server off. This key alone turns off a project's server of the same name.
    disabled: bool,
}

/// Text, which may be written as a number or a boolean.
#[derive(Clone, Default)]
struct Scalar(String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            value @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(value.to_string())),
            _ => Err(serde::de::Error::custom("expected a string")),
        }
    }
}

/// A list or a map of scalars. It has an error of its own, because serde's would quote the value, which may
/// be a secret.
#[derive(Clone, Default)]
struct Scalars<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Scalars<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(Value::deserialize(deserializer)?).map(Self).map_err(|_| {
            serde::de::Error::custom(
                "args must be a list of strings, and env and headers must map names to strings",
            )
        })
    }
}

/// Reports a known key in the wrong letter case. Unknown keys are ignored because other clients have their
/// own, so this slip would otherwise go unnoticed.
pub(super) fn misspelt_key(key: &str) -> Option<String> {
    let meant = KEYS.iter().find(|known| key != **known && key.trim().eq_ignore_ascii_case(known))?;
    Some(format!("write {key:?} as {meant:?}"))
}

pub(super) fn from_json(fields: &BTreeMap<String, JsonNode>, what: &str) -> Result<ServerConfig, Problem> {
    fn field<T: serde::de::DeserializeOwned + Default>(
        (fields, what): (&BTreeMap<String, JsonNode>, &str),
        key: &str,
    ) -> Result<T, Problem> {
        fields.get(key).map_or_else(|| Ok(T::default()), |node| node.parse(&format!("{what}: {key}")))
    }
    let of = (fields, what);
    Ok(ServerConfig {
        kind: field(of, "type")?,
        command: field(of, "command")?,
        args: field(of, "args")?,
        env: field(of, "env")?,
        cwd: field(of, "cwd")?,
        url: field(of, "url")?,
        headers: field(of, "headers")?,
        oauth: field(of, "oauth")?,
        tools: field(of, "tools")?,
        disabled: field(of, "disabled")?,
    })
}

impl ServerConfig {
    pub fn is_disabled(&self) -> bool {
        self.disabled
    }

    fn kind(&self) -> Option<String> {
        self.kind.as_ref().map(|kind| kind.0.trim().to_lowercase().replace(['-', '_'], ""))
    }

    /// What keeps the server from starting whatever the environment holds.
    pub(super) fn why_unusable(&self) -> Option<ServerConfigError> {
        let has_empty_url = self.url.as_ref().is_some_and(|url| url.0.trim().is_empty()) && !self.disabled;
        self.unsupported_kind()
            .map(ServerConfigError::UnsupportedType)
            .or(has_empty_url.then_some(ServerConfigError::Url))
    }

    /// The server's `type`, if it is none that Bowline can connect to.
    fn unsupported_kind(&self) -> Option<String> {
        self.kind().filter(|kind| !["stdio", "http", "streamablehttp"].contains(&kind.as_str()))
    }

    /// What the server runs or where it connects, without the values of its variables or its URL's password
    /// and query.
    pub(super) fn summary(&self) -> String {
        let url = self.url.iter().map(|url| {
            let password = reqwest::Url::parse(&url.0)
                .ok()
                .and_then(|url| url.password().map(|password| format!(":{password}@")));
            let shown = url.0.split('?').next().unwrap_or_default();
            password.map_or(shown.to_owned(), |password| shown.replace(&password, ":…@"))
        });
        let words = self.command.iter().chain(&self.args.0).map(|word| word.0.clone());
        let names = self.env.0.keys().map(|name| format!("{name}=…"));
        names.chain(words).chain(url).collect::<Vec<_>>().join(" ")
    }

    /// Expands the variables, and returns what is needed to start the server or connect to it.
    pub fn resolve(
        &self,
        name: &str,
        origin: &ServerOrigin,
        policy: &Policy,
    ) -> Result<ServerSpec, ServerConfigError> {
        let mut variables = Variables::new(origin, policy);
        let endpoint = match (self.kind().as_deref(), &self.command, &self.url) {
            (None, Some(_), Some(_)) => return Err(ServerConfigError::CommandAndUrl),
            (None | Some("stdio"), Some(command), _) => {
                self.stdio(command, origin, policy, &mut variables)?
            }
            (None | Some("http" | "streamablehttp"), _, Some(url)) => self.http(url, &mut variables)?,
            (None, ..) => return Err(ServerConfigError::NoCommandOrUrl),
            (Some("stdio"), ..) => return Err(ServerConfigError::Missing("command")),
            (Some("http" | "streamablehttp"), ..) => return Err(ServerConfigError::Missing("url")),
            (Some(kind), ..) => return Err(ServerConfigError::UnsupportedType(kind.to_owned())),
        };
        let (origin, trust) = match origin {
            ServerOrigin::Plugin(plugin) => (plugin.label(), Some(before_start(plugin.clone()))),
            ServerOrigin::User => ("config.toml".to_owned(), None),
            ServerOrigin::Editor => ("the editor".to_owned(), None),
        };
        Ok(ServerSpec {
            name: name.to_owned(),
            origin,
            endpoint,
            start_timeout: START_TIMEOUT,
            call_timeout: CALL_TIMEOUT,
            tools: self.tools.clone(),
            secrets: variables.into_secrets(),
            trust,
        })
    }

    fn stdio(
        &self,
        command: &Scalar,
        origin: &ServerOrigin,
        policy: &Policy,
        variables: &mut Variables,
    ) -> Result<Endpoint, ServerConfigError> {
        let folder = match &self.cwd {
            Some(cwd) => policy.resolve(&variables.expand(&cwd.0)?),
            None => policy.workspace().to_owned(),
        };
        let mut words = vec![variables.expand(command.0.trim())?];
        // Some clients accept a whole command line as `command`. Whether it is split into words must not
        // depend on what the workspace holds, or the model could create a file with that whole name.
        let path = Path::new(&words[0]);
        let is_installed = path.is_absolute() && path.is_file() && !path.starts_with(policy.workspace());
        if self.args.0.is_empty() && !is_installed && !matches!(origin, ServerOrigin::Editor) {
            let written = shlex::split(&command.0).ok_or(ServerConfigError::OpenQuote)?;
            words = written.iter().map(|word| variables.expand(word)).collect::<Result<_, _>>()?;
        }
        for argument in &self.args.0 {
            words.push(variables.expand(&argument.0)?);
        }
        variables.collect_argument_secrets(&words);
        let (path, args) = words.split_first().ok_or(ServerConfigError::EmptyCommand)?;
        let mut program = match origin {
            ServerOrigin::Plugin(plugin) => plugin.program(Vec::new()),
            _ => Program::default(),
        };
        for (name, value) in &program.env {
            variables.collect_secrets(name, value);
        }
        program.path = match path.strip_prefix("~/") {
            Some(rest) => policy.resolve("~").join(rest).into(),
            None if path.contains('/') => folder.join(path).into(),
            None => path.into(),
        };
        program.args = args.iter().map(Into::into).collect();
        for (name, value) in &self.env.0 {
            if name.is_empty() || name.contains('=') {
                return Err(ServerConfigError::EnvName);
            }
            program.env.push((name.clone(), variables.expand_value(name, &value.0)?));
        }
        Ok(Endpoint::Stdio { program, folder })
    }

    fn http(&self, url: &Scalar, variables: &mut Variables) -> Result<Endpoint, ServerConfigError> {
        let url = Url::parse(&variables.expand_value("url", &url.0)?).ok();
        let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or(ServerConfigError::Url)?;
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers.0 {
            let header = HeaderName::try_from(name.trim()).map_err(|_| ServerConfigError::HeaderName)?;
            let mut value = HeaderValue::try_from(variables.expand_value(name, &value.0)?.trim())
                .map_err(|_| ServerConfigError::HeaderValue(header.clone()))?;
            value.set_sensitive(true);
            headers.insert(header, value);
        }
        Ok(Endpoint::Http { url, headers, oauth: self.oauth.clone(), login: None })
    }
}

/// Runs before each start of a plugin's server: verifies trust, and creates the plugin's data folder.
fn before_start(plugin: Arc<Plugin>) -> TrustCheck {
    Arc::new(move || {
        plugin.verify_trust().map_err(|error| error.to_string())?;
        std::fs::create_dir_all(&plugin.data).map_err(|error| format!("{}: {error}", plugin.data.display()))
    })
}
