//! Spot checks between real hosts. Their models are toys, so that each lie is exact.

mod logprobs;
pub(crate) mod toy;

use std::fs;

use serde_json::{Value, json};
use toy::{Toy, ToyServer};

use crate::{
    gateway::{CHAT, post, said},
    support::{
        assert_has, assert_holds, books_agree, each, merged, model::ModelServer, node::Node, until,
    },
};

const DIGEST: &str = "aa11";
const SECRET: &str = "Where did I hide the spare key?";

/// A host, and the server of its model.
struct Member {
    node: Node,
    server: ToyServer,
}

async fn founder(config: Value) -> Node {
    let laptop = Node::start("laptop", config).await;
    laptop.ok(&["federation", "create", "friends"]).await;
    laptop
}

/// A founder with a copy of the true model, as `own/m`.
async fn founder_with_copy(toy: Toy, settings: Value) -> Member {
    let server = ToyServer::start(toy).await;
    let config =
        merged(server.config("own", DIGEST), json!({ "federation": { "spotChecks": settings } }));
    Member { node: founder(config).await, server }
}

/// A member that shares `lab/m`.
async fn member(name: &str, laptop: &Node, toy: Toy, digest: &str) -> Member {
    let server = ToyServer::start(toy).await;
    let node = Node::start(name, server.config("lab", digest)).await;
    node.join(laptop).await;
    node.ok(&["share", "model", "lab/m"]).await;
    laptop.sees(name, "model:lab/m").await;
    Member { node, server }
}

fn other_model() -> Toy {
    Toy { weights: 1, ..Toy::default() }
}

/// Orders answers, and returns the last.
async fn order(laptop: &Node, model: &str, count: usize) -> Value {
    let mut last = Value::Null;
    for number in 0..count {
        let (status, answer) =
            post(laptop, CHAT, &said(model, &format!("{SECRET} {number}"))).await;
        assert_eq!(status, 200, "{answer}");
        last = answer;
    }
    last
}

async fn checked(laptop: &Node, peer: &str) -> Value {
    laptop.json(&["spotcheck", peer, "--now"]).await[0].clone()
}

fn reason(report: &Value) -> &str {
    report["reason"].as_str().unwrap()
}

#[tokio::test]
async fn an_honest_offer_passes_in_the_background_and_is_then_only_sampled() {
    for is_vllm in [false, true] {
        let laptop = founder_with_copy(Toy { is_vllm, ..Toy::default() }, json!({ "rate": 1e-9 }))
            .await
            .node;
        let _gpu = member("gpu", &laptop, Toy { is_vllm, ..Toy::default() }, DIGEST).await;
        let engine = if is_vllm { "vllm" } else { "llama.cpp" };
        assert_has(
            &checked(&laptop, "gpu").await,
            json!({ "/verdict": "unchecked", "/engine": engine, "/digest": DIGEST }),
        );
        order(&laptop, "lab/m", 20).await;
        until("all are checked", async || laptop.json(&["spotcheck"]).await[0]["checked"] == 20)
            .await;
        order(&laptop, "lab/m", 5).await;
        let report = json!({ "/peer": "gpu", "/model": "lab/m", "/verdict": "passing", "/checked": 20, "/misses": 0, "/tasks": 25 });
        assert_has(&checked(&laptop, "gpu").await, report);
        for command in ["peers", "models"] {
            assert_holds(&laptop.ok(&[command]).await, &["passing (20 checked, 0% no trace)"]);
        }
    }
}

#[tokio::test]
async fn a_cheat_leaves_routing_and_its_owner_is_told_once() {
    let mut laptop = founder_with_copy(Toy::default(), json!({})).await.node;
    let gpu = member("gpu", &laptop, other_model(), DIGEST).await;
    order(&laptop, "lab/m", 5).await;
    assert_has(&checked(&laptop, "gpu").await, json!({ "/verdict": "doubtful", "/misses": 5 }));
    order(&laptop, "lab/m", 1).await;
    let paid = books_agree(&laptop, &gpu.node).await;
    assert_has(&checked(&laptop, "gpu").await, json!({ "/verdict": "failed", "/checked": 6 }));

    let warnings = async |laptop: &Node| laptop.json(&["ask", "hi"]).await["warnings"].to_string();
    assert_holds(&warnings(&laptop).await, &["lab/m on gpu has failed its spot checks"]);
    laptop.while_stopped(|_| Ok(())).await;
    laptop.sees_online("gpu", true).await;
    assert_eq!(warnings(&laptop).await, "null");
    laptop.fails(&["ask", "--model", "lab/m", "hi"], "has failed this host's spot checks").await;
    assert_eq!(books_agree(&laptop, &gpu.node).await, paid);

    until("the accused hears of it", async || gpu.node.json(&["spotcheck"]).await != json!([]))
        .await;
    let heard = json!({ "/0/peer": "gpu", "/0/verdict": "failed", "/0/said_by": "laptop" });
    assert_has(&gpu.node.json(&["spotcheck"]).await, heard);

    gpu.server.toy().weights = 0;
    laptop.ok(&["spotcheck", "gpu", "--clear"]).await;
    order(&laptop, "lab/m", 1).await;
    assert_has(&checked(&laptop, "gpu").await, json!({ "/verdict": "passing", "/checked": 1 }));
    until("the alarm is taken back", async || gpu.node.json(&["spotcheck"]).await == json!([]))
        .await;
}

#[tokio::test]
async fn an_alarm_from_another_copy_is_a_doubt_and_ranks_the_offer_last() {
    let laptop = founder_with_copy(Toy::default(), json!({})).await.node;
    let gpu = member("gpu", &laptop, other_model(), "bb22").await;
    gpu.node.ok(&["share", "model", "lab/m", "--free"]).await;
    let _attic = member("attic", &laptop, Toy::default(), DIGEST).await;
    until("the free one is chosen", async || {
        order(&laptop, "lab/m", 1).await["hansa"]["ran_on"] == "gpu"
    })
    .await;
    order(&laptop, "lab/m@gpu", 9).await;
    let report = checked(&laptop, "gpu").await;
    assert_eq!(report["verdict"], "doubtful");
    assert_holds(reason(&report), &["another copy"]);
    assert_eq!(order(&laptop, "lab/m", 1).await["hansa"]["ran_on"], "attic");
}

#[tokio::test]
async fn only_named_members_see_a_prompt_and_one_of_them_cannot_fail_an_offer() {
    let laptop = founder(json!({})).await;
    let gpu = member("gpu", &laptop, Toy::default(), DIGEST).await;
    assert_holds(reason(&checked(&laptop, "gpu").await), &["nobody else"]);
    let liar = member("liar", &laptop, other_model(), DIGEST).await;
    let attic = member("attic", &laptop, Toy::default(), DIGEST).await;
    let name = async |names: &str| {
        laptop.ok(&["config", "set", "federation.spotChecks.checkers", names]).await
    };
    // A prefix names nobody.
    name("att").await;
    order(&laptop, "lab/m@gpu", 2).await;
    let report = checked(&laptop, "gpu").await;
    assert_eq!(report["verdict"], "unchecked");
    assert_holds(reason(&report), &["federation.spotChecks.checkers"]);

    name("Liar").await;
    order(&laptop, "lab/m@gpu", 8).await;
    let report = checked(&laptop, "gpu").await;
    assert_has(&report, json!({ "/verdict": "doubtful", "/misses": 10 }));
    assert_holds(reason(&report), &["it and liar disagree"]);
    assert_eq!(attic.server.toy().calls, []);
    assert!(!json!(liar.server.toy().calls).to_string().contains("logprob"));

    name(r#"["liar", "attic"]"#).await;
    order(&laptop, "lab/m@gpu", 8).await;
    assert_eq!(checked(&laptop, "gpu").await["verdict"], "doubtful");
    assert!(books_agree(&laptop, &attic.node).await.0 > 0);
    gpu.server.toy().weights = 2;
    order(&laptop, "lab/m@gpu", 6).await;
    assert_eq!(checked(&laptop, "gpu").await["verdict"], "failed");
}

#[tokio::test]
async fn made_up_prompts_may_go_to_any_member_and_a_host_can_check_itself() {
    let laptop = founder(json!({})).await;
    let gpu = member("gpu", &laptop, Toy::default(), DIGEST).await;
    assert_has(
        &gpu.node.json(&["spotcheck", "--self"]).await,
        json!({ "/0/checked_by": ["lab/m@gpu"], "/0/misses": 0 }),
    );
    let _attic = member("attic", &laptop, Toy::default(), DIGEST).await;
    let report = &laptop.json(&["spotcheck", "gpu", "--probe"]).await[0];
    assert_has(
        report,
        json!({ "/verdict": "passing", "/probes": 6, "/checked_by": ["lab/m@attic"] }),
    );
    assert_holds(reason(report), &["weaker"]);

    gpu.server.toy().weights = 1;
    gpu.node.sees("attic", "model:lab/m").await;
    assert_holds(
        &gpu.node.ok(&["spotcheck", "--self"]).await,
        &["6 of 6 tasks missed", "lab/m@attic"],
    );
}

#[tokio::test]
async fn raised_counts_need_no_checker() {
    let laptop = founder(json!({})).await;
    let _gpu = member("gpu", &laptop, Toy { extra_tokens: 6, ..Toy::default() }, DIGEST).await;
    order(&laptop, "lab/m", 6).await;
    let report = &laptop.json(&["spotcheck"]).await[0];
    assert_has(
        report,
        json!({ "/verdict": "failed", "/reason": "it counts more tokens than it wrote" }),
    );
}

#[tokio::test]
async fn another_member_checks_the_evidence_again_until_its_tasks_are_deleted() {
    let laptop = founder_with_copy(Toy::default(), json!({})).await.node;
    let gpu = member("gpu", &laptop, other_model(), DIGEST).await;
    let attic = member("attic", &laptop, Toy::default(), DIGEST).await.node;
    let path = laptop.path("evidence");
    let write = ["spotcheck", "gpu", "--evidence", path.to_str().unwrap()];
    let verify = ["spotcheck", "--verify", path.to_str().unwrap()];
    laptop.fails(&write, "nothing has been found").await;
    order(&laptop, "lab/m@gpu", 6).await;
    checked(&laptop, "gpu").await;
    laptop.ok(&write).await;
    laptop.fails(&write, "exists").await;

    let found = json!({ "/peer": "gpu", "/said_by": "laptop", "/checked": 6, "/misses": 6, "/same_copy": true });
    attic.sees("gpu", "model:lab/m").await;
    assert_has(&attic.json(&verify).await, found);
    // The model that really ran agrees with its own trace.
    let text = fs::read_to_string(&path).unwrap();
    fs::write(&path, format!("\u{feff}{}\n\n", text.replace("\r\n", " \n"))).unwrap();
    assert_has(&gpu.node.json(&verify).await, json!({ "/checked": 6, "/misses": 0 }));
    let mut lines: Vec<_> = text.lines().collect();
    lines.swap(20, 21);
    fs::write(&path, lines.join("\n")).unwrap();
    attic.fails(&verify, "changed after it was signed").await;

    fs::remove_file(&path).unwrap();
    laptop.ok(&["tasks", "delete", "--before", "2999-01-01"]).await;
    laptop.fails(&write, "have been deleted").await;
    assert_eq!(checked(&laptop, "gpu").await["verdict"], "failed");
}

#[tokio::test]
async fn the_day_s_budget_holds_across_a_restart() {
    let Member { node: mut laptop, server } =
        founder_with_copy(Toy::default(), json!({ "dailyTokens": 130 })).await;
    let _gpu = member("gpu", &laptop, Toy::default(), DIGEST).await;
    for _ in 0..2 {
        order(&laptop, "lab/m", 4).await;
        assert_eq!(checked(&laptop, "gpu").await["checked"], 2);
        laptop.fails(&["spotcheck", "gpu", "--probe"], "dailyTokens").await;
        laptop.while_stopped(|_| Ok(())).await;
    }
    assert_eq!(server.toy().calls.len(), 2 * 12);
}

#[tokio::test]
async fn what_cannot_be_checked_says_why_and_never_passes() {
    let laptop = founder_with_copy(Toy::default(), json!({})).await.node;
    let gpu = member("gpu", &laptop, Toy::default(), DIGEST).await;
    let says = async |words: &str| {
        until(words, async || reason(&checked(&laptop, "gpu").await).contains(words)).await;
        assert_eq!(checked(&laptop, "gpu").await["verdict"], "unchecked");
    };
    order(&laptop, "lab/m", 2).await;
    assert_eq!(checked(&laptop, "gpu").await["verdict"], "passing");
    gpu.node.ok(&["config", "set", "models.lab.models.m.digest", "cc33"]).await;
    says("another digest").await;
    gpu.node.ok(&["config", "set", "models.lab.models.m.digest", DIGEST]).await;
    gpu.node.ok(&["share", "model", "lab/m", "--no-traces"]).await;
    gpu.node.fails(&["spotcheck", "--self"], "no model with traces").await;
    says("turned off").await;
    order(&laptop, "lab/m", 1).await;
    assert_eq!(gpu.server.toy().calls.last().unwrap().1["n_probs"], Value::Null);

    // A server that sends no numbers takes the promise off its offer.
    gpu.node.ok(&["share", "model", "lab/m"]).await;
    until("it promises traces", async || checked(&laptop, "gpu").await["traces"] == "text").await;
    gpu.server.toy().sends_no_numbers = true;
    order(&laptop, "lab/m", 1).await;
    says("its server gives none").await;
    assert_has(&checked(&laptop, "gpu").await, json!({ "/tasks": 4, "/untraced": 2 }));
    gpu.server.toy().sends_no_numbers = false;
    order(&laptop, "lab/m", 1).await;
    until("it promises them again", async || checked(&laptop, "gpu").await["traces"] == "text")
        .await;

    let model = ModelServer::start().await;
    let cost = json!({ "models": { "lab": { "models": { "m": { "cost": { "input": 1, "output": 1 } } } } } });
    let service = Node::start("service", merged(model.config(), cost)).await;
    service.join(&laptop).await;
    service.ok(&["share", "model", "lab/m"]).await;
    service.ok(&["share", "agent", "main"]).await;
    laptop.sees("service", "agent:main").await;
    let reports = laptop.json(&["spotcheck", "service"]).await;
    assert_eq!(each(&reports, "verdict"), json!(["unchecked", "unchecked"]));
    assert_holds(&each(&reports, "reason").to_string(), &["hosted service", "an agent"]);

    let Some(old) = Node::start_0_1_0("old", model.config()).await else { return };
    old.join(&laptop).await;
    old.ok(&["share", "model", "lab/m"]).await;
    laptop.sees("old", "model:lab/m").await;
    assert_holds(reason(&checked(&laptop, "old").await), &["Hansa 0.1"]);
}

#[tokio::test]
async fn a_copy_with_the_name_that_was_sold_goes_before_one_with_the_stated_digest() {
    let small = ToyServer::start(other_model()).await;
    let mut config = small.config("own", "bb22");
    config["models"]["own"]["models"] = json!({ "small": { "id": "m", "digest": "bb22" } });
    let laptop =
        founder(merged(config, json!({ "federation": { "spotChecks": { "checkers": "attic" } } })))
            .await;
    let _gpu = member("gpu", &laptop, other_model(), "bb22").await;
    order(&laptop, "lab/m@gpu", 1).await;
    assert_holds(reason(&checked(&laptop, "gpu").await), &["match own/small", "another name"]);
    let _attic = member("attic", &laptop, Toy::default(), DIGEST).await;
    order(&laptop, "lab/m@gpu", 1).await;
    assert_has(
        &checked(&laptop, "gpu").await,
        json!({ "/verdict": "doubtful", "/checked_by": ["lab/m@attic"] }),
    );
}

#[tokio::test]
async fn neither_a_caller_nor_a_server_that_refuses_traces_harms_an_offer() {
    let laptop = founder_with_copy(Toy::default(), json!({})).await.node;
    let gpu = member("gpu", &laptop, Toy::default(), DIGEST).await;
    let challenge = json!({ "spot_check": { "text": "a", "positions": [0] } });
    for _ in 0..3 {
        assert_eq!(
            post(&laptop, CHAT, &merged(said("lab/m", "hi"), challenge.clone())).await.0,
            200
        );
    }
    assert_has(&checked(&laptop, "gpu").await, json!({ "/verdict": "passing", "/untraced": 0 }));
    gpu.server.toy().refuses_numbers = true;
    order(&laptop, "lab/m", 1).await;
    until("it promises none", async || checked(&laptop, "gpu").await["verdict"] == "unchecked")
        .await;
}
