//! What callers send to a host and get back. These types are also the JSON of `/api` and of
//! `--json`, so a field may be added, and none may go.
//!
//! A report that the `hansa` crate exports ends in a hidden field, `_non_exhaustive`. It does the
//! job of the attribute of that name, which would keep the host from making one.

mod agents;
mod automation;
mod batches;
mod books;
mod channels;
mod conversations;
mod error;
mod federation;
mod file;
mod host;
mod keys;
mod lists;
mod memory;
mod money;
mod oversight;
mod spot_checks;
mod tasks;
mod users;

pub use agents::*;
pub use automation::*;
pub use batches::*;
pub use books::*;
pub use channels::*;
pub use conversations::*;
pub use error::*;
pub use federation::*;
pub use file::*;
pub use host::*;
pub use keys::*;
pub use lists::*;
pub use memory::*;
pub use money::*;
pub use oversight::*;
pub use spot_checks::*;
pub use tasks::*;
pub use users::*;
