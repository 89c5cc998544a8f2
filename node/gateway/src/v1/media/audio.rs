//! OpenAI's transcriptions and speech.

use std::{future::ready, sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    extract::Request,
    http::header,
    response::{IntoResponse, Response},
};
use futures::{FutureExt, StreamExt, stream};
use hansa_audio::{Format, Pieces};
use hansa_host::access::Asker;
use hansa_models::Caller;
use hansa_protocol::{Event, Medium, TaskReport};
use hansa_speech::{
    Done, Hints, Job, MediaModel, Segment, Speech, Transcript, Voice, open_recording,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::upload::Upload;
use crate::{
    api::server_sent,
    app::{App, Place},
    face::Face,
    failure::Failure,
    v1::{
        answering::{merged, settlement},
        fields::Fields,
        media,
        prompt::not_started,
    },
};

/// A server with voices of its own knows none of these, so they stand for the default.
const OPENAI_VOICES: [&str; 13] = [
    "alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin", "nova", "onyx", "sage",
    "shimmer", "verse",
];

pub(super) async fn speak(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    mut fields: Fields,
) -> Result<Response, Failure> {
    let job = media::job(Medium::Speech, asker, &mut fields)?;
    let text: String = fields.need("input")?;
    let asked = fields.take::<String>("voice")?;
    let name = match app.speech.voice().name {
        Some(usual) if asked.as_deref().is_none_or(|it| OPENAI_VOICES.contains(&it)) => Some(usual),
        _ => asked,
    };
    let voice = Voice { name, speed: fields.take("speed")? };
    let format = fields.take::<String>("response_format")?.map_or(Ok(Format::Mp3), |it| it.parse());
    let format = format.map_err(|why| fields.fault("response_format", why))?;
    fields.only("stream_format", "audio")?;
    fields.refuse_rest()?;
    let work = async move |model: MediaModel| {
        Speech::encode(model.speak(&text, &voice).await?, format).await
    };
    let done = app.speech.run(job, &Caller::unheard(), work).await;
    media::reply(done, |file, _| ([(header::CONTENT_TYPE, format.media_type())], file))
}

pub(super) async fn transcribe(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    request: Request,
) -> Result<Response, Failure> {
    let Upload { file, mut fields, room } = Upload::read(request, app.host.home().path()).await?;
    let job = media::job(Medium::Transcription, asker, &mut fields)?;
    let hints = Hints {
        language: fields.take("language")?.or(app.speech.hints().language),
        prompt: fields.take("prompt")?,
    };
    let is_streamed =
        fields.take::<String>("stream")?.is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let format = fields.take::<String>("response_format")?.unwrap_or_else(|| "json".into());
    if !["json", "text", "verbose_json"].contains(&format.as_str()) {
        return Err(fields.fault("response_format", "it is json, text or verbose_json"));
    } else if fields.take::<String>("temperature")?.is_some_and(|it| it.parse() != Ok(0.0)) {
        return Err(fields.fault("temperature", "it can only be 0"));
    }
    fields.only("timestamp_granularities[]", "segment")?;
    fields.refuse_rest()?;
    let pieces = open_recording(move || Pieces::of(file)).await.map_err(Failure::invalid)?;
    let length = pieces.duration();
    let (progress, segments) = mpsc::channel(1);
    let work = async move |model: MediaModel| {
        let _room = room;
        model.transcribe(pieces, &hints, is_streamed.then_some(progress)).await
    };
    if is_streamed {
        return streamed(app, job, work, segments, length).await;
    }
    media::reply(app.speech.run(job, &Caller::unheard(), work).await, |transcript, report| {
        match format.as_str() {
            "text" => (transcript.text() + "\n").into_response(),
            "json" => Json(whole(&transcript, report)).into_response(),
            _ => Json(merged(whole(&transcript, report), segmented(&transcript))).into_response(),
        }
    })
}

fn whole(transcript: &Transcript, report: &TaskReport) -> Value {
    let usage = json!({ "type": "duration", "seconds": report.usage.output_tokens });
    json!({ "text": transcript.text(), "usage": usage, "hansa": settlement(report) })
}

fn segmented(Transcript(segments): &Transcript) -> Value {
    let spoken = segments.iter().filter(|it| !it.text.is_empty()).enumerate();
    let listed = spoken.map(|(id, it)| json!({ "id": id, "start": it.start.as_secs_f64(), "end": it.end.as_secs_f64(), "text": it.text }));
    json!({ "duration": segments.last().map_or(0.0, |it| it.end.as_secs_f64()), "segments": Value::from_iter(listed) })
}

/// A delta for each piece, with how far it has come. Hanging up drops the job, which cancels it.
async fn streamed<
    F: Future<Output = Result<Transcript, hansa_protocol::Refusal>> + Send + 'static,
>(
    app: Arc<Place>,
    job: Job,
    work: impl FnOnce(MediaModel) -> F + Send + 'static,
    mut segments: mpsc::Receiver<Segment>,
    length: Option<Duration>,
) -> Result<Response, Failure> {
    let (events, mut notices) = mpsc::channel(1);
    let running =
        async move { app.speech.run(job, &Caller { events, ..Caller::unheard() }, work).await };
    let mut running = running.boxed();
    // Until the task has started, a refusal can still have its own status.
    let early = tokio::select! {
        biased;
        Some(_) = notices.recv() => None,
        done = &mut running => Some(done.map_err(not_started)?),
    };
    let running = early.map_or(running, |done| ready(Ok(done)).boxed());
    let mut has_words = false;
    let deltas = stream::poll_fn(move |cx| segments.poll_recv(cx)).map(move |Segment { end, text, .. }| {
        let space = if has_words && !text.is_empty() { " " } else { "" };
        has_words |= !text.is_empty();
        let progress = json!({ "seconds": end.as_secs(), "of": length.map(|it| it.as_secs()) });
        json!({ "type": "transcript.text.delta", "delta": format!("{space}{text}"), "hansa": progress })
    });
    let notices = stream::poll_fn(move |cx| notices.poll_recv(cx)).filter_map(|event| {
        let is_news = matches!(event, Event::Notice { .. } | Event::Download { .. });
        ready(is_news.then(
            || json!({ "type": "transcript.text.delta", "delta": "", "hansa": { "event": event } }),
        ))
    });
    let last = running.into_stream().map(|done| match done {
        Ok(Done { made: Some(it), report }) => {
            merged(json!({ "type": "transcript.text.done" }), whole(&it, &report))
        }
        Ok(Done { report, .. }) => Failure::of_task(&report).worded(Face::OpenAi).1,
        Err(error) => not_started(error).worded(Face::OpenAi).1,
    });
    // The last delta is in its channel before the job ends, so it must be taken first.
    let all = stream::select_with_strategy(stream::select(deltas, notices), last, |(): &mut ()| {
        stream::PollNext::Left
    });
    Ok(server_sent(all).into_response())
}
