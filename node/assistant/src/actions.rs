//! What an agent may do later or elsewhere, each time with approval: remind, schedule, and send a message.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result, bail, ensure};
use hansa_agent::{Exposure, Tool};
use hansa_api::{Ask, Job, Schedule};
use hansa_federation::now;
use hansa_host::integrations::{Integration, TurnInfo};
use hansa_protocol::Principal;
use jiff::{Timestamp, civil::DateTime};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    context::{Context, tool},
    outputs::Output,
    text::given,
};

const REMIND: &str = "set_reminder";
const SCHEDULE: &str = "add_schedule";
const SEND: &str = "send_message";
pub(crate) const TOOLS: &[&str] = &[REMIND, SCHEDULE, SEND];

/// Where a turn's later messages go unless it says: the chat that asked, the usual output, or the
/// first named one. `None` if there is only the log, where nobody would see them.
pub(crate) fn usual_output(cx: &Context, principal: &Principal) -> Option<String> {
    if let Principal::Chat { chat, .. } = principal {
        return Some(chat.clone());
    }
    let config = cx.host.config();
    let usual = &config.values.channels.defaults;
    let set = [&usual.output, &usual.scheduler_output].into_iter().find(|to| *to != "logs");
    set.cloned().or_else(|| cx.names::<Output>().into_iter().next())
}

pub(crate) struct Actions(Context);

impl Actions {
    pub(crate) fn new(cx: &Context) -> Arc<Self> {
        Arc::new(Self(cx.clone()))
    }
}

#[derive(Clone)]
struct ActionTools {
    cx: Context,
    agent: String,
    exposure: Arc<Exposure>,
    output: String,
}

impl Integration for Actions {
    fn tools(self: Arc<Self>, turn: &TurnInfo) -> Vec<Tool> {
        let Some(output) = usual_output(&self.0, &turn.principal) else { return Vec::new() };
        let others = self.0.names::<Output>().join(", ");
        let others = if others.is_empty() { others } else { format!(" The outputs are {others}.") };
        let turn = ActionTools {
            cx: self.0.clone(),
            agent: turn.agent.clone(),
            exposure: turn.exposure.clone(),
            output,
        };
        let tools = [
            tool(&turn, REMIND, "Send the user a text later.", remind),
            tool(
                &turn,
                SCHEDULE,
                "Do a task later or regularly, and send the user its result.",
                schedule,
            ),
            tool(&turn, SEND, &format!("Send the user a message now.{others}"), send_message),
        ];
        tools.map(Tool::always_waiting).into()
    }
}

#[derive(Deserialize, JsonSchema)]
struct Later {
    text: String,
    /// Once, at this local time: 2027-01-31T09:00
    at: Option<String>,
    /// Or once, after so many minutes
    in_minutes: Option<u32>,
    /// Or regularly, as in a crontab
    cron: Option<String>,
    /// An output, if the user has named one
    to: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Message {
    text: String,
    /// An output, if the user has named one
    to: Option<String>,
}

async fn remind(turn: ActionTools, later: Later) -> Result<String> {
    add(&turn, "reminder", Job::Reminder(later.text.clone()), &later).await
}

async fn schedule(turn: ActionTools, later: Later) -> Result<String> {
    let mut ask = Ask::new(&later.text);
    ask.agent = Some(turn.agent.clone());
    add(&turn, "task", Job::Task(ask.into()), &later).await
}

async fn add(turn: &ActionTools, kind: &str, job: Job, later: &Later) -> Result<String> {
    let zone = turn.cx.host.config().zone();
    let mut schedule = Schedule::new(format!("{kind}-{:06x}", rand::random::<u32>() >> 8), job);
    schedule.untrusted = turn.exposure.source();
    schedule.output = Some(given(&later.to).unwrap_or(&turn.output).into());
    match (given(&later.at), later.in_minutes.filter(|minutes| *minutes > 0), given(&later.cron)) {
        (Some(at), None, None) => {
            let local = |_| zone.to_timestamp(at.parse::<DateTime>()?);
            let at = at
                .parse::<Timestamp>()
                .or_else(local)
                .context("at is a time such as 2027-01-31T09:00")?;
            ensure!(
                at > now().exact(),
                "that time has passed; it is now {}",
                zone.to_datetime(now().exact()).strftime("%FT%R")
            );
            schedule.at = Some(std::time::SystemTime::try_from(at)?.into());
        }
        (None, Some(minutes), None) => {
            schedule.at = Some(now().plus(Duration::from_secs(60) * minutes))
        }
        (None, None, Some(cron)) => schedule.cron = Some(cron.into()),
        _ => bail!("give exactly one of at, in_minutes and cron"),
    }
    let added = turn.cx.automation.schedules.add(schedule).await?;
    let first = added.next_at.context("it is never due")?.exact().to_zoned_datetime(zone);
    Ok(format!(
        "added {}; it is first due on {}",
        added.schedule.name,
        first.strftime("%A %F at %R")
    ))
}

async fn send_message(turn: ActionTools, message: Message) -> Result<String> {
    let to = given(&message.to).unwrap_or(&turn.output);
    turn.cx.host.chats().deliver(to, &message.text).await?;
    Ok(format!("sent to {to}"))
}
