//! Who the host is, and what keeps it from working.

use hansa_api::{Health, Membership, Status};
use hansa_federation::{Federation, FederationError};

use super::{Ops, doctor::check_agents};
use crate::lifecycle::STOPPING;

impl Ops<'_> {
    /// It makes no request, and reads no file.
    pub fn status(&self) -> Status {
        Status {
            name: self.peers.my_name(),
            node_id: self.runtime.node_id(),
            version: env!("CARGO_PKG_VERSION").into(),
            models: self.runtime.config().models.names(),
            default_model: self.peers.catalog().default_model(),
            federation: self.peers.joined().map(|federation| membership(federation)),
            problems: self.problems(),
            warnings: self.warnings(),
            sharing_paused: self.shares.paused(),
            _non_exhaustive: (),
        }
    }

    fn warnings(&self) -> Vec<String> {
        let stranded = check_agents(&self.runtime.config(), &self.peers.known()).into_iter();
        let stranded = stranded.map(|check| format!("{}: {}", check.subject, check.finding));
        stranded
            .chain(self.recent_alarm())
            .chain(self.outlook.warnings().iter().map(ToString::to_string))
            .collect()
    }

    fn problems(&self) -> Vec<String> {
        let joined = self.peers.joined();
        let store = self.db.failure().map(|error| format!("{error}; new work is refused"));
        let twin = joined.and_then(|joined| joined.require_membership().err());
        let twin = twin.filter(|error| matches!(error, FederationError::KeyElsewhere));
        let network = joined.and_then(|joined| joined.network_failure());
        let paused =
            self.lifecycle.is_paused().then(|| "this host is paused; run `hansa resume`".into());
        let stopping = self.lifecycle.is_draining().then(|| STOPPING.into());
        let broken = self.chats.checks().into_iter().filter(|check| check.health == Health::Fault);
        [store, twin.map(|error| error.to_string()), network, paused, stopping]
            .into_iter()
            .flatten()
            .chain(broken.map(|check| format!("{}: {}", check.subject, check.finding)))
            .collect()
    }
}

fn membership(federation: &Federation) -> Membership {
    let mut peers = federation.peers();
    peers.retain(|peer| peer.role.is_member());
    Membership {
        name: federation.charter().name.to_string(),
        id: federation.id(),
        role: federation.role(),
        peers: peers.len(),
        online: peers.iter().filter(|peer| peer.presence.route.is_some()).count(),
        addresses: federation.addresses(),
        _non_exhaustive: (),
    }
}
