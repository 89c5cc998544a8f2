//! What all lists have in common.

use std::{fmt, str::FromStr};

use hansa_protocol::TaskId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const MAX_ROWS: u32 = 100_000;
const MAX_SEARCH_BYTES: usize = 200;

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

/// What a list is searched for: words that must all be in a row, in any letter case.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
#[schemars(description = "Words that must all be in it, in any letter case")]
pub struct Words(String);

impl Words {
    /// In lower case.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether every row has them.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether each is somewhere in `texts`.
    pub fn are_in(&self, texts: &[&str]) -> bool {
        self.is_empty() || {
            let text = texts.join(" ").to_lowercase();
            self.0.split_whitespace().all(|word| text.contains(word))
        }
    }
}

impl TryFrom<String> for Words {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let too_long = || Error::invalid(format!("a search has at most {MAX_SEARCH_BYTES} bytes"));
        (text.len() <= MAX_SEARCH_BYTES)
            .then(|| Self(text.trim().to_lowercase()))
            .ok_or_else(too_long)
    }
}

/// Where a page of a list ended. Each list gives the two numbers its own meaning, and callers only
/// hand them back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String", inline, extend("pattern" = "^[0-9]{1,18}(-[0-9]{1,18})?$"))]
#[schemars(description = "The header x-hansa-next of the page before")]
pub struct Cursor(pub i64, pub i64);

impl Cursor {
    /// Every row comes before it.
    pub const END: Self = Self(i64::MAX, i64::MAX);

    /// The cursor of a list that is in the order of its rows.
    pub fn row(row: i64) -> Self {
        Self(row, 0)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self(first, 0) => write!(f, "{first}"),
            Self(first, second) => write!(f, "{first}-{second}"),
        }
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (first, second) = text.split_once('-').unwrap_or((text, "0"));
        let number = |digits: &str| digits.parse().ok().filter(|number| *number >= 0);
        let cursor = number(first).zip(number(second)).map(|pair| Self(pair.0, pair.1));
        cursor.ok_or_else(|| Error::invalid(format!("{text:.40?} is not the cursor of a page")))
    }
}

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.to_string()
    }
}

impl TryFrom<String> for Cursor {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

/// Which page of a list to give. A list starts with its newest rows.
#[derive(Clone, Copy, Debug)]
pub struct Paging {
    /// The most rows.
    pub limit: u32,
    /// The [`Page::next`] of the page before.
    pub before: Option<Cursor>,
}

impl Paging {
    /// The whole of a list.
    pub const ALL: Self = Self::first(u32::MAX);

    /// The first page.
    pub const fn first(limit: u32) -> Self {
        Self { limit, before: None }
    }

    /// Itself, if so many rows can be listed at once.
    pub fn checked(self) -> Result<Self> {
        check_limit(self.limit).map(|_| self)
    }

    /// The page holds only rows before this.
    pub fn end(self) -> Cursor {
        self.before.unwrap_or(Cursor::END)
    }

    /// One more than the limit, which tells whether another page follows.
    pub fn rows_to_read(self) -> u32 {
        self.limit.saturating_add(1)
    }

    /// Makes the page of [`rows_to_read`](Self::rows_to_read) rows, each with its cursor.
    pub fn page<T>(self, mut rows: Vec<(Cursor, T)>) -> Page<T> {
        let has_more = rows.len() > self.limit as usize;
        rows.truncate(self.limit as usize);
        let next = rows.last().map(|row| row.0).filter(|_| has_more);
        Page { rows: rows.into_iter().map(|row| row.1).collect(), next }
    }
}

/// Part of a list.
#[derive(Clone, Debug)]
pub struct Page<T> {
    /// Its rows.
    pub rows: Vec<T>,
    /// Where the next page starts, if there are older rows.
    pub next: Option<Cursor>,
}

impl<T> Page<T> {
    /// The same page, with each row in another form.
    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Page<U> {
        Page { rows: self.rows.into_iter().map(change).collect(), next: self.next }
    }
}
