//! Keeps the models in step with their servers.

use std::sync::Arc;

use futures::future::join_all;
use hansa_models::Server;

use super::{LoadedConfig, Runtime};
use crate::lifecycle::blocking;

impl Runtime {
    /// Asks the servers of the `chosen` groups what they have, and puts that into effect.
    pub(crate) async fn look_at_servers(self: &Arc<Self>, chosen: impl Fn(&str, &Server) -> bool) {
        let config = self.config();
        let servers = config.models.servers().filter(|(group, server)| chosen(group, server));
        let looks: Vec<_> = servers.map(|(_, server)| server.look()).collect();
        if join_all(looks).await.contains(&true) {
            self.take_in_listings().await;
            self.abilities_changed.notify_one();
        }
    }

    /// The same, but it waits only a little for a slow server.
    pub(crate) async fn look_briefly(self: &Arc<Self>, groups: Vec<String>) {
        let runtime = self.clone();
        self.briefly(async move {
            runtime.look_at_servers(|group, _| groups.iter().any(|it| it == group)).await;
            // A group may have begun to follow a server that has not changed.
            runtime.take_in_listings().await;
        })
        .await;
    }

    async fn take_in_listings(self: &Arc<Self>) {
        let _loading = self.loading.lock().await;
        let config = self.config();
        let followed = config.followed_groups();
        let mut found = config.found.clone();
        found.0.retain(|group, _| followed.contains(group));
        for (group, server) in config.models.servers().filter(|(group, _)| followed.contains(group))
        {
            server.seen().inspect(|listing| found.update(group, listing));
        }
        if found == config.found {
            return;
        }
        let runtime = self.clone();
        let loading = blocking(move || {
            found.write(&runtime.home);
            Ok(LoadedConfig::with(
                config.file(),
                found,
                &runtime.home,
                &runtime.host_tools,
                Some(&config),
            ))
        });
        if let Ok(config) = loading.await {
            *self.config.write() = config.into();
            self.reloads.send_replace(());
            self.abilities_changed.notify_one();
        }
    }
}
