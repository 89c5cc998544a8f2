//! Strangers and dishonest members are refused, and the host goes on.

use hansa_protocol::{
    Act, Body, Credits, Finish, Hash, HostKey, Order, Price, Receipt, Record, Signed, TaskId,
    Timestamp, Usage, Verified, codec,
    wire::{Answer, Books, DOOR, FromClient, FromProvider, Knock, LINK, Message},
};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::{
    rogue::{Rogue, Wire, now},
    support::{
        books_agree,
        model::{COST, ModelServer},
        node::Node,
        pair, until,
    },
};

const REQUEST: &str = r#"{"messages":[{"role":"user","content":"hi"}]}"#;

fn refusal(answer: Answer) -> String {
    let Answer::Refused(reason) = answer else { panic!("it was not refused: {answer:?}") };
    reason
}

async fn goes_on(provider: &Node, client: &Node) {
    client.ok(&["ask", "still there?"]).await;
    assert_eq!(books_agree(client, provider).await, (COST, 0));
}

#[tokio::test]
async fn a_stranger_gets_only_the_door() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let mut stranger = Rogue::connect(&provider.invite().await).await;
    assert!(stranger.open(LINK).await.is_none());
    let order = stranger.order(REQUEST, |_| ());
    assert!(refusal(stranger.knock(order).await).contains("a frame was refused"));

    let (federation, author) = (stranger.invite.federation, stranger.key.id());
    let act = Act::Admit { member: author, name: "me".parse().unwrap() };
    let own =
        Verified::sign(Record { federation, author, term: None, at: now(), act }, &stranger.key);
    let introduction = Knock::Introduce { federation, record: Some(own.signed().clone()) };
    assert_eq!(refusal(stranger.knock(introduction).await), "you are not a member");

    let mut door = stranger.open(DOOR).await.unwrap();
    door.send_raw(5000, b"").await;
    assert!(refusal(door.until(Some).await).contains("longer than 4096 bytes"));
    assert!(stranger.open(LINK).await.is_none());
    assert_eq!(model.calls(), 0);
    goes_on(&provider, &client).await;
}

#[tokio::test]
async fn an_oversized_or_garbled_frame_closes_the_link() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    // The third claims a list of 2^64 records in a few bytes.
    let huge_list = [4, 0xfd, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff];
    for (length, bytes, reason) in [
        (u32::MAX, &[][..], "it is longer than"),
        (3, &[0xfa, 0xfa, 0xfa], "garbled"),
        (10, &huge_list, "garbled"),
        (2, &[2, 0], "stray bytes"),
    ] {
        let (_rogue, mut link) = Rogue::member(&provider.invite().await).await;
        link.send_raw(length, bytes).await;
        let said = link.goodbye().await;
        assert!(said.contains(reason), "{said}");
    }
    goes_on(&provider, &client).await;
}

#[tokio::test]
async fn a_bad_order_is_refused_unrun_and_a_repeated_one_runs_once() {
    let model = ModelServer::start().await;
    let (provider, client) = pair(&model).await;
    let (rogue, mut link) = Rogue::member(&provider.invite().await).await;
    let victim = client.json(&["status"]).await["node_id"].as_str().unwrap().parse().unwrap();
    let orders = [
        (rogue.order(REQUEST, |order| order.client = victim), "signature does not match"),
        (rogue.order(REQUEST, |order| order.provider = victim), "for other hosts"),
        (
            rogue.order(REQUEST, |order| order.request_hash = Hash::of("")),
            "not the one that was signed",
        ),
        (rogue.order(REQUEST, |order| order.price = Price::FREE), "the price is now"),
        (rogue.order(REQUEST, |order| order.cap = Credits(3)), "leaves no answer"),
        (rogue.order(REQUEST, |order| order.placed_at = Timestamp(0)), "clocks differ"),
        (rogue.order("[", |_| ()), "cannot be read"),
    ];
    for (order, reason) in orders {
        link.send(order).await;
        let ended = link.until(|message| match message {
            Message::Provider(_, FromProvider::Ended(refusal)) => Some(refusal.reason),
            _ => None,
        });
        let said = ended.await;
        assert!(said.contains(reason), "{said}");
    }
    assert_eq!(model.calls(), 0);

    let greedy = r#"{"messages":[{"role":"user","content":"hi","name":"x"}],
                     "model":"dear","n":50,"max_tokens":99999,"top_k":7}"#;
    let order = rogue.order(greedy, |_| ());
    link.send(order.clone()).await;
    link.send(order).await;
    link.until(|m| matches!(m, Message::Provider(_, FromProvider::Finished)).then_some(())).await;
    let sent = model.seen.lock().requests[0].clone();
    let settings = ["model", "n", "max_tokens", "top_k"].map(|setting| sent[setting].clone());
    assert_eq!(json!(settings), json!(["scripted", null, 100, 7]));
    assert_eq!(sent["messages"][0]["name"], "x", "what Hansa does not know arrives intact");
    goes_on(&provider, &client).await;
    assert_eq!(model.calls(), 2);
}

/// A founder with no model, and a rogue that offers it one.
async fn rogue_provider() -> (Node, Rogue, Wire) {
    let client = Node::start("laptop", json!({})).await;
    client.ok(&["federation", "create", "friends"]).await;
    let (rogue, mut link) = Rogue::member(&client.invite().await).await;
    rogue.advertise(&mut link).await;
    client.sees("rogue", "model:rogue/m").await;
    (client, rogue, link)
}

/// Has the client order, answers "yes", and returns the receipt that an honest provider would sign.
async fn answer_yes(client: &Node, link: &mut Wire) -> (JoinHandle<Value>, TaskId, Receipt) {
    let asking = tokio::spawn(client.ask(json!({ "text": "well?" })));
    let ordered = link.until(|message| match message {
        Message::Client(task, FromClient::Order { order, .. }) => Some((task, order)),
        _ => None,
    });
    let (task, order) = ordered.await;
    link.send(Message::Provider(task, FromProvider::Output("yes".into()))).await;
    let (usage, result_hash) = (Usage::counted(10, 5), Hash::of("yes"));
    let (model, finish) = ("m".into(), Finish::Complete);
    (asking, task, Receipt { order, model, usage, finish, amount: Credits(COST), result_hash })
}

fn with_higher_cap(order: &Signed<Order>, key: &HostKey) -> Signed<Order> {
    Verified::sign(Order { cap: Credits::MAX, ..order.peek().unwrap() }, key).signed().clone()
}

#[tokio::test]
async fn a_signed_receipt_that_does_not_hold_is_disputed_and_never_paid() {
    let (client, mut rogue, mut link) = rogue_provider().await;
    let key = rogue.key.clone();
    type Lie<'a> = &'a dyn Fn(&mut Receipt);
    let lies: [(Lie<'_>, &str); 5] = [
        (&|receipt| receipt.result_hash = Hash::of("no"), "does not match the receipt's hash"),
        (&|receipt| receipt.amount = Credits(COST + 1), "its counts come to 0.00003 FC"),
        (&|receipt| receipt.usage = Usage::counted(10, 50_000), "50000 out"),
        (&|receipt| receipt.order = with_higher_cap(&receipt.order, &key), "for another order"),
        (&|_| (), ""),
    ];
    for (lie, reason) in lies {
        let (asking, task, mut receipt) = answer_yes(&client, &mut link).await;
        lie(&mut receipt);
        // Billing twice must not be paid twice either.
        for _ in 0..2 {
            let entry = rogue.entry(Body::Receipt(receipt.clone()), &key);
            link.send(Message::Books(Books::Entries(vec![entry]))).await;
            link.send(Message::Provider(task, FromProvider::Finished)).await;
        }
        let report = asking.await.unwrap();
        assert_eq!(report["status"], if reason.is_empty() { "done" } else { "failed" });
        assert!(report["error"].as_str().unwrap_or_default().contains(reason), "{report}");
    }
    link.until(|m| matches!(m, Message::Books(Books::Stored(10))).then_some(())).await;
    let entries = client.json(&["ledger", "list"]).await;
    let count = |kind| entries.as_array().unwrap().iter().filter(|e| e["kind"] == kind).count();
    assert_eq!([count("receipt"), count("dispute"), count("payment")], [10, 4, 1]);
    assert_eq!(client.json(&["credits"]).await["accounts"][0]["paid_micro"], COST);
    client.ok(&["ledger", "verify"]).await;
}

#[tokio::test]
async fn fifty_thousand_tokens_for_a_yes_are_disputed_until_the_owner_pays_or_the_provider_waives()
{
    let (client, mut rogue, mut link) = rogue_provider().await;
    let (key, mut disputed) = (rogue.key.clone(), Vec::new());
    for beyond_cap in [0, 1] {
        let (asking, task, mut receipt) = answer_yes(&client, &mut link).await;
        receipt.usage = Usage::counted(10, 50_000);
        receipt.amount = receipt.order.peek().unwrap().cap + Credits(beyond_cap);
        receipt.model = "=1+1;@x,\"\n\u{1b}[2J".into();
        link.send(Message::Books(Books::Entries(vec![rogue.entry(Body::Receipt(receipt), &key)])))
            .await;
        link.send(Message::Provider(task, FromProvider::Finished)).await;
        assert!(asking.await.unwrap()["error"].as_str().unwrap().contains("disputed"));
        disputed.push(task);
    }
    assert!(client.ok(&["credits"]).await.contains("is disputed with rogue"));
    let csv = client.ok(&["ledger", "export", "--format", "csv"]).await;
    assert!(csv.contains(r#","'=1+1;'@x,"" \u{1b}[2J","#) && csv.lines().count() == 5, "{csv}");

    let paid =
        client.json(&["credits", "pay", &disputed[0].to_string()]).await["amount_micro"].clone();
    client.fails(&["credits", "pay", &disputed[0].to_string()], "no dispute").await;
    client.fails(&["credits", "pay", &disputed[1].to_string()], "does not follow").await;
    let waiver = rogue.entry(Body::Waiver { task: disputed[1], receipt: Hash::default() }, &key);
    link.send(Message::Books(Books::Entries(vec![waiver]))).await;
    until("nothing is owed", async || client.account("rogue").await["owed_micro"] == 0).await;
    assert_eq!(client.account("rogue").await["paid_micro"], paid);
    client.ok(&["ledger", "verify"]).await;
}

#[tokio::test]
async fn a_forged_or_altered_receipt_is_not_even_stored() {
    for forged in [true, false] {
        let (client, mut rogue, mut link) = rogue_provider().await;
        let (asking, _, receipt) = answer_yes(&client, &mut link).await;
        asking.abort();
        let key = if forged { HostKey::from_seed([9; 32]) } else { rogue.key.clone() };
        let mut entry = rogue.entry(Body::Receipt(receipt.clone()), &key);
        if !forged {
            entry.body = codec::encode(&Body::Receipt(Receipt { amount: Credits(1), ..receipt }));
        }
        link.send(Message::Books(Books::Entries(vec![entry]))).await;
        let reason =
            if forged { "signature does not match" } else { "does not match its signed hash" };
        assert!(link.goodbye().await.contains(reason));
        assert_eq!(client.json(&["ledger", "list"]).await, json!([]));
        assert_eq!(client.json(&["credits"]).await["balance_micro"], 1_000_000_000);
    }
}

#[tokio::test]
async fn replaying_a_stopped_hosts_card_does_not_bring_it_online() {
    let model = ModelServer::start().await;
    let (provider, mut client) = pair(&model).await;
    let (_rogue, mut link) = Rogue::member(&provider.invite().await).await;
    client.ok(&["config", "set", "federation.maxConcurrentTasks", "3"]).await;
    let card = link.until(|message| match message {
        Message::Card(card) if card.peek().unwrap().slots == 3 => Some(card),
        _ => None,
    });
    let card = card.await;
    client.stop().await;
    provider.sees_online("laptop", false).await;
    link.send(Message::Card(card)).await;
    link.send(Message::Ping).await;
    link.until(|message| matches!(message, Message::Pong { .. }).then_some(())).await;
    assert_eq!(provider.peer("laptop").await["online"], false);
}
