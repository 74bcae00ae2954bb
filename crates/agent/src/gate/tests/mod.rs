//! The gate on a paused clock.

mod fixture;

use std::time::Duration;

use fixture::Fixture;

use super::DispatchStatus::{Aborted, Completed, Deduped, Deferred, Failed, TimedOut};
use super::Phase::{Queued, Running, Settling};
use super::queue::MAX_INTERNAL_IN_A_ROW;
use super::*;
use bowline_core::MAX_QUEUED;

fn job(text: &str) -> InternalPrompt {
    InternalPrompt::new("job", text)
}

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

async fn pause(count: u64) {
    tokio::time::sleep(ms(count)).await;
}

async fn result(submission: &Submission) -> (DispatchStatus, Phase) {
    let dispatch = submission.settled().await;
    (dispatch.status, dispatch.phase)
}

#[tokio::test(start_paused = true)]
async fn internal_prompts_go_in_order_after_the_delay_and_behind_every_person() {
    let fixture = Fixture::open().await;
    fixture.wake(job("a 100")).await;
    let last = fixture.wake(job("b 100")).await;
    pause(200).await;
    fixture.person("one 100").await;
    pause(400).await;
    fixture.person("two 100").await;
    fixture.person("three 100").await;
    assert_eq!(result(&last).await, (Completed, Running));
    assert_eq!(fixture.starts(), ["one 100@200", "a 100@550", "two 100@650", "three 100@750", "b 100@1100"]);
    assert_eq!(fixture.now_ms(), 1200, "a submission resolves when its turn has ended");
}

#[tokio::test(start_paused = true)]
async fn like_prompts_become_one_with_the_newest_text_and_are_not_repeated_for_a_while() {
    let fixture = Fixture::open().await;
    let first = fixture.wake(job("Build  DONE")).await;
    let other = fixture.wake(InternalPrompt::new("hook", "build done")).await;
    let second = fixture.wake(job("build done")).await;
    fixture.wake(job("old").key("k")).await;
    result(&fixture.wake(job("new").key("k")).await).await;
    assert_eq!((first.id(), result(&first).await), (second.id(), result(&second).await));
    assert_ne!(first.id(), other.id());
    assert_eq!(fixture.starts(), ["build done@250", "build done@500", "new@750"]);

    pause(29_999).await;
    assert_eq!(result(&fixture.wake(job("again").key("k")).await).await, (Deduped, Queued));
    pause(1).await;
    assert_eq!(result(&fixture.wake(job("again").key("k")).await).await, (Completed, Running));
    fixture.wake(job("slow 500")).await;
    pause(400).await;
    assert_eq!(
        result(&fixture.wake(job("slow 500")).await).await.0,
        Deduped,
        "it came while its duplicate ran"
    );
    for _ in 0..2 {
        assert_eq!(
            result(&fixture.wake(job("fail")).await).await,
            (Failed, Running),
            "only success is remembered"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_abort_takes_effect_at_once_in_every_phase() {
    let fixture = Fixture::open().await;
    let settling = fixture.wake(job("a")).await;
    settling.abort().await;
    let running = fixture.wake(job("b 9000")).await;
    pause(300).await;
    let queued = fixture.wake(job("c")).await;
    let person = fixture.person("one 9000").await;
    for (submission, phase) in [(settling, Settling), (queued, Queued), (person, Queued), (running, Running)]
    {
        submission.abort().await;
        assert_eq!((result(&submission).await, fixture.now_ms()), ((Aborted, phase), 300));
    }
    pause(1000).await;
    assert_eq!(fixture.starts(), ["b 9000@250", "one 9000@300"], "a person's prompt gets its outcome logged");
    assert_eq!(
        (fixture.gate.activity().await, fixture.store.queue.lock().unwrap().len()),
        (Activity::default(), 0)
    );
}

#[tokio::test(start_paused = true)]
async fn waiting_and_running_time_out_in_every_phase() {
    let fixture = Fixture::open().await;
    assert_eq!(result(&fixture.wake(job("a").wait_timeout(ms(100))).await).await, (TimedOut, Settling));
    fixture.person("one 1000").await;
    assert_eq!(result(&fixture.wake(job("b").wait_timeout(ms(500))).await).await, (TimedOut, Queued));
    assert_eq!(fixture.now_ms(), 600);
    assert_eq!(result(&fixture.wake(job("c 5000").wait_timeout(ms(1000))).await).await, (Completed, Running));
    assert_eq!(result(&fixture.wake(job("d 5000").turn_timeout(ms(100))).await).await, (TimedOut, Running));
}

#[tokio::test(start_paused = true)]
async fn closing_settles_every_waiter_and_the_next_writer_takes_them_up() {
    let fixture = Fixture::open().await;
    let work = fixture.gate.waker().start_background_work("a long build");
    tokio::spawn(async move { work.stop().cancelled().await });
    let running = fixture.person("one 9000").await;
    pause(1).await;
    let internal = fixture.wake(job("a")).await;
    let person = fixture.person("two").await;
    fixture.gate.close(ms(500)).await;
    assert_eq!(fixture.now_ms(), 501);
    let results = [result(&running).await, result(&internal).await, result(&person).await];
    assert_eq!(results, [(Aborted, Running), (Deferred, Queued), (Deferred, Queued)]);
    assert!(matches!(fixture.try_person("late").await, Err(SubmitError::Closed)));
    assert_eq!(*fixture.notices.lock().unwrap(), ["stopped background work: a long build"]);

    let next = Fixture::reopen(fixture.store.clone(), PastTurns::default()).await;
    pause(1000).await;
    assert_eq!(next.starts(), ["two@0", "a@250"]);
    let settling = next.wake(job("b")).await;
    next.gate.close(ms(500)).await;
    assert_eq!(result(&settling).await, (Deferred, Settling));
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_the_begun_turn_resumes_first_and_a_finished_one_does_not_run_again() {
    let fixture = Fixture::open().await;
    let ids = [
        fixture.person("finished 9000").await,
        fixture.person("waiting").await,
        fixture.wake(job("begun")).await,
    ]
    .map(|submission| submission.id().to_owned());
    let store = fixture::MemoryStore {
        queue: fixture.store.queue.lock().unwrap().clone().into(),
        ..Default::default()
    };
    let past = PastTurns {
        started: [ids[0].clone(), ids[2].clone()].into(),
        unfinished: Some(ids[2].clone()),
        internal_in_a_row: 0,
    };
    let next = Fixture::reopen(Arc::new(store), past).await;
    pause(1000).await;
    assert_eq!(next.starts(), ["resumed@0", "waiting@0"]);
    assert_eq!(next.store.queue.lock().unwrap().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_chain_of_internal_turns_stops_until_a_person_speaks() {
    let fixture = Fixture::open().await;
    for link in 0..MAX_INTERNAL_IN_A_ROW {
        assert_eq!(result(&fixture.wake(job(&format!("{link}x"))).await).await.0, Completed);
    }
    assert_eq!(result(&fixture.wake(job("held")).await).await, (Deferred, Queued));
    pause(5000).await;
    assert_eq!(
        (fixture.starts().len(), fixture.notices.lock().unwrap().len()),
        (MAX_INTERNAL_IN_A_ROW as usize, 1)
    );
    fixture.wake(job("ordered").standing_order()).await;
    pause(1000).await;
    let last: Vec<_> = fixture.ran.lock().unwrap()[MAX_INTERNAL_IN_A_ROW as usize..]
        .iter()
        .map(|ran| ran.prompt.clone())
        .collect();
    assert_eq!(last, ["ordered", "held"]);
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_of_wake_ups_keeps_no_person_out() {
    let fixture = Fixture::open().await;
    fixture.person("busy 9000").await;
    pause(1).await;
    for number in 0..MAX_QUEUED {
        fixture.wake(job(&format!("{number}x"))).await;
    }
    assert!(matches!(fixture.gate.wake(job("more")).await, Err(SubmitError::QueueFull)));
    for _ in 0..MAX_QUEUED {
        fixture.person("fits").await;
    }
    assert!(matches!(fixture.try_person("more").await, Err(SubmitError::QueueFull)));
    let last = fixture.gate.activity().await.queued.pop();
    fixture.gate.abort(last.as_deref()).await.unwrap();
    fixture.person("in its place").await;
}

#[tokio::test(start_paused = true)]
async fn under_random_submissions_no_turns_overlap_and_every_waiter_is_settled() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let fixture = Fixture::open().await;
        let mut all = Vec::new();
        for number in 0..60 {
            let length = random.u64(0..400);
            match random.u8(0..10) {
                0..3 => all.push(fixture.person(&format!("user {number:02} {length}")).await),
                3..6 => all
                    .push(fixture.wake(job(&format!("job {length}")).key(random.u8(0..6).to_string())).await),
                6 => all.push(
                    fixture
                        .wake(job(&format!("{number} {length}")).wait_timeout(ms(random.u64(0..900))))
                        .await,
                ),
                7 => all.push(fixture.wake(job(&format!("{number} {length}")).turn_timeout(ms(200))).await),
                _ if all.is_empty() => {}
                _ => all[random.usize(..all.len())].abort().await,
            }
            pause(random.u64(0..300)).await;
        }
        fixture.gate.close(ms(random.u64(0..300))).await;

        let ran = fixture.ran.lock().unwrap().clone();
        assert!(
            ran.len() > 10 && ran.windows(2).all(|pair| pair[0].until_ms <= pair[1].from_ms),
            "seed {seed}: {ran:?}"
        );
        assert!(
            ran.iter().filter(|ran| ran.prompt.starts_with("user")).is_sorted_by(|a, b| a.prompt < b.prompt)
        );
        for submission in all {
            let status =
                futures_util::FutureExt::now_or_never(submission.settled()).map(|dispatch| dispatch.status);
            let is_stored =
                fixture.store.queue.lock().unwrap().iter().any(|document| document.key == submission.id());
            assert!(status.is_some(), "seed {seed}");
            assert!(
                status == Some(Aborted) || is_stored == (status == Some(Deferred)),
                "seed {seed}: {status:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_wake_up_that_got_no_turn_of_its_own_keeps_its_id_after_a_restart() {
    let fixture = Fixture::open().await;
    let first = fixture.wake(job("old").key("k")).await;
    fixture.wake(job("new").key("k").id("merged")).await;
    result(&first).await;
    assert_eq!(result(&fixture.wake(job("late").key("k").id("deduped")).await).await.0, Deduped);
    fixture.wake(job("unwanted").id("withdrawn")).await.abort().await;
    fixture.gate.close(ms(0)).await;

    let next = Fixture::reopen(fixture.store.clone(), PastTurns::default()).await;
    for id in ["merged", "deduped", "withdrawn"] {
        assert!(matches!(next.gate.wake(job("again").id(id)).await, Err(SubmitError::Duplicate(_))), "{id}");
    }
}

#[tokio::test(start_paused = true)]
async fn newer_text_that_arrives_during_a_delivery_is_delivered_too() {
    let fixture = Fixture::open().await;
    fixture.person("busy 9000").await;
    fixture.wake(job("old").key("k")).await;
    let taken = fixture.gate.take_wake_ups().await;
    fixture.wake(job("new").key("k")).await;
    fixture.gate.mark_delivered(&taken[0].id).await;
    let left = fixture.gate.take_wake_ups().await;
    assert_eq!([taken[0].prompt.text(), left[0].prompt.text()], [Some("old"), Some("new")]);
}
