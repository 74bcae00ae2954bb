//! What a person sees when they come back to unattended work.

use bowline_testkit::{Latch, Received, Reply};
use serde_json::json;

use super::browser::*;
use crate::batch::{TASK, copy, world_of};
use crate::serve::Server;
use crate::support::*;

#[test]
fn the_console_tells_the_truth_in_chromium() {
    let Some(browser) = Browser::start() else { return };
    all_scenes(&browser);
    a_padded_command_on_a_phone(&browser);
    browser.assert_no_faults();
}

#[test]
fn the_console_tells_the_truth_in_firefox() {
    let Some(browser) = Browser::start_firefox() else { return };
    all_scenes(&browser);
    super::drafts::all_scenes(&browser);
}

fn all_scenes(browser: &Browser) {
    a_failure_from_the_first_page_to_its_acceptance(browser);
    changes_undo_and_another_try(browser);
    a_message_during_a_turn(browser);
    sessions_beyond_the_first_page(browser);
    attempts_and_a_batch(browser);
}

fn a_failure_from_the_first_page_to_its_acceptance(browser: &Browser) {
    let script = "for n in 1 2 3 4; do echo [$n] > $n.json; done; printf 'Heights,\\n\\ntree,height\\noak,30\\nelm,25,9\\n' > 5.csv";
    let (world, provider) = (World::new(), provider([bash(script), done(), done(), done()]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({"name": "five"}));
    server.turn(&session, json!({"prompt": "Go", "expect": ["1.json", "2.json", "3.json", "4.json", "5.csv"], "wait": true})).json(200);
    browser.sign_in(&server, "");
    browser.shows(".cards .badge", "Deliverables failed");
    browser.shows(".cards .issue", "5.csv: line 5");
    assert_eq!(browser.texts(".cards .chip:has(.bad)"), ["5.csv"]);
    browser.assert_accessible();

    browser.click(".cards a", "five");
    browser.shows(".deliverable .badge", "Failed");
    browser.assert_accessible();
    browser.click(".deliverable button", "Preview 5.csv");
    browser.shows("dialog table .finding", "line 5");
    assert_eq!(browser.texts("dialog th"), ["tree", "height"]);
    assert_eq!(browser.texts("dialog .at-fault"), ["elm", "25", "9"]);
    browser.assert_accessible();
    browser.click("dialog .accept", "");
    browser.shows("dialog .finding", "Accepted");
    browser.press(ESCAPE);
    browser.shows("header .badge", "Dismissed");
}

fn changes_undo_and_another_try(browser: &Browser) {
    let replies = [
        read("list.txt"),
        write("list.txt", "new\n"),
        done(),
        bash("rm list.txt; touch /etc/denied"),
        done(),
        done(),
        done(),
        write("b.txt", "Here"),
        done(),
    ];
    let (world, provider) = (World::new(), provider(replies));
    world.write("list.txt", "1\n2\n3\n4\n");
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({"name": "s"}));
    server.turn(&session, json!({"prompt": "Go", "expect": ["list.txt"], "wait": true})).json(200);
    browser.sign_in(&server, "#/sessions/s");
    browser.shows(".call .stat", "−4");
    browser.click(".show-changes", "1 change");
    browser.shows("dialog .removed", "-4");
    browser.assert_accessible();
    browser.click("dialog .undo", "Undo");
    browser.shows(".deliverable .badge", "Changed since it passed");
    assert_eq!(world.read("list.txt"), "1\n2\n3\n4\n");
    browser.click("dialog .undo", "Redo");
    browser.shows(".deliverable .badge", "Passed");
    browser.press(ESCAPE);

    server.turn(&session, json!({"prompt": "More", "expect": ["b.txt"], "wait": true})).json(200);
    browser.shows(".call", "Ran, then met the sandbox");
    browser.shows(".deliverable .badge", "Deleted since it passed");
    browser.click(".dismiss", "input files");
    browser.shows(".check .badge", "Dismissed");
    browser.click(".retry", "");
    browser.shows("header .badge", "Changed since it passed");
    browser.click(".dismiss", "list.txt");
    browser.shows("header .badge", "Completed");
    assert_eq!(world.read("b.txt"), "Here");
}

fn a_message_during_a_turn(browser: &Browser) {
    let latch = Latch::new();
    let explore = Reply::call("Agent", json!({"prompt": "Look", "description": "Survey the files"}));
    let replies = [
        write("precious.txt", "x").held_by(&latch),
        explore,
        done(),
        Reply::text("Half a thought").then_stall(),
    ];
    let (world, provider) = (World::new(), provider(replies));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({"name": "s"}));
    server.submit(&session, json!({"prompt": "Go"}));
    browser.sign_in(&server, "#/sessions/s");
    browser.shows(".stop", "");
    browser.write("#prompt", &format!("Stop, do not touch that file{ENTER}"));
    browser.shows(".queue", "Stop, do not");
    server.submit(&session, json!({"prompt": "Afterthought"}));
    browser.reload();
    browser.shows(".queue", "Afterthought");
    browser.click(".queue .row:last-child button", "");
    wait_until(|| browser.texts(".queue .row").len() == 1 && server.metric("subscribers") > 0.0);
    latch.open();
    browser.shows(".draft", "Half a thought");
    assert!(!world.exists("precious.txt"));
    assert_eq!(provider.requests()[1].last_user_text(), Some("Stop, do not touch that file"));
    browser.click(".stop", "");
    browser.shows(".unfinished", "Half a thought");
    browser.shows(".prompt.dropped", "Afterthought");

    browser.click("[role=tab]", "Facts");
    browser.click(".facts button", "Delete");
    browser.shows("dialog", "Delete “s”?");
    browser.shows("dialog", "1 subagent");
    browser.assert_accessible();
    browser.press(ESCAPE);
    browser.click(".facts a", "Survey the files");
    browser.shows("h1", "Survey the files");
    browser.shows(".owner", "takes no messages");
    browser.hides("#prompt, .facts .danger");
}

fn sessions_beyond_the_first_page(browser: &Browser) {
    let (world, provider) = (World::new(), provider([Reply::status(401), write("a.txt", "x")]));
    let server = Server::start(&world, &provider, &["--permissions", "ask"]);
    server.ask(&server.session(json!({"name": "old failure"})), "Go");
    let waiting = server.session(json!({}));
    server.submit(&waiting, json!({"prompt": "Waits for you"}));
    server.follow(&waiting).until("approval_requested");
    (0..110).for_each(|_| drop(server.session(json!({}))));
    browser.sign_in(&server, "");
    browser.until("document.title === '(1) Bowline'");
    browser.write("#filter", "needs appr");
    browser.shows(".session-link", "Waits for you");
    browser.reload();
    browser.write("#filter", "OLD fail");
    browser.shows(".session-link", "Failed");
}

fn attempts_and_a_batch(browser: &Browser) {
    let world = world_of(3);
    world.write("in/2.txt", "not JSON");
    let provider = provider(|request: &Received| copy(request));
    let mut batch = world.command(
        &[&["batch", "--base-url", &provider.url(), "--model", "scripted", "--attempts", "2"], TASK].concat(),
    );
    Ran::of(batch.env("BOWLINE_API_KEY", KEY)).exits(3);
    let server = Server::start(&world, &provider, &[]);
    browser.sign_in(&server, "");
    browser.click(".cards a", "2 of 3 items passed");
    browser.shows(".batch", "3 items");
    assert_eq!(browser.texts(".cards .badge"), ["Deliverables failed", "Completed", "Completed"]);
    browser.assert_accessible();
    browser.click(".cards a", "out/2.json");
    browser.shows(".attempts", "Attempt 2");
    browser.until("new Set([...document.querySelectorAll('.attempt')].map(it => it.offsetTop)).size === 1");
    browser.assert_accessible();
}

fn a_padded_command_on_a_phone(browser: &Browser) {
    let padded = format!("echo ok{}rm -f a.txt", "\n".repeat(41));
    let (world, provider) =
        (World::new(), provider([bash(&padded), bash(&"echo more\n".repeat(60)), done()]));
    let server = Server::start(&world, &provider, &["--permissions", "ask"]);
    server.submit(&server.session(json!({"name": "s"})), json!({"prompt": "Go"}));
    browser.emulate(
        "setDeviceMetricsOverride",
        json!({"width": 360, "height": 480, "deviceScaleFactor": 1, "mobile": false}),
    );
    browser.sign_in(&server, "#/sessions/s");
    browser.shows(".approval .output", "echo ok\n⟨40 blank lines⟩\nrm -f a.txt");
    browser.click(".deny", "");
    browser.shows(".approval .more", "60 lines");
    let is_on_top = "(box => document.elementFromPoint(box.x + 9, box.y + 9).matches('.allow'))(document.querySelector('.allow').getBoundingClientRect())";
    browser.until(is_on_top);
    browser.assert_accessible();
}
