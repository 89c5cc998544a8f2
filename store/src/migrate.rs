//! Numbered migrations, counted for each crate's tables.

use std::collections::HashMap;

use rusqlite::Connection;

use crate::StoreError;

/// The tables of one crate.
#[derive(Clone, Copy, Debug)]
pub struct Schema {
    /// The name under which its version is kept.
    pub name: &'static str,
    /// SQL, oldest first. A released step never changes; add another.
    pub steps: &'static [&'static str],
}

/// How many steps of each schema have been applied, unless a later release has added any.
pub(crate) fn versions(
    connection: &Connection,
    known: &[Schema],
) -> Result<HashMap<String, usize>, StoreError> {
    if !connection.table_exists(None, "schemas")? {
        return Ok(HashMap::new());
    }
    let mut stored = connection.prepare("SELECT name, version FROM schemas")?;
    let check = |row: &rusqlite::Row<'_>| {
        let (name, version): (String, usize) = row.try_into()?;
        let is_known = known.iter().any(|it| it.name == name && version <= it.steps.len());
        if is_known { Ok((name, version)) } else { Err(StoreError::TooNew(name, version)) }
    };
    stored.query_and_then([], check)?.collect()
}

/// Applies every missing step in one transaction, so that a failed upgrade changes nothing.
pub(crate) fn apply(connection: &mut Connection, schemas: &[Schema]) -> Result<(), StoreError> {
    let tx = connection.transaction()?;
    tx.execute_batch(
        "CREATE TABLE IF NOT EXISTS schemas (name TEXT PRIMARY KEY, version INTEGER NOT NULL)",
    )?;
    let applied = versions(&tx, schemas)?;
    for Schema { name, steps } in schemas {
        for step in steps.iter().skip(applied.get(*name).copied().unwrap_or(0)) {
            tx.execute_batch(step)?;
        }
        tx.execute("INSERT OR REPLACE INTO schemas VALUES (?, ?)", (name, steps.len()))?;
    }
    Ok(tx.commit()?)
}
