//! Adds results to the end of a file.

use std::{io::Write, path::Path};

use anyhow::{Context as _, Result};
use hansa_agent::Workspace;
use hansa_federation::now;

use crate::context::{Context, blocking};

/// Without `text`, it only opens the file.
pub(super) async fn append(cx: &Context, path: &str, text: Option<&str>) -> Result<()> {
    let config = cx.host.config();
    let time = now().exact().to_zoned_datetime(config.zone());
    let record =
        text.map(|text| format!("## {}\n\n{}\n\n", time.strftime("%F %R"), text.trim_end()));
    let record = record.unwrap_or_default();
    if !path.starts_with(['/', '~']) {
        let agent = config.agent_or_first(None).context("this host has no agent")?;
        let file = Path::new(&agent.persona.output_dir).join(path);
        let append = move |workspace: &Workspace| workspace.append(&file, &record);
        return Ok(cx.host.ops().in_workspace(&agent.id, append).await?);
    }
    cx.host.home().require_owners("write outside the workspace")?;
    let file = cx.host.home().resolve(path);
    blocking(move || {
        let opened = std::fs::File::options().create(true).append(true).open(&file);
        opened
            .and_then(|mut it| it.write_all(record.as_bytes()))
            .with_context(|| file.display().to_string())
    })
    .await
}
