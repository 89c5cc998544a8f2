//! Compresses a request, as a difference from an earlier one if there is any.
//!
//! Megabytes take milliseconds, so each job here owns its input and can run on any thread.

use std::cmp::Reverse;

use hansa_protocol::{
    Blob, Order, Signed, TaskId,
    wire::{Frame, FromClient, MAX_REQUEST_BYTES, Message, Packed},
};
use zstd_safe::{CCtx, CParameter, DCtx};

use crate::LinkError;

const LEVEL: i32 = 3;
/// zstd's least.
const MIN_WINDOW_LOG: u32 = 10;
/// Requests are compared in blocks, so that the few bytes that all requests begin with do not count.
const BLOCK_BYTES: usize = 256;

/// An order whose request is yet to be compressed.
pub struct Packing {
    pub(crate) task: TaskId,
    pub(crate) order: Signed<Order>,
    pub(crate) request: Blob,
    /// Oldest first.
    pub(crate) bases: Vec<(TaskId, Blob)>,
}

impl Packing {
    /// The length of the request.
    pub fn size(&self) -> usize {
        self.request.len()
    }

    /// The order's frame. If zstd has no memory, the request goes as it is.
    pub fn run(self) -> Frame {
        let Self { task, order, request, bases } = self;
        let base = bases.into_iter().max_by_key(|(_, base)| likeness(base, &request));
        let packed = compress(&request, base.as_ref().map(|(_, base)| &**base));
        match packed.zip(u32::try_from(request.len()).ok()) {
            Some((bytes, length)) => {
                let base = base.map(|(task, _)| task);
                Frame::Packed(Packed { task, order, base, length, bytes: bytes.into() })
            }
            None => Message::Client(task, FromClient::Order { order, request }).into(),
        }
    }
}

/// How many blocks are the same. An early edit may shift them all, and then the nearer length tells.
fn likeness(one: &[u8], other: &[u8]) -> impl Ord + use<> {
    let blocks = one.chunks(BLOCK_BYTES).zip(other.chunks(BLOCK_BYTES));
    (blocks.filter(|(a, b)| a == b).count(), Reverse(one.len().abs_diff(other.len())))
}

fn compress(request: &[u8], base: Option<&[u8]>) -> Option<Vec<u8>> {
    let mut context = CCtx::try_create()?;
    context.set_parameter(CParameter::CompressionLevel(LEVEL)).ok()?;
    if let Some(base) = base {
        // By default zstd looks only a short way back, and would miss the start of the base.
        let reach = (base.len() + request.len()).next_power_of_two().ilog2();
        context.set_parameter(CParameter::WindowLog(reach.max(MIN_WINDOW_LOG))).ok()?;
        context.set_parameter(CParameter::EnableLongDistanceMatching(true)).ok()?;
        context.ref_prefix(base).ok()?;
    }
    let mut packed = Vec::with_capacity(zstd_safe::compress_bound(request.len()));
    context.compress2(&mut packed, request).ok()?;
    Some(packed)
}

/// A packed order, with the base that it names.
pub struct Unpacking {
    pub(crate) packed: Packed,
    pub(crate) base: Option<Blob>,
}

impl Unpacking {
    /// The length that the request claims.
    pub fn size(&self) -> usize {
        self.packed.length as usize
    }

    /// The order as it was before it was packed. No more memory is taken than the stated length.
    pub fn run(self) -> Result<Message, LinkError> {
        let length = self.size();
        if length > MAX_REQUEST_BYTES {
            return Err(LinkError::TooLong);
        }
        let Packed { task, order, bytes, .. } = self.packed;
        let request = decompress(&bytes, self.base.as_deref(), length).ok_or(LinkError::Packing)?;
        Ok(Message::Client(task, FromClient::Order { order, request: request.into() }))
    }
}

fn decompress(packed: &[u8], base: Option<&[u8]>, length: usize) -> Option<Vec<u8>> {
    let mut context = DCtx::try_create()?;
    if let Some(base) = base {
        context.ref_prefix(base).ok()?;
    }
    let mut request = Vec::with_capacity(length);
    (context.decompress(&mut request, packed).ok()? == length).then_some(request)
}
