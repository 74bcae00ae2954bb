//! The threads that serve connections.
//!
//! A connection stays on one of them, with its upstream connection. A scheduler that shares work would move a
//! request between processors at each wait, and away from the cache that holds its body.

use std::io;
use std::sync::{Arc, mpsc};

use bowline_model::Transport;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

/// Each has its own pool of upstream connections, so more would mostly add handshakes.
const MAX_LANES: usize = 8;
/// How many polls, and so chunks of a large request, pass before a lane looks at its other sockets.
const POLLS_PER_TURN: u32 = 16;

/// Each of its connections holds it.
pub(crate) struct Lane {
    pub runtime: Handle,
    pub transport: Transport,
}

pub(crate) struct Lanes {
    /// Each with what stops its thread when it is dropped.
    running: Vec<(Arc<Lane>, oneshot::Sender<()>)>,
    most: usize,
}

impl Lanes {
    pub fn new() -> Self {
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        Self { running: Vec::new(), most: processors.min(MAX_LANES) }
    }

    /// The one with the fewest holders. One more is started if all have some.
    pub fn quietest(&mut self) -> Option<Arc<Lane>> {
        if self.running.len() < self.most && self.running.iter().all(|(lane, _)| Arc::strong_count(lane) > 1)
        {
            self.running.extend(start().ok());
        }
        self.running.iter().map(|(lane, _)| lane).min_by_key(|lane| Arc::strong_count(lane)).cloned()
    }
}

fn start() -> io::Result<(Arc<Lane>, oneshot::Sender<()>)> {
    let ((stop, stopped), (hand_over, handed)) = (oneshot::channel(), mpsc::channel::<Runtime>());
    // The thread comes first: were it refused, dropping its runtime here would panic.
    let serve = move || handed.recv().map(|runtime| runtime.block_on(stopped));
    std::thread::Builder::new().name("proxy-lane".into()).spawn(serve)?;
    let runtime = Builder::new_current_thread().event_interval(POLLS_PER_TURN).enable_all().build()?;
    let lane = Arc::new(Lane { runtime: runtime.handle().clone(), transport: Transport::default() });
    hand_over.send(runtime).map_err(io::Error::other)?;
    Ok((lane, stop))
}
