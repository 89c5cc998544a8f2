//! What `chat` does with stored conversations.

use anyhow::{Context as _, Result, bail};
use hansa_api::{Ask, Conversation, Turn};
use hansa_gateway::api::Retitling;
use reqwest::Method;

use crate::{client, context::Context, destination::Destination, term};

const LISTED: &str = "20";

async fn find(cx: &Context, words: &str) -> Result<Vec<Conversation>> {
    cx.client()?.query(&["conversations"], &[("find", words), ("limit", LISTED)]).await
}

fn table(all: &[Conversation]) -> String {
    let rows = all.iter().map(|it| {
        [it.name.clone(), it.title.clone(), it.turns.to_string(), term::time(it.updated_at)]
    });
    term::table(["SESSION", "TITLE", "TURNS", "LAST"], rows)
}

pub(crate) async fn list(cx: &Context) -> Result<()> {
    let all = find(cx, "").await?;
    cx.report(&all, |all| if all.is_empty() { "no conversations yet".into() } else { table(all) })
}

async fn last_turn(cx: &Context, to: &Destination) -> Result<Option<Turn>> {
    let query = [("name", to.session.as_deref().unwrap_or_default()), ("limit", "1")];
    Ok(cx.client()?.query::<Vec<Turn>>(&["conversation", "turns"], &query).await?.pop())
}

/// Goes on with a conversation, and with whom its last turn was meant for.
pub(crate) async fn switch(cx: &Context, to: &mut Destination, wanted: &str) -> Result<()> {
    let found = match cx.client()?.query(&["conversation"], &[("name", wanted)]).await {
        Ok(named) => vec![named],
        Err(_) => find(cx, wanted).await?,
    };
    let name = match found.as_slice() {
        [only] => only.name.clone(),
        [] => bail!("no conversation holds those words; /sessions lists the newest"),
        many => {
            term::print(&table(many))?;
            bail!("several hold those words; name one")
        }
    };
    to.session = Some(name);
    let last = last_turn(cx, to).await?.map(|turn| turn.to).unwrap_or_default();
    (to.agent, to.model, to.peer) = (last.agent, last.model, last.peer);
    Ok(())
}

pub(crate) async fn set_title(cx: &Context, to: &Destination, title: &str) -> Result<()> {
    last_turn(cx, to).await?.context("send a message first, and then give it a title")?;
    let body = Retitling { name: to.session.clone().unwrap_or_default(), title: title.into() };
    let request = cx.client()?.request(Method::PATCH, &["conversation"])?.json(&body);
    let titled: Conversation = client::reply(request).await?;
    term::hint(&term::one_line(&format!("it is called {}", titled.title)));
    Ok(())
}

/// The last turn again, to whom the chat names, or else to whom that turn did.
pub(crate) async fn retry(cx: &Context, to: &Destination) -> Result<Ask> {
    let last = last_turn(cx, to).await?.context("this conversation has no turn yet")?;
    let mut ask = to.ask(last.task.prompt);
    ask.replaces = Some(last.task.task_id);
    ask.agent = ask.agent.or(last.to.agent);
    if ask.model.is_none() && ask.peer.is_none() {
        (ask.model, ask.peer) = (last.to.model, last.to.peer);
    }
    Ok(ask)
}
