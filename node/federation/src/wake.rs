//! Wakes a member that sleeps, from this host or from any member on its LAN.

use std::{
    net::{Ipv4Addr, UdpSocket},
    time::{Duration, Instant},
};

use hansa_protocol::{NodeId, WakeAddress, wire::Frame};
use if_addrs::{IfAddr, Ifv4Addr};

use crate::{Federation, node::Node};

/// The discard port, which Wake-on-LAN uses by custom.
const PORT: u16 = 9;
/// These two bound what a member can make this host broadcast.
const PACKET_EVERY: Duration = Duration::from_secs(1);
const MAX_ADDRESSES: usize = 8;
/// How long the members have to say that one of them has sent the packet.
const REPLY_PATIENCE: Duration = Duration::from_secs(3);

impl Federation {
    /// Has a wake-up packet sent to `member`, and returns the host that sent it. `None` means that no
    /// member that is online is on its LAN.
    pub async fn wake(&self, member: NodeId) -> Option<NodeId> {
        let node = &self.node;
        let asked = Instant::now();
        let mut changes = self.changes();
        // Another home's LAN may have the same numbers as this one, so all are asked anyway.
        node.spread(node.me, Frame::Wake(member));
        if node.send_wake_packet(member) {
            return Some(node.me);
        }
        let sender = || node.directory.lock().presence.get(&member)?.woken_by;
        let replied = async {
            loop {
                match sender() {
                    Some((sender, at)) if at >= asked => return Some(sender),
                    _ => changes.changed().await.ok()?,
                }
            }
        };
        tokio::time::timeout(REPLY_PATIENCE, replied).await.ok()?
    }
}

impl Node {
    /// Returns whether a packet has gone to `member`'s LAN, now or a moment ago.
    pub(crate) fn send_wake_packet(&self, member: NodeId) -> bool {
        let Some(peer) = self.directory.lock().peer(member) else { return false };
        if let Some((_, is_sent)) =
            peer.presence.wake_tried.filter(|(at, _)| at.elapsed() < PACKET_EVERY)
        {
            return is_sent;
        }
        let mut is_sent = false;
        for address in peer.availability.wake.iter().take(MAX_ADDRESSES) {
            match send(address) {
                Ok(is_on_lan) => is_sent |= is_on_lan,
                Err(error) => tracing::warn!(%member, %error, "a wake-up packet cannot be sent"),
            }
        }
        if is_sent {
            tracing::info!(%member, "sent a wake-up packet");
        }
        self.directory.lock().presence.entry(member).or_default().wake_tried =
            Some((Instant::now(), is_sent));
        is_sent
    }

    pub(crate) fn heard_of_waking(&self, member: NodeId, sender: NodeId) {
        if self.is_member(member) {
            let woken_by = Some((sender, Instant::now()));
            self.update(|directory| {
                directory.presence.entry(member).or_default().woken_by = woken_by
            });
        }
    }
}

/// Returns whether this machine is on the address's LAN.
fn send(address: &WakeAddress) -> std::io::Result<bool> {
    let own = if_addrs::get_if_addrs()?.into_iter().filter_map(|interface| match interface.addr {
        IfAddr::V4(own) => Some(own),
        IfAddr::V6(_) => None,
    });
    let Some(own) = { own }.find(|own| is_neighbour(own, address.ip)) else { return Ok(false) };
    let socket = UdpSocket::bind((own.ip, 0))?;
    socket.set_broadcast(true)?;
    let packet = [[0xff; 6].as_slice(), &address.mac.repeat(16)].concat();
    socket.send_to(&packet, (own.ip | !own.netmask, PORT)).map(|_| true)
}

/// An address that this machine has too is that of a bridge for containers, which many machines have.
fn is_neighbour(own: &Ifv4Addr, other: Ipv4Addr) -> bool {
    own.ip.is_private() && own.ip != other && own.ip & own.netmask == other & own.netmask
}
