//! The second factor: codes from an authenticator app (RFC 6238), and recovery codes.

use data_encoding::BASE32_NOPAD;
use hansa_api::{Error, Result, TotpSetup};
use hansa_protocol::{Hash, HostKey, Timestamp};
use serde::{Deserialize, Serialize};
use totp_rs::{Builder, Totp};

const RECOVERY_CODES: usize = 10;
const SECRET_BYTES: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SecondFactor {
    /// The secret follows from this and the host's key, so the database alone does not give it.
    seed: Hash,
    /// No code of this step or an earlier one works again.
    last_step: u64,
    recovery: Vec<Hash>,
}

impl SecondFactor {
    pub(crate) fn new(seed: Hash) -> Self {
        Self { seed, last_step: 0, recovery: Vec::new() }
    }

    pub(crate) fn setup(&self, key: &HostKey, account: &str) -> Result<TotpSetup> {
        let totp = self.totp(key, account)?;
        let uri = totp.to_url().map_err(Error::internal)?;
        Ok(TotpSetup { secret: totp.secret().to_base32(), uri })
    }

    /// Whether `typed` is a valid, unused code. If so, it is marked as used.
    pub(crate) fn take(&mut self, typed: &str, key: &HostKey, now: Timestamp) -> Result<bool> {
        let code = plain(typed);
        let step = self.totp(key, "user")?.check(&code, now.0 / 1000);
        if let Some(step) = step.filter(|step| *step > self.last_step) {
            self.last_step = step;
            return Ok(true);
        }
        Ok(self.recovery.extract_if(.., |it| *it == Hash::of(&code)).next().is_some())
    }

    /// Replaces the recovery codes, and returns the new ones. Only their hashes are kept.
    pub(crate) fn new_recovery(&mut self, random: [[u8; 10]; RECOVERY_CODES]) -> Vec<String> {
        let codes = random.map(|bytes| plain(&BASE32_NOPAD.encode(&bytes)));
        self.recovery = codes.iter().map(Hash::of).collect();
        let in_fours = |code: &String| {
            Vec::from_iter(code.as_bytes().chunks(4).map(String::from_utf8_lossy)).join("-")
        };
        codes.iter().map(in_fours).collect()
    }

    pub(crate) fn recovery_codes(&self) -> usize {
        self.recovery.len()
    }

    fn totp(&self, key: &HostKey, account: &str) -> Result<Totp> {
        let secret = key.derive(&format!("hansa/totp/{}", self.seed));
        let secret = Vec::from_iter(secret.into_iter().take(SECRET_BYTES));
        let built = Builder::new().with_secret(secret).with_issuer(Some("Hansa"));
        built.with_account_name(account).build().map_err(Error::internal)
    }
}

/// Apps show a code with a space in it.
fn plain(typed: &str) -> String {
    typed.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_works_once_and_only_near_its_time() {
        let key = HostKey::from_seed([1; 32]);
        let mut factor = SecondFactor::new(Hash([2; 32]));
        let totp = factor.totp(&key, "a").unwrap();
        let recovery = factor.new_recovery(std::array::from_fn(|n| [n.try_into().unwrap(); 10]));
        let mut works = |code: &str| factor.take(code, &key, Timestamp(3_000_000)).unwrap();
        let at = |seconds| totp.generate(seconds).to_string();
        assert_eq!(
            [2900, 3100, 3000, 3000, 2970, 3030].map(|it| works(&at(it))),
            [false, false, true, false, false, true]
        );
        assert_eq!([0, 1].map(|_| works(&recovery[3].to_uppercase())), [true, false]);
        assert!(!works(""));
    }
}
