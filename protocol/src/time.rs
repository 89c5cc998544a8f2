//! Wall-clock time, as hosts write it down.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime},
};

use bincode::{Decode, Encode};
use serde_with::{DeserializeFromStr, SerializeDisplay};

const MILLIS_PER_DAY: u64 = 24 * 60 * 60 * 1000;

/// Milliseconds since the Unix epoch. Written as RFC 3339 in UTC.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Encode,
    Decode,
    SerializeDisplay,
    DeserializeFromStr,
    schemars::JsonSchema,
)]
#[schemars(with = "String", extend("format" = "date-time"))]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// This time, `span` later.
    pub fn plus(self, span: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(span.as_millis()).unwrap_or(u64::MAX)))
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    /// The number of the UTC day, by which daily limits count.
    pub fn day(self) -> u64 {
        self.0 / MILLIS_PER_DAY
    }

    /// The number of the UTC month, from 0 for January 1970.
    pub fn month(self) -> u32 {
        let date = jiff::tz::Offset::UTC.to_datetime(self.exact());
        u32::from(date.year().abs_diff(1970)) * 12 + u32::from(date.month().abs_diff(1))
    }

    /// When the next UTC month starts.
    pub fn next_month(self) -> Self {
        let date = jiff::tz::Offset::UTC.to_datetime(self.exact());
        let days_left = date.days_in_month().abs_diff(date.day());
        self.next_day().plus(Duration::from_millis(u64::from(days_left) * MILLIS_PER_DAY))
    }

    /// The same instant, for work with calendars.
    pub fn exact(self) -> jiff::Timestamp {
        let millis = i64::try_from(self.0).unwrap_or(i64::MAX);
        jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX)
    }

    /// When the next UTC day starts.
    pub fn next_day(self) -> Self {
        Self((self.day() + 1).saturating_mul(MILLIS_PER_DAY))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0).plus(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.exact().fmt(f)
    }
}

impl FromStr for Timestamp {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        Ok(SystemTime::try_from(text.parse::<jiff::Timestamp>()?)?.into())
    }
}
