//! A command's output, in bounded memory. The end is kept too, since that is where it says how it went.

use std::collections::VecDeque;

use super::MAX_OUTPUT_BYTES;

/// The same share as the model is shown.
const TAIL_BYTES: usize = MAX_OUTPUT_BYTES / 4;
const HEAD_BYTES: usize = MAX_OUTPUT_BYTES - TAIL_BYTES;

#[derive(Default)]
pub(super) struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Capture {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess);
        self.dropped = self.dropped.saturating_add(excess);
    }

    pub(super) fn into_text(self) -> String {
        let Self { mut head, tail, dropped } = self;
        let total = dropped.saturating_add(MAX_OUTPUT_BYTES);
        if dropped > 0 {
            head.extend(format!("\n[{dropped} bytes left out]\n").bytes());
        }
        head.extend(tail);
        let text = String::from_utf8_lossy(&head);
        // The turn cuts the middle again, and the count there with it.
        if dropped > 0 { format!("[it printed {total} bytes]\n{text}") } else { text.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captured(text: &str) -> String {
        let mut capture = Capture::default();
        text.as_bytes().chunks(65_521).for_each(|piece| capture.push(piece));
        capture.into_text()
    }

    #[test]
    fn output_is_whole_up_to_the_limit_and_then_loses_its_middle() {
        // A character lies across the end of the head.
        let full = format!("a{}z", "é".repeat(MAX_OUTPUT_BYTES / 2 - 1));
        assert!(captured(&full) == full);

        let text = captured(&format!("{full}the end"));
        assert!(text.starts_with("[it printed 1048583 bytes]\naé"));
        assert!(text.contains("\n[7 bytes left out]\n") && text.ends_with("ézthe end"));
    }
}
