//! `backup` and `restore`. The passphrase never leaves this process.

use std::{env, path::Path};

use anyhow::{Result, bail, ensure};
use serde_json::json;

use crate::{Context, term};

fn passphrase(twice: bool) -> Result<String> {
    match env::var("HANSA_PASSPHRASE") {
        Err(env::VarError::NotPresent) if term::is_interactive() => {
            let typed = rpassword::prompt_password("Passphrase: ")?;
            let same = !twice || typed == rpassword::prompt_password("Again: ")?;
            ensure!(same, "the two passphrases differ");
            Ok(typed)
        }
        Err(env::VarError::NotPresent) => bail!("set HANSA_PASSPHRASE, or run this in a terminal"),
        Err(env::VarError::NotUnicode(_)) => bail!("HANSA_PASSPHRASE is not UTF-8 text"),
        Ok(given) => Ok(given),
    }
}

pub(crate) fn backup(cx: &Context, file: &Path) -> Result<()> {
    let (bytes, file) = (cx.home.backup(file, &passphrase(true)?)?, file.display().to_string());
    cx.report(&json!({ "file": file, "bytes": bytes }), |_| format!("wrote {file} ({bytes} bytes)"))
}

pub(crate) async fn restore(cx: &Context, file: &Path, force: bool) -> Result<()> {
    let aside = cx.home.restore(file, &passphrase(false)?, force).await?;
    let aside = aside.map(|folder| folder.display().to_string());
    let ((name, node_id), home) = (cx.home.init(None)?, cx.home.path().display().to_string());
    let report = json!({ "name": name, "node_id": node_id, "home": home, "set_aside": aside });
    cx.report(&report, |_| format!("restored {name} to {home}"))?;
    aside.inspect(|folder| term::hint(&format!("what was there is now in {folder}")));
    term::hint(
        "next: stop any other copy of this host, then `hansa start`; its peers give it the rest",
    );
    Ok(())
}
