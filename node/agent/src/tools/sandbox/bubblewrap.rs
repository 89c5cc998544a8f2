//! The sandbox on Linux.

use std::{
    io::{self, Write},
    path::Path,
};

use tokio::process::Command;

use super::{VisibleFolders, seccomp};

/// Enough to run programs. The rest of `/etc` tells of the owner.
const SYSTEM: [&str; 9] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc/alternatives",
    "/etc/fonts",
    "/etc/ld.so.cache",
];
const ENVIRONMENT: [(&str, &str); 3] =
    [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("HOME", "/tmp"), ("LANG", "C.UTF-8")];

/// Before 0.7, which Ubuntu 22.04 lacks, it can be given no `tmp_bytes`.
fn bubblewrap(tmp_bytes: Option<u64>) -> io::Result<Command> {
    let mut command = Command::new("bwrap");
    let (filter, mut writer) = io::pipe()?;
    writer.write_all(&seccomp::filter()?)?;
    command.args(["--seccomp", "0"]).stdin(filter);
    // A command can read the environment of its sandbox's first process, so that has no more.
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    // Without its own user namespace and with its capabilities, root could mount its way out.
    command.args(["--unshare-all", "--unshare-user", "--cap-drop", "ALL"]);
    command.args(["--die-with-parent", "--new-session", "--hostname", "sandbox"]);
    for path in SYSTEM {
        command.args(["--ro-bind-try", path, path]);
    }
    for (name, value) in ENVIRONMENT {
        command.args(["--setenv", name, value]);
    }
    command.args(["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]);
    for path in ["/tmp", "/dev/shm"] {
        command.args(tmp_bytes.iter().flat_map(|bytes| ["--size".into(), bytes.to_string()]));
        command.args(["--tmpfs", path]);
    }
    Ok(command)
}

/// `bash` in the sandbox, before its own arguments. It reads the disk, so it blocks.
pub(super) fn bash(folders: &VisibleFolders, tmp_bytes: Option<u64>) -> io::Result<Command> {
    let mut command = bubblewrap(tmp_bytes)?;
    let workspace = &folders.workspace;
    let home = folders.home.canonicalize().unwrap_or_else(|_| folders.home.clone());
    if SYSTEM.iter().any(|path| home.starts_with(Path::new(path))) {
        command.arg("--tmpfs").arg(&home).arg("--remount-ro").arg(&home);
    }
    for folder in folders.read_only() {
        command.arg("--ro-bind-try").args([&folder.real, &folder.seen]);
    }
    command.arg("--bind").args([&workspace.real, &workspace.seen]);
    command.arg("--chdir").arg(&workspace.seen);
    // These two are held in memory, and have no size.
    command.args(["--remount-ro", "/dev", "--remount-ro", "/"]);
    command.args(["--", "bash"]);
    Ok(command)
}

/// A command that succeeds if the sandbox works.
pub(super) fn trial(tmp_bytes: Option<u64>) -> io::Result<Command> {
    let mut command = bubblewrap(tmp_bytes)?;
    command.args(["--", "true"]);
    Ok(command)
}
