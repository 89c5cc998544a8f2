//! Revoking, promoting, demoting and leaving.

use serde_json::json;

use crate::support::{
    books_agree,
    model::{COST, ModelServer},
    node::Node,
    pair, until,
};

async fn member(name: &str, inviter: &Node) -> Node {
    let node = Node::start(name, json!({})).await;
    node.join(inviter).await;
    node
}

async fn knows_role(node: &Node, name: &str, role: &str) {
    let what = format!("{} knows that {name} is {role}", node.name);
    until(&what, async || node.peer(name).await["role"] == role).await;
}

async fn is(node: &Node, role: &str) {
    let own = async || node.json(&["status"]).await["federation"]["role"] == role;
    until(&format!("{} knows that it is {role}", node.name), own).await;
}

#[tokio::test]
async fn a_revoked_host_loses_its_tasks_and_is_told_why_and_past_payments_stay() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let third = member("third", &provider).await;
    client.ok(&["ask", "hello"]).await;
    books_agree(&client, &provider).await;
    let asking = tokio::spawn(client.ask(json!({ "text": "hold" })));
    model.holds(1).await;

    client.fails(&["revoke", "third"], "only an admin").await;
    provider.ok(&["revoke", "laptop"]).await;
    assert_eq!(asking.await.unwrap()["status"], "failed");
    until("its task is stopped", async || model.seen.lock().dropped == 1).await;
    knows_role(&third, "laptop", "revoked").await;
    third.sees_online("laptop", false).await;
    assert_eq!(third.json(&["peers"]).await.as_array().unwrap().len(), 1, "shown only with --all");
    client.fails(&["ask", "hello"], "revoked by an admin").await;
    assert_eq!(books_agree(&client, &provider).await, (COST, 0));
}

#[tokio::test]
async fn a_revocation_reaches_those_who_were_offline_with_every_admin_gone() {
    let model = ModelServer::start().await;
    let (mut founder, witness) = pair(&model).await;
    let (mut sleeper, mut target) =
        (member("sleeper", &founder).await, member("target", &founder).await);
    sleeper.sees_online("target", true).await;
    sleeper.stop().await;
    target.stop().await;
    founder.ok(&["revoke", "target"]).await;
    knows_role(&witness, "target", "revoked").await;
    founder.stop().await;

    sleeper.boot().await;
    knows_role(&sleeper, "target", "revoked").await;
    target.boot().await;
    is(&target, "revoked").await;
    target.fails(&["peers"], "revoked by an admin").await;
}

#[tokio::test]
async fn an_admin_admits_while_the_founder_is_away_and_its_admissions_outlive_its_term() {
    let model = ModelServer::start().await;
    let (mut founder, admin) = pair(&model).await;
    admin.fails(&["promote", "laptop"], "only the founder").await;
    founder.ok(&["promote", "laptop"]).await;
    is(&admin, "admin").await;
    admin.fails(&["revoke", "gpu"], "nobody can remove the founder").await;
    founder.stop().await;
    let newcomer = member("newcomer", &admin).await;
    let unused = admin.invite().await;

    founder.boot().await;
    newcomer.sees("gpu", "model:lab/m").await;
    founder.ok(&["demote", "laptop"]).await;
    is(&admin, "member").await;
    Node::start("late", json!({})).await.fails(&["join", &unused], "no longer an admin").await;
    newcomer.ok(&["ask", "hello"]).await;
}

#[tokio::test]
async fn the_recovery_key_lends_any_member_the_founders_powers() {
    let model = ModelServer::start().await;
    let (mut founder, heir) = pair(&model).await;
    founder.kill().await;
    let wrong = heir.path("host.key").display().to_string();
    heir.fails(&["promote", "laptop", "--recovery-key", &wrong], "not this federation's").await;
    let key = founder.path("recovery.key").display().to_string();
    heir.ok(&["promote", "laptop", "--recovery-key", &key]).await;
    let newcomer = member("newcomer", &heir).await;
    assert_eq!(newcomer.peer("laptop").await["role"], "admin");
}

#[tokio::test]
async fn a_host_that_leaves_while_alone_tells_the_next_member_that_it_meets() {
    let model = ModelServer::start().await;
    let (mut founder, leaver) = pair(&model).await;
    founder.fails(&["leave"], "the founder cannot leave").await;
    founder.stop().await;
    leaver.ok(&["leave"]).await;
    leaver.fails(&["ask", "hello"], "has left the federation").await;
    founder.boot().await;
    knows_role(&founder, "laptop", "left").await;
}

#[tokio::test]
async fn two_members_with_one_name_are_told_apart() {
    let model = ModelServer::start().await;
    let (founder, first) = pair(&model).await;
    let second = member("Laptop", &founder).await;
    founder.fails(&["revoke", "laptop"], "could be any of").await;
    let label = second.json(&["status"]).await["name"].as_str().unwrap().to_owned();
    assert!(label.starts_with("Laptop~"), "{label}");
    founder.ok(&["revoke", &label]).await;
    is(&second, "revoked").await;
    assert_eq!(first.json(&["ask", "hello"]).await["status"], "done");
}

#[tokio::test]
async fn revoking_by_a_prefix_asks_first() {
    let (founder, _member) = pair(&ModelServer::start().await).await;
    for (keys, outcome) in [("\n", "nobody was revoked"), ("y\n", "revoked laptop")] {
        let mut revoke = crate::terminal::Terminal::run(founder.command(&["revoke", "l"]));
        revoke.answers("Put laptop out for good?", keys).await;
        revoke.shows(outcome).await;
    }
}
