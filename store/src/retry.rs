//! Writes that must not be lost to a disk that is full for a while.

use std::time::Duration;

use crate::StoreError;

const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Repeats `write` until it succeeds. `on_delay` is told why the first try failed.
pub async fn until_stored<F: Future<Output = Result<(), StoreError>>>(
    mut write: impl FnMut() -> F,
    on_delay: impl FnOnce(StoreError),
) {
    let Err(error) = write().await else { return };
    on_delay(error);
    let mut wait = FIRST_WAIT;
    loop {
        tokio::time::sleep(wait).await;
        if write().await.is_ok() {
            return;
        }
        wait = LONGEST_WAIT.min(wait * 2);
    }
}
