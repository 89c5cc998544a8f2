//! Finds a host for a task. The rules are in `routing`; here are the waiting for peers, and what is
//! remembered of them between tasks.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use hansa_agent::skills::Profile;
use hansa_api::{Ask, Error, ErrorKind, Result};
use hansa_federation::Peer;
use hansa_protocol::{Card, Hash, NodeId, Trust};
use parking_lot::Mutex;

use crate::{
    peers::Peers,
    routing::{
        Affinity, Candidate, LastUsed, ModelPlan, ModelSource, PeerView, Record, Search, TaskPlan,
        Want,
        choice::{self, Choice, Chooser},
        consent,
        skills::Scores,
    },
    runtime::{LoadedConfig, Runtime},
};

/// How long a task waits for a member that is offline and has what it needs. It covers a host
/// that has only just started or woken.
const REACH_PATIENCE: Duration = Duration::from_secs(3);
/// So soon after its start, a host waits for its links, or the first to come up would win.
const FIRST_DIALS: Duration = Duration::from_secs(1);

/// The name and the words of each skill on a card.
type SkillProfiles = Arc<[(String, Profile)]>;

/// Chooses among this host and its peers.
pub struct Router {
    pub(super) runtime: Arc<Runtime>,
    pub(super) peers: Arc<Peers>,
    pub(super) affinity: Affinity,
    records: Mutex<HashMap<NodeId, Record>>,
    /// With the version of the card that they are from.
    profiles: Mutex<HashMap<NodeId, (u64, SkillProfiles)>>,
    started: Instant,
}

/// What a plan depends on, beside the task's own words.
#[derive(Default)]
pub(super) struct Background {
    pub(super) last_used: Option<LastUsed>,
    /// Whether nobody waits for it, so that it can wait for a peer.
    pub(super) can_wait: bool,
}

/// Counts as an order in flight until it is dropped.
pub(super) struct InFlight<'a> {
    router: &'a Router,
    peer: NodeId,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.router.records.lock().entry(self.peer).and_modify(|record| record.in_flight -= 1);
    }
}

impl Router {
    pub(crate) fn new(runtime: Arc<Runtime>, peers: Arc<Peers>) -> Self {
        Self {
            runtime,
            peers,
            affinity: Affinity::default(),
            records: Mutex::default(),
            profiles: Mutex::default(),
            started: Instant::now(),
        }
    }

    /// The agent for a task with the level `trust`, and its models.
    pub(super) async fn plan(
        &self,
        ask: &Ask,
        trust: Trust,
        config: &LoadedConfig,
        background: Background,
    ) -> Result<TaskPlan> {
        let chooser =
            Chooser { config, me: self.peers.me(), find_member: &|name| self.peers.find(name) };
        let named = chooser.named(ask)?;
        let library =
            if ask.skill.is_some() { self.runtime.library().await } else { Arc::default() };
        let own = chooser.own_agent(&named, &library)?;
        let first = async {
            let mut choice = chooser.for_task(&named, own.map(AsRef::as_ref), trust)?;
            if let Choice::Peers(search) = &mut choice {
                search.last_used = background.last_used;
                search.can_wait = background.can_wait;
            }
            self.settle(choice, config, ask.consent).await
        };
        let is_agent = |best: &Candidate| Want::AnyAgent.is_met_by(&best.offer);
        match (first.await, own) {
            (Ok(ModelSource::Peers(found)), _)
                if own.is_none() || found.first().is_some_and(is_agent) =>
            {
                Ok(TaskPlan::PeerAgent(found))
            }
            (first, Some(own)) => {
                let fallback = match (&ask.model, &ask.peer) {
                    _ if named.allows_fallback() => choice::fallback(config, own),
                    (Some(tier), None) => config.rest_of_tier(tier).into(),
                    _ => Vec::new(),
                };
                Ok(TaskPlan::OwnAgent(
                    own.clone(),
                    self.with_fallback(first, fallback, config).await?,
                ))
            }
            (first, _) => {
                Err(first.err().unwrap_or_else(|| Error::not_found("this host has no agent")))
            }
        }
    }

    /// Waits while the best that a task could do is to wait for a peer's pause to end.
    pub async fn outwait_pause(&self, ask: &Ask, trust: Trust) {
        let Some(federation) = self.peers.joined() else { return };
        let mut changes = federation.changes();
        loop {
            let background = Background { last_used: None, can_wait: true };
            let is_paused = match self.plan(ask, trust, &self.runtime.config(), background).await {
                Ok(TaskPlan::PeerAgent(found)) => ModelSource::Peers(found).is_paused(),
                Ok(TaskPlan::OwnAgent(_, models)) => models.source.is_paused(),
                Err(_) => false,
            };
            if !is_paused || changes.changed().await.is_err() {
                return;
            }
        }
    }

    /// The models that a name stands for: its own, or each of its tier in turn.
    pub(super) async fn plan_models(&self, name: &str, config: &LoadedConfig) -> Result<ModelPlan> {
        let first = self.find_model(name, config, None).await;
        self.with_fallback(first, config.rest_of_tier(name).into(), config).await
    }

    async fn with_fallback(
        &self,
        first: Result<ModelSource>,
        mut fallback: Vec<String>,
        config: &LoadedConfig,
    ) -> Result<ModelPlan> {
        let source = match first {
            // Waiting for a pause to end is the last resort.
            Ok(source) if source.is_paused() => {
                self.next_fallback(&mut fallback, config, None).await.unwrap_or(source)
            }
            Err(error) if error.kind() != ErrorKind::NeedsConsent => {
                self.next_fallback(&mut fallback, config, None).await.map_err(|skipped| {
                    let message = [vec![error.to_string()], skipped].concat().join("\n");
                    error.with_message(message)
                })?
            }
            first => first?,
        };
        Ok(ModelPlan { source, fallback })
    }

    /// Takes names off `fallback` until one can be used. Otherwise, says why none can.
    pub(super) async fn next_fallback(
        &self,
        fallback: &mut Vec<String>,
        config: &LoadedConfig,
        stays: Option<&str>,
    ) -> Result<ModelSource, Vec<String>> {
        let mut skipped = Vec::new();
        while !fallback.is_empty() {
            let name = fallback.remove(0);
            match self.find_model(&name, config, stays).await {
                Ok(source) => return Ok(source),
                Err(why) => skipped.push(format!("the fallback {name}: {why}")),
            }
        }
        Err(skipped)
    }

    /// A model or a tier by name. `stays` is why the task may not leave this host.
    pub(super) async fn find_model(
        &self,
        name: &str,
        config: &LoadedConfig,
        stays: Option<&str>,
    ) -> Result<ModelSource> {
        let chooser =
            Chooser { config, me: self.peers.me(), find_member: &|name| self.peers.find(name) };
        let choice = chooser.for_model(name)?;
        let leaves = match &choice {
            Choice::Here(source) => !source.readers(config).is_empty(),
            Choice::Peers(_) => true,
        };
        match stays.filter(|_| leaves) {
            Some(why) => Err(Error::refused(why)),
            None => self.settle(choice, config, None).await,
        }
    }

    /// Naming a peer is the owner's consent to leave this host. Otherwise the config decides.
    async fn settle(
        &self,
        choice: Choice,
        config: &LoadedConfig,
        given: Option<Hash>,
    ) -> Result<ModelSource> {
        let search = match choice {
            Choice::Here(source) => return Ok(source),
            Choice::Peers(search) => search,
        };
        let found = self.candidates(&search, config).await?;
        Ok(ModelSource::Peers(match search.only {
            Some(_) => found,
            None => consent::allowed(found, config.values.federation.routing, given)?,
        }))
    }

    /// At least one offer, best first. It waits a moment for a peer that is offline.
    pub(super) async fn candidates(
        &self,
        search: &Search,
        config: &LoadedConfig,
    ) -> Result<Vec<Candidate>> {
        if let Some(loan) = &config.models.loan {
            return Err(Error::not_found(
                search.wants.first().unwrap_or(&Want::AnyModel).lack(loan),
            ));
        }
        let me = self.peers.me();
        let none = || {
            let view = self.view(self.peers.known());
            search
                .resolved(&view.peers, me)
                .map_or_else(|unclear| unclear, |it| it.explain(config, &view))
        };
        let federation = self.peers.joined().ok_or_else(none)?;
        federation.require_membership()?;
        let settings = &config.values.federation;
        if settings.is_isolated() || settings.network().is_none() {
            return Err(none());
        }
        // What a name means may change with each card that comes in.
        let found =
            |peers: Vec<Peer>| search.resolved(&peers, me).ok()?.candidates(&self.view(peers));
        let missed = |peers: &[Peer]| {
            let Ok(search) = search.resolved(peers, me) else { return Vec::new() };
            peers.iter().filter(|peer| search.misses(peer)).map(|peer| peer.id).collect()
        };
        if let Some(left) = FIRST_DIALS.checked_sub(self.started.elapsed()) {
            self.peers.wait_for(left, |peers| missed(peers).is_empty()).await;
        }
        if let Some(candidates) = found(federation.peers()) {
            return Ok(candidates);
        }
        for peer in missed(&federation.peers()) {
            federation.reach(peer).await;
        }
        let is_settled = |peers: &[Peer]| missed(peers).is_empty() || found(peers.into()).is_some();
        self.peers.wait_for(REACH_PATIENCE, is_settled).await;
        found(federation.peers()).ok_or_else(none)
    }

    /// How well the online peers' skills fit a message. `None` if they have none.
    pub(super) async fn score_skills(&self, text: &str, config: &LoadedConfig) -> Option<Scores> {
        let peers = self.peers.online(config);
        let offered: Vec<_> =
            peers.iter().flat_map(|peer| &peer.card).map(|card| self.profiles(card)).collect();
        if offered.iter().all(|skills| skills.is_empty()) {
            return None;
        }
        let own = self.runtime.library().await.select(None);
        Some(Scores::new(
            text,
            offered.iter().flat_map(|skills| skills.iter()),
            &own,
            self.view(peers),
        ))
    }

    /// They are worked out once for each version of a card.
    fn profiles(&self, card: &Card) -> SkillProfiles {
        let mut known = self.profiles.lock();
        if let Some((_, skills)) =
            known.get(&card.host).filter(|(version, _)| *version == card.version)
        {
            return skills.clone();
        }
        let open = card.offers.iter().filter(|offer| offer.is_open_to(self.peers.me()));
        let skills = open.flat_map(|offer| &offer.skills);
        let skills: SkillProfiles =
            skills.map(|skill| (skill.name.clone(), Profile::of(skill))).collect();
        known.insert(card.host, (card.version, skills.clone()));
        skills
    }

    pub(super) fn view(&self, peers: Vec<Peer>) -> PeerView {
        PeerView {
            me: self.peers.me(),
            peers,
            records: self.records.lock().clone(),
            distrusted: self.peers.verdicts.distrusted(),
            now: Instant::now(),
        }
    }

    pub(super) fn count_order(&self, peer: NodeId) -> InFlight<'_> {
        self.records.lock().entry(peer).or_default().in_flight += 1;
        InFlight { router: self, peer }
    }

    pub(super) fn note_outcome(&self, peer: NodeId, failed_at: Option<Instant>) {
        let mut records = self.records.lock();
        let record = records.entry(peer).or_default();
        record.failures = failed_at.map_or(0, |_| record.failures.saturating_add(1));
        record.last_failure = failed_at;
    }
}
