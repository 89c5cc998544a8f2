//! A run or a batch that is under way.

use hansa_api::{Error, Result};
use hansa_host::Host;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) struct Active {
    pub(crate) cancel: CancellationToken,
    pub(crate) ended: CancellationToken,
}

pub(crate) async fn until_ended(active: Option<Active>, host: &Host) -> Result<()> {
    let Some(Active { ended, .. }) = active else { return Ok(()) };
    let waiting = host.lifecycle().stopping().run_until_cancelled(ended.cancelled());
    waiting.await.ok_or_else(|| Error::unavailable("the host is stopping"))
}
