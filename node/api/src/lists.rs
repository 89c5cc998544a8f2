//! What all lists have in common.

use hansa_protocol::TaskId;

use crate::{Error, Result};

const MAX_ROWS: u32 = 100_000;

/// `limit`, if so many rows can be listed at once.
pub fn check_limit(limit: u32) -> Result<u32> {
    let too_many = || Error::invalid(format!("at most {MAX_ROWS} rows can be listed at once"));
    (limit <= MAX_ROWS).then_some(limit).ok_or_else(too_many)
}

/// The first and the last id that start with `typed`.
pub fn id_range(typed: &str) -> Option<(TaskId, TaskId)> {
    let typed = Some(typed.trim()).filter(|typed| !typed.is_empty())?;
    format!("{typed:0<24}").parse().ok().zip(format!("{typed:f<24}").parse().ok())
}
