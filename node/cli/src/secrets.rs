//! `secret set|list|delete`. None needs a running host, and a running one is reloaded.

use std::io::{self, IsTerminal};

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use crate::{config, context::Context, term};

#[derive(Subcommand)]
pub(crate) enum Secret {
    /// Store a secret
    Set {
        name: String,
        /// Left out, it is asked for or read from standard input, and stays out of your history
        #[arg(allow_hyphen_values = true)]
        value: Option<String>,
    },
    /// The names of the secrets
    List,
    /// Delete a secret
    Delete { name: String },
}

pub(crate) async fn run(cx: &Context, command: Secret) -> Result<()> {
    let (name, done) = match command {
        Secret::List => {
            let names = cx.home.secret_names()?;
            let listed: Vec<_> = names.iter().map(|name| json!({ "name": name })).collect();
            return cx.report(&listed, |_| {
                if names.is_empty() { "no secrets".into() } else { names.join("\n") }
            });
        }
        Secret::Set { name, value } => {
            let value = match value {
                Some(value) => term::text_or_stdin(&[value])?,
                None if io::stdin().is_terminal() => rpassword::prompt_password("Secret: ")?,
                None => term::text_or_stdin(&["-".into()])?,
            };
            cx.home.set_secret(&name, &value)?;
            if value.trim().len() < 8 {
                term::warn(
                    "it is shorter than 8 bytes, so it is not looked for in what agents read",
                );
            }
            let done = format!("stored; the config reads it as ${{secret:{name}}}");
            (name, done)
        }
        Secret::Delete { name } => {
            cx.home.delete_secret(&name).map(|()| (name, "deleted".into()))?
        }
    };
    config::reload(cx).await?;
    cx.report(&json!({ "name": name }), |_| done)
}
