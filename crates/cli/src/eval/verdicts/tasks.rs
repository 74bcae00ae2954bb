//! The tasks of the suite. Each is a folder with a `task.toml`, the `workspace` that the model starts in, and the `hidden`
//! files that are laid over that workspace afterwards.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bowline_runtime::internal::{Settings, TaskFile, parse_toml};

use crate::Error;

const TASK_FILE: &str = "task.toml";
const MAX_TASKS: usize = 1000;
/// All tasks are held in memory, out of the model's reach.
const MAX_BYTES: u64 = 1 << 30;

macro_rules! with_content {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!(concat!("../../../eval-tasks/", $path)))),*] };
}

const BUILT_IN: &[(&str, &str)] = &with_content![
    "bookings/hidden/judge_bookings.py",
    "bookings/task.toml",
    "bookings/workspace/bookings.py",
    "bookings/workspace/test_bookings.py",
    "durations/hidden/judge_durations.py",
    "durations/task.toml",
    "durations/workspace/durations.py",
    "durations/workspace/test_durations.py",
    "terms/hidden/judge_terms.py",
    "terms/task.toml",
    "terms/workspace/lease.txt",
    "totals/hidden/judge_totals.py",
    "totals/task.toml",
    "totals/workspace/orders.csv",
];

pub struct EvalTask {
    pub name: String,
    pub file: TaskFile,
    pub workspace: Files,
    pub hidden: Files,
}

/// Each file's content and mode, by its relative path.
pub type Files = BTreeMap<PathBuf, (Vec<u8>, u32)>;

pub fn built_in() -> Result<Vec<EvalTask>, Error> {
    let mut tasks = Vec::new();
    for (path, text) in BUILT_IN {
        let Some((name, TASK_FILE)) = path.split_once('/') else { continue };
        let files_in = |folder: &str| {
            let inner = |path: &str| {
                Some(Path::new(path).strip_prefix(name).ok()?.strip_prefix(folder).ok()?.to_owned())
            };
            BUILT_IN
                .iter()
                .filter_map(|(path, text)| Some((inner(path)?, (text.as_bytes().to_vec(), 0o644))))
                .collect()
        };
        let file = parse_toml(Path::new(path), text)?;
        tasks.push(EvalTask {
            name: name.to_owned(),
            file,
            workspace: files_in("workspace"),
            hidden: files_in("hidden"),
        });
    }
    Ok(tasks)
}

pub fn in_folder(folder: &Path, settings: &Settings) -> Result<Vec<EvalTask>, Error> {
    let entries = fs::read_dir(folder)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|error| Error::file(folder, error))?;
    let mut folders: Vec<PathBuf> =
        entries.iter().map(fs::DirEntry::path).filter(|path| path.join(TASK_FILE).is_file()).collect();
    if !(1..=MAX_TASKS).contains(&folders.len()) {
        return Err(Error::file(
            folder,
            format!("must hold from 1 to {MAX_TASKS} folders with a {TASK_FILE}"),
        ));
    }
    folders.sort();
    let mut room = MAX_BYTES;
    let mut tasks = Vec::new();
    for folder in folders {
        let path = folder.join(TASK_FILE);
        let file = settings.task_file(&folder, &path)?;
        if file.prompt.is_none() || file.hidden_checks.is_empty() {
            return Err(Error::file(path, "needs a prompt and hiddenChecks"));
        }
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let workspace = read_files(&folder.join("workspace"), true, &mut room)?;
        tasks.push(EvalTask {
            name,
            file,
            workspace,
            hidden: read_files(&folder.join("hidden"), true, &mut room)?,
        });
    }
    Ok(tasks)
}

/// The files that a run has left. A model's links are not followed.
pub fn read_work(folder: &Path) -> Result<Files, Error> {
    read_files(folder, false, &mut MAX_BYTES.clone())
}

fn read_files(folder: &Path, follows_links: bool, room: &mut u64) -> Result<Files, Error> {
    let mut files = Files::new();
    for entry in
        walkdir::WalkDir::new(folder).follow_links(follows_links).into_iter().filter(|_| folder.exists())
    {
        let entry = entry.map_err(|error| Error::file(folder, error))?;
        let metadata = entry.metadata().map_err(|error| Error::file(entry.path(), error))?;
        if let Some(path) = entry.path().strip_prefix(folder).ok().filter(|_| metadata.is_file()) {
            *room = room
                .checked_sub(metadata.len())
                .ok_or_else(|| Error::file(folder, "takes the tasks past 1 GiB in all"))?;
            let content = fs::read(entry.path()).map_err(|error| Error::file(entry.path(), error))?;
            files.insert(path.to_owned(), (content, metadata.permissions().mode()));
        }
    }
    Ok(files)
}

pub fn write_files(files: &Files, folder: &Path) -> Result<(), Error> {
    for (relative, (content, mode)) in files {
        let path = folder.join(relative);
        crate::report::replace_file(&path, content)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(*mode))?;
    }
    Ok(())
}
