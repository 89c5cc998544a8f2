//! `webhook`.

use anyhow::Result;
use clap::Subcommand;
use hansa_gateway::api::SecretUrl;

use crate::{context::Context, daemon, term};

#[derive(Subcommand)]
pub(crate) enum Webhook {
    /// Print a new secret URL that starts a webhook; the one before stops working
    Url { name: String },
}

pub(crate) async fn run(cx: &Context, Webhook::Url { name }: Webhook) -> Result<()> {
    let url: SecretUrl = daemon::host_for(cx).await?.post(&["webhooks", &name, "url"], &()).await?;
    cx.report(&url, |url| url.urls.join("\n"))?;
    term::hint("whoever has this can start the webhook with a POST; it is not shown again");
    Ok(())
}
