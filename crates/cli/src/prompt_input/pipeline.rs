//! Tells the pipe of `slow-build | bowline run …` from one that the program that started Bowline merely left open.

use std::fs;
use std::os::unix::fs::FileTypeExt;

use rustix::process::{getpgid, getpgrp, getpid, getppid};

/// A program's output and errors, and where a shell keeps its output while it redirects a part of a script.
const OUTPUTS: [u8; 4] = [1, 2, 10, 11];
const MAX_PROCESSES: usize = 100_000;
const MAX_ANCESTORS: usize = 100;

/// Whether standard input is the output of another command, which will end it when it is done.
pub(super) fn feeds_stdin() -> bool {
    let is_pipe = fs::metadata("/dev/stdin").is_ok_and(|input| input.file_type().is_fifo());
    is_pipe && (follows_another_command() || is_output_of_a_process())
}

/// An interactive shell puts a pipeline in a process group of its own, which the first command leads.
fn follows_another_command() -> bool {
    let group = getpgrp();
    group != getpid() && getppid().is_some_and(|parent| getpgid(Some(parent)).is_ok_and(|it| it != group))
}

/// A script's pipelines have no groups of their own, but Linux shows where each process writes. A process that is
/// waiting for Bowline to end does not count.
fn is_output_of_a_process() -> bool {
    let Ok(pipe) = fs::read_link("/proc/self/fd/0") else { return false };
    let own = std::process::id().to_string();
    let ancestors: Vec<_> =
        std::iter::successors(Some(own), |id| parent_of(id)).take(MAX_ANCESTORS).collect();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten().take(MAX_PROCESSES);
    let ids = entries.filter_map(|entry| entry.file_name().into_string().ok());
    ids.filter(|id| id.parse::<u32>().is_ok() && !ancestors.contains(id)).any(|id| {
        OUTPUTS
            .iter()
            .any(|output| fs::read_link(format!("/proc/{id}/fd/{output}")).is_ok_and(|it| it == pipe))
    })
}

fn parent_of(id: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
}
