//! The cluster of any number of nodes. They send each other messages through `LISTEN` and `NOTIFY`.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bowline_core::store::{Cluster, DocumentKind, Holder, StoreError};
use tokio::sync::mpsc;
use tokio_postgres::AsyncMessage;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::PostgresStore;
use super::failure::Failure;
use super::lease::{IS_HELD, RETRY_PAUSE};
use crate::codec::text;

/// A notification holds less than 8,000 bytes, so a message goes in pieces.
const PIECE_BYTES: usize = 7900;
const MAX_MESSAGE_BYTES: usize = 128 << 20;
/// How many messages may wait in this process to be read. Further ones wait in PostgreSQL.
const MAX_UNREAD: usize = 64;
/// How often the listener pings the server, and how long it waits for the answer before it connects again.
const PING: Duration = Duration::from_secs(5);
/// What a joining node sends to see whether it can hear. It is not a piece of a message, so every node ignores it.
const GREETING: &str = "hello";

#[async_trait]
impl Cluster for PostgresStore {
    fn has_peers(&self) -> bool {
        true
    }

    fn lease_time(&self) -> Duration {
        self.leases.duration
    }

    fn lease_deadline(&self) -> Option<Instant> {
        self.leases.deadline()
    }

    async fn join(&self) -> Result<mpsc::Receiver<String>, StoreError> {
        self.leases.is_node.store(true, Ordering::Relaxed);
        let (sender, messages) = mpsc::channel(MAX_UNREAD);
        let has_listened = CancellationToken::new();
        let has_heard = CancellationToken::new();
        let listener =
            tokio::spawn(self.clone().keep_listening(sender, has_listened.clone(), has_heard.clone()));
        if let Some(ended) = has_listened.run_until_cancelled(listener).await {
            return Err(self.database.error(ended.unwrap_or_else(|_| closed())));
        }
        // A node that hears nothing would take sessions that no other node could reach.
        self.database.query("SELECT pg_notify($1, $2)", &[&&*self.channel, &GREETING]).await?;
        match tokio::time::timeout(PING, has_heard.cancelled()).await {
            Ok(()) => Ok(messages),
            Err(_) => {
                Err(self.database.error(Failure::needs_session_mode("its notifications do not arrive")))
            }
        }
    }

    async fn broadcast(&self, message: &str) -> Result<(), StoreError> {
        // The notifications of one transaction arrive together and in order.
        const NOTIFY: &str = "SELECT count(pg_notify($1, piece)) FROM unnest($2::text[]) AS piece";
        self.database.query(NOTIFY, &[&&*self.channel, &split(message)]).await?;
        Ok(())
    }

    async fn holder(&self, id: &str) -> Result<Holder, StoreError> {
        const HOLDER: &str = "SELECT is_node FROM bowline_sessions s JOIN bowline_leases l ON l.id = s.lease
                              WHERE s.id = $1 AND expires_at > clock_timestamp()";
        Ok(match self.database.query(HOLDER, &[&id.as_bytes()]).await?.first().map(|row| row.get(0)) {
            Some(true) => Holder::Node,
            Some(false) => Holder::Standalone,
            None => Holder::Nobody,
        })
    }

    async fn orphans(&self) -> Result<Vec<String>, StoreError> {
        let sql = format!(
            "SELECT id FROM bowline_sessions s
             WHERE key IN (SELECT session FROM bowline_documents WHERE kind IN ($1, $2)) AND NOT {IS_HELD}"
        );
        let rows =
            self.database.query(&sql, &[&DocumentKind::Queue.name(), &DocumentKind::Jobs.name()]).await?;
        Ok(rows.iter().map(|row| text(row.get(0))).collect())
    }
}

impl PostgresStore {
    /// Passes broadcasts on to `messages` until its receiver is dropped, and connects again after each failure.
    /// If the very first connection fails, it returns that failure instead.
    async fn keep_listening(
        self,
        messages: mpsc::Sender<String>,
        has_listened: CancellationToken,
        has_heard: CancellationToken,
    ) -> Failure {
        let mut is_in_outage = false;
        loop {
            let mut was_connected = false;
            let on_listening = || {
                was_connected = true;
                has_listened.cancel();
                if std::mem::take(&mut is_in_outage) {
                    info!("receiving the other nodes' broadcasts again");
                }
            };
            let failure = tokio::select! {
                Err(failure) = self.listen(&messages, &has_heard, on_listening) => failure,
                () = messages.closed() => return closed(),
            };
            if !has_listened.is_cancelled() {
                return failure;
            }
            if was_connected {
                is_in_outage = true;
                warn!(error = %self.database.error(failure), "lost the connection for broadcasts; reconnecting");
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Passes broadcasts on until the connection fails. Calls `on_listening` whenever the server confirms `LISTEN`.
    async fn listen(
        &self,
        messages: &mpsc::Sender<String>,
        has_heard: &CancellationToken,
        mut on_listening: impl FnMut(),
    ) -> Result<Infallible, Failure> {
        let silent = |_| Failure::Transient("it does not answer".to_owned());
        let connecting = tokio::time::timeout(PING, self.address.config.connect(self.tls.clone()));
        let (client, mut connection) = connecting.await.map_err(silent)??;
        let receiving = async {
            let mut message = String::new();
            while let Some(received) = poll_fn(|context| connection.poll_message(context)).await {
                let AsyncMessage::Notification(notification) = received? else { continue };
                has_heard.cancel();
                if let Some(whole) = reassemble(&mut message, notification.payload())
                    && messages.send(whole).await.is_err()
                {
                    break;
                }
            }
            Err(closed())
        };
        // Repeating `LISTEN` changes nothing, so it also serves as the ping.
        let pinging = async {
            let listen = format!("LISTEN \"{}\"", self.channel.replace('"', "\"\""));
            loop {
                tokio::time::timeout(PING, client.batch_execute(&listen)).await.map_err(silent)??;
                on_listening();
                tokio::time::sleep(PING).await;
            }
        };
        tokio::select! {
            failed = receiving => failed,
            failed = pinging => failed,
        }
    }
}

fn closed() -> Failure {
    Failure::Transient("it closed the connection".to_owned())
}

/// Splits a message into pieces that each fit a notification. A piece starts with the number of pieces that follow
/// it. That marks the last one, and keeps PostgreSQL from dropping a piece as a duplicate of another.
fn split(mut message: &str) -> Vec<String> {
    let mut parts = Vec::new();
    while !message.is_empty() {
        let (part, rest) = message.split_at(message.floor_char_boundary(PIECE_BYTES));
        parts.push(part);
        message = rest;
    }
    (0..parts.len()).rev().zip(parts).map(|(left, part)| format!("{left} {part}")).collect()
}

/// Adds a piece to `message`, and returns the whole message if the piece was its last.
fn reassemble(message: &mut String, piece: &str) -> Option<String> {
    let (left, part) = piece.split_once(' ')?;
    if message.len() < MAX_MESSAGE_BYTES {
        message.push_str(part);
    }
    (left == "0").then(|| std::mem::take(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_split_between_characters_and_put_together_again() {
        let message = format!("x{}", "é".repeat(PIECE_BYTES));
        let pieces = split(&message);
        assert!(pieces.iter().all(|piece| piece.len() < 8000));
        let mut buffer = String::new();
        let results: Vec<_> = pieces.iter().map(|piece| reassemble(&mut buffer, piece)).collect();
        assert_eq!(results, [None, None, Some(message)]);
        assert_eq!(buffer, "");
    }
}
