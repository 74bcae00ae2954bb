//! Lists the files that a check is judged by, from a folder as it is now.

use std::io;
use std::path::{Path, PathBuf};

use bowline_core::StartingFiles;

use super::analysis::{Analysis, text_at_start};
use super::conventions::{is_runner_setup, is_test};
use super::naming::imported_files;
use super::recipes::MAKEFILES;

/// A larger file is no script.
const MAX_SCRIPT_BYTES: u64 = 4 << 20;
const MAX_FILES: usize = 2000;

#[derive(Debug)]
pub struct Folder<'a>(pub &'a Path);

impl StartingFiles for Folder<'_> {
    fn paths(&self) -> io::Result<Vec<PathBuf>> {
        let entries = ignore::WalkBuilder::new(self.0)
            .hidden(false)
            .filter_entry(|entry| entry.file_name() != ".git")
            .build()
            .flatten();
        Ok(entries.filter_map(|entry| Some(entry.path().strip_prefix(self.0).ok()?.to_owned())).collect())
    }

    fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let path = self.0.join(path);
        let is_script =
            path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_SCRIPT_BYTES);
        is_script.then(|| std::fs::read(path)).transpose()
    }
}

/// Finds the files that decide how checks judge. It blocks.
pub struct CheckFiles<'a> {
    workspace: &'a Path,
    /// The tests and the runners' settings, once a check has needed them.
    tests: Option<Vec<PathBuf>>,
}

impl<'a> CheckFiles<'a> {
    pub fn new(workspace: &'a Path) -> Self {
        Self { workspace, tests: None }
    }

    /// The command's scripts and recipes, what those import, and its tests. Some of the paths may not exist.
    pub fn of(&mut self, command: &str) -> Vec<PathBuf> {
        let folder = Folder(self.workspace);
        let analysis = Analysis::of(command, &folder, &[self.workspace]);
        let mut files: Vec<PathBuf> = analysis.judges.iter().chain(&analysis.libraries).cloned().collect();
        let mut next = 0;
        while let Some(path) = files.get(next).cloned().filter(|_| files.len() < MAX_FILES) {
            let imports =
                text_at_start(&folder, &path).map(|text| imported_files(&path, &text)).unwrap_or_default();
            for import in imports {
                if !files.contains(&import) && self.workspace.join(&import).is_file() {
                    files.push(import);
                }
            }
            next += 1;
        }
        files.extend(MAKEFILES.iter().filter(|_| analysis.programs.contains("make")).map(PathBuf::from));
        files.extend(
            ["npm", "pnpm", "yarn"]
                .iter()
                .any(|name| analysis.programs.contains(*name))
                .then(|| "package.json".into()),
        );
        if analysis.runs_test_runner {
            let all = || {
                folder
                    .paths()
                    .into_iter()
                    .flatten()
                    .filter(|path| is_test(path) || is_runner_setup(path))
                    .take(MAX_FILES)
                    .collect()
            };
            files.extend_from_slice(self.tests.get_or_insert_with(all));
        }
        files
    }
}
