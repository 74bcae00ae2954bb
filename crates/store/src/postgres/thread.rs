//! A thread with an async runtime of its own, for work that must go on however busy the process's other threads are.

use std::io;
use std::sync::mpsc;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

/// Dropping it ends the thread and its tasks.
pub(super) struct RuntimeThread {
    pub handle: Handle,
    _stop: oneshot::Sender<()>,
}

impl RuntimeThread {
    pub fn start(name: &str) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        // The thread starts first. If it were refused afterwards, the runtime would be dropped in async code, which panics.
        let (runtime_sender, runtime_receiver) = mpsc::channel::<Runtime>();
        let run = move || runtime_receiver.recv().map(|runtime| runtime.block_on(stopped));
        std::thread::Builder::new().name(name.to_owned()).spawn(run)?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        runtime_sender.send(runtime).map_err(io::Error::other)?;
        Ok(Self { handle, _stop: stop })
    }
}
