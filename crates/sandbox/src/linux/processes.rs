//! Reads from `/proc` what a command's processes use.

use std::fs;

/// The processes below `ancestor`, nearest first. The search stops once it has more than `limit`.
pub(super) fn descendants(ancestor: u32, limit: usize) -> Vec<u32> {
    let mut found = vec![ancestor];
    let mut next = 0;
    while let Some(&parent) = found.get(next).filter(|_| found.len() <= limit.saturating_add(1)) {
        for children in read_threads(parent, "children") {
            found.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
        }
        next += 1;
    }
    found.split_off(1)
}

/// One file of each thread. A process or thread that has ended has none.
fn read_threads(process: u32, file: &str) -> impl Iterator<Item = String> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    threads.filter_map(move |thread| fs::read_to_string(thread.path().join(file)).ok())
}

/// The bytes that a process holds and the kernel cannot drop. Pages that it shares count in full.
pub(super) fn resident_bytes(process: u32) -> u64 {
    sum_of_sizes(&format!("/proc/{process}/status"), &["RssAnon:", "RssShmem:"]).unwrap_or(0)
}

/// Like [`resident_bytes`], with shared pages divided among their users. It is much slower.
pub(super) fn proportional_bytes(process: u32) -> u64 {
    sum_of_sizes(&format!("/proc/{process}/smaps_rollup"), &["Pss_Anon:", "Pss_Shmem:"])
        .unwrap_or_else(|| resident_bytes(process))
}

/// The memory of the machine, or of the container if that has less.
pub(super) fn available_memory() -> u64 {
    let container = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let limits = container.iter().filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    limits.chain(sum_of_sizes("/proc/meminfo", &["MemTotal:"])).min().unwrap_or(u64::MAX)
}

fn sum_of_sizes(file: &str, fields: &[&str]) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let values = text.lines().filter_map(|line| fields.iter().find_map(|field| line.strip_prefix(field)));
    values.map(|value| Some(value.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)).sum()
}

/// A record of how often each thread has been scheduled, or `None` unless all are asleep. If two records are
/// equal, none of the processes ran between them.
pub(super) fn sleep_record(processes: &[u32]) -> Option<String> {
    let mut record = String::new();
    for status in processes.iter().flat_map(|&process| read_threads(process, "status")) {
        for line in status.lines() {
            if line.strip_prefix("State:").is_some_and(|state| !state.trim_start().starts_with(['S', 'Z'])) {
                return None;
            }
            if line.starts_with("Pid:") || line.contains("ctxt_switches:") {
                record += line;
            }
        }
    }
    (!record.is_empty()).then_some(record)
}
