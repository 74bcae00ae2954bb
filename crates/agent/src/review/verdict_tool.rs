//! The `Verdict` tool, which is the only way for a reviewer to pass or fail the work. It checks every quotation.

use std::sync::Arc;

use async_trait::async_trait;
use bowline_core::panics::blocking;
use bowline_core::{FileDiff, Issue, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, Verdict, text};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::ReviewedFiles;

const MAX_FINDINGS: usize = 32;
const MAX_TEXT_BYTES: usize = 1500;

pub struct VerdictTool {
    files: Arc<dyn ReviewedFiles>,
    diffs: Vec<FileDiff>,
    criteria: usize,
    given: Mutex<Option<Vec<Verdict>>>,
}

#[derive(Deserialize)]
struct Input {
    passes: bool,
    #[serde(default)]
    findings: Vec<Finding>,
}

#[derive(Deserialize)]
struct Finding {
    criterion: usize,
    path: String,
    quote: String,
    problem: String,
}

impl VerdictTool {
    pub fn new(files: Arc<dyn ReviewedFiles>, diffs: Vec<FileDiff>, criteria: usize) -> Self {
        Self { files, diffs, criteria, given: Mutex::default() }
    }

    /// The verdict on each criterion, if the reviewer has given one.
    pub fn take(&self) -> Option<Vec<Verdict>> {
        self.given.lock().take()
    }

    /// The finding as an issue. A quotation may also come from what the turn deleted. The error is for the reviewer.
    async fn issue(&self, Finding { path, quote, problem, .. }: &Finding) -> Result<Issue, String> {
        let files = self.files.clone();
        let named = path.clone();
        let content = blocking(move || files.text(&named)).await.unwrap_or_default();
        let diffs = self.diffs.iter().filter(|file| file.path == path.trim_start_matches("./"));
        let deleted: Vec<&str> =
            diffs.flat_map(|file| file.diff.lines()).filter_map(|line| line.strip_prefix('-')).collect();
        let place = match line_of(quote, &content) {
            Some(line) => format!("{path}, line {line}"),
            None if line_of(quote, &deleted.join("\n")).is_some() => format!("{path}, in what was deleted"),
            None => return Err(format!("{path} does not hold {quote:?}")),
        };
        let [quote, problem] = [quote, problem].map(|part| text::head(part.trim(), MAX_TEXT_BYTES));
        Ok(Issue::error("review_failed", format!("{place}: “{quote}”: {problem}")))
    }
}

/// The line on which a quotation starts. The amount of white space does not matter.
fn line_of(quote: &str, content: &str) -> Option<usize> {
    let quote = quote.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut joined = String::new();
    let mut line_starts = Vec::new();
    for line in content.lines() {
        line_starts.push(joined.len());
        line.split_whitespace().for_each(|word| joined.extend([word, " "]));
    }
    let at = joined.find(&quote).filter(|_| !quote.is_empty())?;
    Some(line_starts.partition_point(|start| *start <= at))
}

#[async_trait]
impl Tool for VerdictTool {
    fn spec(&self) -> ToolSpec {
        let string = json!({"type": "string"});
        let finding = json!({
            "type": "object",
            "properties": {"criterion": {"type": "integer"}, "path": string, "quote": string, "problem": string},
            "required": ["criterion", "path", "quote", "problem"],
        });
        ToolSpec {
            name: "Verdict".into(),
            description: "Gives your verdict. Work that meets every criterion passes, with no findings. Otherwise give a finding for each fault.".into(),
            parameters: json!({
                "type": "object",
                "properties": {"passes": {"type": "boolean"}, "findings": {"type": "array", "items": finding}},
                "required": ["passes"],
            }),
        }
    }

    fn may_write_files(&self) -> bool {
        false
    }

    async fn call(&self, input: Value, _context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let refused = |cause: String| {
            ToolError::Failed(format!("No verdict was recorded: {cause}. Call Verdict again."))
        };
        let Input { passes, findings } =
            Input::deserialize(input).map_err(|error| refused(error.to_string()))?;
        if passes != findings.is_empty() || findings.len() > MAX_FINDINGS {
            return Err(refused(format!(
                "a pass has no findings, and a failure has from 1 to {MAX_FINDINGS}"
            )));
        }
        let mut issues = vec![Vec::new(); self.criteria];
        for finding in &findings {
            let unknown = || refused(format!("there is no criterion {}", finding.criterion));
            let list = finding
                .criterion
                .checked_sub(1)
                .and_then(|position| issues.get_mut(position))
                .ok_or_else(unknown)?;
            list.push(self.issue(finding).await.map_err(refused)?);
        }
        // The first verdict stands, so nothing that the reviewer reads afterwards can talk it out of a finding.
        self.given.lock().get_or_insert_with(|| issues.into_iter().map(Verdict::from_issues).collect());
        Ok(ToolOutput::text("Recorded. End now, with one word."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotation_is_found_across_lines_and_an_empty_one_never() {
        let content = "Title\r\n\r\nSales  rose by\n  4%.\n";
        assert_eq!(line_of("Sales rose by 4%", content), Some(3));
        assert_eq!(line_of("Title", content), Some(1));
        assert_eq!([line_of("Sales fell", content), line_of(" \n", content)], [None, None]);
    }
}
