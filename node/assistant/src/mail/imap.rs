//! Folders and messages, over one IMAP session.

use std::{collections::BTreeMap, fmt, str::FromStr};

use anyhow::{Context as _, Error, Result, anyhow, bail, ensure};
use async_imap::imap_proto::{AttributeValue, MailboxDatum, NameAttribute, Response, ResponseCode};
use hansa_agent::one_line;
use jiff::{Timestamp, fmt::strtime};

use super::{folder_names, message::Message, session::Session};
use crate::context::blocking;

/// Attachments of 25 MB take 34 MB in a message.
const MAX_MESSAGE_BYTES: u32 = 48 << 20;
const MAX_FOLDERS: usize = 2000;
/// Enough of a header to list a message, and to know it again.
pub(super) const SUMMARY: &str =
    "BODY.PEEK[HEADER.FIELDS (FROM TO SUBJECT DATE MESSAGE-ID RECEIVED)]";

/// Names a message in its folder, and no other once the server has numbered them anew.
#[derive(Clone, Copy)]
pub(super) struct MessageId {
    pub(super) validity: u32,
    pub(super) uid: u32,
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.uid, self.validity)
    }
}

impl FromStr for MessageId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let id = text.trim().split_once('-').and_then(|(uid, validity)| {
            Some(Self { uid: uid.parse().ok()?, validity: validity.parse().ok()? })
        });
        id.with_context(|| format!("{text:.40?} is no message's id; a list gives them"))
    }
}

#[derive(Clone)]
pub(super) struct Folder {
    /// As people read it.
    pub(super) name: String,
    /// As the server writes it.
    pub(super) written: String,
    /// Such as `trash`, whatever it is called.
    role: Option<&'static str>,
}

/// The folder that is open.
pub(super) struct Selected {
    pub(super) count: u32,
    pub(super) validity: u32,
}

/// What a server has said of one message.
#[derive(Default)]
pub(super) struct Fetched {
    pub(super) uid: u32,
    pub(super) size: u32,
    pub(super) arrived: Option<Timestamp>,
    pub(super) flags: Vec<String>,
    pub(super) content: Option<Vec<u8>>,
}

impl Fetched {
    /// As much of it as was fetched. One that cannot be read has the reason for its subject.
    pub(super) fn message(&self) -> Message {
        Message::parse_or_blank(self.content.as_deref().unwrap_or_default())
    }

    fn take(&mut self, attribute: &AttributeValue<'_>) {
        match attribute {
            AttributeValue::Uid(uid) => self.uid = *uid,
            AttributeValue::Rfc822Size(size) => self.size = *size,
            AttributeValue::Flags(flags) => {
                self.flags = flags.iter().map(|flag| flag.to_lowercase()).collect()
            }
            AttributeValue::BodySection { data, .. } => {
                self.content = Some(data.as_deref().unwrap_or_default().into())
            }
            AttributeValue::InternalDate(date) => {
                self.arrived = strtime::parse("%d-%b-%Y %H:%M:%S %z", date.trim())
                    .and_then(|it| it.to_timestamp())
                    .ok();
            }
            _ => {}
        }
    }
}

fn role(attribute: &NameAttribute<'_>) -> Option<&'static str> {
    Some(match attribute {
        NameAttribute::Archive | NameAttribute::All => "archive",
        NameAttribute::Drafts => "drafts",
        NameAttribute::Junk => "junk",
        NameAttribute::Sent => "sent",
        NameAttribute::Trash => "trash",
        _ => return None,
    })
}

impl Session {
    pub(super) async fn folders(&mut self) -> Result<Vec<Folder>> {
        let mut folders = Vec::new();
        let listing = self.run("LIST \"\" \"*\"", |response| {
            if let Response::MailboxData(MailboxDatum::List(it)) = response
                && !it.name_attributes.contains(&NameAttribute::NoSelect)
                && folders.len() < MAX_FOLDERS
            {
                let written = it.name.to_string();
                let name = folder_names::decode(&written).unwrap_or(written.clone());
                folders.push(Folder {
                    name,
                    written,
                    role: it.name_attributes.iter().find_map(role),
                });
            }
        });
        listing.await.map(|()| folders)
    }

    /// The folder with this name, in any letter case, or with this role.
    pub(super) async fn find_folder(&mut self, name: &str) -> Result<Option<Folder>> {
        if name.trim().eq_ignore_ascii_case("inbox") {
            return Ok(Some(Folder { name: "INBOX".into(), written: "INBOX".into(), role: None }));
        }
        let folders = self.folders().await?;
        let lower = name.trim().to_lowercase();
        let exact = folders.iter().find(|it| it.name == name.trim());
        let alike = || folders.iter().find(|it| it.name.to_lowercase() == lower);
        Ok(exact
            .or_else(alike)
            .or_else(|| folders.iter().find(|it| it.role == Some(&lower)))
            .cloned())
    }

    pub(super) async fn folder(&mut self, name: &str) -> Result<Folder> {
        match self.find_folder(name).await? {
            Some(folder) => Ok(folder),
            None => {
                bail!("there is no folder {name:.100?}; there are {}", self.folder_names().await?)
            }
        }
    }

    pub(super) async fn folder_names(&mut self) -> Result<String> {
        Ok(one_line(
            &Vec::from_iter(self.folders().await?.into_iter().map(|it| it.name)).join(", "),
            2000,
        ))
    }

    pub(super) async fn folder_or_new(&mut self, name: &str) -> Result<Folder> {
        if self.find_folder(name).await?.is_none() {
            let written = self.string(&folder_names::encode(name.trim()));
            self.run(&format!("CREATE {written}"), |_| ()).await?;
            // Many mail programs show only the folders that are subscribed.
            drop(self.run(&format!("SUBSCRIBE {written}"), |_| ()).await);
        }
        self.folder(name).await
    }

    pub(super) async fn select(&mut self, name: &str) -> Result<Selected> {
        let folder = self.folder(name).await?;
        let mut selected = Selected { count: 0, validity: 0 };
        let command = format!("SELECT {}", self.string(&folder.written));
        let selecting = self.run(&command, |response| match response {
            Response::MailboxData(MailboxDatum::Exists(count)) => selected.count = *count,
            Response::Data { outcome, .. } => {
                if let Some(ResponseCode::UidValidity(validity)) = outcome.code {
                    selected.validity = validity;
                }
            }
            _ => {}
        });
        selecting.await?;
        self.has_new_mail = false;
        Ok(selected)
    }

    /// The uids that match, in rising order.
    pub(super) async fn search(&mut self, query: &str) -> Result<Vec<u32>> {
        let charset = if query.is_ascii() { "" } else { "CHARSET UTF-8 " };
        let mut uids = Vec::new();
        let command = format!("UID SEARCH {charset}{query}");
        let searching = self.run(&command, |response| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = response {
                uids.extend(found);
            }
        });
        searching.await?;
        uids.sort_unstable();
        Ok(uids)
    }

    /// The newest `count` messages of an open folder, after the newest `skipped`. It needs no search.
    pub(super) async fn newest(
        &mut self,
        folder: &Selected,
        skipped: u32,
        count: u32,
    ) -> Result<Vec<Fetched>> {
        match folder.count.saturating_sub(skipped) {
            0 => Ok(Vec::new()),
            last => {
                self.fetch(&format!("FETCH {}:{last}", last.saturating_sub(count) + 1), SUMMARY)
                    .await
            }
        }
    }

    /// In rising order. One that is gone is left out.
    pub(super) async fn by_uids(&mut self, uids: &[u32], section: &str) -> Result<Vec<Fetched>> {
        if uids.is_empty() {
            return Ok(Vec::new());
        }
        self.fetch(&format!("UID FETCH {}", set_of(uids)), section).await
    }

    async fn fetch(&mut self, command: &str, section: &str) -> Result<Vec<Fetched>> {
        // A server may say what it knows of one message in several responses.
        let mut by_number = BTreeMap::<u32, Fetched>::new();
        let command = format!("{command} (UID FLAGS RFC822.SIZE INTERNALDATE {section})");
        let fetching = self.run(&command, |response| {
            if let Response::Fetch(number, attributes) = response {
                attributes.iter().for_each(|it| by_number.entry(*number).or_default().take(it));
            }
        });
        fetching.await?;
        Ok(by_number.into_values().filter(|it| it.content.is_some()).collect())
    }

    /// Opens `folder`, and fails unless each of `ids` is in it.
    pub(super) async fn find(&mut self, folder: &str, ids: &[MessageId]) -> Result<Vec<Fetched>> {
        let Selected { validity, .. } = self.select(folder).await?;
        let found = self.by_uids(&Vec::from_iter(ids.iter().map(|id| id.uid)), SUMMARY).await?;
        for id in ids {
            let is_there = id.validity == validity && found.iter().any(|it| it.uid == id.uid);
            ensure!(is_there, "{folder:.100} has no message {id}; list it again");
        }
        Ok(found)
    }

    /// All of a message. Of one that is too large, gone or unreadable, it gives the `summary`, with the reason for a text.
    pub(super) async fn whole(&mut self, summary: &Fetched) -> Result<Message> {
        let raw = match summary.size {
            ..=MAX_MESSAGE_BYTES => self
                .by_uids(&[summary.uid], "BODY.PEEK[]")
                .await?
                .pop()
                .and_then(|it| it.content)
                .context("it is gone"),
            _ => Err(anyhow!("it is larger than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20)),
        };
        let parsed = blocking(move || Message::parse(&raw?)).await;
        Ok(parsed.unwrap_or_else(|why| Message {
            text: format!("[The message cannot be read: {why}]"),
            ..summary.message()
        }))
    }

    pub(super) async fn set_flag(&mut self, uids: &[u32], flag: &str, is_on: bool) -> Result<()> {
        let sign = if is_on { '+' } else { '-' };
        self.run(&format!("UID STORE {} {sign}FLAGS.SILENT ({flag})", set_of(uids)), |_| ()).await
    }

    pub(super) async fn move_to(&mut self, uids: &[u32], folder: &Folder) -> Result<()> {
        let set = set_of(uids);
        let to = self.string(&folder.written);
        if self.can("MOVE") {
            return self.run(&format!("UID MOVE {set} {to}"), |_| ()).await;
        }
        self.run(&format!("UID COPY {set} {to}"), |_| ()).await?;
        self.set_flag(uids, "\\Deleted", true).await?;
        // A plain EXPUNGE would also remove what someone else has only marked.
        if self.can("UIDPLUS") {
            self.run(&format!("UID EXPUNGE {set}"), |_| ()).await
        } else {
            Ok(())
        }
    }
}

fn set_of(uids: &[u32]) -> String {
    Vec::from_iter(uids.iter().map(u32::to_string)).join(",")
}
