//! The programs that checks run, and Python's start-up hooks, where they are installed outside the workspace. No snapshot
//! holds them, and an agent that is not confined can change them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bowline_core::RegisteredRequirements;

use super::analysis::Analysis;
use super::conventions::{extension, file_name};
use super::on_disk::Folder;
use crate::file::sha256_at;
use crate::second_run::registered_patterns;

/// What a check's runner reads in the home folder, by the runner's name.
const SETTINGS_IN_HOME: &[(&str, &str)] = &[
    ("cargo", ".cargo/config.toml"),
    ("cargo", ".cargo/config"),
    ("go", ".config/go/env"),
    ("npm", ".npmrc"),
];
/// A program of more bytes is known by its size and its time alone.
const MAX_HASHED_BYTES: u64 = 1 << 20;

/// A hash of each such file.
type Hashes = BTreeMap<PathBuf, String>;

#[derive(Clone)]
pub struct InstalledRunners {
    programs: BTreeSet<String>,
    workspace: PathBuf,
    allow_edit: Vec<String>,
    at_start: Hashes,
}

impl InstalledRunners {
    /// It blocks.
    pub fn find(requirements: &RegisteredRequirements, workspace: &Path) -> Self {
        let analyses = requirements
            .checks
            .iter()
            .map(|registered| Analysis::of(&registered.check.command, &Folder(workspace), &[workspace]));
        let programs = analyses.flat_map(|analysis| analysis.programs).collect();
        let found = Self {
            programs,
            workspace: workspace.to_owned(),
            allow_edit: requirements.allow_edit.clone(),
            at_start: Hashes::new(),
        };
        Self { at_start: found.hashes(), ..found }
    }

    fn hashes(&self) -> Hashes {
        let Self { programs, workspace, allow_edit, .. } = self;
        let folders_in = |variable: &str| {
            Vec::from_iter(std::env::split_paths(&std::env::var_os(variable).unwrap_or_default()))
        };
        let search_path = folders_in("PATH");
        let home = std::env::home_dir().unwrap_or_default();
        let uses_python = programs
            .iter()
            .any(|name| name.starts_with("py") || ["tox", "uv", "poetry"].contains(&name.as_str()));
        let names = programs
            .iter()
            .map(String::as_str)
            .chain(["python", "python3"].into_iter().filter(|_| uses_python));
        let mut paths: Vec<PathBuf> = names
            .filter_map(|name| search_path.iter().map(|folder| folder.join(name)).find(|path| path.is_file()))
            .collect();
        paths.extend(
            SETTINGS_IN_HOME
                .iter()
                .filter(|(program, _)| programs.contains(*program))
                .map(|(_, path)| home.join(path)),
        );
        if uses_python {
            let prefixes: BTreeSet<PathBuf> = search_path
                .iter()
                .filter_map(|folder| folder.parent())
                .map(Path::to_owned)
                .chain([home.join(".local")])
                .collect();
            let versions = prefixes
                .iter()
                .flat_map(|prefix| entries(&prefix.join("lib")))
                .filter(|folder| file_name(folder).starts_with("python"));
            let sites =
                versions.flat_map(|folder| [folder.join("site-packages"), folder.join("dist-packages")]);
            paths.extend(
                sites
                    .chain(folders_in("PYTHONPATH"))
                    .flat_map(|site| entries(&site))
                    .flat_map(python_runner_files),
            );
        }
        let allowed = registered_patterns(allow_edit);
        paths.retain(|path| {
            path.is_absolute() && !path.starts_with(workspace) && !allowed.matches(Path::new(file_name(path)))
        });
        paths.into_iter().filter_map(|path| fingerprint(&path).map(|hash| (path, hash))).collect()
    }

    /// The files that were added, changed or removed since they were found. It blocks.
    pub fn changed(&self) -> Vec<String> {
        let now = self.hashes();
        let paths: BTreeSet<&PathBuf> = now.keys().chain(self.at_start.keys()).collect();
        paths
            .into_iter()
            .filter(|path| now.get(*path) != self.at_start.get(*path))
            .map(|path| path.display().to_string())
            .collect()
    }
}

/// A folder that is missing or closed holds nothing that a check could load.
fn entries(folder: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The files, at or in this entry of a folder of packages, that Python runs at its start or that belong to a test runner.
fn python_runner_files(path: PathBuf) -> Vec<PathBuf> {
    let name = file_name(&path);
    if ["_pytest", "pytest", "pluggy", "sitecustomize", "usercustomize"].contains(&name) {
        let files = ignore::WalkBuilder::new(&path).standard_filters(false).build().flatten();
        return files.map(ignore::DirEntry::into_path).filter(|file| extension(file) == "py").collect();
    }
    // Installing a project for editing, or setuptools, adds a hook that only finds packages.
    let finds_packages = name.starts_with("__editable__") || name == "distutils-precedence.pth";
    let runs_code = || {
        std::fs::read_to_string(&path).is_ok_and(|text| text.lines().any(|line| line.starts_with("import")))
    };
    let is_hook = name.ends_with("customize.py")
        || name == "pytest.py"
        || (extension(&path) == "pth" && !finds_packages && runs_code());
    Vec::from_iter(is_hook.then_some(path))
}

fn fingerprint(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    if metadata.len() <= MAX_HASHED_BYTES {
        sha256_at(path)
    } else {
        Some(format!("{} {:?}", metadata.len(), metadata.modified().ok()?))
    }
}
