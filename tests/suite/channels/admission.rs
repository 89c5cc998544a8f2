//! Allow-lists and pairing, which are the same on every service.

use serde_json::json;

use super::{connected, pairing_code, reaches, servers::discord::Discord};
use crate::{
    grants::{assert_newest_has, try_to_write},
    support::{assert_holds, each, until},
};

#[tokio::test]
async fn an_empty_list_admits_nobody_until_the_owner_approves_a_code() {
    let discord = Discord::start().await;
    let (model, mut node) = connected(discord.config(json!([]))).await;
    let told = discord.ask("1", "hello").await;
    let code = pairing_code(&told);
    // Neither the code itself nor a second message gets a stranger anything.
    discord.write("1", &format!("!approve {code}"));
    let other = discord.ask("2", "hello").await;
    assert_eq!((model.calls(), discord.wire.count("1")), (0, 1));
    assert_holds(&node.ok(&["pair", "list"]).await, &["discord:1", "ann", code, "discord:2"]);

    node.fails(&["pair", "approve", "AAAAAAAA"], "no chat waits").await;
    node.ok(&["pair", "approve", &code.to_lowercase()]).await;
    node.fails(&["pair", "approve", code], "no chat waits").await;
    node.ok(&["pair", "deny", pairing_code(&other)]).await;
    node.fails(&["pair", "approve", pairing_code(&other)], "no chat waits").await;
    discord.write("2", "please");
    assert_eq!(discord.ask("1", "hello").await, "echo: hello");
    assert_eq!((model.calls(), discord.wire.count("2")), (1, 1));

    node.while_stopped(|_| Ok(())).await;
    reaches(&node, "connected").await;
    assert_eq!(discord.ask("1", "again").await, "echo: again");
    assert_eq!(each(&node.json(&["pair", "list"]).await["paired"], "chat"), json!(["discord:1"]));
    node.ok(&["pair", "remove", "discord:1"]).await;
    node.fails(&["pair", "remove", "discord:1"], "is not paired").await;
    assert_holds(&discord.ask("1", "and now?").await, &["not paired"]);
}

#[tokio::test]
async fn the_list_and_the_agent_change_without_a_new_connection() {
    let discord = Discord::start().await;
    let (model, node) = connected(discord.config(json!([1]))).await;
    node.fails(&["pair", "remove", "discord:1"], "the config admits").await;
    discord.write("1", "hold");
    discord.write("1", "queued before the change");
    model.holds(1).await;
    node.ok(&["config", "set", "channels.discord.allowedChannelIds", "[2]"]).await;
    node.ok(&["config", "set", "channels.discord.defaultAgentId", "clerk"]).await;
    model.release();
    discord.wire.hears("1").await;
    assert_holds(&discord.ask("1", "hello").await, &["not paired"]);
    assert_eq!(discord.ask("2", "hello").await, "echo: hello");
    assert_eq!(each(&node.json(&["tasks", "list"]).await, "agent"), json!(["clerk", "main"]));
    assert_eq!(discord.gateway.lock().greetings.len(), 1);
}

#[tokio::test]
async fn a_crowd_of_strangers_gets_few_codes_and_holds_nobody_up() {
    let discord = Discord::start().await;
    let (model, node) = connected(discord.config(json!(["1"]))).await;
    for stranger in 100..200 {
        discord.write(&stranger.to_string(), "hello");
    }
    assert_eq!(discord.ask("1", "hello").await, "echo: hello");
    let told = || (100..200).map(|n| discord.wire.count(&n.to_string())).sum::<usize>();
    until("the codes are told", async || told() == 16).await;
    assert_eq!(node.json(&["pair", "list"]).await["waiting"].as_array().unwrap().len(), 16);
    assert_eq!(model.calls(), 1);
}

#[tokio::test]
async fn the_terminal_can_be_shut_while_chats_go_on() {
    let discord = Discord::start().await;
    let (_model, node) = connected(discord.config(json!(["1"]))).await;
    node.ok(&["config", "set", "channels.cli.enabled", "false"]).await;
    node.fails(&["ask", "hello"], "channels.cli.enabled is false").await;
    node.fails(&["chat"], "channels.cli.enabled is false").await;
    assert_eq!(discord.ask("1", "hello").await, "echo: hello");
    node.ok(&["config", "set", "channels.cli.enabled", "true"]).await;
    assert_eq!(node.ok(&["ask", "hello"]).await, "echo: hello\n");
}

#[tokio::test]
async fn a_chat_has_its_own_trust_level_or_its_channels() {
    let discord = Discord::start().await;
    let (_model, node) = connected(discord.config(json!([1, 2]))).await;
    node.ok(&["config", "set", "agents.0.tools.approval", "[]"]).await;
    let from = |chat| json!({ "kind": "chat", "chat": format!("discord:{chat}"), "sender": "ann" });
    discord.ask("1", &try_to_write()).await;
    assert_newest_has(&node, from("1"), "full").await;

    node.ok(&["config", "set", "channels.discord.trust", "read-only"]).await;
    node.ok(&["config", "set", "channels.discord.chatTrust.2", "safe"]).await;
    for (chat, trust) in [("1", "read-only"), ("2", "safe")] {
        discord.ask(chat, &try_to_write()).await;
        assert_newest_has(&node, from(chat), trust).await;
    }
}
