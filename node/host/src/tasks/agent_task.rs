//! A task for an agent: a turn of this host's, or an order to a peer's.

use std::sync::Arc;

use hansa_agent::Answer;
use hansa_api::{Ask, Result};
use hansa_config::Routing;
use hansa_models::{Caller, Message};
use hansa_protocol::{Refusal, TaskReport};

use super::{
    envelope::AgentRequest,
    runner::{Delivery, TaskRunner},
};
use crate::routing::{Candidate, TaskPlan, best_agent, skills::SkillMatch};

/// An [`Ask`], with where it is to run.
pub(super) struct AgentTask {
    pub(super) ask: Ask,
    /// It is an error only if the task can go to `skill_match`.
    pub(super) plan: Result<TaskPlan>,
    pub(super) skill_match: Option<SkillMatch>,
}

impl AgentTask {
    /// The id of the agent in its plan.
    pub(super) fn agent(&self) -> String {
        match &self.plan {
            Ok(TaskPlan::OwnAgent(own, _)) => own.agent.id.clone(),
            Ok(TaskPlan::PeerAgent(candidates)) => best_agent(candidates),
            Err(_) => String::new(),
        }
    }
}

impl TaskRunner {
    pub(super) async fn run_agent_task(
        self: &Arc<Self>,
        task: AgentTask,
        report: &mut TaskReport,
        caller: &Caller,
    ) -> Result<Answer, Refusal> {
        let AgentTask { ask, plan, skill_match } = task;
        let request = AgentRequest::new(ask, report.session.clone());
        if let Some(SkillMatch { skill, candidates }) = skill_match {
            let peer = best_peer(&candidates);
            if self.config.values.federation.routing == Routing::Auto {
                caller.notice(format!("this needs the skill {skill}, so it goes to {peer}")).await;
                let agent = best_agent(&candidates);
                let request = AgentRequest { skill: Some(skill), ..request.clone() };
                match self.hand_over(candidates, request, caller).await {
                    Err(refusal) if refusal.kind.is_unrun() && plan.is_ok() => {
                        caller.notice(format!("{refusal}; going on without that skill")).await;
                    }
                    outcome => {
                        report.agent = agent;
                        return outcome;
                    }
                }
            } else {
                let hint = format!(
                    "{peer} has a skill for this; a task that names the skill {skill} and that peer uses it"
                );
                caller.notice(hint).await;
            }
        }
        match plan.map_err(Refusal::failed)? {
            TaskPlan::OwnAgent(own, models) => {
                self.take_turn(self.first_agent(own, models), request, None, caller).await
            }
            TaskPlan::PeerAgent(candidates) => {
                if let Some(skill) = &request.skill {
                    let peer = best_peer(&candidates);
                    caller
                        .notice(format!("the skill {skill} is on {peer}, so the task goes there"))
                        .await;
                }
                self.hand_over(candidates, request, caller).await
            }
        }
    }

    /// Gives the whole task to a peer's agent.
    async fn hand_over(
        &self,
        candidates: Vec<Candidate>,
        request: AgentRequest,
        caller: &Caller,
    ) -> Result<Answer, Refusal> {
        let own =
            self.config.agents.first().ok_or_else(|| Refusal::failed("this host has no agent"))?;
        let session = request.session.clone();
        let prompt = request.text.clone();
        let delivery = self.order_agent(own, true, candidates, request, caller).await?;
        self.add_to_session(&own.agent.id, session, prompt, &delivery).await;
        Ok(delivery.answer)
    }

    /// Keeps a peer's answer in this host's session, so that the conversation can go on here.
    pub(super) async fn add_to_session(
        &self,
        agent: &str,
        session: String,
        prompt: String,
        delivery: &Delivery,
    ) {
        let saved: String = delivery.files.iter().map(|path| format!("\n[saved {path}]")).collect();
        let answer = format!("{}{saved}", delivery.answer.text);
        let session = self.services.sessions.enter(self.session(agent, session)).await;
        let is_new = session.steps_of(self.task.id).await.is_ok_and(|steps| steps.is_empty());
        if !is_new || answer.is_empty() {
            return;
        }
        let messages = vec![Message::new("user", prompt), Message::new("assistant", answer)];
        if let Err(error) =
            session.record(&self.cause(agent, self.task.asker.grant()), messages).await
        {
            tracing::error!(task = %self.task.id, %error, "the answer cannot be added to its session");
        }
    }
}

fn best_peer(candidates: &[Candidate]) -> String {
    candidates.first().map(|best| best.name.clone()).unwrap_or_default()
}
