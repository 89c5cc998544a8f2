//! The faults that end a link.

use hansa_protocol::{codec::DecodeError, wire::MAX_REQUEST_BYTES};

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
