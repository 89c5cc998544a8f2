//! What each peer's tasks may touch: its trust level, and the folders that are shared with it.

use std::path::{Path, PathBuf};

use hansa_agent::{SessionKey, Trust};
use hansa_protocol::{Hash, NodeId, codec};
use hansa_store::{Schema, StoreError};
use rusqlite::{Connection, OptionalExtension};
use tokio::sync::watch;

use crate::{Home, Host, Result, api::TrustReport, home::FOLDERS, shares};

pub(crate) const SCHEMA: Schema = Schema {
    name: "trust",
    steps: &["CREATE TABLE trust (peer BLOB PRIMARY KEY, level TEXT NOT NULL) STRICT;"],
};

pub(crate) struct Grant {
    pub(crate) trust: Trust,
    pub(crate) folders: Vec<PathBuf>,
}

fn level(db: &Connection, peer: NodeId) -> Result<Option<Trust>, StoreError> {
    let mut query = db.prepare_cached("SELECT level FROM trust WHERE peer = ?")?;
    let word: Option<String> = query.query_row([peer.0], |row| row.get(0)).optional()?;
    word.map(|word| word.parse().map_err(StoreError::damaged)).transpose()
}

impl Home {
    /// Of the home, only its workspace and its skills can be shared: the rest holds the key.
    pub(crate) fn check_shareable(&self, folder: &Path) -> Result<(), String> {
        let real = |path: &Path| {
            path.canonicalize().map_err(|error| format!("{}: {error}", path.display()))
        };
        let (found, home) = (real(folder)?, real(self.path())?);
        let is_open = FOLDERS.iter().any(|name| found.starts_with(home.join(name)));
        let fault = if !found.is_dir() {
            "is not a folder"
        } else if found != folder {
            "is a link; share the folder that it leads to"
        } else if home.starts_with(&found) || (found.starts_with(&home) && !is_open) {
            "would show the host's home, which holds its key and its secrets"
        } else {
            return Ok(());
        };
        Err(format!("{} {fault}", folder.display()))
    }

    /// Each session of a peer has a workspace, so that tasks which run at once keep their files apart.
    pub(crate) fn guest_workspace(
        &self,
        SessionKey { owner, agent, name }: &SessionKey,
    ) -> PathBuf {
        let (peer, session) =
            (owner.map(|id| id.to_string()), Hash::of(codec::encode(&(agent, name))));
        self.path()
            .join("guests")
            .join(peer.unwrap_or_default())
            .join(format!("{:.24}", session.to_string()))
    }
}

impl Host {
    /// Sets what a peer's tasks may touch; `None` returns it to `peerToolPolicy`. A task that has
    /// more is cancelled.
    pub async fn set_trust(&self, peer: &str, level: Option<Trust>) -> Result<TrustReport> {
        let peer = self.find_other(peer)?;
        let change = move |db: &Connection| match level {
            Some(level) => Ok(
                db.execute("INSERT OR REPLACE INTO trust VALUES (?, ?)", (peer.0, level.word()))?
            ),
            None => Ok(db.execute("DELETE FROM trust WHERE peer = ?", [peer.0])?),
        };
        self.0.db.write(change).await?;
        self.0.grants.send_replace(());
        Ok(self.trust_report(peer, level))
    }

    /// The trust level of each member.
    pub async fn trust(&self) -> Result<Vec<TrustReport>> {
        let peers = self.peers(false)?.into_iter().map(|peer| peer.node_id);
        let read = |db: &Connection| peers.map(|peer| Ok((peer, level(db, peer)?))).collect();
        let levels: Vec<_> = self.0.db.write(read).await?;
        Ok(levels.into_iter().map(|(peer, level)| self.trust_report(peer, level)).collect())
    }

    fn trust_report(&self, peer: NodeId, level: Option<Trust>) -> TrustReport {
        let default = self.local().values.federation.default_trust();
        TrustReport {
            peer: self.name_of(peer),
            level: level.unwrap_or(default),
            is_default: level.is_none(),
        }
    }

    pub(crate) async fn grant(&self, peer: NodeId) -> Result<Grant> {
        let read = move |db: &Connection| Ok((level(db, peer)?, shares::folders_for(db, peer)?));
        let (level, mut folders) = self.0.db.write(read).await?;
        // A folder may have become a link since it was shared.
        folders.retain(|folder| self.0.home.check_shareable(folder).is_ok());
        Ok(Grant { trust: self.trust_report(peer, level).level, folders })
    }

    /// Resolves once `peer` has less than `given`.
    pub(crate) async fn narrowed(
        &self,
        peer: NodeId,
        given: &Grant,
        mut changes: watch::Receiver<()>,
    ) {
        let still_holds = |now: Grant| {
            now.trust >= given.trust && given.folders.iter().all(|f| now.folders.contains(f))
        };
        while changes.changed().await.is_ok() && self.grant(peer).await.is_ok_and(still_holds) {}
    }
}
