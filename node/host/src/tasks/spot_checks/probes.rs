//! Checks with prompts of this host's own making: of a peer's offers, and of its own.

use hansa_api::{Error, Recheck, Result, SpotCheck};
use hansa_federation::now;
use hansa_models::{Caller, ChatRequest, Message};
use hansa_protocol::{Target, Verdict};
use hansa_spotcheck::{Claim, Evidence, Trace};

use super::{
    Case, SpotChecks,
    checking::{add_to, metered},
    is_meant, observe,
};
use crate::{
    peers::HostedCopy, runtime::LoadedConfig, tasks::own_models::OwnCall, verdicts::PaidTask,
};

/// Enough for an alarm, if all miss.
const PROBES: usize = Evidence::EXHIBITS;
const ANSWER_TOKENS: u32 = 40;
/// With its prompt, and a usual template.
const PROBE_TOKENS: u64 = 100;

fn probe() -> ChatRequest {
    let prompt = hansa_spotcheck::probe(&mut rand::rng());
    ChatRequest::new(vec![Message::new("user", prompt)], ANSWER_TOKENS)
}

impl SpotChecks<'_> {
    /// Orders a few answers from each of a member's models, or from one, and checks them. Any member
    /// with the model may be the checker.
    pub async fn probe(&self, peer: &str, model: Option<&str>) -> Result<Vec<SpotCheck>> {
        let peers = &self.services.peers;
        self.services.lifecycle.until_paused()?;
        let config = self.services.runtime.config();
        if config.values.federation.spot_checks.rate == 0.0 {
            return Err(Error::refused("federation.spotChecks.rate is 0, so nothing is checked"));
        }
        let id = peers.find_other(peer)?;
        let distrusted = peers.verdicts.distrusted();
        let card = peers.federation()?.peer(id).and_then(|it| it.card);
        let offers = card.iter().flat_map(|card| &card.offers).filter(|offer| {
            matches!(&offer.target, Target::Model(name) if is_meant(model, name))
                && offer.is_open_to(peers.me())
        });
        let offers: Vec<_> = offers.map(|offer| HostedCopy::offered(id, offer)).collect();
        if offers.is_empty() {
            let what = model.map_or("model".into(), |model| format!("model {model:.200}"));
            return Err(Error::not_found(format!(
                "{} offers this host no {what}",
                peers.name_of(id)
            )));
        }
        for offer in offers {
            if offer.copy.traces.is_none()
                || distrusted.verdict(id, &offer.model) == Some(Verdict::Failed)
                || self.checkers(&offer, true, &config).await.is_empty()
            {
                continue;
            }
            // Those of earlier offers are checked by now, so the budget counts them.
            let budget = config.values.federation.spot_checks.daily_tokens;
            if budget.saturating_sub(peers.verdicts.spent(now().day()))
                < PROBES as u64 * PROBE_TOKENS
            {
                return Err(Error::refused(
                    "too little of today's federation.spotChecks.dailyTokens is left",
                ));
            }
            for _ in 0..PROBES {
                let paid =
                    self.order(&offer, probe(), &config).await.map_err(Error::unavailable)?.paid;
                paid.into_iter()
                    .for_each(|it| observe(self.services, PaidTask { is_probe: true, ..it }));
            }
            self.run_due(Some(peer)).await?;
        }
        peers.spot_checks(Some(peer))
    }

    /// Has this host's shared models, or one, write a few answers, and checks those as a client would:
    /// with other members' copies, or with no other at hand, with the model itself.
    pub async fn check_own(&self, model: Option<&str>) -> Result<Vec<Recheck>> {
        let peers = &self.services.peers;
        peers.federation()?;
        self.services.lifecycle.until_paused()?;
        let _checking = self.checking.lock().await;
        let config = self.services.runtime.config();
        let mut names = self.services.shares.model_names();
        names.sort();
        names.dedup();
        names.retain(|name| {
            is_meant(model, name)
                && config.models.copy(name).traces.is_some()
                && self.services.shares.has_traces(name, &config)
                && !config.models.is_paid(name)
        });
        if names.is_empty() {
            let what = model.map_or("model".into(), |model| format!("model {model:.200}"));
            return Err(Error::not_found(format!("this host shares no {what} with traces")));
        }
        let mut reports = Vec::new();
        for name in names {
            let own = peers.own_copy(&name, &config);
            let mut checkers = peers.member_copies(&own, true, &config);
            checkers.extend(checkers.is_empty().then(|| own.clone()));
            let mut report = Recheck { peer: peers.my_name(), model: name, ..Recheck::default() };
            for _ in 0..PROBES {
                let outcome = match self.own_case(&own.model, &config).await {
                    Ok(case) => self.examine(&case, &own, &checkers, &config).await,
                    Err(why) => Err(why),
                };
                add_to(&mut report, outcome);
            }
            reports.push(report);
        }
        Ok(reports)
    }

    async fn own_case(&self, name: &str, config: &LoadedConfig) -> Result<Case, String> {
        let request = probe();
        let traced = ChatRequest { trace_depth: Some(Trace::DEPTH), ..request.clone() };
        let model = config.models.get(name)?;
        let call =
            OwnCall { config, model: &*model, metered: metered(name), user: None, peer: None };
        let reply = self.services.own_models.complete(call, traced, &Caller::unheard()).await;
        let reply = reply.map_err(|broken| config.redact(broken.refusal.reason))?;
        let claim = Claim {
            trace: reply.trace.ok_or("its server sent no trace")?,
            input_tokens: reply.usage.input_tokens,
            output_tokens: reply.usage.output_tokens,
        };
        Case::new(request, claim, &reply.text)
    }
}
