//! Measures the readers and validators on folders of files. docs/reference/workbooks.md has the commands and the figures.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod accuracy;
mod parts;
mod pdf_text;
mod round_trip;
mod speed;

use std::path::{Path, PathBuf};

use bowline_core::{Artifact, Contract, Issue, Severity};
use bowline_formats::Format;

const USAGE: &str = "give one of: check PATH… | read PATH… | accuracy PATH… | round-trip OUTPUT PATH… | pdf-text PATH… | \
    speed | json";

fn main() {
    bowline_formats::isolate_parsers();
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let (command, paths) =
        arguments.split_first().map_or(("speed", &[][..]), |(first, rest)| (first.as_str(), rest));
    match command {
        "check" => files(paths).iter().for_each(|file| check(file)),
        "read" => files(paths).iter().for_each(|file| read(file)),
        "accuracy" => accuracy::measure(&files(paths)),
        "round-trip" => round_trip::measure(Path::new(&paths[0]), &files(&paths[1..])),
        "pdf-text" => pdf_text::measure(&files(paths)),
        "json" => speed::measure_json(),
        "speed" => speed::measure(),
        _ => println!("{USAGE}"),
    }
}

fn files(paths: &[String]) -> Vec<PathBuf> {
    let entries =
        paths.iter().flat_map(|path| ignore::WalkBuilder::new(path).standard_filters(false).build());
    let mut files: Vec<_> =
        entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file()).collect();
    files.sort();
    files
}

fn check(file: &Path) {
    let issues = validate(&file.to_string_lossy(), &std::fs::read(file).unwrap(), None);
    match issues.iter().find(|issue| issue.severity == Severity::Error) {
        Some(issue) => println!("{}\t{}\t{}", issue.code, file.display(), issue.message.replace('\n', " ")),
        None => println!("passed\t{}", file.display()),
    }
}

fn read(file: &Path) {
    if let Some(format) = file.extension().and_then(|extension| Format::from_extension(extension.to_str()?)) {
        let text = format.text(&std::fs::read(file).unwrap());
        println!("{}", text.unwrap_or_else(|error| format!("{} {error}", file.display())));
    }
}

#[derive(Debug)]
struct NoOtherFiles;

impl bowline_core::StartingFiles for NoOtherFiles {
    fn paths(&self) -> std::io::Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    fn read(&self, _: &Path) -> std::io::Result<Option<Vec<u8>>> {
        Ok(None)
    }
}

/// The issues of a file under a contract with no options.
fn validate(name: &str, bytes: &[u8], original: Option<&[u8]>) -> Vec<Issue> {
    let artifact = Artifact::new(Contract::new(name), ".", bytes.to_vec())
        .with_start(std::sync::Arc::new(NoOtherFiles), original.map(<[u8]>::to_vec));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let validators =
        bowline_formats::validators().into_iter().filter(|it| it.applies_to(artifact.contract()));
    validators.flat_map(|validator| runtime.block_on(validator.validate(&artifact)).issues).collect()
}
