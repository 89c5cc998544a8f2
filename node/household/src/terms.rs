//! What the owner gives a user: its defaults, and the check of a change.

use hansa_api::{Error, Money, Result, TermsChange, UserTerms};
use hansa_config::Routing;
use hansa_host::Host;
use hansa_protocol::Credits;

const ALL: &str = "*";
const DAILY_CREDITS: Credits = Credits(10_000_000);
const MAX_NAMES: usize = 200;
const MAX_NAME_BYTES: usize = 300;

pub(crate) fn usual(owner_host: &Host) -> UserTerms {
    // Unless routing is `auto`, the owner has not agreed to send users' tasks to peers.
    let may_leave = owner_host.config().values.federation.routing == Routing::Auto;
    UserTerms {
        co_owner: false,
        models: vec![ALL.into()],
        peers: Vec::from_iter(may_leave.then(|| ALL.into())),
        tools: vec![ALL.into()],
        credits_micro: DAILY_CREDITS,
        money_micro: Money::ZERO,
    }
}

/// A peer is kept by its node id, since another host may come to have its name.
pub(crate) fn changed(old: UserTerms, change: TermsChange, owner_host: &Host) -> Result<UserTerms> {
    let TermsChange { co_owner, models, peers, tools, credits_micro, money_micro } = change;
    let id_of = |name: String| match name.as_str() {
        ALL => Ok(name),
        _ => owner_host.peers().find_other(&name).map(|id| id.to_string()),
    };
    let ids = |names| tidy(names)?.into_iter().map(id_of).collect();
    let most = credits_micro.map(|it| it.0).max(money_micro.map(|it| it.0));
    if most > Some(Credits::MAX.0) {
        return Err(Error::invalid(format!("a budget is at most {}", Credits::MAX.decimal())));
    }
    let tools = tools.map(tidy).transpose()?;
    if let Some(fault) =
        tools.iter().flatten().find_map(|name| owner_host.runtime().unknown_tool(name))
    {
        return Err(Error::invalid(fault));
    }
    Ok(UserTerms {
        co_owner: co_owner.unwrap_or(old.co_owner),
        models: models.map_or(Ok(old.models), tidy)?,
        peers: peers.map_or(Ok(old.peers), ids)?,
        tools: tools.unwrap_or(old.tools),
        credits_micro: credits_micro.unwrap_or(old.credits_micro),
        money_micro: money_micro.unwrap_or(old.money_micro),
    })
}

/// The same terms, with each peer by its name.
pub(crate) fn shown(terms: UserTerms, owner_host: &Host) -> UserTerms {
    let name_of =
        |peer: &String| peer.parse().map_or(peer.clone(), |id| owner_host.peers().name_of(id));
    UserTerms { peers: terms.peers.iter().map(name_of).collect(), ..terms }
}

fn tidy(names: Vec<String>) -> Result<Vec<String>> {
    if names.len() > MAX_NAMES || names.iter().any(|name| name.len() > MAX_NAME_BYTES) {
        let limit = format!("a list has at most {MAX_NAMES} names of {MAX_NAME_BYTES} bytes");
        return Err(Error::invalid(limit));
    }
    Ok(names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect())
}
