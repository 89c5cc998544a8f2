//! Sealing of what rests on disk.

use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, KeyInit, Payload},
};

use crate::HostKey;

/// Sealed bytes that were altered, or sealed under another key or label.
#[derive(Debug, thiserror::Error)]
#[error("the sealed data is damaged or belongs to another key")]
pub struct SealError;

/// XChaCha20-Poly1305 under a key derived from the host's. Its nonce is long enough to draw at
/// random.
#[derive(Clone)]
pub struct Sealer(XChaCha20Poly1305);

impl Sealer {
    /// A sealer whose key serves `purpose` alone.
    pub fn new(key: &HostKey, purpose: &str) -> Self {
        Self(XChaCha20Poly1305::new(&key.derive(purpose).into()))
    }

    /// Seals `plain` so that it opens only with the same `label`.
    pub fn seal(&self, nonce: [u8; 24], label: &[u8], plain: &[u8]) -> Result<Vec<u8>, SealError> {
        let payload = Payload { msg: plain, aad: label };
        let sealed = self.0.encrypt(&nonce.into(), payload).map_err(|_| SealError)?;
        Ok([nonce.as_slice(), &sealed].concat())
    }

    /// Opens what [`seal`](Self::seal) made.
    pub fn open(&self, label: &[u8], sealed: &[u8]) -> Result<Vec<u8>, SealError> {
        let (nonce, msg) = sealed.split_first_chunk::<24>().ok_or(SealError)?;
        self.0.decrypt(&(*nonce).into(), Payload { msg, aad: label }).map_err(|_| SealError)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opens_only_with_the_same_key_and_label() {
        let sealer = Sealer::new(&HostKey::from_seed([1; 32]), "results");
        let sealed = sealer.seal([7; 24], b"task", b"the answer").unwrap();
        assert_eq!(sealer.open(b"task", &sealed).unwrap(), b"the answer");
        assert!(sealer.open(b"other", &sealed).is_err());
        assert!(sealer.open(b"task", &sealed[..10]).is_err());
        let other = Sealer::new(&HostKey::from_seed([1; 32]), "secrets");
        assert!(other.open(b"task", &sealed).is_err());
    }
}
