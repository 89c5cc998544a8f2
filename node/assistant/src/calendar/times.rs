//! A calendar's times, and the zones that they are in. No I/O.

use anyhow::{Context as _, Result};
use jiff::{
    SignedDuration, Timestamp,
    civil::{DateTime, Time},
    tz::{Offset, TimeZone},
};

use super::lines::{Component, Line};

const WRITTEN: &str = "%Y%m%dT%H%M%S";
const WEEKDAYS: [&str; 7] = ["SU", "MO", "TU", "WE", "TH", "FR", "SA"];
const YEAR: SignedDuration = SignedDuration::from_hours(366 * 24);

/// How a time is written.
#[derive(Clone, PartialEq)]
pub(super) enum TimeForm {
    Day,
    /// The same hour wherever the reader is.
    Floating,
    Utc,
    Zone(String),
}

#[derive(Clone)]
pub(super) struct Moment {
    /// On the clocks of `zone`.
    pub(super) local: DateTime,
    pub(super) zone: TimeZone,
    pub(super) form: TimeForm,
}

impl Moment {
    /// In a zone that has a name, and otherwise in UTC.
    pub(super) fn new(at: Timestamp, zone: &TimeZone) -> Self {
        match zone.iana_name().filter(|name| !name.ends_with("UTC")) {
            Some(name) => Self {
                local: zone.to_datetime(at),
                zone: zone.clone(),
                form: TimeForm::Zone(name.into()),
            },
            None => Self {
                local: TimeZone::UTC.to_datetime(at),
                zone: TimeZone::UTC,
                form: TimeForm::Utc,
            },
        }
    }

    /// An hour that the clocks skip is taken as the one after it, and one that they repeat as the first.
    pub(super) fn instant(&self) -> Result<Timestamp> {
        Ok(self.zone.to_timestamp(self.local)?)
    }

    pub(super) fn at(&self, local: DateTime) -> Self {
        Self { local, ..self.clone() }
    }

    pub(super) fn line(&self, name: &str) -> Line {
        let time = self.local.strftime(WRITTEN);
        match &self.form {
            TimeForm::Day => {
                Line::new(format!("{name};VALUE=DATE"), self.local.strftime("%Y%m%d").to_string())
            }
            TimeForm::Floating => Line::new(name, time.to_string()),
            TimeForm::Utc => Line::new(name, format!("{time}Z")),
            TimeForm::Zone(id) if id.contains([':', ';', ',']) => {
                Line::new(format!("{name};TZID=\"{id}\""), time.to_string())
            }
            TimeForm::Zone(id) => Line::new(format!("{name};TZID={id}"), time.to_string()),
        }
    }

    /// As a model is shown it, and as it may give it back.
    pub(super) fn shown(&self, zone: &TimeZone) -> Result<String> {
        Ok(match self.form {
            TimeForm::Day => self.local.date().to_string(),
            _ => zone.to_datetime(self.instant()?).strftime("%FT%R").to_string(),
        })
    }
}

/// The zones of one calendar, and the reader's own.
pub(super) struct Zones<'a> {
    pub(super) calendar: &'a Component,
    pub(super) own: &'a TimeZone,
}

impl Zones<'_> {
    pub(super) fn of(&self, line: &Line) -> Result<Moment> {
        self.read(&line.value, line.parameter("TZID"))
    }

    pub(super) fn read(&self, value: &str, zone_id: Option<&str>) -> Result<Moment> {
        let value = value.trim().to_uppercase();
        let bare = value.trim_end_matches('Z');
        let local: DateTime =
            bare.parse().ok().with_context(|| format!("{value:.40?} is not a time"))?;
        let (form, zone) = match zone_id {
            _ if !bare.contains('T') => (TimeForm::Day, self.own.clone()),
            _ if value.ends_with('Z') => (TimeForm::Utc, TimeZone::UTC),
            Some(id) => (TimeForm::Zone(id.into()), self.zone(id)?),
            None => (TimeForm::Floating, self.own.clone()),
        };
        Ok(Moment { local, zone, form })
    }

    /// By its IANA name, which some programs put a path before; or else by the calendar's own definition.
    fn zone(&self, id: &str) -> Result<TimeZone> {
        let endings = id.match_indices('/').take(4).filter_map(|(at, _)| id.get(at + 1..));
        let named =
            [id].into_iter().chain(endings).find_map(|name| TimeZone::get(name.trim()).ok());
        let defined = || {
            self.calendar
                .named("VTIMEZONE")
                .find(|it| it.text("TZID").trim() == id.trim())
                .and_then(defined_zone)
        };
        named.or_else(defined).with_context(|| format!("its time zone, {id:.80?}, is not known"))
    }
}

/// The zone that a definition's newest rules give. Outlook names its zones in its own way.
fn defined_zone(definition: &Component) -> Option<TimeZone> {
    let newest = |kind| definition.named(kind).max_by_key(|it| it.text("DTSTART"));
    let is_yearly =
        |it: &&Component| it.get("RRULE").is_some_and(|rule| !rule.value.contains("UNTIL"));
    // POSIX counts hours westwards.
    let offset = |it: &Component| {
        let written = it.text("TZOFFSETTO");
        let sign = if written.trim().starts_with('-') { '+' } else { '-' };
        Some(format!("{sign}{}:{}", written.trim().get(1..3)?, written.trim().get(3..5)?))
    };
    let rule = match (newest("STANDARD"), newest("DAYLIGHT")) {
        (Some(winter), Some(summer)) if is_yearly(&summer) && offset(winter) != offset(summer) => {
            format!(
                "STD{}DST{},{},{}",
                offset(winter)?,
                offset(summer)?,
                yearly_change(summer)?,
                yearly_change(winter)?
            )
        }
        // Changes that are listed one by one are not followed.
        (Some(winter), Some(summer))
            if summer.get("RRULE").is_none() && offset(winter) != offset(summer) =>
        {
            return None;
        }
        (winter, summer) => format!("STD{}", offset(winter.or(summer)?)?),
    };
    TimeZone::posix(&rule).ok()
}

/// Such as `M3.5.0/02:00` for the last Sunday of March.
fn yearly_change(observance: &Component) -> Option<String> {
    let rule = observance.text("RRULE");
    let part =
        |name: &str| rule.split(';').find_map(|part| part.strip_prefix(name)?.strip_prefix('='));
    let (week, day) = part("BYDAY")?.split_at_checked(part("BYDAY")?.len().checked_sub(2)?)?;
    let week = if week == "-1" { 5 } else { week.parse::<u8>().ok()? };
    let time: Time = observance.text("DTSTART").trim().parse::<DateTime>().ok()?.time();
    Some(format!(
        "M{}.{week}.{}/{}",
        part("BYMONTH")?,
        WEEKDAYS.iter().position(|it| *it == day)?,
        time.strftime("%R")
    ))
}

/// The definition that a calendar must carry of a zone that it names, from a year before `from`.
pub(super) fn definition(
    id: &str,
    zone: &TimeZone,
    from: Timestamp,
    years: i32,
) -> Result<Component> {
    let observance = |at: Timestamp, before: Offset| {
        let after = zone.to_offset_info(at);
        let written = |offset: Offset| {
            at.to_zoned_datetime(TimeZone::fixed(offset)).strftime("%z").to_string()
        };
        let lines = vec![
            Line::new("DTSTART", before.to_datetime(at).strftime(WRITTEN).to_string()),
            Line::new("TZOFFSETFROM", written(before)),
            Line::new("TZOFFSETTO", written(after.offset())),
        ];
        Component::new(if after.dst().is_dst() { "DAYLIGHT" } else { "STANDARD" }, lines)
    };
    let first = from.checked_sub(YEAR)?;
    let last = from.checked_add(YEAR * years)?;
    let mut before = zone.to_offset(first);
    let mut children = vec![observance(first, before)];
    for change in zone.following(first).take_while(|it| it.timestamp() < last) {
        children
            .push(observance(change.timestamp(), std::mem::replace(&mut before, change.offset())));
    }
    Ok(Component { children, ..Component::new("VTIMEZONE", vec![Line::new("TZID", id)]) })
}
