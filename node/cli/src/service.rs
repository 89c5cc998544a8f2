//! `service install`: has the system start the host, and keep it running.

use std::{env, ffi::OsStr, fs, path::PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use clap::{Args, Subcommand, ValueEnum};
use hansa_host::ops::doctor;
use serde_json::json;

use crate::{
    context::Context,
    daemon::{DRAIN, LOG},
    term,
};

/// The host's own wait for its tasks, and as long again to close the books.
const STOP_SECONDS: u64 = 2 * DRAIN.as_secs();
/// The variables that a service has under either manager.
const KEPT: [&str; 4] = ["HOME", "LOGNAME", "PATH", "USER"];

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write a systemd user unit or a launchd file, and say how to start it
    Install(Install),
}

#[derive(Args)]
pub(crate) struct Install {
    /// What to call the service; each home needs its own
    #[arg(long, default_value = "hansa", value_parser = plain)]
    name: String,
    /// [default: this system's]
    #[arg(long, ignore_case = true)]
    manager: Option<Manager>,
    /// Replace a file of that name that says something else
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Manager {
    Systemd,
    Launchd,
}

struct Service {
    name: String,
    program: String,
    home: String,
    /// A manager's own is bare, and MCP servers and skills need the user's programs.
    path: String,
}

pub(crate) fn run(cx: &Context, Command::Install(install): Command) -> Result<()> {
    let Install { name, manager, force } = install;
    let service = Service {
        program: line(env::current_exe()?)?,
        home: line(cx.home.path())?,
        path: line(env::var_os("PATH").unwrap_or_default())?,
        name,
    };
    let usual = if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd };
    let (file, text, next) = service.files(manager.unwrap_or(usual))?;
    let shown = file.display().to_string();
    ensure!(
        force || !file.exists() || fs::read(&file).is_ok_and(|old| old == text.as_bytes()),
        "{shown} has another program, home or PATH, or was edited; pass --force to replace it, or \
         --name for a second host"
    );
    cx.home.init(None)?;
    check_config(cx)?;
    let written = fs::create_dir_all(file.with_file_name("")).and_then(|()| fs::write(&file, text));
    written.with_context(|| shown.clone())?;
    cx.report(&json!({ "file": shown, "next": next }), |_| {
        format!("wrote {shown}\nTo start it now, and from now on:\n  {}", next.join("\n  "))
    })?;
    if cx.home.is_in_use() {
        term::hint("a host is running on this home; run `hansa stop` first");
    }
    Ok(())
}

/// A service that cannot start would be started again without end.
fn check_config(cx: &Context) -> Result<()> {
    let checked = doctor::check_config(&cx.home, |name| KEPT.contains(&name))?;
    let warnings = checked.map_err(|errors| {
        let lines: String = errors.iter().map(|error| format!("\n  {error}")).collect();
        anyhow!("the service would not start with this config and none of your variables:{lines}")
    })?;
    warnings.iter().for_each(|warning| term::warn(&format!("in the service, {warning}")));
    Ok(())
}

fn plain(name: &str) -> Result<String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(
        is_plain && name.starts_with(char::is_alphanumeric) && name.len() <= 64,
        "a service's name is up to 64 letters, digits, hyphens and underscores"
    );
    Ok(name.into())
}

fn line(path: impl AsRef<OsStr>) -> Result<String> {
    let text = path.as_ref().to_str().filter(|text| !text.contains(char::is_control));
    let unfit = || format!("a service file cannot hold the path {:?}", path.as_ref());
    Ok(text.with_context(unfit)?.into())
}

impl Service {
    /// Where the file goes, its text, and the commands that start it.
    fn files(&self, manager: Manager) -> Result<(PathBuf, String, Vec<String>)> {
        let name = &self.name;
        let user = env::home_dir().context("there is no home folder")?;
        Ok(match manager {
            Manager::Systemd => {
                let config = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
                let config = config.filter(|it| it.is_absolute()).unwrap_or(user.join(".config"));
                let next = vec![
                    "systemctl --user daemon-reload".into(),
                    format!("systemctl --user enable --now {name}"),
                    "loginctl enable-linger".into(),
                ];
                (config.join(format!("systemd/user/{name}.service")), self.unit()?, next)
            }
            Manager::Launchd => {
                let file = format!("Library/LaunchAgents/{name}.plist");
                let next = vec![format!("launchctl bootstrap gui/$(id -u) ~/{file}")];
                (user.join(file), self.plist(), next)
            }
        })
    }

    /// The colon keeps systemd from reading a `$` as a variable.
    fn unit(&self) -> Result<String> {
        ensure!(
            !self.program.contains(['"', '\'', '\\']),
            "systemd runs no program with a quote or a backslash in its path; move {}",
            self.program
        );
        let [program, home, path] = [&self.program, &self.home, &self.path]
            .map(|text| text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"));
        Ok(format!(
            r#"[Unit]
Description=Hansa, a peer-to-peer node for AI agents

[Service]
ExecStart=":{program}" --home "{home}" start
Environment="PATH={path}"
Restart=on-failure
RestartSec=5
# Only the host hears SIGTERM, so the tools of its last tasks can finish.
KillMode=mixed
TimeoutStopSec={STOP_SECONDS}

[Install]
WantedBy=default.target
"#
        ))
    }

    fn plist(&self) -> String {
        let [name, program, home, path] = [&self.name, &self.program, &self.home, &self.path]
            .map(|text| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>{name}</string>
  <key>ProgramArguments</key>
  <array><string>{program}</string><string>--home</string><string>{home}</string><string>start</string></array>
  <key>EnvironmentVariables</key><dict><key>PATH</key><string>{path}</string></dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>{STOP_SECONDS}</integer>
  <key>StandardErrorPath</key><string>{home}/{LOG}</string>
</dict>
</plist>
"#
        )
    }
}
