//! Requests to the host that is running on a home.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::{Stream, StreamExt};
use hansa_api::{Ask, Page};
use hansa_config::Home;
use hansa_gateway::{Contact, api::NEXT_PAGE};
use hansa_protocol::Event;
use reqwest::{Method, RequestBuilder, Response, Url, header};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::advice::advised;

/// The gateway closes a connection that is idle for 10 s, and a request sent just then would be lost.
const REUSE_WITHIN: Duration = Duration::from_secs(5);

pub(crate) struct Client {
    http: reqwest::Client,
    contact: Contact,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Failure {
    Api { error: hansa_api::Error },
    OpenAi { error: Worded },
}

#[derive(Deserialize)]
struct Worded {
    message: String,
}

impl Client {
    pub(crate) fn connect(home: &Home) -> Result<Self> {
        let contact = Contact::of(home).with_context(|| {
            let home = home.path().display();
            format!("no host is running on {home}; start one with `hansa start --detach`")
        })?;
        // The token must not travel through a proxy, and loopback needs no certificates.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        Ok(Self { http: http.pool_idle_timeout(REUSE_WITHIN).build()?, contact })
    }

    pub(crate) fn token(&self) -> &str {
        &self.contact.token
    }

    /// `path` is the segments after `/api`, each escaped, so that typed text stays one segment.
    pub(crate) fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let mut url = Url::parse(&self.contact.url)?;
        url.path_segments_mut()
            .map_err(|()| anyhow!("host.json is damaged"))?
            .push("api")
            .extend(path);
        Ok(self.http.request(method, url).bearer_auth(&self.contact.token))
    }

    /// What OpenAI's routes start with.
    #[cfg(feature = "speech")]
    pub(crate) fn v1(&self) -> String {
        format!("{}/v1", self.contact.url.trim_end_matches('/'))
    }

    /// A POST to one of those, such as `audio/speech`.
    #[cfg(feature = "speech")]
    pub(crate) fn post_v1(&self, route: &str) -> RequestBuilder {
        self.http.post(format!("{}/{route}", self.v1())).bearer_auth(&self.contact.token)
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        reply(self.request(Method::GET, path)?).await
    }

    pub(crate) async fn query<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
    ) -> Result<T> {
        reply(self.request(Method::GET, path)?.query(query)).await
    }

    /// The page of a list that `filter` and `page` pick.
    pub(crate) async fn page<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: &impl Serialize,
        page: &impl Serialize,
    ) -> Result<Page<T>> {
        let response = send(self.request(Method::GET, path)?.query(filter).query(page)).await?;
        let next = response.headers().get(NEXT_PAGE);
        let next = next.and_then(|cursor| cursor.to_str().ok()?.parse().ok());
        Ok(Page { rows: read(response).await?, next })
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        reply(self.request(Method::POST, path)?.json(body)).await
    }

    pub(crate) async fn delete<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        reply(self.request(Method::DELETE, path)?).await
    }

    /// Starts a task. Dropping the stream cancels it.
    pub(crate) async fn ask(&self, ask: &Ask) -> Result<impl Stream<Item = Result<Event>> + use<>> {
        events(self.request(Method::POST, &["tasks"])?.json(ask)).await
    }
}

/// The server-sent events that answer a request.
pub(crate) async fn events<T: DeserializeOwned>(
    request: RequestBuilder,
) -> Result<impl Stream<Item = Result<T>>> {
    let response = send(request.header(header::ACCEPT, "text/event-stream")).await?;
    let events = hansa_models::event_data(response.bytes_stream());
    // A broken connection ends the stream early, which its reader reports.
    let events = events.filter_map(|event| std::future::ready(event.ok()));
    Ok(events.map(|data| Ok(serde_json::from_str(&data)?)))
}

pub(crate) async fn reply<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    read(send(request).await?).await
}

async fn read<T: DeserializeOwned>(response: Response) -> Result<T> {
    response.json().await.context("the host's reply cannot be read")
}

pub(crate) async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(|_| {
        anyhow!("the host does not answer; it may have stopped, so see `hansa status`")
    })?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    Err(match response.json().await {
        Ok(Failure::Api { error }) => advised(error).into(),
        Ok(Failure::OpenAi { error }) => anyhow!(error.message),
        Err(_) => anyhow!("the host answered {status}"),
    })
}
