//! Memory across the federation: what is shared is found and followed, and nothing else leaves.

use std::fs;

use hansa_protocol::{MemoryAsk, MemoryId, Note, Revision, Timestamp, Verified, wire::Message};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    memory::{add, found, words_only},
    rogue::Rogue,
    support::{
        agent_pair, assert_holds, books_agree, each,
        model::ModelServer,
        node::{Node, text},
        pair, until,
    },
};

/// The first shares `team`, and the others follow it.
async fn author_and_followers() -> [Node; 3] {
    let author = Node::start("gpu", words_only(json!({}))).await;
    author.ok(&["federation", "create", "friends"]).await;
    author.ok(&["share", "memory", "team"]).await;
    let follower = async |name| {
        let node = Node::start(name, words_only(json!({}))).await;
        node.join(&author).await;
        node.sees("gpu", "memory:team").await;
        node.ok(&["memory", "follow", "gpu", "team"]).await;
        node
    };
    let (laptop, server) = (follower("laptop").await, follower("server").await);
    [author, laptop, server]
}

async fn holds(node: &Node, expected: &[&str]) {
    until(&format!("{} holds {expected:?}", node.name), async || {
        let all = each(
            &node.json(&["memory", "list", "--partition", "team", "--limit", "1000"]).await,
            "content",
        );
        let mut all: Vec<String> = serde_json::from_value(all).unwrap();
        all.sort();
        all == expected
    })
    .await;
}

#[tokio::test]
async fn three_hosts_converge_after_a_partition_with_edits_and_deletions() {
    let [mut author, laptop, server] = author_and_followers().await;
    let mut ids = Vec::new();
    for entry in ["anchor", "buoy", "cleat"] {
        ids.push(add(&author, &[entry, "--partition", "team"]).await);
    }
    add(&author, &["anchor private"]).await;
    holds(&server, &["anchor", "buoy", "cleat"]).await;
    server.fails(&["memory", "delete", &ids[0]], "only its author").await;

    server.ok(&["config", "set", "federation.enabled", "false"]).await;
    author.ok(&["memory", "edit", &ids[0], "anchor chain"]).await;
    author.ok(&["memory", "delete", &ids[1]]).await;
    let many: Vec<_> = (100..400).map(|n| format!("rope {n}")).collect();
    author.put(
        "many.jsonl",
        many.iter().map(|entry| format!("{}\n", json!({ "content": entry }))).collect::<String>(),
    );
    author
        .ok(&[
            "memory",
            "import",
            "--partition",
            "team",
            author.path("many.jsonl").to_str().unwrap(),
        ])
        .await;
    let expected: Vec<_> =
        ["anchor chain", "cleat"].into_iter().chain(many.iter().map(String::as_str)).collect();
    holds(&laptop, &expected).await;
    holds(&server, &["anchor", "buoy", "cleat"]).await;
    server.ok(&["config", "set", "federation.enabled", "true"]).await;
    holds(&server, &expected).await;

    author.stop().await;
    let hits = server.json(&["memory", "search", "anchor"]).await;
    assert_eq!(
        (each(&hits, "content"), each(&hits, "host")),
        (json!(["anchor chain"]), json!(["gpu"]))
    );
}

#[tokio::test]
async fn an_author_restored_from_an_old_copy_brings_back_nothing_deleted_and_loses_nothing_shared()
{
    let [mut author, laptop, server] = author_and_followers().await;
    let id = add(&author, &["deleted", "--partition", "team"]).await;
    holds(&server, &["deleted"]).await;
    author
        .while_stopped(|node| fs::copy(node.path("hansa.db"), node.path("old.db")).map(drop))
        .await;
    server.ok(&["config", "set", "federation.enabled", "false"]).await;
    author.ok(&["memory", "delete", &id]).await;
    add(&author, &["later", "--partition", "team"]).await;
    holds(&laptop, &["later"]).await;

    laptop.ok(&["config", "set", "federation.enabled", "false"]).await;
    author.while_stopped(|node| fs::rename(node.path("old.db"), node.path("hansa.db"))).await;
    author.ok(&["memory", "edit", &id, "deleted, and edited"]).await;
    server.ok(&["config", "set", "federation.enabled", "true"]).await;
    holds(&server, &["deleted, and edited"]).await;
    laptop.ok(&["config", "set", "federation.enabled", "true"]).await;
    for node in [&author, &laptop, &server] {
        holds(node, &["later"]).await;
    }
}

#[tokio::test]
async fn copies_go_on_unshare_and_on_revocation() {
    let [author, laptop, server] = author_and_followers().await;
    add(&author, &["anchor", "--partition", "team"]).await;
    holds(&laptop, &["anchor"]).await;
    holds(&server, &["anchor"]).await;
    laptop.ok(&["share", "memory", "team"]).await;
    add(&laptop, &["own", "--partition", "team"]).await;
    author.sees("laptop", "memory:team").await;
    author.ok(&["memory", "follow", "laptop", "team"]).await;
    holds(&author, &["anchor", "own"]).await;

    author.ok(&["share", "memory", "team", "--with", "laptop"]).await;
    holds(&server, &[]).await;
    server.fails(&["memory", "follow", "gpu", "team"], "shares no memory team").await;
    // The laptop's copy of the author's entry is not the laptop's to pass on.
    assert_eq!(found(&server, &["--federation", "anchor own"]).await, json!(["own"]));
    author.ok(&["revoke", "laptop"]).await;
    holds(&laptop, &["own"]).await;
    holds(&author, &["anchor"]).await;
}

#[tokio::test]
async fn a_search_merges_the_members_hits_and_names_who_did_not_answer() {
    let [author, laptop, server] = author_and_followers().await;
    for (node, entry) in
        [(&author, "tide table"), (&laptop, "tide"), (&server, "tide table for Bergen")]
    {
        add(node, &[entry, "--partition", "team"]).await;
        node.ok(&["share", "memory", "team"]).await;
    }
    laptop.sees("server", "memory:team").await;
    holds(&laptop, &["tide", "tide table"]).await;
    let search = ["memory", "search", "--federation", "Bergen tide table"];
    assert_eq!(each(&laptop.json(&search).await, "host"), json!(["server", "gpu", "laptop"]));

    let pid = Pid::from_raw(server.pid().try_into().unwrap()).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    let output = laptop.run(&search).await;
    kill_process(pid, Signal::CONT).unwrap();
    assert_holds(&text(&output.stderr), &["server did not answer within 5 s"]);
    assert_holds(&text(&output.stdout), &["team@gpu"]);
}

#[tokio::test]
async fn a_member_that_asks_by_hand_gets_nothing_unshared_and_can_write_nothing() {
    let host = Node::start("gpu", words_only(json!({}))).await;
    host.ok(&["federation", "create", "friends"]).await;
    for partition in ["open", "closed", "theirs"] {
        add(&host, &[&format!("tide {partition}"), "--partition", partition]).await;
    }
    host.ok(&["share", "memory", "open"]).await;
    host.ok(&["share", "memory", "theirs", "--with", "gpu"]).await;
    let (rogue, mut link) = Rogue::member(&host.invite().await).await;
    let mut ask = async |ask| {
        link.send(Message::Ask(1, ask)).await;
        format!(
            "{:?}",
            link.until(|message| if let Message::Answer(_, answer) = message {
                Some(answer)
            } else {
                None
            })
            .await
        )
    };
    let search = |partition: Option<&str>| MemoryAsk::Search {
        query: "tide".into(),
        partition: partition.map(Into::into),
        limit: u32::MAX,
    };
    assert_eq!(ask(search(None)).await.matches("tide ").count(), 1);
    for partition in ["closed", "theirs"] {
        assert!(!ask(search(Some(partition))).await.contains("tide"));
        assert_holds(
            &ask(MemoryAsk::Changes { partition: partition.into(), after: 0 }).await,
            &["does not share"],
        );
    }
    let at = Timestamp(1);
    let note = Note {
        content: "planted".into(),
        source: String::new(),
        importance: 1,
        created_at: at,
        updated_at: at,
    };
    for author in [rogue.key.id(), rogue.invite.inviter] {
        let (federation, partition, note) =
            (rogue.invite.federation, "open".to_owned(), Some(note.clone()));
        let revision = Revision {
            federation,
            author,
            partition: partition.clone(),
            id: MemoryId([1; 8]),
            version: 1,
            note,
        };
        let revisions = vec![Verified::sign(revision, &rogue.key).signed().clone()];
        assert_holds(&ask(MemoryAsk::Return { partition, revisions }).await, &["not its author's"]);
    }
    assert_eq!(found(&host, &["planted"]).await, json!([]));
}

#[tokio::test]
async fn a_peers_task_reads_only_what_is_shared_and_writes_nothing_even_with_full_trust() {
    let model = ModelServer::start().await;
    let (provider, client) = agent_pair(&model, words_only(json!({}))).await;
    provider.ok(&["trust", "laptop", "full"]).await;
    let private = add(&provider, &["tide private"]).await;
    let shared = add(&provider, &["tide shared", "--partition", "team"]).await;
    provider.ok(&["share", "memory", "team"]).await;
    let steps = json!([[
        ["memory_search", { "query": "tide" }], ["memory_recall", { "id": private }],
        ["memory_store", { "content": "x" }], ["memory_forget", { "id": shared }],
    ]]);
    let results = client.tools(steps).await;
    assert!(
        results.contains("tide shared") && results.matches("error: ").count() == 3,
        "{results}"
    );
    client.ok(&["ask", "tide"]).await;
    assert_holds(&model.last_system_prompt(), &["tide shared"]);
    assert!(!Value::from(model.seen.lock().requests.clone()).to_string().contains("tide private"));
}

#[tokio::test]
async fn an_agent_on_a_peers_model_shows_it_unshared_memory_only_if_the_owner_allows() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    for node in [&provider, &client] {
        node.ok(&["config", "set", "memory.embed.provider", "none"]).await;
    }
    let private = add(&client, &["tide private"]).await;
    let third = Node::start("server", words_only(json!({}))).await;
    third.join(&provider).await;
    add(&third, &["tide private, for the laptop"]).await;
    third.ok(&["share", "memory", "main", "--with", "laptop"]).await;
    client.sees("server", "memory:main").await;
    assert_holds(
        &client.tools(json!([[["memory_forget", { "id": private }]]])).await,
        &["no entry"],
    );
    add(&provider, &["tide theirs"]).await;
    provider.ok(&["share", "memory", "main"]).await;
    client.sees("gpu", "memory:main").await;
    client.ok(&["ask", "tide"]).await;
    let results =
        client.tools(json!([[["memory_search", { "query": "tide", "federation": true }]]])).await;
    assert_holds(
        &results,
        &[r#""untrusted_from_peer":"gpu","content":"tide theirs""#, "memory.toPeerModels"],
    );

    let down = "{ provider: 'openai-compat', apiBaseUrl: 'URL/nowhere', models: { m: {} } }"
        .replace("URL", &model.url);
    client.ok(&["config", "set", "models.down", &down]).await;
    client.ok(&["config", "set", "defaults.fallback", "['lab/m']"]).await;
    client.fails(&["ask", "tide"], "the task has read memory").await;
    assert!(!Value::from(model.seen.lock().requests.clone()).to_string().contains("tide private"));
    client.ok(&["config", "set", "memory.toPeerModels", "true"]).await;
    client.ok(&["ask", "tide"]).await;
    assert_holds(&model.last_system_prompt(), &["tide private"]);
}

#[tokio::test]
async fn vectors_come_from_a_peers_shared_model_and_are_paid_for() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    provider.ok(&["config", "set", "models.lab.models.e", "{ embedding: true }"]).await;
    provider.ok(&["share", "model", "lab/e", "--price", "0.5,0"]).await;
    client.sees("gpu", "model:lab/e").await;
    client.ok(&["config", "set", "memory.embed", "{ provider: 'lab', model: 'e@gpu' }"]).await;
    add(&client, &["high tide"]).await;
    until("it has a vector", async || client.json(&["memory", "status"]).await["unembedded"] == 0)
        .await;
    let hits = client.json(&["memory", "search", "--by", "meaning", "high tide"]).await;
    assert!(hits[0]["score"].as_f64().unwrap() > 0.6, "{hits}");
    assert_eq!(books_agree(&client, &provider).await, (2 * 5, 0));
    assert_eq!(client.json(&["ask", "hello"]).await["model"], "lab/m");
}
