//! The helper's cost, as an editor is asked about it.

use serde_json::json;

use super::link::{Raw, prompt, stdio};
use crate::support::{World, assert_has, last_result};

#[tokio::test]
async fn an_editor_agrees_to_the_cost_once_or_for_the_session() {
    let (world, provider) = (World::new(), crate::serve::consult::inquisitive());
    crate::consult::publish(&world, "owner", json!({"progress": "halfway"}));
    let (link, _child) = stdio(&world, &provider, &[]);
    let mut raw = Raw::initialized(link).await;
    let session = raw.session(&world).await;
    for (choice, told) in [
        (Some("reject"), "permission-required"),
        (Some("allow"), "advice-marker"),
        (Some("always"), "advice-marker"),
        (None, "advice-marker"),
    ] {
        let turn = raw.start("session/prompt", prompt(&session, "Go")).await;
        if let Some(choice) = choice {
            let question = raw.question().await;
            assert_has(&question.to_string(), r"Model: custom/scripted\nTarget: owner\nCaps: ");
            assert_eq!(question["params"]["options"][1]["kind"], "allow_always");
            raw.choose(&question, choice).await;
        }
        assert_eq!(raw.response(turn).await["result"]["stopReason"], "end_turn");
        assert_has(&last_result(&provider), told);
    }
}
