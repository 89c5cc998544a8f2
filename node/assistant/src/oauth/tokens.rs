//! The tokens of one login. They are kept among the home's sealed secrets.

use std::{io, time::Duration};

use anyhow::{Context as _, Error, Result, anyhow};
use futures::{FutureExt, future::BoxFuture};
use hansa_agent::Web;
use hansa_config::Home;
use hansa_federation::now;
use hansa_protocol::{Hash, Timestamp};
use oauth2::{
    AsyncHttpClient, AuthType, ClientId, ClientSecret, EndpointNotSet, EndpointSet, HttpRequest,
    HttpResponse, RefreshToken, RequestTokenError, TokenResponse, TokenUrl,
    basic::{BasicClient, BasicErrorResponse, BasicTokenResponse},
};
use serde::{Deserialize, Serialize};

use crate::{context::blocking, http};

/// A token is renewed this long before its end, or half way if it lasts less than twice that.
const MARGIN: Duration = Duration::from_secs(120);
/// For a server that does not say.
const USUAL_LIFETIME: Duration = Duration::from_secs(60 * 60);
const MAX_ANSWER_BYTES: usize = 1 << 20;

type TokenClient =
    BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

/// Who gives tokens, and who this host is to them.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Issuer {
    pub(super) token_url: String,
    pub(super) client_id: String,
    pub(super) client_secret: Option<String>,
    pub(super) resource: Option<String>,
}

impl Issuer {
    pub(super) fn client(&self) -> Result<TokenClient> {
        let mut client = BasicClient::new(ClientId::new(self.client_id.clone()));
        if let Some(secret) = &self.client_secret {
            client = client.set_client_secret(ClientSecret::new(secret.clone()));
        }
        Ok(client
            .set_auth_type(AuthType::RequestBody)
            .set_token_uri(TokenUrl::new(self.token_url.clone())?))
    }
}

#[derive(Serialize, Deserialize)]
struct Tokens {
    issuer: Issuer,
    access: String,
    refresh: Option<String>,
    renew_at: Timestamp,
}

/// Where one entry's tokens are kept.
#[derive(Clone)]
pub(super) struct TokenStore {
    home: Home,
    key: String,
    secret: String,
}

impl TokenStore {
    /// An entry that is pointed at another `audience` has no tokens until it logs in again.
    pub(super) fn new(home: &Home, key: &str, audience: &str) -> Self {
        let readable = key.replace(|c: char| !c.is_ascii_alphanumeric(), ".");
        let secret = format!(
            "oauth.{readable:.60}.{:.12}",
            Hash::of(format!("{key} {audience}")).to_string()
        );
        Self { home: home.clone(), key: key.into(), secret }
    }

    pub(super) async fn access_token(&self, web: &Web) -> Result<String> {
        let how = format!("run `hansa connection login {}`", self.key);
        let token_store = self.clone();
        let stored =
            blocking(move || Ok(token_store.home.secrets()?.remove(&token_store.secret))).await?;
        let stored = stored.and_then(|json| serde_json::from_str(&json).ok());
        let Tokens { issuer, access, refresh, renew_at } =
            stored.with_context(|| format!("it has not logged in; {how}"))?;
        // Without a refresh token it is used even when old, and the server may refuse it.
        let Some(refresh) = refresh.filter(|_| now() >= renew_at) else { return Ok(access) };
        let client = issuer.client()?;
        let token = RefreshToken::new(refresh.clone());
        let mut request = client.exchange_refresh_token(&token);
        if let Some(resource) = &issuer.resource {
            request = request.add_extra_param("resource", resource.clone());
        }
        let answer = request.request_async(&Transport(web)).await.map_err(|error| match error {
            RequestTokenError::ServerResponse(why) => anyhow!("its login has ended ({why}); {how}"),
            other => explain(other).context("its login cannot be renewed"),
        })?;
        self.store(issuer, &answer, Some(refresh)).await
    }

    /// Returns the access token. The `earlier` refresh token stays unless the answer has another.
    pub(super) async fn store(
        &self,
        issuer: Issuer,
        answer: &BasicTokenResponse,
        earlier: Option<String>,
    ) -> Result<String> {
        let lifetime = answer.expires_in().unwrap_or(USUAL_LIFETIME);
        let access = answer.access_token().secret().clone();
        let tokens = Tokens {
            issuer,
            access: access.clone(),
            refresh: answer.refresh_token().map(|token| token.secret().clone()).or(earlier),
            renew_at: now().plus(lifetime - MARGIN.min(lifetime / 2)),
        };
        let token_store = self.clone();
        blocking(move || {
            Ok(token_store
                .home
                .set_secret(&token_store.secret, &serde_json::to_string(&tokens)?)?)
        })
        .await?;
        Ok(access)
    }
}

pub(super) fn explain(error: RequestTokenError<io::Error, BasicErrorResponse>) -> Error {
    match error {
        RequestTokenError::ServerResponse(why) => anyhow!("the server refused: {why}"),
        other => other.into(),
    }
}

/// Sends the library's requests under the host's rules on addresses.
pub(super) struct Transport<'a>(pub(super) &'a Web);

impl<'c> AsyncHttpClient<'c> for Transport<'_> {
    type Error = io::Error;
    type Future = BoxFuture<'c, io::Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        let sending = async move {
            let (head, body) = request.into_parts();
            let request =
                http::request(self.0, head.method, &head.uri.to_string().parse()?).await?;
            let mut response = http::send(request.headers(head.headers).body(body)).await?;
            let mut answer = HttpResponse::new(http::body(&mut response, MAX_ANSWER_BYTES).await?);
            *answer.status_mut() = response.status();
            answer.headers_mut().clone_from(response.headers());
            anyhow::Ok(answer)
        };
        sending.map(|answer| answer.map_err(io::Error::other)).boxed()
    }
}
