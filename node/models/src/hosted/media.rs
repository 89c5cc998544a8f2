//! A server's model that transcribes, speaks or draws.

use std::{num::NonZeroU16, sync::Arc};

use async_trait::async_trait;
use data_encoding::BASE64;
use hansa_audio::{Clip, Format};
use hansa_protocol::{Medium, Refusal};
use reqwest::{
    Response,
    multipart::{Form, Part},
};
use serde_json::{Value, json};

use super::{Server, fault::Fault, server::json};
use crate::{
    Abilities, Caller, Capacity, ChatRequest, Condition, Json, MediaApi, MediaReply, MediaRequest,
    Model, Reply, media::MAX_IMAGE_BYTES, slots::Slots,
};

/// As much sound as fits in a result, in base64.
const MAX_SOUND_BYTES: usize = 5 << 20;
/// OpenAI requires a voice, and the servers that imitate it all know this one.
const USUAL_VOICE: &str = "alloy";

/// One such model.
pub struct HostedMedia {
    server: Arc<Server>,
    api: MediaApi,
    medium: Medium,
    id: String,
    voice: Option<String>,
    most_calls: Option<NonZeroU16>,
    slots: Slots,
}

impl HostedMedia {
    /// `id` is the server's name for it.
    pub fn new(server: Arc<Server>, api: MediaApi, medium: Medium, id: String) -> Self {
        Self { server, api, medium, id, voice: None, most_calls: None, slots: Slots::default() }
    }

    /// Sets the voice of a call that names none, and how many calls run at once.
    pub fn with(self, voice: Option<String>, most_calls: Option<NonZeroU16>) -> Self {
        Self { voice, most_calls, ..self }
    }

    fn failed(&self, cause: impl Into<String>) -> Refusal {
        self.server.refusal(&Fault::failed(cause.into()))
    }

    async fn transcribe(
        &self,
        sound: &Clip,
        language: Option<&str>,
        prompt: Option<&str>,
        caller: &Caller,
    ) -> Result<String, Refusal> {
        let wav = sound.encode(Format::Wav).map_err(Refusal::failed)?;
        let (path, language) = match self.api {
            // Unless it is told otherwise, it takes all speech for English.
            MediaApi::WhisperCpp => ("inference", language.or(Some("auto"))),
            _ => ("audio/transcriptions", language),
        };
        let fields = [
            ("model", Some(self.id.as_str())),
            ("response_format", Some("json")),
            ("language", language),
            ("prompt", prompt),
        ];
        let form = || {
            let given =
                fields.iter().filter_map(|(name, value)| Some((*name, (*value)?.to_owned())));
            let form = given.fold(Form::new(), |form, (name, value)| form.text(name, value));
            form.part("file", Part::bytes(wav.clone()).file_name("speech.wav"))
        };
        let response =
            self.server.post_with_retries(path, |it| it.multipart(form()), caller).await?;
        let reply = json(response).await.map_err(|fault| self.server.refusal(&fault))?;
        // whisper.cpp reports an error with the status 200, and breaks its lines anywhere.
        let text = reply.at("/text").as_str();
        let text = text
            .ok_or_else(|| self.failed(format!("it sent no text: {:.200}", reply.to_string())))?;
        Ok(Vec::from_iter(text.split_whitespace()).join(" "))
    }

    async fn speak(
        &self,
        text: &str,
        voice: Option<&str>,
        speed: Option<f32>,
        caller: &Caller,
    ) -> Result<Vec<u8>, Refusal> {
        let voice = voice.or(self.voice.as_deref());
        let (path, body) = match self.api {
            MediaApi::Piper => {
                let length = speed.map(f32::recip);
                ("synthesize", json!({ "text": text, "voice": voice, "length_scale": length }))
            }
            _ => {
                let voice = voice.unwrap_or(USUAL_VOICE);
                let body = json!({ "model": self.id, "input": text, "voice": voice, "speed": speed, "response_format": "wav" });
                ("audio/speech", body)
            }
        };
        let body = without_nulls(body);
        self.sound_in(self.server.post_with_retries(path, |it| it.json(&body), caller).await?).await
    }

    /// All of it or an error, since the start of a recording would pass for the whole.
    async fn sound_in(&self, mut response: Response) -> Result<Vec<u8>, Refusal> {
        let mut file = Vec::new();
        let broken = |error| self.server.refusal(&Fault::of_transport(&error));
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            file.extend_from_slice(&chunk);
            if file.len() > MAX_SOUND_BYTES {
                return Err(self.failed(format!("its sound is over {} MiB", MAX_SOUND_BYTES >> 20)));
            }
        }
        Ok(file)
    }

    async fn draw(
        &self,
        prompt: &str,
        size: Option<&str>,
        caller: &Caller,
    ) -> Result<Vec<u8>, Refusal> {
        // These always send the bytes, and refuse to be asked to.
        let format = (!self.id.starts_with("gpt-image")).then_some("b64_json");
        let body = json!({ "model": self.id, "prompt": prompt, "n": 1, "size": size, "response_format": format });
        let reply =
            self.server.post_for_json("images/generations", &without_nulls(body), caller).await?;
        let image = BASE64.decode(reply.text("/data/0/b64_json").as_bytes()).unwrap_or_default();
        match image.len() {
            1..=MAX_IMAGE_BYTES => Ok(image),
            _ => {
                Err(self
                    .failed(format!("it sent no b64_json of up to {} MiB", MAX_IMAGE_BYTES >> 20)))
            }
        }
    }
}

fn without_nulls(mut body: Value) -> Value {
    body.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
    body
}

#[async_trait]
impl Model for HostedMedia {
    fn capacity(&self) -> Capacity {
        Capacity::of(self.medium)
    }

    fn abilities(&self) -> Abilities {
        Abilities::TEXT_ONLY
    }

    fn condition(&self) -> Condition {
        Condition {
            is_service: self.server.is_service(),
            slots: self.most_calls,
            ..Condition::default()
        }
    }

    async fn complete(&self, _: ChatRequest, _: &Caller) -> Result<Reply, Refusal> {
        Err(Refusal::unfit(format!("it is for {}, and cannot answer", self.medium)))
    }

    async fn convert(&self, request: MediaRequest, caller: &Caller) -> Result<MediaReply, Refusal> {
        let _slot = match self.most_calls {
            Some(count) => self.slots.take(count, false, caller).await,
            None => None,
        };
        match &request {
            MediaRequest::Transcription { sound, language, prompt } => {
                let text = self.transcribe(sound, language.as_deref(), prompt.as_deref(), caller);
                Ok(MediaReply::Transcription { text: text.await? })
            }
            MediaRequest::Speech { text, voice, speed } => {
                let file = self.speak(text, voice.as_deref(), *speed, caller).await?;
                let longest = request.longest_speech();
                let decoding =
                    tokio::task::spawn_blocking(move || Clip::decode(file, None, longest));
                let clip = decoding.await.unwrap_or_else(|crash| Err(crash.to_string()));
                clip.map(MediaReply::Speech).map_err(|why| self.failed(format!("its sound: {why}")))
            }
            MediaRequest::Image { prompt, size } => {
                self.draw(prompt, size.as_deref(), caller).await.map(MediaReply::Image)
            }
        }
    }

    /// Only whether the server is there, since many list no models of these kinds.
    async fn check(&self) -> Result<Option<String>, Refusal> {
        let path = match self.api {
            MediaApi::OpenAi => "models",
            MediaApi::WhisperCpp => "health",
            MediaApi::Piper => "voices",
        };
        match self.server.ask_briefly(path).await {
            Err(fault) if fault.status != Some(404) || self.api != MediaApi::OpenAi => {
                Err(self.server.refusal(&fault))
            }
            _ => Ok(None),
        }
    }
}
