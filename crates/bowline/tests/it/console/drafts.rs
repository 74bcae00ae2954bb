//! What happens to a message that has not been sent.

use bowline_testkit::Script;
use serde_json::json;

use super::browser::*;
use crate::serve::{Server, TOKEN};
use crate::support::*;

#[test]
fn a_draft_is_kept_whole_sent_once_and_shown_to_nobody_else() {
    let Some(browser) = Browser::start() else { return };
    all_scenes(&browser);
    a_lost_answer(&browser);
    browser.assert_no_faults();
}

pub fn all_scenes(browser: &Browser) {
    across_pages_and_a_refusal(browser);
    across_sign_ins(browser);
}

fn across_pages_and_a_refusal(browser: &Browser) {
    let (world, provider) = (World::new(), provider([write("out.txt", "Here"), done()]));
    world.write("../a/notes.txt", "First").write("../b/notes.txt", "Second");
    let server = Server::start(&world, &provider, &[]);
    server.session(json!({"name": "other"}));
    browser.sign_in(&server, "");
    for folder in ["a", "b"] {
        browser.write("input[type=file]", world.root().join(folder).join("notes.txt").to_str().unwrap());
    }
    browser.write("[name=expect]", "../out.txt");
    browser.write("#prompt", "Merge them");
    browser.click(".session-link", "other");
    browser.shows("h1", "other");
    browser.click(".sidebar a", "New session");
    browser.shows(".attachments", "notes (2).txt");
    browser.write("[name=name]", "mine");
    browser.click(".send", "");
    browser.shows(".composer .problem", "`..`");
    assert_eq!(server.get("/v1/sessions").json(200)["total"], 1);

    browser.write("[name=expect]", &format!("{HOME}{}{ENTER}", DELETE.repeat(3)));
    browser.shows(".deliverable", "out.txt");
    browser.shows("h1", "mine");
    assert_eq!([world.read("notes.txt"), world.read("notes (2).txt")], ["First", "Second"]);
}

fn across_sign_ins(browser: &Browser) {
    let (world, provider) = (World::new(), provider([]));
    let server = Server::start(&world, &provider, &[]);
    let token = world.bowline(&["tokens", "create", "ann", "--root", "ann"]).exits(0).stdout;
    browser.sign_in(&server, "");
    browser.write("#prompt", "For my eyes only");
    browser.click(".sidebar button", "Sign out");
    browser.write("#token", &format!("{}{ENTER}", token.trim()));
    browser.shows("h1", "What needs doing?");
    assert_eq!(browser.value("document.querySelector('#prompt').value"), "");
    world.bowline(&["tokens", "revoke", "ann"]).exits(0);
    browser.shows(".sign-in .problem", "revoked");
    browser.assert_accessible();

    browser.write("#token", &format!("{TOKEN}{ENTER}"));
    browser.shows(".session-list", "No sessions yet");
    drop(server);
    browser.shows(".session-list", "cannot be reached");
}

fn a_lost_answer(browser: &Browser) {
    let (world, provider) = (World::new(), provider(Script::always(done())));
    let server = Server::start(&world, &provider, &[]);
    browser.sign_in(&server, "");
    browser.value("(real => window.fetch = (...args) => real(...args).then(it => args[0].endsWith('/turns') ? Promise.reject() : it))(fetch.bind(window)) && 0");
    browser.write("#prompt", &format!("Only once{ENTER}"));
    browser.shows(".composer .problem", "cannot be reached");
    browser.hides(".composer .problem");
    browser.reload();
    browser.click(".send", "");
    browser.shows(".outcome", "Completed");
    assert_eq!((provider.request_count(), &server.get("/v1/sessions").json(200)["total"]), (1, &json!(1)));
}
