//! The rules of pairing codes. They are short-lived, so a restart may void them.

use std::time::Duration;

use hansa_protocol::Timestamp;

use super::Chat;

const LIFE: Duration = Duration::from_secs(10 * 60);
/// A stranger is answered no more often than this.
const QUIET: Duration = Duration::from_secs(60);
/// For each service.
const MAX_OPEN: usize = 16;
/// No letter here looks like another, or like a digit.
const ALPHABET: &[u8; 32] = b"23456789ABCDEFGHJKLMNPQRSTUVWXYZ";

#[derive(Clone)]
pub(super) struct Code {
    pub(super) code: String,
    pub(super) chat: Chat,
    pub(super) asked_by: String,
    pub(super) expires_at: Timestamp,
    told_at: Option<Timestamp>,
    /// A closed code stays until it expires, so that a chat that was denied gets no new one.
    is_closed: bool,
}

#[derive(Default)]
pub(super) struct Codes(Vec<Code>);

impl Codes {
    /// The chat's code, which is made if there is room for it.
    pub(super) fn open(
        &mut self,
        chat: &Chat,
        asked_by: &str,
        now: Timestamp,
        random: [u8; 8],
    ) -> Option<&mut Code> {
        self.0.retain(|code| now < code.expires_at);
        let alike = self.0.iter().filter(|code| code.chat.service() == chat.service()).count();
        if alike < MAX_OPEN && !self.0.iter().any(|code| code.chat == *chat) {
            let letters = random.iter().filter_map(|byte| ALPHABET.get(usize::from(byte % 32)));
            self.0.push(Code {
                code: letters.copied().map(char::from).collect(),
                chat: chat.clone(),
                asked_by: format!("{asked_by:.80}"),
                expires_at: now.plus(LIFE),
                told_at: None,
                is_closed: false,
            });
        }
        self.0.iter_mut().find(|code| code.chat == *chat && !code.is_closed)
    }

    pub(super) fn waiting(&self, now: Timestamp) -> impl Iterator<Item = &Code> {
        self.0.iter().filter(move |code| now < code.expires_at && !code.is_closed)
    }

    /// Uses up the code that was typed.
    pub(super) fn close(&mut self, typed: &str, now: Timestamp) -> Option<Code> {
        let typed = typed.replace([' ', '-'], "").to_uppercase();
        let is_meant = |code: &&mut Code| code.code == typed && !code.is_closed;
        let code = self.0.iter_mut().find(is_meant).filter(|code| now < code.expires_at)?;
        code.is_closed = true;
        Some(code.clone())
    }

    pub(super) fn forget(&mut self, chat: &Chat) {
        self.0.retain(|code| code.chat != *chat);
    }
}

impl Code {
    /// Whether to tell the chat its code now.
    pub(super) fn tell(&mut self, now: Timestamp) -> bool {
        let is_due = self.told_at.is_none_or(|told| now.since(told) >= QUIET);
        if is_due {
            self.told_at = Some(now);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp(1000);

    fn ask(codes: &mut Codes, chat: &str, now: Timestamp, random: u8) -> Option<String> {
        let (service, id) = chat.split_once(':').unwrap();
        let code = codes.open(&Chat::new(service, id).unwrap(), "ann", now, [random; 8])?;
        code.tell(now).then(|| code.code.clone())
    }

    #[test]
    fn a_code_is_told_once_a_minute_works_once_and_expires() {
        let mut codes = Codes::default();
        assert_eq!(ask(&mut codes, "qq:1", START, 8).unwrap(), "AAAAAAAA");
        assert_eq!(ask(&mut codes, "qq:1", START, 9), None);
        assert_eq!(ask(&mut codes, "qq:1", START.plus(QUIET), 9).unwrap(), "AAAAAAAA");
        assert!(codes.close("AAAAAAAA", START.plus(LIFE)).is_none());

        let later = START.plus(LIFE);
        assert_eq!(ask(&mut codes, "qq:1", later, 9).unwrap(), "BBBBBBBB");
        assert_eq!(codes.close("bbbb-bbbb", later).unwrap().chat.id(), "1");
        assert!(codes.close("BBBBBBBB", later).is_none());
        assert_eq!(ask(&mut codes, "qq:1", later.plus(QUIET), 10), None);
    }

    #[test]
    fn a_crowd_on_one_service_leaves_room_on_the_others() {
        let mut codes = Codes::default();
        let told = (0..100).filter_map(|n| ask(&mut codes, &format!("qq:{n}"), START, n));
        assert_eq!(told.count(), MAX_OPEN);
        assert!(ask(&mut codes, "telegram:1", START, 200).is_some());
    }
}
