//! Which peer gets a task, and what happens when it cannot do it.

use serde_json::{Value, json};

use crate::{
    support::{
        books_agree, merged,
        model::{COST, ModelServer},
        node::{Node, text},
        pair, until,
    },
    terminal::Terminal,
};

/// `gpu` at the default price, `spare` at `price` on a server of its own, and their client.
async fn two_providers(model: &ModelServer, price: &str) -> (Node, Node, Node, ModelServer) {
    let (gpu, client) = pair(model).await;
    let spare_model = ModelServer::start().await;
    spare_model.release();
    let spare = Node::start("spare", spare_model.config()).await;
    spare.join(&gpu).await;
    spare.ok(&["share", "model", "lab/m", "--price", price]).await;
    client.sees("spare", "model:lab/m").await;
    (gpu, spare, client, spare_model)
}

async fn ran_on(client: &Node, args: &[&str]) -> Value {
    client.json(&[&["ask", "hello"], args].concat()).await["ran_on"].clone()
}

#[tokio::test]
async fn the_cheaper_peer_wins_but_a_conversation_stays_where_it_is() {
    let model = ModelServer::start().await;
    let (_gpu, _spare, client, _) = two_providers(&model, "2,8").await;
    assert_eq!(ran_on(&client, &[]).await, "gpu");
    assert_eq!(ran_on(&client, &["--model", "lab/m@spare", "--session", "s"]).await, "spare");
    assert_eq!(ran_on(&client, &["--session", "s"]).await, "spare");
    assert_eq!(ran_on(&client, &["--session", "other"]).await, "gpu");
}

#[tokio::test]
async fn a_full_peer_is_passed_over() {
    let model = ModelServer::start().await;
    let (gpu, _spare, client, _) = two_providers(&model, "2,8").await;
    gpu.ok(&["config", "set", "federation.maxConcurrentTasks", "1"]).await;
    let holding = tokio::spawn(client.ask(json!({ "text": "hold" })));
    until("it is full", async || client.peer("gpu").await["link"]["free_slots"] == 0).await;
    assert_eq!(ran_on(&client, &[]).await, "spare");
    model.release();
    assert_eq!(holding.await.unwrap()["ran_on"], "gpu");
}

#[tokio::test]
async fn a_failure_before_any_output_moves_on_and_counts_against_the_peer() {
    let model = ModelServer::start().await;
    let (gpu, spare, client, _) = two_providers(&model, "2,8").await;
    gpu.ok(&["config", "set", "models.lab.apiBaseUrl", &format!("{}/nowhere", model.url)]).await;
    let said = text(&client.run(&["ask", "hello"]).await.stderr);
    assert!(
        said.contains("404") && said.contains("trying spare") && said.contains("ran on spare"),
        "{said}"
    );
    let said = text(&client.run(&["ask", "hello"]).await.stderr);
    assert!(!said.contains("trying"), "{said}");
    assert_eq!(books_agree(&client, &spare).await, (4 * COST, 0));
    assert_eq!(books_agree(&client, &gpu).await, (0, 0));
}

#[tokio::test]
async fn killing_the_chosen_provider_gives_an_answer_from_the_next() {
    let model = ModelServer::start().await;
    let (mut gpu, spare, client, _) = two_providers(&model, "2,8").await;
    let asking = tokio::spawn(client.ask(json!({ "text": "hold" })));
    model.holds(1).await;
    gpu.kill().await;
    let task = asking.await.unwrap();
    assert_eq!(
        (&task["ran_on"], &task["text"]),
        (&json!("spare"), &json!("first half, second half"))
    );
    let entries = client.json(&["ledger", "show", task["task_id"].as_str().unwrap()]).await;
    assert_eq!(entries[0]["author"], "spare");

    gpu.boot().await;
    assert_eq!(books_agree(&client, &gpu).await, (0, 0), "no hold is left over");
    assert_eq!(books_agree(&client, &spare).await, (2 * COST, 0));
}

#[tokio::test]
async fn an_agents_task_is_never_sent_to_a_second_peer_once_it_has_started() {
    let model = ModelServer::start().await;
    let (mut gpu, spare, client, spare_model) = two_providers(&model, "2,8").await;
    for (node, price) in [(&gpu, "1,4"), (&spare, "2,8")] {
        node.ok(&["config", "set", "agents.0.id", "clerk"]).await;
        node.ok(&["share", "agent", "clerk", "--price", price]).await;
        client.sees(&node.name, "agent:clerk").await;
    }
    let asking = tokio::spawn(client.ask(json!({ "text": "hold", "agent": "clerk" })));
    model.holds(1).await;
    gpu.kill().await;
    gpu.boot().await;
    assert_eq!(asking.await.unwrap()["status"], "interrupted");
    assert_eq!((model.calls(), spare_model.calls()), (1, 0));
}

#[tokio::test]
async fn when_nothing_can_serve_a_task_the_error_says_who_has_it_and_why_not() {
    let model = ModelServer::start().await;
    let (gpu, mut spare, client, _) = two_providers(&model, "2,8").await;
    gpu.ok(&["share", "model", "lab/m", "--with", "spare"]).await;
    until("it is withheld", async || client.peer("gpu").await["offers"] == json!([])).await;
    assert_eq!(ran_on(&spare, &["--peer", "gpu"]).await, "gpu");
    spare.stop().await;
    client.sees_online("spare", false).await;
    let said = text(&client.run(&["ask", "hello", "--model", "lab/m"]).await.stderr);
    assert!(said.contains("needs the model lab/m"), "{said}");
    assert!(said.contains("gpu has model:lab/m, but not for this host"), "{said}");
    assert!(said.contains("spare has model:lab/m, but is offline"), "{said}");
}

#[tokio::test]
async fn the_routing_setting_decides_whether_a_task_may_leave_unasked() {
    let model = ModelServer::start().await;
    let (_gpu, client) = pair(&model).await;
    for setting in ["explicit", "ask"] {
        client.ok(&["config", "set", "federation.routing", setting]).await;
        client.fails(&["ask", "hello"], &format!("federation.routing is {setting}")).await;
        assert_eq!(ran_on(&client, &["--peer", "gpu"]).await, "gpu");
    }
    for (keys, outcome) in [("n\n", "was not sent"), ("y\n", "ran on gpu")] {
        let mut ask = Terminal::run(client.command(&["ask", "hello"]));
        ask.answers("Send it?", keys).await;
        ask.shows(outcome).await;
    }
    assert_eq!(model.calls(), 3);
}

#[tokio::test]
async fn an_isolated_host_neither_serves_nor_delegates() {
    let model = ModelServer::start().await;
    let (gpu, client) = pair(&model).await;
    let isolated = json!({ "federation": { "economy": { "mode": "isolated" } } });
    let hermit = Node::start("hermit", merged(model.config(), isolated)).await;
    hermit.join(&gpu).await;
    assert!(hermit.json(&["share", "model", "lab/m"]).await[0]["problem"].is_string());
    client.sees_online("hermit", true).await;
    client.fails(&["ask", "hello", "--peer", "hermit"], "hermit does not share it").await;
    hermit.fails(&["ask", "hello", "--peer", "gpu"], "economy.mode is isolated").await;
    assert_eq!(ran_on(&hermit, &[]).await, "hermit");
}

#[tokio::test]
async fn consent_covers_one_peer_at_one_price() {
    let model = ModelServer::start().await;
    let (gpu, _spare, client, spare_model) = two_providers(&model, "9,9").await;
    client.ok(&["config", "set", "federation.routing", "ask"]).await;
    let mut chat = Terminal::run(client.command(&["chat"]));
    chat.answers("> ", "refuse\n").await;
    chat.answers("Send it?", "y\n").await;
    chat.shows("401").await;
    assert_eq!(spare_model.calls(), 0, "failover must not pass the consent");
    chat.answers("> ", "hello\n").await;
    chat.shows("ran on gpu").await;

    gpu.ok(&["share", "model", "lab/m", "--price", "2,4"]).await;
    let price = async || client.peer("gpu").await["prices"]["model:lab/m"]["input_micro"].clone();
    until("the price is known", async || price().await == 2_000_000).await;
    chat.answers("> ", "hello\n").await;
    chat.answers("Send it?", "\x03").await;
    chat.shows("no answer was given").await;
    assert_eq!(model.calls(), 2);
}

#[tokio::test]
async fn an_agent_named_with_its_peer_is_never_this_hosts_own() {
    let model = ModelServer::start().await;
    let (gpu, client) = pair(&model).await;
    client.fails(&["ask", "hello", "--agent", "main@gpu"], "gpu does not share it").await;
    client.fails(&["ask", "hello", "--peer", "laptop"], "has no model on this host").await;
    gpu.ok(&["share", "agent", "main"]).await;
    client.sees("gpu", "agent:main").await;
    assert_eq!(ran_on(&client, &["--agent", "main@gpu"]).await, "gpu");
}

#[tokio::test]
async fn neither_this_hosts_own_refusal_nor_its_restart_changes_the_ranking() {
    let model = ModelServer::start().await;
    let (_gpu, _spare, mut client, _) = two_providers(&model, "2,8").await;
    client.fails(&["ask", "hi", "--peer", "gpu", "--max-credits", "0.000001"], "not sent").await;
    assert_eq!(ran_on(&client, &[]).await, "gpu");
    for _ in 0..3 {
        client.while_stopped(|_| Ok(())).await;
        assert_eq!(client.ask(json!({ "text": "hello" })).await["ran_on"], "gpu");
    }
}

#[tokio::test]
async fn a_request_that_does_not_fit_goes_to_a_larger_context() {
    let model = ModelServer::start().await;
    let (gpu, _spare, client, spare_model) = two_providers(&model, "2,8").await;
    client.fails(&["ask", "overflow"], "context size").await;
    assert_eq!(spare_model.calls(), 0, "an equal context would refuse it too");
    gpu.ok(&["config", "set", "models.lab.models.m.contextWindow", "2000"]).await;
    until("it is passed on", async || {
        client.run(&["ask", "overflow"]).await;
        spare_model.calls() > 0
    })
    .await;
}
