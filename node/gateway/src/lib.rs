//! The HTTP face of a host: `/health`, and the token-guarded `/api` that the CLI talks to.

mod agents;
mod books;
mod guard;
mod memory;
mod reply;
mod routes;
mod server;
mod tasks;

pub use agents::Trusting;
pub use books::{AccountChange, Changed};
pub use memory::{Following, Importing};
pub use routes::{
    Founded, Founding, GatewayStatus, Inviting, Joining, MemberChange, Rejoining, Reloaded,
};
pub use server::{Contact, Gateway};
