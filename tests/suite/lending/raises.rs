//! Credits that do not run dry: raises, warnings, and gifts with a limit of their own.

use serde_json::json;

use super::{answered_by, group};
use crate::support::{
    assert_has, assert_holds, books_agree, each,
    model::ModelServer,
    node::{Node, text},
    pair, until,
};

async fn hears_of(node: &Node, allowance: u64) {
    until("the raise arrives", async || {
        node.json(&["credits"]).await["allowance_micro"] == allowance
    })
    .await;
}

#[tokio::test]
async fn a_member_is_warned_runs_dry_and_goes_on_after_the_founders_raise() {
    let model = ModelServer::start().await;
    let mut gpu = Node::start("gpu", group(&model, "lab", json!({ "maxTokens": 5 }))).await;
    gpu.ok(&["federation", "create", "friends", "--allowance", "25"]).await;
    // A call costs 5 FC.
    gpu.ok(&["share", "model", "lab/m", "--price", "0,1000000"]).await;
    let mut laptop = Node::start("laptop", json!({ "heartbeat": { "seconds": 1 } })).await;
    laptop.join(&gpu).await;
    answered_by(&laptop, json!({})).await;
    let warning = "10 FC is left to spend, which at this pace lasts about 2 days; ask gpu to run `hansa credits raise FC`";
    assert_holds(&laptop.ok(&["status"]).await, &[warning]);
    assert_holds(&text(&laptop.run(&["doctor"]).await.stdout), &["credits: 10 FC is left"]);
    until("the heartbeat tells of it", async || {
        std::fs::read_to_string(laptop.path("test.log")).unwrap().contains(warning)
    })
    .await;
    assert_holds(&text(&laptop.run(&["ask", "hello"]).await.stderr), &["is left to spend"]);
    answered_by(&laptop, json!({})).await;
    laptop.fails(&["ask", "hello"], "spend.minBalance").await;

    laptop.fails(&["credits", "raise", "5"], "only the founder, gpu, can").await;
    laptop.stop().await;
    assert_holds(
        &gpu.ok(&["credits", "raise", "1000", "--monthly"]).await,
        &["1025 FC, and rises by 1000 FC each month"],
    );
    gpu.while_stopped(|_| Ok(())).await;
    laptop.boot().await;
    hears_of(&laptop, 1_025_000_000).await;
    for _ in 0..3 {
        answered_by(&laptop, json!({})).await;
    }
    assert_eq!(books_agree(&laptop, &gpu).await.0, 30_000_000);
    for node in [&gpu, &laptop] {
        let members = node.json(&["credits", "--all"]).await["members"].clone();
        assert_eq!(each(&members, "balance_micro"), json!([1_055_000_000, 995_000_000]));
    }
    assert_eq!(laptop.json(&["status"]).await["warnings"], json!([]));
    gpu.ok(&["credits", "raise", "--stop"]).await;
    until("the member hears", async || laptop.json(&["credits"]).await["monthly_raise_micro"] == 0)
        .await;
}

#[tokio::test]
async fn a_raise_names_the_members_on_0_1_0_who_go_on_trading() {
    let model = ModelServer::start().await;
    let (gpu, laptop) = pair(&model).await;
    let Some(old) = Node::start_0_1_0("old", json!({})).await else { return };
    old.join(&gpu).await;
    gpu.sees_online("old", true).await;
    let said = text(&gpu.run(&["credits", "raise", "500"]).await.stderr);
    assert_holds(&said, &["will refuse and flag whoever does: old\n"]);
    hears_of(&laptop, 1_500_000_000).await;
    gpu.ok(&["share", "pause"]).await;
    gpu.ok(&["share", "resume"]).await;
    old.sees("gpu", "model:lab/m").await;
    assert_eq!(old.ok(&["ask", "hello"]).await, "echo: hello\n");
    assert_eq!(old.json(&["credits"]).await["allowance_micro"], 1_000_000_000);
}

#[tokio::test]
async fn gifts_with_a_limit_of_their_own_leave_the_givers_day_alone() {
    let model = ModelServer::start().await;
    let (gpu, laptop) = pair(&model).await;
    laptop.ok(&["credits", "give", "gpu", "200"]).await;
    laptop.fails(&["ask", "hello"], "spend.maxDaily is 200 FC").await;
    laptop.ok(&["config", "set", "federation.economy.spend.maxDailyGifts", "500"]).await;
    answered_by(&laptop, json!({})).await;
    laptop.ok(&["credits", "give", "gpu", "300"]).await;
    laptop.fails(&["credits", "give", "gpu", "1"], "spend.maxDailyGifts is 500 FC").await;
    books_agree(&laptop, &gpu).await;
    let used = json!({ "/limits/3/used_micro": 30, "/limits/5/key": "spend.maxDailyGifts", "/limits/5/used_micro": 500_000_000 });
    assert_has(&laptop.json(&["credits"]).await, used);
}
