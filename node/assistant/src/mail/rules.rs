//! Which rule a new message starts, and the reply that its sender may get.

use anyhow::{Result, ensure};
use hansa_agent::one_line;
use hansa_api::Error;
use hansa_automation::Occurrence;
use hansa_federation::now;
use hansa_store::Json;
use rusqlite::OptionalExtension;

use super::{
    account::{Account, Rule},
    limits,
    message::Message,
    senders::{authenticated, is_automatic},
    sending::{self, Letter},
};
use crate::context::Context;

/// The prefix of the output that sends a reply. `check_destination` refuses it, so no user or model can name it.
pub(super) const REPLY: &str = "reply:";
/// For each sender. It ends a loop with an auto-responder that does not mark its mail as automatic.
const REPLIES_A_DAY: u32 = 50;

/// Whether `word` stands in `text` by itself. Scripts without spaces have no such bounds.
fn has_word(text: &str, word: &str) -> bool {
    let is_spaced = |c: char| c.is_alphanumeric() && c < '\u{0e00}';
    let joins =
        |a: Option<char>, b: Option<char>| a.is_some_and(is_spaced) && b.is_some_and(is_spaced);
    text.match_indices(word).any(|(at, _)| {
        let before = text.get(..at).and_then(|it| it.chars().next_back());
        let after = text.get(at + word.len()..).and_then(|it| it.chars().next());
        !joins(before, word.chars().next()) && !joins(word.chars().next_back(), after)
    })
}

fn is_listed(sender: Option<&str>, list: &[String]) -> bool {
    sender.is_some_and(|sender| list.iter().any(|listed| listed.trim().to_lowercase() == sender))
}

fn first_match<'a>(rules: &'a [Rule], message: &Message, sender: Option<&str>) -> Option<&'a Rule> {
    let text = format!("{}\n{}", message.subject, message.text).to_lowercase();
    rules.iter().find(|rule| {
        let mut words = rule.words.iter().flat_map(|words| words.split_whitespace());
        (rule.from.is_empty() || is_listed(sender, &rule.from))
            && words.all(|word| has_word(&text, &word.to_lowercase()))
    })
}

/// Starts the run of the first rule that matches, and returns whether one does.
pub(super) async fn apply(
    cx: &Context,
    name: &str,
    account: &Account,
    message: &Message,
    fingerprint: &str,
) -> hansa_api::Result<bool> {
    let sender =
        account.authenticated_by.as_ref().and_then(|server| authenticated(message, server));
    let Some(rule) = first_match(&account.rules, message, sender) else { return Ok(false) };
    let mut reply_to = None;
    // To `From`, which was authenticated, and never to `Reply-To`, which was not.
    if let Some(to) =
        sender.filter(|_| is_listed(sender, &account.reply_to) && !is_automatic(message))
    {
        let id = format!("{name}:{fingerprint}");
        let letter = Letter { to: to.into(), is_automatic: true, ..Letter::answering(message) };
        reply_to = Some(format!("{REPLY}{id}"));
        let row = (id, name.to_owned(), now().0, Json(letter));
        cx.write(|db| db.execute("INSERT OR IGNORE INTO mail_replies VALUES (?, ?, ?, ?)", row))
            .await
            .map_err(Error::internal)?;
    }
    let occurrence = Occurrence {
        kind: "mail",
        name: name.into(),
        occasion: fingerprint.into(),
        source: format!(
            "a mail from {}",
            one_line(message.sender.as_deref().unwrap_or("nobody known"), 100)
        ),
        variables: message.variables(),
        text: Some(("text", message.quoted(&cx.host.config().zone()))),
        reply_to,
    };
    cx.automation.runs.react_or_tell(&rule.action(), occurrence).await.map(|()| true)
}

/// A run that ends again after a restart finds nothing left to send.
pub(super) async fn send_reply(cx: &Context, id: &str, text: &str) -> Result<()> {
    let key = id.to_owned();
    let sql = "SELECT account, letter FROM mail_replies WHERE id = ?";
    let owed = cx.read(move |db| db.query_row(sql, [key], |row| row.try_into()).optional()).await?;
    let Some((name, Json(letter))): Option<(String, Json<Letter>)> = owed else { return Ok(()) };
    let account: Account = cx.entry(&name)?;
    ensure!(is_listed(Some(&letter.to), &account.reply_to), "its sender is no longer in replyTo");
    let has_room =
        limits::take(cx, &name, vec![(format!("{REPLY}{}", letter.to), REPLIES_A_DAY)]).await?;
    ensure!(has_room, "its sender has had {REPLIES_A_DAY} replies today, which is the limit");
    sending::send(cx, &name, &account, Letter { text: text.into(), ..letter }).await?;
    let key = id.to_owned();
    cx.write(|db| db.execute("DELETE FROM mail_replies WHERE id = ?", [key])).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::has_word;

    #[test]
    fn a_word_counts_only_by_itself() {
        assert!(
            has_word("re: [hansa] the bill.", "bill")
                && has_word("a [hansa]b", "[hansa]")
                && has_word("请查收发票。", "发票")
        );
        assert!(!has_word("a billion", "bill") && !has_word("blåbær", "bær"));
    }
}
