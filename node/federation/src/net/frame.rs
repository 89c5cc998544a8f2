//! Length-prefixed frames on a stream.

use std::io;

use futures::{SinkExt, StreamExt};
use hansa_protocol::{
    codec::{self, Decode},
    wire::MAX_FRAME_BYTES,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::{
    bytes::{Bytes, BytesMut},
    codec::{FramedRead, FramedWrite, LengthDelimitedCodec},
};

pub(super) struct Reader<R> {
    frames: FramedRead<R, LengthDelimitedCodec>,
    limit: usize,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    /// A frame longer than `limit` is refused at its length, before any of it is read.
    pub(super) fn new(stream: R, limit: usize) -> Self {
        let frames = LengthDelimitedCodec::builder().max_frame_length(limit).new_read(stream);
        Self { frames, limit }
    }

    /// The next value.
    pub(super) async fn next<T: Decode<()>>(&mut self) -> Result<T, String> {
        let bytes = self.next_bytes().await?;
        codec::decode(&bytes).map_err(|error| format!("a frame was refused: {error}"))
    }

    pub(super) async fn next_bytes(&mut self) -> Result<BytesMut, String> {
        match self.frames.next().await {
            Some(Ok(frame)) => Ok(frame),
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Err(format!("a frame was refused: it is longer than {} bytes", self.limit))
            }
            Some(Err(error)) => Err(format!("the connection broke: {error}")),
            None => Err("the connection closed".into()),
        }
    }
}

pub(super) type Writer<W> = FramedWrite<W, LengthDelimitedCodec>;

pub(super) fn writer<W: AsyncWrite>(stream: W) -> Writer<W> {
    LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_write(stream)
}

/// Sends the last frame of a stream, and closes it.
pub(super) async fn finish<W: AsyncWrite + Unpin>(
    writer: &mut Writer<W>,
    frame: Vec<u8>,
) -> io::Result<()> {
    writer.send(Bytes::from(frame)).await?;
    SinkExt::<Bytes>::close(writer).await
}
