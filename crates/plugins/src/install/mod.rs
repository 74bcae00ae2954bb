//! Putting plugins into a `plugins` folder and taking them out. A plugin is there whole or not at all.

mod copy;
mod marketplace;
mod template;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fs, io};

pub use template::create;

use crate::hooks::HookSet;
use crate::manifest::{check_name, manifest_in};
use crate::{Plugin, Problem, Scope};

const CLONE_TIMEOUT: Duration = Duration::from_secs(600);

/// Why nothing was installed, removed or created.
#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error(transparent)]
    File(#[from] Problem),
    #[error("{0}")]
    Refused(String),
}

fn at(path: &Path) -> impl Fn(io::Error) -> Problem {
    move |error| Problem::new(path, error)
}

/// What to install.
pub struct Request<'a> {
    /// A folder or a git URL.
    pub source: &'a str,
    /// One of a marketplace's plugins.
    pub entry: Option<&'a str>,
    /// A branch or tag.
    pub reference: Option<&'a str>,
    pub replace: bool,
}

/// Installs into `plugins`, and gives the new folder. Nothing of the plugin is run.
pub async fn install(request: &Request<'_>, plugins: &Path) -> Result<PathBuf, InstallError> {
    let stage = stage(plugins)?;
    let (source, name) = fetch(request, &stage.path().join("clone")).await?;
    let chosen = marketplace::choose(&source, request.entry)?;
    let name = chosen.name.unwrap_or(name);
    // The name of a plugin that has no manifest is that of its folder.
    let draft = stage.path().join("new").join(check_name(&name).map_or("plugin", |()| &name));
    copy::tree(&chosen.folder, &draft, &source, plugins)?;
    if let Some(manifest) = chosen.manifest.filter(|_| manifest_in(&draft).is_none()) {
        write(&draft.join(".claude-plugin/plugin.json"), &manifest)?;
    }
    let name = examine(&draft).map_err(|problem| {
        let inner = problem.file.strip_prefix(&draft).unwrap_or(&problem.file);
        let folder = chosen.folder.strip_prefix(&source).unwrap_or(&chosen.folder);
        Problem { file: Path::new(request.source).join(folder.join(inner)), ..problem }
    })?;

    let (target, old) = (plugins.join(&name), stage.path().join("old"));
    if target.symlink_metadata().is_ok() {
        if !request.replace {
            return Err(InstallError::Refused(format!("{name} is installed already; --force replaces it")));
        }
        fs::rename(&target, &old).map_err(at(&target))?;
    }
    fs::rename(&draft, &target).inspect_err(|_| _ = fs::rename(&old, &target)).map_err(at(&target))?;
    Ok(target)
}

/// The plugin's name, unless it is broken or no plugin at all.
fn examine(folder: &Path) -> Result<String, Problem> {
    let mut problems = Vec::new();
    let plugin = Plugin::read(folder, Scope::User, folder, &mut problems)?;
    if let Some(problem) = problems.into_iter().chain(HookSet::read(&plugin).problems).next() {
        return Err(problem);
    }
    plugin.ensure_content()?;
    Ok(plugin.label())
}

/// Takes the plugin with this name or folder name out of `plugins`. Its data stays.
pub fn remove(name: &str, plugins: &Path) -> Result<PathBuf, InstallError> {
    check_name(name).map_err(InstallError::Refused)?;
    let has_name = |folder: &PathBuf| {
        Plugin::read(folder, Scope::User, folder, &mut Vec::new()).is_ok_and(|plugin| plugin.label() == name)
    };
    let by_folder = Some(plugins.join(name)).filter(|folder| folder.symlink_metadata().is_ok());
    let found =
        by_folder.or_else(|| plugins.read_dir().ok()?.flatten().map(|entry| entry.path()).find(has_name));
    let folder = found
        .ok_or_else(|| InstallError::Refused(format!("{} holds no plugin {name}", plugins.display())))?;
    fs::rename(&folder, stage(plugins)?.path().join("old")).map_err(at(&folder))?;
    Ok(folder)
}

/// A hidden folder beside the plugins, so that a rename moves one in or out.
fn stage(plugins: &Path) -> Result<tempfile::TempDir, Problem> {
    let create = || {
        fs::create_dir_all(plugins)?;
        tempfile::Builder::new().prefix(".stage").tempdir_in(plugins.canonicalize()?)
    };
    create().map_err(at(plugins))
}

fn write(file: &Path, text: &str) -> Result<(), Problem> {
    file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(file, text)).map_err(at(file))
}

/// The source as a resolved folder, and the name that it suggests.
async fn fetch(request: &Request<'_>, clone: &Path) -> Result<(PathBuf, String), InstallError> {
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
