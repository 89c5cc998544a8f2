//! The owner's way into an agent's workspace.

use hansa_agent::{Workspace, holds_home};
use hansa_api::{Error, Listing, Result};

use super::Ops;
use crate::lifecycle::blocking;

impl Ops<'_> {
    /// Does `work` in the workspace of an agent, unless that would show the host's key and secrets.
    pub async fn in_workspace<T: Send + 'static>(
        &self,
        agent: &str,
        work: impl FnOnce(&Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let missing =
            || Error::not_listed(format!("there is no agent {agent:.200?}"), Listing::Agents);
        let folder =
            self.runtime.config().agent(agent).ok_or_else(missing)?.agent.workspace.clone();
        let home = self.runtime.home().clone();
        blocking(move || {
            let workspace = Workspace::open(&folder)?;
            if holds_home(&folder, home.path()) {
                return Err(Error::refused("that workspace holds the host's home, with its key"));
            }
            work(&workspace)
        })
        .await
    }
}
