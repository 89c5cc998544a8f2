//! Work done by a peer: places the order, streams its result, and fails over to the next offer.

use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use hansa_federation::{Delegation, Federation, News, Placement, now};
use hansa_ledger::{Deal, Work};
use hansa_models::{Caller, Reply};
use hansa_protocol::{Credits, Event, NodeId, Refusal, RefusalKind, Target};

use crate::{
    envelope::{Cursor, Trailer},
    rank::{Candidate, Records},
    tree::Tree,
    usage::{Meter, Spent},
};

/// After this much silence, a model call moves on if another peer can take it.
const SILENCE_TO_MOVE_ON: Duration = Duration::from_secs(2);
/// After this much, any task gives up. Its order is settled when the two hosts next meet.
const SILENCE_TO_GIVE_UP: Duration = Duration::from_secs(20);
const CANCEL_PATIENCE: Duration = Duration::from_secs(3);
/// A provider cannot speak of an order until all of it has arrived.
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 32 << 10;

/// Orders work for one agent of a task.
pub(crate) struct Remote<'a> {
    pub(crate) federation: &'a Federation,
    pub(crate) records: &'a Records,
    pub(crate) meter: &'a Meter,
    pub(crate) tree: &'a Tree,
    pub(crate) agent: &'a str,
    pub(crate) is_main_line: bool,
}

/// A peer's answer, and what came after its text.
pub(crate) type Delivered = (Reply, Trailer);

/// How following one order ended.
enum Ending {
    Paid(Work),
    Unpaid(Refusal),
    /// This host's own limits or books kept the order back.
    Withheld(Refusal),
    /// The outcome is unknown, and the order may yet be billed.
    Silent,
    /// Cancelled, with nothing to pay so far.
    Cancelled,
}

impl Remote<'_> {
    /// Tries the offers in turn, for as long as that cannot run an agent's task twice.
    pub(crate) async fn order(
        &self,
        mut left: Vec<Candidate>,
        (request, max_tokens): (Vec<u8>, u32),
        caller: &Caller,
    ) -> Result<Delivered, Refusal> {
        let (mut failures, mut kind) = (Vec::new(), RefusalKind::Failed);
        while !left.is_empty() {
            let candidate = left.remove(0);
            let Candidate { peer, name, offer, .. } = &candidate;
            let is_model = matches!(offer.target, Target::Model(_));
            let has_next = is_model && left.iter().any(|next| next.peer != *peer);
            let (text, ending) =
                self.place(&candidate, (&request, max_tokens), has_next, caller).await;
            let mut at_fault = true;
            let (refusal, try_next) = match ending {
                Ending::Paid(work) => {
                    self.records.note(*peer, None);
                    return Ok(self.deliver(*peer, work, text));
                }
                Ending::Cancelled => return Ok(cancelled(text)),
                Ending::Withheld(refusal) => {
                    at_fault = false;
                    (Refusal { reason: format!("not sent: {refusal}"), ..refusal }, true)
                }
                Ending::Unpaid(refusal) if refusal.kind == RefusalKind::ContextFull => {
                    at_fault = false;
                    left.retain(|next| next.offer.context_window > offer.context_window);
                    (refusal, is_model)
                }
                Ending::Unpaid(refusal) => {
                    at_fault = refusal.kind != RefusalKind::Unfit;
                    let harmless = text.is_empty() || refusal.kind == RefusalKind::Interrupted;
                    let try_next = refusal.kind.is_unrun() || (is_model && harmless);
                    (refusal, try_next)
                }
                Ending::Silent => {
                    left.retain(|next| next.peer != *peer);
                    (went_silent(self.federation, *peer), is_model)
                }
            };
            if at_fault {
                self.records.note(*peer, Some(Instant::now()));
            }
            // Only if all declined has nothing run.
            if failures.is_empty() || !refusal.kind.is_unrun() {
                kind = refusal.kind;
            }
            failures.push(format!("{name}: {:.1000}", refusal.reason));
            let Some(next) = left.first().filter(|_| try_next) else { break };
            if !text.is_empty() {
                caller.tell(Event::Restart).await;
            }
            caller.notice(format!("{name}: {:.300}; trying {}", refusal.reason, next.name)).await;
        }
        Err(Refusal::new(kind, failures.join("\n")))
    }

    async fn place(
        &self,
        Candidate { peer, name, offer, .. }: &Candidate,
        (request, max_tokens): (&[u8], u32),
        has_next: bool,
        caller: &Caller,
    ) -> (String, Ending) {
        let bytes = request.len() as u64;
        let (cap, left) = match self.tree.reserve(offer, (bytes, max_tokens), now()) {
            Ok(reserved) => reserved,
            Err(refusal) => return (String::new(), Ending::Withheld(refusal)),
        };
        // An order that goes silent may still be billed, so the next needs credit of its own.
        let can_move_on = has_next && (left > Credits::ZERO || cap == Credits::ZERO);
        let silence = if can_move_on { SILENCE_TO_MOVE_ON } else { SILENCE_TO_GIVE_UP };
        let patience = silence + Duration::from_secs(bytes / SLOWEST_UPLOAD_BYTES_PER_SECOND);
        if self.is_main_line {
            caller.tell(Event::Routed { host: name.clone() }).await;
        }
        let _in_flight = self.records.start(*peer);
        let placement = Placement {
            task: self.tree.next_order(self.is_main_line),
            parent: self.tree.task,
            provider: *peer,
            offer: offer.clone(),
            request: request.into(),
            max_tokens,
            max_cost: Some(cap),
        };
        self.follow(self.federation.place(placement).await, cap, patience, caller).await
    }

    /// Follows an order that was placed before this host restarted.
    pub(crate) async fn resume(&self, deal: &Deal, caller: &Caller) -> Result<Delivered, Refusal> {
        let provider = deal.key.peer;
        let order = self.federation.resume(provider, deal.key.task).await;
        // Nobody is waiting at a terminal, so it can wait for as long as the provider is away.
        self.tree.hold(deal.order.cap);
        match self.follow(order, deal.order.cap, Duration::MAX, caller).await {
            (text, Ending::Paid(work)) => Ok(self.deliver(provider, work, text)),
            (text, Ending::Cancelled) => Ok(cancelled(text)),
            (_, Ending::Unpaid(refusal) | Ending::Withheld(refusal)) => {
                let name = self.federation.name_of(provider);
                Err(Refusal { reason: format!("{name}: {refusal}"), ..refusal })
            }
            (_, Ending::Silent) => Err(went_silent(self.federation, provider)),
        }
    }

    fn deliver(&self, provider: NodeId, work: Work, mut text: String) -> Delivered {
        let (name, Work { model, usage, finish, amount }) =
            (self.federation.name_of(provider), work);
        self.meter.add((self.agent, &model, self.tree.key_name()), Spent::On(&name, amount), usage);
        // Vectors come in several orders, none of which a restart could go on from.
        if self.is_main_line || self.agent.is_empty() {
            let mut bill = self.tree.bill();
            (bill.ran_on, bill.provider, bill.model) = (Some(name), Some(provider), Some(model));
        }
        let mut trailer = Trailer::take(&mut text);
        let mut reply = Reply::new(text, usage, finish);
        reply.rest = std::mem::take(&mut trailer.message);
        reply.adapted = std::mem::take(&mut trailer.adapted);
        reply.cache.read = trailer.cached_tokens.map_or(0, u64::from).min(usage.input_tokens);
        (reply, trailer)
    }

    async fn follow(
        &self,
        mut order: Delegation,
        reserved: Credits,
        mut patience: Duration,
        caller: &Caller,
    ) -> (String, Ending) {
        let name = self.federation.name_of(order.provider());
        let (mut result, mut cursor, mut cancelled) = (String::new(), Cursor::default(), None);
        let outcome = loop {
            let deadline = OptionFuture::from(cancelled.map(tokio::time::sleep_until));
            let news = tokio::select! {
                news = order.next() => news,
                () = caller.cancel.cancelled(), if cancelled.is_none() => {
                    order.cancel().await;
                    cancelled = Some(tokio::time::Instant::now() + CANCEL_PATIENCE);
                    continue;
                }
                Some(()) = deadline => return (result, Ending::Cancelled),
            };
            if let News::Silent(SILENCE_TO_MOVE_ON) = news {
                // A provider that has restarted may not know where to find this host.
                self.federation.reach(order.provider()).await;
            }
            match news {
                News::Accepted if self.tree.hand_over() => patience = Duration::MAX,
                News::Text(piece) => {
                    result.push_str(&piece);
                    for event in cursor.read(&piece) {
                        caller.tell(event).await;
                    }
                }
                News::Notice(text) => caller.notice(format!("{name}: {text:.300}")).await,
                News::Silent(silence) if silence >= patience => {
                    order.cancel().await;
                    return (result, Ending::Silent);
                }
                News::Silent(SILENCE_TO_MOVE_ON) => {
                    caller.notice(format!("waiting for {name}")).await
                }
                News::Accepted | News::Silent(_) => {}
                News::Withheld(refusal) => break Ending::Withheld(refusal),
                News::Closed(Ok(work)) => break Ending::Paid(work),
                News::Closed(Err(_)) if cancelled.is_some() => break Ending::Cancelled,
                News::Closed(Err(refusal)) => break Ending::Unpaid(refusal),
            }
        };
        let paid = if let Ending::Paid(work) = &outcome { Some(work) } else { None };
        self.tree.settle(reserved, paid, now());
        (result, outcome)
    }
}

fn cancelled(mut text: String) -> Delivered {
    Trailer::take(&mut text);
    (Reply { text, ..Reply::cancelled() }, Trailer::default())
}

fn went_silent(federation: &Federation, provider: NodeId) -> Refusal {
    let peer = federation.peers().into_iter().find(|peer| peer.id == provider);
    let last = peer.and_then(|mut peer| peer.presence.attempts.pop_front());
    let cause = last.map(|attempt| format!(" ({})", attempt.error)).unwrap_or_default();
    Refusal::failed(format!(
        "it stopped answering{cause}; if it finished the work, that is collected and paid for when \
         it is back"
    ))
}
