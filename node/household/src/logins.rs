//! How a user shows who they are, and changes how they do.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use hansa_api::{Error, Result, TotpSetup};
use hansa_federation::now;
use hansa_host::access::Login;
use hansa_protocol::{Hash, HostKey};

use crate::{
    Household, User,
    account::{Account, plain_name},
    household::ChangeGuard,
    password,
    totp::SecondFactor,
};

/// What someone has typed, and where from.
#[expect(missing_docs, reason = "each is named for what it holds")]
pub struct Credentials {
    pub name: String,
    pub password: String,
    pub from: IpAddr,
}

/// Why someone is not let in.
pub enum Denied {
    /// The name, the password or the link. It does not say which.
    Wrong,
    /// The password is right, and a code must come with it.
    NeedsCode,
    /// The code is wrong, or has been used.
    WrongCode,
    /// Too many attempts have failed. The next may come after this long.
    Wait(Duration),
    /// The request is wrong, or the host has failed.
    Error(Error),
}

impl From<Error> for Denied {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Household {
    /// Logs a user in. `code` is from their app, or is a recovery code.
    pub async fn log_in(
        &self,
        given: Credentials,
        code: Option<&str>,
    ) -> Result<(User, Login), Denied> {
        let from = given.from;
        let (user, changing) = self.authenticate(given).await?;
        let mut account = user.account();
        if let Some(totp) = &mut account.totp {
            let Some(code) = code.filter(|code| !code.trim().is_empty()) else {
                self.forgive(&user, from);
                return Err(Denied::NeedsCode);
            };
            if !totp.take(code, &self.key()?, now())? {
                return Err(Denied::WrongCode);
            }
            self.store(&user, account, &changing).await?;
        }
        self.forgive(&user, from);
        let login = user.space()?.host.access().logins().open().await?;
        tracing::info!(user = user.name(), %from, "a user logged in");
        Ok((user, login))
    }

    /// Gives a user the password in `new`, if `code` is that of their link.
    pub async fn accept(&self, new: Credentials, code: &str) -> Result<(), Denied> {
        let name = plain_name(&new.name);
        let invited = || {
            let user = self.named(&name).map_err(|_| Denied::Wrong)?;
            let link = user.account().link.filter(|link| link.expires_at > now());
            link.filter(|link| link.code == Hash::of(code)).map(|_| user).ok_or(Denied::Wrong)
        };
        invited()?;
        password::check_strength(&new.password, &name)?;
        let hashed = password::hash(new.password).await?;
        let changing = self.changing().await;
        // Another request may have used it meanwhile.
        let user = invited()?;
        self.0.attempts.lock().forget(&name);
        Ok(self.set_password(&user, hashed, &changing).await?)
    }

    /// Replaces a password, and ends every login of that user.
    pub async fn change_password(&self, old: Credentials, new: String) -> Result<(), Denied> {
        password::check_strength(&new, &old.name)?;
        let (user, changing) = self.confirm_password(old).await?;
        Ok(self.set_password(&user, password::hash(new).await?, &changing).await?)
    }

    /// Makes a secret for an authenticator app. It counts once a code has confirmed it.
    pub async fn begin_totp(&self, given: Credentials) -> Result<TotpSetup, Denied> {
        let (user, changing) = self.confirm_password(given).await?;
        let factor = SecondFactor::new(Hash(rand::random()));
        let label =
            format!("{}@{}", user.name(), self.0.owner_host.peers().my_name()).replace(':', "-");
        let setup = factor.setup(&self.key()?, &label)?;
        self.store(&user, Account { new_totp: Some(factor), ..user.account() }, &changing).await?;
        Ok(setup)
    }

    /// Turns that secret on, and returns the recovery codes.
    pub async fn confirm_totp(&self, name: &str, code: &str) -> Result<Vec<String>> {
        let changing = self.changing().await;
        let user = self.named(name)?;
        let mut account = user.account();
        let unbegun = || Error::refused("no authenticator app is being set up");
        let mut factor = account.new_totp.take().ok_or_else(unbegun)?;
        if !factor.take(code, &self.key()?, now())? {
            return Err(Error::invalid(
                "that code is wrong; check that the phone's clock is right",
            ));
        }
        let codes = factor.new_recovery(rand::random());
        self.store(&user, Account { totp: Some(factor), ..account }, &changing).await?;
        Ok(codes)
    }

    /// Turns a user's own second factor off.
    pub async fn end_totp(&self, given: Credentials) -> Result<(), Denied> {
        let (user, changing) = self.confirm_password(given).await?;
        let account = Account { totp: None, new_totp: None, ..user.account() };
        Ok(self.store(&user, account, &changing).await?)
    }

    /// Chooses whether a co-owner's logins work in the owner's home, or in their own.
    pub async fn act_as_owner(&self, name: &str, as_owner: bool) -> Result<()> {
        let changing = self.changing().await;
        let user = self.named(name)?;
        let account = Account { prefers_own_home: !as_owner, ..user.account() };
        if !account.terms.co_owner {
            return Err(Error::refused("only a co-owner can work in the owner's home"));
        }
        self.store(&user, account, &changing).await
    }

    /// The attempt stays counted as failed, until it is forgiven.
    async fn authenticate(&self, given: Credentials) -> Result<(User, ChangeGuard<'_>), Denied> {
        let name = plain_name(&given.name);
        self.0.attempts.lock().admit(&name, given.from, Instant::now()).map_err(Denied::Wait)?;
        let stored = self.named(&name).ok().and_then(|user| user.account().password);
        if !password::is_right(given.password, stored.clone()).await? {
            return Err(Denied::Wrong);
        }
        let changing = self.changing().await;
        // The user may have been reset or removed meanwhile.
        let user = self.named(&name).ok().filter(|user| user.account().password == stored);
        Ok((user.ok_or(Denied::Wrong)?, changing))
    }

    /// For someone who is logged in already.
    async fn confirm_password(
        &self,
        given: Credentials,
    ) -> Result<(User, ChangeGuard<'_>), Denied> {
        let from = given.from;
        self.authenticate(given).await.inspect(|(user, _)| self.forgive(user, from))
    }

    fn forgive(&self, user: &User, from: IpAddr) {
        self.0.attempts.lock().forgive(user.name(), from);
    }

    async fn set_password(
        &self,
        user: &User,
        hashed: String,
        changing: &ChangeGuard<'_>,
    ) -> Result<()> {
        // First, so that no failure leaves an old login beside a new password.
        user.space()?.host.access().logins().log_out().await?;
        self.store(user, Account { password: Some(hashed), link: None, ..user.account() }, changing)
            .await
    }

    fn key(&self) -> Result<HostKey> {
        self.0.owner_host.home().key()
    }
}
