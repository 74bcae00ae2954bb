//! Several `bowline serve` nodes on one PostgreSQL database.

mod batches;
mod faults;
mod invariants;
mod link;
mod pooler;
mod routing;
mod takeover;
mod traffic;

use std::process::Command;

use bowline_testkit::{Postgres, Provider, Script};

use crate::serve::{Server, command};
use crate::support::{World, provider};

/// Long enough never to end by accident.
const STEADY: &str = "60s";
const BRIEF: &str = "3s";

pub struct Cluster {
    pub world: World,
    pub provider: Provider,
    pub postgres: Postgres,
    database: String,
}

impl Cluster {
    /// `None` without PostgreSQL.
    pub fn new(lease: &str, script: impl Into<Script>) -> Option<Self> {
        let (postgres, world) = (Postgres::start().unwrap()?, World::new());
        world.configure(format!("[store]\nlease = {lease:?}\npool_size = 4"));
        Some(Self { world, provider: provider(script), database: postgres.database().unwrap(), postgres })
    }

    pub fn url(&self) -> String {
        self.postgres.url(&self.database)
    }

    pub fn sql(&self, sql: &str) -> String {
        self.postgres.sql(&self.database, sql).unwrap()
    }

    pub fn node(&self, args: &[&str]) -> Server {
        Server::of(&mut self.node_command(self.postgres.port(), args))
    }

    /// A node that reaches the database through whatever listens on this port.
    fn node_command(&self, port: u16, args: &[&str]) -> Command {
        let url = self.url().replace(&format!(":{}/", self.postgres.port()), &format!(":{port}/"));
        let mut node = command(&self.world, &self.provider, args);
        node.args(["--store", &format!("{url}?application_name=node-{}", fastrand::u32(..))]);
        node
    }
}
