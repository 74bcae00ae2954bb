//! Turns SIGINT and SIGTERM into the cancellation of a token.

use bowline_runtime::{CancellationToken, Outcome};
use tokio::signal::unix::{SignalKind, signal};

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
