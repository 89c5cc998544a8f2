//! Work done by a peer: places the order, streams its result, and fails over to the next offer.

use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use hansa_api::{File, Paused};
use hansa_federation::{Delegation, Federation, OrderEvent, Placement, now};
use hansa_ledger::{Deal, Work};
use hansa_models::{Caller, Reply};
use hansa_protocol::{
    Blob, Credits, Event, Finish, NodeId, Refusal, RefusalKind, Target, TaskId, Usage,
};
use tokio::time::Interval;

use super::{
    Router,
    context::TaskContext,
    envelope::{self, EmbedRequest, ResultPosition, Trailer},
    waking,
};
use crate::{
    books::{Meter, MeteredCall, Spent},
    peers::HostedCopy,
    routing::{Candidate, Readiness},
    verdicts::{OfferKey, PaidTask},
};

/// After this much silence, a model call moves on if another peer can take it, and its caller
/// can still start again.
const SILENCE_TO_MOVE_ON: Duration = Duration::from_secs(2);
/// After this much, any task gives up. Its order is settled when the two hosts next meet.
const SILENCE_TO_GIVE_UP: Duration = Duration::from_secs(20);
const PAUSE_CHECK: Duration = Duration::from_millis(500);
const CANCEL_PATIENCE: Duration = Duration::from_secs(3);

/// Orders work for one agent of a task.
pub(super) struct Orders<'a> {
    pub(super) federation: &'a Federation,
    pub(super) router: &'a Router,
    pub(super) meter: &'a Meter,
    pub(super) task: &'a TaskContext,
    pub(super) agent: &'a str,
    pub(super) is_main_line: bool,
}

/// A peer's answer, and what came after its text.
pub(super) struct Delivered {
    pub(super) reply: Reply,
    /// The peer that was paid for it.
    pub(super) provider: Option<NodeId>,
    /// What an agent wrote to its output folder.
    pub(super) files: Vec<File>,
    /// The limit that stopped an agent before it had finished.
    pub(super) stopped: Option<String>,
    /// The answer's trace, encoded.
    pub(super) trace: Option<String>,
    /// For a spot check, if the offer has promised a trace.
    pub(super) paid: Option<PaidTask>,
}

/// How following one order ended.
enum OrderOutcome {
    Paid(TaskId, Work),
    Unpaid(Refusal),
    /// This host's own limits or books kept the order back.
    Withheld(Refusal),
    /// The outcome is unknown, and the order may yet be billed.
    Silent,
    /// Cancelled, with nothing to pay so far.
    Cancelled,
}

impl Orders<'_> {
    /// Tries the offers in turn, for as long as that cannot run an agent's task twice.
    pub(super) async fn order(
        &self,
        mut left: Vec<Candidate>,
        request: &Blob,
        max_tokens: u32,
        caller: &Caller,
    ) -> Result<Delivered, Refusal> {
        let mut failures = Vec::new();
        let mut kind = RefusalKind::Failed;
        while !left.is_empty() {
            let candidate = left.remove(0);
            let Candidate { peer, name, offer, .. } = &candidate;
            let is_model = matches!(offer.target, Target::Model(_));
            let has_other = left.iter().any(|next| next.peer != *peer);
            let (text, outcome) =
                self.place(&candidate, request, max_tokens, has_other, caller).await;
            let mut at_fault = true;
            let (refusal, try_next) = match outcome {
                OrderOutcome::Paid(order, work) => {
                    self.router.note_outcome(*peer, None);
                    let paid = self.for_spot_check(&candidate, order, request, &text, &work);
                    return Ok(Delivered {
                        paid,
                        ..self.deliver(*peer, work, text, request.len() as u64)
                    });
                }
                OrderOutcome::Cancelled => return Ok(cancelled(text)),
                OrderOutcome::Withheld(refusal) => {
                    at_fault = false;
                    (Refusal { reason: format!("not sent: {refusal}"), ..refusal }, true)
                }
                OrderOutcome::Unpaid(refusal) if refusal.kind == RefusalKind::ContextFull => {
                    at_fault = false;
                    left.retain(|next| next.offer.context_window > offer.context_window);
                    (refusal, is_model)
                }
                OrderOutcome::Unpaid(refusal) => {
                    at_fault = refusal.kind != RefusalKind::Unfit;
                    let harmless = text.is_empty() || refusal.kind == RefusalKind::Interrupted;
                    let try_next = refusal.kind.is_unrun() || (is_model && harmless);
                    (refusal, try_next)
                }
                OrderOutcome::Silent => {
                    left.retain(|next| next.peer != *peer);
                    (went_silent(self.federation, *peer), is_model)
                }
            };
            if at_fault {
                self.router.note_outcome(*peer, Some(Instant::now()));
            }
            // Only if all declined has nothing run.
            if failures.is_empty() || !refusal.kind.is_unrun() {
                kind = refusal.kind;
            }
            failures.push(format!("{name}: {:.1000}", refusal.reason));
            failures.dedup();
            let Some(next) = left.first().filter(|_| try_next) else { break };
            if !text.is_empty() {
                caller.tell(Event::Restart).await;
            }
            let other = match next.peer == *peer {
                true => format!("its {}", next.offer.target.name()),
                false => next.name.clone(),
            };
            caller.notice(format!("{name}: {:.300}; trying {other}", refusal.reason)).await;
        }
        Err(Refusal::new(kind, failures.join("\n")))
    }

    /// A model's answer, if its offer has promised a trace of it.
    fn for_spot_check(
        &self,
        from: &Candidate,
        order: TaskId,
        request: &Blob,
        result: &str,
        work: &Work,
    ) -> Option<PaidTask> {
        let Target::Model(_) = from.offer.target else { return None };
        let HostedCopy { model, weights, copy, .. } = HostedCopy::offered(from.peer, &from.offer);
        let offer = OfferKey { peer: from.peer, model };
        if copy.traces.is_none() || work.finish == Finish::Cancelled {
            self.router.peers.verdicts.add_unpromised(&offer);
            return None;
        }
        Some(PaidTask {
            offer,
            copy,
            weights,
            task: self.task.id,
            order,
            request: request.clone(),
            result: result.into(),
            usage: work.usage,
            is_probe: false,
            is_charged: false.into(),
        })
    }

    /// A peer may send anything, so a vector may be missing or empty.
    pub(super) async fn vectors(
        &self,
        candidates: Vec<Candidate>,
        texts: &[String],
        caller: &Caller,
    ) -> Result<Vec<Vec<f32>>, Refusal> {
        let request = envelope::encode(EmbedRequest { input: texts.to_vec() })?;
        let delivered = self.order(candidates, &request, 1, caller).await?;
        Ok(EmbedRequest::vectors(&delivered.reply.text))
    }

    async fn place(
        &self,
        candidate: &Candidate,
        request: &Blob,
        max_tokens: u32,
        has_other: bool,
        caller: &Caller,
    ) -> (String, OrderOutcome) {
        let Candidate { peer, name, offer, .. } = candidate;
        if candidate.readiness == Readiness::Asleep {
            self.task.wait_for("it to wake", name);
            match caller
                .cancel
                .run_until_cancelled(waking::wake(self.federation, *peer, caller))
                .await
            {
                Some(Ok(())) => {}
                Some(Err(refusal)) => return (String::new(), OrderOutcome::Unpaid(refusal)),
                None => return (String::new(), OrderOutcome::Cancelled),
            }
        }
        let bytes = request.len() as u64;
        let (cap, left) = match self.task.reserve(offer, bytes, max_tokens, now()) {
            Ok(reserved) => reserved,
            Err(refusal) => return (String::new(), OrderOutcome::Withheld(refusal)),
        };
        // An order that goes silent may still be billed, so the next needs credit of its own.
        let has_credit = left > Credits::ZERO || cap == Credits::ZERO;
        let can_move_on = has_other && has_credit && matches!(offer.target, Target::Model(_));
        let patience = if can_move_on { SILENCE_TO_MOVE_ON } else { SILENCE_TO_GIVE_UP };
        if self.is_main_line {
            caller.tell(Event::Routed { host: name.clone() }).await;
        }
        let _in_flight = self.router.count_order(*peer);
        let placement = Placement {
            task: self.task.next_order(self.is_main_line),
            parent: self.task.id,
            provider: *peer,
            offer: offer.clone(),
            request: request.clone(),
            max_tokens,
            max_cost: Some(cap),
            // A peer that has paused since the plan was made is passed over, if there is another.
            can_wait: self.task.can_wait
                && (!has_other || candidate.readiness == Readiness::Paused),
        };
        self.task.wait_for("its order to be accepted", name);
        let order = self.federation.place(placement).await;
        self.follow(order, &offer.target, cap, patience, caller).await
    }

    /// Follows an order that was placed before this host restarted.
    pub(super) async fn resume(&self, deal: &Deal, caller: &Caller) -> Result<Delivered, Refusal> {
        let provider = deal.key.peer;
        let order = self.federation.resume(provider, deal.key.task).await;
        // Nobody is waiting at a terminal, so it can wait for as long as the provider is away.
        self.task.hold(deal.order.cap);
        self.task.wait_for(describe(&deal.order.target), self.federation.name_of(provider));
        match self.follow(order, &deal.order.target, deal.order.cap, Duration::MAX, caller).await {
            (text, OrderOutcome::Paid(_, work)) => {
                Ok(self.deliver(provider, work, text, deal.order.request_bytes))
            }
            (text, OrderOutcome::Cancelled) => Ok(cancelled(text)),
            (_, OrderOutcome::Unpaid(refusal) | OrderOutcome::Withheld(refusal)) => {
                let name = self.federation.name_of(provider);
                Err(Refusal { reason: format!("{name}: {refusal}"), ..refusal })
            }
            (_, OrderOutcome::Silent) => Err(went_silent(self.federation, provider)),
        }
    }

    fn deliver(
        &self,
        provider: NodeId,
        work: Work,
        mut text: String,
        request_bytes: u64,
    ) -> Delivered {
        let name = self.federation.name_of(provider);
        let Work { model, mut usage, finish, amount } = work;
        let trailer = Trailer::take(&mut text);
        let cached = trailer.cached_tokens.map_or(0, u64::from).min(request_bytes);
        let waived = Usage::counted(trailer.waived_tokens.map_or(0, u64::from).min(cached), 0);
        usage = usage + waived;
        let call = MeteredCall { agent: self.agent, model: &model, key: self.task.key_name() };
        self.meter.add(call, Spent::On(&name, amount), usage);
        let mut bill = self.task.bill();
        bill.usage = bill.usage + waived;
        // Vectors come in several orders, none of which a restart could go on from.
        if self.is_main_line || self.agent.is_empty() {
            bill.ran_on = Some(name);
            bill.provider = Some(provider);
            bill.model = Some(model);
        }
        let mut reply = Reply::new(text, usage, finish);
        reply.rest = trailer.message;
        reply.adapted = trailer.adapted;
        reply.cache.read = cached.min(usage.input_tokens);
        Delivered {
            reply,
            provider: Some(provider),
            files: trailer.files,
            stopped: trailer.stopped,
            trace: trailer.trace,
            paid: None,
        }
    }

    /// Counts one `PAUSE_CHECK` of an order's wait, if that is for its provider's pause.
    fn count_pause(&self, provider: NodeId, target: &Target, name: &str) {
        let availability = self.federation.peer(provider).map(|peer| peer.availability);
        let mut bill = self.task.bill();
        match availability.as_ref().and_then(|it| it.pause.as_ref()) {
            Some(pause) => {
                bill.time_paused += PAUSE_CHECK;
                self.task.wait_for(format!("its host, which is {}", Paused::from(pause)), name);
            }
            None if !bill.time_paused.is_zero() => self.task.wait_for(describe(target), name),
            None => {}
        }
    }

    async fn follow(
        &self,
        mut order: Delegation,
        target: &Target,
        reserved: Credits,
        mut patience: Duration,
        caller: &Caller,
    ) -> (String, OrderOutcome) {
        let name = self.federation.name_of(order.provider());
        let mut result = String::new();
        let mut position = ResultPosition::default();
        let mut cancelled = None;
        let mut pause_checks = self.task.can_wait.then(|| tokio::time::interval(PAUSE_CHECK));
        let outcome = loop {
            let deadline = OptionFuture::from(cancelled.map(tokio::time::sleep_until));
            let pause_check = OptionFuture::from(pause_checks.as_mut().map(Interval::tick));
            let event = tokio::select! {
                event = order.next() => event,
                () = caller.cancel.cancelled(), if cancelled.is_none() => {
                    order.cancel().await;
                    cancelled = Some(tokio::time::Instant::now() + CANCEL_PATIENCE);
                    continue;
                }
                Some(_) = pause_check, if result.is_empty() => {
                    self.count_pause(order.provider(), target, &name);
                    continue;
                }
                Some(()) = deadline => return (result, OrderOutcome::Cancelled),
            };
            if let OrderEvent::Silent(SILENCE_TO_MOVE_ON) = event {
                // A provider that has restarted may not know where to find this host.
                self.federation.reach(order.provider()).await;
            }
            match event {
                OrderEvent::Accepted => {
                    self.task.wait_for(describe(target), &name);
                    if self.task.release_caller() {
                        patience = Duration::MAX;
                    }
                }
                OrderEvent::Text(piece) => {
                    if self.is_main_line && self.task.cannot_restart {
                        patience = patience.max(SILENCE_TO_GIVE_UP);
                    }
                    result.push_str(&piece);
                    for event in position.read(&piece) {
                        caller.tell(event).await;
                    }
                }
                OrderEvent::Notice(text) => caller.notice(format!("{name}: {text:.300}")).await,
                OrderEvent::Silent(silence) if silence >= patience => {
                    order.cancel().await;
                    return (result, OrderOutcome::Silent);
                }
                OrderEvent::Silent(SILENCE_TO_MOVE_ON) => {
                    caller.notice(format!("waiting for {name}")).await;
                    // A machine that has just gone to sleep still seems to be linked.
                    let peer = self.federation.peer(order.provider());
                    let availability = peer.map(|peer| peer.availability);
                    if availability.is_some_and(|it| !it.wake.is_empty() && it.pause.is_none()) {
                        waking::send_packet(self.federation, order.provider(), caller).await;
                    }
                }
                OrderEvent::Silent(_) => {}
                OrderEvent::Withheld(refusal) => break OrderOutcome::Withheld(refusal),
                OrderEvent::Closed(Ok(work)) => break OrderOutcome::Paid(order.task(), work),
                OrderEvent::Closed(Err(_)) if cancelled.is_some() => break OrderOutcome::Cancelled,
                OrderEvent::Closed(Err(refusal)) => break OrderOutcome::Unpaid(refusal),
            }
        };
        let paid = if let OrderOutcome::Paid(_, work) = &outcome { Some(work) } else { None };
        self.task.settle(reserved, paid, now());
        (result, outcome)
    }
}

fn describe(target: &Target) -> String {
    let kind = if matches!(target, Target::Model(_)) { "model" } else { "agent" };
    format!("the {kind} {}", target.name())
}

fn cancelled(mut text: String) -> Delivered {
    Trailer::take(&mut text);
    Delivered {
        reply: Reply { text, ..Reply::cancelled() },
        provider: None,
        files: Vec::new(),
        stopped: None,
        trace: None,
        paid: None,
    }
}

fn went_silent(federation: &Federation, provider: NodeId) -> Refusal {
    let last = federation.peer(provider).and_then(|mut peer| peer.presence.attempts.pop_front());
    let cause = last.map(|attempt| format!(" ({})", attempt.error)).unwrap_or_default();
    Refusal::failed(format!(
        "it stopped answering{cause}; if it finished the work, that is collected and paid for when \
         it is back"
    ))
}
