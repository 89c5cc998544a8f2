//! Shows a command's output to its caller while it runs.

use std::time::Duration;

use hansa_models::Caller;
use hansa_protocol::Event;
use parking_lot::Mutex;

use crate::Redactor;

const EVERY: Duration = Duration::from_millis(250);
/// Of more than this between two events, the oldest lines are left out.
const MOST_BYTES: usize = 8192;

/// What has not been shown yet. Only whole lines leave, so that no secret is cut in two.
#[derive(Default)]
pub(super) struct LiveOutput(Mutex<Unshown>);

#[derive(Default)]
struct Unshown {
    bytes: Vec<u8>,
    /// Whether the start of the first line is gone.
    is_cut: bool,
}

/// A progress bar ends its lines with a carriage return.
fn ends_line(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

impl LiveOutput {
    pub(super) fn push(&self, piece: &[u8]) {
        let mut unshown = self.0.lock();
        unshown.bytes.extend_from_slice(piece);
        let excess = unshown.bytes.len().saturating_sub(MOST_BYTES);
        unshown.bytes.drain(..excess);
        unshown.is_cut |= excess > 0;
    }

    fn take_lines(&self) -> Option<String> {
        let mut unshown = self.0.lock();
        let end = unshown.bytes.iter().rposition(ends_line)?;
        let mut lines: Vec<_> = unshown.bytes.drain(..=end).collect();
        if std::mem::take(&mut unshown.is_cut) {
            lines.splice(..lines.iter().position(ends_line)?, "[…]".bytes());
        }
        Some(String::from_utf8_lossy(&lines).into())
    }

    /// Tells `caller` of the new lines while `command` runs, and of the last ones when it has ended.
    pub(super) async fn show<T>(
        &self,
        command: impl Future<Output = T>,
        secrets: &Redactor,
        caller: &Caller,
    ) -> T {
        let tell = async || {
            if let Some(lines) = self.take_lines() {
                caller.tell(Event::Output { text: secrets.redact(lines) }).await;
            }
        };
        let telling = async {
            loop {
                tokio::time::sleep(EVERY).await;
                tell().await;
            }
        };
        let outcome = tokio::select! {
            outcome = command => outcome,
            never = telling => never,
        };
        if !self.0.lock().bytes.last().is_none_or(ends_line) {
            self.push(b"\n");
        }
        tell().await;
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_lines_are_shown_even_after_a_flood() {
        let output = LiveOutput::default();
        output.push(b"one\ntw");
        assert_eq!(output.take_lines().as_deref(), Some("one\n"));
        assert_eq!(output.take_lines(), None);
        output.push(&[b'o'; MOST_BYTES]);
        output.push(b"\nthree\r");
        assert_eq!(output.take_lines().as_deref(), Some("[…]\nthree\r"));
    }
}
