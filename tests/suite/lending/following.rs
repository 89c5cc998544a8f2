//! Offers follow what each kind of server says that it has.

use serde_json::{Value, json};

use super::{lending, sees_offers};
use crate::support::{
    assert_has, assert_holds,
    canned::{Canned, refuses, says},
    each, merged,
    node::{Node, free_port, text},
    until,
};

pub(super) fn listed(owner: &str, ids: &[&str]) -> Value {
    json!({ "/v1/models": { "data": Vec::from_iter(ids.iter().map(|id| json!({ "id": id, "owned_by": owner }))) } })
}

fn following(url: &str) -> Value {
    json!({ "models": { "lab": { "provider": "openai-compat", "apiBaseUrl": format!("{url}/v1"), "allModels": true } } })
}

#[tokio::test]
async fn a_whole_groups_offers_come_and_go_with_its_servers_list_and_outlast_its_absence() {
    let server = Canned::start([]).await.stating(listed("vllm", &["Org/one"]));
    let (mut gpu, laptop) = lending(following(&server.url), &["lab/*"]).await;
    sees_offers(&laptop, json!(["model:lab/Org/one"])).await;
    *server.facts.lock() = listed("vllm", &["two", "three", "bad\nname"]);
    sees_offers(&laptop, json!(["model:lab/three", "model:lab/two"])).await;
    gpu.ok(&["share", "model", "two", "--free"]).await;
    gpu.fails(&["unshare", "model", "three"], "only as part of model:lab/*").await;
    gpu.ok(&["models", "remove", "three"]).await;
    sees_offers(&laptop, json!(["model:lab/two"])).await;
    assert_eq!(laptop.peer("gpu").await["prices"]["model:lab/two"]["input_micro"], 0);

    gpu.stop().await;
    gpu.ok(&[
        "config",
        "set",
        "models.lab.apiBaseUrl",
        &format!("http://127.0.0.1:{}/v1", free_port()),
    ])
    .await;
    gpu.boot().await;
    assert_eq!(gpu.json(&["status"]).await["models"], json!(["lab/two"]));
    until("the reason arrives", async || {
        laptop.peer("gpu").await["withdrawn"]["model:lab/two"].is_string()
    })
    .await;
    sees_offers(&laptop, json!([])).await;
    laptop.fails(&["ask", "hi"], "cannot serve it: the model server at http://127.0.0.1").await;
    assert_holds(&laptop.ok(&["peers"]).await, &["gpu cannot serve:", "cannot be reached"]);
    gpu.ok(&["models", "remove", "lab"]).await;
    assert_eq!(gpu.json(&["status"]).await["models"], json!([]));
}

#[tokio::test]
async fn a_misspelt_model_is_not_on_offer() {
    let server = Canned::start([refuses(404, "The model `lama` does not exist")])
        .await
        .stating(listed("vllm", &["llama"]));
    let misspelt = json!({ "models": { "lab": { "allModels": false, "models": { "lama": {} } } } });
    let (gpu, laptop) = lending(merged(following(&server.url), misspelt), &[]).await;
    let said = text(&gpu.run(&["share", "model", "lab/lama"]).await.stderr);
    assert_holds(&said, &["is not on offer: its server has no model lama"]);
    until("the reason arrives", async || laptop.peer("gpu").await["withdrawn"] != json!({})).await;
    laptop.fails(&["ask", "hi", "--model", "lab/lama"], "its server has no model lama").await;

    // An unknown server may answer to an id that it does not list, so only a call can tell.
    *server.facts.lock() = listed("someone", &["llama"]);
    laptop.sees("gpu", "model:lab/lama").await;
    laptop.fails(&["ask", "hi"], "does not exist").await;
    sees_offers(&laptop, json!([])).await;
}

#[tokio::test]
async fn lm_studio_says_what_is_loaded_and_is_unloaded_at_a_pause() {
    let details = json!({ "/api/v1/models": { "models": [
        { "key": "big", "type": "llm", "params_string": "32B", "loaded_instances": [{ "id": "big" }] },
        { "key": "idle", "type": "llm", "loaded_instances": [] },
        { "key": "nomic", "type": "embedding", "loaded_instances": [] },
    ] } });
    let facts = merged(listed("organization_owner", &["big", "idle", "nomic"]), details);
    let server = Canned::start([says("hi"), says("")]).await.stating(facts);
    let (gpu, laptop) = lending(following(&server.url), &[]).await;
    let said = text(&gpu.run(&["share", "model", "lab/*"]).await.stderr);
    assert_holds(&said, &["--price 4,16 would fit the 32.0 billion parameters of lab/big"]);
    laptop.sees("gpu", "model:lab/nomic").await;
    let models = laptop.json(&["models"]).await;
    assert_eq!(each(&models, "loaded"), json!([true, false, false]));
    assert_eq!(each(&models, "embedding"), json!([false, false, true]));
    laptop.ok(&["ask", "hi"]).await;
    assert_eq!(server.request(0)["model"], "big");

    gpu.ok(&["share", "pause"]).await;
    until("it is unloaded", async || server.requests.lock().len() == 2).await;
    assert_has(
        &server.request(1),
        json!({ "/path": "/api/v1/models/unload", "/instance_id": "big" }),
    );
}

#[tokio::test]
async fn more_models_than_a_card_holds_leave_it_valid_and_are_said() {
    let ids: Vec<_> = (0..600).map(|number| format!("{number:040}")).collect();
    let server = Canned::start([])
        .await
        .stating(listed("vllm", &Vec::from_iter(ids.iter().map(String::as_str))));
    let gpu = Node::start("gpu", following(&server.url)).await;
    let (gpu, laptop) = super::lend(gpu, &["lab/*"]).await;
    laptop.sees("gpu", &format!("model:lab/{}", ids[0])).await;
    assert_eq!(
        gpu.json(&["share"]).await[0]["problem"],
        "some of its models do not fit on the card"
    );
}
