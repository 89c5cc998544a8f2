//! What a later release may say on link 2, and what no member may do there.

use std::collections::BTreeMap;

use hansa_protocol::{
    Addenda, Addendum, Hash, HostKey, Signed, TaskId, Verified, codec,
    wire::{Frame, FromClient, Message, Packed},
};
use reqwest::Method;
use serde_json::json;

use crate::{
    rogue::{Rogue, Wire},
    support::{model::ModelServer, node::Node, pair},
};

fn addendum(rogue: &Rogue, kind: &str, version: u64, value: Vec<u8>) -> Addendum {
    Addendum {
        federation: rogue.invite.federation,
        author: rogue.key.id(),
        kind: kind.into(),
        subject: Vec::new(),
        version,
        fields: BTreeMap::from([("from the future".into(), value)]),
    }
}

fn signed(addendum: Addendum, key: &HostKey) -> Signed<Addendum> {
    Verified::sign(addendum, key).signed().clone()
}

/// Returns once the host has read all that was sent before.
async fn ping(link: &mut Wire, frame: impl codec::Encode) {
    link.send(frame).await;
    link.until(|frame| matches!(frame, Frame::Message(Message::Pong { .. })).then_some(())).await;
}

/// The digests of the first addenda that `host` gives to a new member.
async fn addenda_of(host: &Node) -> Vec<Hash> {
    let mut reader = Rogue::joined(&host.invite().await).await;
    let mut link = reader.link_2().await;
    link.send(Frame::Meet { features: vec![], addenda: Addenda::default().digest() }).await;
    let all = link.until(|frame| if let Frame::Addenda(all) = frame { Some(all) } else { None });
    let mut digests: Vec<_> = all.await.iter().map(Signed::hash).collect();
    digests.sort();
    digests
}

#[tokio::test]
async fn an_unknown_field_or_kind_is_skipped_in_a_frame_and_kept_and_passed_on_in_an_addendum() {
    let (mut gpu, mut laptop) = pair(&ModelServer::start().await).await;
    gpu.ok(&["promote", "laptop"]).await;
    let mut future = Rogue::joined(&gpu.invite().await).await;
    let mut link = future.link_2().await;

    link.send((200u32, "a kind of frame")).await;
    link.send((0u32, 200u32, "a kind of message")).await;
    link.send(Frame::Meet { features: vec!["telepathy".into()], addenda: Hash::default() }).await;
    ping(&mut link, (Frame::Message(Message::Ping), "a field")).await;

    let sign = |kind, version, value| signed(addendum(&future, kind, version, value), &future.key);
    let kept = [sign("card", 2, vec![2]), sign("vote", 1, vec![1])];
    let refused = [
        sign("card", 1, vec![1]),
        sign("long", 1, vec![0; Addendum::MAX_BYTES]),
        signed(addendum(&future, "forged", 1, vec![]), &HostKey::from_seed([1; 32])),
    ];
    link.send(Frame::Addenda([&kept[..], &refused].concat())).await;
    let mut kept = kept.map(|addendum| addendum.hash());
    kept.sort();

    // The laptop has them only from the GPU box, and at last only from its own disk.
    assert_eq!(addenda_of(&laptop).await, kept);
    gpu.stop().await;
    laptop.while_stopped(|_| Ok(())).await;
    assert_eq!(addenda_of(&laptop).await, kept);
}

#[tokio::test]
async fn a_member_cannot_use_or_probe_the_request_that_another_has_sent() {
    let model = ModelServer::start().await;
    let (gpu, laptop) = pair(&model).await;
    let messages = json!([{ "role": "user", "content": "my secret ".repeat(1000) }]);
    let call = laptop.api(Method::POST, "/v1/chat/completions");
    let answer =
        call.json(&json!({ "model": "lab/m", "messages": messages })).send().await.unwrap();
    let theirs: TaskId = answer.headers()["x-hansa-task-id"].to_str().unwrap().parse().unwrap();

    let mut rogue = Rogue::joined(&gpu.invite().await).await;
    let mut link = rogue.link_2().await;
    let packed = |base, length| {
        let Message::Client(task, FromClient::Order { order, .. }) = rogue.order("", |_| {}) else {
            panic!("not an order")
        };
        Frame::Packed(Packed { task, order, base, length, bytes: "".into() })
    };
    for base in [theirs, TaskId([7; 12])] {
        link.send(packed(Some(base), 10_000)).await;
        let missed = |frame| if let Frame::Missed { base, .. } = frame { Some(base) } else { None };
        assert_eq!(link.until(missed).await, base);
    }
    link.send(packed(None, u32::MAX)).await;
    let why = link.until(|frame| match frame {
        Frame::Message(Message::Goodbye(why)) => Some(why),
        _ => None,
    });
    assert!(why.await.contains("longer than 8388608 bytes"));
    assert_eq!(model.calls(), 1);
}
