//! Confined commands: they get the system's programs, the task's own folders, and nothing else.

mod bubblewrap;
mod processes;
mod quotas;
mod seatbelt;
mod seccomp;
mod storage;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;

use std::sync::Arc;

pub(super) use quotas::Quotas;
use quotas::Watch;
use tokio_util::sync::CancellationToken;

use super::{
    VisibleFolders, blocking,
    command::{Ended, Running, cannot_run},
    live_output::LiveOutput,
};
use crate::tool::Output;

/// Whether a command can be shown a folder at a made-up path, which macOS cannot do.
pub(super) const MOUNTS: bool = !cfg!(target_os = "macos");
const NAME: &str = if MOUNTS { "bubblewrap" } else { "sandbox-exec" };

/// Runs `script` with bash in the sandbox, until it ends, passes a quota, or `stop` fires.
pub(super) async fn run(
    folders: Arc<VisibleFolders>,
    quotas: Quotas,
    script: &str,
    output: &LiveOutput,
    stop: &CancellationToken,
) -> Output {
    let tmp_bytes = can_limit_tmp().await?.then_some(quotas.tmp_bytes);
    let prepare = move || {
        let watch = Watch::start(&folders, quotas)?;
        let mut command =
            if MOUNTS { bubblewrap::bash(&folders, tmp_bytes)? } else { seatbelt::bash(&folders)? };
        // bubblewrap closes the input that it read its filter from.
        let launch = format!("{}; exec bash -c -- \"$1\" </dev/null", watch.ulimits());
        command.args(["-c", &launch, "bash"]);
        Ok((watch, command))
    };
    let (watch, mut command) = blocking(move || prepare().map_err(cannot_run)).await?;
    command.arg(script);
    let running = Running::start(command).await.map_err(cannot_run)?;
    let watching = stop.run_until_cancelled(watch.until_passed(running.pid()));
    let mut passed = None;
    let ended =
        running.finish(output, async { passed = watching.await }).await.map_err(cannot_run)?;
    if let Some(quota) = passed {
        return Err(format!("it was stopped, because {quota}\n{}", ended.output));
    }
    // The kernel refuses a write in words that do not name the quota.
    let Some(quota) = watch.met(&ended.output).await else { return ended.into_output() };
    let explain = |text: String| format!("{}\n[{quota}]", text.trim_end());
    ended.into_output().map(explain).map_err(explain)
}

/// Names the sandbox, or says why there is none that works.
pub async fn check_sandbox() -> Result<&'static str, String> {
    Ok(if can_limit_tmp().await? { NAME } else { "bubblewrap (too old to limit /tmp; 0.7 can)" })
}

/// Fails if no sandbox works.
async fn can_limit_tmp() -> Result<bool, String> {
    match try_sandbox(Some(Quotas::STATED.tmp_bytes)).await {
        Err(why) if why.contains("Unknown option --size") => {
            try_sandbox(None).await.map(|()| false)
        }
        tried => tried.map(|()| true),
    }
}

async fn try_sandbox(tmp_bytes: Option<u64>) -> Result<(), String> {
    let trial = async {
        let command = if MOUNTS { bubblewrap::trial(tmp_bytes)? } else { seatbelt::trial() };
        Running::start(command).await?.finish(&LiveOutput::default(), std::future::pending()).await
    };
    let why = match trial.await {
        Ok(Ended { status, .. }) if status.success() => return Ok(()),
        Ok(Ended { output, .. }) => format!("{NAME} fails ({:.200})", output.trim()),
        Err(error) => format!("{NAME} cannot start ({error}); is it installed?"),
    };
    Err(format!("no command runs below full trust, because there is no sandbox: {why}"))
}
