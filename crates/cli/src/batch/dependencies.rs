//! Finds the files that an item's result depends on, so that it runs again when one of them changes.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_contracts::{CheckFiles, sha256_at};
use bowline_runtime::Task;
use bowline_workspace::{Scratch, inside_workspace};

use super::{relative_to, sources};

/// The most words of a file's name that a prompt is searched for.
const MAX_WORDS_IN_NAME: usize = 6;
const MARKS: [char; 4] = ['@', '*', '[', ']'];

/// Something in a task that may stand for files.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    File(PathBuf),
    /// The glob of a folder or a pattern that a text mentions. The batch's inputs and results are not meant.
    Group(String),
    /// A glob of sources.
    Glob(String),
}

/// The files that a name stands for.
pub struct Files {
    pub paths: Vec<PathBuf>,
    /// A hash of their paths and contents.
    pub hash: String,
}

/// Remembers what it has found, because many items depend on the same files.
pub struct Dependencies<'a> {
    workspace: &'a Path,
    checks: CheckFiles<'a>,
    found: HashMap<Name, Arc<Files>>,
}

impl<'a> Dependencies<'a> {
    pub fn new(workspace: &'a Path) -> Self {
        Self { workspace, checks: CheckFiles::new(workspace), found: HashMap::new() }
    }

    /// The files, folders and globs that the task's prompt, checks and sources name, or that one of `cells` is.
    pub fn names<'c>(&mut self, task: &Task, cells: impl Iterator<Item = &'c str>) -> BTreeSet<Name> {
        let commands = || task.requirements.checks.iter().map(|check| check.command.as_str());
        let texts = task.prompt.as_deref().into_iter().chain(commands());
        let words = commands().flat_map(|command| {
            command.split(|letter: char| letter.is_whitespace() || "'\"()<>|;&=".contains(letter))
        });
        // A log that a check writes to is nothing that it depends on.
        let is_log = |path: &str| {
            let after_arrows = commands().flat_map(|command| command.split('>').skip(1));
            after_arrows
                .filter_map(|rest| rest.split_whitespace().next())
                .any(|it| it.trim_matches(['\'', '"', ';']) == path)
        };
        let paths = texts
            .flat_map(possible_paths)
            .chain(words)
            .filter(|path| !(path.starts_with('/') && is_log(path)));
        let mut names: BTreeSet<Name> = paths.filter_map(|path| self.name_of(path)).collect();
        names.extend(cells.filter_map(|cell| self.name_of(cell)));
        let sources = task
            .requirements
            .contracts
            .iter()
            .filter_map(|contract| contract.options.get("sources")?.as_array());
        names.extend(sources.flatten().filter_map(|source| Some(Name::Glob(source.as_str()?.to_owned()))));
        for command in commands() {
            names.extend(
                self.checks.of(command).iter().map(|path| Name::File(relative_to(self.workspace, path))),
            );
        }
        names
    }

    fn name_of(&self, text: &str) -> Option<Name> {
        let mut text = text.trim_end_matches('/').to_owned();
        if text.starts_with('/') || text.starts_with("../") {
            let path = relative_to(self.workspace, Path::new(&text));
            if path.is_absolute() {
                return path.is_file().then_some(Name::File(path));
            }
            text = path.to_string_lossy().into_owned();
        }
        let path = inside_workspace(&text).ok().filter(|path| !path.is_empty())?;
        match self.workspace.join(&path).metadata() {
            Ok(metadata) if metadata.is_dir() => Some(Name::Group(format!("{}/**", globset::escape(&path)))),
            Ok(_) => Some(Name::File(path.into())),
            Err(_) => is_file_pattern(&path).then_some(Name::Group(path)),
        }
    }

    /// `counts` says which of the files that a name stands for are meant. It must not differ between items.
    pub fn files(&mut self, name: &Name, counts: impl Fn(&Path) -> bool) -> Result<Arc<Files>, String> {
        if let Some(found) = self.found.get(name) {
            return Ok(found.clone());
        }
        let matching =
            |glob: &str| sources::matching(glob, self.workspace).map_err(|error| error.to_string());
        let mut paths = match name {
            Name::File(path) => vec![path.clone()],
            Name::Group(glob) => {
                matching(glob)?.into_iter().filter(|path| !is_in_cache(self.workspace, path)).collect()
            }
            Name::Glob(glob) => matching(glob)?,
        };
        paths.retain(|path| counts(path) && self.workspace.join(path).is_file());
        paths.sort();
        let mut hasher = blake3::Hasher::new();
        for path in &paths {
            hasher.update(format!("{path:?} {:?}", sha256_at(&self.workspace.join(path))).as_bytes());
        }
        let found = Arc::new(Files { paths, hash: hasher.finalize().to_string() });
        self.found.insert(name.clone(), found.clone());
        Ok(found)
    }
}

/// Whether a word looks like `rules/*.txt`, and not like emphasis or a regular expression.
fn is_file_pattern(word: &str) -> bool {
    word.contains('*')
        && word.contains(['.', '/'])
        && word.contains(char::is_alphanumeric)
        && word.chars().all(|letter| letter.is_alphanumeric() || "*./_-".contains(letter))
        && (!word.contains("**") || word.contains("**/") || word.ends_with("/**"))
}

fn is_in_cache(workspace: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|folder| folder != "" && Scratch::is_cache(&workspace.join(folder)))
}

/// Each word that looks like a path, alone and with the words before it, as a name can have spaces.
fn possible_paths(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| "'\"`()<>|;,=\n“”".contains(letter)).flat_map(|phrase| {
        let starts: Vec<usize> =
            [0].into_iter().chain(phrase.match_indices([' ', '\t']).map(|(at, _)| at + 1)).collect();
        let mut paths = Vec::new();
        for (position, start) in starts.iter().enumerate() {
            let end = starts.get(position + 1).map_or(phrase.len(), |next| next - 1);
            let word = phrase[*start..end].trim_end_matches(['.', ':', '!', '?']);
            if word.contains(['.', '/']) {
                let firsts = starts[..=position].iter().rev().take(MAX_WORDS_IN_NAME);
                paths.extend(firsts.map(|first| &phrase[*first..start + word.len()]));
            }
        }
        // As in `@rules.txt`, or Markdown's `**rules.txt**`.
        let marked = paths.iter().filter(|path| path.starts_with(MARKS));
        let bare: Vec<_> = marked.map(|path| path.trim_matches(MARKS)).collect();
        [paths, bare].concat()
    })
}
