//! Addresses as people type them, and as other hosts can use them.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use multiaddr::{Multiaddr, Protocol};

/// The peer port, UDP and TCP, when none is named.
pub const DEFAULT_PORT: u16 = 19790;

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ADDRESSES_PER_NAME: usize = 4;

/// Text that names no peer.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a host, a host:port or a multiaddr")]
pub struct AddressError(String);

/// Reads `host`, `host:port` or a multiaddr. A host gives two addresses: QUIC, then TCP.
pub fn parse_peer(text: &str) -> Result<Vec<Multiaddr>, AddressError> {
    let bad = || AddressError(text.to_owned());
    let text = text.trim();
    if text.starts_with('/') {
        return Ok(vec![text.parse().map_err(|_| bad())?]);
    }
    if let Ok(ip) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok(both_transports(ip.into(), DEFAULT_PORT).into());
    }
    if let Ok(socket) = text.parse::<SocketAddr>() {
        return Ok(both_transports(socket.ip().into(), socket.port()).into());
    }
    let (host, port) = match text.split_once(':') {
        Some((host, port)) => (host, port.parse().map_err(|_| bad())?),
        None => (text, DEFAULT_PORT),
    };
    if host.is_empty() || !host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
        return Err(bad());
    }
    Ok(both_transports(Protocol::Dns(host.to_ascii_lowercase().into()), port).into())
}

pub(crate) fn both_transports(host: Protocol<'_>, port: u16) -> [Multiaddr; 2] {
    let host = Multiaddr::from(host);
    [host.clone().with(Protocol::Udp(port)).with(Protocol::QuicV1), host.with(Protocol::Tcp(port))]
}

/// Replaces a leading name with the addresses that it has now.
pub async fn resolve(address: &Multiaddr) -> io::Result<Vec<Multiaddr>> {
    let (name, v4, v6) = match address.iter().next() {
        Some(Protocol::Dns(name)) => (name, true, true),
        Some(Protocol::Dns4(name)) => (name, true, false),
        Some(Protocol::Dns6(name)) => (name, false, true),
        _ => return Ok(vec![address.clone()]),
    };
    let found = tokio::time::timeout(RESOLVE_TIMEOUT, tokio::net::lookup_host((&*name, 0))).await;
    let found = found
        .unwrap_or_else(|elapsed| Err(elapsed.into()))
        .map_err(|error| io::Error::other(format!("{name} does not resolve: {error}")))?;
    let ips = found.map(|socket| socket.ip()).filter(|ip| if ip.is_ipv4() { v4 } else { v6 });
    let resolved = ips.filter_map(|ip| address.replace(0, |_| Some(ip.into())));
    Ok(resolved.take(MAX_ADDRESSES_PER_NAME).collect())
}

/// The IP address that `address` starts with.
pub fn ip_of(address: &Multiaddr) -> Option<IpAddr> {
    match address.iter().next()? {
        Protocol::Ip4(ip) => Some(ip.into()),
        Protocol::Ip6(ip) => Some(ip.into()),
        _ => None,
    }
}

/// Whether `address` goes through a relay.
pub fn is_relayed(address: &Multiaddr) -> bool {
    address.iter().any(|part| part == Protocol::P2pCircuit)
}

/// The listening addresses that another host could use. Link-local ones need a zone that means
/// nothing elsewhere, and loopback counts only on a host that has nothing else.
pub fn advertisable(listening: &[Multiaddr]) -> Vec<Multiaddr> {
    let usable = listening.iter().filter(|address| match ip_of(address) {
        Some(IpAddr::V4(ip)) => !ip.is_link_local() && !ip.is_unspecified(),
        Some(IpAddr::V6(ip)) => !ip.is_unicast_link_local() && !ip.is_unspecified(),
        None => false,
    });
    let (loopback, others): (Vec<_>, Vec<_>) =
        usable.cloned().partition(|address| ip_of(address).is_some_and(|ip| ip.is_loopback()));
    if others.is_empty() { loopback } else { others }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(texts: &[&str]) -> Vec<Multiaddr> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn every_way_of_typing_a_peer() {
        for (typed, first) in [
            ("Box.Example", "/dns/box.example/udp/19790/quic-v1"),
            (" box:7 ", "/dns/box/udp/7/quic-v1"),
            ("10.0.0.2:7", "/ip4/10.0.0.2/udp/7/quic-v1"),
            ("fd00::2", "/ip6/fd00::2/udp/19790/quic-v1"),
            ("[fd00::2]:7", "/ip6/fd00::2/udp/7/quic-v1"),
            ("/ip4/10.0.0.2/tcp/7", "/ip4/10.0.0.2/tcp/7"),
        ] {
            assert_eq!(parse_peer(typed).unwrap()[0].to_string(), first);
        }
        for bad in ["", "box:", "box:99999", "http://box", "a b", "/ip4/box"] {
            assert!(parse_peer(bad).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn only_addresses_that_others_can_use_are_advertised() {
        let useless = ["/ip4/127.0.0.1/tcp/1", "/ip4/169.254.1.1/tcp/1", "/ip6/fe80::1/tcp/1"];
        let useful = ["/ip4/192.168.1.2/tcp/1", "/ip6/fd00::2/tcp/1"];
        let all = [addresses(&useless), addresses(&useful)].concat();
        assert_eq!(advertisable(&all), addresses(&useful));
        assert_eq!(advertisable(&addresses(&useless)), addresses(&useless[..1]));
    }
}
