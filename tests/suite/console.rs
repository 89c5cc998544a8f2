//! The console: its login over HTTP, and its pages in Chromium.

use reqwest::{Method, RequestBuilder, header};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    gateway::clients::passes,
    support::{
        assert_holds, browser,
        model::ModelServer,
        node::{Node, free_port},
        pair, tools,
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
    let Some(mut python) = browser::python(&Vec::from_iter(&hosts)).await else { return };
    let pytest = ["-m", "pytest", "-xq", "--tb=short", "-p", "no:cacheprovider", script];
    passes(python.env("MODEL_URL", &model.url).args(pytest)).await;
}

#[tokio::test]
async fn three_friends_in_chromium() {
    passes_in_chromium("test_console.py").await;
}

#[tokio::test]
async fn daily_use_in_chromium() {
    passes_in_chromium("test_daily_use.py").await;
}
