//! What a sandboxed command may take of the machine, and the watch that stops it there.
//!
//! Limits on a group of processes need cgroups, which a user's process often may not make. So the
//! host measures, and the kernel's limits on single processes and files cover the time between.

use std::{io, path::PathBuf, time::Duration};

use rustix::process::Pid;

use super::{MOUNTS, VisibleFolders, processes, storage};
use crate::tools::blocking;

const MIB: u64 = 1 << 20;
const DISK_INTERVAL: Duration = Duration::from_millis(10);
const PROCESS_INTERVAL: Duration = Duration::from_millis(50);
const WORKSPACE_INTERVAL: Duration = Duration::from_millis(250);
/// What may be added to a disk or a workspace that is already at its quota. The host writes to the
/// disk meanwhile, and that must not stop a command that only reads or deletes.
const SLACK_BYTES: u64 = MIB / 2;

#[derive(Clone, Copy)]
pub(crate) struct Quotas {
    /// The size of a peer's workspace, and of one file in any.
    pub(super) workspace_bytes: u64,
    /// What stays free on the workspace's disk, or a quarter of that disk if that is less.
    pub(super) reserve_bytes: u64,
    /// Each of `/tmp` and `/dev/shm`, which are held in memory.
    pub(super) tmp_bytes: u64,
    /// All the command's processes together.
    pub(super) memory_bytes: u64,
    /// Processes and threads.
    pub(super) threads: u64,
}

impl Quotas {
    /// As `docs/sandbox.md` states them.
    pub(crate) const STATED: Self = Self {
        workspace_bytes: 1024 * MIB,
        reserve_bytes: 1024 * MIB,
        tmp_bytes: 256 * MIB,
        memory_bytes: 1024 * MIB,
        threads: 256,
    };
}

/// The quotas of one command, and how things stood when it began.
pub(super) struct Watch {
    quotas: Quotas,
    workspace: PathBuf,
    /// `None` for the owner's own workspace, which may be of any size.
    used_at_start: Option<u64>,
    free_at_start: u64,
    reserve_bytes: u64,
}

impl Watch {
    /// It reads the disk, so it blocks.
    pub(super) fn start(folders: &VisibleFolders, quotas: Quotas) -> io::Result<Self> {
        let workspace = folders.workspace.real.clone();
        let disk = storage::disk_space(&workspace)?;
        Ok(Self {
            quotas,
            used_at_start: folders.is_guest.then(|| storage::used_bytes(&workspace)),
            free_at_start: disk.free,
            reserve_bytes: quotas.reserve_bytes.min(disk.total / 4),
            workspace,
        })
    }

    /// The bash commands that set the kernel's limits. Those of memory and processes lie above the
    /// quotas, so that a command is usually stopped with a reason first. It blocks.
    pub(super) fn ulimits(&self) -> String {
        let Quotas { workspace_bytes, memory_bytes, threads, .. } = self.quotas;
        let on_disk = self.free_at_start.saturating_sub(self.reserve_bytes);
        let in_workspace = workspace_bytes.saturating_sub(self.used_at_start.unwrap_or(0));
        let mut limits = vec![('c', 0), ('f', on_disk.min(in_workspace) / 1024)];
        if MOUNTS {
            limits.push(('d', memory_bytes * 4 / 1024));
            limits.extend(processes::are_counted_per_sandbox().then_some(('u', threads * 2)));
        }
        // One fails only where the host's own limit is lower, and that one then holds.
        let commands =
            limits.iter().map(|(flag, most)| format!("ulimit -{flag} {most} 2>/dev/null"));
        commands.collect::<Vec<_>>().join("; ")
    }

    /// Returns once the command under `root` has passed a quota, and says which.
    pub(super) async fn until_passed(&self, root: Pid) -> String {
        tokio::select! {
            quota = self.watch_disk() => quota,
            quota = self.watch_workspace() => quota,
            quota = self.watch_processes(root) => quota,
        }
    }

    /// The quota of storage that a command which ended by itself has met, if any.
    pub(super) async fn met(&self, output: &str) -> Option<String> {
        let Quotas { workspace_bytes, tmp_bytes, .. } = self.quotas;
        if self.free().await < self.reserve_bytes + SLACK_BYTES {
            Some(self.disk_is_full())
        } else if self.used().await + SLACK_BYTES > workspace_bytes {
            Some(self.workspace_is_full())
        } else if MOUNTS && output.contains("No space left on device") {
            Some(format!("the quota of /tmp, and of /dev/shm, is {} MiB", tmp_bytes / MIB))
        } else if ["File size limit exceeded", "File too large"].iter().any(|s| output.contains(s))
        {
            Some(format!(
                "no file may be larger than what is left of the quota of {} MiB",
                workspace_bytes / MIB
            ))
        } else {
            None
        }
    }

    async fn watch_disk(&self) -> String {
        let floor = self.reserve_bytes.min(self.free_at_start).saturating_sub(SLACK_BYTES);
        while self.free().await >= floor {
            tokio::time::sleep(DISK_INTERVAL).await;
        }
        self.disk_is_full()
    }

    async fn watch_workspace(&self) -> String {
        let most = self.quotas.workspace_bytes.max(self.used_at_start.unwrap_or(0)) + SLACK_BYTES;
        loop {
            tokio::time::sleep(WORKSPACE_INTERVAL).await;
            if self.used().await > most {
                return self.workspace_is_full();
            }
        }
    }

    async fn watch_processes(&self, root: Pid) -> String {
        let Quotas { memory_bytes, threads, .. } = self.quotas;
        loop {
            tokio::time::sleep(PROCESS_INTERVAL).await;
            let usage =
                blocking(move || Ok(processes::usage_under(root))).await.unwrap_or_default();
            if usage.threads > threads {
                return format!("it passed its quota of {threads} processes and threads");
            } else if usage.memory_bytes > memory_bytes {
                return format!("it passed its quota of {} MiB of memory", memory_bytes / MIB);
            }
        }
    }

    async fn free(&self) -> u64 {
        let workspace = self.workspace.clone();
        let measure = move || storage::disk_space(&workspace).map_err(|error| error.to_string());
        blocking(measure).await.map_or(self.free_at_start, |disk| disk.free)
    }

    /// What counts against the workspace's quota.
    async fn used(&self) -> u64 {
        let Some(at_start) = self.used_at_start else { return 0 };
        let workspace = self.workspace.clone();
        blocking(move || Ok(storage::used_bytes(&workspace))).await.unwrap_or(at_start)
    }

    fn disk_is_full(&self) -> String {
        let reserve = self.reserve_bytes / MIB;
        format!("the disk is at its quota: the host keeps {reserve} MiB free; delete some files")
    }

    fn workspace_is_full(&self) -> String {
        let quota = self.quotas.workspace_bytes / MIB;
        format!("the workspace is at its quota of {quota} MiB; delete some files")
    }
}
