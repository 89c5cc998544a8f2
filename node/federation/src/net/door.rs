//! The one protocol open to strangers: redeem an invite, or show that you are a member.

use std::time::Duration;

use hansa_protocol::{
    Act, Hash, Name, NodeId, Record, Role, Roster, Signed, Timestamp, codec,
    wire::{Answer, Knock, MAX_FRAME_BYTES, MAX_KNOCK_BYTES},
};
use hansa_store::StoreError;
use libp2p::Stream;
use rusqlite::Connection;
use tokio::time::timeout;
use tokio_util::compat::FuturesAsyncReadCompatExt;

use super::{
    frame::{self, Reader},
    streams::Agreed,
};
use crate::{
    node::Node,
    now,
    tables::{self, Issued},
};

const PATIENCE: Duration = Duration::from_secs(10);
pub(super) const KNOWN_TO_BE_OUT: &str = "it knows that this host is no longer a member";

/// Sends one request on the `DOOR` protocol, and returns the answer.
pub(super) async fn knock(
    opening: impl Future<Output = Result<Agreed, String>>,
    knock: Knock,
) -> Result<Answer, String> {
    let exchange = async {
        let mut stream = opening.await?.1.compat();
        frame::finish(&mut frame::writer(&mut stream), codec::encode(&knock))
            .await
            .map_err(|e| e.to_string())?;
        Reader::new(stream, MAX_FRAME_BYTES).next().await
    };
    timeout(PATIENCE, exchange).await.map_err(|_| "it did not answer")?
}

/// Shows a member that this host is one too, or that it has left.
pub(super) async fn introduce(
    node: &Node,
    peer: NodeId,
    opening: impl Future<Output = Result<Agreed, String>>,
) -> Result<(), String> {
    let introduction = {
        let roster = &node.directory.lock().roster;
        let about_me = roster.records_about(node.me);
        let record = about_me.max_by_key(|record| matches!(record.act, Act::Leave));
        Knock::Introduce { federation: roster.id(), record: record.map(|r| r.signed().clone()) }
    };
    match knock(opening, introduction).await? {
        Answer::Known => Ok(()),
        Answer::Removed(records) => {
            let records = node.check_records(records).map_err(|error| error.to_string())?;
            node.add_records(records, peer).await.map_err(|error| error.to_string())?;
            Err(KNOWN_TO_BE_OUT.into())
        }
        Answer::Refused(reason) => Err(format!("it refuses this host: {reason:.300}")),
        Answer::Welcome { .. } => Err("it gave a wrong answer".into()),
    }
}

/// Answers one knock.
pub(super) async fn answer(node: &Node, peer: NodeId, stream: Stream) {
    let mut stream = stream.compat();
    let heard = timeout(PATIENCE, Reader::new(&mut stream, MAX_KNOCK_BYTES).next()).await;
    let answer = match heard.unwrap_or_else(|_| Err("nothing was said in time".into())) {
        Ok(knock) => decide(node, peer, knock).await.unwrap_or_else(|error| {
            tracing::error!(%error, "a knock could not be answered");
            Answer::Refused("the host cannot write to its database".into())
        }),
        Err(reason) => Answer::Refused(reason),
    };
    if let Answer::Refused(reason) = &answer {
        tracing::debug!(%peer, reason, "refused at the door");
    }
    drop(
        timeout(PATIENCE, frame::finish(&mut frame::writer(stream), codec::encode(&answer))).await,
    );
}

async fn decide(node: &Node, peer: NodeId, knock: Knock) -> Result<Answer, StoreError> {
    let elsewhere = match knock {
        Knock::Join { federation, .. } | Knock::Introduce { federation, .. } => {
            federation != node.directory.lock().roster.id()
        }
        Knock::Rejoin => false,
    };
    if elsewhere || !node.is_member(node.me) {
        return Ok(Answer::Refused("this host is not in that federation".into()));
    }
    let joining = matches!(knock, Knock::Join { .. } | Knock::Rejoin);
    match knock {
        // A key that is already on the roster is repeating a join that was interrupted.
        Knock::Join { secret, name, .. } if node.directory.lock().roster.role(peer).is_none() => {
            if let Err(reason) = admit(node, peer, Hash::of(secret), name).await? {
                return Ok(Answer::Refused(reason.into()));
            }
        }
        Knock::Introduce { record: Some(record), .. } => learn(node, peer, record).await?,
        Knock::Join { .. } | Knock::Introduce { record: None, .. } | Knock::Rejoin => {}
    }
    Ok(verdict(&node.directory.lock().roster, peer, joining))
}

fn verdict(roster: &Roster, peer: NodeId, joining: bool) -> Answer {
    match roster.role(peer) {
        None => Answer::Refused("you are not a member".into()),
        Some(role) if !role.is_member() => {
            Answer::Removed(roster.records_about(peer).map(|r| r.signed().clone()).collect())
        }
        Some(_) if !joining => Answer::Known,
        Some(_) => Answer::Welcome {
            charter: roster.charter().signed().clone(),
            records: roster.records().map(|record| record.signed().clone()).collect(),
        },
    }
}

/// Keeps a record only if it changes its sender's role, so a stranger cannot fill the roster.
async fn learn(node: &Node, peer: NodeId, record: Signed<Record>) -> Result<(), StoreError> {
    let records = node.check_records(vec![record]).unwrap_or_default();
    let matters = !records.is_empty() && {
        let roster = &node.directory.lock().roster;
        let mut trial = roster.clone();
        trial.extend(records.iter().cloned());
        trial.role(peer) != roster.role(peer)
    };
    if matters { node.add_records(records, peer).await } else { Ok(()) }
}

async fn admit(
    node: &Node,
    member: NodeId,
    secret_hash: Hash,
    name: Name,
) -> Result<Result<(), &'static str>, StoreError> {
    if !matches!(node.directory.lock().roster.role(node.me), Some(Role::Founder | Role::Admin)) {
        return Ok(Err("the inviter is no longer an admin"));
    }
    if let Err(reason) = node.db.write(move |db| redeem(db, secret_hash, member, now())).await? {
        return Ok(Err(reason));
    }
    tracing::info!(%member, %name, "admitted a member");
    let record = node.directory.lock().roster.sign(&node.key, Act::Admit { member, name }, now());
    let Ok(records) = node.check_records(vec![record]) else {
        return Ok(Err("the roster is full"));
    };
    node.add_records(records, node.me).await.map(Ok)
}

fn redeem(
    db: &Connection,
    secret_hash: Hash,
    joiner: NodeId,
    now: Timestamp,
) -> Result<Result<(), &'static str>, StoreError> {
    Ok(match tables::invite(db, secret_hash)? {
        None => Err("the inviter does not know it: it was altered or cancelled; ask for another"),
        Some(Issued { used_by: Some(user), .. }) if user == joiner => Ok(()),
        Some(Issued { used_by: Some(_), .. }) => Err("it was already used; ask for another"),
        Some(Issued { expires_at, .. }) if expires_at < now => {
            Err("it has expired; ask for another")
        }
        Some(Issued { only_for: Some(key), .. }) if key != joiner => {
            Err("it is for another node id; `hansa init` prints this host's")
        }
        Some(open) => Ok(tables::put_invite(db, &Issued { used_by: Some(joiner), ..open })?),
    })
}
