//! Writes a message, and sends it by SMTP.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use hansa_agent::one_line;
use lettre::{
    message::{
        Attachment, Mailbox, Mailboxes, MultiPart, SinglePart,
        header::{ContentType, HeaderName, HeaderValue},
    },
    transport::smtp::{
        authentication::{Credentials, Mechanism},
        client::{AsyncSmtpConnection, TlsParameters},
        extension::ClientId,
    },
};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{
    account::{Account, Security},
    marks,
    message::Message,
    session::Session,
};
use crate::{
    context::{Context, blocking},
    oauth::Credential,
};

const MAX_RECIPIENTS: usize = 50;
const MAX_REFERENCES: usize = 20;
const OPENING_PATIENCE: Duration = Duration::from_secs(30);
const SENDING_PATIENCE: Duration = Duration::from_secs(600);

/// A message that is yet to be written out.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Letter {
    pub(super) to: String,
    pub(super) cc: String,
    pub(super) subject: String,
    pub(super) text: String,
    /// The ids of what it answers, with the last message's last.
    pub(super) thread: Vec<String>,
    /// Each file's name and content.
    pub(super) attachments: Vec<(String, Vec<u8>)>,
    /// Whether no person has asked for this very message.
    pub(super) is_automatic: bool,
}

/// Addresses with commas between them, each with or without a name.
pub(crate) fn parse_mailboxes(text: &str) -> Result<Vec<Mailbox>> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let is_plain = text.len() <= 200 * MAX_RECIPIENTS && !text.contains(char::is_control);
    let parsed = is_plain.then(|| text.trim().parse::<Mailboxes>().ok()).flatten();
    let all =
        Vec::from_iter(parsed.with_context(|| format!("{text:.200?} is not a list of addresses"))?);
    ensure!(all.len() <= MAX_RECIPIENTS, "a message may have {MAX_RECIPIENTS} recipients");
    Ok(all)
}

impl Letter {
    /// One in the thread of `message`, with no recipient and no text yet.
    pub(super) fn answering(message: &Message) -> Self {
        let is_reply = message.subject.to_lowercase().starts_with("re:");
        let is_id = |id: &&String| {
            id.len() <= 250
                && id.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>".contains(&byte))
        };
        let ids = message.thread.iter().skip(message.thread.len().saturating_sub(MAX_REFERENCES));
        Self {
            subject: format!("{}{}", if is_reply { "" } else { "Re: " }, message.subject),
            thread: ids.filter(is_id).map(|id| format!("<{id}>")).collect(),
            ..Self::default()
        }
    }

    /// An automatic one has a `mark`.
    pub(super) fn write(self, account: &Account, mark: Option<&str>) -> Result<lettre::Message> {
        let from = account.mailbox()?;
        let id = format!("<{:032x}@{}>", rand::random::<u128>(), from.email.domain());
        let mut head = lettre::Message::builder()
            .from(from)
            .message_id(Some(id))
            .subject(one_line(&self.subject, 300));
        head = parse_mailboxes(&self.to)?.into_iter().fold(head, |head, to| head.to(to));
        head = parse_mailboxes(&self.cc)?.into_iter().fold(head, |head, cc| head.cc(cc));
        if let Some(last) = self.thread.last() {
            head = head.in_reply_to(last.clone()).references(self.thread.join(" "));
        }
        if let Some(mark) = mark {
            let how = if self.thread.is_empty() { "auto-generated" } else { "auto-replied" };
            for (name, value) in [("Auto-Submitted", how), (marks::HEADER, mark)] {
                head = head.raw_header(HeaderValue::new(
                    HeaderName::new_from_ascii(name.into())?,
                    value.into(),
                ));
            }
        }
        let text = SinglePart::plain(self.text);
        if self.attachments.is_empty() {
            return Ok(head.singlepart(text)?);
        }
        let mut parts = MultiPart::mixed().singlepart(text);
        for (name, content) in self.attachments {
            let kind =
                ContentType::parse(mime_guess::from_path(&name).first_or_octet_stream().as_ref())?;
            parts = parts.singlepart(Attachment::new(one_line(&name, 200)).body(content, kind));
        }
        Ok(head.multipart(parts)?)
    }
}

/// The library's error has its cause in its own text too.
fn without_source(error: lettre::transport::smtp::Error) -> anyhow::Error {
    anyhow::Error::msg(error.to_string())
}

/// A connection that has logged in.
pub(super) async fn connect(
    cx: &Context,
    name: &str,
    account: &Account,
) -> Result<AsyncSmtpConnection> {
    let opening = async {
        let server = account.smtp_server(cx).await?;
        let credential = account.credential(cx, name).await?;
        let host = server.host.clone();
        let tls = blocking(|| Ok(TlsParameters::new(host)?)).await?;
        let hello = ClientId::default();
        let from_start = (server.security == Security::Tls).then(|| tls.clone());
        let mut smtp =
            AsyncSmtpConnection::connect_tokio1(&*server.addresses, None, &hello, from_start, None)
                .await
                .map_err(without_source)?;
        if server.security == Security::Starttls {
            smtp.starttls(tls, &hello).await.map_err(without_source)?;
        }
        let (mechanisms, secret): (&[_], _) = match credential {
            Some(Credential::Password(password)) => {
                (&[Mechanism::Plain, Mechanism::Login], password)
            }
            Some(Credential::Token(token)) => (&[Mechanism::Xoauth2], token),
            None => return Ok(smtp),
        };
        smtp.auth(mechanisms, &Credentials::new(account.user()?, secret))
            .await
            .map_err(without_source)
            .context("the login was refused")?;
        anyhow::Ok(smtp)
    };
    let opened = timeout(OPENING_PATIENCE, opening).await;
    opened
        .context("the server does not answer; check its port and security")
        .flatten()
        .context("SMTP")
}

/// Returns a remark if the message has gone, but no copy could be kept.
pub(super) async fn send(
    cx: &Context,
    name: &str,
    account: &Account,
    letter: Letter,
) -> Result<Option<String>> {
    let wants_copy = account.save_sent && account.imap.is_some();
    let mark = if letter.is_automatic { Some(marks::new(cx).await?) } else { None };
    let message = letter.write(account, mark.as_deref())?;
    let raw = message.formatted();
    let mut smtp = connect(cx, name, account).await?;
    let sent = timeout(SENDING_PATIENCE, smtp.send(message.envelope(), &raw)).await;
    sent.context("the server has fallen silent, so the message may or may not have gone")?
        .map_err(without_source)
        .context("SMTP")?;
    drop(timeout(OPENING_PATIENCE, smtp.quit()).await);
    let keeping = async {
        let mut session = Session::open(cx, name, account).await?;
        if session.can("X-GM-EXT-1") {
            return Ok(());
        }
        let folder = session.folder_or_new("Sent").await?;
        session.append(&folder.written, "(\\Seen)", &raw).await
    };
    let unkept = if wants_copy { keeping.await.err() } else { None };
    Ok(unkept.map(|why| format!("no copy is in the Sent folder: {why:#}")))
}
