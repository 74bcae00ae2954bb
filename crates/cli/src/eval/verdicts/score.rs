//! Adds up the runs of each setting, and prints them as a table.

use std::io;

use bowline_runtime::Outcome;
use serde::Serialize;

use super::{Run, Setting};
use crate::eval::statistics::interval;
use crate::output::{counted, dollars, print_table, to_stdout};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Scores<'a> {
    model: &'a str,
    /// Why the plan stopped before it had made every run.
    stopped: Option<&'a str>,
    spent_usd: Option<f64>,
    settings: Vec<Score>,
    runs: &'a [Run],
}

/// The results of one setting, over the tasks that every setting finished.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Score {
    setting: Setting,
    compared: usize,
    /// The runs that completed, and are right.
    passed: usize,
    pass_interval: Option<[f64; 2]>,
    /// The runs that completed, and are wrong.
    false_successes: usize,
    /// The runs that did not complete, and are right.
    false_failures: usize,
    cost_usd: Option<f64>,
    /// The cost of all compared runs, failed ones included, over the number that passed.
    cost_per_pass_usd: Option<f64>,
}

pub(super) fn cost_of<'a>(runs: impl Iterator<Item = &'a Run>) -> Option<f64> {
    runs.map(|run| run.cost_usd).try_fold(0.0, |sum, cost| Some(sum + cost?))
}

impl<'a> Scores<'a> {
    /// `runs` has each task's runs together, in the order of `settings`.
    pub fn new(model: &'a str, settings: &[Setting], runs: &'a [Run], stopped: Option<&'a str>) -> Self {
        let sets: Vec<_> =
            runs.chunks_exact(settings.len()).filter(|set| set.iter().all(|run| run.is_judged)).collect();
        let score = |(at, &setting): (usize, &Setting)| {
            let own = || sets.iter().map(|set| &set[at]);
            let count = |completed, right| {
                own()
                    .filter(|run| (run.outcome == Outcome::Completed, run.is_right) == (completed, right))
                    .count()
            };
            let passed = count(true, true);
            let cost_usd = cost_of(own());
            Score {
                setting,
                compared: sets.len(),
                passed,
                pass_interval: interval(passed, sets.len()),
                false_successes: count(true, false),
                false_failures: count(false, true),
                cost_usd,
                cost_per_pass_usd: cost_usd.filter(|_| passed > 0).map(|usd| usd / passed as f64),
            }
        };
        Self {
            model,
            stopped,
            spent_usd: cost_of(runs.iter()),
            settings: settings.iter().enumerate().map(score).collect(),
            runs,
        }
    }

    pub fn print(&self) -> io::Result<()> {
        let heading =
            ["Setting", "Passed", "95% interval", "False successes", "False failures", "Billed", "Per pass"];
        let row = |score: &Score| {
            let [low, high] = score.pass_interval.unwrap_or([0.0, 1.0]).map(|end| end * 100.0);
            [
                score.setting.to_string(),
                format!("{}/{}", score.passed, score.compared),
                format!("{low:.0}% to {high:.0}%"),
                score.false_successes.to_string(),
                score.false_failures.to_string(),
                dollars(score.cost_usd),
                if score.passed > 0 { dollars(score.cost_per_pass_usd) } else { "no pass".to_owned() },
            ]
        };
        print_table(
            &[heading.map(str::to_owned)]
                .into_iter()
                .chain(self.settings.iter().map(row))
                .collect::<Vec<_>>(),
        )?;
        if let unjudged @ 1.. = self.runs.iter().filter(|run| !run.is_judged).count() {
            to_stdout(&format!(
                "{} ended in an error or early; those tasks are left out of every row.",
                counted(unjudged as u64, "run")
            ))?;
        }
        to_stdout(&format!("\nSpent in all: {}.", dollars(self.spent_usd)))
    }
}
