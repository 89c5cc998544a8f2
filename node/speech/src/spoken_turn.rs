//! One turn of a conversation aloud, whose answer is said a sentence at a time.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt};
use hansa_api::{Error, Result};
use hansa_audio::Format;
use hansa_host::access::Asker;
use hansa_models::Caller;
use hansa_protocol::{Event, Medium, TaskId};
use parking_lot::Mutex;
use tokio::{sync::mpsc, time::sleep_until};

use crate::{
    Job, MediaModel, Speech, Told,
    playback::Playback,
    sentences::{Sentences, has_words, plain},
};

/// Speech is made no further ahead, since an interruption wastes it.
const AHEAD: Duration = Duration::from_secs(5);
/// The rest of an answer with more sentences than this waiting is only shown.
const MAX_SENTENCES: usize = 500;

pub(crate) struct SpokenTurn {
    pub(crate) task: TaskId,
    pub(crate) prompt: String,
    /// The words that had been played when it was last interrupted.
    pub(crate) said: String,
    playback: Arc<Mutex<Playback>>,
}

impl SpokenTurn {
    pub(crate) fn new(task: TaskId, prompt: String) -> Self {
        Self { task, prompt, said: String::new(), playback: Arc::default() }
    }

    /// Spoken again, it starts with the sentence that was cut off.
    pub(crate) fn interrupt(self, now: Instant) -> Self {
        let playback = self.playback.lock().clone();
        Self { said: playback.said(now), playback: Arc::new(playback.until(now).into()), ..self }
    }

    /// Returns when the last sentence has been played. With no speech model, it returns at once.
    pub(crate) async fn speak(&self, speech: &Speech, page: &mpsc::Sender<Told>) -> Result<()> {
        if speech.default_model(Medium::Speech).is_err() {
            return Ok(());
        }
        let (written, mut unsaid) = mpsc::channel::<String>(MAX_SENTENCES);
        let voice = speech.voice();
        let playback = self.playback.clone();
        let page = page.clone();
        let work = async move |model: MediaModel| {
            let mut already_played = playback.lock().sentences();
            while let Some(sentence) = unsaid.recv().await {
                let words = plain(&sentence);
                if !has_words(&words) {
                    continue;
                }
                if already_played > 0 {
                    already_played -= 1;
                    continue;
                }
                let due = playback.lock().end(Instant::now());
                let waiting = sleep_until(due.checked_sub(AHEAD).unwrap_or(due).into());
                if model.caller.cancel.run_until_cancelled(waiting).await.is_none() {
                    break;
                }
                let clip = model.speak(&words, &voice).await?;
                let length = clip.duration();
                let sound = Speech::encode(clip, Format::Wav).await?;
                if !model.caller.cancel.is_cancelled() {
                    playback.lock().add(sentence, length, Instant::now());
                    drop(page.send(Told::Sound(sound)).await);
                }
            }
            Ok(())
        };
        let job = Job::new(Medium::Speech, Asker::owner());
        let saying = async { speech.run(job, &Caller::unheard(), work).await?.into_result() };
        let done = tokio::try_join!(self.write(speech, written).map(Ok), saying);
        done.map_err(|why| Error::unavailable(format!("the answer is not spoken: {why}")))?;
        let end = self.playback.lock().end(Instant::now());
        sleep_until(end.into()).await;
        Ok(())
    }

    /// Sends on the answer's sentences, from the first. It never waits, or it would miss events.
    async fn write(&self, speech: &Speech, written: mpsc::Sender<String>) {
        let mut events = pin!(speech.host.tasks().conversations().follow(self.task));
        let mut sentences = Sentences::default();
        let mut has_streamed = false;
        while let Some(event) = events.next().await {
            let whole = match event {
                Event::Text { text } => sentences.push(&text),
                // It may have ended before it was followed.
                Event::Finished(report) if !has_streamed => sentences.push(&report.text),
                Event::Tool { .. } | Event::Restart => vec![sentences.finish()],
                _ => continue,
            };
            has_streamed = true;
            whole.into_iter().for_each(|sentence| drop(written.try_send(sentence)));
        }
        drop(written.try_send(sentences.finish()));
    }
}
