//! The local network. An announcement holds a node id and addresses, and nothing of the
//! federation or its offers.

use std::{collections::HashMap, net::IpAddr};

use futures::{StreamExt, stream};
use hansa_protocol::{Hash, NodeId};
use mdns_sd::{ResolvedService, ServiceDaemon, ServiceEvent, ServiceInfo};
use multiaddr::Multiaddr;

use crate::{Candidate, DEFAULT_PORT, Report, Reports, Source, ip_of};

const SERVICE: &str = "_hansa._udp.local.";
/// Keeps an announcement within one packet.
const MAX_ADDRESSES: usize = 12;

/// Announces `addresses` and reports the other hosts that announce theirs. When this host's
/// addresses change, drop the stream and make another.
pub fn mdns(me: NodeId, addresses: &[Multiaddr]) -> Reports {
    let started = Report { source: Source::Mdns, candidates: Vec::new(), problem: None };
    match start(me, addresses) {
        Ok(reports) => stream::iter([started]).chain(reports).boxed(),
        Err(error) => stream::iter([Report::failed(Source::Mdns, error)]).boxed(),
    }
}

/// Stops the daemon's thread, which outlives its handles.
struct Running(ServiceDaemon);

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.0.shutdown());
    }
}

fn start(me: NodeId, addresses: &[Multiaddr]) -> mdns_sd::Result<Reports> {
    let daemon = Running(ServiceDaemon::new()?);
    // The addresses travel as text because the first resolution of the host's name may hold only
    // a link-local one. A name that changes with them keeps stale caches out of the way.
    let numbered = addresses.iter().take(MAX_ADDRESSES).enumerate();
    let mut text: HashMap<_, _> = numbered.map(|(n, a)| (format!("a{n}"), a.to_string())).collect();
    text.insert("id".into(), me.to_string());
    let name = format!("hansa-{:.16}", Hash::of(format!("{me}{addresses:?}")).to_string());
    let ips: Vec<IpAddr> = addresses.iter().filter_map(ip_of).collect();
    let host = format!("{name}.local.");
    daemon.0.register(ServiceInfo::new(SERVICE, &name, &host, &*ips, DEFAULT_PORT, text)?)?;
    let events = daemon.0.browse(SERVICE)?.into_stream();
    let reports = events.filter_map(move |event| {
        let _keep_running = &daemon;
        std::future::ready(match event {
            ServiceEvent::ServiceResolved(service) => report(me, &service),
            _ => None,
        })
    });
    Ok(reports.boxed())
}

fn report(me: NodeId, service: &ResolvedService) -> Option<Report> {
    let host = service.get_property_val_str("id")?.parse().ok().filter(|host| *host != me)?;
    let addresses = (0..MAX_ADDRESSES)
        .filter_map(|n| service.get_property_val_str(&format!("a{n}"))?.parse().ok())
        .filter(|address| ip_of(address).is_some());
    let candidates = addresses.map(|address| Candidate { address, host: Some(host) }).collect();
    Some(Report { source: Source::Mdns, candidates, problem: None })
}
