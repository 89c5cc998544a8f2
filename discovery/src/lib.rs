//! Where members might be: mDNS, Tailscale and the static list, each a stream of [`Report`]s.
//!
//! An address is only a guess. Whoever answers there must still prove its key, and the roster
//! decides whether that key is a member, so discovery never grants trust.

mod address;
mod list;
mod mdns;
mod tailscale;

pub use address::{
    AddressError, DEFAULT_PORT, advertisable, ip_of, is_relayed, parse_peer, resolve,
};
use futures::stream::BoxStream;
use hansa_protocol::NodeId;
pub use hansa_protocol::Source;
pub use list::static_list;
pub use mdns::mdns;
use multiaddr::Multiaddr;
pub use tailscale::{own_tailnet_place, tailscale, tailscale_program};

/// An address worth a try.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    /// The address, with any name resolved.
    pub address: Multiaddr,
    /// Who claims to be there, if the source says.
    pub host: Option<NodeId>,
}

/// One look by one source.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// Which source.
    pub source: Source,
    /// What it found.
    pub candidates: Vec<Candidate>,
    /// What went wrong, if anything.
    pub problem: Option<String>,
}

/// A source. It stops when it is dropped.
pub type Reports = BoxStream<'static, Report>;

impl Report {
    fn failed(source: Source, problem: impl ToString) -> Self {
        Self { source, candidates: Vec::new(), problem: Some(problem.to_string()) }
    }
}

/// Looks at once, and again `pause` after each look ends.
fn repeat<F>(pause: std::time::Duration, look: impl Fn() -> F + Send + 'static) -> Reports
where
    F: Future<Output = Report> + Send + 'static,
{
    Box::pin(futures::stream::unfold(std::time::Duration::ZERO, move |wait| {
        let look = look();
        async move {
            tokio::time::sleep(wait).await;
            Some((look.await, pause))
        }
    }))
}
