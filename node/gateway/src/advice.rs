//! Words a host's next step for a program's user, who may not be the host's owner.

use hansa_api::{Error, NextStep};

/// The error, with its next step in its message. `name_peer` says how this API names a peer.
pub(crate) fn advised(error: Error, name_peer: &str) -> Error {
    let owner = |command: &str| format!("the host's owner can run `hansa {command}`");
    let advice = match error.next_step() {
        Some(NextStep::NamePeer(_)) => format!("here, {name_peer}"),
        Some(NextStep::NameAgent(agents)) => format!("name the agent: {}", agents.join(" or ")),
        Some(NextStep::GetModel) => format!("{} to set one up", owner("chat")),
        Some(NextStep::SetSecret(name)) => owner(&format!("secret set {name}")),
        Some(NextStep::Resume) => owner("resume"),
        Some(NextStep::Join) => owner("join CODE"),
        _ => return error,
    };
    error.completed(format!("; {advice}"))
}
