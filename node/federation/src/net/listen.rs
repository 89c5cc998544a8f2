//! The addresses at which this host can be reached: its own ports, and relays.

use std::{
    collections::HashMap,
    io,
    net::{TcpListener, UdpSocket},
    time::Duration,
};

use hansa_discovery::{advertisable, ip_of, is_relayed};
use hansa_protocol::NodeId;
use libp2p::{Multiaddr, core::transport::ListenerId, multiaddr::Protocol};

use super::swarm::{Swarm, root_cause};
use crate::FederationError;

/// Two, so that a host behind NAT is still reachable while one relay restarts.
const RELAYS: usize = 2;

/// QUIC keeps a closed port while its connections drain: for three seconds in mid-handshake, and
/// now and then until one of them times out.
const DRAINING: Duration = Duration::from_secs(50);

fn try_port(address: &Multiaddr) -> io::Result<()> {
    match (ip_of(address), address.iter().nth(1)) {
        (Some(ip), Some(Protocol::Tcp(port))) => TcpListener::bind((ip, port)).map(drop),
        (Some(ip), Some(Protocol::Udp(port))) => UdpSocket::bind((ip, port)).map(drop),
        _ => Err(io::Error::other("it is neither TCP nor QUIC")),
    }
}

/// Waits until the ports of a network that has stopped can be opened again.
pub(crate) async fn ports_released(listen: &[Multiaddr]) {
    let held = |address| try_port(address).is_err_and(|e| e.kind() == io::ErrorKind::AddrInUse);
    let released = async {
        while listen.iter().any(held) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    drop(tokio::time::timeout(DRAINING, released).await);
}

/// Checks that the ports are free. libp2p shares TCP ports with other processes, so it would not
/// notice. An address that this machine lacks, such as IPv6, is an error only if all are.
pub fn check_ports(listen: &[Multiaddr]) -> Result<Vec<Multiaddr>, FederationError> {
    let mut usable = Vec::new();
    let mut failure = None;
    for address in listen {
        let failed = |cause: String| FederationError::Listen { address: address.clone(), cause };
        match try_port(address) {
            Ok(()) => usable.push(address.clone()),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                return Err(failed("the port is in use".into()));
            }
            Err(error) => {
                tracing::warn!(%address, %error, "cannot listen there");
                failure.get_or_insert(failed(error.to_string()));
            }
        }
    }
    failure.filter(|_| usable.is_empty()).map_or(Ok(usable), Err)
}

struct Reservation {
    relay: NodeId,
    /// The relay's address, its id, and `p2p-circuit`.
    address: Multiaddr,
    granted: bool,
}

#[derive(Default)]
pub(super) struct Listeners {
    ports: Vec<ListenerId>,
    direct: Vec<Multiaddr>,
    reservations: HashMap<ListenerId, Reservation>,
}

impl Listeners {
    pub(super) fn open(swarm: &mut Swarm, listen: &[Multiaddr]) -> Result<Self, FederationError> {
        let open = |address: Multiaddr| {
            let listening = swarm.listen_on(address.clone());
            listening
                .map_err(|error| FederationError::Listen { address, cause: root_cause(&error) })
        };
        let ports = check_ports(listen)?.into_iter().map(open).collect::<Result<_, _>>()?;
        Ok(Self { ports, ..Self::default() })
    }

    pub(super) fn close(&mut self, swarm: &mut Swarm) {
        for listener in self.ports.drain(..) {
            swarm.remove_listener(listener);
        }
    }

    /// Returns whether it is one of this host's own addresses, and not a relay's.
    pub(super) fn gained(&mut self, listener: ListenerId, address: Multiaddr) -> bool {
        if let Some(reservation) = self.reservations.get_mut(&listener) {
            reservation.granted = true;
        }
        let own = !is_relayed(&address) && !self.direct.contains(&address);
        self.direct.extend(own.then_some(address));
        own
    }

    /// Returns whether it was one of this host's own addresses.
    pub(super) fn lost(&mut self, address: &Multiaddr) -> bool {
        self.direct.extract_if(.., |held| held == address).count() > 0
    }

    pub(super) fn closed(&mut self, listener: ListenerId) {
        self.reservations.remove(&listener);
    }

    pub(super) fn direct(&self) -> Vec<Multiaddr> {
        let mut addresses = advertisable(&self.direct);
        addresses.sort();
        addresses
    }

    pub(super) fn through_relays(&self) -> Vec<Multiaddr> {
        let granted = self.reservations.values().filter(|reservation| reservation.granted);
        let mut addresses: Vec<_> = granted.map(|granted| granted.address.clone()).collect();
        addresses.sort();
        addresses
    }

    /// Whether a peer that sees this host at `observed` sees it through NAT.
    pub(super) fn is_translated(&self, observed: &Multiaddr) -> bool {
        self.direct.iter().all(|own| ip_of(own) != ip_of(observed))
    }

    /// Asks `relay` to accept connections for this host, unless enough relays do.
    pub(super) fn reserve(&mut self, swarm: &mut Swarm, relay: NodeId, at: &Multiaddr) {
        let mut held = self.reservations.values();
        if held.len() >= RELAYS || held.any(|reservation| reservation.relay == relay) {
            return;
        }
        let address = at.clone().with(Protocol::P2p(relay.peer_id())).with(Protocol::P2pCircuit);
        if let Ok(listener) = swarm.listen_on(address.clone()) {
            self.reservations.insert(listener, Reservation { relay, address, granted: false });
        }
    }
}
