//! `mail_list`, `mail_search` and `mail_read`. None marks a message as read.

use anyhow::{Context as _, Error, Result, ensure};
use data_encoding::BASE64;
use hansa_agent::{Concurrency, Tool, Workplace, attachment::image_type, one_line};
use hansa_models::Part;
use hansa_protocol::Trust;
use jiff::{civil::Date, tz::TimeZone};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    account::Account,
    imap::{Fetched, MessageId, SUMMARY},
    message::{Attachment, Message},
    session::Session,
};
use crate::{
    context::{Context, blocking, tool},
    text::given,
};

pub(super) const LIST: &str = "mail_list";
pub(super) const SEARCH: &str = "mail_search";
pub(super) const READ: &str = "mail_read";

const PAGE: u32 = 20;
const MAX_QUERY_BYTES: usize = 1000;
const TEXT_BYTES: usize = 1 << 20;
const IN_BRIEFING: usize = 15;

#[derive(Clone)]
pub(super) struct MailTools {
    pub(super) cx: Context,
    pub(super) workplace: Workplace,
}

/// Which folder of which account.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WhichFolder {
    /// Default: INBOX
    folder: Option<String>,
    pub(super) account: Option<String>,
}

impl WhichFolder {
    pub(super) fn folder(&self) -> &str {
        given(&self.folder).unwrap_or("INBOX")
    }

    pub(super) async fn session(&self, cx: &Context) -> Result<Session> {
        let (name, account) = cx.chosen::<Account>(&self.account)?;
        Session::open(cx, &name, &account).await
    }
}

pub(super) fn all(turn: &MailTools, accounts: &[String]) -> [Tool; 3] {
    let list_about =
        format!("List a mail folder, newest first. The accounts are {}.", accounts.join(", "));
    let tools = [
        tool(turn, LIST, &list_about, list),
        tool(turn, SEARCH, "Find mail. All that is given must match.", search),
        tool(turn, READ, "Read one mail, or one of its attachments.", read),
    ];
    // A link in a mail does not count as given to `fetch_page`: a model could put its own in a
    // draft, and read that back.
    tools.map(|tool| {
        tool.with(Trust::Full, Concurrency::Reads).harmless().reading(|_, _| Some("mail".into()))
    })
}

#[derive(Deserialize, JsonSchema)]
struct List {
    /// From 1
    page: Option<u32>,
    #[serde(flatten)]
    place: WhichFolder,
}

fn skipped_before(page: Option<u32>) -> u32 {
    page.unwrap_or(1).saturating_sub(1).saturating_mul(PAGE)
}

fn lines(found: &[Fetched], validity: u32, zone: &TimeZone) -> String {
    let line = |fetched: &Fetched| {
        let message = fetched.message();
        let has = |flag: &str| fetched.flags.iter().any(|own| own == flag);
        let state = if has("\\seen") { "read" } else { "unread" };
        let flag = if has("\\flagged") { ", flagged" } else { "" };
        let id = MessageId { validity, uid: fetched.uid };
        format!(
            "\n{id} | {state}{flag} | {} | {} | {}",
            message.day(zone),
            message.from,
            message.subject
        )
    };
    found.iter().rev().map(line).collect()
}

async fn list(turn: MailTools, List { page, place }: List) -> Result<String> {
    let mut session = place.session(&turn.cx).await?;
    let folder = session.select(place.folder()).await?;
    let found = session.newest(&folder, skipped_before(page), PAGE).await?;
    let lines = lines(&found, folder.validity, &turn.cx.host.config().zone());
    Ok(format!(
        "{} of {} messages:{lines}\nFolders: {}",
        found.len(),
        folder.count,
        session.folder_names().await?
    ))
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Words anywhere in it
    text: Option<String>,
    from: Option<String>,
    to: Option<String>,
    subject: Option<String>,
    /// The first day: 2027-01-31
    since: Option<String>,
    /// The day after the last
    before: Option<String>,
    unread: Option<bool>,
    /// From 1
    page: Option<u32>,
    #[serde(flatten)]
    place: WhichFolder,
}

impl Search {
    fn query(&self, session: &Session) -> Result<String> {
        let words = given(&self.text)
            .into_iter()
            .flat_map(str::split_whitespace)
            .map(|word| ("TEXT", word));
        let fields = [("FROM", &self.from), ("TO", &self.to), ("SUBJECT", &self.subject)];
        let texts =
            fields.into_iter().filter_map(|(key, value)| Some((key, given(value)?))).chain(words);
        let mut keys: Vec<_> =
            texts.map(|(key, text)| format!("{key} {}", session.string(text))).collect();
        for (key, day) in [("SINCE", &self.since), ("BEFORE", &self.before)] {
            let day = given(day)
                .map(str::parse::<Date>)
                .transpose()
                .context("a day is written as 2027-01-31")?;
            keys.extend(day.map(|day| format!("{key} {}", day.strftime("%d-%b-%Y"))));
        }
        keys.push(if self.unread == Some(true) { "UNSEEN" } else { "ALL" }.into());
        let query = keys.join(" ");
        ensure!(query.len() <= MAX_QUERY_BYTES, "a search may hold {MAX_QUERY_BYTES} bytes");
        Ok(query)
    }
}

async fn search(turn: MailTools, search: Search) -> Result<String> {
    let mut session = search.place.session(&turn.cx).await?;
    let folder = session.select(search.place.folder()).await?;
    let uids = session.search(&search.query(&session)?).await?;
    let page = uids
        .rchunks(PAGE as usize)
        .nth((skipped_before(search.page) / PAGE) as usize)
        .unwrap_or_default();
    let found = session.by_uids(page, SUMMARY).await?;
    Ok(format!(
        "{} of {} matches:{}",
        found.len(),
        uids.len(),
        lines(&found, folder.validity, &turn.cx.host.config().zone())
    ))
}

#[derive(Deserialize, JsonSchema)]
struct Read {
    id: String,
    /// An attachment's number, to save and read that
    attachment: Option<usize>,
    #[serde(flatten)]
    place: WhichFolder,
}

async fn read(turn: MailTools, Read { id, attachment, place }: Read) -> Result<Vec<Part>> {
    let mut session = place.session(&turn.cx).await?;
    let found =
        session.find(place.folder(), &[id.parse()?]).await?.pop().context("the message is gone")?;
    let message = session.whole(&found).await?;
    let zone = turn.cx.host.config().zone();
    let Some(number) = attachment.filter(|number| *number > 0) else {
        return Ok(vec![Part::text(message.show(&zone, TEXT_BYTES))]);
    };
    let count = message.attachments.len();
    let attachment = message.attachments.into_iter().nth(number - 1);
    let attachment = attachment.with_context(|| format!("the message has {count} attachments"))?;
    let path = turn
        .workplace
        .save(&attachment.name, attachment.content.clone())
        .await
        .map_err(Error::msg)?;
    Ok(vec![
        Part::text(format!("saved as {path}")),
        blocking(move || Ok(shown(attachment, &zone))).await?,
    ])
}

fn shown(Attachment { media_type, content, .. }: Attachment, zone: &TimeZone) -> Part {
    if let Some(kind) = image_type(&content) {
        return Part::inline_image(&format!("image/{kind}"), &BASE64.encode(&content));
    } else if media_type.eq_ignore_ascii_case("message/rfc822") {
        return Part::text(Message::parse_or_blank(&content).show(zone, TEXT_BYTES));
    }
    Part::text(
        hansa_documents::any_text(content)
            .unwrap_or_else(|why| format!("It cannot be shown: {why}")),
    )
}

/// The newest unread messages, each with the start of its text. `None` if the account only sends.
pub(super) async fn unread(cx: &Context, name: &str) -> Result<Option<String>> {
    let account: Account = cx.entry(name)?;
    if account.imap.is_none() {
        return Ok(None);
    }
    let mut session = Session::open(cx, name, &account).await?;
    session.select("INBOX").await?;
    let uids = session.search("UNSEEN").await?;
    let newest = session
        .by_uids(uids.rchunks(IN_BRIEFING).next().unwrap_or_default(), "BODY.PEEK[]<0.65536>")
        .await?;
    let zone = cx.host.config().zone();
    let line = move |fetched: &Fetched| {
        let message = fetched.message();
        format!(
            "\n- {} | {} | {} | {}",
            message.day(&zone),
            message.from,
            message.subject,
            one_line(&message.text, 200)
        )
    };
    let lines: String = blocking(move || Ok(newest.iter().rev().map(line).collect())).await?;
    Ok(Some(format!("Unread messages: {}.{lines}", uids.len())))
}
