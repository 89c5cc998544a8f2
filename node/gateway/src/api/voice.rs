//! `/api/voice`: a microphone's samples in, and spoken answers out.

use std::{pin::pin, time::Duration};

use aide::{NoApi, axum::routing::get_with};
use axum::{
    Extension,
    extract::ws::{Message, WebSocket},
};
use hansa_api::Ask;
use hansa_audio::Clip;
use hansa_speech::{Speech, Told};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use super::{
    Routes, about,
    document::{Media, Other},
    streams::{Upgrade, is_current, send},
};
use crate::{
    app::App,
    extract::Options,
    failure::Failure,
    guard::RouteAccess::Owner,
    listen::Connection,
    ticket::{PROTOCOL, Ticket},
};

const MAX_MESSAGE_BYTES: usize = 64 << 10;
/// Messages of sound that wait. More are dropped, as a telephone drops what it cannot carry.
const BACKLOG: usize = 256;
/// A page sends all the time, silence too.
const LONGEST_GAP: Duration = Duration::from_secs(30);

pub(super) fn routes() -> Routes {
    Routes::new().per_user(
        "/api/voice",
        Owner,
        get_with(open, about("Talk aloud, over a WebSocket")),
    )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Line {
    /// The conversation that each utterance is a turn of.
    session: String,
    /// The samples in a second of the microphone.
    rate: u32,
    /// As in a task.
    agent: Option<String>,
    /// As in a task.
    model: Option<String>,
    /// As in a task.
    peer: Option<String>,
}

struct Talking;

impl Media for Talking {
    type Item = Told;
    const TYPE: &str = "application/json";
    const ABOUT: &str = "Send binary messages of 16-bit little-endian samples. Each message back is one of these, or a WAV file";
}

async fn open(
    Extension(app): App,
    Extension(connection): Extension<Connection>,
    Extension(ticket): Extension<Option<Ticket>>,
    Options(line): Options<Line>,
    NoApi(upgrade): Upgrade,
) -> Result<Other<Talking>, Failure> {
    let upgrade =
        upgrade.map_err(|why| Failure::invalid(format!("this route is a WebSocket: {why}")))?;
    let upgrade = upgrade.protocols([PROTOCOL]).max_message_size(MAX_MESSAGE_BYTES);
    Ok(Other::new(upgrade.on_upgrade(async move |socket| {
        let _open = connection;
        let stopping = app.host.lifecycle().stopping();
        drop(stopping.run_until_cancelled(relay(&app.speech, line, ticket, socket)).await);
    })))
}

async fn relay(
    speech: &Speech,
    line: Line,
    ticket: Option<Ticket>,
    mut socket: WebSocket,
) -> Result<(), axum::Error> {
    let mut to = Ask::default();
    to.session = Some(line.session);
    to.agent = line.agent;
    to.model = line.model;
    to.peer = line.peer;
    let (microphone, samples) = mpsc::channel(BACKLOG);
    let (page, mut told) = mpsc::channel(4);
    let mut talking = pin!(speech.talk(to, line.rate, samples, page));
    let mut deadline = Instant::now() + LONGEST_GAP;
    loop {
        tokio::select! {
            ended = &mut talking => {
                let Err(error) = ended else { return Ok(()) };
                return send(&mut socket, &Told::Notice { text: error.to_string() }).await;
            }
            Some(told) = told.recv() => match told {
                Told::Sound(file) => socket.send(Message::binary(file)).await?,
                told => send(&mut socket, &told).await?,
            },
            said = timeout_at(deadline, socket.recv()) => match said.unwrap_or_default().transpose()? {
                None | Some(Message::Close(_)) => return Ok(()),
                Some(_) if !is_current(ticket.as_ref()) => return Ok(()),
                Some(Message::Binary(pcm)) => {
                    deadline = Instant::now() + LONGEST_GAP;
                    drop(microphone.try_send(Clip::from_pcm(&pcm, line.rate).samples));
                }
                Some(_) => {}
            },
        }
    }
}
