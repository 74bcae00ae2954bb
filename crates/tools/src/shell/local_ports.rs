//! Brings the ports of `--allow-domain localhost:PORT` from the machine's loopback to the commands' private one.
//!
//! So `localhost` keeps one meaning for commands: their own servers are there too. It also serves programs that know
//! no HTTP proxy, such as a database's client.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::Policy;

const MAX_CONNECTIONS: usize = 256;
/// How `/proc/net/tcp` writes the state of a listening socket.
const LISTENING: &str = "0A";

/// The tasks that forward each port. They end when they are dropped.
#[derive(Debug, Default)]
pub(super) struct LocalPorts(BTreeMap<u16, JoinSet<()>>);

impl LocalPorts {
    /// Forwards the allowed ports at which the machine has a server now. The others stay free for commands.
    pub fn refresh(&mut self, policy: &Policy) {
        let allowed = policy.domains.loopback_addresses();
        if allowed.is_empty() {
            return;
        }
        let served = listening_ports();
        self.0.retain(|port, tasks| served.contains(port) && !tasks.is_empty());
        for (port, addresses) in allowed.into_iter().filter(|(port, _)| served.contains(port)) {
            self.0.entry(port).or_insert_with(|| {
                let mut tasks = JoinSet::new();
                for &address in &addresses {
                    match listen(policy, address) {
                        Ok(listener) => drop(tasks.spawn(forward(listener, addresses.clone()))),
                        // A job has the port, or the machine has no IPv6.
                        Err(error) => {
                            tracing::debug!(%address, %error, "could not forward a port to commands")
                        }
                    }
                }
                tasks
            });
        }
    }
}

fn listen(policy: &Policy, address: SocketAddr) -> io::Result<TcpListener> {
    let listener = policy.sandbox.listen_inside(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// A trial connection would tell too, but some servers take only one.
fn listening_ports() -> BTreeSet<u16> {
    // The second table is missing on a machine without IPv6.
    let tables =
        ["/proc/net/tcp", "/proc/net/tcp6"].map(|file| std::fs::read_to_string(file).unwrap_or_default());
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}

async fn forward(listener: TcpListener, targets: Vec<SocketAddr>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((client, _)) => drop(connections.spawn(relay(client, targets.clone()))),
            Err(error) => {
                tracing::warn!(%error, "could not accept a command's connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn relay(mut client: TcpStream, targets: Vec<SocketAddr>) {
    let relayed = async {
        let mut server = TcpStream::connect(&targets[..]).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    };
    if let Err(error) = relayed.await {
        tracing::debug!(%error, "a command's connection broke");
    }
}
