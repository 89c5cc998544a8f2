//! Rooms that the bot is invited to. A homeserver tells of each once, so it is kept until joined.

use std::{collections::VecDeque, time::Duration};

use futures::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::time::Instant;

use super::homeserver::Homeserver;
use crate::bot::{Cause, Inbox, Result};

const MAX_WAITING: usize = 32;
/// No message is read meanwhile, and anyone can invite the bot to a room on a silent server.
const TIMEOUT: Duration = Duration::from_secs(5);
const AGAIN: Duration = Duration::from_secs(60);

struct Invitation {
    room: String,
    inviter: String,
    due: Instant,
}

#[derive(Default)]
pub(super) struct Invitations(VecDeque<Invitation>);

impl Invitations {
    pub(super) fn add(&mut self, room: &str, inviter: &str) {
        self.0.retain(|waiting| waiting.room != room);
        self.0.truncate(MAX_WAITING - 1);
        self.0.push_front(Invitation {
            room: room.into(),
            inviter: inviter.into(),
            due: Instant::now(),
        });
    }

    pub(super) async fn accept_due(&mut self, server: &Homeserver, inbox: &dyn Inbox) {
        let tries = self.0.drain(..).map(|invitation| async move {
            if Instant::now() < invitation.due {
                return Some(invitation);
            }
            let is_over = invitation.accept(server, inbox).await.unwrap_or_else(|failure| {
                tracing::warn!(invitation.room, "a Matrix room was not joined: {failure}");
                failure.cause == Cause::Refused
            });
            (!is_over).then(|| Invitation { due: Instant::now() + AGAIN, ..invitation })
        });
        self.0 = join_all(tries).await.into_iter().flatten().collect();
    }
}

impl Invitation {
    /// `false` while the room is not admitted and cannot get a code.
    async fn accept(&self, server: &Homeserver, inbox: &dyn Inbox) -> Result<bool> {
        if !inbox.may_join(&self.room, &self.inviter).await? {
            return Ok(false);
        }
        let request = server.request(Method::POST, &["v3", "rooms", &self.room, "join"]);
        server.call(request.json(&json!({})).timeout(TIMEOUT)).await.map(|_| true)
    }
}
