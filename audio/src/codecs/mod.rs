//! All that reads, writes, resamples or listens to sound.

mod encode;
mod listener;
mod pieces;
mod recording;
mod resampler;

pub use encode::Format;
pub use listener::{Heard, Listener};
pub use pieces::{Piece, Pieces};
pub use recording::Recording;
