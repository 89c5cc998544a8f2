//! Tokens by day, agent, model, peer and API key. The ledger is the record of what was paid; these counts
//! are written a second late, so that they add no commit to a call.

use std::{collections::BTreeMap, time::Duration};

use hansa_api::{Result, UsageGroup, UsageReport};
use hansa_federation::now;
use hansa_protocol::{Credits, Timestamp, Usage};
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
    "],
};

const WRITE_AFTER: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Whose tokens a call took.
pub(crate) enum Spent<'a> {
    Here,
    /// This peer's, for this much.
    On(&'a str, Credits),
    /// This host's, for this peer.
    For(&'a str),
}

/// Day, agent, model, peer, API key, and whether it was served.
type Key = (u64, String, String, String, String, bool);

#[derive(Default)]
struct Counts {
    calls: u64,
    usage: Usage,
    cost: Credits,
}

/// Whose call it was. A plain call's agent is empty.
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
}

impl Meter {
    pub(crate) fn new(db: Database) -> Self {
        Self { db, unwritten: Mutex::default(), changed: Notify::new() }
    }

    pub(crate) fn add(&self, call: MeteredCall<'_>, spent: Spent<'_>, usage: Usage) {
        let MeteredCall { agent, model, key } = call;
        let (peer, served, cost) = match spent {
            Spent::Here => ("", false, Credits::ZERO),
            Spent::On(peer, cost) => (peer, false, cost),
            Spent::For(peer) => (peer, true, Credits::ZERO),
        };
        let (model, key) = (format!("{model:.260}"), key.unwrap_or_default().into());
        let key = (now().day(), agent.into(), model, peer.into(), key, served);
        add(self.unwritten.lock().entry(key).or_default(), Counts { calls: 1, usage, cost });
        self.changed.notify_one();
    }

    pub(crate) async fn keep_writing(&self) {
        loop {
            self.changed.notified().await;
            tokio::time::sleep(WRITE_AFTER).await;
            self.write().await;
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
}

fn put(db: &Connection, key: Key, counts: Counts) -> Result<(), StoreError> {
    let sql = "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
               ON CONFLICT DO UPDATE SET calls = calls + ?7, input = input + ?8, output = output + ?9,
                   reasoning = reasoning + ?10, estimated = estimated OR ?11, cost_micro = cost_micro + ?12";
    let (day, agent, model, peer, key, served) = key;
    let Counts { calls, usage, cost } = counts;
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
    );
    Ok(db.prepare_cached(sql)?.execute(row).map(drop)?)
}

fn since(db: &Connection, first_day: u64) -> Result<Vec<(Key, Counts)>, StoreError> {
    let line = |row: &rusqlite::Row<'_>| {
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
        ) = row.try_into()?;
        let mut usage = Usage::counted(input, output);
        (usage.reasoning_tokens, usage.estimated) = (reasoning, estimated);
        Ok(((day, agent, model, peer, key, served), Counts { calls, usage, cost: Credits(cost) }))
    };
    let mut query = db.prepare("SELECT * FROM usage WHERE day >= ?")?;
    Ok(query.query_map([first_day], line)?.collect::<Result<_, _>>()?)
}

impl Meter {
    /// The tokens of the last `days` UTC days, summed over whatever is not in `by`.
    pub async fn report(&self, by: &[UsageGroup], days: u32) -> Result<Vec<UsageReport>> {
        self.write().await;
        let first_day = (now().day() + 1).saturating_sub(days.into());
        let mut sums = BTreeMap::new();
        for ((day, agent, model, peer, key, served), counts) in
            self.db.read(move |db| since(db, first_day)).await?
        {
            let day =
                format!("{:.10}", Timestamp(0).plus(DAY * day.try_into().unwrap_or(0)).to_string());
            let kept =
                |group, value: String| Some(value).filter(|v| by.contains(&group) && !v.is_empty());
            let (day, agent) = (kept(UsageGroup::Day, day), kept(UsageGroup::Agent, agent));
            let (model, peer) = (kept(UsageGroup::Model, model), kept(UsageGroup::Peer, peer));
            let key = kept(UsageGroup::Key, key);
            let (ran_on, client) = if served { (None, peer) } else { (peer, None) };
            add(sums.entry((day, agent, model, key, ran_on, client)).or_default(), counts);
        }
        let report = |(
            (day, agent, model, key, ran_on, client),
            Counts { calls, usage, cost: cost_micro },
        )| {
            UsageReport { day, agent, model, key, ran_on, client, calls, usage, cost_micro }
        };
        Ok(sums.into_iter().map(report).collect())
    }
}
