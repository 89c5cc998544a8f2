//! Any frame decodes or is refused, and what decodes can be checked and encodes to itself.
#![no_main]

use hansa_protocol::{
    codec::{self, Decode, Encode},
    wire::{Answer, Books, FromClient, Gossip, Knock, Message},
};

fn stable<T: Encode + Decode<()>>(bytes: &[u8]) -> Option<T> {
    let value: T = codec::decode(bytes).ok()?;
    let again = codec::encode(&value);
    assert_eq!(codec::decode::<T>(&again).ok().map(|value| codec::encode(&value)), Some(again));
    Some(value)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(Knock::Introduce { record: Some(record), .. }) = stable(bytes) {
        drop(record.verify());
    }
    if let Some(Answer::Welcome { charter, .. }) = stable(bytes) {
        drop(charter.verify());
    }
    match stable(bytes) {
        Some(Message::Card(card)) => drop(card.verify()),
        Some(Message::Client(_, FromClient::Order { order, .. })) => drop(order.verify()),
        Some(Message::Records(all)) => all.into_iter().for_each(|one| drop(one.verify())),
        Some(Message::Gossip(Gossip::Heads(all))) => {
            all.into_iter().for_each(|one| drop(one.verify()));
        }
        Some(Message::Books(Books::Entries(all))) => {
            for entry in all {
                // A signature would keep the fuzzer from ever reaching the body.
                _ = stable(&entry.body).map(|body: hansa_protocol::Body| body.task());
                drop(entry.verify());
            }
        }
        _ => {}
    }
});
