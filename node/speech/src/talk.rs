//! A conversation aloud. Each utterance becomes an ordinary turn, so any agent or flow can be talked to.

use std::time::Instant;

use futures::future::OptionFuture;
use hansa_api::{Ask, Error, Result};
use hansa_audio::{Clip, Heard, Listener};
use hansa_host::access::Asker;
use hansa_models::Caller;
use hansa_protocol::Medium;
use tokio::{sync::mpsc, time::sleep_until};

use crate::{
    Job, MediaModel, Speech, Told, sentences::has_words, spoken_turn::SpokenTurn, wake::WakeWindow,
};

const MAX_UTTERANCES: usize = 8;
/// Someone who has gone on for so long is answered, whether or not they have finished.
const MAX_WORDS_BYTES: usize = 16 << 10;

struct Talk<'a> {
    speech: &'a Speech,
    /// The session, the agent and the model of each turn.
    to: Ask,
    heard: mpsc::Receiver<Heard>,
    page: mpsc::Sender<Told>,
    wake_phrase: Option<String>,
    window: WakeWindow,
    /// What has been said and not yet answered.
    words: String,
    /// The turn that was interrupted. It resumes if that was only a noise.
    interrupted: Option<SpokenTurn>,
}

impl Speech {
    /// Listens to `microphone` until it closes. It has `rate` samples a second.
    pub async fn talk(
        &self,
        to: Ask,
        rate: u32,
        mut microphone: mpsc::Receiver<Vec<i16>>,
        page: mpsc::Sender<Told>,
    ) -> Result<()> {
        self.default_model(Medium::Transcription)?;
        let mut listener = Listener::new(rate).map_err(Error::invalid)?;
        let (noticed, heard) = mpsc::channel(MAX_UTTERANCES);
        let listening = async move {
            while let Some(samples) = microphone.recv().await {
                for event in listener.hear(&samples).map_err(Error::invalid)? {
                    drop(noticed.send(event).await);
                }
            }
            Ok(())
        };
        let wake_phrase = self.settings().wake_phrase;
        let window = WakeWindow::new(wake_phrase.as_deref());
        let mut talk = Talk {
            speech: self,
            to,
            heard,
            page,
            wake_phrase,
            window,
            words: String::new(),
            interrupted: None,
        };
        tokio::select! {
            ended = listening => ended,
            () = talk.run() => Ok(()),
        }
    }
}

impl Talk<'_> {
    async fn tell(&self, told: Told) {
        drop(self.page.send(told).await);
    }

    async fn tell_listening(&self) {
        let wake_phrase = self.wake_phrase.clone().filter(|_| !self.window.is_open(Instant::now()));
        self.tell(Told::Listening { wake_phrase }).await;
    }

    async fn run(&mut self) {
        self.tell_listening().await;
        loop {
            let closing =
                self.window.closes_at(Instant::now()).map(|time| sleep_until(time.into()));
            let heard = tokio::select! {
                heard = self.heard.recv() => heard,
                Some(()) = OptionFuture::from(closing) => {
                    self.tell_listening().await;
                    continue;
                }
            };
            let done = match heard {
                None => return,
                Some(Heard::Start) => {
                    self.tell(Told::Hearing).await;
                    continue;
                }
                Some(Heard::Part(clip)) if self.words.len() < MAX_WORDS_BYTES => {
                    self.add_words(clip).await
                }
                Some(Heard::Part(clip) | Heard::End(clip)) => self.respond(clip).await,
            };
            if let Err(error) = done {
                self.words.clear();
                self.tell(Told::Notice { text: error.to_string() }).await;
                self.tell_listening().await;
            }
        }
    }

    async fn add_words(&mut self, clip: Clip) -> Result<()> {
        let hints = self.speech.hints();
        let work = async move |model: MediaModel| model.hear(clip, &hints).await;
        let done = self
            .speech
            .run(Job::new(Medium::Transcription, Asker::owner()), &Caller::unheard(), work)
            .await;
        let text = done?.into_result()?;
        // Such as `[BLANK_AUDIO]` or `(coughs)`.
        let is_noise = text.starts_with(['[', '(']) && text.ends_with([']', ')']);
        if let Some(text) =
            self.window.admit(&text, Instant::now()).filter(|it| has_words(it) && !is_noise)
        {
            self.words = format!("{} {text}", self.words).trim_start().into();
        }
        Ok(())
    }

    async fn respond(&mut self, clip: Clip) -> Result<()> {
        self.add_words(clip).await?;
        // They had only paused.
        if !self.heard.is_empty() && self.words.len() < MAX_WORDS_BYTES {
            return Ok(());
        }
        let turn = match self.interrupted.take() {
            interrupted if self.words.is_empty() => interrupted,
            interrupted => Some(self.start_turn(interrupted).await?),
        };
        if let Some(turn) = turn {
            let may_break_in = self.window.is_open(Instant::now());
            let has_broken_in = tokio::select! {
                spoken = turn.speak(self.speech, &self.page) => spoken.map(|()| false)?,
                Some(_) = self.heard.recv(), if may_break_in => true,
            };
            if has_broken_in {
                self.interrupted = Some(turn.interrupt(Instant::now()));
                self.tell(Told::Hearing).await;
                return Ok(());
            }
        }
        self.tell_listening().await;
        Ok(())
    }

    async fn start_turn(&mut self, interrupted: Option<SpokenTurn>) -> Result<SpokenTurn> {
        let conversations = self.speech.host.tasks().conversations();
        let mut text = std::mem::take(&mut self.words);
        if let Some(SpokenTurn { task, prompt, said, .. }) = interrupted
            && !conversations.cut_short(task, format!("{said}…")).await?
        {
            text = format!("{prompt} {text}");
        }
        self.to.text.clone_from(&text);
        let task = conversations.say(self.to.clone()).await?;
        self.tell(Told::Heard { text: text.clone() }).await;
        Ok(SpokenTurn::new(task, text))
    }
}
