//! Reads, cuts and writes recordings of speech. It knows nothing of models or hosts, and all of it
//! blocks.

mod clip;
#[cfg(feature = "codecs")]
mod codecs;
mod names;
mod samples;

pub use clip::Clip;
#[cfg(feature = "codecs")]
pub use codecs::{Format, Heard, Listener, Piece, Pieces, Recording};
pub use names::is_named_as_recording;
pub use samples::{PIECE_SECONDS, SPEECH_RATE};
