//! The making of an order by a client, and its checking by a provider.

use hansa_ledger::{Deal, LimitUsage};
use hansa_protocol::{
    Credits, Hash, NodeId, Offer, Order, Refusal, Signed, TaskId, Verified, billing,
    wire::{MAX_OPEN_TASKS, MAX_REQUEST_BYTES},
};

use super::{Placement, Step, Terms};

/// Sizes the cap, checks the client's own limits, and signs.
pub(super) fn make(
    placement: &Placement,
    limit_usage: LimitUsage,
    step: &Step,
) -> Result<Verified<Order>, Refusal> {
    let Placement { task, provider, offer, request, max_tokens, max_cost, can_wait, .. } =
        placement;
    check_size(request)?;
    let request_bytes = request.len() as u64;
    let mut max_tokens = offer.max_tokens.min(*max_tokens);
    let mut cap = billing::cap(&offer.target, offer.price, request_bytes, max_tokens);
    if let Some(max_cost) = max_cost.filter(|max_cost| *max_cost < cap) {
        cap = max_cost;
        max_tokens = max_tokens.min(billing::affordable_tokens(offer.price, cap, request_bytes));
        if max_tokens == 0 {
            let reason = format!("the task's limit of {cap} does not cover the input alone");
            return Err(Refusal::over_limit(reason));
        }
    }
    step.terms.limits.allow_spending(cap, step.accounts.balance(), limit_usage)?;
    let order = Order {
        federation: step.accounts.federation,
        client: step.accounts.me,
        provider: *provider,
        task: *task,
        target: offer.target.clone(),
        request_hash: Hash::of(&**request),
        request_bytes,
        max_tokens,
        price: offer.price,
        cap,
        placed_at: step.now,
        expires_at: step.now.plus(if *can_wait { Deal::LAPSES_AFTER } else { Order::MAX_SKEW }),
    };
    Ok(Verified::sign(order, &step.accounts.key))
}

/// The hosts and the task that an order must name.
pub(super) struct Expected {
    pub(super) client: NodeId,
    pub(super) provider: NodeId,
    pub(super) task: TaskId,
}

/// Checks that an order is signed by the expected client, for that task and that provider.
pub(super) fn authenticate(
    order: Signed<Order>,
    expected: Expected,
    step: &Step,
) -> Result<Verified<Order>, Refusal> {
    let order = order.verify().map_err(|error| Refusal::declined(format!("the order: {error}")))?;
    let expected = (step.accounts.federation, expected.client, expected.provider, expected.task);
    if (order.federation, order.client, order.provider, order.task) != expected {
        return Err(Refusal::declined("the order is for other hosts or another task"));
    }
    Ok(order)
}

/// Decides whether to serve an authentic order, and returns how many tokens it pays for.
pub(super) fn accept(
    order: &Order,
    request: &[u8],
    limit_usage: LimitUsage,
    step: &Step,
) -> Result<u32, Refusal> {
    check_size(request)?;
    if order.request_hash != Hash::of(request) || order.request_bytes != request.len() as u64 {
        return Err(Refusal::declined("the request is not the one that was signed for"));
    }
    let skew = order.placed_at.since(step.now).max(step.now.since(order.placed_at));
    if step.now > order.expires_at || skew > Order::MAX_SKEW {
        return Err(Refusal::declined(format!(
            "the order has expired or the two clocks differ, by {} s; {} s is the limit",
            skew.as_secs(),
            Order::MAX_SKEW.as_secs()
        )));
    }
    let offer = offer_for(order, step.terms)?;
    if !order.price.covers(offer.price) {
        return Err(Refusal::declined(format!("the price is now {}", offer.price)));
    }
    let affordable = billing::affordable_tokens(order.price, order.cap, order.request_bytes);
    let max_tokens = order.max_tokens.min(offer.max_tokens).min(affordable);
    if max_tokens == 0 {
        return Err(Refusal::over_limit(format!("a cap of {} leaves no answer", order.cap)));
    }
    step.terms.limits.allow_earning(order.cap, step.terms.limits_of(&order.target), limit_usage)?;
    Ok(max_tokens)
}

fn offer_for<'a>(order: &Order, terms: &'a Terms) -> Result<&'a Offer, Refusal> {
    let paused = terms.availability.pause.iter().flat_map(|pause| &pause.offers);
    let offer = terms.offers.iter().chain(paused).find(|offer| is_ordered(offer, order));
    check_available(order, terms)?;
    offer.ok_or_else(|| Refusal::declined("that is not shared with you"))
}

fn is_ordered(offer: &Offer, order: &Order) -> bool {
    offer.target == order.target && offer.is_open_to(order.client)
}

/// Fails if what an order is for is away, unless that is for a pause and the order can wait.
pub(super) fn check_available(order: &Order, terms: &Terms) -> Result<(), Refusal> {
    let pause = terms.availability.pause.iter().filter(|_| !order.can_wait());
    let mut absences = pause.chain(&terms.availability.withdrawn);
    let absence = absences.find(|it| it.offers.iter().any(|offer| is_ordered(offer, order)));
    absence.map_or(Ok(()), |absence| Err(Refusal::declined(absence)))
}

/// Whether a client's balance covers a cap, beyond what it `owes` here or may come to.
pub(super) fn check_funds(cap: Credits, balance: i64, owes: Credits) -> Result<(), Refusal> {
    let funds = Credits(balance.try_into().unwrap_or(0));
    if cap <= funds.less(owes) {
        return Ok(());
    }
    let balance = if balance < 0 { "overdrawn".into() } else { funds.to_string() };
    Err(Refusal::over_limit(format!(
        "it may cost {cap}, and your balance is {balance}, of which {owes} is unpaid, disputed or \
         held here; earn credits by sharing, or give the task a lower limit"
    )))
}

fn check_size(request: &[u8]) -> Result<(), Refusal> {
    if request.len() <= MAX_REQUEST_BYTES {
        return Ok(());
    }
    let size = request.len();
    let limit = MAX_REQUEST_BYTES;
    Err(Refusal::unfit(format!("the request is {size} bytes; the limit is {limit}")))
}

pub(super) fn too_many_open() -> Refusal {
    Refusal::declined(format!(
        "{MAX_OPEN_TASKS} tasks between these two hosts are unsettled, which is the limit; \
         try again when some have finished"
    ))
}
