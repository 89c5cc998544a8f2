//! The owner's controls over agents at work: approvals, the audit, and the pause.

use std::{fs, io};

use tokio_util::sync::CancellationToken;

use crate::{
    Error, Home, Host, Result,
    api::{Approval, AuditEntry},
    books::check_limit,
};

/// A file, so that a pause outlasts a restart.
const PAUSED: &str = "paused";

/// The parent of every task's token. It is cancelled for as long as the host is paused.
pub(crate) fn halt_of(home: &Home) -> CancellationToken {
    let halt = CancellationToken::new();
    if home.path().join(PAUSED).exists() {
        halt.cancel();
    }
    halt
}

impl Host {
    /// The tool calls that wait for the owner.
    pub fn approvals(&self) -> Vec<Approval> {
        self.0.oversight.approvals()
    }

    /// Approves or denies a waiting call.
    pub fn decide(&self, id: &str, approved: bool) -> Result<Approval> {
        let missing = || format!("no call with the id {id:.40?} is waiting; see `hansa approvals`");
        self.0.oversight.decide(id, approved).ok_or_else(|| Error::not_found(missing()))
    }

    /// The newest tool calls, newest first: all, or those that one peer caused.
    pub async fn audit(&self, peer: Option<&str>, limit: u32) -> Result<Vec<AuditEntry>> {
        let peer = peer.map(|peer| self.find_other(peer)).transpose()?.map(|id| self.name_of(id));
        Ok(self.0.oversight.audit(peer, check_limit(limit)?).await?)
    }

    /// Cancels every task, this host's and its peers', and takes no more until [`resume`](Self::resume).
    pub async fn pause(&self) -> Result<()> {
        self.0.halt.lock().cancel();
        let _changing = self.0.changing.lock().await;
        self.publish().await?;
        self.0.home.write(PAUSED, "")
    }

    /// Ends a pause.
    pub async fn resume(&self) -> Result<()> {
        let (_changing, path) = (self.0.changing.lock().await, self.0.home.path().join(PAUSED));
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(Error::at(&path, error));
            }
            _ if self.is_paused() => *self.0.halt.lock() = CancellationToken::new(),
            _ => {}
        }
        self.publish().await
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.0.halt.lock().is_cancelled()
    }

    /// A token for new work, which the next pause cancels.
    pub(crate) fn until_paused(&self) -> Result<CancellationToken> {
        let token = Some(self.0.halt.lock().child_token()).filter(|token| !token.is_cancelled());
        token.ok_or_else(|| Error::refused("this host is paused; run `hansa resume`"))
    }
}
