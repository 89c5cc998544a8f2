//! Tasks that go to the peer that has the skill.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{
    agent_pair, assert_holds, books_agree,
    model::{COST, ModelServer},
    node::{Node, text},
};

const PDF: &str =
    "description: Merges and splits PDF files\nkeywords: pdf, the\ntrigger: please\ntools: bash";

#[tokio::test]
async fn a_named_or_clearly_needed_skill_takes_the_task_to_its_peer_and_says_so() {
    let (model, own_model) = (ModelServer::start().await, ModelServer::start().await);
    let (provider, client) = agent_pair(&model, json!({})).await;
    client.ok(&["config", "set", "models", &own_model.config()["models"].to_string()]).await;
    provider.put_skill("pdf", PDF);
    client.sees("gpu", "skill:pdf").await;
    let said = async |args: &[&str]| text(&client.run(args).await.stderr);
    let merge = ["ask", "--session", "s", "merge a.pdf and b.pdf"];

    assert_holds(
        &said(&merge).await,
        &["it needs bash", "going on without that skill", "ran on laptop"],
    );
    provider.ok(&["trust", "laptop", "safe"]).await;
    assert_holds(
        &said(&merge).await,
        &["this needs the skill pdf, so it goes to gpu", "ran on gpu"],
    );
    assert_holds(&model.last_system_prompt(), &["The way of pdf."]);
    assert_holds(&said(&["ask", "--session", "s", "thanks"]).await, &["ran on laptop"]);
    assert_eq!(own_model.last_conversation().len(), 5);
    assert_holds(&said(&["ask", "please split the bill"]).await, &["ran on laptop"]);
    assert_holds(&own_model.last_system_prompt(), &["main@gpu has the skill pdf"]);
    assert_holds(
        &said(&["ask", "--skill", "PDF", "x"]).await,
        &["the skill pdf is on gpu", "ran on gpu"],
    );

    client.ok(&["config", "set", "federation.routing", "explicit"]).await;
    assert_holds(&said(&merge).await, &["gpu has a skill for this", "ran on laptop"]);
    client.fails(&["ask", "--skill", "pdf", "x"], "--peer").await;
    client.ok(&["config", "set", "federation.routing", "auto"]).await;
    client.put_skill("pdf", PDF);
    client.ok(&["agent", "reload"]).await;
    assert_holds(&said(&merge).await, &["ran on laptop"]);
    assert_eq!(books_agree(&client, &provider).await, (2 * COST, 0));
}

/// The percentage of the messages that need a peer which reach it, and of the others which stay.
/// The skills and the messages were written and labelled by a model that had not seen the matcher.
async fn route(skills: &str, messages: &str) -> (u32, u32) {
    let skills: BTreeMap<String, Vec<Value>> = serde_json::from_str(skills).unwrap();
    let model = ModelServer::start().await;
    let mut nodes = BTreeMap::new();
    for (host, skills) in &skills {
        let node = Node::start(host, model.config()).await;
        for skill in skills {
            let head =
                format!("description: {}\nkeywords: {}", skill["description"], skill["keywords"]);
            node.put_skill(skill["name"].as_str().unwrap(), &head);
        }
        node.ok(&["agent", "reload"]).await;
        nodes.insert(host.as_str(), node);
    }
    let laptop = nodes.remove("laptop").unwrap();
    laptop.ok(&["federation", "create", "friends"]).await;
    for (host, node) in &nodes {
        node.join(&laptop).await;
        node.ok(&["share", "agent", "main"]).await;
        laptop.sees(host, "agent:main").await;
    }

    // Of those that need a peer, and of the others: how many went where they should, of how many.
    let (mut needing, mut others) = ((0, 0), (0, 0));
    for line in messages.lines() {
        let (label, message) = line.split_once('\t').unwrap();
        let ran_on = laptop.ask(json!({ "text": message })).await["ran_on"].clone();
        let (right, all) = if label == "laptop" { &mut others } else { &mut needing };
        (*right, *all) = (*right + u32::from(ran_on == label), *all + 1);
    }
    println!("measured: {needing:?} went to the right peer; {others:?} stayed");
    (needing.0 * 100 / needing.1, others.0 * 100 / others.1)
}

#[tokio::test]
async fn free_text_is_routed_on_the_set_that_the_matcher_was_tuned_on() {
    let (right, stayed) =
        route(include_str!("data/routing-skills.json"), include_str!("data/routing-messages.tsv"))
            .await;
    assert!(right >= 80 && stayed >= 98, "{right} {stayed}");
}

#[tokio::test]
async fn free_text_is_routed_on_the_held_out_set() {
    let (right, stayed) = route(
        include_str!("data/held-out-skills.json"),
        include_str!("data/held-out-messages.tsv"),
    )
    .await;
    assert!(right >= 80 && stayed >= 98, "{right} {stayed}");
}
