//! The invites that this host has made.

use std::time::Duration;

use hansa_api::{Error, Invitation, Listing, Result};
use hansa_federation::Issued;
use hansa_protocol::{Hash, Invite, NodeId};

use super::Peers;

const LONGEST_INVITE: Duration = Duration::from_secs(365 * 24 * 60 * 60);

impl Peers {
    /// Makes an invite that works once, at this host, and for `only_for` alone if that is given.
    pub async fn invite(&self, lifetime: Duration, only_for: Option<NodeId>) -> Result<Invitation> {
        if lifetime.is_zero() || lifetime > LONGEST_INVITE {
            return Err(Error::invalid(
                "an invite must last more than no time, and at most 365 days",
            ));
        }
        let invite = self.federation()?.invite(lifetime, only_for).await?;
        let id = invite_id(Hash::of(invite.secret));
        let code = Some(invite.to_string());
        Ok(Invitation { id, code, expires_at: invite.expires_at, only_for })
    }

    /// The invites that could still be used.
    pub async fn invites(&self) -> Result<Vec<Invitation>> {
        let report = |Issued { secret_hash, expires_at, only_for, .. }| Invitation {
            id: invite_id(secret_hash),
            code: None,
            expires_at,
            only_for,
        };
        Ok(self.federation()?.open_invites().await?.into_iter().map(report).collect())
    }

    /// Voids an open invite, named by its id or by the invite itself.
    pub async fn cancel_invite(&self, id: &str) -> Result<()> {
        let whole = id.parse::<Invite>().map(|invite| invite_id(Hash::of(invite.secret)));
        let id = whole.unwrap_or_else(|_| id.trim().to_lowercase());
        let open = self.federation()?.open_invites().await?;
        let invite = open.into_iter().find(|open| invite_id(open.secret_hash) == id);
        let missing = format!("no open invite has the id {id:.40}");
        let invite = invite.ok_or_else(|| Error::not_listed(missing, Listing::Invites))?;
        Ok(self.federation()?.cancel_invite(invite.secret_hash).await?)
    }
}

fn invite_id(secret_hash: Hash) -> String {
    format!("{:.8}", secret_hash.to_string())
}
