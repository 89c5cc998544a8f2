//! Invites as people paste them, and as they must not work.

use std::net::{TcpListener, UdpSocket};

use hansa_protocol::{Address, Invite, Timestamp};
use serde_json::json;

use crate::support::{node::Node, until};

async fn founder_and_guest() -> (Node, Node) {
    let founder = Node::start("founder", json!({})).await;
    founder.ok(&["federation", "create", "friends"]).await;
    (founder, Node::start("guest", json!({})).await)
}

fn altered(code: &str, change: impl FnOnce(&mut Invite)) -> String {
    let mut invite = code.parse().unwrap();
    change(&mut invite);
    invite.to_string()
}

#[tokio::test]
async fn a_pasted_invite_works_and_a_cut_one_says_that_it_is_incomplete() {
    let (founder, guest) = founder_and_guest().await;
    let code = founder.invite().await;
    let (start, end) = code.split_at(70);
    guest.fails(&["join", start], "incomplete").await;
    guest.fails(&["join", "hello"], "not an invite").await;
    guest.ok(&["join", &format!(" “{start}\r\n  {}” ", end.to_uppercase())]).await;
    assert_eq!(guest.peer("founder").await["online"], true);
    guest.fails(&["join", &founder.invite().await], "already belongs").await;
}

#[tokio::test]
async fn used_expired_altered_and_cancelled_invites_are_refused_and_the_host_goes_on() {
    let (founder, guest) = founder_and_guest().await;
    let code = founder.invite().await;
    guest
        .fails(&["join", &altered(&code, |invite| invite.secret[0] ^= 1)], "does not know it")
        .await;
    guest
        .fails(&["join", &altered(&code, |it| it.federation.0[0] ^= 1)], "not in that federation")
        .await;

    let brief = founder.ok(&["invite", "--expires", "1s"]).await;
    let open = async || founder.json(&["invite", "list"]).await.as_array().unwrap().len();
    until("it has expired", async || open().await == 1).await;
    guest.fails(&["join", &brief], "has expired").await;
    let extended = altered(&brief, |invite| invite.expires_at = Timestamp(u64::MAX));
    guest.fails(&["join", &extended], "has expired").await;

    let cancelled = founder.json(&["invite"]).await;
    founder.ok(&["invite", "cancel", cancelled["id"].as_str().unwrap()]).await;
    guest.fails(&["join", cancelled["code"].as_str().unwrap()], "cancelled").await;
    assert_eq!(founder.json(&["peers"]).await, json!([]));

    guest.ok(&["join", &code]).await;
    let late = Node::start("late", json!({})).await;
    late.fails(&["join", &code], "already used").await;
    assert_eq!(open().await, 0);
    guest.fails(&["invite"], "only an admin").await;
}

#[tokio::test]
async fn an_invite_for_one_node_works_for_it_alone_and_it_may_repeat_its_join() {
    let (founder, mut guest) = founder_and_guest().await;
    let id = guest.json(&["status"]).await["node_id"].clone();
    let code = founder.ok(&["invite", "--for", id.as_str().unwrap()]).await;
    Node::start("other", json!({})).await.fails(&["join", &code], "for another node id").await;
    guest.ok(&["join", &code]).await;

    // As if it had died before it stored the welcome.
    guest.stop().await;
    std::fs::remove_file(guest.path("hansa.db")).unwrap();
    guest.boot().await;
    guest.ok(&["join", &code]).await;
    assert_eq!(founder.json(&["peers"]).await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_join_gets_past_a_silent_address_and_a_host_with_another_key() {
    let (founder, guest) = founder_and_guest().await;
    let (impostor, _) = founder_and_guest().await;
    let (udp, tcp) =
        (UdpSocket::bind("127.0.0.1:0").unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let wrong = [
        format!("/ip4/127.0.0.1/udp/{}/quic-v1", udp.local_addr().unwrap().port()),
        format!("/ip4/127.0.0.1/tcp/{}", tcp.local_addr().unwrap().port()),
        format!("/ip4/127.0.0.1/udp/{}/quic-v1", impostor.port),
    ]
    .map(|address| Address(address.parse().unwrap()));
    let code = founder.invite().await;
    let only_wrong = altered(&code, |invite| invite.addresses = wrong[2..].into());
    guest.fails(&["join", &only_wrong], "another key answers there").await;
    guest.ok(&["join", &altered(&code, |invite| drop(invite.addresses.splice(..0, wrong)))]).await;
    assert_eq!(impostor.json(&["peers"]).await, json!([]));
    assert_eq!(guest.peer("founder").await["online"], true);
}
