//! One user, and the host that runs for them.

use std::{pin::pin, sync::Arc};

use futures::StreamExt;
use hansa_api::{Error, Result, UserReport};
use hansa_channels::Channels;
use hansa_config::Home;
use hansa_host::{Host, lifecycle::blocking, tasks::Borrower};
use parking_lot::Mutex;

use crate::{account::Account, space::Space, terms};

/// A user. Clones are handles to the same one.
#[derive(Clone)]
pub struct User(Arc<Inner>);

struct Inner {
    name: String,
    account: Mutex<Account>,
    owner_host: Host,
    home: Home,
    borrower: Borrower,
    /// Or why their host is not running.
    space: Mutex<Result<Space>>,
    /// Held while their host starts, stops or is given a loan.
    channels: Arc<tokio::sync::Mutex<Option<Channels>>>,
}

impl User {
    /// Their host is not yet running.
    pub(crate) async fn new(account: Account, owner_host: &Host) -> Result<Self> {
        Ok(Self(Arc::new(Inner {
            name: account.name.clone(),
            owner_host: owner_host.clone(),
            home: owner_host.home().of_user(&account.folder()),
            borrower: owner_host.tasks().borrower(&account.name).await?,
            space: Err(Error::unavailable("it has not started")).into(),
            channels: Default::default(),
            account: account.into(),
        })))
    }

    /// The name that they log in with.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Their own host. It fails once they have been removed.
    pub fn space(&self) -> Result<Space> {
        let closed =
            |why| Error::unavailable(format!("the home of {} is closed: {why}", self.name()));
        self.0.space.lock().clone().map_err(closed)
    }

    /// Whether their logins now work in the owner's home.
    pub fn acts_as_owner(&self) -> bool {
        let account = self.0.account.lock();
        account.terms.co_owner && !account.prefers_own_home
    }

    /// How they stand.
    pub fn report(&self) -> UserReport {
        let Account { name, created_at, terms, password, link, totp, .. } = self.account();
        let (spent_micro, money_spent_micro) = self.0.borrower.spent();
        UserReport {
            name,
            terms: terms::shown(terms, &self.0.owner_host),
            spent_micro,
            money_spent_micro,
            has_password: password.is_some(),
            has_totp: totp.is_some(),
            recovery_codes: totp.map_or(0, |it| it.recovery_codes()),
            link_expires_at: link.map(|it| it.expires_at),
            created_at,
            folder: self.0.home.path().display().to_string(),
            problem: self.0.space.lock().as_ref().err().map(Error::to_string),
        }
    }

    pub(crate) fn home(&self) -> &Home {
        &self.0.home
    }

    pub(crate) fn account(&self) -> Account {
        self.0.account.lock().clone()
    }

    pub(crate) fn set_account(&self, account: Account) {
        *self.0.account.lock() = account;
    }

    /// Starts their host if it is not running. A home that cannot be opened stops nobody else.
    pub(crate) async fn start(&self) {
        let mut channels = self.0.channels.lock().await;
        if channels.is_some() {
            return;
        }
        let opened = self.open().await;
        match &opened {
            Ok(space) => *channels = Some(Channels::start(&space.host)),
            Err(error) => tracing::warn!(user = self.name(), %error, "a home cannot be opened"),
        }
        *self.0.space.lock() = opened;
    }

    async fn open(&self) -> Result<Space> {
        let Inner { owner_host, home, borrower, .. } = &*self.0;
        let new_home = home.clone();
        let name = self.name().to_owned();
        blocking(move || new_home.init(Some(&name))).await?;
        let changes = owner_host.ops().model_changes();
        let host = Host::start_for_user(home.clone(), borrower.loan(&self.account().terms)).await?;
        let starting = async {
            follow_pause(&host, owner_host).await?;
            Space::start(&host).await
        };
        let space = match starting.await {
            Ok(space) => space,
            Err(error) => {
                host.shutdown().await;
                return Err(error);
            }
        };
        let user = self.clone();
        host.lifecycle().spawn(async move {
            let mut changes = pin!(changes);
            while changes.next().await.is_some() {
                user.renew().await;
            }
        });
        Ok(space)
    }

    /// Puts their terms and the owner's models into effect.
    pub(crate) async fn renew(&self) {
        let mut channels = self.0.channels.clone().lock_owned().await;
        let Ok(Space { host, .. }) = self.space() else { return };
        if let Err(error) = host.renew(self.0.borrower.loan(&self.account().terms)).await {
            // It must not go on with what the owner has taken away.
            tracing::warn!(user = self.name(), %error, "a home is closed");
            *self.0.space.lock() = Err(error);
            // This may run among the tasks that closing ends. The lock keeps the home shut until then.
            tokio::spawn(async move { close(host, channels.take()).await });
        }
    }

    /// Ends their tasks, and closes their home for good.
    pub(crate) async fn stop(&self, why: &str) {
        let mut channels = self.0.channels.lock().await;
        let space = std::mem::replace(&mut *self.0.space.lock(), Err(Error::unavailable(why)));
        if let Ok(Space { host, .. }) = space {
            close(host, channels.take()).await;
        }
    }
}

/// Pauses a user's host, or resumes it, as the owner's is.
pub(crate) async fn follow_pause(host: &Host, owner_host: &Host) -> Result<()> {
    match owner_host.lifecycle().is_paused() {
        true => host.ops().pause().await,
        false => host.ops().resume().await,
    }
}

async fn close(host: Host, channels: Option<Channels>) {
    host.shutdown().await;
    if let Some(channels) = channels {
        channels.shutdown().await;
    }
}
