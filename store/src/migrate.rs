//! Numbered migrations, counted for each crate's tables.

use rusqlite::{Connection, OptionalExtension};

use crate::StoreError;

/// The tables of one crate.
#[derive(Clone, Copy)]
pub struct Schema {
    /// The name under which its version is kept.
    pub name: &'static str,
    /// SQL, oldest first. A released step never changes; add another.
    pub steps: &'static [&'static str],
}

/// Applies every missing step in one transaction, so that a failed upgrade changes nothing.
pub(crate) fn apply(connection: &mut Connection, schemas: &[Schema]) -> Result<(), StoreError> {
    let tx = connection.transaction()?;
    tx.execute_batch(
        "CREATE TABLE IF NOT EXISTS schemas (name TEXT PRIMARY KEY, version INTEGER NOT NULL)",
    )?;
    for Schema { name, steps } in schemas {
        let stored = "SELECT version FROM schemas WHERE name = ?";
        let version = tx.query_row(stored, [name], |row| row.get(0)).optional()?.unwrap_or(0);
        let missing = steps.get(version..).ok_or(StoreError::TooNew(name, version))?;
        for step in missing {
            tx.execute_batch(step)?;
        }
        tx.execute("INSERT OR REPLACE INTO schemas VALUES (?, ?)", (name, steps.len()))?;
    }
    Ok(tx.commit()?)
}
