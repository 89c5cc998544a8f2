//! Notifications to the browsers that have asked for them in the console. A push service sees only ciphertext.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use data_encoding::BASE64URL_NOPAD;
use futures::future::join_all;
use hansa_api::Error;
use hansa_federation::now;
use hansa_protocol::Timestamp;
use hansa_store::Json;
use p256::{
    PublicKey,
    ecdsa::{Signature, SigningKey, signature::Signer},
};
use reqwest::{StatusCode, Url, header::AUTHORIZATION};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use web_push_native::WebPushBuilder;

use super::services::parts;
use crate::{
    context::{Context, blocking},
    http,
};

const MAX_BROWSERS: usize = 20;
const MAX_FIELD_BYTES: usize = 2000;
/// A service takes 4,096 bytes, with the header and the tag of the encryption.
const TEXT_BYTES: usize = 3900;
const VALID_FOR: Duration = Duration::from_secs(12 * 60 * 60);

/// A browser that has asked for notifications.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Subscription {
    /// Where its push service takes them.
    pub endpoint: String,
    /// Its public key, in base64url.
    pub p256dh: String,
    /// Its secret, in base64url.
    pub auth: String,
    /// The console's origin there, which tells the service who sends.
    pub origin: String,
}

impl Subscription {
    fn builder(&self) -> Result<WebPushBuilder> {
        let bytes = |text: &str| BASE64URL_NOPAD.decode(text.trim_end_matches('=').as_bytes()).ok();
        let key = bytes(&self.p256dh).and_then(|key| PublicKey::from_sec1_bytes(&key).ok());
        let auth = bytes(&self.auth).and_then(|auth| <[u8; 16]>::try_from(auth).ok());
        let (key, auth) = key.zip(auth).context("its keys are not those of a browser")?;
        let endpoint = http::parse_url(&self.endpoint)?.as_str().parse()?;
        Ok(WebPushBuilder::new(endpoint, key, auth.into()).with_valid_duration(VALID_FOR))
    }
}

/// The browsers of one home.
#[derive(Clone)]
pub struct WebPush(Context);

impl WebPush {
    pub(crate) fn new(cx: &Context) -> Self {
        Self(cx.clone())
    }

    /// It follows from the host's key, so a restored backup can still reach the same browsers.
    async fn key(&self) -> Result<SigningKey> {
        let home = self.0.host.home().clone();
        blocking(move || Ok(SigningKey::from_slice(&home.key()?.derive("hansa/web-push"))?)).await
    }

    /// What a browser subscribes with, in base64url.
    pub async fn public_key(&self) -> hansa_api::Result<String> {
        self.key().await.map(|key| public_key(&key)).map_err(Error::internal)
    }

    /// The browsers that get notifications.
    pub async fn list(&self) -> hansa_api::Result<Vec<Subscription>> {
        let list = self.0.read(|db| {
            let mut query = db.prepare("SELECT subscription FROM push_subscriptions")?;
            query.query_map([], |row| row.get(0).map(|Json(it)| it))?.collect()
        });
        list.await.map_err(Error::internal)
    }

    /// Adds a browser.
    pub async fn subscribe(&self, new: Subscription) -> hansa_api::Result<()> {
        if new.endpoint.len().max(new.origin.len()) > MAX_FIELD_BYTES {
            return Err(Error::invalid(format!("an address may hold {MAX_FIELD_BYTES} bytes")));
        }
        new.builder().map_err(Error::invalid)?;
        let sql = "INSERT OR REPLACE INTO push_subscriptions SELECT ?1, ?2
                   WHERE (SELECT count(*) FROM push_subscriptions WHERE endpoint != ?1) < ?3";
        let added =
            self.0.write(move |db| db.execute(sql, (&new.endpoint, Json(&new), MAX_BROWSERS)));
        match added.await.map_err(Error::internal)? {
            0 => Err(Error::refused(format!(
                "{MAX_BROWSERS} browsers get notifications, which is the limit"
            ))),
            _ => Ok(()),
        }
    }

    /// Forgets a browser.
    pub async fn unsubscribe(&self, endpoint: String) -> hansa_api::Result<()> {
        let sql = "DELETE FROM push_subscriptions WHERE endpoint = ?";
        self.0.write(move |db| db.execute(sql, [endpoint])).await.map(drop).map_err(Error::internal)
    }

    /// It succeeds if any browser's service has taken it.
    pub(super) async fn send(&self, text: &str) -> Result<()> {
        let key = self.key().await?;
        let text = parts(text, TEXT_BYTES, 1).concat();
        let browsers = self.list().await?;
        let outcomes =
            join_all(browsers.iter().map(|browser| self.send_to(browser, &key, &text))).await;
        let none = || {
            Err(anyhow!(
                "no browser gets notifications; turn them on under Connections in the console"
            ))
        };
        outcomes.into_iter().reduce(Result::or).unwrap_or_else(none)
    }

    async fn send_to(&self, browser: &Subscription, key: &SigningKey, text: &str) -> Result<()> {
        let url = http::parse_url(&browser.endpoint)?;
        let (head, body) =
            browser.builder()?.build(text).map_err(|why| anyhow!("{why}"))?.into_parts();
        // A browser chose the address, so it may reach only what `fetch_page` may.
        let request = http::request(&self.0.host.config().web(), head.method, &url).await?;
        let request = request
            .headers(head.headers)
            .header(AUTHORIZATION, vapid(key, &url, &browser.origin, now()));
        let answer = http::send(request.body(body)).await?;
        if [StatusCode::NOT_FOUND, StatusCode::GONE].contains(&answer.status()) {
            self.unsubscribe(browser.endpoint.clone()).await?;
            bail!("a browser no longer takes notifications, and has been forgotten");
        }
        http::accepted(answer).await.map(drop)
    }
}

fn public_key(key: &SigningKey) -> String {
    BASE64URL_NOPAD.encode(key.verifying_key().to_encoded_point(false).as_bytes())
}

/// The header of RFC 8292. Its sender must be an https or a mailto address.
fn vapid(key: &SigningKey, endpoint: &Url, origin: &str, now: Timestamp) -> String {
    let sender = if origin.starts_with("https://") { origin } else { "mailto:nobody@example.org" };
    let audience = endpoint.origin().ascii_serialization();
    let claims = json!({ "aud": audience, "exp": now.plus(VALID_FOR).0 / 1000, "sub": sender });
    let parts = [json!({ "typ": "JWT", "alg": "ES256" }), claims];
    let signed = parts.map(|part| BASE64URL_NOPAD.encode(part.to_string().as_bytes())).join(".");
    let signature: Signature = key.sign(signed.as_bytes());
    format!(
        "vapid t={signed}.{}, k={}",
        BASE64URL_NOPAD.encode(&signature.to_bytes()),
        public_key(key)
    )
}
