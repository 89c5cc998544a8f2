//! The people who share a host with its owner.
//!
//! Each user has a home within the owner's, and a [`Host`](hansa_host::Host) of their own that runs
//! in the same process. So their tasks, memory, keys and schedules are in another database, and no
//! query has to remember whose a row is. That host opens no port and is in no federation: it
//! borrows its models from the owner's, which routes each call, pays for it and keeps the budget.

mod account;
mod attempts;
mod household;
mod left_out;
mod logins;
mod password;
mod space;
mod terms;
mod totp;
mod user;

use hansa_config::Extension;
pub use household::{Household, Invitation};
pub use logins::{Credentials, Denied};
pub use space::Space;
pub use user::User;

/// What this crate keeps in a home.
pub const EXTENSION: Extension = Extension {
    schemas: &[account::SCHEMA],
    check_config: left_out::problems,
    after_restore: account::void_links,
    ..Extension::EMPTY
};
