//! Reads server-sent events.

use std::{future::ready, num::NonZeroUsize};

use bytes::Buf;
use futures::{Stream, TryStream, TryStreamExt};
use sse_core::{SseDecoder, SseEvent, SseStream, SseStreamError};

/// The longest answer, were each of its bytes escaped in JSON.
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::MIN.saturating_add(64 << 20);

/// The data of each event in a stream of bytes.
pub fn event_data<S: TryStream<Ok: Buf>>(
    bytes: S,
) -> impl Stream<Item = Result<String, SseStreamError<S::Error>>> {
    let mut events = SseStream::with_decoder(SseDecoder::with_limit(MAX_EVENT_BYTES));
    events.attach(bytes);
    events.try_filter_map(|event| {
        ready(Ok(if let SseEvent::Message(message) = event { Some(message.data) } else { None }))
    })
}
