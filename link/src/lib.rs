//! The two ends of a link between members: in what order frames cross, and in what form.
//!
//! A [`Sender`] turns messages into frames and a [`Receiver`] turns them back. Neither does I/O, and
//! the time comes in as an argument.

mod error;
mod held;
mod lanes;
mod packing;
mod precedence;
mod receiver;
mod sender;
mod version;
mod window;

pub use error::LinkError;
pub use held::HeldMemory;
pub use packing::{Packing, Unpacking};
pub use precedence::Precedence;
pub use receiver::Receiver;
pub use sender::Sender;
pub use version::{SLOWEST_BYTES_PER_SECOND, Version};
