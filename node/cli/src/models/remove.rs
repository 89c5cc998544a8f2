//! `models remove`: takes a model or a group out of the config.

use anyhow::Result;
use hansa_host::runtime::remove_model;

use crate::{config, context::Context, term};

pub(super) async fn run(cx: &Context, typed: &str) -> Result<()> {
    let removal = remove_model(&cx.home, typed)?;
    if removal.was_default {
        term::hint("it was defaults.model, which is now unset");
    }
    config::reload(cx).await?;
    cx.report(&removal, |removal| match removal.removed.as_slice() {
        [only] => format!("removed {only}"),
        _ => format!("removed {}", typed.trim_end_matches("/*")),
    })
}
