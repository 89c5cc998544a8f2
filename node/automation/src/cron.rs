//! The times that a cron pattern gives in a time zone.

use std::time::SystemTime;

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Year},
};
use hansa_api::{CronTimes, Error, Result};
use hansa_federation::now;
use hansa_protocol::Timestamp;
use jiff::tz::TimeZone;

const MAX_PATTERN_BYTES: usize = 500;
const MAX_TIMES: u16 = 1000;

pub(super) struct CronPattern {
    cron: Cron,
    pub(super) zone: TimeZone,
}

impl CronPattern {
    pub(super) fn new(pattern: &str, zone: Option<&str>) -> Result<Self> {
        let bad = |why: &dyn std::fmt::Display| {
            Error::invalid(format!(
                "{pattern:.80?} is not a cron pattern ({why:.200}); write minute, hour, day, month \
                 and weekday, such as \"30 7 * * mon-fri\""
            ))
        };
        if pattern.len() > MAX_PATTERN_BYTES || !pattern.is_ascii() {
            return Err(bad(&format!("it is at most {MAX_PATTERN_BYTES} ASCII characters")));
        }
        // A step starts again with each hour, so `*/90` would mean every 60 minutes.
        let is_long = |step: &str| step.parse().is_ok_and(|step: u64| step > 60);
        if pattern
            .split([' ', ','])
            .filter_map(|part| part.split_once('/'))
            .any(|(_, step)| is_long(step))
        {
            return Err(bad(&"a step cannot be longer than its field"));
        }
        // As in Vixie cron, `30 2,14 * * *` keeps both its runs on the day that the clocks change.
        let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true);
        let parser = parser.dom_and_dow(needs_both_days(pattern));
        let parser = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let cron = parser.parse(pattern).map_err(|error| bad(&error.to_string()))?;
        let zone = match zone {
            None => TimeZone::system(),
            Some(name) => TimeZone::get(name.trim()).map_err(|_| {
                Error::invalid(format!(
                    "there is no time zone {name:.80?}; write an IANA name, such as Europe/Oslo"
                ))
            })?,
        };
        Ok(Self { cron, zone })
    }

    /// The first of its times that is later than `time`.
    pub(super) fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let second = jiff::Timestamp::from_second((time.0 / 1000).try_into().ok()?).ok()?;
        let start = second.to_zoned_datetime(self.zone.clone());
        let next = self.cron.find_next_occurrence(&start, false).ok()?;
        Some(SystemTime::try_from(next.timestamp()).ok()?.into()).filter(|next| *next > time)
    }
}

/// As in a crontab, the day or the weekday is enough unless either starts with `*`, as `*/7` does.
fn needs_both_days(pattern: &str) -> bool {
    let fields: Vec<_> = pattern.split_whitespace().collect();
    matches!(fields[..], [.., day, _month, weekday] if day.starts_with('*') || weekday.starts_with('*'))
}

/// The times, earliest first. It needs no host.
pub fn cron_times(asked: &CronTimes) -> Result<Vec<Timestamp>> {
    let count = asked.count.unwrap_or(5);
    if count > MAX_TIMES {
        return Err(Error::invalid(format!("at most {MAX_TIMES} times can be listed at once")));
    }
    let calendar = CronPattern::new(&asked.cron, asked.timezone.as_deref())?;
    let first = calendar.after(asked.after.unwrap_or_else(now));
    let first = first.ok_or_else(|| never(&asked.cron))?;
    let times = std::iter::successors(Some(first), |time| calendar.after(*time));
    Ok(times.take(count.into()).collect())
}

pub(super) fn never(pattern: &str) -> Error {
    Error::invalid(format!("no time to come matches {pattern:?}"))
}
