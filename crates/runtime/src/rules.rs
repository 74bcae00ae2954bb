//! Collects the allow, ask and deny rules of a session from the flags, `config.toml` and settings files.

use std::path::{Path, PathBuf};

use bowline_plugins::PluginScope;
use bowline_tools::{Effect, Rule, RuleSource};
use serde::Deserialize;

use crate::plugins::PluginSet;
use crate::settings::Settings;
use crate::{Error, user_file};

const SETTINGS_FILES: [&str; 2] = ["settings.json", "settings.local.json"];
const MANAGED_SETTINGS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};

/// The `[rules]` table of `config.toml`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleLists {
    /// Rules for calls that run without approval.
    pub allow: Vec<String>,
    /// Rules for calls that need approval.
    pub ask: Vec<String>,
    /// Rules for calls that are refused.
    pub deny: Vec<String>,
}

/// A settings file, of which only `permissions` matters here.
struct SettingsFile {
    path: PathBuf,
    /// The folder that the file's rules are about.
    project: PathBuf,
    is_personal: bool,
    /// Whether its allow rules count. The others need no trust, because they only take rights away.
    is_trusted: bool,
}

impl Settings {
    /// Fails on a deny or ask rule that cannot be read, since to go on would be to ignore it.
    pub(crate) fn rules(&self, workspace: &Path, plugins: &PluginSet) -> Result<Vec<Rule>, Error> {
        let home = std::env::home_dir();
        let description = "in the flags or config.toml";
        let source =
            RuleSource { description, current: workspace, project: workspace, home: home.as_deref() };
        let RuleLists { allow, ask, deny } = &self.config.rules;
        let mut rules = Vec::new();
        for (effect, list) in [(Effect::Allow, allow), (Effect::Ask, ask), (Effect::Deny, deny)] {
            for written in list {
                rules.push(Rule::parse(effect, written, source).map_err(Error::settings)?);
            }
        }
        for file in
            self.settings_files(workspace, home.as_deref(), plugins).iter().filter(|it| it.path.is_file())
        {
            let description = format!("in {}", file.path.display());
            let current = if file.is_personal { workspace } else { &file.project };
            rules.extend(file.read(RuleSource {
                description: &description,
                current,
                project: &file.project,
                ..source
            })?);
        }
        Ok(rules)
    }

    /// The person's files, and the project's from the workspace up to the top of its repository.
    fn settings_files(
        &self,
        workspace: &Path,
        home: Option<&Path>,
        plugins: &PluginSet,
    ) -> Vec<SettingsFile> {
        let personal_folders =
            home.map(|home| home.join(".claude")).into_iter().chain([self.home.config.clone()]);
        let personal = personal_folders.flat_map(|folder| SETTINGS_FILES.map(|name| folder.join(name)));
        let mut files: Vec<_> = personal
            .chain([MANAGED_SETTINGS.into()])
            .map(|path| SettingsFile {
                path,
                project: workspace.to_owned(),
                is_personal: true,
                // A server's callers get no more than its own configuration gives them.
                is_trusted: self.served.is_none(),
            })
            .collect();
        let top = workspace.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(workspace);
        for project in workspace.ancestors().take_while(|folder| folder.starts_with(top)) {
            for folder in [".bowline", ".claude"].map(|name| project.join(name)) {
                let mut loaded =
                    plugins.found.plugins.iter().filter(|plugin| plugin.scope == PluginScope::Project);
                let is_trusted = loaded.any(|plugin| plugin.root == folder);
                files.extend(SETTINGS_FILES.map(|name| SettingsFile {
                    path: folder.join(name),
                    project: project.to_owned(),
                    is_personal: false,
                    is_trusted,
                }));
            }
        }
        files
    }
}

impl SettingsFile {
    fn read(&self, source: RuleSource<'_>) -> Result<Vec<Rule>, Error> {
        let text = user_file::read_text(&self.path)?;
        let unreadable =
            |cause: String| Error::file(&self.path, format!("its permission rules cannot be read: {cause}"));
        let settings: serde_json::Value = match serde_json::from_str(&text) {
            Ok(settings) => settings,
            Err(error) if text.contains("\"deny\"") || text.contains("\"ask\"") => {
                return Err(unreadable(error.to_string()));
            }
            Err(error) => {
                tracing::warn!(path = ?self.path, %error, "a settings file is not JSON, so its allow rules are ignored");
                return Ok(Vec::new());
            }
        };
        let list = |key: &str| {
            Option::<Vec<String>>::deserialize(&settings["permissions"][key]).map(Option::unwrap_or_default)
        };
        let mut rules = Vec::new();
        for (effect, key) in [(Effect::Ask, "ask"), (Effect::Deny, "deny")] {
            for written in list(key).map_err(|error| unreadable(format!("`{key}`: {error}")))? {
                rules.push(Rule::parse(effect, &written, source).map_err(Error::settings)?);
            }
        }
        if self.is_trusted {
            // An allow rule that cannot be read allows nothing, which is safe.
            let allowed = list("allow").unwrap_or_default();
            rules.extend(
                allowed.iter().filter_map(|written| Rule::parse(Effect::Allow, written, source).ok()),
            );
        }
        Ok(rules)
    }
}
