//! The tools by which agents find each other, hand work over, and pass news on.

mod broadcast;
mod delegate;
mod discover;

use std::sync::Arc;

use hansa_agent::{Manner, Tool, Trust};

use crate::{
    config::MeshRole,
    local::LocalAgent,
    run::{Run, Seat},
};

type Output = Result<String, String>;

impl Run {
    pub(crate) fn mesh_tools(self: &Arc<Self>, seat: &Seat) -> Vec<Tool> {
        let (role, mut tools) = (seat.own.mesh.role, Vec::new());
        let with = || (self.clone(), Arc::new(seat.clone()));
        if role != MeshRole::Observer {
            let parameters =
                [("capability?", "string", "A label, a skill or a few words; default: all")];
            let (run, seat) = with();
            let find = move |arguments, _| run.clone().discover(seat.clone(), arguments);
            let about = "List the agents, here and on peers, that can take a task.";
            tools.push(
                Tool::new("mesh_discover", about, &parameters, find)
                    .with(Trust::Full, Manner::Reads),
            );
        }
        if role == MeshRole::Coordinator {
            let parameters = [
                ("to", "string", "AGENT or AGENT@PEER; your own id starts a subagent"),
                ("task", "string", "All that it needs to know"),
                ("timeout?", "number", "In seconds"),
                ("expectsStructuredResult?", "boolean", "Whether the answer must be JSON"),
            ];
            let about = format!(
                "Hand a task to an agent, in a fresh session. Your id is {}.",
                seat.own.agent.id
            );
            let (run, seat) = with();
            let hand =
                move |arguments, caller| run.clone().delegate(seat.clone(), arguments, caller);
            tools.push(
                Tool::new("mesh_delegate", &about, &parameters, hand)
                    .with(Trust::Full, Manner::Delegates),
            );
        }
        if role != MeshRole::Observer && self.local.agents.len() > 1 {
            let parameters =
                [("topic", "string", "A few words"), ("payload", "string", "The news")];
            let (run, seat) = with();
            let tell = move |arguments, _| run.clone().broadcast(seat.clone(), arguments);
            tools.push(Tool::new(
                "mesh_broadcast",
                "Tell the other agents of this host.",
                &parameters,
                tell,
            ));
        }
        tools
    }

    /// The agents of this host that `seat` can see.
    fn colleagues<'a>(&'a self, seat: &'a Seat) -> impl Iterator<Item = &'a Arc<LocalAgent>> {
        self.local
            .agents
            .iter()
            .filter(|other| other.mesh.is_public() || Arc::ptr_eq(other, &seat.own))
    }
}
