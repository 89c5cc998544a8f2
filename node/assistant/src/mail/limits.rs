//! How often each address has been written to today.

use anyhow::Result;
use hansa_federation::now;

use crate::context::Context;

/// Counts one message to each of `addresses`, or to none if any has reached its limit, which stands beside it.
pub(super) async fn take(
    cx: &Context,
    account: &str,
    addresses: Vec<(String, u32)>,
) -> Result<bool> {
    let day = now().exact().to_zoned_datetime(cx.host.config().zone()).date().to_string();
    let account = account.to_owned();
    let taken = cx.write(move |db| {
        db.execute("DELETE FROM mail_sent WHERE day != ?", [&day])?;
        let mut is_spent = db.prepare("SELECT 1 FROM mail_sent WHERE account = ? AND address = ? AND count >= ?")?;
        for (address, most) in &addresses {
            if *most == 0 || is_spent.exists((&account, address, most))? {
                return Ok(false);
            }
        }
        for (address, _) in &addresses {
            let count = "INSERT INTO mail_sent VALUES (?, ?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1";
            db.execute(count, (&account, address, &day))?;
        }
        Ok(true)
    });
    taken.await
}
