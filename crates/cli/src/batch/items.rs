//! Makes a task of each file or row, and works out which files it depends on and which it writes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use bowline_contracts::{CheckFiles, sha256_at};
use bowline_runtime::Contract;
use bowline_runtime::internal::{TaskFile, Values};
use bowline_workspace::inside_workspace;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::ledger::Ledger;
use super::relative_to;
use super::sources::Source;
use crate::Error;

pub struct Items {
    /// The task with its placeholders.
    pub template: TaskFile,
    pub all: Vec<Item>,
    /// The files that every item depends on.
    pub common_files: BTreeSet<PathBuf>,
    /// The files that belong to some items and not to all, the outputs, and the batch's own reports.
    private: HashSet<PathBuf>,
    output_patterns: GlobSet,
}

pub struct Item {
    pub label: String,
    pub values: Values,
    pub input: Option<PathBuf>,
    /// What the ledger knows it by: its outputs, or else a hash of its task and its input's path.
    pub key: String,
    /// A hash of its task and of the files that it depends on.
    pub fingerprint: String,
    /// Its contracts, without their options.
    pub outputs: Vec<Contract>,
    /// The files that it depends on, and that other items do not see.
    pub own_files: Vec<PathBuf>,
    /// Why it cannot run.
    pub fault: Option<String>,
}

/// Remembers the hashes of files that many items depend on.
struct Dependencies<'a> {
    workspace: &'a Path,
    checks: CheckFiles<'a>,
    hashes: HashMap<PathBuf, Option<String>>,
}

impl Items {
    /// `reports` are the files that the batch itself writes. It blocks.
    pub fn new(
        template: TaskFile,
        common: &Values,
        sources: Vec<Source>,
        workspace: &Path,
        ledger: &Ledger,
        reports: Vec<PathBuf>,
    ) -> Result<Self, Error> {
        let with_common = |own: &Values| {
            let mut values = common.clone();
            values.extend(own);
            values
        };
        // A placeholder that has no value is a fault of the task, whereas a value that does not fit is one item's.
        let mut plain = Values::default();
        sources
            .first()
            .into_iter()
            .flat_map(|first| first.values.iter())
            .for_each(|(name, _)| plain.set(name, "x"));
        outputs_of(&template.clone().filled(&with_common(&plain))?).map_err(Error::Usage)?;

        let mut dependencies =
            Dependencies { workspace, checks: CheckFiles::new(workspace), hashes: HashMap::new() };
        let item =
            |source: Source| Item::new(&template, with_common(&source.values), source, &mut dependencies);
        let mut all: Vec<Item> = sources.into_iter().map(item).collect();
        let output_patterns = patterns_of(&all)?;
        let is_output = |item: &Item, plain: &HashSet<PathBuf>| {
            let Some(input) = item.input.as_ref().filter(|input| !item.writes(input)) else { return false };
            plain.contains(input) || output_patterns.is_match(input)
        };
        let mut written: HashSet<PathBuf> =
            ledger.new_outputs().into_iter().chain(reports.iter().cloned()).collect();
        written.extend(all.iter().flat_map(|item| {
            item.plain_outputs().filter(|path| item.input.as_deref() != Some(path)).map(Path::to_owned)
        }));
        all.retain(|item| !is_output(item, &written));
        if all.is_empty() {
            return Err(Error::usage("every file that matches is one of the batch's own outputs"));
        }
        ensure_distinct(&mut all, &reports)?;

        let mut counts: HashMap<&PathBuf, usize> = HashMap::new();
        all.iter().flat_map(|item| &item.own_files).for_each(|path| *counts.entry(path).or_default() += 1);
        let runnable = all.iter().filter(|item| item.fault.is_none()).count();
        let mut private: HashSet<PathBuf> =
            counts.into_iter().filter(|(_, count)| *count < runnable).map(|(path, _)| path.clone()).collect();
        private.extend(all.iter().flat_map(|item| {
            item.input.iter().map(PathBuf::as_path).chain(item.plain_outputs()).map(Path::to_owned)
        }));
        private.extend(written);
        let named = all.iter().flat_map(|item| &item.own_files);
        let common_files =
            named.filter(|path| path.is_relative() && !private.contains(*path)).cloned().collect();
        for item in &mut all {
            item.own_files.retain(|path| path.is_relative() && private.contains(path));
            item.own_files.shrink_to_fit();
        }
        Ok(Self { template, all, common_files, private, output_patterns })
    }

    /// Whether a path is left out of the copy that all items share.
    pub fn is_private(&self, workspace: &Path, path: &Path) -> bool {
        self.private.contains(path) || (self.output_patterns.is_match(path) && !workspace.join(path).is_dir())
    }
}

impl Item {
    fn new(template: &TaskFile, values: Values, source: Source, dependencies: &mut Dependencies<'_>) -> Self {
        let Source { label, input, .. } = source;
        let mut item = Self {
            key: label.clone(),
            label,
            values,
            input,
            fingerprint: String::new(),
            outputs: Vec::new(),
            own_files: Vec::new(),
            fault: None,
        };
        item.fault = item.describe(template, dependencies).err();
        item
    }

    /// The error says why the item cannot run.
    fn describe(&mut self, template: &TaskFile, dependencies: &mut Dependencies<'_>) -> Result<(), String> {
        let file = template.clone().filled(&self.values).map_err(|error| error.to_string())?;
        self.outputs = outputs_of(&file)?;
        let task = file.into_task();
        let requirements = &task.requirements;
        let commands = || requirements.checks.iter().map(|check| check.command.as_str());
        // The model, the limits and the attempts are left out: they decide how an item is done, and not what it is.
        let described = serde_json::json!([
            task.prompt,
            requirements.contracts,
            requirements.checks,
            requirements.protect,
            requirements.review.criteria,
            requirements.output_schema,
            self.input.as_ref().map(|path| path.to_string_lossy())
        ]);
        let mut hasher = blake3::Hasher::new();
        hasher.update(described.to_string().as_bytes());
        self.key = match &self.outputs[..] {
            [first, ..] => first.path.clone(),
            [] => blake3::hash(format!("{:?} {:?}", task.prompt, self.input).as_bytes()).to_string(),
        };
        if let Some(input) = &self.input {
            let path = dependencies.workspace.join(input);
            input.to_str().ok_or("its name is not UTF-8; rename it")?;
            let is_file = path.metadata().map_err(|error| format!("it cannot be read: {error}"))?.is_file();
            is_file
                .then(|| std::fs::File::open(&path))
                .ok_or("it is not a regular file")?
                .map_err(|error| format!("it cannot be read: {error}"))?;
        }

        let texts = task.prompt.as_deref().into_iter().chain(commands());
        let words = texts.flat_map(|text| {
            text.split(|letter: char| letter.is_whitespace() || "'\"`()<>|;,=".contains(letter))
        });
        let words = words
            .map(|word| word.trim_end_matches(['.', ':', '!', '?']))
            .filter(|word| word.contains(['.', '/']));
        let cells = self.values.iter().map(|(_, value)| value).filter(|_| self.input.is_none());
        let sources = requirements
            .contracts
            .iter()
            .filter_map(|contract| contract.options.get("sources")?.as_array())
            .flatten();
        let named = words
            .chain(cells)
            .chain(sources.filter_map(|source| source.as_str()))
            .filter_map(|word| inside_workspace(word).ok());
        let mut files: BTreeSet<PathBuf> = named.map(PathBuf::from).chain(self.input.clone()).collect();
        for command in commands() {
            files.extend(
                dependencies.checks.of(command).iter().map(|path| relative_to(dependencies.workspace, path)),
            );
        }
        for path in files.into_iter().filter(|path| !self.writes(path)).collect::<Vec<_>>() {
            if let Some(hash) = dependencies.hash(&path) {
                hasher.update(format!("{path:?} {hash}").as_bytes());
                self.own_files.push(path);
            }
        }
        self.fingerprint = hasher.finalize().to_string();
        Ok(())
    }

    /// The outputs that are single files, and not patterns.
    pub fn plain_outputs(&self) -> impl Iterator<Item = &Path> {
        self.outputs
            .iter()
            .filter(|contract| !contract.is_pattern())
            .map(|contract| Path::new(&contract.path))
    }

    /// Whether the file is one of the item's outputs.
    pub fn writes(&self, path: &Path) -> bool {
        let matches = |contract: &Contract| {
            glob_of(&contract.path).is_ok_and(|glob| glob.compile_matcher().is_match(path))
        };
        self.plain_outputs().any(|output| output == path)
            || self.outputs.iter().any(|contract| contract.is_pattern() && matches(contract))
    }
}

impl Dependencies<'_> {
    /// `None` if there is no file at the path.
    fn hash(&mut self, path: &Path) -> Option<String> {
        let whole = self.workspace.join(path);
        if !whole.is_file() {
            return None;
        }
        self.hashes.entry(path.to_owned()).or_insert_with(|| sha256_at(&whole)).clone()
    }
}

fn outputs_of(file: &TaskFile) -> Result<Vec<Contract>, String> {
    let output = |contract: &Contract| {
        let path = inside_workspace(&contract.path)
            .map_err(|cause| format!("the output {:?} {cause}", contract.path))?;
        let mut output = Contract::new(if contract.path.ends_with('/') {
            format!("{}/**", globset::escape(&path))
        } else {
            path
        });
        if output.is_pattern() && !contract.is_pattern() {
            output = output.with_option(bowline_contracts::LITERAL, true);
        }
        Ok(output)
    };
    file.artifacts.iter().map(output).collect()
}

fn glob_of(pattern: &str) -> Result<globset::Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).build()
}

fn patterns_of(items: &[Item]) -> Result<GlobSet, Error> {
    let mut set = GlobSetBuilder::new();
    for contract in items.iter().flat_map(|item| &item.outputs).filter(|contract| contract.is_pattern()) {
        set.add(glob_of(&contract.path).map_err(Error::usage)?);
    }
    set.build().map_err(Error::usage)
}

/// Refuses two items with one output. Items without outputs may be alike, and are told apart by their order.
fn ensure_distinct(items: &mut [Item], reports: &[PathBuf]) -> Result<(), Error> {
    let mut writers: HashMap<String, String> = reports
        .iter()
        .map(|path| (path.to_string_lossy().into_owned(), "the batch's own report".to_owned()))
        .collect();
    let mut repeats: HashMap<String, usize> = HashMap::new();
    for item in items {
        for output in &item.outputs {
            if let Some(other) = writers.insert(output.path.clone(), item.label.clone()) {
                return Err(Error::usage(format!(
                    "{other} and {} would both be written to {}; give its name a placeholder in which they differ",
                    item.label, output.path
                )));
            }
        }
        let earlier = repeats.entry(item.key.clone()).or_default();
        if *earlier > 0 {
            item.key += &format!(" {earlier}");
        }
        *earlier += 1;
    }
    Ok(())
}
