//! The reports that a command writes for people and for CI: a page in HTML or Markdown, and JUnit XML.
//!
//! A [`Page`] holds plain text only. `html` and `markdown` lay it out, and escape all of it.

mod destination;
mod html;
pub mod junit;
mod markdown;
mod turn;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bowline_core::Secrets;
use bowline_core::log::Record;
use bowline_core::store::read_log;
use bowline_runtime::internal::RuntimeExt;
use bowline_runtime::{FileDiff, Runtime, Task, TurnReport};

use self::destination::ensure_writable;
pub use self::destination::{parse_destination, replace_file};
use self::junit::Case;
pub use self::turn::failure_text;
use crate::Error;

/// How much of a file is read to tell whether it is a report.
const MARKED_BYTES: u64 = 1024;

#[derive(Clone, clap::Args)]
pub struct ReportFlags {
    /// Write a report: one self-contained page if the name ends in .html, else Markdown
    #[arg(long, value_name = "FILE", value_parser = parse_destination, help_heading = "Reports")]
    report: Option<PathBuf>,
    /// Write the verdicts as JUnit XML
    #[arg(long, value_name = "FILE", value_parser = parse_destination, help_heading = "Reports")]
    junit: Option<PathBuf>,
}

pub struct Page {
    pub title: String,
    pub has_passed: bool,
    pub blocks: Vec<Block>,
}

pub enum Block {
    Heading(String),
    Paragraph(String),
    List(Vec<String>),
    /// The first row is the header.
    Table(Vec<Vec<String>>),
    /// Text whose lines must stay as they are.
    Verbatim(String),
    Diff {
        title: String,
        text: String,
    },
}

impl ReportFlags {
    pub fn is_wanted(&self) -> bool {
        self.paths().next().is_some()
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.report.iter().chain(&self.junit)
    }

    /// Runs a command that writes the reports. Those of an earlier run are removed first, so that none passes for this one's.
    /// If the command ends before it has written its own, they say why.
    pub async fn around(&self, command: impl Future<Output = Result<u8, Error>>) -> Result<u8, Error> {
        if self.report.is_some() && self.report == self.junit {
            return Err(Error::usage("--report and --junit name the same file"));
        }
        for path in self.paths() {
            ensure_replaceable(path, is_report)?;
            if is_report(path) {
                std::fs::remove_file(path).map_err(|error| Error::file(path, error))?;
            }
        }
        let result = command.await;
        let cause = match &result {
            Ok(0) => return result,
            Ok(status) => format!("Bowline exited with status {status}"),
            Err(error) => error.to_string(),
        };
        // The command may have written its reports after all.
        let if_free = |path: &Option<PathBuf>| path.clone().filter(|path| path.symlink_metadata().is_err());
        let page = Page {
            title: "Not run".to_owned(),
            has_passed: false,
            blocks: vec![Block::Verbatim(cause.clone())],
        };
        let case = Case { class: "turn", name: "outcome".to_owned(), result: junit::Ending::Error(cause) };
        if let Err(error) =
            (Self { report: if_free(&self.report), junit: if_free(&self.junit) }).save(page, vec![case], 0)
        {
            crate::output::warn(&error.to_string());
        }
        result
    }

    /// Fails if a report would replace one of the task's deliverables.
    pub fn ensure_apart_from(&self, task: &Task, workspace: &Path) -> Result<(), Error> {
        for contract in &task.requirements.contracts {
            let pattern = contract
                .is_pattern()
                .then(|| globset::Glob::new(&contract.path).ok())
                .flatten()
                .map(|glob| glob.compile_matcher());
            let path = workspace.join(&contract.path);
            let is_delivered = |report: &&PathBuf| {
                report.starts_with(&path)
                    || pattern
                        .as_ref()
                        .zip(report.strip_prefix(workspace).ok())
                        .is_some_and(|(pattern, inner)| pattern.is_match(inner))
            };
            if let Some(report) = self.paths().find(is_delivered) {
                return Err(Error::file(
                    report,
                    format!("is among the deliverables ({}); give the report another name", contract.path),
                ));
            }
        }
        Ok(())
    }

    /// Writes the reports of a stored turn, with its task and its changes.
    pub async fn write_for_turn(&self, runtime: &Runtime, report: &TurnReport) -> Result<(), Error> {
        if self.report.is_none() {
            return self.write("", report, &[]);
        }
        let log = read_log(&**runtime.store(), &report.session).await?;
        let prompt = log.iter().find_map(|entry| match &entry.record {
            Record::TurnStarted { turn, prompt, .. } if *turn == report.turn => Some(prompt.as_str()),
            _ => None,
        });
        let diffs = runtime.diff(&report.session, Some(&report.turn)).await;
        let diffs =
            diffs.inspect_err(|error| crate::output::warn(&format!("the report has no diff: {error}")));
        self.write(prompt.unwrap_or_default(), report, &diffs.unwrap_or_default())
    }

    pub fn write(&self, task: &str, report: &TurnReport, diffs: &[FileDiff]) -> Result<(), Error> {
        if self.is_wanted() {
            self.save(turn::page(task, report, diffs), turn::cases(report), report.duration_ms)
        } else {
            Ok(())
        }
    }

    pub fn save(&self, mut page: Page, mut cases: Vec<Case>, duration_ms: u64) -> Result<(), Error> {
        // What comes from a session is masked already. Flags and errors are not.
        let secrets = Secrets::default();
        secrets.learn_variables(
            std::env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())),
        );
        page.texts().chain(cases.iter_mut().flat_map(Case::texts)).for_each(|text| secrets.redact(text));
        // The work itself may have made a file of that name.
        let is_no_link = |path: &&PathBuf| path.canonicalize().is_ok_and(|real| real == **path);
        let mut files = self.report.iter().chain(&self.junit).filter(is_no_link);
        files.try_for_each(|path| ensure_replaceable(path, is_report))?;
        if let Some(path) = &self.report {
            let is_html = path
                .extension()
                .is_some_and(|end| end.eq_ignore_ascii_case("html") || end.eq_ignore_ascii_case("htm"));
            replace_file(
                path,
                if is_html { html::render(&page) } else { markdown::render(&page) }.as_bytes(),
            )?;
        }
        self.junit
            .iter()
            .try_for_each(|path| replace_file(path, junit::render(&cases, duration_ms).as_bytes()))
    }
}

/// Fails unless the path can be written, and holds nothing but what `is_own` knows for an earlier run's results.
pub fn ensure_replaceable(path: &Path, is_own: fn(&Path) -> bool) -> Result<(), Error> {
    ensure_writable(path)?;
    let has_content = path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0);
    if has_content && !destination::is_stream(path) && !is_own(&path.canonicalize()?) {
        return Err(Error::file(
            path,
            "is not from an earlier run, and would be overwritten; choose another name",
        ));
    }
    Ok(())
}

/// Whether the file is one that this module wrote.
pub fn is_report(path: &Path) -> bool {
    let start = || {
        let mut start = Vec::new();
        File::open(path)?
            .take(MARKED_BYTES)
            .read_to_end(&mut start)
            .map(|_| String::from_utf8_lossy(&start).into_owned())
    };
    let is_file = path.symlink_metadata().is_ok_and(|metadata| metadata.is_file());
    is_file
        && start().is_ok_and(|text| {
            text.starts_with(markdown::MARKER)
                || text.contains(" · Bowline</title>")
                || text.contains("<testsuites name=\"bowline\"")
        })
}

impl Page {
    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.blocks.iter_mut().flat_map(|block| match block {
            Block::Heading(text)
            | Block::Paragraph(text)
            | Block::Verbatim(text)
            | Block::Diff { text, .. } => vec![text],
            Block::List(items) => items.iter_mut().collect(),
            Block::Table(rows) => rows.iter_mut().flatten().collect(),
        })
    }
}
