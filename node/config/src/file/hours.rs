//! The hours of the week in which a host serves its peers.

use hansa_protocol::Timestamp;
use jiff::{
    ToSpan,
    civil::{DateTime, Time},
    tz::TimeZone,
};

const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Spans of the week. With none, every hour is within them.
#[derive(Debug, Default)]
pub struct Hours(Vec<Span>);

/// One that does not end after its start ends on the next day.
#[derive(Debug)]
struct Span {
    /// The days on which it starts, from Monday.
    days: [bool; 7],
    start: Time,
    end: Time,
}

impl Hours {
    pub(super) fn parse(spans: &[String]) -> Result<Self, String> {
        let read = |text: &String| {
            Span::parse(text).ok_or_else(|| {
                format!("{text:.60?} is not a span of hours; write one as \"22:00-08:00\" or \"mon-fri 09:00-17:00\"")
            })
        };
        spans
            .iter()
            .filter(|text| !text.trim().is_empty())
            .map(read)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// Whether no span is set.
    pub fn is_all_day(&self) -> bool {
        self.0.is_empty()
    }

    /// When the next span starts, unless `now` is within one.
    pub fn closed_until(&self, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
        let clock = zone.to_datetime(now.exact());
        let spans = self.0.iter().flat_map(|span| span.around(clock));
        let (start, _) = spans.filter(|(_, end)| *end > clock).min()?;
        let start = zone.to_timestamp(start).ok().filter(|_| start > clock)?;
        start.as_millisecond().try_into().ok().map(Timestamp)
    }
}

impl Span {
    fn parse(text: &str) -> Option<Self> {
        let text = text.to_lowercase().replace(['–', '—'], "-");
        let (days, times) =
            text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(text.len()));
        let (start, end) = if times.is_empty() { ("0", "24") } else { times.split_once('-')? };
        Some(Self { days: weekdays(days)?, start: time(start)?, end: time(end)? })
    }

    /// Its starts and ends, from yesterday to a week from now.
    fn around(&self, now: DateTime) -> impl Iterator<Item = (DateTime, DateTime)> {
        (-1..=7).filter_map(move |offset: i32| {
            let date = now.date().checked_add(offset.days()).ok()?;
            let weekday = usize::try_from(date.weekday().to_monday_zero_offset()).ok()?;
            let last = if self.end > self.start { date } else { date.tomorrow().ok()? };
            self.days
                .get(weekday)?
                .then(|| (date.to_datetime(self.start), last.to_datetime(self.end)))
        })
    }
}

/// Such as `mon-fri` or `sat,sun`. No text is every day.
fn weekdays(text: &str) -> Option<[bool; 7]> {
    let number = |name: &str| {
        DAYS.iter().position(|day| name.trim().len() >= 3 && day.starts_with(name.trim()))
    };
    let mut days = [text.trim().is_empty(); 7];
    for part in text.split(',').filter(|part| !part.trim().is_empty()) {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let first = number(first)?;
        for day in first..=first + (number(last)? + 7 - first) % 7 {
            *days.get_mut(day % 7)? = true;
        }
    }
    days.contains(&true).then_some(days)
}

fn time(text: &str) -> Option<Time> {
    let (hour, minute) = text.trim().split_once(':').unwrap_or((text.trim(), "0"));
    match (hour.parse().ok()?, minute.parse().ok()?) {
        (24, 0) => Some(Time::midnight()),
        (hour, minute) => Time::new(hour, minute, 0, 0).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2027-01-04 is a Monday.
    fn closed_until(spans: &[&str], now: &str) -> Option<String> {
        let hours = Hours::parse(&Vec::from_iter(spans.iter().map(ToString::to_string))).unwrap();
        let zone = TimeZone::fixed(jiff::tz::offset(1));
        let start = hours.closed_until(&zone, format!("2027-01-{now}+01:00").parse().unwrap())?;
        Some(zone.to_datetime(start.exact()).strftime("%dT%H:%M").to_string())
    }

    #[test]
    fn a_span_may_cross_midnight_and_the_end_of_the_week() {
        let nights = ["Fri–Mon 22:00 - 8"];
        assert_eq!(closed_until(&nights, "04T07:59"), None);
        assert_eq!(closed_until(&nights, "04T08:00").unwrap(), "04T22:00");
        assert_eq!(closed_until(&nights, "05T07:00"), None);
        assert_eq!(closed_until(&nights, "05T23:00").unwrap(), "08T22:00");
        assert_eq!(closed_until(&["mon 9-10"], "04T10:00").unwrap(), "11T09:00");
        assert_eq!(closed_until(&["9:30-17:00", "saturday, sun"], "09T03:00"), None);
        assert_eq!(closed_until(&["00:00-24:00"], "04T23:59"), None);
        assert_eq!(closed_until(&[""], "04T03:00"), None);
    }

    #[test]
    fn what_is_not_a_span_is_refused() {
        for text in ["9am-5pm", "25:00-26:00", "9", "s 9-10", "weekdays 9-10", "9-10, 12-14", ","] {
            assert!(Hours::parse(&[text.into()]).is_err(), "{text}");
        }
    }
}
