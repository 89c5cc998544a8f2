//! The checks of the peer ports, discovery, and each peer's link and clock.

use std::time::Duration;

use hansa_api::Check;
use hansa_federation::{Federation, Peer, SourceState};
use hansa_protocol::{Order, Source};

use super::finding::{fault, ok, warning};

const NOTICEABLE_SKEW: Duration = Duration::from_secs(60);

pub(super) fn check_network(federation: &Federation) -> Vec<Check> {
    let mut checks =
        vec![match (federation.network_failure(), federation.addresses().as_slice()) {
            (Some(failure), _) => fault("peer ports", failure, "change federation.listen"),
            (None, []) => {
                fault("peer ports", "no member can dial this host", "check federation.listen")
            }
            (None, addresses) => ok("peer ports", addresses.join(", ")),
        }];
    checks.extend(
        federation.sources().into_iter().map(|(source, state)| check_source(source, state)),
    );
    let peers = federation.peers();
    checks.extend(peers.iter().filter(|peer| peer.role.is_member()).flat_map(check_peer));
    checks
}

fn check_source(source: Source, SourceState { candidates, problem }: SourceState) -> Check {
    let subject = format!("discovery {source}");
    let next = match source {
        Source::Tailscale => "run `tailscale up`, or set federation.discovery.tailscale to false",
        Source::Mdns => "allow UDP port 5353, or set federation.discovery.mdns to false",
        _ => "mend the name in federation.peers",
    };
    match problem {
        Some(problem) => fault(subject, problem, next),
        None => ok(subject, format!("it last gave {candidates} addresses")),
    }
}

fn check_peer(Peer { name, presence, .. }: &Peer) -> Vec<Check> {
    let subject = format!("peer {name}");
    let Some(route) = &presence.route else {
        let tried = presence.attempts.iter().map(|at| format!("; {}: {}", at.address, at.error));
        let next =
            "check that it is running and its peer port is open, or list it in federation.peers";
        return vec![warning(subject, format!("it is offline{}", tried.collect::<String>()), next)];
    };
    let path = if route.relayed { "through a relay" } else { "directly" };
    let skew = Duration::from_millis(presence.clock_ahead.unwrap_or(0).unsigned_abs());
    let clock = format!("it differs from {name}'s by {} s", skew.as_secs());
    let next = "turn on network time on both; orders are refused past ten minutes";
    let clock = match skew {
        skew if skew > Order::MAX_SKEW => fault("clock", clock, next),
        skew if skew > NOTICEABLE_SKEW => warning("clock", clock, next),
        _ => ok("clock", clock),
    };
    vec![ok(subject, format!("it is online, {path} at {}", route.address)), clock]
}
