//! What the owner's database holds of a user.

use hansa_api::{Error, Result, UserTerms};
use hansa_protocol::{Hash, Timestamp};
use hansa_store::{Json, Schema, StoreError};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::totp::SecondFactor;

pub(crate) const SCHEMA: Schema = Schema {
    name: "users",
    steps: &["CREATE TABLE users (name TEXT PRIMARY KEY, account TEXT NOT NULL) STRICT;"],
};

const MAX_NAME_BYTES: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) name: String,
    pub(crate) created_at: Timestamp,
    /// It gives each peer by its node id.
    pub(crate) terms: UserTerms,
    /// Whether a co-owner has chosen to work in their own home, and not in the owner's.
    pub(crate) prefers_own_home: bool,
    /// Its Argon2id hash, as a PHC string.
    pub(crate) password: Option<String>,
    pub(crate) link: Option<PasswordLink>,
    pub(crate) totp: Option<SecondFactor>,
    /// One that no code has confirmed yet.
    pub(crate) new_totp: Option<SecondFactor>,
}

/// The link with which a user chooses a password.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct PasswordLink {
    pub(crate) code: Hash,
    pub(crate) expires_at: Timestamp,
}

impl Account {
    pub(crate) fn new(name: String, terms: UserTerms, now: Timestamp) -> Self {
        Self {
            name,
            created_at: now,
            terms,
            prefers_own_home: false,
            password: None,
            link: None,
            totp: None,
            new_totp: None,
        }
    }

    /// With the time in it, so that a later user of the same name gets nothing of this one's.
    pub(crate) fn folder(&self) -> String {
        format!("{}-{}", self.name, self.created_at.0)
    }
}

/// A name as it is stored, however it was typed.
pub(crate) fn plain_name(typed: &str) -> String {
    typed.trim().to_lowercase()
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !is_plain || name.len() > MAX_NAME_BYTES || !name.starts_with(char::is_alphanumeric) {
        return Err(Error::invalid(format!(
            "a user's name is a letter or a digit, and then up to {} more of a to z, 0 to 9, hyphens and underscores",
            MAX_NAME_BYTES - 1
        )));
    }
    Ok(())
}

pub(crate) fn all(db: &Connection) -> Result<Vec<Account>, StoreError> {
    let account = |row: &rusqlite::Row<'_>| row.get(0).map(|Json(account)| account);
    Ok(db
        .prepare("SELECT account FROM users")?
        .query_map([], account)?
        .collect::<Result<_, _>>()?)
}

pub(crate) fn put(db: &Connection, account: &Account) -> Result<(), StoreError> {
    let sql = "INSERT OR REPLACE INTO users VALUES (?, ?)";
    Ok(db.execute(sql, (&account.name, Json(account))).map(drop)?)
}

pub(crate) fn delete(db: &Connection, name: &str) -> Result<(), StoreError> {
    Ok(db.execute("DELETE FROM users WHERE name = ?", [name]).map(drop)?)
}

/// A link in a backup may have been used since.
pub(crate) fn void_links(db: &Connection) -> Result<(), StoreError> {
    all(db)?.into_iter().try_for_each(|account| put(db, &Account { link: None, ..account }))
}
