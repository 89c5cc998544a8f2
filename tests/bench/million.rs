//! A ledger of up to a million entries: start-up, `credits`, `verify` and a full resync.

use std::{
    fs,
    time::{Duration, Instant},
};

use hansa_ledger::{Storage, Tables};
use hansa_protocol::{
    Body, Credits, Entry, Finish, Hash, Header, HostKey, Order, Price, Receipt, Sealer, Target,
    TaskId, Timestamp, Usage, Verified,
};
use serde_json::json;

use crate::{
    megabytes,
    support::{
        model::{COST, ModelServer},
        node::Node,
        pair,
    },
};

/// Writes one account's two logs as the hosts would have, only faster.
struct Forger {
    federation: Hash,
    /// The provider's, then the client's.
    keys: [HostKey; 2],
    heads: [Option<Verified<Header>>; 2],
}

impl Forger {
    fn entry(&mut self, side: usize, body: Body) -> Entry {
        let (key, head) = (&self.keys[side], self.heads[side].as_ref());
        let total_paid = head.map_or(Credits::ZERO, |head| head.total_paid) + body.paid();
        let header = |body_hash| Header {
            federation: self.federation,
            author: key.id(),
            counterparty: self.keys[1 - side].id(),
            epoch: 0,
            seq: head.map_or(1, |head| head.seq + 1),
            previous: head.map(Verified::hash).unwrap_or_default(),
            total_paid,
            at: Timestamp(1_700_000_000_000),
            body_hash,
        };
        let entry = Entry::new(body, |body_hash| Verified::sign(header(body_hash), key)).unwrap();
        self.heads[side] = Some(entry.header().clone());
        entry
    }

    fn task(&mut self) -> [Entry; 2] {
        let (task, amount) = (TaskId(rand::random()), Credits(COST));
        let order = Order {
            federation: self.federation,
            client: self.keys[1].id(),
            provider: self.keys[0].id(),
            task,
            target: Target::Model("lab/m".into()),
            request_hash: Hash::default(),
            request_bytes: 100,
            max_tokens: 100,
            price: Price::DEFAULT,
            cap: Credits::whole(1),
            placed_at: Timestamp(1_700_000_000_000),
            expires_at: Timestamp(1_700_000_600_000),
        };
        let order = Verified::sign(order, &self.keys[1]).signed().clone();
        let (model, usage, finish) = ("lab/m".into(), Usage::counted(10, 5), Finish::Complete);
        let receipt = Receipt { order, model, usage, finish, amount, result_hash: Hash::default() };
        let receipt = self.entry(0, Body::Receipt(receipt));
        let payment = Body::Payment { task, receipt: receipt.header().hash(), amount };
        [receipt, self.entry(1, payment)]
    }

    fn grow(&mut self, provider: &Node, tasks: u64) {
        let mut db = rusqlite::Connection::open(provider.path("hansa.db")).unwrap();
        db.pragma_update(None, "cache_size", -500_000).unwrap();
        let (transaction, sealer) =
            (db.transaction().unwrap(), Sealer::new(&self.keys[0], "unused"));
        let mut tables = Tables::new(&transaction, self.keys[0].id(), &sealer);
        (0..tasks).flat_map(|_| self.task()).for_each(|entry| tables.put_entry(&entry).unwrap());
        transaction.commit().unwrap();
    }
}

async fn timed<T>(work: impl Future<Output = T>) -> (T, Duration) {
    let start = Instant::now();
    (work.await, start.elapsed())
}

pub(crate) async fn run() {
    let model = ModelServer::start().await;
    let (mut provider, mut client) = pair(&model).await;
    let federation = provider.json(&["status"]).await["federation"]["id"].clone();
    let key = |node: &Node| fs::read_to_string(node.path("host.key")).unwrap().parse().unwrap();
    let (federation, keys) =
        (serde_json::from_value(federation).unwrap(), [key(&provider), key(&client)]);
    let (mut forger, mut held) = (Forger { federation, keys, heads: [None, None] }, 0);
    for entries in [100_000, 1_000_000] {
        provider.stop().await;
        client.stop().await;
        forger.grow(&provider, (entries - std::mem::replace(&mut held, entries)) / 2);
        let size = megabytes(fs::metadata(provider.path("hansa.db")).unwrap().len());
        let ((), start) = timed(provider.boot()).await;
        let (_, credits) = timed(provider.ok(&["credits"])).await;
        let [idle, own] = ["VmRSS", "RssAnon"].map(|figure| megabytes(provider.memory(figure)));
        println!(
            "{entries} entries ({size}): start-up {start:.0?}, `credits` {credits:.1?}, memory {idle} ({own} its own)"
        );

        let (output, verify) =
            timed(provider.command(&["ledger", "verify", "--json"]).output()).await;
        let audit: serde_json::Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
        assert_eq!((&audit["entries"], &audit["faults"]), (&json!(entries), &json!([])));

        fs::remove_file(client.path("hansa.db")).unwrap();
        client.boot().await;
        let resync = async {
            client.ok(&["rejoin", &format!("127.0.0.1:{}", provider.port)]).await;
            while client.settled_with(&provider).await != Some((entries / 2 * COST, 0)) {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        };
        let ((), resync) = timed(resync).await;
        let peak = megabytes(provider.memory("VmHWM").max(client.memory("VmHWM")));
        println!(
            "  verify {verify:.1?}, full resync {resync:.1?}, peak memory of either host {peak}"
        );
    }
}
