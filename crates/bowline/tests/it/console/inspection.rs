use bowline_testkit::Reply;
use serde_json::json;

use super::browser::*;
use super::store_long_session;
use crate::projection::{grep, output, records};
use crate::serve::Server;
use crate::support::*;

const SHOWS_END: &str =
    "document.querySelector('.outcome:last-child').getBoundingClientRect().bottom < innerHeight";

#[test]
fn a_person_looks_into_past_sessions() {
    let Some(browser) = Browser::start() else { return };
    what_the_model_saw(&browser);
    two_thousand_steps(&browser);
    browser.assert_no_faults();
}

fn what_the_model_saw(browser: &Browser) {
    let world = World::new();
    let fields = json!({
        "hookEventName": "PreModelRequest",
        "dynamicContext": [{"id": "hint", "content": "Mind the gap"}],
        "modelRequestPatch": {"maxOutputTokens": 1234},
    });
    let hook = json!({"type": "command", "command": "printf", "args": ["%s", json!({"hookSpecificOutput": fields}).to_string()]});
    world.write(
        "../state/plugins/guide/hooks/hooks.json",
        json!({"hooks": {"PreModelRequest": [{"hooks": [hook]}]}}).to_string(),
    );
    world.configure("[models.\"custom/scripted\"]\ninput_price = 3\noutput_price = 15");
    let steps = (0..14).map(|step| output(step, if step == 0 { 1500 } else { 300 }));
    let provider = provider(steps.chain([grep("step 0 line 00777"), done()]).collect::<Vec<_>>());
    let report = world.run(&provider, "chat", &["Work", "-s", "s", "--json"]).exits(0).report();
    let replies = records(&world.log("s"), "reply");
    let folds = replies.iter().filter(|reply| reply["request"]["folded"] == true).count();
    assert!(folds > 0);

    let server = Server::start(&world, &provider, &[]);
    let listed = server.get("/v1/sessions/s/requests").json(200);
    let cost: f64 =
        listed["requests"].as_array().unwrap().iter().map(|it| it["costUsd"].as_f64().unwrap()).sum();
    assert!((cost - report["costUsd"].as_f64().unwrap()).abs() < 1e-9);
    browser.sign_in(&server, "#/sessions/s");
    browser.click("[role=tab]", "Context");
    browser.shows(".picked", "Request 15 of 15");
    browser.shows(".tile", &format!("${cost:.2}"));
    assert_eq!(browser.texts(".chart h2"), ["Context size", "Cost per request"]);
    let strokes = |kind: &str, letters: &str| {
        browser.value(&format!(
            "document.querySelector('.chart path.{kind}').getAttribute('d').match(/[{letters}]/g).length"
        ))
    };
    assert_eq!([strokes("plain", "ML"), strokes("projected", "ML"), strokes("fold", "M")], [15, 15, folds]);

    browser.click(".picked button", "What the model saw");
    browser.click("dialog summary", "Receipt");
    browser.shows("dialog .output", "lines omitted]");
    browser.shows("dialog .output", "step 0 line 00001");
    assert_lacks(&browser.texts("dialog")[0], "step 0 line 01500");
    browser.click("dialog .link", "Show all");
    browser.shows("dialog .output", "step 0 line 01500");
    for (tab, texts) in [
        ("Receipts", ["Folded", "ref="]),
        ("Dynamic context", ["guide", "Mind the gap"]),
        ("Hook patches", ["maxOutputTokens", "1234"]),
        ("Hidden rounds", ["bowline_recall {", ":777:step 0 line 00777"]),
    ] {
        browser.click("dialog [role=tab]", tab);
        texts.iter().for_each(|text| browser.shows("dialog .tab-panel", text));
    }
    for unseen in ["Mind the gap", "bowline_recall"] {
        assert_lacks(&browser.texts(".blocks")[0], unseen);
    }
}

fn two_thousand_steps(browser: &Browser) {
    let (world, provider) = (World::new(), provider([Reply::text("Still here.")]));
    store_long_session(&world, 2000);
    let server = Server::start(&world, &provider, &[]);
    browser.sign_in(&server, "#/sessions/long");
    browser.shows(".outcome", "Completed");
    assert!(browser.texts(".reply").len() < 200);
    browser.until(SHOWS_END);
    browser.click("[role=tab]", "Context");
    browser.shows(".picked", "Request 2,001 of 2,001");
    browser.click(".picked button", "What the model saw");
    browser.shows("dialog .entries", "Step 2000.");
    assert_eq!(browser.texts("dialog .entries .entry").len(), 100);
    browser.press(ESCAPE);

    let blocks = "document.querySelector('.blocks').childElementCount";
    for _ in 0..4 {
        let before = browser.value(blocks);
        browser.click(".earlier", "");
        browser.until(&format!("{blocks} > {before}"));
    }
    let calls = browser.value("document.querySelectorAll('.call .mark.good').length").as_u64().unwrap();
    assert!(calls > 400);
    let said = (2001 - calls..=2000).map(|number| format!("Step {number}.")).chain(["Done.".to_owned()]);
    assert_eq!(browser.texts(".markdown"), said.collect::<Vec<_>>());
    browser.click(".jump", "");
    browser.write("#prompt", &format!("And now?{ENTER}"));
    browser.until(&format!("{blocks} === 400 && document.querySelectorAll('.outcome').length === 2"));
    browser.until(SHOWS_END);
    assert_eq!(browser.texts(".earlier, .jump"), ["Show earlier messages"]);
}
