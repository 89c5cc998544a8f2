//! Sound that is short enough to hold in memory.

use std::time::Duration;

use crate::samples::to_floats;

/// One channel of 16-bit samples.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clip {
    /// In order.
    pub samples: Vec<i16>,
    /// How many make a second.
    pub rate: u32,
}

impl Clip {
    /// From samples in little-endian order.
    pub fn from_pcm(bytes: &[u8], rate: u32) -> Self {
        Self {
            samples: bytes.as_chunks().0.iter().copied().map(i16::from_le_bytes).collect(),
            rate,
        }
    }

    /// Its samples, in little-endian order.
    pub fn pcm(&self) -> Vec<u8> {
        self.samples.iter().flat_map(|sample| sample.to_le_bytes()).collect()
    }

    /// Its samples, from -1 to 1.
    pub fn floats(&self) -> Vec<f32> {
        to_floats(&self.samples)
    }

    /// How long it lasts.
    pub fn duration(&self) -> Duration {
        Duration::from_secs(self.samples.len() as u64).checked_div(self.rate).unwrap_or_default()
    }
}
