//! Starting, reloading and stopping a host.

use std::{
    collections::HashMap,
    fs::File,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use futures::FutureExt;
use hansa_agent::{Oversight, Sessions};
use hansa_federation::{Federation, FederationError, Peer, Setup};
use hansa_protocol::{HostKey, NodeId, TaskId};
use hansa_store::{Database, Schema};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, broadcast, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Error, GatewaySettings, Home, Problem, Result,
    api::{Change, Health, Membership, Status},
    automation, channels, feed, grants,
    home::{DATABASE, PEER_BOOK, token_of},
    keys::{self, Keys},
    local::Local,
    logins::{self, Logins},
    matching::Profiles,
    memory::Remembering,
    oversight::halt_of,
    rank::Records,
    sent_prompts::SentPrompts,
    serve::Server,
    shares,
    skills::Skills,
    task::Running,
    task_log,
    usage::{self, Meter},
};

pub(crate) const SCHEMAS: [Schema; 13] = [
    hansa_ledger::SCHEMA,
    hansa_federation::SCHEMA,
    hansa_agent::SESSIONS_SCHEMA,
    hansa_agent::AUDIT_SCHEMA,
    hansa_agent::memory::SCHEMA,
    shares::SCHEMA,
    grants::SCHEMA,
    task_log::SCHEMA,
    keys::SCHEMA,
    logins::SCHEMA,
    usage::SCHEMA,
    channels::SCHEMA,
    automation::SCHEMA,
];

/// A running host. Clones are handles to the same one.
#[derive(Clone)]
pub struct Host(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) home: Home,
    pub(crate) key: HostKey,
    pub(crate) db: Database,
    local: RwLock<Arc<Local>>,
    pub(crate) sessions: Sessions,
    pub(crate) oversight: Oversight,
    pub(crate) skills: Skills,
    pub(crate) memory: Remembering,
    pub(crate) channels: channels::State,
    pub(crate) automation: automation::State,
    /// Fires when the card no longer says all that it should.
    pub(crate) outdated: Arc<Notify>,
    pub(crate) sent_prompts: SentPrompts,
    pub(crate) profiles: Profiles,
    pub(crate) meter: Meter,
    pub(crate) keys: Keys,
    pub(crate) logins: Logins,
    pub(crate) feed: broadcast::Sender<Change>,
    /// Cancelled while the host is paused.
    pub(crate) halt: Mutex<CancellationToken>,
    /// Fires when what peers may touch has changed.
    pub(crate) grants: watch::Sender<()>,
    pub(crate) federation: OnceLock<Arc<Federation>>,
    /// Held while the config, the shares or the membership change, so that they do so in turn.
    pub(crate) changing: tokio::sync::Mutex<()>,
    pub(crate) running: Mutex<HashMap<TaskId, Running>>,
    pub(crate) records: Records,
    pub(crate) started: Instant,
    pub(crate) tasks: TaskTracker,
    pub(crate) draining: CancellationToken,
    pub(crate) stopping: CancellationToken,
    // Last, so that the stores have closed before another host may open them.
    _lock: File,
}

impl Host {
    /// Starts the host of `home`, making the home if need be. It rejoins its federation, if it has
    /// one, and picks up the tasks that were waiting on peers.
    pub async fn start(home: Home) -> Result<Self> {
        home.init(None)?;
        let lock = take_lock(&home).await?;
        let local = Local::new(home.config()?, &home, None);
        let outdated = local.models.changed.clone();
        local.warnings.iter().for_each(|warning| tracing::warn!("config: {warning}"));
        let db = open_database(&home)?;
        let host = Self(Arc::new(Inner {
            key: home.key()?,
            halt: halt_of(&home).into(),
            home,
            local: RwLock::new(local.into()),
            sessions: Sessions::new(db.clone()),
            oversight: Oversight::new(db.clone()),
            memory: Remembering::open(db.clone()).await?,
            keys: Keys::load(&db).await?,
            logins: Logins::load(&db).await?,
            feed: feed::new(),
            db,
            skills: Skills::default(),
            channels: Default::default(),
            automation: Default::default(),
            outdated,
            sent_prompts: SentPrompts::default(),
            profiles: Profiles::default(),
            meter: Meter::default(),
            grants: watch::Sender::new(()),
            federation: OnceLock::new(),
            changing: Default::default(),
            running: Default::default(),
            records: Records::default(),
            started: Instant::now(),
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
            _lock: lock,
        }));
        host.open_federation().await?;
        host.resume_tasks().await?;
        host.start_automation().await?;
        let own = host.clone();
        host.spawn(async move {
            tokio::join!(
                own.0.meter.keep_writing(&own.0.db),
                own.keep_publishing(),
                own.keep_probing(),
                own.keep_announcing_approvals(),
                own.keep_embedding()
            );
        });
        Ok(host)
    }

    /// Stops the tasks, says goodbye to the peers and closes the books. A task that was waiting
    /// on a peer goes on at the next start.
    pub async fn shutdown(&self) {
        self.0.stopping.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
        if let Some(federation) = self.0.federation.get() {
            federation.shutdown().await;
        }
        self.0.meter.write(&self.0.db).await;
    }

    /// At shutdown a task is dropped, not cancelled, so that its order is collected at next start.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.tasks.spawn(self.0.stopping.clone().run_until_cancelled_owned(task).map(drop));
    }

    /// Reads the config, the secrets and the skills again, puts them into effect, and returns the
    /// config's warnings.
    pub async fn reload(&self) -> Result<Vec<Problem>> {
        let _changing = self.0.changing.lock().await;
        let local = Arc::new(Local::new(self.0.home.config()?, &self.0.home, Some(&self.local())));
        *self.0.local.write() = local.clone();
        self.0.skills.forget();
        self.embed_anew();
        self.announce(Change::Reloaded);
        self.0.channels.reloaded();
        self.0.automation.reloaded();
        self.publish().await?;
        if let Some(federation) = self.0.federation.get() {
            federation.connect(local.values.federation.network()).await?;
        }
        Ok(local.warnings.clone())
    }

    /// Who this host is.
    pub fn status(&self) -> Status {
        let federation = self.0.federation.get().map(|federation| {
            let mut peers = federation.peers();
            peers.retain(|peer| peer.role.is_member());
            Membership {
                name: federation.charter().name.to_string(),
                id: federation.id(),
                role: federation.role(),
                peers: peers.len(),
                online: peers.iter().filter(|peer| peer.presence.route.is_some()).count(),
                addresses: federation.addresses(),
            }
        });
        Status {
            name: self.name(),
            node_id: self.0.key.id(),
            version: env!("CARGO_PKG_VERSION").into(),
            models: self.local().models.names(),
            default_model: self.default_model(),
            federation,
            problems: self.problems(),
        }
    }

    fn problems(&self) -> Vec<String> {
        let store = self.0.db.failure().map(|error| format!("{error}; new work is refused"));
        let twin = self.0.federation.get().and_then(|joined| joined.require_membership().err());
        let twin = twin.filter(|error| matches!(error, FederationError::KeyElsewhere));
        let network = self.0.federation.get().and_then(|joined| joined.network_failure());
        let paused = self.until_paused().err().map(|error| error.to_string());
        let broken =
            self.channel_checks().into_iter().filter(|check| check.health == Health::Fault);
        let stopping = self.0.draining.is_cancelled().then(|| crate::drain::STOPPING.into());
        [store, twin.map(|error| error.to_string()), network, paused, stopping]
            .into_iter()
            .flatten()
            .chain(broken.map(|check| format!("{}: {}", check.subject, check.finding)))
            .collect()
    }

    /// Its home.
    pub fn home(&self) -> &Home {
        &self.0.home
    }

    /// The config's settings for the gateway.
    pub fn gateway_settings(&self) -> GatewaySettings {
        self.local().values.gateway.clone()
    }

    /// Whether the config leaves the console on.
    pub fn has_console(&self) -> bool {
        self.local().values.channels.web.enabled
    }

    /// Its node id.
    pub fn node_id(&self) -> NodeId {
        self.0.key.id()
    }

    /// How many of its own tasks have not ended.
    pub fn running_tasks(&self) -> usize {
        self.0.running.lock().len()
    }

    /// The owner's token: the config's, or else one derived from the host's key.
    pub fn gateway_token(&self) -> String {
        let token = self.local().values.gateway.auth.token.clone().filter(|t| !t.is_empty());
        token.unwrap_or_else(|| token_of(&self.0.key))
    }

    /// In a federation, the name on the roster.
    pub(crate) fn name(&self) -> String {
        let me = self.0.key.id();
        match self.0.federation.get() {
            Some(federation) => federation.name_of(me),
            None => self.0.home.name().map_or_else(|_| me.to_string(), |name| name.to_string()),
        }
    }

    /// Every other host that is or was a member; none outside a federation.
    pub(crate) fn known_peers(&self) -> Vec<Peer> {
        self.0.federation.get().map(|federation| federation.peers()).unwrap_or_default()
    }

    pub(crate) fn name_of(&self, peer: NodeId) -> String {
        self.0.federation.get().map_or_else(|| peer.to_string(), |joined| joined.name_of(peer))
    }

    pub(crate) fn local(&self) -> Arc<Local> {
        self.0.local.read().clone()
    }

    pub(crate) fn federation(&self) -> Result<&Arc<Federation>> {
        let none = || format!("this host is in no federation; {}", self.0.home.how_to_join());
        self.0.federation.get().ok_or_else(|| Error::refused(none()))
    }

    /// Does nothing on a home that has joined no federation.
    pub(crate) async fn open_federation(&self) -> Result<()> {
        let setup = Setup {
            key: self.0.key.clone(),
            db: self.0.db.clone(),
            peer_book: &self.0.home.path().join(PEER_BOOK),
            terms: self.terms().await?,
            worker: Arc::new(Server(Arc::downgrade(&self.0))),
        };
        let Some(federation) = Federation::open(setup).await? else { return Ok(()) };
        let federation = self.0.federation.get_or_init(|| federation.into());
        let (own, joined) = (self.clone(), federation.clone());
        self.spawn(async move {
            tokio::join!(own.keep_following(), own.keep_announcing_peers(&joined));
        });
        Ok(federation.connect(self.local().values.federation.network()).await?)
    }
}

fn open_database(home: &Home) -> Result<Database> {
    let path = home.path().join(DATABASE);
    if !path.exists() && home.has_joined() {
        tracing::warn!(
            "{DATABASE} is missing, so this host starts with none; {}",
            home.how_to_join()
        );
    }
    let opened = home.database().and_then(|path| Database::open(&path, &SCHEMAS));
    opened.map_err(|error| Error::at(&path, error))
}

/// A command that asks whether a host is running holds the lock for an instant, so try again.
async fn take_lock(home: &Home) -> Result<File> {
    for _ in 0..10 {
        if let Some(lock) = home.lock()? {
            return Ok(lock);
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Err(Error::refused(format!(
        "a host is already running on {}; stop it with `hansa stop`, or use another --home",
        home.path().display()
    )))
}
