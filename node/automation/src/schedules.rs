//! Schedules, and the clock that starts their runs.

use std::{sync::Arc, time::Duration};

use hansa_api::{
    Error, ErrorKind, Job, Listing, Paging, Result, RunReport, RunStatus, Schedule, ScheduleReport,
};
use hansa_federation::now;
use hansa_host::{Host, chats::check_destination, lifecycle::blocking};
use hansa_protocol::{Timestamp, Trust};
use hansa_store::StoreError;
use rusqlite::{Connection, Params};
use tokio::sync::Notify;

use crate::{
    RunFilter, briefing,
    cron::{CronPattern, never},
    late_payments::add_late_payments,
    names::check_name,
    plan::{Plan, RunWork, Trigger},
    run_log,
    runs::Runs,
    tables::{from_json, to_json},
    workflow::read_file,
};

const MAX_SCHEDULES: usize = 1000;
const MAX_BYTES: usize = 256 << 10;
/// A time is missed once it is this long past.
const GRACE: Duration = Duration::from_secs(60);
/// Timers stand still while the machine sleeps, so the wall clock is read this often.
const CLOCK_POLL: Duration = Duration::from_secs(5);

type Stored = (Schedule, Option<Timestamp>);

fn select(db: &Connection, filter: &str, params: impl Params) -> Result<Vec<Stored>, StoreError> {
    let mut query =
        db.prepare_cached(&format!("SELECT schedule, next_at FROM schedules {filter}"))?;
    let rows = query.query_map(params, |row| <(String, Option<u64>)>::try_from(row))?;
    rows.map(|row| {
        let (json, next_at) = row?;
        Ok((from_json(&json)?, next_at.map(Timestamp)))
    })
    .collect()
}

fn trigger_of(name: &str) -> String {
    format!("schedule:{name}")
}

fn missing(name: &str) -> Error {
    Error::not_listed(format!("there is no schedule {name:.80?}"), Listing::Schedules)
}

/// When it is first due. It also writes down the host's time zone, which may change as it travels.
fn first_time(schedule: &mut Schedule, now: Timestamp) -> Result<Timestamp> {
    match (&schedule.cron, schedule.at) {
        (Some(cron), None) => {
            let calendar = CronPattern::new(cron, schedule.timezone.as_deref())?;
            schedule.timezone = calendar.zone.iana_name().map(Into::into);
            calendar.after(now).ok_or_else(|| never(cron))
        }
        (None, Some(_)) if schedule.timezone.is_some() => {
            Err(Error::invalid("a time zone goes with a cron pattern; `at` holds its own offset"))
        }
        (None, Some(at)) if now.since(at) < GRACE => Ok(at),
        (None, Some(at)) => Err(Error::invalid(format!("{at} is in the past"))),
        _ => Err(Error::invalid("a schedule has either a cron pattern or a single time")),
    }
}

/// Brings each next time back to the first one after `now`. One that was set while the clock was
/// ahead would otherwise be waited for.
fn rewind(db: &Connection, now: Timestamp) -> Result<(), StoreError> {
    for (Schedule { name, cron, timezone, .. }, _) in select(db, "WHERE next_at > ?", [now.0])? {
        let calendar = cron.and_then(|cron| CronPattern::new(&cron, timezone.as_deref()).ok());
        let Some(next) = calendar.and_then(|calendar| calendar.after(now)) else { continue };
        let sql = "UPDATE schedules SET next_at = ?1 WHERE name = ?2 AND next_at > ?1";
        if db.execute(sql, (next.0, &name))? > 0 {
            tracing::warn!(schedule = name, %next, "the clock has gone back, so a schedule has too");
        }
    }
    Ok(())
}

/// The schedules of one host.
#[derive(Clone)]
pub struct Schedules {
    host: Host,
    runs: Runs,
    changed: Arc<Notify>,
}

impl Schedules {
    pub(crate) fn start(host: Host, runs: Runs) -> Self {
        let schedules = Self { host, runs, changed: Arc::default() };
        let own = schedules.clone();
        schedules.host.lifecycle().spawn(async move { own.keep_time().await });
        schedules
    }

    /// Adds a schedule, once all that it will need has been checked.
    pub async fn add(&self, schedule: Schedule) -> Result<ScheduleReport> {
        self.store(schedule, false).await
    }

    /// Replaces the schedule of the same name. Its history stays.
    pub async fn change(&self, schedule: Schedule) -> Result<ScheduleReport> {
        self.schedule(&schedule.name).await?;
        self.store(schedule, true).await
    }

    async fn store(&self, mut schedule: Schedule, replace: bool) -> Result<ScheduleReport> {
        schedule.name = schedule.name.trim().to_lowercase();
        check_name(&schedule.name).map_err(Error::invalid)?;
        if let Some(output) = &schedule.output {
            check_destination(output, &self.host.config(), self.host.home())?;
        }
        if schedule.trust.is_some() && !matches!(schedule.job, Job::Task(_) | Job::Workflow { .. })
        {
            return Err(Error::invalid("it runs no tool, so it has no trust level"));
        } else if schedule.cron.is_some() && schedule.timezone.is_none() {
            schedule.timezone.clone_from(&self.host.config().values.defaults.timezone);
        }
        let next_at = first_time(&mut schedule, now())?;
        let name = schedule.name.clone();
        let json = to_json(&schedule)?;
        if json.len() > MAX_BYTES {
            return Err(Error::invalid(format!("a schedule may hold {} KiB", MAX_BYTES >> 10)));
        }
        self.runs.check_work(&self.work_of(&schedule).await?, schedule.trust).await?;
        let added = self.host.database().write(move |db| {
            db.execute("DELETE FROM schedules WHERE name = ? AND ?", (&name, replace))?;
            let count: usize =
                db.query_row("SELECT count(*) FROM schedules", [], |row| row.get(0))?;
            let insert = "INSERT OR IGNORE INTO schedules VALUES (?, ?, ?)";
            Ok(if count >= MAX_SCHEDULES {
                Err(format!("there are {MAX_SCHEDULES} schedules, which is the limit"))
            } else if db.execute(insert, (&name, next_at.0, json))? == 0 {
                Err(format!("there is a schedule {name}; remove it, or choose another name"))
            } else {
                Ok(())
            })
        });
        added.await?.map_err(Error::refused)?;
        self.changed.notify_one();
        Ok(ScheduleReport { schedule, next_at: Some(next_at), last_run: None })
    }

    /// Every schedule, by name.
    pub async fn list(&self) -> Result<Vec<ScheduleReport>> {
        let list = |db: &Connection| {
            let report = |(schedule, next_at): Stored| {
                let last_run = run_log::newest(
                    db,
                    &RunFilter {
                        trigger: Some(trigger_of(&schedule.name)),
                        ..RunFilter::default()
                    },
                    Paging::first(1),
                )?
                .rows
                .pop();
                Ok(ScheduleReport { schedule, next_at, last_run })
            };
            select(db, "ORDER BY name", [])?.into_iter().map(report).collect()
        };
        let mut all: Vec<ScheduleReport> = self.host.database().read(list).await?;
        add_late_payments(&self.host, all.iter_mut().flat_map(|it| &mut it.last_run).collect())
            .await?;
        Ok(all)
    }

    /// Removes a schedule. Its history stays, and a run that is under way goes on.
    pub async fn remove(&self, name: &str) -> Result<Schedule> {
        let schedule = self.schedule(name).await?;
        let delete = "DELETE FROM schedules WHERE name = ?";
        let name = schedule.name.clone();
        self.host.database().write(move |db| Ok(db.execute(delete, [name])?)).await?;
        Ok(schedule)
    }

    /// Starts a run of a schedule now. Its times stay as they are.
    pub async fn run(&self, name: &str) -> Result<RunReport> {
        let schedule = self.schedule(name).await?;
        let trigger = Trigger { name: trigger_of(&schedule.name), occasion: None, alone: true };
        self.runs.start_run(&schedule.name, Some(trigger), self.plan_of(&schedule).await?).await
    }

    async fn schedule(&self, typed: &str) -> Result<Schedule> {
        let name = typed.trim().to_lowercase();
        let mut found =
            self.host.database().write(move |db| select(db, "WHERE name = ?", [name])).await?;
        found.pop().map(|(schedule, _)| schedule).ok_or_else(|| missing(typed))
    }

    async fn work_of(&self, schedule: &Schedule) -> Result<RunWork> {
        Ok(match schedule.job.clone() {
            Job::Task(ask) => RunWork::Task(ask),
            Job::Workflow { file, inputs, max_cost_micro } => {
                let file = self.host.home().resolve_workflow(&file)?;
                let source = blocking(move || read_file(&file)).await?;
                RunWork::Workflow { source, inputs, limit: max_cost_micro }
            }
            Job::Backup { folder, keep } => RunWork::Backup { folder, keep },
            Job::Reminder(text) => RunWork::Reminder(text),
            Job::Briefing(ask) => RunWork::Briefing(ask),
        })
    }

    async fn plan_of(&self, schedule: &Schedule) -> Result<Plan> {
        let plan =
            Plan::new(self.work_of(schedule).await?, self.output_of(schedule), schedule.trust);
        Ok(match schedule.job {
            Job::Briefing(_) => {
                Plan { trust: Some(Trust::None), untrusted: Some(briefing::SOURCE.into()), ..plan }
            }
            _ => Plan { untrusted: schedule.untrusted.clone(), ..plan },
        })
    }

    fn output_of(&self, schedule: &Schedule) -> String {
        let usual = || self.host.config().values.channels.defaults.scheduler_output.clone();
        schedule.output.clone().unwrap_or_else(usual)
    }

    async fn keep_time(&self) {
        // The clock may have been put back while the host was stopped.
        let mut latest = Timestamp(u64::MAX);
        loop {
            if now() < latest {
                match self.host.database().write(|db| rewind(db, now())).await {
                    Ok(()) => latest = now(),
                    Err(error) => tracing::error!(%error, "schedules cannot follow the clock"),
                }
            }
            let rest = self.start_due_runs().await.unwrap_or_else(|error| {
                tracing::error!(%error, "schedules cannot start");
                CLOCK_POLL
            });
            latest = latest.max(now());
            let changed = self.changed.notified();
            drop(tokio::time::timeout(rest.min(CLOCK_POLL), changed).await);
        }
    }

    /// Returns how long it is until the next is due.
    async fn start_due_runs(&self) -> Result<Duration> {
        let first = "WHERE next_at IS NOT NULL ORDER BY next_at LIMIT 1";
        while !self.host.lifecycle().is_paused()
            && let Some((schedule, Some(due))) =
                self.host.database().write(move |db| select(db, first, [])).await?.pop()
        {
            let now = now();
            if due > now {
                return Ok(due.since(now));
            }
            self.fire(&schedule, due, now).await?;
        }
        Ok(CLOCK_POLL)
    }

    /// However many times have passed, they make one run. It is stored under its due time before
    /// the schedule moves on, so a crash between the two neither loses it nor repeats it.
    async fn fire(&self, schedule: &Schedule, due: Timestamp, now: Timestamp) -> Result<()> {
        let Schedule { name, cron, timezone, skip_missed, .. } = schedule;
        let calendar = cron.as_ref().map(|cron| CronPattern::new(cron, timezone.as_deref()));
        let (calendar, broken) = match calendar.transpose() {
            Ok(calendar) => (calendar, None),
            Err(error) => (None, Some(error)),
        };
        let after = |time| calendar.as_ref().and_then(|calendar| calendar.after(time));
        let recently = Timestamp(now.0.saturating_sub(GRACE.as_secs() * 1000));
        let is_missed = due <= recently && after(recently).is_none_or(|time| time > now);
        let trigger =
            Trigger { name: trigger_of(name), occasion: Some(due.to_string()), alone: true };
        let plan = match broken {
            Some(error) => Err(error),
            None => self.plan_of(schedule).await,
        };
        let passed_over = match plan {
            _ if is_missed && *skip_missed => {
                Some((RunStatus::Skipped, format!("the host was away or paused at {due}")))
            }
            Err(error) => Some((RunStatus::Failed, error.to_string())),
            Ok(plan) => match self.runs.start_run(name, Some(trigger.clone()), plan).await {
                Err(error) if error.kind() == ErrorKind::Internal => return Err(error),
                // It has no next time, so its owner must hear of it.
                Err(error) if cron.is_none() => Some((RunStatus::Failed, error.to_string())),
                Err(error) => Some((RunStatus::Skipped, error.to_string())),
                Ok(_) => None,
            },
        };
        if let Some((status, why)) = passed_over {
            self.runs.note_run(name, trigger, status, why, self.output_of(schedule)).await?;
        }
        let advance = match schedule.job {
            // Spent reminders would fill the list. Their runs stay.
            Job::Reminder(_) if cron.is_none() => {
                "DELETE FROM schedules WHERE name = ?2 AND next_at = ?3"
            }
            _ => "UPDATE schedules SET next_at = ?1 WHERE name = ?2 AND next_at = ?3",
        };
        let row = (after(now).map(|next| next.0), name.clone(), due.0);
        Ok(self.host.database().write(move |db| Ok(db.execute(advance, row).map(drop)?)).await?)
    }
}
