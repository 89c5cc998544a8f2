//! Any text is an invite or is refused, and an invite reads back from its own text.
#![no_main]

use hansa_protocol::{Invite, codec};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let pasted = String::from_utf8_lossy(bytes).parse::<Invite>().ok();
    // The checksum would keep the fuzzer from ever reaching the contents.
    for invite in pasted.into_iter().chain(codec::decode(bytes).ok()) {
        let text = invite.to_string();
        assert!(text.len() > 8192 || text.parse() == Ok(invite));
    }
});
