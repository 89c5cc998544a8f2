//! Reads the stream of one call into an [`Answer`], and passes each piece on as it comes.

use std::io;

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use reqwest::Response;
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::{answer::Answer, bedrock, dialect::Dialect, fault::Fault};
use crate::{Caller, event_data, root_cause};

/// Each token comes wrapped in a few hundred bytes of JSON.
const MAX_STREAM_BYTES: usize = 256 << 20;

/// How a stream is cut into chunks.
pub(super) enum Framing {
    ServerSent,
    Lines,
    AwsEvents,
}

pub(super) async fn read(
    response: Response,
    dialect: Dialect,
    answer: &mut Answer,
    caller: &Caller,
) -> Result<(), Fault> {
    let mut chunks = chunks(response, dialect.framing());
    while let Some(chunk) = chunks.next().await {
        match chunk.as_deref().map(str::trim) {
            // Only the token counts can be missing by now, and they can be estimated.
            Err(_) if answer.finish.is_some() => break,
            Err(cause) => return Err(Fault::failed(format!("the answer broke off: {cause}"))),
            Ok("") => {}
            Ok("[DONE]") if answer.finish.is_none() && answer.is_empty() => {
                return Err(Fault::failed("it sent no answer"));
            }
            Ok("[DONE]") if answer.finish.is_none() && answer.awaits_arguments() => break,
            Ok("[DONE]") => return Ok(()),
            Ok(data) => {
                dialect.take(data, answer)?;
                answer.tell(caller).await;
            }
        }
    }
    match answer.finish {
        Some(_) => Ok(()),
        None if answer.is_empty() => Err(Fault::failed(
            "it did not stream an answer; check apiBaseUrl, and that the server can stream",
        )),
        None => Err(Fault::failed("the stream closed before the answer was finished")),
    }
}

pub(super) fn chunks(
    response: Response,
    framing: Framing,
) -> BoxStream<'static, Result<String, String>> {
    let mut received = 0;
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(root_cause(&error)))?;
        received += chunk.len();
        if received > MAX_STREAM_BYTES {
            Err(io::Error::other("it is too long"))
        } else {
            Ok(chunk)
        }
    });
    match framing {
        Framing::ServerSent => event_data(bytes).map_err(|error| error.to_string()).boxed(),
        Framing::Lines => FramedRead::new(StreamReader::new(bytes), LinesCodec::new())
            .map_err(|error| error.to_string())
            .boxed(),
        Framing::AwsEvents => FramedRead::new(StreamReader::new(bytes), bedrock::Events::new())
            .map_err(|error| error.to_string())
            .boxed(),
    }
}
