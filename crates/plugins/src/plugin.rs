//! A plugin, or a folder of loose settings that is treated like one.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_tools::Program;
use serde::Serialize;

use crate::trust::Seal;
use crate::{Problem, TrustError, read_text};

/// Where a plugin was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    User,
    Project,
    /// Named with `--plugin`.
    Flag,
}

/// Configuration that has a file of its own, or stands in the manifest.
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

/// What one folder supplies. Every path is absolute, and existed when it was found.
#[derive(Clone, Debug)]
pub struct Plugin {
    /// `None` for loose settings, whose components have no prefix.
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub scope: Scope,
    pub root: PathBuf,
    /// Its own writable folder, which outlasts updates. It may not exist yet.
    pub data: PathBuf,
    pub workspace: PathBuf,
    /// Each holds a `SKILL.md`, or folders that do.
    pub skills: Vec<PathBuf>,
    /// Markdown files, or folders of them.
    pub commands: Vec<PathBuf>,
    /// Markdown files, or folders of them.
    pub agents: Vec<PathBuf>,
    pub hooks: Vec<JsonSource>,
    pub mcp: Vec<JsonSource>,
    /// Joins the shell's `PATH`.
    pub bin: Option<PathBuf>,
    /// The `CLAUDE_PLUGIN_OPTION_…` variables.
    pub(crate) options: Vec<(String, String)>,
    pub(crate) seal: Option<Arc<Seal>>,
}

impl Plugin {
    pub(crate) fn empty(root: PathBuf, scope: Scope, workspace: &Path) -> Self {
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
            options: Vec::new(),
            seal: None,
        }
    }

    /// Its name in reports, and the source of its context and contracts.
    pub fn label(&self) -> String {
        match (&self.name, self.scope) {
            (Some(name), _) => name.clone(),
            (None, Scope::Project) if self.root == self.workspace => ".mcp.json".to_owned(),
            (None, Scope::Project) => self.folder_name(),
            (None, _) if self.folder_name() == ".agents" => "~/.agents".to_owned(),
            (None, _) => "user settings".to_owned(),
        }
    }

    pub(crate) fn folder_name(&self) -> String {
        self.root.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The variables that its commands get.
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
        if self.seal.is_some() {
            // It would only be deleted before the next run.
            env.push(("PYTHONDONTWRITEBYTECODE".into(), "1".into()));
        }
        let extra_path = self.bin.iter().cloned().collect();
        Program { path: words.next().unwrap_or_default(), args: words.collect(), env, extra_path }
    }

    /// Replaces `${CLAUDE_PLUGIN_ROOT}` and the like. Nothing is quoted: a shell should get
    /// [`Self::environment`] instead.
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
        self.seal.as_ref().map_or(Ok(()), |seal| seal.verify())
    }

    /// What tools may read of it, and may not change.
    pub fn readable(&self) -> Vec<PathBuf> {
        let parts = self.skills.iter().chain(&self.commands).chain(&self.agents);
        let root = self.name.is_some().then_some(&self.root);
        let sealed = self.seal.iter().flat_map(|seal| seal.paths());
        let mut paths: Vec<_> =
            parts.chain(root).chain(sealed).filter_map(|path| path.canonicalize().ok()).collect();
        // A project's link must not open a folder that is otherwise closed to tools.
        paths.retain(|path| self.scope != Scope::Project || path.starts_with(&self.workspace));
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
