use serde_json::{Value, json};

use super::{ended, file, logged, prompts};
use crate::{
    agents::desk,
    oversight::waiting_call,
    support::{
        assert_holds, books_agree, each,
        model::{COST, ModelServer},
        node::Node,
        pair, until,
    },
};

async fn start(node: &Node, flow: &str) -> Value {
    node.json(&["workflow", "run", &file(node, "flow.yaml", flow), "--detach"]).await
}

/// One field of every part of a step.
fn of_step(run: &Value, step: &str, field: &str) -> Value {
    let steps = run["steps"].as_array().unwrap().iter();
    steps.filter(|part| part["step"] == step).map(|part| part[field].clone()).collect()
}

#[tokio::test]
async fn branches_and_items_run_side_by_side_and_each_shows_its_host_and_cost() {
    let model = ModelServer::start().await;
    let (gpu, laptop) = pair(&model).await;
    let flow = r#"
inputs: { towns: [Oslo, Riga], loud: false }
steps:
  - { id: each_town, each: inputs.towns, prompt: "hold {{ item }}" }
  - { id: aside, needs: [], peer: gpu, prompt: hold }
  - { id: shout, if: "{{ inputs.loud }}", prompt: never }
  - { id: none, each: "[]", prompt: never }
  - { id: join, model: lab/m, prompt: "{{ steps.each_town.texts | length }} {{ steps.shout.status }}" }
result: "{{ steps.join.text }}; {{ steps.aside.text }}"
"#;
    let run = start(&laptop, flow).await;
    model.holds(3).await;
    model.release();
    let run = ended(&laptop, &run).await;
    assert_eq!(run["text"], "echo: 2 skipped; first half, second half");
    assert_eq!(of_step(&run, "each_town", "ran_on"), json!(["gpu", "gpu"]));
    assert_eq!(
        (of_step(&run, "join", "cost_micro"), &run["cost_micro"]),
        (json!([COST]), &json!(4 * COST))
    );
    assert_eq!(books_agree(&laptop, &gpu).await, (4 * COST, 0));
    let shown =
        laptop.ok(&["workflow", "show", run["run_id"].as_str().unwrap().split_at(8).0]).await;
    assert_holds(&shown, &["each_town 2", "gpu", "0.00003 FC", " s "]);
    assert_eq!(each(&laptop.json(&["workflow", "list"]).await, "name"), json!(["flow"]));
}

const THREE_STEPS: &str = "
steps:
  - { id: a, prompt: one }
  - { id: b, prompt: hold }
  - { id: c, prompt: '{{ steps.a.text }} {{ steps.b.text }}' }
";

#[tokio::test]
async fn after_a_kill_a_step_on_a_peer_is_collected_and_none_is_paid_for_twice() {
    let model = ModelServer::start().await;
    let (gpu, mut laptop) = pair(&model).await;
    let run = start(&laptop, THREE_STEPS).await;
    model.holds(1).await;
    laptop.kill().await;
    model.release();
    laptop.boot().await;
    let answer = laptop.ok(&["workflow", "wait", run["run_id"].as_str().unwrap()]).await;
    assert_eq!(answer, "echo: echo: one first half, second half\n");
    assert_eq!((model.calls(), books_agree(&laptop, &gpu).await), (3, (3 * COST, 0)));
    assert_eq!(ended(&laptop, &run).await["cost_micro"], 3 * COST);
}

#[tokio::test]
async fn an_interrupted_step_starts_again_unless_a_tool_has_run() {
    let (model, mut node) = desk(json!({})).await;
    let thinker = start(&node, THREE_STEPS).await;
    // The scripted model holds when its last message is `hold`, as this tool's result is.
    node.put("workspace/word", "hold");
    let call = r#"call [[["read_file", {"path": "word"}]]]"#;
    let doer = start(&node, &format!("steps: [{{id: a, prompt: '{call}'}}]")).await;
    model.holds(2).await;
    node.stop().await;
    model.release();
    node.boot().await;

    let run = ended(&node, &thinker).await;
    assert_eq!(
        (&run["status"], each(&run["steps"], "attempts")),
        (&json!("done"), json!([1, 2, 1]))
    );
    assert_eq!(ended(&node, &doer).await["error"], "the step a: the host stopped while it ran");
    assert_eq!(each(&node.json(&["audit"]).await, "tool"), json!(["read_file"]));
}

#[tokio::test]
async fn a_step_is_retried_and_one_that_fails_holds_up_only_those_that_need_it() {
    let (model, node) = desk(json!({})).await;
    let flow = "
steps:
  - { id: broken, retries: 1, prompt: cut }
  - { id: after, prompt: never }
  - { id: slow, needs: [], retries: 5, timeout: 1s, prompt: hold }
  - { id: text, needs: [], each: \"'not a list'\", prompt: never }
  - { id: endless, needs: [], prompt: '{% for a in range(9999) %}{{ range(9999) | list }}{% endfor %}' }
";
    let run = start(&node, flow).await;
    until("the slow step is given up on", async || model.seen.lock().dropped > 0).await;
    model.release();
    let run = ended(&node, &run).await;
    assert_eq!(
        (&run["status"], of_step(&run, "broken", "attempts")),
        (&json!("failed"), json!([2]))
    );
    assert_eq!(of_step(&run, "slow", "status"), json!(["done"]));
    assert_holds(
        &run["steps"].to_string(),
        &["line 6: `each` needs a list", "line 7: the template takes too long"],
    );
    assert!(!prompts(&model).contains(&"never".into()));
    assert_eq!(logged(&node, "flow failed: the step broken"), 1);
}

#[tokio::test]
async fn an_approval_outlasts_a_restart_and_only_a_yes_lets_the_run_go_on() {
    let (model, mut node) = desk(json!({})).await;
    let flow = "
steps:
  - { id: draft, prompt: draft }
  - { id: gate, approve: 'Send {{ steps.draft.text }}?' }
  - { id: send, prompt: send }
";
    for (verdict, status, calls) in [("deny", "failed", 1), ("approve", "done", 3)] {
        let run = start(&node, flow).await;
        waiting_call(&node).await;
        node.kill().await;
        node.boot().await;
        let question = waiting_call(&node).await;
        let id = question["id"].as_str().unwrap();
        assert_eq!(question["arguments"], "Send echo: draft?");
        assert_eq!(node.json(&["workflow", "list"]).await[0]["status"], "waiting");
        until("the owner is told", async || logged(&node, &format!("hansa approve {id}")) == 1)
            .await;
        node.ok(&[verdict, id]).await;
        assert_eq!((&ended(&node, &run).await["status"], model.calls()), (&json!(status), calls));
    }
    let unheard = file(&node, "f.yaml", "steps: [{id: gate, timeout: 100ms, approve: 'Now?'}]");
    node.fails(&["workflow", "run", &unheard], "nobody approved it").await;
}

#[tokio::test]
async fn cancelling_or_pausing_stops_a_run_and_its_tasks() {
    let (model, node) = desk(json!({})).await;
    let flow =
        "steps: [{id: a, each: range(20), retries: 3, prompt: hold}, {id: b, prompt: never}]";
    for by_pause in [false, true] {
        let run = start(&node, flow).await;
        model.holds(8).await;
        let cancel = ["workflow", "cancel", run["run_id"].as_str().unwrap()];
        node.ok(if by_pause { &["pause"] } else { &cancel }).await;
        let run = ended(&node, &run).await;
        assert_eq!(
            (&run["status"], each(&run["steps"], "status")),
            (&json!("cancelled"), json!(vec!["cancelled"; 8]))
        );
        model.holds(0).await;
    }
    assert_eq!(model.calls(), 16);
}

#[tokio::test]
async fn all_the_steps_together_keep_to_the_limit() {
    let model = ModelServer::start().await;
    let (gpu, laptop) = pair(&model).await;
    // Each answer costs 0.05 FC, and the input is free.
    gpu.ok(&["share", "model", "lab/m", "--price", "0,10000"]).await;
    let price = async || laptop.peer("gpu").await["prices"]["model:lab/m"]["input_micro"] == 0;
    until("the price is known", price).await;
    let flow = "maxCredits: 0.5\nsteps: [{id: a, each: range(4), prompt: hi}, {id: b, each: range(30), prompt: hi}]";
    let run = ended(&laptop, &start(&laptop, flow).await).await;
    assert_eq!(of_step(&run, "a", "cost_micro"), json!(vec![50_000; 4]));
    assert_holds(run["error"].as_str().unwrap(), &["the step b", "the task's limit"]);
    let (paid, _) = books_agree(&laptop, &gpu).await;
    assert!((400_000..=500_000).contains(&paid) && run["cost_micro"] == paid, "{paid}");
}
