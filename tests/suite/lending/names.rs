//! Which model a name means, and which offer of it is tried first.

use serde_json::json;

use super::{answered_by, group, lending};
use crate::{
    gateway::{CHAT, post, said},
    support::{
        canned::{Canned, refuses},
        merged,
        model::ModelServer,
        node::Node,
        providers, until,
    },
};

#[tokio::test]
async fn a_name_without_its_group_works_when_it_is_clear() {
    let model = ModelServer::start().await;
    let more = json!({ "models": { "lab": { "models": { "Qwen3:8b": {}, "m": {} } } } });
    let config =
        merged(merged(model.config(), more), group(&model, "other", json!({ "id": "else" })));
    let (gpu, laptop) = lending(config, &["qwen3", "lab/m"]).await;
    laptop.sees("gpu", "model:lab/m").await;
    for node in [&gpu, &laptop] {
        assert_eq!(answered_by(node, json!({ "model": "qwen3" })).await, "lab/Qwen3:8b@gpu");
    }
    assert_eq!(post(&laptop, CHAT, &said("m", "hi")).await.0, 200);
    gpu.ok(&["share", "model", "other/m"]).await;
    laptop.sees("gpu", "model:other/m").await;
    for node in [&gpu, &laptop] {
        node.fails(&["ask", "hi", "--model", "m"], "m could be any of lab/m, other/m").await;
    }
}

#[tokio::test]
async fn one_model_in_two_groups_fails_over() {
    let broken = Canned::start([refuses(401, "no")]).await;
    let group_of = |name: &str, url: &str| json!({ "models": { name: { "provider": "openai-compat", "apiBaseUrl": url, "models": { "m": {} } } } });
    let (gpu, laptop) = lending(group_of("lab", &broken.url), &["lab/m"]).await;
    let model = ModelServer::start().await;
    let server = Node::start("server", group_of("attic", &model.url)).await;
    server.join(&gpu).await;
    server.ok(&["share", "model", "attic/m", "--price", "2,8"]).await;
    laptop.sees("server", "model:attic/m").await;
    assert_eq!(answered_by(&laptop, json!({ "model": "lab/m" })).await, "attic/m@server");
    assert_eq!(broken.requests.lock().len(), 1);
}

#[tokio::test]
async fn a_tier_that_is_a_list_is_a_chain_for_agents_and_for_the_gateway() {
    let broken = Canned::start([(); 3].map(|()| refuses(401, "no"))).await;
    let model = ModelServer::start().await;
    let tiers = json!({ "defaults": { "tiers": { "smart": ["gone/m", "api/m", "lab/m"], "one": "lab/m" } } });
    let node =
        Node::start("desk", merged(merged(broken.config("openai"), model.config()), tiers)).await;
    assert_eq!(answered_by(&node, json!({ "model": "smart" })).await, "lab/m@desk");
    for stream in [false, true] {
        let request = merged(said("smart", "hi"), json!({ "stream": stream }));
        assert_eq!(post(&node, CHAT, &request).await.0, 200);
    }
    assert_eq!((broken.requests.lock().len(), model.calls()), (3, 3));
    assert_eq!(node.json(&["config", "show", "defaults.tiers.one"]).await, "lab/m");
    node.fails(&["config", "set", "defaults.tiers.one", "[]"], "it names no model").await;
}

#[tokio::test]
async fn a_session_keeps_its_model() {
    let model = ModelServer::start().await;
    let config = merged(model.config(), group(&model, "zoo", json!({ "id": "else" })));
    let (gpu, mut laptop) = lending(config, &["zoo/m"]).await;
    assert_eq!(answered_by(&laptop, json!({ "session": "unasked" })).await, "zoo/m@gpu");
    gpu.ok(&["share", "model", "lab/m", "--free"]).await;
    laptop.sees("gpu", "model:lab/m").await;
    laptop.while_stopped(|_| Ok(())).await;
    assert_eq!(answered_by(&laptop, json!({ "session": "unasked" })).await, "zoo/m@gpu");
    assert_eq!(answered_by(&laptop, json!({ "session": "new" })).await, "lab/m@gpu");

    for (named, used) in [
        (json!("zoo/m"), "zoo"),
        (json!(null), "zoo"),
        (json!("default"), "lab"),
        (json!(null), "lab"),
    ] {
        assert_eq!(
            answered_by(&gpu, json!({ "session": "own", "model": named })).await,
            format!("{used}/m@gpu")
        );
    }
    answered_by(&gpu, json!({ "session": "own", "model": "zoo/m" })).await;
    gpu.ok(&["sessions", "clear", "own"]).await;
    assert_eq!(answered_by(&gpu, json!({ "session": "own" })).await, "lab/m@gpu");
}

#[tokio::test]
async fn at_equal_price_the_faster_host_is_tried_first() {
    let (client, all) = providers(2, 4).await;
    for slow in [0, 1] {
        for (number, (_, provider)) in all.iter().enumerate() {
            let prompt = if number == slow { "paced 40 25" } else { "paced 40 0" };
            // Enough for the mean to forget the round before.
            for _ in 0..1 + slow * 5 {
                answered_by(provider, json!({ "text": prompt })).await;
            }
        }
        until("the cards say so", async || {
            let models = client.json(&["models"]).await;
            let speed = |number: usize| {
                let mut offers = models.as_array().unwrap().iter();
                offers.find(|it| it["host"] == all[number].1.name)?["tokens_per_second"].as_u64()
            };
            speed(slow).zip(speed(1 - slow)).is_some_and(|(slow, fast)| slow < fast)
        })
        .await;
        assert_eq!(
            answered_by(&client, json!({})).await,
            format!("lab/m@{}", all[1 - slow].1.name)
        );
    }
}

#[tokio::test]
async fn a_peers_full_name_does_not_come_to_mean_a_paid_model_here() {
    let model = ModelServer::start().await;
    let (_gpu, laptop) = lending(model.config(), &["lab/m"]).await;
    let models = json!({ "lab/m": { "cost": { "input": 1, "output": 1 } } });
    let router = json!({ "provider": "openai-compat", "apiBaseUrl": model.url, "models": models });
    laptop.ok(&["config", "set", "models.router", &router.to_string()]).await;
    laptop.sees("gpu", "model:lab/m").await;
    assert_eq!(answered_by(&laptop, json!({ "model": "lab/m" })).await, "lab/m@gpu");
}
