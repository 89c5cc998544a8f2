//! Requests that are bounded in time and size. Their errors hold no URL, since many hold a secret.

use std::time::Duration;

use anyhow::{Context as _, Error, Result, anyhow, bail, ensure};
use hansa_agent::{Web, one_line, start_of_body};
use hansa_models::root_cause;
use reqwest::{Method, RequestBuilder, Response, Url};

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
const SHOWN_ERROR_BYTES: usize = 2000;

/// An http or https address. One that is typed without its scheme is https.
pub(crate) fn parse_url(typed: &str) -> Result<Url> {
    let typed = typed.trim();
    let whole = if typed.contains("://") { typed.into() } else { format!("https://{typed}") };
    let url = Url::parse(&whole).context("it is not a URL")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "a URL starts with https:// or http://");
    Ok(url)
}

/// It follows no redirect.
pub(crate) async fn request(web: &Web, method: Method, url: &Url) -> Result<RequestBuilder> {
    let client = web.client_for(url).await.map_err(Error::msg)?;
    Ok(client.request(method, url.clone()).timeout(PATIENCE))
}

pub(crate) async fn send(request: RequestBuilder) -> Result<Response> {
    request.send().await.map_err(|error| {
        anyhow!("the server cannot be reached: {}", root_cause(&error.without_url()))
    })
}

/// Fails with the server's own words, unless its status is one of success.
pub(crate) async fn accepted(mut response: Response) -> Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let said = start_of_body(&mut response, SHOWN_ERROR_BYTES).await.unwrap_or_default();
    let said = String::from_utf8_lossy(&said);
    // S3 says why in XML.
    let within = |tag: &str| said.split_once(&format!("<{tag}>"))?.1.split('<').next();
    let reason =
        within("Code").zip(within("Message")).map(|(code, message)| format!("{code}: {message}"));
    match one_line(reason.as_deref().unwrap_or(&said), 300) {
        said if said.is_empty() || said.to_lowercase().contains("<html") => {
            bail!("the server answered {status}")
        }
        said => bail!("the server answered {status}: {said}"),
    }
}

/// Sends a request that must succeed.
pub(crate) async fn call(request: RequestBuilder) -> Result<Response> {
    accepted(send(request).await?).await
}

pub(crate) async fn body(response: &mut Response, most: usize) -> Result<Vec<u8>> {
    let body = start_of_body(response, most).await.map_err(Error::msg)?;
    ensure!(body.len() <= most, "it is larger than the limit of {} MiB", most >> 20);
    Ok(body)
}
