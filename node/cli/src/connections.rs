//! `connection`.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Subcommand;
use hansa_api::Check;
use hansa_assistant::forms;
use hansa_gateway::api::{LoginAddress, WhichConnection};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::{client::Client, config, context::Context, daemon, status, term, web};

const POLL_INTERVAL: Duration = Duration::from_millis(300);

#[derive(Subcommand)]
pub(crate) enum Connection {
    /// List the keys of the connections that the config has
    List,
    /// Try one connection, or all; exits 1 on a fault
    Test {
        /// Such as mail.home
        key: Option<String>,
    },
    /// Take one out of the config
    Remove {
        /// Such as mail.home
        key: String,
    },
    /// Log in by OAuth, in a browser
    Login {
        /// mail.NAME, calendars.NAME or mcp.servers.NAME
        key: String,
    },
}

pub(crate) async fn run(cx: &Context, command: Connection) -> Result<()> {
    match command {
        Connection::List => cx.report(&keys(cx)?, |keys| match keys.as_slice() {
            [] => "there is none; add one under Connections in the console".into(),
            _ => keys.join("\n"),
        }),
        Connection::Test { key } => test(cx, &daemon::host_for(cx).await?, key).await,
        Connection::Remove { key } => {
            forms::remove(&cx.home, &key)?;
            config::reload(cx).await?;
            cx.report(&json!({ "key": key }), |_| format!("removed {key}"))
        }
        Connection::Login { key } => login(cx, key).await,
    }
}

fn keys(cx: &Context) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    for kind in forms::list(&cx.home, &[])? {
        match (kind.shape, kind.value) {
            (forms::Shape::Map { .. }, Value::Object(entries)) => {
                keys.extend(entries.keys().map(|name| format!("{}.{name}", kind.key)))
            }
            (_, value) => {
                keys.extend(value.get("enabled").is_some_and(|it| it == true).then_some(kind.key))
            }
        }
    }
    Ok(keys)
}

async fn test(cx: &Context, client: &Client, key: Option<String>) -> Result<()> {
    if let Some(key) = key.as_ref().filter(|key| *key != "push") {
        let known = keys(cx)?;
        ensure!(
            known.contains(key),
            "there is no connection {key}; there are: {}",
            known.join(", ")
        );
        ensure!(!key.starts_with("webhooks."), "a webhook has no test; post to it");
    }
    let checks: Vec<Check> = client.post(&["connection-tests"], &WhichConnection { key }).await?;
    ensure!(!checks.is_empty(), "there is no connection to try");
    status::report_checks(cx, checks)
}

async fn login(cx: &Context, key: String) -> Result<()> {
    let client = daemon::host_for(cx).await?;
    let link: LoginAddress = client.post(&["connections", &key, "login"], &()).await?;
    web::open(&link.url);
    term::hint(&format!("log in at:\n{}", link.url));
    term::hint(
        "a browser on another machine ends at a page that cannot load; paste its address here",
    );
    // A read of standard input cannot be cancelled, and Tokio would wait for it at the end.
    let (paste, pasted) = oneshot::channel();
    std::thread::spawn(move || {
        std::io::stdin()
            .lines()
            .find_map(|line| line.ok().filter(|it| !it.trim().is_empty()))
            .map(|url| paste.send(url))
    });
    tokio::select! {
        Ok(url) = pasted => drop(client.post::<Value>(&["connection-logins"], &LoginAddress { url }).await?),
        ended = end_of_login(&client, &key) => ended?,
    }
    test(cx, &client, Some(key)).await
}

async fn end_of_login(client: &Client, key: &String) -> Result<()> {
    while client.get::<Vec<String>>(&["connection-logins"]).await?.contains(key) {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}
