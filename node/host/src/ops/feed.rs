//! Tells whoever listens what happens on the host, so that nothing has to poll. It costs nothing
//! while nobody does.

use std::{future::ready, sync::Arc};

use futures::{Stream, StreamExt, stream};
use hansa_api::{Change, Topic};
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
        let approvals = each_change(access.oversight().approvals().changes());
        let all = [
            tasks.boxed(),
            approvals
                .map(move |()| Change::Approvals {
                    waiting: access.oversight().approvals().waiting(),
                })
                .boxed(),
            each_change(self.access.logins().changes()).map(|()| Change::Logins).boxed(),
            each_change(self.runtime.reloads()).map(|()| Change::Reloaded).boxed(),
            member_changes(self.peers.clone()).boxed(),
        ];
        stream::select_all(all).take_until(self.lifecycle.stopping().clone().cancelled_owned())
    }

    /// Fires when the models of this host or of its peers may have changed.
    pub fn model_changes(&self) -> impl Stream<Item = ()> + Send + use<> {
        stream::select(
            each_change(self.runtime.reloads()),
            member_changes(self.peers.clone()).map(drop),
        )
    }

    /// What has changed of all that a page shows, without saying how.
    pub fn topics(&self) -> impl Stream<Item = Topic> + Send + use<> {
        let tables = stream::unfold(self.db.written_tables(), async |mut tables| {
            Some((stream::iter(tables.next().await?), tables))
        });
        let signal = |changes, topic| each_change(changes).map(move |()| topic).boxed();
        let all = [
            tables.flatten().filter_map(|table| ready(topic_of(&table))).boxed(),
            signal(self.access.oversight().approvals().changes(), Topic::Approvals),
            signal(self.access.logins().changes(), Topic::Logins),
            signal(self.runtime.reloads(), Topic::Config),
            signal(self.shares.changes(), Topic::Peers),
            member_changes(self.peers.clone()).map(|_| Topic::Peers).boxed(),
        ];
        stream::select_all(all).take_until(self.lifecycle.stopping().clone().cancelled_owned())
    }
}

fn topic_of(table: &str) -> Option<Topic> {
    Some(match table {
        "tool_calls" => Topic::Audit,
        "api_keys" => Topic::Keys,
        "accounts" | "entries" | "forks" => Topic::Ledger,
        "memories" | "partitions" | "unembedded" => Topic::Memory,
        "addenda" | "invites" | "roster" | "shares" | "trust" => Topic::Peers,
        "run_steps" | "runs" | "schedules" => Topic::Runs,
        "blocks" | "conversations" | "turns" => Topic::Sessions,
        "spot_check_misses" | "spot_checks" => Topic::SpotChecks,
        "deals" | "tasks" => Topic::Tasks,
        "users" => Topic::Users,
        _ => return None,
    })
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
