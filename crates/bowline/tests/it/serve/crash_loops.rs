//! A turn that kills whichever server runs it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use bowline_testkit::{Received, Reply};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{Server, command, fields, log};
use crate::support::*;

#[test]
fn it_fails_by_name_and_the_turns_that_died_beside_it_complete() {
    // The id of the server that the poisonous turn kills, or 0 while its prompts are only being queued.
    let victim = Arc::new(AtomicI32::new(0));
    let seen = victim.clone();
    let model = move |request: &Received| match seen.load(Ordering::SeqCst) {
        0 => Reply::stall(),
        server if request.contains("Poison") && !request.contains("Afterwards") => {
            // Give the other turns time to start, and none to end.
            std::thread::sleep(Duration::from_millis(200));
            kill(Pid::from_raw(server), Signal::SIGKILL).unwrap();
            Reply::stall()
        }
        _ => done().delayed(Duration::from_secs(1)),
    };
    let (world, provider) = (World::new(), provider(model));
    let first = Server::start(&world, &provider, &[]);
    let poisoned = first.session(json!({"name": "poisoned"}));
    let poison = first.submit(&poisoned, json!({"prompt": "Poison", "expect": ["never.json"]}));
    let mut innocent = vec![first.submit(&poisoned, json!({"prompt": "Afterwards"}))];
    innocent.extend([(); 2].map(|()| first.submit(&first.session(json!({})), json!({"prompt": "Go"}))));
    assert!(provider.wait_for_requests(3));
    drop(first);

    for _ in 0..3 {
        let mut server = command(&world, &provider, &[]).spawn().unwrap();
        victim.store(server.id().cast_signed(), Ordering::SeqCst);
        wait_until(|| server.try_wait().unwrap().is_some());
    }
    let server = Server::start(&world, &provider, &["--log-format", "json"]);
    let failed = server.finished(&poison);
    assert_eq!(failed["outcome"], "failed");
    assert_has(failed["reason"].as_str().unwrap(), "crash loop: the turn was resumed 3 times");
    for turn in innocent {
        assert_eq!(server.finished(&turn)["outcome"], "completed");
    }
    assert_eq!(fields(&server.transcript(&poisoned), "turn_finished", "outcome"), ["failed", "completed"]);
    assert_eq!(server.metric("crash_loops_total"), 1.0);
    let lines = log::stop_and_read(server);
    assert_eq!(log::line(&lines, "failing a turn that keeps killing")["turn"], failed["id"]);
}

#[test]
fn a_turn_that_makes_progress_outlasts_many_crashes() {
    let steps = (0..5).flat_map(|step| [write(&format!("{step}.txt"), "x"), Reply::stall()]);
    let (world, provider) = (World::new(), provider(steps.chain([done()]).collect::<Vec<_>>()));
    let mut server = Server::start(&world, &provider, &[]);
    let turn = server.submit(&server.session(json!({})), json!({"prompt": "Go"}));
    for crash in 1..=5 {
        assert!(provider.wait_for_requests(2 * crash));
        drop(server);
        server = Server::start(&world, &provider, &[]);
    }
    assert_eq!(server.finished(&turn)["outcome"], "completed");
}

#[cfg(target_os = "linux")]
#[test]
fn a_session_whose_log_does_not_fit_in_memory_is_left_closed() {
    let (world, provider) = (World::new(), provider([Reply::stall(), done()]));
    let first = Server::start(&world, &provider, &[]);
    let session = first.session(json!({}));
    first.submit(&session, json!({"prompt": "Go"}));
    assert!(provider.wait_for_requests(1));
    drop(first);
    let grow = r#"
        WITH RECURSIVE numbers (n) AS (SELECT max(seq) + 1 FROM entries UNION SELECT n + 1 FROM numbers LIMIT 150)
        INSERT INTO entries SELECT 1, n, 0, printf('{"type":"notice","text":"%.1000000c"}', 'x') FROM numbers"#;
    rusqlite::Connection::open(world.state().join("sessions.db")).unwrap().execute_batch(grow).unwrap();

    let capped = || {
        let server = command(&world, &provider, &[]);
        let mut capped = super::wrapped("prlimit", &["--core=0", "--data=120000000"], &server);
        capped.current_dir(world.workspace()).env("TOKIO_WORKER_THREADS", "2");
        capped
    };
    for _ in 0..3 {
        assert_eq!(Ran::of(&mut capped()).code, None);
    }
    let server = Server::of(&mut capped());
    assert_eq!(server.metric("crash_loops_total"), 1.0);
    assert_eq!(server.ask(&server.session(json!({})), "Another")["outcome"], "completed");
    server.send("DELETE", &session, "").text(204);
    server.terminate();
    server.ended().exits(0).says("crash loop: each process that opened it has died");
}

#[test]
fn a_call_that_is_made_again_with_the_same_result_is_no_progress() {
    let steps = (0..4).flat_map(|_| [read("a.txt"), Reply::stall()]);
    let (world, provider) = (World::new(), provider(steps.collect::<Vec<_>>()));
    world.write("a.txt", "x");
    let mut server = Server::start(&world, &provider, &[]);
    let turn = server.submit(&server.session(json!({})), json!({"prompt": "Go"}));
    for crash in 1..=4 {
        assert!(provider.wait_for_requests(2 * crash));
        drop(server);
        server = Server::start(&world, &provider, &[]);
    }
    assert_has(server.finished(&turn)["reason"].as_str().unwrap(), "crash loop");
}
