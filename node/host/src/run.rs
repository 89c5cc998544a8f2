//! A task at work: a turn of one of this host's agents, or an order to a peer's.

use std::{path::Path, sync::Arc};

use hansa_agent::{Answer, Attachment, Cause, Reach, SessionKey, Toolbox, Trust, Turn};
use hansa_models::{Caller, Reply};
use hansa_protocol::{Finish, Refusal};

use crate::{
    Host,
    chain::Chain,
    config::Accepted,
    envelope::AgentRequest,
    local::{Local, LocalAgent},
    rank::{Candidate, best_agent},
    remote::{Delivered, Remote},
    route::{Link, Thinking},
    tree::Tree,
};

/// The tier that writes summaries, if it names a model of this host.
const SUMMARISER: &str = "fast";

/// A task keeps the config that it started with.
pub(crate) struct Run {
    pub(crate) host: Host,
    pub(crate) local: Arc<Local>,
    pub(crate) tree: Tree,
}

/// An agent's place in a task.
#[derive(Clone)]
pub(crate) struct Seat {
    pub(crate) own: Arc<LocalAgent>,
    pub(crate) thinking: Thinking,
    pub(crate) trust: Trust,
    /// How many delegations lie between it and the task's own agent.
    pub(crate) depth: u32,
}

impl Seat {
    /// The seat of the agent that the owner asked.
    pub(crate) fn first(own: Arc<LocalAgent>, thinking: Thinking) -> Self {
        Self { own, thinking, trust: Trust::Full, depth: 0 }
    }

    /// The seat of an agent that was asked by a peer or by another agent.
    pub(crate) fn asked(
        own: Arc<LocalAgent>,
        thinking: Thinking,
        trust: Trust,
        depth: u32,
    ) -> Self {
        let most = if own.mesh.accepts(Accepted::Task) { Trust::Full } else { Trust::ReadOnly };
        Self { own, thinking, trust: trust.min(most), depth }
    }
}

impl Run {
    /// `resumed` is for a turn that a restart broke off: see [`Turn::resumed`].
    pub(crate) async fn take_turn(
        self: &Arc<Self>,
        seat: Seat,
        request: AgentRequest,
        resumed: Option<(u32, Reply)>,
        caller: &Caller,
    ) -> Result<Answer, Refusal> {
        let (host, kit, agent) = (&self.host.0, &self.local.kit, &seat.own.agent);
        let entering = host.sessions.enter(self.session(&agent.id, request.session));
        let Some(session) = caller.cancel.run_until_cancelled(entering).await else {
            return Ok(Answer::new(String::new(), Finish::Cancelled));
        };
        if let Link::Here(_, model) = &seat.thinking.link {
            self.host.probe_briefly(vec![model.clone()]).await;
        }
        let workspace = self.workspace(&seat.own);
        let inbox = Path::new("inbox").join(self.folder_name());
        let has_tools = seat.trust > Trust::None && seat.thinking.link.capacity().tools;
        let prompt = Attachment::prompt(
            &request.text,
            &request.files,
            (workspace, &inbox, has_tools),
            &kit.secrets,
        );
        let shared = self.tree.guest.as_ref().map(|guest| guest.shared.clone()).unwrap_or_default();
        let reach = Reach {
            cause: self.cause(&agent.id),
            trust: seat.trust,
            workspace: workspace.into(),
            shared,
        };
        let (library, mut own) = (self.host.library().await, self.mesh_tools(&seat));
        own.extend(self.memory_tools(&seat).await);
        let toolbox =
            Toolbox::new((agent, kit, &host.oversight), reach, &library, own, caller).await;
        let mut notes = self.broadcasts_to(&seat.own).await;
        if has_tools && self.tree.guest.is_none() && toolbox.has("mesh_delegate") {
            notes.insert_str(0, &self.host.hint_at_skills(&request.text, &self.local).await);
        }
        if toolbox.has("memory_search") {
            // A turn can do without.
            notes.insert_str(0, &self.recalled(&seat, &request.text).await.unwrap_or_default());
        }
        let turn = Turn {
            session: &session,
            prompt: prompt.map_err(Refusal::declined)?,
            skill: request.skill.as_deref(),
            notes,
            toolbox,
            model: &Chain::new(self, &agent.id, seat.thinking.clone(), seat.depth == 0),
            summariser: &self.summariser(&seat),
            max_tokens: self.max_tokens(),
            resumed,
        };
        turn.take(caller).await
    }

    pub(crate) fn summariser<'a>(&'a self, seat: &'a Seat) -> Chain<'a> {
        let name = self.local.untier(SUMMARISER);
        let fallback = if let Link::Here(own, _) = &seat.thinking.link {
            vec![own.clone()]
        } else {
            Vec::new()
        };
        let fast = self
            .local
            .models
            .get(name)
            .map(|model| Thinking { link: Link::Here(name.into(), model), fallback });
        Chain::new(self, &seat.own.agent.id, fast.unwrap_or_else(|_| seat.thinking.clone()), false)
    }

    /// Hands the request to a peer's agent, and saves the files that come back for `own`.
    pub(crate) async fn order_agent(
        &self,
        (own, is_main_line): (&LocalAgent, bool),
        candidates: Vec<Candidate>,
        mut request: AgentRequest,
        caller: &Caller,
    ) -> Result<(Answer, Vec<String>), Refusal> {
        let secrets = &self.local.kit.secrets;
        request.text = secrets.redact(request.text);
        request.files = request.files.into_iter().map(|file| file.redacted(secrets)).collect();
        if is_main_line {
            request.sampling.clone_from(&self.tree.sampling);
        }
        let order = (serde_json::to_vec(&request).map_err(Refusal::failed)?, self.max_tokens());
        let agent = best_agent(&candidates);
        let delivered = self.remote(&agent, is_main_line)?.order(candidates, order, caller).await?;
        Ok(self.receive(own, delivered, caller).await)
    }

    /// Each delivery has a folder of its own, so a peer's file replaces nothing. The answer is paid
    /// for and stands, even if a file cannot be saved.
    pub(crate) async fn receive(
        &self,
        own: &LocalAgent,
        (reply, trailer): Delivered,
        caller: &Caller,
    ) -> (Answer, Vec<String>) {
        let (files, stopped) =
            (&trailer.files, trailer.stopped.map(|why| format!("on the peer, {why:.300}")));
        // The provider has given each as a notice already.
        reply.adapted.notes().iter().for_each(|note| _ = self.tree.bill().adapted.add(note));
        let output = Path::new(&own.agent.persona.output_dir);
        let mut names = (1..).map(|n: u32| match n {
            1 => output.join(self.folder_name()),
            _ => output.join(format!("{}-{n}", self.folder_name())),
        });
        let workspace = &own.agent.workspace;
        let mut paths = Vec::new();
        let saved = Attachment::check(files).and_then(|()| {
            // Held while the folder is chosen and filled, so that two deliveries get two.
            let mut bill = self.tree.bill();
            let folder = names
                .find(|name| files.is_empty() || !workspace.join(name).exists())
                .unwrap_or_default();
            files.iter().try_for_each(|file| {
                let path = workspace.join(file.save(workspace, &folder)?).display().to_string();
                bill.files.push(path.clone());
                paths.push(path);
                Ok(())
            })
        });
        if let Err(why) = saved {
            caller.notice(format!("the files that came back were not all saved: {why}")).await;
        }
        (Answer { text: reply.text, finish: reply.finish, stopped }, paths)
    }

    pub(crate) fn remote<'a>(
        &'a self,
        agent: &'a str,
        is_main_line: bool,
    ) -> Result<Remote<'a>, Refusal> {
        let (host, federation) = (&self.host.0, self.host.federation().map_err(Refusal::failed)?);
        let (records, meter) = (&host.records, &host.meter);
        Ok(Remote { federation, records, meter, tree: &self.tree, agent, is_main_line })
    }

    pub(crate) fn session(&self, agent: &str, name: String) -> SessionKey {
        SessionKey {
            owner: self.tree.guest.as_ref().map(|guest| guest.id),
            agent: agent.into(),
            name,
        }
    }

    pub(crate) fn cause(&self, agent: &str) -> Cause {
        let peer = self.tree.guest.as_ref().map(|guest| guest.name.clone());
        Cause::new(self.tree.task, agent, peer, self.tree.key_name().map(Into::into))
    }

    pub(crate) fn max_tokens(&self) -> u32 {
        self.tree.max_tokens.unwrap_or(self.local.values.defaults.max_tokens)
    }

    fn workspace<'a>(&'a self, own: &'a LocalAgent) -> &'a Path {
        self.tree.guest.as_ref().map_or(&own.agent.workspace, |guest| &guest.workspace)
    }

    pub(crate) fn folder_name(&self) -> String {
        format!("{:.8}", self.tree.task.to_string())
    }
}
