//! The static list. Names are resolved again on each look, since home addresses change.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use hansa_protocol::NodeId;
use multiaddr::{Multiaddr, Protocol};

use crate::{Candidate, Report, Reports, Source, repeat, resolve};

const PAUSE: Duration = Duration::from_secs(5);

/// Reports the addresses of `peers` every few seconds.
pub fn static_list(peers: Vec<Multiaddr>) -> Reports {
    let peers: Arc<[Multiaddr]> = peers.into();
    repeat(PAUSE, move || look(peers.clone()))
}

async fn look(peers: Arc<[Multiaddr]>) -> Report {
    let mut report = Report { source: Source::Static, candidates: Vec::new(), problem: None };
    for resolved in join_all(peers.iter().map(resolve)).await {
        match resolved {
            Ok(addresses) => report.candidates.extend(addresses.into_iter().map(candidate)),
            Err(error) => report.problem = Some(error.to_string()),
        }
    }
    report
}

fn candidate(mut address: Multiaddr) -> Candidate {
    let Some(Protocol::P2p(peer)) = address.iter().last() else {
        return Candidate { address, host: None };
    };
    address.pop();
    Candidate { address, host: NodeId::from_peer_id(&peer) }
}
