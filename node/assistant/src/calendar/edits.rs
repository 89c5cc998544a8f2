//! Changes to an event, a task or a contact. No I/O.

use anyhow::{Context as _, Result, bail, ensure};
use hansa_agent::one_line;
use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::TimeZone};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    dav::Kind,
    lines::{Component, Line, escape},
    repeats::{read_rule, series_in},
    times::{Moment, TimeForm, Zones, definition},
};
use crate::text::given;

const USUAL_LENGTH: SignedDuration = SignedDuration::from_hours(1);
/// How far ahead a repeating event's zone is written out.
const REPEATING_YEARS: i32 = 30;

/// Who edits, and when.
pub(super) struct Editor {
    pub(super) zone: TimeZone,
    pub(super) now: Timestamp,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct EventChange {
    title: Option<String>,
    /// 2027-01-31T09:00, or 2027-01-31 for all day
    start: Option<String>,
    /// For all day, the last day. Default: as long as before, or an hour
    end: Option<String>,
    /// The IANA zone of start and end, if not the user's
    timezone: Option<String>,
    location: Option<String>,
    notes: Option<String>,
    /// An RRULE, such as FREQ=WEEKLY;BYDAY=MO
    repeat: Option<String>,
    /// To change only one of a repeating event: its start, as listed
    occurrence: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct TaskChange {
    title: Option<String>,
    /// 2027-01-31 or 2027-01-31T09:00
    due: Option<String>,
    notes: Option<String>,
    done: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ContactChange {
    name: Option<String>,
    /// One to add
    email: Option<String>,
    /// One to add
    phone: Option<String>,
    notes: Option<String>,
}

/// An item with nothing in it but its `uid`.
pub(super) fn blank(kind: Kind, uid: String) -> Component {
    if kind == Kind::Contact {
        return Component::new("VCARD", vec![Line::new("VERSION", "3.0"), Line::new("UID", uid)]);
    }
    let children = vec![Component::new(kind.component(), vec![Line::new("UID", uid)])];
    Component {
        children,
        ..Component::new(
            "VCALENDAR",
            vec![Line::new("VERSION", "2.0"), Line::new("PRODID", "-//Hansa//EN")],
        )
    }
}

/// Whether an item, or one of its exceptions, has this title or name.
pub(super) fn is_called(item: &Component, title: &str) -> bool {
    let fold = |text: &str| one_line(&text.replace(';', " "), 300).to_lowercase();
    let titles = item.children.iter().flat_map(|it| it.all("SUMMARY")).chain(item.all("FN"));
    let titles: Vec<_> = titles.map(|line| fold(&line.text())).collect();
    titles.is_empty() || titles.contains(&fold(title))
}

fn read_time(typed: &str, zone: &TimeZone) -> Result<Moment> {
    if let Ok(at) = typed.parse() {
        return Ok(Moment::new(at, zone));
    }
    let local: DateTime = typed
        .parse()
        .ok()
        .with_context(|| format!("{typed:.40?} is not a time such as 2027-01-31T09:00"))?;
    match typed.contains(':') {
        true => Ok(Moment::new(zone.to_timestamp(local)?, zone)),
        false => Ok(Moment { local, zone: zone.clone(), form: TimeForm::Day }),
    }
}

/// Puts `changed` in place of the child at `place`, or adds it, with the definitions of the zones that it names.
fn put_back(
    calendar: &mut Component,
    place: Option<usize>,
    changed: Component,
    zone: &TimeZone,
) -> Result<()> {
    let years = if changed.get("RRULE").is_some() { REPEATING_YEARS } else { 1 };
    let times = ["DTSTART", "DTEND", "DUE"].into_iter().filter_map(|name| changed.get(name));
    let times: Vec<_> =
        times.map(|line| Zones { calendar, own: zone }.of(line)).collect::<Result<_>>()?;
    match place.and_then(|place| calendar.children.get_mut(place)) {
        Some(child) => *child = changed,
        None => calendar.children.push(changed),
    }
    for time in times {
        if let TimeForm::Zone(id) = &time.form
            && !calendar.named("VTIMEZONE").any(|it| it.text("TZID") == *id)
        {
            calendar.children.insert(0, definition(id, &time.zone, time.instant()?, years)?);
        }
    }
    Ok(())
}

/// The place of the series or the task among the calendar's children, and a copy of it.
fn main_of(calendar: &Component, kind: Kind) -> Result<(usize, Component)> {
    let mut children = calendar.children.iter().cloned().enumerate();
    let main =
        children.find(|(_, it)| it.name == kind.component() && it.get("RECURRENCE-ID").is_none());
    main.context("that id is not of this kind of item, or it needs an occurrence")
}

impl Editor {
    fn touch(&self, item: &mut Component) -> Result<()> {
        ensure!(
            !item.text("SUMMARY").is_empty() || item.get("DTSTAMP").is_some(),
            "it needs a title"
        );
        if item.get("DTSTAMP").is_some() {
            let sequence =
                item.text("SEQUENCE").trim().parse::<u32>().unwrap_or(0).saturating_add(1);
            item.set(Line::new("SEQUENCE", sequence.to_string()));
        }
        let now = Moment::new(self.now, &TimeZone::UTC);
        ["DTSTAMP", "LAST-MODIFIED"].into_iter().for_each(|name| item.set(now.line(name)));
        Ok(())
    }

    /// An event for the one occurrence that starts at `typed`, its place in the series, and its place
    /// among the children if it is an exception already.
    fn occurrence(
        &self,
        calendar: &Component,
        typed: &str,
    ) -> Result<(Component, Moment, Option<usize>)> {
        let zones = Zones { calendar, own: &self.zone };
        let at = read_time(typed, &self.zone)?.instant()?;
        let series = series_in(calendar).pop().context("that id is not an event's")?;
        let found = zones.occurrences(
            &series,
            &(at..at.checked_add(SignedDuration::from_mins(1))?),
            || true,
        )?;
        let found = found.into_iter().find(|it| it.start.instant().is_ok_and(|start| start >= at));
        let found =
            found.with_context(|| format!("none of its occurrences starts at {typed:.40}"))?;
        let in_series =
            found.place_in_series.context("it does not repeat, so give no occurrence")?;
        let holds_onwards =
            found.event.get("RECURRENCE-ID").is_some_and(|line| line.parameter("RANGE").is_some());
        ensure!(
            !holds_onwards,
            "it was changed from one day onwards, so change it in a calendar program"
        );
        let mut event = found.event.clone();
        if event.get("RECURRENCE-ID").is_some() {
            return Ok((
                event,
                in_series,
                calendar.children.iter().position(|it| std::ptr::eq(it, found.event)),
            ));
        }
        event.remove(&["RRULE", "RDATE", "EXDATE", "DURATION"]);
        [in_series.line("RECURRENCE-ID"), found.start.line("DTSTART"), found.end.line("DTEND")]
            .into_iter()
            .for_each(|line| event.set(line));
        Ok((event, in_series, None))
    }

    pub(super) fn change_event(
        &self,
        calendar: &mut Component,
        change: &EventChange,
    ) -> Result<()> {
        let (place, mut event) = match given(&change.occurrence) {
            Some(typed) => {
                self.occurrence(calendar, typed).map(|(event, _, place)| (place, event))?
            }
            None => main_of(calendar, Kind::Event).map(|(place, event)| (Some(place), event))?,
        };
        let has_exceptions = event.get("RECURRENCE-ID").is_none()
            && (event.get("EXDATE").is_some() || calendar.named("VEVENT").count() > 1);
        if has_exceptions && given(&change.start).or(given(&change.repeat)).is_some() {
            bail!(
                "its exceptions would be left behind; change one occurrence, or delete it and make it anew"
            );
        }
        let start = self.change_times(calendar, &mut event, change)?;
        if let Some(rule) = given(&change.repeat) {
            let rule = rule.to_uppercase().replace("RRULE:", "");
            ensure!(event.get("RECURRENCE-ID").is_none(), "one occurrence cannot repeat");
            ensure!(
                rule.chars().all(|c| c.is_ascii_alphanumeric() || "=;,+-".contains(c)),
                "repeat is an RRULE, such as FREQ=WEEKLY;BYDAY=MO"
            );
            event.set(Line::new(
                "RRULE",
                with_proper_end(&rule, &start, &Zones { calendar, own: &start.zone })?,
            ));
        }
        event.set_text("SUMMARY", given(&change.title));
        event.set_text("LOCATION", given(&change.location));
        event.set_text("DESCRIPTION", given(&change.notes));
        self.touch(&mut event)?;
        put_back(calendar, place, event, &self.zone)
    }

    /// Returns its start. An event stays in its own zone unless it is given another.
    fn change_times(
        &self,
        calendar: &Component,
        event: &mut Component,
        change: &EventChange,
    ) -> Result<Moment> {
        let zones = Zones { calendar, own: &self.zone };
        let named = given(&change.timezone)
            .map(TimeZone::get)
            .transpose()
            .context("timezone is an IANA name, such as Europe/Oslo")?;
        let old = event.get("DTSTART").map(|line| zones.of(line)).transpose()?;
        let read = |typed| {
            let time = read_time(typed, named.as_ref().unwrap_or(&self.zone))?;
            let kept = old.as_ref().filter(|old| {
                matches!(old.form, TimeForm::Zone(_))
                    && named.is_none()
                    && time.form != TimeForm::Day
            });
            let at = time.instant()?;
            anyhow::Ok(kept.map_or(time, |old| old.at(old.zone.to_datetime(at))))
        };
        let start = given(&change.start)
            .map(read)
            .transpose()?
            .or(old.clone())
            .context("it needs a start")?;
        let is_day = start.form == TimeForm::Day;
        let end = match given(&change.end).map(read).transpose()? {
            Some(end) if is_day => start.at(end.local.date().tomorrow()?.into()),
            Some(end) if end.form == TimeForm::Day => {
                bail!("its start has a time of day, so its end needs one")
            }
            Some(end) => end,
            None if given(&change.start).is_none() => return Ok(start),
            None if old.is_some_and(|old| (old.form == TimeForm::Day) == is_day) => {
                zones.end_of(event, &start)?
            }
            None if is_day => start.at(start.local.tomorrow()?),
            None => start.at(start.zone.to_datetime(start.instant()?.checked_add(USUAL_LENGTH)?)),
        };
        ensure!(
            end.instant()? > start.instant()? || (!is_day && end.instant()? == start.instant()?),
            "it would end before it starts"
        );
        event.remove(&["DURATION"]);
        event.set(start.line("DTSTART"));
        event.set(end.line("DTEND"));
        Ok(start)
    }

    /// Takes one occurrence out of a series.
    pub(super) fn skip(&self, calendar: &mut Component, typed: &str) -> Result<()> {
        let (_, in_series, exception) = self.occurrence(calendar, typed)?;
        exception.into_iter().for_each(|place| drop(calendar.children.remove(place)));
        let (place, mut series) = main_of(calendar, Kind::Event)?;
        series.lines.push(in_series.line("EXDATE"));
        self.touch(&mut series)?;
        put_back(calendar, Some(place), series, &self.zone)
    }

    pub(super) fn change_task(&self, calendar: &mut Component, change: &TaskChange) -> Result<()> {
        let (place, mut task) = main_of(calendar, Kind::Task)?;
        task.set_text("SUMMARY", given(&change.title));
        task.set_text("DESCRIPTION", given(&change.notes));
        let ends_series = given(&change.due).is_some() || change.done == Some(true);
        ensure!(
            task.get("RRULE").is_none() || !ends_series,
            "it repeats, so move it or tick it off in a calendar program"
        );
        if let Some(due) =
            given(&change.due).map(|typed| read_time(typed, &self.zone)).transpose()?
        {
            // A start must be of the same form as the due time, and before it.
            let start = task
                .get("DTSTART")
                .map(|line| Zones { calendar, own: &self.zone }.of(line))
                .transpose()?;
            let fits = start.is_some_and(|start| start.form == due.form && start.local < due.local);
            task.remove(if fits { &["DURATION"] } else { &["DURATION", "DTSTART"] });
            task.set(due.line("DUE"));
        }
        if let Some(is_done) = change.done {
            task.remove(&["COMPLETED", "PERCENT-COMPLETE"]);
            task.set(Line::new("STATUS", if is_done { "COMPLETED" } else { "NEEDS-ACTION" }));
            task.lines
                .extend(is_done.then(|| Moment::new(self.now, &TimeZone::UTC).line("COMPLETED")));
        }
        self.touch(&mut task)?;
        put_back(calendar, Some(place), task, &self.zone)
    }
}

/// The standard wants a rule's end to be a day for whole days, and otherwise a time in UTC.
fn with_proper_end(rule: &str, start: &Moment, zones: &Zones<'_>) -> Result<String> {
    let Some(written) = read_rule(rule, start)?.1 else { return Ok(rule.into()) };
    let until = zones.read(&written, None)?;
    let proper = match (&start.form, &until.form) {
        (TimeForm::Day, _) => start.at(until.local),
        (_, TimeForm::Day) => {
            Moment::new(until.at(until.local.date().at(23, 59, 59, 0)).instant()?, &TimeZone::UTC)
        }
        _ => Moment::new(until.instant()?, &TimeZone::UTC),
    };
    Ok(rule.replace(&written, &proper.line("UNTIL").value))
}

pub(super) fn change_contact(card: &mut Component, change: &ContactChange) -> Result<()> {
    if let Some(name) = given(&change.name) {
        let (first, last) = name.rsplit_once(' ').unwrap_or((name, ""));
        card.set_text("FN", Some(name));
        card.set(Line::new("N", format!("{};{};;;", escape(last), escape(first))));
    }
    ensure!(card.get("FN").is_some(), "it needs a name");
    for (name, value) in [("EMAIL", &change.email), ("TEL", &change.phone)] {
        let new = given(value).filter(|value| !card.all(name).any(|line| line.text() == *value));
        card.lines.extend(new.map(|value| Line::with_text(name, value)));
    }
    card.set_text("NOTE", given(&change.notes));
    Ok(())
}
