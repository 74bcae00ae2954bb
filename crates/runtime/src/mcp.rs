//! The `[mcp]` table of `config.toml`, and the choice of the MCP servers that a session gets.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bowline_plugins::Plugin;
use bowline_plugins::mcp::{PluginServers, ServerConfig, ServerOrigin};
use bowline_tools::Policy;
use bowline_tools::mcp::{Endpoint, LoginFile, Rules, ServerSpec, Servers, server_prefix};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use crate::settings::Settings;
use crate::user_file;

/// The default limit on MCP tools. With the built-in ones it stays under the 128 that Chat Completions accepts.
const MAX_TOOLS: usize = 100;
/// The most that `start_timeout` and `call_timeout` can be raised to.
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpConfig {
    /// Servers or tools that run without approval.
    pub allow: Vec<String>,
    /// Tools that run in every mode, and in parallel.
    read_only: Vec<String>,
    /// Tools that are never offered.
    deny: Vec<String>,
    /// The most MCP tools in a session. The default is 100.
    max_tools: Option<usize>,
    /// How long a server has to start. The default is 30 seconds.
    #[serde(deserialize_with = "user_file::deserialize_duration")]
    start_timeout: Option<Duration>,
    /// How long a call may take. The default is 5 minutes.
    #[serde(deserialize_with = "user_file::deserialize_duration")]
    call_timeout: Option<Duration>,
    pub servers: BTreeMap<String, ServerConfig>,
}

/// The servers that the editor on standard input has named, by session.
#[derive(Default)]
pub struct EditorServers(Mutex<HashMap<String, Vec<(String, Value)>>>);

impl EditorServers {
    pub fn set(&self, session: &str, servers: Vec<(String, Value)>) {
        if servers.is_empty() {
            self.0.lock().remove(session);
        } else {
            self.0.lock().insert(session.to_owned(), servers);
        }
    }

    pub fn get(&self, session: &str) -> Vec<(String, Value)> {
        self.0.lock().get(session).cloned().unwrap_or_default()
    }
}

/// The servers of one session, before they start.
#[derive(Default)]
pub struct McpServerList {
    pub specs: Vec<ServerSpec>,
    pub problems: Vec<String>,
    /// The tool-name prefixes that are taken. The value is true if the person's own entry took the prefix.
    claimed: HashMap<String, bool>,
}

impl McpServerList {
    /// Collects the editor's servers, then those in `config.toml`, then each plugin's. Of two with the same
    /// name, the first is kept.
    pub fn find(
        settings: &Settings,
        editor_servers: Vec<(String, Value)>,
        plugins: &[Arc<Plugin>],
        policy: &Policy,
    ) -> Self {
        let config = &settings.config.mcp;
        let mut list = Self::default();
        for (name, entry) in editor_servers {
            match serde_json::from_value(entry) {
                Ok(entry) => list.add(&name, &entry, &ServerOrigin::Editor, policy),
                Err(error) => list.problems.push(format!("the editor's MCP server {name}: {error}")),
            }
        }
        for (name, entry) in &config.servers {
            list.add(name, entry, &ServerOrigin::User, policy);
        }
        for plugin in plugins {
            let servers = PluginServers::read(plugin);
            let (specs, problems) = servers.resolve(plugin, policy, |name| list.claim(name, false));
            list.specs.extend(specs);
            list.problems.extend(problems.iter().map(ToString::to_string));
        }
        for spec in &mut list.specs {
            if let Endpoint::Http { url, login, .. } = &mut spec.endpoint {
                *login = Some(LoginFile::new(&settings.home.state.join("mcp-logins"), url));
            }
            spec.start_timeout = config.start_timeout.unwrap_or(spec.start_timeout).min(MAX_TIMEOUT);
            spec.call_timeout = config.call_timeout.unwrap_or(spec.call_timeout).min(MAX_TIMEOUT);
        }
        list
    }

    fn add(&mut self, name: &str, entry: &ServerConfig, origin: &ServerOrigin, policy: &Policy) {
        if !self.claim(name, true) || entry.is_disabled() {
            return;
        }
        let source = if matches!(origin, ServerOrigin::Editor) { "the editor's" } else { "config.toml:" };
        match entry.resolve(name, origin, policy) {
            Ok(spec) => self.specs.push(spec),
            Err(cause) => self.problems.push(format!("{source} MCP server {name}: {cause}")),
        }
    }

    /// Reserves the name, and returns false if it was taken. A person's entry is meant to replace a plugin's
    /// server of the same name, so that clash is silent. Any other is reported.
    fn claim(&mut self, name: &str, is_persons: bool) -> bool {
        let prefix = server_prefix(name);
        let Some(&is_taken_by_person) = self.claimed.get(&prefix) else {
            self.claimed.insert(prefix, is_persons);
            return true;
        };
        if !is_taken_by_person
            || self.specs.iter().any(|spec| spec.name != name && server_prefix(&spec.name) == prefix)
        {
            self.problems.push(format!("MCP server {name} is not started, as another has the name {prefix}"));
        }
        false
    }

    pub fn secrets(&self) -> Vec<String> {
        self.specs.iter().flat_map(|spec| spec.secrets.clone()).collect()
    }

    pub async fn start(&self, config: &McpConfig, policy: &Arc<Policy>) -> Servers {
        let McpConfig { allow, read_only, deny, max_tools, .. } = config.clone();
        let rules = Rules { allow, read_only, deny, max_tools: max_tools.unwrap_or(MAX_TOOLS) };
        Servers::start(self.specs.clone(), &rules, policy).await
    }
}
