//! Schedules, and the clock that starts their runs.

use std::time::Duration;

use hansa_federation::now;
use hansa_protocol::Timestamp;
use hansa_store::StoreError;
use rusqlite::{Connection, Params};

use super::{
    check_name,
    cron::{Calendar, never},
    from_json, run_log,
    runs::{Plan, Trigger, Work},
    to_json,
    workflow::read_file,
};
use crate::{
    Error, Host, Result,
    api::{Job, RunReport, RunStatus, Schedule, ScheduleReport},
    channels::check_destination,
};

const MAX_SCHEDULES: usize = 1000;
const MAX_BYTES: usize = 256 << 10;
/// A time is missed once it is this long past.
const GRACE: Duration = Duration::from_secs(60);
/// Timers stand still while the machine sleeps, so the wall clock is read this often.
const GLANCE: Duration = Duration::from_secs(5);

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
    Error::not_found(format!("there is no schedule {name:.80?}; see `hansa schedule list`"))
}

/// When it is first due. It also writes down the host's time zone, which may change as it travels.
fn first_time(schedule: &mut Schedule, now: Timestamp) -> Result<Timestamp> {
    match (&schedule.cron, schedule.at) {
        (Some(cron), None) => {
            let calendar = Calendar::new(cron, schedule.timezone.as_deref())?;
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
        let calendar = cron.and_then(|cron| Calendar::new(&cron, timezone.as_deref()).ok());
        let Some(next) = calendar.and_then(|calendar| calendar.after(now)) else { continue };
        let sql = "UPDATE schedules SET next_at = ?1 WHERE name = ?2 AND next_at > ?1";
        if db.execute(sql, (next.0, &name))? > 0 {
            tracing::warn!(schedule = name, %next, "the clock has gone back, so a schedule has too");
        }
    }
    Ok(())
}

impl Host {
    /// Adds a schedule, once all that it will need has been checked.
    pub async fn add_schedule(&self, schedule: Schedule) -> Result<ScheduleReport> {
        self.store_schedule(schedule, false).await
    }

    /// Replaces the schedule of the same name. Its history stays.
    pub async fn change_schedule(&self, schedule: Schedule) -> Result<ScheduleReport> {
        self.schedule(&schedule.name).await?;
        self.store_schedule(schedule, true).await
    }

    async fn store_schedule(
        &self,
        mut schedule: Schedule,
        replace: bool,
    ) -> Result<ScheduleReport> {
        schedule.name = schedule.name.trim().to_lowercase();
        check_name(&schedule.name).map_err(Error::invalid)?;
        schedule.output.as_deref().map(check_destination).transpose()?;
        let next_at = first_time(&mut schedule, now())?;
        let (name, json) = (schedule.name.clone(), to_json(&schedule)?);
        if json.len() > MAX_BYTES {
            return Err(Error::invalid(format!("a schedule may hold {} KiB", MAX_BYTES >> 10)));
        }
        self.check_work(&self.work_of(&schedule)?).await?;
        let added = self.0.db.write(move |db| {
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
        self.0.automation.schedules_changed.notify_one();
        Ok(ScheduleReport { schedule, next_at: Some(next_at), last_run: None })
    }

    /// Every schedule, by name.
    pub async fn schedules(&self) -> Result<Vec<ScheduleReport>> {
        let list = |db: &Connection| {
            let report = |(schedule, next_at): Stored| {
                let last_run = run_log::newest(db, Some(&trigger_of(&schedule.name)), 1)?.pop();
                Ok(ScheduleReport { schedule, next_at, last_run })
            };
            select(db, "ORDER BY name", [])?.into_iter().map(report).collect()
        };
        let mut all: Vec<ScheduleReport> = self.0.db.read(list).await?;
        self.add_late_payments(all.iter_mut().flat_map(|it| &mut it.last_run).collect()).await?;
        Ok(all)
    }

    /// Removes a schedule. Its history stays, and a run that is under way goes on.
    pub async fn remove_schedule(&self, name: &str) -> Result<Schedule> {
        let schedule = self.schedule(name).await?;
        let (delete, name) = ("DELETE FROM schedules WHERE name = ?", schedule.name.clone());
        self.0.db.write(move |db| Ok(db.execute(delete, [name])?)).await?;
        Ok(schedule)
    }

    /// Starts a run of a schedule now. Its times stay as they are.
    pub async fn run_schedule(&self, name: &str) -> Result<RunReport> {
        let schedule = self.schedule(name).await?;
        let trigger = Trigger { name: trigger_of(&schedule.name), occasion: None, alone: true };
        self.start_run(&schedule.name, Some(trigger), self.plan_of(&schedule)?).await
    }

    async fn schedule(&self, typed: &str) -> Result<Schedule> {
        let name = typed.trim().to_lowercase();
        let mut found = self.0.db.write(move |db| select(db, "WHERE name = ?", [name])).await?;
        found.pop().map(|(schedule, _)| schedule).ok_or_else(|| missing(typed))
    }

    fn work_of(&self, schedule: &Schedule) -> Result<Work> {
        Ok(match schedule.job.clone() {
            Job::Task(ask) => Work::Task(ask),
            Job::Workflow { file, inputs, max_cost_micro } => {
                let source = read_file(&self.0.home.resolve(&file))?;
                Work::Workflow { source, inputs, limit: max_cost_micro }
            }
            Job::Backup { folder, keep } => Work::Backup { folder, keep },
        })
    }

    fn plan_of(&self, schedule: &Schedule) -> Result<Plan> {
        Ok(Plan { work: self.work_of(schedule)?, output: self.output_of(schedule) })
    }

    fn output_of(&self, schedule: &Schedule) -> String {
        let usual = || self.local().values.channels.defaults.scheduler_output.clone();
        schedule.output.clone().unwrap_or_else(usual)
    }

    pub(super) async fn keep_schedules(&self) {
        // The clock may have been put back while the host was stopped.
        let mut latest = Timestamp(u64::MAX);
        loop {
            if now() < latest {
                match self.0.db.write(|db| rewind(db, now())).await {
                    Ok(()) => latest = now(),
                    Err(error) => tracing::error!(%error, "schedules cannot follow the clock"),
                }
            }
            let rest = self.start_due_runs().await.unwrap_or_else(|error| {
                tracing::error!(%error, "schedules cannot start");
                GLANCE
            });
            latest = latest.max(now());
            let changed = self.0.automation.schedules_changed.notified();
            drop(tokio::time::timeout(rest.min(GLANCE), changed).await);
        }
    }

    /// Returns how long it is until the next is due.
    async fn start_due_runs(&self) -> Result<Duration> {
        let first = "WHERE next_at IS NOT NULL ORDER BY next_at LIMIT 1";
        while !self.is_paused()
            && let Some((schedule, Some(due))) =
                self.0.db.write(move |db| select(db, first, [])).await?.pop()
        {
            let now = now();
            if due > now {
                return Ok(due.since(now));
            }
            self.fire(&schedule, due, now).await?;
        }
        Ok(GLANCE)
    }

    /// However many times have passed, they make one run. It is stored under its due time before
    /// the schedule moves on, so a crash between the two neither loses it nor repeats it.
    async fn fire(&self, schedule: &Schedule, due: Timestamp, now: Timestamp) -> Result<()> {
        let Schedule { name, cron, timezone, skip_missed, .. } = schedule;
        let calendar = cron.as_ref().map(|cron| Calendar::new(cron, timezone.as_deref()));
        let (calendar, broken) = match calendar.transpose() {
            Ok(calendar) => (calendar, None),
            Err(error) => (None, Some(error)),
        };
        let after = |time| calendar.as_ref().and_then(|calendar| calendar.after(time));
        let recently = Timestamp(now.0.saturating_sub(GRACE.as_secs() * 1000));
        let is_missed = due <= recently && after(recently).is_none_or(|time| time > now);
        let trigger =
            Trigger { name: trigger_of(name), occasion: Some(due.to_string()), alone: true };
        let passed_over = match broken.map_or_else(|| self.plan_of(schedule), Err) {
            _ if is_missed && *skip_missed => {
                Some((RunStatus::Skipped, format!("the host was away or paused at {due}")))
            }
            Err(error) => Some((RunStatus::Failed, error.to_string())),
            Ok(plan) => match self.start_run(name, Some(trigger.clone()), plan).await {
                Err(error) if error.kind() == crate::ErrorKind::Internal => return Err(error),
                Err(error) => Some((RunStatus::Skipped, error.to_string())),
                Ok(_) => None,
            },
        };
        if let Some(outcome) = passed_over {
            self.note_run(name, trigger, outcome, self.output_of(schedule)).await?;
        }
        let advance = "UPDATE schedules SET next_at = ? WHERE name = ? AND next_at = ?";
        let row = (after(now).map(|next| next.0), name.clone(), due.0);
        Ok(self.0.db.write(move |db| Ok(db.execute(advance, row).map(drop)?)).await?)
    }
}
