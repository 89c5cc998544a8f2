//! Tells when someone at a microphone starts to speak, and when they have finished.

use earshot::Detector;

use super::resampler::Resampler;
use crate::{Clip, PIECE_SECONDS, SPEECH_RATE, samples::to_floats};

/// 16 ms.
const FRAME: usize = 256;
const VOICE_SCORE: f32 = 0.5;
/// 190 ms of voice, which a click or a knock does not have.
const FRAMES_TO_START: usize = 12;
/// 700 ms of quiet, which a pause at a comma does not have.
const FRAMES_TO_END: usize = 44;
/// What is kept from before the start, so that the first word is whole.
const LEAD_FRAMES: usize = 36;
const LONGEST: usize = (PIECE_SECONDS * SPEECH_RATE) as usize;

/// What a [`Listener`] has noticed.
#[derive(Debug, PartialEq)]
pub enum Heard {
    /// Someone has begun to speak.
    Start,
    /// They have filled a piece, and go on.
    Part(Clip),
    /// They have finished.
    End(Clip),
}

/// Follows one microphone. It counts samples, and needs no clock.
pub struct Listener {
    resampler: Resampler,
    detector: Box<Detector>,
    /// Less than a frame.
    unread: Vec<i16>,
    kept: Vec<i16>,
    is_speaking: bool,
    /// How many frames speak for a change of `is_speaking`.
    evidence: usize,
}

impl Listener {
    /// For a microphone with `rate` samples a second.
    pub fn new(rate: u32) -> Result<Self, String> {
        Ok(Self {
            resampler: Resampler::new(rate, SPEECH_RATE)?,
            detector: Detector::default_boxed(),
            unread: Vec::new(),
            kept: Vec::new(),
            is_speaking: false,
            evidence: 0,
        })
    }

    /// Takes the next samples.
    pub fn hear(&mut self, samples: &[i16]) -> Result<Vec<Heard>, String> {
        let mut unread = std::mem::take(&mut self.unread);
        unread.extend(self.resampler.push(&to_floats(samples))?);
        let (frames, rest) = unread.as_chunks();
        self.unread = rest.into();
        Ok(frames.iter().filter_map(|frame| self.hear_frame(frame)).collect())
    }

    fn hear_frame(&mut self, frame: &[i16; FRAME]) -> Option<Heard> {
        let is_voice = self.detector.predict_i16(frame) >= VOICE_SCORE;
        self.kept.extend(frame);
        if !self.is_speaking {
            self.kept.drain(..self.kept.len().saturating_sub(LEAD_FRAMES * FRAME));
            self.evidence =
                if is_voice { self.evidence + 1 } else { self.evidence.saturating_sub(1) };
            return self.changes_after(FRAMES_TO_START).then_some(Heard::Start);
        }
        self.evidence = if is_voice { 0 } else { self.evidence + 1 };
        if self.changes_after(FRAMES_TO_END) {
            return Some(Heard::End(self.take()));
        }
        (self.kept.len() + FRAME > LONGEST).then(|| Heard::Part(self.take()))
    }

    fn changes_after(&mut self, frames: usize) -> bool {
        let changes = self.evidence >= frames;
        if changes {
            self.is_speaking = !self.is_speaking;
            self.evidence = 0;
        }
        changes
    }

    fn take(&mut self) -> Clip {
        Clip { samples: std::mem::take(&mut self.kept), rate: SPEECH_RATE }
    }
}
