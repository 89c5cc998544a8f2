//! Named API keys. Each is 256 random bits, so its SHA-256 is all that need be stored.

use std::collections::HashMap;

use hansa_api::{Error, KeyReport, Listing, NewKey, Result, Scope};
use hansa_federation::now;
use hansa_protocol::{Credits, Hash, Principal, Timestamp, Trust};
use hansa_store::{Database, Json, Schema, StoreError};
use parking_lot::RwLock;
use rusqlite::Connection;
use tokio::sync::Mutex;

use super::ApiKey;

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

/// What the tasks of the key with a name were charged on a UTC day.
pub(crate) type Charged = fn(&Connection, &str, u64) -> Result<Credits, StoreError>;

/// The keys that have not been revoked.
pub struct Keys {
    db: Database,
    by_hash: RwLock<HashMap<Hash, ApiKey>>,
    charged: Charged,
    /// Held while a key is made or revoked.
    changing: Mutex<()>,
}

/// Spending goes by name, so a key that is replaced does not get its day's budget again.
fn with_spending(
    db: &Connection,
    terms: KeyReport,
    charged: Charged,
    now: Timestamp,
) -> Result<ApiKey, StoreError> {
    let spent_micro = charged(db, &terms.name, now.day())?;
    Ok(ApiKey::new(KeyReport { spent_micro, ..terms }, now))
}

fn check(new: &NewKey) -> Result<()> {
    let NewKey { name, scope, trust, rate, budget_micro } = new;
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !is_plain || name.is_empty() || name.len() > MAX_NAME_BYTES {
        Err(Error::invalid(format!(
            "a key's name is 1 to {MAX_NAME_BYTES} letters, digits, hyphens and underscores"
        )))
    } else if trust.is_some() && *scope != Scope::Agents {
        Err(Error::invalid(
            "only a key with the scope agents runs tools, so only it has a trust level",
        ))
    } else if *rate == Some(0) {
        Err(Error::invalid("a key's rate is 1 or more requests a minute"))
    } else if budget_micro.is_some_and(|budget| budget > Credits::MAX) {
        Err(Error::invalid(format!("a key's budget is at most {}", Credits::MAX)))
    } else {
        Ok(())
    }
}

impl Keys {
    pub(super) async fn load(db: Database, charged: Charged) -> Result<Self, StoreError> {
        let read = db.write(move |db| {
            let mut query = db.prepare("SELECT hash, terms FROM api_keys")?;
            let keys = query.query_and_then([], |row| {
                let (hash, Json(terms)) = row.try_into()?;
                Ok((Hash(hash), with_spending(db, terms, charged, now())?))
            });
            keys?.collect::<Result<HashMap<_, _>, StoreError>>()
        });
        Ok(Self { by_hash: read.await?.into(), db, charged, changing: Mutex::default() })
    }

    /// Makes a key. Only this report holds its text.
    pub async fn create(&self, new: NewKey) -> Result<KeyReport> {
        check(&new)?;
        let NewKey { name, scope, trust, rate, budget_micro } = new;
        let _changing = self.changing.lock().await;
        if self.named(&name).is_some() {
            return Err(Error::refused(format!(
                "there is a key {name}; revoke it, or choose another name"
            )));
        } else if self.by_hash.read().len() >= MAX_KEYS {
            return Err(Error::refused(format!("there are {MAX_KEYS} keys, which is the limit")));
        }
        let text = format!("hansa-{}", Hash(rand::random()));
        let hash = Hash::of(&text);
        let created_at = now();
        let terms = KeyReport {
            name,
            key: None,
            scope,
            trust,
            rate: rate.unwrap_or(DEFAULT_RATE),
            budget_micro,
            spent_micro: Credits::ZERO,
            held_micro: Credits::ZERO,
            created_at,
        };
        let charged = self.charged;
        let store = move |db: &Connection| {
            db.execute(
                "INSERT INTO api_keys VALUES (?, ?, ?)",
                (&terms.name, hash.0, Json(&terms)),
            )?;
            with_spending(db, terms, charged, created_at)
        };
        let key = self.db.write(store).await?;
        self.by_hash.write().insert(hash, key.clone());
        Ok(KeyReport { key: Some(text), ..key.report(created_at) })
    }

    /// What a user's calls are made with. It has no text, and no key that has one can have its name.
    pub(crate) async fn of_user(&self, name: &str) -> Result<ApiKey> {
        let principal = Principal::User { name: name.into() };
        let (charged, account, now) = (self.charged, principal.to_string(), now());
        let terms = KeyReport {
            name: account.clone(),
            key: None,
            scope: Scope::Models,
            trust: Some(Trust::None),
            rate: DEFAULT_RATE,
            budget_micro: Some(Credits::ZERO),
            spent_micro: self.db.write(move |db| charged(db, &account, now.day())).await?,
            held_micro: Credits::ZERO,
            created_at: now,
        };
        Ok(ApiKey::of(principal, terms, now))
    }

    /// Every key, by name.
    pub fn list(&self) -> Vec<KeyReport> {
        let mut keys: Vec<_> = self.by_hash.read().values().map(|key| key.report(now())).collect();
        keys.sort_by(|a, b| a.name.cmp(&b.name));
        keys
    }

    /// Voids a key, which cancels the tasks that it has running.
    pub async fn revoke(&self, name: &str) -> Result<KeyReport> {
        let _changing = self.changing.lock().await;
        let missing = || Error::not_listed(format!("there is no key {name:.40?}"), Listing::Keys);
        let key = self.named(name).ok_or_else(missing)?;
        let row = [key.name().to_owned()];
        self.db
            .write(move |db| Ok(db.execute("DELETE FROM api_keys WHERE name = ?", row)?))
            .await?;
        self.by_hash.write().retain(|_, held| held.name() != key.name());
        key.revoked().cancel();
        Ok(key.report(now()))
    }

    /// The key with this name, in any letter case.
    pub fn named(&self, name: &str) -> Option<ApiKey> {
        self.by_hash.read().values().find(|key| key.name().eq_ignore_ascii_case(name)).cloned()
    }

    /// The key that this text is.
    pub fn find(&self, text: &str) -> Option<ApiKey> {
        self.by_hash.read().get(&Hash::of(text)).cloned()
    }
}
