//! Links, passwords, codes and co-owners.

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Browser, PASSWORD, accept, log_in, refused, reply};
use crate::support::{assert_has, has, node::Node};

/// The code that `oathtool` gives, `seconds` from now.
fn code(secret: &Value, seconds: i64) -> String {
    let now = format!("@{}", jiff::Timestamp::now().as_second() + seconds);
    let mut oathtool = std::process::Command::new("oathtool");
    let printed = oathtool.args(["--totp", "-b", "--now", &now, secret.as_str().unwrap()]).output();
    String::from_utf8(printed.unwrap().stdout).unwrap().trim().into()
}

#[tokio::test]
async fn a_link_works_once_and_a_new_password_ends_the_old_logins() {
    let mut node = Node::start("home", json!({})).await;
    for name in ["", "a.b", "../x", "é", &"x".repeat(33)] {
        node.fails(&["user", "add", name], "a user's name is").await;
    }
    let link = node.ok(&["user", "add", " Ann"]).await;
    node.fails(&["user", "add", "ANN"], "there is a user ann").await;
    refused(log_in(&node, "ann", "", None), 401, "wrong").await;
    refused(accept(&node, &link, "short"), 400, "10 to 256").await;
    let both = join_all([PASSWORD; 2].map(|it| reply(accept(&node, &link, it)))).await;
    assert_eq!(both[0].0 + both[1].0, 200 + 401);
    let login =
        async |node: &Node, password| Browser::from(log_in(node, "Ann ", password, None)).await;
    let (phone, laptop, tablet) =
        (login(&node, PASSWORD).await, login(&node, PASSWORD).await, login(&node, PASSWORD).await);
    tablet.ok(&node, Method::DELETE, "/api/me/login", Value::Null).await;
    node.while_stopped(|_| Ok(())).await;
    assert_eq!(
        [phone.status(&node, "/api/me").await, tablet.status(&node, "/api/me").await],
        [200, 401]
    );
    let stored: String = rusqlite::Connection::open(node.path("hansa.db"))
        .unwrap()
        .query_row("SELECT account FROM users", [], |row| row.get(0))
        .unwrap();
    assert!(
        stored.contains("$argon2id$v=19$m=19456,t=2") && !stored.contains(PASSWORD),
        "{stored}"
    );

    let change = |old| {
        laptop
            .request(&node, Method::POST, "/api/me/password")
            .json(&json!({ "old": old, "new": "some other words" }))
    };
    refused(change("not the password"), 403, "the password is wrong").await;
    assert_eq!(reply(change(PASSWORD)).await.0, 200);
    assert_eq!(
        [phone.status(&node, "/api/me").await, laptop.status(&node, "/api/me").await],
        [401; 2]
    );
    refused(log_in(&node, "ann", PASSWORD, None), 401, "wrong").await;

    let phone = login(&node, "some other words").await;
    let link = node.ok(&["user", "reset", "ann"]).await;
    assert_eq!(phone.status(&node, "/api/me").await, 401);
    refused(log_in(&node, "ann", "some other words", None), 401, "wrong").await;
    assert_eq!(reply(accept(&node, &link, PASSWORD)).await.0, 200);
    login(&node, PASSWORD).await;
}

#[tokio::test]
async fn a_code_from_oathtool_and_a_recovery_code_each_work_once() {
    if !has("oathtool") {
        return;
    }
    let mut node = Node::start("home", json!({})).await;
    let ann = Browser::of_new(&node, "ann", &[]).await;
    let setup = ann.post(&node, "/api/me/totp", json!({ "password": PASSWORD })).await;
    let secret = &setup["secret"];
    assert!(setup["uri"].as_str().unwrap().starts_with("otpauth://totp/Hansa:ann"));
    Browser::from(log_in(&node, "ann", PASSWORD, None)).await;
    let confirm =
        |code: &str| ann.request(&node, Method::PUT, "/api/me/totp").json(&json!({ "code": code }));
    refused(confirm(&code(secret, -300)), 400, "that code is wrong").await;
    let (first, next) = (code(secret, 0), code(secret, 30));
    let (_, recovery) = reply(confirm(&first)).await;

    refused(log_in(&node, "ann", PASSWORD, None), 401, "needs-code").await;
    refused(log_in(&node, "ann", "not the password", Some(&next)), 401, "the name or the password")
        .await;
    refused(log_in(&node, "ann", PASSWORD, Some(&first)), 401, "has been used").await;
    for code in [&next, recovery[3].as_str().unwrap()] {
        let both =
            join_all([(); 2].map(|()| reply(log_in(&node, "ann", PASSWORD, Some(code))))).await;
        assert_eq!(both[0].0 + both[1].0, 200 + 401);
        node.while_stopped(|_| Ok(())).await;
        refused(log_in(&node, "ann", PASSWORD, Some(code)), 401, "has been used").await;
    }
    assert_has(
        &node.json(&["user", "list"]).await[0],
        json!({ "/has_totp": true, "/recovery_codes": 9 }),
    );
    node.ok(&["user", "reset", "ann", "--totp"]).await;
    Browser::from(log_in(&node, "ann", PASSWORD, None)).await;
}

#[tokio::test]
async fn failed_logins_are_limited_for_an_account_and_for_an_address() {
    let node = Node::start("home", json!({ "gateway": { "proxies": ["127.0.0.0/8"] } })).await;
    for name in ["ann", "bob"] {
        Browser::of_new(&node, name, &[]).await;
    }
    // What the client itself claims comes first, and is not believed.
    let from = |address: u8, name: &str, password| {
        let forwarded = format!("10.9.9.{}, 192.0.2.{address}", rand::random::<u8>());
        log_in(&node, name, password, None)
            .header("x-forwarded-for", forwarded)
            .header("x-forwarded-proto", "https")
    };
    let failed = |replies: Vec<(u16, Value)>| replies.iter().filter(|it| it.0 == 401).count();
    assert_eq!(failed(join_all((0..20).map(|n| reply(from(n, "ann", "a guess")))).await), 10);
    refused(from(100, "ann", PASSWORD), 429, "too many logins have failed").await;

    let guesses = (0..40).map(|n| reply(from(200, &format!("user{n}"), "a guess")));
    assert_eq!(failed(join_all(guesses).await), 30);
    refused(from(200, "bob", PASSWORD), 429, "try again in").await;
    Browser::from(from(201, "bob", PASSWORD)).await;
}

#[tokio::test]
async fn a_co_owner_works_in_the_owners_home_until_that_is_taken_back() {
    let node = Node::start("home", json!({})).await;
    let ann = Browser::of_new(&node, "ann", &[]).await;
    let as_owner =
        |it: bool| ann.request(&node, Method::PATCH, "/api/me").json(&json!({ "as_owner": it }));
    refused(as_owner(true), 409, "only a co-owner").await;
    let key = ann.key(&node, "read").await;
    let stolen = Browser { cookie: ann.cookie.replace("=ann.", "="), ..ann.clone() };
    assert_eq!(
        [ann.status(&node, "/api/config").await, stolen.status(&node, "/api/config").await],
        [403, 401]
    );

    node.ok(&["user", "set", "ann", "--co-owner"]).await;
    ann.post(&node, "/api/users", json!({ "name": "bob" })).await;
    assert_eq!(ann.get(&node, "/api/keys").await, json!([]));
    refused(node.bare(Method::GET, "/api/config").bearer_auth(key), 403, "only an owner").await;
    assert_eq!(reply(as_owner(false)).await.0, 200);
    assert_eq!(ann.get(&node, "/api/keys").await[0]["name"], "read");
    assert_eq!(reply(as_owner(true)).await.0, 200);

    let log = ann.request(&node, Method::GET, "/api/logs/follow").send().await.unwrap();
    node.ok(&["user", "set", "ann", "--co-owner=false"]).await;
    assert_eq!(ann.status(&node, "/api/config").await, 403);
    node.ok(&["user", "add", "later"]).await;
    assert!(!log.text().await.unwrap().contains("later"));
}
