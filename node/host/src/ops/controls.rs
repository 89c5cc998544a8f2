//! The owner's controls over work: the pause, the drain, peers' trust levels, and the audit.

use std::{fs, io, time::Duration};

use hansa_agent::AuditFilter;
use hansa_api::{AuditEntry, Error, Page, Paging, Result, TrustReport};
use hansa_config::Home;
use hansa_protocol::{NodeId, Principal, Trust};

use super::Ops;
use crate::lifecycle::blocking;

/// A file, so that a pause outlasts a restart.
const PAUSED: &str = "paused";
const DRAIN_POLL: Duration = Duration::from_millis(50);

/// It reads the disk, so it blocks.
pub(crate) fn was_paused(home: &Home) -> bool {
    home.path().join(PAUSED).exists()
}

impl Ops<'_> {
    /// Cancels every task, this host's and its peers', and takes no more until [`resume`](Self::resume).
    pub async fn pause(&self) -> Result<()> {
        let _switching = self.lifecycle.switching().await;
        self.lifecycle.pause();
        self.shares.publish().await;
        let home = self.runtime.home().clone();
        blocking(move || home.write(PAUSED, "")).await
    }

    /// Ends a pause.
    pub async fn resume(&self) -> Result<()> {
        let _switching = self.lifecycle.switching().await;
        let path = self.runtime.home().path().join(PAUSED);
        let removing = blocking(move || match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::at(&path, error)),
            _ => Ok(()),
        });
        removing.await?;
        self.lifecycle.resume();
        self.shares.publish().await;
        Ok(())
    }

    /// Takes no more tasks, and returns once those that run have ended and been paid for. Bound it
    /// with a timeout, and then shut the host down.
    pub async fn drain(&self) {
        self.lifecycle.start_draining();
        self.shares.publish().await;
        while self.tasks.running() > 0 || self.is_serving().await {
            tokio::time::sleep(DRAIN_POLL).await;
        }
    }

    async fn is_serving(&self) -> bool {
        match self.peers.joined() {
            Some(federation) => federation.is_serving().await,
            None => false,
        }
    }

    /// Sets what a peer's tasks may touch; `None` returns it to `peerToolPolicy`. A task that has
    /// more is cancelled.
    pub async fn set_trust(&self, peer: &str, level: Option<Trust>) -> Result<TrustReport> {
        let peer = self.peers.find_other(peer)?;
        self.access.peer_trust().set(peer, level).await?;
        Ok(self.trust_report(peer, level))
    }

    /// The trust level of each member.
    pub async fn trust(&self) -> Result<Vec<TrustReport>> {
        let mut reports = Vec::new();
        for peer in self.peers.list(false)? {
            let level = self.access.peer_trust().level(peer.node_id).await?;
            reports.push(self.trust_report(peer.node_id, level));
        }
        Ok(reports)
    }

    fn trust_report(&self, peer: NodeId, level: Option<Trust>) -> TrustReport {
        let usual = self.runtime.config().values.federation.default_trust();
        TrustReport {
            peer: self.peers.name_of(peer),
            level: level.unwrap_or(usual),
            is_default: level.is_none(),
        }
    }

    /// The newest tool calls that pass `filter`, newest first.
    pub async fn audit(&self, mut filter: AuditFilter, paging: Paging) -> Result<Page<AuditEntry>> {
        let peer = filter.peer.map(|peer| self.peers.find_other(&peer)).transpose()?;
        filter.peer = peer.map(|id| self.peers.name_of(id));
        let mut page = self.access.oversight().audit(filter, paging.checked()?).await?;
        if self.runtime.home().is_users() {
            // Within their own home a user is the owner, but the real one reads these too.
            let grants = page.rows.iter_mut().filter_map(|call| call.cause.grant.as_mut());
            for grant in grants.filter(|grant| grant.principal == Principal::Owner) {
                grant.principal = Principal::User { name: self.runtime.name() };
            }
        }
        Ok(page)
    }
}
