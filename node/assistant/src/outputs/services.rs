//! ntfy, Pushover and webhooks. The text travels only in a body, never in a header.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context as _, Error, Result, ensure};
use hansa_automation::sign;
use hansa_federation::now;
use reqwest::{
    Method, RequestBuilder, StatusCode, Url,
    header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER},
};
use serde_json::json;
use tokio::{net::TcpStream, time::sleep};

use crate::{context::Context, http};

/// ntfy makes an attachment of a longer message, or refuses it.
const NTFY_BYTES: usize = 4000;
const PUSHOVER_BYTES: usize = 1024;
const MAX_PARTS: usize = 5;
const CUT_SHORT: &str = "\n(cut short)";
const TRIES: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub(super) enum Service<'a> {
    Ntfy { topic: Url, token: Option<&'a str> },
    Pushover { server: Url, token: &'a str, user: &'a str },
    Webhook { url: Url, secret: Option<&'a str>, headers: HeaderMap },
}

impl<'a> Service<'a> {
    pub(super) fn ntfy(mut topic: Url, token: Option<&'a str>) -> Result<Self> {
        let path = topic.path().trim_end_matches('/').to_owned();
        ensure!(!path.is_empty(), "its url must end in a topic, as https://ntfy.sh/TOPIC does");
        topic.set_path(&path);
        Ok(Self::Ntfy { topic, token })
    }

    pub(super) fn webhook(
        url: Url,
        secret: Option<&'a str>,
        headers: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let headers = headers.iter().map(|(name, value)| name.parse().ok().zip(value.parse().ok()));
        let headers = headers.collect::<Option<_>>().context("one of its headers is not valid")?;
        ensure!(
            secret.is_none_or(|it| sign(it, "", b"", now()).is_some()),
            "what follows whsec_ in its secret is not base64"
        );
        Ok(Self::Webhook { url, secret, headers })
    }

    pub(super) async fn send(&self, cx: &Context, text: &str) -> Result<()> {
        let web = cx.servers();
        match self {
            Self::Ntfy { topic, token } => {
                for part in parts(text, NTFY_BYTES, MAX_PARTS) {
                    let request = http::request(&web, Method::POST, topic).await?;
                    post(with_token(request, *token).body(part)).await?;
                }
            }
            Self::Pushover { server, token, user } => {
                for part in parts(text, PUSHOVER_BYTES, MAX_PARTS) {
                    let request =
                        http::request(&web, Method::POST, &server.join("1/messages.json")?).await?;
                    post(request.json(&json!({ "token": token, "user": user, "message": part })))
                        .await?;
                }
            }
            Self::Webhook { url, secret, headers } => {
                let body = json!({ "text": text, "host": cx.host.peers().my_name(), "at": now() })
                    .to_string();
                let id = format!("msg_{:032x}", rand::random::<u128>());
                let signature = secret.and_then(|secret| sign(secret, &id, body.as_bytes(), now()));
                let request = http::request(&web, Method::POST, url).await?;
                let request =
                    request.header(CONTENT_TYPE, "application/json").headers(headers.clone());
                let request = signature
                    .into_iter()
                    .flatten()
                    .fold(request, |it, (name, value)| it.header(name, value));
                post(request.body(body)).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn probe(&self, cx: &Context) -> Result<String> {
        let web = cx.servers();
        let request = match self {
            Self::Ntfy { topic, token } => {
                let path = if token.is_some() { "v1/account" } else { "v1/health" };
                with_token(http::request(&web, Method::GET, &topic.join(path)?).await?, *token)
            }
            Self::Pushover { server, token, user } => {
                let request =
                    http::request(&web, Method::POST, &server.join("1/users/validate.json")?)
                        .await?;
                request.json(&json!({ "token": token, "user": user }))
            }
            Self::Webhook { url, .. } => {
                let port = url.port_or_known_default().unwrap_or_default();
                let addresses = web
                    .addresses_of(url.host_str().unwrap_or_default(), port)
                    .await
                    .map_err(Error::msg)?;
                TcpStream::connect(&*addresses).await.context("the server cannot be reached")?;
                return Ok("its server takes connections".into());
            }
        };
        http::call(request).await.map(|_| "its server answers".into())
    }
}

fn with_token(request: RequestBuilder, token: Option<&str>) -> RequestBuilder {
    token.into_iter().fold(request, RequestBuilder::bearer_auth)
}

/// Tries again after a fault that may pass.
async fn post(request: RequestBuilder) -> Result<()> {
    for tried in 1..TRIES {
        let Some(copy) = request.try_clone() else { break };
        let asked = match http::send(copy).await {
            Ok(answer)
                if !answer.status().is_server_error()
                    && answer.status() != StatusCode::TOO_MANY_REQUESTS =>
            {
                return http::accepted(answer).await.map(drop);
            }
            Ok(answer) => {
                answer.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok())
            }
            Err(_) => None,
        };
        sleep(Duration::from_secs(asked.unwrap_or(tried.into())).min(LONGEST_WAIT)).await;
    }
    http::call(request).await.map(drop)
}

/// At most `count` pieces of at most `bytes`, which end at a line's end where they can.
pub(super) fn parts(text: &str, bytes: usize, count: usize) -> Vec<String> {
    let mut parts = Vec::new();
    let mut rest = text.trim();
    while rest.len() > bytes {
        let (most, _) = rest.split_at(rest.floor_char_boundary(bytes - CUT_SHORT.len()));
        let mut breaks = ['\n', ' '].into_iter().filter_map(|mark| most.rfind(mark));
        let (part, after) = rest.split_at(breaks.find(|at| *at > bytes / 2).unwrap_or(most.len()));
        if parts.len() + 1 == count {
            parts.push(format!("{part}{CUT_SHORT}"));
            return parts;
        }
        parts.push(part.into());
        rest = after.trim_start();
    }
    parts.push(rest.into());
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_is_cut_between_words_and_says_when_some_is_lost() {
        let text = "blåbær ".repeat(100);
        let all = parts(&text, 100, 20);
        assert!(all.iter().all(|part| part.len() <= 100));
        assert_eq!(all.join(" "), text.trim());
        let cut = parts(&"潮".repeat(500), 100, 2);
        assert!(cut.len() == 2 && cut[1].ends_with(CUT_SHORT) && cut[1].len() <= 100, "{cut:?}");
    }
}
