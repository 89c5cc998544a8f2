//! Cuts a recording of any length into pieces that a model can hear, without cutting a word.

use std::time::Duration;

use symphonia::core::io::MediaSource;

use crate::{Clip, PIECE_SECONDS, Recording, SPEECH_RATE};

const LONGEST: usize = (PIECE_SECONDS * SPEECH_RATE) as usize;
/// 20 ms.
const FRAME: usize = 320;
/// Longer than the gap before a stop consonant, and about as long as a breath.
const PAUSE_FRAMES: usize = 15;
/// About 60 dB below full scale. Whisper makes up words for silence.
const SILENT_PEAK: u16 = 32;
/// Silence compresses so well that a small file could keep a thread busy for days.
const MAX_HOURS: u64 = 24;

/// Up to 30 seconds of a recording.
#[derive(Debug)]
pub struct Piece {
    /// Where in the recording it starts.
    pub start: Duration,
    /// Its sound, at [`SPEECH_RATE`].
    pub clip: Clip,
}

impl Piece {
    /// Whether there is nothing in it to hear.
    pub fn is_silent(&self) -> bool {
        self.clip.samples.iter().all(|sample| sample.unsigned_abs() < SILENT_PEAK)
    }
}

/// The pieces of a recording, in order. It holds one at a time.
pub struct Pieces {
    recording: Recording,
    waiting: Vec<i16>,
    start: Duration,
}

impl Pieces {
    /// Fails if `file` is not a recording.
    pub fn of(file: impl MediaSource + 'static) -> Result<Self, String> {
        let recording = Recording::open(file, Some(SPEECH_RATE))?;
        Ok(Self { recording, waiting: Vec::new(), start: Duration::ZERO })
    }

    /// See [`Recording::duration`].
    pub fn duration(&self) -> Option<Duration> {
        self.recording.duration()
    }

    /// `None` after the last.
    pub fn next_piece(&mut self) -> Result<Option<Piece>, String> {
        while self.waiting.len() <= LONGEST
            && let Some(block) = self.recording.next_block()?
        {
            self.waiting.extend(block);
        }
        if self.waiting.is_empty() {
            return Ok(None);
        } else if self.start > Duration::from_hours(MAX_HOURS) {
            return Err(format!("it is longer than the limit of {MAX_HOURS} hours"));
        }
        let rest = self.waiting.split_off(cut(&self.waiting));
        let clip = Clip { samples: std::mem::replace(&mut self.waiting, rest), rate: SPEECH_RATE };
        let start = self.start;
        self.start += clip.duration();
        Ok(Some(Piece { start, clip }))
    }
}

/// The middle of the quietest pause in the second half of the longest piece.
fn cut(samples: &[i16]) -> usize {
    let Some(second_half) = samples.get(LONGEST / 2..=LONGEST) else { return samples.len() };
    let energy = |frame: &[i16]| frame.iter().map(|it| u64::from(it.unsigned_abs()).pow(2)).sum();
    let frames: Vec<u64> = second_half.chunks_exact(FRAME).map(energy).collect();
    // Of equals it takes the last, since a model needs as long for a short piece as for a full one.
    let pauses = frames.windows(PAUSE_FRAMES).enumerate().rev();
    let quietest = pauses.min_by_key(|(_, pause)| pause.iter().sum::<u64>()).map_or(0, |it| it.0);
    LONGEST / 2 + (quietest + PAUSE_FRAMES / 2) * FRAME
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;
    use crate::Format;

    #[test]
    fn every_sample_is_in_one_piece_and_each_cut_is_in_a_pause() {
        // Seven seconds of tone, and half a second of pause.
        let sample =
            |at: usize| if at % 120_000 < 112_000 { [9000, -9000][at / 20 % 2] } else { 0 };
        let whole = Clip { samples: (0..100 * 16_000).map(sample).collect(), rate: SPEECH_RATE };
        let mut pieces = Pieces::of(Cursor::new(whole.encode(Format::Wav).unwrap())).unwrap();
        assert_eq!(pieces.duration(), Some(Duration::from_secs(100)));
        let mut joined = Vec::new();
        while let Some(Piece { start, clip }) = pieces.next_piece().unwrap() {
            assert!(clip.samples.len() <= LONGEST);
            assert!(joined.is_empty() || joined.len() % 120_000 > 113_000, "cut at {start:?}");
            joined.extend(clip.samples);
        }
        assert!(joined == whole.samples);
    }
}
