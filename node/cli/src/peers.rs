//! `peers`, `share` and `unshare`: what the members offer, and what this host does.

use anyhow::{Context as _, Result};
use clap::{Args, ValueEnum};
use hansa_api::{PeerReport, Share};
use hansa_protocol::Price;

use crate::{context::Context, term};

const SKILLS_SHOWN: usize = 8;

#[derive(Args)]
pub(crate) struct Peers {
    /// Include those who left or were revoked
    #[arg(long)]
    pub(crate) all: bool,
}

#[derive(Args)]
pub(crate) struct ShareArgs {
    #[arg(requires = "name")]
    kind: Option<Shared>,
    /// GROUP/NAME for a model, the id for an agent, a partition's name, or the path of a folder
    name: Option<String>,
    /// FC per million input and output tokens [default: 1,4]
    #[arg(long, value_name = "IN,OUT", requires = "kind")]
    price: Option<Price>,
    /// Charge nothing
    #[arg(long, conflicts_with = "price", requires = "kind")]
    free: bool,
    /// Offer it only to this member; may be repeated
    #[arg(long, value_name = "PEER", requires = "kind")]
    with: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Unshare {
    kind: Shared,
    /// GROUP/NAME for a model, the id for an agent, a partition's name, or the path of a folder
    name: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shared {
    Model,
    Agent,
    Memory,
    Folder,
}

pub(crate) async fn list(cx: &Context, all: bool) -> Result<()> {
    let peers: Vec<PeerReport> = cx.client()?.query(&["peers"], &[("all", all)]).await?;
    cx.report(&peers, |peers| describe(peers))
}

pub(crate) fn describe(peers: &[PeerReport]) -> String {
    if peers.is_empty() {
        return "no other members yet; `hansa invite` makes an invite".into();
    }
    let header = ["NAME", "ROLE", "STATE", "FOUND BY", "ROUND TRIP", "SLOTS", "VERSION", "OFFERS"];
    let mut text = term::table(header, peers.iter().map(row));
    for peer in peers.iter().filter(|peer| !peer.tried.is_empty()) {
        text += &format!("\n\n{} was tried at:", peer.name);
        for tried in &peer.tried {
            let address = &tried.address;
            let found_by = tried.found_by;
            let error = &tried.error;
            text += &format!("\n  {}", term::one_line(&format!("{address} ({found_by}): {error}")));
        }
    }
    text
}

fn row(peer: &PeerReport) -> [String; 8] {
    let state = match (&peer.link, peer.last_seen) {
        (Some(link), _) if link.relayed => "online, relayed".into(),
        (Some(_), _) => "online, direct".into(),
        (None, Some(at)) => format!("last seen {}", term::time(at)),
        (None, None) => "never seen".into(),
    };
    let offers = peer.prices.iter().map(|(offer, price)| match *price {
        Price::FREE => format!("{offer} (free)"),
        Price { input, output } => format!("{offer} ({},{})", input.decimal(), output.decimal()),
    });
    let mut skills = peer.offers.iter().filter(|offer| !peer.prices.contains_key(*offer)).cloned();
    let mut offers: Vec<_> = offers.chain(skills.by_ref().take(SKILLS_SHOWN)).collect();
    offers.extend(
        Some(skills.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")),
    );
    let link = peer.link.as_ref();
    [
        peer.name.clone(),
        term::word(peer.role),
        state,
        link.map(|link| link.found_by.to_string()).unwrap_or_default(),
        link.map(|link| format!("{:.1} ms", link.round_trip_ms)).unwrap_or_default(),
        link.map(|link| format!("{} free", link.free_slots)).unwrap_or_default(),
        format!("{:.20}", peer.version.as_deref().unwrap_or_default()),
        offers.join(", "),
    ]
}

pub(crate) async fn share(cx: &Context, args: ShareArgs) -> Result<()> {
    let client = cx.client()?;
    let Some((kind, name)) = args.kind.zip(args.name) else {
        return report(cx, client.get(&["shares"]).await?);
    };
    let mut share = Share::new(offer(kind, &name)?);
    share.price = if args.free { Price::FREE } else { args.price.unwrap_or(share.price) };
    share.with = args.with;
    report(cx, client.post(&["shares"], &share).await?)
}

pub(crate) async fn unshare(cx: &Context, args: Unshare) -> Result<()> {
    report(cx, cx.client()?.delete(&["shares", &offer(args.kind, &args.name)?]).await?)
}

fn offer(kind: Shared, name: &str) -> Result<String> {
    Ok(match kind {
        Shared::Model => format!("model:{name}"),
        Shared::Agent => format!("agent:{name}"),
        Shared::Memory => format!("memory:{name}"),
        Shared::Folder => {
            // One that is gone can still be unshared.
            let path = std::fs::canonicalize(name).or_else(|_| std::path::absolute(name))?;
            format!("folder:{}", path.to_str().context("the folder's path is not UTF-8")?)
        }
    })
}

fn report(cx: &Context, shares: Vec<Share>) -> Result<()> {
    cx.report(&shares, |shares| {
        let rows = shares.iter().map(|share| {
            let with =
                if share.with.is_empty() { "all members".into() } else { share.with.join(", ") };
            [share.offer.clone(), share.price.to_string(), with]
        });
        let table = term::table(["OFFER", "PRICE", "WITH"], rows);
        if shares.is_empty() { "nothing is shared".into() } else { table }
    })?;
    for Share { offer, problem, .. } in &shares {
        problem
            .iter()
            .for_each(|problem| term::warn(&format!("{offer} is not on offer: {problem}")));
    }
    Ok(())
}
