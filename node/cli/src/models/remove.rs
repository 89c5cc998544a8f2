//! `models remove`: takes a model or a group out of the config.

use anyhow::{Context as _, Result, anyhow};
use hansa_host::runtime::own_model_names;
use hansa_models::names::{self, Known};
use serde_json::json;

use crate::{config, context::Context, term};

pub(super) async fn run(cx: &Context, typed: &str) -> Result<()> {
    let values = cx.home.config()?.values;
    let all = own_model_names(&cx.home)?;
    let whole = typed.trim_end_matches("/*");
    let removed = if values.models.contains_key(whole) {
        cx.home.unset_config(&["models", whole])?;
        all.iter()
            .filter(|name| name.split('/').next() == Some(whole))
            .map(String::as_str)
            .collect()
    } else {
        let known = all.iter().map(|name| Known { name, weights: None });
        let meant = names::meant(typed, known).map_err(|why| anyhow!(why))?;
        let name = meant
            .first()
            .with_context(|| {
                format!("this host has no model or group {typed}; see `hansa models`")
            })?
            .name;
        let (group_name, short) = name.split_once('/').unwrap_or_default();
        if let Some(group) = values.models.get(group_name).filter(|group| group.all_models) {
            let id = group.models.get(short).and_then(|entry| entry.id.as_deref()).unwrap_or(short);
            let except = [group.except.as_slice(), &[names::from_id(id)]].concat();
            cx.home.set_config(
                &config::key(&["models", group_name, "except"]),
                &json!(except).to_string(),
            )?;
        }
        cx.home.unset_config(&["models", group_name, "models", short])?;
        vec![name]
    };
    if values.defaults.model.as_deref().is_some_and(|name| removed.contains(&name)) {
        cx.home.unset_config(&["defaults", "model"])?;
        term::hint("it was defaults.model, which is now unset");
    }
    config::reload(cx).await?;
    cx.report(&json!({ "removed": removed }), |_| {
        format!("removed {}", if removed.len() == 1 { removed.concat() } else { whole.into() })
    })
}
