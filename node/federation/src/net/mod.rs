//! The peer network: finds members, keeps one link with each, and disconnects strangers.

mod connections;
mod dial;
mod door;
mod driver;
mod frame;
mod join;
mod line;
mod link;
mod listen;
mod punch;
mod schedule;
mod streams;
mod swarm;

use std::{path::PathBuf, sync::Arc};

use driver::NetworkDriver;
use hansa_protocol::NodeId;
pub use join::{join, rejoin};
use libp2p::Multiaddr;
pub use listen::check_ports;
pub(crate) use listen::ports_released;
use tokio::{sync::mpsc, task::JoinHandle};

use crate::{FederationError, exchange_driver::ExchangeHandle, node::Node};

/// Where to listen, and how to look for members.
#[derive(Clone, Debug, PartialEq)]
pub struct NetworkSettings {
    /// The addresses to listen on.
    pub listen: Vec<Multiaddr>,
    /// Addresses to advertise as well, such as a forwarded port.
    pub external: Vec<Multiaddr>,
    /// The static list.
    pub peers: Vec<Multiaddr>,
    /// Whether to announce and look on the local network.
    pub mdns: bool,
    /// The Tailscale program, to look on the tailnet.
    pub tailscale: Option<PathBuf>,
}

/// The running network. It stops when this is dropped.
pub(crate) struct Network {
    settings: NetworkSettings,
    wanted: mpsc::Sender<NodeId>,
    task: JoinHandle<()>,
}

impl Network {
    /// Returns once the ports are open and the card holds their addresses.
    pub(crate) async fn start(
        node: Arc<Node>,
        exchange: ExchangeHandle,
        settings: NetworkSettings,
    ) -> Result<Self, FederationError> {
        let (wanted, requests) = mpsc::channel(256);
        let driver = NetworkDriver::start(node, exchange, settings.clone()).await?;
        Ok(Self { settings, wanted, task: tokio::spawn(driver.run(requests)) })
    }

    pub(crate) fn settings(&self) -> &NetworkSettings {
        &self.settings
    }

    pub(crate) fn reach(&self, member: NodeId) {
        // A full queue already holds more than enough reasons to dial.
        let _ = self.wanted.try_send(member);
    }

    /// Says goodbye on each link, and closes the ports.
    pub(crate) async fn stop(self) -> NetworkSettings {
        drop(self.wanted);
        drop(self.task.await);
        self.settings
    }
}
