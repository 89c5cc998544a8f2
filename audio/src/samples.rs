//! The units of sound.

/// The samples in a second of what speech models hear.
pub const SPEECH_RATE: u32 = 16_000;
/// The most that Whisper hears at once.
pub const PIECE_SECONDS: u32 = 30;
pub(crate) const FULL_SCALE: f32 = 32768.0;

pub(crate) fn to_floats(samples: &[i16]) -> Vec<f32> {
    samples.iter().map(|sample| f32::from(*sample) / FULL_SCALE).collect()
}
