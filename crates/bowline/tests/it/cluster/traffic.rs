//! Callers who keep working whichever node answers, as through a load balancer.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::serve::client::{Answer, Client};

/// How long a caller waits for a node before it tries another.
const PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub struct Balancer {
    pub nodes: Mutex<Vec<Client>>,
    pub is_closed: AtomicBool,
}

pub struct Acknowledged {
    pub turn: String,
    /// The turn's deliverable.
    pub file: String,
    pub is_to_be_undone: bool,
    pub asked: Instant,
    pub answered: Instant,
}

impl Balancer {
    fn send(
        &self,
        dice: &mut fastrand::Rng,
        header: (&str, &str),
        method: &str,
        path: &str,
        body: &str,
    ) -> Option<Answer> {
        let node = dice.choice(self.nodes.lock().unwrap().iter()).unwrap().with(header.0, header.1);
        node.try_send(method, path, body.as_bytes(), PATIENCE).ok()
    }

    /// Submits tasks until it is closed, each again and again until a node acknowledges it. Meanwhile it asks to
    /// undo every third one.
    pub fn keep_submitting(&self, mut dice: fastrand::Rng, session: &str, stem: &str) -> Vec<Acknowledged> {
        let mut acknowledged = Vec::new();
        while !self.is_closed.load(Ordering::Relaxed) {
            let task = format!("task-{stem}-{}", acknowledged.len());
            let file = format!("out-{stem}-{}.json", acknowledged.len());
            let body = json!({"prompt": task, "expect": [file], "dropContracts": true}).to_string();
            let asked = Instant::now();
            let answer =
                self.send(&mut dice, ("Idempotency-Key", &task), "POST", &format!("{session}/turns"), &body);
            match answer.as_ref().map(|answer| (answer.status, answer.header("location"))) {
                Some((202, location)) => {
                    let turn = location.rsplit('/').next().unwrap().to_owned();
                    let is_to_be_undone = acknowledged.len() % 3 == 0;
                    acknowledged.push(Acknowledged {
                        turn,
                        file,
                        is_to_be_undone,
                        asked,
                        answered: Instant::now(),
                    });
                    if let Some(earlier) = acknowledged.iter().nth_back(2).filter(|it| it.is_to_be_undone) {
                        let undo = format!("{session}/turns/{}/undo", earlier.turn);
                        self.send(&mut dice, ("Idempotency-Key", ""), "POST", &undo, "");
                    }
                }
                Some((429 | 503, _)) | None => {}
                // A process that a killed server had just forked holds its session's lock for a moment.
                Some((409, _)) => crate::support::assert_has(&answer.unwrap().text(409), "session_busy"),
                Some(_) => panic!("{}", answer.unwrap().text(202)),
            }
            std::thread::sleep(Duration::from_millis(dice.u64(100..1500)));
        }
        acknowledged
    }

    /// Gathers a session's stored events until `is_enough`, over as many connections as it takes.
    pub fn keep_following(
        &self,
        mut dice: fastrand::Rng,
        session: &str,
        is_enough: impl Fn(&[Value]) -> bool,
    ) -> Vec<Value> {
        let mut events: Vec<Value> = Vec::new();
        while !is_enough(&events) {
            let last = events.last().map(|event| event["seq"].to_string()).unwrap_or_default();
            let stream =
                self.send(&mut dice, ("Last-Event-ID", &last), "GET", &format!("{session}/events"), "");
            let Some(mut stream) = stream.filter(|stream| stream.status != 503) else {
                std::thread::sleep(Duration::from_millis(50));
                continue;
            };
            assert_eq!(stream.status, 200);
            while let Some(frame) = stream.whole_frame().filter(|_| !is_enough(&events)) {
                let data = frame.iter().find_map(|line| line.strip_prefix("data: "));
                let event = data.map(|data| serde_json::from_str::<Value>(data).unwrap());
                events.extend(event.filter(|event| event["seq"].is_u64()));
            }
        }
        events
    }
}
