//! The list of users, and what the owner does with it.

use std::{collections::BTreeMap, fs, sync::Arc, time::Duration};

use futures::future::join_all;
use hansa_api::{Error, Listing, NewUser, Result, TermsChange, UserReport};
use hansa_federation::now;
use hansa_host::{Host, access::ApiKey, lifecycle::blocking};
use hansa_protocol::{Hash, Timestamp};
use parking_lot::{Mutex, RwLock};
use tokio::sync::MutexGuard;

use crate::{
    account::{self, Account, PasswordLink, plain_name},
    attempts::Attempts,
    space::Space,
    terms,
    user::{User, follow_pause},
};

const MAX_USERS: usize = 50;
const LINK_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// The users of one host. Clones are handles to the same ones.
#[derive(Clone)]
pub struct Household(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) owner_host: Host,
    pub(crate) attempts: Mutex<Attempts>,
    users: RwLock<BTreeMap<String, User>>,
    changing: tokio::sync::Mutex<()>,
}

/// Held from reading an account until all that follows from its change is done.
pub(crate) type ChangeGuard<'a> = MutexGuard<'a, ()>;

/// What lets a user choose a password, once.
pub struct Invitation {
    /// Who it is for.
    pub user: UserReport,
    /// Only its hash is stored.
    pub code: String,
}

impl Household {
    /// Starts each user's host. The owner's home has [`EXTENSION`](crate::EXTENSION).
    pub async fn start(owner_host: &Host) -> Result<Self> {
        let mut users = BTreeMap::new();
        for account in owner_host.database().write(account::all).await? {
            users.insert(account.name.clone(), User::new(account, owner_host).await?);
        }
        let household = Self(Arc::new(Inner {
            owner_host: owner_host.clone(),
            attempts: Mutex::default(),
            users: users.into(),
            changing: Default::default(),
        }));
        household.refresh().await;
        Ok(household)
    }

    /// Gives each user what the owner's config has now, and tries again to open a home that is closed.
    pub async fn refresh(&self) {
        let _changing = self.changing().await;
        for user in self.users() {
            user.start().await;
            user.renew().await;
        }
    }

    /// Every user, by name.
    pub fn users(&self) -> Vec<User> {
        self.0.users.read().values().cloned().collect()
    }

    /// The user with this name, in any letter case.
    pub fn named(&self, typed: &str) -> Result<User> {
        let missing =
            || Error::not_listed(format!("there is no user {typed:.40?}"), Listing::Users);
        self.0.users.read().get(&plain_name(typed)).cloned().ok_or_else(missing)
    }

    /// The API key that this text is, and the user who made it.
    pub fn find_key(&self, text: &str) -> Option<(User, ApiKey)> {
        let of =
            |user: &User| Some((user.clone(), user.space().ok()?.host.access().keys().find(text)?));
        self.0.users.read().values().find_map(of)
    }

    /// Adds a user, who has no password until they use the invitation.
    pub async fn add(&self, NewUser { name, terms }: NewUser) -> Result<Invitation> {
        let owner_host = &self.0.owner_host;
        let name = plain_name(&name);
        account::check_name(&name)?;
        let terms = terms::changed(terms::usual(owner_host), terms, owner_host)?;
        let changing = self.changing().await;
        if self.named(&name).is_ok() {
            return Err(Error::refused(format!("there is a user {name}; choose another name")));
        } else if self.0.users.read().len() >= MAX_USERS {
            return Err(Error::refused(format!("there are {MAX_USERS} users, which is the limit")));
        }
        let (code, link) = new_link(now());
        let account = Account { link: Some(link), ..Account::new(name.clone(), terms, now()) };
        let user = User::new(account.clone(), owner_host).await?;
        self.store(&user, account, &changing).await?;
        user.start().await;
        self.0.users.write().insert(name, user.clone());
        tracing::info!(user = user.name(), "a user was added");
        Ok(Invitation { user: user.report(), code })
    }

    /// Changes what a user gets. A task that is running keeps its models and tools, but not its budget.
    pub async fn change(&self, name: &str, change: TermsChange) -> Result<UserReport> {
        let changing = self.changing().await;
        let user = self.named(name)?;
        let mut account = user.account();
        account.terms = terms::changed(account.terms, change, &self.0.owner_host)?;
        self.store(&user, account, &changing).await?;
        user.renew().await;
        Ok(user.report())
    }

    /// Voids a user's password and ends their logins. They choose another with the invitation.
    pub async fn reset_password(&self, name: &str) -> Result<Invitation> {
        let changing = self.changing().await;
        let user = self.named(name)?;
        let (code, link) = new_link(now());
        let account = Account { password: None, link: Some(link), ..user.account() };
        user.space()?.host.access().logins().log_out().await?;
        self.store(&user, account, &changing).await?;
        Ok(Invitation { user: user.report(), code })
    }

    /// Lets a user log in with their password alone.
    pub async fn clear_totp(&self, name: &str) -> Result<UserReport> {
        let changing = self.changing().await;
        let user = self.named(name)?;
        self.store(&user, Account { totp: None, new_totp: None, ..user.account() }, &changing)
            .await?;
        self.0.attempts.lock().forget(user.name());
        Ok(user.report())
    }

    /// Ends a user's logins, keys and tasks. With `erase`, their home is deleted too.
    pub async fn remove(&self, name: &str, erase: bool) -> Result<UserReport> {
        let _changing = self.changing().await;
        let user = self.named(name)?;
        let report = user.report();
        let name = user.name().to_owned();
        self.0.owner_host.database().write(move |db| account::delete(db, &name)).await?;
        self.0.users.write().remove(user.name());
        user.stop("the user was removed").await;
        tracing::info!(user = user.name(), erase, "a user was removed");
        let folder = user.home().path().to_owned();
        if erase && folder.exists() {
            let left = |error| format!("the user is removed, but this is not erased: {error}");
            blocking(move || {
                fs::remove_dir_all(&folder).map_err(|it| Error::at(&folder, left(it)))
            })
            .await?;
        }
        Ok(report)
    }

    /// Pauses each user's host, or resumes it, as the owner's now is.
    pub async fn follow_pause(&self) -> Result<()> {
        let _changing = self.changing().await;
        let each =
            self.spaces().map(async |space| follow_pause(&space.host, &self.0.owner_host).await);
        join_all(each).await.into_iter().collect()
    }

    /// Takes no more of their tasks, and returns once those that run have ended.
    pub async fn drain(&self) {
        join_all(self.spaces().map(async |space| space.host.ops().drain().await)).await;
    }

    /// Stops each user's host. Call it before the owner's stops.
    pub async fn shutdown(&self) {
        let _changing = self.changing().await;
        join_all(self.users().iter().map(|user| user.stop("the host is stopping"))).await;
    }

    fn spaces(&self) -> impl Iterator<Item = Space> + use<> {
        self.users().into_iter().filter_map(|user| user.space().ok())
    }

    pub(crate) async fn changing(&self) -> ChangeGuard<'_> {
        self.0.changing.lock().await
    }

    pub(crate) async fn store(
        &self,
        user: &User,
        account: Account,
        _: &ChangeGuard<'_>,
    ) -> Result<()> {
        let row = account.clone();
        self.0.owner_host.database().write(move |db| account::put(db, &row)).await?;
        user.set_account(account);
        Ok(())
    }
}

fn new_link(now: Timestamp) -> (String, PasswordLink) {
    let code = Hash(rand::random()).to_string();
    let link = PasswordLink { code: Hash::of(&code), expires_at: now.plus(LINK_LIFETIME) };
    (code, link)
}
