//! The names of chats.

use std::{fmt, str::FromStr};

use hansa_api::{Error, Result};
use hansa_config::channels::Service;

/// Short enough that a chat's name can name its session.
const MAX_ID_BYTES: usize = 160;

/// One conversation on one service, written as `telegram:42`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Chat {
    service: Service,
    id: String,
}

impl Chat {
    /// `None` if no service would give out such an id.
    pub fn new(service: Service, id: &str) -> Option<Self> {
        let is_plain = id.bytes().all(|byte| byte.is_ascii_graphic());
        (is_plain && (1..=MAX_ID_BYTES).contains(&id.len()))
            .then(|| Self { service, id: id.into() })
    }

    /// Where it is.
    pub fn service(&self) -> Service {
        self.service
    }

    /// Whether the config means this chat by `written`. `pair list` shows a chat with its service,
    /// so that form is taken as well as the bare id.
    pub(super) fn is_written_as(&self, written: &str) -> bool {
        written.trim() == self.id || written.parse::<Self>().is_ok_and(|chat| chat == *self)
    }

    /// What the service calls it.
    pub fn id(&self) -> &str {
        &self.id
    }
}

impl fmt::Display for Chat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.service, self.id)
    }
}

impl FromStr for Chat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let chat = text.split_once(':').and_then(|(word, id)| {
            let is_named = |service: &Service| service.word().eq_ignore_ascii_case(word.trim());
            Self::new(Service::ALL.into_iter().find(is_named)?, id.trim())
        });
        chat.ok_or_else(|| {
            let services = Service::ALL.map(Service::word).join(", ");
            Error::invalid(format!(
                "\"{text:.80}\" names no chat: write SERVICE:CHAT_ID, with one of {services}"
            ))
        })
    }
}
