//! The items of every account, and the ids that models know them by.

use anyhow::{Context as _, Error, Result, bail, ensure};
use hansa_protocol::Hash;
use reqwest::{Url, header::HeaderMap};
use tokio::time::timeout;

use super::{
    account::Account,
    dav::{CHANGED_ELSEWHERE, Collection, Dav, Item, Kind, MAX_BYTES},
    lines::Component,
};
use crate::{
    context::{Context, blocking},
    http,
};

/// A `VCALENDAR` or a `VCARD`, with where it is from.
pub(super) struct Found {
    pub(super) collection: String,
    /// `None` for a feed's.
    pub(super) id: Option<String>,
    pub(super) content: Component,
}

/// What could be read, and a line for each thing that could not.
#[derive(Default)]
pub(super) struct Reading {
    pub(super) found: Vec<Found>,
    pub(super) problems: Vec<String>,
}

/// It names one version of an item, so that a change which is based on an older one is refused.
fn id_of(item: &Item) -> (String, String) {
    let short = |text: &str, length: usize| format!("{:.length$}", Hash::of(text).to_string());
    (short(item.url.as_str(), 10), short(&item.etag, 6))
}

pub(super) async fn feed(cx: &Context, url: Url) -> Result<Vec<Component>> {
    // Whoever publishes it can redirect, so it may reach only what `fetch_page` may.
    let web = cx.host.config().web();
    let fetching = async {
        let response = web.get(url, HeaderMap::new()).await.map_err(Error::msg)?;
        http::body(&mut http::accepted(response).await?, MAX_BYTES).await
    };
    let file = timeout(http::PATIENCE, fetching).await.context("the server took too long")??;
    blocking(move || Component::parse(&file)).await
}

/// From every account. One that fails does not hide the others.
pub(super) async fn read(cx: &Context, kind: Kind, filter: &str) -> Reading {
    let mut reading = Reading::default();
    for name in cx.names::<Account>() {
        if let Err(why) = read_account(cx, &name, kind, filter, &mut reading).await {
            reading.problems.push(format!("{name} cannot be read: {}", cx.describe(&why)));
        }
    }
    reading
}

async fn read_account(
    cx: &Context,
    name: &str,
    kind: Kind,
    filter: &str,
    reading: &mut Reading,
) -> Result<()> {
    let account: Account = cx.entry(name)?;
    if let Some(url) = account.feed()? {
        let calendars = if kind == Kind::Contact { Vec::new() } else { feed(cx, url).await? };
        reading.found.extend(calendars.into_iter().map(|content| Found {
            collection: name.into(),
            id: None,
            content,
        }));
        return Ok(());
    }
    let dav = Dav::open(cx, name, &account).await?;
    for collection in dav.collections(kind).await? {
        for item in dav.items(&collection, kind, filter).await? {
            let (place, version) = id_of(&item);
            let found = |content| Found {
                collection: collection.name.clone(),
                id: Some(format!("{place}-{version}")),
                content,
            };
            match Component::parse(item.data.as_bytes()) {
                Ok(all) => reading.found.extend(all.into_iter().map(found)),
                Err(why) => reading
                    .problems
                    .push(format!("an item of {} cannot be read: {why}", collection.name)),
            }
        }
    }
    Ok(())
}

/// An item that is being changed or made.
pub(super) struct Opened {
    dav: Dav,
    url: Url,
    /// `None` for a new one.
    etag: Option<String>,
    kind: Kind,
    collection: String,
    pub(super) content: Component,
}

/// Each server that can be reached, with its collections of one kind; and what is wrong with the others.
async fn servers(cx: &Context, kind: Kind) -> (Vec<(Dav, Vec<Collection>)>, String) {
    let mut servers = Vec::new();
    let mut problems = String::new();
    for name in cx.names::<Account>() {
        let opening = async {
            let account: Account = cx.entry(&name)?;
            if account.server.is_some() {
                let dav = Dav::open(cx, &name, &account).await?;
                let collections = dav.collections(kind).await?;
                servers.push((dav, collections));
            }
            anyhow::Ok(())
        };
        if let Err(why) = opening.await {
            problems += &format!("; {name} cannot be read: {}", cx.describe(&why));
        }
    }
    (servers, problems)
}

impl Opened {
    /// The item with this id, if it is still as it was listed.
    pub(super) async fn existing(cx: &Context, kind: Kind, id: &str) -> Result<Self> {
        let (place, version) =
            id.trim().split_once('-').context("that is no id; a list gives them")?;
        let (servers, problems) = servers(cx, kind).await;
        for (dav, collections) in servers {
            for collection in collections {
                let Some(item) =
                    dav.index(&collection).await?.into_iter().find(|item| id_of(item).0 == place)
                else {
                    continue;
                };
                ensure!(
                    !item.etag.is_empty(),
                    "the server has no ETags, so a change could overwrite another"
                );
                ensure!(id_of(&item).1 == version, CHANGED_ELSEWHERE);
                let content =
                    Component::parse(&dav.get(&item.url).await?)?.pop().unwrap_or_default();
                return Ok(Self {
                    dav,
                    url: item.url,
                    etag: Some(item.etag),
                    kind,
                    collection: collection.name,
                    content,
                });
            }
        }
        bail!("nothing has that id, so it may have been deleted{problems}")
    }

    /// A place for `content` in the collection that is named, which need not be if there is only one.
    pub(super) async fn new(
        cx: &Context,
        kind: Kind,
        named: Option<&str>,
        content: Component,
    ) -> Result<Self> {
        let (servers, problems) = servers(cx, kind).await;
        let names: Vec<_> =
            servers.iter().flat_map(|(_, all)| all).map(|it| it.name.clone()).collect();
        ensure!(!names.is_empty(), "there is no place for it{problems}");
        let is_wanted =
            |name: &str| named.is_none_or(|wanted| wanted.to_lowercase() == name.to_lowercase());
        let is_clear = names.iter().filter(|name| is_wanted(name)).count() == 1
            && (named.is_some() || problems.is_empty());
        let chosen = servers
            .into_iter()
            .find_map(|(dav, all)| Some((dav, all.into_iter().find(|it| is_wanted(&it.name))?)));
        let (dav, collection) = chosen
            .filter(|_| is_clear)
            .with_context(|| format!("give collection as one of {}{problems}", names.join(", ")))?;
        let file = format!(
            "{:032x}.{}",
            rand::random::<u128>(),
            if kind == Kind::Contact { "vcf" } else { "ics" }
        );
        let url = format!("{}/{file}", collection.url.as_str().trim_end_matches('/')).parse()?;
        Ok(Self { dav, url, etag: None, kind, collection: collection.name, content })
    }

    pub(super) async fn save(self) -> Result<String> {
        self.dav.put(&self.url, self.kind, self.etag.as_deref(), self.content.to_string()).await?;
        Ok(format!("saved in {}", self.collection))
    }

    pub(super) async fn delete(self) -> Result<String> {
        self.dav.delete(&self.url, self.etag.as_deref().unwrap_or_default()).await?;
        Ok(format!("deleted from {}", self.collection))
    }
}
