//! How large a document and its text may be.

/// The largest file that is read.
pub const MAX_BYTES: usize = 32 << 20;
/// The most text that one may give.
pub(crate) const MAX_TEXT_BYTES: usize = 16 << 20;

pub(crate) fn too_long() -> String {
    format!("its text is longer than the limit of {} MiB", MAX_TEXT_BYTES >> 20)
}
