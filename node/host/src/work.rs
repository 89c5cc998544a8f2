//! An owner's task, from its plan to its report.

use std::sync::Arc;

use hansa_agent::Answer;
use hansa_models::{Caller, Message};
use hansa_protocol::{Credits, Event, Finish, Refusal, RefusalKind, TaskReport, TaskStatus};
use tokio::sync::mpsc;

use crate::{
    Result,
    config::Routing,
    envelope::AgentRequest,
    matching::Match,
    rank::{Candidate, best_agent},
    retry::until_stored,
    route::Plan,
    run::{Run, Seat},
    task_log::{self, Details},
};

impl Run {
    /// Stores the task, and says that it has started.
    pub(crate) async fn open(
        &self,
        report: &TaskReport,
        details: Details,
        caller: &Caller,
    ) -> Result<(), Refusal> {
        task_log::start(&self.host.0.db, report, &details).await.map_err(Refusal::failed)?;
        self.host.announce_task(report);
        caller.tell(Event::Started { task_id: report.task_id }).await;
        Ok(())
    }

    pub(crate) async fn work(
        self: &Arc<Self>,
        (plan, matched): (Result<Plan>, Option<Match>),
        request: AgentRequest,
        report: &mut TaskReport,
        caller: &Caller,
    ) -> Result<Answer, Refusal> {
        report.agent = match &plan {
            Ok(Plan::Own(own, _)) => own.agent.id.clone(),
            Ok(Plan::Peer(candidates)) => best_agent(candidates),
            Err(_) => String::new(),
        };
        let details = Details {
            skill: request.skill.clone(),
            files: request.files.clone(),
            sampling: self.tree.sampling.clone(),
            max_tokens: self.tree.max_tokens,
        };
        self.open(report, details, caller).await?;
        if let Some(Match { skill, candidates }) = matched {
            let peer: String = candidates.iter().take(1).map(|best| best.name.as_str()).collect();
            if self.local.values.federation.routing != Routing::Auto {
                caller
                    .notice(format!(
                        "{peer} has a skill for this; `--skill {skill} --peer {peer:?}` uses it"
                    ))
                    .await;
            } else {
                caller.notice(format!("this needs the skill {skill}, so it goes to {peer}")).await;
                let (agent, request) = (
                    best_agent(&candidates),
                    AgentRequest { skill: Some(skill), ..request.clone() },
                );
                match self.hand_over(candidates, request, caller).await {
                    Err(refusal) if refusal.kind.is_unrun() && plan.is_ok() => {
                        caller.notice(format!("{refusal}; going on without that skill")).await;
                    }
                    outcome => {
                        report.agent = agent;
                        return outcome;
                    }
                }
            }
        }
        match plan.map_err(Refusal::failed)? {
            Plan::Own(own, thinking) => {
                self.take_turn(Seat::first(own, thinking), request, None, caller).await
            }
            Plan::Peer(candidates) => {
                if let Some((skill, best)) = request.skill.as_ref().zip(candidates.first()) {
                    caller
                        .notice(format!(
                            "the skill {skill} is on {}, so the task goes there",
                            best.name
                        ))
                        .await;
                }
                self.hand_over(candidates, request, caller).await
            }
        }
    }

    /// Gives the whole task to a peer's agent.
    async fn hand_over(
        &self,
        candidates: Vec<Candidate>,
        request: AgentRequest,
        caller: &Caller,
    ) -> Result<Answer, Refusal> {
        let own =
            self.local.agents.first().ok_or_else(|| Refusal::failed("this host has no agent"))?;
        let (session, prompt) = (request.session.clone(), request.text.clone());
        let (answer, files) = self.order_agent((own, true), candidates, request, caller).await?;
        self.remember(&own.agent.id, session, (prompt, &answer.text, &files)).await;
        Ok(answer)
    }

    /// Keeps a peer's answer in this host's session, so that the conversation can go on here.
    pub(crate) async fn remember(
        &self,
        agent: &str,
        session: String,
        (prompt, answer, files): (String, &str, &[String]),
    ) {
        let answer =
            files.iter().fold(answer.to_owned(), |text, path| format!("{text}\n[saved {path}]"));
        let session = self.host.0.sessions.enter(self.session(agent, session)).await;
        let is_new = session.steps_of(self.tree.task).await.is_ok_and(|steps| steps.is_empty());
        let messages = vec![Message::new("user", prompt), Message::new("assistant", &answer)];
        if is_new
            && !answer.is_empty()
            && let Err(error) = session.record(self.tree.task, messages).await
        {
            tracing::error!(task = %self.tree.task, %error, "the answer cannot be added to its session");
        }
    }

    pub(crate) async fn conclude(
        &self,
        mut report: TaskReport,
        outcome: Result<Answer, Refusal>,
        caller: Caller,
    ) {
        let (host, bill) = (&self.host.0, std::mem::take(&mut *self.tree.bill()));
        (report.ran_on, report.model, report.files) = (bill.ran_on, bill.model, bill.files);
        (report.usage, report.cost_micro, report.message) = (bill.usage, bill.cost, bill.message);
        report.cached_tokens = bill.cache.read;
        report.cache_write_tokens = bill.cache.written;
        report.adapted = bill.adapted.notes().into();
        match outcome {
            Ok(Answer { text, finish, stopped }) => {
                report.truncated = finish == Finish::Length || stopped.is_some();
                if report.truncated && stopped.is_none() {
                    caller.notice("the answer stops here, at its limit of tokens or credits").await;
                }
                if finish == Finish::Complete && text.trim().is_empty() && report.message.is_empty()
                {
                    caller.notice("the model ended without an answer").await;
                }
                report.status = match finish {
                    _ if stopped.is_some() => TaskStatus::Failed,
                    Finish::Cancelled => TaskStatus::Cancelled,
                    _ => TaskStatus::Done,
                };
                (report.text, report.error) = (text, stopped);
            }
            Err(Refusal { kind, reason }) => {
                let interrupted = kind == RefusalKind::Interrupted;
                report.status =
                    if interrupted { TaskStatus::Interrupted } else { TaskStatus::Failed };
                report.error = Some(self.local.kit.secrets.redact(reason));
                report.error_kind = Some(kind);
            }
        }
        // An order that was given up on may yet be billed, so it counts at its cap until it closes.
        let charged = bill.cost + bill.reserved;
        let task = report.task_id;
        if let Some(error) = &report.error {
            tracing::warn!(%task, cause = ?format!("{error:.1000}"), "a task failed");
        }
        let store = || task_log::end(&host.db, &report, bill.provider, charged);
        let mut events = Some(caller.events);
        if let Err(error) = store().await {
            tracing::error!(%task, %error, "a task's end cannot be stored yet");
            // Its caller need not wait for the disk. Whoever asks later must.
            finish(events.take(), report.clone()).await;
            until_stored(store, drop).await;
        }
        host.running.lock().remove(&report.task_id).inspect(|running| running.ended.cancel());
        if let Some(key) = self.tree.key.clone().filter(|_| bill.reserved > Credits::ZERO) {
            self.host.settle_late(key, report.task_id, (bill.cost, bill.reserved));
        }
        self.host.announce_task(&report);
        finish(events, report).await;
    }
}

async fn finish(events: Option<mpsc::Sender<Event>>, report: TaskReport) {
    if let Some(events) = events {
        drop(events.send(Event::Finished(report.into())).await);
    }
}
