//! The total cost, and faults of the provider.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bowline_testkit::Latch;

use super::*;

#[test]
fn the_total_cost_holds_across_parallel_items_and_restarts() {
    let (world, provider) = (world_of(20), provider(copy));
    for _ in 0..3 {
        batch(&world, &provider, &["--jobs", "8", "--total-cost", "0.12"])
            .exits(5)
            .says("raise --total-cost");
        assert!((6..=12).contains(&provider.request_count()), "{}", provider.request_count());
    }
    assert_eq!(counts(&batch(&world, &provider, &["--total-cost", "1"]).exits(0))[0], 20);

    world.configure("");
    batch(&world, &provider, &["--total-cost", "1", "--redo"]).exits(2).says("price");
}

#[test]
fn a_bad_key_stops_the_batch_after_one_request_and_fails_no_item() {
    let (world, refusing) = (world_of(9), provider(|_: &Received| Reply::status(401)));
    assert_eq!(counts(&batch(&world, &refusing, &[]).exits(3).says("Stopped early")), [0, 0, 0, 9]);
    assert_eq!(refusing.request_count(), 1);
}

#[test]
fn an_outage_that_outlasts_the_retries_fails_no_item() {
    let world = world_of(4);
    world.configure("[retry]\nattempts = 1\nbusy_wait_ms = 0\n");
    let count = AtomicUsize::new(0);
    let provider = provider(move |request: &Received| {
        if (3..8).contains(&count.fetch_add(1, Ordering::Relaxed)) {
            Reply::status(503)
        } else {
            copy(request)
        }
    });
    assert_eq!(counts(&batch(&world, &provider, &["--jobs", "2"]).exits(0)), [4, 0, 0, 0]);
}

#[test]
fn one_items_rate_limit_holds_the_others_back() {
    let world = world_of(2);
    let limited_at = Mutex::new(None);
    let waits = std::sync::Arc::new(Mutex::new(Vec::new()));
    let seen = waits.clone();
    let provider = provider(move |request: &Received| {
        let mut limited_at = limited_at.lock().unwrap();
        match (named(request)[0] == "in/0.txt", request.calls().len(), *limited_at) {
            (true, 1, None) => {
                *limited_at = Some(Instant::now());
                Reply::status(429).with_header("retry-after", "3")
            }
            (false, 0, _) => copy(request).and_call("Bash", json!({"command": "sleep 2"})),
            (false, _, Some(at)) => {
                seen.lock().unwrap().push(at.elapsed());
                done()
            }
            _ => copy(request),
        }
    });
    batch(&world, &provider, &["--jobs", "2"]).exits(0);
    assert!(waits.lock().unwrap()[0] >= Duration::from_secs(3));
}

#[test]
fn an_output_that_a_person_writes_meanwhile_is_left_alone_and_a_second_process_is_refused() {
    let world = world_of(1);
    let latch = Latch::new();
    let held = latch.clone();
    let provider = provider(move |request: &Received| copy(request).held_by(&held));
    let running = command(&world, &provider, TASK).spawn().unwrap();
    assert!(provider.wait_for_requests(1));
    batch(&world, &provider, &[]).exits(2).says("running already");
    world.write("out/0.json", "[\"mine\"]");
    latch.open();
    Ran::after(running).exits(3).says("someone else has written out/0.json");
    assert_eq!(world.read("out/0.json"), "[\"mine\"]");
}

#[test]
fn waiting_for_the_provider_does_not_count_against_an_items_time() {
    let world = world_of(1);
    let count = AtomicUsize::new(0);
    let provider = provider(move |request: &Received| match count.fetch_add(1, Ordering::Relaxed) {
        1 => Reply::status(429).with_header("retry-after", "11"),
        _ => copy(request),
    });
    batch(&world, &provider, &["--timeout", "10s"]).exits(0);
}
