//! Getting the charter and the roster, on a swarm of its own that listens nowhere.

use std::{collections::HashMap, time::Duration};

use futures::{StreamExt, future::join_all};
use hansa_discovery::resolve;
use hansa_protocol::{
    Address, HostKey, Invite, Name, NodeId, Roster,
    wire::{Answer, DOOR, Knock},
};
use hansa_store::Database;
use libp2p::{
    Multiaddr,
    swarm::{ConnectionId, SwarmEvent},
};
use tokio::time::{Instant, timeout_at};

use super::{
    door,
    swarm::{self, Swarm},
};
use crate::{
    FederationError,
    node::Members,
    tables::{self, Inviter},
};

const PATIENCE: Duration = Duration::from_secs(12);
const MAX_ADDRESSES: usize = 32;
const MAX_EVENTS: usize = 512;

/// Redeems an invite, and stores the charter and the roster that come back.
pub async fn join(
    db: &Database,
    key: &HostKey,
    name: Name,
    invite: Invite,
) -> Result<(), FederationError> {
    let Invite { federation, inviter, secret, addresses, .. } = invite;
    let mut swarm = swarm::build(key, Members::default())?;
    let knock = Knock::Join { federation, secret, name };
    let asked = ask(&mut swarm, Some(inviter), &addresses, knock).await;
    let (_, answer) = asked.map_err(FederationError::Unreachable)?;
    let roster = welcome(answer, key.id()).map_err(FederationError::InviteRefused)?;
    if roster.id() != federation {
        return Err(FederationError::InviteRefused("the inviter sent another charter".into()));
    }
    keep(db, roster, (inviter, addresses)).await
}

/// The same for a key that is a member already, from whichever member is at `addresses`.
pub async fn rejoin(
    db: &Database,
    key: &HostKey,
    addresses: Vec<Multiaddr>,
) -> Result<(), FederationError> {
    let addresses: Vec<_> = addresses.into_iter().map(Address).collect();
    let mut swarm = swarm::build(key, Members::default())?;
    let asked = ask(&mut swarm, None, &addresses, Knock::Rejoin).await;
    let (member, answer) = asked.map_err(FederationError::NotKnown)?;
    let roster = welcome(answer, key.id());
    let roster = roster.map_err(|why| FederationError::NotKnown(format!("  {member}: {why}")))?;
    keep(db, roster, (member, addresses)).await
}

fn welcome(answer: Answer, me: NodeId) -> Result<Roster, String> {
    let roster = match answer {
        Answer::Welcome { charter, records } => {
            let charter = charter.verify().map_err(|error| format!("its charter: {error}"))?;
            Roster::from_records(charter, records)
                .map_err(|error| format!("its roster: {error}"))?
        }
        Answer::Refused(reason) => return Err(format!("{reason:.300}")),
        Answer::Removed(_) => return Err("this key was revoked or left; use a new home".into()),
        Answer::Known => return Err("it gave a wrong answer".into()),
    };
    let absent = || "the roster that it sent does not admit this host".into();
    roster.is_member(me).then_some(roster).ok_or_else(absent)
}

async fn keep(db: &Database, roster: Roster, inviter: Inviter) -> Result<(), FederationError> {
    let stored = db.write(move |db| {
        tables::put_charter(db, roster.charter(), Some(&inviter))?;
        tables::put_records(db, &roster.records().cloned().collect::<Vec<_>>())
    });
    Ok(stored.await?)
}

/// Knocks at the first address that answers. With a `host`, libp2p checks its key first, so a
/// secret goes to nobody else. An error lists what was tried.
async fn ask(
    swarm: &mut Swarm,
    host: Option<NodeId>,
    addresses: &[Address],
    knock: Knock,
) -> Result<(NodeId, Answer), String> {
    let (host, connection) = connect(swarm, host, addresses).await?;
    let opening = swarm.behaviour_mut().streams.open(host.peer_id(), connection, &[DOOR]);
    // A host that knows this key knocks too, and would hang up if its stream were dropped.
    let held = swarm.by_ref().take(MAX_EVENTS).collect::<Vec<_>>();
    let answer = tokio::select! {
        answer = door::knock(opening, knock) => answer,
        _ = held => Err("it says too much".into()),
    };
    answer.map(|answer| (host, answer)).map_err(|why| format!("  {host}: {why}"))
}

/// Dials every address at once.
async fn connect(
    swarm: &mut Swarm,
    host: Option<NodeId>,
    addresses: &[Address],
) -> Result<(NodeId, ConnectionId), String> {
    let deadline = Instant::now() + PATIENCE;
    let mut dials = HashMap::new();
    let mut failures = Vec::new();
    let addresses = addresses.iter().take(MAX_ADDRESSES);
    for resolved in join_all(addresses.map(|address| resolve(&address.0))).await {
        let resolved = resolved.inspect_err(|error| failures.push(format!("  {error}")));
        for address in resolved.unwrap_or_default() {
            let dial = swarm::dial(host, address.clone());
            let id = dial.connection_id();
            match swarm.dial(dial) {
                Ok(()) => drop(dials.insert(id, address)),
                Err(error) => failures.push(format!("  {address}: {}", swarm::explain(&error))),
            }
        }
    }
    while !dials.is_empty()
        && let Ok(event) = timeout_at(deadline, swarm.select_next_some()).await
    {
        match event {
            // A connection to a relay on the way is none of these dials.
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, .. } => {
                let dialled = dials.remove(&connection_id);
                if let Some(host) = dialled.and(NodeId::from_peer_id(&peer_id)) {
                    return Ok((host, connection_id));
                }
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                let address = dials.remove(&connection_id);
                failures.extend(address.map(|at| format!("  {at}: {}", swarm::explain(&error))));
            }
            _ => {}
        }
    }
    failures.extend(dials.values().map(|address| format!("  {address}: no answer")));
    Err(failures.join("\n"))
}
