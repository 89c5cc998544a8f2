//! Makes this release's home for `data/homes`, with something in each table that it has added.

use std::{collections::BTreeMap, fs, path::Path};

use reqwest::Method;
use rusqlite::Connection;
use serde_json::{Value, json};

use super::{copy_files, copy_of, homes, said};
use crate::{
    assistant::{
        monitors::{Site, rss},
        servers::{
            dovecot::{Dovecot, letter},
            script,
        },
        set,
    },
    channels::servers::telegram::Telegram,
    flows::Restaurant,
    gateway::{CHAT, post, said as chat},
    spot_checks::toy::{Toy, ToyServer},
    support::{
        books_agree, merged,
        model::{ModelServer, calls},
        node::Node,
        until,
    },
    users::Browser,
};

/// What these print does not change with time.
const COMMANDS: [&str; 16] = [
    "audit",
    "connection list",
    "key list",
    "ledger list",
    "ledger verify",
    "memory list",
    "schedule list",
    "secret list",
    "sessions list",
    "sessions show notes",
    "share",
    "spotcheck",
    "tasks list",
    "/api/conversations",
    "/api/push",
    "/api/runs",
];
/// A host makes these again.
const PASSING: [&str; 6] =
    ["hansa.db-shm", "hansa.db-wal", "host.json", "host.lock", "peers", "test.log"];
const NOWHERE: &str = "127.0.0.1:1";

fn rows(database: &Path) -> BTreeMap<String, u32> {
    let db = Connection::open(database).unwrap();
    let mut tables = db.prepare("SELECT name FROM sqlite_master WHERE type = 'table'").unwrap();
    let count = |name: String| {
        let rows = db.query_row(&format!("SELECT count(*) FROM {name}"), [], |row| row.get(0));
        (name, rows.unwrap())
    };
    tables.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).map(count).collect()
}

async fn fills(node: &Node, table: &str) {
    until(&format!("{table} has a row"), async || rows(&node.path("hansa.db"))[table] > 0).await;
}

/// Trades both ways, with a paid model and with one that is not what it says.
async fn trade(node: &Node, model: &ModelServer) -> Node {
    let cheat = ToyServer::start(Toy { weights: 1, ..Toy::default() }).await;
    let gpu = Node::start("gpu", merged(model.config(), cheat.config("toy", "aa11"))).await;
    node.ok(&["federation", "create", "friends"]).await;
    fs::remove_file(node.path("recovery.key")).unwrap();
    gpu.join(node).await;
    gpu.ok(&["share", "model", "lab/m"]).await;
    gpu.ok(&["share", "model", "toy/m"]).await;
    node.ok(&["share", "model", "paid/m", "--max-daily", "5"]).await;
    node.sees("gpu", "model:toy/m").await;
    gpu.sees("laptop", "model:paid/m").await;
    node.ok(&["credits", "raise", "5"]).await;
    gpu.ok(&["credits", "give", "laptop", "2"]).await;
    assert_eq!(post(node, CHAT, &chat("toy/m@gpu", "Hello")).await.0, 200);
    node.ok(&["spotcheck", "gpu", "--now"]).await;
    // A span of the ledger is 256 entries.
    for _ in 0..128 {
        assert_eq!(post(&gpu, CHAT, &chat("paid/m@laptop", "Hello")).await.0, 200);
    }
    gpu
}

async fn converse(node: &Node) {
    let step = json!([[["memory_store", { "content": "Salt comes by sea." }]]]);
    node.ok(&["ask", "--session", "notes", &calls(step)]).await;
    node.ok(&["memory", "add", "Herring is dear."]).await;
    node.ok(&["share", "memory", "main"]).await;
    node.ok(&["schedule", "add", "later", "Any news?", "--at", "2126-01-01T00:00:00Z"]).await;
    node.ok(&["secret", "set", "example", "not a real one"]).await;
    assert_eq!(post(node, CHAT, &chat("agent:booking", "Hi")).await.0, 200);
    let asked = node.bare(Method::POST, CHAT).bearer_auth(node.key(&["editor"]).await);
    let answer: Value =
        asked.json(&chat("lab/m", "Forget it")).send().await.unwrap().json().await.unwrap();
    node.ok(&["tasks", "delete", answer["hansa"]["task_id"].as_str().unwrap()]).await;
    let ann = Browser::of_new(node, "ann", &[]).await;
    let task = json!({ "text": "Hello", "session": "mine" });
    ann.ok(node, Method::POST, "/api/tasks", task).await;
}

async fn assist(node: &Node, dovecot: &Dovecot, telegram: &Telegram) {
    fills(node, "mail_cursors").await;
    telegram.write(42, json!({ "text": "/sorting pause" }));
    fills(node, "mail_paused").await;
    let vouched = "Authentication-Results: mx.home; dmarc=pass header.from=example.net\n";
    dovecot.deliver(letter(vouched, "bo@example.net", "Dinner", "When?"));
    dovecot.sent(1).await;
    // The model breaks off, so the reply stays due.
    dovecot.deliver(letter(vouched, "bo@example.net", "cut short", "When?"));
    fills(node, "mail_replies").await;

    let site = Site::start("application/rss+xml", rss(&["Old news"])).await;
    node.ok(&["monitor", "add", "town", &site.url]).await;
    *site.content.lock() = rss(&["A new ferry", "Old news"]);
    node.ok(&["monitor", "check", "town"]).await;
    node.put("workspace/notes/harbour.md", "The harbour freezes in January.");
    set(node, "sync.notes.from", json!("workspace/notes")).await;
    fills(node, "synced_files").await;
    let keys = serde_json::from_str(&script("push_receiver.py", &[]).await.unwrap()).unwrap();
    let browser =
        json!({ "endpoint": format!("http://{NOWHERE}/to"), "origin": "https://home.example" });
    let subscribing = node.api(Method::POST, "/api/push").json(&merged(keys, browser));
    subscribing.send().await.unwrap().error_for_status().unwrap();
}

/// A copy must call nothing that another test may be serving.
async fn unplug(node: &Node) {
    for key in ["agents", "flows", "channels"] {
        set(node, key, Value::Null).await;
    }
    for key in ["mail.home.imap", "mail.home.smtp"] {
        set(node, key, json!(NOWHERE)).await;
    }
    for key in [
        "models.paid.apiBaseUrl",
        "models.own.apiBaseUrl",
        "models.flow.apiBaseUrl",
        "monitors.town.url",
    ] {
        set(node, key, json!(format!("http://{NOWHERE}/v1"))).await;
    }
}

fn tidy(home: &Path) {
    Connection::open(home.join("hansa.db")).unwrap().execute_batch("VACUUM").unwrap();
    for path in PASSING.map(|name| home.join(name)) {
        drop(fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)));
    }
}

#[tokio::test]
#[ignore = "run it once for each release"]
async fn make_the_home_of_this_release() {
    let model = ModelServer::start().await;
    let dovecot = Dovecot::start().await.unwrap();
    let telegram = Telegram::start().await;
    let restaurant = Restaurant::start().await;
    let paid = json!({ "models": { "m": { "cost": { "input": 3, "output": 15 } } }, "budget": { "daily": 5 } });
    let account = json!({
        "rules": [{ "prompt": "{{ subject }} " }],
        "replyTo": ["bo@example.net"],
        "authenticatedBy": "mx.home",
        "sort": { "folders": ["Bills"] },
    });
    let mut flow = restaurant.agent();
    flow["agents"] =
        json!([{ "id": "main" }, merged(flow["agents"][0].take(), json!({ "model": "flow/m" }))]);
    let config = json!({
        "memory": { "embed": { "provider": "none" } },
        "defaults": { "model": "lab/m" },
        "models": { "paid": merged(model.config()["models"]["lab"].take(), paid), "flow": restaurant.model()["models"]["lab"] },
        "mail": { "home": dovecot.account(account) },
        "channels": telegram.config(json!([42])),
        "web": { "allow": ["127.0.0.1"] },
        "history": { "keepDays": 36500 },
    });
    let own_copy = ToyServer::start(Toy::default()).await.config("own", "aa11");
    let mut node = Node::new("laptop", merged(merged(config, flow), own_copy)).await;
    dovecot.vouch_to(&mut node);
    node.boot().await;

    let gpu = trade(&node, &model).await;
    converse(&node).await;
    assist(&node, &dovecot, &telegram).await;
    // The index of words notes a task that ran when it last looked.
    let held = node.ok(&["ask", "--detach", "hold"]).await;
    said(&node, "/api/tasks?find=hold").await;
    node.ok(&["tasks", "cancel", held.trim()]).await;
    books_agree(&node, &gpu).await;
    node.stop().await;
    drop(gpu);
    unplug(&node).await;

    let made = tempfile::tempdir().unwrap();
    copy_files(node.home(), made.path());
    tidy(made.path());
    let users = fs::read_dir(made.path().join("users")).unwrap();
    users.for_each(|user| tidy(&user.unwrap().path()));
    let earlier = copy_of(&homes().join("0.1.0")).await;
    let old = rows(&earlier.path("hansa.db"));
    let mut empty = rows(&made.path().join("hansa.db"));
    empty.retain(|table, rows| *rows == 0 && !old.contains_key(table));
    assert_eq!(empty, BTreeMap::new());

    let mut node = copy_of(made.path()).await;
    node.boot().await;
    let mut all = serde_json::Map::new();
    for command in COMMANDS {
        all.insert(command.into(), said(&node, command).await);
    }
    // It counts the day on which it is asked.
    all["key list"][0].as_object_mut().unwrap().remove("spent_micro");
    let balance = node.json(&["credits"]).await["balance_micro"].take();
    all.insert("credits".into(), json!({ "balance_micro": balance }));
    all.insert(
        "user list".into(),
        json!([{ "name": "ann", "has_password": true, "problem": null }]),
    );
    fs::write(made.path().join("said.json"), format!("{:#}\n", Value::Object(all))).unwrap();
    let home = homes().join(env!("CARGO_PKG_VERSION"));
    fs::create_dir(&home).unwrap();
    copy_files(made.path(), &home);
}
