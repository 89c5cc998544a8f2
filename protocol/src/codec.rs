//! The one binary encoding, for frames, signed bytes and stored records.

use bincode::config::{self, Config};
pub use bincode::{Decode, Encode};

/// The most memory that decoding one value may claim. Without a limit, a forged length prefix
/// aborts the process.
const DECODE_LIMIT: usize = 16 << 20;

/// Bytes that do not hold exactly one value of the expected type.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// The bytes are cut short, too large, or of another type.
    #[error("the bytes are garbled")]
    Garbled,
    /// They name a kind of value that this release does not have.
    #[error("the bytes are garbled, or from a newer Hansa than the one that read them")]
    Unknown,
    /// A value was followed by more bytes.
    #[error("{0} stray bytes follow the value")]
    Trailing(usize),
}

fn layout() -> impl Config {
    config::standard().with_limit::<DECODE_LIMIT>()
}

/// Encodes a value.
#[expect(clippy::expect_used, reason = "only paths, locks and clocks can fail to encode")]
pub fn encode(value: &impl Encode) -> Vec<u8> {
    bincode::encode_to_vec(value, layout()).expect("plain data always encodes")
}

/// Decodes a value that fills `bytes` exactly.
pub fn decode<T: Decode<()>>(bytes: &[u8]) -> Result<T, DecodeError> {
    match bincode::decode_from_slice(bytes, layout()) {
        Ok((value, used)) if used == bytes.len() => Ok(value),
        Ok((_, used)) => Err(DecodeError::Trailing(bytes.len() - used)),
        Err(bincode::error::DecodeError::UnexpectedVariant { .. }) => Err(DecodeError::Unknown),
        Err(_) => Err(DecodeError::Garbled),
    }
}

/// Decodes a value that a later release may have extended. Fields at its end are skipped, and
/// `None` means that it is of a new kind.
pub fn decode_known<T: Decode<()>>(bytes: &[u8]) -> Result<Option<T>, DecodeError> {
    match bincode::decode_from_slice(bytes, layout()) {
        Ok((value, _)) => Ok(Some(value)),
        Err(bincode::error::DecodeError::UnexpectedVariant { .. }) => Ok(None),
        Err(_) => Err(DecodeError::Garbled),
    }
}
