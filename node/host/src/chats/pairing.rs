//! Which chats may give tasks: those that the config lists, and those that the owner has paired.

use hansa_api::{Error, Listing, PairedChat, PairingRequest, Pairings, Result};
use hansa_federation::now;

use super::{Chat, Chats, codes::Code, tables};

impl From<Code> for PairingRequest {
    fn from(Code { code, chat, asked_by, expires_at, .. }: Code) -> Self {
        Self { code, chat: chat.to_string(), asked_by, expires_at }
    }
}

impl Chats {
    /// Whether a chat may give tasks now.
    pub async fn admits(&self, chat: &Chat) -> Result<bool> {
        let is_enabled = self.runtime.config().values.channels.is_enabled(chat.service());
        Ok(is_enabled && (self.lists(chat) || tables::is_paired(&self.db, chat).await?))
    }

    fn lists(&self, chat: &Chat) -> bool {
        let config = self.runtime.config();
        let access = config.values.channels.access(chat.service());
        access.is_some_and(|access| access.allowed_chat_ids.iter().any(|id| chat.is_written_as(id)))
    }

    /// Makes a code for a chat that is not admitted, and says whether it now has one.
    pub fn open_pairing(&self, chat: &Chat, asked_by: &str) -> bool {
        self.codes.lock().open(chat, asked_by, now(), rand::random()).is_some()
    }

    /// The same, and gives the code if it is time to tell the chat.
    pub fn code_to_tell(&self, chat: &Chat, asked_by: &str) -> Option<PairingRequest> {
        let mut codes = self.codes.lock();
        let code = codes.open(chat, asked_by, now(), rand::random())?;
        code.tell(now()).then(|| code.clone().into())
    }

    /// The chats that wait, and those that are paired.
    pub async fn pairings(&self) -> Result<Pairings> {
        let paired = tables::paired(&self.db).await?;
        let waiting = self.codes.lock().waiting(now()).cloned().map(Into::into).collect();
        Ok(Pairings { waiting, paired })
    }

    /// Lets in, or turns away, the chat that was told `code`.
    pub async fn decide_pairing(&self, code: &str, approved: bool) -> Result<PairingRequest> {
        let closed = self.codes.lock().close(code, now());
        let code = closed.ok_or_else(|| {
            let missing =
                format!("no chat waits with the code \"{code:.20}\"; it may have expired");
            Error::not_listed(missing, Listing::Pairings)
        })?;
        if approved {
            let stored = tables::pair(&self.db, &code.chat, &code.asked_by, now()).await;
            self.codes.lock().forget(&code.chat);
            stored?;
        }
        Ok(code.into())
    }

    /// Shuts out a chat that was paired.
    pub async fn unpair(&self, chat: &str) -> Result<PairedChat> {
        let chat = Chat::parse(chat, &self.runtime.config())?;
        if self.lists(&chat) {
            let service = chat.service();
            return Err(Error::refused(format!(
                "the config admits {chat}; first take it off the list under channels.{service}"
            )));
        }
        let missing = || Error::not_listed(format!("{chat} is not paired"), Listing::Pairings);
        tables::unpair(&self.db, &chat).await?.ok_or_else(missing)
    }
}
