//! A plugin, or a folder of settings such as `.claude` that is treated like one.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_core::panics::blocking;
use bowline_tools::Program;
use serde::Serialize;

use crate::problem::{Problem, read_text};
use crate::trusted_files::{TrustError, TrustedFiles};

/// What one folder supplies. Every path is absolute, and existed when it was found.
#[derive(Clone, Debug)]
pub struct Plugin {
    /// `None` for a folder of settings, whose skills and servers get no name prefix.
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub scope: PluginScope,
    pub root: PathBuf,
    /// The plugin's own writable folder, which outlasts updates. It may not exist yet.
    pub data: PathBuf,
    pub workspace: PathBuf,
    /// Folders that hold a `SKILL.md`, or that hold folders that do.
    pub skills: Vec<PathBuf>,
    /// Markdown files, or folders of them.
    pub commands: Vec<PathBuf>,
    /// Markdown files, or folders of them.
    pub agents: Vec<PathBuf>,
    pub hooks: Vec<JsonSource>,
    pub mcp: Vec<JsonSource>,
    /// A folder that is added to the shell's `PATH`.
    pub bin: Option<PathBuf>,
    /// Its components of kinds that Bowline lacks, such as language servers.
    pub unsupported: Vec<Problem>,
    /// The `CLAUDE_PLUGIN_OPTION_…` variables.
    pub(crate) options: Vec<(String, String)>,
    /// Set if the model could write the plugin's files, which must then be verified before each use.
    pub(crate) trusted_files: Option<Arc<TrustedFiles>>,
}

/// Where a plugin was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PluginScope {
    User,
    Project,
    /// Named with `--plugin`.
    Flag,
}

/// JSON configuration that has a file of its own, or is written inside the manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JsonSource {
    File(PathBuf),
    /// `text` begins with empty lines, so that its line numbers are those of `file`.
    Inline {
        file: PathBuf,
        text: String,
    },
}

impl JsonSource {
    pub fn file(&self) -> &Path {
        let (Self::File(file) | Self::Inline { file, .. }) = self;
        file
    }

    pub fn text(&self) -> Result<Cow<'_, str>, Problem> {
        match self {
            Self::File(file) => read_text(file).map(Cow::Owned),
            Self::Inline { text, .. } => Ok(text.into()),
        }
    }
}

impl Plugin {
    pub(crate) fn empty(root: PathBuf, scope: PluginScope, workspace: &Path) -> Self {
        Self {
            name: None,
            version: None,
            description: None,
            scope,
            root,
            data: PathBuf::new(),
            workspace: workspace.to_owned(),
            skills: Vec::new(),
            commands: Vec::new(),
            agents: Vec::new(),
            hooks: Vec::new(),
            mcp: Vec::new(),
            bin: None,
            unsupported: Vec::new(),
            options: Vec::new(),
            trusted_files: None,
        }
    }

    /// The plugin's name in reports. It is also the source of its dynamic context and its contracts.
    pub fn label(&self) -> String {
        match (&self.name, self.scope) {
            (Some(name), _) => name.clone(),
            (None, PluginScope::Project) if self.root == self.workspace => ".mcp.json".to_owned(),
            (None, PluginScope::Project) => self.folder_name(),
            (None, _) if self.folder_name() == ".agents" => "~/.agents".to_owned(),
            (None, _) => "user settings".to_owned(),
        }
    }

    pub(crate) fn folder_name(&self) -> String {
        self.root.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The environment variables that the plugin's commands get.
    pub fn environment(&self) -> Vec<(String, String)> {
        let folders = [
            ("CLAUDE_PLUGIN_ROOT", &self.root),
            ("CLAUDE_PLUGIN_DATA", &self.data),
            ("CLAUDE_PROJECT_DIR", &self.workspace),
        ];
        let folders = folders.map(|(name, path)| (name.to_owned(), path.to_string_lossy().into_owned()));
        folders.into_iter().chain(self.options.iter().cloned()).collect()
    }

    /// A program and its arguments, to be run with the plugin's variables and its `bin`.
    pub(crate) fn program(&self, words: Vec<String>) -> Program {
        let mut words = words.into_iter().map(Into::into);
        let mut env = self.environment();
        if self.trusted_files.is_some() {
            // Verifying trust deletes Python's bytecode before each run, so writing it would be wasted.
            env.push(("PYTHONDONTWRITEBYTECODE".into(), "1".into()));
        }
        let extra_path = self.bin.iter().cloned().collect();
        Program { path: words.next().unwrap_or_default(), args: words.collect(), env, extra_path }
    }

    /// Replaces `${CLAUDE_PLUGIN_ROOT}` and the like. Nothing is quoted, so do not use it on a shell command:
    /// pass the shell [`Self::environment`] instead.
    pub fn substitute(&self, text: &str) -> String {
        let environment = self.environment();
        let mut pieces = text.split("${");
        let mut result = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let known = environment.iter().find_map(|(name, value)| {
                Some([value.as_str(), piece.strip_prefix(name.as_str())?.strip_prefix('}')?])
            });
            result.extend(known.unwrap_or(["${", piece]));
        }
        result
    }

    /// Fails if the files are no longer those that were trusted. Call it right before one of them is run
    /// or loaded. It reads files, and so blocks.
    pub fn verify_trust(&self) -> Result<(), TrustError> {
        self.trusted_files.as_ref().map_or(Ok(()), |trusted_files| trusted_files.verify())
    }

    /// Runs [`Self::verify_trust`] off the async threads.
    pub(crate) async fn verify_trust_async(&self) -> Result<(), TrustError> {
        let Some(trusted_files) = self.trusted_files.clone() else { return Ok(()) };
        blocking(move || trusted_files.verify()).await
    }

    /// The plugin's files and folders that tools may read but not change.
    pub fn readable(&self) -> Vec<PathBuf> {
        let parts = self.skills.iter().chain(&self.commands).chain(&self.agents);
        let root = self.name.is_some().then_some(&self.root);
        let trusted = self.trusted_files.iter().flat_map(|trusted_files| trusted_files.paths());
        // A path that does not resolve holds nothing to read.
        let mut paths: Vec<_> =
            parts.chain(root).chain(trusted).filter_map(|path| path.canonicalize().ok()).collect();
        // Keep a link in a project from opening a folder that is otherwise closed to tools.
        paths.retain(|path| self.scope != PluginScope::Project || path.starts_with(&self.workspace));
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        paths
    }

    pub(crate) fn is_empty(&self) -> bool {
        [&self.skills, &self.commands, &self.agents].iter().all(|paths| paths.is_empty())
            && self.hooks.is_empty()
            && self.mcp.is_empty()
    }
}
