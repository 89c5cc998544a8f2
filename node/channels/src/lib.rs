//! Chat services from which people give a host tasks.
//!
//! Each service is a [`Bot`](bot::Bot) in `services/`, and knows only its own protocol. A message
//! goes from there through `inbox` (may it come in, and is it new?), `dispatcher` and `queues` (one
//! at a time in each chat) to `answer`, which makes the task. What goes back passes through
//! `responder` and `channel`. `supervisor` starts and stops the channels.
#![cfg_attr(
    not(all(feature = "chats", feature = "speech")),
    allow(dead_code, reason = "the services that are left out use the rest")
)]

mod answer;
mod bot;
mod channel;
mod choices;
mod command;
mod cooldown;
mod dispatcher;
mod hooks;
mod http;
mod inbox;
mod json;
mod markdown;
mod queues;
mod registration;
mod responder;
mod rules;
mod sender;
mod services;
mod socket;
mod spawner;
mod supervisor;
mod text;
mod token;
mod warnings;

use std::sync::Arc;

use hansa_config::Extension;
use hansa_host::Host;
use spawner::Spawner;
use supervisor::ChannelSupervisor;

/// Gives each service its section of the config.
pub const EXTENSION: Extension = Extension {
    chat_services: services::IN_CONFIG,
    check_config: warnings::of,
    ..Extension::EMPTY
};

/// The channels of one host.
pub struct Channels {
    supervisor: Arc<ChannelSupervisor>,
    spawner: Spawner,
}

impl Channels {
    /// Runs the channels that the config enables, and follows its reloads. The host's home has
    /// [`EXTENSION`].
    pub fn start(host: &Host) -> Self {
        let spawner = Spawner::default();
        Self { supervisor: ChannelSupervisor::start(host, spawner.clone()), spawner }
    }

    /// The routes that services call. They need no token, so each checks its own signature.
    pub fn hooks(&self) -> Vec<(String, axum::routing::MethodRouter)> {
        hooks::routes(&self.supervisor, &self.spawner)
    }

    /// Disconnects. Call it after the host has stopped, so that tasks are not taken for cancelled.
    pub async fn shutdown(self) {
        self.supervisor.shutdown().await;
    }
}
