use bowline_testkit::{Latch, Reply, Script};
use serde_json::json;

use super::{Server, fields};
use crate::support::*;

#[test]
fn idle_sessions_make_room_and_busy_ones_do_not() {
    let (world, provider) = (World::new(), provider([done(), done(), Reply::stall()]));
    let server = Server::start(&world, &provider, &["--max-sessions", "1"]);
    let [first, second] = [(); 2].map(|()| server.session(json!({})));
    let follower = server.follow(&first);
    server.ask(&first, "Go");
    server.turn(&second, json!({"prompt": "Go"})).refused(429, "too_many_sessions");
    drop(follower);
    wait_until(|| server.metric("subscribers") == 0.0);
    server.ask(&second, "Go");
    server.submit(&first, json!({"prompt": "Go"}));
    server.turn(&second, json!({"prompt": "Go"})).refused(429, "too_many_sessions");
}

#[test]
fn an_idle_session_is_closed_so_that_a_run_can_take_it() {
    let (world, provider) = (World::new(), provider(Script::always(done())));
    let server = Server::start(&world, &provider, &["--idle-timeout", "1s"]);
    server.ask(&server.session(json!({"name": "s"})), "First");
    wait_until(|| server.metric("sessions_open") == 0.0);
    world.run(&provider, "chat", &["Second", "--session", "s"]).exits(0);
}

#[test]
fn sigterm_drains_the_running_turn_and_keeps_the_queued_one() {
    let gate = Latch::new();
    let (world, provider) = (World::new(), provider(Script::always(done().held_by(&gate))));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let mut stream = server.follow(&session);
    let [_, queued] = ["First", "Second"].map(|prompt| server.submit(&session, json!({"prompt": prompt})));
    assert!(provider.wait_for_requests(1));
    server.terminate();
    wait_until(|| server.get("/healthz").status == 503);
    server.turn(&session, json!({"prompt": "Late"})).refused(503, "shutting_down");
    gate.open();
    assert_eq!(fields(&stream.until("turn_finished"), "turn_finished", "outcome"), ["completed"]);
    assert_lacks(&stream.text(200), "data:");
    server.ended().exits(0);

    assert_eq!(provider.request_count(), 1);
    assert_eq!(Server::start(&world, &provider, &[]).finished(&queued)["outcome"], "completed");
}

#[test]
fn a_turn_that_outlasts_the_drain_is_aborted_and_its_caller_told() {
    let (world, provider) = (World::new(), provider([Reply::stall()]));
    let server = Server::start(&world, &provider, &["--drain-timeout", "1s"]);
    let session = server.session(json!({}));
    std::thread::scope(|scope| {
        let caller = scope.spawn(|| server.ask(&session, "Go"));
        assert!(provider.wait_for_requests(1));
        server.terminate();
        assert_eq!(caller.join().unwrap()["outcome"], "aborted");
    });
    server.ended().exits(0);
}

#[test]
fn after_a_kill_the_interrupted_turn_and_the_queue_go_on() {
    let script = [Reply::stall(), done(), write("a.json", "{}"), done(), Reply::text("Second.")];
    let (world, provider) = (World::new(), provider(script));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let first = server.submit(&session, json!({"prompt": "First", "expect": ["a.json"]}));
    let second = server.submit(&session, json!({"prompt": "Second"}));
    assert!(provider.wait_for_requests(1));
    drop(server);

    let server = Server::start(&world, &provider, &[]);
    assert_eq!(server.finished(&second)["answer"], "Second.");
    let first = server.finished(&first);
    assert_eq!((&first["outcome"], &first["corrections"]), (&json!("completed"), &json!(1)));
    assert_eq!(fields(&server.transcript(&session), "turn_started", "prompt"), ["First", "Second"]);
}

#[test]
fn stored_work_that_finds_no_room_at_start_waits_its_turn() {
    let gate = Latch::new();
    let (world, provider) = (World::new(), provider(Script::always(done().held_by(&gate))));
    let server = Server::start(&world, &provider, &[]);
    let turns = [(); 3].map(|()| server.submit(&server.session(json!({})), json!({"prompt": "Go"})));
    drop(server);
    gate.open();
    let server = Server::start(&world, &provider, &["--max-sessions", "1"]);
    assert_eq!(turns.map(|turn| server.finished(&turn)["outcome"].clone()), ["completed"; 3]);
}

#[test]
fn a_session_whose_log_left_memory_goes_on_with_its_whole_history() {
    let (world, provider) = (World::new(), provider([Reply::text("One."), Reply::text("Two.")]));
    let server = Server::start(&world, &provider, &["-v"]);
    let session = server.session(json!({}));
    server.ask(&session, "First");
    std::thread::sleep(std::time::Duration::from_secs(12));
    assert_eq!(server.ask(&session, "Second")["sessionTotal"]["turns"], 2);
    assert!(provider.requests()[1].contains("One."));
    server.terminate();
    server.ended().exits(0).says("took an idle session's log out of memory");
}
