//! Servers under load, and faults in a seeded order. `FAULT_SEED` and `FAULT_ROUNDS` set the run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use bowline_testkit::{Provider, Received, Reply, Role};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::invariants::{check_calls, check_files, check_turns};
use super::link::Link;
use super::traffic::Balancer;
use super::{BRIEF, Cluster};
use crate::serve::client::Client;
use crate::serve::small_disk::SmallDisk;
use crate::serve::{Server, command, fields};
use crate::support::*;

const SESSIONS: usize = 4;
const PAST_THE_LEASE: Duration = Duration::from_millis(4500);
/// Each session has this many schedules in a round.
const SCHEDULES: usize = 2;

/// The database itself notes who claims each session and who adds to its log. It also plays a full disk.
const AUDIT: &str = "
    CREATE TABLE claims (session bigint PRIMARY KEY, node text, count int);
    CREATE TABLE intrusions (session bigint, seq bigint, node text);
    CREATE TABLE full_disk ();
    CREATE FUNCTION claimed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO claims VALUES (NEW.key, current_setting('application_name'), 1)
        ON CONFLICT (session) DO UPDATE SET node = excluded.node, count = claims.count + 1;
        RETURN NULL; END $$;
    CREATE FUNCTION written() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO intrusions SELECT NEW.session, NEW.seq, current_setting('application_name') WHERE NOT EXISTS
            (SELECT FROM claims WHERE session = NEW.session AND node = current_setting('application_name'));
        RETURN NULL; END $$;
    CREATE FUNCTION grown() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF EXISTS (SELECT FROM full_disk) THEN RAISE disk_full; END IF;
        RETURN NULL; END $$;
    CREATE TRIGGER claimed AFTER UPDATE OF fence ON bowline_sessions FOR EACH ROW EXECUTE FUNCTION claimed();
    CREATE TRIGGER written AFTER INSERT ON bowline_entries FOR EACH ROW EXECUTE FUNCTION written();
    CREATE TRIGGER grown AFTER INSERT ON bowline_entries FOR EACH ROW EXECUTE FUNCTION grown();
    CREATE TRIGGER grown AFTER INSERT ON bowline_documents FOR EACH ROW EXECUTE FUNCTION grown();";

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    MemoryCap,
    FullDisk,
    HeldLock,
    Pause,
    Partition,
    /// For longer than the lease, or not.
    DatabaseDown(bool),
}

/// Servers and their store, on which faults can be inflicted.
trait Target {
    const FAULTS: &[Fault];
    /// About how long one of each takes.
    const ROUND_SECONDS: usize;
    /// The pause before each fault, in milliseconds.
    const PAUSE: Range<u64>;

    fn clients(&self) -> Vec<Client>;

    /// Gives the time in which the database was down, if it was.
    fn inflict(&mut self, fault: Fault, dice: &mut fastrand::Rng) -> Option<Range<Instant>>;
}

struct ThreeNodes<'a> {
    cluster: &'a Cluster,
    links: [Link; 3],
    nodes: Vec<Server>,
}

impl Target for ThreeNodes<'_> {
    const FAULTS: &'static [Fault] = &[
        Fault::Kill,
        Fault::MemoryCap,
        Fault::FullDisk,
        Fault::HeldLock,
        Fault::Pause,
        Fault::Partition,
        Fault::DatabaseDown(true),
        Fault::DatabaseDown(false),
    ];
    const ROUND_SECONDS: usize = 25;
    const PAUSE: Range<u64> = 500..2000;

    fn clients(&self) -> Vec<Client> {
        self.nodes.iter().map(|node| (**node).clone()).collect()
    }

    fn inflict(&mut self, fault: Fault, dice: &mut fastrand::Rng) -> Option<Range<Instant>> {
        let Self { cluster, links, nodes } = self;
        let busiest = (0..nodes.len()).max_by_key(|&n| nodes[n].metric("sessions_open") as usize).unwrap();
        let millis = dice.u64(200..2000);
        match fault {
            Fault::Kill | Fault::MemoryCap => {
                end(&mut nodes[busiest], fault);
                nodes[busiest] = start(cluster.node_command(links[busiest].port, &[]));
                sleep(PAST_THE_LEASE / 2);
            }
            Fault::FullDisk => {
                cluster.sql("INSERT INTO full_disk DEFAULT VALUES");
                sleep(Duration::from_millis(millis));
                cluster.sql("DELETE FROM full_disk");
            }
            Fault::HeldLock => {
                let table = dice.choice(["entries", "documents", "sessions", "leases"]).unwrap();
                cluster.sql(&format!("LOCK TABLE bowline_{table}; SELECT pg_sleep({millis} / 500.0)"));
            }
            Fault::Pause => {
                nodes[busiest].signal(Signal::SIGSTOP);
                sleep(PAST_THE_LEASE);
                nodes[busiest].signal(Signal::SIGCONT);
            }
            Fault::Partition => {
                links[busiest].set_cut(true);
                sleep(PAST_THE_LEASE);
                links[busiest].set_cut(false);
            }
            Fault::DatabaseDown(is_long) => {
                cluster.postgres.crash().unwrap();
                let start = Instant::now();
                for node in nodes {
                    node.post("/v1/sessions", json!({})).refused(503, "store_unavailable");
                }
                sleep(if is_long { PAST_THE_LEASE } else { Duration::ZERO });
                let outage = start..Instant::now();
                cluster.postgres.resume().unwrap();
                return Some(outage);
            }
        }
        None
    }
}

/// One server whose state folder, with its SQLite store and its snapshots, is on a small disk.
struct OneServer<'a> {
    world: &'a World,
    provider: &'a Provider,
    disk: &'a SmallDisk,
    server: Server,
}

impl Target for OneServer<'_> {
    const FAULTS: &'static [Fault] =
        &[Fault::Kill, Fault::MemoryCap, Fault::FullDisk, Fault::HeldLock, Fault::Pause];
    const ROUND_SECONDS: usize = 3;
    const PAUSE: Range<u64> = 100..800;

    fn clients(&self) -> Vec<Client> {
        vec![(*self.server).clone()]
    }

    fn inflict(&mut self, fault: Fault, dice: &mut fastrand::Rng) -> Option<Range<Instant>> {
        let time = Duration::from_millis(dice.u64(20..400));
        match fault {
            Fault::Kill | Fault::MemoryCap => {
                end(&mut self.server, fault);
                self.server = start(self.disk.enter(&command(self.world, self.provider, &[])));
            }
            Fault::FullDisk => {
                self.disk.fill();
                sleep(time);
                self.disk.make_room();
            }
            Fault::HeldLock => {
                let hold = "import sqlite3, sys, time\n\
                            other = sqlite3.connect(sys.argv[1]); other.execute('BEGIN IMMEDIATE'); time.sleep(float(sys.argv[2]))";
                let mut python = Command::new("python3");
                python.env("PATH", "/usr/local/bin:/usr/bin:/bin").args(["-c", hold]);
                python.arg(self.world.state().join("sessions.db")).arg(time.as_secs_f64().to_string());
                Ran::of(&mut self.disk.enter(&python)).exits(0);
            }
            Fault::Pause => {
                self.server.signal(Signal::SIGSTOP);
                sleep(time);
                self.server.signal(Signal::SIGCONT);
            }
            Fault::Partition | Fault::DatabaseDown(_) => unreachable!(),
        }
        None
    }
}

/// Nobody reads a server's diagnostic log here, and a full pipe would stop it.
fn start(mut server: Command) -> Server {
    Server::of(server.stderr(Stdio::null()))
}

/// Ends a server by a signal, or by capping its memory and sending it a request that needs more.
fn end(server: &mut Server, fault: Fault) {
    if let Fault::MemoryCap = fault {
        Ran::of(Command::new("prlimit").args([
            "--core=0",
            "--data=1000000",
            "--pid",
            &server.id().to_string(),
        ]))
        .exits(0);
        let large = json!({"name": "x".repeat(4 << 20)}).to_string();
        let _answer_if_it_lives =
            server.try_send("POST", "/v1/sessions", large.as_bytes(), Duration::from_secs(1));
    }
    if !server.has_ended() {
        server.signal(Signal::SIGKILL);
        wait_until(|| server.has_ended());
    }
}

#[test]
fn three_nodes_lose_nothing_and_do_nothing_twice() {
    let Some(cluster) = Cluster::new(BRIEF, model()) else { return };
    let links = [(); 3].map(|()| Link::to(cluster.postgres.port()));
    let nodes = links.iter().map(|link| start(cluster.node_command(link.port, &[]))).collect();
    cluster.sql(AUDIT);
    run(&mut ThreeNodes { cluster: &cluster, links, nodes }, &cluster.world, &cluster.provider);
    assert_eq!(cluster.sql("SELECT * FROM intrusions"), "");
    let claims: usize = cluster.sql("SELECT sum(count) FROM claims").parse().unwrap();
    assert!(claims >= SESSIONS * (1 + rounds()), "only {claims} claims: the faults missed");
}

#[test]
fn one_server_on_sqlite_loses_nothing_and_does_nothing_twice() {
    let (world, provider) = (World::new(), provider(model()));
    let Some(disk) = SmallDisk::mount(&world.state(), &format!("{}m", 32 + rounds())) else { return };
    let server = start(disk.enter(&command(&world, &provider, &[])));
    run(&mut OneServer { world: &world, provider: &provider, disk: &disk, server }, &world, &provider);
}

/// Runs a command that leaves a number of its own and writes the task's file, until one has finished.
fn model() -> impl Fn(&Received) -> Reply {
    let calls = AtomicUsize::new(0);
    move |request| {
        let texts = request.texts(Role::User).join(" ");
        let mut words = texts.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let task = words.rfind(|word| word.starts_with("task-")).unwrap();
        if request.last_result().is_some_and(|result| result.text.contains(&format!("{task}!"))) {
            return done();
        }
        let call = calls.fetch_add(1, Ordering::Relaxed);
        let file = task.replace("task", "out");
        // The quote keeps a message that repeats the command from reading as its output.
        bash(&format!("echo {call} >> calls; sleep 0.1; echo [{call}] > {file}.json && echo '{task}'!"))
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn rounds() -> usize {
    setting("FAULT_ROUNDS", 1) as usize
}

fn run<T: Target>(target: &mut T, world: &World, provider: &Provider) {
    let seed = setting("FAULT_SEED", 1);
    let mut dice = fastrand::Rng::with_seed(seed);
    let balancer = Balancer { nodes: target.clients().into(), ..Balancer::default() };
    let client = target.clients().remove(0);
    let sessions: Vec<_> =
        (0..SESSIONS).map(|n| client.session(json!({"workspace": n.to_string()}))).collect();
    let due = (SCHEDULES * rounds()).min(32);
    for (session, n) in sessions.iter().flat_map(|session| (0..due).map(move |n| (session, n))) {
        let after = format!("{}s", dice.usize(1..T::ROUND_SECONDS * rounds()));
        let schedule = json!({"prompt": format!("task-due-{n}"), "after": after});
        client.post(&format!("{session}/schedules"), schedule).json(201);
    }

    let ends = OnceLock::<Vec<usize>>::new();
    std::thread::scope(|scope| {
        let (balancer, ends) = (&balancer, &ends);
        let _stop_callers = OnExit(|| {
            balancer.is_closed.store(true, Ordering::Relaxed);
            ends.get_or_init(|| vec![0; SESSIONS]);
        });
        let mut start_traffic = |(n, session): (usize, _)| {
            let (for_caller, for_follower) = (dice.fork(), dice.fork());
            let is_enough = move |events: &[Value]| ends.get().is_some_and(|ends| events.len() >= ends[n]);
            (
                scope.spawn(move || balancer.keep_submitting(for_caller, session, &n.to_string())),
                scope.spawn(move || balancer.keep_following(for_follower, session, is_enough)),
            )
        };
        let (callers, followers): (Vec<_>, Vec<_>) =
            sessions.iter().map(String::as_str).enumerate().map(&mut start_traffic).unzip();
        let mut outages = Vec::new();
        for _ in 0..rounds() {
            let mut faults = T::FAULTS.to_vec();
            dice.shuffle(&mut faults);
            for fault in faults {
                sleep(Duration::from_millis(dice.u64(T::PAUSE)));
                outages.extend(target.inflict(fault, &mut dice));
                *balancer.nodes.lock().unwrap() = target.clients();
            }
        }
        balancer.is_closed.store(true, Ordering::Relaxed);
        let acknowledged: Vec<_> = callers.into_iter().map(|caller| caller.join().unwrap()).collect();
        let client = target.clients().remove(0);
        let transcripts: Vec<_> =
            sessions.iter().map(|session| final_transcript(&client, session, due)).collect();
        ends.get_or_init(|| transcripts.iter().map(Vec::len).collect());

        let mut failures = BTreeMap::new();
        for (n, follower) in followers.into_iter().enumerate() {
            let numbers =
                |events: &[Value]| events.iter().map(|event| event["seq"].clone()).collect::<Vec<_>>();
            assert_eq!(
                numbers(&follower.join().unwrap()),
                numbers(&transcripts[n]),
                "the stream of session {n}"
            );
            for (reason, events) in check_turns(&transcripts[n], &acknowledged[n], due) {
                let outcome = reason.split(':').next().unwrap().replace('"', "");
                *failures.entry(format!("{outcome}, {}", excuse(&reason, &events))).or_insert(0) += 1;
            }
            check_calls(&transcripts[n], &world.read(&format!("{n}/calls")));
            for prompt in &acknowledged[n] {
                assert!(
                    !outages.iter().any(|it| it.contains(&prompt.asked) && it.contains(&prompt.answered))
                );
                if prompt.is_to_be_undone {
                    client.post(&format!("{}/turns/{}/undo", sessions[n], prompt.turn), json!({}));
                }
            }
            check_files(&transcripts[n], &acknowledged[n], |file| world.exists(&format!("{n}/{file}")));
        }
        assert_eq!(provider.refusals(), [""; 0]);
        let events = transcripts.concat();
        println!(
            "seed {seed}, {} faults: {} prompts, {} schedules, {} calls, {} turns resumed, {} events; failed turns: {failures:?}",
            T::FAULTS.len() * rounds(),
            acknowledged.iter().map(Vec::len).sum::<usize>(),
            due * SESSIONS,
            fields(&events, "tool_finished", "seq").len(),
            fields(&events, "turn_resumed", "seq").len(),
            events.len()
        );
    });
}

/// Why a turn may fail here: it had no room for a snapshot or no memory, or three kills hit it before any progress.
#[track_caller]
fn excuse(reason: &str, events: &Value) -> &'static str {
    let known = [
        "No space left",
        "disk is full",
        "Cannot allocate memory",
        "Resource temporarily unavailable",
        "out of memory",
        "crash loop",
    ];
    known
        .into_iter()
        .find(|excuse| reason.contains(excuse))
        .unwrap_or_else(|| panic!("a turn ended as {reason}, after {events}"))
}

/// A session's stored events, once its schedules have fired and it has nothing left to do.
fn final_transcript(client: &Client, session: &str, schedules: usize) -> Vec<Value> {
    let mut events: Vec<Value> = Vec::new();
    let mut is_done = false;
    while !is_done {
        // Each wait has a limit, so this goes on only while the log grows.
        wait_until(|| {
            sleep(Duration::from_millis(250));
            let state = client.get(session).json(200);
            let after = events.last().map_or(json!(0), |event| event["seq"].clone());
            let page = client.get(&format!("{session}/transcript?after={after}")).json(200);
            let added = page["events"].as_array().unwrap();
            events.extend(added.iter().cloned());
            let fired =
                fields(&events, "turn_started", "source").iter().filter(|it| *it == "schedule").count();
            let is_quiet = added.is_empty() && state["state"] == "idle" && state["queued"] == json!([]);
            is_done = is_quiet && fired >= schedules && is_settled(client, session, &events);
            is_done || !added.is_empty()
        });
    }
    events
}

/// Opens the session, since one that has no writer is idle whatever it has stored, and says whether it then has work.
fn is_settled(client: &Client, session: &str, events: &[Value]) -> bool {
    client.post(&format!("{session}/abort"), json!({"turn": "none"})).json(200);
    let state = client.get(session).json(200);
    let last = events.last().unwrap()["seq"].clone();
    let later = client.get(&format!("{session}/transcript?after={last}")).json(200);
    state["state"] == "idle" && state["queued"] == json!([]) && later["events"] == json!([])
}

/// Runs also when a check fails, so that the test ends.
struct OnExit<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnExit<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
