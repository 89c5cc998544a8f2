//! What is asked of a model that transcribes, speaks or draws. As JSON, these travel between hosts.

use std::time::Duration;

use data_encoding::BASE64;
use hansa_audio::{Clip, SPEECH_RATE};
use hansa_protocol::Medium;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// The largest picture that fits in a result, in base64.
#[cfg(feature = "speech")]
pub(crate) const MAX_IMAGE_BYTES: usize = 5 << 20;
/// Services bill a larger picture as several.
const MAX_PIXELS: u64 = 1792 * 1024;
const MAX_PROMPT_CHARS: usize = 4000;

/// The routes that a server has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MediaApi {
    /// `audio/transcriptions`, `audio/speech` and `images/generations`.
    OpenAi,
    /// Those of `whisper-server`.
    WhisperCpp,
    /// Those of `python -m piper.http_server`.
    Piper,
}

/// One call, which is one order if a peer serves it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MediaRequest {
    /// Speech to text.
    Transcription {
        /// At [`SPEECH_RATE`].
        #[serde(with = "sound")]
        sound: Clip,
        /// Such as `de`. Without it, the model finds out.
        language: Option<String>,
        /// Names and words that are likely to come.
        prompt: Option<String>,
    },
    /// Text to speech.
    Speech {
        /// What to say.
        text: String,
        /// In place of the model's own.
        voice: Option<String>,
        /// 1 is the usual.
        speed: Option<f32>,
    },
    /// Text to one picture.
    Image {
        /// What to draw.
        prompt: String,
        /// Such as `1024x1024`.
        size: Option<String>,
    },
}

/// The answer to the [`MediaRequest`] of the same name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MediaReply {
    /// What was said.
    Transcription {
        /// Empty if nothing was.
        text: String,
    },
    /// The sound.
    Speech(#[serde(with = "sound")] Clip),
    /// The file.
    Image(#[serde(with = "bytes")] Vec<u8>),
}

impl MediaRequest {
    /// The kind of model that takes it.
    pub fn medium(&self) -> Medium {
        match self {
            Self::Transcription { .. } => Medium::Transcription,
            Self::Speech { .. } => Medium::Speech,
            Self::Image { .. } => Medium::Image,
        }
    }

    /// What it is billed for. Client and provider both count that from the request alone.
    pub fn units(&self) -> u32 {
        let units = match self {
            Self::Transcription { sound, .. } => sound.samples.len().div_ceil(SPEECH_RATE as usize),
            Self::Speech { text, .. } => text.chars().count(),
            Self::Image { .. } => 1,
        };
        units.try_into().unwrap_or(u32::MAX)
    }

    /// Fails on what no model server should be sent.
    pub fn check(&self) -> Result<(), String> {
        let medium = self.medium();
        if !(1..=medium.most_units()).contains(&self.units()) {
            return Err(format!("a call takes 1 to {} {}s", medium.most_units(), medium.unit()));
        }
        match self {
            Self::Transcription { sound, .. } if sound.rate != SPEECH_RATE => {
                Err(format!("the sound must have {SPEECH_RATE} samples a second"))
            }
            Self::Transcription { language: Some(code), .. } if !Self::is_language(code) => {
                Err(format!("the language {code:.20?} is not a code such as en or de"))
            }
            Self::Transcription { prompt: Some(prompt), .. } | Self::Image { prompt, .. }
                if prompt.chars().count() > MAX_PROMPT_CHARS =>
            {
                Err(format!("a prompt has at most {MAX_PROMPT_CHARS} characters"))
            }
            Self::Speech { voice: Some(voice), .. } if !is_plain_name(voice) => {
                Err(format!("{voice:.40?} is not the name of a voice"))
            }
            Self::Speech { speed: Some(speed), .. } if !(0.25..=4.0).contains(speed) => {
                Err("the speed is from 0.25 to 4".into())
            }
            Self::Image { size: Some(size), .. } if !is_size(size) => {
                Err("the size is such as 1024x1024, with no more pixels than 1792x1024".into())
            }
            _ => Ok(()),
        }
    }

    /// Whether it has the form of a code such as `de`.
    pub fn is_language(code: &str) -> bool {
        (2..=3).contains(&code.len()) && code.bytes().all(|it| it.is_ascii_lowercase())
    }

    /// The words in it, which may hold a secret.
    pub fn text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Transcription { prompt, .. } => prompt.as_mut(),
            Self::Speech { text, .. } | Self::Image { prompt: text, .. } => Some(text),
        }
    }

    /// More than the slowest voice takes to say its text, with every number and sign spelt out.
    pub fn longest_speech(&self) -> Duration {
        Duration::from_secs(10) + Duration::from_secs(1) * self.units()
    }
}

/// Piper makes a path of it.
fn is_plain_name(name: &str) -> bool {
    (1..=80).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || "_-+".contains(c))
}

fn is_size(size: &str) -> bool {
    let pixels = || {
        let (width, height) = size.split_once('x')?;
        width.parse::<u64>().ok()?.checked_mul(height.parse().ok()?)
    };
    pixels().is_some_and(|pixels| (1..=MAX_PIXELS).contains(&pixels))
}

/// Bytes as base64.
mod bytes {
    use super::{BASE64, Deserialize, Deserializer, Error, Serializer};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&BASE64.encode(bytes))
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<u8>, D::Error> {
        BASE64.decode(String::deserialize(from)?.as_bytes()).map_err(D::Error::custom)
    }
}

/// A clip as bare samples, so that no peer's file ever reaches a decoder.
mod sound {
    use super::{Clip, Deserialize, Deserializer, Serialize, Serializer, bytes};

    #[derive(Serialize, Deserialize)]
    struct Sound {
        rate: u32,
        #[serde(with = "bytes")]
        pcm: Vec<u8>,
    }

    pub(super) fn serialize<S: Serializer>(clip: &Clip, to: S) -> Result<S::Ok, S::Error> {
        Sound { rate: clip.rate, pcm: clip.pcm() }.serialize(to)
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Clip, D::Error> {
        Sound::deserialize(from).map(|Sound { rate, pcm }| Clip::from_pcm(&pcm, rate))
    }
}
