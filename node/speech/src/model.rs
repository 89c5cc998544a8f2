//! Work of any length for one model, as many calls within one task.

use std::{sync::Arc, time::Duration};

use hansa_audio::{Clip, Piece, Pieces};
use hansa_host::integrations::Converter;
use hansa_models::{Caller, MediaReply, MediaRequest};
use hansa_protocol::Refusal;
use tokio::sync::mpsc;

use crate::{sentences::passages, settings::language_code};

/// The longest text to speak, since all of its sound is held in memory.
const MAX_SPOKEN_CHARS: usize = 10_000;
const LONGEST_SPEECH: Duration = Duration::from_mins(30);
const HIGHEST_RATE: u32 = 24_000;

/// A model that transcribes, speaks or draws, and the task that pays for it.
pub struct MediaModel {
    pub(crate) name: String,
    pub(crate) converter: Arc<dyn Converter>,
    pub(crate) caller: Caller,
}

/// What helps a model to hear right.
#[derive(Clone, Default)]
pub struct Hints {
    /// Such as `de`.
    pub language: Option<String>,
    /// Names and words that are likely to come.
    pub prompt: Option<String>,
}

/// How to speak.
#[derive(Clone, Default)]
pub struct Voice {
    /// In place of the model's own.
    pub name: Option<String>,
    /// 1 is the usual.
    pub speed: Option<f32>,
}

/// What was said in one piece of a recording.
#[derive(Clone)]
pub struct Segment {
    /// Where it starts.
    pub start: Duration,
    /// Where it ends.
    pub end: Duration,
    /// Empty for silence.
    pub text: String,
}

/// What was said in a whole recording.
#[derive(Default)]
pub struct Transcript(pub Vec<Segment>);

impl Transcript {
    /// All the words.
    pub fn text(&self) -> String {
        Vec::from_iter(self.0.iter().map(|it| it.text.as_str()).filter(|it| !it.is_empty()))
            .join(" ")
    }
}

/// Runs a codec off the async threads. One that panics on a bad file has only failed.
pub(crate) async fn coding<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, Refusal> {
    let done =
        tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err("it is damaged".into()));
    done.map_err(|why| Refusal::unfit(format!("the recording: {why}")))
}

/// Runs `open`, which is [`Pieces::of`] a file, off the async threads.
pub async fn open_recording(
    open: impl FnOnce() -> Result<Pieces, String> + Send + 'static,
) -> Result<Pieces, Refusal> {
    coding(open).await
}

fn wrong_kind() -> Refusal {
    Refusal::failed("the model sent another kind of result than was asked for")
}

impl MediaModel {
    async fn convert(&self, request: MediaRequest) -> Result<MediaReply, Refusal> {
        self.converter.convert(&self.name, request, &self.caller).await
    }

    /// Each segment goes to `progress` as it is done.
    pub async fn transcribe(
        &self,
        mut pieces: Pieces,
        hints: &Hints,
        progress: Option<mpsc::Sender<Segment>>,
    ) -> Result<Transcript, Refusal> {
        let mut transcript = Transcript::default();
        while !self.caller.cancel.is_cancelled() {
            let next;
            (next, pieces) = coding(move || Ok((pieces.next_piece()?, pieces))).await?;
            let Some(piece) = next else { return Ok(transcript) };
            let start = piece.start;
            let end = start + piece.clip.duration();
            let text = match piece {
                _ if piece.is_silent() => String::new(),
                Piece { clip, .. } => self.hear(clip, hints).await?,
            };
            let segment = Segment { start, end, text };
            if let Some(progress) = &progress {
                drop(progress.send(segment.clone()).await);
            }
            transcript.0.push(segment);
        }
        Err(Refusal::failed("it was cancelled"))
    }

    pub(crate) async fn hear(&self, sound: Clip, hints: &Hints) -> Result<String, Refusal> {
        let Hints { language, prompt } = hints.clone();
        let language = language.as_deref().map(language_code);
        match self.convert(MediaRequest::Transcription { sound, language, prompt }).await? {
            // Nobody says as much in 30 seconds, and a peer may send anything.
            MediaReply::Transcription { text } => Ok(format!("{:.4000}", text.trim())),
            _ => Err(wrong_kind()),
        }
    }

    /// All of `text`, as one clip.
    pub async fn speak(&self, text: &str, voice: &Voice) -> Result<Clip, Refusal> {
        let passages = passages(
            Some(text).filter(|it| it.chars().count() <= MAX_SPOKEN_CHARS).unwrap_or_default(),
        );
        if passages.is_empty() {
            return Err(Refusal::unfit(format!(
                "the text must have a word, and at most {MAX_SPOKEN_CHARS} characters"
            )));
        }
        let mut whole = Clip::default();
        for text in passages {
            let request =
                MediaRequest::Speech { text, voice: voice.name.clone(), speed: voice.speed };
            let MediaReply::Speech(clip) = self.convert(request).await? else {
                return Err(wrong_kind());
            };
            if whole.duration() + clip.duration() > LONGEST_SPEECH {
                return Err(Refusal::failed("the speech is longer than 30 minutes"));
            } else if whole.samples.is_empty() {
                whole.rate = clip.rate.min(HIGHEST_RATE);
            }
            let rate = whole.rate;
            whole.samples.extend(coding(move || clip.resampled(rate)).await?.samples);
        }
        Ok(whole)
    }

    /// One picture's file, and its ending.
    pub async fn draw(
        &self,
        prompt: String,
        size: Option<String>,
    ) -> Result<(Vec<u8>, &'static str), Refusal> {
        let MediaReply::Image(file) = self.convert(MediaRequest::Image { prompt, size }).await?
        else {
            return Err(wrong_kind());
        };
        let ending = hansa_agent::attachment::image_type(&file);
        Ok((
            file,
            ending.ok_or_else(|| Refusal::failed("the model sent no PNG, JPEG, GIF or WebP"))?,
        ))
    }
}
