//! QQ.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use super::{
    assert_saw_the_image, connected, pairing_code, reaches,
    servers::{
        answer, client,
        qq::{HOOK, Qq, error, event, push, signed},
    },
    word, write,
};
use crate::support::{assert_holds, merged};

fn text(chat: &str, text: &str) -> Value {
    event(chat, json!({ "content": format!(" {text}") }))
}

#[tokio::test]
async fn the_hook_proves_its_key_signs_no_event_and_takes_only_signed_ones() {
    let qq = Qq::start().await;
    let (model, node) = connected(qq.config(json!(["G1"]))).await;
    let bare = |body: Value| client().post(node.url(HOOK)).json(&body).send();
    let validate = |token: &str| {
        bare(json!({ "op": 13, "d": { "plain_token": token, "event_ts": "1725442341" } }))
    };
    let proof: Value = validate("Arq0D5A61EgUu4OxUvOp").await.unwrap().json().await.unwrap();
    let published = "87befc99c42c651b3aac0278e71ada338433ae26fcb24307bdc5ad38c1adc2d0\
                     1bcfcadc0842edac85e85205028a1132afe09280305f13aa6909ffc2d652c706";
    assert_eq!(proof, json!({ "plain_token": "Arq0D5A61EgUu4OxUvOp", "signature": published }));

    let forged = text("G1", "forged");
    assert_eq!(validate(&forged.to_string()).await.unwrap().status(), 400);
    assert_eq!(bare(forged.clone()).await.unwrap().status(), 401);
    assert_eq!(signed(&node, "guess", &forged.to_string()).send().await.unwrap().status(), 401);

    let first = text("G1", "one");
    let replayed =
        event("G1", json!({ "content": "old", "timestamp": "2023-11-06T13:37:18+08:00" }));
    for event in [&first, &first, &replayed, &text("G1", "two")] {
        push(&node, event).await;
    }
    assert_eq!(qq.wire.next("G1").await.call.body["msg_id"], first["d"]["id"]);
    assert_eq!(qq.wire.hears("G1").await, "echo: two");
    assert_eq!(model.calls(), 2);
}

#[tokio::test]
async fn a_direct_chat_pairs_and_sends_an_image() {
    let qq = Qq::start().await;
    let (model, node) = connected(qq.config(json!([]))).await;
    push(&node, &text("user:U1", "hello")).await;
    node.ok(&["pair", "approve", pairing_code(&qq.wire.hears("user:U1").await)]).await;
    let image = json!([{ "content_type": "image/png", "url": format!("{}/cat.png", qq.wire.url) }]);
    push(&node, &event("user:U1", json!({ "content": "look", "attachments": image }))).await;
    qq.wire.hears("user:U1").await;
    assert_saw_the_image(&model, "look");
}

#[tokio::test]
async fn it_keeps_to_four_replies_and_says_where_the_rest_is() {
    let qq = Qq::start().await;
    let (_model, node) = connected(qq.config(json!(["G1"]))).await;
    push(&node, &text("G1", "long 40 0")).await;
    for number in 1..=3 {
        assert_eq!(qq.wire.next("G1").await.call.body["msg_seq"], number);
    }
    assert_holds(&qq.wire.hears("G1").await, &["cut short", "hansa tasks show"]);

    push(&node, &text("G1", &write("a", "short"))).await;
    let verdict = text("G1", word(&qq.wire.hears("G1").await, "/approve_"));
    push(&node, &verdict).await;
    assert_eq!(qq.wire.next("G1").await.call.body["msg_id"], verdict["d"]["id"]);
    assert!(node.path("workspace/a").exists());

    push(&node, &text("G1", &write("b", &"long ".repeat(2000)))).await;
    assert_holds(&qq.wire.hears("G1").await, &["too long to show here"]);
}

#[tokio::test]
async fn it_rides_out_limits_and_old_tokens_and_reports_what_qq_refuses() {
    let qq = Qq::start().await;
    let (_model, node) = connected(qq.config(json!(["G1"]))).await;
    qq.wire.fail("/messages", error(400, 22_009, "msg limit exceed"));
    qq.tokens.fetch_add(1, Ordering::Relaxed);
    push(&node, &text("G1", "<qqbot-at-everyone /> @everyone")).await;
    assert_eq!(qq.wire.hears("G1").await, "echo: <\u{200b}qqbot-at-everyone /> @\u{200b}everyone");

    push(&node, &text("G1", "https://example.org")).await;
    assert_holds(&qq.wire.hears("G1").await, &["not sent", "url not allowed", "hansa tasks show"]);
    node.fails(&["channels", "send", "qq:G1", "news"], "no right to send unasked").await;
    node.ok(&["config", "set", "channels.qq.clientSecret", "not-the-secret"]).await;
    assert_holds(&reaches(&node, "broken").await.to_string(), &["invalid appid or secret"]);
}

#[tokio::test]
async fn in_a_group_that_shows_it_every_message_it_answers_only_its_mentions() {
    let qq = Qq::start().await;
    let (model, node) = connected(qq.config(json!(["G1"]))).await;
    let shown = |fields| merged(event("G1", fields), json!({ "t": "GROUP_MESSAGE_CREATE" }));
    let me = json!({ "id": "B0T", "bot": true, "is_you": true });
    let other = json!({ "id": "ADA", "is_you": false });
    let asked = shown(json!({ "content": "<@B0T> hi", "mentions": [other, me] }));
    for event in [
        shown(json!({ "content": "lunch?" })),
        shown(json!({ "content": "<@ADA> lunch?", "mentions": [other] })),
        shown(json!({ "content": "<@B0T> beep", "mentions": [me], "author": { "bot": true } })),
        asked.clone(),
        merged(asked, json!({ "t": "GROUP_AT_MESSAGE_CREATE" })),
        text("G1", "last"),
    ] {
        push(&node, &event).await;
    }
    assert_eq!(qq.wire.hears("G1").await, "echo: hi");
    assert_eq!(qq.wire.hears("G1").await, "echo: last");
    assert_eq!(model.calls(), 2);
}

#[tokio::test]
async fn a_late_answer_goes_by_itself_and_an_error_may_have_only_err_code() {
    let qq = Qq::start().await;
    let (_model, node) = connected(qq.config(json!(["G1"]))).await;
    qq.may_write_unasked.store(true, Ordering::Relaxed);
    for status in [400, 200] {
        let expired = json!({ "err_code": 40_034_005, "message": "msg_id has expired" });
        qq.wire.fail("/messages", answer(status, expired));
        push(&node, &text("G1", "slow")).await;
        let said = qq.wire.next("G1").await;
        assert_eq!(said.text, "echo: slow");
        assert_eq!(said.call.body["msg_id"], Value::Null);
    }

    qq.wire.fail("/messages", answer(200, json!({ "err_code": 22_009, "message": "too often" })));
    push(&node, &text("G1", "again")).await;
    let said = qq.wire.next("G1").await;
    assert_eq!(said.text, "echo: again");
    assert!(said.call.body["msg_id"].is_string());
    qq.wire.fail("/messages", answer(200, json!({ "err_code": 40_054_002, "message": "muted" })));
    node.fails(&["channels", "send", "qq:G1", "news"], "muted (code 40054002)").await;
}
