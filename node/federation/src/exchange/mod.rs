//! Order, receipt and payment, as a state machine with no I/O.
//!
//! [`Exchange::handle`] takes the time, one [`Input`] and a [`Storage`], and returns [`Effect`]s.
//! Its driver must commit the storage before it acts on them, but for those that are
//! [early](Effect::is_early). If the commit fails, the driver drops the exchange and
//! [`load`](Exchange::load)s another, exactly as after a crash.
//!
//! A result's text needs no storage. [`Exchange::stream`] takes it at once, ahead of any inputs that
//! wait for the disk.

mod accounts;
mod client;
mod commands;
mod gossip;
mod intake;
mod provider;
mod queue;
mod serving;
#[cfg(test)]
mod simulator;
mod statement;
mod step;
mod vocabulary;

use std::{sync::Arc, time::Duration};

use accounts::Accounts;
use client::Client;
use gossip::Gossiper;
use hansa_ledger::{AccountError, Side, Storage};
use hansa_protocol::{
    Body, Charter, HostKey, NodeId, Refusal, Timestamp, Verified,
    wire::{Books, Message},
};
use hansa_store::StoreError;
use provider::Provider;
pub use statement::{AccountLine, Statement};
use step::{Handled, Step, violation};
pub use vocabulary::{Command, Failure, Job, OrderEvent, Outcome, Placement, Served, Terms};
pub(crate) use vocabulary::{Effect, Input};

/// How often the driver sends [`Input::Tick`] while [`Exchange::needs_ticks`].
pub(crate) const TICK: Duration = Duration::from_millis(500);

fn frozen() -> Refusal {
    Refusal::declined("the account with it is frozen; `hansa credits` says what to do")
}

pub(crate) struct Exchange {
    accounts: Accounts,
    terms: Arc<Terms>,
    parts: Parts,
}

struct Parts {
    /// See [`Message::Run`].
    run: u64,
    client: Client,
    provider: Provider,
    gossip: Gossiper,
}

/// A rule that is broken while no peer is involved means that the store is damaged.
fn own_fault(error: AccountError) -> StoreError {
    match error {
        AccountError::Store(error) => error,
        AccountError::Violation(reason) => StoreError::Damaged(reason),
    }
}

impl Exchange {
    /// Rebuilds the exchange from the store. Tasks that were running are marked interrupted.
    /// `run` must differ each time.
    pub(crate) fn load(
        key: HostKey,
        charter: &Verified<Charter>,
        terms: Arc<Terms>,
        run: u64,
        now: Timestamp,
        store: &mut dyn Storage,
    ) -> Result<Self, StoreError> {
        let mut accounts = Accounts::load(key, charter, store)?;
        let gossip = Gossiper::load(&mut accounts, store).map_err(own_fault)?;
        let mut client = Client::default();
        let mut provider = Provider::default();
        for deal in store.live_deals()? {
            match deal.key.side {
                Side::Client => client.restore(deal),
                Side::Provider => provider.restore(deal, now, &terms, store)?,
            }
        }
        Ok(Self { accounts, terms, parts: Parts { run, client, provider, gossip } })
    }

    /// Whether anything waits on time. An idle host is left asleep.
    pub(crate) fn needs_ticks(&self) -> bool {
        let Parts { client, provider, gossip, .. } = &self.parts;
        let has_news = !self.accounts.touched.is_empty() || gossip.needs_ticks();
        has_news || client.is_waiting() || provider.load() > 0
    }

    /// How many tasks are running or queued for peers.
    pub(crate) fn open_tasks(&self) -> usize {
        self.parts.provider.load()
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.parts.provider.is_busy()
    }

    /// Handles an input that needs no storage, or gives it back. All its effects may be performed
    /// at once.
    pub(crate) fn stream(&mut self, input: Input, effects: &mut Vec<Effect>) -> Option<Input> {
        let Parts { client, provider, .. } = &mut self.parts;
        match input {
            Input::Output(peer, task, text) => provider.output(peer, task, &text, effects),
            Input::Notice(peer, task, text) => provider.notice(peer, task, text, effects),
            Input::Allowance(allowance) => self.accounts.allowance = allowance,
            // A peer whose account never opens must still count as silent.
            Input::Progress(peer) if !self.accounts.is_open(peer) => {}
            Input::Progress(peer) => client.heard(peer),
            Input::Message(peer, Message::Provider(task, message))
                if self.accounts.is_open(peer) =>
            {
                client.heard(peer);
                let message = client.stream(peer, task, message, effects)?;
                return Some(Input::Message(peer, Message::Provider(task, message)));
            }
            other => return Some(other),
        }
        None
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
        let mut effects = Vec::new();
        let Some(input) = self.stream(input, &mut effects) else { return Ok(effects) };
        let sender = if let Input::Message(peer, _) = input { Some(peer) } else { None };
        let Self { accounts, terms, parts } = self;
        let mut step = Step { now, terms, accounts, store, effects: &mut effects };
        match (parts.dispatch(input, &mut step), sender) {
            (Err(AccountError::Violation(reason)), Some(peer)) => step.close(peer, reason),
            (handled, _) => handled.map_err(own_fault)?,
        }
        for effect in &effects {
            if let Effect::Close(peer, _) = effect {
                parts.provider.link_down(*peer);
            }
        }
        Ok(effects)
    }
}

impl Parts {
    fn dispatch(&mut self, input: Input, step: &mut Step) -> Handled {
        let Self { run, client, provider, gossip } = self;
        match input {
            Input::LinkUp(peer) => {
                provider.link_down(peer);
                step.accounts.link_down(peer);
                gossip.link_up(peer, step)?;
                let heads = step.accounts.touch(peer, step.store)?.0.link_up();
                let greeting = [Message::Run(*run), Message::Books(heads)];
                step.effects.extend(greeting.map(|message| Effect::Send(peer, message)));
            }
            Input::LinkDown(peer) => {
                provider.link_down(peer);
                step.accounts.link_down(peer);
            }
            Input::Removed(peer) => {
                provider.link_down(peer);
                step.accounts.link_down(peer);
                let removed = Refusal::failed("one of the two is no longer a member");
                client.end_all(peer, &removed, step)?;
                provider.end_all(peer, &removed, step)?;
            }
            Input::Message(peer, message) => self.receive(peer, message, step)?,
            Input::Place(placement) => {
                gossip.show_earnings(placement.provider, step);
                client.place(*placement, step)?;
            }
            Input::Watch(peer, task) => client.watch(peer, task, step)?,
            Input::Read(peer, task, bytes) => client.read(peer, task, bytes, step),
            Input::Cancel(peer, task) => client.cancel(peer, task, step)?,
            Input::Command(id, peer, command) => {
                let result = self.run_command(id, peer, command, step)?;
                step.effects.push(Effect::CommandDone(id, result));
            }
            Input::Missed(peer, task) => client.send_again(peer, task, step),
            // `stream` has taken these.
            Input::Output(..) | Input::Notice(..) | Input::Progress(_) | Input::Allowance(_) => {}
            Input::Done(peer, task, outcome) => provider.done(peer, task, outcome, step)?,
            Input::Terms(_) => provider.follow_terms(step)?,
            Input::Tick => {
                client.tick(step);
                provider.tick(step);
                gossip.tick(step)?;
            }
            Input::Sweep => client.sweep(step).and_then(|()| provider.sweep(step))?,
        }
        Ok(())
    }

    fn receive(&mut self, peer: NodeId, message: Message, step: &mut Step) -> Handled {
        // What follows a close in the same batch is no longer on any link.
        if !step.accounts.get(peer).is_some_and(|account| account.is_linked()) {
            return Ok(());
        }
        if step.accounts.is_open(peer) {
            self.client.heard(peer);
        }
        match message {
            Message::Run(run) => {
                self.client.met(peer, run);
                Ok(())
            }
            Message::Books(books) => self.receive_books(peer, books, step),
            Message::Gossip(gossip) => self.gossip.receive(peer, gossip, step),
            _ if !step.accounts.is_open(peer) => {
                Err(violation("a task came before the books were compared"))
            }
            Message::Client(task, message) => {
                let balance = self.gossip.balance_of(peer, step.accounts);
                self.provider.receive(peer, task, message, balance, step)
            }
            Message::Provider(task, message) => self.client.receive(peer, task, message, step),
            _ => Ok(()),
        }
    }

    fn receive_books(&mut self, peer: NodeId, books: Books, step: &mut Step) -> Handled {
        let (account, _) = step.accounts.touch(peer, step.store)?;
        let was_open = account.is_open();
        let mut replies = Vec::new();
        let entries = account.receive(books, step.store, &mut replies)?;
        let replies = replies.into_iter().map(|reply| Effect::Send(peer, Message::Books(reply)));
        step.effects.extend(replies);
        if step.accounts.is_frozen(peer) {
            // A failure, since a task that has started must not be sent to another host.
            self.client.end_all(peer, &Refusal::failed(frozen()), step)?;
            // Any peer can say that it is frozen, so what it owes stands until the owner resolves.
            return self.provider.cancel_all(peer, step);
        }
        if !was_open && step.accounts.is_open(peer) {
            // The comparison may have brought entries for any task, so look at them all.
            self.provider.account_opened(peer, step)?;
            return self.client.account_opened(peer, step);
        }
        for entry in entries.iter().filter(|_| was_open) {
            match entry.body() {
                Body::Receipt(_) => self.client.billed(peer, entry.task(), step)?,
                Body::Waiver { task, .. } => self.client.follow_logs(peer, *task, step)?,
                Body::Payment { task, .. } | Body::Dispute { task, .. } => {
                    self.provider.follow_logs(peer, *task, step)?;
                }
                Body::Gift { .. } | Body::Checkpoint { .. } => {}
            }
        }
        Ok(())
    }
}
