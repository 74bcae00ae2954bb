//! Parses files in a child process that has a limit on memory and on time, so that no file can take Bowline with it.
//!
//! The child is this same program, started with [`WORKER_VARIABLE`] set. It reads one [`Request`] and its files
//! from standard input, writes the answer as JSON, and exits.

mod child;
mod job;

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};

pub use child::{isolate_parsers, parse_in_this_process};
use job::Request;
pub(crate) use job::{Binary, Job};
use serde::de::DeserializeOwned;

use crate::DocumentError;

const WORKER_ARGUMENT: &str = "--parse-file-from-stdin";
/// A variable, because not every C library makes the arguments known before `main`. The argument tells a person
/// what the process is.
const WORKER_VARIABLE: &str = "BOWLINE_IS_PARSER_PROCESS";
const MAX_MEMORY_BYTES: u64 = 2 << 30;
const MAX_TIME: Duration = Duration::from_secs(45);
const MAX_ANSWER_BYTES: u64 = 512 << 20;
const CANCEL_INTERVAL: Duration = Duration::from_millis(50);
/// Parsers recurse on nested input.
const STACK_BYTES: usize = 64 << 20;
/// One heap that grows in huge pages and never shrinks, which saves a large file a fifth of its time in page faults.
/// Other C libraries than glibc ignore this.
const ALLOCATOR_SETTINGS: &str =
    "glibc.malloc.arena_max=1:glibc.malloc.hugetlb=1:glibc.malloc.trim_threshold=1073741824";

/// The program to start. If there is none, files are parsed in this process.
static PROGRAM: OnceLock<Option<PathBuf>> = OnceLock::new();

/// Says whether the work should stop.
pub type Cancelled<'a> = &'a dyn Fn() -> bool;

/// How a child ended without an answer.
enum Failure {
    TimedOut,
    Crashed,
    Cancelled,
    NotStarted(io::Error),
}

/// Does a job on `files`, and blocks until it is done. `T` must be what that job answers with.
pub(crate) fn run<T: DeserializeOwned>(
    job: Job,
    files: &[&[u8]],
    is_cancelled: Cancelled,
) -> Result<T, DocumentError> {
    let mut request =
        Request { job, calculates: true, file_sizes: files.iter().map(|it| it.len()).collect() };
    let mut answer = ask(&request, files, is_cancelled);
    // A workbook that is too much to calculate can still be read.
    if matches!(answer, Err(Failure::TimedOut | Failure::Crashed)) && request.job.may_calculate() {
        request.calculates = false;
        answer = ask(&request, files, is_cancelled);
    }
    let answer = answer.map_err(|failure| match failure {
        Failure::TimedOut => {
            DocumentError::TooLarge(format!("parsing it takes over {} s", MAX_TIME.as_secs()))
        }
        Failure::Crashed => DocumentError::TooLarge(format!(
            "parsing it needs over {} GiB of memory, or it nests too deeply",
            MAX_MEMORY_BYTES >> 30
        )),
        Failure::Cancelled => DocumentError::NotRead("cancelled".into()),
        Failure::NotStarted(error) => DocumentError::NotRead(format!("the parser could not start: {error}")),
    })?;
    serde_json::from_slice(&answer)
        .map_err(|error| DocumentError::NotRead(format!("the parser's answer is malformed: {error}")))?
}

fn ask(request: &Request, files: &[&[u8]], is_cancelled: Cancelled) -> Result<Vec<u8>, Failure> {
    let Some(program) = PROGRAM.get_or_init(child::program_that_serves_by_itself) else {
        return answer_on_large_stack(request, files).map_err(Failure::NotStarted);
    };
    let mut child = Command::new(program)
        .arg(WORKER_ARGUMENT)
        .env_clear()
        .env(WORKER_VARIABLE, "1")
        .env("GLIBC_TUNABLES", ALLOCATOR_SETTINGS)
        .envs(std::env::vars_os().filter(|(name, _)| name == "TMPDIR" || name == "LD_LIBRARY_PATH"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .map_err(Failure::NotStarted)?;
    let pipes = child.stdin.take().zip(child.stdout.take());
    let (sender, receiver) = mpsc::channel();
    std::thread::scope(|scope| {
        let talk = move || {
            // Sending fails only if the caller has stopped waiting.
            _ = sender.send(pipes.map(|(input, output)| exchange(request, files, input, output)));
        };
        let started = std::thread::Builder::new().spawn_scoped(scope, talk);
        let answer = started.map_err(Failure::NotStarted).and_then(|_| wait(&receiver, is_cancelled));
        // Killing the child closes the pipes, which ends the thread. Both calls fail only if it is gone already.
        _ = child.kill();
        _ = child.wait();
        answer
    })
}

/// The child reads all of its input before it writes, so one thread can do both.
fn exchange(
    request: &Request,
    files: &[&[u8]],
    mut input: impl Write,
    output: impl Read,
) -> io::Result<Vec<u8>> {
    input.write_all(&serde_json::to_vec(request)?)?;
    input.write_all(b"\n")?;
    for file in files {
        input.write_all(file)?;
    }
    let mut answer = Vec::new();
    io::BufRead::read_until(&mut io::BufReader::new(output.take(MAX_ANSWER_BYTES)), b'\n', &mut answer)?;
    if answer.ends_with(b"\n") { Ok(answer) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

fn wait(
    receiver: &mpsc::Receiver<Option<io::Result<Vec<u8>>>>,
    is_cancelled: Cancelled,
) -> Result<Vec<u8>, Failure> {
    let deadline = Instant::now() + MAX_TIME;
    loop {
        match receiver.recv_timeout(CANCEL_INTERVAL) {
            Ok(Some(Ok(answer))) => return Ok(answer),
            Err(mpsc::RecvTimeoutError::Timeout) if is_cancelled() => return Err(Failure::Cancelled),
            Err(mpsc::RecvTimeoutError::Timeout) if Instant::now() >= deadline => {
                return Err(Failure::TimedOut);
            }
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            _ => return Err(Failure::Crashed),
        }
    }
}

/// Does the job on a thread of its own. A panic becomes an error: the parsers are third-party code, and their
/// input is untrusted.
fn answer_on_large_stack(request: &Request, files: &[&[u8]]) -> io::Result<Vec<u8>> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || request.answer(files))?;
        let unparsed = DocumentError::Damaged("its structure could not be parsed".into());
        Ok(thread.join().unwrap_or_else(|_| serde_json::to_vec(&Err::<(), _>(unparsed)))?)
    })
}
