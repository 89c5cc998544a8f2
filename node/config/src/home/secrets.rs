//! The owner's secrets: one sealed file in the home, which the config reads as `${secret:NAME}`.

use std::collections::BTreeMap;

use data_encoding::BASE64;
use hansa_protocol::Sealer;

use hansa_api::{Error, Listing, Result};

use super::{Home, SECRETS};

/// Names the format, and is part of what is sealed.
const FORMAT: &str = "hansa-secrets-1";
const MAX_NAME_BYTES: usize = 100;
const MAX_BYTES: usize = 512 << 10;

type Secrets = BTreeMap<String, String>;

impl Home {
    /// Stores a secret, in place of any of that name. A running host sees it at its next reload.
    pub fn set_secret(&self, name: &str, value: &str) -> Result<()> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        if !is_plain || name.is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(Error::invalid(format!(
                "a secret's name is 1 to {MAX_NAME_BYTES} letters, digits, dots, hyphens and underscores"
            )));
        } else if value.is_empty() {
            return Err(Error::invalid("the secret is empty"));
        }
        self.init(None)?;
        self.change_secrets(|secrets| {
            secrets.insert(name.into(), value.into());
            Ok(())
        })
    }

    /// Deletes a secret.
    pub fn delete_secret(&self, name: &str) -> Result<()> {
        let missing =
            || Error::not_listed(format!("there is no secret {name:?}"), Listing::Secrets);
        self.change_secrets(|secrets| secrets.remove(name).map(drop).ok_or_else(missing))
    }

    /// The names of the secrets. Nothing gives their values back.
    pub fn secret_names(&self) -> Result<Vec<String>> {
        Ok(self.secrets()?.into_keys().collect())
    }

    /// Every secret, by name.
    pub fn secrets(&self) -> Result<Secrets> {
        let Some(text) = self.read(SECRETS)? else { return Ok(Secrets::new()) };
        let sealer = self.sealer()?;
        let open = |sealed: &str| {
            let sealed = BASE64.decode(sealed.trim().as_bytes()).ok()?;
            serde_json::from_slice(&sealer.open(FORMAT.as_bytes(), &sealed).ok()?).ok()
        };
        text.strip_prefix(FORMAT).and_then(open).ok_or_else(|| {
            let fault =
                "it is damaged, or is another host's; move it away, and set each secret again";
            Error::at(&self.path().join(SECRETS), fault)
        })
    }

    fn change_secrets(&self, change: impl FnOnce(&mut Secrets) -> Result<()>) -> Result<()> {
        let _editing = self.edit()?;
        let mut secrets = self.secrets()?;
        change(&mut secrets)?;
        let plain = serde_json::json!(secrets).to_string();
        if plain.len() > MAX_BYTES {
            return Err(Error::invalid(format!(
                "all secrets may hold {} KiB together",
                MAX_BYTES >> 10
            )));
        }
        let sealed = self.sealer()?.seal(rand::random(), FORMAT.as_bytes(), plain.as_bytes());
        self.write(
            SECRETS,
            &format!("{FORMAT} {}\n", BASE64.encode(&sealed.map_err(Error::invalid)?)),
        )
    }

    fn sealer(&self) -> Result<Sealer> {
        Ok(Sealer::new(&self.key()?, "hansa/secrets"))
    }
}
