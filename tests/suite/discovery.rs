//! Finding members again on loopback: the static list, and addresses that members pass on.

use serde_json::json;

use crate::support::{
    books_agree,
    model::{COST, ModelServer},
    node::{Node, free_port, listen_on},
    pair, until,
};

async fn move_to_new_port(node: &mut Node) {
    node.port = free_port();
    node.ok(&["config", "set", "federation.listen", &listen_on(node.port).to_string()]).await;
}

#[tokio::test]
async fn a_static_peer_that_starts_late_is_reached_and_meanwhile_peers_says_why_not() {
    let model = ModelServer::start().await;
    let (mut provider, mut client) = pair(&model).await;
    for node in [&mut provider, &mut client] {
        node.stop().await;
        move_to_new_port(node).await;
    }
    let listed = json!([{ "host": "localhost", "port": provider.port }]).to_string();
    client.ok(&["config", "set", "federation.peers", &listed]).await;
    client.boot().await;
    let refused = format!("/ip4/127.0.0.1/tcp/{} (static): Connection refused", provider.port);
    until("the try is shown", async || client.ok(&["peers"]).await.contains(&refused)).await;
    assert!(client.ok(&["doctor"]).await.contains("peer gpu: it is offline"));

    provider.boot().await;
    client.sees_online("gpu", true).await;
    client.ok(&["ask", "hello"]).await;
    assert!(client.ok(&["doctor"]).await.contains("ok      discovery static"));
}

#[tokio::test]
async fn a_member_on_a_new_port_keeps_its_identity_and_balance_and_is_learned() {
    let model = ModelServer::start().await;
    let (mut provider, mut client) = pair(&model).await;
    client.ok(&["ask", "hello"]).await;
    let id = client.peer("gpu").await["node_id"].clone();
    // While it runs: the change takes effect at once.
    move_to_new_port(&mut provider).await;
    client.ok(&["ask", "hello"]).await;

    // Now only the client can make the connection, and only at the address that it learned.
    client.stop().await;
    move_to_new_port(&mut client).await;
    client.boot().await;
    client.ok(&["ask", "hello"]).await;
    assert_eq!(client.peer("gpu").await["node_id"], id);
    assert_eq!(books_agree(&client, &provider).await, (3 * COST, 0));
}

#[tokio::test]
async fn one_reachable_member_is_enough_to_find_all() {
    let model = ModelServer::start().await;
    let (mut provider, mut client) = pair(&model).await;
    let hub = Node::start("hub", json!({})).await;
    hub.join(&provider).await;
    client.sees_online("hub", true).await;
    for node in [&mut provider, &mut client] {
        node.stop().await;
        move_to_new_port(node).await;
    }
    provider.boot().await;
    client.boot().await;
    client.sees("gpu", "model:lab/m").await;
}

#[tokio::test]
async fn a_stated_external_address_is_advertised_and_a_name_in_it_is_resolved() {
    let mut founder = Node::start("founder", json!({})).await;
    founder.ok(&["federation", "create", "friends"]).await;
    let external = format!(r#"["localhost:{}"]"#, founder.port);
    founder.ok(&["config", "set", "federation.externalAddresses", &external]).await;
    let mut invite: hansa_protocol::Invite = founder.invite().await.parse().unwrap();
    invite.addresses.retain(|address| address.0.to_string().starts_with("/dns/localhost/"));
    let guest = Node::start("guest", json!({})).await;
    guest.ok(&["join", &invite.to_string()]).await;
    guest.sees_online("founder", true).await;

    founder.ok(&["config", "set", "federation.enabled", "false"]).await;
    guest.sees_online("founder", false).await;
    founder.ok(&["credits"]).await;
    founder.stop().await;
}

#[tokio::test]
async fn a_linked_host_takes_new_network_settings_and_keeps_the_old_if_they_fail() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    for peers in ["['127.0.0.1:9']", "[]"] {
        provider.ok(&["config", "set", "federation.peers", peers]).await;
        client.ok(&["ask", "hello"]).await;
    }

    let taken = listen_on(client.port).to_string();
    provider.fails(&["config", "set", "federation.listen", &taken], "the port is in use").await;
    client.ok(&["ask", "hello"]).await;
    assert!(provider.ok(&["status"]).await.contains("the port is in use"));
    assert_eq!(provider.run(&["doctor"]).await.status.code(), Some(1));
    provider
        .ok(&["config", "set", "federation.listen", &listen_on(provider.port).to_string()])
        .await;
    assert_eq!(provider.json(&["status"]).await["problems"], json!([]));

    provider.ok(&["config", "set", "federation.enabled", "false"]).await;
    provider.fails(&["invite"], "no address").await;
}
