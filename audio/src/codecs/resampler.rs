//! Changes the rate of sound that comes a block at a time.

use std::ops::RangeInclusive;

use rubato::{
    Async, FixedAsync, Resampler as _, SincInterpolationParameters, WindowFunction,
    audioadapter_buffers::direct::InterleavedSlice,
};

use crate::{Clip, samples::FULL_SCALE};

/// A rate far outside these would make a small file into hours of samples.
const RATES: RangeInclusive<u32> = 4_000..=384_000;
const CHUNK: usize = 512;
const FILTER_LENGTH: usize = 128;

pub(crate) struct Resampler {
    /// `None` if the rates are the same.
    filter: Option<Async<f32>>,
    waiting: Vec<f32>,
    from: u32,
    to: u32,
    read: u64,
    written: u64,
    /// What the filter puts out before the first real sample.
    delay: usize,
}

impl Resampler {
    pub(crate) fn new(from: u32, to: u32) -> Result<Self, String> {
        if let Some(rate) = [from, to].into_iter().find(|rate| !RATES.contains(rate)) {
            return Err(format!("its sample rate is {rate}, and not from 4000 to 384000"));
        }
        let shape = SincInterpolationParameters::new(FILTER_LENGTH, WindowFunction::Blackman);
        let ratio = f64::from(to) / f64::from(from);
        let filter =
            (from != to).then(|| Async::new_sinc(ratio, 1.0, &shape, CHUNK, 1, FixedAsync::Input));
        let filter = filter.transpose().map_err(|error| error.to_string())?;
        let delay = filter.as_ref().map_or(0, |filter| filter.output_delay());
        Ok(Self { filter, waiting: Vec::new(), from, to, read: 0, written: 0, delay })
    }

    pub(crate) fn rate_in(&self) -> u32 {
        self.from
    }

    pub(crate) fn push(&mut self, block: &[f32]) -> Result<Vec<i16>, String> {
        let Some(filter) = &mut self.filter else {
            return Ok(block.iter().copied().map(to_sample).collect());
        };
        self.read += block.len() as u64;
        self.waiting.extend(block);
        let mut samples = Vec::new();
        let (chunks, rest) = self.waiting.as_chunks::<CHUNK>();
        for chunk in chunks {
            let chunk = InterleavedSlice::new(chunk, 1, CHUNK).map_err(|it| it.to_string())?;
            let filtered = filter.process(&chunk, None).map_err(|it| it.to_string())?;
            samples.extend(filtered.take_data().into_iter().map(to_sample));
        }
        self.waiting = rest.into();
        let early = self.delay.min(samples.len());
        samples.drain(..early);
        self.delay -= early;
        self.written += samples.len() as u64;
        Ok(samples)
    }

    /// What is still in the filter.
    pub(crate) fn finish(mut self) -> Result<Vec<i16>, String> {
        let due =
            (self.read * u64::from(self.to) / u64::from(self.from)).saturating_sub(self.written);
        let mut samples = self.push(&[0.0; CHUNK + FILTER_LENGTH])?;
        samples.truncate(due.try_into().unwrap_or(usize::MAX));
        Ok(samples)
    }
}

impl Clip {
    /// The same sound at another rate.
    pub fn resampled(self, rate: u32) -> Result<Self, String> {
        let mut resampler = Resampler::new(self.rate, rate)?;
        let mut samples = resampler.push(&self.floats())?;
        samples.extend(resampler.finish()?);
        Ok(Self { samples, rate })
    }
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "the cast saturates, which clips a loud sample"
)]
fn to_sample(value: f32) -> i16 {
    (value * FULL_SCALE).round() as i16
}
