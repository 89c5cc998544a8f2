//! One CalDAV or CardDAV server: finding its collections, and reading and writing what they hold.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use hansa_agent::{Web, one_line};
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{self, HeaderName},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    account::Account,
    multistatus::{self, Resource},
};
use crate::{
    context::{Context, blocking},
    entries::key_of,
    http,
    oauth::Credential,
};

pub(super) const MAX_BYTES: usize = 32 << 20;
const MAX_REDIRECTS: usize = 5;
const MAX_COLLECTIONS: usize = 100;
const NAMESPACES: &str = r#"xmlns="DAV:" xmlns:C="urn:ietf:params:xml:ns:caldav" xmlns:A="urn:ietf:params:xml:ns:carddav""#;
pub(super) const CHANGED_ELSEWHERE: &str =
    "it was changed elsewhere since it was read, so nothing was changed; read it again";

/// What a collection holds.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Event,
    Task,
    Contact,
}

impl Kind {
    pub(super) fn component(self) -> &'static str {
        match self {
            Self::Event => "VEVENT",
            Self::Task => "VTODO",
            Self::Contact => "VCARD",
        }
    }

    fn choose(self, for_caldav: &'static str, for_carddav: &'static str) -> &'static str {
        if self == Self::Contact { for_carddav } else { for_caldav }
    }
}

pub(super) struct Collection {
    pub(super) name: String,
    pub(super) url: Url,
}

/// One event with its exceptions, one task or one contact.
pub(super) struct Item {
    pub(super) url: Url,
    pub(super) etag: String,
    /// Empty unless it was asked for.
    pub(super) data: String,
}

pub(super) struct Dav {
    web: Arc<Web>,
    server: Url,
    user: String,
    credential: Credential,
}

/// The server has the password already, so it may name another for its collections, as iCloud does.
/// It cannot lead the password off TLS.
fn next_url(from: &Url, href: &str) -> Result<Url> {
    let to = from.join(href.trim())?;
    let is_safe = to.origin() == from.origin() || to.scheme() == "https";
    ensure!(is_safe, "the server leads to {}, which has no TLS", to.origin().ascii_serialization());
    Ok(to)
}

impl Dav {
    pub(super) async fn open(cx: &Context, name: &str, account: &Account) -> Result<Self> {
        Ok(Self {
            web: cx.servers(),
            server: http::parse_url(account.server.as_deref().context("a feed can only be read")?)?,
            user: account.sign_in.user.clone().unwrap_or_default(),
            credential: account
                .sign_in
                .credential(cx, &key_of::<Account>(name), &account.audience())
                .await?,
        })
    }

    /// Keeps its method through redirects.
    async fn send(
        &self,
        method: &str,
        url: &Url,
        headers: &[(HeaderName, &str)],
        body: String,
    ) -> Result<Response> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request =
                http::request(&self.web, Method::from_bytes(method.as_bytes())?, &url).await?;
            let request = match &self.credential {
                Credential::Password(password) => request.basic_auth(&self.user, Some(password)),
                Credential::Token(token) => request.bearer_auth(token),
            };
            let request = headers.iter().fold(request, |it, (name, value)| it.header(name, *value));
            let response = http::send(request.body(body.clone())).await?;
            let next = response.headers().get(header::LOCATION).and_then(|it| it.to_str().ok());
            match (response.status(), next) {
                (status, Some(next)) if status.is_redirection() => url = next_url(&url, next)?,
                (StatusCode::UNAUTHORIZED, _) => {
                    bail!("the server refused the user or the password")
                }
                (StatusCode::PRECONDITION_FAILED, _) => bail!(CHANGED_ELSEWHERE),
                _ => return http::accepted(response).await,
            }
        }
        bail!("the server redirects more than {MAX_REDIRECTS} times")
    }

    /// Each resource, with its address.
    async fn query(
        &self,
        method: &str,
        url: &Url,
        depth: &str,
        root: &str,
        inner: &str,
    ) -> Result<Vec<(Url, Resource)>> {
        let body = format!(
            r#"<?xml version="1.0" encoding="utf-8"?><{root} {NAMESPACES}>{inner}</{root}>"#
        );
        let headers = [
            (HeaderName::from_static("depth"), depth),
            (header::CONTENT_TYPE, "application/xml; charset=utf-8"),
        ];
        let mut response = self.send(method, url, &headers, body).await?;
        let xml = http::body(&mut response, MAX_BYTES).await?;
        let resources = blocking(move || multistatus::parse(str::from_utf8(&xml)?)).await?;
        resources.into_iter().map(|it| Ok((next_url(response.url(), &it.href)?, it))).collect()
    }

    async fn properties(
        &self,
        url: &Url,
        depth: &str,
        names: &str,
    ) -> Result<Vec<(Url, Resource)>> {
        self.query("PROPFIND", url, depth, "propfind", &format!("<prop>{names}</prop>")).await
    }

    /// The addresses that one property of `url` holds. `name` may have a prefix.
    async fn links(&self, url: &Url, name: &str) -> Result<Vec<Url>> {
        let Some((at, resource)) = self.properties(url, "0", &format!("<{name}/>")).await?.pop()
        else {
            return Ok(Vec::new());
        };
        resource
            .hrefs(name.rsplit(':').next().unwrap_or(name))
            .iter()
            .map(|href| next_url(&at, href))
            .collect()
    }

    /// RFC 6764, without its DNS records.
    async fn principal(&self, kind: Kind) -> Result<Url> {
        let mut places =
            vec![self.server.join(kind.choose("/.well-known/caldav", "/.well-known/carddav"))?];
        places.insert(usize::from(self.server.path() == "/"), self.server.clone());
        let mut first_error = None;
        for place in places {
            match self
                .links(&place, "current-user-principal")
                .await
                .map(|all| all.into_iter().next())
            {
                Ok(Some(principal)) => return Ok(principal),
                outcome => first_error = first_error.or(outcome.err()),
            }
        }
        Err(first_error.unwrap_or_else(|| anyhow!("the server does not say whose login this is")))
    }

    pub(super) async fn collections(&self, kind: Kind) -> Result<Vec<Collection>> {
        let homes = self
            .links(
                &self.principal(kind).await?,
                kind.choose("C:calendar-home-set", "A:addressbook-home-set"),
            )
            .await?;
        let mut found = Vec::new();
        for home in homes.iter().take(MAX_COLLECTIONS) {
            let names = "<resourcetype/><displayname/><C:supported-calendar-component-set/>";
            for (url, it) in self.properties(home, "1", names).await? {
                let takes = it.words("supported-calendar-component-set");
                let fits = kind == Kind::Contact
                    || takes.is_empty()
                    || takes.iter().any(|name| name == kind.component());
                if fits
                    && it
                        .words("resourcetype")
                        .iter()
                        .any(|word| word == kind.choose("calendar", "addressbook"))
                {
                    let last =
                        url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
                    let name = Some(it.text("displayname"))
                        .filter(|name| !name.is_empty())
                        .unwrap_or(last);
                    found.push(Collection { name: one_line(name, 100), url });
                }
            }
            ensure!(
                found.len() <= MAX_COLLECTIONS,
                "it has more than {MAX_COLLECTIONS} collections"
            );
        }
        Ok(found)
    }

    /// `filter` is XML within the component's filter.
    pub(super) async fn items(
        &self,
        collection: &Collection,
        kind: Kind,
        filter: &str,
    ) -> Result<Vec<Item>> {
        let data = kind.choose("C:calendar-data", "A:address-data");
        let filter = match kind.component() {
            "VCARD" => r#"<A:filter><A:prop-filter name="FN"/></A:filter>"#.into(),
            name => format!(
                r#"<C:filter><C:comp-filter name="VCALENDAR"><C:comp-filter name="{name}">{filter}</C:comp-filter></C:comp-filter></C:filter>"#
            ),
        };
        let root = kind.choose("C:calendar-query", "A:addressbook-query");
        let found = self
            .query(
                "REPORT",
                &collection.url,
                "1",
                root,
                &format!("<prop><getetag/><{data}/></prop>{filter}"),
            )
            .await?;
        let items = found
            .into_iter()
            .map(|(url, it)| item(url, &it, kind.choose("calendar-data", "address-data")));
        Ok(items.filter(|item| !item.data.is_empty()).collect())
    }

    /// Every item, without its data.
    pub(super) async fn index(&self, collection: &Collection) -> Result<Vec<Item>> {
        let found = self.properties(&collection.url, "1", "<getetag/>").await?;
        Ok(found.into_iter().map(|(url, it)| item(url, &it, "")).collect())
    }

    pub(super) async fn get(&self, url: &Url) -> Result<Vec<u8>> {
        http::body(&mut self.send("GET", url, &[], String::new()).await?, MAX_BYTES).await
    }

    /// Replaces only the version with this `etag`. Without one, it replaces nothing.
    pub(super) async fn put(
        &self,
        url: &Url,
        kind: Kind,
        etag: Option<&str>,
        data: String,
    ) -> Result<()> {
        let condition = etag.map_or((header::IF_NONE_MATCH, "*"), |etag| (header::IF_MATCH, etag));
        let media_type = kind.choose("text/calendar; charset=utf-8", "text/vcard; charset=utf-8");
        self.send("PUT", url, &[condition, (header::CONTENT_TYPE, media_type)], data)
            .await
            .map(drop)
    }

    pub(super) async fn delete(&self, url: &Url, etag: &str) -> Result<()> {
        self.send("DELETE", url, &[(header::IF_MATCH, etag)], String::new()).await.map(drop)
    }
}

fn item(url: Url, resource: &Resource, data: &str) -> Item {
    Item { url, etag: resource.text("getetag").into(), data: resource.text(data).into() }
}
