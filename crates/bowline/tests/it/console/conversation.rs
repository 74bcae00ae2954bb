use bowline_testkit::{Latch, Reply};
use serde_json::json;

use super::browser::*;
use crate::serve::{Server, command};
use crate::support::*;

#[test]
fn a_person_works_through_the_console() {
    let Some(browser) = Browser::start() else { return };
    from_a_first_prompt_to_a_download(&browser);
    by_keyboard_alone(&browser);
    on_a_narrow_dark_screen(&browser);
    across_a_restart(&browser);
    browser.assert_no_faults();
}

fn from_a_first_prompt_to_a_download(browser: &Browser) {
    let (world, gate) = (World::new(), Latch::new());
    let edit =
        json!({"file_path": "trees.csv", "old_string": "oak,\"30\nelm,25", "new_string": "oak,30\nelm,25"});
    let provider = provider([
        Reply::text("Reading **the notes** now.")
            .and_call("Read", json!({"file_path": "my #1.txt"}))
            .paused_by(&gate),
        write("trees.csv", "tree,height\noak,\"30\nelm,25\n"),
        done(),
        Reply::call("Edit", edit),
        done(),
        write("other.txt", "unwanted"),
        Reply::text("Half a thought").then_stall(),
    ]);
    let server = Server::start(&world, &provider, &["--permissions", "ask"]);
    world.write("../my #1.txt", "oak 30, elm 25").write("my #1.txt", "older");
    browser.sign_in(&server, "");
    browser.write("input[type=file]", world.root().join("my #1.txt").to_str().unwrap());
    browser.write("[name=expect]", "trees.csv");
    browser.write("#prompt", &format!("Tabulate them{ENTER}"));
    browser.click("dialog button", "Cancel");
    assert_eq!((world.read("my #1.txt").as_str(), provider.request_count()), ("older", 0));
    browser.click(".send", "");
    browser.click("dialog button", "Replace");
    browser.shows(".prompt", "Tabulate them");
    assert_eq!(server.get("/v1/sessions").json(200)["total"], 1);

    // A reply that began before the page followed it is shown once it is whole.
    gate.open();
    browser.shows(".reply strong", "the notes");
    browser.click(".call summary", "my #1.txt");
    browser.shows(".call .output", "oak 30, elm 25");
    browser.shows(".approval .added", "+oak,\"30");
    browser.shows(".session-link", "Needs approval");
    browser.reload();
    assert!(!world.exists("trees.csv"));
    browser.click(".approval .allow", "");
    browser.shows(".correction", "not closed properly");
    browser.shows(".approval .removed", "-oak,\"30");
    browser.click(".approval .allow", "");
    browser.shows(".outcome", "Completed");
    browser.click(".call summary", "Edit");
    browser.shows(".call .diff", "+oak,30");
    assert_eq!(browser.texts(".call .diff > *")[1..], [" tree,height", "-oak,\"30", "+oak,30", " elm,25"]);

    browser.shows(".deliverable .badge", "Passed");
    browser.shows(".deliverable .corrections", "not closed properly");
    assert_eq!(browser.texts(".deliverable .verdict:has(.good)"), ["file", "csv"]);
    browser.click(".deliverable button", "Preview");
    browser.shows("dialog table", "elm");
    assert_eq!(browser.texts("dialog td"), ["oak", "30", "elm", "25"]);
    browser.click("dialog button", "Download");
    assert_eq!(std::fs::read_to_string(browser.downloaded("trees.csv")).unwrap(), world.read("trees.csv"));
    browser.press(ESCAPE);

    browser.write("#prompt", &format!("One more{ENTER}"));
    browser.click(".approval .deny", "");
    browser.shows(".call", "Denied");
    browser.shows(".draft", "Half a thought");
    browser.write("#prompt", &format!("Afterthought{ENTER}"));
    browser.shows(".queue", "Afterthought");
    browser.click(".queue button", "Take it back");
    browser.hides(".queue");
    browser.shows(".draft", "Half a thought");
    browser.click(".stop", "");
    browser.shows(".outcome", "Aborted");
    browser.hides(".draft, .stop, .activity");
    assert!(!world.exists("other.txt"));
}

fn by_keyboard_alone(browser: &Browser) {
    let (world, provider) = (World::new(), provider([write("a.txt", "typed"), done()]));
    let server = Server::start(&world, &provider, &["--permissions", "ask"]);
    for name in ["wanted", "other"] {
        server.session(json!({"name": name}));
    }
    browser.sign_in(&server, "");
    browser.shows(".session-link", "wanted");
    browser.press(&format!("{CONTROL}k"));
    browser.press(&format!("want{DOWN}"));
    browser.until("document.activeElement.title === 'wanted'");
    browser.press(ENTER);
    browser.shows("h1", "wanted");
    browser.press(&format!("one{SHIFT}{ENTER}"));
    browser.press(&format!("two{ENTER}"));
    browser.shows(".allow:enabled", "");
    assert_eq!(provider.requests()[0].last_user_text(), Some("one\ntwo"));
    assert_eq!(browser.value("document.activeElement.id"), "prompt");
    browser.move_focus(&format!("{SHIFT}{TAB}"), ".allow");
    browser.press(ENTER);
    browser.shows(".outcome", "Completed");
    assert_eq!(world.read("a.txt"), "typed");

    browser.move_focus(TAB, "[role=tab]");
    browser.press(RIGHT);
    browser.shows(".picked", "Request 2 of 2");
    browser.move_focus(TAB, "[role=slider]");
    browser.press(&format!("{HOME}{ENTER}"));
    browser.shows("dialog .entries", "one");
    assert_eq!(browser.texts("dialog .entries .tag"), ["Person"]);
    browser.press(ESCAPE);
    browser.hides("dialog");
    assert_eq!(browser.value("document.activeElement.role"), "slider");
    browser.press("/");
    assert_eq!(
        browser.value("[document.activeElement.id, document.activeElement.value]"),
        json!(["prompt", ""])
    );
}

fn on_a_narrow_dark_screen(browser: &Browser) {
    let wide = "w".repeat(300);
    let publish = Reply::call("Publish", json!({"objective": "Count the trees"}));
    let answer = Reply::text(format!("{wide}\n\n```\n{wide}\n```\n\n|a|b|\n|-|-|\n|{wide}|c|"));
    let (world, provider) = (World::new(), provider([publish, answer, Reply::text("Awake.")]));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    server.ask(&session, &wide);
    browser.emulate(
        "setDeviceMetricsOverride",
        json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false}),
    );
    browser.emulate(
        "setEmulatedMedia",
        json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}),
    );
    let fits = "[...document.querySelectorAll('html, .home, .scroller, .tab-panel')].every(it => it.scrollWidth <= it.clientWidth)";
    let background = || browser.value("getComputedStyle(document.body).backgroundColor");
    browser.sign_in(&server, "");
    browser.shows(".cards", "Count the trees");
    assert_eq!((browser.value(fits), background()), (json!(true), json!("rgb(20, 23, 26)")));
    browser.hides(".sidebar");
    browser.click(".menu", "");
    browser.click(".sidebar button", "light and dark");
    assert_eq!(background(), "rgb(255, 255, 255)");
    browser.click(".session-link", "www");
    browser.shows(".outcome", "Completed");
    browser.hides(".sidebar, .panels");
    assert_eq!(browser.value(fits), true);

    server.post(&format!("{session}/schedules"), json!({"prompt": "Look again", "after": "1s"})).json(201);
    browser.shows(".internal", "Woken by schedule");
    browser.shows(".reply", "Awake.");
    assert_eq!(browser.texts(".prompt .bubble"), [wide]);
    browser.click(".switch", "");
    browser.click("[role=tab]", "Facts");
    browser.shows(".facts", "Count the trees");
    assert_eq!(browser.value(fits), true);
    browser.click(".facts button", "Delete");
    browser.click("dialog .danger", "");
    browser.shows("h1", "What needs doing?");
    server.get(&session).refused(404, "id");
    browser.emulate("clearDeviceMetricsOverride", json!({}));
}

fn across_a_restart(browser: &Browser) {
    let replies = [
        Reply::text("First."),
        Reply::text("Lost words").then_stall(),
        Reply::text("Second."),
        Reply::text("Third."),
    ];
    let (world, provider) = (World::new(), provider(replies));
    let server = Server::start(&world, &provider, &[]);
    server.ask(&server.session(json!({"name": "s"})), "One");
    browser.sign_in(&server, "#/sessions/s");
    wait_until(|| server.metric("subscribers") > 0.0);
    browser.write("#prompt", &format!("Two{ENTER}"));
    browser.shows(".draft", "Lost words");

    let address = server.address.clone();
    drop(server);
    browser.shows(".banner", "Reconnecting");
    browser.write("#prompt", &format!("Three{ENTER}"));
    browser.shows(".composer .problem", "cannot be reached");
    let again = command(&world, &provider, &[]);
    let args = again
        .get_args()
        .map(|arg| arg.to_str().unwrap())
        .map(|arg| if arg == "127.0.0.1:0" { &address } else { arg });
    let mut same_port = world.command(&args.collect::<Vec<_>>());
    let _server =
        Server::of(same_port.envs(again.get_envs().filter_map(|(name, value)| Some((name, value?)))));
    browser.shows(".reply", "Second.");
    browser.hides(".banner, .draft, .composer .problem");
    browser.click(".send", "");
    browser.shows(".reply", "Third.");
    assert_eq!(browser.texts(".bubble, .markdown"), ["One", "First.", "Two", "Second.", "Three", "Third."]);
}
