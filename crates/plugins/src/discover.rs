//! Finding the plugins that apply in a workspace.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::manifest::existing;
use crate::trust::{Seal, workspace_scripts};
use crate::{JsonSource, Plugin, Problem, Project, Scope, Standing, read_text};

/// The most plugins that are read from one folder.
const MAX_PLUGINS: usize = 256;

/// Where to look. The workspace is resolved, and the other paths are absolute.
#[derive(Clone, Debug, Default)]
pub struct Places {
    pub workspace: PathBuf,
    /// The user's Bowline folder.
    pub config: PathBuf,
    /// Holds trust and the plugins' data.
    pub state: PathBuf,
    /// The user's home folder.
    pub home: Option<PathBuf>,
    /// From `--plugin`.
    pub named: Vec<PathBuf>,
    /// Folders besides the workspace that the model may write.
    pub writable: Vec<PathBuf>,
    /// From `--trust`: the project as it is now counts as trusted.
    pub trust: bool,
}

/// What was found.
#[derive(Debug, Default)]
pub struct Discovery {
    /// Those named by flag, then the project's, then the user's. Of two with one name, the first is kept.
    pub plugins: Vec<Arc<Plugin>>,
    /// The project's, if it is not trusted. Nothing of them may be loaded or run.
    pub untrusted: Vec<Plugin>,
    /// The files that differ from those that were once trusted.
    pub changed: Vec<String>,
    pub problems: Vec<Problem>,
}

/// Finds every plugin. It runs nothing and writes nothing.
pub fn discover(places: &Places) -> Discovery {
    let mut found = Discovery::default();
    let mut plugins: Vec<_> = places
        .named
        .iter()
        .filter_map(|folder| {
            named(folder, places, &mut found.problems).map_err(|problem| found.problems.push(problem)).ok()
        })
        .collect();

    let mut project = Project::find(places);
    found.problems.append(&mut project.problems);
    if !project.plugins.is_empty() {
        match project.standing(places.trust) {
            Ok(Standing::Trusted) => plugins.append(&mut project.plugins),
            Ok(Standing::Changed(files)) => found.changed = files,
            Ok(Standing::Unknown) => {}
            Err(error) => found.problems.push(Problem::new(&places.workspace, error)),
        }
        found.untrusted = project.plugins;
    }

    let config = places.config.canonicalize().unwrap_or_else(|_| places.config.clone());
    plugins.extend(installed(&config, Scope::User, places, &mut found.problems));
    plugins.extend(loose(config, Scope::User, places));
    plugins.extend(places.home.as_ref().and_then(|home| shared_skills(home, Scope::User, places)));
    for mut plugin in plugins {
        match found.plugins.iter().find(|first| first.name.is_some() && first.name == plugin.name) {
            // To stand in for an installed plugin is what the flag is for.
            Some(first) if first.scope == Scope::Flag && plugin.scope != Scope::Flag => {}
            Some(first) if first.root == plugin.root => {}
            Some(first) => {
                let message = format!("is not loaded, as {} has the same name", first.root.display());
                found.problems.push(Problem::new(&plugin.root, message));
            }
            None => {
                plugin.data = data_folder(&plugin, places);
                found.plugins.push(Arc::new(plugin));
            }
        }
    }
    found
}

fn named(folder: &Path, places: &Places, problems: &mut Vec<Problem>) -> Result<Plugin, Problem> {
    let mut plugin = Plugin::read(folder, Scope::Flag, &places.workspace, problems)?;
    problems.extend(plugin.ensure_content().err());
    let mut writable =
        places.writable.iter().filter_map(|path| places.workspace.join(path).canonicalize().ok());
    let overlaps = |folder: &Path| plugin.root.starts_with(folder) || folder.starts_with(&plugin.root);
    if overlaps(&places.workspace) || writable.any(|folder| overlaps(&folder)) {
        let seal = Seal::new([vec![plugin.root.clone()], workspace_scripts(&plugin)].concat(), places);
        plugin.seal = Some(Arc::new(seal.map_err(|error| Problem::new(folder, error))?));
    }
    Ok(plugin)
}

/// A project's plugin gets a folder of its own, so that a name gives it nobody else's data.
fn data_folder(plugin: &Plugin, places: &Places) -> PathBuf {
    let name = plugin.name.clone().unwrap_or_else(|| "_settings".to_owned());
    places.state.join("plugin-data").join(match plugin.scope {
        Scope::Project => format!("{name}@{}", places.project_key()),
        Scope::User | Scope::Flag => name,
    })
}

impl Places {
    pub(crate) fn project_key(&self) -> String {
        blake3::hash(self.workspace.as_os_str().as_encoded_bytes()).to_hex()[..32].to_owned()
    }
}

/// The plugins in `parent/plugins`, by name.
pub(crate) fn installed(
    parent: &Path,
    scope: Scope,
    places: &Places,
    problems: &mut Vec<Problem>,
) -> Vec<Plugin> {
    let parent = parent.join("plugins");
    let entries = parent.read_dir().into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut folders: Vec<_> = visible.map(|entry| entry.path()).filter(|path| !path.is_file()).collect();
    folders.sort();
    if folders.len() > MAX_PLUGINS {
        problems.push(Problem::new(&parent, format!("only its first {MAX_PLUGINS} plugins are loaded")));
    }
    let read = |folder: &PathBuf| {
        Plugin::read(folder, scope, &places.workspace, problems)
            .map_err(|problem| problems.push(problem))
            .ok()
    };
    folders.iter().take(MAX_PLUGINS).filter_map(read).collect()
}

/// A folder laid out like `.claude`, if there is anything in it.
pub(crate) fn loose(root: PathBuf, scope: Scope, places: &Places) -> Option<Plugin> {
    let mut plugin = Plugin::empty(root, scope, &places.workspace);
    plugin.find_components();
    let settings = ["settings.json", "settings.local.json"].map(|name| existing(&plugin.root, name));
    // Most settings hold no hooks, and then nobody need be asked to trust them.
    let has_hooks = |file: &PathBuf| read_text(file).map_or(true, |text| text.contains("\"hooks\""));
    plugin.hooks.extend(settings.into_iter().flatten().filter(has_hooks).map(JsonSource::File));
    (!plugin.is_empty()).then_some(plugin)
}

/// `.agents/skills`, which several agents share.
pub(crate) fn shared_skills(parent: &Path, scope: Scope, places: &Places) -> Option<Plugin> {
    let skills = vec![existing(parent, ".agents/skills")?];
    Some(Plugin { skills, ..Plugin::empty(parent.join(".agents"), scope, &places.workspace) })
}
