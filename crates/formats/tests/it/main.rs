//! Decoding, documents and validators, on files built here.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod claims;
mod csv;
mod documents;
mod edited_workbooks;
mod editing;
mod file_types;
mod formulas;
mod json;
mod lost_rows;
mod old_formats;
mod prose;
mod reading;
mod samples;
mod text;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_core::{Artifact, Contract, Issue, Severity, StartingFiles};
use serde_json::Value;

fn contract(path: &str, options: Value) -> Contract {
    let mut contract = Contract::new(path);
    contract.options = serde_json::from_value(options).unwrap();
    contract
}

/// The files of a workspace before the turn.
#[derive(Debug)]
struct Start(Vec<(PathBuf, Vec<u8>)>);

impl StartingFiles for Start {
    fn paths(&self) -> std::io::Result<Vec<PathBuf>> {
        Ok(self.0.iter().map(|(path, _)| path.clone()).collect())
    }

    fn read(&self, path: &Path) -> std::io::Result<Option<Vec<u8>>> {
        Ok(self.0.iter().find(|(known, _)| known == path).map(|(_, bytes)| bytes.clone()))
    }
}

/// The issues from every validator that the name and options select, in a workspace that began with `start`.
async fn issues(path: &str, bytes: impl AsRef<[u8]>, options: Value, start: &[(&str, &[u8])]) -> Vec<Issue> {
    let start = Start(start.iter().map(|(path, bytes)| (path.into(), bytes.to_vec())).collect());
    let original = start.read(Path::new(path)).unwrap();
    let artifact = Artifact::new(contract(path, options), ".", bytes.as_ref().to_vec())
        .with_start(Arc::new(start), original);
    let mut validators = bowline_formats::validators();
    validators.retain(|validator| validator.applies_to(artifact.contract()));
    assert!(!validators.is_empty(), "nothing validates {path}");
    let mut issues = Vec::new();
    for validator in validators {
        issues.extend(validator.validate(&artifact).await.issues);
    }
    issues
}

/// A line for each error, with its code and message.
fn listed(issues: &[Issue]) -> String {
    let errors = issues.iter().filter(|issue| issue.severity == Severity::Error);
    errors.map(|issue| format!("{}: {issue}\n", issue.code)).collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

async fn errors(path: &str, bytes: impl AsRef<[u8]>, options: Value) -> Vec<Issue> {
    let mut issues = issues(path, bytes, options, &[]).await;
    issues.retain(|issue| issue.severity == Severity::Error);
    issues
}

async fn passes(path: &str, bytes: impl AsRef<[u8]>, options: Value) {
    assert_eq!(errors(path, &bytes, options).await, [], "{}", String::from_utf8_lossy(bytes.as_ref()));
}

async fn fails(path: &str, bytes: impl AsRef<[u8]>, options: Value, code: &str, words: &str) {
    let issues = errors(path, bytes, options).await;
    let is_expected = |issue: &Issue| issue.code == code && issue.message.contains(words);
    assert!(issues.iter().any(is_expected), "expected {code} with {words:?}, got {issues:?}");
}
