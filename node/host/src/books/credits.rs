//! The statement, and what an owner can do to an account.

use std::{collections::BTreeMap, time::Duration};

use data_encoding::BASE64;
use hansa_api::{
    AccountReport, Balance, Error, ForkReport, HeaderReport, LimitReport, MemberBalance, Result,
};
use hansa_federation::{AccountLine, Command, Peer, Statement, now};
use hansa_ledger::{BillState, Day, DayKey, Limits, OpenBill, Storage, Tables};
use hansa_protocol::{
    AccountState, Body, Credits, Header, MonthlyRaise, NodeId, Roster, Signed, TaskId, Timestamp,
    codec,
};
use hansa_store::StoreError;

use super::Books;

/// How long a command waits for its peer to come online and compare the books.
const PATIENCE: Duration = Duration::from_secs(3);

impl Books {
    /// This host's balance, limits and accounts; with `all`, every member's balance too.
    pub async fn credits(&self, all: bool) -> Result<Balance> {
        let federation = self.peers.federation()?;
        let statement = federation.statement().await?;
        let roster = federation.roster();
        let me = self.runtime.node_id();
        let limits = self.runtime.config().values.federation.limits();
        let (_, MonthlyRaise(monthly_raise_micro)) = federation.raises();
        let now = now();
        let read = federation.read_books(move |books| {
            let lines = statement.accounts.iter().map(|line| account(line, me, &roster, books));
            let mut accounts = lines.collect::<Result<Vec<_>, _>>()?;
            accounts.sort_by(|a, b| a.peer.cmp(&b.peer));
            let unbilled = books.unbilled(now.day())?;
            Ok(Balance {
                balance_micro: statement.balance,
                allowance_micro: statement.allowance,
                monthly_raise_micro,
                held_micro: statement.held,
                accounts,
                limits: use_of(limits, &statement, &unbilled, now, books)?,
                unbilled_micro: unbilled
                    .iter()
                    .map(|(peer, sum)| (roster.label(*peer), *sum))
                    .collect(),
                resets_at: now.next_day(),
                members: members(&statement, &roster, all),
                _non_exhaustive: (),
            })
        });
        Ok(read.await?)
    }

    /// Pays a member for nothing in return, within the `spend` limits.
    pub async fn give(&self, peer: &str, amount: Credits) -> Result<Credits> {
        if amount == Credits::ZERO || amount > Credits::MAX {
            return Err(Error::invalid(format!(
                "a gift is more than 0, and at most {}",
                Credits::MAX
            )));
        }
        self.command(self.peers.find(peer)?, Command::Give(amount)).await
    }

    /// Gives up all that a member has left unpaid or disputed here, and returns how much it was.
    pub async fn waive(&self, peer: &str) -> Result<Credits> {
        let peer = self.peers.find(peer)?;
        let federation = self.peers.federation()?;
        if is_closed(&federation.roster(), self.runtime.node_id(), peer) {
            return Ok(federation.command(peer, Command::WriteOff).await?);
        }
        self.command(peer, Command::Waive).await
    }

    /// Pays the receipt that this host disputed for a task, and returns its amount.
    pub async fn pay(&self, task: TaskId) -> Result<Credits> {
        let me = self.runtime.node_id();
        // By the ledger and not by the deals, which a host that rejoined no longer has.
        let find = self.peers.federation()?.read_books(move |books| {
            for entry in books.entries_of(task)? {
                let provider = entry.header.peek().map_err(StoreError::damaged)?.author;
                let order = codec::decode(&entry.body).and_then(|body: Body| body.task());
                let order = order.map_err(StoreError::damaged)?;
                if books.bill(provider, me, order)?.is_some_and(|b| b.state == BillState::Disputed)
                {
                    return Ok(Some((provider, order)));
                }
            }
            Ok(None)
        });
        let none = || Error::not_found(format!("this host has no dispute over task {task}"));
        let (provider, order) = find.await?.ok_or_else(none)?;
        self.command(provider, Command::Pay(order)).await
    }

    /// Signs this host's checkpoint in a frozen account, and returns the total paid that it
    /// states. The account opens once the peer has done the same.
    pub async fn resolve(&self, peer: &str) -> Result<Credits> {
        let peer = self.peers.find(peer)?;
        let total = self.command(peer, Command::Resolve).await?;
        self.peers.federation()?.compare_with(peer, PATIENCE).await;
        Ok(total)
    }

    async fn command(&self, peer: NodeId, command: Command) -> Result<Credits> {
        let federation = self.peers.federation()?;
        let is_member = |other: &Peer| other.id == peer && other.role.is_member();
        if peer == self.runtime.node_id() {
            return Err(Error::invalid("a host has no account with itself"));
        } else if !federation.peers().iter().any(is_member) {
            return Err(Error::refused(format!(
                "{} is no longer a member",
                federation.name_of(peer)
            )));
        }
        federation.compare_with(peer, PATIENCE).await;
        Ok(federation.command(peer, command).await?)
    }
}

fn is_closed(roster: &Roster, me: NodeId, peer: NodeId) -> bool {
    !roster.is_member(me) || !roster.is_member(peer)
}

fn account(
    line: &AccountLine,
    me: NodeId,
    roster: &Roster,
    books: &Tables<'_>,
) -> Result<AccountReport, StoreError> {
    let due = books.open_bills(me, line.peer)?;
    let owed = books.open_bills(line.peer, me)?;
    let sum = |bills: &[OpenBill]| bills.iter().map(|bill| bill.amount).sum();
    let disputed = due.iter().chain(&owed).filter(|bill| bill.disputed);
    let mut forks = Vec::new();
    for (fork, resolved) in books.forks_with(line.peer)? {
        let author = roster.label(fork.shown.peek().map_err(StoreError::damaged)?.author);
        let held = fork.held.as_ref().map(header).transpose()?;
        let shown = header(&fork.shown)?;
        forks.push(ForkReport { author, resolved, held, shown, _non_exhaustive: () });
    }
    Ok(AccountReport {
        peer: roster.label(line.peer),
        node_id: line.peer,
        paid_micro: line.paid,
        received_micro: line.received,
        state: match line.state {
            AccountState::Frozen => AccountState::Frozen,
            _ if is_closed(roster, me, line.peer) => AccountState::Closed,
            state => state,
        },
        due_micro: sum(&due),
        owed_micro: sum(&owed),
        disputed_micro: disputed.map(|bill| bill.amount).sum(),
        awaits_peer: line.awaits_peer,
        forks,
        _non_exhaustive: (),
    })
}

fn header(signed: &Signed<Header>) -> Result<HeaderReport, StoreError> {
    let Header { seq, at, total_paid, .. } = signed.peek().map_err(StoreError::damaged)?;
    let hash = signed.hash();
    let signed = BASE64.encode(&codec::encode(signed));
    Ok(HeaderReport { seq, at, total_paid_micro: total_paid, hash, signed, _non_exhaustive: () })
}

pub(super) fn use_of(
    limits: Limits,
    statement: &Statement,
    unbilled: &BTreeMap<NodeId, Credits>,
    now: Timestamp,
    books: &Tables<'_>,
) -> Result<Vec<LimitReport>, StoreError> {
    let holds = &statement.held_for_earning;
    let mut today = Day::default();
    let mut dearest = (Credits::ZERO, Credits::ZERO);
    let traded = statement.accounts.iter().map(|line| &line.peer);
    for peer in traded.chain(holds.keys()).chain(unbilled.keys()) {
        today = books.day(DayKey { day: now.day(), peer: *peer, share: None })?;
        let its = (today.used_by_peer(), holds.get(peer).copied().unwrap_or_default());
        dearest = std::cmp::max_by_key(dearest, its, |(used, held)| *used + *held);
    }
    let all = [
        ("earn.maxDaily", limits.earn_daily, Some((today.earned, holds.values().copied().sum()))),
        ("earn.maxDailyPerPeer", limits.earn_daily_per_peer, Some(dearest)),
        ("earn.maxPerTask", limits.earn_per_task, None),
        ("spend.maxDaily", limits.spend_daily, Some((limits.spent(today), statement.held))),
        ("spend.minBalance", limits.min_balance, None),
    ];
    let report = |(key, limit_micro, today): (&str, _, Option<_>)| {
        let (used_micro, held_micro) = today.unzip();
        LimitReport { key: key.into(), limit_micro, used_micro, held_micro, _non_exhaustive: () }
    };
    let gifts = limits
        .gifts_daily
        .map(|limit| ("spend.maxDailyGifts", limit, Some((today.given, Credits::ZERO))));
    Ok(all.into_iter().chain(gifts).map(report).collect())
}

fn members(statement: &Statement, roster: &Roster, all: bool) -> Vec<MemberBalance> {
    let balances = roster.members().keys().map(|id| {
        let reckoning = statement.members.get(id);
        let balance_micro = reckoning.map_or(statement.allowance.signed(), |r| r.balance);
        let inflated_micro = reckoning.map(|r| r.from_overdrafts).unwrap_or_default();
        let name = roster.label(*id);
        let overdrawn = balance_micro < 0;
        MemberBalance {
            name,
            node_id: *id,
            balance_micro,
            overdrawn,
            inflated_micro,
            _non_exhaustive: (),
        }
    });
    let wanted = |one: &MemberBalance| all || one.overdrawn || one.inflated_micro > Credits::ZERO;
    let mut balances: Vec<_> = balances.filter(wanted).collect();
    balances.sort_by(|a, b| a.name.cmp(&b.name));
    balances
}
