//! TLS, proxies, and where a password is refused.

use std::process::Stdio;

use reqwest::{Certificate, Client, RequestBuilder};
use serde_json::json;
use tokio::process::Command;

use super::{Browser, PASSWORD, refused};
use crate::{
    console::in_chromium,
    gateway::clients::passes,
    support::{
        assert_holds, has,
        model::ModelServer,
        node::{Node, free_port, text},
        pair, until,
    },
};

/// Writes `cert.pem` and `key.pem` for `localhost` and `address`, and returns a client that trusts only that.
async fn certify(node: &Node, address: &str) -> Client {
    let mut openssl = Command::new("openssl");
    let words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost \
                 -keyout key.pem -out cert.pem -addext basicConstraints=critical,CA:FALSE -addext";
    openssl
        .args(words.split_whitespace())
        .arg(format!("subjectAltName=DNS:localhost,IP:{address}"));
    passes(openssl.current_dir(node.home())).await;
    let certificate =
        Certificate::from_pem(&std::fs::read(node.path("cert.pem")).unwrap()).unwrap();
    Client::builder()
        .no_proxy()
        .tls_certs_only([certificate])
        .pool_max_idle_per_host(0)
        .build()
        .unwrap()
}

async fn serve_tls(node: &Node) {
    node.ok(&["config", "set", "gateway.tls", r#"{ cert: "cert.pem", key: "key.pem" }"#]).await;
}

fn log_in_at(client: &Client, base: &str) -> RequestBuilder {
    client
        .post(format!("{base}/login/password"))
        .json(&json!({ "name": "ann", "password": PASSWORD }))
}

#[tokio::test]
async fn a_renewed_certificate_is_served_at_once_and_a_broken_one_is_not() {
    if !has("openssl") {
        return;
    }
    let node = Node::start("home", json!({})).await;
    Browser::of_new(&node, "ann", &[]).await;
    let https = node.url("").replace("http:", "https:");
    let old = certify(&node, "127.0.0.1").await;
    serve_tls(&node).await;
    Browser::from(log_in_at(&old, &https)).await;
    assert!(node.ok(&["user", "add", "bob"]).await.starts_with(&https));

    node.put("key.pem", "half written");
    Browser::from(log_in_at(&old, &https)).await;
    assert_holds(&text(&node.run(&["status"]).await.stdout), &["gateway.tls", "key.pem"]);
    let new = certify(&node, "127.0.0.1").await;
    Browser::from(log_in_at(&new, &https)).await;
    assert!(log_in_at(&old, &https).send().await.unwrap_err().is_connect());
    assert_eq!(node.json(&["status"]).await["problems"], json!([]));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_password_from_another_machine_needs_tls_or_a_tailnet() {
    use crate::namespaces::{WORLD, isolated, run};
    if !has("openssl") || !isolated() {
        return;
    }
    // A carrier's range is the same as a tailnet's.
    for (name, address) in [("tailscale0", "100.64.0.1"), ("mobile0", "100.65.0.1")] {
        run(
            &[],
            &format!(
                "ip link add {name} type bridge; ip link set {name} up; ip address add {address}/24 dev {name}"
            ),
        );
    }
    let port = free_port();
    let node = Node::start("home", json!({ "gateway": { "bind": "local", "port": port } })).await;
    Browser::of_new(&node, "ann", &[]).await;
    let client = certify(&node, WORLD).await;
    serve_tls(&node).await;
    for address in [WORLD, "100.65.0.1"] {
        let plain = || log_in_at(&client, &format!("http://{address}:{port}"));
        refused(plain(), 403, "a password needs HTTPS").await;
        refused(plain().header("x-forwarded-proto", "https"), 403, "gateway.proxies").await;
    }
    Browser::from(log_in_at(&client, &format!("https://{WORLD}:{port}"))).await;
    Browser::from(log_in_at(&client, &format!("http://100.64.0.1:{port}"))).await;
}

#[tokio::test]
async fn behind_a_real_caddy_a_password_needs_the_proxy_named_and_its_tls() {
    if !has("openssl") || !has("caddy") {
        return;
    }
    let node = Node::start("home", json!({})).await;
    Browser::of_new(&node, "ann", &[]).await;
    let client = certify(&node, "127.0.0.1").await;
    let [https, http] =
        ["https", "http"].map(|scheme| format!("{scheme}://localhost:{}", free_port()));
    let pass_on = format!("bind 127.0.0.1\nreverse_proxy {}", node.url(""));
    node.put("Caddyfile", format!("{{\nadmin off\nauto_https off\n}}\n{https} {{\ntls cert.pem key.pem\n{pass_on}\n}}\n{http} {{\n{pass_on}\n}}\n"));
    let mut caddy = Command::new("caddy");
    caddy.arg("run").current_dir(node.home()).stderr(Stdio::null()).kill_on_drop(true);
    let _caddy = caddy
        .envs(["XDG_CONFIG_HOME", "XDG_DATA_HOME"].map(|it| (it, node.home())))
        .spawn()
        .unwrap();
    for base in [&https, &http] {
        until("Caddy listens", async || client.get(format!("{base}/health")).send().await.is_ok())
            .await;
    }
    refused(log_in_at(&client, &https), 403, "has not named in gateway.proxies").await;
    node.ok(&["config", "set", "gateway.proxies", r#"["127.0.0.1"]"#]).await;
    Browser::from(log_in_at(&client, &https)).await;
    refused(log_in_at(&client, &http), 403, "a password needs HTTPS").await;
}

#[tokio::test]
async fn a_user_from_invitation_to_removal_in_chromium() {
    if !has("openssl") || !has("oathtool") {
        return;
    }
    let model = ModelServer::start().await;
    let (_gpu, node) = pair(&model).await;
    node.ok(&["config", "set", "memory.embed.provider", "none"]).await;
    certify(&node, "127.0.0.1").await;
    serve_tls(&node).await;
    if in_chromium("a_user_from_invitation_to_removal", &node, &[]).await {
        assert_eq!(node.json(&["user", "list"]).await, json!([]));
        assert_eq!(std::fs::read_dir(node.path("users")).unwrap().count(), 0);
    }
}
