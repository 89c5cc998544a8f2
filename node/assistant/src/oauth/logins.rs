//! A login, from the link that starts it to the address that the browser is sent back to.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, bail};
use hansa_agent::one_line;
use hansa_api::Error;
use hansa_federation::now;
use hansa_protocol::Timestamp;
use oauth2::{
    AuthUrl, AuthorizationCode, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
};
use parking_lot::Mutex;
use reqwest::Url;

use super::{
    Client,
    discovery::mcp_client,
    tokens::{Issuer, TokenStore, Transport, explain},
};
use crate::context::Context;

const PATIENCE: Duration = Duration::from_secs(15 * 60);

/// Gives the client of an entry, from its section and its name.
type Clients = fn(&Context, &str, &str) -> Result<Client>;

#[derive(Clone)]
struct PendingLogin {
    state: String,
    verifier: String,
    redirect: RedirectUrl,
    issuer: Issuer,
    token_store: TokenStore,
    until: Timestamp,
}

/// The logins of one home that wait for their browsers.
pub struct Logins {
    cx: Context,
    clients: Clients,
    /// One for each entry at most, by its key.
    begun: Mutex<HashMap<String, PendingLogin>>,
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}

impl Logins {
    pub(crate) fn new(cx: &Context, clients: Clients) -> Arc<Self> {
        Arc::new(Self { cx: cx.clone(), clients, begun: Mutex::default() })
    }

    /// Returns the link to open for the entry at `key`. The browser is then sent to `redirect`.
    pub async fn begin(&self, key: &str, redirect: &str) -> hansa_api::Result<String> {
        self.link(key, redirect).await.map_err(|why| Error::refused(self.cx.describe(&why)))
    }

    async fn link(&self, key: &str, redirect: &str) -> Result<String> {
        let config = self.cx.host.config();
        let client =
            match (key.strip_prefix("mcp.servers."), key.split_once('.').unwrap_or_default()) {
                (Some(name), _) => {
                    let settings = config
                        .values
                        .mcp
                        .servers
                        .get(name)
                        .context("there is no such MCP server")?;
                    mcp_client(key, settings, redirect).await?
                }
                (None, (section, name)) => (self.clients)(&self.cx, section, name)?,
            };
        let Client { key, audience, id, secret, auth_url, token_url, scopes, resource } = client;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let issuer =
            Issuer { token_url: token_url.into(), client_id: id, client_secret: secret, resource };
        let mut redirect = redirect.to_owned();
        let mut extras = Vec::from_iter(issuer.resource.as_deref().map(|it| ("resource", it)));
        match auth_url.host_str() {
            // Google gives a refresh token only if it is asked in this way.
            Some("accounts.google.com") => {
                extras.extend([("access_type", "offline"), ("prompt", "consent")])
            }
            // Microsoft's form for a new app takes loopback only by this name.
            Some("login.microsoftonline.com") => {
                redirect = redirect.replace("127.0.0.1", "localhost")
            }
            _ => {}
        }
        let redirect = RedirectUrl::new(redirect)?;
        let client = issuer
            .client()?
            .set_auth_uri(AuthUrl::from_url(auth_url))
            .set_redirect_uri(redirect.clone());
        let request = client.authorize_url(CsrfToken::new_random).set_pkce_challenge(challenge);
        let request = request.add_scopes(scopes.into_iter().map(Scope::new));
        let (link, state) = extras
            .into_iter()
            .fold(request, |it, (name, value)| it.add_extra_param(name, value))
            .url();
        let begun = PendingLogin {
            state: state.into_secret(),
            verifier: verifier.into_secret(),
            redirect,
            issuer,
            token_store: TokenStore::new(self.cx.host.home(), &key, &audience),
            until: now().plus(PATIENCE),
        };
        self.begun.lock().insert(key, begun);
        Ok(link.into())
    }

    /// The keys of the entries whose logins have begun and not ended.
    pub fn waiting(&self) -> Vec<String> {
        let mut begun = self.begun.lock();
        begun.retain(|_, login| login.until > now());
        begun.keys().cloned().collect()
    }

    fn find(&self, address: &Url) -> Option<(String, PendingLogin)> {
        let state = parameter(address, "state")?;
        let begun = self.begun.lock();
        let found = begun.iter().find(|(_, login)| login.state == state && login.until > now());
        found.map(|(key, login)| (key.clone(), login.clone()))
    }

    /// Takes the address that the browser was sent back to, and returns the key of the entry that is
    /// now logged in. `None` if no login of this home waits for it.
    pub async fn finish(&self, address: &str) -> Option<hansa_api::Result<String>> {
        let address = Url::parse(address.trim()).ok()?;
        let (key, login) = self.find(&address)?;
        let outcome = self.exchange(login, &address).await;
        self.begun.lock().remove(&key);
        Some(outcome.map(|()| key).map_err(|why| Error::refused(self.cx.describe(&why))))
    }

    async fn exchange(&self, login: PendingLogin, address: &Url) -> Result<()> {
        let Some(code) = parameter(address, "code") else {
            let why = parameter(address, "error_description").or(parameter(address, "error"));
            bail!("the login was refused: {}", one_line(&why.unwrap_or_default(), 300));
        };
        let client = login.issuer.client()?.set_redirect_uri(login.redirect);
        let request = client.exchange_code(AuthorizationCode::new(code));
        let mut request = request.set_pkce_verifier(PkceCodeVerifier::new(login.verifier));
        if let Some(resource) = &login.issuer.resource {
            request = request.add_extra_param("resource", resource.clone());
        }
        let answer =
            request.request_async(&Transport(&self.cx.servers())).await.map_err(explain)?;
        login.token_store.store(login.issuer, &answer, None).await.map(drop)
    }
}
