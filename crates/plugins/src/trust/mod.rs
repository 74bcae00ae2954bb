//! Trust in a project's files, bound to their content.

mod scripts;
mod seal;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use scripts::workspace_scripts;
pub(crate) use seal::{MAX_BYTES, MAX_FILES, Seal};
use serde::{Deserialize, Serialize};

use crate::discover::{installed, loose, shared_skills};
use crate::manifest::existing;
use crate::{JsonSource, Places, Plugin, Problem, Scope};

/// How many changed files a message names.
const MAX_NAMED: usize = 5;

/// Why files cannot be trusted.
#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    #[error("{} changed after being trusted; review that, run `bowline trust` and start again", some_of(.0))]
    Changed(Vec<String>),
    #[error("trust cannot cover more than {0}")]
    TooLarge(String),
    #[error("trust cannot be settled: {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
}

impl TrustError {
    fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MAX_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// How a project's files compare with what a person trusted.
#[derive(Debug, PartialEq, Eq)]
pub enum Standing {
    Trusted,
    /// These files were added, changed or removed since.
    Changed(Vec<String>),
    Unknown,
}

/// Each file's path, relative to the workspace, and what it was.
type Files = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct Record {
    workspace: String,
    files: Files,
}

/// All that a workspace brings along, trusted or not.
pub struct Project<'a> {
    pub plugins: Vec<Plugin>,
    pub problems: Vec<Problem>,
    places: &'a Places,
    /// The files and folders that trust covers.
    covered: Vec<PathBuf>,
    seal: Option<Arc<Seal>>,
}

impl<'a> Project<'a> {
    pub fn find(places: &'a Places) -> Self {
        let workspace = &places.workspace;
        let (mut plugins, mut problems) = (Vec::new(), Vec::new());
        let is = |one: &Path, other: &Path| one.canonicalize().ok() == other.canonicalize().ok();
        // The user's own folders do not become a project's when a session starts above them.
        let in_home = places.home.as_ref().is_some_and(|home| is(home, workspace));
        let bowline = existing(workspace, ".bowline").filter(|folder| !is(folder, &places.config));
        let claude = existing(workspace, ".claude").filter(|_| !in_home);
        plugins
            .extend(bowline.iter().flat_map(|root| installed(root, Scope::Project, places, &mut problems)));
        let mut covered: Vec<_> = bowline.into_iter().chain(claude).collect();
        plugins.extend(covered.iter().filter_map(|root| loose(root.clone(), Scope::Project, places)));
        if let Some(plugin) = shared_skills(workspace, Scope::Project, places).filter(|_| !in_home) {
            covered.extend_from_slice(&plugin.skills);
            plugins.push(plugin);
        }
        if let Some(file) = existing(workspace, ".mcp.json") {
            covered.push(file.clone());
            let mcp = vec![JsonSource::File(file)];
            plugins.push(Plugin { mcp, ..Plugin::empty(workspace.clone(), Scope::Project, workspace) });
        }
        Self { plugins, problems, places, covered, seal: None }
    }

    /// Reads the files, once, and binds the plugins to what was read.
    fn seal(&mut self) -> Result<Arc<Seal>, TrustError> {
        if let Some(seal) = &self.seal {
            return Ok(seal.clone());
        }
        let scripts = self.plugins.iter().flat_map(workspace_scripts);
        let seal = Arc::new(Seal::new(self.covered.iter().cloned().chain(scripts).collect(), self.places)?);
        self.plugins.iter_mut().for_each(|plugin| plugin.seal = Some(seal.clone()));
        Ok(self.seal.insert(seal).clone())
    }

    /// The files that trust would cover, relative to the workspace.
    pub fn files(&mut self) -> Result<Vec<String>, TrustError> {
        Ok(self.seal()?.files.keys().cloned().collect())
    }

    /// With `trust_now`, the files are taken as they are.
    pub fn standing(&mut self, trust_now: bool) -> Result<Standing, TrustError> {
        if trust_now {
            return self.seal().map(|_| Standing::Trusted);
        }
        let stored = std::fs::read(self.record_file()).ok();
        let Some(record) = stored.and_then(|bytes| serde_json::from_slice::<Record>(&bytes).ok()) else {
            return Ok(Standing::Unknown);
        };
        let changed = differences(&record.files, &self.seal()?.files);
        Ok(if changed.is_empty() { Standing::Trusted } else { Standing::Changed(changed) })
    }

    /// Stores the files as they were first read, so that what was shown is what is trusted.
    pub fn trust(&mut self) -> Result<(), TrustError> {
        let workspace = self.places.workspace.to_string_lossy().into_owned();
        let record = Record { workspace, files: self.seal()?.files.clone() };
        let (folder, file) = (self.places.state.join("trust"), self.record_file());
        let write = || {
            std::fs::create_dir_all(&folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
            draft.write_all(&serde_json::to_vec_pretty(&record)?)?;
            draft.persist(&file).map(drop).map_err(io::Error::from)
        };
        write().map_err(TrustError::at(&file))
    }

    /// Says whether there was any trust to take back.
    pub fn revoke(&self) -> Result<bool, TrustError> {
        let file = self.record_file();
        match std::fs::remove_file(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(TrustError::at(&file)),
        }
    }

    fn record_file(&self) -> PathBuf {
        self.places.state.join("trust").join(self.places.project_key() + ".json")
    }
}

fn differences(before: &Files, now: &Files) -> Vec<String> {
    let changed = now.iter().filter(|(path, state)| before.get(*path) != Some(state)).map(|(path, _)| path);
    changed.chain(before.keys().filter(|path| !now.contains_key(*path))).cloned().collect()
}
