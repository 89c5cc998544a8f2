//! The console: its login over HTTP, and its pages in Chromium.

use reqwest::{Method, RequestBuilder, header};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    gateway::clients::passes,
    support::{
        assert_has, assert_holds, browser,
        history::History,
        model::{COST, ModelServer},
        node::{Node, free_port},
        pair, tools, until,
    },
};

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_link_logs_in_once_and_neither_cookie_nor_proof_is_enough_alone() {
    let mut node = Node::start("desk", json!({})).await;
    let link = node
        .command(&["web"])
        .env_remove("DISPLAY")
        .env_remove("WAYLAND_DISPLAY")
        .output()
        .await
        .unwrap();
    let link = String::from_utf8(link.stdout).unwrap();
    let code = link.trim().strip_prefix(&node.url("/login#")).unwrap();
    let log_in = || node.bare(Method::POST, "/login").json(&json!({ "code": code }));
    let login = log_in().send().await.unwrap();
    assert_eq!(status(log_in()).await, 401);
    let set = login.headers()[header::SET_COOKIE].to_str().unwrap().to_owned();
    assert_holds(&set, &["HttpOnly", "SameSite=Strict"]);
    let (cookie, proof) =
        (set.split(';').next().unwrap(), login.json::<Value>().await.unwrap()["proof"].clone());
    let statuses = async |node: &Node, cookie: &str, proof: &str| {
        let get = |path| {
            status(
                node.bare(Method::GET, path)
                    .header(header::COOKIE, cookie)
                    .header("x-hansa-proof", proof),
            )
        };
        [get("/").await, get("/console/main.js").await, get("/api/status").await]
    };
    let proof = proof.as_str().unwrap();
    assert_eq!(statuses(&node, "", proof).await, [401; 3]);
    assert_eq!(statuses(&node, cookie, "").await, [200, 200, 401]);
    let outside = node.bare(Method::GET, "/console/..%2FCargo.toml").header(header::COOKIE, cookie);
    assert_eq!(status(outside).await, 404);
    node.while_stopped(|_| Ok(())).await;
    assert_eq!(statuses(&node, cookie, proof).await, [200; 3]);

    node.ok(&["config", "set", "channels.web.enabled", "false"]).await;
    assert_eq!(statuses(&node, cookie, proof).await, [404, 404, 401]);
    node.fails(&["web"], "channels.web.enabled").await;
    node.ok(&["config", "set", "channels.web.enabled", "true"]).await;
    node.ok(&["config", "set", "gateway.auth.token", "another"]).await;
    assert_eq!(statuses(&node, cookie, proof).await, [401; 3]);
}

#[tokio::test]
async fn the_history_adds_up_and_a_changed_entry_fails_its_check() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let task = client.json(&["ask", "hi"]).await["task_id"].as_str().unwrap().to_owned();
    provider.ok(&["credits", "give", "laptop", "2"]).await;
    crate::support::books_agree(&client, &provider).await;
    let get = async |path: &str| {
        client.api(Method::GET, path).send().await.unwrap().json::<Value>().await.unwrap()
    };
    let history = get("/api/credits/history").await;
    assert_eq!(
        history["by_peer"],
        json!([{ "name": "gpu", "earned_micro": 2_000_000, "spent_micro": 30 }])
    );
    assert_eq!(
        history["by_model"],
        json!([{ "name": "lab/m", "earned_micro": 0, "spent_micro": 30 }])
    );
    let balances = history["balances"].as_array().unwrap();
    assert_eq!(
        [&balances[0], balances.last().unwrap()].map(|it| &it["balance_micro"]),
        [1_000_000_000, 1_001_999_970]
    );

    let faults = async || {
        let proofs = get(&format!("/api/ledger/{task}/proof")).await;
        proofs[0]["signatures"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| !it["fault"].is_null())
            .collect::<Vec<_>>()
    };
    assert_eq!(faults().await, [false; 3]);
    let spoil = "UPDATE entries SET header = CAST(substr(header, 1, length(header) - 8) || zeroblob(8) AS BLOB) WHERE kind = 'payment'";
    rusqlite::Connection::open(client.path("hansa.db")).unwrap().execute(spoil, []).unwrap();
    assert_eq!(faults().await, [false, false, true]);
}

#[tokio::test]
async fn the_pages_fit_the_types_of_the_openapi_document() {
    let packages = "typescript@5.9.3 openapi-typescript@7.13.0";
    let Some(bin) = tools::npm("typescript", packages).await else { return };
    let node = Node::start("desk", json!({})).await;
    let document = node.api(Method::GET, "/api/openapi.json").send().await.unwrap();
    node.put("types/openapi.json", document.bytes().await.unwrap());
    let folder = node.path("types");
    let mut copy = Command::new("cp");
    copy.current_dir(env!("CARGO_MANIFEST_DIR"));
    passes(copy.args(["-R", "tests/browser/types/.", "node/gateway/console"]).arg(&folder)).await;
    let mut write = Command::new(bin.join("openapi-typescript"));
    write.args(["openapi.json", "--default-non-nullable=false", "--output", "openapi.d.ts"]);
    passes(write.current_dir(&folder)).await;
    passes(Command::new(bin.join("tsc")).current_dir(&folder)).await;
}

/// With `HANSA_SHOTS=FOLDER` it saves a picture of each page there.
async fn passes_in_chromium(script: &str) {
    let (model, mut hosts) = (ModelServer::start().await, Vec::new());
    for name in ["gpu", "laptop", "o'neil"] {
        let config = json!({ "gateway": { "port": free_port() }, "memory": { "embed": { "provider": "none" } } });
        hosts.push(Node::new(name, config).await);
    }
    pytest(script, &Vec::from_iter(&hosts), &[("MODEL_URL", &model.url)]).await;
}

/// Runs one test of `test_prepared.py` on a host that is running. Returns false if it was skipped.
pub(crate) async fn in_chromium(test: &str, host: &Node, env: &[(&str, &str)]) -> bool {
    pytest(&format!("test_prepared.py::test_{test}"), &[host], env).await
}

async fn pytest(tests: &str, hosts: &[&Node], env: &[(&str, &str)]) -> bool {
    let Some(mut python) = browser::python(hosts).await else { return false };
    let pytest = ["-m", "pytest", "-xq", "--tb=short", "-p", "no:cacheprovider", tests];
    passes(python.envs(env.iter().copied()).args(pytest)).await;
    true
}

#[tokio::test]
async fn what_a_revoked_peer_owes_is_waived_in_chromium() {
    let model = ModelServer::start().await;
    let (mut provider, mut client) = pair(&model).await;
    client.ok(&["ask", "hi"]).await;
    client.ok(&["ask", "--detach", "hold"]).await;
    model.holds(1).await;
    client.kill().await;
    model.release();
    until("it is billed", async || provider.account("laptop").await["due_micro"] == COST).await;
    provider.ok(&["revoke", "laptop"]).await;
    if !in_chromium("a_revoked_peers_account_is_closed", &provider, &[]).await {
        provider.ok(&["credits", "waive", "laptop"]).await;
    }
    provider.while_stopped(|_| Ok(())).await;
    let closed = json!({ "/state": "closed", "/due_micro": 0, "/received_micro": COST });
    assert_has(&provider.account("laptop").await, closed);
    provider.ok(&["ledger", "verify"]).await;
    provider.fails(&["credits", "waive", "laptop"], "no unpaid").await;
}

#[tokio::test]
async fn a_long_history_is_paged_and_searched_in_chromium() {
    let model = ModelServer::start().await;
    let history = History::start(&model).await;
    history.host.ok(&["ask", &format!("{} Zanzibar", "Far away. ".repeat(100))]).await;
    history.fill(1..=300);
    in_chromium("old_rows_are_found", &history.host, &[]).await;
}

#[tokio::test]
async fn three_friends_in_chromium() {
    passes_in_chromium("test_console.py").await;
}

#[tokio::test]
async fn daily_use_in_chromium() {
    passes_in_chromium("test_daily_use.py").await;
}
