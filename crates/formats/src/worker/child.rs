//! The child process's side: it limits itself, and answers one request.

use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{MAX_MEMORY_BYTES, MAX_TIME, PROGRAM, Request, WORKER_VARIABLE, answer_on_large_stack};

/// On Linux this path still leads to the running program after an upgrade has replaced its file.
const RUNNING_PROGRAM: &str = "/proc/self/exe";

/// The loader calls this before `main`, so a program that embeds Bowline serves as its own child with no set-up.
#[cfg(target_os = "linux")]
#[used]
#[allow(unsafe_code, reason = "the loader finds the function by its section")]
// SAFETY: the section holds pointers to C functions, and this is one. Of the standard library it needs only the
// environment, the allocator, threads and standard input and output, which all work before `main`.
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = serve_if_child;

/// Makes Bowline parse documents in child processes, which have a limit on memory and on time. On Linux it does so
/// without this call.
///
/// Call it first in `main`. Each child is this same program, and in a child the call does not return.
pub fn isolate_parsers() {
    serve_if_child();
    let is_linux = cfg!(target_os = "linux");
    PROGRAM
        .get_or_init(|| if is_linux { Some(RUNNING_PROGRAM.into()) } else { std::env::current_exe().ok() });
}

/// Turns the child processes and their limits off, for a fuzzer that has to see which code an input reaches.
#[doc(hidden)]
pub fn parse_in_this_process() {
    PROGRAM.get_or_init(|| None);
}

/// The running program, if it serves before `main`. It does not if Bowline is in a shared library that it loads.
pub(super) fn program_that_serves_by_itself() -> Option<PathBuf> {
    let program = std::fs::read_link(RUNNING_PROGRAM).ok().filter(|_| cfg!(target_os = "linux"))?;
    let mappings = std::fs::read("/proc/self/maps").ok()?;
    let code = serve_if_child as *const () as usize;
    let holds_code = |line: &&str| {
        let mut bounds = line.split(['-', ' ']).map(|number| usize::from_str_radix(number, 16).unwrap_or(0));
        bounds.next().zip(bounds.next()).is_some_and(|(start, end)| (start..end).contains(&code))
    };
    let mappings = String::from_utf8_lossy(&mappings);
    mappings.lines().find(holds_code)?.ends_with(&*program.to_string_lossy()).then(|| RUNNING_PROGRAM.into())
}

extern "C" fn serve_if_child() {
    if std::env::var_os(WORKER_VARIABLE).is_some() {
        // The parent learns of a failure from the missing answer.
        std::process::exit(i32::from(serve().is_err()));
    }
}

fn serve() -> io::Result<()> {
    // macOS does not enforce a limit on memory, and refuses to set one.
    if cfg!(target_os = "linux") {
        lower_limit(Resource::As, MAX_MEMORY_BYTES)?;
    }
    // This ends a child whose parent has died, and so cannot kill it.
    lower_limit(Resource::Cpu, MAX_TIME.as_secs() + 1)?;
    lower_limit(Resource::Core, 0)?;

    let mut input = io::stdin().lock();
    let mut line = String::new();
    input.read_line(&mut line)?;
    let request: Request = serde_json::from_str(&line)?;
    let mut files = Vec::new();
    for size in &request.file_sizes {
        let mut file = Vec::with_capacity(*size);
        input.by_ref().take(*size as u64).read_to_end(&mut file)?;
        files.push(file);
    }
    let answer = answer_on_large_stack(&request, &files.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    let mut output = io::stdout().lock();
    output.write_all(&answer)?;
    output.write_all(b"\n")?;
    output.flush()
}

fn lower_limit(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = Some(getrlimit(resource).current.map_or(limit, |current| current.min(limit)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}
