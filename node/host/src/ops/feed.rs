//! Tells whoever listens what happens on the host, so that nothing has to poll. It costs nothing
//! while nobody does.

use std::{future::ready, sync::Arc};

use futures::{Stream, StreamExt, stream};
use hansa_api::Change;
use hansa_federation::Peer;
use tokio::sync::{broadcast::error::RecvError, watch};

use super::Ops;
use crate::peers::Peers;

impl Ops<'_> {
    /// All that happens from now until the host stops.
    pub fn changes(&self) -> impl Stream<Item = Change> + Send + use<> {
        let tasks =
            stream::unfold(self.tasks.changes(), async |mut tasks| match tasks.recv().await {
                Ok(change) => Some((change, tasks)),
                Err(RecvError::Lagged(_)) => Some((Change::Missed, tasks)),
                Err(RecvError::Closed) => None,
            });
        let access = self.access.clone();
        let approvals = each_change(access.oversight().changes());
        let all = [
            tasks.boxed(),
            approvals
                .map(move |()| Change::Approvals { waiting: access.oversight().approvals() })
                .boxed(),
            each_change(self.access.logins().changes()).map(|()| Change::Logins).boxed(),
            each_change(self.runtime.reloads()).map(|()| Change::Reloaded).boxed(),
            member_changes(self.peers.clone()).boxed(),
        ];
        stream::select_all(all).take_until(self.lifecycle.stopping().clone().cancelled_owned())
    }
}

fn each_change(changes: watch::Receiver<()>) -> impl Stream<Item = ()> {
    stream::unfold(changes, async |mut changes| {
        changes.changed().await.ok().map(|()| ((), changes))
    })
}

/// Round trips and loads change all the time, and are left out.
fn member_changes(peers: Arc<Peers>) -> impl Stream<Item = Change> {
    let outline = |peers: &Peers| {
        let gist = |peer: Peer| {
            let card = peer.card.map(|card| card.version);
            (peer.id, peer.role, peer.presence.route.is_some(), card, peer.availability)
        };
        peers.joined().map(|federation| {
            (federation.role(), Vec::from_iter(federation.peers().into_iter().map(gist)))
        })
    };
    let mut last = outline(&peers);
    let watched = peers.clone();
    let changes = stream::once(async move {
        let mut changes = watched.once_joined().await.changes();
        // Something may have changed since `last`, such as the joining itself.
        changes.mark_changed();
        each_change(changes)
    });
    changes.flatten().filter_map(move |()| {
        let now = outline(&peers);
        ready((std::mem::replace(&mut last, now.clone()) != now).then_some(Change::Peers))
    })
}
