//! The least libp2p behaviour that opens and accepts streams on a chosen connection.
//!
//! `libp2p-stream` picks a connection at random and drops inbound streams in a burst.

use std::{
    collections::VecDeque,
    convert::Infallible,
    future::{Ready, ready},
    task::{Context, Poll},
};

use hansa_protocol::wire::{DOOR, LINK, LINK_2};
use libp2p::{
    Multiaddr, PeerId, Stream,
    core::{
        Endpoint, UpgradeInfo,
        transport::PortUse,
        upgrade::{InboundUpgrade, OutboundUpgrade},
    },
    swarm::{
        ConnectionDenied, ConnectionHandler, ConnectionHandlerEvent, ConnectionId, FromSwarm,
        NetworkBehaviour, NotifyHandler, StreamUpgradeError, SubstreamProtocol, ToSwarm,
        handler::{ConnectionEvent, DialUpgradeError},
    },
};
use tokio::sync::oneshot;

use crate::node::Members;

/// Inbound streams that one connection may have waiting. An honest peer opens two in all.
const MAX_WAITING: usize = 4;

#[derive(Debug)]
pub(super) struct Inbound {
    pub(super) connection: ConnectionId,
    pub(super) protocol: &'static str,
    pub(super) stream: Stream,
}

/// A stream, and the protocol that was agreed for it.
pub(super) type Agreed = (&'static str, Stream);
/// Gets `None` if the peer speaks none of the protocols.
type StreamSender = oneshot::Sender<Option<Agreed>>;
type Open = (&'static [&'static str], StreamSender);

pub(super) struct Streams {
    members: Members,
    events: VecDeque<ToSwarm<Inbound, Open>>,
}

impl Streams {
    pub(super) fn new(members: Members) -> Self {
        Self { members, events: VecDeque::new() }
    }

    /// Opens the first of `protocols` that the peer speaks.
    pub(super) fn open(
        &mut self,
        peer_id: PeerId,
        connection: ConnectionId,
        protocols: &'static [&'static str],
    ) -> impl Future<Output = Result<Agreed, String>> + use<> {
        let (sender, stream) = oneshot::channel();
        let handler = NotifyHandler::One(connection);
        self.events.push_back(ToSwarm::NotifyHandler {
            peer_id,
            handler,
            event: (protocols, sender),
        });
        async move {
            stream.await.map_err(|_| "the connection closed")?.ok_or_else(|| {
                let names = protocols.join(" or ");
                format!("it does not speak {names}; if it runs a newer Hansa, upgrade this host")
            })
        }
    }

    fn handler(&self, peer: PeerId) -> Handler {
        Handler {
            peer,
            members: self.members.clone(),
            to_open: Default::default(),
            accepted: Default::default(),
        }
    }
}

impl NetworkBehaviour for Streams {
    type ConnectionHandler = Handler;
    type ToSwarm = Inbound;

    fn handle_established_inbound_connection(
        &mut self,
        _: ConnectionId,
        peer: PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(self.handler(peer))
    }

    fn handle_established_outbound_connection(
        &mut self,
        _: ConnectionId,
        peer: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(self.handler(peer))
    }

    fn on_swarm_event(&mut self, _: FromSwarm) {}

    fn on_connection_handler_event(
        &mut self,
        _: PeerId,
        connection: ConnectionId,
        accepted: Agreed,
    ) {
        let (protocol, stream) = accepted;
        self.events.push_back(ToSwarm::GenerateEvent(Inbound { connection, protocol, stream }));
    }

    // The swarm's owner polls it again after each call above, so no waker is needed.
    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Inbound, Open>> {
        self.events.pop_front().map_or(Poll::Pending, Poll::Ready)
    }
}

pub(super) struct Handler {
    peer: PeerId,
    members: Members,
    to_open: VecDeque<Open>,
    accepted: VecDeque<Agreed>,
}

impl ConnectionHandler for Handler {
    type FromBehaviour = Open;
    type ToBehaviour = Agreed;
    type InboundProtocol = OneOf;
    type OutboundProtocol = OneOf;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = StreamSender;

    /// Only members are offered a link.
    fn listen_protocol(&self) -> SubstreamProtocol<OneOf> {
        let offered: &[_] =
            if self.members.contains(&self.peer) { &[DOOR, LINK_2, LINK] } else { &[DOOR] };
        SubstreamProtocol::new(OneOf(offered), ())
    }

    /// `Connections` closes idle connections, so libp2p must not.
    fn connection_keep_alive(&self) -> bool {
        true
    }

    fn poll(
        &mut self,
        _: &mut Context<'_>,
    ) -> Poll<
        ConnectionHandlerEvent<Self::OutboundProtocol, Self::OutboundOpenInfo, Self::ToBehaviour>,
    > {
        if let Some(accepted) = self.accepted.pop_front() {
            return Poll::Ready(ConnectionHandlerEvent::NotifyBehaviour(accepted));
        }
        let Some((names, reply)) = self.to_open.pop_front() else { return Poll::Pending };
        let protocol = SubstreamProtocol::new(OneOf(names), reply);
        Poll::Ready(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol })
    }

    fn on_behaviour_event(&mut self, open: Open) {
        self.to_open.push_back(open);
    }

    fn on_connection_event(
        &mut self,
        event: ConnectionEvent<OneOf, Self::OutboundProtocol, (), Self::OutboundOpenInfo>,
    ) {
        match event {
            ConnectionEvent::FullyNegotiatedInbound(new) if self.accepted.len() < MAX_WAITING => {
                self.accepted.push_back(new.protocol);
            }
            ConnectionEvent::FullyNegotiatedOutbound(new) => {
                drop(new.info.send(Some(new.protocol)))
            }
            ConnectionEvent::DialUpgradeError(DialUpgradeError {
                info,
                error: StreamUpgradeError::NegotiationFailed,
            }) => drop(info.send(None)),
            _ => {}
        }
    }
}

/// Agrees on any of several protocols, and says which.
pub(super) struct OneOf(&'static [&'static str]);

impl UpgradeInfo for OneOf {
    type Info = &'static str;
    type InfoIter = Vec<&'static str>;

    fn protocol_info(&self) -> Self::InfoIter {
        self.0.to_vec()
    }
}

impl InboundUpgrade<Stream> for OneOf {
    type Output = Agreed;
    type Error = Infallible;
    type Future = Ready<Result<Self::Output, Infallible>>;

    fn upgrade_inbound(self, stream: Stream, protocol: &'static str) -> Self::Future {
        ready(Ok((protocol, stream)))
    }
}

impl OutboundUpgrade<Stream> for OneOf {
    type Output = Agreed;
    type Error = Infallible;
    type Future = Ready<Result<Self::Output, Infallible>>;

    fn upgrade_outbound(self, stream: Stream, protocol: &'static str) -> Self::Future {
        ready(Ok((protocol, stream)))
    }
}
