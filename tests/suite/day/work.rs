//! What the three friends do all day. A call may fail while a host is away, but none may hang.

use std::{fs, time::Duration};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::{sync::RwLock, time::timeout};

use super::{Friends, MINUTE};
use crate::{
    assistant::servers::dovecot::letter,
    gateway::{CHAT, said},
    support::{node::Node, noise, until},
};

pub(super) const CHAT_ID: i64 = 42;
const SECOND: Duration = Duration::from_secs(1);
const TURNS_OF_A_SESSION: usize = 100;
const BATCH_ROWS: usize = 200;

#[derive(Debug, Default)]
struct Calls {
    answered: u32,
    failed: u32,
}

impl Calls {
    /// An answer that is whole holds `sign`.
    async fn make(&mut self, request: RequestBuilder, sign: &str) {
        let reply = timeout(5 * MINUTE, async { request.send().await?.text().await }).await;
        match reply.expect("a call hung").is_ok_and(|reply| reply.contains(sign)) {
            true => self.answered += 1,
            false => self.failed += 1,
        }
    }
}

#[derive(Debug)]
pub(super) struct Done {
    coding_turns: Calls,
    agent_tasks: Calls,
    traced_calls: Calls,
    chat_messages: u32,
    batches: u32,
    pub(super) mails: u32,
}

async fn post(host: &RwLock<Node>, path: &str, body: &Value) -> RequestBuilder {
    host.read().await.api(Method::POST, path).json(body)
}

/// A coding agent sends its whole conversation in each turn, over the slow link.
async fn code(friends: &Friends) -> Calls {
    let system = noise(20_000);
    let mut messages = Vec::new();
    let mut calls = Calls::default();
    while friends.goes_on_after(SECOND).await {
        if messages.len() == 2 * TURNS_OF_A_SESSION {
            messages.clear();
        }
        messages.push(json!({ "role": "user", "content": format!("paced 40 10 {}", noise(2000)) }));
        let body = json!({ "model": "lab/m", "system": system, "messages": messages, "max_tokens": 500, "stream": true });
        calls.make(post(&friends.laptop, "/v1/messages", &body).await, "message_stop").await;
        messages.push(json!({ "role": "assistant", "content": "Done." }));
    }
    calls
}

async fn keep_asking(friends: &Friends, host: &RwLock<Node>, model: &str) -> Calls {
    let mut calls = Calls::default();
    while friends.goes_on_after(3 * SECOND).await {
        calls.make(post(host, CHAT, &said(model, &noise(40))).await, "finish_reason").await;
    }
    calls
}

async fn chat(friends: &Friends) -> u32 {
    let mut sent = 0;
    while friends.goes_on_after(5 * SECOND).await {
        friends.telegram.write(CHAT_ID, json!({ "text": format!("Message {sent}") }));
        sent += 1;
    }
    until("the chat is answered", async || {
        friends.telegram.write(CHAT_ID, json!({ "text": "Good night" }));
        let answer =
            async { while !friends.telegram.wire.hears("42").await.contains("Good night") {} };
        timeout(10 * SECOND, answer).await.is_ok()
    })
    .await;
    sent
}

async fn mail(friends: &Friends) -> u32 {
    let mut sent = 0;
    while friends.goes_on_after(20 * SECOND).await {
        friends.dovecot.deliver(letter("", "bo@example.net", &format!("Letter {sent}"), "Hello"));
        sent += 1;
    }
    sent
}

/// Each batch is run again until it is whole, as its owner would do.
async fn batches(friends: &Friends) -> u32 {
    let mut whole = 0;
    while friends.goes_on_after(MINUTE).await {
        let [prompts, results] = ["txt", "jsonl"].map(|ending| format!("batch-{whole}.{ending}"));
        let home = friends.server.read().await.home().to_owned();
        let rows = (0..BATCH_ROWS).map(|row| format!("paced 5 20 {whole} {row}\n"));
        fs::write(home.join(&prompts), String::from_iter(rows)).unwrap();
        for attempt in 1.. {
            let mut batch = friends
                .server
                .read()
                .await
                .command(&["batch", &prompts, "--model", "lab/m", "-o", &results]);
            let ended = timeout(10 * MINUTE, batch.current_dir(&home).output())
                .await
                .expect("a batch hung")
                .unwrap();
            if ended.status.success() {
                break;
            }
            assert!(attempt < 20, "{ended:?}");
            friends.goes_on_after(5 * SECOND).await;
        }
        assert_eq!(
            fs::read_to_string(home.join(results))
                .unwrap()
                .matches(" word word word word word")
                .count(),
            BATCH_ROWS
        );
        whole += 1;
    }
    whole
}

pub(super) async fn all(friends: &Friends) -> Done {
    let (coding_turns, agent_tasks, traced_calls, chat_messages, batches, mails) = tokio::join!(
        code(friends),
        keep_asking(friends, &friends.laptop, "agent:clerk@server"),
        keep_asking(friends, &friends.server, "toy/m@gpu"),
        chat(friends),
        batches(friends),
        mail(friends),
    );
    let done = Done { coding_turns, agent_tasks, traced_calls, chat_messages, batches, mails };
    let calls = [&done.coding_turns, &done.agent_tasks, &done.traced_calls];
    assert!(
        calls.iter().all(|it| it.answered > it.failed)
            && done.chat_messages > 0
            && done.batches > 0,
        "{done:?}"
    );
    done
}
