//! Reads the settings of MCP servers from `.mcp.json`, a manifest, `config.toml` or an editor.

mod error;
mod server;
mod variables;

use std::sync::Arc;

use bowline_tools::Policy;
use bowline_tools::mcp::ServerSpec;
pub use error::ServerConfigError;
pub use server::ServerConfig;
pub use variables::ServerOrigin;
pub(crate) use variables::WORKSPACE_VARIABLES;

use crate::json::JsonNode;
use crate::{JsonSource, Plugin, Problem};

/// The servers that one plugin's files describe.
#[derive(Default)]
pub struct PluginServers {
    /// Each server's name and settings, and the location at which to report a problem with it.
    servers: Vec<(String, ServerConfig, Problem)>,
    pub problems: Vec<Problem>,
}

impl PluginServers {
    /// Reads the plugin's server settings. It starts nothing, so the plugin need not be trusted.
    pub fn read(plugin: &Plugin) -> Self {
        let mut servers = Self::default();
        for source in &plugin.mcp {
            if let Err(problem) = servers.add(plugin, source) {
                servers.problems.push(problem);
            }
        }
        servers
    }

    fn add(&mut self, plugin: &Plugin, source: &JsonSource) -> Result<(), Problem> {
        let text = source.text()?;
        if text.trim().is_empty() {
            return Ok(());
        }
        let mut members = JsonNode::root(source.file(), &text)?.members("a list of MCP servers")?;
        let wrapper = members.iter().find(|(key, _)| {
            ["mcpservers", "servers"].contains(&key.to_lowercase().replace(['_', '-'], "").as_str())
        });
        if let Some((key, servers)) = wrapper {
            members = servers.members(key)?;
        }
        for (name, node) in members.into_iter().filter(|(name, _)| name != "$schema") {
            let name = plugin.name.as_ref().map_or(name.clone(), |plugin| format!("plugin:{plugin}:{name}"));
            let what = format!("MCP server {name}");
            let config = node.members(&what).and_then(|fields| {
                match fields.keys().find_map(|key| server::misspelt_key(key)) {
                    Some(cause) => Err(node.problem(format!("{what}: {cause}"))),
                    None => server::from_json(&fields, &what),
                }
            });
            match config {
                Ok(config) => self.servers.push((name, config, node.problem(what))),
                Err(problem) => self.problems.push(problem),
            }
        }
        Ok(())
    }

    /// Each server's name and what it runs, as written, for a person who is to review it.
    pub fn summaries(&self) -> impl Iterator<Item = String> {
        self.servers.iter().map(|(name, config, _)| format!("{name}: {}", config.summary()))
    }

    /// The servers whose transport Bowline lacks, or whose address the author left empty.
    pub fn unsupported(&self) -> Vec<Problem> {
        let problem = |(_, config, location): &(String, ServerConfig, Problem)| {
            let cause = config.why_unusable()?;
            Some(Problem { message: format!("{}: {cause}", location.message), ..location.clone() })
        };
        self.servers.iter().filter_map(problem).collect()
    }

    /// Resolves the servers whose names `wanted` accepts. Each verifies the plugin's trust before it starts.
    pub fn resolve(
        self,
        plugin: &Arc<Plugin>,
        policy: &Policy,
        mut wanted: impl FnMut(&str) -> bool,
    ) -> (Vec<ServerSpec>, Vec<Problem>) {
        let mut specs = Vec::new();
        let mut problems = self.problems;
        for (name, config, location) in self.servers {
            if config.is_disabled() || !wanted(&name) {
                continue;
            }
            match config.resolve(&name, &ServerOrigin::Plugin(plugin.clone()), policy) {
                Ok(spec) => specs.push(spec),
                Err(cause) => {
                    problems.push(Problem { message: format!("{}: {cause}", location.message), ..location })
                }
            }
        }
        (specs, problems)
    }
}
