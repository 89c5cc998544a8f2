//! Spreads the heads of this host's accounts, and learns everyone else's.
//!
//! A host sends its own news to all its links on each tick. It does not pass on what it hears,
//! which in a full mesh would cost a message for every pair. Instead, a while after any change it
//! compares checksums with each link, and that carries news between hosts that have none.

use hansa_ledger::{Account, AccountError, Heads, Storage};
use hansa_protocol::{
    NodeId,
    wire::{Gossip, Message},
};
use hansa_store::StoreError;

use super::{Effect, Step, accounts::Accounts};

const TICKS_TO_COMPARISON: u32 = 6;

pub(super) struct Gossiper {
    pub(super) heads: Heads,
    /// The ticks left until checksums are compared, if anything has changed.
    countdown: Option<u32>,
}

fn send(peer: NodeId, gossip: Gossip, step: &mut Step) {
    step.effects.push(Effect::Send(peer, Message::Gossip(gossip)));
}

fn send_to_all(gossip: &Gossip, step: &mut Step) {
    let linked = step.accounts.iter().filter(|(_, account)| account.is_linked());
    step.effects
        .extend(linked.map(|(peer, _)| Effect::Send(peer, Message::Gossip(gossip.clone()))));
}

impl Gossiper {
    pub(super) fn load(
        accounts: &mut Accounts,
        store: &mut dyn Storage,
    ) -> Result<Self, AccountError> {
        let heads = Heads::load(accounts.federation, store)?;
        let me = accounts.me;
        for signed in heads.about(me) {
            let header = signed.clone().verify().map_err(StoreError::damaged)?;
            let peer = if header.author == me { header.counterparty } else { header.author };
            accounts.touch(peer, store)?.0.witness(header, store)?;
        }
        Ok(Self { heads, countdown: None })
    }

    pub(super) fn needs_ticks(&self) -> bool {
        self.countdown.is_some()
    }

    /// A peer's balance, with the account between the two as it stands now.
    pub(super) fn balance_of(&self, peer: NodeId, accounts: &Accounts) -> i64 {
        let account = accounts.get(peer);
        let unpublished = |total: fn(&Account) -> _, from, to| {
            let total: hansa_protocol::Credits = account.map(total).unwrap_or_default();
            i128::from(total.less(self.heads.total(from, to)).0)
        };
        let net = self.heads.net(peer) + unpublished(Account::paid, accounts.me, peer)
            - unpublished(Account::received, peer, accounts.me);
        hansa_ledger::balance(accounts.allowance, net)
    }

    /// Goes before the comparison of heads, so that balances are known before any order.
    pub(super) fn link_up(&mut self, peer: NodeId, step: &mut Step) -> Result<(), StoreError> {
        self.publish(step)?;
        send(peer, self.heads.ask(false), step);
        Ok(())
    }

    /// Shows a provider what this host has earned since the last tick, so that it can be spent.
    pub(super) fn show_earnings(&self, provider: NodeId, step: &mut Step) {
        let me = step.accounts.me;
        let accounts = &step.accounts;
        let others = accounts.touched.iter().filter(|peer| **peer != provider);
        let heads = others.filter_map(|peer| accounts.get(*peer)).flat_map(Account::shared_heads);
        let earnings = heads.filter(|head| {
            head.counterparty == me && head.total_paid > self.heads.total(head.author, me)
        });
        let earnings: Vec<_> = earnings.map(|head| head.signed().clone()).collect();
        if !earnings.is_empty() {
            step.send(provider, Message::Gossip(Gossip::Heads(earnings)));
        }
    }

    pub(super) fn tick(&mut self, step: &mut Step) -> Result<(), StoreError> {
        self.publish(step)?;
        if self.countdown == Some(0) {
            send_to_all(&self.heads.ask(true), step);
        }
        self.countdown = self.countdown.and_then(|ticks| ticks.checked_sub(1));
        Ok(())
    }

    fn publish(&mut self, step: &mut Step) -> Result<(), StoreError> {
        let mut news = Vec::new();
        for peer in step.accounts.save(step.store)? {
            for head in step.accounts.get(peer).into_iter().flat_map(Account::shared_heads) {
                if self.heads.keep(head, step.store)? {
                    news.push(head.signed().clone());
                }
            }
        }
        if !news.is_empty() {
            self.countdown.get_or_insert(TICKS_TO_COMPARISON);
            send_to_all(&Gossip::Heads(news), step);
        }
        Ok(())
    }

    pub(super) fn receive(
        &mut self,
        sender: NodeId,
        gossip: Gossip,
        step: &mut Step,
    ) -> Result<(), AccountError> {
        let heads = match gossip {
            Gossip::Heads(heads) => heads,
            Gossip::Checksums { buckets, ask_back } => {
                let answers = self.heads.answer(&buckets, ask_back);
                answers.into_iter().for_each(|answer| send(sender, answer, step));
                return Ok(());
            }
        };
        for signed in heads {
            let Some(header) = self.heads.offer(signed, step.store)? else { continue };
            self.countdown.get_or_insert(TICKS_TO_COMPARISON);
            let peer = match (header.author, header.counterparty) {
                (me, peer) | (peer, me) if me == step.accounts.me => peer,
                _ => continue,
            };
            match step.accounts.touch(peer, step.store)?.0.witness(header, step.store) {
                // The fault is in that account, whoever brought the news.
                Err(AccountError::Violation(reason)) => step.close(peer, reason),
                witnessed => witnessed?,
            }
        }
        Ok(())
    }
}
