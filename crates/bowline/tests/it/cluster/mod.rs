//! Several `bowline serve` nodes on one PostgreSQL database.

mod faults;
mod routing;
mod takeover;
mod traffic;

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
        let url = format!("{}?application_name=node-{}", self.url(), fastrand::u32(..));
        Server::of(command(&self.world, &self.provider, args).args(["--store", &url]))
    }
}
