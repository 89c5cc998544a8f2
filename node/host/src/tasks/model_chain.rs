//! The model that an agent sees: one here or on a peer, and after it the fallbacks.

use std::time::Duration;

use async_trait::async_trait;
use hansa_federation::now;
use hansa_models::{Caller, Capacity, ChatRequest, Json, Model, Reply, is_lack_of_tools};
use hansa_protocol::{Event, Finish, Refusal, RefusalKind, Usage};
use hansa_spotcheck::Trace;
use parking_lot::Mutex;

use super::{envelope, runner::TaskRunner, spot_checks};
use crate::routing::{Candidate, ModelPlan, ModelSource, split_peer};

pub(super) struct ModelChain<'a> {
    runner: &'a TaskRunner,
    agent: &'a str,
    is_main_line: bool,
    /// A model that has failed is not tried again within the turn.
    models: Mutex<ModelPlan>,
}

impl<'a> ModelChain<'a> {
    pub(super) fn new(
        runner: &'a TaskRunner,
        agent: &'a str,
        models: ModelPlan,
        is_main_line: bool,
    ) -> Self {
        Self { runner, agent, is_main_line, models: Mutex::new(models) }
    }

    async fn call(
        &self,
        source: ModelSource,
        mut request: ChatRequest,
        caller: &Caller,
    ) -> Result<Reply, Refusal> {
        let TaskRunner { services, config, task } = self.runner;
        if self.is_main_line {
            request.settings.extend(task.limits.sampling.clone());
            // A peer counts only once it has been paid.
            let here = if let ModelSource::Here(name, _) = &source {
                Some(unpinned(name).into())
            } else {
                None
            };
            let mut bill = task.bill();
            if here.is_some() || bill.provider.is_none() {
                let is_here = here.is_some() && config.models.loan.is_none();
                bill.ran_on = is_here.then(|| services.peers.my_name());
                bill.provider = None;
                bill.model = here;
            }
        }
        task.bill().readers.extend(source.readers(config));
        let (name, model) = match source {
            ModelSource::Here(name, model) => (name, model),
            ModelSource::Peers(candidates) => return self.order(candidates, request, caller).await,
        };
        task.release_caller();
        self.runner.wait_here(format!("the model {name}"));
        if self.is_main_line && config.models.loan.is_none() {
            caller.tell(Event::Routed { host: services.peers.my_name() }).await;
        }
        request.max_tokens = request.max_tokens.min(task.tokens_paid_for(|| request.weight()));
        if request.max_tokens == 0 {
            return Ok(Reply::new(String::new(), Usage::default(), Finish::Length));
        }
        request.max_cost = Some(task.credits_left());
        let call = self.runner.own_call(self.agent, unpinned(&name), &*model);
        let reply =
            services.own_models.complete(call, request, caller).await.map_err(|broken| {
                let mut bill = task.bill();
                bill.wasted = bill.wasted + broken.usage;
                broken.refusal
            })?;
        if let Some((host, cost)) = &reply.billed {
            task.charge(*cost, now());
            task.bill().ran_on = Some(host.clone());
        }
        let mut bill = task.bill();
        bill.usage = bill.usage + reply.usage;
        Ok(reply)
    }

    async fn order(
        &self,
        mut candidates: Vec<Candidate>,
        mut request: ChatRequest,
        caller: &Caller,
    ) -> Result<Reply, Refusal> {
        let orders = self.runner.orders(self.agent, self.is_main_line)?;
        let unfit = |cause| Refusal::unfit(format!("the model cannot take the request: {cause}"));
        // One request goes to each in turn, so it must suit them all.
        if candidates.iter().any(|candidate| candidate.is_first_release) {
            if let Err(cause) = request.fit_first_release() {
                candidates.retain(|candidate| !candidate.is_first_release);
                candidates.first().ok_or_else(|| unfit(cause))?;
            }
            if !candidates.iter().any(|candidate| candidate.offer.tools) {
                request.leave_out_tools().map_err(unfit)?;
            }
        }
        let affinity = &self.runner.services.router.affinity;
        let starts = affinity.prefer(&mut candidates, &request);
        let max_tokens = request.max_tokens;
        let mut adapted = std::mem::take(&mut request.adapted);
        // It would make the order a spot check, whose result has no trace.
        request.settings.shift_remove(envelope::CHALLENGE);
        let wants_trace = request.asked_logprobs().is_some();
        let request = envelope::encode(request)?;
        let delivered = orders.order(candidates, &request, max_tokens, caller).await?;
        delivered.provider.into_iter().for_each(|peer| affinity.remember(&starts, peer));
        delivered
            .paid
            // A checker would be shown a user's text, and the evidence would keep it.
            .filter(|_| !self.runner.task.asker.grant().is_users())
            .into_iter()
            .for_each(|paid| spot_checks::observe(&self.runner.services, paid));
        let trace = delivered.trace.filter(|_| wants_trace).and_then(|it| Trace::decode(&it));
        let reply = delivered.reply;
        reply.adapted.notes().iter().for_each(|note| _ = adapted.add(note));
        Ok(Reply { adapted, trace, ..reply })
    }

    async fn call_in_turn(&self, request: ChatRequest, caller: &Caller) -> Result<Reply, Refusal> {
        let TaskRunner { services, config, task } = self.runner;
        let mut failures = Vec::new();
        let failed = |failures: &[String], last: Refusal| Refusal {
            reason: [failures, &[last.reason]].concat().join("\n"),
            ..last
        };
        loop {
            let ModelPlan { source, mut fallback } = self.models.lock().clone();
            if fallback.is_empty() {
                return self
                    .call(source, request, caller)
                    .await
                    .map_err(|last| failed(&failures, last));
            }
            let mut spoke = false;
            let watch = |event: Event| {
                spoke |= matches!(event, Event::Text { .. });
                Some(event)
            };
            let call = |watched| async { self.call(source, request.clone(), &{ watched }).await };
            let refusal = match caller.filtered(watch, call).await {
                Ok(reply) => return Ok(reply),
                Err(refusal) => refusal,
            };
            // An agent's turn mends these two itself, and a peer's result cannot start again.
            let is_for_turn = !self.agent.is_empty()
                && (refusal.kind == RefusalKind::ContextFull || is_lack_of_tools(&refusal));
            if is_for_turn || (spoke && task.guest.is_some()) || caller.cancel.is_cancelled() {
                return Err(failed(&failures, refusal));
            }
            failures.push(refusal.reason.clone());
            let holds_memory = task.bill().has_recalled && !config.values.memory.to_peer_models;
            let stays = match &task.guest {
                Some(_) => Some("a peer's task is never passed on"),
                None => holds_memory
                    .then_some("the task has read memory, and memory.toPeerModels is false"),
            };
            let source = match services.router.next_fallback(&mut fallback, config, stays).await {
                Ok(source) => source,
                Err(skipped) => {
                    return Err(Refusal::new(
                        refusal.kind,
                        [failures, skipped].concat().join("\n"),
                    ));
                }
            };
            if spoke {
                caller.tell(Event::Restart).await;
            }
            caller.notice(format!("{refusal}; falling back to {}", source.describe())).await;
            *self.models.lock() = ModelPlan { source, fallback };
        }
    }
}

/// A user's model may be called `NAME@PEER`, but a report gives the host by itself.
fn unpinned(name: &str) -> &str {
    split_peer(Some(name)).0.unwrap_or(name)
}

#[async_trait]
impl Model for ModelChain<'_> {
    fn capacity(&self) -> Capacity {
        self.models.lock().source.capacity()
    }

    fn time_paused(&self) -> Duration {
        self.runner.task.bill().time_paused
    }

    async fn complete(&self, request: ChatRequest, caller: &Caller) -> Result<Reply, Refusal> {
        let reply = self.call_in_turn(request, caller).await?;
        self.runner.task.note(&reply, caller).await;
        if let Some(call) = reply.rest.get("tool_calls").and_then(|calls| calls.get(0)) {
            self.runner.wait_here(format!("the tool {:.60}", call.text("/function/name")));
        }
        if self.is_main_line {
            self.runner.task.end_step();
        }
        Ok(reply)
    }
}
