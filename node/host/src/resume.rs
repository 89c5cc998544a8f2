//! Picks up the tasks that were running when the host last stopped. One that was waiting on an
//! order collects it and goes on; any other is interrupted, so that no tool runs twice.

use std::sync::Arc;

use hansa_agent::Answer;
use hansa_ledger::{Deal, Side, Stage};
use hansa_models::{Caller, Message};
use hansa_protocol::{Finish, Offer, Refusal, RefusalKind, Target, TaskReport};

use crate::{
    Host, Result,
    envelope::AgentRequest,
    rank::Candidate,
    route::{Link, Thinking},
    run::{Run, Seat},
    task_log::{self, Details},
    tree::Place,
};

fn interrupted() -> Refusal {
    Refusal::new(RefusalKind::Interrupted, "the host stopped while it ran")
}

impl Host {
    pub(crate) async fn resume_tasks(&self) -> Result<()> {
        for mut report in task_log::running(&self.0.db).await? {
            let mut run = self.new_run(self.local(), report.task_id, report.max_cost_micro);
            run.tree.key = report.key.as_deref().and_then(|name| self.0.keys.named(name));
            let Details { skill, files, sampling, max_tokens } =
                task_log::details(&self.0.db, report.task_id).await?;
            run.tree.sampling = sampling;
            run.tree.max_tokens = max_tokens;
            let request = AgentRequest {
                text: report.prompt.clone(),
                session: report.session.clone(),
                skill,
                files,
                ..AgentRequest::default()
            };
            let run = Arc::new(run);
            let (caller, _) = self.register(&report, self.0.halt.lock().child_token());
            self.spawn(async move {
                let outcome = run.collect(&mut report, request, &caller).await;
                run.conclude(report, outcome, caller).await;
            });
        }
        Ok(())
    }
}

impl Run {
    async fn collect(
        self: &Arc<Self>,
        report: &mut TaskReport,
        request: AgentRequest,
        caller: &Caller,
    ) -> Result<Answer, Refusal> {
        let (deal, place) = self.last_order().await?;
        if let Target::Agent(id) = &deal.order.target {
            report.agent.clone_from(id);
            let own = self.local.agents.first().ok_or_else(interrupted)?;
            let delivered = self.remote(id, true)?.resume(&deal, caller).await?;
            let (answer, files) = self.receive(own, delivered, caller).await;
            self.remember(
                &own.agent.id,
                report.session.clone(),
                (report.prompt.clone(), &answer.text, &files),
            )
            .await;
            return Ok(answer);
        }
        let (reply, _) = self.remote(&report.agent, true)?.resume(&deal, caller).await?;
        if report.agent.is_empty() {
            return Ok(self.answer_of(reply));
        }
        let session =
            self.host.0.sessions.enter(self.session(&report.agent, report.session.clone())).await;
        let steps = session.steps_of(report.task_id).await.map_err(Refusal::failed)?;
        drop(session);
        let said = steps.iter().map(Message::text).filter(|text| !text.is_empty());
        let mut said: Vec<_> = said.collect();
        if steps.len() > usize::from(place.step) {
            let is_whole = steps.last().is_some_and(|last| last.calls().is_empty());
            return is_whole
                .then(|| Answer::new(said.join("\n\n"), Finish::Complete))
                .ok_or_else(interrupted);
        }
        self.tree.bill().next = place;
        self.tree.end_step();
        let own = self.local.agent(&report.agent).ok_or_else(interrupted)?.clone();
        let thinking =
            Thinking { link: Link::Peers(vec![self.same_offer(&deal)]), fallback: Vec::new() };
        let resumed = Some((place.step.into(), reply));
        let answer = self.take_turn(Seat::first(own, thinking), request, resumed, caller).await?;
        said.push(answer.text);
        Ok(Answer { text: said.join("\n\n"), ..answer })
    }

    /// The last order of the main line. The others go on the bill, and their subagents are gone.
    async fn last_order(&self) -> Result<(Deal, Place), Refusal> {
        let (federation, task) =
            (self.host.0.federation.get().ok_or_else(interrupted)?, self.tree.task);
        let deals = federation.read_books(move |books| books.deals_of(task)).await;
        let mut deals = deals.map_err(Refusal::failed)?;
        deals.retain(|deal| deal.key.side == Side::Client);
        let last = deals.iter().rposition(|deal| Place::of(deal.key.task, task).is_some());
        let last = last.map(|at| deals.remove(at));
        for deal in deals {
            if let Stage::Paid(work) = &deal.stage {
                self.tree.settle(Default::default(), Some(work), hansa_federation::now());
            } else if deal.stage.is_live() {
                federation.resume(deal.key.peer, deal.key.task).await.cancel().await;
                self.tree.hold(deal.order.cap);
            }
        }
        last.and_then(|deal| Place::of(deal.key.task, task).map(|place| (deal, place)))
            .ok_or_else(interrupted)
    }

    /// The turn stays with its provider, at the price that it began with.
    fn same_offer(&self, Deal { key, order, .. }: &Deal) -> Candidate {
        let peers = self.host.known_peers().into_iter();
        let card = peers.filter(|peer| peer.id == key.peer).find_map(|peer| peer.card);
        let is_first_release = card.as_ref().is_none_or(crate::rank::is_first_release);
        let offer = card
            .into_iter()
            .flat_map(|card| card.offers)
            .find(|offer| offer.target == order.target);
        let offer = offer.unwrap_or_else(|| {
            Offer::new(order.target.clone(), order.price, order.max_tokens, u32::MAX)
        });
        Candidate {
            peer: key.peer,
            name: self.host.name_of(key.peer),
            offer: Offer { price: order.price, ..offer },
            is_first_release,
        }
    }
}
