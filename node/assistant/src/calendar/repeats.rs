//! The times at which a calendar's events take place. No I/O.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    ops::Range,
};

use anyhow::{Context as _, Result, anyhow, ensure};
use jiff::{SignedDuration, Span, Timestamp, civil::DateTime, tz::TimeZone};
use rrule::{RRule, RRuleSet, Tz, Unvalidated};

use super::{
    lines::{Component, Line},
    times::{Moment, TimeForm, Zones},
};

/// From an event's start to the end of the days asked for.
const MAX_REPEATS: usize = 100_000;

/// One time at which an event takes place.
pub(super) struct Occurrence<'a> {
    pub(super) event: &'a Component,
    pub(super) start: Moment,
    pub(super) end: Moment,
    /// The start that its series gives it, if it is one of several.
    pub(super) place_in_series: Option<Moment>,
}

/// The events of one `UID`: the series, and those that each replace one of its occurrences.
#[derive(Default)]
pub(super) struct Series<'a> {
    pub(super) main: Option<&'a Component>,
    pub(super) exceptions: Vec<&'a Component>,
}

fn sequence(event: &Component) -> u64 {
    event.text("SEQUENCE").trim().parse().unwrap_or(0)
}

/// A published calendar may hold an event twice, or in several revisions. Only the newest counts.
fn newest_revisions(calendar: &Component) -> Vec<&Component> {
    let mut events: Vec<_> = calendar.named("VEVENT").collect();
    events.sort_by_cached_key(|event| Reverse(sequence(event)));
    let mut newest = BTreeMap::new();
    let mut seen = HashSet::new();
    events.retain(|event| {
        let key = ["UID", "RECURRENCE-ID"].map(|name| event.text(name));
        let is_newest = *newest.entry(key.clone()).or_insert(sequence(event)) == sequence(event);
        // Some give all their events one UID, or none.
        let look = ["SUMMARY", "DTSTART"].map(|name| event.text(name));
        (is_newest || event.get("UID").is_none()) && seen.insert((key, look))
    });
    events
}

pub(super) fn series_in(calendar: &Component) -> Vec<Series<'_>> {
    let mut by_uid = BTreeMap::<String, Series<'_>>::new();
    let mut alone = Vec::new();
    for event in newest_revisions(calendar) {
        let series = by_uid.entry(event.text("UID")).or_default();
        match (event.get("RECURRENCE-ID"), series.main) {
            (Some(_), _) => series.exceptions.push(event),
            (None, None) => series.main = Some(event),
            (None, Some(_)) => alone.push(Series { main: Some(event), exceptions: Vec::new() }),
        }
    }
    by_uid.into_values().chain(alone).collect()
}

/// A rule is followed on the wall clock, so the library is told that all is UTC.
fn for_library(local: DateTime) -> Result<chrono::DateTime<Tz>> {
    let second = TimeZone::UTC.to_timestamp(local)?.as_second();
    Ok(chrono::DateTime::from_timestamp(second, 0)
        .context("its start is out of range")?
        .with_timezone(&Tz::UTC))
}

/// The rule without its `UNTIL`, which may be in another zone, and that part's value.
pub(super) fn read_rule(written: &str, start: &Moment) -> Result<(RRuleSet, Option<String>)> {
    let written = written.trim().to_uppercase();
    let parts = written.split(';').filter(|part| !part.is_empty() && !part.starts_with("X-"));
    let (until, parts): (Vec<_>, Vec<_>) = parts.partition(|part| part.starts_with("UNTIL="));
    let is_too_dense = |part: &&str| match part.split_once('=').unwrap_or_default() {
        ("FREQ", "SECONDLY" | "MINUTELY") => true,
        ("BYSECOND", list) => list.contains(','),
        ("BYMINUTE", list) => list.split(',').count() > 4,
        _ => false,
    };
    ensure!(!parts.iter().any(is_too_dense), "it repeats more often than four times an hour");
    let first = for_library(start.local)?;
    let rule = parts.join(";").parse::<RRule<Unvalidated>>().and_then(|rule| rule.build(first));
    let rule = rule.map_err(|why| anyhow!("its rule {written:.100?} cannot be read: {why}"))?;
    Ok((rule.limit(), until.first().map(|part| part.trim_start_matches("UNTIL=").into())))
}

/// Which occurrences of a series some lines name. A day names any that starts on it.
#[derive(Default)]
struct OccurrenceSet {
    instants: HashSet<Timestamp>,
    days: HashSet<jiff::civil::Date>,
}

impl OccurrenceSet {
    fn add(&mut self, moment: &Moment, series_start: &Moment) -> Result<()> {
        match (&moment.form, &series_start.form) {
            (TimeForm::Day, _) | (_, TimeForm::Day) => self.days.insert(moment.local.date()),
            (TimeForm::Floating, _) => {
                self.instants.insert(series_start.at(moment.local).instant()?)
            }
            _ => self.instants.insert(moment.instant()?),
        };
        Ok(())
    }

    fn has(&self, start: &Moment) -> Result<bool> {
        Ok(self.days.contains(&start.local.date()) || self.instants.contains(&start.instant()?))
    }
}

impl Zones<'_> {
    pub(super) fn start_of(&self, event: &Component) -> Result<Moment> {
        self.of(event.get("DTSTART").or(event.get("RECURRENCE-ID")).context("it has no start")?)
    }

    /// Where an occurrence of `event` that begins at `start` ends. Days are counted on the calendar, and hours on the clock.
    pub(super) fn end_of(&self, event: &Component, start: &Moment) -> Result<Moment> {
        let first = self.start_of(event)?;
        let length = match (
            event.get("DTEND").map(|line| self.of(line)).transpose()?,
            event.get("DURATION"),
        ) {
            (Some(end), _) if first.form == TimeForm::Day => {
                first.local.date().until(end.local.date())?
            }
            (Some(end), _) => first.instant()?.until(end.instant()?)?,
            (None, Some(line)) => {
                line.value.trim().parse().context("its duration cannot be read")?
            }
            (None, None) => Span::new(),
        };
        let length = match (length.is_positive(), &first.form) {
            (true, _) => length,
            (false, TimeForm::Day) => Span::new().days(1),
            (false, _) => Span::new(),
        };
        let end = start.local.to_zoned_datetime(start.zone.clone())?.checked_add(length)?;
        Ok(start.at(end.datetime()))
    }

    fn each_in<'a>(&'a self, line: &'a Line) -> impl Iterator<Item = Result<Moment>> {
        let values = line.value.split(',').filter(|value| !value.trim().is_empty());
        values.map(|value| {
            self.read(value.split('/').next().unwrap_or_default(), line.parameter("TZID"))
        })
    }

    /// Each start that the rules and dates of `event` give before `end`.
    fn starts(&self, event: &Component, end: Timestamp) -> Result<Vec<Moment>> {
        let first = self.start_of(event)?;
        let mut starts = BTreeMap::from([(first.instant()?, first.clone())]);
        for line in event.all("RRULE").filter(|line| !line.value.trim().is_empty()).take(4) {
            let (rule, until) = read_rule(&line.value, &first)?;
            let until = until.map(|value| self.read(&value, None)).transpose()?;
            for time in &rule {
                let start =
                    first.at(TimeZone::UTC.to_datetime(Timestamp::from_second(time.timestamp())?));
                let is_over = match &until {
                    Some(until) if until.form == TimeForm::Day || first.form == TimeForm::Day => {
                        start.local.date() > until.local.date()
                    }
                    Some(until) if until.form == TimeForm::Utc => {
                        start.instant()? > until.instant()?
                    }
                    until => until.as_ref().is_some_and(|until| start.local > until.local),
                };
                if is_over || start.instant()? >= end {
                    break;
                }
                starts.insert(start.instant()?, start);
                ensure!(starts.len() <= MAX_REPEATS, "it repeats more than {MAX_REPEATS} times");
            }
        }
        for date in event.all("RDATE").flat_map(|line| self.each_in(line)) {
            let date = date?;
            let start = if date.form == TimeForm::Day {
                first.at(date.local.date().to_datetime(first.local.time()))
            } else {
                date
            };
            starts.insert(start.instant()?, start);
        }
        Ok(starts.into_values().collect())
    }

    /// Those that overlap `window`, and are not cancelled.
    pub(super) fn occurrences<'a>(
        &self,
        series: &Series<'a>,
        window: &Range<Timestamp>,
        has_time: impl Fn() -> bool,
    ) -> Result<Vec<Occurrence<'a>>> {
        let mut found = Vec::new();
        let mut add = |event: &'a Component, start: Moment, place_in_series| {
            ensure!(has_time(), "it takes too long to follow");
            let end = self.end_of(event, &start)?;
            let overlaps = start.instant()? < window.end
                && (end.instant()? > window.start || start.instant()? >= window.start);
            let is_cancelled = event.text("STATUS").trim().eq_ignore_ascii_case("CANCELLED");
            found.extend((overlaps && !is_cancelled).then_some(Occurrence {
                event,
                start,
                end,
                place_in_series,
            }));
            anyhow::Ok(())
        };
        let first = series.main.map(|main| self.start_of(main)).transpose()?;
        let mut deleted = OccurrenceSet::default();
        if let Some((main, first)) = series.main.zip(first.as_ref()) {
            for date in main.all("EXDATE").flat_map(|line| self.each_in(line)) {
                deleted.add(&date?, first)?;
            }
        }
        let revision = series.main.map_or(0, sequence);
        let mut replaced = OccurrenceSet::default();
        // The exceptions that hold for all later occurrences too, by the first that each replaces.
        let mut onwards = BTreeMap::new();
        for event in &series.exceptions {
            let Some(line) = event.get("RECURRENCE-ID") else { continue };
            let place = self.of(line)?;
            // It was changed, and later deleted.
            if deleted.has(&place)? && sequence(event) < revision {
                continue;
            }
            let start = self.start_of(event)?;
            replaced.add(&place, first.as_ref().unwrap_or(&place))?;
            if line
                .parameter("RANGE")
                .is_some_and(|range| range.eq_ignore_ascii_case("THISANDFUTURE"))
            {
                onwards.insert(
                    place.instant()?,
                    (*event, place.instant()?.duration_until(start.instant()?)),
                );
            }
            add(event, start, Some(place))?;
        }
        let Some(main) = series.main else { return Ok(found) };
        let repeats = main.get("RRULE").or(main.get("RDATE")).is_some();
        let earliest_shift = onwards
            .values()
            .map(|(_, shift)| *shift)
            .fold(SignedDuration::ZERO, SignedDuration::min);
        for place in self.starts(main, window.end.checked_sub(earliest_shift)?)? {
            if !deleted.has(&place)? && !replaced.has(&place)? {
                let (event, shift) = onwards
                    .range(..place.instant()?)
                    .next_back()
                    .map_or((main, SignedDuration::ZERO), |(_, it)| *it);
                add(event, place.at(place.local.checked_add(shift)?), repeats.then_some(place))?;
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUTLOOKS_ZONE: &str = "BEGIN:VTIMEZONE\nTZID:W. Europe Standard Time\n\
        BEGIN:STANDARD\nDTSTART:16010101T030000\nTZOFFSETTO:+0100\nRRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10\nEND:STANDARD\n\
        BEGIN:DAYLIGHT\nDTSTART:16010101T020000\nTZOFFSETTO:+0200\nRRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3\nEND:DAYLIGHT\nEND:VTIMEZONE\n";

    /// Each start and end in March 2027, for a reader in UTC. `|` begins another event of the series.
    fn in_march(events: &str) -> Result<String> {
        let events: String = events
            .split('|')
            .map(|it| format!("BEGIN:VEVENT\nUID:1\n{}\nEND:VEVENT\n", it.replace("  ", "\n")))
            .collect();
        let calendar = Component::parse(
            format!("BEGIN:VCALENDAR\n{OUTLOOKS_ZONE}{events}END:VCALENDAR").as_bytes(),
        )?
        .remove(0);
        let zones = Zones { calendar: &calendar, own: &TimeZone::UTC };
        let window = "2027-03-01T00:00Z".parse()?.."2027-04-01T00:00Z".parse()?;
        let shown = |it: &Moment| it.shown(zones.own).unwrap().replace("2027-", "");
        let found = zones.occurrences(&series_in(&calendar)[0], &window, || true)?;
        let mut found: Vec<_> =
            found.iter().map(|it| format!("{}/{}", shown(&it.start), shown(&it.end))).collect();
        found.sort();
        Ok(found.join(" "))
    }

    #[test]
    fn repeats_keep_their_hour_when_the_clocks_change() {
        for zone in
            ["Europe/Oslo", "\"W. Europe Standard Time\"", "/mozilla.org/20050126_1/Europe/Berlin"]
        {
            let event =
                format!("DTSTART;TZID={zone}:20270322T090000  DURATION:PT1H  RRULE:FREQ=WEEKLY");
            assert_eq!(
                in_march(&event).unwrap(),
                "03-22T08:00/03-22T09:00 03-29T07:00/03-29T08:00",
                "{zone}"
            );
        }
        let skipped_hour =
            "DTSTART;TZID=Europe/Oslo:20270327T023000  RRULE:FREQ=DAILY;UNTIL=20270329T003000Z";
        assert_eq!(
            in_march(skipped_hour).unwrap(),
            "03-27T01:30/03-27T01:30 03-28T01:30/03-28T01:30 03-29T00:30/03-29T00:30"
        );
    }

    #[test]
    fn exceptions_move_and_take_away_occurrences() {
        let weekly = "DTSTART;TZID=Europe/Oslo:20270222T090000  DURATION:PT1H  RRULE:FREQ=WEEKLY;COUNT=5  EXDATE:20270301T080000Z";
        let moved_in = "RECURRENCE-ID;TZID=Europe/Oslo:20270222T090000  SEQUENCE:3  DTSTART:20270303T120000Z  DTEND:20270303T123000Z";
        let cancelled = "RECURRENCE-ID:20270308T080000Z  STATUS:CANCELLED";
        assert_eq!(
            in_march(&format!("{moved_in}|{weekly}|{cancelled}")).unwrap(),
            "03-03T12:00/03-03T12:30 03-15T08:00/03-15T09:00 03-22T08:00/03-22T09:00"
        );
        let onwards = "RECURRENCE-ID;RANGE=THISANDFUTURE:20270315T080000Z  DTSTART:20270315T100000Z  DURATION:PT2H";
        assert_eq!(
            in_march(&format!("{weekly}|{onwards}")).unwrap(),
            "03-08T08:00/03-08T09:00 03-15T10:00/03-15T12:00 03-22T10:00/03-22T12:00"
        );
    }

    #[test]
    fn only_the_newest_revision_counts() {
        let weekly = "DTSTART;VALUE=DATE:20270301  RRULE:FREQ=WEEKLY;COUNT=2";
        assert_eq!(
            in_march(&format!("{weekly}  SEQUENCE:10  EXDATE:20270308|{weekly}  SEQUENCE:9"))
                .unwrap(),
            "03-01/03-02"
        );
        let moved = "RECURRENCE-ID;VALUE=DATE:20270308  DTSTART;VALUE=DATE:20270309  SEQUENCE:1";
        assert_eq!(
            in_march(&format!("{weekly}  SEQUENCE:2  EXDATE:20270308|{moved}")).unwrap(),
            "03-01/03-02"
        );
    }

    #[test]
    fn whole_days_stay_days() {
        assert_eq!(
            in_march("DTSTART;VALUE=DATE:19700305  RRULE:FREQ=YEARLY").unwrap(),
            "03-05/03-06"
        );
        assert_eq!(
            in_march("DTSTART;VALUE=DATE:20270227  DTEND;VALUE=DATE:20270302").unwrap(),
            "02-27/03-02"
        );
        assert_eq!(in_march("DTSTART;VALUE=DATE:20270228  DTEND;VALUE=DATE:20270301").unwrap(), "");
        let last_friday = "DTSTART;VALUE=DATE:20270129  RRULE:FREQ=MONTHLY;BYDAY=-1FR;UNTIL=20270326  RDATE;VALUE=DATE:20270302";
        assert_eq!(in_march(last_friday).unwrap(), "03-02/03-03 03-26/03-27");
    }

    #[test]
    fn what_cannot_be_followed_is_refused_by_name() {
        for (event, why) in [
            ("DTSTART;TZID=Mars:20270301T090000", "Mars"),
            ("DTSTART:20270301T090000Z  RRULE:FREQ=SECONDLY", "more often"),
            ("DTSTART:19000301T090000Z  RRULE:FREQ=HOURLY", "more than 100000"),
            ("DTSTART:20270301T090000Z  RRULE:FREQ=OFTEN", "OFTEN"),
            ("SUMMARY:x", "no start"),
        ] {
            assert!(in_march(event).unwrap_err().to_string().contains(why), "{event}");
        }
    }
}
