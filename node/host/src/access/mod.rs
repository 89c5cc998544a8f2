//! Who may ask, and for what: principals and their grants, API keys, logins and approvals.

mod asker;
mod key;
mod keys;
mod logins;
mod peer_trust;
mod rate;

pub use asker::Asker;
use hansa_agent::{Approvals, Oversight};
pub use hansa_agent::{Decision, Question};
use hansa_api::{Approval, Error, Listing, Result, StandingApproval};
use hansa_federation::now;
use hansa_store::{Database, Schema};
pub use key::ApiKey;
use keys::Charged;
pub use keys::Keys;
pub use logins::{Login, Logins};
use peer_trust::PeerTrust;
pub use rate::Rate;

pub(crate) const SCHEMAS: &[Schema] =
    &[hansa_agent::AUDIT_SCHEMA, peer_trust::SCHEMA, keys::SCHEMA, logins::SCHEMA];

/// All that decides whether a request gets in, and whether a tool call runs.
pub struct Access {
    keys: Keys,
    logins: Logins,
    peer_trust: PeerTrust,
    oversight: Oversight,
}

impl Access {
    pub(crate) async fn load(db: &Database, owner_token: String, charged: Charged) -> Result<Self> {
        Ok(Self {
            keys: Keys::load(db.clone(), charged).await?,
            logins: Logins::load(db.clone(), owner_token).await?,
            peer_trust: PeerTrust::new(db.clone()),
            oversight: Oversight::new(db.clone()),
        })
    }

    /// The API keys.
    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The owner's token, and the console's logins.
    pub fn logins(&self) -> &Logins {
        &self.logins
    }

    /// The approvals and the audit.
    pub fn oversight(&self) -> &Oversight {
        &self.oversight
    }

    /// Approves or denies a tool call that waits.
    pub fn decide(&self, id: &str, decision: Decision) -> Result<Approval> {
        if matches!(decision, Decision::Approve { lasting: Some(lasting) } if lasting > Approvals::LONGEST)
        {
            return Err(Error::invalid("an approval lasts at most 24 hours"));
        }
        let missing = || {
            Error::not_listed(
                format!("no call with the id {id:.40?} is waiting"),
                Listing::Approvals,
            )
        };
        self.oversight.approvals().decide(id, decision, now()).ok_or_else(missing)
    }

    /// The approvals that still last.
    pub fn standing_approvals(&self) -> Vec<StandingApproval> {
        self.oversight.approvals().standing(now())
    }

    /// Ends one of those.
    pub fn withdraw_approval(&self, id: &str) -> Result<StandingApproval> {
        let missing = || {
            Error::not_listed(
                format!("no approval with the id {id:.40?} lasts"),
                Listing::Approvals,
            )
        };
        self.oversight.approvals().withdraw(id).ok_or_else(missing)
    }

    pub(crate) fn peer_trust(&self) -> &PeerTrust {
        &self.peer_trust
    }
}
