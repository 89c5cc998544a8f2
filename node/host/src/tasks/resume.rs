//! Picks up the tasks that were running when the host last stopped. One that was waiting on an
//! order collects it and goes on; any other is interrupted, so that no tool runs twice.

use std::sync::Arc;

use hansa_agent::Answer;
use hansa_api::{Ask, Result};
use hansa_federation::now;
use hansa_ledger::{Deal, Stage};
use hansa_models::{Caller, Message};
use hansa_protocol::{
    Credits, Finish, Grant, Offer, Principal, Refusal, RefusalKind, Target, TaskReport,
};

use super::{
    Services, Tasks,
    context::{OrderPosition, TaskContext, TaskLimits},
    envelope::AgentRequest,
    late_orders::orders_of,
    runner::TaskRunner,
    start::Job,
};
use crate::{
    access::Asker,
    routing::{Candidate, ModelSource, Readiness},
};

fn interrupted() -> Refusal {
    Refusal::new(RefusalKind::Interrupted, "the host stopped while it ran")
}

impl Tasks {
    pub(crate) async fn resume_all(self: &Arc<Self>) -> Result<()> {
        let Services { runtime, access, lifecycle, .. } = &*self.services;
        for (report, ask) in self.log.running().await? {
            let config = runtime.config();
            let key = report.key.as_deref().and_then(|name| access.keys().named(name));
            // Release 0.1 stored no grant, and gave every task of the host's own full trust.
            let grant = report.grant.clone().unwrap_or(Grant::new(Principal::Owner, None));
            let budget = config.values.defaults.limits.credits;
            let mut task = TaskContext::new(
                report.task_id,
                Asker::restored(grant, key),
                TaskLimits::of(&ask),
                budget,
            );
            task.can_wait = true;
            let runner = TaskRunner::new(&self.services, config, task);
            self.spawn(runner, Job::Resumed(ask.into()), report, lifecycle.pause_token())
                .unattended();
        }
        Ok(())
    }
}

impl TaskRunner {
    pub(super) async fn resume(
        self: &Arc<Self>,
        ask: Ask,
        report: &mut TaskReport,
        caller: &Caller,
    ) -> Result<Answer, Refusal> {
        let request = AgentRequest::new(ask, report.session.clone());
        let (deal, position) = self.last_order().await?;
        if let Target::Agent(id) = &deal.order.target {
            report.agent.clone_from(id);
            let own = self.config.agents.first().ok_or_else(interrupted)?;
            let delivered = self.orders(id, true)?.resume(&deal, caller).await?;
            let delivery = self.receive(own, delivered, caller).await;
            self.add_to_session(&own.agent.id, request.session, request.text, &delivery).await;
            return Ok(delivery.answer);
        }
        let reply = self.orders(&report.agent, true)?.resume(&deal, caller).await?.reply;
        if report.agent.is_empty() {
            return Ok(self.answer_of(reply));
        }
        let session =
            self.services.sessions.enter(self.session(&report.agent, report.session.clone())).await;
        let steps = session.steps_of(report.task_id).await.map_err(Refusal::failed)?;
        drop(session);
        let mut said: Vec<_> =
            steps.iter().map(Message::text).filter(|text| !text.is_empty()).collect();
        if steps.len() > usize::from(position.step) {
            let is_whole = steps.last().is_some_and(|last| last.calls().is_empty());
            return is_whole
                .then(|| Answer::new(said.join("\n\n"), Finish::Complete))
                .ok_or_else(interrupted);
        }
        self.task.bill().next = position;
        self.task.end_step();
        let own = self.config.agent(&report.agent).ok_or_else(interrupted)?.clone();
        let agent = self.first_agent(own, ModelSource::Peers(vec![self.same_offer(&deal)]).into());
        let answer =
            self.take_turn(agent, request, Some((position.step.into(), reply)), caller).await?;
        said.push(answer.text);
        Ok(Answer { text: said.join("\n\n"), ..answer })
    }

    /// The last order of the main line. The others go on the bill, and their subagents are gone.
    async fn last_order(&self) -> Result<(Deal, OrderPosition), Refusal> {
        let federation = self.services.peers.joined().ok_or_else(interrupted)?;
        let position = |deal: &Deal| OrderPosition::of(deal.key.task, self.task.id);
        let mut deals = orders_of(&self.services, self.task.id).await.map_err(Refusal::failed)?;
        let last =
            deals.iter().rposition(|deal| position(deal).is_some()).map(|at| deals.remove(at));
        for deal in deals {
            if let Stage::Paid(work) = &deal.stage {
                self.task.settle(Credits::ZERO, Some(work), now());
            } else if deal.stage.is_live() {
                federation.resume(deal.key.peer, deal.key.task).await.cancel().await;
                self.task.hold(deal.order.cap);
            }
        }
        last.and_then(|deal| position(&deal).map(|position| (deal, position)))
            .ok_or_else(interrupted)
    }

    /// The turn stays with its provider, at the price that it began with.
    fn same_offer(&self, deal: &Deal) -> Candidate {
        let Deal { key, order, .. } = deal;
        let peers = &self.services.peers;
        let card =
            peers.known().into_iter().filter(|peer| peer.id == key.peer).find_map(|peer| peer.card);
        let is_first_release = Candidate::runs_first_release(card.as_ref());
        let offer = card
            .into_iter()
            .flat_map(|card| card.offers)
            .find(|offer| offer.target == order.target);
        let offer = offer.unwrap_or_else(|| {
            Offer::new(order.target.clone(), order.price, order.max_tokens, u32::MAX)
        });
        Candidate {
            peer: key.peer,
            name: peers.name_of(key.peer),
            offer: Offer { price: order.price, ..offer },
            is_first_release,
            readiness: Readiness::Online,
            standing: Default::default(),
        }
    }
}
