//! Real `hansa` processes and a scripted model server, for the tests and the benchmarks.

pub(crate) mod browser;
pub(crate) mod canned;
pub(crate) mod daemon;
pub(crate) mod history;
pub(crate) mod killing;
pub(crate) mod model;
pub(crate) mod node;
pub(crate) mod released;
pub(crate) mod tools;

use std::{fs::File, io::Write, time::Duration};

use serde_json::{Value, json};

use self::{model::ModelServer, node::Node};

/// Only a test that is failing waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `condition` holds.
pub(crate) async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let waited = tokio::time::timeout(PATIENCE, polling).await;
    assert!(waited.is_ok(), "timed out waiting until {what}");
}

/// Serves `routes` on loopback until the test ends, and returns their URL.
pub(crate) async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

/// A founder that shares `lab/m`, and a member with no model.
pub(crate) async fn pair(model: &ModelServer) -> (Node, Node) {
    let provider = Node::start("gpu", model.config()).await;
    provider.ok(&["federation", "create", "friends"]).await;
    provider.ok(&["share", "model", "lab/m"]).await;
    let client = Node::start("laptop", json!({})).await;
    client.join(&provider).await;
    client.sees("gpu", "model:lab/m").await;
    (provider, client)
}

/// A founder that shares its agent, with `config` over the model's, and a member with no model.
pub(crate) async fn agent_pair(model: &ModelServer, config: Value) -> (Node, Node) {
    let provider = Node::start("gpu", merged(model.config(), config)).await;
    provider.ok(&["federation", "create", "friends"]).await;
    provider.ok(&["share", "agent", "main"]).await;
    let client = Node::start("laptop", json!({})).await;
    client.join(&provider).await;
    client.sees("gpu", "agent:main").await;
    (provider, client)
}

/// A founder with no model, and members `gpu-1` and so on that each share `lab/m` from a server of
/// their own.
pub(crate) async fn providers(count: usize, slots: u32) -> (Node, Vec<(ModelServer, Node)>) {
    let (client, mut all) = (Node::start("laptop", json!({})).await, Vec::new());
    client.ok(&["federation", "create", "friends"]).await;
    for name in (1..=count).map(|number| format!("gpu-{number}")) {
        let model = ModelServer::start().await;
        let config = json!({ "federation": { "maxConcurrentTasks": slots } });
        let provider = Node::start(&name, merged(model.config(), config)).await;
        provider.join(&client).await;
        provider.ok(&["share", "model", "lab/m"]).await;
        client.sees(&name, "model:lab/m").await;
        all.push((model, provider));
    }
    (client, all)
}

/// Text that compresses only by a quarter, as an image's base64 does.
pub(crate) fn noise(length: usize) -> String {
    let mut bytes = vec![0; length / 4 * 3];
    rand::fill(&mut bytes[..]);
    data_encoding::BASE64.encode(&bytes)
}

/// One field of each item of a list.
pub(crate) fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[track_caller]
pub(crate) fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Checks the value at each JSON pointer of `fields`. `null` stands for none.
#[track_caller]
pub(crate) fn assert_has(json: &Value, fields: Value) {
    for (pointer, value) in fields.as_object().unwrap() {
        assert_eq!(json.pointer(pointer).unwrap_or(&Value::Null), value, "{pointer} of {json}");
    }
}

/// Whether `program` can be started. If not, the test that needs it [`lacks`] it.
pub(crate) fn has(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).any(|folder| folder.join(program).is_file());
    if !found {
        lacks(program);
    }
    found
}

/// Waits until nothing is held and the two accounts are in sync, then checks that they are equal
/// and opposite and that both ledgers verify. Returns what `a` has paid `b`, and `b` has paid `a`.
pub(crate) async fn books_agree(a: &Node, b: &Node) -> (u64, u64) {
    let mut totals = (0, 0);
    until("the books agree", async || {
        let (Some(ours), Some(theirs)) = (a.settled_with(b).await, b.settled_with(a).await) else {
            return false;
        };
        totals = ours;
        ours == (theirs.1, theirs.0)
    })
    .await;
    for node in [a, b] {
        assert_eq!(node.json(&["ledger", "verify"]).await["faults"], json!([]));
    }
    totals
}

/// Writes `over` into `base`, object by object.
pub(crate) fn merged(mut base: Value, over: Value) -> Value {
    let (Some(fields), Value::Object(changes)) = (base.as_object_mut(), over.clone()) else {
        return over;
    };
    for (key, change) in changes {
        let old = fields.remove(&key).unwrap_or_default();
        fields.insert(key, merged(old, change));
    }
    base
}

/// For a test that cannot run on this machine: it says why, and in CI it fails.
pub(crate) fn lacks(what: &str) {
    assert!(std::env::var_os("CI").is_none(), "this test needs {what}");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let note = format!("SKIPPED {test}: it needs {what}\n");
    // Straight to the stream, past the harness that hides what a passing test prints.
    std::io::stderr().write_all(note.as_bytes()).unwrap();
    // For `tests/run`, which ends with the list.
    if let Some(list) = std::env::var_os("HANSA_SKIPPED") {
        File::options().append(true).open(list).unwrap().write_all(note.as_bytes()).unwrap();
    }
}
