//! The two ends of a link between members: in what order frames cross, and in what form.
//!
//! A [`Sender`] turns messages into frames and a [`Receiver`] turns them back. Neither does I/O, and
//! the time comes in as an argument.

mod held;
mod lanes;
mod packing;
mod receiver;
mod sender;
mod window;

use hansa_protocol::{
    TaskId,
    codec::{self, DecodeError},
    wire::{Frame, FromClient, LINK, LINK_2, MAX_REQUEST_BYTES, Message},
};
pub use held::HeldMemory;
pub use packing::{Packing, Unpacking};
pub use receiver::Receiver;
pub use sender::Sender;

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

/// What a message may overtake on link 2. Nothing overtakes control.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precedence {
    /// It overtakes all but other control.
    Control,
    /// A part of a task's result, which stays behind the earlier parts.
    Result(TaskId),
    /// An order, or a question about memory or its answer, which has no place to keep.
    Free,
}

impl Precedence {
    /// That of `message`.
    pub fn of(message: &Message) -> Self {
        match message {
            Message::Provider(task, _) => Self::Result(*task),
            Message::Client(_, FromClient::Order { .. }) => Self::Free,
            Message::Ask(..) | Message::Answer(..) => Self::Free,
            _ => Self::Control,
        }
    }
}

/// Why a link must close.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// A frame does not decode.
    #[error("a frame was refused: {0}")]
    Garbled(#[from] DecodeError),
    /// A piece names no lane, or makes a frame too long for its lane.
    #[error("a frame was refused: it does not fit its lane")]
    Lane,
    /// A packed request is damaged, or is not of its stated length.
    #[error("a frame was refused: its request does not unpack to the stated length")]
    Packing,
    /// A packed request states a length beyond the limit.
    #[error("a frame was refused: its request is longer than {MAX_REQUEST_BYTES} bytes")]
    TooLong,
    /// Too much waits to be sent.
    #[error("the link is too slow for what is waiting to be sent")]
    Backlog,
}
