//! Reads the three kinds of folder that hold plugins, for a project and for a person alike.

use std::path::{Path, PathBuf};

use crate::manifest::{domain_file, existing, manifest_in};
use crate::plugin::{JsonSource, Plugin, PluginScope};
use crate::problem::{Problem, list_folder, read_text};
use crate::search_paths::SearchPaths;

/// The most plugins that are read from one folder.
const MAX_PLUGINS: usize = 256;

/// The plugins in `parent/plugins`, sorted by folder name. `lost_rules` gets the problems of those that could not
/// be read and that [hold rules](holds_rules).
pub(crate) fn installed_plugins(
    parent: &Path,
    scope: PluginScope,
    search: &SearchPaths,
    problems: &mut Vec<Problem>,
    lost_rules: &mut Vec<Problem>,
) -> Vec<Plugin> {
    let parent = parent.join("plugins");
    let is_hidden =
        |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let mut folders: Vec<_> =
        list_folder(&parent).filter(|path| !is_hidden(path) && !path.is_file()).collect();
    folders.sort();
    if folders.len() > MAX_PLUGINS {
        problems.push(Problem::new(&parent, format!("only its first {MAX_PLUGINS} plugins are loaded")));
    }
    let mut plugins = Vec::new();
    for folder in folders.iter().take(MAX_PLUGINS) {
        match Plugin::read(folder, scope, &search.workspace, problems) {
            Ok(plugin) => plugins.push(plugin),
            Err(problem) => {
                lost_rules.extend(holds_rules(folder).then(|| problem.clone()));
                problems.push(problem);
            }
        }
    }
    plugins
}

/// Whether a plugin has a domain or a hook that blocks on failure, as far as its files tell without being parsed.
pub(crate) fn holds_rules(folder: &Path) -> bool {
    let mut files = manifest_in(folder).into_iter().chain(existing(folder, "hooks/hooks.json"));
    domain_file(folder).is_some()
        || files.any(|file| {
            read_text(&file).is_ok_and(|text| {
                text.contains("onError")
                    || (text.contains("onFailure") && text.to_lowercase().contains("\"block\""))
            })
        })
}

/// A folder laid out like `.claude` as a plugin without a name, unless it supplies nothing.
pub(crate) fn settings_folder(root: PathBuf, scope: PluginScope, search: &SearchPaths) -> Option<Plugin> {
    let mut plugin = Plugin::empty(root, scope, &search.workspace);
    plugin.find_components();
    let settings = ["settings.json", "settings.local.json"].map(|name| existing(&plugin.root, name));
    // A settings file without hooks or allow rules grants nothing, and nobody need be asked to trust it. A file
    // that cannot be read is kept, so that reading the hooks reports it.
    let grants = |text: String| text.contains("\"hooks\"") || text.contains("\"allow\"");
    let needs_trust = |file: &PathBuf| read_text(file).map_or(true, grants);
    plugin.hooks.extend(settings.into_iter().flatten().filter(needs_trust).map(JsonSource::File));
    (!plugin.is_empty()).then_some(plugin)
}

/// The skills in `.agents/skills`, a folder that several agent programs share.
pub(crate) fn shared_skills(parent: &Path, scope: PluginScope, search: &SearchPaths) -> Option<Plugin> {
    let skills = vec![existing(parent, ".agents/skills")?];
    Some(Plugin { skills, ..Plugin::empty(parent.join(".agents"), scope, &search.workspace) })
}
