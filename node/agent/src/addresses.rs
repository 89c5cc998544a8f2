//! Which addresses a model may send this host to.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

/// What IANA's registries mark as not reachable from the internet, and multicast. Of IPv6 only
/// `2000::/3` is public at all.
const SPECIAL: [&str; 18] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
    "::/3",
    "4000::/2",
    "8000::/1",
    "2001::/23",
    "2001:db8::/32",
];

/// The IPv4 address that an IPv6 one stands for, by mapping, NAT64 or 6to4.
fn destination(address: IpAddr) -> IpAddr {
    let IpAddr::V6(six) = address else { return address };
    let four = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into();
    match six.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => four(high, low),
        _ => address.to_canonical(),
    }
}

/// Whether `address` is within `entry`, if that is an address or a range.
pub(crate) fn covers(entry: &str, address: IpAddr) -> bool {
    let range = entry.trim().parse().or_else(|_| entry.trim().parse::<IpAddr>().map(IpNet::from));
    range.is_ok_and(|range| range.contains(&destination(address)))
}

pub(crate) fn is_public(address: IpAddr) -> bool {
    !SPECIAL.iter().any(|range| covers(range, address))
}

/// Whether `host` is the site `entry`, or under it.
pub(crate) fn is_site(entry: &str, host: &str) -> bool {
    let entry = entry.trim().to_lowercase();
    let host = host.trim_end_matches('.');
    let entry = entry.split_once("://").map_or(entry.as_str(), |(_, site)| site);
    let entry = entry.trim_start_matches("*.").trim_end_matches(['/', '.']);
    entry == "*" || host == entry || host.ends_with(&format!(".{entry}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_private_address_is_public() {
        assert!(SPECIAL.iter().all(|range| range.parse::<IpNet>().is_ok()));
        let private = "0.0.0.0 10.1.2.3 100.100.1.1 127.9.9.9 169.254.1.1 172.31.0.1 192.168.1.1 \
                       255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::7f00:1 64:ff9b::a00:1 2002:c0a8:101:: \
                       fd00::1 fe80::1 ff02::1";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in
            ["1.1.1.1", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
        {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn a_site_covers_its_subdomains_and_no_lookalike() {
        assert!(is_site("https://Example.org/", "docs.example.org."));
        assert!(
            !is_site("example.org", "badexample.org")
                && !is_site("example.org", "example.org.evil")
        );
    }
}
