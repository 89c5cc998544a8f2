//! Tokens by day, agent, model, peer and API key. The ledger is the record of what was paid; these counts
//! are written a second late, so that they add no commit to a call.

use std::{collections::BTreeMap, time::Duration};

use hansa_api::{Cursor, Error, Money, Page, Paging, Result, UsageGroup, UsageReport};
use hansa_federation::now;
use hansa_protocol::{Credits, Hash, Timestamp, Usage};
use hansa_store::{Database, Schema, StoreError};
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Notify;

pub(crate) const SCHEMA: Schema = Schema {
    name: "usage",
    steps: &["
        -- `peer` is empty for local work. `served` is set if the work was for it, not by it.
        CREATE TABLE usage (
            day INTEGER NOT NULL, agent TEXT NOT NULL, model TEXT NOT NULL, peer TEXT NOT NULL,
            key TEXT NOT NULL, served INTEGER NOT NULL, calls INTEGER NOT NULL, input INTEGER NOT NULL,
            output INTEGER NOT NULL, reasoning INTEGER NOT NULL, estimated INTEGER NOT NULL,
            cost_micro INTEGER NOT NULL, PRIMARY KEY (day, agent, model, peer, key, served)
        ) STRICT, WITHOUT ROWID;
    ", "ALTER TABLE usage ADD COLUMN money_micro INTEGER NOT NULL DEFAULT 0;"],
};

const WRITE_AFTER: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Whose tokens a call took.
pub(crate) enum Spent<'a> {
    /// This host's, which cost it this much.
    Here(Money),
    /// This peer's, for this much.
    On(&'a str, Credits),
    /// This host's, for this peer.
    For(&'a str, Money),
}

/// Day, agent, model, peer, API key, and whether it was served.
type Key = (u64, String, String, String, String, bool);

#[derive(Default)]
struct Counts {
    calls: u64,
    usage: Usage,
    cost: Credits,
    money: Money,
}

/// Whose call it was. A plain call's agent is empty.
#[derive(Clone, Copy)]
pub(crate) struct MeteredCall<'a> {
    pub(crate) agent: &'a str,
    pub(crate) model: &'a str,
    pub(crate) key: Option<&'a str>,
}

/// The count of calls, tokens and cost.
pub struct Meter {
    db: Database,
    unwritten: Mutex<BTreeMap<Key, Counts>>,
    changed: Notify,
    /// Notified a moment after any call. It has one listener.
    pub(super) written: Notify,
}

impl Meter {
    pub(crate) fn new(db: Database) -> Self {
        Self { db, unwritten: Mutex::default(), changed: Notify::new(), written: Notify::new() }
    }

    pub(crate) fn add(&self, call: MeteredCall<'_>, spent: Spent<'_>, usage: Usage) {
        let MeteredCall { agent, model, key } = call;
        let (peer, served, cost, money) = match spent {
            Spent::Here(money) => ("", false, Credits::ZERO, money),
            Spent::On(peer, cost) => (peer, false, cost, Money::ZERO),
            Spent::For(peer, money) => (peer, true, Credits::ZERO, money),
        };
        let model = format!("{model:.260}");
        let key = key.unwrap_or_default().into();
        let key = (now().day(), agent.into(), model, peer.into(), key, served);
        add(self.unwritten.lock().entry(key).or_default(), Counts { calls: 1, usage, cost, money });
        self.changed.notify_one();
    }

    pub(crate) async fn keep_writing(&self) {
        loop {
            self.changed.notified().await;
            tokio::time::sleep(WRITE_AFTER).await;
            self.write().await;
            self.written.notify_one();
        }
    }

    pub(crate) async fn write(&self) {
        let rows = std::mem::take(&mut *self.unwritten.lock());
        let write =
            |db: &Connection| rows.into_iter().try_for_each(|(key, counts)| put(db, key, counts));
        if let Err(error) = self.db.write(write).await {
            tracing::warn!(%error, "token counts cannot be stored");
        }
    }
}

fn add(sum: &mut Counts, more: Counts) {
    sum.calls += more.calls;
    sum.usage = sum.usage + more.usage;
    sum.cost = sum.cost + more.cost;
    sum.money = sum.money + more.money;
}

fn put(db: &Connection, key: Key, counts: Counts) -> Result<(), StoreError> {
    let sql = "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)
               ON CONFLICT DO UPDATE SET calls = calls + ?7, input = input + ?8, output = output + ?9,
                   reasoning = reasoning + ?10, estimated = estimated OR ?11, cost_micro = cost_micro + ?12,
                   money_micro = money_micro + ?13";
    let (day, agent, model, peer, key, served) = key;
    let Counts { calls, usage, cost, money } = counts;
    // A peer's agent may claim any count. These keep a day's sums within SQLite's integers.
    let [input, output, reasoning] =
        [usage.input_tokens, usage.output_tokens, usage.reasoning_tokens]
            .map(|count| count.min(1 << 40));
    let row = (
        day,
        agent,
        model,
        peer,
        key,
        served,
        calls,
        input,
        output,
        reasoning,
        usage.estimated,
        cost.0,
        money.0,
    );
    Ok(db.prepare_cached(sql)?.execute(row).map(drop)?)
}

/// What a report's row is summed by: day, agent, model, API key, where it ran, and for whom.
type Group = [Option<String>; 6];

fn counted(row: &rusqlite::Row<'_>) -> rusqlite::Result<(Key, Counts)> {
    let (
        day,
        agent,
        model,
        peer,
        key,
        served,
        calls,
        input,
        output,
        reasoning,
        estimated,
        cost,
        money,
    ) = row.try_into()?;
    let mut usage = Usage::counted(input, output);
    usage.reasoning_tokens = reasoning;
    usage.estimated = estimated;
    Ok((
        (day, agent, model, peer, key, served),
        Counts { calls, usage, cost: Credits(cost), money: Money(money) },
    ))
}

fn group_of(key: Key, by: &[UsageGroup]) -> Group {
    let (day, agent, model, peer, key, served) = key;
    let day = format!("{:.10}", Timestamp(0).plus(DAY * day.try_into().unwrap_or(0)).to_string());
    let kept = |group, value: String| Some(value).filter(|v| by.contains(&group) && !v.is_empty());
    let peer = kept(UsageGroup::Peer, peer);
    [
        kept(UsageGroup::Day, day),
        kept(UsageGroup::Agent, agent),
        kept(UsageGroup::Model, model),
        kept(UsageGroup::Key, key),
        peer.clone().filter(|_| !served),
        peer.filter(|_| served),
    ]
}

/// A sum has no row of its own, so its cursor is its day and a digest of its group.
fn cursor_of(day: i64, group: &Group) -> Cursor {
    let [a, b, c, d, e, f, ..] = Hash::of(serde_json::json!(group).to_string()).0;
    Cursor(day, i64::from_be_bytes([0, 0, a, b, c, d, e, f]))
}

/// The sums that a page is cut from, the last first. By day, those are the sums of the cursor's day,
/// and of as many days before it as fill the page.
fn sums(
    db: &Connection,
    by: &[UsageGroup],
    first_day: u64,
    paging: Paging,
) -> Result<Vec<(Cursor, UsageReport)>, StoreError> {
    let is_by_day = by.contains(&UsageGroup::Day);
    let last_day = if is_by_day { paging.end().0 } else { i64::MAX };
    let mut query =
        db.prepare("SELECT * FROM usage WHERE day BETWEEN ? AND ? ORDER BY day DESC")?;
    let mut sums = BTreeMap::<(i64, Group), Counts>::new();
    let mut older = 0;
    for row in query.query_map((first_day, last_day), counted)? {
        let (key, counts) = row?;
        let day = if is_by_day { key.0.try_into().unwrap_or(0) } else { 0 };
        let is_new_day = sums.first_key_value().is_some_and(|oldest| day < oldest.0.0);
        if is_new_day && older > paging.limit as usize {
            break;
        }
        let known = sums.len();
        add(sums.entry((day, group_of(key, by))).or_default(), counts);
        older += if day < last_day { sums.len() - known } else { 0 };
    }
    let mut rows = Vec::new();
    for ((day, group), Counts { calls, usage, cost: cost_micro, money: money_micro }) in
        sums.into_iter().rev()
    {
        let cursor = cursor_of(day, &group);
        let [day, agent, model, key, ran_on, client] = group;
        let sum = UsageReport {
            day,
            agent,
            model,
            key,
            ran_on,
            client,
            calls,
            usage,
            cost_micro,
            money_micro,
        };
        rows.push((cursor, sum));
    }
    Ok(rows)
}

impl Meter {
    /// The tokens of the last `days` UTC days, summed over whatever is not in `by`. The first page
    /// has the newest days, and within a page the oldest is first.
    pub async fn report(
        &self,
        by: &[UsageGroup],
        days: u32,
        paging: Paging,
    ) -> Result<Page<UsageReport>> {
        self.write().await;
        let first_day = (now().day() + 1).saturating_sub(days.into());
        let by = by.to_vec();
        let mut rows = self.db.read(move |db| sums(db, &by, first_day, paging)).await?;
        if let Some(before) = paging.before.filter(|_| !rows.is_empty()) {
            let listed = rows.iter().position(|row| row.0 == before);
            rows.drain(..=listed.ok_or_else(|| Error::invalid("that cursor is of another list"))?);
        }
        let mut page = paging.page(rows);
        page.rows.reverse();
        Ok(page)
    }
}
