//! Named API keys. Each is 256 random bits, so its SHA-256 is all that need be stored.

mod key;
mod late;
mod rate;

use std::collections::HashMap;

use hansa_federation::now;
use hansa_protocol::{Credits, Hash, Timestamp};
use hansa_store::{Database, Schema, StoreError};
pub use key::ApiKey;
use parking_lot::RwLock;
pub use rate::Rate;
use rusqlite::Connection;

use crate::{
    Error, Host, Result,
    api::{KeyReport, NewKey},
    task_log,
};

pub(crate) const SCHEMA: Schema = Schema {
    name: "keys",
    steps: &["
        -- `terms` is the key's report as JSON, without the key.
        CREATE TABLE api_keys (name TEXT PRIMARY KEY, hash BLOB NOT NULL, terms TEXT NOT NULL) STRICT;
    "],
};

const MAX_KEYS: usize = 1000;
const MAX_NAME_BYTES: usize = 40;
const DEFAULT_RATE: u32 = 600;

/// The keys that have not been revoked, by their hashes.
pub(crate) struct Keys(RwLock<HashMap<Hash, ApiKey>>);

impl Keys {
    pub(crate) async fn load(db: &Database) -> Result<Self, StoreError> {
        db.write(|db| {
            let mut query = db.prepare("SELECT hash, terms FROM api_keys")?;
            let rows = query.query_map([], |row| <(_, String)>::try_from(row))?;
            let keys = rows.map(|row| {
                let (hash, terms) = row?;
                let terms = serde_json::from_str(&terms).map_err(StoreError::damaged)?;
                Ok((Hash(hash), with_spending(db, terms, now())?))
            });
            Ok(Self(RwLock::new(keys.collect::<Result<_, StoreError>>()?)))
        })
        .await
    }

    pub(crate) fn named(&self, name: &str) -> Option<ApiKey> {
        self.0.read().values().find(|key| key.name().eq_ignore_ascii_case(name)).cloned()
    }
}

/// Spending goes by name, so a key that is replaced does not get its day's budget again.
fn with_spending(db: &Connection, terms: KeyReport, now: Timestamp) -> Result<ApiKey, StoreError> {
    let spent_micro = task_log::charged(db, &terms.name, now.day())?;
    Ok(ApiKey::new(KeyReport { spent_micro, ..terms }, now))
}

fn check(NewKey { name, rate, budget_micro, .. }: &NewKey) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !is_plain || name.is_empty() || name.len() > MAX_NAME_BYTES {
        Err(Error::invalid(format!(
            "a key's name is 1 to {MAX_NAME_BYTES} letters, digits, hyphens and underscores"
        )))
    } else if *rate == Some(0) {
        Err(Error::invalid("a key's rate is 1 or more requests a minute"))
    } else if budget_micro.is_some_and(|budget| budget > Credits::MAX) {
        Err(Error::invalid(format!("a key's budget is at most {}", Credits::MAX)))
    } else {
        Ok(())
    }
}

impl Host {
    /// Makes an API key for the gateway. Only this report holds its text.
    pub async fn create_key(&self, new: NewKey) -> Result<KeyReport> {
        check(&new)?;
        let (NewKey { name, scope, rate, budget_micro }, keys) = (new, &self.0.keys);
        let _changing = self.0.changing.lock().await;
        if keys.named(&name).is_some() {
            return Err(Error::refused(format!(
                "there is a key {name}; revoke it, or choose another name"
            )));
        } else if keys.0.read().len() >= MAX_KEYS {
            return Err(Error::refused(format!("there are {MAX_KEYS} keys, which is the limit")));
        }
        let (text, created_at) = (format!("hansa-{}", Hash(rand::random())), now());
        let (rate, hash) = (rate.unwrap_or(DEFAULT_RATE), Hash::of(&text));
        let (key, spent_micro, held_micro) = Default::default();
        let terms =
            KeyReport { name, key, scope, rate, budget_micro, spent_micro, held_micro, created_at };
        let store = move |db: &Connection| {
            let row = (&terms.name, hash.0, serde_json::json!(terms).to_string());
            db.execute("INSERT INTO api_keys VALUES (?, ?, ?)", row)?;
            with_spending(db, terms, created_at)
        };
        let key = self.0.db.write(store).await?;
        keys.0.write().insert(hash, key.clone());
        Ok(KeyReport { key: Some(text), ..key.report(created_at) })
    }

    /// The API keys, by name.
    pub fn keys(&self) -> Vec<KeyReport> {
        let mut keys: Vec<_> = self.0.keys.0.read().values().map(|key| key.report(now())).collect();
        keys.sort_by(|a, b| a.name.cmp(&b.name));
        keys
    }

    /// Voids an API key, and cancels the tasks that it has running.
    pub async fn revoke_key(&self, name: &str) -> Result<KeyReport> {
        let _changing = self.0.changing.lock().await;
        let missing =
            || Error::not_found(format!("there is no key {name:.40?}; see `hansa key list`"));
        let key = self.0.keys.named(name).ok_or_else(missing)?;
        let row = [key.name().to_owned()];
        self.0
            .db
            .write(move |db| Ok(db.execute("DELETE FROM api_keys WHERE name = ?", row)?))
            .await?;
        self.0.keys.0.write().retain(|_, held| held.name() != key.name());
        key.revoked().cancel();
        let running = self.0.running.lock();
        let its = running.values().filter(|task| task.key.as_deref() == Some(key.name()));
        its.for_each(|task| task.cancel.cancel());
        Ok(key.report(now()))
    }

    /// The key with this name.
    pub fn key_named(&self, name: &str) -> Option<ApiKey> {
        self.0.keys.named(name)
    }

    /// The key that this text is.
    pub fn find_key(&self, text: &str) -> Option<ApiKey> {
        self.0.keys.0.read().get(&Hash::of(text)).cloned()
    }
}
