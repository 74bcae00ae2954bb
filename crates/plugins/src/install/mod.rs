//! Installs plugins into a `plugins` folder, and removes them. A plugin is there whole or not at all.

mod error;
mod files;
mod marketplace;
mod template;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

pub use error::InstallError;
use files::{at, copy_tree, staging_folder, write};
pub use template::{Template, create};
use tracing::warn;

use crate::hooks::HookSet;
use crate::manifest::{ENTRY_FILE, check_name, manifest_in};
use crate::problem::list_folder;
use crate::{Plugin, PluginScope, Problem};

const CLONE_TIMEOUT: Duration = Duration::from_secs(600);

/// What to install.
pub struct InstallRequest<'a> {
    /// A folder or a git URL.
    pub source: &'a str,
    /// The name of one of a marketplace's plugins.
    pub entry: Option<&'a str>,
    /// A branch or tag.
    pub reference: Option<&'a str>,
    pub replace: bool,
}

/// Installs into `plugins`, and returns the new folder. Nothing of the plugin is run.
pub async fn install(request: &InstallRequest<'_>, plugins: &Path) -> Result<PathBuf, InstallError> {
    let stage = staging_folder(plugins)?;
    let (source, name) = fetch(request, &stage.path().join("clone")).await?;
    let chosen = marketplace::choose(&source, request.entry)?;
    let name = chosen.name.unwrap_or(name);
    // The name of a plugin that has no manifest is that of its folder.
    let draft = stage.path().join("new").join(check_name(&name).map_or("plugin", |()| &name));
    copy_tree(&chosen.folder, &draft, &source, plugins)?;
    if let Some(entry) = chosen.entry {
        let file = if manifest_in(&draft).is_some() { ENTRY_FILE } else { ".claude-plugin/plugin.json" };
        write(&draft.join(file), &entry)?;
    }
    let name = validate_plugin(&draft).map_err(|problem| {
        let inner = problem.file.strip_prefix(&draft).unwrap_or(&problem.file);
        let folder = chosen.folder.strip_prefix(&source).unwrap_or(&chosen.folder);
        Problem { file: Path::new(request.source).join(folder.join(inner)), ..problem }
    })?;

    let target = plugins.join(&name);
    let old = stage.path().join("old");
    let is_installed = target.symlink_metadata().is_ok();
    if is_installed {
        if !request.replace {
            return Err(InstallError::Refused(format!("{name} is installed already; --force replaces it")));
        }
        fs::rename(&target, &old).map_err(at(&target))?;
    }
    if let Err(error) = fs::rename(&draft, &target) {
        if is_installed && let Err(error) = fs::rename(&old, &target) {
            warn!(plugin = name, %error, "could not put back the plugin that was to be replaced");
        }
        return Err(Problem::new(target, error).into());
    }
    Ok(target)
}

/// Returns the plugin's name, or the first problem if it is broken or no plugin at all.
fn validate_plugin(folder: &Path) -> Result<String, Problem> {
    let mut problems = Vec::new();
    let plugin = Plugin::read(folder, PluginScope::User, folder, &mut problems)?;
    if let Some(problem) = problems.into_iter().chain(HookSet::read(&plugin).problems).next() {
        return Err(problem);
    }
    plugin.ensure_content()?;
    Ok(plugin.label())
}

/// Removes the plugin with this name or folder name from `plugins`. Its data folder stays.
pub fn remove(name: &str, plugins: &Path) -> Result<PathBuf, InstallError> {
    check_name(name)?;
    let has_name = |folder: &PathBuf| {
        Plugin::read(folder, PluginScope::User, folder, &mut Vec::new())
            .is_ok_and(|plugin| plugin.label() == name)
    };
    let by_folder = Some(plugins.join(name)).filter(|folder| folder.symlink_metadata().is_ok());
    let found = by_folder.or_else(|| list_folder(plugins).find(has_name));
    let folder = found
        .ok_or_else(|| InstallError::Refused(format!("{} holds no plugin {name}", plugins.display())))?;
    fs::rename(&folder, staging_folder(plugins)?.path().join("old")).map_err(at(&folder))?;
    Ok(folder)
}

/// Clones the source into `clone` unless it is a local folder. Returns the source's folder, and the plugin
/// name that its path or URL suggests.
async fn fetch(request: &InstallRequest<'_>, clone: &Path) -> Result<(PathBuf, String), InstallError> {
    let source = request.source;
    if Path::new(source).is_dir() && request.reference.is_none() {
        let folder = Path::new(source).canonicalize().map_err(at(source.as_ref()))?;
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        return Ok((folder, name));
    }
    let is_url =
        ["https://", "http://", "ssh://", "file://", "git@"].iter().any(|start| source.starts_with(start));
    if !is_url && !Path::new(source).is_dir() {
        return Err(InstallError::Refused(format!("{source:?} is neither a folder nor a git URL")));
    }
    let mut git = tokio::process::Command::new("git");
    git.args(["clone", "--quiet", "--depth=1"])
        .args(request.reference.map(|name| format!("--branch={name}")));
    git.args(["--", source]).arg(clone).env("GIT_ALLOW_PROTOCOL", "https:http:ssh:file");
    let failed = |cause: &str| InstallError::Refused(format!("git clone failed: {}", cause.trim()));
    let ran = tokio::time::timeout(CLONE_TIMEOUT, git.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let ran = ran.map_err(|_| failed(&format!("it took more than {CLONE_TIMEOUT:?}")))?;
    let ran = ran.map_err(|error| failed(&format!("git cannot be started: {error}")))?;
    if !ran.status.success() {
        return Err(failed(&String::from_utf8_lossy(&ran.stderr)));
    }
    let name = source.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
    Ok((clone.to_owned(), name.trim_end_matches(".git").to_owned()))
}
