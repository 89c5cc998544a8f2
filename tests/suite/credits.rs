//! Balances across the federation, limits, gifts and disputes.

use futures::future::join_all;
use hansa_protocol::{
    Body, Credits, Hash, Price, TaskId,
    wire::{Books, FromProvider, Message},
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rogue::{Rogue, Wire},
    support::{
        books_agree,
        model::{COST, ModelServer},
        node::Node,
        pair, until,
    },
};

const REQUEST: &str = r#"{"messages":[{"role":"user","content":"hi"}]}"#;

/// One field of each member's line in `credits --all`, by name.
async fn members(node: &Node, field: &str) -> Value {
    let credits = node.json(&["credits", "--all"]).await;
    let all = credits["members"].as_array().unwrap().iter();
    all.map(|member| (member["name"].as_str().unwrap(), member[field].clone())).collect()
}

#[tokio::test]
async fn credit_earned_from_one_member_is_spent_with_another_and_all_see_every_balance() {
    let model = ModelServer::start().await;
    let (gpu, rich) =
        (Node::start("gpu", model.config()).await, Node::start("rich", json!({})).await);
    let no_floor = json!({ "federation": { "economy": { "spend": { "minBalance": 0 } } } });
    let poor = Node::start("poor", no_floor).await;
    gpu.ok(&["federation", "create", "friends", "--allowance", "100"]).await;
    gpu.ok(&["share", "model", "lab/m"]).await;
    rich.join(&gpu).await;
    poor.join(&gpu).await;
    poor.sees("gpu", "model:lab/m").await;

    poor.fails(&["credits", "give", "rich", "100.5"], "100 FC is free to spend").await;
    poor.ok(&["credits", "give", "rich", "100"]).await;
    poor.fails(&["ask", "hello"], "0 FC is free to spend").await;
    rich.ok(&["credits", "give", "poor", "2.5"]).await;
    books_agree(&rich, &poor).await;
    poor.ok(&["ask", "hello"]).await;
    let balances =
        json!({ "gpu": 100_000_000 + COST, "poor": 2_500_000 - COST, "rich": 197_500_000 });
    for node in [&gpu, &rich, &poor] {
        until("it knows every balance", async || members(node, "balance_micro").await == balances)
            .await;
    }
}

#[tokio::test]
async fn a_host_earns_nothing_from_itself() {
    let model = ModelServer::start().await;
    let (provider, _client) = pair(&model).await;
    provider.ok(&["share", "agent", "main"]).await;
    for named in [&[][..], &["--peer", "gpu"], &["--model", "lab/m@gpu"], &["--agent", "main@gpu"]]
    {
        let task = provider.json(&[&["ask", "hello"], named].concat()).await;
        assert_eq!((&task["ran_on"], &task["cost_micro"]), (&json!("gpu"), &json!(0)));
    }
    provider.fails(&["credits", "give", "gpu", "1"], "no account with itself").await;
    assert_eq!(provider.json(&["ledger", "list"]).await, json!([]));
    assert_eq!(provider.json(&["credits"]).await["balance_micro"], 1_000_000_000);
}

#[tokio::test]
async fn each_daily_limit_holds_under_concurrent_tasks_and_across_a_restart() {
    for (owner, key) in [(0, "earn.maxDaily"), (0, "earn.maxDailyPerPeer"), (1, "spend.maxDaily")] {
        let model = ModelServer::start().await;
        let mut nodes: [Node; 2] = pair(&model).await.into();
        // Without tools, a request is short enough for these small caps.
        nodes[1].ok(&["config", "set", "agents", "[{ id: 'main', tools: { deny: ['*'] } }]"]).await;
        nodes[owner].ok(&["config", "set", &format!("federation.economy.{key}"), "0.0003"]).await;
        let today = async |node: &Node| {
            let limits = node.json(&["credits"]).await["limits"].clone();
            let limit =
                limits.as_array().unwrap().iter().find(|limit| limit["key"] == key).unwrap();
            ["used_micro", "held_micro"].map(|field| limit[field].as_u64().unwrap())
        };
        let task = json!({ "text": "hold", "max_cost_micro": 100 });
        let burst =
            (0..12).map(|_| nodes[1].api(Method::POST, "/api/tasks/detach").json(&task).send());
        join_all(burst).await;
        model.holds(3).await;
        assert_eq!((today(&nodes[owner]).await, model.calls()), ([0, 300], 3));
        model.release();
        assert_eq!(books_agree(&nodes[1], &nodes[0]).await, (3 * COST, 0));

        nodes[owner].kill().await;
        nodes[owner].boot().await;
        nodes[1].sees_online("gpu", true).await;
        assert_eq!(today(&nodes[owner]).await, [3 * COST, 0]);
        let refusal =
            format!("{key} is 0.0003 FC, of which 0.00009 FC is used or held; it resets at");
        nodes[1].fails(&["ask", "hi", "--max-credits", "0.000211"], &refusal).await;
        nodes[1].ok(&["ask", "hi", "--max-credits", "0.00021"]).await;
    }
}

async fn order(rogue: &Rogue, link: &mut Wire, cap: u64) -> Result<TaskId, String> {
    link.send(rogue.order(REQUEST, |order| order.cap = Credits(cap))).await;
    link.until(|message| match message {
        Message::Provider(task, FromProvider::Finished) => Some(Ok(task)),
        Message::Provider(_, FromProvider::Ended(refusal)) => Some(Err(refusal.reason)),
        _ => None,
    })
    .await
}

async fn append(rogue: &mut Rogue, link: &mut Wire, body: Body) {
    let entry = rogue.entry(body, &rogue.key.clone());
    link.send(Message::Books(Books::Entries(vec![entry]))).await;
}

#[tokio::test]
async fn a_client_that_withholds_payment_is_served_only_as_far_as_its_balance_until_it_is_waived() {
    let model = ModelServer::start().await;
    let provider = Node::start("gpu", model.config()).await;
    provider.ok(&["federation", "create", "friends", "--allowance", "0.0001"]).await;
    provider.ok(&["share", "model", "lab/m"]).await;
    let (mut rogue, mut link) = Rogue::member(&provider.invite().await).await;
    order(&rogue, &mut link, 60).await.unwrap();
    let task = order(&rogue, &mut link, 60).await.unwrap();
    append(
        &mut rogue,
        &mut link,
        Body::Dispute { task, receipt: Hash::default(), reason: "no".into() },
    )
    .await;
    let refusal = order(&rogue, &mut link, 60).await.unwrap_err();
    assert!(refusal.contains("balance is 0.0001 FC, of which 0.00006 FC is unpaid"), "{refusal}");
    let account = provider.account("rogue").await;
    assert_eq!(
        (&account["due_micro"], &account["disputed_micro"]),
        (&json!(2 * COST), &json!(COST))
    );

    assert_eq!(provider.json(&["credits", "waive", "rogue"]).await["amount_micro"], 2 * COST);
    provider.fails(&["credits", "waive", "rogue"], "no unpaid or disputed receipt").await;
    order(&rogue, &mut link, 60).await.unwrap();
}

#[tokio::test]
async fn an_overdraft_and_the_balance_that_it_inflates_are_flagged_to_every_member() {
    let model = ModelServer::start().await;
    let (provider, bystander) = pair(&model).await;
    let (mut rogue, mut link) = Rogue::member(&provider.invite().await).await;
    append(&mut rogue, &mut link, Body::Gift { id: TaskId([1; 12]), amount: Credits::whole(1500) })
        .await;
    assert!(order(&rogue, &mut link, 60).await.unwrap_err().contains("overdrawn"));
    let overdrawn = json!({ "gpu": false, "laptop": false, "rogue": true });
    until("the news spreads", async || members(&bystander, "overdrawn").await == overdrawn).await;
    assert_eq!(members(&bystander, "inflated_micro").await["gpu"], 500_000_000);
    let statement = bystander.ok(&["credits"]).await;
    assert!(statement.contains("-500 FC") && statement.contains("may be inflated"), "{statement}");

    provider.ok(&["share", "model", "lab/m", "--free"]).await;
    let free =
        rogue.order(REQUEST, |order| (order.price, order.cap) = (Price::FREE, Credits::ZERO));
    link.send(free).await;
    link.until(|m| matches!(m, Message::Provider(_, FromProvider::Finished)).then_some(())).await;
}
