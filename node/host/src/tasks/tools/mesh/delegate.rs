//! `mesh_delegate`: a task for another agent, here or on a peer, within the whole task's limits.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use hansa_agent::{Answer, Question, Risk, Tool};
use hansa_api::Ask;
use hansa_config::Routing;
use hansa_models::{Caller, Json};
use hansa_protocol::{Finish, NodeId};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Output, TurnContext, colleagues};
use crate::{
    routing::{Candidate, ModelPlan, ModelSource, Search, TaskPlan, Want, split_peer},
    runtime::HostedAgent,
    tasks::{
        envelope::AgentRequest,
        runner::{AgentContext, Delivery, PEERS_ANSWER},
    },
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Arguments {
    /// AGENT or AGENT@PEER; your own id starts a subagent
    to: String,
    /// All that it needs to know
    task: String,
    /// In seconds
    timeout: Option<f64>,
    /// Whether the answer must be JSON
    expects_structured_result: Option<bool>,
}

/// Boxed, because a turn holds this future and this future holds a turn.
pub(super) fn run(
    turn: TurnContext,
    arguments: Arguments,
    caller: Caller,
) -> BoxFuture<'static, Output> {
    async move {
        let Arguments { to, mut task, timeout, expects_structured_result } = arguments;
        let wants_json = expects_structured_result == Some(true);
        if wants_json {
            task += "\n\nAnswer with one JSON value and nothing else.";
        }
        let request =
            AgentRequest { text: task, session: next_subtask(&turn)?, ..AgentRequest::default() };
        let patience = timeout.filter(|seconds| *seconds > 0.0);
        let patience = patience.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let own = caller.child();
        let mut working =
            own.muted(|muted| async { hand_to(&turn, &to, request, &{ muted }).await }).boxed();
        let Ok(done) = tokio::time::timeout(patience.unwrap_or(Duration::MAX), &mut working).await
        else {
            own.cancel.cancel();
            drop(working.await);
            return Err(format!("{to} had not finished at the timeout, and was stopped"));
        };
        let Delivery { answer: Answer { text, finish, stopped }, files } = done?;
        let text = match (stopped, finish) {
            (Some(why), _) => return Err(format!("{why}; it had said: {text}")),
            (_, Finish::Cancelled) => return Err("it was cancelled".into()),
            _ if wants_json => {
                json_in(&text).ok_or_else(|| format!("its answer is not JSON: {text}"))?
            }
            (_, Finish::Length) => text + "\n[cut off at its limit of tokens or credits]",
            _ => text,
        };
        Ok(files.iter().fold(text, |text, path| format!("{text}\n[it sent the file {path}]")))
    }
    .boxed()
}

/// A subagent shares its task's mark, so only a task for a peer is a risk, and only a peer's answer is from outside.
pub(super) fn with_risk(tool: Tool, turn: &TurnContext) -> Tool {
    let asker = turn.clone();
    let risk = move |arguments: &Value| match addressee(&asker, arguments.text("/to")) {
        Ok(Addressee::Colleague(_)) | Err(_) => Risk::None,
        Ok(Addressee::Peers(_, Some(peer))) => {
            Risk::Peer(asker.runner.services.peers.name_of(peer))
        }
        Ok(Addressee::Peers(_, None)) => Risk::Other,
    };
    let asker = turn.clone();
    tool.risking(risk).reading(move |arguments, _| {
        matches!(addressee(&asker, arguments.text("/to")), Ok(Addressee::Peers(..)))
            .then(|| PEERS_ANSWER.into())
    })
}

enum Addressee<'a> {
    Colleague(&'a Arc<HostedAgent>),
    /// The agent's id, and the peer if one is named.
    Peers(&'a str, Option<NodeId>),
}

fn addressee<'a>(turn: &'a TurnContext, to: &'a str) -> Result<Addressee<'a>, String> {
    let (id, peer) = split_peer(Some(to.trim()));
    let id = id.ok_or("`to` is AGENT or AGENT@PEER")?;
    let colleague = colleagues(turn).find(|own| own.agent.id == id);
    if turn.runner.task.guest.is_some() && (peer.is_some() || colleague.is_none()) {
        return Err(format!("this host has no agent {to}, and a peer's task is never passed on"));
    }
    let peers = &turn.runner.services.peers;
    let peer = peer.map(|peer| peers.find(peer)).transpose().map_err(|error| error.to_string())?;
    let own = colleague.filter(|_| peer.is_none_or(|peer| peer == peers.me()));
    Ok(own.map_or(Addressee::Peers(id, peer), Addressee::Colleague))
}

/// Counts a delegation against the task's limits, and names its session.
fn next_subtask(turn: &TurnContext) -> Output {
    let limits = &turn.runner.config.values.defaults.limits;
    let mut bill = turn.runner.task.bill();
    if turn.agent.depth >= limits.depth {
        return Err(format!("defaults.limits.depth is {}, so do this yourself", limits.depth));
    } else if bill.subtasks >= limits.subtasks {
        return Err(format!(
            "defaults.limits.subtasks is {}, so do this yourself",
            limits.subtasks
        ));
    }
    bill.subtasks += 1;
    Ok(format!("{}-{:04x}", turn.runner.folder_name(), rand::random::<u16>()))
}

async fn hand_to(
    turn: &TurnContext,
    to: &str,
    request: AgentRequest,
    caller: &Caller,
) -> Result<Delivery, String> {
    let TurnContext { runner, agent } = turn;
    let own = match addressee(turn, to)? {
        Addressee::Colleague(own) => own,
        Addressee::Peers(id, peer) => return hand_to_peer(turn, id, peer, request, caller).await,
    };
    if !own.mesh.takes_work() {
        return Err(format!("the agent {} takes no tasks", own.agent.id));
    }
    let subagent = AgentContext::asked(
        own.clone(),
        models_of(turn, own).await?,
        &agent.grant,
        agent.depth + 1,
    );
    let answer = runner.take_turn(subagent, request, None, caller).await;
    Ok(Delivery { answer: answer.map_err(|refusal| refusal.reason)?, files: Vec::new() })
}

/// An agent with the same model as its asker thinks where that does, with the same consent.
async fn models_of(turn: &TurnContext, own: &HostedAgent) -> Result<ModelPlan, String> {
    let TurnContext { runner, agent: asker } = turn;
    if own.model == asker.own.model {
        return Ok(asker.models.clone());
    } else if runner.task.guest.is_some() {
        let serving = runner.config.serving_agent(&own.agent.id)?;
        let source = ModelSource::Here(serving.model_name.into(), serving.model);
        return Ok(ModelPlan { source, fallback: asker.models.fallback.clone() });
    }
    let mut ask = Ask::default();
    ask.agent = Some(own.agent.id.clone());
    let plan = runner
        .services
        .router
        .plan(&ask, asker.grant.trust, &runner.config, Default::default())
        .await;
    match plan.map_err(|error| error.to_string())? {
        TaskPlan::OwnAgent(_, models) => Ok(models),
        TaskPlan::PeerAgent(_) => Err(format!("the agent {} has no model", own.agent.id)),
    }
}

async fn hand_to_peer(
    turn: &TurnContext,
    id: &str,
    peer: Option<NodeId>,
    request: AgentRequest,
    caller: &Caller,
) -> Result<Delivery, String> {
    let TurnContext { runner, agent } = turn;
    let found = runner
        .services
        .router
        .candidates(&Search::new(Want::agent(id), peer), &runner.config)
        .await;
    let mut candidates = found.map_err(|_| {
        format!("no agent {id} is on offer there now; mesh_discover lists those that are")
    })?;
    match runner.config.values.federation.routing {
        Routing::Auto => {}
        Routing::Explicit => {
            return Err(
                "federation.routing is explicit, so only the owner sends a task to a peer".into()
            );
        }
        Routing::Ask => {
            candidates.truncate(1);
            ask_owner(turn, candidates.first(), &request.text, caller).await?;
        }
    }
    let ordered = runner.order_agent(&agent.own, false, candidates, request, caller).await;
    ordered.map_err(|refusal| refusal.reason)
}

async fn ask_owner(
    turn: &TurnContext,
    to: Option<&Candidate>,
    task: &str,
    caller: &Caller,
) -> Result<(), String> {
    let TurnContext { runner, agent } = turn;
    let terms = to.map(|Candidate { name, offer, .. }| {
        json!({ "to": format!("{}@{name}", offer.target.name()), "price": offer.price.to_string(), "task": task })
    });
    let terms = runner.config.redact(json!(terms).to_string());
    let question = Question {
        cause: runner.cause(agent.id(), &agent.grant),
        tool: super::DELEGATE.into(),
        arguments: terms,
        after_reading: None,
        site: None,
        patience: Duration::from_secs(runner.config.tools.limits.approval_seconds),
    };
    runner.services.access.oversight().approvals().ask(question, caller).await
}

/// Models often fence their JSON.
fn json_in(answer: &str) -> Option<String> {
    let bare = answer.trim().trim_start_matches("```json").trim_matches('`');
    serde_json::from_str::<Value>(bare).ok().map(|value| value.to_string())
}
