use bowline_testkit::Reply;
use serde_json::json;

use crate::support::*;

#[test]
fn parallel_calls_are_answered_in_order_and_see_earlier_writes() {
    for api in APIS {
        let world = World::new();
        world.write("a.txt", "alpha\r\nbeta\r\n");
        let calls = Reply::call("Read", json!({"file_path": "a.txt"}))
            .and_call("Glob", json!({"pattern": "*.txt"}))
            .and_call(
                "Edit",
                json!({"file_path": "a.txt", "old_string": "alpha\nbeta", "new_string": "gamma\nbeta"}),
            )
            .and_call("Grep", json!({"pattern": "gam+a", "output_mode": "content"}))
            .and_call("Bash", json!({"command": "wc -c < a.txt"}));
        let provider = provider([calls, done()]);
        world.run(&provider, api, &["Work"]).exits(0).says("● Read a.txt");
        let request = &provider.requests()[1];
        for (result, part) in request.results().iter().zip(["alpha", "a.txt", "a.txt", "gamma", "13"]) {
            assert_has(&result.text, part);
        }
        assert_eq!((request.results().len(), world.read("a.txt").as_str()), (5, "gamma\r\nbeta\r\n"));
    }
}

#[test]
fn malformed_arguments_and_unknown_tools_go_back_as_errors() {
    for api in APIS {
        let calls = Reply::raw_call("Bash", "{\"command\": \"touch ran\"")
            .and_raw_call("Bash", "[1]")
            .and_call("Teleport", json!({}))
            .and_call("Write", json!({"content": "x"}));
        let (world, provider) = (World::new(), provider([calls, done()]));
        world.run(&provider, api, &["Work"]).exits(0);
        let request = &provider.requests()[1];
        let expected = ["not valid JSON", "must be a JSON object", "no tool \"Teleport\"", "file_path"];
        assert_eq!(request.results().len(), expected.len());
        request.results().iter().zip(expected).for_each(|(result, part)| assert_has(&result.text, part));
        assert!(!world.exists("ran"));
    }
}

#[test]
fn a_call_from_a_cut_stream_or_at_the_output_limit_never_runs() {
    for api in APIS {
        let half = || bash("touch ran");
        let script =
            [half().cut_in_arguments(), half().cut_before_end().cleanly(), half().at_output_limit(), done()];
        let (world, provider) = (World::new(), provider(script));
        world.configure("[retry]\nbackoff_ms = 1");
        world.run(&provider, api, &["Work"]).exits(0).says("trying again");
        assert_has(&last_result(&provider), "Not run");
        assert!(!world.exists("ran"));
    }
}

#[test]
fn images_from_read_reach_the_model_up_to_a_limit() {
    const PIXEL: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\0\0\0\nIDATx\x9cc\0\x01\0\0\x05\0\x01\r\n-\xb4\0\0\0\0IEND\xaeB`\x82";
    for api in APIS {
        let read = || Reply::call("Read", json!({"file_path": "p.png"}));
        let many = (1..16).fold(read(), |reply, _| reply.and_call("Read", json!({"file_path": "p.png"})));
        let (world, provider) = (World::new(), provider([read(), many, done()]));
        world.write("p.png", PIXEL);
        world.run(&provider, api, &["Look"]).exits(0);
        assert_eq!(provider.requests()[1].images()[0].media_type, "image/png");
        assert_eq!(provider.requests()[2].images().len(), 17 - 8);
    }
}

#[test]
fn text_from_the_model_cannot_steer_the_terminal() {
    let provider = provider([bash("printf '\\033[2J'; false").and_text("\u{1b}]0;title\u{7}"), done()]);
    let world = World::new();
    assert_lacks(&world.run(&provider, "chat", &["Work", "--session", "s"]).exits(0).stderr, "\u{1b}");
    assert_lacks(&world.bowline(&["sessions", "show", "s", "--full"]).exits(0).stdout, "\u{1b}");
}
