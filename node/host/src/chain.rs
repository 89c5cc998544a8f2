//! The model that an agent sees: one here or on a peer, and after it the fallbacks.

use async_trait::async_trait;
use hansa_models::{Caller, Capacity, ChatRequest, Model, Reply, is_lack_of_tools};
use hansa_protocol::{Event, Finish, Refusal, RefusalKind, Usage};
use parking_lot::Mutex;

use crate::{
    rank::Candidate,
    route::{Link, Thinking},
    run::Run,
    usage::Spent,
};

pub(crate) struct Chain<'a> {
    run: &'a Run,
    agent: &'a str,
    is_main_line: bool,
    /// A model that has failed is not tried again within the turn.
    thinking: Mutex<Thinking>,
}

impl<'a> Chain<'a> {
    pub(crate) fn new(
        run: &'a Run,
        agent: &'a str,
        thinking: Thinking,
        is_main_line: bool,
    ) -> Self {
        Self { run, agent, is_main_line, thinking: Mutex::new(thinking) }
    }

    async fn call(
        &self,
        link: Link,
        mut request: ChatRequest,
        caller: &Caller,
    ) -> Result<Reply, Refusal> {
        let Run { host, tree, .. } = self.run;
        if self.is_main_line {
            request.settings.extend(tree.sampling.clone());
            // A peer counts only once it has been paid.
            let here = if let Link::Here(name, _) = &link { Some(name.clone()) } else { None };
            let mut bill = tree.bill();
            if here.is_some() || bill.provider.is_none() {
                (bill.ran_on, bill.provider, bill.model) =
                    (here.as_ref().map(|_| host.name()), None, here);
            }
        }
        let (name, model) = match link {
            Link::Here(name, model) => (name, model),
            Link::Peers(candidates) => {
                tree.bill().readers.extend(candidates.iter().map(|candidate| candidate.peer));
                return self.order(candidates, request, caller).await;
            }
        };
        tree.hand_over();
        if self.is_main_line {
            caller.tell(Event::Routed { host: host.name() }).await;
        }
        request.max_tokens = request.max_tokens.min(tree.tokens_paid_for(|| request.weight()));
        if request.max_tokens == 0 {
            return Ok(Reply::new(String::new(), Usage::default(), Finish::Length));
        }
        let reply = model.complete_counting(request, caller).await.map_err(|broken| {
            let mut bill = tree.bill();
            bill.wasted = bill.wasted + broken.usage;
            broken.refusal
        })?;
        let spent = tree.guest.as_ref().map_or(Spent::Here, |guest| Spent::For(&guest.name));
        host.0.meter.add((self.agent, &name, tree.key_name()), spent, reply.usage);
        let mut bill = tree.bill();
        bill.usage = bill.usage + reply.usage;
        Ok(reply)
    }

    async fn order(
        &self,
        mut candidates: Vec<Candidate>,
        mut request: ChatRequest,
        caller: &Caller,
    ) -> Result<Reply, Refusal> {
        let remote = self.run.remote(self.agent, self.is_main_line)?;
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
        let bytes = serde_json::to_vec(&request).map_err(Refusal::failed)?;
        let ChatRequest { max_tokens, mut adapted, .. } = request;
        let (reply, _) = remote.order(candidates, (bytes, max_tokens), caller).await?;
        reply.adapted.notes().iter().for_each(|note| _ = adapted.add(note));
        Ok(Reply { adapted, ..reply })
    }

    async fn call_in_turn(&self, request: ChatRequest, caller: &Caller) -> Result<Reply, Refusal> {
        let (Run { host, local, tree }, mut failures) = (self.run, Vec::new());
        let failed = |failures: &[String], last: Refusal| Refusal {
            reason: [failures, &[last.reason]].concat().join("\n"),
            ..last
        };
        loop {
            let Thinking { link, mut fallback } = self.thinking.lock().clone();
            if fallback.is_empty() {
                return self
                    .call(link, request, caller)
                    .await
                    .map_err(|last| failed(&failures, last));
            }
            let mut spoke = false;
            let watch = |event: Event| {
                spoke |= matches!(event, Event::Text { .. });
                Some(event)
            };
            let call = |watched| async { self.call(link, request.clone(), &{ watched }).await };
            let refusal = match caller.filtered(watch, call).await {
                Ok(reply) => return Ok(reply),
                Err(refusal) => refusal,
            };
            // The turn mends these two itself, and a peer's result cannot start again.
            let is_for_turn =
                refusal.kind == RefusalKind::ContextFull || is_lack_of_tools(&refusal);
            if is_for_turn || (spoke && tree.guest.is_some()) || caller.cancel.is_cancelled() {
                return Err(failed(&failures, refusal));
            }
            failures.push(refusal.reason.clone());
            let holds_memory = tree.bill().has_recalled && !local.values.memory.to_peer_models;
            let stays = match &tree.guest {
                Some(_) => Some("a peer's task is never passed on"),
                None => holds_memory
                    .then_some("the task has read memory, and memory.toPeerModels is false"),
            };
            let link = match host.next_link(&mut fallback, local, stays).await {
                Ok(link) => link,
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
            caller.notice(format!("{refusal}; falling back to {}", describe(&link))).await;
            *self.thinking.lock() = Thinking { link, fallback };
        }
    }
}

fn describe(link: &Link) -> String {
    match link {
        Link::Here(name, _) => name.clone(),
        Link::Peers(candidates) => {
            let best = candidates.iter().take(1);
            best.map(|best| format!("{} on {}", best.offer.target.name(), best.name)).collect()
        }
    }
}

#[async_trait]
impl Model for Chain<'_> {
    fn capacity(&self) -> Capacity {
        self.thinking.lock().link.capacity()
    }

    async fn complete(&self, request: ChatRequest, caller: &Caller) -> Result<Reply, Refusal> {
        let reply = self.call_in_turn(request, caller).await?;
        self.run.tree.note(&reply, caller).await;
        if self.is_main_line {
            self.run.tree.end_step();
        }
        Ok(reply)
    }
}
