//! Writes verdicts as JUnit XML, which most CI systems show.

use crate::output::{one_line, printable};

const MESSAGE_WIDTH: usize = 200;

pub struct Case {
    pub class: &'static str,
    pub name: String,
    pub result: Ending,
}

/// Each has the case's findings, if any.
pub enum Ending {
    Passed(String),
    Failed(String),
    Error(String),
    Skipped(String),
}

impl Case {
    pub(super) fn texts(&mut self) -> [&mut String; 2] {
        let (Ending::Passed(details)
        | Ending::Failed(details)
        | Ending::Error(details)
        | Ending::Skipped(details)) = &mut self.result;
        [&mut self.name, details]
    }
}

pub fn render(cases: &[Case], duration_ms: u64) -> String {
    let count = |matches: fn(&Ending) -> bool| cases.iter().filter(|case| matches(&case.result)).count();
    let totals = format!(
        r#"name="bowline" tests="{}" failures="{}" errors="{}" time="{:.3}""#,
        cases.len(),
        count(|result| matches!(result, Ending::Failed(_))),
        count(|result| matches!(result, Ending::Error(_))),
        duration_ms as f64 / 1000.0
    );
    let skipped = count(|result| matches!(result, Ending::Skipped(_)));
    let body: String = cases.iter().map(case_xml).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n<testsuite {totals} skipped=\"{skipped}\">\n{body}</testsuite>\n</testsuites>\n"
    )
}

fn case_xml(Case { class, name, result }: &Case) -> String {
    let with_message = |tag: &str, details: &str| {
        format!(
            "<{tag} message=\"{}\">{}</{tag}>",
            escape(&one_line(details, MESSAGE_WIDTH)),
            escape(details)
        )
    };
    let inner = match result {
        Ending::Passed(details) if details.is_empty() => String::new(),
        Ending::Passed(details) => format!("<system-out>{}</system-out>", escape(details)),
        Ending::Failed(details) => with_message("failure", details),
        Ending::Error(details) => with_message("error", details),
        Ending::Skipped(details) => with_message("skipped", details),
    };
    format!("<testcase classname=\"{class}\" name=\"{}\">{inner}</testcase>\n", escape(name))
}

/// XML allows neither control characters nor the last two of the basic plane, even escaped.
fn escape(text: &str) -> String {
    quick_xml::escape::escape(printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
}
