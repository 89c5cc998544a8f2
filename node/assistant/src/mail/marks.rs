//! The mark on what a rule or an output sends, so that no rule of this host is started by it. It is
//! random, so that a stranger cannot use one to pass the rules by.

use anyhow::Result;
use hansa_federation::now;

use super::message::Message;
use crate::context::Context;

pub(super) const HEADER: &str = "x-hansa-automatic";
const KEPT_MS: u64 = 30 * 24 * 60 * 60 * 1000;

pub(super) async fn new(cx: &Context) -> Result<String> {
    let mark = format!("{:032x}", rand::random::<u128>());
    let at = now().0;
    let stored = cx.write(move |db| {
        db.execute("DELETE FROM mail_marks WHERE at < ?", [at.saturating_sub(KEPT_MS)])?;
        db.execute("INSERT INTO mail_marks VALUES (?, ?)", (&mark, at)).map(|_| mark)
    });
    stored.await
}

pub(super) async fn is_own(cx: &Context, message: &Message) -> Result<bool> {
    let Some(mark) = message.header(HEADER).map(String::from) else { return Ok(false) };
    cx.read(|db| db.prepare("SELECT 1 FROM mail_marks WHERE mark = ?")?.exists([mark])).await
}
