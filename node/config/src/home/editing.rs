//! The config's file, for an editor that must not see its secrets.

use hansa_api::{ConfigFile, Error, Result};
use hansa_protocol::{Hash, codec};

use super::{CONFIG, Home, MAX_FILE_BYTES, unchanged};
use crate::file::mask::{mask, unmask};

impl Home {
    /// The file, with `(hidden N)` in place of each secret.
    pub fn config_file(&self) -> Result<ConfigFile> {
        let text = self.config_text()?;
        Ok(ConfigFile {
            version: Some(self.version_of(&text)?),
            text: mask(&text, &self.schema(), &self.known_secrets()),
        })
    }

    /// Replaces the file if the new one can be run, and the old one is still at its `version`.
    pub fn replace_config(&self, ConfigFile { text, version }: &ConfigFile) -> Result<()> {
        let _editing = self.edit()?;
        let old = self.config_text()?;
        let present = self.version_of(&old)?;
        if version.is_some_and(|version| version != present) {
            return Err(Error::refused(
                "the file was changed elsewhere since it was read; nothing was changed",
            ));
        }
        let too_long = |text: &str| text.len() as u64 > MAX_FILE_BYTES;
        let whole = if too_long(text) {
            Ok(text.clone())
        } else {
            unmask(text, &old, &self.schema(), &self.known_secrets())
        };
        let whole = whole.map_err(|why| Error::invalid(format!("{why}; nothing was changed")))?;
        if too_long(&whole) {
            return Err(Error::invalid("the file is larger than 1 MiB"));
        }
        self.parse(&whole, |_| true)?.map_err(|problems| unchanged(&problems))?;
        self.write(CONFIG, &whole)
    }

    /// With the host's key in it, so that it is no help in guessing a secret.
    fn version_of(&self, text: &str) -> Result<Hash> {
        Ok(Hash::of(codec::encode(&(self.key()?.derive("hansa/config-version"), text))))
    }

    fn known_secrets(&self) -> Vec<String> {
        let stored = || self.secrets().unwrap_or_default().into_values().collect();
        self.config().map_or_else(|_| stored(), |config| config.secrets)
    }
}
