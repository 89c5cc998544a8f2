//! Times and lengths of time, as people type them.

use std::time::{Duration, SystemTime};

use hansa_protocol::Timestamp;
use jiff::{civil, tz::TimeZone};

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let span = text.trim().to_lowercase().parse::<jiff::Span>().ok();
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let duration = span.and_then(|span| span.to_duration(days).ok()?.try_into().ok());
    duration.ok_or_else(|| "write a length of time with its unit, such as 30m, 1h or 7d".into())
}

/// The time, or the start of the day.
pub(crate) fn start(text: &str) -> Result<Timestamp, String> {
    start_in(text, &TimeZone::system())
}

/// The same in a given time zone.
pub(crate) fn start_in(text: &str, zone: &TimeZone) -> Result<Timestamp, String> {
    instant(text, zone, Ok)
}

/// The time, or the end of the day.
pub(crate) fn end(text: &str) -> Result<Timestamp, String> {
    instant(text, &TimeZone::system(), civil::Date::tomorrow)
}

/// Without an offset, it is in `zone`.
fn instant(
    text: &str,
    zone: &TimeZone,
    day: fn(civil::Date) -> Result<civil::Date, jiff::Error>,
) -> Result<Timestamp, String> {
    let text = text.trim();
    let local = match text.contains(':') {
        true => text.parse::<civil::DateTime>(),
        false => text.parse().and_then(day).map(|day| day.at(0, 0, 0, 0)),
    };
    let exact = text.parse().or_else(|_| zone.to_timestamp(local?));
    let exact = exact.ok().and_then(|at: jiff::Timestamp| SystemTime::try_from(at).ok());
    exact
        .map(Timestamp::from)
        .ok_or_else(|| "write a day as 2027-01-31, or a time as 2027-01-31T09:00Z".into())
}
