//! What a task that has gone quiet is waiting for.

use std::{pin::pin, time::Duration};

use hansa_protocol::{TaskReport, Wait};
use tokio::time::{sleep, timeout};

use crate::{client::Client, term};

/// How long a task may be quiet before it is explained.
const PATIENCE: Duration = Duration::from_secs(2);

/// Awaits the start of a task, which is slow only while no host that can take it is online.
pub(crate) async fn for_host<T>(start: impl Future<Output = T>) -> T {
    let mut start = pin!(start);
    if let Ok(started) = timeout(PATIENCE, &mut start).await {
        return started;
    }
    term::hint("waiting for a peer that can take the task to come online");
    start.await
}

/// Resolves once `task` has been quiet for a while, and waits for something other than was `said`.
pub(crate) async fn next_wait(client: &Client, task: Option<&str>, said: Option<&Wait>) -> Wait {
    loop {
        sleep(PATIENCE).await;
        let Some(task) = task else { continue };
        let report = client.get::<TaskReport>(&["tasks", task]).await;
        if let Some(wait) = report.ok().and_then(|it| it.waiting).filter(|wait| Some(wait) != said)
        {
            return wait;
        }
    }
}
