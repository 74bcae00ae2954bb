//! Reads a plugin's folder: its manifest, if it has one, and the default locations of its components.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;
use tracing::debug;

use crate::json::JsonNode;
use crate::plugin::{JsonSource, Plugin, PluginScope};
use crate::problem::{Problem, list_folder, read_text};

const MANIFESTS: [&str; 2] = [".claude-plugin/plugin.json", "plugin.json"];
/// Where an installed plugin that has its own manifest keeps its marketplace's entry.
pub(crate) const ENTRY_FILE: &str = ".claude-plugin/marketplace-entry.json";
const MAX_NAME_BYTES: usize = 64;
/// Components of the Claude Code format that Bowline lacks: the manifest's key, the default path if there is
/// one, and what they are called.
const UNSUPPORTED_COMPONENTS: [(&str, Option<&str>, &str); 8] = [
    ("lspServers", Some(".lsp.json"), "language servers"),
    ("outputStyles", Some("output-styles"), "output styles"),
    ("monitors", Some("monitors/monitors.json"), "monitors"),
    ("workflows", Some("workflows"), "workflows"),
    ("themes", None, "themes"),
    ("channels", None, "channels"),
    ("settings", Some("settings.json"), "a plugin's default settings"),
    ("dependencies", None, "dependencies on other plugins"),
];

impl Plugin {
    /// Reads the plugin in a folder. An error means that none of it can be used. Lesser problems are added to
    /// `problems`.
    pub fn read(
        folder: &Path,
        scope: PluginScope,
        workspace: &Path,
        problems: &mut Vec<Problem>,
    ) -> Result<Self, Problem> {
        let root = folder.canonicalize().map_err(|error| Problem::new(folder, error))?;
        if !root.is_dir() {
            return Err(Problem::new(folder, "is not a folder"));
        }
        let mut plugin = Self::empty(root.clone(), scope, workspace);
        plugin.find_components();
        if root.join("SKILL.md").exists() {
            plugin.skills.push(root.clone());
        }
        plugin.hooks.extend(existing(&root, "hooks/hooks.json").map(JsonSource::File));
        plugin.bin = existing(&root, "bin");
        for (_, path, what) in UNSUPPORTED_COMPONENTS {
            let file = path.and_then(|path| existing(&root, path));
            plugin
                .unsupported
                .extend(file.map(|file| Problem::new(file, format!("{what} are not supported"))));
        }
        for file in manifest_in(&root).into_iter().chain(existing(&root, ENTRY_FILE)) {
            plugin.apply_manifest(&file, problems)?;
        }
        if plugin.name.is_none() {
            check_name(&plugin.folder_name()).map_err(|cause| Problem::new(&root, cause))?;
            plugin.name = Some(plugin.folder_name());
        }
        Ok(plugin)
    }

    /// Fails for a folder that was probably named by mistake, and for a plugin of which nothing would load.
    pub fn ensure_content(&self) -> Result<(), Problem> {
        if !self.is_empty() || self.bin.is_some() || domain_file(&self.root).is_some() {
            return Ok(());
        }
        if let Some(first) = self.unsupported.first() {
            let message = format!("{}, and the plugin holds nothing else", first.message);
            return Err(Problem { message, ..first.clone() });
        }
        if manifest_in(&self.root).is_none() {
            return Err(Problem::new(
                &self.root,
                "holds no manifest, skills, commands or hooks, so it is no plugin",
            ));
        }
        Ok(())
    }

    pub(crate) fn find_components(&mut self) {
        self.skills.extend(existing(&self.root, "skills"));
        self.commands.extend(existing(&self.root, "commands"));
        self.agents.extend(existing(&self.root, "agents"));
        self.mcp.extend(existing(&self.root, ".mcp.json").map(JsonSource::File));
    }

    fn apply_manifest(&mut self, file: &Path, problems: &mut Vec<Problem>) -> Result<(), Problem> {
        let text = read_text(file)?;
        let members = JsonNode::root(file, &text)?.members("a manifest")?;
        if let Some(node) = members.get("name").filter(|_| self.name.is_none()) {
            let name = node.parse::<String>("name")?.trim().to_owned();
            check_name(&name).map_err(|cause| node.problem(cause))?;
            self.name = Some(name);
        }
        // These fields only describe the plugin, so one that is not a string is ignored.
        let text_of = |key: &str| members.get(key)?.parse::<String>(key).ok();
        self.version = self.version.take().or_else(|| text_of("version"));
        self.description = self.description.take().or_else(|| text_of("description"));
        self.options.extend(members.get("userConfig").into_iter().flat_map(|node| option_values(*node)));
        for (key, _, what) in UNSUPPORTED_COMPONENTS {
            let problem = members.get(key).map(|node| node.problem(format!("{what} are not supported")));
            self.unsupported.extend(problem);
        }

        let root = &self.root;
        let mut path = |key: &str, node: JsonNode| {
            path_in(root, key, node).map_err(|problem| problems.push(problem)).ok()
        };
        for (key, paths) in
            [("skills", &mut self.skills), ("commands", &mut self.commands), ("agents", &mut self.agents)]
        {
            let Some(node) = members.get(key) else { continue };
            let named: Vec<_> = node.items().into_iter().filter_map(|item| path(key, item)).collect();
            // Several entries of a marketplace can share one `skills` folder, and each lists its own.
            let picks_skills =
                members.contains_key("source") && named.iter().any(|it| it.starts_with(root.join("skills")));
            if key != "skills" || picks_skills {
                paths.clear();
            }
            add_new(paths, named.into_iter());
        }
        for (key, sources) in [("hooks", &mut self.hooks), ("mcpServers", &mut self.mcp)] {
            let items = members.get(key).into_iter().flat_map(|node| node.items());
            let named = items.filter_map(|item| {
                if item.is_object() {
                    Some(JsonSource::Inline { file: file.to_owned(), text: item.text_with_line_numbers() })
                } else {
                    path(key, item).map(JsonSource::File)
                }
            });
            add_new(sources, named);
        }
        Ok(())
    }
}

pub(crate) fn manifest_in(folder: &Path) -> Option<PathBuf> {
    MANIFESTS.iter().find_map(|name| existing(folder, name))
}

pub(crate) fn existing(folder: &Path, name: &str) -> Option<PathBuf> {
    Some(folder.join(name)).filter(|path| path.exists())
}

/// A plugin's `domain.toml`, in any letter case.
pub fn domain_file(root: &Path) -> Option<PathBuf> {
    const NAME: &str = "domain.toml";
    let has_name = |path: &PathBuf| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(NAME));
    existing(root, NAME).or_else(|| list_folder(root).filter(has_name).min())
}

/// Refuses a name that cannot be used as a folder's name and as the prefix of the plugin's components.
pub(crate) fn check_name(name: &str) -> Result<(), InvalidName> {
    let fits = |letter: char| letter.is_alphanumeric() || "-_. ".contains(letter);
    if name.len() <= MAX_NAME_BYTES && name.starts_with(char::is_alphanumeric) && name.chars().all(fits) {
        return Ok(());
    }
    Err(InvalidName(name.to_owned()))
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} cannot name a plugin: use up to {MAX_NAME_BYTES} letters, digits and hyphens")]
pub struct InvalidName(String);

/// Returns the path unless it is absolute or holds `..`, so that it stays inside any folder that it is joined
/// to.
pub(crate) fn inner_path(written: &str) -> Option<PathBuf> {
    let written = PathBuf::from(written.replace('\\', "/"));
    let parts = written.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
}

/// Adds the items that are not in the list. Manifests often name the default location too, which must not be
/// loaded twice.
fn add_new<T: PartialEq>(list: &mut Vec<T>, more: impl Iterator<Item = T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

fn path_in(root: &Path, key: &str, node: JsonNode) -> Result<PathBuf, Problem> {
    let written: String = node.parse(key)?;
    let inner = inner_path(written.strip_prefix("${CLAUDE_PLUGIN_ROOT}/").unwrap_or(&written));
    let inner =
        inner.ok_or_else(|| node.problem(format!("{key}: {written:?} leaves the plugin's folder")))?;
    let path: PathBuf = root.iter().chain(&inner).collect();
    if path.exists() { Ok(path) } else { Err(node.problem(format!("{key}: {written:?} does not exist"))) }
}

pub(crate) fn option_variable(key: &str) -> String {
    let key = key.to_ascii_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    format!("CLAUDE_PLUGIN_OPTION_{key}")
}

/// The variable of each `userConfig` option, with its value from the environment or else the manifest's
/// default.
fn option_values(config: JsonNode) -> Vec<(String, String)> {
    let options: BTreeMap<String, Value> = config.parse("userConfig").unwrap_or_else(|problem| {
        debug!(file = %problem.file.display(), "ignored a userConfig that is not an object");
        BTreeMap::new()
    });
    let variable = |(key, option): (String, Value)| {
        let name = option_variable(&key);
        let value = std::env::var(&name).ok().or_else(|| {
            option.get("default").map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        })?;
        Some((name, value))
    };
    options.into_iter().filter_map(variable).collect()
}
