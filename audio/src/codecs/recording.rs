//! A file of sound, read a packet at a time.

use std::{
    io::{Cursor, ErrorKind},
    time::Duration,
};

use rusty_opus::OpusDecoder;
use symphonia::core::{
    codecs::audio::{AudioCodecParameters, AudioDecoder, well_known::CODEC_ID_OPUS},
    errors::Error,
    formats::{FormatReader, TrackType, probe::Hint},
    io::{MediaSource, MediaSourceStream},
    packet::Packet,
};

use super::resampler::Resampler;
use crate::Clip;

const FORMATS: &str = "WAV, MP3, M4A, Ogg, WebM or FLAC";
const OPUS_RATE: u16 = 48_000;
/// 120 ms.
const LONGEST_OPUS_PACKET: usize = 5760;
/// A player skips a bad packet. So many in a row mean that the rest is not sound.
const MAX_BAD_PACKETS: u32 = 50;

/// The first track of sound in a file, mixed down to one channel.
pub struct Recording {
    reader: Box<dyn FormatReader>,
    track: u32,
    decoder: Decoder,
    /// Made for the first packet, since a header may be wrong about the rate.
    resampler: Option<Resampler>,
    rate: Option<u32>,
    duration: Option<Duration>,
}

/// Symphonia reads the containers of Opus, but not the codec.
enum Decoder {
    Opus { decoder: Box<OpusDecoder>, channels: usize },
    Other(Box<dyn AudioDecoder>),
}

/// One packet's sound.
struct Block {
    interleaved: Vec<f32>,
    channels: usize,
    rate: u32,
}

impl Recording {
    /// Its samples come at `rate`, or else at its own.
    pub fn open(file: impl MediaSource + 'static, rate: Option<u32>) -> Result<Self, String> {
        let stream = MediaSourceStream::new(Box::new(file), Default::default());
        let probe = symphonia::default::get_probe();
        let reader = probe.probe(&Hint::new(), stream, Default::default(), Default::default());
        let reader = reader.map_err(|_| format!("it is not a whole file of {FORMATS}"))?;
        let (track, decoder) = first_track(&*reader)?;
        let duration = reader.default_track(TrackType::Audio).and_then(|track| {
            let time = track.time_base?.calc_duration(track.duration?)?;
            Duration::try_from_secs_f64(time.as_secs_f64()).ok()
        });
        Ok(Self { reader, track, decoder, resampler: None, rate, duration })
    }

    /// How long its header says that it is.
    pub fn duration(&self) -> Option<Duration> {
        self.duration
    }

    pub(crate) fn rate(&self) -> u32 {
        self.rate.unwrap_or_default()
    }

    /// `None` at the end.
    pub(crate) fn next_block(&mut self) -> Result<Option<Vec<i16>>, String> {
        let Some(Block { interleaved, channels, rate }) = self.decode()? else {
            return self.resampler.take().map(Resampler::finish).transpose();
        };
        let frames = interleaved.chunks(channels.max(1));
        let mono: Vec<f32> = frames.map(|it| it.iter().sum::<f32>() / it.len() as f32).collect();
        let resampler = match &mut self.resampler {
            Some(resampler) if resampler.rate_in() == rate => resampler,
            other => other.insert(Resampler::new(rate, *self.rate.get_or_insert(rate))?),
        };
        resampler.push(&mono).map(Some)
    }

    fn decode(&mut self) -> Result<Option<Block>, String> {
        let mut bad_packets = 0;
        loop {
            let fault = match self.reader.next_packet() {
                Ok(Some(packet)) if packet.track_id != self.track => continue,
                Ok(Some(packet)) => match self.decoder.decode(&packet) {
                    Ok(block) => return Ok(Some(block)),
                    Err(fault) => fault,
                },
                Ok(None) => return Ok(None),
                // A recorder that streams cannot go back and write the length.
                Err(Error::IoError(it)) if it.kind() == ErrorKind::UnexpectedEof => {
                    return Ok(None);
                }
                // Ogg files that were joined end to end.
                Err(Error::ResetRequired) => {
                    (self.track, self.decoder) = first_track(&*self.reader)?;
                    "it starts again and again".into()
                }
                Err(error) => return Err(format!("it is damaged: {error}")),
            };
            bad_packets += 1;
            if bad_packets == MAX_BAD_PACKETS {
                return Err(format!("it is damaged: {fault}"));
            }
        }
    }
}

impl Clip {
    /// The whole of a file, at `rate` or else at its own. It fails if that is longer than `longest`.
    pub fn decode(file: Vec<u8>, rate: Option<u32>, longest: Duration) -> Result<Self, String> {
        let mut recording = Recording::open(Cursor::new(file), rate)?;
        let mut clip = Self::default();
        while let Some(block) = recording.next_block()? {
            clip.samples.extend(block);
            clip.rate = recording.rate();
            if clip.duration() > longest {
                return Err(format!("it is longer than {} s", longest.as_secs()));
            }
        }
        Ok(clip)
    }
}

fn first_track(reader: &dyn FormatReader) -> Result<(u32, Decoder), String> {
    let track = reader.default_track(TrackType::Audio);
    let found = track.and_then(|it| Some((it.id, it.codec_params.as_ref()?.audio()?)));
    let (id, codec) = found.ok_or("it has no sound that Hansa can read")?;
    let decoder = Decoder::new(codec).map_err(|why| format!("its codec cannot be read: {why}"))?;
    Ok((id, decoder))
}

impl Decoder {
    fn new(codec: &AudioCodecParameters) -> Result<Self, String> {
        if codec.codec != CODEC_ID_OPUS {
            let made =
                symphonia::default::get_codecs().make_audio_decoder(codec, &Default::default());
            return made.map(Self::Other).map_err(|error| error.to_string());
        }
        let channels = codec.channels.as_ref().map_or(1, |channels| channels.count());
        let decoder = OpusDecoder::new(OPUS_RATE.into(), channels).map_err(|it| it.to_string())?;
        Ok(Self::Opus { decoder: decoder.into(), channels })
    }

    fn decode(&mut self, packet: &Packet) -> Result<Block, String> {
        match self {
            Self::Opus { decoder, channels } => {
                let mut interleaved = vec![0.0; LONGEST_OPUS_PACKET * *channels];
                let frames = decoder.decode(&packet.data, LONGEST_OPUS_PACKET, &mut interleaved);
                interleaved.truncate(frames.map_err(|error| error.to_string())? * *channels);
                Ok(Block { interleaved, channels: *channels, rate: OPUS_RATE.into() })
            }
            Self::Other(decoder) => {
                let sound = decoder.decode(packet).map_err(|error| error.to_string())?;
                let mut interleaved = Vec::new();
                sound.copy_to_vec_interleaved(&mut interleaved);
                let spec = sound.spec();
                Ok(Block { interleaved, channels: spec.channels().count(), rate: spec.rate() })
            }
        }
    }
}
