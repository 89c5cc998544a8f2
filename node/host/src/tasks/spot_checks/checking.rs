//! One check: finding the checkers, and having each read the answer.

use hansa_api::Recheck;
use hansa_models::{Caller, ChatRequest};
use hansa_protocol::Refusal;
use hansa_spotcheck::{Challenge, Checker, Finding, Miss, Reading};

use super::{Case, SpotChecks};
use crate::{
    books::MeteredCall,
    peers::HostedCopy,
    routing::{Search, Want},
    runtime::{LoadedConfig, group_of},
    tasks::{
        Services,
        context::{TaskContext, TaskLimits},
        envelope::{self, CHALLENGE},
        orders::{Delivered, Orders},
        own_models::OwnCall,
    },
};

/// Stands for an agent in the count of tokens.
const USER: &str = "(spot checks)";

/// What the checkers have found of one task.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) findings: Vec<Finding>,
    pub(super) checked_by: Vec<String>,
}

impl Outcome {
    pub(super) fn miss(&self) -> Option<Miss> {
        self.findings.iter().find_map(|finding| finding.miss)
    }
}

/// Adds one task's outcome to a report that changes no verdict.
pub(super) fn add_to(report: &mut Recheck, outcome: Result<Outcome, String>) {
    let reason = match outcome {
        Ok(outcome) => {
            let miss = outcome.miss();
            report.checked += 1;
            report.misses += u64::from(miss.is_some());
            report.same_copy = outcome.findings.iter().all(|it| it.is_same_copy);
            report.checked_by = outcome.checked_by;
            miss.map(|miss| miss.to_string())
        }
        Err(why) => Some(format!("a task could not be checked: {why:.300}")),
    };
    report.reasons.extend(reason.filter(|new| !report.reasons.contains(new)));
}

impl SpotChecks<'_> {
    /// This host's own copy, or else the members who may see the prompt.
    pub(super) async fn checkers(
        &self,
        sought: &HostedCopy,
        is_public: bool,
        config: &LoadedConfig,
    ) -> Vec<HostedCopy> {
        let own = self.own_checker(sought, config).await;
        let mut members = self.services.peers.member_copies(sought, is_public, config);
        let has_name = |copy: &HostedCopy| sought.has_name(&copy.model);
        // A copy that has only the digest would pass a small model under a large one's name.
        if !own.iter().any(has_name) && members.iter().any(has_name) {
            members.retain(has_name);
            return members;
        }
        own.map_or(members, |own| vec![own])
    }

    pub(super) async fn own_checker(
        &self,
        sought: &HostedCopy,
        config: &LoadedConfig,
    ) -> Option<HostedCopy> {
        let Services { peers, runtime, .. } = self.services;
        // A server is asked for a model's digest and engine only once those are needed.
        let alike = peers.own_copies(sought, config);
        let groups = alike.iter().map(|it| group_of(&it.model).into()).collect();
        let models = alike.iter().flat_map(|it| config.models.get(&it.model)).collect();
        tokio::join!(runtime.look_briefly(groups), runtime.probe_briefly(models));
        peers.own_copies(sought, config).into_iter().find(|it| it.copy.traces.is_some())
    }

    /// Every checker gets every task. One that saw only another's misses would miss too often.
    pub(super) async fn examine(
        &self,
        case: &Case,
        sought: &HostedCopy,
        checkers: &[HostedCopy],
        config: &LoadedConfig,
    ) -> Result<Outcome, String> {
        let peers = &self.services.peers;
        let mut outcome = Outcome::default();
        let mut failure = String::new();
        for checker in checkers {
            let name = format!("{:.200}@{}", checker.model, peers.name_of(checker.host));
            match self.ask(checker, case, config).await {
                Ok(miss) => {
                    let is_own = checker.host == peers.me();
                    outcome.checked_by.push(name);
                    outcome.findings.push(Finding {
                        checker: if is_own { Checker::Own } else { Checker::Member(checker.host) },
                        is_same_copy: checker.copy.is_same_as(&sought.copy),
                        miss,
                    });
                }
                Err(refusal) => failure = config.redact(format!("{name}: {refusal}")),
            }
        }
        Some(outcome).filter(|it| !it.findings.is_empty()).ok_or(failure)
    }

    async fn ask(
        &self,
        checker: &HostedCopy,
        case: &Case,
        config: &LoadedConfig,
    ) -> Result<Option<Miss>, Refusal> {
        if case.refutation.is_some() {
            return Ok(case.refutation);
        }
        let (challenge, score) = case.claim.challenge(case.request.sampling(), &mut rand::rng());
        let readings = self.read(checker, case.request.clone(), &challenge, config).await?;
        let score =
            score(&readings).ok_or_else(|| Refusal::failed("it gave too few probabilities"))?;
        tracing::debug!(?score, "a spot check");
        Ok(score.miss())
    }

    async fn read(
        &self,
        checker: &HostedCopy,
        mut request: ChatRequest,
        challenge: &Challenge,
        config: &LoadedConfig,
    ) -> Result<Vec<Reading>, Refusal> {
        if checker.host != self.services.peers.me() {
            let challenge = serde_json::to_value(challenge).map_err(Refusal::failed)?;
            request.settings.insert(CHALLENGE.into(), challenge);
            request.max_tokens = Challenge::POSITIONS.try_into().unwrap_or(u32::MAX);
            let delivered = self.order(checker, request, config).await?;
            return envelope::parse(delivered.reply.text.as_bytes()).map_err(Refusal::failed);
        }
        let model = config.models.get(&checker.model).map_err(Refusal::failed)?;
        let call = OwnCall {
            config,
            model: &*model,
            metered: metered(&checker.model),
            user: None,
            peer: None,
        };
        Ok(self.services.own_models.read(call, request, challenge, &Caller::unheard()).await?.0)
    }

    /// An order to that very offer, paid like any other.
    pub(super) async fn order(
        &self,
        from: &HostedCopy,
        request: ChatRequest,
        config: &LoadedConfig,
    ) -> Result<Delivered, Refusal> {
        let Services { peers, router, meter, .. } = self.services;
        let search = Search::new(Want::model(&from.model), Some(from.host));
        let mut candidates = router.candidates(&search, config).await.map_err(Refusal::failed)?;
        candidates.retain(|it| it.offer.target.name() == from.model);
        let task = &TaskContext::errand(TaskLimits::default(), config);
        let federation = peers.federation().map_err(Refusal::failed)?;
        let orders = Orders { federation, router, meter, task, agent: USER, is_main_line: false };
        let max_tokens = request.max_tokens;
        orders.order(candidates, &envelope::encode(request)?, max_tokens, &Caller::unheard()).await
    }
}

pub(super) fn metered(model: &str) -> MeteredCall<'_> {
    MeteredCall { agent: USER, model, key: None }
}
