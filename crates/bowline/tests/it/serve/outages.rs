//! A SQLite store that is full, locked or read-only.

use bowline_testkit::{Latch, Script};
use serde_json::json;

use super::small_disk::SmallDisk;
use super::{Server, command, fields};
use crate::support::*;

const PROMPTS: [&str; 3] = ["First", "Second", "Third"];

/// Queues three turns, and has the first one's reply arrive while `fault`'s result lasts.
fn assert_turns_outlast<Fault>(
    server: Server,
    reply: &Latch,
    cause: &str,
    fault: impl FnOnce() -> Fault,
    mend: impl FnOnce(Fault),
) {
    let session = server.session(json!({}));
    let mut stream = server.follow(&session);
    let turns = PROMPTS.map(|prompt| server.submit(&session, json!({"prompt": prompt})));
    let mut heard = stream.until("request_started");
    let fault = fault();
    reply.open();
    heard.extend(stream.until("waiting"));
    server.get("/healthz").refused(503, "store_unavailable");
    assert_eq!(server.get(&session).json(200)["state"], "running");
    let states = turns.each_ref().map(|turn| server.get(turn).json(200)["state"].clone());
    assert_eq!(states, ["running", "queued", "queued"]);
    assert!(server.metric(&format!("store_write_failures_total{{cause=\"{cause}\"}}")) > 0.0);

    mend(fault);
    heard.extend(PROMPTS.iter().flat_map(|_| stream.until("turn_finished")));
    assert_eq!(fields(&heard, "turn_started", "prompt"), PROMPTS);
    assert_eq!(fields(&heard, "turn_finished", "outcome"), ["completed"; 3]);
    wait_until(|| server.get("/healthz").status == 200);
    server.terminate();
    server.ended().exits(0).says("a turn waits for the store").says("the store took the turn's write");
}

fn hold_lock(world: &World) -> rusqlite::Connection {
    let other = rusqlite::Connection::open(world.state().join("sessions.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    other
}

#[test]
fn turns_wait_for_a_full_disk_and_go_on_in_order() {
    let reply = Latch::new();
    let (world, provider) = (World::new(), provider(Script::always(done().held_by(&reply))));
    let Some(disk) = SmallDisk::mount(&world.state(), "8m") else { return };
    let server = Server::of(&mut disk.enter(&command(&world, &provider, &[])));
    assert_turns_outlast(server, &reply, "full", || disk.fill(), |()| disk.make_room());
}

#[test]
fn turns_wait_for_a_held_lock_and_go_on_in_order() {
    let reply = Latch::new();
    let (world, provider) = (World::new(), provider(Script::always(done().held_by(&reply))));
    let server = Server::start(&world, &provider, &[]);
    assert_turns_outlast(server, &reply, "locked", || hold_lock(&world), drop);
}

#[test]
fn a_server_that_stops_on_a_full_disk_reports_no_outcome_and_the_next_one_goes_on() {
    let reply = Latch::new();
    let (world, provider) = (World::new(), provider(Script::always(done().held_by(&reply))));
    let Some(disk) = SmallDisk::mount(&world.state(), "8m") else { return };
    let start = || Server::of(&mut disk.enter(&command(&world, &provider, &["--drain-timeout", "0.1"])));
    let server = start();
    let session = server.session(json!({}));
    let mut stream = server.follow(&session);
    let turns = PROMPTS.map(|prompt| server.submit(&session, json!({"prompt": prompt})));
    stream.until("request_started");
    disk.fill();
    reply.open();
    stream.until("waiting");
    server.terminate();
    assert_lacks(&stream.text(200), "turn_finished");
    server.ended().exits(0);

    disk.make_room();
    let server = start();
    assert_eq!(turns.map(|turn| server.finished(&turn)["outcome"].clone()), ["completed"; 3]);
    assert_eq!(fields(&server.transcript(&session), "turn_started", "prompt"), PROMPTS);
}

#[test]
fn a_full_disk_can_be_listed_backed_up_and_freed() {
    let (world, provider) = (World::new(), provider(Script::always(done())));
    let Some(disk) = SmallDisk::mount(&world.state(), "8m") else { return };
    let bowline = |args: &[&str]| Ran::of(&mut disk.enter(&world.command(args))).exits(0);
    let run =
        |name| Ran::of(&mut disk.enter(&world.run_command(&provider, "chat", &["Go", "--session", name])));
    for name in ["large", "old", "kept"] {
        run(name).exits(0);
    }
    // A log of many short entries, whose deletion rewrites more pages than the reserve has room for.
    let grow = r#"
        WITH RECURSIVE numbers (n) AS (SELECT max(seq) + 1 FROM entries UNION SELECT n + 1 FROM numbers LIMIT 3000)
        INSERT INTO entries SELECT 1, n, 0, printf('{"type":"notice","text":"%.1000c"}', 'x') FROM numbers;
        UPDATE sessions SET updated_at = 0 WHERE name = 'old';"#;
    let copy = world.root().join("copy.db");
    std::fs::copy(disk.path("sessions.db"), &copy).unwrap();
    rusqlite::Connection::open(&copy).unwrap().execute_batch(grow).unwrap();
    std::fs::copy(&copy, disk.path("sessions.db")).unwrap();

    disk.fill();
    run("kept").exits(1).says("is full");
    assert_eq!(bowline(&["sessions", "list", "--json"]).lines().len(), 3);
    bowline(&["store", "backup", "../backup"]).says("3 sessions");
    assert_eq!(bowline(&["store", "prune", "--older-than", "1d"]).stdout, "old\n");
    disk.fill();
    bowline(&["sessions", "delete", "large"]);
    assert!(disk.free_bytes() > 2 << 20, "{}", disk.free_bytes());
    run("kept").exits(0);
    assert_eq!(bowline(&["sessions", "list", "--json"]).lines().len(), 1);
}

#[test]
fn a_backup_of_any_format_is_restored_from_a_read_only_mount() {
    let (world, provider) = (World::new(), provider([done()]));
    let mount = world.root().join("mount ?#%");
    std::fs::create_dir(&mount).unwrap();
    let Some(disk) = SmallDisk::mount(&mount, "8m") else { return };
    let bowline = |args: &[&str]| Ran::of(&mut disk.enter(&world.command(args)));
    world.run(&provider, "chat", &["Go", "--session", "new"]).exits(0);
    bowline(&["store", "backup", "../mount ?#%/current"]).exits(0);
    let released = rusqlite::Connection::open(world.root().join("released.db")).unwrap();
    released.execute_batch("PRAGMA foreign_keys = off; PRAGMA journal_mode = wal").unwrap();
    released.execute_batch(include_str!("../../released/42fb35d/sqlite.sql")).unwrap();
    drop(released);
    std::fs::create_dir(disk.path("released")).unwrap();
    std::fs::copy(world.root().join("released.db"), disk.path("released/sessions.db")).unwrap();
    disk.make_read_only();

    for (format, session) in [("current", "new"), ("released", "long")] {
        let backup = format!("../mount ?#%/{format}");
        bowline(&["store", "migrate", "--from", &backup, "--to", "../restored"]).exits(0);
        let export = |store| bowline(&["sessions", "export", session, "--store", store]).exits(0).stdout;
        assert_eq!(export("../restored"), export(&backup));
        bowline(&["sessions", "delete", session, "--store", &backup]).exits(1);
    }
}

#[test]
fn an_abort_that_cannot_be_stored_is_not_acknowledged() {
    let reply = Latch::new();
    let (world, provider) = (World::new(), provider(Script::always(done().held_by(&reply))));
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let [_, queued] = ["First", "Second"].map(|prompt| server.submit(&session, json!({"prompt": prompt})));
    assert!(provider.wait_for_requests(1));
    let body = json!({"turn": queued.rsplit('/').next()}).to_string();
    let abort = || server.send("POST", &format!("{session}/abort"), &body).status;
    let lock = hold_lock(&world);
    assert_eq!(abort(), 503);
    drop(lock);
    assert_eq!(abort(), 200);
    drop(server);
    reply.open();
    let server = Server::start(&world, &provider, &[]);
    assert_eq!(server.finished(&queued)["outcome"], "aborted");
}

#[test]
fn a_running_turn_whose_abort_was_acknowledged_is_not_resumed() {
    let (world, provider) = (
        World::new(),
        provider([bash("trap '' TERM INT; touch started; sleep 600"), write("a", "x"), done()]),
    );
    let server = Server::start(&world, &provider, &[]);
    let session = server.session(json!({}));
    let turn = server.submit(&session, json!({"prompt": "Go"}));
    wait_until(|| world.exists("started"));
    server.post(&format!("{session}/abort"), json!({})).json(200);
    drop(server);
    let server = Server::start(&world, &provider, &[]);
    assert_eq!(server.finished(&turn)["outcome"], "aborted");
    assert_eq!(provider.requests().len(), 1);
}
