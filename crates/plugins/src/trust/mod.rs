//! A person's trust in a project's plugins. It is stored with the files' hashes, so any change ends it.

mod scripts;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use scripts::workspace_scripts;
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::folders::{installed_plugins, settings_folder, shared_skills};
use crate::manifest::existing;
use crate::plugin::{JsonSource, Plugin, PluginScope};
use crate::problem::Problem;
use crate::search_paths::SearchPaths;
use crate::trusted_files::{FileStates, TrustError, TrustedFiles, differences};

/// The plugins that a workspace brings along, whether they are trusted or not.
pub struct Project<'a> {
    pub plugins: Vec<Plugin>,
    pub problems: Vec<Problem>,
    search: &'a SearchPaths,
    pub(crate) lost_rules: Vec<Problem>,
    /// The files and folders that trust covers.
    covered: Vec<PathBuf>,
    trusted_files: Option<Arc<TrustedFiles>>,
}

/// How a project's files compare with what a person trusted.
#[derive(Debug, PartialEq, Eq)]
pub enum TrustStatus {
    Trusted,
    /// These files were added, changed or removed since.
    Changed(Vec<String>),
    /// The project was never trusted, or the trust was revoked.
    Unknown,
}

/// What is stored when a person trusts a project.
#[derive(Serialize, Deserialize)]
struct TrustRecord {
    workspace: String,
    files: FileStates,
}

impl<'a> Project<'a> {
    pub fn find(search: &'a SearchPaths) -> Self {
        let workspace = &search.workspace;
        let mut plugins = Vec::new();
        let (mut problems, mut lost_rules) = (Vec::new(), Vec::new());
        let is_same = |one: &Path, other: &Path| one.canonicalize().ok() == other.canonicalize().ok();
        // The person's own folders are not a project's, even if a session starts in the folder that holds
        // them.
        let in_home = search.home.as_ref().is_some_and(|home| is_same(home, workspace));
        let bowline = existing(workspace, ".bowline").filter(|folder| !is_same(folder, &search.config));
        let claude = if in_home { None } else { existing(workspace, ".claude") };
        plugins.extend(bowline.iter().flat_map(|root| {
            installed_plugins(root, PluginScope::Project, search, &mut problems, &mut lost_rules)
        }));
        let mut covered: Vec<_> = bowline.into_iter().chain(claude).collect();
        plugins.extend(
            covered.iter().filter_map(|root| settings_folder(root.clone(), PluginScope::Project, search)),
        );
        if !in_home && let Some(plugin) = shared_skills(workspace, PluginScope::Project, search) {
            covered.extend_from_slice(&plugin.skills);
            plugins.push(plugin);
        }
        if let Some(file) = existing(workspace, ".mcp.json") {
            covered.push(file.clone());
            let mcp = vec![JsonSource::File(file)];
            plugins.push(Plugin { mcp, ..Plugin::empty(workspace.clone(), PluginScope::Project, workspace) });
        }
        Self { plugins, problems, lost_rules, search, covered, trusted_files: None }
    }

    /// Hashes the covered files on the first call, and binds the plugins to those hashes.
    fn hash_files(&mut self) -> Result<Arc<TrustedFiles>, TrustError> {
        if let Some(trusted_files) = &self.trusted_files {
            return Ok(trusted_files.clone());
        }
        let scripts = self.plugins.iter().flat_map(workspace_scripts);
        let trusted_files =
            Arc::new(TrustedFiles::new(self.covered.iter().cloned().chain(scripts).collect(), self.search)?);
        for plugin in &mut self.plugins {
            plugin.trusted_files = Some(trusted_files.clone());
        }
        Ok(self.trusted_files.insert(trusted_files).clone())
    }

    /// The files that trust would cover, relative to the workspace.
    pub fn files(&mut self) -> Result<Vec<String>, TrustError> {
        Ok(self.hash_files()?.files.keys().cloned().collect())
    }

    /// Compares the files with the stored record. With `trust_now`, they count as trusted as they are.
    pub fn trust_status(&mut self, trust_now: bool) -> Result<TrustStatus, TrustError> {
        if trust_now {
            return self.hash_files().map(|_| TrustStatus::Trusted);
        }
        let record = match self.read_record() {
            Ok(record) => record,
            Err(error) => {
                if error.kind() != io::ErrorKind::NotFound {
                    warn!(file = %self.record_file().display(), kind = %error.kind(), "could not read a record of trust");
                }
                return Ok(TrustStatus::Unknown);
            }
        };
        let changed = differences(&record.files, &self.hash_files()?.files);
        Ok(if changed.is_empty() { TrustStatus::Trusted } else { TrustStatus::Changed(changed) })
    }

    /// Stores the hashes from the first reading, so that the files that the person was shown are those that
    /// are trusted.
    pub fn trust(&mut self) -> Result<(), TrustError> {
        let workspace = self.search.workspace.to_string_lossy().into_owned();
        let record = TrustRecord { workspace, files: self.hash_files()?.files.clone() };
        let folder = self.search.state.join("trust");
        let file = self.record_file();
        let write = || -> io::Result<()> {
            std::fs::create_dir_all(&folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
            draft.write_all(&serde_json::to_vec_pretty(&record)?)?;
            draft.persist(&file)?;
            Ok(())
        };
        write().map_err(TrustError::at(&file))
    }

    /// Deletes the record of trust, and returns whether there was one.
    pub fn revoke(&self) -> Result<bool, TrustError> {
        let file = self.record_file();
        match std::fs::remove_file(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(TrustError::at(&file)),
        }
    }

    fn read_record(&self) -> io::Result<TrustRecord> {
        Ok(serde_json::from_slice(&std::fs::read(self.record_file())?)?)
    }

    fn record_file(&self) -> PathBuf {
        self.search.state.join("trust").join(self.search.project_key() + ".json")
    }
}
