//! Words a host's next step as a command or a flag.

use hansa_api::{Error, Listing, NextStep};

/// The error, with its next step in its message.
pub(crate) fn advised(error: Error) -> Error {
    match error.next_step().map(words) {
        // After a list of reasons, it would seem to be about the last.
        Some(advice) if error.to_string().contains('\n') => error.completed(format!("\n{advice}")),
        Some(advice) => error.completed(format!("; {advice}")),
        None => error,
    }
}

/// A failure with all its causes, and any next step.
pub(crate) fn describe(failure: &anyhow::Error) -> String {
    let step = failure.downcast_ref::<Error>().and_then(Error::next_step);
    format!("{failure:#}{}", step.map(|step| format!("; {}", words(step))).unwrap_or_default())
}

pub(crate) fn words(step: &NextStep) -> String {
    match step {
        NextStep::See(list) => format!("see `hansa {}`", command(*list)),
        NextStep::SeeEntries(order) => format!("try `hansa ledger show {order}`"),
        NextStep::NamePeer(peer) => format!("add --peer {peer:?} to send it"),
        NextStep::NamePeers => "name each host that may have them with --peer".into(),
        NextStep::NameAgent(agents) => format!("add --agent {}", agents.join(" or --agent ")),
        NextStep::GetModel => {
            "run `hansa chat` to set one up, or ask a member to run `hansa share model`".into()
        }
        NextStep::SetSecret(name) => format!("run `hansa secret set {name}`"),
        NextStep::Resume => "run `hansa resume`".into(),
        NextStep::Join => "run `hansa federation create NAME` or `hansa join CODE`".into(),
        NextStep::Rejoin => {
            "this home was in one, so run `hansa rejoin ADDRESS` with any member's address".into()
        }
        NextStep::StopHost => "stop it with `hansa stop`, or use another --home".into(),
        NextStep::UseOtherHome => "use another --home".into(),
        NextStep::Replace => "use another --home, or --force to set it aside".into(),
        NextStep::UseRecoveryKey => "give that with --recovery-key FILE".into(),
        NextStep::BindLoopback => "or start with --bind loopback".into(),
    }
}

fn command(list: Listing) -> &'static str {
    match list {
        Listing::Agents => "agent list",
        Listing::Approvals => "approvals",
        Listing::Invites => "invite list",
        Listing::Keys => "key list",
        Listing::Pairings => "pair list",
        Listing::Partitions => "memory status",
        Listing::Peers => "peers",
        Listing::Runs => "workflow list",
        Listing::Schedules => "schedule list",
        Listing::Secrets => "secret list",
        Listing::Sessions => "sessions list",
        Listing::Shares => "share",
        Listing::Skills => "skills list",
        Listing::Tasks => "tasks list",
        Listing::Users => "user list",
    }
}
