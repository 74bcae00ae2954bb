//! One fault at a time.

use bowline_testkit::{Received, Reply, Script};
use nix::sys::signal::Signal;
use serde_json::json;

use super::{BRIEF, Cluster, STEADY};
use crate::serve::{fields, log};
use crate::support::*;

#[test]
fn another_node_goes_on_with_a_dead_ones_turn_its_contracts_and_its_queue() {
    let hanging = bash("echo ran >> ran.txt; sleep 600");
    let script = [hanging, done(), write("a.json", "{}"), done(), Reply::text("Second.")];
    let Some(cluster) = Cluster::new(BRIEF, script) else { return };
    let [dying, heir] = [(); 2].map(|()| cluster.node(&[]));
    let session = dying.session(json!({}));
    let first = dying.submit(&session, json!({"prompt": "First", "expect": ["a.json"]}));
    wait_until(|| cluster.world.exists("ran.txt"));
    drop(dying);

    // It is sent while the dead node's lease still holds.
    assert_eq!(heir.ask(&session, "Second")["answer"], "Second.");
    let first = heir.finished(&first);
    assert_eq!((&first["outcome"], &first["corrections"]), (&json!("completed"), &json!(1)));
    assert_has(&cluster.provider.requests()[1].last_result().unwrap().text, "may have run");
    assert_eq!(cluster.world.read("ran.txt"), "ran\n");
}

#[test]
fn a_takeover_and_a_failed_request_are_logged() {
    let Some(cluster) = Cluster::new(BRIEF, [Reply::stall(), done()]) else { return };
    let dying = cluster.node(&[]);
    let heir = cluster.node(&["--log-format", "json"]);
    let turn = dying.submit(&dying.session(json!({})), json!({"prompt": log::PROMPT}));
    assert!(cluster.provider.wait_for_requests(1));
    drop(dying);
    let turn = heir.finished(&turn);
    cluster.sql("ALTER TABLE bowline_tokens RENAME TO misplaced_tokens");
    heir.with("Authorization", "Bearer bwl_ann.secret").get("/v1/sessions").refused(503, "store_unavailable");

    let lines = log::stop_and_read(heir);
    log::assert_resumed(&lines, &turn);
    let failed = log::line(&lines, "a request failed");
    assert_eq!(failed["path"], "/v1/sessions");
    assert_has(failed["error"].as_str().unwrap(), "bowline_tokens");
}

#[test]
fn a_node_that_comes_back_too_late_kills_its_commands_and_reports_the_heirs_outcome() {
    let job = "while true; do echo . >> pulse; sleep 0.05; done";
    let script = move |request: &Received| match request.step() {
        0 => Reply::call("Bash", json!({"command": job, "run_in_background": true})),
        1 => bash("touch started; sleep 600"),
        _ => done(),
    };
    let Some(cluster) = Cluster::new(BRIEF, script) else { return };
    let [paused, heir] = [(); 2].map(|()| cluster.node(&[]));
    let session = paused.session(json!({}));
    std::thread::scope(|scope| {
        let caller = scope.spawn(|| paused.ask(&session, "Go"));
        wait_until(|| cluster.world.exists("started") && cluster.world.exists("pulse"));
        paused.signal(Signal::SIGSTOP);
        wait_until(|| fields(&heir.transcript(&session), "turn_finished", "outcome").len() == 2);
        let before = heir.transcript(&session);
        paused.signal(Signal::SIGCONT);

        assert_eq!(caller.join().unwrap()["outcome"], "completed");
        wait_until(|| paused.metric("sessions_lost_total") == 1.0);
        let pulse = cluster.world.read("pulse");
        std::thread::sleep(std::time::Duration::from_millis(300));
        assert_eq!((cluster.world.read("pulse"), heir.transcript(&session)), (pulse, before.clone()));
        let told = fields(&before, "turn_started", "prompt")[1].to_string();
        assert!(told.contains("was lost") && told.contains("while true"), "{told}");
    });
    assert_eq!(paused.ask(&session, "Again")["outcome"], "completed");
}

#[test]
fn a_node_that_is_stopped_hands_a_long_turn_over_without_waiting_for_its_lease() {
    let Some(cluster) = Cluster::new("10m", [Reply::stall(), done()]) else { return };
    let [leaving, heir] = [(); 2].map(|()| cluster.node(&["--drain-timeout", "0.1"]));
    let turn = leaving.submit(&leaving.session(json!({})), json!({"prompt": "Go"}));
    assert!(cluster.provider.wait_for_requests(1));
    leaving.terminate();
    leaving.ended().exits(0);
    assert_eq!(heir.finished(&turn)["outcome"], "completed");
}

#[test]
fn while_the_database_is_down_every_route_gives_503() {
    let Some(cluster) = Cluster::new(STEADY, Script::always(done())) else { return };
    let nodes = [(); 2].map(|()| cluster.node(&[]));
    let session = nodes[0].session(json!({}));
    nodes[0].ask(&session, "Before");
    cluster.postgres.crash().unwrap();
    for node in &nodes {
        for path in ["/healthz", "/v1/sessions", &session, &format!("{session}/events")] {
            node.get(path).refused(503, "store_unavailable");
        }
        node.post("/v1/sessions", json!({})).refused(503, "store_unavailable");
        node.turn(&session, json!({"prompt": "During"})).refused(503, "store_unavailable");
        node.post(&format!("{session}/schedules"), json!({"prompt": "During", "after": "1s"})).json(503);
    }
    cluster.postgres.resume().unwrap();
    nodes[1].ask(&session, "After");
    assert_eq!(fields(&nodes[1].transcript(&session), "turn_started", "prompt"), ["Before", "After"]);
    assert_eq!(nodes[0].metric("sessions_open"), 1.0);
}

#[test]
fn prompts_that_meet_a_full_disk_reach_their_outcomes_in_order_once_there_is_room() {
    let Some(cluster) = Cluster::new(STEADY, Script::always(done())) else { return };
    let node = cluster.node(&[]);
    let session = node.session(json!({}));
    cluster.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
         CREATE TRIGGER no_room BEFORE INSERT ON bowline_entries EXECUTE FUNCTION refuse()",
    );
    let turns = ["First", "Second"].map(|prompt| node.submit(&session, json!({"prompt": prompt})));
    wait_until(|| node.metric("store_write_failures_total{cause=\"full\"}") > 0.0);
    wait_until(|| node.get("/healthz").status == 503);
    cluster.sql("DROP TRIGGER no_room ON bowline_entries");
    assert_eq!(turns.map(|turn| node.finished(&turn)["outcome"].clone()), ["completed"; 2]);
    assert_eq!(fields(&node.transcript(&session), "turn_started", "prompt"), ["First", "Second"]);
}

#[test]
fn a_tokens_turn_waits_while_its_budget_cannot_be_read() {
    let Some(cluster) = Cluster::new(STEADY, [done()]) else { return };
    let made =
        cluster.world.bowline(&["tokens", "create", "ann", "--root", "ann", "--store", &cluster.url()]);
    let node = cluster.node(&[]);
    let ann = node.with("Authorization", &format!("Bearer {}", made.exits(0).stdout.trim()));
    // Reads fail three times once the turn has started.
    cluster.sql(
        "ALTER TABLE bowline_tokens RENAME TO real_tokens; CREATE SEQUENCE tries;
         CREATE FUNCTION is_up() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
             IF EXISTS (SELECT FROM bowline_documents WHERE kind = 'session_status') AND nextval('tries') < 4 THEN
                 RAISE admin_shutdown;
             END IF;
             RETURN true; END $$;
         CREATE VIEW bowline_tokens AS SELECT * FROM real_tokens WHERE is_up()",
    );
    assert_eq!(ann.ask(&ann.session(json!({})), "Go")["outcome"], "completed");
    assert_eq!(cluster.sql("SELECT last_value >= 4 FROM tries"), "t");
}

#[test]
fn a_paused_nodes_command_is_dead_before_the_next_writer_delivers() {
    let late =
        bash("touch started; until [ -e go ]; do echo . >> pulse; sleep 0.05; done; echo stale > a.json");
    let Some(cluster) = Cluster::new(BRIEF, [late, write("a.json", "[1]"), done()]) else { return };
    let [paused, heir] = [(); 2].map(|()| cluster.node(&[]));
    let turn = paused.submit(&paused.session(json!({})), json!({"prompt": "Go", "expect": ["a.json"]}));
    wait_until(|| cluster.world.exists("pulse"));
    paused.signal(Signal::SIGSTOP);
    assert_eq!(heir.finished(&turn)["outcome"], "completed");
    cluster.world.write("go", "");
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert_eq!(cluster.world.read("a.json"), "[1]");
}

#[test]
fn handovers_do_not_count_as_crashes() {
    let script = [vec![Reply::stall(); 5], vec![done()]].concat();
    let Some(cluster) = Cluster::new(STEADY, script) else { return };
    let mut node = cluster.node(&["--drain-timeout", "0.1"]);
    let turn = node.submit(&node.session(json!({})), json!({"prompt": "Go"}));
    for handover in 1..=5 {
        assert!(cluster.provider.wait_for_requests(handover));
        node.terminate();
        node.ended().exits(0);
        node = cluster.node(&["--drain-timeout", "0.1"]);
    }
    assert_eq!(node.finished(&turn)["outcome"], "completed");
}
