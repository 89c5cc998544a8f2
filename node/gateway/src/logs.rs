//! The newest lines of the log, kept for `/api/logs`.

use std::{collections::VecDeque, time::SystemTime};

use futures::{Stream, StreamExt, stream};
use hansa_api::{Cursor, Page, Paging};
use hansa_protocol::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tracing::{Event, Subscriber};
use tracing_subscriber::{
    Layer,
    fmt::{
        FormatFields,
        format::{DefaultFields, Writer},
    },
    layer::Context,
};

const MAX_LINES: usize = 1000;
const MAX_LINE_BYTES: usize = 2000;

/// One line of the log.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Line")]
pub struct LogLine {
    /// Counts the lines from 1, since the host started. A gap means that lines were missed.
    pub seq: u64,
    /// When it was logged.
    pub at: Timestamp,
    /// `error`, `warn`, `info`, `debug` or `trace`.
    pub level: String,
    /// The message, and then its fields as `name=value`.
    pub text: String,
}

impl LogLine {
    pub(crate) fn is_trouble(&self) -> bool {
        matches!(self.level.as_str(), "error" | "warn")
    }
}

/// A layer for `tracing`. Clones share their lines, which are held newest first.
#[derive(Clone, Default)]
pub struct Logs(watch::Sender<VecDeque<LogLine>>);

impl Logs {
    pub(crate) fn newest(
        &self,
        is_wanted: impl Fn(&LogLine) -> bool,
        paging: Paging,
    ) -> Page<LogLine> {
        let lines = self.0.borrow();
        let numbered = lines.iter().map(|line| (Cursor::row(line.seq.cast_signed()), line));
        let wanted = numbered.filter(|(at, line)| at.0 < paging.end().0 && is_wanted(line));
        paging.page(wanted.take(paging.rows_to_read() as usize).collect()).map(Clone::clone)
    }

    /// Fires after each new line, or once for several.
    pub(crate) fn changes(&self) -> impl Stream<Item = ()> + use<> {
        stream::unfold(self.0.subscribe(), async |mut lines| {
            Some((lines.changed().await.ok()?, lines))
        })
    }

    /// The lines that are kept, oldest first, and then each new one. Logging never waits for a
    /// reader, so one that is too slow misses lines.
    pub(crate) fn follow(&self) -> impl Stream<Item = LogLine> + use<> {
        let reader = Reader { lines: self.0.subscribe(), last_seq: 0 };
        let batches = stream::unfold(reader, async |mut reader| {
            let batch = reader.next_batch().await?;
            Some((batch, reader))
        });
        batches.flat_map(|batch| stream::iter(batch.into_iter().rev()))
    }

    fn push(&self, level: String, text: String) {
        self.0.send_modify(|lines| {
            let seq = lines.front().map_or(1, |newest| newest.seq + 1);
            lines.truncate(MAX_LINES - 1);
            lines.push_front(LogLine { seq, at: SystemTime::now().into(), level, text });
        });
    }
}

struct Reader {
    lines: watch::Receiver<VecDeque<LogLine>>,
    last_seq: u64,
}

impl Reader {
    /// Waits for lines that it has not given yet, and gives them newest first.
    async fn next_batch(&mut self) -> Option<Vec<LogLine>> {
        let last_seq = self.last_seq;
        let is_new = |line: &LogLine| line.seq > last_seq;
        let lines = self.lines.wait_for(|lines| lines.front().is_some_and(is_new)).await.ok()?;
        self.last_seq = lines.front()?.seq;
        Some(lines.iter().take_while(|line| is_new(line)).cloned().collect())
    }
}

impl<S: Subscriber> Layer<S> for Logs {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        _ = DefaultFields::new().format_fields(Writer::new(&mut text), event);
        let text = text.get(..text.floor_char_boundary(MAX_LINE_BYTES)).unwrap_or_default().into();
        self.push(event.metadata().level().as_str().to_lowercase(), text);
    }
}
