//! A day in the life: three hosts under mixed work, with kills, partitions and a slow link.
//!
//! Hosts are killed only in the first half, since a kill would hide a leak.

mod faults;
mod work;

use std::{collections::BTreeMap, env, path::PathBuf, time::Duration};

use rusqlite::Connection;
use serde_json::{Value, json};
use tokio::{
    sync::RwLock,
    time::{Instant, sleep},
};

use crate::{
    assistant::servers::dovecot::Dovecot,
    channels::servers::telegram::Telegram,
    namespaces::isolated,
    spot_checks::toy::{Toy, ToyServer},
    support::{
        books_agree, merged,
        model::ModelServer,
        node::{HANSA, Node, listen_on},
        until,
    },
};

const MINUTE: Duration = Duration::from_secs(60);
/// How far a host's own memory may rise from the third quarter to the last.
const MOST_GROWTH: u64 = 4_000_000;

/// The three friends, and the servers that they use.
struct Friends {
    gpu: RwLock<Node>,
    server: RwLock<Node>,
    laptop: RwLock<Node>,
    model: ModelServer,
    toy: ToyServer,
    dovecot: Dovecot,
    telegram: Telegram,
    start: Instant,
    length: Duration,
}

/// A host on QUIC alone, so that one port names all its traffic.
async fn host(name: &str, dovecot: &Dovecot, config: Value) -> Node {
    let program = env::var_os("HANSA_PROGRAM").map_or(HANSA.into(), PathBuf::from);
    let words =
        json!({ "memory": { "embed": { "provider": "none" } }, "defaults": { "model": "lab/m" } });
    let mut node = Node::with_program(program, name, merged(words, config)).await;
    node.ok(&["config", "set", "federation.listen", &json!([listen_on(node.port)[0]]).to_string()])
        .await;
    dovecot.vouch_to(&mut node);
    node.boot().await;
    node
}

impl Friends {
    async fn meet(dovecot: Dovecot, length: Duration) -> Self {
        let model = ModelServer::start().await;
        let toy = ToyServer::start(Toy::default()).await;
        let telegram = Telegram::start().await;
        let roomy =
            json!({ "models": { "lab": { "models": { "m": { "contextWindow": 1_000_000 } } } } });
        let gpu =
            host("gpu", &dovecot, merged(merged(model.config(), roomy), toy.config("toy", "aa11")))
                .await;
        let account = dovecot.account(json!({ "rules": [{ "prompt": "mail: {{ subject }}" }] }));
        let agents = json!([{ "id": "main" }, { "id": "clerk", "model": "own/m" }]);
        let config = json!({ "agents": agents, "mail": { "home": account }, "channels": telegram.config(json!([work::CHAT_ID])) });
        let server = host("server", &dovecot, merged(config, toy.config("own", "aa11"))).await;
        let laptop = host("laptop", &dovecot, json!({})).await;
        gpu.ok(&["federation", "create", "friends"]).await;
        gpu.ok(&["share", "model", "lab/m"]).await;
        gpu.ok(&["share", "model", "toy/m"]).await;
        server.join(&gpu).await;
        laptop.join(&gpu).await;
        server.ok(&["share", "agent", "clerk"]).await;
        for node in [&server, &laptop] {
            node.sees("gpu", "model:toy/m").await;
            node.ok(&["schedule", "add", "news", "Any news?", "--cron", "* * * * *"]).await;
        }
        let [gpu, server, laptop] = [gpu, server, laptop].map(RwLock::new);
        Self { gpu, server, laptop, model, toy, dovecot, telegram, start: Instant::now(), length }
    }

    fn hosts(&self) -> [&RwLock<Node>; 3] {
        [&self.gpu, &self.server, &self.laptop]
    }

    /// Paces the work. False once the day is over.
    async fn goes_on_after(&self, pause: Duration) -> bool {
        sleep(pause).await;
        self.start.elapsed() < self.length
    }

    /// The least that each host held of its own, in each twentieth of the day. A burst is no leak.
    async fn watch_memory(&self) -> [[u64; 20]; 3] {
        let mut least = [[u64::MAX; 20]; 3];
        while self.goes_on_after(Duration::from_secs(1)).await {
            let part =
                usize::try_from(self.start.elapsed().as_millis() * 20 / self.length.as_millis())
                    .unwrap();
            for (host, least) in self.hosts().into_iter().zip(&mut least) {
                let least = &mut least[part.min(19)];
                *least = host.read().await.memory("RssAnon").min(*least);
            }
            self.model.seen.lock().requests.clear();
            self.toy.toy().calls.clear();
        }
        least
    }
}

fn count(node: &Node, rows: &str) -> u32 {
    let db = Connection::open(node.path("hansa.db")).unwrap();
    db.query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0)).unwrap()
}

async fn tasks_by_status(node: &Node) -> BTreeMap<String, u32> {
    let mut counts = BTreeMap::new();
    for task in node.json(&["tasks", "list", "--limit", "100000"]).await.as_array().unwrap() {
        *counts.entry(task["status"].as_str().unwrap().into()).or_default() += 1;
    }
    counts
}

#[tokio::test]
#[ignore = "it takes an hour, or HANSA_MINUTES"]
async fn a_day_in_the_life() {
    if !isolated() {
        return;
    }
    let Some(dovecot) = Dovecot::start().await else { return };
    let minutes = env::var("HANSA_MINUTES").map_or(60, |it| it.parse().unwrap());
    let friends = Friends::meet(dovecot, MINUTE * minutes).await;
    let (memory, faults, done) =
        tokio::join!(friends.watch_memory(), faults::cause(&friends), work::all(&friends));
    println!("measured: {faults:?}\nmeasured: {done:?}");

    let [gpu, server, laptop] =
        [friends.gpu, friends.server, friends.laptop].map(RwLock::into_inner);
    let mail_runs = "runs WHERE trigger LIKE 'mail%'";
    until("each mail has its run", async || count(&server, mail_runs) >= done.mails).await;
    for node in [&server, &laptop] {
        node.ok(&["schedule", "remove", "news"]).await;
        until("no run is open", async || count(node, "runs WHERE running") == 0).await;
        println!("measured: {} made {} runs", node.name, count(node, "runs"));
    }
    assert_eq!(count(&server, mail_runs), done.mails);
    let checks = server.json(&["spotcheck", "gpu", "--now"]).await;
    let checks = checks.as_array().unwrap().iter().find(|it| it["model"] == "toy/m").unwrap();
    println!("measured: {} spot checks", checks["checked"]);
    assert!(checks["verdict"] == "passing" && checks["misses"] == 0, "{checks}");
    for (a, b) in [(&server, &gpu), (&laptop, &gpu), (&laptop, &server)] {
        let (paid, _) = books_agree(a, b).await;
        println!("measured: {} paid {} {paid} millionths", a.name, b.name);
        assert!(paid > 0);
    }
    for (node, memory) in [&gpu, &server, &laptop].into_iter().zip(memory) {
        until("no task is open", async || !tasks_by_status(node).await.contains_key("running"))
            .await;
        println!("measured: {} has {:?}", node.name, tasks_by_status(node).await);
        println!("measured: its own memory, in MB: {:.1?}", memory.map(|bytes| bytes as f64 / 1e6));
    }
    for memory in memory {
        let [third, last] =
            [&memory[10..15], &memory[15..]].map(|part| part.iter().sum::<u64>() / 5);
        assert!(last < third + MOST_GROWTH, "{memory:?}");
    }
}
