//! Search by meaning, with the real embedding model. The first run downloads 91 MB.

use hansa_models::{Caller, Encoder, Model};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    console::in_chromium,
    memory::{add, found},
    support::{each, node::Node, until},
};

async fn embedded(node: &Node) {
    // On a slow line, the download takes longer than any other wait.
    encoder().embed(&[], &Caller::unheard()).await.unwrap();
    until("all have vectors", async || node.json(&["memory", "status"]).await["unembedded"] == 0)
        .await;
}

fn encoder() -> Encoder {
    Encoder::new("sentence-transformers/all-MiniLM-L6-v2".into(), 256)
}

/// The vectors are those of sentence-transformers' `encode`, to four places.
#[tokio::test]
async fn the_vectors_agree_with_those_of_sentence_transformers() {
    for line in include_str!("data/vectors.jsonl").lines() {
        let (text, theirs): (String, Vec<f32>) = serde_json::from_str(line).unwrap();
        let (ours, usage) = encoder().embed(&[text], &Caller::unheard()).await.unwrap();
        let cosine: f32 = ours[0].iter().zip(&theirs).map(|(a, b)| a * b).sum();
        println!("measured: cosine {cosine} over {} tokens", usage.input_tokens);
        assert!((0.999..1.001).contains(&cosine));
    }
}

#[tokio::test]
async fn a_question_that_shares_no_word_finds_its_entry_here_and_on_a_peer() {
    let host = Node::start(
        "gpu",
        json!({ "memory": { "embed": { "model": "Xenova/all-MiniLM-L6-v2" } } }),
    )
    .await;
    let entries = [
        "Our puppy needs vaccinations every spring.",
        "Invoices go out on Fridays.",
        "Router sits behind sofa.",
    ];
    for entry in entries {
        add(&host, &[entry]).await;
    }
    embedded(&host).await;
    let question = "when should the dog see a vet";
    assert_eq!(found(&host, &["--by", "words", question]).await, json!([]));
    assert_eq!(found(&host, &[question]).await[0], entries[0]);

    host.ok(&["federation", "create", "friends"]).await;
    host.ok(&["share", "memory", "main"]).await;
    let peer = Node::start("laptop", json!({})).await;
    peer.join(&host).await;
    peer.sees("gpu", "memory:main").await;
    assert_eq!(found(&peer, &["--federation", question]).await[0], entries[0]);
}

#[tokio::test]
async fn memory_is_searched_by_meaning_in_chromium() {
    encoder().embed(&[], &Caller::unheard()).await.unwrap();
    in_chromium("memory_is_searched_by_meaning", &Node::start("desk", json!({})).await, &[]).await;
}

/// The entries and the questions were written and paired by a model that had not seen the search.
#[tokio::test]
async fn merged_search_recalls_no_less_than_either_half() {
    let lines = include_str!("data/memory-questions.tsv")
        .lines()
        .map(|line| line.split_once('\t').unwrap());
    let node = Node::start("desk", json!({})).await;
    let entries: Value = lines.clone().map(|(entry, _)| json!({ "content": entry })).collect();
    node.api(Method::POST, "/api/memory/import")
        .json(&json!({ "entries": entries }))
        .send()
        .await
        .unwrap();
    embedded(&node).await;
    let (questions, mut recalled) = (lines.filter(|(_, question)| !question.is_empty()), [0; 3]);
    for (entry, question) in questions.clone() {
        for (by, recalled) in
            [json!("words"), json!("meaning"), Value::Null].iter().zip(&mut recalled)
        {
            let search = node
                .api(Method::POST, "/api/memory/search")
                .json(&json!({ "query": question, "limit": 5, "by": by }));
            let hits: Value = search.send().await.unwrap().json().await.unwrap();
            *recalled += usize::from(
                each(&hits["hits"], "content").as_array().unwrap().contains(&json!(entry.trim())),
            );
        }
    }
    let [words, meaning, merged] = recalled;
    println!(
        "measured: of {}, words {words}, meaning {meaning}, merged {merged}",
        questions.clone().count()
    );
    assert!(questions.clone().count() >= 100);
    assert!(merged >= words.max(meaning) && merged * 10 >= questions.count() * 9);
}
