//! MCP servers as `.mcp.json`, a manifest, `config.toml` and an editor describe them.

mod entry;
mod variables;

use std::sync::Arc;

use bowline_tools::Policy;
use bowline_tools::mcp::ServerSpec;
pub use entry::{Entry, Origin};
pub(crate) use variables::WORKSPACE_VARIABLES;
pub use variables::is_secret_name;

use crate::json::Node;
use crate::{JsonSource, Plugin, Problem};

/// The servers that one plugin's files describe.
#[derive(Default)]
pub struct Described {
    servers: Vec<(String, Entry, Problem)>,
    pub problems: Vec<Problem>,
}

impl Described {
    /// It starts nothing, so the plugin need not be trusted.
    pub fn read(plugin: &Plugin) -> Self {
        let mut described = Self::default();
        for source in &plugin.mcp {
            if let Err(problem) = described.add(plugin, source) {
                described.problems.push(problem);
            }
        }
        described
    }

    fn add(&mut self, plugin: &Plugin, source: &JsonSource) -> Result<(), Problem> {
        let text = source.text()?;
        if text.trim().is_empty() {
            return Ok(());
        }
        let mut members = Node::root(source.file(), &text)?.members("a list of MCP servers")?;
        let wrapper = members.iter().find(|(key, _)| {
            ["mcpservers", "servers"].contains(&key.to_lowercase().replace(['_', '-'], "").as_str())
        });
        if let Some((key, servers)) = wrapper {
            members = servers.members(key)?;
        }
        for (name, node) in members.into_iter().filter(|(name, _)| name != "$schema") {
            let name = plugin.name.as_ref().map_or(name.clone(), |plugin| format!("plugin:{plugin}:{name}"));
            let what = format!("MCP server {name}");
            let entry = node.members(&what).and_then(|fields| {
                match fields.keys().find_map(|key| entry::misspelt(key)) {
                    Some(cause) => Err(node.problem(format!("{what}: {cause}"))),
                    None => entry::from_json(&fields, &what),
                }
            });
            match entry {
                Ok(entry) => self.servers.push((name, entry, node.problem(what))),
                Err(problem) => self.problems.push(problem),
            }
        }
        Ok(())
    }

    /// Each server's name and what it runs, as written, for a person who is to review it.
    pub fn summaries(&self) -> impl Iterator<Item = String> {
        self.servers.iter().map(|(name, entry, _)| format!("{name}: {}", entry.summary()))
    }

    /// Expands the variables of those that are `wanted`, and binds them to the plugin's trust.
    pub fn resolve(
        self,
        plugin: &Arc<Plugin>,
        policy: &Policy,
        mut wanted: impl FnMut(&str) -> bool,
    ) -> (Vec<ServerSpec>, Vec<Problem>) {
        let (mut specs, mut problems) = (Vec::new(), self.problems);
        for (name, entry, place) in self.servers {
            if entry.is_disabled() || !wanted(&name) {
                continue;
            }
            match entry.resolve(&name, &Origin::Plugin(plugin.clone()), policy) {
                Ok(spec) => specs.push(spec),
                Err(cause) => {
                    problems.push(Problem { message: format!("{}: {cause}", place.message), ..place })
                }
            }
        }
        (specs, problems)
    }
}
