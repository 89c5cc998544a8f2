//! `bash`: one command, whose process group ends with it.

use std::{io, os::fd::OwnedFd, process::Stdio, sync::Arc, time::Duration};

use hansa_models::Caller;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use tokio::{io::AsyncReadExt, net::unix::pipe, process::Command};
use tokio_util::sync::CancellationToken;

use super::{MAX_OUTPUT_BYTES, Places, disk, sandbox};
use crate::{Manner, Tool, Trust, tool::Output};

/// All that a command or an MCP server gets of the host's environment, which may hold keys.
const PASSED_ON: [&str; 8] = ["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "TMPDIR", "TZ", "USER"];

const LAST_OUTPUT: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
struct Arguments {
    command: String,
}

pub(super) fn tool(places: Arc<Places>) -> Tool {
    let description = match places.is_confined {
        true => "Run a command in a sandbox that has the workspace and no network.",
        false => "Run a command, starting in the workspace.",
    };
    let parameters = [("command", "string", "A bash command")];
    let tool = Tool::new(
        "bash",
        description,
        &parameters,
        move |Arguments { command }, caller: Caller| {
            let places = places.clone();
            async move { bash(&places, &command, &caller.cancel).await }
        },
    );
    tool.with(Trust::Safe, Manner::Runs)
}

pub(super) fn with_bare_environment(program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(PASSED_ON.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

async fn bash(places: &Places, script: &str, stop: &CancellationToken) -> Output {
    disk::open_workspace(&places.workspace.real).map_err(|error| error.to_string())?;
    let mut command = if places.is_confined {
        sandbox::check_sandbox().await?;
        sandbox::bash(places).map_err(|error| error.to_string())?
    } else {
        let mut command = with_bare_environment("bash");
        command.current_dir(&places.workspace.real).stdin(Stdio::null());
        command
    };
    command.args(["-c", "--", script]);
    let (status, output) =
        run(command, stop).await.map_err(|error| format!("bash cannot run: {error}"))?;
    match (status.success(), output.as_str()) {
        (true, "") => Ok("(no output)".into()),
        (true, _) => Ok(output),
        (false, _) => Err(format!("{status}\n{output}")),
    }
}

/// Ends a command's whole process group when it is dropped.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        // It fails only if all have ended.
        _ = self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}

/// Runs a command until it ends or `stop` fires, and returns its two outputs as one.
pub(super) async fn run(
    mut command: Command,
    stop: &CancellationToken,
) -> io::Result<(std::process::ExitStatus, String)> {
    let (reader, writer) = io::pipe()?;
    command.stdout(writer.try_clone()?).stderr(writer);
    let mut child = command.process_group(0).spawn()?;
    // It holds the pipe open.
    drop(command);
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
    let mut reader = pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?;
    let (mut output, mut more, given_up) = (Vec::new(), 0, CancellationToken::new());
    let read = given_up.run_until_cancelled(async {
        let mut piece = vec![0; 1 << 16];
        while let Ok(count @ 1..) = reader.read(&mut piece).await {
            let kept = count.min(MAX_OUTPUT_BYTES - output.len());
            output.extend(piece.iter().take(kept));
            more += count - kept;
        }
    });
    let ended = async {
        stop.run_until_cancelled(child.wait()).await;
        drop(group);
        // What has left the group may hold the pipe open for ever.
        let given_up = given_up.clone();
        tokio::spawn(async move {
            tokio::time::sleep(LAST_OUTPUT).await;
            given_up.cancel()
        });
        child.wait().await
    };
    let (status, _) = tokio::join!(ended, read);
    let output = String::from_utf8_lossy(&output);
    Ok((
        status?,
        if more > 0 { format!("{output}\n[and {more} more bytes]") } else { output.into() },
    ))
}
