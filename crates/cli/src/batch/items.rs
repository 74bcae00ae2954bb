//! Makes a task of each file or row, and works out which files it sees and which it writes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_runtime::Contract;
use bowline_runtime::internal::{TaskFile, Values};
use bowline_workspace::inside_workspace;

use super::dependencies::{Dependencies, Files, Name};
use super::ledger::{Ended, Ledger};
use super::merge;
use super::output_patterns::{OutputPatterns, glob_of};
use super::sources::Source;
use crate::Error;
use crate::report::is_report;

/// Each job has a copy of the inputs, which is scanned at every step. Above either limit, an item gets only its own.
const MAX_SHARED_INPUTS: usize = 1000;
const MAX_SHARED_INPUT_BYTES: u64 = 256 << 20;

pub struct Items {
    /// The task with its placeholders.
    pub template: TaskFile,
    pub all: Vec<Item>,
    /// The outputs, the batch's own reports, and the inputs if there are too many to share.
    left_out: HashSet<PathBuf>,
    output_patterns: OutputPatterns,
    plain_outputs: HashSet<PathBuf>,
    /// The `own_files` of all items.
    own_files: HashSet<PathBuf>,
}

pub struct Item {
    pub label: String,
    pub values: Values,
    pub input: Option<PathBuf>,
    /// What the ledger knows it by: one of its outputs, or else a hash of its task and its input's path.
    pub key: String,
    /// A hash of its task and of the files that it depends on.
    pub fingerprint: String,
    /// Its contracts, without their options.
    pub outputs: Vec<Contract>,
    /// The files that match its output patterns, and that the batch did not make. It may edit them.
    pub own_files: Vec<PathBuf>,
    /// Why it cannot run.
    pub fault: Option<String>,
    names: BTreeSet<Name>,
    dependencies: Vec<Arc<Files>>,
}

/// What all items have in common.
pub struct Common<'a> {
    pub values: Values,
    pub workspace: &'a Path,
    /// The position of the output by which the ledger knows an item.
    pub key_output: usize,
    /// The files that the batch itself writes.
    pub reports: Vec<PathBuf>,
}

impl Items {
    /// It blocks.
    pub fn new(
        template: TaskFile,
        sources: Vec<Source>,
        common: &Common<'_>,
        ledger: &Ledger,
    ) -> Result<Self, Error> {
        let workspace = common.workspace;
        // A placeholder that has no value is a fault of the task, whereas a value that does not fit is one item's.
        let mut plain = common.values.clone();
        sources
            .iter()
            .take(1)
            .flat_map(|first| first.values.iter())
            .for_each(|(name, _)| plain.set(name, "x"));
        outputs_of(&template.clone().filled(&plain)?, workspace).map_err(Error::Usage)?;

        let mut dependencies = Dependencies::new(workspace);
        let mut all: Vec<Item> = sources
            .into_iter()
            .map(|source| Item::new(&template, source, common, &mut dependencies))
            .collect();
        let output_patterns = OutputPatterns::new(&all)?;
        let mut written: HashSet<PathBuf> = ledger.new_outputs().into_iter().collect();
        written.extend(common.reports.iter().cloned());
        let mut own_files = HashSet::new();
        for (position, path) in output_patterns.existing(workspace)? {
            // A kill may have come between the delivery of a file and the ledger's note of it.
            let running = ledger.running(&all[position].key);
            if !written.contains(&path) && running.is_none_or(|started| started.in_place.contains(&path)) {
                all[position].own_files.push(path.clone());
                own_files.insert(path);
            }
        }
        let is_in_doubt = |item: &&Item| {
            item.input.as_ref().is_some_and(|input| own_files.contains(input) && !item.writes(input))
        };
        if let Some(item) = all.iter().find(is_in_doubt) {
            return Err(Error::usage(format!(
                "{} could be an input or another item's output; change --each or --expect so that only one matches it",
                item.label
            )));
        }
        let mut edited = HashSet::new();
        for item in &all {
            let earlier = ledger.ended(&item.key);
            for path in item.plain_outputs() {
                let is_edited = item.edits_in_place(path, earlier.as_ref()) && workspace.join(path).is_file();
                if is_edited { &mut edited } else { &mut written }.insert(path.to_owned());
            }
        }
        let is_written = |path: &Path| written.contains(path) || output_patterns.is_match(path);
        all.retain(|item| item.input.as_ref().is_none_or(|input| item.writes(input) || !is_written(input)));
        if all.is_empty() {
            return Err(Error::usage("every file that matches is one of the batch's own outputs"));
        }
        ensure_distinct(&mut all, &common.reports)?;

        let mut inputs: HashSet<PathBuf> = all.iter().filter_map(|item| item.input.clone()).collect();
        let is_earlier_result = |path: &Path| {
            let whole = workspace.join(path);
            common
                .reports
                .iter()
                .any(|report| report.parent() == path.parent() && report.extension() == path.extension())
                && (is_report(&whole) || merge::is_table(&whole))
        };
        for item in &mut all {
            item.add_dependencies(&mut dependencies, |name, path| {
                let is_beside =
                    matches!(name, Name::Group(_)) && (inputs.contains(path) || is_earlier_result(path));
                !(is_written(path) || edited.contains(path) || is_beside)
            });
        }
        let plain_outputs = all.iter().flat_map(Item::plain_outputs).map(PathBuf::from).collect();
        inputs.extend(files_of_few(&all));
        inputs.extend(edited);
        inputs.extend(own_files.iter().cloned());
        let mut left_out = written;
        let size = |path: &PathBuf| workspace.join(path).metadata().map_or(0, |metadata| metadata.len());
        if inputs.len() > MAX_SHARED_INPUTS || inputs.iter().map(size).sum::<u64>() > MAX_SHARED_INPUT_BYTES {
            left_out.extend(inputs);
        }
        // A file that cannot be read must not keep the copy from being made.
        left_out.extend(all.iter().filter(|item| item.fault.is_some()).filter_map(|item| item.input.clone()));
        Ok(Self { template, all, left_out, output_patterns, plain_outputs, own_files })
    }

    pub fn is_output(&self, path: &Path) -> bool {
        self.plain_outputs.contains(path) || self.output_patterns.is_match(path)
    }

    /// Whether a path is left out of the copy that all items share.
    pub fn is_left_out(&self, workspace: &Path, path: &Path) -> bool {
        self.left_out.contains(path)
            || (self.output_patterns.is_match(path)
                && !self.own_files.contains(path)
                && !workspace.join(path).is_dir())
    }

    /// The files that an item depends on, and that the shared copy lacks.
    pub fn to_add(&self, item: &Item, workspace: &Path) -> Vec<PathBuf> {
        item.files().filter(|path| path.is_relative() && self.is_left_out(workspace, path)).cloned().collect()
    }
}

/// The files that only one item depends on, such as those that a row names.
fn files_of_few(items: &[Item]) -> impl Iterator<Item = PathBuf> {
    let mut users: HashMap<&str, (usize, &Files)> = HashMap::new();
    for item in items {
        let distinct: HashMap<&str, &Files> =
            item.dependencies.iter().map(|files| (files.hash.as_str(), &**files)).collect();
        distinct.into_iter().for_each(|(hash, files)| users.entry(hash).or_insert((0, files)).0 += 1);
    }
    users.into_values().filter(|(count, _)| *count == 1).flat_map(|(_, files)| files.paths.clone())
}

impl Item {
    fn new(
        template: &TaskFile,
        source: Source,
        common: &Common<'_>,
        dependencies: &mut Dependencies<'_>,
    ) -> Self {
        let mut values = common.values.clone();
        values.extend(&source.values);
        let mut item = Self {
            key: source.label.clone(),
            label: source.label,
            values,
            input: source.input,
            fingerprint: String::new(),
            outputs: Vec::new(),
            own_files: Vec::new(),
            fault: None,
            names: BTreeSet::new(),
            dependencies: Vec::new(),
        };
        item.fault = item.describe(template, common, dependencies).err();
        item
    }

    /// The error says why the item cannot run.
    fn describe(
        &mut self,
        template: &TaskFile,
        common: &Common<'_>,
        dependencies: &mut Dependencies<'_>,
    ) -> Result<(), String> {
        let file = template.clone().filled(&self.values).map_err(|error| error.to_string())?;
        self.outputs = outputs_of(&file, common.workspace)?;
        let task = file.into_task();
        let requirements = &task.requirements;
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
        self.fingerprint = blake3::hash(described.to_string().as_bytes()).to_string();
        self.key = match self.outputs.get(common.key_output) {
            Some(output) => output.path.clone(),
            None => blake3::hash(format!("{:?} {:?}", task.prompt, self.input).as_bytes()).to_string(),
        };
        if let Some(input) = &self.input {
            let path = common.workspace.join(input);
            input.to_str().ok_or("its name is not UTF-8; rename it")?;
            let is_file = path.metadata().map_err(|error| format!("it cannot be read: {error}"))?.is_file();
            is_file
                .then(|| std::fs::File::open(&path))
                .ok_or("it is not a regular file")?
                .map_err(|error| format!("it cannot be read: {error}"))?;
        }
        let cells = self.values.iter().map(|(_, value)| value).filter(|_| self.input.is_none());
        self.names = dependencies.names(&task, cells);
        self.names.extend(self.input.clone().map(Name::File));
        Ok(())
    }

    /// Finds the files that the item names and for which `counts` holds, and adds them to its fingerprint.
    fn add_dependencies(
        &mut self,
        dependencies: &mut Dependencies<'_>,
        counts: impl Fn(&Name, &Path) -> bool,
    ) {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.fingerprint.as_bytes());
        for name in std::mem::take(&mut self.names) {
            match dependencies.files(&name, |path| counts(&name, path)) {
                Ok(files) if files.paths.is_empty() => {}
                Ok(files) => {
                    hasher.update(files.hash.as_bytes());
                    self.dependencies.push(files);
                }
                Err(cause) => self.fault = Some(cause),
            }
        }
        self.fingerprint = hasher.finalize().to_string();
    }

    /// The files that it depends on, apart from those that it edits in place.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.dependencies.iter().flat_map(|files| &files.paths)
    }

    /// Whether an output that exists is there to be edited. A row has no input file, so that holds for any of its outputs
    /// that was there before its first run.
    pub fn edits_in_place(&self, path: &Path, earlier: Option<&Ended>) -> bool {
        let was_in_place = earlier.map(|ended| ended.in_place.iter().any(|own| own == path));
        self.own_files.iter().any(|own| own == path)
            || was_in_place == Some(true)
            || self.input.as_ref().map_or(was_in_place.is_none(), |input| input == path)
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

fn outputs_of(file: &TaskFile, workspace: &Path) -> Result<Vec<Contract>, String> {
    let output = |contract: &Contract| {
        let path = inside_workspace(&contract.path)
            .map_err(|cause| format!("the output {:?} {cause}", contract.path))?;
        let is_folder = contract.path.ends_with('/') || workspace.join(&path).is_dir();
        let mut output =
            Contract::new(if is_folder { format!("{}/**", globset::escape(&path)) } else { path });
        if output.is_pattern() && !contract.is_pattern() && !is_folder {
            output = output.with_option(bowline_contracts::LITERAL, true);
        }
        Ok(output)
    };
    file.artifacts.iter().map(output).collect()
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
