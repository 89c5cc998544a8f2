//! The machines of the tailnet, from `tailscale status --json`.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use serde::Deserialize;
use tokio::{io::AsyncReadExt, process::Command};

use crate::{Candidate, Report, Reports, Source, address::both_transports, repeat};

const PAUSE: Duration = Duration::from_secs(30);
/// On macOS the program can hang.
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_STATUS_BYTES: u64 = 16 << 20;
const MAX_MACHINES: usize = 256;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Status {
    backend_state: String,
    #[serde(rename = "Self")]
    own: Option<Machine>,
    peer: Option<BTreeMap<String, Machine>>,
}

#[derive(Deserialize)]
struct Machine {
    #[serde(rename = "DNSName")]
    name: Option<String>,
    #[serde(rename = "TailscaleIPs")]
    addresses: Option<Vec<IpAddr>>,
    #[serde(rename = "Online")]
    online: Option<bool>,
}

/// Where the Tailscale program is on this system.
pub fn tailscale_program() -> PathBuf {
    let app = Path::new("/Applications/Tailscale.app/Contents/MacOS/Tailscale");
    if app.exists() { app.into() } else { "tailscale".into() }
}

/// Reports `port` on each machine of the tailnet, twice a minute.
pub fn tailscale(program: PathBuf, port: u16) -> Reports {
    repeat(PAUSE, move || {
        let program = program.clone();
        async move {
            match look(&program, port).await {
                Ok(candidates) => Report { source: Source::Tailscale, candidates, problem: None },
                Err(problem) => Report::failed(Source::Tailscale, problem),
            }
        }
    })
}

/// This machine's addresses in the tailnet, and its name there.
pub async fn own_tailnet_place(program: &Path) -> Result<(Vec<IpAddr>, Option<String>), String> {
    let own = status(program).await?.own;
    let place = own.and_then(|own| Some((own.addresses.filter(|all| !all.is_empty())?, own.name)));
    place.ok_or_else(|| "Tailscale has given this machine no address".into())
}

async fn status(program: &Path) -> Result<Status, String> {
    let output = tokio::time::timeout(TIMEOUT, run(program))
        .await
        .map_err(|_| format!("`tailscale status` gave no answer in {} s", TIMEOUT.as_secs()))?
        .map_err(|error| format!("`tailscale status` could not be run: {error}"))?;
    let status: Status = serde_json::from_slice(&output)
        .map_err(|error| format!("`tailscale status --json` did not print a status: {error}"))?;
    // The command succeeds when logged out, too.
    if status.backend_state != "Running" {
        return Err(format!("Tailscale is not connected (its state is {})", status.backend_state));
    }
    Ok(status)
}

async fn look(program: &Path, port: u16) -> Result<Vec<Candidate>, String> {
    let mut machines: Vec<_> =
        status(program).await?.peer.unwrap_or_default().into_values().collect();
    machines.retain(|machine| !machine.name.as_ref().is_some_and(|name| is_exit_node(name)));
    // `Online` means only that a machine reaches the control plane, so the others are tried too.
    machines.sort_by_key(|machine| machine.online != Some(true));
    let ips = machines.into_iter().filter_map(|machine| machine.addresses?.first().copied());
    let addresses = ips.take(MAX_MACHINES).flat_map(|ip| both_transports(ip.into(), port));
    Ok(addresses.map(|address| Candidate { address, host: None }).collect())
}

fn is_exit_node(name: &str) -> bool {
    name.ends_with("mullvad.ts.net.")
}

async fn run(program: &Path) -> std::io::Result<Vec<u8>> {
    let mut child = Command::new(program)
        .args(["status", "--json"])
        // Without a terminal, as under launchd, the macOS program would open its window instead.
        .env("TAILSCALE_BE_CLI", "1")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let mut output = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        stdout.take(MAX_STATUS_BYTES).read_to_end(&mut output).await?;
    }
    Ok(output)
}
