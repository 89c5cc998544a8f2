//! `models pull`: has Ollama download a model, which its group then has.

use anyhow::Result;
use clap::Args;
use hansa_host::runtime::PullTarget;
use hansa_models::Caller;
use serde_json::json;

use crate::{
    config,
    context::Context,
    screen::{Screen, Text},
};

#[derive(Args)]
pub(crate) struct Pull {
    /// Ollama's name for it, such as llama3.2:3b
    name: String,
    /// The group whose Ollama is to pull it [default: the first, or else this machine's]
    #[arg(long)]
    group: Option<String>,
    /// Let its registry speak plain HTTP
    #[arg(long)]
    insecure: bool,
}

pub(super) async fn run(cx: &Context, args: Pull) -> Result<()> {
    let target = PullTarget::choose(&cx.home, args.group.as_deref())?;
    let id = args.name.trim();
    Screen::new(Text::Hidden)
        .follow(async |caller: Caller| target.server.pull(id, args.insecure, &caller).await)
        .await??;
    let name = target.admit(&cx.home, id)?;
    config::reload(cx).await?;
    cx.report(&json!({ "name": name }), |_| format!("pulled {name}"))
}
