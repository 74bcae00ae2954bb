//! Trust in a project's files, bound to their content.

mod seal;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use seal::{MAX_BYTES, MAX_FILES, Seal};
use serde::{Deserialize, Serialize};
use serde_json::Value;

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

/// The workspace's scripts that a plugin's hooks and servers run by name. They need not exist.
pub(crate) fn workspace_scripts(plugin: &Plugin) -> Vec<PathBuf> {
    let mut lines = Vec::new();
    for text in plugin.hooks.iter().chain(&plugin.mcp).filter_map(|source| source.text().ok()) {
        command_lines(&serde_json::from_str(&text).unwrap_or_default(), &mut lines);
    }
    let relative = |line: &String| {
        let here =
            ["${CLAUDE_PROJECT_DIR:-.}", "${CLAUDE_PROJECT_DIR}", "$CLAUDE_PROJECT_DIR", "${PWD}", "$PWD"];
        let here =
            here.into_iter().chain(["$(pwd)", "$(git rev-parse --show-toplevel)", "${workspaceFolder}"]);
        here.fold(line.clone(), |line, spelling| line.replace(spelling, "."))
    };
    let scripts = lines.iter().flat_map(|line| bowline_agent::named_scripts(&relative(line)));
    let scripts = scripts.filter(|script| !script.to_string_lossy().starts_with(['$', '~']));
    let scripts = scripts.map(|script| plugin.workspace.join(script));
    scripts.filter(|script| script.starts_with(&plugin.workspace) && *script != plugin.workspace).collect()
}

fn command_lines(value: &Value, lines: &mut Vec<String>) {
    let folder = value["cwd"].as_str().and_then(|folder| shlex::try_quote(folder).ok());
    // Hooks take no `cwd`, so a line counts both ways.
    let mut add = |line: String| {
        lines.extend(folder.iter().map(|folder| format!("cd {folder}; {line}")));
        lines.push(line);
    };
    match (value, value["command"].as_str(), value["args"].as_array()) {
        (_, Some(program), Some(args)) if !args.is_empty() => {
            let words = [program.trim()].into_iter().chain(args.iter().filter_map(Value::as_str));
            shlex::try_join(words).into_iter().for_each(add);
        }
        (_, Some(line), Some(_)) => {
            // A hook takes it as one path, and a server may take it as a command line.
            shlex::try_quote(line).into_iter().for_each(|path| add(path.into_owned()));
            add(line.to_owned());
        }
        (_, Some(line), None) => add(line.to_owned()),
        (Value::Object(members), ..) => members.values().for_each(|member| command_lines(member, lines)),
        (Value::Array(items), ..) => items.iter().for_each(|item| command_lines(item, lines)),
        _ => {}
    }
}
