//! Memory on one host, by words and by a scripted model's vectors.

use std::fs;

use serde_json::{Value, json};

use crate::{
    agents::desk,
    support::{
        assert_holds, each, merged,
        model::ModelServer,
        node::{Node, text},
        until,
    },
};

pub(crate) fn words_only(config: Value) -> Value {
    merged(json!({ "memory": { "embed": { "provider": "none" } } }), config)
}

pub(crate) async fn add(node: &Node, args: &[&str]) -> String {
    node.ok(&[&["memory", "add"], args].concat()).await.trim().into()
}

pub(crate) async fn found(node: &Node, args: &[&str]) -> Value {
    each(&node.json(&[&["memory", "search"], args].concat()).await, "content")
}

async fn import(node: &Node, entries: Value) {
    node.put(
        "in.jsonl",
        entries.as_array().unwrap().iter().map(|entry| format!("{entry}\n")).collect::<String>(),
    );
    node.ok(&["memory", "import", node.path("in.jsonl").to_str().unwrap()]).await;
}

#[tokio::test]
async fn words_are_found_in_any_form_and_script_and_a_question_is_only_text() {
    let node = Node::start("desk", words_only(json!({}))).await;
    let entries = [
        "The boiler was serviced at the Café.",
        "我的猫叫小白",
        "会議は火曜日にRoom7で行います",
        "Error E-4012 means no water",
    ];
    for entry in entries {
        add(&node, &[entry]).await;
    }
    for (question, entry) in [
        ("servicing boilers", 0),
        ("cafe", 0),
        ("猫", 1),
        ("小白是谁", 1),
        ("火曜日の予定", 2),
        ("room7", 2),
        ("e-4012", 3),
        ("\"water* NEAR( OR -", 3),
    ] {
        assert_eq!(found(&node, &[question]).await, json!([entries[entry]]), "{question}");
    }
    assert_eq!(found(&node, &["?!"]).await, json!([]));
    node.fails(&["memory", "add", &"x".repeat(9000)], "at most 8 KiB").await;
    node.fails(&["memory", "add", "x", "--importance", "7"], "from 0 to 1").await;
    node.ok(&["config", "set", "memory.enabled", "false"]).await;
    node.fails(&["memory", "list"], "memory.enabled is false").await;
}

#[tokio::test]
async fn importance_fades_repeats_merge_and_the_least_important_go_but_never_the_pinned() {
    let node = Node::start("desk", words_only(json!({ "memory": { "maxEntries": 3 } }))).await;
    let old = "2020-01-01T00:00:00Z";
    let entries = json!([
        { "content": "tide old", "importance": 1, "updated_at": old },
        { "content": "tide new", "importance": 0.3 },
        { "content": "moon pinned", "importance": 0, "updated_at": old, "pinned": true },
    ]);
    import(&node, entries).await;
    assert_eq!(found(&node, &["tide"]).await, json!(["tide new", "tide old"]));
    node.ok(&["config", "set", "memory.decay.enabled", "false"]).await;
    assert_eq!(found(&node, &["tide"]).await, json!(["tide old", "tide new"]));
    node.ok(&["config", "set", "memory.decay.enabled", "true"]).await;

    let id = add(&node, &["wind"]).await;
    assert_eq!(add(&node, &[" Wind. ", "--importance", "0.9"]).await, id);
    let all = node.json(&["memory", "list"]).await;
    assert_eq!(
        (each(&all, "content"), &all[0]["importance"]),
        (json!(["wind", "tide new", "moon pinned"]), &json!(0.9))
    );
    node.fails(&["memory", "add", "dust", "--importance", "0"], "more important").await;
    node.put("more.txt", "rain");
    node.fails(
        &["memory", "import", node.path("more.txt").to_str().unwrap()],
        "memory.maxEntries is 3",
    )
    .await;

    node.ok(&["memory", "edit", &format!("{id:.6}"), "gale"]).await;
    assert_eq!(found(&node, &["wind gale rain"]).await, json!(["gale"]));
    node.ok(&["memory", "delete", &id]).await;
    assert_eq!(found(&node, &["gale"]).await, json!([]));
    node.fails(&["memory", "delete", &id], "no entry has the id").await;
}

#[tokio::test]
async fn notes_replace_their_earlier_selves_and_an_export_or_a_backup_brings_all_back() {
    let mut node = Node::start("desk", words_only(json!({}))).await;
    node.put("notes/house/bins.MD", "\u{feff}# Bins\r\nOn Tuesday.\r\n# Keys\r\nNext door.\r\n");
    node.put("notes/.hidden.md", "Tuesday");
    let notes = node.path("notes").display().to_string();
    node.ok(&["memory", "import", &notes, "--partition", "house"]).await;
    node.put("notes/house/bins.MD", "# Bins\nOn Friday.\n# Keys\nNext door.\n");
    assert_holds(
        &node.ok(&["memory", "import", &notes, "--partition", "house"]).await,
        &["1 were known; 1 older"],
    );
    node.put("other/notes/house/bins.MD", "Elsewhere");
    node.ok(&[
        "memory",
        "import",
        node.path("other/notes").to_str().unwrap(),
        "--partition",
        "house",
    ])
    .await;
    assert_eq!(found(&node, &["bins tuesday"]).await, json!(["Bins\nOn Friday."]));
    add(&node, &["line one\nline \u{1b}two", "--pin"]).await;

    let (export, other) =
        (node.ok(&["memory", "export"]).await, Node::start("desk", words_only(json!({}))).await);
    let file = other.path("all.jsonl").display().to_string();
    other.put("all.jsonl", format!("{export}\n{{\"content\": 7}}\n"));
    other.fails(&["memory", "import", &file], "line 6").await;
    other.put("all.jsonl", export.replace('\n', "\r\n\r\n"));
    other.ok(&["memory", "import", &file]).await;
    assert_eq!(other.ok(&["memory", "export"]).await, export);

    node.env.push(("HANSA_PASSPHRASE", "open sesame".into()));
    node.ok(&["secret", "set", "kept", "a long secret"]).await;
    let backup = other.path("backup").display().to_string();
    node.ok(&["backup", &backup]).await;
    node.stop().await;
    ["hansa.db", "secrets"].iter().for_each(|file| fs::remove_file(node.path(file)).unwrap());
    node.ok(&["restore", "--force", &backup]).await;
    node.boot().await;
    assert_eq!(
        (node.ok(&["memory", "export"]).await, node.ok(&["secret", "list"]).await),
        (export, "kept\n".into())
    );
}

#[tokio::test]
async fn words_go_on_without_the_model_and_a_new_model_starts_from_no_vectors() {
    let model = ModelServer::start().await;
    let models = json!({ "lab": { "models": { "e": { "embedding": true }, "held": { "embedding": true } } } });
    let config = json!({ "models": models, "memory": { "embed": { "model": "./nowhere" } } });
    let node = Node::start("desk", merged(model.config(), config)).await;
    import(&node, (0..100).map(|n| json!({ "content": format!("berth {n}") })).collect()).await;
    let output = node.run(&["memory", "search", "berth 7"]).await;
    assert!(text(&output.stdout).lines().nth(1) == Some("  berth 7"), "{output:?}");
    assert_holds(&text(&output.stderr), &["searched by words only"]);

    // The scripted model has no vector for this one, which must not hold up the others.
    add(&node, &["refused"]).await;
    let waiting = async || node.json(&["memory", "status"]).await["unembedded"].clone();
    node.ok(&["config", "set", "memory.embed", "{ provider: 'lab', model: 'e' }"]).await;
    until("all have vectors", async || waiting().await == 0).await;
    assert_eq!(found(&node, &["--by", "meaning", "berth 7"]).await[0], "berth 7");
    node.ok(&["config", "set", "memory.embed.model", "held"]).await;
    model.holds(1).await;
    assert_holds(&node.ok(&["memory", "status"]).await, &["0 of 101"]);
    model.release();
    until("all have vectors again", async || waiting().await == 0).await;
    assert_eq!(found(&node, &["--by", "meaning", "berth 7"]).await[0], "berth 7");
    assert_eq!(node.ok(&["ask", "hello"]).await, "echo: hello\n");
}

#[tokio::test]
async fn an_agent_stores_finds_and_forgets_and_its_prompt_recalls_within_a_budget() {
    let (model, node) =
        desk(words_only(json!({ "agents": [{ "id": "main" }, { "id": "aide" }] }))).await;
    let stored =
        node.tools(json!([[["memory_store", { "content": "The boat is called Gull" }]]])).await;
    let id = serde_json::from_str::<Value>(&stored).unwrap()["id"].clone();
    add(&node, &["The boat leaks", "--partition", "aide"]).await;
    let pinned = add(&node, &[&"The boat is blue. ".repeat(100), "--pin"]).await;
    node.ok(&["ask", "what is the boat called?"]).await;
    let prompt = model.last_system_prompt();
    assert!(
        prompt.contains("Gull") && !prompt.contains("leaks") && !prompt.contains("blue"),
        "{prompt}"
    );
    node.ok(&["ask", "a poem on rain"]).await;
    assert!(!model.last_system_prompt().contains("Gull"));

    let steps = json!([
        [["memory_search", { "query": "leaks gull" }], ["memory_recall", { "id": id }]],
        [["memory_forget", { "id": id }], ["memory_forget", { "id": pinned }], ["memory_recall", { "id": id }]],
    ]);
    let results = node.tools(steps).await;
    assert_eq!((results.matches("Gull").count(), results.matches("leaks").count()), (2, 0));
    assert_holds(&results, &["forgot", "the owner has pinned it", "no entry has the id"]);
}
