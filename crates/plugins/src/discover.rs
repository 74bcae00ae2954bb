//! Finds the plugins that apply in a workspace.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::debug;

use crate::folders::{holds_rules, installed_plugins, settings_folder, shared_skills};
use crate::plugin::{Plugin, PluginScope};
use crate::problem::Problem;
use crate::search_paths::SearchPaths;
use crate::trust::{Project, TrustStatus, workspace_scripts};
use crate::trusted_files::TrustedFiles;

/// The result of [`discover`].
#[derive(Debug, Default)]
pub struct Discovery {
    /// The plugins named with `--plugin`, then the project's, then the person's. Of two with one name, the
    /// first is kept.
    pub plugins: Vec<Arc<Plugin>>,
    /// The project's plugins, if it is not trusted. Nothing of them may be loaded or run.
    pub untrusted: Vec<Plugin>,
    /// The files that differ from those that were once trusted.
    pub changed: Vec<String>,
    pub problems: Vec<Problem>,
    /// The problems that kept out a plugin with a domain, or with a hook that blocks on failure.
    pub lost_rules: Vec<Problem>,
}

/// Finds every plugin. It runs nothing and writes nothing.
pub fn discover(search: &SearchPaths) -> Discovery {
    let mut found = Discovery::default();
    let mut plugins = Vec::new();
    for folder in &search.named {
        match read_named_plugin(folder, search, &mut found.problems) {
            Ok(plugin) => plugins.push(plugin),
            Err(problem) => {
                found.lost_rules.extend(holds_rules(folder).then(|| problem.clone()));
                found.problems.push(problem);
            }
        }
    }

    let mut project = Project::find(search);
    found.problems.append(&mut project.problems);
    if search.trust {
        found.lost_rules.append(&mut project.lost_rules);
    }
    if !project.plugins.is_empty() {
        match project.trust_status(search.trust) {
            Ok(TrustStatus::Trusted) => plugins.append(&mut project.plugins),
            Ok(TrustStatus::Changed(files)) => found.changed = files,
            Ok(TrustStatus::Unknown) => {}
            Err(error) => found.problems.push(Problem::new(&search.workspace, error)),
        }
        found.untrusted = project.plugins;
    }

    // The folder need not exist.
    let config = search.config.canonicalize().unwrap_or_else(|_| search.config.clone());
    plugins.extend(installed_plugins(
        &config,
        PluginScope::User,
        search,
        &mut found.problems,
        &mut found.lost_rules,
    ));
    plugins.extend(settings_folder(config, PluginScope::User, search));
    plugins.extend(search.home.as_ref().and_then(|home| shared_skills(home, PluginScope::User, search)));
    for mut plugin in plugins {
        match found.plugins.iter().find(|first| first.name.is_some() && first.name == plugin.name) {
            // `--plugin` is meant to override an installed plugin, so this is no problem.
            Some(first) if first.scope == PluginScope::Flag && plugin.scope != PluginScope::Flag => {}
            Some(first) if first.root == plugin.root => {}
            Some(first) => {
                let message = format!("is not loaded, as {} has the same name", first.root.display());
                found.problems.push(Problem::new(&plugin.root, message));
            }
            None => {
                plugin.data = data_folder(&plugin, search);
                debug!(plugin = plugin.label(), scope = ?plugin.scope, "found a plugin");
                found.plugins.push(Arc::new(plugin));
            }
        }
    }
    found
}

/// Reads a folder named with `--plugin`. If the model could write it, its files are trusted as they are now.
fn read_named_plugin(
    folder: &Path,
    search: &SearchPaths,
    problems: &mut Vec<Problem>,
) -> Result<Plugin, Problem> {
    let mut plugin = Plugin::read(folder, PluginScope::Flag, &search.workspace, problems)?;
    problems.extend(plugin.ensure_content().err());
    let mut writable =
        search.writable.iter().filter_map(|path| search.workspace.join(path).canonicalize().ok());
    let overlaps = |folder: &Path| plugin.root.starts_with(folder) || folder.starts_with(&plugin.root);
    if overlaps(&search.workspace) || writable.any(|folder| overlaps(&folder)) {
        let trusted_files =
            TrustedFiles::new([vec![plugin.root.clone()], workspace_scripts(&plugin)].concat(), search);
        plugin.trusted_files = Some(Arc::new(trusted_files.map_err(|error| Problem::new(folder, error))?));
    }
    Ok(plugin)
}

/// A project's plugin gets a data folder of its own, so that it cannot read another plugin's data by taking
/// its name.
fn data_folder(plugin: &Plugin, search: &SearchPaths) -> PathBuf {
    let name = plugin.name.clone().unwrap_or_else(|| "_settings".to_owned());
    search.state.join("plugin-data").join(match plugin.scope {
        PluginScope::Project => format!("{name}@{}", search.project_key()),
        PluginScope::User | PluginScope::Flag => name,
    })
}
