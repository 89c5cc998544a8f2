use std::time::SystemTime;

use data_encoding::{BASE64, HEXLOWER};
use futures::future::join_all;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use super::{ended, file, prompts};
use crate::{
    agents::desk,
    grants::{assert_newest_has, try_to_write},
    support::{assert_holds, node::Node},
};

const SECRET: &str = "a long and random secret";

fn tag(secret: &str, signed: &str) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    mac.chain_update(signed).finalize().into_bytes().to_vec()
}

async fn post(node: &Node, hook: &str, headers: &[(&str, String)], body: &str) -> (u16, Value) {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = http.post(node.url(&format!("/webhooks/{hook}"))).body(body.to_owned());
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
    let reply = request.send().await.unwrap();
    (reply.status().as_u16(), reply.json().await.unwrap_or_default())
}

pub(crate) async fn as_github(node: &Node, hook: &str, secret: &str, body: &str) -> (u16, Value) {
    let signature = format!("sha256={}", HEXLOWER.encode(&tag(secret, body)));
    let delivery = rand::random::<u64>().to_string();
    post(node, hook, &[("X-Hub-Signature-256", signature), ("X-GitHub-Delivery", delivery)], body)
        .await
}

#[tokio::test]
async fn a_delivery_runs_once_however_often_it_comes_and_its_text_stays_text() {
    let hook = json!({ "secret": SECRET, "prompt": "Triage {{ payload.issue.title }}" });
    let (model, mut node) = desk(json!({ "webhooks": { "issues": hook } })).await;
    let body = json!({ "issue": { "title": "{{ 7 * 7 }} <b>" } }).to_string();
    let replies = join_all((0..8).map(|_| as_github(&node, "issues", SECRET, &body))).await;
    assert!(replies.iter().all(|reply| *reply == replies[0]), "{replies:?}");
    assert_eq!(replies[0].0, 202);
    let run = ended(&node, &replies[0].1).await;
    assert_eq!((&run["status"], &run["trigger"]), (&json!("done"), &json!("webhook:issues")));

    node.kill().await;
    node.boot().await;
    assert_eq!(as_github(&node, "issues", SECRET, &body).await, replies[0]);
    assert_eq!(prompts(&model), ["Triage {{ 7 * 7 }} <b>"]);
}

#[tokio::test]
async fn only_a_signed_delivery_that_fits_the_template_starts_anything() {
    let hooks = json!({
        "issues": { "secret": SECRET, "prompt": "{{ payload.title }}" },
        "open": { "prompt": "hi" },
        "unset": { "secret": "${secret:none}", "prompt": "hi" },
        "typo": { "secret": SECRET, "prompt": "{{ paylod }}" },
    });
    let (_model, node) = desk(json!({ "webhooks": hooks })).await;
    let warnings = node.json(&["config", "check"]).await.to_string();
    assert_holds(&warnings, &["it needs a secret", "there is no secret none", "names paylod"]);

    let body = r#"{"title": "x"}"#;
    let refusal = post(&node, "issues", &[], body).await;
    assert_eq!(refusal.0, 403);
    for (hook, secret) in [("issues", "wrong"), ("other", SECRET), ("open", ""), ("unset", "")] {
        assert_eq!(as_github(&node, hook, secret, body).await, refusal, "{hook}");
    }
    let (status, unfit) = as_github(&node, "issues", SECRET, "{}").await;
    assert_eq!(status, 400);
    assert_holds(&unfit.to_string(), &["payload.title"]);
    assert_eq!(as_github(&node, "issues", SECRET, &"x".repeat((1 << 20) + 1)).await.0, 413);
    assert_eq!(node.json(&["workflow", "list"]).await, json!([]));
}

#[tokio::test]
async fn a_standard_webhook_starts_a_workflow_once_for_each_id() {
    let (model, node) = desk(json!({})).await;
    let flow = "inputs: {note: }\nsteps: [{id: a, prompt: 'File {{ inputs.note }}'}]";
    let (secret, path) =
        (format!("whsec_{}", BASE64.encode(SECRET.as_bytes())), file(&node, "f.yaml", flow));
    let hook = json!({ "secret": secret, "workflow": path, "inputs": { "note": "{{ body }}" } });
    node.ok(&["config", "set", "webhooks.notes", &hook.to_string()]).await;
    let send = async |id: &str, age: u64| {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - age;
        let signature = format!("v1,{}", BASE64.encode(&tag(SECRET, &format!("{id}.{time}.milk"))));
        let headers = [
            ("webhook-id", id.into()),
            ("webhook-timestamp", time.to_string()),
            ("webhook-signature", signature),
        ];
        post(&node, "notes", &headers, "milk").await
    };
    let (first, again, second) = (send("1", 60).await, send("1", 0).await, send("2", 0).await);
    assert!(first == again && first != second);
    assert_eq!(send("3", 3600).await.0, 403);
    for (_, run) in [first, second] {
        assert_eq!(ended(&node, &run).await["text"], "echo: File milk");
    }
    assert_eq!(model.calls(), 2);
}

#[tokio::test]
async fn what_a_delivery_says_can_do_no_more_than_its_webhooks_trust_level() {
    let hook = json!({ "secret": SECRET, "prompt": "{{ body }}", "trust": "read-only" });
    let (_model, node) = desk(json!({ "webhooks": { "issues": hook } })).await;
    ended(&node, &as_github(&node, "issues", SECRET, &try_to_write()).await.1).await;
    assert_newest_has(
        &node,
        json!({ "kind": "automation", "name": "webhook:issues" }),
        "read-only",
    )
    .await;
}
