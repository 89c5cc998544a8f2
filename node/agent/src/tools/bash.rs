//! `bash`: one command, in the sandbox if the task has less than full trust.

use std::{process::Stdio, sync::Arc};

use hansa_models::{Caller, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{
    ToolContext, VisibleFolders, blocking,
    command::{Running, cannot_run, with_bare_environment},
    live_output::LiveOutput,
    sandbox::{self, Quotas},
};
use crate::{Concurrency, Risk, Tool, Trust, disk, tool::Output};

pub(super) const NAME: &str = "bash";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// A bash command
    command: String,
}

pub(super) fn tool(context: &ToolContext<'_>) -> Option<Tool> {
    let folders = context.folders.clone();
    let secrets = context.environment.secrets.clone();
    let description = match folders.is_confined {
        true => "Run a command in a sandbox that has the workspace and no network.",
        false => "Run a command, starting in the workspace.",
    };
    let tool = Tool::new(NAME, description, move |Arguments { command }, caller: Caller| {
        let folders = folders.clone();
        let secrets = secrets.clone();
        async move {
            let output = LiveOutput::default();
            output.show(bash(folders, command, &output, &caller.cancel), &secrets, &caller).await
        }
    });
    Some(
        tool.with(Trust::Safe, Concurrency::Runs)
            .risking(|arguments| Risk::Command(arguments.text("/command").into())),
    )
}

pub(super) async fn bash(
    folders: Arc<VisibleFolders>,
    script: String,
    output: &LiveOutput,
    stop: &CancellationToken,
) -> Output {
    let workspace = folders.workspace.real.clone();
    blocking(move || disk::open_workspace(&workspace).map_err(|error| error.to_string())).await?;
    if folders.is_confined {
        return sandbox::run(folders, Quotas::STATED, &script, output, stop).await;
    }
    let mut command = with_bare_environment("bash");
    command.current_dir(&folders.workspace.real).stdin(Stdio::null());
    command.args(["-c", "--", &script]);
    let running = Running::start(command).await.map_err(cannot_run)?;
    running.finish(output, stop.cancelled()).await.map_err(cannot_run)?.into_output()
}
