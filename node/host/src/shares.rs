//! What the owner has chosen to share, and the offers that follow from it.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use hansa_agent::skills::Library;
use hansa_federation::Terms;
use hansa_protocol::{Card, Credits, NodeId, Offer, Price, SkillCard, Target, codec};
use hansa_store::{Schema, StoreError};
use rusqlite::Connection;

use crate::{Error, Home, Host, Result, api::Share, home::FOLDERS, local::Local};

pub(crate) const SCHEMA: Schema = Schema {
    name: "shares",
    steps: &["
        CREATE TABLE shares (
            offer TEXT PRIMARY KEY, input_micro INTEGER NOT NULL, output_micro INTEGER NOT NULL,
            only_with BLOB NOT NULL
        ) STRICT;
    "],
};

/// The part of a card for offers, and the part for their skills. Addresses have the rest.
const OFFER_BYTES: usize = Card::MAX_BYTES / 4;
const SKILL_BYTES: usize = Card::MAX_BYTES / 2;

enum Shared {
    Offer(Target),
    Folder(PathBuf),
}

impl Shared {
    fn parse(offer: &str) -> Result<Self> {
        match offer.split_once(':') {
            Some(("model", name)) => Ok(Self::Offer(Target::Model(name.into()))),
            Some(("agent", id)) => Ok(Self::Offer(Target::Agent(id.into()))),
            Some(("folder", path)) if path.starts_with('/') => {
                Ok(Self::Folder(Path::new(path).components().collect()))
            }
            _ => Err(Error::invalid(format!(
                "{offer:?} is none of model:GROUP/NAME, agent:ID and folder:/PATH"
            ))),
        }
    }
}

impl fmt::Display for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Offer(target) => target.fmt(f),
            Self::Folder(path) => write!(f, "folder:{}", path.display()),
        }
    }
}

struct Row {
    shared: Shared,
    price: Price,
    with: Vec<NodeId>,
}

fn load(db: &Connection) -> Result<Vec<Row>, StoreError> {
    let mut query = db.prepare_cached("SELECT * FROM shares ORDER BY offer")?;
    let rows = query.query_map([], |row| row.try_into())?;
    rows.map(|row| {
        let (offer, input, output, with): (String, u64, u64, Vec<u8>) = row?;
        Ok(Row {
            shared: Shared::parse(&offer).map_err(StoreError::damaged)?,
            price: Price { input: Credits(input), output: Credits(output) },
            with: codec::decode(&with).map_err(StoreError::damaged)?,
        })
    })
    .collect()
}

pub(crate) fn folders_for(db: &Connection, peer: NodeId) -> Result<Vec<PathBuf>, StoreError> {
    let open = load(db)?.into_iter().filter(|row| row.with.is_empty() || row.with.contains(&peer));
    Ok(open
        .filter_map(|row| if let Shared::Folder(path) = row.shared { Some(path) } else { None })
        .collect())
}

/// A share stays when its model leaves the config, and is on offer again when the model is back.
fn offer(row: &Row, local: &Local, home: &Home) -> Result<Option<Offer>, String> {
    let (target, model, labels) = match &row.shared {
        Shared::Folder(path) => return home.check_shareable(path).map(|()| None),
        Shared::Offer(target @ Target::Model(name)) => {
            (target, local.models.get(name)?, Vec::new())
        }
        Shared::Offer(target @ Target::Agent(id)) => {
            let (own, _, model) = local.serving_agent(id)?;
            let labels = own.mesh.capabilities.iter().take(32).map(|label| format!("{label:.64}"));
            (target, model, labels.collect())
        }
    };
    let capacity = model.capacity();
    let plain = Offer::new(target.clone(), row.price, capacity.max_tokens, capacity.context_window);
    Ok(Some(Offer { with: row.with.clone(), tools: capacity.tools, labels, ..plain }))
}

/// Puts the agents' skills on their offers, but not the bundled ones, which every host has. If they
/// do not fit, they are cut shorter, and then the last are left out.
fn add_skills(offers: &mut [Offer], local: &Local, library: &Library) {
    let agent = |offer: &Offer| {
        local.agent(offer.target.name()).filter(|_| matches!(offer.target, Target::Agent(_)))
    };
    let room = SKILL_BYTES / offers.iter().filter_map(agent).count().max(1);
    for offer in offers {
        let Some(own) = agent(offer) else { continue };
        let shelf = library.shelf(own.agent.skills.as_deref());
        let cards = shelf.iter().filter(|skill| skill.folder().is_some()).map(|skill| &skill.card);
        let cut = |chars: usize| {
            cards.clone().map(move |card| SkillCard {
                name: card.name.clone(),
                description: format!("{:.chars$}", card.description),
                keywords: card.keywords.iter().take(chars / 16).cloned().collect(),
                triggers: card.triggers.iter().take(chars / 16).cloned().collect(),
            })
        };
        let size = |card: &SkillCard| codec::encode(card).len();
        let fits = |chars: &usize| cut(*chars).map(|card| size(&card)).sum::<usize>() <= room;
        let mut left = room;
        let has_room =
            |card: &SkillCard| left.checked_sub(size(card)).map(|rest| left = rest).is_some();
        offer.skills =
            cut([1024, 256, 64].into_iter().find(fits).unwrap_or(0)).take_while(has_room).collect();
    }
}

impl Home {
    /// Of the home, only its workspace and its skills can be shared: the rest holds the key.
    pub(crate) fn check_shareable(&self, folder: &Path) -> Result<(), String> {
        let real = |path: &Path| {
            path.canonicalize().map_err(|error| format!("{}: {error}", path.display()))
        };
        let (found, home) = (real(folder)?, real(self.path())?);
        let is_open = FOLDERS.iter().any(|name| found.starts_with(home.join(name)));
        let fault = if !found.is_dir() {
            "is not a folder"
        } else if found != folder {
            "is a link; share the folder that it leads to"
        } else if home.starts_with(&found) || (found.starts_with(&home) && !is_open) {
            "would show the host's home, which holds its key and its secrets"
        } else {
            return Ok(());
        };
        Err(format!("{} {fault}", folder.display()))
    }
}

impl Host {
    /// Offers a model or an agent to the federation, lets peers' tasks read a folder, or changes
    /// the terms of either.
    pub async fn share(&self, share: Share) -> Result<Vec<Share>> {
        let _changing = self.0.changing.lock().await;
        self.federation()?;
        if share.price.input.max(share.price.output) > Credits::MAX {
            return Err(Error::invalid(format!("the highest price is {}", Credits::MAX)));
        }
        let with = share.with.iter().map(|peer| self.find_member(peer)).collect::<Result<_>>()?;
        let mut row = Row { shared: Shared::parse(&share.offer)?, price: share.price, with };
        let (local, name) = (self.local(), row.shared.to_string());
        let mut others = self.0.db.write(load).await?;
        others.retain(|other| other.shared.to_string() != name);
        let mut offers =
            Vec::from_iter(offer(&row, &local, &self.0.home).map_err(Error::not_found)?);
        offers.extend(others.iter().flat_map(|row| offer(row, &local, &self.0.home)).flatten());
        if codec::encode(&offers).len() > OFFER_BYTES {
            return Err(Error::refused("this host's card is full; unshare something first"));
        } else if let Shared::Folder(path) = &row.shared {
            let is_twin = |other: &&Row| matches!(&other.shared, Shared::Folder(twin) if twin.file_name() == path.file_name());
            if let Some(Row { shared, .. }) = others.iter().find(is_twin) {
                return Err(Error::refused(format!(
                    "tasks see a folder by its last name, and {shared} has the same"
                )));
            } else if ![Price::DEFAULT, Price::FREE].contains(&row.price) {
                return Err(Error::invalid("a folder has no price; the agent that reads it has"));
            }
            row.price = Price::FREE;
        }
        let columns = (name, row.price.input.0, row.price.output.0, codec::encode(&row.with));
        let sql = "INSERT OR REPLACE INTO shares VALUES (?, ?, ?, ?)";
        self.0.db.write(move |db| Ok(db.execute(sql, columns)?)).await?;
        self.publish().await?;
        self.shares().await
    }

    /// Withdraws a share. Tasks already accepted still finish, unless they could read that folder.
    pub async fn unshare(&self, offer: &str) -> Result<Vec<Share>> {
        let _changing = self.0.changing.lock().await;
        self.federation()?;
        let (name, sql) = (Shared::parse(offer)?.to_string(), "DELETE FROM shares WHERE offer = ?");
        if self.0.db.write(move |db| Ok(db.execute(sql, [name])?)).await? == 0 {
            return Err(Error::not_found(format!(
                "{offer} is not shared; `hansa share` lists what is"
            )));
        }
        self.publish().await?;
        self.shares().await
    }

    /// What this host shares.
    pub async fn shares(&self) -> Result<Vec<Share>> {
        let (local, federation) = (self.local(), self.federation()?);
        let report = |row: Row| Share {
            offer: row.shared.to_string(),
            price: row.price,
            with: row.with.iter().map(|member| federation.name_of(*member)).collect(),
            problem: offer(&row, &local, &self.0.home)
                .err()
                .or(self.why_closed(&local).map(Into::into)),
        };
        Ok(self.0.db.write(load).await?.into_iter().map(report).collect())
    }

    fn why_closed(&self, local: &Local) -> Option<&'static str> {
        let isolated =
            local.values.federation.is_isolated().then_some("federation.economy.mode is isolated");
        isolated.or(self.is_paused().then_some("this host is paused"))
    }

    /// Puts a change of shares, skills or settings into effect. The caller holds `changing`.
    pub(crate) async fn publish(&self) -> Result<()> {
        self.0.grants.send_replace(());
        if let Some(federation) = self.0.federation.get() {
            federation.set_terms(self.terms().await?).await;
        }
        Ok(())
    }

    pub(crate) async fn terms(&self) -> Result<Terms> {
        let (local, rows) = (self.local(), self.0.db.write(load).await?);
        let rows = rows.iter().filter(|_| self.why_closed(&local).is_none());
        let mut offers: Vec<_> =
            rows.flat_map(|row| offer(row, &local, &self.0.home)).flatten().collect();
        if offers.iter().any(|offer| matches!(offer.target, Target::Agent(_))) {
            add_skills(&mut offers, &local, &*self.library().await);
        }
        let settings = &local.values.federation;
        Ok(Terms { offers, slots: settings.max_concurrent_tasks, limits: settings.limits() })
    }
}
