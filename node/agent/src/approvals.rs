//! The tool calls that wait for the owner, and the approvals that last for a while.

use std::{collections::BTreeMap, time::Duration};

use hansa_api::{Approval, Cause, StandingApproval};
use hansa_models::Caller;
use hansa_protocol::{Event, Timestamp};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use crate::{clock, text::one_line};

/// One more pushes out the oldest.
const MOST_STANDING: usize = 100;
const REASON_CHARS: usize = 500;

/// What the owner is asked.
pub struct Question {
    /// Who is behind the call.
    pub cause: Cause,
    /// Its tool.
    pub tool: String,
    /// All of its arguments.
    pub arguments: String,
    /// The text from outside that it waits because of.
    pub after_reading: Option<String>,
    /// The site that it would fetch from.
    pub site: Option<String>,
    /// How long it waits.
    pub patience: Duration,
}

/// What the owner answers.
pub enum Decision {
    /// Yes; and for `lasting`, yes to calls like it too.
    Approve {
        /// How long.
        lasting: Option<Duration>,
    },
    /// No.
    Deny {
        /// What the model is told.
        reason: Option<String>,
    },
}

/// The approvals of a host. None outlasts a restart.
#[derive(Default)]
pub struct Approvals {
    /// Bounded by the running tasks, each of which waits for few at a time.
    waiting: Mutex<BTreeMap<String, (Approval, oneshot::Sender<Decision>)>>,
    standing: Mutex<Vec<StandingApproval>>,
    changed: watch::Sender<()>,
}

/// Takes an approval off the list however its wait ends.
struct Listed<'a>(&'a Approvals, String);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(&self.1);
        self.0.changed.send_replace(());
    }
}

/// A yes that was given before anything was read does not hold afterwards.
fn covers(standing: &StandingApproval, call: &Approval) -> bool {
    let principal = call.cause.grant.as_ref().map(|grant| &grant.principal);
    Some(&standing.principal) == principal
        && (&standing.agent, &standing.tool, &standing.site)
            == (&call.cause.agent, &call.tool, &call.site)
        && (standing.after_reading || call.after_reading.is_none())
}

impl Approvals {
    /// The longest that an approval can last.
    pub const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

    /// Fires when a call starts or stops waiting, or an approval is withdrawn.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Waits for the owner's yes. An error says why there was none.
    pub async fn ask(&self, question: Question, caller: &Caller) -> Result<(), String> {
        let Question { cause, tool, arguments, after_reading, site, patience } = question;
        let id = format!("{:08x}", rand::random::<u32>());
        let now = clock::now();
        let expires_at = now.plus(patience);
        let call =
            Approval { id: id.clone(), cause, tool, arguments, after_reading, site, expires_at };
        if self.standing(now).iter().any(|standing| covers(standing, &call)) {
            return Ok(());
        } else if let Some(source) = &call.after_reading {
            caller.notice(format!("{} waits, since this task has read {source}", call.tool)).await;
        }
        let event = Event::Approval {
            id: id.clone(),
            tool: call.tool.clone(),
            arguments: call.arguments.clone(),
        };
        let (sender, decision) = oneshot::channel();
        tracing::info!(id, tool = call.tool, "a tool call waits; see `hansa approvals`");
        self.waiting.lock().insert(id.clone(), (call, sender));
        self.changed.send_replace(());
        let _listed = Listed(self, id);
        caller.tell(event).await;
        match caller.cancel.run_until_cancelled(tokio::time::timeout(patience, decision)).await {
            Some(Ok(Ok(Decision::Approve { .. }))) => Ok(()),
            Some(Ok(Ok(Decision::Deny { reason: Some(reason) }))) if !reason.trim().is_empty() => {
                Err(format!("approval was denied: {}", one_line(&reason, REASON_CHARS)))
            }
            Some(Ok(_)) => Err("approval was denied".into()),
            Some(Err(_)) => Err(format!("nobody approved it within {} s", patience.as_secs())),
            None => Err("the task was cancelled".into()),
        }
    }

    /// The calls that are waiting, the most urgent first.
    pub fn waiting(&self) -> Vec<Approval> {
        let mut all: Vec<_> = self.waiting.lock().values().map(|(call, _)| call.clone()).collect();
        all.sort_by_key(|approval| approval.expires_at);
        all
    }

    /// Decides a call, and returns it if it was still waiting.
    pub fn decide(&self, id: &str, decision: Decision, now: Timestamp) -> Option<Approval> {
        let (call, sender) = self.waiting.lock().remove(&id.trim().to_lowercase())?;
        if let (Decision::Approve { lasting: Some(lasting) }, Some(grant)) =
            (&decision, &call.cause.grant)
        {
            self.add(StandingApproval {
                id: call.id.clone(),
                principal: grant.principal.clone(),
                agent: call.cause.agent.clone(),
                tool: call.tool.clone(),
                site: call.site.clone(),
                after_reading: call.after_reading.is_some(),
                until: now.plus(*lasting),
            });
        }
        sender.send(decision).ok().map(|()| call)
    }

    /// The calls that already wait for the same thing run too.
    fn add(&self, standing: StandingApproval) {
        for (_, (_, sender)) in
            self.waiting.lock().extract_if(.., |_, (call, _)| covers(&standing, call))
        {
            drop(sender.send(Decision::Approve { lasting: None }));
        }
        let mut all = self.standing.lock();
        all.insert(0, standing);
        all.truncate(MOST_STANDING);
    }

    /// The approvals that still last, newest first.
    pub fn standing(&self, now: Timestamp) -> Vec<StandingApproval> {
        let mut all = self.standing.lock();
        all.retain(|standing| standing.until > now);
        all.clone()
    }

    /// Ends one before its time, and returns it.
    pub fn withdraw(&self, id: &str) -> Option<StandingApproval> {
        let withdrawn =
            self.standing.lock().extract_if(.., |it| it.id.eq_ignore_ascii_case(id.trim())).next();
        self.changed.send_replace(());
        withdrawn
    }
}
