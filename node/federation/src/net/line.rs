//! Moves one link's frames between its stream and its two ends.

use std::{io, time::Instant};

use futures::SinkExt;
use hansa_link::Receiver;
use hansa_protocol::wire::{Frame, MAX_FRAME_BYTES, Packed};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::bytes::Bytes;

use super::frame::{Reader, Writer};
use crate::outbox::Outbox;

/// Packing or unpacking more would hold up the runtime's other tasks.
const INLINE_BYTES: usize = 32 << 10;

/// The frames that come in on a link, whole and unpacked.
pub(super) struct Incoming<'a, R> {
    pub(super) reader: Reader<R>,
    pub(super) receiver: Receiver,
    pub(super) outbox: &'a Outbox,
}

impl<R: AsyncRead + Unpin> Incoming<'_, R> {
    /// The next frame and its size, or why the link must end.
    pub(super) async fn next(&mut self) -> Result<(Frame, usize), String> {
        loop {
            let bytes = self.reader.next_bytes().await?;
            // Pings keep frames coming, so this needs no timer.
            self.receiver.expire(Instant::now());
            let read = self.receiver.read(&bytes).map_err(|error| error.to_string())?;
            if let Some(acknowledgement) = self.receiver.acknowledgement() {
                self.outbox.send(acknowledgement);
            }
            let read = match read {
                Some((Frame::Packed(packed), _)) => self.unpack(packed).await?,
                other => other,
            };
            if let Some((frame, size)) = read {
                self.outbox.hear(&frame);
                return Ok((frame, size));
            }
        }
    }

    /// `None` if the peer must send the order again.
    async fn unpack(&mut self, packed: Packed) -> Result<Option<(Frame, usize)>, String> {
        let order_size = packed.order.size();
        let unpacking = match self.receiver.to_unpack(packed) {
            Ok(unpacking) => unpacking,
            Err(missed) => {
                self.outbox.send(*missed);
                return Ok(None);
            }
        };
        let size = unpacking.size();
        let order = compute(size, || unpacking.run()).await?.map_err(|error| error.to_string())?;
        self.receiver.unpacked(&order, Instant::now());
        Ok(Some((order.into(), MAX_FRAME_BYTES.min(order_size + size))))
    }
}

/// Packs orders, one at a time, until that fails.
pub(super) async fn pack(outbox: &Outbox) -> String {
    loop {
        let packing = outbox.next_to_pack().await;
        match compute(packing.size(), || packing.run()).await {
            Ok(frame) => outbox.packed(&frame),
            Err(reason) => return reason,
        }
    }
}

async fn compute<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    if bytes <= INLINE_BYTES {
        return Ok(work());
    }
    tokio::task::spawn_blocking(work).await.map_err(|_| "the host is stopping".into())
}

/// Writes frames until the stream fails.
pub(super) async fn write(
    writer: &mut Writer<impl AsyncWrite + Unpin>,
    outbox: &Outbox,
) -> io::Error {
    loop {
        let written = async {
            writer.start_send_unpin(Bytes::from(outbox.next_frame().await))?;
            write_ready(writer, outbox).await
        };
        if let Err(error) = written.await {
            return error;
        }
    }
}

/// Writes all that may go now, with one flush. A frame is taken only once the writer has room for
/// it, so none is lost if this is dropped.
pub(super) async fn write_ready(
    writer: &mut Writer<impl AsyncWrite + Unpin>,
    outbox: &Outbox,
) -> io::Result<()> {
    loop {
        std::future::poll_fn(|context| SinkExt::<Bytes>::poll_ready_unpin(writer, context)).await?;
        match outbox.ready_frame() {
            Some(frame) => writer.start_send_unpin(Bytes::from(frame))?,
            None => return SinkExt::<Bytes>::flush(writer).await,
        }
    }
}
