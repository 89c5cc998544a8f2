//! The one line of text that lets a host join.

use std::{fmt, str::FromStr};

use bincode::{Decode, Encode};
use data_encoding::BASE32_DNSSEC;

use crate::{Address, Hash, NodeId, Timestamp, codec};

const PREFIX: &str = "hansa1";
const CHECKSUM_BYTES: usize = 4;
const MAX_PASTED_BYTES: usize = 8192;

/// An invite. Its inviter keeps the secret's digest and the true expiry, so altering it gains
/// nothing.
#[derive(Clone, PartialEq, Encode, Decode)]
pub struct Invite {
    /// The federation's id, against which the joiner checks the charter.
    pub federation: Hash,
    /// The only key that the secret is shown to.
    pub inviter: NodeId,
    /// Good for one join.
    pub secret: [u8; 16],
    /// When the inviter stops honouring it.
    pub expires_at: Timestamp,
    /// Where to find the inviter.
    pub addresses: Vec<Address>,
}

/// Text that is not a whole invite.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InviteError {
    /// It does not start as an invite does.
    #[error("this is not an invite: an invite is one long word that starts with \"{PREFIX}\"")]
    NotAnInvite,
    /// The checksum fails.
    #[error("the invite is incomplete or was altered: copy the whole of it again")]
    Incomplete,
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let [a, b, c, d, ..] = Hash::of(bytes).0;
    [a, b, c, d]
}

impl fmt::Display for Invite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = codec::encode(self);
        bytes.extend(checksum(&bytes));
        write!(f, "{PREFIX}{}", BASE32_DNSSEC.encode(&bytes))
    }
}

impl FromStr for Invite {
    type Err = InviteError;

    /// Only letters and digits count, in either case, so quotes and wrapped lines do no harm.
    fn from_str(text: &str) -> Result<Self, InviteError> {
        if text.len() > MAX_PASTED_BYTES {
            return Err(InviteError::NotAnInvite);
        }
        let code = text.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase();
        let (_, digits) = code.split_once(PREFIX).ok_or(InviteError::NotAnInvite)?;
        let bytes = BASE32_DNSSEC.decode(digits.as_bytes()).map_err(|_| InviteError::Incomplete)?;
        match bytes.split_last_chunk() {
            Some((body, sum)) if *sum == checksum(body) => {
                codec::decode(body).map_err(|_| InviteError::Incomplete)
            }
            _ => Err(InviteError::Incomplete),
        }
    }
}

impl fmt::Debug for Invite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invite").field("inviter", &self.inviter).finish_non_exhaustive()
    }
}
