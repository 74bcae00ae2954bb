//! `bowline serve`.

mod access;
mod approvals;
pub mod client;
pub mod consult;
mod crash_loops;
mod document;
mod events;
mod files;
mod large_requests;
mod lifecycle;
pub mod log;
mod outages;
mod plugins;
mod sessions;
pub mod small_disk;
mod standing;
mod tasks;
mod turns;

use std::ops::Deref;
use std::process::{Child, Command, Stdio};

use bowline_testkit::Provider;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::acp::link::{Socket, upgrade};

use crate::support::{KEY, Ran, World, signal, wait_until};
use client::{Answer, Client};

pub const TOKEN: &str = "token-0123456789abcdef";

/// Killed when it is dropped.
pub struct Server {
    process: Option<Child>,
    client: Client,
}

pub fn command(world: &World, provider: &Provider, args: &[&str]) -> Command {
    let mut command = world.command(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--base-url",
        &provider.url(),
        "--model",
        "scripted",
    ]);
    command.args(args).env("BOWLINE_API_KEY", KEY).env("BOWLINE_TOKEN", TOKEN);
    command
}

/// The command, run by a program such as `nsenter`, with an empty environment besides its own.
pub fn wrapped(program: &str, args: &[&str], command: &Command) -> Command {
    let mut wrapper = Command::new(program);
    wrapper.args(args).arg(command.get_program()).args(command.get_args());
    wrapper.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    wrapper.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    wrapper
}

impl Server {
    pub fn start(world: &World, provider: &Provider, args: &[&str]) -> Self {
        Self::of(&mut command(world, provider, args))
    }

    pub fn of(command: &mut Command) -> Self {
        let mut process = command.spawn().unwrap();
        match client::announced(&mut process) {
            Some(address) => Self { process: Some(process), client: Client::new(&address, TOKEN) },
            None => panic!("the server did not start: {}", Ran::after(process).stderr),
        }
    }

    pub fn signal(&self, which: Signal) {
        signal(self.process.as_ref().unwrap(), which);
    }

    pub fn id(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.process.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    pub async fn socket(&self) -> Socket {
        upgrade(&self.address, &[("authorization", &format!("Bearer {TOKEN}"))]).await.unwrap()
    }

    pub fn terminate(&self) {
        self.signal(Signal::SIGTERM);
    }

    pub fn ended(mut self) -> Ran {
        Ran::after(self.process.take().unwrap())
    }

    pub fn metric(&self, series: &str) -> f64 {
        let text = self.get("/metrics").text(200);
        let value = text.lines().find_map(|line| line.strip_prefix(&format!("bowline_{series} ")));
        value.map_or(0.0, |value| value.parse().unwrap())
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

impl Client {
    pub fn turn(&self, session: &str, body: Value) -> Answer {
        self.post(&format!("{session}/turns"), body)
    }

    /// Submits a turn without waiting, and gives its path.
    #[track_caller]
    pub fn submit(&self, session: &str, body: Value) -> String {
        format!("{session}/turns/{}", self.turn(session, body).json(202)["id"].as_str().unwrap())
    }

    #[track_caller]
    pub fn ask(&self, session: &str, prompt: &str) -> Value {
        self.turn(session, json!({"prompt": prompt, "wait": true})).json(200)
    }

    #[track_caller]
    pub fn finished(&self, turn: &str) -> Value {
        wait_until(|| self.get(turn).json(200)["state"] == "finished");
        self.get(turn).json(200)
    }

    pub fn follow(&self, session: &str) -> Answer {
        self.get(&format!("{session}/events"))
    }

    pub fn transcript(&self, session: &str) -> Vec<Value> {
        self.get(&format!("{session}/transcript")).json(200)["events"].as_array().unwrap().clone()
    }
}

impl Answer {
    /// Checks that this is an error with that status, which blames that field or has that code.
    #[track_caller]
    pub fn refused(self, status: u16, field_or_code: &str) {
        let error = &self.json(status)["error"];
        assert!(error["field"] == field_or_code || error["code"] == field_or_code, "{error}");
        assert!(error["code"].is_string() && error["message"].is_string(), "{error}");
    }
}

/// The most memory that a running process has had resident, in MiB.
pub fn peak_mib(process: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
    kib.trim().parse::<u64>().unwrap() >> 10
}

/// One field of each event of one type.
pub fn fields(events: &[Value], kind: &str, field: &str) -> Vec<Value> {
    events.iter().filter(|event| event["type"] == kind).map(|event| event[field].clone()).collect()
}
