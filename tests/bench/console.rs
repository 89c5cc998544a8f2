//! The console in Chromium, on a host with 100,000 tasks in 10,000 conversations, and as many
//! served tasks, sessions, runs, tool calls, memories and ledger entries.

use std::time::Instant;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use crate::{
    forger::Forger,
    support::{browser, history::History, model::ModelServer, node::Node},
};

const TASKS: u32 = 100_000;
const CONVERSATIONS: u32 = 10_000;
const VOCABULARY: f64 = 50_000.0;

/// Words from `word1` on, each as common as its rank makes it in real text.
fn text(words: usize, random: &mut StdRng) -> String {
    let word = |_| format!("word{:.0}x", VOCABULARY.powf(random.random()).floor());
    Vec::from_iter((0..words).map(word)).join(" ")
}

/// Makes each task a turn with a prompt of 20 words and an answer of 150. Only the oldest says `zanzibar`.
fn converse(history: &History) {
    let random = &mut StdRng::seed_from_u64(1);
    let mut db = history.database();
    let tx = db.transaction().unwrap();
    let task = "UPDATE tasks SET session = ?2, long_texts = ?5,
                report = json_set(report, '$.session', ?2, '$.prompt', ?3, '$.text', ?4)
                WHERE id = unhex(printf('a%023x', ?1))";
    let turn = "INSERT INTO turns (task, conversation, addressees, task_row)
                SELECT id, session, '{}', rowid FROM tasks WHERE id = unhex(printf('a%023x', ?1))";
    for number in 1..=TASKS {
        let session = format!("talk-{}", (number - 1) / (TASKS / CONVERSATIONS));
        let prompt = text(20, random);
        let answer = text(150, random) + if number == 1 { " zanzibar" } else { "" };
        let whole = json!({ "answer": { "text": answer } }).to_string();
        let row = (number, session, prompt, format!("{answer:.200}"), whole);
        tx.prepare_cached(task).unwrap().execute(row).unwrap();
        tx.prepare_cached(turn).unwrap().execute([number]).unwrap();
    }
    tx.commit().unwrap();
}

pub(crate) async fn run() {
    let model = ModelServer::start().await;
    let mut history = History::start(&model).await;
    let mut desk = Node::start("desk", json!({})).await;
    desk.join(&history.host).await;
    let mut forger = Forger::new(&history.host, &desk, 29).await;
    desk.stop().await;
    history.host.stop().await;
    history.fill(1..=TASKS);
    converse(&history);
    forger.grow(&history.host, u64::from(TASKS) / 2);
    history.host.boot().await;

    let megabytes = || history.host.path("hansa.db").metadata().unwrap().len() / 1_000_000;
    let before = megabytes();
    let started = Instant::now();
    assert_eq!(history.page("/api/tasks?find=zanzibar").await.0.len(), 1);
    println!(
        "indexing them all at once: {:.1?}; the database grows from {before} to {} MB",
        started.elapsed(),
        megabytes()
    );
    let Some(mut python) = browser::python(&[&history.host]).await else { return };
    assert!(python.arg("measure.py").status().await.unwrap().success());
}
