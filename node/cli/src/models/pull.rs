//! `models pull`: has Ollama download a model, which its group then has.

use anyhow::{Context as _, Result, anyhow};
use clap::Args;
use hansa_config::Group;
use hansa_models::{Api, Caller, Server, names};
use serde_json::json;

use super::add::free_name;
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
    let groups = cx.home.config()?.values.models;
    let mut ollamas = groups.iter().filter(|(_, group)| group.is_ollama());
    let found = match &args.group {
        Some(wanted) => Some(
            ollamas
                .find(|(name, _)| *name == wanted)
                .with_context(|| format!("there is no group {wanted} with the provider ollama"))?,
        ),
        None => ollamas.next(),
    };
    let url = found.and_then(|(_, group)| group.api_base_url.as_deref());
    let keys = found.map(|(_, group)| group.api_key.clone()).unwrap_or_default();
    let server = Server::new(Api::Ollama, url, keys).map_err(|why| anyhow!(why))?;
    let id = args.name.trim();
    Screen::new(Text::Hidden)
        .follow(async |caller: Caller| server.pull(id, args.insecure, &caller).await)
        .await??;

    let short = names::from_id(id.trim_start_matches("http://").trim_start_matches("https://"));
    let group = match found {
        Some((name, group)) => admit(cx, name, group, &short).map(|()| name.clone())?,
        None => {
            let name = free_name("ollama", &groups);
            let settings = json!({ "provider": "ollama", "apiBaseUrl": hansa_models::ollama_url(), "allModels": true });
            cx.home
                .set_config(&config::key(&["models", &name]), &settings.to_string())
                .map(|()| name)?
        }
    };
    config::reload(cx).await?;
    let name = format!("{group}/{short}");
    cx.report(&json!({ "name": name }), |_| format!("pulled {name}"))
}

/// Makes sure that a group has the model that its server now has.
fn admit(cx: &Context, name: &str, group: &Group, short: &str) -> Result<()> {
    let is_it = |other: &String| names::plain(other) == names::plain(short);
    if group.all_models && group.except.iter().any(is_it) {
        let except: Vec<_> = group.except.iter().filter(|other| !is_it(other)).collect();
        cx.home
            .set_config(&config::key(&["models", name, "except"]), &json!(except).to_string())?;
    } else if !group.all_models
        && !group.models.iter().any(|(key, entry)| is_it(entry.id.as_ref().unwrap_or(key)))
    {
        cx.home.set_config(&config::key(&["models", name, "models", short]), "{}")?;
    }
    Ok(())
}
