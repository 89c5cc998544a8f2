//! Answers for the cargo features that this build lacks, so that no setting is ignored in silence.

use std::sync::Arc;

use async_trait::async_trait;
use hansa_agent::Answer;
use hansa_api::{Error, Problem, Result};
use hansa_config::{AgentEntry, Config, Home};
use hansa_host::{
    Host,
    integrations::{DrivenTurn, Driver, Integration, RemoteFolder, is_bucket},
};
use hansa_models::Caller;
use hansa_protocol::Refusal;

/// Attached last, it gets only what no other part has taken.
pub(crate) struct LeftOut(Host);

/// The name of a feature that this build lacks.
struct Missing(&'static str);

impl Missing {
    /// The one that an agent needs, and the key that says so.
    fn for_agent(agent: &AgentEntry) -> Option<(Self, &'static str)> {
        if agent.flow.is_some() && cfg!(not(feature = "flows")) {
            Some((Self("flows"), "flow"))
        } else if agent.backend.is_some() && cfg!(not(feature = "backends")) {
            Some((Self("backends"), "backend"))
        } else {
            None
        }
    }

    fn why(&self) -> String {
        format!("this build lacks the feature `{}`", self.0)
    }
}

pub(crate) fn problems(config: &Config, _: &Home) -> Vec<Problem> {
    let agents = config.values.agents.iter().enumerate().filter_map(|(position, agent)| {
        let (missing, key) = Missing::for_agent(agent)?;
        Some(Problem::new(format!("agents.{position}.{key}"), missing.why()))
    });
    let logins = (config.values.mcp.servers.iter())
        .filter(|(_, server)| server.oauth.is_some() && cfg!(not(feature = "assistant")))
        .map(|(name, _)| {
            Problem::new(format!("mcp.servers.{name}.oauth"), Missing("assistant").why())
        });
    agents.chain(logins).collect()
}

impl LeftOut {
    pub(crate) fn new(host: &Host) -> Self {
        Self(host.clone())
    }
}

impl Integration for LeftOut {
    fn driver(self: Arc<Self>, agent: &str) -> Option<Arc<dyn Driver>> {
        let config = self.0.config();
        let (missing, _) =
            Missing::for_agent(config.values.agents.iter().find(|it| it.id == agent)?)?;
        Some(Arc::new(missing))
    }

    fn remote_folder(&self, address: &str) -> Option<Result<Box<dyn RemoteFolder>>> {
        is_bucket(address).then(|| Err(Error::invalid(Missing("assistant").why())))
    }
}

#[async_trait]
impl Driver for Missing {
    async fn take_turn(&self, _: DrivenTurn<'_>, _: &Caller) -> Result<Answer, Refusal> {
        Err(Refusal::unfit(self.why()))
    }
}
