//! Chooses a model, and runs work on it as a task of its own.

use std::sync::Arc;

use hansa_api::{Check, Error, ErrorKind, Health, Result};
use hansa_audio::{Clip, Format};
use hansa_host::{
    Host,
    access::Asker,
    integrations::Converter,
    tasks::{Call, Input, MediaWork, TaskRequest},
};
use hansa_models::{Caller, names};
use hansa_protocol::{Credits, Event, Medium, Refusal, TaskReport};
use tokio::sync::oneshot;

use crate::{
    Hints, MediaModel, Voice,
    model::coding,
    sentences::plain,
    settings::{self, Settings},
};

/// A client that is given no model asks for one of OpenAI's, whose names start so.
const OPENAI_NAMES: [&str; 4] = ["whisper-1", "tts-1", "dall-e-", "gpt-"];
/// About four minutes. The text has the rest.
const MAX_ALOUD_CHARS: usize = 4000;

/// The speech and pictures of one host. Clones are handles to the same.
#[derive(Clone)]
pub struct Speech {
    pub(crate) host: Host,
}

/// Which model is to work, and for whom.
pub struct Job {
    /// The kind of model.
    pub medium: Medium,
    /// In place of the default.
    pub model: Option<String>,
    /// Who pays.
    pub asker: Asker,
    /// The most that all of it may cost.
    pub max_cost: Option<Credits>,
}

impl Job {
    /// On the default model, with the config's limits.
    pub fn new(medium: Medium, asker: Asker) -> Self {
        Self { medium, model: None, asker, max_cost: None }
    }
}

/// A job that has ended.
pub struct Done<T> {
    /// `None` if it failed or was cancelled.
    pub made: Option<T>,
    /// Where it ran, what it cost, and why it failed.
    pub report: TaskReport,
}

impl<T> Done<T> {
    /// What it made, or why it did not.
    pub(crate) fn into_result(self) -> Result<T> {
        self.made.ok_or_else(|| {
            Error::unavailable(self.report.error.as_deref().unwrap_or("it was cancelled"))
        })
    }
}

impl Speech {
    /// For a host whose home has [`EXTENSION`](crate::EXTENSION). Attach it to the host.
    pub fn new(host: &Host) -> Self {
        Self { host: host.clone() }
    }

    pub(crate) fn settings(&self) -> Settings {
        Settings::of(&self.host.config())
    }

    /// What the config says of the language that is spoken.
    pub fn hints(&self) -> Hints {
        Hints { language: self.settings().language, prompt: None }
    }

    /// The config's voice.
    pub fn voice(&self) -> Voice {
        Voice { name: self.settings().voice, speed: None }
    }

    /// The one that the config names, or else the best that there is.
    pub(crate) fn default_model(&self, medium: Medium) -> Result<String> {
        let named = settings::model(&self.host.config(), medium);
        let none = || {
            Error::new(
                ErrorKind::NoModel,
                format!(
                    "there is no {medium} model, here or on a peer; the manual's page on speech says how to add one"
                ),
            )
        };
        named.or_else(|| self.host.peers().catalog().default_for(medium)).ok_or_else(none)
    }

    /// Says so if the config names a model that is not to be had now.
    pub(crate) fn check(&self, medium: Medium) -> Option<Check> {
        let named = settings::model(&self.host.config(), medium)?;
        let name = named.split('@').next()?;
        let models = self.host.peers().catalog().models();
        let mut able = models.iter().filter(|it| it.medium == Some(medium));
        let is_there =
            able.any(|it| names::distance(name, &it.name).is_some() || it.tiers.contains(&named));
        (!is_there).then(|| Check {
            subject: settings::key_of(medium).into(),
            health: Health::Warning,
            finding: format!(
                "neither this host nor a peer that is online has the {medium} model {named:.80}"
            ),
            next_step: Some("see `hansa models`".into()),
        })
    }

    /// The default model, within a task that is running.
    pub(crate) fn within(
        &self,
        medium: Medium,
        converter: &Arc<dyn Converter>,
        caller: &Caller,
    ) -> Result<MediaModel> {
        Ok(MediaModel {
            name: self.default_model(medium)?,
            converter: converter.clone(),
            caller: caller.clone(),
        })
    }

    fn is_stand_in(&self, name: &str) -> bool {
        let catalog = self.host.peers().catalog();
        OPENAI_NAMES.iter().any(|start| name.starts_with(start))
            && !name.contains(['/', '@'])
            && !catalog.has_tier(name)
            && catalog.models().iter().all(|it| names::distance(name, &it.name).is_none())
    }

    /// Runs `work` as a task, whose notices go to `caller`. Dropping the future cancels it.
    pub async fn run<T: Send + 'static, F: Future<Output = Result<T, Refusal>> + Send + 'static>(
        &self,
        job: Job,
        caller: &Caller,
        work: impl FnOnce(MediaModel) -> F + Send + 'static,
    ) -> Result<Done<T>> {
        let Job { medium, model, asker, max_cost } = job;
        let name = model
            .filter(|name| !self.is_stand_in(name))
            .map_or_else(|| self.default_model(medium), Ok)?;
        let (made, mut taken) = oneshot::channel();
        let call_name = name.clone();
        let work: MediaWork = Box::new(move |converter, caller| {
            Box::pin(async move {
                work(MediaModel { name, converter, caller }).await.map(|it| drop(made.send(it)))
            })
        });
        let call = Call { max_cost, ..Call::new(call_name, Input::Media(medium, work)) };
        let mut task = self.host.tasks().start(TaskRequest::new(call, asker)).await?;
        loop {
            match task.next().await.ok_or_else(|| Error::unavailable("the host stopped"))? {
                Event::Finished(report) => {
                    return Ok(Done { made: taken.try_recv().ok(), report: *report });
                }
                event => caller.tell(event).await,
            }
        }
    }

    /// A chat's answer as Ogg Opus, if `speech.answerAloud` is on.
    pub async fn answer_aloud(&self, markdown: &str, asker: Asker) -> Result<Option<Vec<u8>>> {
        if !self.settings().answer_aloud {
            return Ok(None);
        }
        let text = format!("{:.MAX_ALOUD_CHARS$}", plain(markdown));
        let voice = self.voice();
        let work = async move |model: MediaModel| {
            Self::encode(model.speak(&text, &voice).await?, Format::Opus).await
        };
        self.run(Job::new(Medium::Speech, asker), &Caller::unheard(), work)
            .await?
            .into_result()
            .map(Some)
    }

    /// [`Clip::encode`], off the async threads.
    pub async fn encode(clip: Clip, format: Format) -> Result<Vec<u8>, Refusal> {
        coding(move || clip.encode(format)).await
    }
}
