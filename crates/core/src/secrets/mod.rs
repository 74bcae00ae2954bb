//! Keeping secrets out of the log, and so out of everything that is derived from it.
//!
//! A secret is either known by its value (`known`), or recognised by its shape (`shapes`).

mod known;
mod names;
mod shapes;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use known::Known;
use parking_lot::RwLock;

use crate::contract::{ContractError, Requirements, Verification};
use crate::log::Record;
pub use names::{is_credential, is_credential_name};

/// What stands in a secret's place.
pub const MASK: &str = "[redacted key]";
/// Shorter values, such as the dummy keys that local servers take, would match ordinary words.
const MIN_SECRET_BYTES: usize = 8;
/// The most values that are known. Further secrets are found only by their shape.
const MAX_KNOWN: usize = 20_000;

/// Masks what must never be stored or shown to a model. Clones share the values that any of them learns.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<KnownValues>>);

impl std::fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Secrets").finish_non_exhaustive()
    }
}

#[derive(Default)]
struct KnownValues {
    /// Sorted, and in the order of the matcher's patterns.
    all: Vec<Known>,
    matcher: Option<AhoCorasick>,
    /// The values that are also what something is called, such as the project. Masking them everywhere would
    /// break paths and code, so they are masked only after their names.
    labels: HashSet<String>,
}

/// Whether an environment variable holds a secret, judging by its name and its value.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    !known::in_variable(name, value).is_empty()
}

fn matcher<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Option<AhoCorasick> {
    // The default for few patterns is a DFA, which takes a short run longer to build than it saves.
    let built = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(patterns);
    built.inspect_err(|error| tracing::error!(%error, "could not prepare the search for secrets")).ok()
}

fn mask(text: &str, part: Range<usize>, secrets: Vec<Range<usize>>) -> String {
    let mut masked = String::with_capacity(part.len());
    let mut copied = part.start;
    for secret in secrets.into_iter().filter(|secret| secret.start < part.end && secret.end > part.start) {
        masked.extend([&text[copied..secret.start.max(copied)], MASK]);
        copied = secret.end.min(part.end);
    }
    masked + &text[copied..part.end]
}

impl Secrets {
    /// How far beyond each edge [`Self::redacted_part`] looks.
    pub const CONTEXT_BYTES: usize = 8192;

    pub fn new(values: Vec<String>) -> Self {
        let secrets = Self::default();
        secrets.learn_values(values);
        secrets
    }

    /// Masks these values from now on, wherever they occur.
    pub fn learn_values(&self, values: Vec<String>) {
        let long = values.into_iter().filter(|value| value.len() >= MIN_SECRET_BYTES);
        self.learn(long.map(Known::unnamed).collect());
    }

    /// Masks from now on the secrets among these environment variables.
    pub fn learn_variables(&self, variables: impl IntoIterator<Item = (String, String)>) {
        let variables: Vec<_> = variables.into_iter().collect();
        self.learn(variables.iter().flat_map(|(name, value)| known::in_variable(name, value)).collect());
        self.learn_labels(variables.iter().flat_map(|(name, value)| known::labels(name, value)));
    }

    /// Masks from now on the secrets in the text of a file such as `.env`.
    pub fn learn_file(&self, text: &str) {
        self.learn(known::in_file(text));
        self.learn_labels(known::settings(text).flat_map(|(name, value)| known::labels(name, value)));
    }

    /// Masks from now on the lines of the private keys in any file, so that they are known without their heading.
    pub fn learn_private_keys(&self, text: &str) {
        // Prose and code may mention such a heading too.
        let lines = shapes::private_key_lines(text).into_iter().map(|line| &text[line]);
        let lines: Vec<_> = lines.filter(|line| names::looks_generated(line)).map(str::to_owned).collect();
        if !lines.is_empty() && text.contains("-----END") {
            self.learn_values(lines);
        }
    }

    /// Masks from now on the passwords in the text of a file such as `config.yml`.
    pub fn learn_configuration(&self, text: &str) {
        self.learn(known::in_configuration(text));
        self.learn_labels(known::settings(text).flat_map(|(name, value)| known::labels(name, value)));
    }

    /// Takes the names of files, users and the like. A known password that is a word in one of them is from now on
    /// masked only after its own name.
    pub fn learn_labels<'a>(&self, labels: impl IntoIterator<Item = &'a str>) {
        self.label(labels, |_| true);
    }

    /// As [`Self::learn_labels`], for names that may be like a password by chance. They count only for plain words.
    pub fn learn_file_names<'a>(&self, names: impl IntoIterator<Item = &'a str>) {
        self.label(names, names::is_wordy);
    }

    fn label<'a>(&self, labels: impl IntoIterator<Item = &'a str>, counts: fn(&str) -> bool) {
        let mut known = self.0.write();
        let KnownValues { all, matcher: Some(matcher), labels: found } = &mut *known else { return };
        for label in labels {
            for at in matcher.find_overlapping_iter(label) {
                let secret = &all[at.pattern().as_usize()];
                if secret.could_be_label()
                    && counts(&secret.value)
                    && secret.applies(&label[..at.start()], &label[at.end()..], false)
                {
                    found.insert(secret.value.clone());
                }
            }
        }
    }

    fn learn(&self, mut more: Vec<Known>) {
        let mut known = self.0.write();
        more.retain(|new| !MASK.contains(&new.value) && known.all.binary_search(new).is_err());
        more.truncate(MAX_KNOWN - known.all.len());
        if !more.is_empty() {
            known.all.append(&mut more);
            known.all.sort();
            known.all.dedup();
            known.matcher = matcher(known.all.iter().map(|secret| secret.value.as_str()));
        }
    }

    /// Where the secrets in the text are, in order and without overlaps.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = shapes::find(text);
        found.extend(self.find_known(text));
        found.sort_by_key(|secret| secret.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        found
    }

    fn find_known(&self, text: &str) -> Vec<Range<usize>> {
        let known = self.0.read();
        let matches = known.matcher.iter().flat_map(|matcher| matcher.find_overlapping_iter(text));
        let applies = |at: &aho_corasick::Match| {
            let secret = &known.all[at.pattern().as_usize()];
            secret.applies(&text[..at.start()], &text[at.end()..], known.labels.contains(&secret.value))
        };
        matches.filter(applies).map(|at| at.range()).collect()
    }

    /// Replaces each secret in the text with [`MASK`].
    pub fn redact(&self, text: &mut String) {
        let found = self.find(text);
        if !found.is_empty() {
            *text = mask(text, 0..text.len(), found);
        }
    }

    /// A part of the text, with its secrets masked. Once the part is cut out, a piece of a secret at its edge could
    /// no longer be recognised.
    pub fn redacted_part(&self, text: &str, part: Range<usize>) -> String {
        let start = text.floor_char_boundary(part.start.saturating_sub(Self::CONTEXT_BYTES));
        let around = &text[start..text.floor_char_boundary(part.end + Self::CONTEXT_BYTES)];
        mask(around, part.start - start..part.end - start, self.find(around))
    }

    /// Refuses a check whose command holds a secret. A command is stored exactly as it will be run, so it
    /// cannot be redacted.
    pub fn ensure_none_in_checks(&self, requirements: &Requirements) -> Result<(), ContractError> {
        let has_key = |command: &str| {
            self.find_known(command).into_iter().any(|secret| secret.len() >= MIN_SECRET_BYTES)
        };
        if requirements.checks.iter().any(|check| has_key(&check.command)) {
            Err(ContractError::KeyInCheck)
        } else {
            Ok(())
        }
    }

    /// Redacts the text that comes from people, files and commands. Model replies are left as they are: they
    /// may be signed, and the model has never been shown a key.
    pub fn redact_record(&self, record: &mut Record) {
        match record {
            Record::Setup { system: text, .. }
            | Record::TurnStarted { prompt: text, .. }
            | Record::TurnResumed { prompt: Some(text) }
            | Record::Interjected { prompt: text, .. }
            | Record::Note { text, .. }
            | Record::Notice { text } => self.redact(text),
            Record::Context { entry, .. } => self.redact(&mut entry.content),
            Record::ToolResult(result) => self.redact(&mut result.text),
            _ => {}
        }
    }

    pub fn redact_verification(&self, verification: &mut Verification) {
        let verdicts = verification.artifacts.iter_mut().flat_map(|artifact| &mut artifact.verdicts);
        let of_checks = verification.checks.iter_mut().flat_map(|check| &mut check.issues);
        for issue in verdicts.flat_map(|verdict| &mut verdict.issues).chain(of_checks) {
            self.redact(&mut issue.message);
        }
    }
}
