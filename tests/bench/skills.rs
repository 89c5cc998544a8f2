//! A thousand skills: the time to load them, and their share of a prompt.

use std::time::Instant;

use serde_json::json;

use crate::support::{model::ModelServer, node::Node};

const SKILLS: usize = 1000;

pub(crate) async fn run() {
    let model = ModelServer::start().await;
    let mut node = Node::new("desk", model.config()).await;
    let bundled = node.json(&["skills", "list"]).await.as_array().unwrap().len();
    let about = "Reads, checks and files the reports of one harbour. Use it when a report is late, \
                 when its figures do not add up, or when the harbour master asks for a summary.";
    for number in 0..SKILLS {
        let head = format!("description: {about}\nkeywords: [harbour{number}, report, berth]");
        let body = "One step of the work, in a line of usual length.\n".repeat(150);
        node.put(&format!("skills/skill-{number}/SKILL.md"), format!("---\n{head}\n---\n{body}"));
    }
    let start = Instant::now();
    assert_eq!(node.json(&["skills", "list"]).await.as_array().unwrap().len(), bundled + SKILLS);
    println!("`skills list` with {SKILLS} skills: {:.0?}", start.elapsed());

    node.boot().await;
    for turn in ["the first task, which loads them", "the next"] {
        let start = Instant::now();
        assert_eq!(node.ask(json!({ "text": "the report of harbour777" })).await["status"], "done");
        let (time, prompt) = (start.elapsed(), model.last_system_prompt());
        assert!(prompt.contains("- skill-777: "));
        println!("  {turn}: {time:.1?}, with a system prompt of {} bytes", prompt.len());
    }
}
