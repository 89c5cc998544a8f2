//! `schedule`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow};
use clap::{ArgGroup, Args, Subcommand};
use hansa_api::{CronTimes, Job, RunReport, Schedule, ScheduleReport};
use hansa_automation::cron_times;
use hansa_host::integrations::is_bucket;
use hansa_protocol::{Timestamp, Trust};
use jiff::tz::TimeZone;

use crate::{
    context::Context, daemon, destination::Destination, pages::WhichPage, runs, term, when,
    workflows,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Add a schedule
    Add(Box<NewSchedule>),
    /// List the schedules, with each one's next time and last run
    List,
    /// List a schedule's runs, newest first
    History {
        name: String,
        #[command(flatten)]
        page: WhichPage,
    },
    /// Run a schedule now
    Run {
        name: String,
        /// Print the run's id and return
        #[arg(long)]
        detach: bool,
    },
    /// Remove a schedule
    Remove { name: String },
    /// Print the times that a cron pattern gives, in UTC
    Next {
        /// Such as "30 7 * * mon-fri"
        cron: String,
        /// An IANA name, such as Europe/Oslo [default: this machine's]
        #[arg(long, value_name = "ZONE")]
        timezone: Option<String>,
        /// Only times later than this [default: now]
        #[arg(long, value_name = "TIME")]
        after: Option<String>,
        #[arg(long, default_value_t = 5)]
        count: u16,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("when").required(true).args(["cron", "at"])))]
#[command(group(ArgGroup::new("what").required(true).args(["text", "workflow", "backup"])))]
pub(crate) struct NewSchedule {
    name: String,
    /// The task; `-` reads it from standard input
    text: Vec<String>,
    /// When it repeats, such as "30 7 * * mon-fri" or @daily
    #[arg(long)]
    cron: Option<String>,
    /// Its single time, such as 2027-01-31T09:00
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// An IANA name, such as Europe/Oslo [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Do not make up for a time that passed while the host was away
    #[arg(long)]
    skip_missed: bool,
    /// `logs`, `push`, one of `outputs`, or a chat such as telegram:CHAT_ID [default: channels.defaults.schedulerOutput]
    #[arg(long, value_name = "TO")]
    output: Option<String>,
    /// What its tasks may touch: none, read-only, safe or full [default: full]
    #[arg(long, value_name = "LEVEL")]
    trust: Option<Trust>,
    #[command(flatten)]
    to: Destination,
    /// Run this workflow, whose file is read again for each run
    #[arg(long, value_name = "FILE", conflicts_with_all = ["agent", "model", "skill", "peer", "session"])]
    workflow: Option<PathBuf>,
    /// An input of the workflow; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = workflows::parse_input, conflicts_with_all = ["text", "backup"])]
    input: Vec<(String, String)>,
    /// Write a backup to this folder or s3://BUCKET/PREFIX, sealed with the secret `backup`
    #[arg(long, value_name = "DIR", conflicts_with = "Destination")]
    backup: Option<PathBuf>,
    /// How many backups to keep
    #[arg(long, default_value_t = 7, conflicts_with_all = ["text", "workflow"])]
    keep: u16,
}

pub(crate) async fn run(cx: &Context, command: Command) -> Result<()> {
    match command {
        Command::Add(new) => add(cx, *new).await,
        Command::List => {
            cx.report(&cx.client()?.get::<Vec<_>>(&["schedules"]).await?, |all| list(all))
        }
        Command::History { name, page } => {
            runs::list(cx, Some(format!("schedule:{}", name.trim().to_lowercase())), &page).await
        }
        Command::Run { name, detach } => {
            let client = cx.client()?;
            let run: RunReport = client.post(&["schedules", &name, "run"], &()).await?;
            runs::started(cx, &client, run, detach).await
        }
        Command::Remove { name } => {
            let removed: Schedule = cx.client()?.delete(&["schedules", &name]).await?;
            cx.report(&removed, |removed| format!("removed {}", removed.name))
        }
        Command::Next { cron, timezone, after, count } => {
            let after = after.map(|text| time_in(&text, timezone.as_deref())).transpose()?;
            let times = CronTimes { cron, timezone, after, count: Some(count) };
            cx.report(&cron_times(&times)?, |times| {
                times.iter().map(Timestamp::to_string).collect::<Vec<_>>().join("\n")
            })
        }
    }
}

fn time_in(text: &str, zone: Option<&str>) -> Result<Timestamp> {
    let named = |name: &str| {
        TimeZone::get(name.trim()).ok().with_context(|| {
            format!("there is no time zone {name:?}; write an IANA name, such as Europe/Oslo")
        })
    };
    let zone = zone.map_or_else(|| Ok(TimeZone::system()), named)?;
    when::start_in(text, &zone).map_err(|rule| anyhow!("{text:?}: {rule}"))
}

/// An absolute path, since the host's working folder is not this command's.
fn whole_path(path: &Path) -> Result<String> {
    if let Some(address) = path.to_str().filter(|it| is_bucket(it)) {
        return Ok(address.into());
    }
    let whole = std::path::absolute(path)?.into_os_string().into_string();
    whole.map_err(|_| anyhow!("{} is not UTF-8", path.display()))
}

async fn add(cx: &Context, new: NewSchedule) -> Result<()> {
    let job = match (&new.workflow, &new.backup) {
        (Some(file), _) => Job::Workflow {
            file: whole_path(file)?,
            inputs: workflows::inputs(new.input)?,
            max_cost_micro: new.to.max_credits,
        },
        (_, Some(folder)) => Job::Backup { folder: whole_path(folder)?, keep: new.keep },
        _ => Job::Task(new.to.ask(term::text_or_stdin(&new.text)?).into()),
    };
    let mut schedule = Schedule::new(new.name, job);
    schedule.skip_missed = new.skip_missed;
    schedule.output = new.output;
    schedule.trust = new.trust;
    match new.at {
        Some(text) => schedule.at = Some(time_in(&text, new.timezone.as_deref())?),
        None => {
            schedule.cron = new.cron;
            schedule.timezone = new.timezone;
        }
    }
    let added: ScheduleReport = daemon::host_for(cx).await?.post(&["schedules"], &schedule).await?;
    cx.report(&added, |added| {
        let first = added.next_at.map(term::time).unwrap_or_default();
        format!("added {}; its first run is at {first}", added.schedule.name)
    })
}

fn list(all: &[ScheduleReport]) -> String {
    let rows = all.iter().map(|ScheduleReport { schedule, next_at, last_run, .. }| {
        let when = match (&schedule.cron, &schedule.timezone) {
            (Some(cron), Some(zone)) => format!("{cron} ({zone})"),
            (cron, _) => cron.clone().unwrap_or_else(|| "once".into()),
        };
        let job = match &schedule.job {
            Job::Task(ask) => format!("{:.60}", ask.text),
            Job::Workflow { file, .. } => format!("the workflow {file}"),
            Job::Backup { folder, .. } => format!("a backup to {folder}"),
            Job::Reminder(text) => format!("the reminder {text:.60}"),
            Job::Briefing(_) => "a briefing".into(),
        };
        let job = schedule.trust.map_or(job.clone(), |trust| format!("({}) {job}", trust.word()));
        let last = last_run
            .as_ref()
            .map(|run| format!("{} {}", term::time(run.started_at), term::word(run.status)));
        let next = next_at.map_or("never".into(), term::time);
        [schedule.name.clone(), when, next, last.unwrap_or_default(), job]
    });
    match all {
        [] => "there is no schedule; `hansa schedule add` makes one".into(),
        _ => term::table(["NAME", "WHEN", "NEXT", "LAST RUN", "DOES"], rows),
    }
}
