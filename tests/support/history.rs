//! A long history, written straight into a host's tables. Many rows share each time.

use std::ops::RangeInclusive;

use reqwest::Method;
use serde_json::{Value, json};

use super::{books_agree, merged, model::ModelServer, node::Node};

/// The oldest rows have a peer, a trigger, a partition and a context that no later row has.
pub(crate) const RARE: u32 = 200;

/// Each adds a row for every `i` of the table `new`. What is costly to make up is copied from the
/// table's first row, which is real.
const FILL: &str = "
    INSERT INTO tasks (id, running, session, day, charged, report)
    SELECT unhex(printf('a%023x', i)), 0, session, 0, 0, json_set(report,
        '$.task_id', printf('a%023x', i), '$.session', session,
        '$.created_at', strftime('%FT%TZ', at / 1000, 'unixepoch'))
    FROM (SELECT *, 'a2a::' || kind AS session FROM new), (SELECT report FROM tasks LIMIT 1);

    INSERT INTO deals (task, peer, serving, at, signed_order, stage, live)
    SELECT unhex(printf('b%023x', i)), peer, 1, new.at, signed_order, stage, 0
    FROM new, (SELECT * FROM deals LIMIT 1);

    INSERT INTO blocks (owner, agent, session, task, at, messages)
    SELECT x'', 'main', 'short-' || i, unhex(printf('a%023x', i)), at,
        json_array(json_object('role', 'user', 'content', 'hi')) FROM new;
    INSERT INTO blocks (owner, agent, session, task, at, messages)
    SELECT x'', 'main', 'long', unhex(printf('c%023x', i)), at, json_array(
        json_object('role', 'user', 'content', 'ask ' || i),
        json_object('role', 'assistant', 'content', 'answer ' || i)) FROM new WHERE i % 2 = 0;

    INSERT INTO tool_calls (at, task, agent, peer, tool, arguments, outcome)
    SELECT at, unhex(printf('a%023x', i)), 'main', iif(kind = 'rare', 'laptop', NULL), 'bash', '{}',
        'done' FROM new;

    INSERT INTO runs (id, trigger, running, text, report)
    SELECT unhex(printf('d%023x', i)), 'schedule:' || kind, 0, '', json_object(
        'run_id', printf('d%023x', i), 'name', kind, 'trigger', 'schedule:' || kind,
        'status', 'done', 'started_at', strftime('%FT%TZ', at / 1000, 'unixepoch'),
        'cost_micro', 0, 'text', '', 'steps', json_array()) FROM new;

    INSERT OR IGNORE INTO partitions (host, name, version) VALUES (x'', 'rare', 1), (x'', 'common', 1);
    INSERT INTO memories (row, id, version, content, source, importance, created_at, updated_at, pinned)
    SELECT (number << 32) + i, unhex(printf('%016x', i)), 1, 'note ' || i, '', 500, 0, i / 20000, 0
    FROM new CROSS JOIN partitions ON name = kind;

    INSERT INTO usage (day, agent, model, peer, key, served, calls, input, output, reasoning, estimated, cost_micro)
    SELECT unixepoch() / 86400 - 1001 + i / 100, 'main', 'lab/' || (i % 100), '', '',
        0, 1, 10, 5, 0, 0, 0 FROM new;

    INSERT INTO batch_rows (batch, edition, place, hash, line, open, state, request)
    SELECT batch, edition, place + i, randomblob(32), line + i, open, state, request
    FROM new, (SELECT * FROM batch_rows LIMIT 1);
";

/// A founder `gpu` that has run one task, served one for `laptop`, and opened a batch.
pub(crate) struct History {
    pub(crate) host: Node,
    pub(crate) laptop: Node,
    /// The path of the batch's rows.
    pub(crate) batch_rows: String,
}

impl History {
    pub(crate) async fn start(model: &ModelServer) -> Self {
        let memory = json!({ "memory": { "embed": { "provider": "none" } } });
        let host = Node::start("gpu", merged(model.config(), memory)).await;
        host.ok(&["federation", "create", "friends"]).await;
        host.ok(&["share", "model", "lab/m"]).await;
        let laptop = Node::start("laptop", json!({})).await;
        laptop.join(&host).await;
        laptop.sees("gpu", "model:lab/m").await;
        laptop.ok(&["ask", "hi"]).await;
        books_agree(&laptop, &host).await;
        host.ok(&["ask", "hi"]).await;
        // A host reads no memory until it has been used.
        host.ok(&["memory", "add", "Herring is dear."]).await;
        let post = async |path: &str, body: Value| -> Value {
            let reply = host.api(Method::POST, path).json(&body).send().await.unwrap();
            reply.error_for_status().unwrap().json().await.unwrap()
        };
        let batch = post("/api/batches", json!({ "name": "rows" })).await;
        let batch_rows = format!("/api/batches/{}/rows", batch["batch_id"].as_str().unwrap());
        let request = json!({ "messages": [{ "role": "user", "content": "hi" }] });
        post(&batch_rows, json!([{ "line": 1, "request": request }])).await;
        Self { host, laptop, batch_rows }
    }

    pub(crate) fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.host.path("hansa.db")).unwrap()
    }

    /// Adds the rows with these numbers to every list but the ledger.
    pub(crate) fn fill(&self, rows: RangeInclusive<u32>) {
        let (first, last) = rows.into_inner();
        let script = format!(
            "PRAGMA cache_size = -500000;
             CREATE TEMP TABLE new AS
             WITH RECURSIVE numbers (i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM numbers WHERE i < {last})
             SELECT i, (4000000000 + i / 7) * 1000 AS at, iif(i <= {RARE}, 'rare', 'common') AS kind
             FROM numbers;
             BEGIN IMMEDIATE; {FILL} COMMIT;"
        );
        self.database().execute_batch(&script).unwrap();
    }

    /// The rows that a `GET` gives, and the cursor of the next page.
    pub(crate) async fn page(&self, path: &str) -> (Vec<Value>, Option<String>) {
        let reply = self.host.api(Method::GET, path).send().await.unwrap();
        assert_eq!(reply.status(), 200, "{path}: {}", reply.text().await.unwrap());
        let next = reply.headers().get("x-hansa-next").map(|next| next.to_str().unwrap().into());
        (reply.json().await.unwrap(), next)
    }

    /// The result of A2A's `ListTasks`.
    pub(crate) async fn a2a_page(&self, params: &Value) -> Value {
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "ListTasks", "params": params });
        let reply = self.host.api(Method::POST, "/a2a").json(&call).send().await.unwrap();
        let reply: Value = reply.json().await.unwrap();
        assert!(reply["error"].is_null(), "{reply}");
        reply["result"].clone()
    }
}
