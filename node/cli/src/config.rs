//! `config show|set|edit|check`. None needs a running host, and a running one is reloaded.

use anyhow::{Context as _, Result, ensure};
use clap::Subcommand;
use hansa_gateway::api::Reloaded;
use hansa_host::ops::doctor;
use serde_json::json;

use crate::{context::Context, exit::Reported, term};

#[derive(Subcommand)]
pub(crate) enum Config {
    /// Print the settings in force, with secrets hidden
    Show {
        /// Only this dotted key
        key: Option<String>,
    },
    /// Set one key, and keep the file's comments
    Set {
        /// A dotted key, such as gateway.port or agents.0.model
        key: String,
        /// A JSON5 value, or plain text
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Open the file in $VISUAL or $EDITOR, then check it
    Edit,
    /// Report errors and warnings; exits 1 on an error
    Check,
}

pub(crate) async fn run(cx: &Context, command: Config) -> Result<()> {
    match command {
        Config::Show { key } => term::print_json(&cx.home.show_config(&key.unwrap_or_default())?),
        Config::Check => check(cx),
        Config::Set { key, value } => {
            cx.home.set_config(&key, &value)?;
            match doctor::check_config(&cx.home, |_| true)? {
                Ok(warnings) => {
                    warnings.iter().for_each(|warning| term::warn(&warning.to_string()))
                }
                Err(errors) => {
                    errors.iter().for_each(|error| term::warn(&format!("still wrong: {error}")))
                }
            }
            reload(cx).await?;
            cx.report(&json!({ "key": key }), |_| String::new())
        }
        Config::Edit => {
            cx.home.init(None)?;
            let editor = ["VISUAL", "EDITOR"].iter().filter_map(|name| std::env::var(name).ok());
            let editor =
                editor.into_iter().find(|editor| !editor.is_empty()).unwrap_or("vi".into());
            // The variable may hold flags, so a shell reads it. The path goes as an argument.
            let mut shell = std::process::Command::new("sh");
            shell.args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(cx.home.config_path());
            ensure!(shell.status()?.success(), "the editor {editor:?} failed; set $EDITOR");
            check(cx)?;
            reload(cx).await
        }
    }
}

fn check(cx: &Context) -> Result<()> {
    let (warnings, errors) = match doctor::check_config(&cx.home, |_| true)? {
        Ok(warnings) => (warnings, Vec::new()),
        Err(errors) => (Vec::new(), errors),
    };
    let ok = errors.is_empty();
    let path = cx.home.config_path();
    warnings.iter().for_each(|warning| term::warn(&warning.to_string()));
    errors.iter().for_each(|error| term::error(&error.to_string()));
    cx.report(&json!({ "ok": ok, "errors": errors, "warnings": warnings }), |_| match ok {
        true if path.exists() => format!("{} is valid", path.display()),
        true => format!("{} does not exist, so the defaults apply", path.display()),
        false => format!("{} cannot be used; mend it with `hansa config edit`", path.display()),
    })?;
    Ok(ok.then_some(()).ok_or(Reported)?)
}

pub(crate) async fn reload(cx: &Context) -> Result<()> {
    let Ok(client) = cx.client() else { return Ok(()) };
    let reloaded = client.post::<Reloaded>(&["reload"], &()).await;
    let reloaded = reloaded.context("the file is saved, but the running host cannot use it")?;
    // The host's environment is that of its start, and may lack a variable that is set here.
    let seen_here = doctor::check_config(&cx.home, |_| true)?.unwrap_or_default();
    for warning in reloaded.warnings.iter().filter(|warning| !seen_here.contains(warning)) {
        term::warn(&format!("in the running host, {warning}; restart it from this shell"));
    }
    if reloaded.needs_restart {
        term::hint("gateway.port and gateway.bind take effect when the host next starts");
    }
    Ok(())
}

/// The dotted key of a path whose parts may have dots of their own.
pub(crate) fn key(path: &[&str]) -> String {
    path.iter().map(|part| format!("[\"{part}\"]")).collect()
}
