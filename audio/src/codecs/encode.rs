//! Writes a clip as a file.

use std::{error::Error, io::Cursor, str::FromStr};

use ogg::{PacketWriteEndInfo, PacketWriter};
use rusty_mp3::{Mp3Encoder, Mp3EncoderConfig};
use rusty_opus::{Application, OpusEncoder};

use crate::Clip;

/// That of OpenAI's speech, which MP3 and Opus both take.
const RATE: u32 = 24_000;
const MP3_KILOBITS: u32 = 64;
const OPUS_BITS: i32 = 32_000;
/// 20 ms.
const OPUS_FRAME: usize = 480;
/// The encoder's look-ahead, in the 48,000ths of a second that Ogg Opus counts in (RFC 7845).
const OPUS_PRE_SKIP: u16 = 312;

type Encoded = Result<Vec<u8>, Box<dyn Error>>;

/// A kind of file that a clip can be written as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// At the clip's own rate.
    Wav,
    /// What every player takes.
    Mp3,
    /// Ogg Opus, which chat apps show as a voice message.
    Opus,
    /// 24,000 little-endian samples a second, with no header.
    Pcm,
}

impl FromStr for Format {
    type Err = String;

    /// From a file's ending.
    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_lowercase().as_str() {
            "wav" => Ok(Self::Wav),
            "mp3" => Ok(Self::Mp3),
            "opus" | "ogg" | "oga" => Ok(Self::Opus),
            "pcm" => Ok(Self::Pcm),
            _ => Err(format!("Hansa writes mp3, wav, opus (or ogg) and pcm, but not {name:.20?}")),
        }
    }
}

impl Format {
    /// Such as `audio/wav`.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Wav => "audio/wav",
            Self::Mp3 => "audio/mpeg",
            Self::Opus => "audio/ogg",
            Self::Pcm => "audio/pcm",
        }
    }
}

impl Clip {
    /// The bytes of its file.
    pub fn encode(&self, format: Format) -> Result<Vec<u8>, String> {
        let encoded = match format {
            Format::Wav => wav(self),
            Format::Mp3 => mp3(&self.clone().resampled(RATE)?),
            Format::Opus => opus(&self.clone().resampled(RATE)?),
            Format::Pcm => Ok(self.clone().resampled(RATE)?.pcm()),
        };
        encoded.map_err(|error| format!("the sound cannot be encoded: {error}"))
    }
}

fn wav(clip: &Clip) -> Encoded {
    let sample_format = hound::SampleFormat::Int;
    let spec =
        hound::WavSpec { channels: 1, sample_rate: clip.rate, bits_per_sample: 16, sample_format };
    let mut file = Cursor::new(Vec::new());
    let mut writer = hound::WavWriter::new(&mut file, spec)?;
    clip.samples.iter().try_for_each(|sample| writer.write_sample(*sample))?;
    writer.finalize()?;
    Ok(file.into_inner())
}

fn mp3(clip: &Clip) -> Encoded {
    let config = Mp3EncoderConfig { bitrate_kbps: MP3_KILOBITS, vbr_quality: None };
    let mut encoder = Mp3Encoder::new(config);
    encoder.push_pcm_f32(&clip.floats(), 1, clip.rate)?;
    encoder.finish();
    Ok(std::iter::from_fn(|| encoder.next_packet().ok()).flatten().collect())
}

fn opus(clip: &Clip) -> Encoded {
    let mut encoder = OpusEncoder::new(RATE.try_into()?, 1, Application::Audio)?;
    encoder.bitrate_bps = OPUS_BITS;
    let mut file = PacketWriter::new(Vec::new());
    // The version and the channels; and after the rate, no gain and no map of channels.
    let head =
        [b"OpusHead", &[1, 1][..], &OPUS_PRE_SKIP.to_le_bytes(), &RATE.to_le_bytes(), &[0; 3]];
    let tags = [&b"OpusTags"[..], &[0; 8]];
    for header in [head.concat(), tags.concat()] {
        file.write_packet(header, 0, PacketWriteEndInfo::EndPage, 0)?;
    }
    let end = 2 * clip.samples.len() as u64 + u64::from(OPUS_PRE_SKIP);
    let mut samples = clip.floats();
    samples
        .resize((samples.len() + usize::from(OPUS_PRE_SKIP / 2)).next_multiple_of(OPUS_FRAME), 0.0);
    for (number, frame) in (1..).zip(samples.chunks(OPUS_FRAME)) {
        let mut packet = vec![0; 1500];
        let length = encoder.encode(frame, OPUS_FRAME, &mut packet)?;
        packet.truncate(length);
        let position = end.min(number * 2 * OPUS_FRAME as u64);
        let place = match position == end {
            true => PacketWriteEndInfo::EndStream,
            false => PacketWriteEndInfo::NormalPacket,
        };
        file.write_packet(packet, 0, place, position)?;
    }
    Ok(file.into_inner())
}
