//! What the owner has chosen to share, and the offers that follow from it.

use hansa_federation::Terms;
use hansa_protocol::{Card, Credits, NodeId, Offer, Price, Target, codec};
use hansa_store::{Schema, StoreError};
use rusqlite::Connection;

use crate::{Error, Host, Result, api::Share, local::Local};

pub(crate) const SCHEMA: Schema = Schema {
    name: "shares",
    steps: &["
        CREATE TABLE shares (
            offer TEXT PRIMARY KEY, input_micro INTEGER NOT NULL, output_micro INTEGER NOT NULL,
            only_with BLOB NOT NULL
        ) STRICT;
    "],
};

struct Row {
    target: Target,
    price: Price,
    with: Vec<NodeId>,
}

fn target(offer: &str) -> Result<Target> {
    match offer.split_once(':') {
        Some(("model", name)) => Ok(Target::Model(name.into())),
        Some(("agent", id)) => Ok(Target::Agent(id.into())),
        _ => Err(Error::invalid(format!("{offer:?} is neither model:GROUP/NAME nor agent:ID"))),
    }
}

fn load(db: &Connection) -> Result<Vec<Row>, StoreError> {
    let mut query = db.prepare("SELECT * FROM shares ORDER BY offer")?;
    let rows = query.query_map([], |row| row.try_into())?;
    rows.map(|row| {
        let (offer, input, output, with): (String, u64, u64, Vec<u8>) = row?;
        Ok(Row {
            target: target(&offer).map_err(StoreError::damaged)?,
            price: Price { input: Credits(input), output: Credits(output) },
            with: codec::decode(&with).map_err(StoreError::damaged)?,
        })
    })
    .collect()
}

/// A share stays when its model leaves the config, and is on offer again when the model is back.
fn offer(row: &Row, local: &Local) -> Result<Offer, String> {
    let capacity = match &row.target {
        Target::Model(name) => local.model(name)?.capacity(),
        Target::Agent(id) => local.serving_agent(id)?.2.capacity(),
    };
    Ok(Offer {
        target: row.target.clone(),
        price: row.price,
        max_tokens: capacity.max_tokens,
        context_window: capacity.context_window,
        with: row.with.clone(),
    })
}

impl Host {
    /// Offers a model or an agent to the federation, or changes the terms of an offer.
    pub async fn share(&self, share: Share) -> Result<Vec<Share>> {
        let _changing = self.0.changing.lock().await;
        let federation = self.federation()?;
        if share.price.input.max(share.price.output) > Credits::MAX {
            return Err(Error::invalid(format!("the highest price is {}", Credits::MAX)));
        }
        let with = share.with.iter().map(|peer| self.find_member(peer)).collect::<Result<_>>()?;
        let row = Row { target: target(&share.offer)?, price: share.price, with };
        let mut offers = self.terms().await?.offers;
        offers.push(offer(&row, &self.local()).map_err(Error::not_found)?);
        if codec::encode(&offers).len() > Card::MAX_BYTES / 2 {
            return Err(Error::refused("this host's card is full; unshare something first"));
        }
        let Row { target, price, with } = row;
        let columns = (target.to_string(), price.input.0, price.output.0, codec::encode(&with));
        let sql = "INSERT OR REPLACE INTO shares VALUES (?, ?, ?, ?)";
        self.0.db.write(move |db| Ok(db.execute(sql, columns)?)).await?;
        federation.set_terms(self.terms().await?).await;
        self.shares().await
    }

    /// Withdraws `model:GROUP/NAME` or `agent:ID`. Tasks already accepted still finish.
    pub async fn unshare(&self, offer: &str) -> Result<Vec<Share>> {
        let _changing = self.0.changing.lock().await;
        let (federation, name) = (self.federation()?, target(offer)?.to_string());
        let sql = "DELETE FROM shares WHERE offer = ?";
        if self.0.db.write(move |db| Ok(db.execute(sql, [name])?)).await? == 0 {
            return Err(Error::not_found(format!(
                "{offer} is not shared; `hansa share` lists what is"
            )));
        }
        federation.set_terms(self.terms().await?).await;
        self.shares().await
    }

    /// What this host shares.
    pub async fn shares(&self) -> Result<Vec<Share>> {
        let (local, federation) = (self.local(), self.federation()?);
        let isolated = local.values.federation.is_isolated();
        let isolated = isolated.then(|| "federation.economy.mode is isolated".to_owned());
        let report = |row: Row| Share {
            offer: row.target.to_string(),
            price: row.price,
            with: row.with.iter().map(|member| federation.name_of(*member)).collect(),
            problem: offer(&row, &local).err().or(isolated.clone()),
        };
        Ok(self.0.db.write(load).await?.into_iter().map(report).collect())
    }

    pub(crate) async fn terms(&self) -> Result<Terms> {
        let (local, rows) = (self.local(), self.0.db.write(load).await?);
        let settings = &local.values.federation;
        let rows = rows.iter().filter(|_| !settings.is_isolated());
        Ok(Terms {
            offers: rows.filter_map(|row| offer(row, &local).ok()).collect(),
            slots: settings.max_concurrent_tasks,
            limits: settings.limits(),
        })
    }
}
