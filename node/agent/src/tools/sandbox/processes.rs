//! Measures a sandbox's processes, from Linux's `/proc`. Elsewhere it finds none.

use std::{collections::HashMap, fs};

use rustix::process::Pid;

#[derive(Default)]
pub(super) struct Usage {
    pub(super) threads: u64,
    /// In memory or swapped out, without the pages of files on disk.
    pub(super) memory_bytes: u64,
}

/// All that descends from `root`. None can leave: the sandbox's first process adopts its orphans.
pub(super) fn usage_under(root: Pid) -> Usage {
    let mut children = children_by_parent();
    let mut usage = Usage::default();
    let mut waiting = vec![root.as_raw_pid()];
    while let Some(pid) = waiting.pop() {
        waiting.extend(children.remove(&pid).unwrap_or_default());
        let status = status(pid);
        let kibibytes =
            ["RssAnon:", "RssShmem:", "VmSwap:", "VmPTE:"].map(|name| figure(&status, name));
        usage.memory_bytes += kibibytes.iter().sum::<u64>() * 1024;
        usage.threads += figure(&status, "Threads:");
    }
    usage
}

/// Before Linux 5.14, the kernel's limit on processes counted all of the user's.
pub(super) fn are_counted_per_sandbox() -> bool {
    let release = read("/proc/sys/kernel/osrelease");
    let numbers = release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok());
    numbers.ge([5, 14])
}

fn children_by_parent() -> HashMap<i32, Vec<i32>> {
    let mut children = HashMap::<_, Vec<_>>::new();
    for pid in ids_in("/proc") {
        // The name, in brackets, may hold anything. The state and the parent follow it.
        let stat = read(&format!("/proc/{pid}/stat"));
        let parent = stat.rsplit(')').next().and_then(|rest| rest.split_whitespace().nth(1));
        if let Some(parent) = parent.and_then(|parent| parent.parse().ok()) {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

/// A process whose first thread has ended shows its memory only through the others.
fn status(pid: i32) -> String {
    let own = read(&format!("/proc/{pid}/status"));
    let has_memory = |status: &String| status.contains("\nRssAnon:");
    if has_memory(&own) {
        return own;
    }
    let threads = ids_in(&format!("/proc/{pid}/task"));
    let mut others = threads.iter().map(|id| read(&format!("/proc/{pid}/task/{id}/status")));
    others.find(has_memory).unwrap_or(own)
}

fn figure(status: &str, name: &str) -> u64 {
    let value = status.lines().find_map(|line| line.strip_prefix(name));
    value.and_then(|value| value.split_whitespace().next()?.parse().ok()).unwrap_or(0)
}

fn ids_in(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Empty if the process has gone. A process's name need not be UTF-8.
fn read(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into()
}
