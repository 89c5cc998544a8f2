//! Redeeming an invite, on a swarm of its own that listens nowhere.

use std::{collections::HashMap, time::Duration};

use futures::{StreamExt, future::join_all};
use hansa_discovery::resolve;
use hansa_protocol::{
    HostKey, Invite, Name, Record, Roster, Signed,
    wire::{Answer, DOOR, Knock},
};
use hansa_store::Database;
use libp2p::swarm::{ConnectionId, SwarmEvent};
use tokio::time::{Instant, timeout_at};

use super::{
    door,
    swarm::{self, Swarm},
};
use crate::{FederationError, node::Members, tables};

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
    let mut swarm = swarm::build(key, Members::default())?;
    let connection = connect(&mut swarm, &invite).await?;
    // libp2p has checked the key by now, so the secret goes to nobody else.
    let inviter = invite.inviter.peer_id();
    let opening = swarm.behaviour_mut().streams.open(inviter, connection, DOOR);
    let knock = Knock::Join { federation: invite.federation, secret: invite.secret, name };
    // An inviter that knows this key knocks too, and would hang up if its stream were dropped.
    let held = swarm.by_ref().take(MAX_EVENTS).collect::<Vec<_>>();
    let answer = tokio::select! {
        answer = door::knock(opening, knock) => answer,
        _ = held => Err("it says too much".into()),
    };
    let answer = answer.map_err(FederationError::Unreachable)?;
    let refused = |reason: &str| FederationError::InviteRefused(reason.to_owned());
    let roster = match answer {
        Answer::Welcome { charter, records } => {
            let charter = charter.verify().ok().filter(|c| c.hash() == invite.federation);
            let charter = charter.ok_or_else(|| refused("the inviter sent another charter"))?;
            with_records(Roster::new(charter), records)?
        }
        Answer::Refused(reason) => return Err(refused(&reason)),
        Answer::Removed(_) => return Err(refused("this key was revoked or left; use a new home")),
        Answer::Known => return Err(refused("the inviter gave a wrong answer")),
    };
    if !roster.is_member(key.id()) {
        return Err(refused("the roster that the inviter sent does not admit this host"));
    }
    let store = db.write(move |db| {
        tables::put_charter(db, roster.charter(), Some(&(invite.inviter, invite.addresses)))?;
        tables::put_records(db, &roster.records().cloned().collect::<Vec<_>>())
    });
    Ok(store.await?)
}

fn with_records(
    mut roster: Roster,
    records: Vec<Signed<Record>>,
) -> Result<Roster, FederationError> {
    let checked = records.into_iter().filter_map(|record| roster.check(record).transpose());
    roster.extend(checked.collect::<Result<Vec<_>, _>>()?);
    Ok(roster)
}

/// Dials every address at once, and takes the first that answers with the inviter's key.
async fn connect(swarm: &mut Swarm, invite: &Invite) -> Result<ConnectionId, FederationError> {
    let deadline = Instant::now() + PATIENCE;
    let (mut dials, mut failures) = (HashMap::new(), Vec::new());
    let addresses = invite.addresses.iter().take(MAX_ADDRESSES);
    for resolved in join_all(addresses.map(|address| resolve(&address.0))).await {
        for address in resolved.inspect_err(|e| failures.push(format!("  {e}"))).unwrap_or_default()
        {
            let dial = swarm::dial(Some(invite.inviter), address.clone());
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
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, .. }
                if peer_id == invite.inviter.peer_id() =>
            {
                return Ok(connection_id);
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                let address = dials.remove(&connection_id);
                failures.extend(address.map(|at| format!("  {at}: {}", swarm::explain(&error))));
            }
            _ => {}
        }
    }
    failures.extend(dials.values().map(|address| format!("  {address}: no answer")));
    Err(FederationError::Unreachable(failures.join("\n")))
}
