//! Keeps what a server has said of a model, so that it is asked once and not for each call.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use hansa_protocol::Refusal;
use parking_lot::RwLock;
use tokio::sync::{Mutex, Notify};

use super::{
    Api, Server,
    fault::Retry,
    probe::{Profile, probe},
};

pub(super) struct Knowledge {
    profile: RwLock<Arc<Profile>>,
    is_fresh: AtomicBool,
    /// Held during a probe, so that calls that come together share one. It keeps when the last
    /// ended, and how.
    last_probe: Mutex<Option<(Instant, Result<(), Unknown>)>>,
    changed: Arc<Notify>,
}

/// Why a server cannot say yet.
#[derive(Clone)]
pub(super) struct Unknown {
    pub(super) refusal: Refusal,
    pub(super) is_unreachable: bool,
}

impl Knowledge {
    pub(super) fn new(changed: Arc<Notify>) -> Self {
        Self {
            profile: RwLock::default(),
            is_fresh: AtomicBool::new(false),
            last_probe: Mutex::default(),
            changed,
        }
    }

    pub(super) fn profile(&self) -> Arc<Profile> {
        self.profile.read().clone()
    }

    /// Says that something else of the model has changed.
    pub(super) fn announce(&self) {
        self.changed.notify_one();
    }

    /// The profile stands until a probe replaces it.
    pub(super) fn expire(&self) {
        self.is_fresh.store(false, Ordering::Relaxed);
    }

    pub(super) async fn learn(&self, server: &Server, id: &str) -> Result<(), Unknown> {
        if self.is_fresh.load(Ordering::Relaxed) {
            return Ok(());
        }
        let asked = Instant::now();
        let mut last = self.last_probe.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(ended, _)| *ended > asked) {
            return outcome.clone();
        }
        let outcome = self.probe(server, id).await;
        self.is_fresh.store(outcome.is_ok(), Ordering::Relaxed);
        *last = Some((Instant::now(), outcome.clone()));
        outcome
    }

    async fn probe(&self, server: &Server, id: &str) -> Result<(), Unknown> {
        let fault = match probe(server, id).await {
            Ok(profile) => {
                if *self.profile() != profile {
                    *self.profile.write() = profile.into();
                    self.changed.notify_one();
                }
                return Ok(());
            }
            Err(fault) => fault,
        };
        // llama.cpp is loading its model, or Ollama has not pulled it. Other servers that refuse
        // the question have nothing to say.
        let may_know_later = fault.is_unreachable
            || matches!(
                (fault.status, server.api),
                (Some(502 | 503), _) | (Some(404), Api::Ollama)
            );
        if !may_know_later {
            return Ok(());
        }
        // A connection that broke is worth a call's own retries.
        let is_unreachable = fault.is_unreachable && fault.retry == Retry::Never;
        Err(Unknown { refusal: server.refusal(&fault), is_unreachable })
    }
}
