//! The exact bytes of all that is signed or sent. Stored books and other releases depend on them:
//! a line of `golden.txt` may be added, and never changed.

use data_encoding::HEXLOWER;
use hansa_protocol::{
    codec::{self, Decode, Encode},
    wire::{Answer, Books, Frame, FromClient, FromProvider, Gossip, Knock, Message, Packed},
    *,
};
use proptest::{collection::vec, prelude::*};

use crate::{charter, key, seeded};

const AT: Timestamp = Timestamp(1_800_000_000_000);
const TASK: TaskId = TaskId([7; 12]);

fn signed<T: Signable>(value: T, by: u8) -> Signed<T> {
    Verified::sign(value, &key(by)).signed().clone()
}

fn address() -> Address {
    Address("/ip4/192.0.2.1/udp/19790/quic-v1".parse().unwrap())
}

pub(crate) fn order() -> Order {
    Order {
        federation: charter().hash(),
        client: key(3).id(),
        provider: key(1).id(),
        task: TASK,
        target: Target::Model("lab/m".into()),
        request_hash: Hash::of("{}"),
        request_bytes: 2,
        max_tokens: 300,
        price: Price::DEFAULT,
        cap: Credits(1714),
        placed_at: AT,
        expires_at: AT.plus(Order::MAX_SKEW),
    }
}

pub(crate) fn receipt() -> Receipt {
    Receipt {
        order: signed(order(), 3),
        model: "lab/m".into(),
        usage: Usage::counted(10, 5),
        finish: Finish::Complete,
        amount: Credits(30),
        result_hash: Hash::of("yes"),
    }
}

fn entry(body: Body, author: u8, to: u8) -> SignedEntry {
    let (federation, total_paid) = (charter().hash(), body.paid());
    let (counterparty, previous) = (key(to).id(), Hash::default());
    let sign = |body_hash| {
        let (key, seq, at) = (key(author), 1, AT);
        let author = key.id();
        let header = Header {
            federation,
            author,
            counterparty,
            epoch: 0,
            seq,
            previous,
            total_paid,
            at,
            body_hash,
        };
        Verified::sign(header, &key)
    };
    Entry::new(body, sign).unwrap().signed()
}

fn record(act: Act) -> Signed<Record> {
    signed(Record { federation: charter().hash(), author: key(1).id(), term: None, at: AT, act }, 1)
}

fn invite() -> Invite {
    let (federation, inviter) = (charter().hash(), key(1).id());
    Invite { federation, inviter, secret: [5; 16], expires_at: AT, addresses: vec![address()] }
}

/// Checks that a value encodes to its golden bytes, and that those decode and encode the same.
#[track_caller]
fn golden<T: Encode + Decode<()>>(name: &str, value: T) {
    let bytes = codec::encode(&value);
    golden_text(name, &HEXLOWER.encode(&bytes));
    assert_eq!(codec::encode(&codec::decode::<T>(&bytes).unwrap()), bytes);
}

#[track_caller]
fn golden_text(name: &str, text: &str) {
    let line = format!("{name} {text}");
    assert!(include_str!("golden.txt").lines().any(|golden| golden == line), "not golden: {line}");
}

#[test]
fn signed_things() {
    let (federation, member) = (charter().hash(), key(3).id());
    golden("charter", charter().signed().clone());
    golden_text("federation-id", &federation.to_string());
    golden_text("node-id", &key(1).id().to_string());
    golden_text("derived-key", &Hash(key(1).derive("hansa/results")).to_string());
    let sealed = Sealer::new(&key(1), "hansa/results").seal([9; 24], &TASK.0, b"yes").unwrap();
    golden_text("sealed", &HEXLOWER.encode(&sealed));
    golden_text("invite", &invite().to_string());

    let term = signed(Appointment { federation, by: key(1).id(), admin: member, at: AT }, 1);
    golden("admit", record(Act::Admit { member, name: "laptop".parse().unwrap() }));
    golden("revoke", record(Act::Revoke { member }));
    golden("leave", record(Act::Leave));
    golden("dismiss", record(Act::Dismiss { term: term.hash(), standing: vec![federation] }));
    golden("appoint", record(Act::Appoint(term)));

    let (target, price) = (Target::Agent("main".into()), Price::DEFAULT);
    let offers = vec![Offer {
        with: vec![member],
        tools: true,
        labels: vec!["finance".into()],
        skills: vec![SkillCard {
            name: "pdf".into(),
            description: "Reads PDFs".into(),
            keywords: vec!["scan".into()],
            triggers: vec!["/pdf".into()],
        }],
        ..Offer::new(target, price, 300, 2048)
    }];
    let (host, software, addresses) = (key(1).id(), "0.1.0".into(), vec![address()]);
    let card = Card {
        federation,
        host,
        version: 2,
        run: 7,
        replaces: Some(6),
        memories: vec![SharedMemory { partition: "team".into(), with: vec![member], version: 9 }],
        software,
        slots: 16,
        offers,
        addresses,
    };
    golden("card", Message::Card(signed(card, 1)));

    golden("order", signed(order(), 3));
    let billed = entry(Body::Receipt(receipt()), 1, 3);
    let (task, receipt) = (TASK, billed.header.hash());
    golden("receipt", billed);
    golden("payment", entry(Body::Payment { task, receipt, amount: Credits(30) }, 3, 1));
    golden("dispute", entry(Body::Dispute { task, receipt, reason: "no".into() }, 3, 1));
    golden("waiver", entry(Body::Waiver { task, receipt }, 1, 3));
    golden("gift", entry(Body::Gift { id: task, amount: Credits(30) }, 3, 1));
    golden("checkpoint", entry(Body::Checkpoint { id: task }, 3, 1));
    let manifest = Manifest {
        federation,
        host,
        roster: receipt,
        peer: None,
        entries: 2,
        heads: receipt,
        forked: vec![host],
        at: AT,
    };
    golden("manifest", signed(manifest, 1));
}

#[test]
fn frames() {
    let (federation, host, text) = (Hash([1; 32]), NodeId([2; 32]), || "x".to_owned());
    let join = Knock::Join { federation, secret: [5; 16], name: "a".parse().unwrap() };
    golden("knocks", vec![join, Knock::Introduce { federation, record: None }, Knock::Rejoin]);
    let welcome = Answer::Welcome { charter: charter().signed().clone(), records: vec![] };
    golden(
        "answers",
        vec![welcome, Answer::Known, Answer::Removed(vec![]), Answer::Refused(text())],
    );
    golden(
        "link",
        vec![
            Message::Hello { roster: federation, cards: vec![(host, 2)], observed: address() },
            Message::Goodbye(text()),
            Message::Ping,
            Message::Pong { clock: AT.0 },
            Message::Records(vec![]),
            Message::Load(3),
            Message::Working,
        ],
    );
    let (heads, fetch) =
        (Books::Heads { mine: None, yours: None }, Books::Fetch { author: host, after: 4 });
    golden(
        "books",
        [heads, fetch, Books::Entries(vec![]), Books::Ready, Books::Stored(4), Books::Frozen]
            .map(Message::Books),
    );
    let checksums = Gossip::Checksums { buckets: [3; wire::BUCKETS].into(), ask_back: true };
    golden("gossip", [Gossip::Heads(vec![]), checksums].map(Message::Gossip));
    let place = FromClient::Order { order: signed(order(), 3), request: "{}".into() };
    golden(
        "client",
        [place, FromClient::Collect(9), FromClient::Cancel].map(|m| Message::Client(TASK, m)),
    );
    use {FromProvider::*, RefusalKind::*};
    let ends =
        [Declined, ContextFull, Failed, Interrupted].map(|kind| Ended(Refusal::new(kind, "x")));
    let all = [Accepted, Output(text()), Notice(text()), Finished].into_iter().chain(ends);
    golden("provider", all.map(|message| Message::Provider(TASK, message)).collect::<Vec<_>>());
    golden("more-ends", [Unfit, OverLimit].map(|kind| Ended(Refusal::new(kind, "x"))));
    golden("holding", Message::Provider(TASK, Holding(signed(order(), 3))));
    golden("run", Message::Run(9));
    golden("finishes", [Finish::Complete, Finish::Length, Finish::Cancelled]);
}

#[test]
fn frames_of_link_2() {
    let addendum = Addendum {
        federation: Hash([1; 32]),
        author: key(1).id(),
        kind: "card".into(),
        subject: vec![2],
        version: 3,
        fields: [("speed".into(), vec![4])].into(),
    };
    let order = signed(order(), 3);
    golden(
        "link-2",
        vec![
            Frame::Message(Message::Ping),
            Frame::Meet { features: vec![wire::PACKING.into()], addenda: Hash([1; 32]) },
            Frame::Piece { lane: 2, is_last: true, bytes: "x".into() },
            Frame::Dropped(2),
            Frame::Got(9),
            Frame::Packed(Packed {
                task: TASK,
                order,
                base: Some(TASK),
                length: 2,
                bytes: "x".into(),
            }),
            Frame::Missed { task: TASK, base: TaskId([9; 12]) },
            Frame::Addenda(vec![signed(addendum, 1)]),
        ],
    );
}

#[test]
fn memory() {
    let (partition, id, at) = (|| "team".to_owned(), MemoryId([4; 8]), Timestamp(5));
    let (content, source) = ("The tide".into(), "cli".into());
    let note = Note { content, source, importance: 500, created_at: at, updated_at: at };
    let (federation, author) = (Hash([1; 32]), key(1).id());
    let revision = Revision {
        federation,
        author,
        partition: partition(),
        id,
        version: 6,
        note: Some(note.clone()),
    };
    let asks = [
        MemoryAsk::Search { query: "tide".into(), partition: Some(partition()), limit: 5 },
        MemoryAsk::Changes { partition: partition(), after: 3 },
        MemoryAsk::Return { partition: partition(), revisions: vec![signed(revision, 1)] },
    ];
    golden("memory-asks", asks.map(|ask| Message::Ask(7, ask)));
    let answers = [
        MemoryAnswer::Hits {
            hits: vec![Hit { partition: partition(), id, note, score: 0.5 }],
            by_words_only: true,
        },
        MemoryAnswer::Page { revisions: vec![], checksum: Some(8) },
        MemoryAnswer::Done,
        MemoryAnswer::Refused("no".into()),
    ];
    golden("memory-answers", answers.map(|answer| Message::Answer(7, answer)));
}

#[test]
fn the_node_id_is_the_libp2p_peer_id() {
    assert_eq!(key(1).id().peer_id(), key(1).keypair().public().to_peer_id());
    assert_eq!(key(1).id().to_string().parse::<NodeId>().unwrap(), key(1).id());
}

#[test]
fn no_flipped_bit_leaves_an_entry_that_verifies() {
    let bytes = codec::encode(&entry(Body::Receipt(receipt()), 1, 3));
    assert!(codec::decode::<SignedEntry>(&bytes).unwrap().verify().is_ok());
    for place in 0..bytes.len() {
        let mut altered = bytes.clone();
        altered[place] ^= 1 << (place % 8);
        assert!(!codec::decode::<SignedEntry>(&altered).is_ok_and(|entry| entry.verify().is_ok()));
    }
}

#[test]
fn an_invite_survives_pasting_and_every_cut_is_called_incomplete() {
    let code = invite().to_string();
    let (start, end) = code.split_at(50);
    for pasted in
        [format!("hansa join '{code}'\n"), format!("> {start}-\r\n> {}.", end.to_uppercase())]
    {
        assert_eq!(pasted.parse(), Ok(invite()));
    }
    for cut in "hansa1".len()..code.len() {
        assert_eq!(code.split_at(cut).0.parse::<Invite>(), Err(InviteError::Incomplete));
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn whatever_decodes_from_noise_is_stable(kind in 0u8..15, noise in vec(any::<u8>(), 0..40)) {
        if let Ok(message) = codec::decode::<Message>(&[vec![kind], noise].concat()) {
            let bytes = codec::encode(&message);
            prop_assert_eq!(codec::encode(&codec::decode::<Message>(&bytes).unwrap()), bytes);
        }
    }
}
