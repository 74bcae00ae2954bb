//! Turns SIGINT and SIGTERM into the cancellation of a token, and the end of a parent into SIGTERM.

use std::time::Duration;

use bowline_runtime::{CancellationToken, Outcome};
use rustix::process::{Pid, Signal, getpid, getppid, kill_process, test_kill_process};
use tokio::signal::unix::{SignalKind, signal};

const PARENT_POLL: Duration = Duration::from_millis(100);
/// How long a command has to stop in good order after its parent has ended.
const PARENT_GRACE: Duration = Duration::from_secs(10);

/// Returns a token that the first signal cancels. The second ends the process at once, which a session's log
/// survives.
pub fn abort_on_interrupt() -> std::io::Result<CancellationToken> {
    abort_on_interrupt_unless(|| false)
}

/// The same, but SIGINT is ignored while `is_handled` says that a child gets it instead.
pub fn abort_on_interrupt_unless(
    is_handled: impl Fn() -> bool + Send + 'static,
) -> std::io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let token = CancellationToken::new();
    let abort = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => if is_handled() { continue },
                _ = terminate.recv() => {}
            }
            if abort.is_cancelled() {
                std::process::exit(Outcome::Aborted.exit_code().into());
            }
            abort.cancel();
        }
    });
    Ok(token)
}

/// Stops this process when another ends. It polls, because `PR_SET_PDEATHSIG` is Linux's alone and fires when the
/// thread that started this process ends.
pub fn stop_with_parent(parent: i32) -> std::io::Result<()> {
    let parent = Pid::from_raw(parent);
    // A dead process keeps its id until it is reaped, but its children get a new parent at once.
    let is_own_parent = getppid() == parent;
    let is_alive = move || {
        if is_own_parent {
            getppid() == parent
        } else {
            parent.is_some_and(|id| test_kill_process(id) != Err(rustix::io::Errno::SRCH))
        }
    };
    let watch = move || {
        while is_alive() {
            std::thread::sleep(PARENT_POLL);
        }
        if kill_process(getpid(), Signal::TERM).is_ok() {
            std::thread::sleep(PARENT_GRACE);
        }
        std::process::exit(Outcome::Aborted.exit_code().into());
    };
    std::thread::Builder::new().name("parent".to_owned()).spawn(watch).map(drop)
}
