//! Images that an MCP server's tool returns.

use axum::response::Response;
use data_encoding::BASE64;
use serde_json::{Value, json};

use crate::{
    mcp::python_server,
    support::{
        assert_has, assert_holds,
        canned::{Canned, deltas, refuses, says},
        each, merged,
        node::Node,
    },
};

/// The key that [`Canned::config`] gives the model.
const SECRET: &str = "sk-hush-hush";

fn png(inner: &str) -> Vec<u8> {
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", inner.as_bytes()].concat()
}

fn url(image: &[u8]) -> String {
    format!("data:image/png;base64,{}", BASE64.encode(image))
}

/// An answer that calls the tool `show` once for each list of files.
fn shows(caption: &str, lists: &[&[&str]]) -> Response {
    let call = |(index, files): (usize, &&[&str])| {
        let arguments = json!({ "caption": caption, "files": files }).to_string();
        let function = json!({ "name": "mcp__s__show", "arguments": arguments });
        json!({ "index": index, "id": format!("call-{index}"), "function": function })
    };
    deltas(json!([{ "tool_calls": lists.iter().enumerate().map(call).collect::<Value>() }]))
}

/// A host whose model has this `entry`, and whose MCP server shows the files in its home.
async fn host(model: &Canned, entry: Value) -> Option<Node> {
    let server = merged(python_server(&["show"]).await?, json!({ "cwd": "." }));
    let config = json!({
        "mcp": { "servers": { "s": server } },
        "models": { "api": { "models": { "m": entry } } },
    });
    let node = Node::start("desk", merged(model.config("openai-compat"), config)).await;
    node.put("cat.png", png("cat"));
    Some(node)
}

fn images(request: &Value) -> Vec<&str> {
    let messages = request["messages"].as_array().unwrap().iter();
    let parts = messages.filter_map(|message| message["content"].as_array()).flatten();
    parts.filter_map(|part| part["image_url"]["url"].as_str()).collect()
}

#[tokio::test]
async fn an_image_follows_the_results_of_its_step_and_no_secret_does() {
    let step = shows("look", &[&["cat.png"], &["key.png", "drawing.png"]]);
    let model = Canned::start([step, shows(SECRET, &[&[]]), says("a cat"), says("yes")]).await;
    let Some(node) = host(&model, json!({ "images": true })).await else { return };
    node.put("key.png", png(SECRET));
    node.put("drawing.png", "<svg>no model takes this</svg>");
    node.ok(&["ask", "--session", "pets", "what is it?"]).await;
    let request = model.request(1);
    let roles = ["system", "user", "assistant", "tool", "tool", "user"];
    assert_eq!(each(&request["messages"], "role"), json!(roles));
    assert_eq!(images(&request), [url(&png("cat"))]);
    assert_holds(request["messages"][4]["content"].as_str().unwrap(), &["look", "holds a secret"]);
    assert_has(&model.request(2), json!({ "/messages/7/content": "[secret]" }));

    node.ok(&["ask", "--session", "pets", "sure?"]).await;
    assert_eq!(images(&model.request(3)), [url(&png("cat"))]);
}

#[tokio::test]
async fn a_model_that_cannot_see_gets_text_whether_that_is_known_or_not() {
    let step = || shows("look", &[&["cat.png"]]);
    let refusal = refuses(400, "unknown variant `image_url`, expected `text`");
    let model = Canned::start([step(), refusal, says("dark"), step(), says("dark")]).await;
    let Some(node) = host(&model, json!({})).await else { return };
    assert_holds(&node.ok(&["ask", "what is it?"]).await, &["dark"]);
    node.ok(&["config", "set", "models.api.models.m.images", "false"]).await;
    assert_holds(&node.ok(&["ask", "what is it?"]).await, &["dark"]);
    for request in [model.request(2), model.request(4)] {
        assert_holds(request["messages"][4]["content"].as_str().unwrap(), &["left out"]);
    }
}

#[tokio::test]
async fn images_and_text_keep_to_their_limits() {
    let steps = [
        shows(&"x".repeat(40_000), &[&["huge.png", "old.png"]]),
        shows("", &[&["new.png"]]),
        shows("", &[&["cat.png"; 100]]),
        says("enough"),
    ];
    let model = Canned::start(steps).await;
    let Some(node) = host(&model, json!({ "contextWindow": 100_000 })).await else { return };
    let old = png(&"o".repeat(3 << 20));
    let new = png(&"n".repeat(3 << 20));
    node.put("huge.png", png(&"h".repeat(4 << 20)));
    node.put("old.png", &old);
    node.put("new.png", &new);
    node.ok(&["ask", "what is it?"]).await;

    let first = model.request(1);
    assert!(first["messages"][3]["content"].as_str().unwrap().len() < 31_000);
    assert!(images(&first) == [url(&old)]);
    assert_holds(first["messages"][4]["content"][2]["text"].as_str().unwrap(), &["1 left out"]);
    assert!(images(&model.request(2)) == [url(&new)]);
    assert!((10..30).contains(&images(&model.request(3)).len()));
}
