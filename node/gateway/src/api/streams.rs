//! The routes that stay open.

use std::{collections::BTreeSet, future::ready, pin::pin, time::Duration};

use aide::{NoApi, axum::routing::get_with};
use axum::{
    Extension,
    extract::{
        WebSocketUpgrade,
        ws::{Message, WebSocket, rejection::WebSocketUpgradeRejection},
    },
    response::{IntoResponse, Response, Sse, sse},
};
use futures::{Stream, StreamExt, future::OptionFuture, stream};
use hansa_api::{Ask, Change, Topic};
use hansa_host::access::Asker;
use hansa_host::tasks::TaskRequest;
use hansa_host::{Host, tasks::Task};
use hansa_models::Shape;
use hansa_protocol::Event;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Routes, about,
    document::{Media, Other},
};
use crate::{
    app::App,
    extract::Segment,
    face::Face,
    failure::Failure,
    guard::{
        MAX_BODY_BYTES,
        RouteAccess::{Owner, Read},
    },
    listen::Connection,
    ticket::{PROTOCOL, Ticket},
};

const GATHER: Duration = Duration::from_millis(200);
const MOST_GATHERED: usize = 64;

pub(super) type Upgrade = NoApi<Result<WebSocketUpgrade, WebSocketUpgradeRejection>>;

pub(super) fn routes() -> Routes {
    Routes::new()
        // It opens with a GET, and then starts tasks.
        .per_user("/api/chat", Owner, get_with(chat, about("Run tasks over a WebSocket")))
        .per_user(
            "/api/tasks/{id}/events",
            Read,
            get_with(follow, about("Follow a task to its end")),
        )
        .per_user("/api/events", Read, get_with(events, about("Follow what happens on the host")))
        .per_user("/api/topics", Read, get_with(topics, about("Hear what to read again")))
}

pub(crate) fn server_sent(
    items: impl Stream<Item: Serialize> + Send + 'static,
) -> impl IntoResponse {
    Sse::new(items.map(|item| sse::Event::default().json_data(item)))
        .keep_alive(sse::KeepAlive::default())
}

/// A socket does not outlast the login that opened it.
pub(super) fn is_current(ticket: Option<&Ticket>) -> bool {
    ticket.is_none_or(Ticket::opens_api)
}

/// Nor does a stream, or outlast its key.
pub(super) fn while_admitted<S: Stream>(
    items: S,
    asker: &Asker,
    ticket: Option<Ticket>,
) -> impl Stream<Item = S::Item> + use<S> {
    let revoked = asker.key().map(|key| key.revoked().clone()).unwrap_or_default();
    let items = items.take_until(revoked.cancelled_owned());
    items.take_while(move |_| ready(is_current(ticket.as_ref())))
}

pub(super) async fn send(
    socket: &mut WebSocket,
    item: &(impl Serialize + Sync),
) -> Result<(), axum::Error> {
    socket.send(Message::text(json!(item).to_string())).await
}

struct Changes;

impl Media for Changes {
    type Item = Change;
    const TYPE: &str = "text/event-stream";
    const ABOUT: &str =
        "Each change as a server-sent event; or after an upgrade, as a WebSocket message";
}

async fn events(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    Extension(connection): Extension<Connection>,
    Extension(ticket): Extension<Option<Ticket>>,
    NoApi(upgrade): Upgrade,
) -> Other<Changes> {
    let changes = app.host.ops().changes();
    Other::new(one_way(while_admitted(changes, &asker, ticket), upgrade.ok(), connection))
}

struct Topics;

impl Media for Topics {
    type Item = BTreeSet<Topic>;
    const TYPE: &str = "text/event-stream";
    const ABOUT: &str =
        "What has changed, at most five times a second, in the same forms as /api/events";
}

async fn topics(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    Extension(connection): Extension<Connection>,
    Extension(ticket): Extension<Option<Ticket>>,
    NoApi(upgrade): Upgrade,
) -> Other<Topics> {
    // The host's topics end when it stops, and the log's do not.
    let of_host = app.host.ops().topics().map(Some).chain(stream::iter([None]));
    let is_owners = app.is_owners();
    let of_log =
        app.gateway.logs.changes().filter(move |()| ready(is_owners)).map(|()| Some(Topic::Logs));
    let all = stream::select(of_host, of_log).take_while(|topic| ready(topic.is_some()));
    let gathered = all.ready_chunks(MOST_GATHERED).then(async |topics| {
        tokio::time::sleep(GATHER).await;
        BTreeSet::from_iter(topics.into_iter().flatten())
    });
    Other::new(one_way(while_admitted(gathered, &asker, ticket), upgrade.ok(), connection))
}

/// Sends `items` as server-sent events, or after an upgrade as the messages of a WebSocket.
fn one_way(
    items: impl Stream<Item: Serialize + Send + Sync> + Send + 'static,
    upgrade: Option<WebSocketUpgrade>,
    connection: Connection,
) -> Response {
    let Some(upgrade) = upgrade else { return server_sent(items).into_response() };
    let upgrade = upgrade.protocols([PROTOCOL]).max_message_size(1024).max_frame_size(1024);
    upgrade.on_upgrade(async |mut socket| {
        let mut items = pin!(items);
        let _open = connection;
        loop {
            tokio::select! {
                item = items.next() => match item {
                    Some(item) if send(&mut socket, &item).await.is_ok() => {}
                    _ => break,
                },
                said = socket.recv() => if !matches!(said, Some(Ok(_))) { break },
            }
        }
    })
}

struct Progress;

impl Media for Progress {
    type Item = Event;
    const TYPE: &str = "text/event-stream";
    const ABOUT: &str = "Every event of a running turn from POST /api/conversation/turns; of any other task, only its end";
}

async fn follow(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    Extension(ticket): Extension<Option<Ticket>>,
    Segment(id): Segment,
) -> Result<Other<Progress>, Failure> {
    let events = app.host.tasks().conversations().follow(app.host.tasks().find(&id).await?);
    Ok(Other::new(server_sent(while_admitted(events, &asker, ticket))))
}

struct Events;

impl Media for Events {
    type Item = Event;
    const TYPE: &str = "application/json";
    const ABOUT: &str = "Send a task with `\"type\": \"ask\"`, or `{\"type\": \"cancel\"}`. Each message back is one of these, or `{\"type\": \"error\", \"error\": …}`";
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Said {
    Ask(Box<Ask>),
    Cancel,
}

async fn chat(
    Extension(app): App,
    Extension(connection): Extension<Connection>,
    Extension(ticket): Extension<Option<Ticket>>,
    NoApi(upgrade): Upgrade,
) -> Result<Other<Events>, Failure> {
    let upgrade =
        upgrade.map_err(|why| Failure::invalid(format!("this route is a WebSocket: {why}")))?;
    Ok(Other::new(upgrade.protocols([PROTOCOL]).max_message_size(MAX_BODY_BYTES).on_upgrade(
        async move |socket| {
            let _open = connection;
            drop(converse(&app.host, ticket, socket).await);
        },
    )))
}

/// One task at a time. Closing the socket drops it, which cancels it.
async fn converse(
    host: &Host,
    ticket: Option<Ticket>,
    mut socket: WebSocket,
) -> Result<(), axum::Error> {
    let mut task: Option<Task> = None;
    loop {
        tokio::select! {
            Some(event) = OptionFuture::from(task.as_mut().map(Task::next)) => {
                let Some(event) = event else { return Ok(()) };
                task.take_if(|_| matches!(event, Event::Finished(_)));
                send(&mut socket, &event).await?;
            }
            said = socket.recv() => match said.transpose()? {
                None | Some(Message::Close(_)) => return Ok(()),
                Some(_) if !is_current(ticket.as_ref()) => return Ok(()),
                Some(Message::Ping(_) | Message::Pong(_)) => {}
                Some(said) => if let Err(failure) = obey(host, &said.into_data(), &mut task).await {
                    let (_, body) = failure.worded(Face::Api);
                    send(&mut socket, &json!({ "type": "error", "error": body.get("error") })).await?;
                },
            },
        }
    }
}

async fn obey(host: &Host, said: &[u8], task: &mut Option<Task>) -> Result<(), Failure> {
    Shape::REQUEST.check(said).map_err(Failure::invalid)?;
    match (serde_json::from_slice(said).map_err(Failure::invalid)?, &task) {
        (Said::Ask(ask), None) => {
            *task = Some(host.tasks().start(TaskRequest::new(*ask, Asker::owner())).await?)
        }
        (Said::Ask(_), Some(_)) => {
            return Err(Failure::invalid("a task is running; wait for it, or cancel it"));
        }
        (Said::Cancel, running) => running.iter().for_each(Task::cancel),
    }
    Ok(())
}
