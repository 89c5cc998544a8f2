//! Paid models: their budgets, their keys, their limits, and the price of cached input.

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use super::{answered_by, group, lending, sees_offers};
use crate::{
    gateway::{CHAT, post, said},
    support::{
        assert_has, assert_holds, books_agree,
        canned::{Canned, claude_says, events, refuses, says},
        merged,
        model::{COST, ModelServer},
        node::{Node, text},
    },
    terminal::Terminal,
};

/// What a scripted answer costs at [`paid`]'s rates, in millionths of a dollar.
const CALL: u64 = 5 * 10_000;

/// The group `api`. Its answers may have ten tokens, so a call holds twice what it then costs.
fn paid(server: &ModelServer, budget: Value) -> Value {
    let entry = json!({ "maxTokens": 10, "cost": { "input": 0, "output": 10_000 } });
    merged(group(server, "api", entry), json!({ "models": { "api": { "budget": budget } } }))
}

async fn totals(node: &Node) -> Value {
    node.json(&["usage", "--totals"]).await
}

#[tokio::test]
async fn sixty_four_callers_and_a_kill_never_pass_a_budget() {
    let server = ModelServer::start().await;
    let config = merged(
        paid(&server, json!({ "daily": 2 })),
        json!({ "federation": { "maxConcurrentTasks": 64 } }),
    );
    let (mut gpu, laptop) = lending(config, &["api/m"]).await;
    let key = gpu.key(&["editor"]).await;
    let call = |gpu: &Node, number: usize, text: &str| {
        let request = match number % 3 {
            0 => gpu.api(Method::POST, CHAT),
            1 => gpu.bare(Method::POST, CHAT).bearer_auth(&key),
            _ => laptop.api(Method::POST, CHAT),
        };
        request.json(&said("api/m", text)).send()
    };
    // These die with their host, which never learns what they cost.
    let held: Vec<_> = (0..6).map(|number| tokio::spawn(call(&gpu, number, "hold"))).collect();
    server.holds(6).await;
    gpu.kill().await;
    held.iter().for_each(tokio::task::JoinHandle::abort);
    gpu.boot().await;
    assert_eq!(totals(&gpu).await["money_micro"], 6 * 2 * CALL);
    laptop.sees("gpu", "model:api/m").await;

    let answers = join_all((0..64).map(|number| call(&gpu, number, "hello"))).await;
    let served = answers.iter().filter(|it| it.as_ref().unwrap().status() == 200).count();
    // The last call's hold must fit, so one call's worth is left.
    assert_eq!((served, server.calls()), (27, 6 + 27));
    let budget = &totals(&gpu).await["budgets"][0];
    assert_has(
        budget,
        json!({ "/spent_micro": 2_000_000 - CALL, "/held_micro": 0, "/left_micro": CALL }),
    );
    gpu.fails(&["ask", "hello"], "models.api.budget.daily is $2.00, of which $1.95 is spent").await;
    gpu.while_stopped(|_| Ok(())).await;
    gpu.fails(&["ask", "hello"], "of which $1.95 is spent").await;
}

#[tokio::test]
async fn the_peers_part_closes_only_the_paid_offer_and_only_to_peers() {
    let server = ModelServer::start().await;
    let entry = json!({ "id": "dear", "maxTokens": 10, "cost": { "input": 0, "output": 1000 } });
    let api = merged(
        group(&server, "api", entry),
        json!({ "models": { "api": { "budget": { "peersDaily": 0.014 } } } }),
    );
    let (gpu, laptop) = lending(merged(server.config(), api), &["api/m", "lab/m"]).await;
    assert_eq!(answered_by(&laptop, json!({})).await, "lab/m@gpu");
    assert_eq!(answered_by(&gpu, json!({})).await, "lab/m@gpu");
    assert_eq!(answered_by(&laptop, json!({ "model": "api/m" })).await, "api/m@gpu");

    sees_offers(&laptop, json!(["model:lab/m"])).await;
    laptop
        .fails(&["ask", "hi", "--model", "api/m"], "its owner's budget for it is spent until")
        .await;
    assert_eq!(answered_by(&gpu, json!({ "model": "api/m" })).await, "api/m@gpu");
    let money = json!({ "/money_micro": 10_000, "/money_for_peers_micro": 5000, "/earned_micro": 2 * COST });
    assert_has(&totals(&gpu).await, money);
    assert_holds(
        &gpu.ok(&["usage"]).await,
        &["$0.005", "api peersDaily", "$0.009", "0.00006 FC earned"],
    );

    gpu.ok(&["config", "set", "models.api.budget.peersDaily", "5"]).await;
    gpu.ok(&["unshare", "model", "lab/m"]).await;
    sees_offers(&laptop, json!(["model:api/m"])).await;
    assert_eq!(answered_by(&laptop, json!({})).await, "api/m@gpu");
}

#[tokio::test]
async fn a_budget_refuses_a_model_that_states_no_cost_and_warns_before_it_is_spent() {
    let server = ModelServer::start().await;
    let uncosted = json!({ "models": { "api": { "models": { "other": {} } } } });
    let node =
        Node::start("desk", merged(paid(&server, json!({ "monthly": 0.5 })), uncosted)).await;
    node.fails(&["ask", "hi", "--model", "other"], "the model states no cost").await;
    for _ in 0..8 {
        post(&node, CHAT, &said("api/m", "hi")).await;
    }
    let warning = "$0.40 of models.api.budget.monthly, $0.50, is spent";
    assert_holds(&node.ok(&["status"]).await, &[warning]);
    assert_holds(&text(&node.run(&["doctor"]).await.stdout), &[warning]);
    let answer = node.api(Method::POST, CHAT).json(&said("api/m", "hi")).send().await.unwrap();
    assert_holds(answer.headers()["x-hansa-warning"].to_str().unwrap(), &[warning]);
    node.fails(
        &["config", "set", "models.api.models.other.cost.input", "1"],
        "both input and output",
    )
    .await;
}

#[tokio::test]
async fn sharing_a_paid_model_says_so_and_in_a_terminal_asks_for_a_budget() {
    let server = Canned::start([]).await;
    let (gpu, laptop) = lending(server.config("anthropic"), &[]).await;
    let warned = text(&gpu.run(&["share", "model", "api/m"]).await.stderr);
    assert_holds(&warned, &["will cost you money", "no budget bounds that"]);
    assert_holds(
        &text(&gpu.run(&["doctor"]).await.stdout),
        &["it costs you money, and has no budget"],
    );
    laptop.sees("gpu", "model:api/m").await;
    assert_eq!(laptop.json(&["models"]).await[0]["paid"], true);

    let mut terminal = Terminal::run(gpu.command(&["share", "model", "m"]));
    terminal.answers("may they spend in a day?", "$2.50\r").await;
    terminal.answers("IN,OUT:", "3, 15\r").await;
    terminal.shows("--price 30,150 would fit what api/m costs").await;
    assert!(terminal.process.wait().await.unwrap().success());
    assert_has(
        &totals(&gpu).await,
        json!({ "/budgets/0/key": "peersDaily", "/budgets/0/left_micro": 2_500_000 }),
    );
}

#[tokio::test]
async fn a_share_with_its_own_limit_neither_uses_the_hosts_nor_is_closed_by_it() {
    let server = ModelServer::start().await;
    let small = json!({ "maxTokens": 10 });
    let earn = json!({ "federation": { "economy": { "earn": { "maxDaily": 0.00068 } } } });
    let config = merged(
        merged(
            group(&server, "lab", small.clone()),
            group(&server, "api", merged(small, json!({ "id": "other" }))),
        ),
        earn,
    );
    let (mut gpu, laptop) = lending(config, &["lab/m"]).await;
    gpu.ok(&["share", "model", "api/*", "--max-daily", "0.0007"]).await;
    laptop.sees("gpu", "model:api/m").await;
    let calls_until_refused = async |model| {
        for calls in 0.. {
            let (status, answer) = post(&laptop, CHAT, &said(model, "hi")).await;
            if status != 200 {
                return (calls, answer["error"]["message"].as_str().unwrap().to_owned());
            }
        }
        panic!("no call was refused")
    };
    let (calls, why) = calls_until_refused("api/m").await;
    assert_eq!(calls, 4, "{why}");
    assert_holds(&why, &["that share's daily limit is 0.0007 FC, of which 0.00012 FC is used"]);
    gpu.while_stopped(|_| Ok(())).await;
    let (calls, why) = calls_until_refused("lab/m").await;
    assert_eq!(calls, 3, "{why}");
    assert_eq!(calls_until_refused("api/m").await.0, 0);
    gpu.fails(&["share", "model", "lab/m", "--free", "--max-daily", "1"], "bills nothing").await;
}

#[tokio::test]
async fn cached_input_costs_a_tenth_unless_the_client_runs_0_1_0() {
    let usage = json!({ "input_tokens": 10, "cache_read_input_tokens": 990 });
    let server = Canned::start([(); 6].map(|()| claude_says("ok", usage.clone()))).await;
    let (client, host) = server.behind_a_peer("anthropic").await;
    let request = said("api/m", &"word ".repeat(1000));
    // What a second, like call costs, and what the client is told of its input.
    let again = async |client: &Node| {
        post(client, CHAT, &request).await;
        let before = books_agree(client, &host).await.0;
        let (_, answer) = post(client, CHAT, &request).await;
        (books_agree(client, &host).await.0 - before, answer["usage"]["prompt_tokens"].clone())
    };
    assert_eq!(again(&client).await, (10 + 99 + 4, json!(1000)));
    host.ok(&["share", "model", "api/m", "--cached-percent", "50"]).await;
    assert_eq!(again(&client).await, (10 + 495 + 4, json!(1000)));

    let Some(old) = Node::start_0_1_0("old", json!({})).await else { return };
    old.join(&host).await;
    old.sees("gpu", "model:api/m").await;
    assert_eq!(again(&old).await, (1000 + 4, json!(1000)));
    let export = old.path("export");
    std::fs::write(&export, client.ok(&["ledger", "export"]).await).unwrap();
    assert_eq!(
        old.json(&["ledger", "verify", export.to_str().unwrap()]).await["faults"],
        json!([])
    );
}

#[tokio::test]
async fn keys_are_used_in_turn_and_one_that_is_refused_rests() {
    let replies = [says("1"), refuses(401, "bad key sk-two"), says("2"), says("3"), says("4")];
    let server = Canned::start(
        replies.into_iter().chain([refuses(429, "sk-one"), refuses(429, "sk-three")]),
    )
    .await;
    let keys = json!({ "models": { "api": { "apiKey": ["sk-one", "sk-two", "sk-three"], "retries": 0 } } });
    let node = Node::start("desk", merged(server.config("openai"), keys)).await;
    for answer in ["1\n", "2\n", "3\n", "4\n"] {
        assert_eq!(node.ok(&["ask", "hi"]).await, answer);
    }
    node.fails(&["ask", "hi"], "429 Too Many Requests: [key]").await;
    let used = [0, 1, 2, 3, 4, 5, 6]
        .map(|number| server.request(number)["headers"]["authorization"].clone());
    assert_eq!(
        used,
        ["one", "two", "three", "one", "three", "one", "three"]
            .map(|key| format!("Bearer sk-{key}"))
    );
    assert!(!node.ok(&["config", "show"]).await.contains("sk-"));
    assert!(
        !node
            .api(Method::GET, "/api/config")
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
            .contains("sk-")
    );
}

#[tokio::test]
async fn a_cloud_model_is_neither_the_default_nor_part_of_its_groups_share() {
    let models =
        json!([{ "name": "a-cloud", "remote_host": "https://ollama.com" }, { "name": "own" }]);
    let facts =
        json!({ "/api/version": { "version": "0.24.0" }, "/api/tags": { "models": models } });
    let server = Canned::start([]).await.stating(facts);
    let ollama = json!({ "provider": "ollama", "apiBaseUrl": server.url, "allModels": true, "budget": { "daily": 1 } });
    let (mut gpu, laptop) = lending(json!({ "models": { "ollama": ollama } }), &["ollama/*"]).await;
    sees_offers(&laptop, json!(["model:ollama/own"])).await;
    gpu.while_stopped(|_| Ok(())).await;
    assert_eq!(gpu.json(&["status"]).await["default_model"], "ollama/own");
}

#[tokio::test]
async fn a_call_that_breaks_off_unanswered_counts_all_that_it_held() {
    let server = Canned::start([refuses(500, "down"), events(json!([]))]).await;
    let entry = json!({ "maxTokens": 10, "cost": { "input": 0, "output": 10_000 } });
    let api = json!({ "retries": 0, "budget": { "daily": 1 }, "models": { "m": entry } });
    let node =
        Node::start("desk", merged(server.config("openai"), json!({ "models": { "api": api } })))
            .await;
    for (why, spent) in [("down", 0), ("did not stream an answer", 2 * CALL)] {
        node.fails(&["ask", "hi"], why).await;
        assert_eq!(totals(&node).await["budgets"][0]["spent_micro"], spent);
    }
}

#[tokio::test]
async fn a_peer_cannot_ask_for_the_dearer_cache() {
    let server = Canned::start([claude_says("ok", json!({ "input_tokens": 1 }))]).await;
    let (client, _host) = server.behind_a_peer("anthropic").await;
    let mark = json!({ "type": "ephemeral", "ttl": "1h" });
    let content = json!([{ "type": "text", "text": "hi", "cache_control": mark }]);
    let request = json!({ "model": "api/m", "max_tokens": 9, "messages": [{ "role": "user", "content": content }] });
    assert_eq!(post(&client, "/v1/messages", &request).await.0, 200);
    assert_eq!(
        server.request(0)["messages"][0]["content"][0]["cache_control"],
        json!({ "type": "ephemeral" })
    );
}

#[tokio::test]
async fn a_shared_agent_falls_back_to_a_paid_model_only_under_a_budget() {
    let broken = Canned::start([(); 2].map(|()| refuses(401, "no"))).await;
    let server = ModelServer::start().await;
    let dear = group(&server, "dear", json!({ "cost": { "input": 1, "output": 1 } }));
    let fallback = json!({ "defaults": { "fallback": ["dear/m"] } });
    let (gpu, laptop) = lending(merged(merged(broken.config("openai"), dear), fallback), &[]).await;
    gpu.ok(&["share", "agent", "main"]).await;
    laptop.sees("gpu", "agent:main").await;
    laptop.fails(&["ask", "hi"], "401").await;
    gpu.ok(&["config", "set", "models.dear.budget.peersDaily", "1"]).await;
    assert_eq!(answered_by(&laptop, json!({})).await, "dear/m@gpu");
}
