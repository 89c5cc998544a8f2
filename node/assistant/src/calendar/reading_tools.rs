//! `calendar_events`, `calendar_tasks` and `contacts_search`.

use std::{
    collections::HashMap,
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use hansa_agent::{Concurrency, Tool, one_line};
use hansa_federation::now;
use hansa_protocol::Trust;
use jiff::{SignedDuration, Timestamp, civil::Date, tz::TimeZone};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    dav::Kind,
    lines::{Component, Line},
    repeats::{Occurrence, series_in},
    store::{self, Found, Reading},
    times::{TimeForm, Zones},
};
use crate::{
    context::{Context, blocking, tool},
    text::given,
};

pub(super) const EVENTS: &str = "calendar_events";
pub(super) const TASKS: &str = "calendar_tasks";
pub(super) const CONTACTS: &str = "contacts_search";

const MAX_DAYS: i32 = 366;
const MAX_LINES: usize = 200;
const MAX_PROBLEMS: usize = 20;
/// A server places whole days in a zone of its own, so it is asked for more than is wanted.
const MARGIN: SignedDuration = SignedDuration::from_hours(48);
/// Anyone can send an invitation, with a rule that is slow to follow.
const EXPANDING_PATIENCE: Duration = Duration::from_secs(20);

pub(super) fn all(cx: &Context) -> [Tool; 3] {
    let tools = [
        tool(cx, EVENTS, "List the events of some days, in the user's time zone.", events),
        tool(cx, TASKS, "List the user's open tasks.", tasks),
        tool(cx, CONTACTS, "Find people in the user's address books.", contacts),
    ];
    // Invitations and shared collections are written by others.
    tools.map(|tool| {
        tool.with(Trust::Full, Concurrency::Reads)
            .harmless()
            .reading(|_, _| Some("a calendar or an address book".into()))
    })
}

fn has_words(line: &str, words: &Option<String>) -> bool {
    let line = line.to_lowercase();
    given(words)
        .unwrap_or_default()
        .to_lowercase()
        .split_whitespace()
        .all(|word| line.contains(word))
}

/// `start`, and then each of `fields` that the component has, its collection and its id.
fn line(start: String, component: &Component, fields: &[(&str, &str)], found: &Found) -> String {
    let field = |(name, label): &(&str, &str)| {
        let text = |line: &Line| {
            if line.is("RRULE") { line.text() } else { line.text().replace(';', " ") }
        };
        let texts: Vec<_> = component.all(name).map(text).collect();
        Some(one_line(&texts.join(", "), 300))
            .filter(|text| !text.is_empty())
            .map(|text| format!("{label}{text}"))
    };
    let place =
        [Some(format!("in {}", found.collection)), found.id.as_ref().map(|id| format!("id {id}"))];
    let parts = [start]
        .into_iter()
        .filter(|it| !it.is_empty())
        .chain(fields.iter().filter_map(field))
        .chain(place.into_iter().flatten());
    Vec::from_iter(parts).join(" | ")
}

/// Keeps one more than is shown, which tells that there are more.
fn keep_first<K: Ord>(lines: &mut Vec<(K, String)>) {
    lines.sort();
    lines.truncate(MAX_LINES + 1);
}

fn listing<K: Ord>(mut lines: Vec<(K, String)>, mut problems: Vec<String>) -> String {
    keep_first(&mut lines);
    problems.truncate(MAX_PROBLEMS);
    problems.extend(lines.is_empty().then(|| "None were found.".into()));
    problems.extend((lines.len() > MAX_LINES).then(|| "More are left out; ask for less.".into()));
    Vec::from_iter(lines.into_iter().take(MAX_LINES).map(|(_, line)| line).chain(problems))
        .join("\n")
}

fn unreadable(component: &Component, found: &Found, why: &anyhow::Error) -> String {
    format!(
        "{:?} in {} cannot be read: {why}",
        one_line(&component.text("SUMMARY"), 100),
        found.collection
    )
}

#[derive(Deserialize, JsonSchema)]
struct Days {
    /// The first day: 2027-01-31. Default: today
    from: Option<String>,
    /// The last day. Default: the first
    to: Option<String>,
    /// Only those with all these words
    words: Option<String>,
}

fn when(
    Occurrence { start, end, place_in_series, .. }: &Occurrence<'_>,
    zone: &TimeZone,
) -> Result<String> {
    let weekday = zone.to_datetime(start.instant()?).strftime("%a");
    let time = match start.form {
        TimeForm::Day if end.local.date().yesterday()? <= start.local.date() => {
            format!("{}, all day", start.shown(zone)?)
        }
        TimeForm::Day => {
            format!("{} to {}, all day", start.shown(zone)?, end.local.date().yesterday()?)
        }
        _ => format!("{} to {}", start.shown(zone)?, end.shown(zone)?),
    };
    let repeats = if place_in_series.is_some() { ", repeats" } else { "" };
    Ok(format!("{weekday} {time}{repeats}"))
}

/// Adds a line for each occurrence that has the `words`.
fn add_lines(
    lines: &mut Vec<(Timestamp, String)>,
    all: &[Occurrence<'_>],
    zone: &TimeZone,
    found: &Found,
    words: &Option<String>,
) -> Result<()> {
    let fields = [("SUMMARY", ""), ("LOCATION", "at "), ("DESCRIPTION", "notes: ")];
    // An event's notes may be long, so they are read once for all its occurrences.
    let mut described = HashMap::new();
    for it in all {
        let what = described
            .entry(std::ptr::from_ref(it.event))
            .or_insert_with(|| line(String::new(), it.event, &fields, found));
        let line = format!("{} | {what}", when(it, zone)?);
        if has_words(&line, words) {
            lines.push((it.start.instant()?, line));
        }
        if lines.len() > 2 * MAX_LINES {
            keep_first(lines);
        }
    }
    Ok(())
}

fn list_events(
    Reading { found, mut problems }: Reading,
    window: &Range<Timestamp>,
    zone: &TimeZone,
    words: &Option<String>,
) -> String {
    let deadline = Instant::now() + EXPANDING_PATIENCE;
    let mut lines = Vec::new();
    for found in &found {
        let zones = Zones { calendar: &found.content, own: zone };
        for series in series_in(&found.content) {
            if Instant::now() > deadline {
                problems.insert(
                    0,
                    "Some events are left out, since their rules take too long to follow.".into(),
                );
                return listing(lines, problems);
            }
            let all = zones.occurrences(&series, window, || Instant::now() < deadline);
            if let Err(why) = all.and_then(|all| add_lines(&mut lines, &all, zone, found, words)) {
                let event = series.main.or(series.exceptions.first().copied());
                problems.extend(event.map(|it| unreadable(it, found, &why)));
            }
        }
    }
    listing(lines, problems)
}

async fn events(cx: Context, days: Days) -> Result<String> {
    let zone = cx.host.config().zone();
    let day = |typed| {
        given(typed).map(str::parse::<Date>).transpose().context("a day is written as 2027-01-31")
    };
    let first = day(&days.from)?.unwrap_or(zone.to_datetime(now().exact()).date());
    let last = day(&days.to)?.unwrap_or(first);
    ensure!((0..MAX_DAYS).contains(&first.until(last)?.get_days()), "ask for 1 to {MAX_DAYS} days");
    let window = zone.to_timestamp(first.into())?..zone.to_timestamp(last.tomorrow()?.into())?;
    let [start, end] = [window.start.checked_sub(MARGIN)?, window.end.checked_add(MARGIN)?]
        .map(|at| at.strftime("%Y%m%dT%H%M%SZ").to_string());
    let reading =
        store::read(&cx, Kind::Event, &format!(r#"<C:time-range start="{start}" end="{end}"/>"#))
            .await;
    blocking(move || Ok(list_events(reading, &window, &zone, &days.words))).await
}

#[derive(Deserialize, JsonSchema)]
struct Words {
    /// Only those with all these words
    words: Option<String>,
}

async fn tasks(cx: Context, Words { words }: Words) -> Result<String> {
    open_tasks(&cx, &words, Timestamp::MAX).await
}

/// Those that are due by `latest`. One with no time is due at the end of time.
async fn open_tasks(cx: &Context, words: &Option<String>, latest: Timestamp) -> Result<String> {
    let zone = cx.host.config().zone();
    let Reading { found, mut problems } = store::read(cx, Kind::Task, "").await;
    let mut lines = Vec::new();
    for found in &found {
        let is_open = |task: &&Component| {
            task.get("COMPLETED").is_none()
                && !["COMPLETED", "CANCELLED"].contains(&task.text("STATUS").to_uppercase().trim())
        };
        for task in found.content.named("VTODO").filter(is_open) {
            let zones = Zones { calendar: &found.content, own: &zone };
            let due = |line| {
                zones
                    .of(line)
                    .and_then(|due| Ok((due.instant()?, format!("due {}", due.shown(&zone)?))))
            };
            match task.get("DUE").map_or(Ok((Timestamp::MAX, String::new())), due) {
                Ok((at, due)) => lines.push((
                    at,
                    line(
                        due,
                        task,
                        &[("SUMMARY", ""), ("RRULE", "repeats "), ("DESCRIPTION", "notes: ")],
                        found,
                    ),
                )),
                Err(why) => problems.push(unreadable(task, found, &why)),
            }
        }
    }
    lines.retain(|(at, line)| *at <= latest && has_words(line, words));
    Ok(listing(lines, problems))
}

async fn contacts(cx: Context, Words { words }: Words) -> Result<String> {
    let Reading { found, problems } = store::read(&cx, Kind::Contact, "").await;
    let fields = [
        ("FN", ""),
        ("NICKNAME", "called "),
        ("ORG", "of "),
        ("EMAIL", "mail "),
        ("TEL", "phone "),
        ("ADR", "address "),
        ("BDAY", "born "),
        ("NOTE", "notes: "),
    ];
    let lines = found.iter().map(|found| ((), line(String::new(), &found.content, &fields, found)));
    Ok(listing(lines.filter(|(_, line)| has_words(line, &words)).collect(), problems))
}

/// For a briefing.
pub(super) async fn today(cx: &Context) -> Result<String> {
    let events = events(cx.clone(), Days { from: None, to: None, words: None }).await?;
    let tonight =
        now().exact().to_zoned_datetime(cx.host.config().zone()).end_of_day()?.timestamp();
    Ok(format!(
        "# Today's events\n{events}\n\n# Tasks that are due\n{}",
        open_tasks(cx, &None, tonight).await?
    ))
}
