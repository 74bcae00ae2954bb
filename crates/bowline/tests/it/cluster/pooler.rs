//! PostgreSQL behind PgBouncer.

use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use bowline_testkit::{Postgres, Reply};
use serde_json::json;

use super::{BRIEF, Cluster};
use crate::serve::Server;
use crate::support::*;

/// Stopped when it is dropped.
struct PgBouncer {
    process: Child,
    port: u16,
}

impl PgBouncer {
    /// `None` if it is not installed.
    fn start(postgres: &Postgres, pool_mode: &str) -> Option<Self> {
        let Ok(program) = which::which("/usr/sbin/pgbouncer").or_else(|_| which::which("pgbouncer")) else {
            bowline_testkit::skip("PgBouncer");
            return None;
        };
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let users = postgres.write("users.txt", format!("\"bowline\" \"{}\"", Postgres::PASSWORD)).unwrap();
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = plain\nauth_file = {}\npool_mode = {pool_mode}\n",
            postgres.port(),
            users.display()
        );
        let settings = postgres.write("pgbouncer.ini", settings).unwrap();
        let mut command = Command::new(program);
        // It refuses to run as root, so it runs as the owner of the database's files.
        command.uid(std::os::unix::fs::MetadataExt::uid(&settings.metadata().unwrap()));
        let process = command.arg(settings).env_clear().stderr(Stdio::null()).spawn().unwrap();
        let pooler = Self { process, port };
        wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        Some(pooler)
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn in_session_mode_nodes_forward_prompts_and_take_over() {
    let Some(cluster) = Cluster::new(BRIEF, [done(), Reply::stall(), done()]) else { return };
    let Some(pooler) = PgBouncer::start(&cluster.postgres, "session") else { return };
    let [owner, other] = [(); 2].map(|()| Server::of(&mut cluster.node_command(pooler.port, &[])));
    let session = owner.session(json!({}));
    owner.ask(&session, "Open it");
    let turn = other.submit(&session, json!({"prompt": "Forwarded"}));
    assert!(cluster.provider.wait_for_requests(2));
    assert_eq!(other.metric("sessions_open"), 0.0);
    drop(owner);
    assert_eq!(other.finished(&turn)["outcome"], "completed");
}

#[test]
fn in_any_other_mode_a_node_does_not_start_and_says_why() {
    let Some(cluster) = Cluster::new(BRIEF, []) else { return };
    // Statement mode allows no transaction, so it is tried once the tables are there.
    for pool_mode in ["transaction", "statement"] {
        let Some(pooler) = PgBouncer::start(&cluster.postgres, pool_mode) else { return };
        Ran::of(&mut cluster.node_command(pooler.port, &[])).exits(1).says("set its pool_mode to session");
        drop(cluster.node(&[]));
    }
}
