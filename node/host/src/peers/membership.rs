//! Founding, joining and leaving a federation, and changing who is in it.

use std::{path::PathBuf, time::Duration};

use hansa_api::{Error, NextStep, Result, RosterChange};
use hansa_config::home::RECOVERY_KEY;
use hansa_discovery::parse_peer;
use hansa_federation::{NetworkSettings, Peer, now};
use hansa_protocol::{Charter, Credits, HostKey, Invite, Name, Verified};

use super::Peers;
use crate::lifecycle::blocking;

/// How long `join` waits to meet the members, so that the next command finds them online.
const MEETING_TIME: Duration = Duration::from_secs(3);
const GREETING_TIME: Duration = Duration::from_millis(500);

impl Peers {
    /// Founds a federation, and returns the file that holds its recovery key. Each member starts
    /// with `allowance`, or 1,000 FC.
    pub async fn found(&self, name: &str, allowance: Option<Credits>) -> Result<PathBuf> {
        let _joining = self.joining.lock().await;
        self.ready_to_join()?;
        let recovery = HostKey::from_seed(rand::random());
        let charter = Charter {
            name: name.parse().map_err(Error::invalid)?,
            founder: self.me(),
            founder_name: self.name_in_home().await?,
            recovery: recovery.id(),
            allowance: allowance.unwrap_or(Charter::DEFAULT_ALLOWANCE),
            at: now(),
        };
        if charter.allowance > Credits::MAX {
            return Err(Error::invalid(format!("the largest allowance is {}", Credits::MAX)));
        }
        let key_file = self.save_recovery_key(recovery).await?;
        hansa_federation::found(&self.db, Verified::sign(charter, self.runtime.key())).await?;
        self.open_federation().await?;
        Ok(key_file)
    }

    async fn save_recovery_key(&self, key: HostKey) -> Result<PathBuf> {
        let home = self.runtime.home().clone();
        blocking(move || {
            let file = home.path().join(RECOVERY_KEY);
            if file.exists() {
                let taken = format!(
                    "{} is another federation's; move it somewhere safe first, or get that federation back",
                    file.display()
                );
                return Err(Error::refused(taken).with_next_step(NextStep::Rejoin));
            }
            home.write(RECOVERY_KEY, &(key.reveal() + "\n")).map(|()| file)
        })
        .await
    }

    async fn name_in_home(&self) -> Result<Name> {
        let home = self.runtime.home().clone();
        blocking(move || home.name()).await
    }

    /// Joins the federation that an invite is for.
    pub async fn join(&self, code: &str) -> Result<()> {
        let invite: Invite = code.parse().map_err(Error::invalid)?;
        let inviter = invite.inviter;
        let joining = self.joining.lock().await;
        self.ready_to_join()?;
        hansa_federation::join(&self.db, self.runtime.key(), self.name_in_home().await?, invite)
            .await?;
        self.open_federation().await?;
        drop(joining);
        self.meet(|peer| peer.id == inviter).await;
        Ok(())
    }

    /// Gets the roster back, and then the books, for a home that has lost all but its key.
    /// `address` is any member's; without one, `federation.peers` is tried.
    pub async fn rejoin(&self, address: Option<&str>) -> Result<()> {
        let joining = self.joining.lock().await;
        let listed = self.ready_to_join()?.peers;
        let addresses = address.map_or(Ok(listed), parse_peer).map_err(Error::invalid)?;
        if addresses.is_empty() {
            return Err(Error::invalid("name a member's address, such as host:19790"));
        }
        hansa_federation::rejoin(&self.db, self.runtime.key(), addresses).await?;
        self.open_federation().await?;
        drop(joining);
        self.meet(|_| true).await;
        Ok(())
    }

    async fn meet(&self, is_first: impl Fn(&Peer) -> bool) {
        let online = |peer: &Peer| peer.presence.route.is_some();
        self.wait_for(MEETING_TIME, |all| all.iter().any(|p| is_first(p) && online(p))).await;
        self.wait_for(GREETING_TIME, |all| all.iter().all(|p| online(p) || !p.role.is_member()))
            .await;
    }

    /// Checked first, so that an invite is not used up by a host that cannot then take part.
    fn ready_to_join(&self) -> Result<NetworkSettings> {
        if let Some(federation) = self.joined() {
            federation.require_membership()?;
            let taken = format!(
                "this home already belongs to the federation {}",
                federation.charter().name
            );
            return Err(Error::refused(taken).with_next_step(NextStep::UseOtherHome));
        }
        let network = self.runtime.config().values.federation.network();
        let network = network.ok_or_else(|| Error::refused("federation.enabled is false"))?;
        Ok(hansa_federation::check_ports(&network.listen).map(|_| network)?)
    }

    /// Revokes, promotes or demotes a member, and returns its name. `recovery_key` is the text of
    /// the recovery key's file, which lends any member the founder's powers.
    pub async fn change_member(
        &self,
        change: RosterChange,
        peer: &str,
        recovery_key: Option<&str>,
    ) -> Result<String> {
        let recovery = recovery_key.map(str::parse).transpose().map_err(Error::invalid)?;
        let federation = self.federation()?;
        let member = self.find(peer)?;
        let name = federation.name_of(member);
        match change {
            RosterChange::Revoke => federation.revoke(member, recovery).await?,
            RosterChange::Promote => federation.promote(member, recovery).await?,
            RosterChange::Demote => federation.demote(member, recovery).await?,
        }
        Ok(name)
    }

    /// Leaves the federation for good. The books stay readable.
    pub async fn leave(&self) -> Result<()> {
        Ok(self.federation()?.leave().await?)
    }
}
