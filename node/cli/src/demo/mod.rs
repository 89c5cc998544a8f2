//! `demo`: the main job between two real hosts, in a temporary folder and on loopback.

mod cheat;

use std::{path::Path, process::Stdio, time::Duration};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::Args;
use hansa_api::{Ask, Balance, EntryReport, Invitation, PeerReport, Share, Status};
use hansa_config::Home;
use hansa_gateway::api::{Founded, Founding, Inviting, Joining};
use hansa_ledger::Audit;
use hansa_protocol::AccountState;
use serde_json::json;
use tokio::{
    process::Child,
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use crate::{
    ask, client::Client, context::Context, credits, daemon, extensions::EXTENSIONS, ledger, peers,
    screen::Text, setup, term,
};

const QUESTION: &str = "In one sentence, why is the sky blue?";
const MODEL: &str = "local/smollm2";
const INTERRUPTED: &str = "the demo was interrupted";
const MAX_TOKENS: u32 = 160;
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct Demo {
    /// Your own question
    question: Vec<String>,
    /// The model: a Hugging Face repository, or a folder
    #[arg(long, default_value = setup::EMBEDDED_MODEL)]
    model: String,
    /// Watch spot checks catch a host that runs a smaller model than it bills for
    #[arg(long, conflicts_with_all = ["question", "model"])]
    cheat: bool,
}

pub(crate) async fn run(cx: &Context, demo: Demo) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let folder = tempfile::Builder::new().prefix("hansa-demo-").tempdir()?;

    let mut hosts = Vec::new();
    let playing = async {
        match demo.cheat {
            true => cheat::play(cx, folder.path(), &mut hosts).await,
            false => play(cx, folder.path(), &mut hosts, &demo).await,
        }
    };
    let done = tokio::select! {
        done = playing => done,
        _ = interrupt.recv() => Err(anyhow!(INTERRUPTED)),
        _ = terminate.recv() => Err(anyhow!(INTERRUPTED)),
    };
    for mut host in hosts {
        // Waiting closes its standard input, which is its signal to stop.
        if timeout(PATIENCE, host.wait()).await.is_err() {
            host.kill().await?;
        }
    }
    folder.close()?;
    done?;
    term::hint("\nBoth hosts have stopped, and their folder is gone. Next: `hansa chat`.");
    Ok(())
}

async fn start(folder: &Path, name: &str, models: &str, hosts: &mut Vec<Child>) -> Result<Client> {
    let home = Home::new(folder.join(name), EXTENSIONS)?;
    home.init(Some(name))?;
    let listen = ["/ip4/127.0.0.1/udp/0/quic-v1", "/ip4/127.0.0.1/tcp/0"];
    let federation = json!({ "listen": listen, "discovery": { "mdns": false } });
    home.set_config("federation", &federation.to_string())?;
    home.set_config("models", models)?;
    home.set_config("gateway.port", "0")?;
    let (process, client) = daemon::spawn(&home, &["--tethered"], Stdio::piped()).await?;
    hosts.push(process);
    Ok(client)
}

/// The config's `models`, with `entry` as [`MODEL`].
fn embedded(entry: serde_json::Value) -> String {
    json!({ "local": { "provider": "embedded", "models": { "smollm2": entry } } }).to_string()
}

/// Returns an invite.
async fn found_and_share(provider: &Client) -> Result<String> {
    let founding = Founding { name: "demo".into(), allowance_micro: None };
    provider.post::<Founded>(&["federation"], &founding).await?;
    provider.post::<Vec<Share>>(&["shares"], &Share::new(format!("model:{MODEL}"))).await?;
    let inviting = Inviting { seconds: 600, only_for: None };
    Ok(provider.post::<Invitation>(&["invites"], &inviting).await?.code.unwrap_or_default())
}

async fn play(cx: &Context, folder: &Path, hosts: &mut Vec<Child>, demo: &Demo) -> Result<()> {
    let model = &demo.model;
    let question = demo.question.join(" ");
    let question = if question.trim().is_empty() { QUESTION } else { &question };
    let say = |text: &str| if cx.json { Ok(()) } else { term::print(text) };
    let id = fetch(model).await?;
    let models = embedded(json!({ "id": id, "maxTokens": MAX_TOKENS }));

    say(&format!("1. Two hosts start: gpu-box has {model}, and laptop has no model."))?;
    let provider = start(folder, "gpu-box", &models, hosts).await?;
    let laptop = start(folder, "laptop", "{}", hosts).await?;

    let code = found_and_share(&provider).await?;
    say("\n2. gpu-box founds a federation, shares its model and makes an invite:\n")?;
    say(&format!("{code:.64}…"))?;

    laptop.post::<Status>(&["federation", "join"], &Joining { code }).await?;
    say("\n3. laptop joins with it, and sees:\n")?;
    say(&peers::describe(&laptop.get::<Vec<PeerReport>>(&["peers"]).await?))?;

    say(&format!("\n4. laptop asks: {question}\n"))?;
    let report = ask::follow(&laptop, &mut Ask::new(question), Text::plain_unless(cx.json)).await?;
    if let Some(error) = &report.error {
        bail!("{error}");
    }
    ask::conclude(&report, !cx.json);

    let entries: Vec<EntryReport> = laptop.get(&["ledger", &report.task_id.to_string()]).await?;
    say("\n5. gpu-box signs a receipt; laptop checks it against the answer, and pays:\n")?;
    say(&ledger::show(&entries))?;

    // The laptop is in sync once gpu-box has confirmed that the payment is on its disk.
    let spent = timeout(PATIENCE, settled(&laptop)).await.context("the books did not agree")??;
    let earned =
        timeout(PATIENCE, settled(&provider)).await.context("the books did not agree")??;
    say("\n6. Each has verified its copy of the books, and the two agree.")?;
    say(&format!("\nOn laptop:\n{}", credits::statement(&spent)))?;
    say(&format!("\nOn gpu-box:\n{}", credits::statement(&earned)))?;
    let outcome =
        json!({ "task": report, "entries": entries, "client": spent, "provider": earned });
    cx.report(&outcome, |_| String::new())
}

async fn settled(host: &Client) -> Result<Balance> {
    loop {
        let credits: Balance = host.get(&["credits"]).await?;
        if credits.accounts.iter().all(|account| account.state == AccountState::InSync) {
            let audit: Audit = host.get(&["ledger", "verify"]).await?;
            ensure!(audit.ok, "the ledger does not verify: {}", audit.faults.join("; "));
            return Ok(credits);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Downloads the model here, where its progress can be shown, and returns its folder.
#[cfg(feature = "embedded")]
async fn fetch(model: &str) -> Result<std::path::PathBuf> {
    use hansa_models::{Capacity, Embedded};

    let folder = std::fs::canonicalize(model).map(|folder| folder.display().to_string());
    let capacity = Capacity { max_tokens: MAX_TOKENS, context_window: 0, tools: false };
    let model = Embedded::new(folder.unwrap_or(model.into()), capacity);
    let folder =
        crate::screen::Screen::new(Text::Hidden).follow(async |caller| model.fetch(&caller).await);
    Ok(std::path::absolute(folder.await??)?)
}

#[cfg(not(feature = "embedded"))]
async fn fetch(_: &str) -> Result<std::path::PathBuf> {
    bail!("the demo needs the embedded model, which this build leaves out")
}
