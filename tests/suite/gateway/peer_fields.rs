//! Which fields of a peer's request reach a provider's server.

use serde_json::{Value, json};

use super::{CHAT, post, said};
use crate::support::{
    assert_has, assert_holds,
    canned::{Canned, claude_says, says},
    merged,
};

const RISKY: [&str; 9] = [
    "n_discard",
    "id_slot",
    "lora_path",
    "chat_template",
    "keep_alive",
    "fallbacks",
    "extra_body",
    "api_base",
    "service_tier",
];

fn risky() -> Value {
    RISKY.iter().map(|name| (*name, json!(-1))).collect()
}

fn reached(request: &Value) -> Vec<&'static str> {
    RISKY.into_iter().filter(|name| request.get(name).is_some()).collect()
}

#[tokio::test]
async fn a_peer_shapes_the_answer_and_no_more_unless_the_owner_allows_it() {
    let server = Canned::start(["a", "b", "c", "d"].map(says)).await;
    let (client, host) = server.behind_a_peer("openai-compat").await;
    let honest = json!({ "min_p": 0.1, "grammar": "root", "chat_template_kwargs": { "enable_thinking": false } });
    let request = merged(merged(said("api/m", "hi"), risky()), honest.clone());
    let (_, answer) = post(&client, CHAT, &request).await;
    assert_eq!(reached(&server.request(0)), [""; 0]);
    assert_eq!(merged(server.request(0), honest), server.request(0));
    assert_holds(&answer["hansa"]["adapted"].to_string(), &RISKY);

    client.put("rows.jsonl", merged(said("api/m", "hi"), risky()).to_string());
    let [rows, out] =
        ["rows.jsonl", "out.jsonl"].map(|file| client.path(file).display().to_string());
    client.ok(&["batch", &rows, "--output", &out]).await;
    assert_eq!(reached(&server.request(1)), [""; 0]);

    post(&host, CHAT, &request).await;
    assert_eq!(reached(&server.request(2)), RISKY);
    host.ok(&["config", "set", "models.api.peerFields", r#"["id_slot"]"#]).await;
    post(&client, CHAT, &request).await;
    assert_eq!(reached(&server.request(3)), ["id_slot"]);
}

#[tokio::test]
async fn nothing_passes_within_a_message_a_tool_or_a_templates_arguments_either() {
    let address = "http://192.0.2.1/secret";
    let part = json!({ "type": "text", "text": "hi", "video_url": address });
    let image = json!({ "type": "image", "source": { "type": "url", "url": address } });
    let request = json!({
        "model": "api/m",
        "messages": [{ "role": "user", "content": [part], "audio": address, "tool_calls": [{ "url": address, "function": { "name": "f", "url": address } }], "thinking_blocks": [image] }],
        "tools": [{ "type": "mcp", "server_url": address }, { "type": "function", "url": address, "function": { "name": "f", "url": address } }],
        "chat_template_kwargs": { "chat_template": address, "messages": address }, "reasoning": { "url": address },
    });
    for (provider, reply) in
        [("openai-compat", says("ok")), ("anthropic", claude_says("ok", json!({})))]
    {
        let server = Canned::start([reply]).await;
        let (client, _host) = server.behind_a_peer(provider).await;
        assert_eq!(post(&client, CHAT, &request).await.0, 200);
        assert!(!server.request(0).to_string().contains(address), "{}", server.request(0));
        assert_has(
            &server.request(0),
            json!({ "/messages/0/content/0/text": "hi", "/tools/1": null }),
        );

        let inline = json!({ "url": "data:image/png;base64,iVBORw0K" });
        let disguised =
            json!([{ "type": "video_url", "video_url": { "url": address }, "image_url": inline }]);
        let request =
            json!({ "model": "api/m", "messages": [{ "role": "user", "content": disguised }] });
        assert_eq!(post(&client, CHAT, &request).await.0, 400);
    }
}
