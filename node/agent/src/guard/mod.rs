//! What holds an agent back once it has read text that anyone can write.
//!
//! Each tool declares the [`Risk`](crate::Risk) of a call, and where its result comes from. The
//! task's [`Exposure`] remembers what has been read, and [`Safety`] says which risks then need the
//! owner.

mod exposure;
mod links;
mod rules;

pub use exposure::Exposure;
use futures::future::BoxFuture;
use hansa_models::Caller;
pub use rules::{Safety, ScreenAction};

/// Looks at text from outside before an agent's model does.
pub trait Screen: Sync {
    /// Whether `text` seems to give orders to an assistant. An error says why that is not known.
    fn is_suspect<'a>(
        &'a self,
        text: &'a str,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<bool, String>>;
}
