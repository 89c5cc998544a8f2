//! Writing the evidence against an offer, and checking another member's.

use hansa_api::{Error, Recheck, Result};
use hansa_models::ModelCopy;
use hansa_protocol::{Body, NodeId, SignedEntry, Verified, codec};
use hansa_spotcheck::{Evidence, Exhibit};

use super::{Case, SpotChecks, checking::add_to};
use crate::{peers::HostedCopy, runtime::LoadedConfig, verdicts::StoredMiss};

impl SpotChecks<'_> {
    /// The signed file with an offer's last misses. It holds their prompts and answers.
    pub async fn evidence(&self, peer: &str, model: Option<&str>) -> Result<String> {
        let peers = &self.services.peers;
        let federation = peers.federation()?;
        let accused = peers.find_other(peer)?;
        let name = peers.name_of(accused);
        let mut offers = self.known_offers(accused, model)?;
        offers.retain(|key| peers.verdicts.history(key).record.misses() > 0);
        let key = match offers.as_slice() {
            [only] => only.clone(),
            [] => return Err(Error::not_found(format!("no task of {name} has missed"))),
            several => {
                let models =
                    Vec::from_iter(several.iter().map(|key| key.model.as_str())).join(", ");
                return Err(Error::invalid(format!(
                    "{name} has misses for {models:.500}; name one model"
                )));
            }
        };
        let mut exhibits = Vec::new();
        for StoredMiss { order, request, result } in peers.verdicts.misses(key.clone()).await? {
            let is_receipt = |entry: &SignedEntry| {
                matches!(codec::decode(&entry.body), Ok(Body::Receipt(_)))
                    && entry.header.peek().is_ok_and(|header| header.author == accused)
            };
            let entries = federation.read_books(move |books| books.entries_of(order)).await?;
            let receipt = entries.into_iter().find(is_receipt);
            exhibits.extend(receipt.map(|receipt| Exhibit {
                receipt,
                request: request.into(),
                result,
            }));
        }
        if exhibits.is_empty() {
            return Err(Error::not_found(format!(
                "the tasks of {name} that missed have been deleted, or were too large to keep"
            )));
        }
        let evidence = Evidence { accuser: peers.me(), accused, model: key.model, exhibits };
        Ok(Evidence::write(Verified::sign(evidence, self.services.runtime.key()).signed()))
    }

    /// Checks the tasks in a file of evidence again, on this host's own copy and at fresh positions.
    pub async fn verify(&self, file: &str) -> Result<Recheck> {
        let peers = &self.services.peers;
        self.services.lifecycle.until_paused()?;
        let evidence = Evidence::read(file).map_err(Error::invalid)?;
        let tasks = evidence.proven_tasks().map_err(Error::invalid)?;
        let _checking = self.checking.lock().await;
        let config = self.services.runtime.config();
        let model = format!("{:.200}", evidence.model);
        let sought = self.as_offered(evidence.accused, &model, &config);
        let lacking =
            || Error::not_found(format!("this host has no copy of {model} that can check answers"));
        let checkers = [self.own_checker(&sought, &config).await.ok_or_else(lacking)?];
        let said_by = Some(peers.name_of(evidence.accuser));
        let mut report =
            Recheck { peer: peers.name_of(evidence.accused), model, said_by, ..Recheck::default() };
        for task in tasks {
            let outcome = match Case::of(&task.exhibit.request, &task.exhibit.result, task.usage) {
                Ok(case) => self.examine(&case, &sought, &checkers, &config).await,
                Err(why) => Err(why),
            };
            add_to(&mut report, outcome);
        }
        Ok(report)
    }

    /// What a model's own host says of it now, since its accuser could say anything.
    fn as_offered(&self, host: NodeId, model: &str, config: &LoadedConfig) -> HostedCopy {
        let peers = &self.services.peers;
        if host == peers.me() {
            return peers.own_copy(model, config);
        }
        let card = peers.joined().and_then(|federation| federation.peer(host)?.card);
        let offer = card.iter().flat_map(|card| &card.offers).find(|it| it.target.name() == model);
        let unstated =
            HostedCopy { host, model: model.into(), weights: None, copy: ModelCopy::default() };
        offer.map_or(unstated, |offer| HostedCopy::offered(host, offer))
    }
}
