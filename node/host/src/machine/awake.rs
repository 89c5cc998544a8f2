//! Keeps the machine from going to sleep by itself.

use std::process::Stdio;

use tokio::process::Command;

/// Each holds its lock for as long as `cat` runs, and `cat` ends with this process, however that ends.
const INHIBITOR: (&str, &[&str]) = match cfg!(target_os = "macos") {
    true => ("caffeinate", &["-i", "cat"]),
    false => {
        ("systemd-inhibit", &["--what=idle:sleep", "--who=Hansa", "--why=Serving a peer", "cat"])
    }
};

/// Holds until it is dropped. It returns only if the system will not have it, and says why.
pub(crate) async fn stay_awake() -> String {
    let (program, arguments) = INHIBITOR;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let ended = async {
        let mut child = command.spawn()?;
        let _held_open = child.stdin.take();
        child.wait_with_output().await
    };
    match ended.await {
        Ok(output) => {
            format!("{program} ended: {}", String::from_utf8_lossy(&output.stderr).trim())
        }
        Err(error) => format!("{program} cannot be run: {error}"),
    }
}
