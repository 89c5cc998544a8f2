//! Mail, over IMAP and SMTP: tools, rules that start work, and sorting.

mod account;
mod cursor;
mod folder_names;
mod imap;
mod limits;
mod marks;
mod message;
mod reading_tools;
mod rules;
mod senders;
mod sending;
mod session;
mod sorting;
mod watcher;
mod writing_tools;

use std::sync::Arc;

pub(crate) use account::Account;
use anyhow::{Context as _, Result};
use async_trait::async_trait;
use hansa_agent::{Tool, one_line};
use hansa_api::{Check, Error};
use hansa_host::integrations::{Integration, TurnInfo};
use sending::Letter;
pub(crate) use sending::parse_mailboxes;
use session::Session;
use tokio::sync::watch;

use crate::{context::Context, entries::Entry};

pub(crate) const TOOLS: &[&str] = &[
    reading_tools::LIST,
    reading_tools::SEARCH,
    reading_tools::READ,
    writing_tools::MARK,
    writing_tools::MOVE,
    writing_tools::DRAFT,
    writing_tools::SEND,
];

pub(crate) struct Mail {
    cx: Context,
    /// Fires when a message waits to be sorted, or sorting is resumed.
    to_sort: watch::Sender<()>,
}

impl Mail {
    pub(crate) fn start(cx: &Context) -> Arc<Self> {
        let mail = Arc::new(Self { cx: cx.clone(), to_sort: watch::Sender::default() });
        let own = mail.clone();
        cx.for_each_entry(move |name, account| own.clone().watch_and_sort(name, account));
        cx.for_each_removed::<Account, _>("SELECT account FROM mail_cursors", cursor::forget);
        mail
    }

    async fn watch_and_sort(self: Arc<Self>, name: String, account: Account) {
        if account.rules.is_empty() && account.sort.is_none() {
            if let Err(error) = cursor::forget(self.cx.clone(), name).await {
                tracing::warn!(%error, "a mailbox that is no longer watched cannot be forgotten");
            }
            return;
        }
        let watcher = watcher::Watcher {
            cx: &self.cx,
            name: &name,
            account: &account,
            to_sort: &self.to_sort,
        };
        tokio::join!(
            watcher.keep_watching(),
            sorting::keep_sorting(&self.cx, &name, &account, self.to_sort.subscribe())
        );
    }

    async fn check(&self, name: String, account: Account) -> Result<String> {
        account.check_work(&self.cx.host.config(), self.cx.host.home())?;
        let mut findings = Vec::new();
        if account.imap.is_some() {
            let count =
                Session::open(&self.cx, &name, &account).await?.select(&account.watch).await?.count;
            findings.push(format!("messages in {}: {count}", account.watch));
        }
        if account.smtp.is_some() {
            findings.push(check_sending(&self.cx, &Some(name.clone())).await?);
        }
        if account.sort.is_some() {
            findings.push(sorting::describe(&self.cx, name).await?);
        }
        Ok(findings.join("; "))
    }
}

/// Sends the text of a run or an alert. Its first line is the subject.
pub(crate) async fn send_result(
    cx: &Context,
    account: &Option<String>,
    to: &str,
    text: &str,
) -> Result<()> {
    let (name, account) = cx.chosen::<Account>(account)?;
    let subject = one_line(text.lines().next().unwrap_or_default(), 70);
    let letter = Letter {
        to: to.into(),
        subject,
        text: text.into(),
        is_automatic: true,
        ..Letter::default()
    };
    sending::send(cx, &name, &account, letter).await.map(drop)
}

pub(crate) async fn check_sending(cx: &Context, account: &Option<String>) -> Result<String> {
    let (name, account) = cx.chosen::<Account>(account)?;
    sending::connect(cx, &name, &account).await?.quit().await.context("SMTP")?;
    Ok("its SMTP server is ready".into())
}

#[async_trait]
impl Integration for Mail {
    fn tools(self: Arc<Self>, turn: &TurnInfo) -> Vec<Tool> {
        let accounts = self.cx.names::<Account>();
        if accounts.is_empty() {
            return Vec::new();
        }
        let turn =
            reading_tools::MailTools { cx: self.cx.clone(), workplace: turn.workplace.clone() };
        reading_tools::all(&turn, &accounts).into_iter().chain(writing_tools::all(&turn)).collect()
    }

    async fn deliver(&self, to: &str, text: &str) -> Option<hansa_api::Result<()>> {
        let sent = rules::send_reply(&self.cx, to.strip_prefix(rules::REPLY)?, text).await;
        Some(sent.map_err(|why| Error::unavailable(self.cx.describe(&why))))
    }

    async fn checks(&self, only: Option<&str>) -> Vec<Check> {
        self.cx.checks(only, |name, account| self.check(name, account)).await
    }

    async fn briefing(&self) -> Option<String> {
        let mut sections = Vec::new();
        for name in self.cx.names::<Account>() {
            let unread = reading_tools::unread(&self.cx, &name).await;
            let unread = unread.unwrap_or_else(|why| {
                Some(format!("It cannot be read: {}", self.cx.describe(&why)))
            });
            sections.extend(unread.map(|text| format!("# Unread mail in {name}\n{text}")));
        }
        (!sections.is_empty()).then(|| sections.join("\n\n"))
    }

    async fn chat_command(&self, words: &str) -> Option<String> {
        let words = words.to_lowercase();
        let words: Vec<_> = words.split([' ', '_']).filter(|word| !word.is_empty()).collect();
        let is_paused = match words.as_slice() {
            ["sorting"] => None,
            ["sorting", "pause"] => Some(true),
            ["sorting", "resume"] => Some(false),
            ["sorting", ..] => {
                return Some("Send sorting, sorting pause or sorting resume as a command.".into());
            }
            _ => return None,
        };
        let answer = sorting::switch(&self.cx, is_paused).await;
        self.to_sort.send_replace(());
        Some(answer.unwrap_or_else(|why| self.cx.describe(&why)))
    }
}
