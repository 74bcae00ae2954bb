//! Opening and closing sessions.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bowline_agent::store::{SessionInfo, Shelf, StoreError};
use bowline_agent::{Activity, Session};
use futures_util::future::join_all;
use tokio::sync::OwnedSemaphorePermit;

use super::approvals::Asker;
use super::{Channel, Hub, locked};
use crate::{Attendance, HubError};

/// How often idle sessions are looked for, and stored work that could not be taken up is tried again.
const ROUND: Duration = Duration::from_secs(1);

impl Hub {
    pub(super) async fn opened(&self, channel: &Channel, mut info: SessionInfo) -> Result<Session, HubError> {
        let _changing = channel.changing.lock().await;
        if let Some(session) = channel.session() {
            return Ok(session);
        }
        self.ensure_running()?;
        info.workspace = self.workspace(&info).await?;
        let (permit, feed) = (self.make_room().await?, channel.feed.clone());
        let attendance = Attendance {
            model: self.chosen_model(&info.id).await?,
            approver: Arc::new(Asker { feed: feed.clone(), time: self.0.options.approval_time }),
            observer: Arc::new(move |event| feed.observe(event)),
        };
        let (session, introduction) = self.0.host.open(info, attendance).await?;
        *locked(&channel.introduction) = Arc::new(introduction);
        *locked(&channel.open) = Some((session.clone(), permit));
        Ok(session)
    }

    /// Closes idle sessions, the longest idle first, until there is room for one more.
    async fn make_room(&self) -> Result<OwnedSemaphorePermit, HubError> {
        if let Ok(permit) = self.0.room.clone().try_acquire_owned() {
            return Ok(permit);
        }
        let mut channels = self.channels();
        channels.sort_by_cached_key(|channel| channel.feed.last_used());
        for channel in channels {
            if let Some(permit) = channel.close_if_idle().await {
                return Ok(permit);
            }
        }
        self.0.room.clone().try_acquire_owned().map_err(|_| HubError::Full(self.0.options.max_open))
    }

    /// Closes a session now if it has nothing to do and nobody follows it, as when its client has left.
    pub async fn release(&self, id: &str) {
        if let Some(channel) = self.channel(id) {
            let _ = tokio::spawn(async move { channel.close_if_idle().await }).await;
        }
    }

    /// Closes a session whatever it is doing, for a caller who is its only user.
    pub async fn close(&self, id: &str) {
        if let Some(channel) = self.channel(id) {
            let _changing = channel.changing.lock().await;
            channel.close(Duration::ZERO).await;
        }
    }

    /// Aborts a session's turns, removes it with its log, and ends its subscriptions. Its files stay.
    pub async fn delete(&self, info: &SessionInfo) -> Result<(), HubError> {
        let (hub, hold) = (self.clone(), self.hold(&info.id));
        tokio::spawn(async move {
            let channel = &hold.0;
            let _changing = channel.changing.lock().await;
            channel.close(Duration::ZERO).await;
            bowline_agent::subagent::delete_family(&**hub.0.host.store(), &channel.id).await?;
            channel.feed.deleted.cancel();
            Ok(())
        })
        .await?
    }

    pub(super) async fn tidy(self) {
        while self.0.closing.run_until_cancelled(tokio::time::sleep(ROUND)).await.is_some() {
            let mut stale = self.channels();
            stale.retain(|channel| channel.feed.last_used().elapsed() >= self.0.options.idle_time);
            join_all(stale.iter().map(|channel| channel.close_if_idle())).await;
            locked(&self.0.channels).retain(|_, channel| channel.is_held() || channel.session().is_some());
        }
    }

    /// Opens every served session that has stored prompts, so that they go on. Those for which there is no
    /// room yet, or which another process holds, are tried again in the background. Also reports lost jobs,
    /// and starts to fire schedules.
    pub async fn recover(&self) -> Result<(), HubError> {
        let shelved = self.0.host.store().shelved(Shelf::Queue, None).await?;
        let mut left = self.take_up(shelved.into_iter().map(|shelved| shelved.session).collect()).await;
        // Where these are busy, their jobs are alive.
        let with_jobs = self.0.host.store().shelved(Shelf::Jobs, None).await?;
        self.take_up(with_jobs.into_iter().map(|shelved| shelved.session).collect()).await;
        tokio::spawn(self.clone().keep_timetable());
        let hub = self.clone();
        tokio::spawn(async move {
            while !left.is_empty() {
                tokio::time::sleep(ROUND).await;
                left = hub.take_up(left).await;
            }
        });
        Ok(())
    }

    /// Returns those that are worth another try.
    async fn take_up(&self, ids: BTreeSet<String>) -> BTreeSet<String> {
        let (mut left, mut is_full) = (BTreeSet::new(), false);
        for id in ids {
            if is_full {
                left.insert(id);
                continue;
            }
            let opening = async {
                let info = self.find(&id).await?;
                // A subagent ends with the process that ran it.
                if info.parent().is_some() { Ok(()) } else { self.open(&info).await.map(drop) }
            };
            match opening.await {
                Ok(()) | Err(HubError::NoSession(_) | HubError::ShuttingDown) => {}
                Err(error @ (HubError::Full(_) | HubError::Store(StoreError::Busy(_)))) => {
                    is_full = matches!(error, HubError::Full(_));
                    left.insert(id);
                }
                Err(error) => self.0.host.warn(&format!("the prompts stored in session {id} wait: {error}")),
            }
        }
        left
    }

    /// Starts no further turn, gives the running ones `grace` to end, and closes every session. Stored
    /// prompts stay. Subscriptions end once they have given the last event.
    pub async fn shutdown(&self, grace: Duration) {
        self.0.closing.cancel();
        join_all(self.channels().iter().map(|channel| async move {
            // Draining must not keep out a caller who comes to abort the turn.
            let session = {
                let _changing = channel.changing.lock().await;
                channel.session()
            };
            if session.is_some() {
                channel.close(grace).await;
            }
        }))
        .await;
        self.0.closed.cancel();
    }
}

impl Channel {
    async fn close(&self, grace: Duration) -> Option<OwnedSemaphorePermit> {
        self.session()?.close(grace).await;
        locked(&self.open).take().map(|(_, permit)| permit)
    }

    async fn close_if_idle(&self) -> Option<OwnedSemaphorePermit> {
        let _changing = self.changing.try_lock().ok()?;
        if self.is_held() || self.session()?.activity().await != Activity::default() {
            return None;
        }
        self.close(Duration::ZERO).await
    }
}
