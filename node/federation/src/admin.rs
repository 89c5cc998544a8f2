//! Founding a federation, and changing who is in it.

use std::time::Duration;

use hansa_protocol::{
    Act, Appointment, Charter, Hash, HostKey, Invite, NodeId, Role, Roster, Verified,
};
use hansa_store::Database;

use crate::{
    Federation, FederationError, now,
    tables::{self, Issued},
};

/// Makes this home the founder of a federation.
pub async fn found(db: &Database, charter: Verified<Charter>) -> Result<(), FederationError> {
    Ok(db.write(move |db| tables::put_charter(db, &charter, None)).await?)
}

fn require(allowed: bool, otherwise: &'static str) -> Result<(), FederationError> {
    require_role(allowed, FederationError::NotAllowed(otherwise))
}

fn require_role(allowed: bool, otherwise: FederationError) -> Result<(), FederationError> {
    allowed.then_some(()).ok_or(otherwise)
}

impl Federation {
    /// Makes an invite that works once, here, for `lifetime`.
    pub async fn invite(
        &self,
        lifetime: Duration,
        only_for: Option<NodeId>,
    ) -> Result<Invite, FederationError> {
        require_role(
            matches!(self.require_membership()?, Role::Founder | Role::Admin),
            FederationError::NotAdmin,
        )?;
        let addresses = self.node.addresses();
        if addresses.is_empty() {
            return Err(FederationError::NoAddress);
        }
        let secret: [u8; 16] = rand::random();
        let created_at = now();
        let secret_hash = Hash::of(secret);
        let expires_at = created_at.plus(lifetime);
        let issued = Issued { secret_hash, created_at, expires_at, only_for, used_by: None };
        self.node.db.write(move |db| tables::put_invite(db, &issued)).await?;
        Ok(Invite { federation: self.id(), inviter: self.node.me, secret, expires_at, addresses })
    }

    /// The invites that could still be used.
    pub async fn open_invites(&self) -> Result<Vec<Issued>, FederationError> {
        // An invite works only while its inviter may admit members.
        require_role(
            matches!(self.require_membership()?, Role::Founder | Role::Admin),
            FederationError::NotAdmin,
        )?;
        Ok(self.node.db.write(|db| tables::open_invites(db, now())).await?)
    }

    /// Voids an invite.
    pub async fn cancel_invite(&self, secret_hash: Hash) -> Result<(), FederationError> {
        Ok(self.node.db.write(move |db| tables::delete_invite(db, secret_hash)).await?)
    }

    /// Puts a member out for good. `recovery` lends the founder's powers.
    pub async fn revoke(
        &self,
        member: NodeId,
        recovery: Option<HostKey>,
    ) -> Result<(), FederationError> {
        self.enact(recovery, |roster, by| {
            let root = roster.charter().is_root(by);
            require_role(root || roster.role(by) == Some(Role::Admin), FederationError::NotAdmin)?;
            match roster.role(member) {
                Some(Role::Founder) => require(false, "nobody can remove the founder")?,
                Some(Role::Admin) => require_role(root, FederationError::NotFounder)?,
                Some(Role::Revoked) => require(false, "that host is already revoked")?,
                _ => {}
            }
            let mut acts = if root { roster.dismissals(member) } else { Vec::new() };
            acts.push(Act::Revoke { member });
            Ok(acts)
        })
        .await
    }

    /// Makes a member an admin.
    pub async fn promote(
        &self,
        admin: NodeId,
        recovery: Option<HostKey>,
    ) -> Result<(), FederationError> {
        let key = recovery.clone().unwrap_or_else(|| self.node.key.clone());
        self.enact(recovery, |roster, by| {
            require_role(roster.charter().is_root(by), FederationError::NotFounder)?;
            require(roster.is_member(admin), "that host is no longer a member")?;
            require(roster.role(admin) == Some(Role::Member), "that host is already an admin")?;
            let term = Appointment { federation: roster.id(), by, admin, at: now() };
            Ok(vec![Act::Appoint(Verified::sign(term, &key).signed().clone())])
        })
        .await
    }

    /// Ends an admin's term. What this host knows it to have done stands; nothing else does.
    pub async fn demote(
        &self,
        admin: NodeId,
        recovery: Option<HostKey>,
    ) -> Result<(), FederationError> {
        self.enact(recovery, |roster, by| {
            require_role(roster.charter().is_root(by), FederationError::NotFounder)?;
            require(admin != roster.charter().founder, "nobody can demote the founder")?;
            let acts = roster.dismissals(admin);
            require(!acts.is_empty(), "that host is not an admin").map(|()| acts)
        })
        .await
    }

    /// Takes this host out for good.
    pub async fn leave(&self) -> Result<(), FederationError> {
        self.enact(None, |roster, by| {
            let stays = "the founder cannot leave; set federation.enabled to false to go offline";
            require(by != roster.charter().founder, stays).map(|()| vec![Act::Leave])
        })
        .await
    }

    /// Signs and spreads the acts that `decide` returns for the roster and the signer.
    async fn enact(
        &self,
        recovery: Option<HostKey>,
        decide: impl FnOnce(&Roster, NodeId) -> Result<Vec<Act>, FederationError>,
    ) -> Result<(), FederationError> {
        self.require_membership()?;
        let records = {
            let roster = &self.node.directory.lock().roster;
            let genuine = recovery.as_ref().is_none_or(|key| key.id() == roster.charter().recovery);
            require(genuine, "that is not this federation's recovery key")?;
            let key = recovery.as_ref().unwrap_or(&self.node.key);
            decide(roster, key.id())?.into_iter().map(|act| roster.sign(key, act, now())).collect()
        };
        Ok(self.node.add_records(self.node.check_records(records)?, self.node.me).await?)
    }
}
