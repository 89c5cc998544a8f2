//! The libp2p stack, with limits that suit long tasks in place of its defaults.

use std::{error::Error, time::Duration};

use hansa_protocol::{HostKey, NodeId};
use libp2p::{
    Multiaddr, PeerId, SwarmBuilder,
    connection_limits::{self, ConnectionLimits},
    multiaddr::Protocol,
    noise, relay,
    swarm::{DialError, NetworkBehaviour, dial_opts::DialOpts, dial_opts::PeerCondition},
    tcp, yamux,
};

use super::{punch::Punch, streams::Streams};
use crate::{FederationError, node::Members};

pub(super) type Swarm = libp2p::Swarm<Behaviour>;

#[derive(NetworkBehaviour)]
pub(super) struct Behaviour {
    limits: connection_limits::Behaviour,
    pub(super) streams: Streams,
    relay: relay::Behaviour,
    relayed: relay::client::Behaviour,
    pub(super) punch: Punch,
}

pub(super) fn build(key: &HostKey, members: Members) -> Result<Swarm, FederationError> {
    let failed = |error: noise::Error| FederationError::Transport(error.to_string());
    let me = key.id().peer_id();
    let limits = ConnectionLimits::default()
        .with_max_pending_incoming(Some(128))
        .with_max_established_per_peer(Some(8))
        .with_max_established(Some(512));
    let builder = SwarmBuilder::with_existing_identity(key.keypair())
        .with_tokio()
        .with_tcp(tcp::Config::default().nodelay(true), noise::Config::new, yamux::Config::default)
        .map_err(failed)?
        .with_quic_config(|mut quic| {
            // The link's own pings keep the path alive and notice its loss.
            quic.keep_alive_interval = Duration::from_secs(20);
            quic.max_idle_timeout = 40_000;
            // The windows are what a stranger could make this host buffer.
            quic.max_stream_data = 2 << 20;
            quic.max_connection_data = 4 << 20;
            quic
        })
        .with_relay_client(noise::Config::new, yamux::Config::default)
        .map_err(failed)?;
    let Ok(builder) = builder.with_behaviour(|_, relayed| Behaviour {
        limits: connection_limits::Behaviour::new(limits),
        streams: Streams::new(members.clone()),
        relay: relay::Behaviour::new(me, relay_config(members.clone())),
        relayed,
        punch: Punch::new(me, members),
    });
    Ok(builder.build())
}

/// Only members may reserve, so every circuit ends at a member. A stranger's circuit lasts as
/// long as its connection, which is seconds, and carries only the `DOOR` protocol.
fn relay_config(members: Members) -> relay::Config {
    let is_member = move |peer: PeerId, _: &Multiaddr, _| members.contains(&peer);
    relay::Config {
        max_reservations: 128,
        max_reservations_per_peer: 4,
        reservation_duration: Duration::from_secs(60 * 60),
        reservation_rate_limiters: vec![Box::new(is_member)],
        max_circuits: 512,
        max_circuits_per_peer: 64,
        max_circuit_duration: Duration::from_secs(7 * 24 * 60 * 60),
        // Zero means no limit.
        max_circuit_bytes: 0,
        circuit_src_rate_limiters: Vec::new(),
    }
}

/// A dial of one address. With several, libp2p would give up on all when one has the wrong key.
pub(super) fn dial(host: Option<NodeId>, address: Multiaddr) -> DialOpts {
    // Two hosts that dial TCP from their listening ports at once get one connection with two
    // dialers. QUIC keeps its port, which is the one that a hole is punched for.
    let tcp = address.iter().any(|part| matches!(part, Protocol::Tcp(_)));
    match host {
        Some(host) => {
            let dial = DialOpts::peer_id(host.peer_id()).condition(PeerCondition::Always);
            let dial = dial.addresses(vec![address]);
            if tcp { dial.allocate_new_port() } else { dial }.build()
        }
        None => {
            let dial = DialOpts::unknown_peer_id().address(address);
            if tcp { dial.allocate_new_port() } else { dial }.build()
        }
    }
}

/// Why a dial failed, in a few words.
pub(super) fn explain(error: &DialError) -> String {
    match error {
        DialError::WrongPeerId { .. } => "another key answers there".into(),
        DialError::LocalPeerId { .. } => "that is this host".into(),
        DialError::Transport(errors) => match errors.first() {
            Some((_, libp2p::TransportError::Other(error))) => root_cause(error),
            _ => "that kind of address cannot be dialled".into(),
        },
        other => root_cause(other),
    }
}

pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .map(ToString::to_string)
        .filter(|text| !text.is_empty())
        .last()
        .unwrap_or_default()
}
