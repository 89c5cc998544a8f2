//! What a request must pass before its route: its site, its key, and the limits on its body.

mod access;
mod body;
mod key;
mod site;
mod transport;

pub(crate) use access::{AccessTable, Declaration, RouteAccess};
#[cfg(feature = "speech")]
pub(crate) use body::STREAMED_ROUTE;
pub(crate) use body::{Bodies, MAX_BODY_BYTES, read_body};
pub(crate) use key::{KeyGuard, Keyless, may_ask_agents, require_key, session_of};
pub(crate) use site::check_site;
pub(crate) use transport::{Private, client};
