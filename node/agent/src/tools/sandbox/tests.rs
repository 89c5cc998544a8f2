//! Real commands in the real sandbox, under small quotas. Each asks for a bounded amount, so none
//! could harm the machine if a quota failed.

use std::io::Write;

use hansa_protocol::TaskId;
use tempfile::TempDir;

use super::*;
use crate::{Cause, Permissions, Trust, skills::Library};

const MIB: u64 = 1 << 20;
const SMALL: Quotas = Quotas {
    workspace_bytes: 8 * MIB,
    reserve_bytes: MIB,
    tmp_bytes: 2 * MIB,
    memory_bytes: 64 * MIB,
    threads: 20,
};

struct Sandbox {
    folders: Arc<VisibleFolders>,
    workspace: TempDir,
}

impl Sandbox {
    /// `None` means that the test must be skipped.
    async fn of(peer: Option<&str>) -> Option<Self> {
        if let Err(why) = check_sandbox().await {
            assert!(std::env::var_os("CI").is_none(), "{why}");
            let note = format!("SKIPPED the tests of the sandbox: {why}\n");
            // Past the harness, which hides what a passing test prints, and to the list of `tests/run`.
            std::io::stderr().write_all(note.as_bytes()).unwrap();
            if let Some(list) = std::env::var_os("HANSA_SKIPPED") {
                let mut list = std::fs::File::options().append(true).open(list).unwrap();
                list.write_all(note.as_bytes()).unwrap();
            }
            return None;
        }
        let workspace = tempfile::tempdir().unwrap();
        let permissions = Permissions {
            cause: Cause {
                task_id: TaskId([0; 12]),
                agent: "main".into(),
                peer: peer.map(Into::into),
                key: None,
                grant: None,
            },
            trust: Trust::Safe,
            workspace: workspace.path().into(),
            shared: Vec::new(),
            exposure: Arc::default(),
            canary: None,
        };
        let skills = Library::default().select(None);
        let folders =
            VisibleFolders::new(&permissions, &skills, &workspace.path().join("no-home"), false)
                .into();
        Some(Self { folders, workspace })
    }

    async fn run(&self, script: &str) -> Output {
        run(self.folders.clone(), SMALL, script, &LiveOutput::default(), &CancellationToken::new())
            .await
    }

    async fn fails(&self, script: &str, parts: &[&str]) {
        let said = self.run(script).await.unwrap_err();
        assert!(parts.iter().all(|part| said.contains(part)), "{script}: {said}");
    }
}

#[tokio::test]
async fn a_peers_workspace_stops_at_its_quota_and_can_be_emptied_again() {
    let Some(sandbox) = Sandbox::of(Some("laptop")).await else { return };
    let full = "the workspace is at its quota of 8 MiB";
    for script in
        ["head -c 20M /dev/zero > big", "fallocate --posix -l 20M big; test -s big && false"]
    {
        sandbox.fails(script, &["quota of 8 MiB"]).await;
        assert!(sandbox.workspace.path().join("big").metadata().unwrap().len() <= 8 * MIB);
        sandbox.run("rm big").await.unwrap();
    }
    sandbox.fails("touch big; fallocate --keep-size -l 20M big", &["supported"]).await;

    let many_large = "mkdir .a; for n in 1 2 3; do head -c 4M /dev/zero > .a/$n; done; sleep 60";
    sandbox.fails(many_large, &["it was stopped", full]).await;
    sandbox.fails("echo more > more", &[full]).await;
    assert_eq!(sandbox.run("rm -r .a; echo gone").await.unwrap(), "gone\n");
    sandbox.fails("touch {1..3000}; sleep 60", &["it was stopped", full]).await;
}

#[tokio::test]
async fn the_owners_workspace_may_be_larger_than_the_quota() {
    let Some(sandbox) = Sandbox::of(None).await else { return };
    std::fs::write(sandbox.workspace.path().join("own"), vec![1; 12 << 20]).unwrap();
    assert_eq!(sandbox.run("echo note > note; cat note").await.unwrap(), "note\n");
}

#[tokio::test]
async fn tmp_is_bounded_and_no_other_memory_can_be_written_as_files() {
    let Some(sandbox) = Sandbox::of(Some("laptop")).await else { return };
    for file in ["/tmp/big", "/dev/shm/big"] {
        let script = format!("head -c 4M /dev/zero > {file} || ! wc -c < {file}");
        sandbox.fails(&script, &["2097152", "the quota of /tmp, and of /dev/shm, is 2 MiB"]).await;
    }
    for file in ["/big", "/dev/big"] {
        sandbox.fails(&format!("echo x > {file}"), &["Read-only file system"]).await;
    }
    sandbox.fails("ipcmk --shmem 4096", &["not supported"]).await;
}

#[tokio::test]
async fn memory_is_counted_over_all_of_a_commands_processes() {
    let Some(sandbox) = Sandbox::of(Some("laptop")).await else { return };
    // dd fills its buffer, and then waits for a reader.
    let hold = "dd if=/dev/zero bs=30M count=1 status=none | sleep";
    assert_eq!(sandbox.run(&format!("{hold} 0.3; echo fits")).await.unwrap(), "fits\n");
    let detached =
        format!("echo so far; for n in 1 2 3; do (setsid sh -c '{hold} 60' &); done; sleep 60");
    sandbox
        .fails(&detached, &["stopped, because it passed its quota of 64 MiB of memory", "so far"])
        .await;
    sandbox.fails("dd if=/dev/zero of=/dev/null bs=300M count=1", &["memory exhausted"]).await;
}

#[tokio::test]
async fn a_command_with_too_many_processes_is_stopped_with_all_of_them() {
    let Some(sandbox) = Sandbox::of(Some("laptop")).await else { return };
    let script = "exec 9> held; flock 9; for n in {1..30}; do sleep 60 & done; wait";
    sandbox.fails(script, &["its quota of 20 processes and threads"]).await;
    // Each of them shared the lock.
    assert_eq!(sandbox.run("flock --wait 30 held echo free").await.unwrap(), "free\n");
}
