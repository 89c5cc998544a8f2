//! Work done by a peer: places the order, streams its result, and fails over to the next offer.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::future::OptionFuture;
use hansa_federation::{Delegation, Federation, News, Placement};
use hansa_ledger::Work;
use hansa_models::{Caller, Capacity, ChatRequest, Model, Reply};
use hansa_protocol::{Credits, Event, NodeId, Refusal, RefusalKind, Target, TaskId};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::rank::{Candidate, Records};

/// After this much silence, a model call moves on if another peer can take it.
const SILENCE_TO_MOVE_ON: Duration = Duration::from_secs(2);
/// After this much, any task gives up. Its order is settled when the two hosts next meet.
const SILENCE_TO_GIVE_UP: Duration = Duration::from_secs(20);
const CANCEL_PATIENCE: Duration = Duration::from_secs(3);
/// A provider cannot speak of an order until all of it has arrived.
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 32 << 10;

/// Who did a task's work, and what its orders cost.
#[derive(Clone, Default)]
pub(crate) struct Bill {
    pub(crate) provider: Option<NodeId>,
    pub(crate) model: Option<String>,
    pub(crate) cost: Credits,
    orders: u32,
}

/// What a task's caller asks of its orders.
#[derive(Default)]
pub(crate) struct Wishes {
    pub(crate) max_cost: Option<Credits>,
    /// For a detached task: fires once the task is safe with the host that will run it.
    pub(crate) handed_over: Option<CancellationToken>,
}

impl Wishes {
    /// Returns whether the task is detached.
    pub(crate) fn hand_over(&self) -> bool {
        self.handed_over.as_ref().map(CancellationToken::cancel).is_some()
    }
}

pub(crate) struct Remote<'a> {
    pub(crate) federation: &'a Federation,
    pub(crate) records: &'a Records,
    pub(crate) task: TaskId,
    /// Best first.
    pub(crate) candidates: Vec<Candidate>,
    pub(crate) wishes: &'a Wishes,
    pub(crate) bill: &'a Mutex<Bill>,
}

/// How following one order ended.
pub(crate) enum Ending {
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
        request: Vec<u8>,
        max_tokens: u32,
        caller: &Caller,
    ) -> Result<Reply, Refusal> {
        let upload = Duration::from_secs(request.len() as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND);
        let mut left = self.candidates.clone();
        let (mut failures, mut kind) = (Vec::new(), RefusalKind::Failed);
        while !left.is_empty() {
            let Candidate { peer, name, offer } = left.remove(0);
            let (is_model, window) =
                (matches!(offer.target, Target::Model(_)), offer.context_window);
            // An order that went silent may still be billed, and two could pass the caller's limit.
            let may_repeat = is_model && self.wishes.max_cost.is_none();
            let has_next = may_repeat && left.iter().any(|next| next.peer != peer);
            let patience = upload + if has_next { SILENCE_TO_MOVE_ON } else { SILENCE_TO_GIVE_UP };

            let _in_flight = self.records.start(peer);
            let (task, parent, max_cost) = (self.next_id(), self.task, self.wishes.max_cost);
            let request = request.clone();
            let placement =
                Placement { task, parent, provider: peer, offer, request, max_tokens, max_cost };
            let order = self.federation.place(placement).await;
            let (text, ending) =
                follow(order, self.federation, patience, self.wishes, caller).await;
            let mut at_fault = true;
            let (refusal, try_next) = match ending {
                Ending::Paid(work) => {
                    self.records.note(peer, None);
                    return Ok(self.bill.lock().add(peer, work, text));
                }
                Ending::Cancelled => return Ok(Reply { text, ..Reply::cancelled() }),
                Ending::Withheld(refusal) => {
                    at_fault = false;
                    (Refusal { reason: format!("not sent: {refusal}"), ..refusal }, true)
                }
                Ending::Unpaid(refusal) if refusal.kind == RefusalKind::ContextFull => {
                    at_fault = false;
                    left.retain(|next| next.offer.context_window > window);
                    (refusal, is_model)
                }
                Ending::Unpaid(refusal) => {
                    let harmless = text.is_empty() || refusal.kind == RefusalKind::Interrupted;
                    let try_next = refusal.kind == RefusalKind::Declined || (is_model && harmless);
                    (refusal, try_next)
                }
                Ending::Silent => {
                    left.retain(|next| next.peer != peer);
                    (went_silent(self.federation, peer), may_repeat)
                }
            };
            if at_fault {
                self.records.note(peer, Some(Instant::now()));
            }
            kind = refusal.kind;
            failures.push(format!("{name}: {:.1000}", refusal.reason));
            let Some(next) = left.first().filter(|_| try_next) else { break };
            if !text.is_empty() {
                caller.tell(Event::Restart).await;
            }
            caller.notice(format!("{name}: {:.300}; trying {}", refusal.reason, next.name)).await;
        }
        Err(Refusal::new(kind, failures.join("\n")))
    }

    /// The first order has the task's own id, so that one id finds both the task and its receipt.
    fn next_id(&self) -> TaskId {
        let mut bill = self.bill.lock();
        bill.orders += 1;
        if bill.orders == 1 { self.task } else { TaskId(rand::random()) }
    }
}

impl Bill {
    pub(crate) fn add(&mut self, provider: NodeId, work: Work, text: String) -> Reply {
        (self.provider, self.model) = (Some(provider), Some(work.model));
        self.cost = self.cost + work.amount;
        Reply { text, usage: work.usage, finish: work.finish }
    }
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

/// Follows an order that was placed before this host restarted.
pub(crate) async fn resume(
    federation: &Federation,
    (provider, order): (NodeId, TaskId),
    bill: &Mutex<Bill>,
    caller: &Caller,
) -> Result<Reply, Refusal> {
    let (name, order) = (federation.name_of(provider), federation.resume(provider, order).await);
    // Nobody is waiting at a terminal, so it can wait for as long as the provider is away.
    match follow(order, federation, Duration::MAX, &Wishes::default(), caller).await {
        (text, Ending::Paid(work)) => Ok(bill.lock().add(provider, work, text)),
        (text, Ending::Cancelled) => Ok(Reply { text, ..Reply::cancelled() }),
        (_, Ending::Unpaid(refusal) | Ending::Withheld(refusal)) => {
            Err(Refusal { reason: format!("{name}: {refusal}"), ..refusal })
        }
        (_, Ending::Silent) => Err(went_silent(federation, provider)),
    }
}

async fn follow(
    mut order: Delegation,
    federation: &Federation,
    mut patience: Duration,
    wishes: &Wishes,
    caller: &Caller,
) -> (String, Ending) {
    let name = federation.name_of(order.provider());
    let (mut result, mut cancelled) = (String::new(), None);
    let ending = loop {
        let deadline = OptionFuture::from(cancelled.map(tokio::time::sleep_until));
        let news = tokio::select! {
            news = order.next() => news,
            () = caller.cancel.cancelled(), if cancelled.is_none() => {
                order.cancel().await;
                cancelled = Some(tokio::time::Instant::now() + CANCEL_PATIENCE);
                continue;
            }
            Some(()) = deadline => break Ending::Cancelled,
        };
        if let News::Silent(SILENCE_TO_MOVE_ON) = news {
            // A provider that has restarted may not know where to find this host.
            federation.reach(order.provider()).await;
        }
        match news {
            News::Accepted if wishes.hand_over() => patience = Duration::MAX,
            News::Text(text) => {
                result.push_str(&text);
                caller.tell(Event::Text { text }).await;
            }
            News::Notice(text) => caller.notice(format!("{name}: {text:.300}")).await,
            News::Silent(silence) if silence >= patience => {
                order.cancel().await;
                break Ending::Silent;
            }
            News::Silent(SILENCE_TO_MOVE_ON) => caller.notice(format!("waiting for {name}")).await,
            News::Accepted | News::Silent(_) => {}
            News::Withheld(refusal) => break Ending::Withheld(refusal),
            News::Closed(Ok(work)) => break Ending::Paid(work),
            News::Closed(Err(_)) if cancelled.is_some() => break Ending::Cancelled,
            News::Closed(Err(refusal)) => break Ending::Unpaid(refusal),
        }
    };
    (result, ending)
}

#[async_trait]
impl Model for Remote<'_> {
    fn capacity(&self) -> Capacity {
        let best = self.candidates.first().map(|candidate| &candidate.offer);
        Capacity {
            max_tokens: best.map_or(0, |offer| offer.max_tokens),
            context_window: best.map_or(0, |offer| offer.context_window),
        }
    }

    async fn complete(&self, request: ChatRequest, caller: &Caller) -> Result<Reply, Refusal> {
        let bytes = serde_json::to_vec(&request).map_err(Refusal::failed)?;
        self.order(bytes, request.max_tokens, caller).await
    }
}
