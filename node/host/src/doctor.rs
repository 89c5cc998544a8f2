//! Looks for what is wrong with a host, and says what to do about each thing.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, time::Duration};

use futures::future::join_all;
use hansa_agent::{McpServer, skills::Library};
use hansa_discovery::Source;
use hansa_federation::{Federation, FederationError, Peer, SourceState};
use hansa_ledger::AccountState;
use hansa_protocol::{Order, Target};
use hansa_store::StoreError;

use crate::{
    Home, Host,
    api::{Check, Health},
    home::{DATABASE, KEY, RECOVERY_KEY},
    host::SCHEMAS,
    local::Local,
    os_hints,
    route::split_peer,
};

const NOTICEABLE_SKEW: Duration = Duration::from_secs(60);

fn ok(subject: impl ToString, finding: impl ToString) -> Check {
    let (subject, finding) = (subject.to_string(), finding.to_string());
    Check { subject, health: Health::Ok, finding, next_step: None }
}

fn warning(subject: impl ToString, finding: impl ToString, next_step: impl ToString) -> Check {
    let check = ok(subject, finding);
    let next_step = os_hints::with_local_network(&check.finding, next_step.to_string());
    Check { health: Health::Warning, next_step: Some(next_step), ..check }
}

fn fault(subject: impl ToString, finding: impl ToString, next_step: impl ToString) -> Check {
    Check { health: Health::Fault, ..warning(subject, finding, next_step) }
}

impl Home {
    /// Checks all that can be checked while no host is running.
    pub async fn doctor(&self) -> Vec<Check> {
        let mut checks = self.check_files();
        if self.path().join(DATABASE).exists() {
            let sound = self.database().and_then(|at| hansa_store::check_file(&at, &SCHEMAS));
            checks.push(check_database(sound));
        }
        if let Ok(config) = self.config() {
            let local = Local::new(config, self, None);
            checks.extend(self.check_ports(&local));
            checks.extend(check_models(&local).await);
            checks.extend(self.check_tools(&local).await);
        }
        let next = "run `hansa start --detach`, then `hansa doctor` again to check the peers";
        checks.push(warning("host", "it is not running", next));
        checks
    }

    fn check_files(&self) -> Vec<Check> {
        let edit = "run `hansa config edit`";
        let mut checks = match self.check_config() {
            Ok(Ok(warnings)) if warnings.is_empty() => vec![ok("config", "it is valid")],
            Ok(Ok(warnings)) => warnings.iter().map(|w| warning("config", w, edit)).collect(),
            Ok(Err(errors)) => errors.iter().map(|error| fault("config", error, edit)).collect(),
            Err(error) => vec![fault("config", error, edit)],
        };
        let is_open = |path| fs::metadata(path).map(|file| file.permissions().mode() & 0o077 != 0);
        let init = "run `hansa init`";
        checks.push(match (is_open(self.path().into()), is_open(self.path().join(KEY))) {
            (Ok(false), Ok(false)) => ok("permissions", "only you can read the home"),
            (Ok(_), Ok(_)) => {
                fault("permissions", "other users can read the home or its key", init)
            }
            _ => fault("home", format!("{} has no key", self.path().display()), init),
        });
        if self.path().join(RECOVERY_KEY).exists() {
            let next = format!("move {RECOVERY_KEY} off this machine");
            checks.push(warning("recovery key", "it would be lost together with this host", next));
        }
        checks
    }

    async fn check_tools(&self, local: &Local) -> Vec<Check> {
        let mut checks = vec![match hansa_agent::check_sandbox().await {
            Ok(name) => ok("sandbox", format!("{name} works")),
            Err(why) => warning("sandbox", why, os_hints::sandbox()),
        }];
        for (name, tools) in join_all(local.kit.mcp.iter().map(|server| server.check())).await {
            checks.push(match tools {
                Ok(count) if count > McpServer::MAX_TOOLS => warning(
                    format!("mcp {name}"),
                    format!("it has {count} tools, and an agent gets {}", McpServer::MAX_TOOLS),
                    "list those that an agent does not need in its tools.deny",
                ),
                Ok(count) => ok(format!("mcp {name}"), format!("it has {count} tools")),
                Err(why) => fault(
                    format!("mcp {name}"),
                    local.kit.secrets.redact(why),
                    "mend its entry in mcp.servers",
                ),
            });
        }
        let library = Library::load(&local.skill_folders, self.path());
        checks.extend(
            library.problems.iter().map(|problem| warning("skills", problem, "mend the file")),
        );
        for own in &local.agents {
            let is_missing = |name: &&String| {
                library.shelf(Some(std::slice::from_ref(name))).iter().next().is_none()
            };
            for name in own.agent.skills.iter().flatten().filter(is_missing) {
                let subject = format!("agent {}", own.agent.id);
                checks.push(warning(
                    subject,
                    format!("there is no skill {name}"),
                    "see `hansa skills list`",
                ));
            }
        }
        checks
    }

    fn check_ports(&self, local: &Local) -> Vec<Check> {
        let port = local.values.gateway.port;
        let mut checks = vec![match TcpListener::bind(("127.0.0.1", port)) {
            Ok(_) => ok("gateway port", format!("{port} is free")),
            Err(error) => fault("gateway port", format!("{port}: {error}"), "change gateway.port"),
        }];
        // A host opens no peer port, even to try it, until it is in a federation.
        if let Some(network) = local.values.federation.network().filter(|_| self.has_joined()) {
            checks.push(match hansa_federation::check_ports(&network.listen) {
                Ok(_) => ok("peer ports", "they are free"),
                Err(error) => fault("peer ports", error, "change federation.listen"),
            });
        }
        checks
    }
}

impl Host {
    /// Checks the home, the models, discovery, and each peer's link, clock and account.
    pub async fn doctor(&self) -> Vec<Check> {
        let local = self.local();
        let mut checks = self.0.home.check_files();
        let sound = self.0.db.read(hansa_store::check).await;
        checks.push(check_database(sound.and_then(|()| self.0.db.failure().map_or(Ok(()), Err))));
        checks.extend(check_models(&local).await);
        checks.extend(self.0.home.check_tools(&local).await);
        checks.extend(
            self.is_paused().then(|| warning("host", "it is paused", "run `hansa resume`")),
        );
        let is_stopping = self.0.draining.is_cancelled();
        checks.extend(is_stopping.then(|| warning("host", "it is stopping", "start it again")));
        let embedding = self.memory_status().await.ok().and_then(|memory| memory.problem);
        checks.extend(
            embedding
                .map(|why| warning("memory", why, "check memory.embed; words are still searched")),
        );
        checks.extend(check_agents(&local, &self.known_peers()));
        checks.extend(self.channel_checks());
        let Some(federation) = self.0.federation.get() else {
            checks.push(warning("federation", "this host is in none", self.0.home.how_to_join()));
            return checks;
        };
        if let Err(error) = federation.require_membership() {
            let next = match error {
                FederationError::KeyElsewhere => "find the other copy of this home",
                _ => "ask an admin for a new invite",
            };
            checks.push(fault("federation", error, next));
        } else if local.values.federation.network().is_none() {
            checks.push(warning(
                "federation",
                "it is turned off",
                "set federation.enabled to true",
            ));
        } else {
            checks.extend(check_network(federation));
        }
        let accounts =
            self.credits(false).await.map(|credits| credits.accounts).unwrap_or_default();
        for account in accounts.iter().filter(|account| account.state == AccountState::Frozen) {
            let next =
                "see the evidence in `hansa credits`, and run `hansa credits resolve` on both";
            checks.push(fault(format!("account {}", account.peer), "it is frozen", next));
        }
        checks
    }
}

fn check_database(sound: Result<(), StoreError>) -> Check {
    match sound {
        Ok(()) => ok("database", "it is sound"),
        Err(error @ StoreError::Damaged(_)) => fault("database", error, "restore it, or rejoin"),
        Err(error @ StoreError::TooNew(..)) => fault("database", error, "install that version"),
        Err(error) => fault("database", error, "check the disk, and its free space"),
    }
}

pub(crate) async fn check_models(local: &Local) -> Vec<Check> {
    let usable =
        local.models.by_name.iter().filter_map(|(name, model)| Some((name, model.as_ref().ok()?)));
    let checks = usable.map(|(name, model)| async move {
        let subject = format!("model {name}");
        match model.check().await {
            Ok(None) => ok(subject, "it is ready"),
            Ok(Some(doubt)) => warning(subject, doubt, "check the model's id in the config"),
            Err(refusal) => {
                fault(subject, refusal, "start its server, or mend its entry in the config")
            }
        }
    });
    join_all(checks).await
}

fn check_agents(local: &Local, peers: &[Peer]) -> Vec<Check> {
    let offers = || peers.iter().flat_map(|peer| &peer.card).flat_map(|card| &card.offers);
    let exists = |name: &&String| {
        let Some(name) = split_peer(Some(local.untier(name))).0 else { return true };
        let model = Target::Model(name.into());
        local.models.has(name) || offers().any(|offer| offer.target == model)
    };
    let stranded = local.agents.iter().filter_map(|own| {
        let model = own.model.as_ref().filter(|name| !exists(name))?;
        let finding = format!("neither this host nor a peer has its model, {model}");
        Some(fault(
            format!("agent {}", own.agent.id),
            finding,
            "change its model, or defaults.model",
        ))
    });
    stranded.collect()
}

fn check_network(federation: &Federation) -> Vec<Check> {
    let mut checks =
        vec![match (federation.network_failure(), federation.addresses().as_slice()) {
            (Some(failure), _) => fault("peer ports", failure, "change federation.listen"),
            (None, []) => {
                fault("peer ports", "no member can dial this host", "check federation.listen")
            }
            (None, addresses) => ok("peer ports", addresses.join(", ")),
        }];
    checks.extend(
        federation.sources().into_iter().map(|(source, state)| check_source(source, state)),
    );
    let peers = federation.peers();
    checks.extend(peers.iter().filter(|peer| peer.role.is_member()).flat_map(check_peer));
    checks
}

fn check_source(source: Source, SourceState { candidates, problem }: SourceState) -> Check {
    let subject = format!("discovery {source}");
    let next = match source {
        Source::Tailscale => "run `tailscale up`, or set federation.discovery.tailscale to false",
        Source::Mdns => "allow UDP port 5353, or set federation.discovery.mdns to false",
        _ => "mend the name in federation.peers",
    };
    match problem {
        Some(problem) => fault(subject, problem, next),
        None => ok(subject, format!("it last gave {candidates} addresses")),
    }
}

fn check_peer(Peer { name, presence, .. }: &Peer) -> Vec<Check> {
    let subject = format!("peer {name}");
    let Some(route) = &presence.route else {
        let tried = presence.attempts.iter().map(|at| format!("; {}: {}", at.address, at.error));
        let next =
            "check that it is running and its peer port is open, or list it in federation.peers";
        return vec![warning(subject, format!("it is offline{}", tried.collect::<String>()), next)];
    };
    let path = if route.relayed { "through a relay" } else { "directly" };
    let skew = Duration::from_millis(presence.clock_ahead.unwrap_or(0).unsigned_abs());
    let clock = format!("it differs from {name}'s by {} s", skew.as_secs());
    let next = "turn on network time on both; orders are refused past ten minutes";
    let clock = match skew {
        skew if skew > Order::MAX_SKEW => fault("clock", clock, next),
        skew if skew > NOTICEABLE_SKEW => warning("clock", clock, next),
        _ => ok("clock", clock),
    };
    vec![ok(subject, format!("it is online, {path} at {}", route.address)), clock]
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_connection_that_macos_may_have_denied_gets_a_hint() {
        let next_step = |finding| super::fault("peer gpu", finding, "start it").next_step.unwrap();
        let denied =
            next_step("it is offline; /ip4/10.0.0.2/tcp/1: No route to host (os error 65)");
        assert!(denied.starts_with("start it") && denied.contains("Local Network"), "{denied}");
        assert_eq!(next_step("No route to host (os error 113)"), "start it");
    }
}
