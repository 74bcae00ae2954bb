use bowline_testkit::{Latch, Reply};
use nix::sys::signal::Signal;

use super::*;
use crate::jobs::{job, on_go};

#[test]
fn a_reply_streams_and_a_prompt_typed_meanwhile_is_the_next_turn() {
    let (world, gate) = (World::new(), Latch::new());
    let provider = provider([Reply::text("Early words, and late.").paused_by(&gate), Reply::text("Second.")]);
    let mut chat = chat(&world, &provider, &[]);
    chat.press("one\r").shows("  Early").press("two\r").shows("Queued");
    assert_lacks(&chat.screen(), "tokens in");
    gate.open();
    chat.after_turns(2).shows("  Early words, and late.\n").shows("  Second.\n");
    assert!(chat.has_colour());
    chat.leave();
    assert_eq!(prompts(&provider), ["one", "two"]);
    assert_has(&chat.screen(), "To go on: bowline --session ");
    assert_lacks(&chat.screen(), "Ctrl-C aborts");
}

#[test]
fn a_prompt_takes_several_lines_by_key_backslash_or_paste() {
    let (world, provider) = (World::new(), provider([done()]));
    let mut chat = chat(&world, &provider, &[]);
    chat.press("one\x1b\rtwo\\\r").shows("two").press("\x1b[200~/exit\r\n\tfour\x1b[201~\r").after_turns(1);
    chat.leave();
    assert_eq!(prompts(&provider), ["one\ntwo\n/exit\n\tfour"]);
}

#[test]
fn ctrl_c_aborts_the_turn_then_clears_the_line_and_never_leaves() {
    let (world, provider) = (World::new(), provider([bash("touch started; sleep 600"), done()]));
    let mut chat = chat(&world, &provider, &[]);
    chat.press("work\r");
    wait_until(|| world.exists("started"));
    chat.press("queued\r")
        .shows("Queued")
        .press("draft\x03")
        .shows("Aborted")
        .shows("dropped: 1")
        .shows("› draft");
    chat.press("\x03");
    wait_until(|| !chat.screen().contains("draft"));
    chat.press("\x03").shows("Nothing is running").press("again\r").shows("Done.");
    chat.leave();
    assert_eq!(prompts(&provider), ["work", "again"]);
}

#[test]
fn a_prompt_that_waits_for_a_command_stays_a_prompt() {
    let (world, provider) = (World::new(), provider([done()]));
    world.write("keep.txt", "x");
    let mut chat = chat(&world, &provider, &[]);
    chat.press("!until [ -e go ]; do sleep 0.05; done\r").press(" !rm keep.txt\r").shows("Queued until");
    world.write("go", "");
    chat.shows("Done.");
    chat.leave();
    assert!(provider.requests()[0].contains("!rm keep.txt") && world.exists("keep.txt"));
}

#[test]
fn words_at_an_approval_go_to_the_model_and_the_call_does_not_run() {
    let (world, provider) = (World::new(), provider([write("a.txt", "x"), done()]));
    let mut chat = chat(&world, &provider, &["--permissions", "ask"]);
    chat.press("work\r").shows("[y/N]").press("yellow is better\r").shows("Done.");
    chat.leave();
    assert!(provider.requests()[1].contains("yellow is better") && !world.exists("a.txt"));
}

#[test]
fn an_approval_shows_the_diff_and_only_a_yes_allows_it() {
    let world = World::new();
    let provider = provider([write("yes.txt", "new line"), write("no.txt", "x"), write("never.txt", "x")]);
    let mut chat = chat(&world, &provider, &["--permissions", "ask"]);
    chat.press("work\r").shows("+new line").shows("[y/N]").press("yse\r").shows("Answer y or n");
    assert!(!world.exists("yes.txt"));
    chat.press("y\r")
        .shows_times("[y/N]", 3)
        .press("\r")
        .shows_times("[y/N]", 4)
        .press("y\x03")
        .shows("Aborted");
    // The answers are no part of the history.
    chat.press("\x1b[A").shows_times("› work", 2).press("\x15");
    chat.leave();
    assert_eq!(["yes.txt", "no.txt", "never.txt"].map(|path| world.exists(path)), [true, false, false]);
    assert_has(&last_result(&provider), "declined");
}

#[test]
fn a_wake_up_shows_while_the_person_types_and_their_draft_answers_nothing() {
    let world = World::new();
    let script = [job(&on_go("echo built")), done(), write("late.txt", "x"), Reply::text("Noted."), done()];
    let provider = provider(script);
    let mut chat = chat(&world, &provider, &["--permissions", "ask"]);
    chat.press("start\r")
        .shows("[y/N]")
        .press("y\r")
        .after_turns(1)
        .press("/jobs\r")
        .shows_times("echo built", 3);
    chat.press("y").shows("› y\n");
    world.write("go", "");
    chat.shows("◆ Wake-up from job, not from you").shows_times("[y/N]", 2).press("\r").shows("┃   Noted.");
    chat.after_turns(2).press("onder\r").after_turns(3).shows_times("\n  Done.", 2);
    chat.leave();
    assert!(!world.exists("late.txt"));
    assert_eq!(prompts(&provider)[4], "yonder");
}

#[test]
fn control_sequences_from_models_and_tools_are_shown_as_text() {
    let hostile = "\x1b]0;title\x07 \x1b[41mred \u{9b}2J\rover \u{202e}";
    let calls = write("a\x1b[41m.txt", hostile).and_text(hostile);
    let failing = bash("printf '\\033]0;title\\007'; exit 1");
    for (term, redirection) in [("xterm", ""), ("dumb", ""), ("xterm", "| cat")] {
        let (world, provider) =
            (World::new(), provider([calls.clone(), failing.clone(), Reply::text(hostile)]));
        let mut command = command(&world, &provider, &["--permissions", "ask"]);
        let mut chat = Terminal::start(command.env("TERM", term), 100, redirection);
        chat.shows("/help").press("go\r").shows("[y/N]").press("y\r").shows_times("[y/N]", 2).press("y\r");
        chat.after_turns(1).shows(r"\u{1b}[41mred");
        chat.leave();
        for sequence in ["\x1b]0", "\x07", "\x1b[41m", "\u{9b}", "\rover", "\u{202e}"] {
            assert_lacks(&chat.raw(), sequence);
        }
    }
}

#[test]
fn a_reply_that_is_cut_and_asked_for_again_is_marked_and_rows_fit_the_window() {
    let whole = "The quick brown fox jumps over the lazy dog.\r\nEnd.";
    let (world, provider) =
        (World::new(), provider([Reply::text("False start").cut_before_end(), Reply::text(whole)]));
    let mut chat = Terminal::start(command(&world, &provider, &[]).env("NO_COLOR", "1"), 30, "");
    chat.shows("›").press("go\r").shows("  The quick brown fox jumps\n  over the lazy dog.\n  End.\n");
    assert_has(&chat.screen(), "  False start\n(the reply above was\nwithdrawn)");
    chat.leave();
    assert!(!chat.has_colour());
}

#[test]
fn leaving_during_a_turn_aborts_it_and_stops_the_jobs() {
    for by_signal in [None, Some(Signal::SIGTERM), Some(Signal::SIGHUP)] {
        let script = [job("flock lock sh -c 'touch started; sleep 600'"), Reply::stall()];
        let (world, provider) = (World::new(), provider(script));
        let mut chat = chat(&world, &provider, &["--session", "it's"]);
        chat.press("work\r");
        wait_until(|| world.exists("started") && provider.request_count() == 2);
        match by_signal {
            Some(kind) => {
                signal(chat.child(), kind);
                chat.exits(130);
            }
            None => chat.leave(),
        }
        assert_has(&chat.screen(), r"bowline --session 'it'\''s'");
        assert!(world.log("it's").iter().any(|entry| entry["outcome"] == "aborted"));
        std::fs::File::open(world.workspace().join("lock")).unwrap().try_lock().unwrap();
    }
}

#[test]
fn its_turns_are_traced() {
    let (collector, provider) = (crate::traces::Collector::start(), provider([done()]));
    let world = crate::traces::traced(&collector, "");
    let mut chat = chat(&world, &provider, &[]);
    chat.press("work\r").after_turns(1);
    chat.leave();
    assert_eq!(collector.spans("").len(), 2);
}

#[test]
fn limits_bound_a_wake_ups_turn_too() {
    let (world, provider) = (World::new(), provider([job(&on_go("true")), write("a.txt", "x"), done()]));
    let mut chat = chat(&world, &provider, &["--max-steps", "1"]);
    chat.press("start\r").shows("Limit reached");
    world.write("go", "");
    chat.shows("┃ ■ Limit reached");
    chat.leave();
    assert_eq!(provider.request_count(), 2);
}

#[test]
fn a_message_typed_during_a_turn_comes_before_its_next_call_and_an_edit_shows_its_diff() {
    let (world, latch) = (World::new(), Latch::new());
    let provider =
        provider([write("precious.txt", "x").held_by(&latch), write("other.txt", "new line"), done()]);
    let mut chat = chat(&world, &provider, &[]);
    chat.press("work\r");
    assert!(provider.wait_for_requests(1));
    chat.press("Stop, do not touch that file\r").shows("before the next call");
    latch.open();
    chat.after_turns(1).shows("    +new line");
    chat.leave();
    assert!(!world.exists("precious.txt"));
    assert_eq!(prompts(&provider)[1], "Stop, do not touch that file");
}

#[test]
fn the_model_can_ask_a_question_in_the_chat_and_not_in_a_run() {
    let ask =
        Reply::call("AskUser", serde_json::json!({"question": "Which tree?", "choices": ["Oak", "Elm"]}));
    let (world, provider) = (World::new(), provider([ask, done(), done()]));
    let mut chat = chat(&world, &provider, &[]);
    chat.press("work\r").shows("│ 2. Elm").shows("Your answer").press("2\r").after_turns(1);
    chat.leave();
    assert_eq!(last_result(&provider), "The user answered: Elm");
    world.run(&provider, "chat", &["Work"]).exits(0);
    assert_lacks(&provider.requests()[2].body.to_string(), "AskUser");
}
