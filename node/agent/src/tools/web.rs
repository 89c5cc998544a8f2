//! Fetches pages. Each hop's name is resolved once, checked, and then connected to as resolved.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use hansa_models::root_cause;
use reqwest::{
    Client, ClientBuilder, Response, Url,
    header::{self, HeaderMap},
    redirect,
};

use super::{MAX_OUTPUT_BYTES, Search, blocking, html};
use crate::{
    Trust,
    addresses::{covers, is_public, is_site},
    tool::Output,
};

pub(super) const MAX_REDIRECTS: usize = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Servers give a download the last of these, whatever it is.
const DOCUMENT_TYPES: [&str; 3] = ["/pdf", "wordprocessingml", "/octet-stream"];

type Resolver = fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>>;

/// The only sites that a fetch may reach, and the config key that says so.
pub(super) struct SiteList {
    pub(super) key: &'static str,
    pub(super) sites: Vec<String>,
}

/// The owner's rules for the web tools.
pub struct Web {
    allow: Vec<String>,
    pub(super) peer_sites: Vec<String>,
    pub(super) search: Option<Search>,
    resolve: Resolver,
}

impl Web {
    /// `allow` lists the private sites, addresses and ranges that may be fetched, and `peer_sites`
    /// the only sites that a task with [`Trust::Safe`] may fetch.
    pub fn new(allow: Vec<String>, peer_sites: Vec<String>, search: Option<Search>) -> Self {
        let resolve: Resolver = |host| {
            async move { Ok(tokio::net::lookup_host((host, 0)).await?.map(|at| at.ip()).collect()) }
                .boxed()
        };
        Self { allow, peer_sites, search, resolve }
    }

    /// No rule at all, for the servers that the owner names in the config.
    pub fn unrestricted() -> Self {
        Self::new(vec!["*".into()], Vec::new(), None)
    }

    pub(super) async fn fetch(&self, url: &str, trust: Trust, within: &[SiteList]) -> Output {
        let url = Url::parse(url.trim()).map_err(|error| format!("that is not a URL: {error}"))?;
        read(self.follow(url, HeaderMap::new(), trust, within).await?).await
    }

    /// Asks for a page, through its redirects. Each hop gets the `headers`.
    pub async fn get(&self, url: Url, headers: HeaderMap) -> Result<Response, String> {
        self.follow(url, headers, Trust::Full, &[]).await
    }

    async fn follow(
        &self,
        mut url: Url,
        headers: HeaderMap,
        trust: Trust,
        within: &[SiteList],
    ) -> Result<Response, String> {
        for _ in 0..=MAX_REDIRECTS {
            self.check_site(&url, trust, within)?;
            let request = self.client_for(&url).await?.get(url.clone()).headers(headers.clone());
            let sent = request.send().await;
            let response = sent.map_err(|error| root_cause(&error))?;
            let next = response.headers().get(header::LOCATION).and_then(|next| next.to_str().ok());
            match next.filter(|_| response.status().is_redirection()) {
                Some(next) => {
                    url = url
                        .join(next)
                        .map_err(|error| format!("it redirects to no URL: {error}"))?
                }
                None => return Ok(response),
            }
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times"))
    }

    fn check_site(&self, url: &Url, trust: Trust, within: &[SiteList]) -> Result<(), String> {
        let host = host_of(url)?;
        let is_in = |sites: &[String]| sites.iter().any(|site| is_site(site, host));
        if trust < Trust::Full && !is_in(&self.peer_sites) {
            return Err(format!("{host} is not in web.peerSites"));
        }
        let lacking = within.iter().find(|list| !is_in(&list.sites));
        lacking.map_or(Ok(()), |list| Err(format!("{host} is not in {}", list.key)))
    }

    /// Where `host` is, unless it is private and not allowed. Connect to these, and not to the name.
    pub async fn addresses_of(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>, String> {
        let addresses = match host.trim_matches(['[', ']']).parse() {
            Ok(address) => vec![address],
            Err(_) => {
                (self.resolve)(host.into()).await.map_err(|error| format!("{host}: {error}"))?
            }
        };
        let is_listed = self.allow.iter().any(|site| is_site(site, host));
        let is_allowed =
            |address| is_public(address) || self.allow.iter().any(|entry| covers(entry, address));
        if !is_listed && !addresses.iter().copied().all(is_allowed) {
            return Err(format!("{host} is a private address, and is not in web.allow"));
        }
        Ok(addresses.into_iter().map(|ip| SocketAddr::new(ip, port)).collect())
    }

    /// A client for the host of `url` alone. It follows no redirect.
    pub async fn client_for(&self, url: &Url) -> Result<Client, String> {
        let host = host_of(url)?;
        let addresses = self.addresses_of(host, 0).await?;
        // A proxy would resolve the name again, out of sight.
        let client = builder(url).no_proxy().resolve_to_addrs(host, &addresses);
        client.build().map_err(|error| root_cause(&error))
    }
}

fn host_of(url: &Url) -> Result<&str, String> {
    let host = url.host_str().filter(|_| matches!(url.scheme(), "http" | "https"));
    host.ok_or_else(|| "only http and https can be fetched".into())
}

/// A client that follows no redirect, and loads certificates only if it needs them.
pub(super) fn builder(url: &Url) -> ClientBuilder {
    let client =
        Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
    let client = client.user_agent(concat!("hansa/", env!("CARGO_PKG_VERSION")));
    let client = if hansa_models::is_this_machine(url) { client.no_proxy() } else { client };
    if url.scheme() == "http" { client.tls_certs_only([]) } else { client }
}

/// Reads until the body ends, or there are more than `most` bytes.
pub async fn start_of_body(response: &mut Response, most: usize) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while body.len() <= most
        && let Some(chunk) = response.chunk().await.map_err(|error| root_cause(&error))?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// `body` as text, in the charset that `headers` give.
pub async fn decode_body(body: Vec<u8>, headers: &HeaderMap) -> Result<String, String> {
    // reqwest decodes only a whole response, so what was read becomes one.
    let mut whole = http::Response::new(body);
    whole.headers_mut().clone_from(headers);
    Response::from(whole).text().await.map_err(|error| root_cause(&error))
}

/// The start of a body, as text.
pub(super) async fn body(mut response: Response) -> Output {
    decode_body(start_of_body(&mut response, MAX_OUTPUT_BYTES).await?, response.headers()).await
}

async fn read(mut response: Response) -> Output {
    if !response.status().is_success() {
        return Err(format!("the server answered {}", response.status()));
    }
    let kind = response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let kind = kind.unwrap_or("text/html").to_lowercase();
    let url = response.url().clone();
    let not_text = format!("it is {kind:.80}, and not text");
    if DOCUMENT_TYPES.iter().any(|it| kind.contains(it)) {
        let content = start_of_body(&mut response, hansa_documents::MAX_BYTES).await?;
        return blocking(move || hansa_documents::text(&content).unwrap_or(Err(not_text))).await;
    }
    let body = body(response).await?;
    if kind.contains("html") {
        blocking(move || Ok(html::text(&body, &url))).await
    } else if ["text/", "json", "xml"].iter().any(|text| kind.contains(text)) {
        Ok(body)
    } else {
        Err(not_text)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use axum::{Router, extract::RawQuery, response::Redirect, routing::get};

    use super::*;

    /// Every name is this machine. `mixed.test` is a public address too, which is never dialled.
    fn web(allow: &[&str], peer_sites: &[&str]) -> Web {
        let resolve: Resolver = |host| {
            let public = (host == "mixed.test").then(|| [1, 1, 1, 1].into());
            std::future::ready(Ok([[127, 0, 0, 1].into()].into_iter().chain(public).collect()))
                .boxed()
        };
        let owned = |list: &[&str]| list.iter().map(ToString::to_string).collect();
        Web { resolve, ..Web::new(owned(allow), owned(peer_sites), None) }
    }

    #[tokio::test]
    async fn a_private_address_is_refused_after_dns_and_after_each_redirect() {
        static HITS: AtomicUsize = AtomicUsize::new(0);
        let routes = Router::new()
            .route("/", get(async || HITS.fetch_add(1, Ordering::Relaxed).to_string()))
            .route("/to", get(async |RawQuery(to): RawQuery| Redirect::to(&to.unwrap())))
            .route("/loop", get(async || Redirect::to("/loop")));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(axum::serve(listener, routes).into_future());
        let at = |host: &str| format!("http://{host}:{port}/");
        let wiki = web(&["wiki.test"], &["wiki.test"]);

        for host in
            ["inner.test", "mixed.test", "127.0.0.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]
        {
            for url in [at(host), format!("{}to?{}", at("wiki.test"), at(host))] {
                let refusal = wiki.fetch(&url, Trust::Full, &[]).await.unwrap_err();
                assert!(refusal.contains("not in web.allow"), "{url}: {refusal}");
            }
        }
        let to_a_file = format!("{}to?file:///etc/hostname", at("wiki.test"));
        assert!(wiki.fetch(&to_a_file, Trust::Full, &[]).await.unwrap_err().contains("only http"));
        assert!(
            wiki.fetch(&(at("wiki.test") + "loop"), Trust::Full, &[])
                .await
                .unwrap_err()
                .contains("more than 5")
        );
        let ranged = web(&["127.0.0.0/8"], &["wiki.test"]);
        let onwards = format!("{}to?{}", at("wiki.test"), at("inner.test"));
        assert!(
            ranged
                .fetch(&onwards, Trust::Safe, &[])
                .await
                .unwrap_err()
                .contains("not in web.peerSites")
        );

        // The count that comes back shows that no refused request arrived.
        assert_eq!(wiki.fetch(&at("wiki.test"), Trust::Safe, &[]).await.unwrap(), "0");
        assert_eq!(ranged.fetch(&onwards, Trust::Full, &[]).await.unwrap(), "1");
    }
}
