//! Reads a safetensors file one tensor at a time. candle's own readers hold the whole file in
//! memory or map it, which would more than double the peak while quantising.

use std::{
    collections::HashMap,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use candle_core::{
    DType, Device, Error, Result, Tensor, bail,
    quantized::{GgmlDType, QTensor},
};
use serde::Deserialize;

const MAX_HEADER_BYTES: u64 = 16 << 20;

/// The header's `__metadata__` member has none of these fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TensorHeader {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

pub(super) struct Weights {
    file: File,
    data_start: u64,
    headers: HashMap<String, TensorHeader>,
}

impl Weights {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        if length > MAX_HEADER_BYTES {
            bail!("it is not a safetensors file");
        }
        let header = std::io::BufReader::new((&mut file).take(length));
        let headers = serde_json::from_reader(header).map_err(Error::wrap)?;
        Ok(Self { file, data_start: 8 + length, headers })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.headers.contains_key(name)
    }

    pub(super) fn exact(&mut self, name: &str) -> Result<Tensor> {
        let Some(TensorHeader { dtype, shape, data_offsets: (start, end) }) =
            self.headers.get(name)
        else {
            bail!("the tensor {name} is missing");
        };
        let dtype: DType = dtype.to_lowercase().parse().map_err(Error::wrap)?;
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(self.data_start.saturating_add(*start)))?;
        (&mut self.file).take(end.saturating_sub(*start)).read_to_end(&mut bytes)?;
        let size = shape.iter().try_fold(dtype.size_in_bytes(), |size, n| size.checked_mul(*n));
        if size != Some(bytes.len()) {
            bail!("the tensor {name} is cut short");
        }
        let stored = Tensor::from_raw_buffer(&bytes, dtype, shape, &Device::Cpu)?;
        drop(bytes);
        stored.to_dtype(DType::F32)
    }

    /// Eight bits a weight: a quarter of the memory of f32, and faster to generate with.
    pub(super) fn quantised(&mut self, name: &str) -> Result<QTensor> {
        QTensor::quantize(&self.exact(name)?, GgmlDType::Q8_0)
    }
}
