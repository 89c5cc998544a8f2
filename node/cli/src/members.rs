//! `federation create`, `invite`, `join`, `rejoin`, `leave`, `revoke`, `promote` and `demote`.

use std::{fs::File, io::Read, path::PathBuf, time::Duration};

use anyhow::{Context as _, Result, ensure};
use clap::{Args, Subcommand};
use hansa_api::{Invitation, PeerReport, RosterChange, Status};
use hansa_gateway::api::{Founded, Founding, Inviting, Joining, MemberChange, Rejoining};
use hansa_protocol::{Credits, NodeId};
use serde_json::Value;

use crate::{context::Context, daemon, term, when};

#[derive(Args)]
pub(crate) struct Create {
    name: String,
    /// What each member starts with, in FC. The founder can raise it later [default: 1000]
    #[arg(long, value_name = "FC")]
    allowance: Option<Credits>,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Invite {
    /// How long it works, such as 30m, 1h or 7d
    #[arg(long, default_value = "1h", value_parser = when::duration)]
    expires: Duration,
    /// The one node id that may use it
    #[arg(long = "for", value_name = "NODE_ID")]
    only_for: Option<NodeId>,
    #[command(subcommand)]
    open: Option<OpenInvites>,
}

#[derive(Subcommand)]
enum OpenInvites {
    /// The invites that could still be used
    List,
    /// Void an invite
    Cancel {
        /// Its id, or the invite itself
        id: String,
    },
}

#[derive(Args)]
pub(crate) struct Join {
    /// The invite; `-` reads it from standard input
    #[arg(required = true)]
    code: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Rejoin {
    /// Any member's host, host:port or multiaddr [default: federation.peers]
    address: Option<String>,
}

#[derive(Args)]
pub(crate) struct Member {
    /// The member's name, its node id, or a unique prefix
    peer: String,
    /// Act with the founder's powers, from any member
    #[arg(long, value_name = "FILE")]
    recovery_key: Option<PathBuf>,
}

pub(crate) async fn create(cx: &Context, create: Create) -> Result<()> {
    let founding = Founding { name: create.name, allowance_micro: create.allowance };
    let founded: Founded = daemon::host_for(cx).await?.post(&["federation"], &founding).await?;
    cx.report(&founded, |Founded { host, .. }| format!("{} founded {}", host.name, founding.name))?;
    let file = founded.recovery_key_file.display();
    term::hint(&format!("{file} has the founder's powers: move it off this machine, and keep it"));
    term::hint("next: `hansa share model GROUP/NAME`, and `hansa invite` for each friend");
    Ok(())
}

pub(crate) async fn invite(cx: &Context, invite: Invite) -> Result<()> {
    let client = cx.client()?;
    match invite.open {
        None => {
            let inviting =
                Inviting { seconds: invite.expires.as_secs(), only_for: invite.only_for };
            let made: Invitation = client.post(&["invites"], &inviting).await?;
            cx.report(&made, |made| made.code.clone().unwrap_or_default())?;
            let until = term::time(made.expires_at);
            term::hint(&format!(
                "on the other host: `hansa join CODE`. It works once, until {until}"
            ));
            Ok(())
        }
        Some(OpenInvites::List) => {
            let open: Vec<Invitation> = client.get(&["invites"]).await?;
            let rows = open.iter().map(|invite| {
                let only_for = invite.only_for.map_or("anyone".into(), |id| id.to_string());
                [invite.id.clone(), term::time(invite.expires_at), only_for]
            });
            let table = term::table(["INVITE", "EXPIRES", "FOR"], rows);
            cx.report(&open, |open| if open.is_empty() { "no open invites".into() } else { table })
        }
        Some(OpenInvites::Cancel { id }) => {
            cx.report(&client.delete::<Value>(&["invites", &id]).await?, |_| "cancelled".into())
        }
    }
}

pub(crate) async fn join(cx: &Context, join: Join) -> Result<()> {
    let joining = Joining { code: term::text_or_stdin(&join.code)? };
    let status: Status =
        daemon::host_for(cx).await?.post(&["federation", "join"], &joining).await?;
    cx.report(&status, joined)?;
    term::hint("next: `hansa peers` shows what the members offer, and `hansa chat` uses it");
    Ok(())
}

pub(crate) async fn rejoin(cx: &Context, rejoin: Rejoin) -> Result<()> {
    let Rejoin { address } = rejoin;
    let client = daemon::host_for(cx).await?;
    cx.report(&client.post(&["federation", "rejoin"], &Rejoining { address }).await?, joined)?;
    term::hint(
        "each account comes back when its peer is online: see `hansa credits`. Share again what you shared",
    );
    Ok(())
}

fn joined(status: &Status) -> String {
    let federation = status.federation.iter().map(|joined| joined.name.as_str());
    format!("{} joined {}", status.name, federation.collect::<String>())
}

pub(crate) async fn leave(cx: &Context) -> Result<()> {
    let reply: Value = cx.client()?.post(&["federation", "leave"], &()).await?;
    cx.report(&reply, |_| "left the federation".into())?;
    term::hint("if no member is online, keep this host running until one is, so that they hear");
    Ok(())
}

pub(crate) async fn change(cx: &Context, change: RosterChange, member: Member) -> Result<()> {
    let read = |path: PathBuf| {
        let mut key = String::new();
        let read = File::open(&path).and_then(|file| file.take(1024).read_to_string(&mut key));
        read.map(|_| key).with_context(|| path.display().to_string())
    };
    let recovery_key = member.recovery_key.map(read).transpose()?;
    let client = cx.client()?;
    let mut peer = member.peer;
    if change == RosterChange::Revoke && term::is_interactive() {
        let meant: PeerReport = client.get(&["peers", &peer]).await?;
        let typed = std::mem::replace(&mut peer, meant.node_id.to_string());
        let was_spelled_out = typed == peer || typed == meant.name;
        let question = format!("Put {} out for good?", meant.name);
        ensure!(was_spelled_out || term::confirm(&question)?, "nobody was revoked");
    }
    let body = MemberChange { change, peer, recovery_key };
    let reply: Value = client.post(&["roster"], &body).await?;
    let name = reply.get("peer").and_then(Value::as_str).unwrap_or_default();
    cx.report(&reply, |_| format!("{}d {name}", term::word(change)))
}
