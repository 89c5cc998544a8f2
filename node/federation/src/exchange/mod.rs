//! Order, receipt and payment, as a state machine with no I/O.
//!
//! [`Exchange::handle`] takes the time, one [`Input`] and a [`Storage`], and returns [`Effect`]s.
//! Its driver must commit the storage before it acts on them. If the commit fails, the driver
//! drops the exchange and [`load`](Exchange::load)s another, exactly as after a crash.

mod accounts;
mod client;
mod intake;
mod provider;
mod queue;
mod statement;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::{sync::Arc, time::Duration};

use accounts::Accounts;
use client::Client;
use hansa_ledger::{AccountError, Side, Storage};
use hansa_protocol::{
    Body, Charter, HostKey, NodeId, Timestamp, Verified,
    wire::{Books, Message},
};
use hansa_store::StoreError;
use provider::Provider;
pub use statement::{AccountLine, Statement};
pub(crate) use vocabulary::{Effect, Input, Update};
pub use vocabulary::{Job, Outcome, Placement, Served, Terms};

/// How often the driver sends [`Input::Tick`] while [`Exchange::needs_ticks`].
pub(crate) const TICK: Duration = Duration::from_millis(500);

/// A step fails because a peer broke the protocol, which closes its link, or the store failed.
type Handled = Result<(), AccountError>;

fn violation(what: &str) -> AccountError {
    AccountError::Violation(what.to_owned())
}

pub(crate) struct Exchange {
    accounts: Accounts,
    terms: Arc<Terms>,
    client: Client,
    provider: Provider,
}

/// What the client's and the provider's rules share during one input.
struct Step<'a> {
    now: Timestamp,
    terms: &'a Terms,
    accounts: &'a mut Accounts,
    store: &'a mut dyn Storage,
    effects: &'a mut Vec<Effect>,
}

impl Step<'_> {
    /// Sends a message about a task. On a closed account it is dropped: whatever matters is said
    /// again when the account opens.
    fn send(&mut self, peer: NodeId, message: Message) {
        if self.accounts.is_open(peer) {
            self.effects.push(Effect::Send(peer, message));
        }
    }

    /// Appends an entry and sends it. Callers act only on open accounts.
    fn append(&mut self, peer: NodeId, body: Body) -> Handled {
        let entry = self.accounts.append(peer, body, self.now, self.store)?;
        let entry = entry.ok_or_else(|| violation("the account is not open"))?;
        self.effects.push(Effect::Send(peer, Message::Books(entry)));
        Ok(())
    }
}

impl Exchange {
    /// Rebuilds the exchange from the store. Tasks that were running are marked interrupted.
    pub(crate) fn load(
        key: HostKey,
        charter: &Verified<Charter>,
        terms: Arc<Terms>,
        store: &mut dyn Storage,
    ) -> Result<Self, StoreError> {
        let accounts = Accounts::load(key, charter, store)?;
        let (mut client, mut provider) = (Client::default(), Provider::default());
        for deal in store.live_deals()? {
            match deal.key.side {
                Side::Client => client.restore(deal),
                Side::Provider => provider.restore(deal, store)?,
            }
        }
        Ok(Self { accounts, terms, client, provider })
    }

    /// Whether anything waits on time. An idle host is left asleep.
    pub(crate) fn needs_ticks(&self) -> bool {
        self.client.is_waiting() || self.provider.load() > 0 || self.accounts.is_unsaved()
    }

    /// How many tasks are running or queued for peers.
    pub(crate) fn tasks_in_hand(&self) -> usize {
        self.provider.load()
    }

    pub(crate) fn handle(
        &mut self,
        now: Timestamp,
        input: Input,
        store: &mut dyn Storage,
    ) -> Result<Vec<Effect>, StoreError> {
        if let Input::Terms(terms) = &input {
            self.terms = terms.clone();
        }
        let sender = if let Input::Message(peer, _) = input { Some(peer) } else { None };
        let mut effects = Vec::new();
        let Self { accounts, terms, client, provider } = self;
        let mut step = Step { now, terms, accounts, store, effects: &mut effects };
        match (dispatch(client, provider, input, &mut step), sender) {
            (Ok(()), _) => {}
            (Err(AccountError::Store(error)), _) => return Err(error),
            (Err(AccountError::Violation(reason)), None) => {
                return Err(StoreError::Damaged(reason));
            }
            (Err(AccountError::Violation(reason)), Some(peer)) => {
                step.accounts.link_down(peer, step.store)?;
                provider.link_down(peer);
                effects.push(Effect::Close(peer, reason));
            }
        }
        Ok(effects)
    }
}

fn dispatch(
    client: &mut Client,
    provider: &mut Provider,
    input: Input,
    step: &mut Step,
) -> Handled {
    match input {
        Input::LinkUp(peer) => {
            provider.link_down(peer);
            let heads = step.accounts.link_up(peer, step.store)?;
            step.effects.push(Effect::Send(peer, Message::Books(heads)));
        }
        Input::LinkDown(peer) => {
            provider.link_down(peer);
            step.accounts.link_down(peer, step.store)?;
        }
        Input::Removed(peer) => {
            step.accounts.link_down(peer, step.store)?;
            client.removed(peer, step)?;
            provider.removed(peer, step)?;
        }
        Input::Message(peer, message) => receive(client, provider, peer, message, step)?,
        Input::Place(placement) => client.place(*placement, step)?,
        Input::Watch(peer, task) => client.watch(peer, task, step)?,
        Input::Cancel(peer, task) => client.cancel(peer, task, step)?,
        Input::Output(peer, task, text) => provider.output(peer, task, &text, step)?,
        Input::Notice(peer, task, text) => provider.notice(peer, task, text, step),
        Input::Done(peer, task, outcome) => provider.done(peer, task, outcome, step)?,
        Input::Terms(_) => provider.start_queued(step),
        Input::Tick => {
            client.tick(step);
            provider.tick(step);
            step.accounts.save(step.store)?;
        }
    }
    Ok(())
}

fn receive(
    client: &mut Client,
    provider: &mut Provider,
    peer: NodeId,
    message: Message,
    step: &mut Step,
) -> Handled {
    client.heard(peer);
    match message {
        Message::Books(books) => receive_books(client, provider, peer, books, step),
        _ if !step.accounts.is_open(peer) => {
            Err(violation("a task came before the books were compared"))
        }
        Message::Client(task, message) => provider.receive(peer, task, message, step),
        Message::Provider(task, message) => client.receive(peer, task, message, step),
        _ => Ok(()),
    }
}

fn receive_books(
    client: &mut Client,
    provider: &mut Provider,
    peer: NodeId,
    books: Books,
    step: &mut Step,
) -> Handled {
    let was_open = step.accounts.is_open(peer);
    let mut replies = Vec::new();
    let entries = step.accounts.receive(peer, books, step.store, &mut replies)?;
    step.effects.extend(replies.into_iter().map(|reply| Effect::Send(peer, Message::Books(reply))));
    if step.accounts.is_frozen(peer) {
        provider.link_down(peer);
        return client.frozen(peer, step);
    }
    if !was_open && step.accounts.is_open(peer) {
        // The comparison may have brought entries for any task, so look at them all.
        provider.account_opened(peer, step)?;
        return client.account_opened(peer, step);
    }
    for entry in entries.iter().filter(|_| was_open) {
        match entry.body() {
            Body::Receipt(_) => client.billed(peer, entry.task(), step)?,
            answer => provider.answered(peer, entry.task(), answer, step)?,
        }
    }
    Ok(())
}
