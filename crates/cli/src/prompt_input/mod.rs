//! Gets the prompt of `bowline run` from its argument and from standard input.

mod pipeline;

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SendError};
use std::time::{Duration, Instant};

use bowline_core::MAX_PROMPT_BYTES;
use bowline_formats::text_of;
use bowline_runtime::TaskError;

use crate::Error;
use crate::output::{to_stderr, warn};

/// How long a pipe that is not part of a pipeline may stay silent at first. CI systems leave one open and never
/// write to it.
const FIRST_BYTE_WAIT: Duration = Duration::from_secs(3);
/// How long such a pipe may stay silent once it has brought something.
const NEXT_BYTE_WAIT: Duration = Duration::from_secs(30);
/// How long any pipe is read in all, since one from `tail -f` never ends.
const TOTAL_WAIT: Duration = Duration::from_secs(1800);
const CHUNK_BYTES: usize = 64 << 10;

/// Reads standard input to its end, as the whole prompt.
pub fn read_piped_prompt() -> Result<String, Error> {
    let mut bytes = Vec::new();
    io::stdin().take(MAX_PROMPT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    decode(&bytes)
}

/// Adds to `prompt` whatever is piped in.
pub fn with_piped_input(prompt: &str) -> Result<String, Error> {
    if io::stdin().is_terminal() || prompt.trim().is_empty() {
        return Ok(prompt.to_owned());
    }
    let input = decode(&read_while_expected()?)?;
    if input.trim().is_empty() {
        return Ok(prompt.to_owned());
    }
    Ok(format!("{prompt}\n\n<stdin>\n{}\n</stdin>", input.trim_end_matches(['\r', '\n'])))
}

fn decode(bytes: &[u8]) -> Result<String, Error> {
    if bytes.len() > MAX_PROMPT_BYTES {
        return Err(TaskError::PromptTooLong.into());
    }
    // A log has NUL bytes after a crash or a rotation, and `find -print0` puts them between names.
    let without_nuls = || {
        let lines: Vec<_> = bytes.split(|&byte| byte == 0).filter(|line| !line.is_empty()).collect();
        // In UTF-16 without a BOM they stand between the letters.
        let is_utf16 =
            lines.len() > 3 && lines.iter().filter(|line| line.len() == 1).count() * 10 > lines.len() * 9;
        text_of(&if is_utf16 { lines.concat() } else { lines.join(&b'\n') })
    };
    let text = text_of(bytes).filter(|text| !text.contains('\0')).or_else(without_nuls);
    text.ok_or_else(|| Error::usage("what came on standard input is not text"))
}

/// Reads to the end of the input, or until nothing more is to be expected.
fn read_while_expected() -> io::Result<Vec<u8>> {
    let chunks = read_in_background();
    let deadline = Instant::now() + TOTAL_WAIT;
    let mut bytes = Vec::new();
    let mut is_pipeline = false;
    while bytes.len() <= MAX_PROMPT_BYTES {
        let patience = match (is_pipeline, bytes.is_empty()) {
            (true, _) => TOTAL_WAIT,
            (false, true) => FIRST_BYTE_WAIT,
            (false, false) => NEXT_BYTE_WAIT,
        };
        match chunks.recv_timeout(patience.min(deadline.saturating_duration_since(Instant::now()))) {
            Ok(Ok(chunk)) => bytes.extend(chunk),
            // `nohup` leaves a standard input that cannot be read.
            Ok(Err(_)) if bytes.is_empty() => break,
            Ok(Err(error)) => return Err(error),
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) if !is_pipeline && pipeline::feeds_stdin() => {
                to_stderr("Waiting for the command that is piped in to end; `< /dev/null` skips it.");
                is_pipeline = true;
            }
            Err(RecvTimeoutError::Timeout) => {
                // The command may have written and ended while it was being looked for.
                if !is_pipeline && let Ok(chunk) = chunks.try_recv() {
                    bytes.extend(chunk?);
                    continue;
                }
                warn(&format!(
                    "standard input has not ended, so going on with its first {} bytes; `< /dev/null` skips the wait, \
                     and the prompt `-` waits to the end",
                    bytes.len()
                ));
                break;
            }
        }
    }
    Ok(bytes)
}

/// Reads standard input on a thread, which stays blocked until the process ends if the pipe stays open.
fn read_in_background() -> Receiver<io::Result<Vec<u8>>> {
    let (sender, chunks) = mpsc::sync_channel(1);
    std::thread::spawn(move || {
        loop {
            let mut chunk = vec![0; CHUNK_BYTES];
            let read = io::stdin().read(&mut chunk).map(|length| chunk[..length].to_vec());
            let is_last = !read.as_ref().is_ok_and(|chunk| !chunk.is_empty());
            if let Err(SendError(Ok(late))) = sender.send(read)
                && !late.is_empty()
            {
                return warn(
                    "more came on standard input after the run had started, and the model does not get it",
                );
            }
            if is_last {
                return;
            }
        }
    });
    chunks
}

/// The text of a prompt that was given as an argument, which a script may have taken from a legacy file.
pub fn argument_text(argument: &OsStr) -> String {
    let decoded = text_of(argument.as_encoded_bytes());
    decoded.unwrap_or_else(|| argument.to_string_lossy().into_owned())
}

/// Moves a prompt that starts with a hyphen, such as a Markdown list, behind a `--`. A mistyped flag is left in place, to be reported as one.
pub fn protect_prompt(args: &mut Vec<OsString>) {
    let is_prose = |arg: &OsString| {
        let text = arg.to_string_lossy();
        let name = text.split('=').next().unwrap_or_default();
        let is_flag_name =
            name.trim_start_matches('-').starts_with(|first: char| first.is_ascii_alphabetic())
                && !name.starts_with("---")
                && name.chars().all(|letter| letter.is_ascii_graphic());
        text.starts_with('-') && text != "-" && !is_flag_name
    };
    if !args.iter().any(|arg| arg == "--")
        && let Some(position) = args.iter().position(is_prose)
    {
        let prompt = args.remove(position);
        args.extend(["--".into(), prompt]);
    }
}
