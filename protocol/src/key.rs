//! A host's secret key.

use std::{fmt, str::FromStr};

use data_encoding::HEXLOWER;
use ed25519_dalek::{Signer, SigningKey};
use hkdf::Hkdf;
use libp2p_identity::Keypair;
use sha2::Sha256;

use crate::{Hash, IdError, NodeId};

/// The Ed25519 key that is a host's identity, to libp2p and in every signature. It never prints.
#[derive(Clone)]
pub struct HostKey(SigningKey);

impl HostKey {
    /// The key for 32 random bytes.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    /// The public half.
    pub fn id(&self) -> NodeId {
        NodeId(self.0.verifying_key().to_bytes())
    }

    /// The secret, as the text of a key file. [`FromStr`] reads it back.
    pub fn reveal(&self) -> String {
        HEXLOWER.encode(self.0.as_bytes())
    }

    /// The same key, for libp2p's handshakes.
    #[expect(clippy::expect_used, reason = "any 32 bytes are an Ed25519 seed")]
    pub fn keypair(&self) -> Keypair {
        Keypair::ed25519_from_bytes(self.0.to_bytes()).expect("a 32-byte seed")
    }

    /// An independent secret for one purpose, by HKDF-SHA-256.
    #[expect(clippy::expect_used, reason = "HKDF fails only past 8,160 bytes of output")]
    pub fn derive(&self, purpose: &str) -> [u8; 32] {
        let mut secret = [0; 32];
        let hkdf = Hkdf::<Sha256>::new(None, self.0.as_bytes());
        hkdf.expand(purpose.as_bytes(), &mut secret).expect("a short output");
        secret
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

impl FromStr for HostKey {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let Hash(seed) = text.trim().parse().map_err(|_| IdError::KEY)?;
        Ok(Self::from_seed(seed))
    }
}

impl fmt::Debug for HostKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HostKey({})", self.id())
    }
}
