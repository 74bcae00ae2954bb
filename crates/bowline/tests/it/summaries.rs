//! Runs that outgrow the model's window.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use bowline_testkit::{Provider, Received, Reply, Role};
use serde_json::json;

use crate::projection::{BINDS, RECALL, assert_same_results, grep, inspections, output, records};
use crate::support::{APIS, Ran, World, assert_has, assert_lacks, done, provider, write};

const WINDOW: u64 = 16_000;
const STEPS: usize = 24;

fn small_window() -> String {
    format!("{BINDS}context_window = {WINDOW}\nmax_output_tokens = 1000\n")
}

/// Prose fills the window, so that folding is not enough. At the end it looks back at the first step.
fn talkative() -> Provider {
    let step = AtomicUsize::new(0);
    let script = move |request: &Received| {
        if request.tools.is_empty() {
            return Reply::text("The gist so far.");
        }
        match step.fetch_add(1, Ordering::Relaxed) {
            step if step < STEPS => {
                output(step, 100).and_text(format!("Remark {step}. {}", "Words. ".repeat(600)))
            }
            STEPS => grep("step 0 line 00042").and_call(RECALL, json!({"op": "grep", "query": "Remark 0."})),
            step if step == STEPS + 1 => {
                let found = &request.results().into_iter().rev().nth(1).unwrap().text;
                let reference = &found.lines().nth(1).unwrap()[..12];
                Reply::call(RECALL, json!({"op": "read", "ref": reference})).with_thinking("read")
            }
            step if step == STEPS + 2 => write("out.txt", "x").with_thinking("so"),
            _ => done().with_thinking("end"),
        }
    };
    Provider::builder().bind_thinking().context_window(WINDOW).start(script).unwrap()
}

#[track_caller]
fn assert_nothing_is_lost(request: &Received) {
    let results: Vec<_> = request.results().iter().map(|result| result.text.clone()).collect();
    let first: String = (1..=100).map(|line| format!("step 0 line {line:05}\n")).collect();
    assert_has(&results.concat(), first.trim_end());
    assert_has(&results.concat(), "Remark 0. Words.");
    let prompts = request.texts(Role::User);
    assert_eq!(prompts.iter().filter(|text| text.contains("Keep these very words")).count(), 1);
    ["The gist so far.", "out.txt", "op=grep"].iter().for_each(|part| assert_has(&prompts.concat(), part));
}

#[test]
fn the_oldest_part_is_summarised_before_the_window_fills_and_stays_recallable() {
    for api in APIS {
        let (world, provider) = (World::new(), talkative());
        let args = ["Keep these very words", "--expect", "out.txt", "-s", "s", "--json"];
        let ran = world.configure(small_window()).run(&provider, api, &args).exits(0).says("was summarised");
        assert_eq!(ran.report()["steps"], STEPS + 2);
        assert_lacks(&ran.stdout, "gist");
        let requests = provider.requests();
        assert_nothing_is_lost(requests.iter().rfind(|request| !request.tools.is_empty()).unwrap());
        let log = world.log("s");
        let summaries = records(&log, "summary").len();
        assert!((2..8).contains(&summaries), "{summaries}");
        assert_eq!(records(&log, "spend").len(), summaries);

        world.run(&provider, api, &["More", "-s", "s"]).exits(0);
        let (seen, last) = (inspections(&world).pop().unwrap(), provider.requests().pop().unwrap());
        assert_eq!(seen["items"][0]["kind"], "summary");
        assert_same_results(&seen, &last);
    }
}

#[test]
fn a_window_that_is_smaller_than_stated_is_learnt_from_one_refusal() {
    for api in APIS {
        let (world, provider) = (World::new(), talkative());
        let args = ["Keep these very words", "--expect", "out.txt"];
        Ran::of(&mut world.configure(BINDS).run_command(&provider, api, &args)).exits(0);
        assert_eq!(provider.refusals().len(), 1, "{api}: {:?}", provider.refusals());
        assert_nothing_is_lost(
            provider.requests().iter().rfind(|request| !request.tools.is_empty()).unwrap(),
        );
    }
}

#[test]
fn a_fold_comes_before_any_summary() {
    for api in APIS {
        let script: Vec<_> = (0..12).map(|step| output(step, 350)).chain([done()]).collect();
        let provider = Provider::builder().bind_thinking().context_window(WINDOW).start(script).unwrap();
        let world = World::new();
        world.configure(small_window()).run(&provider, api, &["Work", "-s", "s"]).exits(0);
        let log = world.log("s");
        assert!(!records(&log, "fold").is_empty() && records(&log, "summary").is_empty(), "{api}");
    }
}

/// A session in which only the projection fits the window when `trouble` comes. Gives its summaries.
fn summaries_after_a_restart(api: &str, trouble: Vec<Reply>) -> usize {
    let talk = |step| output(step, 1).and_text("Words. ".repeat(1000));
    let before = (0..40).map(|step| output(step, 350));
    let script = Mutex::new(before.chain(trouble).chain((40..52).map(talk)).collect::<VecDeque<_>>());
    let script = move |request: &Received| {
        if request.tools.is_empty() {
            return Reply::text("The gist so far.");
        }
        script.lock().unwrap().pop_front().unwrap_or_else(done)
    };
    let (world, provider) = (World::new(), Provider::builder().context_window(64_000).start(script).unwrap());
    let config = "[models.\"custom/scripted\"]\ncontext_window = 64000\nmax_output_tokens = 1000\n";
    Ran::of(&mut world.configure(config).run_command(&provider, api, &["Work", "-s", "s"])).exits(0);
    assert!(!provider.refusals().is_empty(), "{api}: the restart fitted");
    records(&world.log("s"), "summary").len()
}

#[test]
fn a_passing_fault_in_a_recall_round_costs_no_summary() {
    let fault = || [grep("step 1 line 00042"), Reply::status(500)];
    for api in APIS {
        assert_eq!(summaries_after_a_restart(api, fault().into()), 0, "{api}");
    }
    let lasting = (0..3).flat_map(|_| fault()).collect();
    assert_eq!(summaries_after_a_restart("chat", lasting), 1);
}

#[test]
fn a_restart_that_is_too_long_does_not_shrink_the_window() {
    for api in APIS {
        assert_eq!(summaries_after_a_restart(api, vec![grep("step 1 line 00042"); 5]), 1, "{api}");
    }
}

#[test]
fn a_failed_summary_loses_nothing() {
    let script = [output(0, 5), Reply::overflow(), Reply::status(400), done()];
    let (world, provider) = (World::new(), provider(script));
    world.run(&provider, "chat", &["Work", "-s", "s"]).exits(1).says("could not be summarised");
    world.run(&provider, "chat", &["Again", "-s", "s"]).exits(0);
    assert!(provider.requests()[3].contains("step 0 line 00005"));
}

#[test]
fn a_prompt_that_can_never_fit_is_an_error_that_the_session_outlives() {
    for api in APIS {
        let script = [Reply::text("A long prompt came."), done()];
        let (world, provider) =
            (World::new(), Provider::builder().context_window(WINDOW).start(script).unwrap());
        let prompt = "Long. ".repeat(15_000);
        let mut command = world.configure(small_window()).run_command(&provider, api, &[&prompt, "-s", "s"]);
        Ran::of(&mut command).exits(1).says("nothing is left to summarise");
        Ran::of(&mut world.run_command(&provider, api, &["Short", "-s", "s"])).exits(0);
        assert_eq!((provider.request_count(), provider.refusals().len()), (3, 1));
    }
}
