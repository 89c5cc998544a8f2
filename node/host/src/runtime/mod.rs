//! What the home and one reading of its config give: models, agents and skills.

mod following;
mod found;
mod loaded;
mod loan;
mod model_edits;
mod models;
mod recipe;
mod skills;

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use hansa_agent::skills::Library;
use hansa_api::Result;
use hansa_config::{Home, home::token_of};
use hansa_models::Model;
use hansa_protocol::{Hash, HostKey, NodeId, Timestamp};
pub use loaded::LoadedConfig;
pub(crate) use loaded::{HostedAgent, ServingAgent};
pub(crate) use loan::LentModel;
pub use loan::Loan;
pub use model_edits::{PullTarget, free_group_name, remove_model};
pub(crate) use models::group_of;
use parking_lot::RwLock;
use skills::SkillCache;
use tokio::sync::{Mutex, Notify, oneshot, watch};

use crate::lifecycle::{Lifecycle, blocking};

/// How long a caller waits for a slow server to say what its models can do.
const PROBE_PATIENCE: Duration = Duration::from_secs(2);

/// The config in force.
pub struct Runtime {
    home: Home,
    key: HostKey,
    /// The names of the tools that tasks add, which an agent's rules may use.
    host_tools: Vec<&'static str>,
    lifecycle: Arc<Lifecycle>,
    name: RwLock<String>,
    config: RwLock<Arc<LoadedConfig>>,
    /// Held while a config is made from the one before.
    loading: Mutex<()>,
    skills: Arc<Mutex<SkillCache>>,
    reloads: watch::Sender<()>,
    /// Notified when a model's abilities or the skills may have changed.
    abilities_changed: Arc<Notify>,
}

impl Runtime {
    /// It reads the disk, so it blocks.
    pub(crate) fn load(
        home: Home,
        host_tools: Vec<&'static str>,
        lifecycle: Arc<Lifecycle>,
        loan: Option<Arc<Loan>>,
    ) -> Result<Self> {
        let config = read(&home, &host_tools, None, loan)?;
        config.warnings.iter().for_each(|warning| tracing::warn!("config: {warning}"));
        let key = home.key()?;
        Ok(Self {
            name: name_in(&home, key.id()).into(),
            abilities_changed: config.models.changed.clone(),
            config: RwLock::new(config.into()),
            loading: Mutex::default(),
            skills: Arc::default(),
            reloads: watch::Sender::default(),
            key,
            host_tools,
            home,
            lifecycle,
        })
    }

    /// Reads the config, the secrets and the skills again. A config that cannot be run changes
    /// nothing. A user's host keeps its loan unless it is given another.
    pub(crate) async fn reload(
        self: &Arc<Self>,
        loan: Option<Arc<Loan>>,
    ) -> Result<Arc<LoadedConfig>> {
        let loading = self.loading.lock().await;
        let runtime = self.clone();
        let reading = blocking(move || {
            let home = &runtime.home;
            *runtime.name.write() = name_in(home, runtime.node_id());
            let earlier = runtime.config();
            let loan = loan.or(earlier.models.loan.clone());
            read(home, &runtime.host_tools, Some(&earlier), loan).map(Arc::new)
        });
        let config = reading.await?;
        *self.config.write() = config.clone();
        self.skills.lock().await.forget();
        self.reloads.send_replace(());
        drop(loading);
        self.look_briefly(config.followed_groups()).await;
        Ok(config)
    }

    /// The config in force now. A task keeps the one that it started with.
    pub fn config(&self) -> Arc<LoadedConfig> {
        self.config.read().clone()
    }

    /// Fires each time the config has been read again, or has gained or lost a model.
    pub fn reloads(&self) -> watch::Receiver<()> {
        self.reloads.subscribe()
    }

    /// The host's node id.
    pub fn node_id(&self) -> NodeId {
        self.key.id()
    }

    /// Says so if `rule` names no tool.
    pub fn unknown_tool(&self, rule: &str) -> Option<String> {
        hansa_agent::unknown_tool(rule, &self.host_tools)
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    pub(crate) fn key(&self) -> &HostKey {
        &self.key
    }

    /// The name in the home. In a federation, the roster's stands in its place.
    pub(crate) fn name(&self) -> String {
        self.name.read().clone()
    }

    /// The owner's token: the config's, or else one derived from the host's key.
    pub(crate) fn owner_token(&self) -> String {
        let token = self.config().values.gateway.auth.token.clone().filter(|it| !it.is_empty());
        token.unwrap_or_else(|| token_of(&self.key))
    }

    /// The word that stands in system prompts on the day of `now`.
    pub(crate) fn canary(&self, now: Timestamp) -> String {
        format!("{:.12}", Hash(self.key.derive(&format!("hansa/canary/{}", now.day()))).to_string())
    }

    /// The skills as they are now.
    pub(crate) async fn library(&self) -> Arc<Library> {
        let mut cache = self.skills.clone().lock_owned().await;
        let config = self.config();
        let changed = self.abilities_changed.clone();
        let read = move || Ok(cache.library(&config.skill_folders, &config.tools.home, &changed));
        blocking(read).await.unwrap_or_default()
    }

    /// Resolves once a model's abilities or the skills may have changed. It has one listener.
    pub(crate) async fn abilities_changed(&self) {
        self.abilities_changed.notified().await;
    }

    /// Waits a little for each server that has not yet said what its models can do.
    pub async fn probe_models(&self) {
        self.probe_briefly(self.config().models.by_name.values().flatten().cloned().collect())
            .await;
    }

    pub(crate) async fn probe_briefly(&self, models: Vec<Arc<dyn Model>>) {
        self.briefly(async move { _ = probe_all(&models).await }).await;
    }

    /// The work goes on after the wait, so that the next caller finds it done.
    async fn briefly(&self, work: impl Future<Output = ()> + Send + 'static) {
        let (done, waiting) = oneshot::channel();
        self.lifecycle.spawn(async move {
            work.await;
            _ = done.send(());
        });
        drop(tokio::time::timeout(PROBE_PATIENCE, waiting).await);
    }
}

fn read(
    home: &Home,
    host_tools: &[&str],
    earlier: Option<&LoadedConfig>,
    loan: Option<Arc<Loan>>,
) -> Result<LoadedConfig> {
    Ok(match loan {
        Some(loan) => LoadedConfig::of_user(home.config()?, home, host_tools, loan),
        None => LoadedConfig::new(home.config()?, home, host_tools, earlier),
    })
}

/// The models that a host on this home has, whether or not it is running. It blocks.
pub fn own_model_names(home: &Home) -> Result<Vec<String>> {
    Ok(LoadedConfig::new(home.config()?, home, &[], None).models.names())
}

/// Asks each model's server what the model can do, and returns whether all have said.
pub(crate) async fn probe_all(models: &[Arc<dyn Model>]) -> bool {
    join_all(models.iter().map(|model| model.probe())).await.iter().all(Result::is_ok)
}

fn name_in(home: &Home, me: NodeId) -> String {
    home.name().map_or_else(|_| me.to_string(), |name| name.to_string())
}
