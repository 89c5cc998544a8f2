//! Feishu.

use std::{sync::atomic::Ordering, time::Duration};

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{
    assert_saw_the_image, connected, reaches, recite,
    servers::{
        answer, client,
        feishu::{Feishu, HOOK, KEY, VERIFICATION, encrypt, event, push, signed},
    },
};
use crate::support::{assert_holds, each, merged, until};

fn text(chat: &str, text: &str) -> Value {
    event(chat, "text", json!({ "text": text }), json!({}))
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn the_hook_takes_only_what_feishu_has_sealed_and_takes_it_once() {
    let feishu = Feishu::start().await;
    let (model, node) = connected(feishu.config(json!(["oc_1"]))).await;
    let bare = |body: String| client().post(node.url(HOOK)).body(body);
    let challenge =
        |token| json!({ "type": "url_verification", "challenge": "c\"1", "token": token });
    let echoed = bare(encrypt(KEY, &challenge(VERIFICATION))).send().await.unwrap();
    assert_eq!(echoed.json::<Value>().await.unwrap(), json!({ "challenge": "c\"1" }));

    let forged = text("oc_1", "forged");
    let wrong_token = merged(forged.clone(), json!({ "header": { "token": "guess" } }));
    for request in [
        bare(encrypt(KEY, &challenge("guess"))),
        bare(forged.to_string()),
        bare(encrypt(KEY, &forged)),
        signed(&node, "other key", encrypt(KEY, &forged)),
        signed(&node, KEY, encrypt("other key", &forged)),
        signed(&node, KEY, encrypt(KEY, &wrong_token)),
        signed(&node, KEY, json!({ "encrypt": "AAAA" }).to_string()),
        bare("not JSON".into()),
    ] {
        assert_eq!(status(request).await, 401);
    }
    assert_eq!(status(bare(" ".repeat((512 << 10) + 1))).await, 413);

    let first = text("oc_1", "one");
    for event in [&first, &first, &text("oc_1", "two")] {
        push(&node, event).await;
    }
    until("both are answered", async || model.calls() == 2).await;
    assert_eq!(model.last_conversation(), ["one", "echo: one", "two"]);
}

#[tokio::test]
async fn it_needs_a_key_or_a_token_and_the_right_secret() {
    let feishu = Feishu::start().await;
    let (_model, node) = connected(feishu.config(json!(["oc_1"]))).await;
    let set = async |key: &str, value| {
        node.ok(&["config", "set", &format!("channels.feishu.{key}"), value]).await
    };
    let plain = |event: Value| status(client().post(node.url(HOOK)).json(&event));
    set("encryptKey", "").await;
    until("the token is enough", async || plain(text("oc_1", "plain")).await == 200).await;
    assert_eq!(plain(merged(text("oc_1", "x"), json!({ "header": { "token": "" } }))).await, 401);

    set("appSecret", "not-the-secret").await;
    assert_holds(&reaches(&node, "broken").await.to_string(), &["app secret invalid"]);
    set("verificationToken", "").await;
    until("the hook closes", async || plain(text("oc_1", "open")).await == 404).await;
    assert_holds(&reaches(&node, "broken").await.to_string(), &["encryptKey or verificationToken"]);
}

#[tokio::test]
async fn a_slow_answer_grows_in_one_message_and_never_calls_everyone() {
    let feishu = Feishu::start().await;
    let (model, node) = connected(feishu.config(json!(["oc_1"]))).await;
    push(&node, &text("oc_1", "hold")).await;
    let draft = feishu.wire.next("oc_1").await;
    assert_eq!(draft.text, "first half,  …");
    model.release();
    assert_eq!(feishu.finished(draft).await, "first half, second half");
    assert_eq!(feishu.wire.count("oc_1"), 1);

    let all = r#"<AT user_id="all"></at> hello"#;
    node.ok(&["channels", "send", "feishu:oc_2", all]).await;
    assert_eq!(feishu.wire.hears("oc_2").await, all.replace("<AT", "<\u{200b}AT"));

    // Each of these takes 7 bytes in a request.
    let heavy = "\u{1}".repeat(30_000);
    node.ok(&["channels", "send", "feishu:oc_2", &heavy]).await;
    assert_eq!(feishu.wire.hears("oc_2").await + &feishu.wire.hears("oc_2").await, heavy);

    push(&node, &text("oc_1", &recite(&node, all))).await;
    assert!(feishu.answer_in("oc_1").await.starts_with("<\u{200b}AT"));
}

#[tokio::test]
async fn in_a_group_it_answers_its_own_name_or_an_agents_and_reads_rich_text() {
    let feishu = Feishu::start().await;
    let mappings = json!({ "feishu": { "agentMappings": { "文员": "clerk" } } });
    let (model, node) = connected(merged(feishu.config(json!(["oc_group"])), mappings)).await;
    let named = |key, id, name| json!({ "key": key, "id": { "open_id": id }, "name": name });
    let (bot, bob) = (named("@_user_1", "ou_bot", "Hansa"), named("@_user_10", "ou_bob", "Bob"));
    let say = |text, mentions| {
        event("oc_group", "text", json!({ "text": text }), json!({ "mentions": mentions }))
    };
    push(&node, &say("@_user_10 lunch?", json!([bob]))).await;
    push(&node, &say("@_user_1 greet @_user_10", json!([bot, bob]))).await;
    assert_eq!(feishu.answer_in("oc_group").await, "echo: greet @Bob");
    push(&node, &say("@文员你好", json!([]))).await;
    assert_eq!(feishu.answer_in("oc_group").await, "echo: 你好");
    assert_eq!(each(&node.json(&["tasks", "list"]).await, "agent"), json!(["clerk", "main"]));

    let line = json!([{ "tag": "at", "user_id": "@_user_1" }, { "tag": "text", "text": "look" }]);
    let post = json!({ "title": "", "content": [line, [{ "tag": "img", "image_key": "img_1" }]] });
    push(&node, &event("oc_group", "post", post, json!({ "mentions": [bot] }))).await;
    feishu.answer_in("oc_group").await;
    assert_saw_the_image(&model, "look");
}

#[tokio::test]
async fn it_waits_out_a_rate_limit_and_renews_its_token() {
    let feishu = Feishu::start().await;
    let (_model, node) = connected(feishu.config(json!([]))).await;
    let limited =
        answer(400, json!({ "code": 99_991_400, "msg": "request trigger frequency limit" }));
    feishu.wire.fail("/messages", ([("x-ogw-ratelimit-reset", "3")], limited));
    feishu.tokens.fetch_add(1, Ordering::Relaxed);
    node.ok(&["channels", "send", "feishu:oc_1", "news"]).await;
    assert_eq!(feishu.wire.hears("oc_1").await, "news");
    let tries = feishu.wire.calls("/messages");
    assert!(tries[1].at - tries[0].at >= Duration::from_secs(3));
    assert!(tries.len() == 3 && tries[0].body["uuid"] == tries[2].body["uuid"]);
    assert_eq!(feishu.wire.calls("/internal").len(), 2);
}

#[tokio::test]
async fn the_answer_to_a_withdrawn_message_goes_to_its_group() {
    let feishu = Feishu::start().await;
    let (_model, node) = connected(feishu.config(json!(["oc_group"]))).await;
    let withdrawn = json!({ "code": 230_011, "msg": "The message was withdrawn." });
    feishu.wire.fail("/reply", answer(400, withdrawn));
    let bot = json!({ "key": "@_user_1", "id": { "open_id": "ou_bot" }, "name": "Hansa" });
    let content = json!({ "text": "@_user_1 /help" });
    push(&node, &event("oc_group", "text", content, json!({ "mentions": [bot] }))).await;
    assert_eq!(feishu.wire.next("oc_group").await.call.body["receive_id"], "oc_group");
    assert_eq!(feishu.wire.calls("/reply").len(), 1);
}
