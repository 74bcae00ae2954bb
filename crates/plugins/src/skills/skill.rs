//! One skill or command, as its front matter describes it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::find::Found;
use super::{Caller, Document, FrontMatterError, Skills};
use crate::{Plugin, Problem, read_text};

/// The Agent Skills specification's limits. Beyond them a skill loads with a warning.
const MAX_NAME_CHARACTERS: usize = 64;
const MAX_DESCRIPTION_CHARACTERS: usize = 1024;
/// The fields that take effect, and those that only describe.
const KNOWN_FIELDS: &[&str] = &[
    "name",
    "description",
    "when_to_use",
    "argument-hint",
    "arguments",
    "disable-model-invocation",
    "hide-from-slash-command-tool",
    "user-invocable",
    "license",
    "compatibility",
    "metadata",
    "version",
    "author",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Skill,
    Command,
}

#[derive(Clone, Debug)]
pub struct Skill {
    /// `plugin:name`, or the bare name of one that is in no plugin.
    pub name: String,
    pub kind: Kind,
    /// On one line.
    pub description: String,
    pub argument_hint: Option<String>,
    pub file: PathBuf,
    pub(super) plugin: Arc<Plugin>,
    pub(super) for_people: bool,
    for_model: bool,
    aliases: Vec<String>,
}

impl Document {
    /// Reads a file, however it was saved.
    pub fn read(file: &Path) -> Result<Self, Problem> {
        Self::parse(&read_text(file)?).map_err(|error| error.in_file(file))
    }
}

impl FrontMatterError {
    pub fn in_file(self, file: &Path) -> Problem {
        Problem::new(file, self.cause).at_line(self.line)
    }
}

impl Skill {
    /// Faults that do not stop it are added to `report`.
    pub(super) fn read(plugin: &Arc<Plugin>, found: Found, report: &mut Skills) -> Result<Self, Problem> {
        let document = Document::read(&found.file)?;
        let flag = |key| document.flag(key).map_err(|error| error.in_file(&found.file));
        let is_hidden =
            [flag("disable-model-invocation")?, flag("hide-from-slash-command-tool")?].contains(&Some(true));
        let for_people = flag("user-invocable")?.unwrap_or(true);
        let stated = document.text("description");
        if document.body.is_empty() && stated.is_none() {
            return Err(Problem::new(&found.file, "has no instructions").at_line(1));
        }
        report.warnings.extend(warnings(&document, &found, plugin));
        report.ignored.extend(document.keys().filter(|key| !KNOWN_FIELDS.contains(key)).map(|key| {
            Problem::new(&found.file, format!("the field {key} has no effect")).at_line(document.line(key))
        }));

        let Found { kind, file, name: place } = found;
        let for_model = !is_hidden && (kind == Kind::Skill || stated.is_some());
        let opening =
            || document.body.split("\n\n").next().map(|first| first.trim_start_matches('#').to_owned());
        let description = stated.or_else(opening).into_iter().chain(document.text("when_to_use"));
        let declared = document.text("name").filter(|_| kind == Kind::Skill);
        let own = declared.clone().filter(|name| is_typable(name)).unwrap_or_else(|| words(&place).join("-"));
        let qualified = |name: &str| match &plugin.name {
            Some(plugin) if !name.starts_with(&format!("{plugin}:")) => {
                format!("{}:{name}", words(plugin).join("-"))
            }
            _ => name.to_owned(),
        };
        let last = own.rsplit(':').next().map(str::to_owned);
        let bare = [own.clone(), place].into_iter().chain(last).chain(declared);
        Ok(Self {
            name: qualified(&own),
            kind,
            description: words(&description.collect::<Vec<_>>().join(" ")).join(" "),
            argument_hint: document.text("argument-hint").map(|hint| words(&hint).join(" ")),
            file,
            aliases: bare.flat_map(|name| [qualified(&name), name]).collect(),
            plugin: plugin.clone(),
            for_people,
            for_model,
        })
    }

    pub fn is_open_to(&self, caller: Caller) -> bool {
        match caller {
            Caller::Model => self.for_model,
            Caller::Person => self.for_people,
        }
    }

    pub(super) fn is_also_called(&self, name: &str) -> bool {
        self.aliases.iter().any(|alias| alias.eq_ignore_ascii_case(name))
    }

    pub(super) fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.plugin.root)
    }
}

/// Whether it can follow a slash as a command's name.
pub(super) fn is_typable(name: &str) -> bool {
    name.len() <= 4 * MAX_NAME_CHARACTERS
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|letter| letter.is_alphanumeric() || "-_:.".contains(letter))
}

fn words(text: &str) -> Vec<&str> {
    text.split(|letter: char| letter.is_whitespace() || letter.is_control())
        .filter(|word| !word.is_empty())
        .collect()
}

fn warnings(document: &Document, found: &Found, plugin: &Plugin) -> Vec<Problem> {
    let mut warnings = Vec::new();
    let mut warn = |line, message: String| warnings.push(Problem::new(&found.file, message).at_line(line));
    // Hints such as `[a] [b]` are the custom, and no valid YAML.
    for line in document.mended.iter().filter(|line| **line != document.line("argument-hint")) {
        warn(*line, "this is not valid YAML, and is read as plain text; put it in quotes".to_owned());
    }
    if found.kind == Kind::Command {
        return warnings;
    }
    if let Some(name) = document.text("name") {
        let fits = |part: &str| {
            !part.is_empty() && part.chars().all(|letter| letter.is_lowercase() || letter.is_numeric())
        };
        if name.chars().count() > MAX_NAME_CHARACTERS || !name.split('-').all(fits) {
            let rule = format!("up to {MAX_NAME_CHARACTERS} lower-case letters, digits and single hyphens");
            warn(document.line("name"), format!("the name should be {rule}"));
        } else if name != found.name && found.file.parent() != Some(&plugin.root) {
            warn(document.line("name"), format!("the name differs from its folder's, {}", found.name));
        }
    }
    match document.text("description") {
        None => warn(1, "there is no description, so the first paragraph stands for it".to_owned()),
        Some(text) if text.chars().count() > MAX_DESCRIPTION_CHARACTERS => warn(
            document.line("description"),
            format!("the description is longer than {MAX_DESCRIPTION_CHARACTERS} characters"),
        ),
        Some(_) => {}
    }
    warnings
}
