//! Keeps a connection on its thread while it has work in hand.
//!
//! hyper passes each chunk of a request to the handler by waking their common task. Tokio takes that for a
//! yield and rouses another thread to steal the task, which costs more than the chunk does.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// Polls in a row, and so chunks, before other connections get their turn.
const MAX_POLLS: usize = 16;

const WAITING: u8 = 0;
const POLLING: u8 = 1;
/// Another poll is certain.
const WOKEN: u8 = 2;

#[derive(Default)]
struct Signal {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, SeqCst) == WAITING {
            self.task.wake();
        }
    }
}

/// Runs `work`. When it is woken during a poll, it is polled again without going through the scheduler.
pub(crate) async fn repolled<T>(work: impl Future<Output = T>) -> T {
    let (mut work, signal) = (pin!(work), Arc::new(Signal::default()));
    let waker = Waker::from(Arc::clone(&signal));
    loop {
        let turn = poll_fn(|task| {
            signal.task.register(task.waker());
            for _ in 0..MAX_POLLS {
                signal.state.swap(POLLING, SeqCst);
                let polled = work.as_mut().poll(&mut Context::from_waker(&waker));
                if polled.is_ready()
                    || signal.state.compare_exchange(POLLING, WAITING, SeqCst, SeqCst).is_ok()
                {
                    return polled.map(Some);
                }
            }
            Poll::Ready(None)
        });
        match turn.await {
            Some(output) => return output,
            // Unlike a wake, this lets the runtime look at its sockets first.
            None => tokio::task::yield_now().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_keeps_waking_itself_ends_and_lets_others_run() {
        let (mut polls, mut turns) = (0, 0);
        let mut work = pin!(repolled(poll_fn(|context| {
            polls += 1;
            context.waker().wake_by_ref();
            if polls == 3 * MAX_POLLS { Poll::Ready(()) } else { Poll::Pending }
        })));
        poll_fn(|context| {
            turns += 1;
            work.as_mut().poll(context)
        })
        .await;
        assert_eq!(turns, 3);
    }

    #[tokio::test]
    async fn no_wake_from_another_thread_is_lost() {
        let (sender, mut numbers) = tokio::sync::mpsc::channel(1);
        std::thread::spawn(move || (0..2000).try_for_each(|number| sender.blocking_send(number)));
        let adding = repolled(async move {
            let mut sum = 0;
            while let Some(number) = numbers.recv().await {
                sum += number;
            }
            sum
        });
        assert_eq!(adding.await, 1999 * 1000);
    }
}
