//! Passwords, hashed with Argon2id at its defaults: 19 MiB and two passes.

use std::ops::RangeInclusive;

use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use hansa_api::{Error, Result};
use hansa_host::lifecycle::blocking;
use tokio::sync::Semaphore;

const LENGTH: RangeInclusive<usize> = 10..=256;

/// One hash at a time, so that strangers can take only so much memory and one core.
static HASHING_SLOT: Semaphore = Semaphore::const_new(1);

pub(crate) fn check_strength(password: &str, name: &str) -> Result<()> {
    if !LENGTH.contains(&password.chars().count()) {
        let (least, most) = LENGTH.into_inner();
        Err(Error::invalid(format!("a password has {least} to {most} characters")))
    } else if password.eq_ignore_ascii_case(name) {
        Err(Error::invalid("a password cannot be your name"))
    } else {
        Ok(())
    }
}

pub(crate) async fn hash(password: String) -> Result<String> {
    let slot = HASHING_SLOT.acquire().await;
    let hashing = blocking(move || {
        let _slot = slot;
        let salt: [u8; 16] = rand::random();
        let hashed = Argon2::default().hash_password_with_salt(password.as_bytes(), &salt);
        hashed.map(|it| it.to_string()).map_err(Error::internal)
    });
    hashing.await
}

/// It takes as long with no `stored` hash, so that the time does not tell who is a user.
pub(crate) async fn is_right(password: String, stored: Option<String>) -> Result<bool> {
    let Some(stored) = stored else { return hash(password).await.map(|_| false) };
    let slot = HASHING_SLOT.acquire().await;
    let checking = blocking(move || {
        let _slot = slot;
        Ok(Argon2::default().verify_password(password.as_bytes(), stored.as_str()).is_ok())
    });
    checking.await
}
