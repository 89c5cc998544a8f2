//! Listing, reading, clearing and summarising sessions.

use std::{fs, io};

use hansa_agent::SessionKey;
use hansa_models::Caller;
use serde_json::{Value, json};

use crate::{
    Error, ErrorKind, Host, Result,
    api::{Ask, SessionName, SessionReport},
    books::check_limit,
    route::Plan,
    run::Seat,
};

const MOST_ALIKE: u32 = 1000;

impl Host {
    /// The sessions that grew last, this host's own and its peers'.
    pub async fn sessions(&self, limit: u32) -> Result<Vec<SessionReport>> {
        let sessions = self.0.sessions.list(String::new(), check_limit(limit)?).await?;
        let report = |session: hansa_agent::SessionSummary| SessionReport {
            peer: session.key.owner.map(|id| self.name_of(id)),
            name: session.key.name,
            agent: session.key.agent,
            turns: session.turns,
            updated_at: session.updated_at,
        };
        Ok(sessions.into_iter().map(report).collect())
    }

    /// Every message of a session, in the shape of OpenAI's chat API, with `task_id` and `at`.
    pub async fn session(&self, which: &SessionName) -> Result<Vec<Value>> {
        let history = self.0.sessions.history(self.find_session(which).await?, u32::MAX).await?;
        Ok(history.iter().map(|said| json!(said)).collect())
    }

    /// Deletes a session once its present turn has ended, and with a peer's session its workspace.
    pub async fn clear_session(&self, which: &SessionName) -> Result<()> {
        let session = self.0.sessions.enter(self.find_session(which).await?).await;
        if session.key().owner.is_some() {
            let workspace = self.0.home.guest_workspace(session.key());
            match fs::remove_dir_all(&workspace) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(Error::at(&workspace, error));
                }
                _ => {}
            }
        }
        Ok(session.clear().await?)
    }

    /// Puts a summary in place of what the model is shown of `ask`'s session, using the model that
    /// `ask` would. Returns whether there was anything to summarise.
    pub async fn compact(&self, ask: &Ask) -> Result<bool> {
        let (local, cancel) = (self.local(), self.until_paused()?);
        let name = ask.session.clone().ok_or_else(|| Error::invalid("no session is named"))?;
        let Plan::Own(own, thinking) = self.plan(ask, &local).await? else {
            return Err(Error::refused(
                "a peer's agent keeps the conversation, and summarises it as it fills",
            ));
        };
        let (run, seat) = (
            self.new_run(local, hansa_protocol::TaskId(rand::random()), ask.max_cost_micro),
            Seat::first(own, thinking),
        );
        let session = self.0.sessions.enter(run.session(&seat.own.agent.id, name)).await;
        let caller = Caller { cancel, ..Caller::unheard() };
        let compacted = session.compact(&run.summariser(&seat), &caller).await;
        compacted.map_err(|refusal| Error::new(ErrorKind::Unavailable, refusal))
    }

    /// A whole name wins over a prefix of one.
    async fn find_session(
        &self,
        SessionName { name, agent, peer }: &SessionName,
    ) -> Result<SessionKey> {
        let owner = peer.as_ref().map(|peer| self.find_other(peer)).transpose()?;
        let alike =
            self.0.sessions.list(name.clone(), MOST_ALIKE).await?.into_iter().map(|line| line.key);
        let is_meant = |key: &SessionKey| {
            key.owner == owner && agent.as_ref().is_none_or(|id| *id == key.agent)
        };
        let (whole, partly): (Vec<_>, _) =
            alike.filter(is_meant).partition(|key| key.name == *name);
        let found = if whole.is_empty() && !name.is_empty() { partly } else { whole };
        match found.as_slice() {
            [only] => Ok(only.clone()),
            [] => Err(Error::not_found(format!(
                "there is no session {name:.200?}; see `hansa sessions list`, and add --peer for a peer's"
            ))),
            many => {
                let many: Vec<_> = many
                    .iter()
                    .take(10)
                    .map(|key| format!("{} (--agent {})", key.name, key.agent))
                    .collect();
                Err(Error::invalid(format!("{name:?} could be any of {}", many.join(", "))))
            }
        }
    }
}
