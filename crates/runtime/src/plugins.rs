//! Finds the plugins of a workspace, and loads what they add to a session.

use std::path::Path;
use std::sync::Arc;

use bowline_core::{SubagentKind, Waker};
use bowline_plugins::agents::Agents;
use bowline_plugins::hooks::{Handler, HookHost, HookSet};
use bowline_plugins::{Discovery, Plugin, SearchPaths, abbreviate_list};
use bowline_tools::{Policy, PolicyOptions};

use crate::{Error, Hook, Tool, Validator};

/// The plugins that apply in one workspace.
pub struct PluginSet {
    pub found: Discovery,
}

/// What plugins add to a session, on top of what the runtime supplies.
#[derive(Default)]
pub struct PluginAdditions {
    pub tools: Vec<Arc<dyn Tool>>,
    pub hooks: Vec<Arc<dyn Hook>>,
    pub validators: Vec<Arc<dyn Validator>>,
    pub commands: Vec<crate::SlashCommand>,
    pub subagent_kinds: Vec<SubagentKind>,
    pub warnings: Vec<String>,
    /// Why the session must not run: it would go unchecked.
    pub errors: Vec<String>,
}

/// Each plugin's hook handlers, as its files described them when the session was opened.
#[derive(Clone)]
pub struct FileHooks(Vec<(Arc<Plugin>, Vec<Arc<Handler>>)>);

impl FileHooks {
    /// Returns hooks that run the handlers for the session that `waker` wakes.
    pub fn bind(&self, state_folder: &Path, policy: &Arc<Policy>, waker: &Waker) -> Vec<Arc<dyn Hook>> {
        let host = HookHost::new(policy.clone(), waker.clone(), state_folder);
        self.0.iter().flat_map(|(plugin, handlers)| host.hooks(plugin, handlers)).collect()
    }
}

impl PluginSet {
    /// Discovers the plugins. This fails only if a folder that a person named is not there.
    pub fn find(places: &SearchPaths) -> Result<Self, Error> {
        if let Some(folder) = places.named.iter().find(|folder| !folder.is_dir()) {
            return Err(Error::file(folder, "is not a folder, so --plugin cannot load it"));
        }
        Ok(Self { found: bowline_plugins::discover(places) })
    }

    /// Lets tools read the plugins' files, though not change them, and the shell find their programs.
    pub fn grant_access(&self, options: &mut PolicyOptions) {
        for plugin in &self.found.plugins {
            options.readable.extend(plugin.readable());
            options.extra_path.extend(plugin.bin.clone());
        }
    }

    /// Loads the plugins' subagent kinds, and collects the warnings from discovery.
    pub(crate) fn load(&self) -> PluginAdditions {
        let Agents { kinds, problems } = Agents::load(&self.found.plugins);
        let mut added = PluginAdditions { subagent_kinds: kinds, ..PluginAdditions::default() };
        added.warnings.extend(self.untrusted_warning());
        added.warnings.extend(self.found.problems.iter().chain(&problems).map(ToString::to_string));
        added
    }

    /// Reads the plugins' hook files, and adds what is wrong with them to `warnings`. It fails if a hook that
    /// should block on failure cannot be used, since the session would run without that guard. `own_tools` are those
    /// of the program that embeds Bowline.
    pub(crate) fn read_hooks(
        &self,
        own_tools: &[&str],
        warnings: &mut Vec<String>,
    ) -> Result<FileHooks, Error> {
        if let Some(problem) = self.found.lost_rules.first() {
            return Err(Error::Settings(format!("{problem}. No session starts without this plugin's rules")));
        }
        let read = |plugin: &Arc<Plugin>| {
            let set = HookSet::read(plugin);
            let unmatched = set.unmatched_tools(own_tools);
            let HookSet { handlers, problems, unknown_events, broken_guards, .. } = set;
            if let Some(problem) = broken_guards.first() {
                return Err(Error::Settings(format!("{problem}. No session starts without this hook")));
            }
            warnings
                .extend(problems.iter().chain(&unknown_events).chain(&unmatched).map(ToString::to_string));
            Ok((plugin.clone(), handlers.into_iter().map(Arc::new).collect()))
        };
        self.found.plugins.iter().map(read).collect::<Result<_, _>>().map(FileHooks)
    }

    /// Returns every warning that a session would give about these plugins, without opening one.
    pub fn problems(&self, policy: &Arc<Policy>) -> Result<Vec<String>, Error> {
        let shell = bowline_tools::builtin(policy.clone(), None).shell;
        let mut added = self.load();
        let mut built_in = bowline_contracts::Validators::default();
        built_in.register(bowline_formats::validators())?;
        added.add_skills_and_domains(&self.found.plugins, &built_in, policy, &shell, &[]);
        added.warnings.append(&mut added.errors);
        let plugins = self.found.plugins.iter().map(AsRef::as_ref).chain(&self.found.untrusted);
        let hook_problems = plugins
            .map(HookSet::read)
            .flat_map(|set| [set.unmatched_tools(&[]), set.problems, set.unknown_events].concat());
        added.warnings.extend(hook_problems.map(|problem| problem.to_string()));
        Ok(added.warnings)
    }

    /// A warning that names the plugins which were not loaded because the project is untrusted.
    pub fn untrusted_warning(&self) -> Option<String> {
        let Discovery { untrusted, changed, .. } = &self.found;
        let names: Vec<_> = untrusted.iter().map(Plugin::label).collect();
        let since = if changed.is_empty() {
            String::new()
        } else {
            format!(" ({} changed)", abbreviate_list(changed))
        };
        (!names.is_empty()).then(|| {
            format!(
                "not loaded, as this project is untrusted{since}: {}. Review them, then run `bowline trust` or pass --trust",
                names.join(", ")
            )
        })
    }
}
