//! A laptop is asked something that only a skill on the server knows. The task goes there unasked,
//! and the laptop pays for it.
//!
//!     cargo run --release --example skill

mod common;

use hansa::{
    Event,
    api::{Ask, EntryFilter},
};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let question = std::env::args().nth(1).unwrap_or("On which day are our bins collected?".into());
    let folder = tempfile::tempdir()?;
    let (server, laptop) = common::server_and_laptop(folder.path(), "agent:main").await?;

    println!("> {question}");
    let mut task = laptop.ask(Ask::new(question)).await?;
    while let Some(event) = task.next().await {
        match event {
            Event::Notice { text } => println!("({})", text.escape_debug()),
            Event::Finished(report) => match report.error {
                Some(error) => anyhow::bail!(error),
                None => println!("{:?}", report.text),
            },
            _ => {}
        }
    }
    println!("The laptop's ledger:");
    for entry in laptop.entries(EntryFilter::default()).await? {
        println!("{}", serde_json::to_string_pretty(&entry)?);
    }

    laptop.shutdown().await;
    server.shutdown().await;
    Ok(())
}
