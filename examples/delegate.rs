//! Two hosts in one process: one shares a model, and the other asks it a question and pays.
//!
//!     cargo run --release --example delegate -- "Why is the sky blue?"

use std::{path::Path, time::Duration};

use hansa::{
    Home, Host,
    api::{Ask, Share},
};

async fn start(folder: &Path, name: &str, models: &str) -> hansa::Result<Host> {
    let home = Home::new(folder.join(name))?;
    home.init(Some(name))?;
    home.set_config("federation.listen", r#"["/ip4/127.0.0.1/udp/0/quic-v1"]"#)?;
    home.set_config("federation.discovery.mdns", "false")?;
    home.set_config("models", models)?;
    Host::start(home).await
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let question = std::env::args().nth(1).unwrap_or("What is the capital of France?".into());
    let folder = tempfile::tempdir()?;
    let smol = r#"{ local: { provider: "embedded", models: {
        smol: { id: "HuggingFaceTB/SmolLM2-135M-Instruct", maxTokens: 64 },
    } } }"#;
    let server = start(folder.path(), "server", smol).await?;
    let laptop = start(folder.path(), "laptop", "{}").await?;

    server.create_federation("example", None).await?;
    server.share(Share::new("model:local/smol")).await?;
    let invite = server.invite(Duration::from_secs(60), None).await?;
    laptop.join(&invite.code.unwrap_or_default()).await?;

    let report = laptop.ask(Ask::new(question)).await?.finish().await?;
    if let Some(error) = report.error {
        anyhow::bail!(error);
    }
    println!("{:?}", report.text);
    println!("ran on {}, for {}", report.ran_on.unwrap_or_default(), report.cost_micro);
    println!("the laptop has {} millionths left", laptop.credits(false).await?.balance_micro);

    laptop.shutdown().await;
    server.shutdown().await;
    Ok(())
}
