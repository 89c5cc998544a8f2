//! No route shows one person's things to another, or lets them be changed.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde_json::{Map, Value, json};

use super::{Browser, home_server, refused, reply};
use crate::support::{
    assert_holds,
    model::{ModelServer, calls},
    node::Node,
    until,
};

/// In every text that the first person stores. The second knows all their names and ids, but not this.
const PRIVATE: &str = "zanzibar";
/// The name of each thing of the first person's that has one.
const NAME: &str = "firsts";
const FLOW: &str = "name: firsts\nsteps:\n  - id: one\n    prompt: zanzibar\n";
/// These would end the second person's own login.
const LAST: [&str; 1] = ["/api/me/login"];
/// What the first person reads before and after.
const VIEWS: [&str; 14] = [
    "tasks",
    "conversations",
    "conversation/turns?name=firsts",
    "sessions",
    "memory",
    "file?agent=main&path=firsts",
    "schedules",
    "workflows/files/firsts.yaml",
    "runs",
    "secrets",
    "keys",
    "approvals",
    "audit",
    "usage",
];

/// Stores one of everything, leaves a call waiting for approval, and returns all their ids.
async fn furnish(node: &Node, first: &Browser) -> Vec<String> {
    let write = |path| calls(json!([[["write_file", { "path": path, "content": PRIVATE }]]]));
    let task =
        first.post(node, "/api/tasks", json!({ "text": write(NAME), "session": NAME })).await;
    let entry =
        first.post(node, "/api/memory", json!({ "content": format!("{NAME} {PRIVATE}") })).await;
    first.ok(node, Method::PUT, "/api/secrets/firsts", json!({ "value": "a hidden value" })).await;
    first.post(node, "/api/keys", json!({ "name": NAME })).await;
    first
        .ok(node, Method::PUT, "/api/workflows/files/firsts.yaml", json!({ "source": FLOW }))
        .await;
    let schedule = json!({ "name": NAME, "cron": "0 0 1 1 *", "timezone": "UTC", "job": { "task": { "text": PRIVATE } } });
    first.post(node, "/api/schedules", schedule).await;
    let run = first.post(node, "/api/schedules/firsts/run", Value::Null).await;
    first.get(node, &format!("/api/runs/{}/wait", run["run_id"].as_str().unwrap())).await;
    let command = calls(json!([[["bash", { "command": format!("echo {PRIVATE}") }]]]));
    let waiting = first
        .post(node, "/api/conversation/turns", json!({ "text": command, "session": "waiting" }))
        .await;
    until("a call waits", async || first.get(node, "/api/approvals").await[0].is_object()).await;
    let approval = first.get(node, "/api/approvals").await[0]["id"].clone();
    let ids = [&task["task_id"], &waiting["task_id"], &entry["ids"][0], &run["run_id"], &approval];
    ids.map(|id| id.as_str().unwrap().to_owned()).into()
}

async fn views(node: &Node, person: &Browser) -> Vec<Value> {
    let mut all = Vec::new();
    for view in VIEWS {
        all.push(person.get(node, &format!("/api/{view}")).await);
    }
    all
}

/// A value that fits `schema`, with `text` for each text. With `is_full` it has the optional fields too.
fn sample(schema: &Value, document: &Value, text: &str, is_full: bool) -> Value {
    if let Some(pointer) = schema["$ref"].as_str() {
        return sample(
            document.pointer(pointer.trim_start_matches('#')).unwrap(),
            document,
            text,
            is_full,
        );
    }
    let choice = ["anyOf", "oneOf", "allOf"].iter().find_map(|list| schema[list].get(0));
    let kind = schema["type"].as_str().or(schema["type"][0].as_str());
    match (choice, kind) {
        _ if schema.get("const").is_some() => schema["const"].clone(),
        _ if schema.get("enum").is_some() => schema["enum"][0].clone(),
        (_, Some("object")) => {
            let required = schema["required"].as_array().cloned().unwrap_or_default();
            let fields = schema["properties"].as_object().into_iter().flatten();
            let named = ["session", "name", "query", "text"];
            let wanted = |name: &String| {
                required.contains(&json!(name)) || (is_full && named.contains(&name.as_str()))
            };
            let fields = fields.filter(|(name, _)| wanted(name));
            Map::from_iter(
                fields.map(|(name, it)| (name.clone(), sample(it, document, text, is_full))),
            )
            .into()
        }
        (Some(first), _) => sample(first, document, text, is_full),
        (_, Some("array")) => json!([]),
        (_, Some("integer" | "number")) => json!(1),
        (_, Some("boolean")) => json!(true),
        _ => json!(text),
    }
}

/// Each way to put `text` into an operation: in its path, in each text of its query, and in its body.
fn attempts(
    request: &impl Fn(Method, &str) -> RequestBuilder,
    (method, path, operation): (&str, &str, &Value),
    document: &Value,
    text: &str,
) -> Vec<RequestBuilder> {
    let fill =
        |part: &str| if part.starts_with('{') { text.replace('/', "%2F") } else { part.into() };
    let path = Vec::from_iter(path.split('/').map(fill)).join("/");
    let parameters = operation["parameters"].as_array().cloned().unwrap_or_default();
    let pair = |it: &Value| {
        let name = it["name"].as_str().unwrap().to_owned();
        let value =
            sample(&it["schema"], document, if name == "agent" { "main" } else { text }, false);
        (name, value.as_str().map_or(value.to_string(), Into::into))
    };
    let (required, optional): (Vec<_>, Vec<_>) =
        parameters.iter().partition(|it| it["required"] == true);
    let texts = optional.into_iter().map(pair).filter(|(_, value)| value == text);
    let schema = &operation["requestBody"]["content"]["application/json"]["schema"];
    let bodies = if schema.is_null() { &[false][..] } else { &[false, true] };
    let mut all = Vec::new();
    for extra in [None].into_iter().chain(texts.map(Some)) {
        let query = Vec::from_iter(required.iter().map(|it| pair(it)).chain(extra));
        for is_full in bodies {
            let built = request(method.to_uppercase().parse().unwrap(), &path).query(&query);
            all.push(built.json(&sample(schema, document, text, *is_full)));
        }
    }
    all
}

/// Sends the second person to every operation of the document, with everything that names a thing of the first's.
async fn search_everywhere(node: &Node, first: &Browser, second: &Browser, paths: Vec<String>) {
    let mut names = furnish(node, first).await;
    names.extend(paths.into_iter().chain([NAME, "firsts.yaml", "ann", "main"].map(Into::into)));
    let before = views(node, first).await;
    assert!(
        before.iter().filter(|view| view.to_string().contains(PRIVATE)).count() >= 9,
        "{before:?}"
    );
    assert_eq!(second.get(node, "/api/usage").await, json!([]));

    let document = second.get(node, "/api/openapi.json").await;
    let request = |method, path: &str| second.request(node, method, path);
    let mut operations = Vec::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        let methods = item.as_object().unwrap().iter().filter(|(name, _)| *name != "parameters");
        operations.extend(methods.map(|(method, it)| (method.as_str(), path.as_str(), it)));
    }
    operations.retain(|(_, path, _)| !LAST.contains(path));
    let (mut streams, mut answered) = (Vec::new(), 0);
    for operation @ (method, path, about) in operations {
        for text in &names {
            for attempt in attempts(&request, operation, &document, text) {
                let response = attempt.send().await.unwrap();
                let (status, route) = (response.status(), format!("{method} {}", response.url()));
                assert!(about["x-hansa-per-user"] == true || status == 403, "{route}: {status}");
                assert!(status != 401 && status != 500, "{route}: {status}");
                answered += usize::from(status == 200);
                if response
                    .headers()
                    .get("content-type")
                    .is_some_and(|it| it == "text/event-stream")
                {
                    streams.push((path, response));
                } else {
                    let body = response.text().await.unwrap();
                    assert!(!body.contains(PRIVATE), "{route}: {body}");
                }
            }
        }
    }
    assert!(answered > 400 && streams.len() >= 2, "{answered} answers, {} streams", streams.len());
    assert_eq!(views(node, first).await, before);

    // The streams are open while the first person works. They end with the second's login.
    first.post(node, &format!("/api/approvals/{}/deny", names[4]), Value::Null).await;
    let later = first.ask(node, PRIVATE).await;
    assert_eq!(later["text"], "echo: zanzibar");
    second.ok(node, Method::DELETE, LAST[0], Value::Null).await;
    for (path, stream) in streams {
        let heard =
            tokio::time::timeout(Duration::from_secs(60), stream.text()).await.unwrap().unwrap();
        assert!(!heard.contains(PRIVATE), "{path}: {heard}");
        assert!(!heard.contains(later["task_id"].as_str().unwrap()), "{path}: {heard}");
    }
}

fn patient() -> Value {
    json!({ "defaults": { "limits": { "approvalSeconds": 600 } } })
}

#[tokio::test]
async fn no_route_gives_a_user_anything_of_another_users() {
    let model = ModelServer::start().await;
    let node = home_server(&model, patient()).await;
    let (ann, bob) =
        (Browser::of_new(&node, "ann", &[]).await, Browser::of_new(&node, "bob", &[]).await);
    let folder = ann.folder(&node).await;
    let name = folder.file_name().unwrap().display();
    let paths = vec![
        format!("../../{name}/workspace/firsts"),
        format!("../{name}/workflows/firsts.yaml"),
        folder.join("workspace/firsts").display().to_string(),
        folder.join("workflows/firsts.yaml").display().to_string(),
    ];
    search_everywhere(&node, &ann, &bob, paths).await;
}

#[tokio::test]
async fn no_route_gives_a_user_anything_of_the_owners() {
    let model = ModelServer::start().await;
    let node = home_server(&model, patient()).await;
    let link = node.json(&["web", "--no-open"]).await;
    let code = link["url"].as_str().unwrap().split_once('#').unwrap().1;
    let owner =
        Browser::from(node.bare(Method::POST, "/login").json(&json!({ "code": code }))).await;
    let bob = Browser::of_new(&node, "bob", &[]).await;
    let paths = [
        "../../../workspace/firsts".into(),
        "../../workflows/firsts.yaml".into(),
        node.path("workflows/firsts.yaml").display().to_string(),
    ];
    // The owner's own lists of tasks and usage would rightly gain the user's calls.
    node.ok(&["user", "set", "bob", "--models", ""]).await;
    search_everywhere(&node, &owner, &bob, paths.into()).await;
}

#[tokio::test]
async fn a_users_key_opens_their_home_by_every_api_and_no_other() {
    let model = ModelServer::start().await;
    let node = home_server(&model, json!({})).await;
    node.ok(&["memory", "add", "the owner says zanzibar"]).await;
    let bob = Browser::of_new(&node, "bob", &[]).await;
    bob.post(&node, "/api/memory", json!({ "content": "bob says walrus" })).await;
    let key = bob.key(&node, "agents").await;
    let post = |path, body: Value| node.bare(Method::POST, path).bearer_auth(&key).json(&body);
    let chat = |model| json!({ "model": model, "max_tokens": 50, "stream": false, "messages": [{ "role": "user", "content": "hi" }] });
    for path in ["/v1/chat/completions", "/v1/messages", "/ollama/api/chat"] {
        refused(post(path, chat("lab/m")), 200, "echo: hi").await;
    }
    let search = json!({ "name": "search_memory", "arguments": { "query": "says" } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": search });
    let (_, found) =
        reply(post("/mcp", call).header("accept", "application/json, text/event-stream")).await;
    assert!(
        found.to_string().contains("walrus") && !found.to_string().contains(PRIVATE),
        "{found}"
    );

    let read = bob.key(&node, "read").await;
    let get = |path| node.bare(Method::GET, path).bearer_auth(&read);
    refused(get("/api/memory"), 200, "walrus").await;
    for path in
        ["/metrics", "/api/config", "/api/users", "/api/peers", "/api/logs", "/api/audit?user=bob"]
    {
        refused(get(path), 403, "only an owner").await;
    }
    assert_eq!(node.json(&["key", "list"]).await, json!([]));
}

#[tokio::test]
async fn the_owner_sees_a_users_tool_calls_and_usage_but_keeps_none_of_their_words() {
    let model = ModelServer::start().await;
    let (_gpu, mut node) = crate::support::pair(&model).await;
    let ann = Browser::of_new(&node, "ann", &[]).await;
    let folder = ann.folder(&node).await;
    assert_holds(&ann.ask(&node, PRIVATE).await.to_string(), &["echo: zanzibar"]);
    ann.tool(&node, "list_files", json!({})).await;
    assert_holds(&node.ok(&["audit", "--user", "ann"]).await, &["list_files", "user:ann"]);
    assert_eq!(node.json(&["audit"]).await, json!([]));
    assert_holds(&node.ok(&["usage", "--by", "key"]).await, &["user:ann"]);
    let tasks = node.json(&["tasks", "list"]).await;
    assert_eq!(tasks[2]["prompt"], "(a call for user:ann)");

    node.ok(&["user", "remove", "ann", "--erase"]).await;
    assert!(!folder.exists());
    node.stop().await;
    let mut grep = std::process::Command::new("grep");
    let found = grep.args(["-rl", PRIVATE]).arg(node.home()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}
