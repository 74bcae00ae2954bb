//! The Agent Client Protocol, through the real binary.

mod consult;
mod library;
pub mod link;
mod malformed;
mod remote;
mod servers;
mod turns;

use std::io::{BufRead, BufReader};
use std::process::Child;

use bowline_testkit::Provider;
use serde_json::Value;

use crate::support::{KEY, World};

const BEARER: &str = "Bearer dummy-token-0123456789abcdef";

struct Served(Child, String);

impl Served {
    fn start(world: &World, provider: &Provider, args: &[&str]) -> Self {
        let mut command = world.command(&["serve", "--listen", "127.0.0.1:0", "--model", "scripted"]);
        command.args(["--base-url", &provider.url()]).args(args).env("BOWLINE_API_KEY", KEY);
        let mut child = command.env("BOWLINE_TOKEN", &BEARER["Bearer ".len()..]).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self(child, line.split_once("http://").unwrap().1.to_owned())
    }

    fn address(&self) -> &str {
        &self.1
    }

    fn signal(&self, signal: nix::sys::signal::Signal) {
        crate::support::signal(&self.0, signal);
    }

    async fn socket(&self) -> link::Socket {
        link::upgrade(self.address(), &[("authorization", BEARER)]).await.unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// The stored entries of one type.
fn log_of(world: &World, session: &str, kind: &str) -> Vec<Value> {
    world.log(session).into_iter().filter(|entry| entry["type"] == kind).collect()
}
