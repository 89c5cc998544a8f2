//! Any run of link 2's frames is read or refused, and no request unpacks beyond the limit.
#![no_main]

use std::time::Instant;

use hansa_link::{HeldMemory, Receiver, Sender, Version};
use hansa_protocol::wire::{Frame, FromClient, MAX_REQUEST_BYTES, Message};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let now = Instant::now();
    let mut receiver = Receiver::new(Version::Two, HeldMemory::default());
    let mut sender = Sender::new(Version::Two, HeldMemory::default());
    let mut rest = bytes;
    // Each frame follows one byte that gives its length.
    while let Some((length, after)) = rest.split_first()
        && let Some((frame, after)) = after.split_at_checked((*length).into())
    {
        rest = after;
        let Ok(Some((frame, _))) = receiver.read(frame) else { continue };
        sender.hear(&frame, now);
        match frame {
            Frame::Packed(packed) => {
                let Ok(Ok(order)) = receiver.to_unpack(packed).map(|it| it.run()) else { continue };
                let Message::Client(_, FromClient::Order { request, .. }) = &order else {
                    continue;
                };
                assert!(request.len() <= MAX_REQUEST_BYTES);
                receiver.unpacked(&order, now);
            }
            Frame::Addenda(all) => all.into_iter().for_each(|one| drop(one.verify())),
            // Sent back, so that acknowledgements and cancels have something to act on.
            frame => {
                drop(sender.send(frame, now));
                sender.next_frame(now);
            }
        }
    }
});
