//! The two protocols of a link.

use hansa_protocol::{
    codec,
    wire::{Frame, LINK, LINK_2, Message},
};

/// Link 1 does not acknowledge bytes, so they are taken to move this fast.
pub const SLOWEST_BYTES_PER_SECOND: u64 = 32 << 10;

/// The protocol that two hosts have agreed on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    /// Whole messages, in the order of their sending.
    One,
    /// Control first, the rest in pieces, and requests as differences.
    Two,
}

impl Version {
    /// The better first.
    pub const PROTOCOLS: &[&str] = &[LINK_2, LINK];

    /// The one that a stream protocol names.
    pub fn of(protocol: &str) -> Option<Self> {
        match protocol {
            LINK => Some(Self::One),
            LINK_2 => Some(Self::Two),
            _ => None,
        }
    }

    /// The last frame of a link, which says why it ends.
    pub fn goodbye(self, reason: String) -> Vec<u8> {
        let goodbye = Message::Goodbye(reason);
        match self {
            Self::One => codec::encode(&goodbye),
            Self::Two => codec::encode(&Frame::from(goodbye)),
        }
    }
}
