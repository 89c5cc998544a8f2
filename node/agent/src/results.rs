//! The messages that show a model what its tools returned, within the limits on their size.

use hansa_models::{Message, Part, ToolCall};

use crate::text::clip;

/// The most that a request holds of tools' images: 4 MiB, in base64. They take few tokens, so the
/// context alone would let hundreds of megabytes in.
pub(crate) const MEDIA_BYTES: usize = (4 << 20) / 3 * 4;
/// The message has the user's role, and must not pass for the user's words.
const MEDIA_LABEL: &str = "[attached to the tools' results]";

/// A message with the text of each result, of at most `output_bytes`, and then one with all their
/// images. The texts share `room`, and the images have as much again.
pub(crate) fn messages(
    calls: &[ToolCall],
    results: Vec<Vec<Part>>,
    output_bytes: usize,
    room: usize,
) -> Vec<Message> {
    let text_bytes = output_bytes.min(room / calls.len().max(1));
    let mut messages = Vec::new();
    let mut media = vec![Part::text(MEDIA_LABEL)];
    for (call, result) in calls.iter().zip(results) {
        let (text, parts) = Part::split_result(result);
        messages.push(Message::result(&call.id, clip(&text, text_bytes)));
        media.extend(parts);
    }
    if media.len() > 1 {
        let mut message = Message::with_content("user", media);
        MediaRoom { bytes: MEDIA_BYTES, weight: room }.fit(&mut message);
        messages.push(message);
    }
    messages
}

/// The room that is left for tools' images.
pub(crate) struct MediaRoom {
    pub(crate) bytes: usize,
    /// The last image may pass it, so that a model with a short context still sees one.
    pub(crate) weight: usize,
}

impl MediaRoom {
    /// Leaves out of `message` the images that do not fit. Returns whether there were any.
    pub(crate) fn fit(&mut self, message: &mut Message) -> bool {
        let mut parts = std::mem::take(&mut message.content).into_parts();
        let before = parts.len();
        parts.retain(|part| part.as_text().is_some() || self.take(part));
        let left_out = before - parts.len();
        if left_out > 0 {
            parts.push(Part::text(format!("[{left_out} left out, because you cannot take them]")));
        }
        message.content = parts.into();
        message.content.join_texts();
        left_out > 0
    }

    fn take(&mut self, part: &Part) -> bool {
        let bytes = part.body().data().map_or(0, str::len);
        let fits = bytes <= self.bytes && self.weight > 0;
        if fits {
            self.bytes -= bytes;
            self.weight = self.weight.saturating_sub(part.weight());
        }
        fits
    }
}
