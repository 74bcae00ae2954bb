//! Runs another agent as if Bowline were not in between: on the same terminal, with its signals and status.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use bowline_runtime::CancellationToken;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpgrp, getpid, kill_process, waitid};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

const WATCHED: [Signal; 7] =
    [Signal::INT, Signal::QUIT, Signal::TERM, Signal::HUP, Signal::USR1, Signal::USR2, Signal::CHILD];

/// How long a child has to end after SIGTERM.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// Runs the client to its end, or until `stop` is cancelled. Returns its exit status, or 128 plus the number of the signal
/// that ended it. With `input`, that is its standard input.
pub async fn run(mut command: Command, input: Option<&str>, stop: &CancellationToken) -> io::Result<u8> {
    if let Some(input) = input {
        let mut file = tempfile::tempfile()?;
        file.write_all(input.as_bytes())?;
        file.rewind()?;
        command.stdin(file);
    }
    let (sender, mut signals) = mpsc::channel(WATCHED.len());
    for watched in WATCHED {
        let mut stream = signal(SignalKind::from_raw(watched.as_raw()))?;
        let sender = sender.clone();
        tokio::spawn(
            async move { while stream.recv().await.is_some() && sender.send(watched).await.is_ok() {} },
        );
    }
    let mut child = command.spawn().map_err(|cause| {
        io::Error::new(cause.kind(), format!("{}: {cause}", command.as_std().get_program().display()))
    })?;
    let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    let mut stopping = std::pin::pin!(async {
        stop.cancelled().await;
        pid.into_iter().for_each(|pid| forward_signal(Signal::TERM, pid));
        tokio::time::sleep(STOP_GRACE).await;
        pid.into_iter().for_each(|pid| forward_signal(Signal::KILL, pid));
        std::future::pending::<Infallible>().await
    });
    loop {
        tokio::select! {
            never = &mut stopping => match never {},
            status = child.wait() => {
                let status = status?;
                let code = status.code().or(status.signal().map(|number| 128 + number));
                return Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(1));
            }
            Some(received) = signals.recv() => {
                if let Some(pid) = pid {
                    forward_signal(received, pid);
                }
            }
        }
    }
}

fn forward_signal(received: Signal, child: Pid) {
    let stopped = || waitid(WaitId::Pid(child), WaitIdOptions::STOPPED | WaitIdOptions::NOHANG);
    let sent = match received {
        // A client that reads Ctrl-Z as a key stops only itself, but the shell is waiting for this process.
        // So stop too, and continue the client when the shell continues this process.
        Signal::CHILD if has_terminal() && stopped().is_ok_and(|stop| stop.is_some()) => {
            kill_process(getpid(), Signal::STOP).and_then(|()| kill_process(child, Signal::CONT))
        }
        Signal::CHILD => Ok(()),
        // The terminal has sent it to the client too, and a second Ctrl-C would mean "quit".
        Signal::INT | Signal::QUIT if has_terminal() => Ok(()),
        _ => kill_process(child, received),
    };
    if let Err(error) = sent {
        // This is expected if the client has just ended.
        tracing::debug!(%error, "could not forward a signal to the client");
    }
}

/// Whether this is the foreground job of a terminal.
fn has_terminal() -> bool {
    File::open("/dev/tty").is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}
