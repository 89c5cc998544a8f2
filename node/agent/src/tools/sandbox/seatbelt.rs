//! The sandbox on macOS.

use std::{ffi::OsString, io, path::PathBuf, process::Stdio};

use tokio::process::Command;

use super::VisibleFolders;

const PROFILE: &str = include_str!("seatbelt.sb");
const HIDE: &str = "deny file-read* file-map-executable process-exec";
const READ: &str = "allow file-read* file-map-executable process-exec";
const WRITE: &str = "allow file-read* file-write* file-map-executable process-exec";

/// Each folder must be canonical. It goes in a parameter, so that its name is never read as a rule.
fn sandbox_exec(folders: &[(&str, PathBuf)]) -> Command {
    let mut command = Command::new("/usr/bin/sandbox-exec");
    let mut profile = PROFILE.to_owned();
    for (n, (rule, folder)) in folders.iter().enumerate() {
        command.arg(OsString::from_iter([format!("-DP{n}=").as_ref(), folder.as_os_str()]));
        profile += &format!("({rule} (subpath (param \"P{n}\")))\n");
        profile += &format!("(allow file-read-metadata (path-ancestors (param \"P{n}\")))\n");
    }
    command.args(["-p", &profile, "--", "/bin/bash"]).stdin(Stdio::null());
    command.env_clear().envs([("PATH", "/usr/local/bin:/usr/bin:/bin"), ("LANG", "en_US.UTF-8")]);
    command
}

pub(super) fn bash(folders: &VisibleFolders) -> io::Result<Command> {
    let workspace = folders.workspace.real.canonicalize()?;
    let mut rules = vec![(HIDE, folders.home.canonicalize()?)];
    let shown = folders.read_only().flat_map(|folder| folder.real.canonicalize());
    rules.extend(shown.map(|folder| (READ, folder)));
    rules.push((WRITE, workspace.clone()));
    let mut command = sandbox_exec(&rules);
    command.envs([("HOME", &workspace), ("TMPDIR", &workspace)]).current_dir(workspace);
    Ok(command)
}

/// A command that succeeds only if the profile both lets a program run and hides the owner's files.
pub(super) fn trial() -> Command {
    let mut command = sandbox_exec(&[]);
    command.args(["-c", "ls /bin >/dev/null && ! ls /Users >/dev/null 2>&1"]).current_dir("/");
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_of_a_folder_cannot_add_a_rule() {
        let name = "/a\")) (allow default) ;";
        let command = sandbox_exec(&[(HIDE, "/home".into()), (WRITE, name.into())]);
        let words: Vec<_> =
            command.as_std().get_args().map(|word| word.to_str().unwrap()).collect();
        assert_eq!(words[..3], ["-DP0=/home", &format!("-DP1={name}"), "-p"]);
        assert!(words[3].contains(&format!("({WRITE} (subpath (param \"P1\")))")));
        assert!(!words[3].contains("allow default"));
    }
}
