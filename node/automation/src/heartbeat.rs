//! Looks at the models, the peers, the channels, the disk and the credits, and tells of each change once.

use std::{collections::BTreeSet, time::Duration};

use hansa_api::{Error, Health};
use hansa_config::Values;
use hansa_host::{Host, lifecycle::blocking};
use hansa_store::StoreError;
use rusqlite::Connection;
use tokio::time::{Instant, timeout_at};

/// A subject, and what is wrong with it.
type Finding = (String, Option<String>);

/// What to tell, given the subjects that were last told to be failing.
fn news(failing: &BTreeSet<String>, findings: &[Finding]) -> Vec<String> {
    let change = |(subject, fault): &Finding| match (failing.contains(subject), fault) {
        (false, Some(fault)) => Some(format!("{subject} is failing: {fault}")),
        (true, None) => Some(format!("{subject} has recovered")),
        _ => None,
    };
    findings.iter().filter_map(change).collect()
}

fn load(db: &Connection) -> Result<BTreeSet<String>, StoreError> {
    let mut query = db.prepare("SELECT subject FROM alarms")?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

fn store(db: &Connection, failing: &BTreeSet<String>) -> Result<(), StoreError> {
    db.execute("DELETE FROM alarms", [])?;
    let insert = |subject| db.execute("INSERT INTO alarms VALUES (?)", [subject]).map(drop);
    Ok(failing.iter().try_for_each(insert)?)
}

/// The first look comes one period after the start, when the links are up.
pub(crate) async fn keep_beating(host: Host) {
    // Held here as well, since a full disk is one of the things to tell of.
    let mut failing = host.database().write(load).await.unwrap_or_default();
    let mut reloads = host.runtime().reloads();
    let mut last = Instant::now();
    loop {
        let due = last + Duration::from_secs(host.config().values.heartbeat.seconds);
        if timeout_at(due, reloads.changed()).await.is_ok() {
            continue;
        }
        let config = host.config();
        if config.values.heartbeat.enabled {
            beat(&host, &config.values, &mut failing).await;
        }
        last = Instant::now();
    }
}

async fn beat(host: &Host, values: &Values, failing: &mut BTreeSet<String>) {
    let findings = findings(host, values).await;
    let warnings = host.outlook().refresh().await;
    let mut news = news(failing, &findings);
    news.extend(
        warnings.iter().filter(|it| !failing.contains(&it.subject)).map(ToString::to_string),
    );
    if !news.is_empty() {
        let to = values.heartbeat.output.as_ref().unwrap_or(&values.channels.defaults.output);
        let text = host.config().redact(format!("{}: {}", host.peers().my_name(), news.join("\n")));
        if let Err(error) = host.chats().deliver(to, &text).await {
            return tracing::warn!(%error, text, "the heartbeat will try again to tell this");
        }
    }
    let faults = findings.into_iter().filter(|(_, fault)| fault.is_some());
    let subjects = faults.map(|(subject, _)| subject);
    let now: BTreeSet<_> = subjects.chain(warnings.into_iter().map(|it| it.subject)).collect();
    if now != *failing {
        failing.clone_from(&now);
        // If this fails, a restart tells of a fault once more.
        drop(host.database().write(move |db| store(db, &now)).await);
    }
}

async fn findings(host: &Host, values: &Values) -> Vec<Finding> {
    let checks = host.ops().check_services().await.into_iter();
    let mut findings: Vec<_> = checks
        .map(|check| (check.subject, (check.health == Health::Fault).then_some(check.finding)))
        .collect();
    if values.heartbeat.peers && values.federation.network().is_some() {
        let members = host
            .peers()
            .list(true)
            .unwrap_or_default()
            .into_iter()
            .filter(|peer| peer.role.is_member());
        findings.extend(members.map(|peer| {
            (format!("peer {}", peer.name), (!peer.online).then(|| "it is offline".into()))
        }));
    }
    findings.push(("disk".into(), disk_fault(host, values.heartbeat.min_free_megabytes).await));
    findings
}

async fn disk_fault(host: &Host, least: u64) -> Option<String> {
    let home = host.home().path().to_owned();
    let disk =
        blocking(move || rustix::fs::statvfs(&home).map_err(|error| Error::at(&home, error)));
    let free = match disk.await {
        Ok(disk) => disk.f_bavail.saturating_mul(disk.f_frsize) / 1_000_000,
        Err(error) => return Some(error.to_string()),
    };
    let low = || format!("{free} MB are free, and heartbeat.minFreeMegabytes is {least}");
    (free < least).then(low).or_else(|| host.database().failure().map(|error| error.to_string()))
}
